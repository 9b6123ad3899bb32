"""When a process holds each GPU, and which of those stretches are one job's attempts."""

from dataclasses import dataclass

import numpy as np

from ....core.arrays import Bools, Floats, Ints, any_per_row, divided, highest, per_column
from ....core.blocks import as_block, folded, in_blocks
from ...grid.device_stats import HELD_GB, WORKED_PCT, DeviceStats
from ...grid.grid import Grid
from ...grid.runs import NO_RUNS, Runs
from . import thresholds as limit
from .levels import Levels, levels, util_name


@dataclass(frozen=True, eq=False)
class Tenancy:
    """All runs are of cells, as `Runs.down` places them."""

    lanes: Runs
    """All the cells of the GPUs in use, but for those that a labelled job has."""
    low: Runs
    """Under `WORK_PCT`."""
    empty: Runs
    """Idle, with no process."""
    silent: Runs
    attempts: Runs
    """From taking a GPU to letting it go."""
    held: Runs
    """The attempts, joined across restarts."""
    levels: Levels
    """Of each of `held`."""


def tenancy(
    grid: Grid, stats: DeviceStats, board_w: Floats, labelled: bool, among_jobs: bool
) -> Tenancy:
    rows, util = len(grid.row_s), grid.signals[util_name(grid)]
    lanes = np.flatnonzero(stats.in_use & (stats.samples > 0)) * (rows + 1)
    whole = Runs(lanes, lanes + rows)
    silent = NO_RUNS if (stats.samples == rows).all() else grid.missing
    if len(silent) and util is not grid.occupancy:
        silent &= Runs.down(np.isnan(util))
    low = under(util, limit.WORK_PCT)
    empty = _released(grid, stats, low)
    # A GPU that falls silent is still held, unless that is a labelled job's time.
    if among_jobs and not labelled:
        resumed = np.flatnonzero(np.diff(grid.row_s) > limit.LOST_POLLS * grid.pace_s[1:]) + 1
        cuts = np.add.outer(lanes, resumed).ravel()
        whole = whole - silent[silent.length > limit.LOST_POLLS] - Runs(cuts, cuts)
    attempts = whole if labelled else whole - empty
    attempts = attempts[silent.count(attempts) < attempts.length]
    attempts -= silent[(silent.length > limit.LOST_POLLS) & (silent.start % (rows + 1) == 0)]
    if not len(attempts):
        attempts = whole
    own = levels(grid, attempts, board_w)
    resumes = _resumes(grid, attempts, own, whole)
    firsts = np.flatnonzero(np.append(True, ~resumes))
    return Tenancy(
        whole, Runs.down(low), empty, silent, attempts, attempts.joined(resumes), own.merged(firsts)
    )


def promptly(grid: Grid, first_row: Ints, stop_row: Ints) -> Bools:
    """Whether GPUs that stand empty over these rows are waiting for their own job."""
    lasts_s = grid.row_s[np.minimum(stop_row, len(grid.row_s) - 1)] - grid.row_s[first_row]
    return lasts_s <= max(limit.RELAUNCH_S, limit.RELAUNCH_POLLS * (grid.period_s or 0))


def launch_slack(grid: Grid, polls: Ints) -> Ints:
    """By how many polls the ranks of a job this long may take, or let go of, their GPUs apart."""
    return np.minimum(max(int(limit.LAUNCH_SLACK_S / (grid.period_s or 1)), 1), polls // 20 + 2)


def under(matrix: Floats, bar: Floats | float) -> Bools:
    cells, bars = np.empty(matrix.shape, bool), as_block(bar, matrix)

    def compare(rows: slice) -> None:
        np.less(matrix[rows], bars[: len(cells[rows])], out=cells[rows])

    in_blocks(compare, *matrix.shape)
    return cells


def _released(grid: Grid, stats: DeviceStats, low: Bools) -> Runs:
    rows, util = np.flatnonzero(any_per_row(low)), grid.signals[util_name(grid)]
    size = len(rows), len(grid.fleet)
    if len(rows) and "memory_gb" in grid.signals:
        signal, peak_gb = grid.signals["memory_gb"], stats.peak_memory_gb
        (least_gb,) = folded(lambda at: [per_column(np.fmin, signal[rows[at]])], *size, np.fmin)
        # A small job can hold less than the usual bar, and a desktop more.
        bar = np.minimum(HELD_GB, peak_gb / 2)
        desktop = least_gb <= np.minimum(limit.DESKTOP_GB, peak_gb / 4)
        bar = np.where(desktop, np.maximum(bar, 1.2 * least_gb), bar)
    elif len(rows) and "sm_clock_mhz" in grid.signals:
        signal = grid.signals["sm_clock_mhz"]
        bar = limit.ASLEEP_CLOCK_SHARE * highest(signal, axis=0)
    else:
        return NO_RUNS
    cells = np.zeros(low.shape, bool)

    def mark(at: slice) -> None:
        if (small := signal[rows[at]] < bar).any():
            cells[rows[at]] = small & (util[rows[at]] < WORKED_PCT)

    in_blocks(mark, *size)
    empty = Runs.down(cells)

    def still_small(cell: Ints) -> Bools:
        column, row = divided(cell, len(low) + 1)
        at = np.minimum(row, len(low) - 1), np.maximum(column, 0)
        return np.asarray((row < len(low)) & (signal[at] < bar[at[1]]))

    # A screen's redrawing makes an empty GPU flicker. A small job pauses, and lets nothing go.
    gaps = empty.gaps
    flickers = (
        (gaps.length <= limit.WAVER_POLLS) & still_small(gaps.start) & still_small(gaps.stop - 1)
    )
    empty = empty.joined(flickers)
    # Utilisation looks back, so the first poll without memory can still read busy.
    stale = still_small(empty.start - 1) & ~still_small(empty.start - 2)
    empty = Runs(empty.start - (stale & (empty.start % (len(low) + 1) > 1)), empty.stop)
    return empty[~(still_small(empty.start - 1) & still_small(empty.stop))]


def _resumes(grid: Grid, attempts: Runs, own: Levels, lanes: Runs) -> Bools:
    """For each gap between attempts, whether the same work came back soon."""
    gaps, stride = attempts.gaps, len(grid.row_s) + 1
    same = np.flatnonzero(np.diff(lanes.index(attempts.start)) == 0)
    resumes = np.zeros(len(gaps), bool)
    if len(same):
        usual = np.array([own.memory_gb, own.util_pct, own.working_w])
        high = np.array([own.memory_gb, own.high_util_pct, own.top_w])
        high[:, np.isnan(own.util_pct)] = np.nan  # An attempt that did no work could be any job.
        usual[np.isnan(high)] = np.nan
        # Readings scatter: work is other only if one usually reads above the high of the other.
        pair = np.array([same, same + 1])
        resumes[same] = ~(usual[:, pair] > limit.ALIKE * high[:, pair[::-1]]).any(axis=(0, 1))
        resumes[same] &= promptly(grid, gaps.start[same] % stride, gaps.stop[same] % stride)
    return resumes
