"""What evening out the ranks would gain, and so which kind of imbalance a job has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from ....core.arrays import Bools, Floats, Ints, ratio
from .effort import Pace
from .paces import all_equal, balanced, like_peers, middle, typical
from .replay import Replay

NOTABLE_SHARE = 0.03
"""Of the time. Evening out the healthy replicas of a production pipeline gains 0.3%."""
STEADY_SHARE = 0.7
"""Of the steps, in which a slow worker must be slow."""
FALSE_ALARM = 0.05
"""The most that the chance may be that steps which only vary make some rank look slow."""
SLOW_SHARE = 0.5
"""Of what all ranks at their typical pace would gain, which fixing the slow ones must."""
UNMARKED_STEPS = 4
"""The parts that a trace is cut into if it marks no steps."""
MOST_CELLS = 4_000_000
"""Seats × ranks that get a replay of their own: under a second's work."""
FEWEST_REPLAYS = 8


class SlowWorkers(NamedTuple):
    """`extra` is each one's own time beyond its peers', as a share of theirs."""

    ranks: Ints
    extra: Floats
    gain_s: float


class SlowStage(NamedTuple):
    stage: int
    ranks: Ints
    extra: float
    gain_s: float


@dataclass(frozen=True, eq=False)
class WhatIf:
    """Every change applies from `start_s` to `end_s` alone."""

    replay: Replay
    start_s: float
    end_s: float

    @property
    def duration_s(self) -> float:
        effort = self.replay.effort
        return max(min(self.end_s, effort.end_s) - max(self.start_s, effort.start_s), 0.0)

    @cached_property
    def slowdown(self) -> float | None:
        left_s = self.duration_s - self._gains_s["all"]
        return self.duration_s / left_s if left_s > 0 else None

    def saves_s(self, ranks: Sequence[int]) -> list[float]:
        """For each of these alone being fixed. In a huge trace, the later ones get NaN."""
        most = max(FEWEST_REPLAYS, MOST_CELLS // len(self.replay.met.seats))
        fixed = typical(self.replay.effort, of_all_stages=True)
        gains_s = self._gains([(fixed, [rank]) for rank in ranks[:most]])
        return gains_s + [np.nan] * len(ranks[most:])

    @cached_property
    def slow_workers(self) -> SlowWorkers | None:
        ranks, extra = self._steadily_slow
        gain_s = self._gains_s["slow"]
        decisive = gain_s >= SLOW_SHARE * self._gains_s["typical"] and self._notable(gain_s)
        return SlowWorkers(ranks, extra, gain_s) if len(ranks) and decisive else None

    @cached_property
    def slow_stage(self) -> SlowStage | None:
        effort, gains_s = self.replay.effort, self._gains_s
        # Uneven peers can hide a heavy stage, which then shows once they are even.
        gain_s = max(gains_s["stages"], gains_s["typical stages"] - gains_s["typical"])
        if not effort.stage.any() or not self._notable(gain_s):
            return None
        own_s = effort.totals_s(self._own_s)
        stages_s = np.array([middle(own_s[effort.stage == one]) for one in np.unique(effort.stage)])
        stage = int(stages_s.argmax())
        usual_s = np.median(np.delete(stages_s, stage))
        # A gain also comes from one light stage, or from waits for a rank that has no trace.
        if not stages_s[stage] > (1 + NOTABLE_SHARE) * usual_s > 0:
            return None
        extra = float(stages_s[stage] / usual_s - 1)
        return SlowStage(stage, np.flatnonzero(effort.stage == stage), extra, gain_s)

    @property
    def uneven_s(self) -> float | None:
        """The gain from making peers equally fast, where no slow worker explains it."""
        gain_s = self._gains_s["peers"]
        return gain_s if self._notable(gain_s) and not self.slow_workers else None

    def _notable(self, gain_s: float) -> bool:
        return gain_s > NOTABLE_SHARE * self.duration_s

    @cached_property
    def _gains_s(self) -> dict[str, float]:
        effort = self.replay.effort
        usual = typical(effort, of_all_stages=False)
        changes = {
            "all": (all_equal(effort), None),
            "peers": (like_peers(effort), None),
            "stages": (balanced(effort, effort.measured), None),
            "typical": (usual, None),
            "typical stages": (balanced(effort, usual), None),
            "slow": (usual, self._steadily_slow[0].tolist()),
        }
        return dict(zip(changes, self._gains(changes.values()), strict=True))

    def _gains(self, changes: Iterable[tuple[Pace, list[int] | None]]) -> list[float]:
        """Each change is a pace, and the ranks that take it if not all do."""
        paces = chain([self.replay.effort.measured], (self._mixed(*each) for each in changes))
        before_s, *after_s = (outcome.duration_s for outcome in self.replay.outcomes(paces))
        return [max(round(before_s - each_s, 9), 0.0) for each_s in after_s]

    def _mixed(self, pace: Pace, ranks: list[int] | None) -> Pace:
        effort = self.replay.effort
        share = self._inside * (1 if ranks is None else np.isin(effort.legs.rank, ranks))
        shares = share, share, share[effort.ready.leg]
        mixed = zip(effort.measured, pace, shares, strict=True)
        return Pace(*(old_s + (new_s - old_s) * part for old_s, new_s, part in mixed))

    @cached_property
    def _inside(self) -> Floats:
        """How much of each leg lies in the stretch. Peers' legs must change together."""
        effort = self.replay.effort
        legs = effort.legs
        within = (legs.start_s >= self.start_s) & (legs.end_s <= self.end_s)
        share = ratio(legs.clipped(self.start_s, self.end_s).length_s, legs.length_s)
        share = np.where(within, 1, np.nan_to_num(share))
        for rows in effort.peers:
            share[rows] = share[rows].mean(axis=0)
        return share

    @cached_property
    def _own_s(self) -> Floats:
        legs = self.replay.effort.legs
        return (legs.compute_s + legs.idle_s - legs.unpaired_s) * self._inside

    @cached_property
    def _steadily_slow(self) -> tuple[Ints, Floats]:
        """The ranks that are slower than their peers in most steps, the slowest first."""
        effort = self.replay.effort
        extra = np.zeros(len(effort.stage))
        for legs in effort.peers:
            calls = legs.shape[1] - 1
            steps = min(effort.steps or UNMARKED_STEPS, calls)
            opens = np.arange(steps) * calls // steps
            own_s = np.add.reduceat(self._own_s[legs], opens, axis=1)
            own_s = own_s[:, own_s.any(axis=0)]
            usual_s = middle(own_s)
            slow = (own_s > (1 + NOTABLE_SHARE) * usual_s).sum(axis=1) >= STEADY_SHARE * len(
                usual_s
            )
            if usual_s.any():
                slow &= _beyond_chance(own_s, len(effort.stage))
                extra[effort.legs.rank[legs[:, 0]]] = slow * (own_s.sum(axis=1) / usual_s.sum() - 1)
        ranks = np.argsort(-extra, kind="stable")
        ranks = ranks[(extra[ranks] > 0) & (extra[ranks] >= extra.max() / 2)]
        return ranks, extra[ranks]


def _beyond_chance(own_s: Floats, ranks_in_job: int) -> Bools:
    """For ranks × steps: whose lead is more than the scatter from step to step explains.

    It is a t-test on logarithms. One step shows no scatter, so it cannot tell a slow rank from a
    long batch or a pause.
    """
    ranks, steps = own_s.shape
    if not (freedom := (ranks - 1) * (steps - 1)):
        return np.zeros(ranks, bool)
    logs = np.log(own_s.clip(1e-9))
    logs -= logs.mean(axis=0)
    lead = logs.mean(axis=1)
    scatter = ((logs - lead[:, None]) ** 2).sum() + 1e-12
    t_squared = (lead - middle(lead)) ** 2 * steps * (ranks - 1) / ranks / (scatter / freedom)
    chance = (1 + t_squared / freedom) ** (-freedom / 2) / 2  # A bound on the tail.
    return np.asarray(chance * ranks_in_job < FALSE_ALARM)
