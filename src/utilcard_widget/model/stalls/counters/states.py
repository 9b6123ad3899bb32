"""What each sample shows: work, idleness, or spinning in a collective while a peer is awaited."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....core.arrays import Bools, Floats, any_per_row, divided, ranges
from ...grid.grid import Grid
from ...grid.runs import NO_RUNS, Runs
from . import thresholds as limit
from .levels import renewal_polls, util_name
from .tenancy import Tenancy, under


@dataclass(frozen=True, eq=False)
class States:
    """Runs of cells. A cell in neither, that is not silent, shows work."""

    idle: Runs
    spinning: Runs
    faint: bool
    """With SM readings alone, `spinning` is only low activity that is not zero."""
    low_pct: Floats
    """For each holding, the utilisation that is no longer work."""
    renewal: int
    """Polls per reading."""

    @cached_property
    def stopped(self) -> Runs:
        if not len(self.spinning):
            return self.idle
        both = self.idle | self.spinning
        return both.joined(both.gaps.length == 0)


def rows_are_nodes(grid: Grid) -> bool:
    return "lowest_pct" in grid.signals and not grid.fleet.groups


def states(grid: Grid, gpus: Tenancy) -> States:
    own, held, faint = gpus.levels, gpus.held, "gpu_util" not in grid.signals
    util, least_pct = grid.signals[util_name(grid)], limit.NO_WORK_PCT[util_name(grid)]
    low_sm_pct = np.fmax(limit.LOW_SHARE * own.sm_pct, limit.TOP_SHARE * own.top_sm_pct)
    low_pct = np.fmax(limit.LOW_SHARE * own.util_pct, limit.TRICKLE_SHARE * own.high_util_pct)
    low_pct = np.fmax(low_sm_pct if faint else np.fmin(low_pct, limit.WORK_PCT), least_pct)
    idle = gpus.low if (low_pct == limit.WORK_PCT).all() else Runs.down(_under(util, low_pct, held))
    if faint:
        shallow = idle - gpus.low
        idle -= shallow[shallow.length > max(limit.SHALLOW_S / (grid.period_s or 1), 3)]
        spinning = idle & Runs.down(util >= limit.FAINT_TIMES * least_pct)
    else:
        spinning = _spinning(grid, gpus, low_sm_pct)
    if rows_are_nodes(grid):
        # A node's mean hides its one odd GPU, which idles among spinners or works among idlers.
        apart = Runs.down(
            grid.signals["highest_pct"] - grid.signals["lowest_pct"] > limit.APART_PCT
        )
        idle, spinning = (idle - apart) | (spinning & apart), spinning - apart
    idle = idle - spinning if faint else idle
    return States(idle & held, spinning & held, faint, low_pct, renewal_polls(grid))


def _spinning(grid: Grid, gpus: Tenancy, low_sm_pct: Floats) -> Runs:
    """Utilisation reads busy, but power or SM activity says otherwise."""
    own, held, power_w = gpus.levels, gpus.held, grid.signals.get("power_w")
    slack = None if grid.metric == "gpu_util" else _under(grid.occupancy, low_sm_pct, held)
    if power_w is not None:
        waiting = _under(power_w, own.waiting_w(limit.WAITING_SHARE), held)
        if slack is not None:
            cool = _under(power_w, limit.WORKING_POWER_SHARE * own.top_w, held)
            waiting |= slack & (cool | np.isnan(power_w))
        slack = waiting
    if slack is None:
        return NO_RUNS
    rows = np.flatnonzero(any_per_row(slack))
    slack[rows] &= grid.signals["gpu_util"][rows] >= limit.BUSY_PCT
    return Runs.down(slack)


def _under(matrix: Floats, bar: Floats, held: Runs) -> Bools:
    """The cells that lie under their own holding's bar."""
    (column, first), bar = divided(held.start, len(matrix) + 1), np.fmax(bar, 0)
    usual = np.zeros(matrix.shape[1], matrix.dtype)
    by_length = held.length.argsort()
    usual[column[by_length]] = bar[by_length]
    cells = under(matrix, usual)
    other = np.flatnonzero(np.abs(bar - usual[column]) > 0.01)
    if len(other):
        length = held.length[other]
        theirs = ranges(first[other], length), column[other].repeat(length)
        cells[theirs] = matrix[theirs] < bar[other].repeat(length)
    return cells
