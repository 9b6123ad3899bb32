"""The top of the card: what was lost, the one thing to do, and a few figures."""

from collections.abc import Iterable, Iterator
from itertools import islice

import pandas as pd

from ...core.causes import NO_DATA, UNUSED
from ...core.run import SIGNAL_TITLES
from ...core.wording import count, duration, share
from ...model.budget.costs import price
from ...model.budget.gpu_seconds import gpus
from ...model.window import Window
from ..export import Payload
from .axis import date
from .rows import noun
from .stall_lane import covered

MOST_TILES = 4
NOTABLE_NO_DATA = 0.05

Tile = tuple[str, str, str]


def context(window: Window) -> list[str]:
    """What was measured, for the line under the title."""
    run, origin = window.run, window.grid.clock.origin
    parts = [fleet(window)]
    if window.duration_s and window.empty:
        parts.append(duration(window.duration_s))
    elif window.duration_s and run.trace:
        parts.append(f"{duration(window.duration_s)} of profiler trace")
    elif window.duration_s and window.period_s:
        verb = "averaged over" if run.coarse else "sampled every"
        parts.append(f"{duration(window.duration_s)}, {verb} {duration(window.period_s)}")
    elif not window.empty:
        parts.append("one snapshot")
    if isinstance(origin, pd.Timestamp):
        parts.append(f"from {date(origin)}")
    return parts


def fleet(window: Window) -> str:
    if window.empty:
        return "No GPU samples"
    boards, model = round(gpus(window), 2), window.run.gpu
    whole = f"{boards:,g} × {model}" if model else f"{boards:,g} GPU{'s' * (boards != 1)}"
    slices = int((window.grid.boards < 1).sum())
    return f"{whole}, with {count(slices, 'MIG slice')}" if slices else whole


def badges(window: Window) -> list[str]:
    coarse = [f"Averaged per {noun(window)}; zoom a signal for detail"] if window.run.coarse else []
    return ["Simulated data", *coarse] if window.run.simulated else coarse


def tiles(window: Window) -> list[Payload]:
    """The first few that this run has."""
    return [] if window.empty else as_tiles(islice(_tiles(window), MOST_TILES))


def as_tiles(figures: Iterable[Tile]) -> list[Payload]:
    return [{"title": title, "value": value, "remark": remark} for title, value, remark in figures]


def _tiles(window: Window) -> Iterator[Tile]:
    if window.idle_s is not None:
        yield from _losses(window)
    yield from _occupancy(window)
    if (row := window.listed.longest) is not None and not window.measured:
        # A stall of a few GPUs can last longer than the lost time, which is a mean over all.
        (held,) = covered(window, window.listed.scope[[row]])
        remark = f"{window.listed.cause[row]} at {window.grid.moment(window.listed.start_s[row])}"
        lasts = duration(window.listed.duration_s[row])
        yield "Longest stall", lasts, remark + (f" on {held}" if held else "")
    if window.fullest is not None:
        remark = f"on {window.grid.fleet.names[window.fullest]}"
        if (spare_gb := window.headroom_gb) is not None:
            remark = f"{abs(spare_gb):.1f} GB {'over' if spare_gb < 0 else 'free'} {remark}"
        yield "Peak memory", f"{window.peak_memory_gb:.1f} GB", remark


def _losses(window: Window) -> Iterator[Tile]:
    seconds, base_s, lost_s = window.seconds, window.base_s, window.lost_s
    bound = "≥ " if window.run.coarse else ""  # Averaging blurs short stalls away.
    remark = f"{window.amount(lost_s).removesuffix(' GPU-hours')} of {window.amount(base_s)}"
    if UNUSED in seconds:
        remark += f", with {count(int(window.ledger.unused.sum()), noun(window))} unused"
    yield "GPU time lost", bound + share(100 * lost_s / base_s, lost_s, 1), remark
    if cost := price(window, lost_s):
        lost, total, per = cost
        yield "Cost of that", bound + lost + per, f"of {total}{per or ' spent'}"
    if (silent_s := window.priced_s.get(NO_DATA, 0)) >= NOTABLE_NO_DATA * base_s:
        verb = "traced" if window.run.trace else "logged"
        yield NO_DATA, window.share(silent_s), f"{window.amount(silent_s)} not {verb}"
    if (slowdown := window.slowdown) and slowdown >= 1.01:
        yield "Slowdown", f"{slowdown:.2f}×", "against equally fast ranks"


def _occupancy(window: Window) -> Iterator[Tile]:
    mean_pct, outside_pct = window.mean_occupancy_pct, window.working_pct
    if mean_pct is None:
        return
    remark = "of the traced time" if window.run.trace else "mean of all samples"
    if outside_pct is not None and window.listed.in_window.any() and not window.run.trace:
        when = "in use, between stalls" if window.ledger.unused.any() else "between stalls"
        remark = f"on average; {share(outside_pct, outside_pct)} {when}"
    yield SIGNAL_TITLES[window.grid.metric], share(mean_pct, mean_pct), remark
