"""GPUs that stop and start together, found without comparing all pairs of a large fleet."""

from collections.abc import Callable

import numpy as np

from ....core.arrays import Ints
from ...grid.runs import alike, ranked
from ..table import Stalls
from . import thresholds as limit
from .declared import covered
from .stops import Stops
from .timeline import Timeline

_HOST_GPUS = 8


def in_step(stops: Stops) -> Ints:
    """For each holding, one of those that it is linked to, by however long a chain."""
    everyone, works = np.arange(len(stops.held)), stops.work_polls > 0
    order = np.lexsort((stops.memory_gb, stops.twin))
    memory_gb = stops.memory_gb[order]
    leader: Ints = np.empty_like(order)
    same = (np.diff(stops.twin[order]) == 0) & alike(memory_gb[1:], memory_gb[:-1], limit.ALIKE)
    leader[order] = order[np.maximum.accumulate(everyone * np.append(True, ~same))]

    def linked(one: Ints, other: Ints, least: Ints | int = 0) -> Ints:
        apart = leader[one] != leader[other]
        one, other, least = one[apart], other[apart], np.broadcast_to(least, len(apart))[apart]
        both_ways = stops.compare(np.append(one, other), np.append(other, one))
        hits, misses, _ = np.reshape(both_ways, (3, 2, -1)).sum(axis=1)
        # With no stop to go by, a launch in common or a like footprint must do.
        launched = stops.coextensive(one, other) & (stops.first[one] > limit.LOST_POLLS)
        quiet = (launched | stops.look_alike(one, other)) & (works[one] == works[other])
        share = np.where(quiet & (hits >= 2 * limit.UNLIKELY_STOPS), *limit.IN_STEP)
        agree = (hits >= share * (hits + misses)) & (hits >= 2 * least)
        return united(leader, *np.array([one, other])[:, agree & ((hits > 0) | quiet)])

    if (leader != leader[0]).any():
        leader = linked(*stops.neighbours(1))
    if (leader != leader[0]).any():
        pairs = stops.neighbours(*range(2, _HOST_GPUS))
        leader = linked(*pairs[:, np.equal(*stops.host[pairs])])
        # A job's hosts can be anywhere in the fleet, but they share their longest stop.
        leaders = np.flatnonzero(leader == everyone)
        leaders = leaders[np.lexsort((stops.memory_gb[leaders], stops.longest_row[leaders]))]
        one, other = np.hstack([[leaders[:-step], leaders[step:]] for step in (1, 2, 3)])
        lone = np.bincount(leader, minlength=len(leader)) == 1
        leader = linked(one, other, limit.UNLIKELY_STOPS * (lone[one] | lone[other]))
    return leader


def with_late_ranks(
    team: Ints, stops: Stops, draft: Callable[[], Timeline], declared: Stalls
) -> Ints:
    """A rank that is often the late one seldom stops, so it is not in step with its own job."""
    size = np.bincount(team)[team]
    one, peer = pairs = stops.neighbours(-1, 1)
    one, peer = pairs = pairs[:, (team[one] != team[peer]) & (size[one] <= size[peer])]
    pairs = pairs[:, (size[peer] > 1) | (stops.spin_polls[peer] > 0)]
    one, peer = pairs[:, stops.look_alike(*pairs) & np.greater(*stops.work_polls[pairs])]
    if not len(one):
        return team
    line = draft()
    hits, misses, _ = stops.compare(one, peer)
    theirs, skipped = line.lanes[team[peer]], stops.work_polls[one] - stops.work_polls[peer]
    same_host = stops.host[one] == stops.host[peer]

    # Peers that all spin are waiting for someone, and two lone GPUs may each await the other.
    lone_spins = stops.spin_polls[peer] * (size[peer] == 1)
    awaited = 2 * ((line.stalled - line.some_idle).count(theirs) + lone_spins) > skipped
    spins = stops.spin_polls > line.states.idle.count(stops.held)
    in_turn = same_host & (size[peer] == 1) & spins[one] & spins[peer]
    as_one = (line.stalled & covered(line, declared)[0]).count(theirs) >= limit.FOLLOWS * skipped
    # Peers that idle again and again while this GPU never does are more likely another job.
    once = (stops.compare(peer, one)[1] == 1) & (line.waits.count(theirs) == 0)
    once &= ~line.stalled.holds(theirs.start) & ~line.stalled.holds(theirs.stop - 1)
    guest = same_host & (size[one] == 1) & (size[peer] > 2)
    guest &= once | (hits > 0) | (stops.first[one] > limit.LOST_POLLS)
    follows = hits >= limit.FOLLOWS * (hits + misses)
    joins = np.flatnonzero((awaited | as_one | guest) & follows | in_turn)
    # Each joins one team, or it would make two jobs one.
    joins = joins[np.lexsort((-hits[joins], ~same_host[joins]))]
    joins = joins[np.unique(team[one[joins]], return_index=True)[1]]
    return united(team, one[joins], peer[joins])


def skews(stops: Stops, team: Ints) -> Ints:
    """A host whose clock is off shows its team's stops, all early or all late."""
    clocks = team * (stops.host[-1] + 1) + stops.host
    _, delegate, clock = np.unique(clocks, return_index=True, return_inverse=True)
    team = team[delegate]
    hosts = np.bincount(team)
    if hosts.max() == 1:
        return np.zeros_like(clock)
    first = hosts.cumsum() - hosts
    hits, _, lag = stops.compare(delegate[first[team]], delegate)
    # One stop in common may be chance, unless it is close.
    furthest_s = np.where(hits > 1, limit.SKEW_S, min(limit.SKEW_S, limit.SLACK_S))
    lag[(np.abs(lag) - 1) * (stops.grid.period_s or 0) >= furthest_s] = 0
    return np.asarray(lag - ranked(team, lag, first + (hosts - 1) // 2)[team])[clock]


def united(leader: Ints, one: Ints, other: Ints) -> Ints:
    """With the groups of each pair made one."""
    root, one, other = np.arange(len(leader)), leader[one], leader[other]
    while (root[one] != root[other]).any():
        np.minimum.at(root, np.maximum(root[one], root[other]), np.minimum(root[one], root[other]))
        while (root[root] != root).any():
            root = root[root]
    return root[leader]
