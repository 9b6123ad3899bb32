"""Unbroken runs of polls. Several GPUs' or teams' polls lie end to end, with a blank between."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Bools, Floats, Ints, any_per_row, divided, ranges
from ...core.blocks import in_blocks, index_type


@dataclass(frozen=True, eq=False)
class Runs:
    """Disjoint `[start, stop)` in ascending order. Each question costs runs, not polls."""

    start: Ints
    stop: Ints

    @staticmethod
    def of(mask: Bools) -> Runs:
        padded = np.zeros(len(mask) + 2, bool)
        padded[1:-1] = mask
        edges = (padded[1:] != padded[:-1]).nonzero()[0]
        return Runs(edges[::2], edges[1::2])

    @staticmethod
    def down(mask: Bools) -> Runs:
        """Of a rows × columns mask. A cell's place is `column * (rows + 1) + row`."""
        height, width = mask.shape
        some = np.concatenate([[False], any_per_row(mask), [False]])
        rows = (some[1:] | some[:-1]).nonzero()[0]  # Only these can begin or end a run.
        if not len(rows):
            return NO_RUNS

        def flips(block: slice) -> Ints:
            at = rows[block]
            here, above = (mask.take(row, axis=0, mode="clip") for row in (at, at - 1))
            here[at == height] = above[at == 0] = False
            row, column = divided(np.flatnonzero(here != above), width)
            return (column * (height + 1) + at[row]).astype(index_type(2 * mask.size))

        edges = np.sort(np.concatenate(in_blocks(flips, len(rows), width // 8 + 1)))
        return Runs(edges[::2].astype(int), edges[1::2].astype(int))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, chosen: Bools | Ints) -> Runs:
        return Runs(self.start[chosen], self.stop[chosen])

    def __or__(self, other: Runs) -> Runs:
        """Both, which must not overlap."""
        start = np.concatenate([self.start, other.start])
        order = start.argsort(kind="stable")
        return Runs(start[order], np.concatenate([self.stop, other.stop])[order])

    def __and__(self, other: Runs) -> Runs:
        """The parts that lie in both, cut wherever a run of either ends."""
        if len(other) < len(self):
            return other & self
        if not len(self):
            return self
        first = other.stop.searchsorted(self.start, "right")
        many = other.start.searchsorted(self.stop) - first
        theirs = other[ranges(first, many)]
        start, stop = self.start.repeat(many), self.stop.repeat(many)
        return Runs(np.maximum(start, theirs.start), np.minimum(stop, theirs.stop))

    def __sub__(self, other: Runs) -> Runs:
        """The parts outside `other`. An empty run of it is a cut."""
        if not len(other) or not len(self):
            return self
        rest = self & Runs(np.append(-1, other.stop), np.append(other.start, 2**62))
        return rest[rest.length > 0]

    @cached_property
    def length(self) -> Ints:
        return self.stop - self.start

    @property
    def gaps(self) -> Runs:
        return Runs(self.stop[:-1], self.start[1:])

    def index(self, place: Ints) -> Ints:
        """The last run that starts at or before each place, or -1."""
        return self.start.searchsorted(place, "right") - 1

    def owners(self, inner: Runs) -> Ints:
        """`index(inner.start)` for runs that lie within these, at less cost where they are many."""
        first = inner.start.searchsorted(self.start)
        return np.arange(len(self)).repeat(np.diff(first, append=len(inner)))

    def holds(self, place: Ints) -> Bools:
        if not len(self):
            return np.zeros(np.shape(place), bool)
        return place < self._ends[self.start.searchsorted(place, "right")]

    def before(self, place: Ints) -> Ints:
        """How many of the places under `place` are in a run."""
        passed = self.start.searchsorted(place)
        return self._totals[passed] - np.maximum(self._ends[passed] - place, 0)

    def count(self, within: Runs) -> Ints:
        """How many places of each of `within` are in a run. Those may overlap."""
        if not len(self):
            return np.zeros(len(within), int)
        return self.before(within.stop) - self.before(within.start)

    def nth(self, rank: Ints) -> Ints:
        """The place that has `rank` others before it. Out of range, the answer is arbitrary."""
        run = self._totals[1:].searchsorted(rank, "right")
        return self._ends[run + (run < len(self))] + rank - self._totals[run + (run < len(self))]

    def middle(self, within: Runs) -> Ints:
        """The middle one of the places that `count` counts."""
        return self.nth((self.before(within.start) + self.before(within.stop) - 1) // 2)

    def joined(self, bridged: Bools) -> Runs:
        """With each run merged into the next where `bridged`, which has one entry per gap."""
        if not bridged.any():
            return self
        return Runs(self.start[np.append(True, ~bridged)], self.stop[np.append(~bridged, True)])

    def bridged(self, by: Runs, longest: float = np.inf) -> Runs:
        """Joined across the gaps, up to `longest`, that lie wholly in `by`."""
        gaps = self.gaps
        short = (gaps.length <= longest) & (len(by) > 0)
        short[short] = by.count(gaps[short]) == gaps.length[short]
        return self.joined(short)

    @cached_property
    def _ends(self) -> Ints:
        return np.concatenate([[-1], self.stop])

    @cached_property
    def _totals(self) -> Ints:
        return np.concatenate([[0], self.length.cumsum()])


NO_RUNS = Runs(np.empty(0, int), np.empty(0, int))


def ranked(group: Ints, values: Ints, rank: Ints) -> Ints:
    """The values at these places, once each group's are sorted. `group` must be ascending."""
    least = values.min(initial=0)
    span = values.max(initial=0) - least + 1
    return np.sort(group * span + values - least)[rank] % span + least


def nearest(edges: Ints, place: Ints) -> Ints:
    """How far it is from each place to the nearest of the ascending edges."""
    after = edges.searchsorted(place)
    early, late = (edges.take(at, mode="clip") - place for at in (after - 1, after))
    return np.where(np.abs(early) < np.abs(late), early, late)


def alike(one: Floats, other: Floats | float, factor: float) -> Bools:
    """What is unknown is alike."""
    return ~((one > factor * other) | (other > factor * one))
