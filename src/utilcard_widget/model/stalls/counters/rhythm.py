"""Stops that are how a job works, rather than events in it. Their time is Underfed."""

import numpy as np

from ....core.arrays import Bools, Floats, Ints
from ...grid.runs import Runs
from . import thresholds as limit

_FEWEST_DIPS = 3


def brief(polls: Ints, pace_s: Floats | float, renewal: int) -> Bools:
    """One reading, or under a second."""
    return (polls < 1.5 * renewal) | (polls * pace_s < 0.95 * limit.SHORTEST_S)


def routine(
    stops: Runs, polls: Ints, owner: Ints, work_polls: Ints, period_s: float, renewal: int
) -> Bools:
    """`polls` are those of each stop that show no work.

    `owner` is ascending, and `work_polls` is how long each owner worked.
    """
    if len(stops) < _FEWEST_DIPS:
        return np.zeros(len(stops), bool)
    owners = len(work_polls)
    dip = polls < 1.5 * renewal
    dips = np.bincount(owner[dip], minlength=owners)
    short = np.bincount(owner, polls * (polls <= 3 * renewal), owners)
    rate = (short / (work_polls + short + 1)).clip(1e-9, 0.5)
    frequent = (dips >= _FEWEST_DIPS) & (rate >= limit.FREQUENT_DIPS)
    by_chance = polls < (frequent * renewal * np.log(limit.CHANCE) / np.log(rate))[owner]

    spell_polls = work_polls / (np.bincount(owner[~dip], minlength=owners) + 1)
    steady = spell_polls >= max(limit.SPELL_S / period_s, limit.SPELL_POLLS * renewal)
    share = np.where(steady, limit.SPELL_SHARE, limit.BURST_SHARE)
    many = np.flatnonzero(np.bincount(owner)[owner] >= limit.BURSTS)
    bursts = np.zeros(len(stops), bool)
    if len(many):
        bursts[many] = _bursts(polls[many], owner[many], work_polls, share)
    usual = by_chance | bursts
    return usual & ~_scheduled(stops, owner, usual & ~dip, owners, period_s)[owner]


def _bursts(polls: Ints, owner: Ints, work_polls: Ints, share: Floats) -> Bools:
    """Stops no longer than one that has many like it, which together fill `share` of the time."""
    lane = owner * (polls.max() * limit.BURST_RANGE + 1)
    order = np.argsort(lane + polls)
    lane, length, keys = lane[order], polls[order], (lane + polls)[order]
    first = keys.searchsorted(lane + -(-length // limit.BURST_RANGE))
    stop = keys.searchsorted(lane + length * limit.BURST_RANGE, "right")
    total = np.append(0, length.cumsum())
    like = total[stop] - total[first]
    common = (stop - first >= limit.BURSTS) & (like >= share[owner] * (like + work_polls[owner]))
    longest = np.zeros(len(work_polls), int)
    np.maximum.at(longest, owner[common], length[common])
    return polls <= longest[owner]


def _scheduled(stops: Runs, owner: Ints, chosen: Bools, owners: int, period_s: float) -> Bools:
    """The owners whose chosen stops keep an interval, with sustained work between, as saves do."""
    stops, owner = stops[chosen], owner[chosen]
    interval, same = np.diff(stops.start), owner[2:] == owner[:-2]
    kept = np.abs(np.diff(interval)) <= limit.ON_SCHEDULE * interval[1:]
    kept &= stops.gaps.length[1:] >= max(limit.SUSTAINED_S / period_s, 4)
    pairs, on_time = (np.bincount(owner[2:][m], minlength=owners) for m in (same, same & kept))
    return (2 * on_time >= pairs) & (on_time >= 3)
