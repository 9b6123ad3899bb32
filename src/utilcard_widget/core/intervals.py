"""Stretches of time, as columns. Subclasses add columns of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Floats, Ints, ranges


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each row is `[start_s, end_s)`."""

    start_s: Floats
    end_s: Floats

    def __len__(self) -> int:
        return len(self.start_s)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        rows = rows.nonzero()[0] if rows.dtype == bool else rows  # Once, not once per column.
        given = {name: getattr(self, name) for name in self.__dataclass_fields__}
        taken = {
            n: held[rows] if isinstance(held, np.ndarray) else held for n, held in given.items()
        }
        return type(self)(**taken)

    def columns(self) -> dict[str, NDArray[Any]]:
        named = ((name, getattr(self, name)) for name in self.__dataclass_fields__)
        return {name: values for name, values in named if isinstance(values, np.ndarray)}

    @classmethod
    def stacked(cls, tables: Sequence[Self]) -> Self:
        """The rows of one or more tables, end to end."""
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(table, name) for table in tables])
            for name in tables[0].columns()
        }
        return replace(tables[0], **joined)

    @property
    def length_s(self) -> Floats:
        return self.end_s - self.start_s

    def shifted(self, seconds: float) -> Self:
        return replace(self, start_s=self.start_s + seconds, end_s=self.end_s + seconds)

    def clipped(self, start_s: float, end_s: float) -> Self:
        """Rows that lie outside stay, with no length."""
        return replace(
            self, start_s=self.start_s.clip(start_s, end_s), end_s=self.end_s.clip(start_s, end_s)
        )

    def ordered(self) -> Self:
        return self[self.start_s.argsort(kind="stable")]

    # For rows that are sorted by their start.

    def trimmed(self) -> Intervals:
        """The part of each that no earlier one covers."""
        reach_s = np.maximum.accumulate(self.end_s)
        earlier_s = np.concatenate([self.start_s[:1], reach_s[:-1]])
        return Intervals(np.maximum(self.start_s, earlier_s), reach_s)

    def union(self) -> Intervals:
        """Joined wherever they touch."""
        reach_s = np.maximum.accumulate(self.end_s)
        parted = np.ones(len(self) + 1, bool)
        parted[1:-1] = self.start_s[1:] > reach_s[:-1]
        return Intervals(self.start_s[parted[:-1]], reach_s[parted[1:]])

    # For sorted rows that do not overlap.

    def gaps(self) -> Intervals:
        return Intervals(self.end_s[:-1], self.start_s[1:])

    def holding(self, time_s: Floats) -> Ints:
        """The interval that each moment falls in, or -1."""
        index = self.start_s.searchsorted(time_s, "right") - 1
        return np.where(time_s < np.concatenate([self.end_s, [-np.inf]])[index], index, -1)

    def seconds_before(self, time_s: Floats) -> Floats:
        """How much is covered up to each moment."""
        begun = self.start_s.searchsorted(time_s, "right")
        total_s = np.concatenate([[0], self.length_s.cumsum()])
        reach_s = np.concatenate([[-np.inf], self.end_s])
        return total_s[begun] - np.maximum(reach_s[begun] - time_s, 0)

    def seconds_within(self, others: Intervals) -> Floats:
        """How much is covered of each of the others."""
        return self.seconds_before(others.end_s) - self.seconds_before(others.start_s)


def overlaps(
    ours: Intervals, our_lane: Ints, theirs: Intervals, their_lane: Ints
) -> tuple[Ints, Ints, Intervals]:
    """Each pair of rows that share time on one lane, and that time.

    `theirs` must be disjoint on each lane. Either may come in any order.
    """
    bounds_s = np.concatenate([ours.start_s, ours.end_s, theirs.start_s, theirs.end_s, [0]])
    lane_s = 2 * np.abs(bounds_s).max() + 1  # Lanes lie end to end on one axis.
    order = np.lexsort((theirs.end_s, theirs.start_s, their_lane))
    opens_s, closes_s = (
        at[order] + their_lane[order] * lane_s for at in (theirs.start_s, theirs.end_s)
    )
    first = np.searchsorted(closes_s, ours.start_s + our_lane * lane_s)
    counts = np.maximum(
        np.searchsorted(opens_s, ours.end_s + our_lane * lane_s, "right") - first, 0
    )
    one, other = np.repeat(np.arange(len(ours)), counts), order[ranges(first, counts)]
    shared = Intervals(
        np.maximum(ours.start_s[one], theirs.start_s[other]),
        np.minimum(ours.end_s[one], theirs.end_s[other]),
    )
    some = shared.length_s > 0
    return one[some], other[some], shared[some]


def first_come(claims: Intervals, lane: Ints, tier: Ints | Bools) -> tuple[Ints, Intervals]:
    """Give each moment of each lane to one claim: the lowest tier's, the earliest, the first row.

    Returns each piece's claim and its time, by lane and then by time.
    """
    # Ranks in place of seconds let the lanes lie end to end on one axis with no rounding.
    moments, rank = np.unique([claims.start_s, claims.end_s], return_inverse=True)
    size = max(1, len(moments))
    opens, closes = rank.reshape(2, -1) + lane.astype(np.int64) * size
    order, edges = np.argsort(opens, kind="stable"), np.unique([opens, closes])
    left = edges[:-1]
    owner = np.full(len(left), -1)
    for level in np.unique(tier)[::-1]:
        rows = order[tier[order] == level]
        reach = np.maximum.accumulate(closes[rows])
        first = rows[np.minimum(np.searchsorted(reach, left, "right"), len(rows) - 1)]
        owner = np.where((opens[first] <= left) & (left < closes[first]), first, owner)
    changes = np.flatnonzero(np.diff(owner, prepend=-1, append=-1))
    owned = owner[changes[:-1]] >= 0
    first, last = changes[:-1][owned], changes[1:][owned]
    return owner[first], Intervals(moments[edges[first] % size], moments[edges[last] % size])


def uncovered(covered: Intervals, lane: Ints, lanes: int, end_s: float) -> tuple[Ints, Intervals]:
    """What these leave of `[0, end_s)` on each lane: each piece's lane, and its time."""
    whole = Intervals(np.zeros(lanes), np.full(lanes, end_s))
    if not len(covered):
        return np.arange(lanes), whole
    claims = Intervals.stacked([whole, Intervals(covered.start_s, covered.end_s)]).clipped(0, end_s)
    rows = np.arange(len(claims))
    owner, time = first_come(claims, np.append(rows[:lanes], lane), rows < lanes)
    return owner[owner < lanes], time[owner < lanes]
