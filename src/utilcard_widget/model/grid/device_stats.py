"""Each device's figures over the whole window."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Bools, Floats, Ints, capped, highest, per_column, ratio
from ...core.blocks import block_rows, folded, in_blocks
from ...errors import TelemetryError
from .grid import Grid

IDLE_PCT = 1.0
"""An untouched GPU reads 0, or 1 while a monitor polls it."""
WORKED_PCT = 10.0
"""A neighbour's launch makes an empty GPU flicker by a few percent."""
FED_PCT = 90.0
"""Well-fed training reads 90–100%: the gaps between its kernels are no fault."""
HELD_GB = 1.0
"""The driver's own reserve is under this; any framework's context and tensors are over it."""


@dataclass(frozen=True, eq=False)
class DeviceStats:
    """One value per grid column. What a device never reported is NaN."""

    samples: Ints
    total_pct: Floats
    """The sum of the occupancy samples."""
    fed_pct: Floats
    """The same, with none counted as more than `FED_PCT`."""
    peak_pct: Floats
    peak_memory_gb: Floats
    ceiling_gb: Floats
    peak_at_s: Callable[[Ints | list[int]], Floats]
    """When these columns first held their peak memory. A card asks for only a few."""

    @property
    def mean_pct(self) -> Floats:
        return ratio(self.total_pct, self.samples)

    @cached_property
    def in_use(self) -> Bools:
        active = (self.peak_pct >= WORKED_PCT) | (self.mean_pct > IDLE_PCT)
        return active | (self.peak_memory_gb >= HELD_GB)


def device_stats(grid: Grid, hbm_gb: float | None) -> DeviceStats:
    ceiling_gb = np.full(len(grid.fleet), np.nan if hbm_gb is None else float(hbm_gb))
    if hbm_gb is None and "memory_total_gb" in grid.signals:
        total_gb = highest(grid.signals["memory_total_gb"], axis=0).astype(float)
        ceiling_gb = np.where(total_gb > 0, total_gb, np.nan)
    peak_memory_gb, peak_at_s = _memory_peaks(grid)
    if np.isinf(peak_memory_gb).any():
        raise TelemetryError("memory_gb holds inf. Leave such cells empty.")
    total_pct, fed_pct, samples, peak_pct = _occupancy_totals(grid.occupancy)
    return DeviceStats(samples, total_pct, fed_pct, peak_pct, peak_memory_gb, ceiling_gb, peak_at_s)


def column_sums(
    matrix: Floats, cap: float | None = None, chosen: Bools | None = None
) -> tuple[Floats, Ints]:
    """The sum and the number of the `chosen` values present in each column, each at most `cap`."""

    def totals(rows: slice) -> tuple[Floats, Ints]:
        block = matrix[rows] if cap is None else capped(matrix[rows], cap)
        if chosen is not None and not chosen[rows].all():
            block = np.where(chosen[rows], block, np.nan)
        return _sums(block)[:2]

    sums, counts = folded(totals, *matrix.shape, np.add, np.add)
    return sums, counts


def _sums(block: Floats) -> tuple[Floats, Ints, Floats]:
    """Each column's sum and number of values, and the block with 0 for what is missing."""
    sums, counts = per_column(np.add, block, float), np.full(block.shape[1], len(block))
    if not np.isnan(sums).any():
        return sums, counts, block
    missing, block = np.isnan(block), block.copy()
    block.put(np.flatnonzero(missing), 0)
    counts -= per_column(np.add, missing.view(np.uint8), np.min_scalar_type(len(block)))
    return per_column(np.add, block, float), counts, block


def _occupancy_totals(matrix: Floats) -> tuple[Floats, Floats, Ints, Floats]:
    """Each column's sum, its sum up to `FED_PCT`, its count and its peak, in one pass."""

    def totals(rows: slice) -> tuple[Floats, Floats, Ints, Floats]:
        sums, counts, block = _sums(matrix[rows])
        fed = per_column(np.add, capped(block, FED_PCT), float)
        return sums, fed, counts, highest(matrix[rows], axis=0)

    sums, fed, counts, peaks = folded(totals, *matrix.shape, np.add, np.add, np.add, np.fmax)
    return sums, fed, counts, peaks


def _stretch_peaks(matrix: Floats) -> tuple[Floats, int]:
    """Each column's maximum in each stretch of rows, and how many rows a stretch has."""
    # Each stretch costs a call, so none is under a block.
    step = max(math.isqrt(len(matrix)), min(block_rows(matrix.shape[1]), len(matrix)), 1)
    starts = range(0, max(len(matrix), 1), step)

    def peaks(some: slice) -> list[Floats]:
        return [highest(matrix[at : at + step], axis=0) for at in starts[some]]

    return np.vstack(in_blocks(peaks, len(starts), step * matrix.shape[1])), step


def _memory_peaks(grid: Grid) -> tuple[Floats, Callable[[Ints | list[int]], Floats]]:
    if "memory_gb" not in grid.signals or not len(grid.row_s):
        unknown = np.full(len(grid.fleet), np.nan)
        return unknown, unknown.take
    matrix = grid.signals["memory_gb"]
    by_stretch, step = _stretch_peaks(matrix)
    peak_gb = highest(by_stretch, axis=0)

    def peak_at_s(columns: Ints | list[int]) -> Floats:
        """argmax down the whole matrix would copy it, so only the peak's stretch is searched."""
        wanted_gb = peak_gb[columns]
        first = (by_stretch[:, columns] == wanted_gb).argmax(axis=0) * step
        near = matrix[np.minimum(first + np.arange(step)[:, None], len(matrix) - 1), columns]
        row = first + (near == wanted_gb).argmax(axis=0)
        at_s = grid.times_at(row, np.asarray(columns, int))
        return np.where(np.isnan(wanted_gb), np.nan, at_s)

    return peak_gb.astype(float), peak_at_s
