"""How many steps finished in the window, and how many of them survive."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats, dot, ratio
from ...core.run import Run
from ...core.wording import duration
from ..grid.grid import TOLERANCE_S, Grid
from ..grid.holdings import Holdings
from ..stalls.table import Stalls
from .step_counts import totals

# A window inside a stall gets a speck of a step from `_working_clock`, which is no work at all.
LEAST_STEPS = 1e-3


@dataclass(frozen=True, eq=False)
class Progress:
    """Running totals at each logged step in the window, and at an edge that cuts between two."""

    time_s: Floats
    finished: Floats
    accepted: Floats
    worked_s: Floats
    """Time outside stalls."""
    training: slice
    """From the first step to the last: where throughput is measured."""
    checkpoint_s: Floats
    """When each step that is flagged `checkpoint` finished."""
    rolls_back: bool

    def shifted(self, seconds: float) -> Progress:
        return replace(self, time_s=self.time_s + seconds, checkpoint_s=self.checkpoint_s + seconds)

    def in_training(self) -> Progress:
        part = self.training
        running = {name: getattr(self, name)[part] for name in ("finished", "accepted", "worked_s")}
        since_first = {name: total - total[0] for name, total in running.items()}
        return replace(self, time_s=self.time_s[part], training=slice(None), **since_first)

    @property
    def discarded_s(self) -> float:
        """Time outside stalls that went into steps which do not survive."""
        return dot(np.diff(self.worked_s), self._discarded_share)

    def discarded(self) -> tuple[Floats, Floats, Floats]:
        """Start, end and number of steps of each stretch whose work does not survive."""
        lost = np.flatnonzero(self._discarded_share)
        share, ends = self._discarded_share[lost], self.time_s[lost + 1]
        starts = self.time_s[lost] + (ends - self.time_s[lost]) * (1 - share)
        opens = np.flatnonzero(starts > np.append(-np.inf, ends[:-1]))
        steps = np.add.reduceat(np.diff(self.finished)[lost] * share, opens)
        return starts[opens], np.maximum.reduceat(ends, opens), steps

    @property
    def _discarded_share(self) -> Floats:
        kept = ratio(np.diff(self.accepted), np.diff(self.finished))
        return np.nan_to_num(np.round(1 - kept, 6))


def progress(
    run: Run, grid: Grid, stalls: Stalls, unused: Bools, holdings: Holdings
) -> Progress | None:
    """None unless the steps table shows work inside the window."""
    table, window_s = run.steps, grid.duration_s
    opened = bool(run.trace and "start" in table and len(table))
    if opened:  # A profiler sees its first step begin.
        opening = {"time": table["start"].min(), "step": table["step"].min() - 1}
        table = pd.concat([pd.DataFrame([opening]), table])
    if len(table) < 2 or "time" not in table or not window_s:
        return None
    time_s = grid.clock.seconds(table["time"], "The steps' time")
    if np.count_nonzero(~np.isnan(time_s)) < 2:
        return None
    clipped_s = np.clip(time_s, 0, window_s)
    time_s = np.where(np.abs(time_s - clipped_s) <= TOLERANCE_S, clipped_s, time_s)
    time_s, finished, accepted, saved, rolls_back = totals(table, time_s, holdings)
    # Repeats of the last step add no work, so they do not lengthen the run either.
    rows = np.arange(np.searchsorted(finished, finished[-1]) + 1)
    start_s, end_s = max(time_s[0], 0.0), min(time_s[rows[-1]], window_s)
    if start_s >= end_s:
        return None

    worked_s = _working_clock(stalls, unused, np.append(time_s, [start_s, end_s]))
    inside = rows[(time_s[rows] >= 0) & (time_s[rows] <= window_s)]
    before, after = int(time_s[0] < 0), int(time_s[rows[-1]] > window_s)
    cuts = np.interp(worked_s[-2:], worked_s[rows], rows)
    places = np.concatenate([cuts[:before], inside, cuts[2 - after :]])
    at_places = [np.interp(places, rows, total[rows]) for total in (finished, accepted, worked_s)]
    # Throughput runs from one step's end to another's wherever there are two. A cut is an
    # estimate, and a trace's first step may open late.
    ends = inside[inside >= opened]
    logged = len(ends) > 1 and time_s[ends[-1]] > time_s[ends[0]]
    last = before + len(inside)
    finished, accepted, worked_s = (total - total[0] for total in at_places)
    if finished[-1] < LEAST_STEPS:
        finished = accepted = np.zeros(len(finished))
    return Progress(
        time_s=np.concatenate([[start_s] * before, time_s[inside], [end_s] * after]),
        finished=finished,
        accepted=accepted,
        worked_s=worked_s,
        training=slice(last - len(ends), last) if logged else slice(None),
        checkpoint_s=time_s[saved],
        rolls_back=rolls_back,
    )


def steps_outside(run: Run, grid: Grid) -> list[str]:
    """A note, if the run has steps and none of them can count."""
    if not (grid.period_s and grid.duration_s):
        return []
    if "time" not in run.steps or run.steps["time"].isna().all():
        return []
    time_s = grid.clock.seconds(run.steps["time"], "The steps' time")
    if np.nanmax(time_s) > 0 and np.nanmin(time_s) <= grid.duration_s:
        return []
    late = np.nanmin(time_s) > 0
    away = duration(float(np.nanmin(time_s) - grid.duration_s if late else -np.nanmax(time_s)))
    return [
        f"No step counts: they all fall {away} or more {'after' if late else 'before'} the "
        "samples. Check that they belong to this run. If their file keeps another time zone, move "
        'it by that many seconds, as in read(..., offsets_s={"train.log": -7200}) or --offsets-s.'
    ]


def _working_clock(stalls: Stalls, unused: Bools, time_s: Floats) -> Floats:
    """A clock that all but stops during stalls, which so get no share of the steps around them."""
    spans, scopes = stalls.spans, stalls.scopes
    sizes = np.array([len(scope) for scope in scopes], dtype=float)
    shares = sizes[spans.scope] / max(np.count_nonzero(~unused), 1)
    edges = np.concatenate([time_s, spans.start_s, spans.end_s])
    order = np.argsort(edges)
    stalled = np.concatenate([np.zeros(len(time_s)), shares, -shares])[order].cumsum()
    ticks = np.diff(edges[order]) * np.maximum(1 - stalled[:-1], 1e-9)
    return np.interp(time_s, edges[order], np.append(0, ticks.cumsum()))
