"""Incidents, in our own words, from the lines that tell of faults."""

import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd

from ...core.faults import xid_text
from .patterns import JOB, SYSTEM
from .scan import Found, Mark

BURST_S = 2.0
"""One fault is printed once for each part of the GPU that it hits, milliseconds apart."""
FAILURE_S = 900.0
"""A failed job's ranks go down within NCCL's default timeout, 10 minutes, of each other."""
LAST_LINES = 100
"""A job that dies of an exception prints no more than this on its way out."""
TRACEBACK_LINES = 400
"""An exception follows its `Traceback` within this. A deep one is 300 lines long."""
_CRASHES = ("cuda", "signal", "exit", "task", "shell", "node")
_CAUGHT = ("traceback", "exception", "cuda")
"""These are no crash if the job goes on."""
_GPU_DRIVERS = ("nvidia", "amdgpu")
_WRAPPERS = ("ChildFailedError", "CalledProcessError")
"""A launcher's own exceptions, which only say that a worker failed."""


@dataclass
class Fault:
    line: int
    time_s: float
    kind: str
    text: str
    group: str | None = None
    device: str | None = None
    bus: str | None = None
    uuid: str | None = None
    count: int = 1
    waited_s: float = 0.0


def faults(log: Found, times_s: pd.Series, steps: pd.Series) -> list[Fault]:
    """A line with no time has that of the last before it. `steps` and `times_s` are by line."""
    marks = [mark for mark in log.marks if mark.rule in SYSTEM or mark.rule in JOB]
    lines = np.array([mark.line for mark in marks], int)
    at_s = times_s.reindex(lines, method="ffill").fillna(times_s.reindex(lines, method="bfill"))
    timed = [*zip(marks, at_s.tolist(), strict=True)]
    found = _of_the_system([one for one in timed if one[0].rule in SYSTEM])

    timed = [one for one in timed if one[0].rule in JOB]
    # A progress bar leaves its line open, so what follows it there comes after that step.
    following = np.searchsorted(steps.index, [mark.line for mark, _ in timed], side="right")
    goes_on = np.concatenate([[len(steps) > 0], np.diff(steps) > 0, [False]])[following]
    apart = np.diff([time_s for _, time_s in timed], prepend=np.nan) > FAILURE_S
    starts = np.array([mark.rule == "start" for mark, _ in timed], bool)
    attempts = (following + np.cumsum(apart | starts)).tolist()
    for _, rows in groupby(range(len(timed)), attempts.__getitem__):
        first, last = np.array([*rows])[[0, -1]].tolist()
        prints_on = following[last] == len(steps) and log.lines - timed[last][0].line > LAST_LINES
        found += _of_one_failure(timed[first : last + 1], bool(goes_on[first] or prints_on))
    return sorted(found, key=lambda fault: (fault.time_s, fault.line))


def _of_the_system(timed: list[tuple[Mark, float]]) -> list[Fault]:
    uuids = {_place(mark): mark.fields["uuid"] for mark, _ in timed if mark.rule == "uuid"}
    latest: dict[object, tuple[Fault, float]] = {}
    found = []
    for mark, time_s in timed:
        if mark.rule == "uuid":
            continue
        (kind, text), (host, bus) = _system_text(mark), _place(mark)
        fault, last_s = latest.get((text, host, bus), (None, 0.0))
        if fault is None or time_s - last_s > BURST_S:
            fault = Fault(mark.line, time_s, kind, text, host, count=0)
            if mark.rule in ("xid", "fallen") or mark.fields.get("driver") in _GPU_DRIVERS:
                fault = replace(fault, device=bus, bus=bus, uuid=uuids.get((host, bus)))
            found.append(fault)
        fault.count = max(fault.count + mark.count * (mark.rule != "fallen"), 1)
        latest[text, host, bus] = fault, time_s
    return found


def _place(mark: Mark) -> tuple[str | None, str | None]:
    return mark.fields.get("host"), mark.fields.get("bus", "").lower() or None


def _system_text(mark: Mark) -> tuple[str, str]:
    fields = mark.fields
    match mark.rule:
        case "xid" | "fallen" | "gone":
            return "xid", xid_text(int(fields.get("code", 79)))
        case "switch":
            how = "A fatal" if fields["how"] == "Fatal" else "Corrected or non-fatal"
            return "link", f"{how} NVSwitch error at {fields['bus']} (SXid {fields['code']})."
        case "pcie":
            how = "Corrected" if fields["how"] == "Corr" else "Uncorrected"
            return "link", f"{how} PCIe error at {fields['bus']} ({fields['driver']})."
    return "oom", "The host ran out of memory, and the kernel killed a process."


def _of_one_failure(timed: list[tuple[Mark, float]], goes_on: bool) -> Iterator[Fault]:
    """Every rank tells of a failure, some of them twice. It is one incident of each kind."""
    found: dict[object, Fault] = {}
    crashes: list[tuple[Mark, float]] = []
    worker: dict[str, str] = {}  # The entry of torchrun's summary that these lines are in.
    failed_s, root, ignored = np.nan, None, -np.inf
    traceback: tuple[Mark, float] | None = None
    for mark, time_s in timed:
        rule, fields = mark.rule, {**mark.fields, **worker}
        time_s = failed_s if worker and rule != "failed_at" else time_s
        if rule == "cancelled":
            traceback = None
            break
        if rule == "traceback":
            traceback = None if mark.line - ignored <= 2 else (mark, time_s)
        elif rule == "finished":  # It lived to say so, so it caught those exceptions.
            crashes, traceback = [one for one in crashes if one[0].rule != "exception"], None
        elif rule == "ignored":
            ignored = mark.line
        elif rule == "root_cause":
            root = Fault(mark.line, np.nan, "crash", "")
        elif rule == "failed_at":
            worker, failed_s = {"entry": ""}, time_s
        elif rule in ("failed_host", "failed_rank"):
            worker |= mark.fields
            if root and rule == "failed_rank":
                text = f" Rank {worker['rank']} failed first."
                root = _fault(mark, time_s, "crash", text, worker)
        elif rule in ("oom", "ecc", "link"):
            # The summary repeats a rank's error, and adds its time and host.
            key = rule, fields.get("rank", fields.get("gpu"))
            if worker or key not in found:
                found[key] = _fault(mark, time_s, rule, _error_text(rule, fields), fields)
        elif rule == "nccl_timeout":
            found.setdefault(rule, _timeout(mark, time_s))
        elif rule in _CRASHES or (
            rule == "exception" and traceback and mark.line - traceback[0].line < TRACEBACK_LINES
        ):
            crashes.append((mark, time_s))
    yield from found.values()
    if traceback and not (crashes or found):  # An exception's class may have any name.
        crashes = [traceback]
    if any(mark.rule not in _CAUGHT or not goes_on for mark, _ in crashes):
        yield _crash(crashes, root, "nccl_timeout" in found)


def _fault(mark: Mark, time_s: float, kind: str, text: str, fields: dict[str, str]) -> Fault:
    device = f"gpu {fields['gpu']}" if "gpu" in fields else None
    return Fault(mark.line, time_s, kind, text, fields.get("host"), device)


def _error_text(rule: str, fields: dict[str, str]) -> str:
    who = f"Rank {fields['rank']}" if "rank" in fields else "The job"
    if rule != "oom":
        return f"{who} met an uncorrectable {'ECC' if rule == 'ecc' else 'NVLink'} error."
    wanted = f" when it asked for {fields['size']}" if "size" in fields else ""
    return f"{who} ran out of GPU memory{wanted}."


def _timeout(mark: Mark, time_s: float) -> Fault:
    """It has no place: the rank that tells of it was waiting for another."""
    fields, waited_s = mark.fields, int(mark.fields["ms"]) / 1e3
    number = f" (SeqNum={fields['number']})" if "number" in fields else ""
    who = f"Rank {fields['rank']}" if "rank" in fields else "The job"
    text = f"{who} timed out after waiting {waited_s:g} s in NCCL's {fields['operation']}{number}."
    return Fault(mark.line, time_s, "nccl_timeout", text, waited_s=waited_s)


def _crash(crashes: list[tuple[Mark, float]], root: Fault | None, timed_out: bool) -> Fault:
    first, time_s = crashes[0]
    told = [mark for mark, _ in crashes if mark.fields.get("what") not in _WRAPPERS]
    cause = min(told, key=lambda mark: mark.rule in ("exit", "task", "shell"), default=None)
    text = f"The job crashed{_how(cause) if cause else ''}."
    fault = Fault(first.line, time_s, "crash", text)
    if root:
        fault = replace(root, time_s=float(np.fmin(root.time_s, time_s)), text=text + root.text)
    # After a timeout, the first rank to go down is only the first to have given up waiting.
    return replace(fault, group=None, device=None) if timed_out else fault


def _how(mark: Mark) -> str:
    if mark.rule == "traceback":
        return " with an exception"
    if mark.rule == "node":
        return ", because a node failed"
    if mark.rule == "exit":
        with suppress(ValueError):
            return f" on {signal.Signals(-int(mark.fields['code'])).name}"
        return f" with exit code {mark.fields['code']}"
    what = mark.fields["what"]
    return {"exception": f" with {what}", "cuda": f" on a CUDA error: {what}"}.get(
        mark.rule, f": {what.lower()}"
    )
