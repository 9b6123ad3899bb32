"""Samples as dense poll × device matrices, which everything else in the model reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.arrays import Bools, Floats, Index, Ints
from .clock import Clock
from .fleet import Fleet
from .lazy import Lazy
from .pace import paces
from .runs import Runs

TOLERANCE_S = 1e-9
"""Rounding must not move a sample across a boundary: 0.1 + 0.2 is the sample at 0.3."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Every sample has a cell of its own; a cell without one is NaN.

    A row is one poll of the fleet. Rows are in time order, but a stretch in which nothing was
    logged has none, so they are not evenly spaced. Matrices may be read-only views of the user's
    frame, in float32 or float64.
    """

    fleet: Fleet
    boards: Floats
    """How many GPUs each column stands for: under 1 for a MIG slice, over 1 for a whole node."""
    clock: Clock
    period_s: float | None
    """None, like `duration_s`, for a single snapshot."""
    duration_s: float | None
    row_s: Floats
    """When each row's poll began."""
    row_end_s: Floats
    """The latest sample up to and including each row."""
    cell_times: Callable[[Index, Index], Floats] | None
    """None where each sample's time is its `row_s`. See `times_at`."""
    signals: Mapping[str, Floats]
    """Each measurement that the run has, as rows × devices, laid out on first use."""
    metric: str
    """The signal that is the occupancy."""
    labels: Mapping[str, tuple[Ints, list[str]]]
    """`job` and `stall`, if present: rows × devices codes (-1 for none), and their names."""
    spare: Bools
    """Rows that only hold samples which fell into the same poll as an earlier one."""
    sample_rows: Callable[[Ints], Ints]
    """For these rows, each cell's position in the run's samples, or -1."""
    notes: tuple[str, ...] = ()

    @property
    def occupancy(self) -> Floats:
        return self.signals[self.metric]

    @cached_property
    def missing(self) -> Runs:
        """The cells with no occupancy, as `Runs.down` places them."""
        return Runs.down(np.isnan(self.occupancy))

    def moment(self, seconds: float) -> str:
        return self.clock.worded(seconds, self.duration_s or 0.0)

    def times_at(self, rows: Ints, columns: Ints) -> Floats:
        """These cells' own times, in a shape that broadcasts to theirs."""
        return self.row_s[rows] if self.cell_times is None else self.cell_times(rows, columns)

    @cached_property
    def time_s(self) -> Floats:
        """Every sample's time: rows × devices, or rows × 1 where all devices share `row_s`."""
        everything = slice(None)
        return (
            self.row_s[:, None]
            if self.cell_times is None
            else self.cell_times(everything, everything)
        )

    @property
    def polls(self) -> "Grid":
        """This grid without its spare rows: one row per poll, to compare devices across."""
        return self._without_spares or self

    @cached_property
    def _without_spares(self) -> "Grid | None":
        return self.take(np.flatnonzero(~self.spare)) if self.spare.any() else None

    @cached_property
    def pace_s(self) -> Floats:
        """The period in force at each row: a logger can be restarted with another."""
        if not self.spare.any():
            return paces(self.row_s, self.period_s or 0.0)[: len(self.row_s)]
        poll = np.maximum(np.cumsum(~self.spare) - 1, 0)
        return paces(self.row_s[~self.spare], self.period_s or 0.0)[poll]

    @cached_property
    def steady(self) -> bool:
        return bool((self.pace_s == self.period_s).all())

    def rows_between(self, start_s: Floats, end_s: Floats) -> tuple[Ints, Ints]:
        """For each interval, the first row and one past the last that may hold a sample in it."""
        first = np.searchsorted(self.row_end_s, start_s - TOLERANCE_S)
        return first, np.maximum(first, np.searchsorted(self.row_s, end_s - TOLERANCE_S))

    def take(self, rows: Ints | slice) -> "Grid":
        positions = np.arange(len(self.row_s))[rows]
        signals, labels, sample_rows = self.signals, self.labels, self.sample_rows  # No cycle.
        times_at, columns = self.cell_times, np.arange(len(self.fleet))

        def cell_times(some: Index, theirs: Index) -> Floats:
            assert times_at
            if isinstance(some, slice):
                return times_at(positions[some, None], columns[theirs])
            return times_at(positions[some], theirs)

        return replace(
            self,
            row_s=self.row_s[rows],
            row_end_s=self.row_end_s[rows],
            cell_times=None if self.cell_times is None else cell_times,
            signals=Lazy(signals, lambda name: signals[name][rows]),
            labels=Lazy(labels, lambda name: (labels[name][0][rows], labels[name][1])),
            spare=self.spare[rows],
            sample_rows=lambda wanted: sample_rows(positions[wanted]),
        )

    def between(self, start_s: float, end_s: float) -> "Grid":
        """The samples in `[start_s, end_s)`, as a window of its own."""
        first, last = self.rows_between(np.array([start_s]), np.array([end_s]))
        part = self.take(slice(first[0], last[0]))
        inside = within(part.time_s, start_s, end_s)
        time_s = np.where(inside, np.maximum(part.time_s - start_s, 0), np.nan)
        shared = part.cell_times is None
        return replace(
            part,
            clock=self.clock.later(start_s),
            duration_s=end_s - start_s,
            row_s=np.maximum(part.row_s - start_s, 0),
            row_end_s=part.row_end_s - start_s,
            cell_times=None if shared else lambda rows, columns: time_s[rows, columns],
            signals=part.signals
            if inside.all()
            else Lazy(part.signals, lambda name: np.where(inside, part.signals[name], np.nan)),
        )


def within(time_s: Floats, start_s: Floats | float, end_s: Floats | float) -> Bools:
    return (time_s >= start_s - TOLERANCE_S) & (time_s < end_s - TOLERANCE_S)
