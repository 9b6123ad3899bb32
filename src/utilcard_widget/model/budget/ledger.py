"""Giving each second of each device to exactly one bucket."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats, Ints, dot, ranges
from ...core.causes import COMPUTE, NO_DATA, UNDERFED, UNUSED
from ...core.intervals import Intervals, first_come
from ...core.wording import share
from ..grid.silences import Silences
from ..stalls.table import POOLED, Stalls

NEGLIGIBLE = 1e-10
"""A share of the window that only rounding can leave."""


class Bucket(NamedTuple):
    bucket: str
    seconds: float
    percent: int


@dataclass(frozen=True, eq=False)
class Pieces(Intervals):
    """The spans' parts that are charged: disjoint on each cohort, by cohort and then by time."""

    cohort: Ints
    cause: Ints
    """An index into `Ledger.causes`."""
    stall: Ints
    """A row of the stalls, or `POOLED`."""


NO_PIECES = Pieces(np.empty(0), np.empty(0), *np.empty((3, 0), int))


@dataclass(frozen=True, eq=False)
class Ledger:
    """A device's time is its cohort's pieces, else its silences, else Unused or work.

    Work is Compute, but for the seconds that were Underfed.
    """

    duration_s: float
    weight: Floats
    """Each column's share of the budget. They total 1."""
    cohort_of: Ints
    """Each column's cohort: the devices that exactly the same stalls cover."""
    pieces: Pieces
    causes: list[str]
    silences: Silences
    """Clipped to the window. Where a piece overlaps one, the piece wins."""
    unused: Bools
    underfed_s: Floats
    empty_s: Mapping[str, Floats] = field(default_factory=dict)
    """Among several jobs: each device's Unused and No job seconds, where it is not `unused`."""

    @cached_property
    def cohorts(self) -> list[Ints]:
        """Each cohort's columns."""
        ends = np.cumsum(np.bincount(self.cohort_of))
        return np.split(np.argsort(self.cohort_of, kind="stable"), ends[:-1])

    @cached_property
    def piece_s(self) -> Floats:
        """Each piece's part of the budget, which is a mean over the devices."""
        return self.pieces.length_s * np.bincount(self.cohort_of, self.weight)[self.pieces.cohort]

    def charged_s(self, stalls: int) -> Floats:
        """Each stall's part of the budget."""
        own = self.pieces.stall != POOLED
        return np.bincount(self.pieces.stall[own], self.piece_s[own], stalls).astype(float)

    def stalled_s(self, column: Ints, start_s: Floats, end_s: Floats) -> Floats:
        """The seconds that pieces take of each of these devices, between these moments."""
        pieces = self.pieces
        if not len(pieces) or not len(column):
            return np.zeros(len(column))
        lane_s = self.duration_s * 2  # Cohorts lie end to end on one axis.
        laid = Intervals(*(np.array([pieces.start_s, pieces.end_s]) + pieces.cohort * lane_s))
        at_s = self.cohort_of[column] * lane_s
        return laid.seconds_before(at_s + end_s) - laid.seconds_before(at_s + start_s)

    @cached_property
    def silent_s(self) -> Floats:
        """Each device's No data."""
        quiet = self.silences
        own_s = quiet.length_s - self.stalled_s(quiet.column, quiet.start_s, quiet.end_s)
        return np.bincount(quiet.column, own_s, len(self.weight)).astype(float)

    @property
    def reporting_s(self) -> Floats:
        """Each device's seconds outside its silences."""
        quiet = self.silences
        return self.duration_s - np.bincount(quiet.column, quiet.length_s, len(self.weight))

    @cached_property
    def unstalled_s(self) -> Floats:
        """Each device's seconds with data and no stall."""
        stalled_s = np.bincount(self.pieces.cohort, self.pieces.length_s, len(self.weight))
        return np.maximum(self.duration_s - stalled_s[self.cohort_of] - self.silent_s, 0)

    @cached_property
    def seconds(self) -> dict[str, float]:
        """The budget: Compute, the causes from the largest down, Unused and No data."""
        if not self.duration_s or not len(self.weight):
            return {}
        cause_s = np.bincount(self.pieces.cause, self.piece_s, len(self.causes)).tolist()
        lost = dict(zip(self.causes, cause_s, strict=True))
        lost[UNDERFED] = lost.get(UNDERFED, 0.0) + dot(self.underfed_s, self.weight)
        lost[UNUSED] = dot(self.unstalled_s * self.unused, self.weight)
        lost[NO_DATA] = dot(self.silent_s, self.weight)
        for bucket, device_s in self.empty_s.items():
            lost[bucket] = lost.get(bucket, 0.0) + dot(device_s, self.weight)
        return _ordered(lost, self.duration_s)


def _ordered(lost_s: dict[str, float], duration_s: float) -> dict[str, float]:
    """In the budget's order, with Compute as the rest."""
    floor_s, last = NEGLIGIBLE * duration_s, {UNUSED: 1, NO_DATA: 2}
    ranked = sorted(lost_s.items(), key=lambda row: (last.get(row[0], 0), -row[1], row[0]))
    lost = {bucket: seconds for bucket, seconds in ranked if seconds > floor_s}
    compute_s = duration_s - sum(lost.values())
    return {COMPUTE: compute_s if compute_s > floor_s else 0.0, **lost}


def buckets(seconds: dict[str, float]) -> list[Bucket]:
    percents = whole_percents(np.array([*seconds.values()], float))
    return [*map(Bucket, seconds, seconds.values(), percents.tolist())]


def worded_shares(budget: Sequence[Bucket]) -> dict[str, str]:
    """Each bucket's whole percent, where a part of the time reads as neither none nor all of it."""
    most_pct = 100 if sum(one.seconds > 0 for one in budget) == 1 else 99.9
    return {name: share(min(percent, most_pct), seconds) for name, seconds, percent in budget}


def whole_percents(amounts: Floats) -> Ints:
    """Shares that total exactly 100, by largest remainder. The earlier one wins a tie."""
    exact = np.round(100 * amounts / (amounts.sum() or 1), 9)
    percents = np.floor(exact).astype(int)
    by_remainder = np.argsort(np.round(percents - exact, 9), kind="stable")
    percents[by_remainder[: 100 - percents.sum()]] += 1
    return percents


def charge(
    stalls: Stalls, silences: Silences, unused: Bools, boards: Floats, duration_s: float
) -> Ledger:
    """`boards` is how many GPUs each column stands for. Nothing is Underfed yet."""
    spans = stalls.spans
    cohort_of, pieces, causes = np.zeros(len(unused), int), NO_PIECES, []
    if len(spans):
        cohort_of, span, cohort = _cohorts(stalls.scopes, spans.scope, len(unused))
        order = np.argsort(spans.start_s[span], kind="stable")  # Before clipping evens them out.
        span, cohort = span[order], cohort[order]
        claims = Intervals(spans.start_s[span], spans.end_s[span]).clipped(0, duration_s)
        found = np.append(stalls.origin != "declared", True)[spans.stall[span]]
        owner, time = first_come(claims, cohort, found)
        cause, names = pd.factorize(spans.cause)
        span, causes = span[owner], names.tolist()
        pieces = Pieces(time.start_s, time.end_s, cohort[owner], cause[span], spans.stall[span])
    return Ledger(
        duration_s=duration_s,
        weight=boards / boards.sum(),
        cohort_of=cohort_of,
        pieces=pieces,
        causes=causes,
        silences=silences.clipped(0, duration_s),
        unused=unused,
        underfed_s=np.zeros(len(unused)),
    )


def _cohorts(scopes: Sequence[Ints], scope: Ints, devices: int) -> tuple[Ints, Ints, Ints]:
    """Each device's cohort, and every (span, cohort) pair in which the span covers the cohort."""
    member = np.concatenate([*scopes, np.empty(0, int)])
    member_scope = np.repeat(np.arange(len(scopes)), [len(columns) for columns in scopes])
    # A sum of random 64-bit tags identifies a set of scopes, with no loop over them.
    tags = np.random.default_rng(0).integers(2**63, size=len(scopes), dtype=np.uint64)
    signature = np.zeros(devices, np.uint64)
    np.add.at(signature, member, tags[member_scope])
    _, delegate, cohort_of = np.unique(signature, return_index=True, return_inverse=True)

    speaks = delegate[cohort_of[member]] == member
    sizes = np.bincount(member_scope[speaks], minlength=len(scopes))
    pairs = ranges((np.cumsum(sizes) - sizes)[scope], sizes[scope])
    return (
        cohort_of,
        np.repeat(np.arange(len(scope)), sizes[scope]),
        cohort_of[member[speaks][pairs]],
    )
