"""Each wait, followed back to the rank that was late of its own accord.

Go back to when the late rank and one that waited were last held by the same meeting. If the late
one has since spent most of the difference on its own work or idling, it is the root. Otherwise it
inherits the root behind most of its own waits since then.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....core.arrays import Bools, Floats, Ints
from .meetings import ON_HOST, Meetings
from .paces import all_equal
from .replay import NONE, Replay

INHERENT_SHARE = 0.9
"""A wait is nobody's doing if equal ranks would have had this much of it."""


@dataclass(frozen=True, eq=False)
class Roots:
    """By meeting, but for `inherent_s`.

    Attributes:
        caused: Whether its last rank was later than an equally fast one would have been.
        root: The rank to blame, or `NONE`.
        via: The seat in which the last rank was itself kept waiting, or `NONE`.
        via_times, via_s: How many such waits led to the root, and their sum; `via` is the longest.
        since_s: When the last rank was last in step with the others.
        inherent_s: For each seat, the wait that equal ranks would have too.
    """

    caused: Bools
    root: Ints
    via: Ints
    via_times: Ints
    via_s: Floats
    since_s: Floats
    inherent_s: Floats


def roots(replay: Replay) -> Roots:
    met, effort, seats = replay.met, replay.effort, replay.met.seats
    wait_s = (np.minimum(met.release_s[seats.meeting], seats.freed_s) - seats.held_s).clip(0)
    inherent_s = np.zeros(len(seats))
    own_s = np.array(effort.own_s(effort.measured, effort.ready, effort.freed))
    if met.sends.any():  # Ranks that pass work along are not meant to be in step.
        even = all_equal(effort)
        inherent_s = np.minimum(next(replay.outcomes([even])).wait_s, wait_s)
        own_s -= effort.own_s(even, effort.ready, effort.freed)
    # Seat `NONE` stands for the start of the trace.
    ready_s, freed_s = np.pad(own_s - effort.unpaired_s, ((0, 0), (0, 1)))
    unpaired_s, excess_s = np.append(effort.unpaired_s, 0), wait_s - inherent_s
    queued_s = seats.start_s - seats.ready_s

    root, via = np.full((2, len(met)), NONE)
    via_times, (via_s, since_s) = np.zeros(len(met), int), np.zeros((2, len(met)))
    party, members = _parties(met)
    caused = met.proven & (inherent_s[met.middle] < INHERENT_SHARE * met.wait_s)
    for meeting, (last, other), (last_then, other_then) in _in_step(met, party, members, caused):
        rank = root[meeting] = seats.rank[last]
        since_s[meeting] = 0 if last_then == NONE else seats.freed_s[last_then]
        waited_s = met.wait_s[meeting] - inherent_s[other]
        behind_s = max(waited_s, seats.ready_s[last] - seats.ready_s[other] - inherent_s[other])
        slower_s = (ready_s[last] - freed_s[last_then]) - (ready_s[other] - freed_s[other_then])
        if 2 * slower_s >= behind_s:
            continue
        rows = met.of_rank[rank]
        rows = rows[slice(*np.searchsorted(rows, [last_then + 1, last]))]
        rows = rows[party[seats.meeting[rows]] != party[meeting]]
        held_s = excess_s[rows] + (rows == replay.ahead[last]) * (queued_s[last] - queued_s[other])
        # Unpaired kernels, like waits with no root, go to the first bin: `NONE`.
        by_root = np.bincount(root[seats.meeting[rows]] + 1, held_s.clip(0), 1).astype(float)
        unseen_s = unpaired_s[[last, other]] - unpaired_s[[last_then, other_then]]
        by_root[0] += max(unseen_s[0] - unseen_s[1], 0)
        if 2 * by_root.sum() >= waited_s:
            root[meeting] = by_root.argmax() - 1
            if (theirs := (root[seats.meeting[rows]] == root[meeting]) & (held_s > 0)).any():
                via[meeting] = rows[theirs][held_s[theirs].argmax()]
                via_times[meeting] = len(np.unique(seats.start_s[rows[theirs]]))
                via_s[meeting] = seats.held[rows[theirs]].ordered().union().length_s.sum()
        elif 2 * slower_s < waited_s and met.sends.any():
            root[meeting] = NONE
    return Roots(caused, root, via, via_times, via_s, since_s, inherent_s)


def _parties(met: Meetings) -> tuple[Ints, list[frozenset[int]]]:
    """A number for each meeting's set of ranks, and the sets."""
    tags = np.random.default_rng(0).integers(2**63, size=len(met.of_rank), dtype=np.uint64)
    signature = np.add.reduceat(tags[met.seats.rank], met.first[:-1])
    _, example, party = np.unique(signature, return_index=True, return_inverse=True)
    return party, [frozenset(met.seats.rank[met.rows(one)].tolist()) for one in example.tolist()]


def _in_step(
    met: Meetings, party: Ints, members: list[frozenset[int]], wanted: Bools
) -> Iterator[tuple[int, list[int], list[int]]]:
    """Each wanted meeting, its last and middle seats, and theirs in the last to hold them both."""
    seats = met.seats
    holds_all = np.logical_and.reduceat(seats.holds & (seats.kernel != ON_HOST), met.first[:-1])
    over_s = np.minimum.reduceat(seats.over_s, met.first[:-1])
    parties_of = defaultdict(set)
    for number, ranks in enumerate(members):
        for rank in ranks:
            parties_of[rank].add(number)
    history: dict[int, list[int]] = defaultdict(list)
    for meeting in np.flatnonzero(wanted | holds_all).tolist():
        if wanted[meeting]:
            now = [int(met.last[meeting]), int(met.middle[meeting])]
            pair, by_s = seats.rank[now].tolist(), seats.ready_s[now].min()
            earlier = (
                next((one for one in reversed(history[number]) if over_s[one] <= by_s), NONE)
                for number in parties_of[pair[0]] & parties_of[pair[1]]
            )
            then = [NONE, NONE]
            if (previous := max(earlier)) != NONE:
                low, high = met.first[previous : previous + 2]
                then = [low + seats.rank[low:high].tolist().index(rank) for rank in pair]
            yield meeting, now, then
        if holds_all[meeting]:
            history[party[meeting]].append(meeting)
