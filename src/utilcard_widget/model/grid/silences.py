"""The stretches in which a device reported nothing."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Ints, divided
from ...core.intervals import Intervals
from ...core.run import SILENT_PERIODS
from .grid import TOLERANCE_S, Grid
from .pace import STEADY_GAPS, paces
from .runs import NO_RUNS, Runs


@dataclass(frozen=True, eq=False)
class Silences(Intervals):
    """Intervals that are disjoint on each grid column."""

    column: Ints


NO_SILENCES = Silences(np.empty(0), np.empty(0), np.empty(0, int))


def silences(grid: Grid, samples: Ints) -> Silences:
    """`samples` is each device's number of occupancy readings."""
    if grid.period_s is None or grid.duration_s is None:
        return NO_SILENCES
    column, first_s, last_s = _stretches(grid, samples, grid.period_s)
    opens = np.diff(column, prepend=-1) != 0
    closes = np.roll(opens, -1)
    next_s = np.where(closes, grid.duration_s, np.roll(first_s, -1))
    period_s = _own_periods(column, first_s, last_s, grid.period_s)
    limit_s = SILENT_PERIODS * period_s + TOLERANCE_S
    after = next_s - last_s > limit_s
    before = opens & (first_s > limit_s)
    never = np.flatnonzero(samples == 0)
    return Silences(
        np.concatenate([(last_s + period_s)[after], np.zeros(before.sum() + len(never))]),
        np.concatenate([next_s[after], first_s[before], np.full(len(never), grid.duration_s)]),
        np.concatenate([column[after], column[before], never]),
    )


def _stretches(grid: Grid, samples: Ints, period_s: float) -> tuple[Ints, Floats, Floats]:
    """Runs of adjacent rows with a reading in each: their columns, first and last times."""
    rows, columns = len(grid.row_s), np.arange(len(grid.fleet))
    limit_s = SILENT_PERIODS * period_s + TOLERANCE_S
    far = np.flatnonzero(grid.row_end_s[1:] - grid.row_s[:-1] > limit_s)[:, None]
    apart = grid.times_at(far + 1, columns) - grid.times_at(far, columns) > limit_s
    lanes = columns * (rows + 1)
    cuts = (lanes + far + 1).T[np.broadcast_to(apart, (len(far), len(columns))).T]
    read = Runs(lanes, lanes + rows) - (grid.missing if (samples < rows).any() else NO_RUNS)
    read -= Runs(cuts, cuts)
    column, first = divided(read.start, rows + 1)
    return column, grid.times_at(first, column), grid.times_at(first + read.length - 1, column)


def _own_periods(column: Ints, first_s: Floats, last_s: Floats, period_s: float) -> Floats:
    """The period after each stretch: the fleet's, unless its logger kept to a slower one."""
    periods = np.full(len(column), period_s)
    lone = np.bincount(column[first_s == last_s])
    for slow in np.flatnonzero(lone >= STEADY_GAPS).tolist():
        first, stop = np.searchsorted(column, [slow, slow + 1])
        gaps_s = first_s[first + 1 : stop] - last_s[first : stop - 1]
        own_s = paces(np.append(0, np.cumsum(gaps_s)), period_s)
        alone = (first_s == last_s)[first:stop]
        periods[first:stop] = np.where(
            alone | np.roll(alone, -1) | np.roll(alone, 1), own_s, period_s
        )
    return periods
