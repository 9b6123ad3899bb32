"""Long passes in cache-sized blocks, on several cores: numpy releases the GIL."""

import os
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from threading import get_ident
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from .arrays import LONG_ROW, Bools, Ints

BLOCK_CELLS = 1 << 17
THREADS = min(4, os.cpu_count() or 1)
"""Memory bandwidth runs out at about four."""
THREADED_CELLS = 1 << 20
"""With fewer, starting a thread costs more than it saves."""
FEWEST_FOLDED = 16
"""Rows in a block that is summed up. With fewer, combining the sums is most of the work."""
TABLE_SLOTS_PER_VALUE = 4

Result = TypeVar("Result")


@dataclass(frozen=True)
class Computed:
    """A long array that is worked out block by block. Fresh memory costs more than sums."""

    block: Callable[[slice], Ints]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> Ints:
        return self.block(rows)


Numbers = Ints | Computed


def in_blocks(
    work: Callable[[slice], Result], length: int, width: int = 1, step: int = 0
) -> list[Result]:
    """`work` on each block of `length` rows of `width` cells, with the results in order."""
    step = step or block_rows(width)
    blocks = [slice(start, start + step) for start in range(0, length, step)]
    if length * width < THREADED_CELLS or len(blocks) < 2:
        return [*map(work, blocks)]
    share = -(-len(blocks) // THREADS)

    def work_from(first: int) -> list[Result]:
        return [*map(work, blocks[first : first + share])]

    with ThreadPoolExecutor(THREADS) as pool:
        others = pool.map(work_from, range(share, len(blocks), share))
        return [result for results in (work_from(0), *others) for result in results]


def block_rows(width: int) -> int:
    return max(1, BLOCK_CELLS // max(1, width))


def folded(work: Callable[[slice], Any], length: int, width: int, *combines: np.ufunc) -> Any:
    """The arrays that `work` gives for each block of rows, combined while they are in the cache."""
    length, step = max(length, 1), max(block_rows(width), FEWEST_FOLDED)

    def combined(ours: Any, theirs: Any) -> Any:
        return [each(a, b, out=a) for each, a, b in zip(combines, ours, theirs, strict=True)]

    def fold(share: slice) -> Any:
        starts = range(length)[share][::step]
        return reduce(combined, (work(slice(start, start + step)) for start in starts))

    share_rows = step * -(-length // (step * THREADS))
    return reduce(combined, in_blocks(fold, length, width, share_rows))


def as_block(row: NDArray[Any] | float, matrix: NDArray[Any]) -> NDArray[Any]:
    """A row as tall as one of the matrix's blocks. numpy is slow to broadcast a short one."""
    rows, width = matrix.shape
    block = np.broadcast_to(np.asarray(row, matrix.dtype), (min(block_rows(width), rows), width))
    return np.array(block, order="C") if width < LONG_ROW else block


def filled(part: Callable[[slice], Any], length: int, dtype: DTypeLike) -> NDArray[Any]:
    """An array whose blocks `part` computes."""
    whole = np.empty(length, dtype)

    def fill(block: slice) -> None:
        whole[block] = part(block)

    in_blocks(fill, len(whole))
    return whole


def where(holds: Callable[[slice], Bools], length: int) -> Ints:
    """`np.flatnonzero` of a mask whose blocks `holds` computes."""
    return np.concatenate(in_blocks(lambda at: at.start + np.flatnonzero(holds(at)), length))


def extent(values: NDArray[Any]) -> tuple[Any, Any]:
    """The least and the greatest, NaN if any is. Memory is read only once."""
    ends = np.array(in_blocks(lambda at: (values[at].min(), values[at].max()), len(values)))
    return ends[:, 0].min(), ends[:, 1].max()


def positions_of(values: Numbers, bound: int) -> Ints:
    """For each number in `range(bound)`, a position among the values that holds it, or -1."""
    positions = filled(lambda block: -1, bound, np.int32)

    def write(block: slice) -> None:
        some = values[block].astype(np.intp, copy=False)
        positions[some] = np.arange(block.start, block.start + len(some), dtype=np.int32)

    in_blocks(write, len(values))
    return positions


def distinct(values: Numbers, bound: int) -> Ints:
    """`np.unique` of values in `range(bound)`, with no sort of them all."""
    if bound > TABLE_SLOTS_PER_VALUE * len(values):
        return np.sort(pd.unique(values[:]))
    # Each thread has its own table: threads that write side by side crawl.
    tables = defaultdict[int, Bools](lambda: np.zeros(bound, bool))

    def note(block: slice) -> None:
        occurs = tables[get_ident()]
        if bound > BLOCK_CELLS or not occurs.all():
            occurs[values[block].astype(np.intp, copy=False)] = True

    in_blocks(note, len(values))
    return np.flatnonzero(reduce(np.logical_or, tables.values(), np.zeros(bound, bool)))


def renumbered(values: Numbers, old: Ints, new: Ints) -> Numbers:
    """With each of the ascending `old` replaced by its counterpart in `new`."""
    if np.array_equal(old, new):
        return values
    if old[-1] > TABLE_SLOTS_PER_VALUE * len(values):
        return Computed(lambda block: new[np.searchsorted(old, values[block])], len(values))
    table = np.zeros(old[-1] + 1, np.int32)
    table[old] = new
    return Computed(lambda block: table.take(values[block], mode="wrap"), len(values))


def index_type(bound: int) -> DTypeLike:
    """Half the bytes are half the time."""
    return np.int32 if bound < 2**31 else np.int64
