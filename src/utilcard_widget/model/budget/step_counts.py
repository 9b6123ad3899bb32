"""From a table of steps, as ranks and restarts log them, to running totals of work."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats, Ints
from ..grid.holdings import Holdings

# Ranks of one job keep within a step of each other, and no job restarts in a few seconds.
ECHO_STEPS = 1.5
ECHO_S = 5.0
# Hosts whose clocks disagree make the step number fall all the time; a crash loop, a few times.
MANY_FALLS = 5


class Totals(NamedTuple):
    """At each logged step, in time order."""

    time_s: Floats
    finished: Floats
    accepted: Floats
    saved: Bools
    rolls_back: bool


def totals(table: pd.DataFrame, time_s: Floats, holdings: Holdings) -> Totals:
    """Each job's steps are counted alone. `time_s` is NaN for a row that cannot be placed."""
    timed = np.flatnonzero(~np.isnan(time_s))
    steps = table["step"].to_numpy(float)
    flags = _flagged(table, "accepted", False), _flagged(table, "checkpoint", True)
    jobs: Ints
    if "job" in table:
        jobs = pd.factorize(table["job"])[0][timed]
    else:
        jobs = _jobs_of(steps[timed], time_s[timed], holdings)
    each, falls = [], False
    order = np.argsort(jobs, kind="stable")
    for rows in np.split(timed[order], np.flatnonzero(np.diff(jobs[order])) + 1):
        at_s, step, rejected, saved = _once_each(
            time_s[rows], steps[rows], *(f[rows] for f in flags)
        )
        gains = np.diff(_running_totals(step, rejected, saved), prepend=0)
        each.append(np.array([at_s, *gains, saved]))
        falls |= bool((np.diff(step) < 0).any())
    joined = np.hstack(each)
    at_s, finished, accepted, saved = joined[:, np.argsort(joined[0], kind="stable")]
    return Totals(at_s, np.cumsum(finished), np.cumsum(accepted), saved > 0, falls)


def _flagged(table: pd.DataFrame, flag: str, value: bool) -> Bools:
    if flag not in table:
        return np.zeros(len(table), bool)
    return table[flag].eq(value).to_numpy(dtype=bool, na_value=False)


def _jobs_of(step: Floats, time_s: Floats, holdings: Holdings) -> Ints:
    """With no job column, a count that starts afresh when another job does is that job's."""
    if not holdings.job.any():
        return np.zeros(len(step), int)
    begins_s = pd.Series(holdings.start_s).groupby(holdings.job).min().sort_values().to_numpy()
    turn = np.searchsorted(begins_s[1:], time_s, "right")
    first = pd.Series(step).groupby(turn).min()
    stride = np.median(np.abs(np.diff(step)))
    return (first <= first.min() + stride).cumsum().loc[turn].to_numpy()


def _once_each(
    time_s: Floats, step: Floats, rejected: Bools, saved: Bools
) -> tuple[Floats, Floats, Bools, Bools]:
    """Time, step and flags in time order, with one row for a step that several ranks logged."""
    falls = np.count_nonzero(np.diff(step[np.lexsort((step, time_s))]) < 0)
    order = np.lexsort((time_s, step))
    time_s, step = time_s[order], step[order]
    new_step = np.append(True, np.diff(step) > 0)
    first_s = time_s[new_step]
    gaps_s = np.diff(np.unique(first_s))
    echo_s = min(ECHO_STEPS * np.median(gaps_s), ECHO_S) if len(gaps_s) else ECHO_S
    if falls > max(len(first_s) / 4, MANY_FALLS):
        echo_s += np.median(time_s[np.roll(new_step, -1)] - first_s)
    rows = np.flatnonzero(new_step | np.append(True, np.diff(time_s) > echo_s))
    by_time = np.argsort(time_s[rows], kind="stable")
    rejected, saved = (np.logical_or.reduceat(f[order], rows)[by_time] for f in (rejected, saved))
    return time_s[rows][by_time], step[rows][by_time], rejected, saved


def _running_totals(step: Floats, rejected: Bools, saved: Bools) -> tuple[Floats, Floats]:
    """Each row finishes the steps since the row before it or, after a fall, since the resume."""
    since = np.append(step[0], step[:-1])
    falls = np.flatnonzero(step < since)
    since[falls] = _resumed_from(step[falls], step, saved)
    later_resume = np.append(np.minimum.accumulate(since[:0:-1])[::-1], np.inf)
    kept = np.maximum(np.minimum(step, later_resume) - since, 0)
    return np.cumsum(step - since), np.cumsum(np.where(rejected, 0, kept))


def _resumed_from(fell_to: Floats, step: Floats, saved: Bools) -> Floats:
    """The checkpoint just before a step that came again. Unflagged, only that step is certain."""
    checkpoints, logged = (np.append(-np.inf, np.unique(s)) for s in (step[saved], step))
    checkpoint = checkpoints[np.searchsorted(checkpoints, fell_to, side="right") - 1]
    adjoins = np.isfinite(checkpoint) & (checkpoint >= logged[np.searchsorted(logged, fell_to) - 1])
    return np.where(adjoins, checkpoint, np.maximum(fell_to - 1, 0))
