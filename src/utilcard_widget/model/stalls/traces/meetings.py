"""Where ranks meet: each collective, each send with its receive, and each wait on the host."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ....core.arrays import Bools, Floats, Ints, Texts
from ....core.intervals import Intervals
from ....core.trace import SEND, UNPAIRED, Kind, Rank
from .unseen import unseen_waits

LATE_S = 10e-6
"""Aligned clocks on one node agree within 7 µs."""
LATE_SHARE = 0.1
"""Of the others' time in the kernel. Below this the time is the transfer, not a wait."""
SLACK_S = 250e-6
"""A kernel's recorded end may overlap the start of the one that waited for it by this much."""
QUEUED_S = 20e-6
"""A kernel that starts this soon after another's end was queued behind it."""
ON_HOST = -1
"""In `Seats.kernel`: a wait that no kernel shows."""


@dataclass(frozen=True, eq=False)
class Seats(Intervals):
    """One rank's part in one meeting.

    Attributes:
        kernel: Which of the rank's communication kernels it is, or `ON_HOST`.
        ready_s: When it could have started, had no other communication been ahead of it.
        held_s, freed_s: The last stretch of it, in which the rank could not compute. These are
            equal if compute hid its end.
    """

    rank: Ints
    meeting: Ints
    kernel: Ints
    ready_s: Floats
    held_s: Floats
    freed_s: Floats

    @property
    def holds(self) -> Bools:
        return self.freed_s > self.held_s

    @property
    def held(self) -> Intervals:
        return Intervals(self.held_s, self.freed_s)

    @property
    def over_s(self) -> Floats:
        """What starts after this moment came after it."""
        return self.end_s - np.minimum(SLACK_S, self.length_s / 2)


@dataclass(frozen=True, eq=False)
class Meetings:
    """In an order in which none depends on a later one. Seats are by meeting, then by arrival.

    Attributes:
        absent: How many of its ranks have no trace.
        operation: Such as `All-reduce`, or None for a wait on the host.
        unpaired: For each rank, when it was held by kernels that belong to no meeting.
    """

    seats: Seats
    absent: Ints
    operation: Texts
    unpaired: list[Intervals]

    def __len__(self) -> int:
        return len(self.absent)

    @cached_property
    def first(self) -> Ints:
        """Each one's first seat, and then the number of seats."""
        return np.searchsorted(self.seats.meeting, np.arange(len(self) + 1))

    @cached_property
    def last(self) -> Ints:
        return self.first[1:] - 1

    @cached_property
    def middle(self) -> Ints:
        """The seat of the middle one of those who came before the last."""
        return (self.first[:-1] + self.last) // 2

    @cached_property
    def of_rank(self) -> list[Ints]:
        """Each rank's seats."""
        ends = np.cumsum(np.bincount(self.seats.rank, minlength=len(self.unpaired)))
        return np.split(np.argsort(self.seats.rank, kind="stable"), ends[:-1])

    @cached_property
    def release_s(self) -> Floats:
        """When the last rank arrived."""
        return self.seats.start_s[self.last]

    @cached_property
    def stays(self) -> Bools:
        """For each seat: whether it waited for the last rank. A small send does not."""
        return self.seats.end_s >= self.release_s[self.seats.meeting] - SLACK_S

    @cached_property
    def wait_s(self) -> Floats:
        return (self.release_s - self.seats.start_s[self.middle]) * self.stays[self.middle]

    @cached_property
    def sends(self) -> Bools:
        return (self.operation == SEND) & (np.diff(self.first) == 2)

    @cached_property
    def late(self) -> Bools:
        """Whether the last came later than the clocks' error and the transfer can explain."""
        ends_s = self.seats.end_s[[self.last, self.middle]]
        # A batched send ends with its batch, so the earlier end is the telling one.
        error_s = np.maximum(LATE_S, np.ptp(ends_s, axis=0) * ~self.sends)
        transfer_s = np.where(self.sends, ends_s.min(axis=0), ends_s[0]) - self.release_s
        return self.wait_s > np.maximum(error_s, LATE_SHARE * (self.wait_s + transfer_s))

    @cached_property
    def proven(self) -> Bools:
        """A rank with no trace may have come later still, but only while the last one's kernel
        ran. So that one counts only if it alone held the rest up for longer than that."""
        alone_s = self.release_s - self.seats.start_s[self.last - 1]
        return self.late & ((self.absent == 0) | (alone_s > self.seats.length_s[self.last]))

    @cached_property
    def transfer_s(self) -> Floats:
        """Each seat's time after the last arrival, or after the last of its whole batch."""
        seats = self.seats
        began_s = np.where(self.stays, self.release_s[seats.meeting], seats.start_s)
        rows = np.flatnonzero(self.sends[seats.meeting])
        alike = np.column_stack([seats.rank[rows], seats.start_s[rows], seats.end_s[rows]])
        batch = np.unique(alike, axis=0, return_inverse=True)[1].ravel()
        latest_s = np.zeros(len(rows))
        np.maximum.at(latest_s, batch, began_s[rows])
        began_s[rows] = latest_s[batch]
        return (seats.freed_s - began_s).clip(0)

    def rows(self, meeting: int) -> Ints:
        return np.arange(self.first[meeting], self.first[meeting + 1])


def meetings(ranks: list[Rank], absent: Ints) -> Meetings:
    every = [_seats(rank, index) for index, rank in enumerate(ranks)]
    seats = Seats.stacked([own[own.meeting != UNPAIRED] for own in every])
    operation = np.full(len(absent), None, object)
    operation[seats.meeting] = np.concatenate(
        [r.operation[r.collective != UNPAIRED] for r in ranks]
    )
    if len(absent):
        time, rank, number = unseen_waits(ranks)
        own = rank, len(absent) + number, np.full(len(rank), ON_HOST)
        start_s, end_s = time.start_s, time.end_s
        seats = Seats.stacked([seats, Seats(start_s, end_s, *own, start_s, start_s, end_s)])
    more = seats.meeting.max(initial=-1) + 1 - len(absent)
    absent, operation = np.append(absent, np.zeros(more, int)), np.append(operation, [None] * more)

    release_s, over_s = np.full(len(absent), -np.inf), np.full(len(absent), np.inf)
    np.maximum.at(release_s, seats.meeting, seats.start_s)
    stays = seats.end_s >= release_s[seats.meeting] - SLACK_S
    np.minimum.at(over_s, seats.meeting[stays], seats.end_s[stays])
    order = np.argsort(over_s, kind="stable")
    seats = replace(
        seats,
        meeting=np.argsort(order)[seats.meeting],
        held_s=np.where(stays, seats.held_s, seats.freed_s),
    )
    unpaired = [own[own.meeting == UNPAIRED].held.ordered().union() for own in every]
    seats = seats[np.lexsort((seats.start_s, seats.meeting))]
    return Meetings(seats, absent[order], operation[order], unpaired)


def _seats(rank: Rank, index: int) -> Seats:
    talks = rank.gpu.of(Kind.COMMUNICATION)
    start_s, end_s = talks.start_s, talks.end_s
    own = np.full(len(talks), index), rank.collective, np.arange(len(talks))
    seats = Seats(start_s, end_s, *own, _ready_s(rank, talks), end_s, end_s)
    gaps = Intervals(
        np.append(-np.inf, rank.compute.end_s), np.append(rank.compute.start_s, np.inf)
    )
    gap = gaps.holding(end_s - 1e-9)
    gap = np.where(gap >= 0, gap, gaps.holding(seats.over_s))
    return replace(
        seats,
        held_s=np.where(gap >= 0, np.maximum(start_s, gaps.start_s[gap]), end_s),
        freed_s=np.where(gap >= 0, np.minimum(end_s, gaps.end_s[gap]), end_s),
    )


def _ready_s(rank: Rank, talks: Intervals) -> Floats:
    """A queued kernel was ready once it was launched, and the compute before it had ended."""
    ends_s = np.append(-np.inf, np.sort(talks.end_s[rank.collective != UNPAIRED]))
    queued = talks.start_s - ends_s[np.searchsorted(ends_s, talks.start_s, "right") - 1] < QUEUED_S
    launched_s = rank.queued_s[rank.gpu.kind == Kind.COMMUNICATION]
    if not (queued := queued & np.isfinite(launched_s)).any():
        return talks.start_s
    work = np.flatnonzero((rank.gpu.kind == Kind.COMPUTE) & np.isfinite(rank.queued_s))
    work = work[np.argsort(rank.queued_s[work], kind="stable")]
    done_s = np.maximum.accumulate(np.append(-np.inf, rank.gpu.end_s[work]))
    ready_s = np.maximum(launched_s, done_s[np.searchsorted(rank.queued_s[work], launched_s)])
    return np.where(queued, np.minimum(ready_s, talks.start_s), talks.start_s)
