"""Each rank's own time, without its waits, cut so that it can be set against its peers'."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....core.arrays import Floats, Ints, ratio
from ....core.intervals import Intervals
from ....core.trace import Kind, Rank
from .meetings import ON_HOST, Meetings
from .stages import stages


@dataclass(frozen=True, eq=False)
class Legs(Intervals):
    """A rank's time from one of its communication kernels to the next.

    `idle_s` is all that is neither compute nor a wait in a meeting. It includes `unpaired_s`.
    """

    rank: Ints
    compute_s: Floats
    idle_s: Floats
    unpaired_s: Floats


class Pace(NamedTuple):
    """How long each leg's compute and idle time take, and each seat's transfer."""

    compute_s: Floats
    idle_s: Floats
    transfer_s: Floats


class Places(NamedTuple):
    """For each seat, a point in its rank's own time: a leg, and the shares of it that are done."""

    leg: Ints
    compute: Floats
    idle: Floats


@dataclass(frozen=True, eq=False)
class Effort:
    """It covers `start_s` to `end_s`, in which all the ranks were traced.

    Attributes:
        ready, freed: Where each seat falls due, and where its rank needs it to be over.
        opens: The leg that each seat's kernel opens, or 0.
        unpaired_s: How long its rank had been in unpaired kernels when each seat fell due.
        stage: Each rank's stage in the pipeline, from 0; all 0 if there is none.
    """

    start_s: float
    end_s: float
    legs: Legs
    measured: Pace
    ready: Places
    freed: Places
    opens: Ints
    unpaired_s: Floats
    stage: Ints
    steps: int

    @cached_property
    def first(self) -> Ints:
        """Each rank's first leg, and then the number of legs."""
        return np.searchsorted(self.legs.rank, np.arange(len(self.stage) + 1))

    @cached_property
    def peers(self) -> list[Ints]:
        """Ranks × legs, for each set of ranks that make the same calls in one stage."""
        sets = defaultdict(list)
        for rank, size in enumerate(np.diff(self.first).tolist()):
            if size > 1:
                sets[self.stage[rank], size].append(self.first[rank] + np.arange(size))
        return [np.array(legs) for legs in sets.values()]

    def own_s(self, pace: Pace, *places: Places) -> list[Floats]:
        """Each rank's own time up to these points."""
        before_s = np.append(0, np.cumsum(pace.compute_s + pace.idle_s))
        before_s = before_s[:-1] - before_s[self.first[self.legs.rank]]
        return [
            before_s[leg] + compute * pace.compute_s[leg] + idle * pace.idle_s[leg]
            for leg, compute, idle in places
        ]

    def totals_s(self, per_leg_s: Floats) -> Floats:
        return np.add.reduceat(per_leg_s, self.first[:-1])


def effort(ranks: list[Rank], met: Meetings) -> Effort:
    seats = met.seats
    first_s, last_s = np.array([rank.span_s for rank in ranks]).T
    start_s = float(min(first_s.max(), seats.ready_s.min()))
    end_s = float(max(last_s.min(), seats.end_s.max()))
    stage = stages(ranks, met, start_s)
    parts: list[Legs] = []
    ready, freed = np.zeros((2, 3, len(seats)))
    opens, unpaired_s = np.zeros(len(seats), int), np.zeros(len(seats))
    each = zip(ranks, met.of_rank, _cuts(met, stage), strict=True)
    for index, (rank, rows, cuts) in enumerate(each):
        own, taken = seats[rows], sum(map(len, parts))
        shown = own.kernel != ON_HOST
        due_s = rank.gpu.of(Kind.COMMUNICATION).start_s.copy()
        due_s[own.kernel[shown]] = own.ready_s[shown]
        cuts = cuts[np.argsort(due_s[cuts], kind="stable")]
        opened = np.zeros(len(due_s) + 1, int)
        opened[cuts] = taken + 1 + np.arange(len(cuts))
        opens[rows] = opened[own.kernel]
        edges_s = np.concatenate([[start_s], due_s[cuts], [min(end_s, last_s[index])]])
        edges_s = np.maximum.accumulate(edges_s)
        clocks = _Clocks(rank, own.held, met.unpaired[index])
        at_edges = clocks.at(edges_s)
        spent = np.diff(at_edges).clip(0)
        parts.append(Legs(edges_s[:-1], edges_s[1:], np.full(len(cuts) + 1, index), *spent))
        for places, time_s in (freed, own.freed_s), (ready, own.ready_s):
            leg = (np.searchsorted(edges_s, time_s, "right") - 1).clip(0, len(edges_s) - 2)
            now = clocks.at(time_s)
            done = np.nan_to_num(ratio(now[:2] - at_edges[:2, leg], spent[:2, leg])).clip(0, 1)
            places[:, rows] = [taken + leg, *done]
        unpaired_s[rows] = now[2] - at_edges[2, 0]

    legs = Legs.stacked(parts)
    measured = Pace(legs.compute_s, legs.idle_s, met.transfer_s)
    due, over = (Places(leg.astype(int), *shares) for leg, *shares in (ready, freed))
    steps = min(rank.steps for rank in ranks)
    return Effort(start_s, end_s, legs, measured, due, over, opens, unpaired_s, stage, steps)


def _cuts(met: Meetings, stage: Ints) -> list[Ints]:
    """The communication kernels that end each rank's legs.

    These are all from its first paired one to its last. Where the ranks of a stage differ in their
    number, they are those in which the whole stage meets.
    """
    seats = met.seats
    shown = [rows[seats.kernel[rows] != ON_HOST] for rows in met.of_rank]
    cuts = [seats.kernel[rows] for rows in shown]
    cuts = [np.arange(own.min(), own.max() + 1) if len(own) else own for own in cuts]
    for one in np.unique(stage):
        ranks = [rank for rank in np.flatnonzero(stage == one).tolist() if len(cuts[rank])]
        if len({len(cuts[rank]) for rank in ranks}) > 1:
            present = np.bincount(seats.meeting, stage[seats.rank] == one) == len(ranks)
            for rank in ranks if present.any() else []:
                cuts[rank] = seats.kernel[shown[rank][present[seats.meeting[shown[rank]]]]]
    return cuts


class _Clocks:
    def __init__(self, rank: Rank, held: Intervals, unpaired: Intervals) -> None:
        self._compute, self._held = rank.compute, held.ordered().union()
        self._either = Intervals.stacked([held, unpaired]).ordered().union()

    def at(self, time_s: Floats) -> Floats:
        """Rows of compute, idle and unpaired seconds so far."""
        compute_s, held_s = self._compute.seconds_before(time_s), self._held.seconds_before(time_s)
        unpaired_s = self._either.seconds_before(time_s) - held_s
        return np.array([compute_s, time_s - compute_s - held_s, unpaired_s])
