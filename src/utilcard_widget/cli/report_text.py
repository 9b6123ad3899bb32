"""A report as text for a terminal."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from textwrap import shorten

import numpy as np

from ..core.wording import dollars, duration, energy, magnitude, share
from ..model.budget.costs import LEAST_USD
from ..model.budget.ledger import worded_shares
from ..model.report import Report, window_of
from ..model.training.capacity import lacking_for_mfu
from ..model.window import Window
from ..view.parts.verdict import advice
from .terminal import paragraph, plain, table

MOST_ROWS, MOST_JOBS, MOST_ACTIONS = 8, 15, 5
FAULT_WIDTH = 70
BAR_CELLS = 30
_SHARES = {
    "occupied_pct": "GPU time holding a job",
    "mfu_pct": "MFU while held",
    "accepted_pct": "Steps that survive",
    "overall_pct": "Overall",
    "training_mfu_pct": "MFU, first step to last",
}
_TOTALS: dict[str, tuple[str, Callable[[float], str]]] = {
    "usd": ("Cost", dollars),
    "mwh": ("GPU energy", energy),
    "tokens_per_usd": ("Tokens per dollar", magnitude),
    "tokens_per_mwh": ("Tokens per MWh", magnitude),
}


def text_of(report: Report) -> str:
    return "\n\n".join(_sections(window_of(report)))


def _sections(window: Window) -> Iterator[str]:
    lead, _, rest = window.summary.partition(window.verdict)
    yield f"{plain(window.run.name or 'UtilCard')}\n{paragraph(lead + window.verdict)}"
    yield from filter(None, [paragraph(rest.strip())])
    bodies = {
        "Jobs": _jobs(window),
        "What to do": _advice(window),
        "Budget": _budget(window),
        "Lost time by line" if window.seconds else "Time by line": _code(window),
        "Worst stalls": _stalls(window),
        "Culprits": _culprits(window),
        "Faults": _incidents(window),
        "Capacity": _capacity(window),
        "Notes": _points(window.notes),
    }
    yield from (f"{title}\n{body}" for title, body in bodies.items() if body)


def _table(head: Sequence[str], rows: Sequence[Sequence[object]], total: int = 0) -> str:
    return table(head, rows) + f"\n  and {total - len(rows):,} more: see --json" * (
        total > len(rows)
    )


def _jobs(window: Window) -> str:
    if not window.has_several_jobs:
        return ""
    rate = window.usd_per_gpu_hour
    rows = [
        (
            *(job.name, job.user, f"{job.gpus:,.4g}" if job.gpus % 1 else f"{job.gpus:,.0f}"),
            *(f"{job.gpu_hours:,.2f}", f"{job.lost_gpu_hours:,.2f}"),
            share(job.lost_pct, job.lost_gpu_hours),
            dollars(rate * job.lost_gpu_hours, rate * window.jobs[0].lost_gpu_hours)
            if rate
            else "",
            *(job.cause, job.culprit),
        )
        for job in window.jobs[:MOST_JOBS]
    ]
    head = ("Job", "User", "GPUs", "GPU-hours", "Lost", "Share", "Cost of that", "Cause", "Culprit")
    return _table(head, rows, len(window.jobs)) + "\n  Open one with --job NAME."


def _advice(window: Window) -> str:
    return "\n".join(
        paragraph(" ".join(filter(None, parts.values())), f"  {number}. ")
        for number, parts in enumerate(advice(window, MOST_ACTIONS), 1)
    )


def _budget(window: Window) -> str:
    shares = worded_shares(window.shown_buckets)
    rows = [
        (name, window.amount(seconds), shares[name], "#" * round(percent * BAR_CELLS / 100))
        for name, seconds, percent in window.shown_buckets
    ]
    return _table(("Bucket", "Time", "Share", ""), rows)


def _code(window: Window) -> str:
    rows = [
        (one.where, one.cause, one.device, window.amount(one.seconds))
        for one in window.code[:MOST_ROWS]
    ]
    return _table(("Where", "Cause", "Device", "Time"), rows, len(window.code))


def _stalls(window: Window) -> str:
    stalls, inside = window.listed, np.flatnonzero(window.listed.in_window)
    worst = inside[(-stalls.charged_s[inside]).argsort(kind="stable")[:MOST_ROWS]]
    rows = [
        (
            stalls.moment(stalls.start_s[row]),
            duration(stalls.duration_s[row]),
            stalls.cause[row] + " (ongoing)" * bool(stalls.ongoing[row]),
            *(_devices(window, row), stalls.culprit[row], stalls.where[row]),
        )
        for row in worst.tolist()
    ]
    return _table(("At", "For", "Cause", "On", "Culprit", "Where"), rows, len(inside))


def _devices(window: Window, row: int) -> str:
    """Those that a stall covers, where that is not all of them: `gpu 0 +3`."""
    first, *others = window.listed.scopes[window.listed.scope[row]].tolist()
    if len(others) + 1 == len(window.fleet):
        return ""
    return window.fleet.names[first] + f" +{len(others):,}" * bool(others)


def _culprits(window: Window) -> str:
    culprits, measured = window.culprits[:MOST_ROWS], window.measured
    saves_s = (
        measured.saves_s(*window.span_s, [one.culprit for one in culprits]) if measured else {}
    )
    rows = [
        (
            name,
            stalls,
            window.amount(lost_s),
            duration(saves_s[name]) if saves_s.get(name, -1) >= 0 else "",
        )
        for name, stalls, lost_s in culprits
    ]
    text = _table(("Device or node", "Stalls", "Lost", "A fix saves"), rows, len(window.culprits))
    if text and (slowdown := window.slowdown):
        text += f"\n  It takes {slowdown:.2f} times as long as with equally fast ranks."
    return text


def _incidents(window: Window) -> str:
    def at(time_s: float) -> str:
        inside = 0 <= time_s <= (window.duration_s or 0)
        outside = "" if math.isnan(time_s) else "before" if time_s < 0 else "after"
        return window.grid.moment(time_s) if inside else outside

    rows = [
        (at(one.time_s), one.kind, one.group, one.device, shorten(one.text, FAULT_WIDTH))
        for one in window.incidents[:MOST_ROWS]
    ]
    return _table(("At", "Kind", "Node", "Device", "Text"), rows, len(window.incidents))


def _capacity(window: Window) -> str:
    if not window.seconds:
        return ""
    figures = vars(window.capacity)
    if window.measured:  # Of a few profiled steps, these go without saying.
        figures = figures | dict.fromkeys(["occupied_pct", "accepted_pct"])
    if (figures["usd"] or LEAST_USD) < LEAST_USD:  # The verdict gives it as a rate.
        figures = figures | {"usd": None}
    layouts = {name: (title, _percent) for name, title in _SHARES.items()} | _TOTALS
    lines = [
        f"  {title:25}{layout(figures[name])}"
        for name, (title, layout) in layouts.items()
        if figures[name] is not None
    ]
    if figures["mfu_pct"] is None and (lacking := lacking_for_mfu(window)):
        flags = re.sub(r"\b(?:\w+_\w+|parameters|gpu|steps)\b", _flag, "; and ".join(lacking))
        lines.append(paragraph(f"For MFU, give {flags}.", "  "))
    return "\n".join(lines)


def _percent(pct: float) -> str:
    return share(pct, pct, 1)


def _flag(keyword: re.Match[str]) -> str:
    return "--" + keyword[0].replace("_", "-")


def _points(sentences: Sequence[str]) -> str:
    return "\n".join(paragraph(sentence, "  - ") for sentence in sentences if sentence)
