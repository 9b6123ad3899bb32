"""Each held GPU's stops, and how far they match another's."""

import numpy as np

from ....core.arrays import Bools, Ints, divided, ranges
from ...grid.grid import Grid
from ...grid.runs import Runs, alike, nearest, ranked
from . import thresholds as limit
from .rhythm import brief, routine
from .states import States
from .tenancy import Tenancy, launch_slack

_MOST_STOPS = 32


class Stops:
    """Arguments named `one` and `other` are pairs of places in `Tenancy.held`."""

    def __init__(self, grid: Grid, gpus: Tenancy, states: States) -> None:
        self.grid, self.held, self.memory_gb = grid, gpus.held, gpus.levels.memory_gb
        self._stride, self._period_s = len(grid.row_s) + 1, grid.period_s or 1.0
        held, stopped = gpus.held, states.stopped
        self.column, self.first = divided(held.start, self._stride)
        self.host = grid.fleet.group_of[self.column]
        self.spin_polls = states.spinning.count(held)
        self.work_polls = held.length - stopped.count(held) - gpus.silent.count(held)

        # Twins stop at the very same polls. In a large job most are twins, and one speaks for all.
        gone = gpus.silent[gpus.silent.length > limit.LOST_POLLS]
        whole = stopped.bridged(gpus.silent, limit.LOST_POLLS)  # A lost sample parts no twins.
        tag = self._tag(whole) + 3 * self._tag(gone) + 5 * self._tag(held)
        _, firsts, kind = np.unique(tag, return_index=True, return_inverse=True)
        self.twin, delegates = firsts[kind], held[np.sort(firsts)]
        stopped &= delegates

        # A silence may hide a stop, and a short burst does not end one.
        stops = stopped | (gone & delegates)
        bursts = stops.gaps.length - gpus.silent.count(stops.gaps)
        self._all = stops = stops.joined(
            (bursts <= limit.WAVER_POLLS) & (np.diff(held.index(stops.start)) == 0)
        )
        owner, polls = held.index(stops.start), stopped.count(stops)
        usual = routine(stops, polls, owner, self.work_polls, self._period_s, states.renewal)
        self._restless = np.bincount(owner[usual], minlength=len(held)) > 0

        # The stops that tell of a GPU's own timing. A long job's are thinned out.
        lasting = stopped[~brief(stopped.length, self._period_s, states.renewal)]
        own = np.flatnonzero(~usual & (lasting.count(stops) > 0))
        every = np.bincount(owner[own], minlength=len(held)) // _MOST_STOPS + 1
        self._own = own = own[np.arange(len(own)) % every[owner[own]] == 0]
        self._many = np.bincount(owner[own], minlength=len(held))
        # Frequent stops get less slack, or unrelated GPUs would match by chance.
        work = np.concatenate([[self._stride], stops.gaps.length, [self._stride]])
        self._room = np.maximum(np.maximum(np.minimum(work[:-1], work[1:]), stops.length) // 4, 1)
        longest, own = np.zeros(len(held), int), own[stops.length[own].argsort()]
        longest[owner[own]] = stops.start[own] % self._stride
        self.longest_row = longest[self.twin]

    def compare(self, one: Ints, other: Ints) -> tuple[Ints, Ints, Ints]:
        """Of the stops of `one` while `other` is held: how many it shares, and how many it misses.

        A launch or an end counts only if missed. Last comes by how many polls `other` is late.
        """
        elsewhere, stops = self.host[one] != self.host[other], self._all
        one, other = self.twin[one], self.twin[other]
        many = self._many[one]
        at = self._own[ranges((self._many.cumsum() - self._many)[one], many)]
        pair = np.arange(len(one)).repeat(many)
        one, other, elsewhere, mine = one[pair], other[pair], elsewhere[pair], stops[at]
        across = (self.column[other] - self.column[one]) * self._stride
        start, stop, theirs = mine.start + across, mine.stop + across, self.held[other]
        slack = np.minimum(max(round(limit.SLACK_S / self._period_s), 1), self._room[at])
        late = self._late(start, stop)
        ahead = np.zeros(len(many), int)
        if len(far := np.flatnonzero(elsewhere)):
            ahead = self._clocks(pair[far], len(many), Runs(start, stop)[far], slack[far])
            moved = np.flatnonzero(ahead[pair])
            start, stop = start + ahead[pair], stop + ahead[pair]
            late[:, moved] = self._late(start[moved], stop[moved])
        # Real ranks break a stop with bursts of their own, so one edge in common will do.
        matches = (np.abs(late).min(axis=0) <= slack) | self._restless[one]
        near = np.flatnonzero(matches)  # Between unrelated GPUs, few are.
        covered = stops.count(Runs(start - slack, stop + slack)[near]) / mine.length[near]
        by_chance = np.minimum(1 - self.work_polls / self.held.length, 0.8)[other[near]]
        matches[near] = 2 * covered >= 1 + by_chance
        counts = (2 * theirs.start <= start + stop) & (start + stop < 2 * theirs.stop)
        inner = (mine.start > self.held.start[one]) & (mine.stop < self.held.stop[one])
        shared = counts & matches & inner
        hits = np.bincount(pair[shared], minlength=len(many))
        misses = np.bincount(pair[counts & ~matches], minlength=len(many))
        lag, middle = np.zeros((3, len(many)), int), (hits.cumsum() - (hits + 1) // 2)[hits > 0]
        late = (late + ahead[pair])[:, shared]
        lag[:2, hits > 0] = [ranked(pair[shared], edge, middle) for edge in late]
        return hits, misses, np.sort(lag, axis=0)[1]  # As much as both starts and ends agree on.

    def _late(self, start: Ints, stop: Ints) -> Ints:
        """How far it is from each start to the nearest, and from each end to the nearest."""
        return np.array([nearest(self._all.start, start), nearest(self._all.stop, stop)])

    def _clocks(self, pair: Ints, pairs: int, stops: Runs, slack: Ints) -> Ints:
        """For each pair on two hosts, the skew that brings most edges into line, or else 0."""
        late = self._late(stops.start, stops.stop)
        most = int(limit.SKEW_S / self._period_s)
        keys = (pair * (2 * most + 1) + most + late)[np.abs(late) <= most]
        keys, votes = np.unique(keys, return_counts=True)
        whose, offset = divided(keys, 2 * most + 1)
        ahead, order = np.zeros(pairs, int), np.lexsort((-np.abs(offset - most), votes))
        ahead[whose[order]] = offset[order] - most  # The commonest comes last, and stays.
        at = np.flatnonzero(ahead[pair])
        moved = self._late(stops.start[at] + ahead[pair[at]], stops.stop[at] + ahead[pair[at]])
        # A slow log's edges must meet exactly, or some skew would fit unrelated jobs.
        slack = np.minimum(slack[at], int(limit.SLACK_S / self._period_s))
        before, after = (
            np.bincount(pair[at], (np.abs(each) <= slack).sum(axis=0), pairs)
            for each in (late[:, at], moved)
        )
        return ahead * ((after > before) & (after > np.bincount(pair, minlength=pairs)))

    def coextensive(self, one: Ints, other: Ints) -> Bools:
        length, apart = self.held.length, self.first[one] - self.first[other]
        apart = np.maximum(np.abs(apart), np.abs(apart + length[one] - length[other]))
        return np.asarray(apart <= launch_slack(self.grid, length[one]))

    def look_alike(self, one: Ints, other: Ints) -> Bools:
        same_memory = alike(self.memory_gb[one], self.memory_gb[other], limit.ALIKE)
        return same_memory & self.coextensive(one, other)

    def neighbours(self, *columns: int) -> Ints:
        """Each holding, paired with those that are held midway through it, so many columns away."""
        middle = self.held.start + self.held.length // 2
        cell = (middle + np.array(columns)[:, None] * self._stride).ravel()
        there = np.flatnonzero(self.held.holds(cell))
        return np.array([there % len(middle), self.held.index(cell[there])])

    def _tag(self, runs: Runs) -> Ints:
        """For each holding, a hash of the rows of its runs."""
        mixed = (runs.start % self._stride * 2_654_435_761 + runs.length * 40_503 + 1) ** 3
        total = np.append(0, (mixed ^ (mixed >> 29)).cumsum())
        first, stop = runs.start.searchsorted([self.held.start, self.held.stop])
        return np.asarray(total[stop] - total[first])
