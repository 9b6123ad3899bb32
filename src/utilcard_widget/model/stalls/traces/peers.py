"""What one rank spent its own time on, against its peers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....core.arrays import Floats
from ....core.causes import COMPUTE, NO_DATA
from ....core.trace import UNPAIRED, Rank
from .evidence import Activity, Stint
from .gaps import Causes, Stretches

MINOR_SHARE = 0.05
"""Of the largest difference."""


@dataclass(frozen=True, eq=False)
class Timesheets:
    ranks: list[Rank]
    stretches: list[Stretches]
    causes: Causes

    def against(self, own: Stint, peers: Sequence[Stint]) -> tuple[Activity, ...]:
        """What it spent longer on than they did, the most first."""
        own_s = self._spent_s(own)
        peers_s = np.median([self._spent_s(peer) for peer in peers], axis=0)
        extra_s = own_s - peers_s
        names = [*self.causes.codes, COMPUTE, NO_DATA]
        return tuple(
            Activity(names[at], names[at] in self.causes.labels, own_s[at], peers_s[at])
            for at in np.argsort(-extra_s, kind="stable").tolist()
            if extra_s[at] > max(MINOR_SHARE * extra_s.max(), 1e-9)
        )

    def _spent_s(self, stint: Stint) -> Floats:
        """By cause, without its meetings; then on compute, and before its trace began."""
        index, start_s, end_s = stint
        rank, lost = self.ranks[index], self.stretches[index]
        rows = np.arange(lost.end_s.searchsorted(start_s), lost.start_s.searchsorted(end_s))
        own = lost[rows[lost.meeting[rows] == UNPAIRED]].clipped(start_s, end_s)
        return np.append(
            np.bincount(own.cause, own.length_s, len(self.causes.codes)),
            [
                np.ptp(rank.compute.seconds_before(np.array([start_s, end_s]))),
                np.clip(rank.span_s[0], start_s, end_s) - start_s,
            ],
        )
