"""Which cell of the grid each row of the samples goes to, with no sample lost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from ...core.arrays import Bools, Floats, Index, Ints, divided, ranges
from ...core.blocks import Computed, Numbers, filled, in_blocks, positions_of, where
from ...core.frames import coded
from ...core.run import first_cycle
from ...errors import TelemetryError
from .clock import Clock, Times, ticks
from .fleet import Fleet, identify
from .polls import Gaps, gaps_of, gauged, in_own_polls, poll_numbers
from .rows import Rows, Some

MAX_CELLS = 500_000_000
"""Devices × polls. 131,072 GPUs for an hour at 10 s are 47 million."""
SMALL_CELLS = 2_000_000
EMPTIEST = 16
"""Cells for each sample. Past `SMALL_CELLS`, rows that would leave more are laid out in parts."""
EMPTIEST_JOB = 200
"""One job cannot be parted. A grid this empty means that its labels are not devices."""
FEWEST_BINS = 64
MAX_PERIODS = 1e12
NARROW_CELLS = 1_000_000
"""A larger grid is float32: seven digits are more than any GPU reports, at half the cost."""


@dataclass(frozen=True)
class Placement:
    """Where each row of the samples goes in the grid."""

    fleet: Fleet
    clock: Clock
    period_s: float | None
    extents_s: Floats
    """Each row's earliest sample, and each row's latest."""
    cell_times: Callable[[Index, Index], Floats] | None
    """None where all of a row's samples have one time."""
    spare: Bools
    place: Callable[[NDArray[Any], float, str], NDArray[Any]]
    """A column as a matrix, given what fills empty cells and how repeated rows combine."""
    sample_rows: Callable[[Ints], Ints]
    repeats: int = 0


def placement(
    rows: Rows, period_s: float | None = None, emptiest: int = EMPTIEST
) -> Placement | None:
    """None past `emptiest` cells for each sample. `period_s` stands in if the rows show none."""
    aligned = None if isinstance(rows, Some) else _cyclic(rows.samples)
    return aligned or _scattered(rows, period_s, emptiest)


def forced(rows: Rows, period_s: float | None = None) -> Placement:
    """For rows that must share one grid."""
    if (placed := placement(rows, period_s, EMPTIEST_JOB)) is None:
        raise TelemetryError(
            f"One job's {len(rows):,} samples on {len(rows.devices[0]):,} devices are past the "
            f"limit of {MAX_CELLS:,} devices × moments, or fill under one in {EMPTIEST_JOB} of "
            "them. Check that device names a GPU, pass a shorter window, or use survey(...)."
        )
    return placed


def period_of(rows: Rows) -> float | None:
    fleet, column = rows.devices
    return gaps_of(rows.times, column, len(fleet)).period_s or None


def thinned(rows: Rows) -> Placement:
    """For a picture of rows that fill no grid: one sample of each device in each wide bin."""
    (fleet, column), time_s = rows.devices, rows.times
    bins = max(FEWEST_BINS, max(SMALL_CELLS, len(rows)) // len(fleet))
    period_s = max(time_s.latest_s / bins, period_of(rows) or 1.0)
    poll, polled = pd.factorize((time_s[:] / period_s).astype(int), sort=True)
    source = positions_of(poll * len(fleet) + column, len(polled) * len(fleet))
    holes = _holes(source)

    def place(values: NDArray[Any], empty: float, combine: str) -> NDArray[Any]:
        return _gathered(values, source, holes, empty, values.dtype).reshape(-1, len(fleet))

    return Placement(
        fleet=fleet,
        clock=time_s.clock,
        period_s=period_s,
        extents_s=np.tile(polled * period_s, (2, 1)),
        cell_times=None,
        spare=np.zeros(len(polled), bool),
        place=place,
        sample_rows=source.reshape(-1, len(fleet)).__getitem__,
    )


def _cyclic(samples: pd.DataFrame) -> Placement | None:
    """Where every poll lists the same devices in turn, the columns are the grid already."""
    width = first_cycle(samples)
    if len(samples) % width or len(samples) == width:
        return None
    for name in {"device", "group"}.intersection(samples.columns):
        codes = coded(samples[name]).codes
        if not _repeats(codes.reshape(-1, width)):
            return None
    fleet, column_of = identify(samples.iloc[:width])
    if len(fleet) < width:
        return None
    moments, order = ticks(samples["time"])[0].reshape(-1, width), np.argsort(column_of)
    ends = _row_extents(moments.__getitem__, *moments.shape)
    times = Times.of(samples["time"], (ends[0].min(), ends[1].max()))
    extents_s = times.seconds(ends)
    gauges = order[gauged(len(samples), width)]

    def gaps_at(places: Ints) -> Floats:
        gauge, poll = divided(places, len(moments) - 1)
        return (moments[poll + 1, gauges[gauge]] - moments[poll, gauges[gauge]]) / times.per_s

    gaps = Gaps(len(gauges) * (len(moments) - 1), gaps_at)
    if gaps.period_s <= 0 or not in_own_polls(moments, times, extents_s, gaps):
        return None
    in_order = np.array_equal(order, np.arange(width))

    def place(values: NDArray[Any], empty: float, combine: str) -> NDArray[Any]:
        matrix = values.reshape(-1, width)
        return matrix if in_order else matrix.take(order, axis=1)

    def cell_times(rows: Index, columns: Index) -> Floats:
        return times.seconds(moments[rows, order[columns]])

    return Placement(
        fleet=fleet,
        clock=times.clock,
        period_s=gaps.period_s,
        extents_s=extents_s,
        cell_times=None if np.array_equal(*ends) else cell_times,
        spare=np.zeros(len(moments), bool),
        place=place,
        sample_rows=lambda rows: rows[:, None] * width + order,
    )


def _repeats(codes: Ints) -> bool:
    def alike(polls: slice) -> bool:
        return bool((codes[polls] == codes[0]).all())

    return alike(slice(2)) and all(in_blocks(alike, *codes.shape))


def _row_extents(block_of: Callable[[slice], NDArray[Any]], rows: int, width: int) -> NDArray[Any]:
    def extents(some: slice) -> NDArray[Any]:
        # numpy reduces slowly along a short last axis.
        block = block_of(some) if width > 32 else np.asfortranarray(block_of(some))
        return np.array([block.min(axis=1), block.max(axis=1)])

    return np.hstack(in_blocks(extents, rows, width))


def _scattered(samples: Rows, usual_s: float | None, emptiest: int) -> Placement | None:
    """Any samples in any order."""
    fleet, column = samples.devices
    time_s, width = samples.times, len(fleet)
    most_cells = min(MAX_CELLS, max(SMALL_CELLS, emptiest * len(samples)))
    gaps = gaps_of(time_s, column, width)
    period_s = gaps.period_s
    if period_s and time_s.latest_s > MAX_PERIODS * period_s:
        raise TelemetryError(f"time has a period of {period_s:g} s, too fine for its window.")
    poll, polls = poll_numbers(time_s, column, width, gaps)
    if polls * width > most_cells:
        return None

    cell: Numbers = Computed(lambda at: poll[at] * width + column[at], len(samples))
    source = positions_of(cell, polls * width)
    spare, holes = np.zeros(polls, bool), _holes(source)
    repeated: Ints = np.empty(0, int)
    shared_cell = repeated
    if len(source) - len(holes) < len(samples):
        cell, spare, repeated = _make_room(cell[:], time_s[:], polls, width)
        if len(spare) * width > most_cells:
            return None
        source = positions_of(cell, len(spare) * width)
        holes, shared_cell = _holes(source), cell[repeated]

    def place(values: NDArray[Any], empty: float, combine: str) -> NDArray[Any]:
        narrow = values.dtype == np.float64 and len(source) > NARROW_CELLS
        cells = _gathered(values, source, holes, empty, np.float32 if narrow else values.dtype)
        if len(repeated):
            merged = pd.Series(values[repeated]).groupby(shared_cell).agg(combine)
            cells[merged.index] = merged.to_numpy(cells.dtype)
        return cells.reshape(-1, width)

    rows = source.reshape(-1, width)

    def ticks_in(polls: slice) -> NDArray[Any]:
        """An empty cell repeats another of its row."""
        held = rows[polls].astype(np.intp)
        if held.min() < 0:
            np.copyto(held, held.max(axis=1, keepdims=True), where=held < 0)
        return time_s.ticks.take(held, mode="wrap")

    def cell_times(polls: Index, columns: Index) -> Floats:
        held = rows[polls, columns]
        return np.where(held < 0, np.nan, time_s[held])

    ends = _row_extents(ticks_in, *rows.shape)
    return Placement(
        fleet=fleet,
        clock=time_s.clock,
        period_s=period_s or usual_s,
        extents_s=time_s.seconds(ends),
        cell_times=None if np.array_equal(*ends) else cell_times,
        spare=spare,
        place=place,
        sample_rows=rows.__getitem__,
        repeats=len(repeated) - len(np.unique(shared_cell)),
    )


def _holes(source: Ints) -> Ints:
    """The cells that no sample goes to."""
    return where(lambda at: source[at] < 0, len(source))


def _gathered(
    values: NDArray[Any], source: Ints, holes: Ints, empty: float, dtype: DTypeLike
) -> NDArray[Any]:
    cells = filled(lambda block: values.take(source[block], mode="clip"), len(source), dtype)
    cells[holes] = empty
    return cells


def _make_room(cell: Ints, time_s: Floats, polls: int, width: int) -> tuple[Ints, Bools, Ints]:
    """Add spare rows where a device has several samples in one poll.

    Returns the new cells, which rows are spare, and the samples that still share a cell because
    they repeat a device and time.
    """
    crowded = np.flatnonzero(np.bincount(cell)[cell] > 1)
    crowded = crowded[np.lexsort((time_s[crowded], cell[crowded]))]
    new_cell = np.diff(cell[crowded], prepend=-1) != 0
    new_time = new_cell | (np.diff(time_s[crowded], prepend=-1) != 0)
    turn = np.cumsum(new_time)
    turn -= np.maximum.accumulate(np.where(new_cell, turn, 0))

    poll = cell // width
    extra = np.zeros(polls, int)
    np.maximum.at(extra, poll[crowded], turn)
    added_before = np.cumsum(extra) - extra
    cell = cell + added_before[poll] * width
    cell[crowded] += turn * width
    spare = np.zeros(polls + extra.sum(), bool)
    spare[ranges(np.arange(polls) + added_before + 1, extra)] = True
    return cell, spare, crowded[~new_time | ~np.append(new_time[1:], True)]
