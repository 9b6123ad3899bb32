"""Waits for another rank that no kernel shows, such as a barrier on the host.

They are told by their timing. A GPU stands idle while its host does nothing that the trace records,
and resumes just as another rank, until then busy, reaches the same point of the program.
"""

from collections import defaultdict

import numpy as np

from ....core.arrays import Ints
from ....core.intervals import Intervals
from ....core.trace import Kind, Rank
from .gaps import SHORT_GAP_S, idle

LONG_S = 10e-3
"""Shorter gaps are common enough to line up by chance."""
PROMPT_SHARE = 0.1
"""Of the gap: how soon after the other rank's arrival it must end."""
TOGETHER_SHARE, TOGETHER_PROMPT_SHARE = 0.01, 0.5
"""If both ranks resume this close together, that is evidence too, and the first may take longer."""


def unseen_waits(ranks: list[Rank]) -> tuple[Intervals, Ints, Ints]:
    """Their times, ranks and numbers. The rank that ends one is among them, with no length."""
    pauses = defaultdict(list)
    unexplained = []
    for index, rank in enumerate(ranks):
        gaps = idle(rank)
        gaps = gaps[(gaps.length_s > SHORT_GAP_S) & (gaps.start_s > rank.gpu.start_s[0])]
        gaps = gaps[gaps.end_s <= rank.gpu.start_s[-1]]
        following = rank.gpu.name[np.searchsorted(rank.gpu.start_s, gaps.end_s)].tolist()
        quiet = gaps.length_s >= LONG_S
        if quiet.any():
            quiet &= _host_work(rank).seconds_within(gaps) < gaps.length_s / 2
        rows = zip(following, gaps.start_s.tolist(), gaps.end_s.tolist(), quiet, strict=True)
        for name, start_s, end_s, suspect in rows:
            pauses[rank.names[name]].append((start_s, end_s, index))
            if suspect:
                unexplained.append((rank.names[name], start_s, end_s, index))

    tables = {name: np.array(sorted(pauses[name])).T for name, *_ in unexplained}
    waiters = defaultdict(list)
    for name, start_s, end_s, index in unexplained:
        began_s, ended_s, whose = tables[name]
        length_s = end_s - start_s
        since_s = end_s - TOGETHER_PROMPT_SHARE * length_s
        near = np.arange(*np.searchsorted(began_s, [since_s, end_s]))
        apart = (ended_s[near] - end_s) / length_s
        prompt = (began_s[near] >= end_s - PROMPT_SHARE * length_s) & (apart > 0)
        together = np.abs(apart) <= TOGETHER_SHARE
        for at in np.flatnonzero(prompt | together)[-1:]:
            last = near[at]
            until_s = min(end_s, ended_s[last]) if together[at] else began_s[last]
            waiters[began_s[last], whose[last]].append((start_s, until_s, index))
    seats = []
    for number, ((_, releaser), own) in enumerate(waiters.items()):
        release_s = min(until_s for _, until_s, _ in own)
        seats += [(start_s, release_s, index, number) for start_s, _, index in own]
        seats.append((release_s, release_s, releaser, number))
    starts_s, ends_s, *numbers = np.reshape(seats, (-1, 4)).T
    return Intervals(starts_s, ends_s), numbers[0].astype(int), numbers[1].astype(int)


def _host_work(rank: Rank) -> Intervals:
    """A label says only where the host was, and a collective on the host is itself a wait."""
    host = rank.host
    waits = np.array([name.startswith(("c10d::", "gloo:")) for name in rank.names])[host.name]
    return host[(host.kind != Kind.LABEL) & (host.kind != Kind.STEP) & ~waits].union()
