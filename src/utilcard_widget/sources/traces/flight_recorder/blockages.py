"""From each rank's unfinished calls to those that hold up all the rest.

Most ranks that a call lacks are only stuck in an earlier one. The others are the cause.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ....core.hang import Blockage, Call


class Pending(NamedTuple):
    """`peer` is the other end of a send or a receive, as a place in its group."""

    call: Call
    started: bool
    peer: int | None = None
    sends: bool = False


@dataclass(frozen=True)
class Dump:
    """One rank's.

    Attributes:
        pending: In the order called.
        reached: By group, the last collective called.
        delivered: By group, the last send or receive finished.
        unnamed: The last call in each group of which the dump holds none, and so no name.
    """

    pending: list[Pending]
    reached: dict[str, int]
    delivered: dict[str, int]
    unnamed: set[int]

    def finished_unnamed(self, number: int, pending: list[int]) -> bool:
        """Whether one of its nameless counters shows this call done. `pending` are its group's."""
        stopped_short = min(pending) - 1 in self.unnamed
        return not stopped_short and any(number <= last <= max(pending) for last in self.unnamed)


@dataclass(eq=False)
class _Meeting:
    """One call across its ranks. `place` is where it lies among each rank's pending calls."""

    ranks: list[int]
    calls: dict[int, Pending] = field(default_factory=dict)
    place: dict[int, int] = field(default_factory=dict)
    missing: list[int] = field(default_factory=list)
    silent: list[int] = field(default_factory=list)
    over: bool = False
    """Whether another rank saw it finish."""

    @property
    def call(self) -> Call:
        """As most of its ranks made it."""
        return Counter(each.call for each in self.calls.values()).most_common(1)[0][0]


def blockages(dumps: dict[int, Dump], groups: dict[str, list[int]]) -> Iterator[Blockage]:
    meetings = _open_meetings(dumps, groups)
    stuck_at = _stuck_at(meetings)
    # Those in which some rank is stuck first, the fullest ahead.
    first = [m for m in meetings if any(stuck_at.get(r) == at for r, at in m.place.items())]
    first.sort(key=lambda m: (-len(m.place), m.call.group, m.call.sequence))
    named: set[int] = set()
    for meeting in first:
        if free := [r for r in meeting.missing if r not in stuck_at and r not in named]:
            named.update(free, meeting.silent)
            yield Blockage(meeting.call, len(meeting.place), (*free,), (*meeting.silent,))
    if not named and meetings:
        yield _without_a_free_rank(meetings, first, stuck_at, dumps)


def _without_a_free_rank(
    meetings: list[_Meeting],
    first: list[_Meeting],
    stuck_at: dict[int, int],
    dumps: dict[int, Dump],
) -> Blockage:
    """Ranks disagree on what to call, or the one at fault left no dump, or all have arrived."""
    front = [m for m in meetings if not any(stuck_at.get(r, at) < at for r, at in m.place.items())]
    for meeting in front:
        call = meeting.call
        odd = [r for r, own in meeting.calls.items() if own.call != call and own.peer is None]
        if odd:
            instead = meeting.calls[odd[0]].call
            return Blockage(call, len(meeting.place) - len(odd), (*odd,), instead=instead)
    if unheard := [m for m in first if m.silent and not m.missing and m in front]:
        meeting = min(unheard, key=lambda m: len(m.silent) / len(m.place))
        return Blockage(meeting.call, len(meeting.place), silent=(*meeting.silent,))
    if deadlocked := [m for m in first if m.missing]:
        meeting = min(deadlocked, key=lambda m: len(m.missing) / len(m.place))
        rank = meeting.missing[0]
        instead = dumps[rank].pending[stuck_at[rank]].call
        return Blockage(meeting.call, len(meeting.place), (*meeting.missing,), instead=instead)
    meeting = min(front or meetings, key=lambda m: (max(m.place.values()), -len(m.place)))
    # Where the recorder times its calls, it shows whose GPU has not begun this one.
    idle = [rank for rank, own in meeting.calls.items() if not own.started]
    behind = idle if len(idle) < len(meeting.calls) else []
    return Blockage(meeting.call, len(meeting.place) - len(behind), (*behind,))


def _open_meetings(dumps: dict[int, Dump], groups: dict[str, list[int]]) -> list[_Meeting]:
    meetings: dict[Hashable, _Meeting] = {}
    # A rank whose GPU has failed no longer learns what it finished. Its peers know.
    seen_to: dict[int, int] = {}
    for rank, dump in sorted(dumps.items()):
        turns: Counter[Hashable] = Counter()
        for place, pending in enumerate(dump.pending):
            group = pending.call.group
            if group not in groups:
                groups[group] = [r for r, other in sorted(dumps.items()) if group in other.reached]
            ranks = groups[group]
            key: Hashable = group, pending.call.sequence
            if pending.peer is not None:
                peer = ranks[pending.peer] if pending.peer < len(ranks) else pending.peer
                if peer in dumps and _delivered(pending.call, dump, dumps[peer]):
                    seen_to[rank] = place
                    continue
                # The two ends may count their sends differently, so they pair by their turn.
                ranks = [rank, peer] if pending.sends else [peer, rank]
                turns[group, *ranks] += 1
                key = group, *ranks, turns[group, *ranks]
            meeting = meetings.setdefault(key, _Meeting(ranks))
            meeting.calls[rank], meeting.place[rank] = pending, place
    spans: dict[str, list[int]] = defaultdict(list)
    for meeting in meetings.values():
        if next(iter(meeting.calls.values())).peer is None:
            spans[meeting.call.group].append(meeting.call.sequence)
    for meeting in meetings.values():
        _call_the_roll(meeting, dumps, spans)
    for meeting in (m for m in meetings.values() if m.over):
        seen_to |= {r: max(at, seen_to.get(r, at)) for r, at in meeting.place.items()}
    return [
        m for m in meetings.values() if any(at > seen_to.get(r, -1) for r, at in m.place.items())
    ]


def _delivered(call: Call, own: Dump, peer: Dump) -> bool:
    """A peer's count is comparable only if it lies within this rank's own unfinished calls."""
    numbers = [
        p.call.sequence for p in own.pending if p.call.group == call.group and p.peer is not None
    ]
    if call.group in peer.delivered:
        return call.sequence <= peer.delivered[call.group] <= max(numbers)
    return peer.finished_unnamed(call.sequence, numbers)


def _call_the_roll(meeting: _Meeting, dumps: dict[int, Dump], spans: dict[str, list[int]]) -> None:
    call, peer = meeting.call, next(iter(meeting.calls.values())).peer

    def passed(dump: Dump) -> bool:
        if call.group in dump.reached:
            return dump.reached[call.group] >= call.sequence
        return dump.finished_unnamed(call.sequence, spans[call.group])

    others = [rank for rank in meeting.ranks if rank not in meeting.place]
    meeting.silent = [rank for rank in others if rank not in dumps]
    heard = [rank for rank in others if rank in dumps]
    meeting.missing = [rank for rank in heard if peer is not None or not passed(dumps[rank])]
    meeting.over = bool(heard) and not meeting.missing


def _stuck_at(meetings: list[_Meeting]) -> dict[int, int]:
    """For each rank, the place of its first call that lacks a rank, or has one stuck earlier."""
    stuck_at: dict[int, int] = {}
    changed = True
    while changed:
        changed = False
        for meeting in meetings:
            behind = any(stuck_at.get(rank, at) < at for rank, at in meeting.place.items())
            odd = len({own.call for own in meeting.calls.values() if own.peer is None}) > 1
            if behind or odd or meeting.missing or meeting.silent:
                for rank, at in meeting.place.items():
                    if at < stuck_at.get(rank, at + 1):
                        stuck_at[rank], changed = at, True
    return stuck_at
