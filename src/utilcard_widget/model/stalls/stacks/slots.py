"""A window's stacks as a matrix of moments × devices, so that ranks can be compared."""

import math
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ....core.arrays import Floats, Ints, highest
from ....core.intervals import Intervals
from ...grid.fleet import identify
from ...grid.grid import Grid
from .devices import columns_of
from .frames import Doing, Reading, read_stack

FINEST_S = 0.1
"""The recorder's own."""
MOST_CELLS = 20_000_000
"""Three days of eight ranks. Past it, slots grow longer."""
UNSAMPLED = -1


@dataclass(frozen=True, eq=False)
class Slots:
    first_s: float
    slot_s: float
    stack: Ints
    """Slots × lanes: an index into `stacks`, or `UNSAMPLED`. A lane is a device that has stacks."""
    stacks: list[str]
    names: list[str]
    """Each lane's device."""
    columns: Ints
    """Each lane's grid column, where the run has samples."""
    one_job: bool
    """Whether there are several lanes, and each has a rank that no other has."""

    @cached_property
    def readings(self) -> list[Reading]:
        return [*map(read_stack, self.stacks)]

    @cached_property
    def doing(self) -> Ints:
        """Each stack's `Doing`. Indexed by `UNSAMPLED`, it gives one past them all."""
        return np.array([*(reading.doing for reading in self.readings), len(Doing)], np.int8)

    @property
    def middle_s(self) -> Floats:
        return self.first_s + (np.arange(len(self.stack)) + 0.5) * self.slot_s

    def rows(self, start_s: float, end_s: float) -> slice:
        """The slots whose middle lies between these moments, and one at least if any is near."""
        first, stop = (math.ceil((s - self.first_s) / self.slot_s - 0.5) for s in (start_s, end_s))
        return slice(max(first, 0), max(stop, first + 1, 0))

    def lanes(self, columns: Ints) -> Ints:
        return np.flatnonzero(np.isin(self.columns, columns))


_laid: WeakKeyDictionary[Grid, Slots | None] = WeakKeyDictionary()


def slots_of(stacks: pd.DataFrame, grid: Grid) -> Slots | None:
    """None unless some stack falls in the window, on one of its devices."""
    if stacks.empty or not grid.duration_s:
        return None
    if grid not in _laid:
        _laid[grid] = _lay_out(stacks, grid, grid.duration_s)
    return _laid[grid]


def _lay_out(stacks: pd.DataFrame, grid: Grid, window_s: float) -> Slots | None:
    fleet = grid.fleet or identify(stacks)[0]
    column = columns_of(stacks, fleet)
    start_s = grid.clock.seconds(stacks["time"], "The stacks' time")
    held = Intervals(start_s, start_s + stacks["duration"].to_numpy(float))
    code, texts = pd.factorize(stacks["stack"])
    rows = np.flatnonzero((column >= 0) & (code >= 0) & (held.end_s > 0) & (start_s < window_s))
    if not len(rows):
        return None
    rows = rows[np.argsort(column[rows], kind="stable")]
    firsts = np.flatnonzero(np.diff(column[rows], prepend=-1))
    columns, lanes = column[rows[firsts]], np.split(rows, firsts[1:])
    first_s, last_s = max(start_s[rows].min(), 0), min(held.end_s[rows].max(), window_s)
    slot_s = FINEST_S * max(math.ceil((last_s - first_s) / FINEST_S * len(lanes) / MOST_CELLS), 1)
    middle_s = np.arange(first_s + slot_s / 2, last_s, slot_s)
    matrix = np.empty((len(middle_s), len(lanes)), np.int32, order="F")
    for lane, own in enumerate(lanes):
        own = own[np.argsort(start_s[own], kind="stable")]
        matrix[:, lane] = np.append(code[own], UNSAMPLED)[held[own].holding(middle_s)]
    if not (matrix != UNSAMPLED).any():
        return None
    names = [fleet.names[at] for at in columns]
    rank = stacks["rank"].to_numpy(float) if "rank" in stacks else np.full(len(stacks), np.nan)
    ranks = {float(highest(rank[own])) for own in lanes}
    one_job = len({rank for rank in ranks if rank >= 0}) == len(columns) > 1
    return Slots(first_s, slot_s, matrix, [*map(str, texts)], names, columns, one_job)
