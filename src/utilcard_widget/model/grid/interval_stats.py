"""Reading the samples inside many intervals at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Bools, Floats, Ints, capped, highest, ratio
from ...core.blocks import BLOCK_CELLS
from ...core.intervals import Intervals
from ...core.run import SILENT_PERIODS
from .device_stats import column_sums
from .grid import Grid, within


@dataclass(frozen=True, eq=False)
class Batch:
    """Intervals with equally many rows and columns, read as interval × row × column arrays."""

    which: Ints
    rows: Ints
    columns: Ints
    inside: Bools

    def cut(self, matrix: Floats) -> Floats:
        """The matrix in these intervals, with NaN outside them."""
        values = _gather(matrix, self.rows, self.columns)
        return values if self.inside.all() else np.where(self.inside, values, np.nan)

    def sums(self, matrix: Floats, cap: float | None = None) -> tuple[Floats, Ints]:
        """The sum and the number of the values present, per interval and column."""
        values = _gather(matrix, self.rows, self.columns)
        if len(values) == 1 and values.size > BLOCK_CELLS:
            inside = None if self.inside.all() else self.inside[0]
            sums, counts = column_sums(values[0], cap, inside)
            return sums[None], counts[None]
        values = values if cap is None else capped(values, cap)
        if (
            self.inside.all()
            and not np.isnan(sums := np.einsum("ijk->ik", values, dtype=float)).any()
        ):
            return sums, np.full(sums.shape, values.shape[1])
        present = ~np.isnan(values) & self.inside
        return np.where(present, values, 0).sum(axis=1, dtype=float), present.sum(axis=1)


def batches(
    grid: Grid, start_s: Floats, end_s: Floats, scope: Ints, scopes: Sequence[Ints]
) -> Iterator[Batch]:
    """Every interval that may hold a sample, in batches that suit the processor's cache."""
    first, last = grid.rows_between(start_s, end_s)
    sizes = np.array([len(columns) for columns in scopes], int)
    members, offsets = np.concatenate([*scopes, np.empty(0, int)]), np.cumsum(sizes) - sizes
    shape = (last - first) * (len(grid.fleet) + 1) + sizes[scope]
    order = np.argsort(shape, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(shape[order])) + 1) if len(order) else []:
        height, width = divmod(int(shape[alike[0]]), len(grid.fleet) + 1)
        step = max(1, BLOCK_CELLS // max(1, height * width))
        for at in range(0, len(alike) if height else 0, step):
            which = alike[at : at + step]
            rows = first[which, None] + np.arange(height)
            columns = np.broadcast_to(np.arange(width), (len(which), width))
            if width < len(grid.fleet):
                columns = members[offsets[scope[which], None] + columns]
            bounds_s = start_s[which, None], end_s[which, None]
            yield Batch(which, rows, columns, _inside(grid, rows, columns, *bounds_s))


def _inside(grid: Grid, rows: Ints, columns: Ints, start_s: Floats, end_s: Floats) -> Bools:
    """Only in the rows that an interval's edge runs through does each sample's own time matter."""
    whole = within(grid.row_s[rows], start_s, end_s) & within(grid.row_end_s[rows], start_s, end_s)
    if grid.cell_times is None or whole.all():
        return whole[..., None]
    which, row = np.nonzero(~whole)
    inside = np.ones((*rows.shape, columns.shape[1]), bool)
    time_s = grid.times_at(rows[which, row, None], columns[which])
    inside[which, row] = within(time_s, start_s[which], end_s[which])
    return inside


def borrowed_batches(
    grid: Grid, start_s: Floats, scope: Ints, scopes: Sequence[Ints]
) -> Iterator[Batch]:
    """Each device's last sample before each start, unless it had fallen silent by then."""
    since_s = start_s - SILENT_PERIODS * (grid.period_s or 0)
    for batch in batches(grid, since_s, start_s, scope, scopes):
        latest = ~np.isnan(batch.cut(grid.occupancy))
        for row in range(latest.shape[1] - 1):
            latest[:, row] &= ~latest[:, row + 1 :].any(axis=1)
        yield Batch(batch.which, batch.rows, batch.columns, latest)


def _gather(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    if len(rows) == 1:  # A large interval comes alone, and then a slice saves the copy.
        block = matrix[None, rows[0, 0] : rows[0, -1] + 1]
        low, high = columns[0, 0], columns[0, -1] + 1
        return block[..., low:high] if high - low == columns.size else block.take(columns[0], 2)
    if columns.shape[1] == matrix.shape[1]:
        return matrix[rows]
    return matrix[rows[:, :, None], columns[:, None, :]]


@dataclass(frozen=True, eq=False)
class Figures:
    """What the samples show inside each stall; NaN, or -1 for `busiest`, where there are none."""

    occupancy_pct: Floats
    busiest: Ints
    busiest_pct: Floats
    peak_memory_gb: Floats
    borrowed: Bools
    """The stall is too short to hold a sample, so the figures come from the one before it."""


def figures(
    grid: Grid, start_s: Floats, end_s: Floats, scope: Ints, scopes: Sequence[Ints]
) -> Figures:
    reach_s = SILENT_PERIODS * (grid.period_s or 0)
    may_borrow = (end_s - start_s <= reach_s) & (start_s < (grid.duration_s or 0))
    if grid.cell_times is not None:
        return _read(grid, start_s, end_s, scope, scopes, may_borrow)
    # Stalls that lie among the same polls read the same, and short ones come by the thousand.
    polls = (*grid.rows_between(start_s, end_s), grid.rows_between(start_s - reach_s, start_s)[0])
    keys = np.column_stack([*polls, scope, may_borrow])
    _, some, alike = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    found = _read(grid, start_s[some], end_s[some], scope[some], scopes, may_borrow[some])
    return Figures(*(column[alike.ravel()] for column in vars(found).values()))


def _read(
    grid: Grid,
    start_s: Floats,
    end_s: Floats,
    scope: Ints,
    scopes: Sequence[Ints],
    may_borrow: Bools,
) -> Figures:
    occupancy_pct, busiest_pct, peak_memory_gb = np.full((3, len(scope)), np.nan)
    busiest = np.full(len(scope), -1)

    def read(batch: Batch, stalls: Ints) -> None:
        sums, counts = batch.sums(grid.occupancy)
        occupancy_pct[stalls] = ratio(sums.sum(axis=1), counts.sum(axis=1))
        means = ratio(sums, counts)
        busiest_pct[stalls] = highest(means, axis=1)
        best = (means == busiest_pct[stalls, None]).argmax(axis=1)
        busiest[stalls] = batch.columns[np.arange(len(stalls)), best]
        if "memory_gb" in grid.signals:
            peak_memory_gb[stalls] = highest(batch.cut(grid.signals["memory_gb"]), axis=(1, 2))

    for batch in batches(grid, start_s, end_s, scope, scopes):
        read(batch, batch.which)
    short = np.isnan(occupancy_pct) & may_borrow
    if len(empty := np.flatnonzero(short)):
        for batch in borrowed_batches(grid, start_s[empty], scope[empty], scopes):
            read(batch, empty[batch.which])
    seen = ~np.isnan(occupancy_pct)
    busiest[~seen] = -1
    return Figures(occupancy_pct, busiest, busiest_pct, peak_memory_gb, short & seen)


def with_exact_occupancy(
    sampled: Figures, shares_pct: Floats, scope: Ints, scopes: Sequence[Ints]
) -> Figures:
    """A trace knows each stall × device's share exactly, where its samples blur the edges."""
    covered = np.zeros(shares_pct.shape, bool)
    for stall, index in enumerate(scope.tolist()):
        covered[stall, scopes[index]] = True
    covered &= ~np.isnan(shares_pct)
    shares_pct = np.where(covered, shares_pct, np.nan)
    busiest_pct = highest(shares_pct, axis=1)
    busiest = (shares_pct == busiest_pct[:, None]).argmax(axis=1)
    return replace(
        sampled,
        occupancy_pct=ratio(np.nansum(shares_pct, axis=1), covered.sum(axis=1)),
        busiest=np.where(covered.any(axis=1), busiest, -1),
        busiest_pct=busiest_pct,
    )


def sums_inside(
    grid: Grid,
    matrix: Floats,
    time: Intervals,
    scope: Ints,
    scopes: Sequence[Ints],
    cap: float | None,
) -> tuple[Floats, Ints]:
    """Each device's sum and number of the values in these intervals, which must not overlap."""
    devices = len(grid.fleet)
    total, number = np.zeros(devices), np.zeros(devices, int)
    for batch in batches(grid, time.start_s, time.end_s, scope, scopes):
        sums, counts = batch.sums(matrix, cap)
        if batch.columns.shape[1] == devices:
            total += sums.sum(axis=0)
            number += counts.sum(axis=0)
        else:
            np.add.at(total, batch.columns.ravel(), sums.ravel())
            np.add.at(number, batch.columns.ravel(), counts.ravel())
    return total, number
