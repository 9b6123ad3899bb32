"""`utilcard survey PATH...`: a cluster's jobs, users and nodes as text, JSON or a page."""

from __future__ import annotations

import argparse
import json
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..errors import TelemetryError
from . import inputs
from .terminal import paragraph, plain, table

if TYPE_CHECKING:
    from ..cluster.results import Swept
    from ..view.export import Payload

SENTENCES = ("Evidence", "Reason")
"""Columns too long for a table."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit code: 0 done, 2 bad input."
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="Parquet, a folder of logs, or a Prometheus URL")
    add("--jobs", metavar="FILE", help="sacct output, or a table of job, start, end, nodes")
    add("--tz", metavar="ZONE", help="of times that state none, such as Europe/Berlin")
    add("--usd-per-gpu-hour", type=float, metavar="N", help="what one GPU costs")
    add("--names", metavar="A,B,...", help="the column names, for logs with no header")
    add("--columns", action="append", metavar="OURS=YOURS,...", help="such as time=ts")
    add("--scratch", metavar="FOLDER", help="for a sorted copy of the samples (default: $TMPDIR)")
    add("--top", type=int, default=10, metavar="N", help="rows of each table (default: 10)")
    add("--json", action="store_true", help="print every figure as JSON")
    add("--html", metavar="OUT", help="also write the survey as one offline page")
    inputs.add_server_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..cluster.sweep import sweep
    from ..model.budget.workload import Workload
    from ..sources.readers import ReadOptions
    from ..view.survey.survey import Survey
    from ..view.writer import page_target

    if args.top < 1:
        raise TelemetryError(f"--top is {args.top}. Give 1 or more.")
    if args.html:
        page_target(args.html)  # Before a long read.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # To clear the scratch.
    workload = Workload(usd_per_gpu_hour=args.usd_per_gpu_hour)
    server = inputs.server_from(args.paths, args)
    if not server and (args.start or args.end or args.last):
        raise TelemetryError(
            "--start, --end and --last are for a Prometheus URL. To survey a part of an archive, "
            "name only those files."
        )
    names = args.names and [name.strip() for name in args.names.split(",")]
    options = ReadOptions(inputs.columns_from(args), names=names, tz=args.tz)
    swept = sweep(server or args.paths, args.jobs, workload, options, None, args.scratch)
    if args.html:
        Survey(swept).to_html(args.html)
    if args.json:
        print(json.dumps(Survey(swept).to_dict(), indent=2))
    else:
        print("\n\n".join(_sections(swept, args.top)))
    return 0


def _sections(swept: Swept, top: int) -> Iterator[str]:
    from ..cluster.verdict import summary
    from ..view.survey.payload import fleet_budget, subtitle
    from ..view.survey.tables import job_table, other_tables

    yield f"{plain(subtitle(swept))}\n{paragraph(summary(swept))}"
    rows = [(one["name"], one["amount"], one["percent"]) for one in fleet_budget(swept)]
    yield "Budget\n" + table(("Bucket", "Time", "Share"), rows)
    for ranked in job_table(swept), *other_tables(swept):
        if ranked["columns"]:
            yield "\n".join(_lines(ranked, top))
    if swept.notes:
        yield "Notes\n" + "\n".join(paragraph(note, "  - ") for note in swept.notes)


def _lines(ranked: Payload, top: int) -> Iterator[str]:
    cells = {
        column["title"]: [[*column["labels"], ""][code] for code in column["codes"][:top]]
        for column in ranked["columns"]
    }
    names, rows = next(iter(cells.values())), len(ranked["columns"][0]["codes"])
    yield ranked["title"] + f" ({top:,} of {rows:,})" * (rows > top)
    sentences = [cells.pop(title) for title in SENTENCES if title in cells]
    if len(cells) > 1:
        yield table([*cells], zip(*cells.values(), strict=True))
    for column in sentences:
        for name, sentence in zip(names, column, strict=True):
            if sentence:
                yield paragraph(f"{name}: {sentence}", "  - ")
