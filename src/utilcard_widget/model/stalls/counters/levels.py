"""What a GPU reads while a process holds it, and so what it reads when it does not work."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from ....core.arrays import Bools, Floats, Ints, divided, golden_steps, highest, quantile
from ...grid.device_stats import HELD_GB
from ...grid.grid import Grid
from ...grid.runs import Runs, alike
from . import thresholds as limit

_SAMPLE_CELLS = 1 << 15
_SAMPLE_ROWS = (7, 511)
_BLOCK_ROWS = 16


@dataclass(frozen=True, eq=False)
class Levels:
    """One value for each stretch in which a GPU is held. What is unknown is NaN."""

    util_pct: Floats
    """The usual utilisation at work, or the SM reading where there is no other."""
    high_util_pct: Floats
    sm_pct: Floats
    top_sm_pct: Floats
    memory_gb: Floats
    working_w: Floats
    top_w: Floats
    """Not a share of the samples: a hang that goes on must never come to look like work."""
    idle_w: Floats

    def merged(self, firsts: Ints) -> Levels:
        """The highest of each group, given where each begins."""
        if len(firsts) == len(self.util_pct):
            return self
        return Levels(*(np.fmax.reduceat(getattr(self, f.name), firsts) for f in fields(self)))

    def waiting_w(self, share: float) -> Floats:
        return self.idle_w + share * (self.top_w - self.idle_w)


def util_name(grid: Grid) -> str:
    return "gpu_util" if "gpu_util" in grid.signals else grid.metric


def levels(grid: Grid, held: Runs, board_w: Floats) -> Levels:
    """`board_w` is each column's power limit."""
    column, first = divided(held.start, len(grid.row_s) + 1)
    wanted = max(min(_SAMPLE_CELLS // len(held), _SAMPLE_ROWS[1]), _SAMPLE_ROWS[0])
    spread = golden_steps(wanted)
    if wanted >= len(grid.row_s):
        spread = (np.arange(len(grid.row_s)) + 0.5) / len(grid.row_s)
    rows = first + (spread[:, None] * held.length).astype(int)
    unknown = np.full(len(held), np.nan)

    def sample(name: str) -> Floats:
        return grid.signals[name][rows, column]

    util = sample(util_name(grid))
    working = util >= limit.NO_WORK_PCT[util_name(grid)]
    memory_gb = working_w = top_w = idle_w = sm_pct = top_sm_pct = unknown
    if "memory_gb" in grid.signals:
        memory_gb = quantile(sample("memory_gb"), working | ~working.any(axis=0))
    if "power_w" in grid.signals:
        power_w = sample("power_w")
        top_w = _top(grid.signals["power_w"], power_w, column, first, held.length)
        resting_w = quantile(power_w, ~working)
        pinned = quantile(util, working) >= limit.PINNED_PCT
        top_w = _unless_hung(top_w, resting_w, memory_gb, pinned, working, board_w[column])
        idle_w = _idle_share(resting_w, top_w, np.asarray(working.any(axis=0))) * top_w
        waiting_w = idle_w + limit.WAITING_SHARE * (top_w - idle_w)
        working &= ~((util >= limit.BUSY_PCT) & (power_w < waiting_w))
        working_w = quantile(power_w, working)
    util_pct, high_util_pct = quantile(util, working, [[0.5], [0.9]])
    if grid.metric != "gpu_util":
        sm = sample(grid.metric)
        sm_pct = quantile(sm, working)
        top_sm_pct = _top(grid.occupancy, sm, column, first, held.length)
    return Levels(util_pct, high_util_pct, sm_pct, top_sm_pct, memory_gb, working_w, top_w, idle_w)


def renewal_polls(grid: Grid) -> int:
    """For how many polls each reading is repeated, by an exporter that is asked too often."""
    step = len(grid.fleet) // 16 + 1
    util = grid.signals[util_name(grid)][:2048, ::step].T
    changes = util[:, 1:] != util[:, :-1]
    if "power_w" in grid.signals:
        power_w = grid.signals["power_w"][:2048, ::step].T
        changes |= power_w[:, 1:] != power_w[:, :-1]
    at_work = (util >= limit.WORK_PCT) & (util < 100)
    gaps = np.diff(np.flatnonzero(changes & at_work[:, 1:] & at_work[:, :-1]))
    polls = int(np.sort(gaps)[len(gaps) // 10]) if len(gaps) >= 20 else 1
    # A reading that merely seldom changes does so after any number of polls.
    regular = 3 * np.count_nonzero(np.abs(gaps - polls) <= polls // 4) >= len(gaps)
    return polls if regular and polls * (grid.period_s or 0) <= limit.RENEWAL_S else 1


def _top(matrix: Floats, sample: Floats, column: Ints, first: Ints, length: Ints) -> Floats:
    """The highest mean of a block of rows, or the sample's runner-up: one glitch sets neither."""
    runner_up = np.sort(np.fmax(sample, 0), axis=0)[-min(2, len(sample))]
    blocks = len(matrix) // _BLOCK_ROWS
    means = np.full((matrix.shape[1], blocks + 2), np.nan)
    whole = matrix[: blocks * _BLOCK_ROWS].reshape(blocks, _BLOCK_ROWS, matrix.shape[1])
    means[:, :blocks] = np.einsum("ijk->ik", whole).T / _BLOCK_ROWS  # Four times `sum` on 8 GPUs.
    inside = np.array([-(-first // _BLOCK_ROWS), (first + length) // _BLOCK_ROWS])
    best = np.fmax.reduceat(means.ravel(), (inside + column * (blocks + 2)).T.ravel())[::2]
    top = np.fmax(runner_up, np.where(inside[0] < inside[1], best, np.nan))
    return np.where(top > 0, top, np.nan)


def _unless_hung(
    top_w: Floats,
    resting_w: Floats,
    memory_gb: Floats,
    pinned: Bools,
    working: Bools,
    board_w: Floats,
) -> Floats:
    """A GPU that has only ever spun shows no top. Its board does, or a rank that sits idle."""
    hung = top_w < limit.HUNG_BOARD_SHARE * board_w
    idle = ~working.any(axis=0) & (memory_gb >= HELD_GB)
    if idle.any():
        idle_w = highest(resting_w[idle])
        peers = pinned & alike(memory_gb, float(np.median(memory_gb[idle])), limit.ALIKE)
        hung |= peers & (top_w < limit.HUNG_POWER_RATIO * idle_w) & (peers.sum() >= idle.sum())
    return np.where(hung & pinned, top_w / limit.IDLE_POWER_SHARES[1], top_w)


def _idle_share(resting_w: Floats, top_w: Floats, works: Bools) -> Floats:
    """The ranks that wait may never be seen idle, so they borrow from those that were."""
    least, assumed, most = limit.IDLE_POWER_SHARES
    share = resting_w / top_w
    seen = works & (share > 0)
    usual = np.sort(share[seen])[seen.sum() // 2] if seen.any() else assumed
    return np.where(seen, share, usual).clip(least, most)
