"""The arguments that `report`, `compare` and `watch` share: those of `read` and `analyze`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Sequence
from string import Template
from typing import TYPE_CHECKING, Any

from ..errors import TelemetryError

if TYPE_CHECKING:
    from ..core.run import Run
    from ..model.report import Report

_WORKLOAD = {
    "parameters": (float, "parameters that a token passes through, such as 8e9"),
    "tokens_per_step": (float, "the global batch, in tokens"),
    "flops_per_step": (float, "model FLOPs in a step (default: 6 x parameters x tokens)"),
    "devices": (int, "the job's size, where the log covers only part of it"),
    "gpu": (str, "the GPU's model, such as 'H100 SXM' (default: from the log)"),
    "precision": (str, "of the matrix multiplications (default: bf16)"),
    "peak_tflops": (float, "one GPU's dense peak, in place of --gpu and --precision"),
    "usd_per_gpu_hour": (float, "what one GPU costs"),
}
_WINDOW = {
    "start": "a date or epoch seconds; for files also 14:30, or 90s from their start",
    "end": "the same (default: now, or the files' end)",
    "last": "the window's length, such as 6h, in place of --start (a server's default: 1h)",
}
_QUERY = {
    "selector": """label matchers, such as '{job="dcgm"}'""",
    "step": "have the server average over steps this long",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading logs").add_argument
    add("--period-s", type=float, metavar="SECONDS", help="for a log with no timestamps")
    add("--names", metavar="A,B,...", help="the column names, for a log with no header")
    add("--columns", action="append", metavar="OURS=YOURS,...", help="such as time=ts")
    add("--offsets-s", action="append", metavar="NODE=SECONDS,...", help="added to a node's times")
    add("--tz", metavar="ZONE", help="of times that state none, such as Europe/Paris")

    add = parser.add_argument_group("analysis").add_argument
    add("--stalls", metavar="FILE", help="known stalls: start, duration or end, cause")
    add("--steps", metavar="FILE", help="finished training steps: time, step")
    add("--jobs", metavar="FILE", help="sacct output, or a table of job, start, end, nodes")
    add("--hbm-gb", type=float, metavar="GB", help="each GPU's memory")
    add("--no-detect", action="store_true", help="charge only the known stalls")

    add = parser.add_argument_group("workload, for MFU and cost").add_argument
    for name, (kind, purpose) in _WORKLOAD.items():
        metavar = "NAME" if kind is str else "N"
        add(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=purpose)

    add_server_arguments(parser)


def add_server_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the window").add_argument
    for name, purpose in _WINDOW.items():
        add(f"--{name}", help=purpose)

    add = parser.add_argument_group("a Prometheus URL").add_argument
    for name, purpose in _QUERY.items():
        add(f"--{name}", help=purpose)
    add(
        "--header",
        action="append",
        metavar="'NAME: VALUE'",
        help="a $VARIABLE in it is taken from the environment, which keeps a token out of `ps`",
    )


def server_from(paths: Sequence[str], args: argparse.Namespace) -> Callable[[], Run] | None:
    """None for files."""
    query = _given(args, _QUERY)
    if not _is_server(paths):
        if query or args.header:
            flag = next(iter(query), "header")
            raise TelemetryError(f"--{flag} is for a Prometheus URL, not files.")
        return None
    if len(paths) > 1:
        raise TelemetryError("Give one Prometheus URL, or files, but not both.")
    from ..sources.prometheus import prometheus

    headers = dict(map(_header, args.header or ()))
    return prometheus(paths[0], headers=headers, **query, **_given(args, _WINDOW))


def columns_from(args: argparse.Namespace) -> dict[str, str]:
    return _pairs(args.columns, "--columns takes OURS=YOURS, as in time=ts")


def data_from(
    paths: Sequence[str], args: argparse.Namespace, *, live: bool = False
) -> Run | Callable[[], Run]:
    if server := server_from(paths, args):
        return server
    from ..sources.files.follow import follow
    from ..sources.files.read import read

    options: dict[str, Any] = {
        "period_s": args.period_s,
        "tz": args.tz,
        "names": args.names and [name.strip() for name in args.names.split(",")],
        "columns": columns_from(args),
        "offsets_s": _pairs(args.offsets_s, "--offsets-s takes NODE=SECONDS, as in node-b=-3600"),
    }
    return follow(paths, **options) if live else read(paths, **options)


def analysis_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `analyze` or `UtilCard`."""
    from ..model.budget.workload import Workload

    facts = _given(args, _WORKLOAD)
    return {
        "stalls": args.stalls,
        "steps": args.steps,
        "jobs": args.jobs,
        "tz": args.tz,
        "workload": Workload(**facts) if facts else None,
        "hbm_gb": args.hbm_gb,
        "detect": not args.no_detect,
    }


def report_from(paths: Sequence[str], args: argparse.Namespace, job: str | None = None) -> Report:
    from ..analysis import analyze

    options = analysis_options(args)  # First, so that a typo fails before a long read.
    report = analyze(data_from(paths, args), **options)
    report = report if job is None else report.job(job)
    if _is_server(paths):
        return report
    if report.empty and not (report.duration_s or len(report.findings) or len(report.incidents)):
        hint = "Give this table of jobs with --jobs, beside the GPUs' logs." * bool(
            len(report.run.jobs)
        )
        raise TelemetryError(" ".join(["There are no GPU samples.", *report.notes, hint]))
    if not (window := _given(args, _WINDOW)):
        return report
    from .narrowing import narrowed

    return narrowed(report, args.tz, **window)


def refuse_narrowing(paths: Sequence[str], args: argparse.Namespace) -> None:
    if not _is_server(paths) and (window := _given(args, _WINDOW)):
        raise TelemetryError(f"--{next(iter(window))} cannot narrow files that are being watched.")


def _is_server(paths: Sequence[str]) -> bool:
    return any(path.lower().startswith(("http://", "https://")) for path in paths)


def _given(args: argparse.Namespace, names: dict[str, Any]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _pairs(values: list[str] | None, usage: str) -> dict[str, str]:
    pairs = [item.partition("=") for value in values or () for item in value.split(",")]
    if not all(key and value for key, _, value in pairs):
        raise TelemetryError(f"{usage}.")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _header(text: str) -> tuple[str, str]:
    """No message repeats the text: it may be a credential."""
    name, colon, value = text.partition(":")
    if not colon:
        raise TelemetryError("--header takes 'Name: value'.")
    template = Template(value.strip())
    if not os.environ.keys() >= set(template.get_identifiers()):
        raise TelemetryError("--header names a $VARIABLE that is not set. Write a plain $ as $$.")
    return name.strip(), template.safe_substitute(os.environ)
