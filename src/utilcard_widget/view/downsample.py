"""Polls and devices, folded down to pixels. A missing value never counts."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import LONG_ROW, Floats, Ints, capped, divided, ratio
from ..core.blocks import in_blocks
from ..model.grid.grid import Grid
from .viewport import Viewport

SHORT_RUN = 16
"""numpy reduces a run this short slowly, since it pays to start each one."""
LOST_PERIODS = 1.5
"""A device's gap over this long is a lost sample; a shorter one is only a poll that drifted."""
MOST_GAPS = 200


@dataclass(frozen=True)
class Columns:
    """Which polls each column of pixels stands for. All lanes share them."""

    grid: Grid
    polls: slice
    size: int
    """Polls per column."""
    edges_s: Floats
    gaps_s: list[list[float]]
    """The longest stretches without any poll."""

    def mended(self, values: Floats, devices: slice) -> Floats:
        """`values` with each hole that drift left filled by the sample before it."""
        if self.grid.cell_times is None or len(values) < 3:
            return values
        time_s = self.grid.cell_times(self.polls, devices)
        near = time_s[2:] - time_s[:-2] <= LOST_PERIODS * (self.grid.period_s or 0)
        mended = values.copy()
        np.copyto(mended[1:-1], values[:-2], where=near & np.isnan(values[1:-1]))
        return mended


def columns(grid: Grid, viewport: Viewport, most: int) -> Columns:
    """The columns of a viewport: never none, and at most `most`."""
    grid, period_s = grid.polls, grid.period_s or 1.0
    first = max(int(np.searchsorted(grid.row_s, viewport.start_s, "right")) - 1, 0)
    last = max(int(np.searchsorted(grid.row_s, viewport.end_s)), first + 1)
    size = math.ceil((last - first) / most)
    row_s = grid.row_s[first:last]
    edges_s = np.append(row_s[::size], row_s[-1] + period_s)
    if last < len(grid.row_s) and grid.row_s[last] - row_s[-1] <= LOST_PERIODS * period_s:
        edges_s[-1] = grid.row_s[last]
    waits_s = np.diff(row_s)
    late = np.flatnonzero(waits_s > LOST_PERIODS * period_s)
    late = late[np.argsort(-waits_s[late])[:MOST_GAPS]]
    gaps_s = np.column_stack([row_s[late] + period_s, row_s[late + 1]])
    return Columns(grid, slice(first, last), size, edges_s.astype(float), gaps_s.tolist())


def down(combine: np.ufunc, matrix: Floats, size: int) -> Floats:
    """Combine each `size` rows into one. The last may hold fewer."""
    rows, width = matrix.shape
    if size == 1:
        return matrix
    if width <= SHORT_RUN and size * width < LONG_ROW:
        return combine.reduceat(matrix, np.arange(0, rows, size), axis=0, dtype=matrix.dtype)
    whole = rows - rows % size
    folds = matrix[:whole].reshape(-1, size, width)
    while width <= SHORT_RUN and folds.shape[1] > SHORT_RUN:  # Halves are long runs.
        half = folds.shape[1] // 2
        odd, folds = folds[:, 2 * half :], combine(folds[:, :half], folds[:, half : 2 * half])
        combine(folds[:, : odd.shape[1]], odd, out=folds[:, : odd.shape[1]])
    done = combine.reduce(folds, axis=1, dtype=matrix.dtype)
    return np.vstack([done, combine.reduce(matrix[whole:], axis=0)]) if whole < rows else done


def across(combine: np.ufunc, matrix: Floats, size: int) -> Floats:
    """Combine each `size` columns into one. The last may hold fewer."""
    while size <= SHORT_RUN and size % 2 == 0 and matrix.shape[1] % 2 == 0:
        matrix, size = combine(matrix[:, ::2], matrix[:, 1::2]), size // 2
    if size == 1:
        return matrix
    return combine.reduceat(matrix, np.arange(0, matrix.shape[1], size), axis=1, dtype=matrix.dtype)


def mean_and_extreme(matrix: Floats, polls: int, devices: int) -> tuple[Floats, Floats]:
    """Each polls × devices patch's mean, and its value farthest from that mean."""

    def patches(rows: slice) -> Floats:
        block = matrix[rows.start * polls : rows.stop * polls]
        mean = _means(block, counts[rows], polls, devices)
        low, high = (across(end, down(end, block, polls), devices) for end in (np.fmin, np.fmax))
        return np.array([mean, np.where(2 * mean >= low + high, low, high)])

    if polls == devices == 1:
        return matrix, matrix
    counts = _counts(matrix, polls, devices)
    mean, extreme = np.hstack(in_blocks(patches, len(counts), polls * matrix.shape[1]))
    return mean, extreme


def extremes(matrix: Floats, polls: int, *ends: np.ufunc) -> Floats:
    """For each of `ends`, that of all the cells in each `polls` rows."""

    def each(rows: slice) -> Floats:
        cells = matrix[rows.start * polls : rows.stop * polls].ravel()
        return np.array([end.reduceat(cells, np.arange(0, len(cells), size)) for end in ends])

    size = polls * matrix.shape[1]
    return np.hstack(in_blocks(each, math.ceil(len(matrix) / polls), size))


def capped_mean(matrix: Floats, cap: float, polls: int, devices: int) -> Floats:
    """Each polls × devices patch's mean, of values that count as `cap` at most."""

    def patches(rows: slice) -> Floats:
        block = capped(matrix[rows.start * polls : rows.stop * polls], cap)
        return _means(block, counts[rows], polls, devices)

    counts = _counts(matrix, polls, devices)
    return np.vstack(in_blocks(patches, len(counts), polls * matrix.shape[1]))


def covered_share(
    start_s: Floats, end_s: Floats, weight: ArrayLike, layer: Ints, layers: int, edges_s: Floats
) -> Floats:
    """Layers × columns: the share of each column that a layer's intervals cover, by weight."""
    width, signed = len(edges_s), np.array([[1.0], [-1.0]]) * np.broadcast_to(weight, len(layer))
    at_s = np.clip([start_s, end_s], edges_s[0], edges_s[-1])
    column = np.searchsorted(edges_s, at_s, "right").clip(1, width - 1) - 1
    before = (at_s - edges_s[column]) / np.diff(edges_s)[column]
    cell = (layer * width + column).ravel()
    changes = np.bincount(cell, (signed * (1 - before)).ravel(), layers * width)
    changes += np.bincount(cell + 1, (signed * before).ravel(), layers * width)
    return changes.reshape(layers, width).cumsum(axis=1)[:, :-1].round(9)


def _means(block: Floats, counts: Floats, polls: int, devices: int) -> Floats:
    """`counts` says how many cells each patch holds, missing or not."""
    if np.isnan(block.max()):
        block, missing = block.copy(), np.flatnonzero(np.isnan(block))
        block.put(missing, 0)
        row, column = divided(missing, block.shape[1])
        patch = row // polls * counts.shape[1] + column // devices
        counts = counts - np.bincount(patch, minlength=counts.size).reshape(counts.shape)
    return ratio(across(np.add, down(np.add, block, polls), devices), counts)


def _counts(matrix: Floats, polls: int, devices: int) -> Floats:
    """How many cells each patch holds."""

    def sizes(length: int, size: int) -> Floats:
        return np.minimum(length - np.arange(0.0, length, size), size)

    return np.outer(sizes(len(matrix), polls), sizes(matrix.shape[1], devices))
