"""GPUs whose clock is lower than that of their peers, and what that costs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats, Ints, golden_steps, highest, quantile, ratio, sums_by
from ...core.causes import COMPUTE
from ...core.run import THROTTLE_FLAG
from ..budget.account import Account
from ..budget.by_job import gpu_s_by_bucket, stays_of
from ..grid.device_stats import WORKED_PCT
from .finding import Finding, the_rest, worst

HEAT, POWER_BRAKE, HARDWARE_SLOWDOWN = 0x60, 0x80, 0x8
TROUBLE = HEAT | POWER_BRAKE | HARDWARE_SLOWDOWN | THROTTLE_FLAG
"""NVML's bits that mean trouble. The software power cap, 0x4, is normal under load."""
FEWEST_PEERS = 3
SLOW_CLOCK_SHARE = 0.9
"""Healthy H100s at their power cap clock within 6% of their peers' median."""
BUSY_SHARE = 0.75
"""Of the team's usual peak occupancy. A lighter load clocks differently, so it is no yardstick."""
PACE_PER_CLOCK = 1 / 3
"""Only part of a step waits on the SM clock: real H100 jobs with a GPU 15% down lost 5%."""
PINNED_SHARE = 0.9
"""Of its busy samples at one clock. A GPU that manages its own keeps one for under a fifth."""
HOT_C, HOTTER_C = 80, 8
"""Data-centre GPUs slow down from about 85 °C. Neighbours in a healthy node differ by 10 or so."""
SAMPLED_CELLS, SAMPLED_ROWS = 1 << 15, (24, 2048)

PINNED, HOT = "Pinned clock", "Heat"
SIGNS = {PINNED: "Its clock never moves, so it is pinned, not hot.", HOT: "It runs hot.", None: ""}


@dataclass(frozen=True, eq=False)
class _Members:
    """Each GPU of each job, with enough of the polls in which it is held for a quantile."""

    job: Ints
    team: Ints
    """Its job; or if that is too small, all such jobs that span the same polls."""
    column: Ints
    rows: Ints
    """Polls × members."""
    own: Bools
    """False where a member has fewer polls than that."""

    def read(self, account: Account, signal: str) -> Floats:
        if signal not in account.grid.signals:
            return np.full(self.rows.shape, np.nan)
        return np.where(self.own, account.grid.signals[signal][self.rows, self.column], np.nan)

    def of_team(
        self, values: Floats, among: Bools, statistic: Literal["median", "min"] = "median"
    ) -> Floats:
        """For each member, this statistic of those of its team that are `among` them."""
        known = pd.Series(np.where(among, values, np.nan))
        return known.groupby(self.team).transform(statistic).to_numpy()


def slow_gpus(account: Account) -> Iterator[Finding]:
    """An earlier or later job is no yardstick: other work clocks differently."""
    if "sm_clock_mhz" not in account.grid.signals or not (members := _members(account)):
        return
    occupancy_pct = members.read(account, account.grid.metric)
    peak_pct = highest(occupancy_pct, axis=0)
    busy = occupancy_pct >= BUSY_SHARE * members.of_team(peak_pct, peak_pct >= WORKED_PCT)
    clocks_mhz = members.read(account, "sm_clock_mhz")
    clocks_mhz[~(busy & (clocks_mhz > 0))] = np.nan
    mhz = quantile(clocks_mhz, busy, 0.25).astype(float)  # Heat takes a while to slow a GPU down.
    peers = (busy.sum(axis=0) >= np.maximum(3, members.own.sum(axis=0) // 10)) & (mhz > 0)
    if not (mhz[peers] < SLOW_CLOCK_SHARE * highest(mhz[peers])).any():
        return
    peers = _alike(account, members, peers)
    usual_mhz = members.of_team(mhz, peers)
    slow = peers & (mhz < SLOW_CLOCK_SHARE * usual_mhz)
    if not slow.any():
        return
    gaps = np.maximum(1 - clocks_mhz / members.of_team(mhz, peers & ~slow, "min"), 0)
    slowing = PACE_PER_CLOCK * ratio(np.nansum(gaps, axis=0), np.isfinite(gaps).sum(axis=0))
    compute_s = gpu_s_by_bucket(account, stays_of(account))[COMPUTE] / account.boards.sum()
    # A job goes at the pace of its slowest GPU, so only that one is charged.
    slowest = pd.Series(np.where(slow, mhz, np.nan)).groupby(members.job).rank("first") == 1
    cost_s = np.where(slowest, slowing * compute_s[members.job], 0)
    percent = 100 * (1 - mhz / usual_mhz)

    ailing = np.isin(np.arange(len(account.fleet)), members.column[slow])
    lowest_pct = np.zeros(len(ailing))
    np.maximum.at(lowest_pct, members.column[slow], percent[slow])
    for place, column in enumerate(worst(lowest_pct, ailing)):
        own = slow & (members.column == column)
        at = worst(percent, own)[0]
        reason = _reason(account, members, at, clocks_mhz[:, at], peers)
        name = account.fleet.names[column]
        sentences = [
            f"{name} {'works' if reason == PINNED else 'often works'} at {mhz[at]:,.0f} MHz, "
            f"{percent[at]:.0f}% below its peers' {usual_mhz[at]:,.0f} MHz.",
            SIGNS[reason],
            f"By estimate, that slows its job by {slowing[at]:.0%}."
            * bool(cost_s[at] and slowing[at] >= 0.01),
        ]
        sentence = " ".join(filter(None, sentences)) + the_rest(place, ailing)
        yield Finding("slow", sentence, name, reason, ailing.sum(), cost_s[own].sum(), percent[at])


def _members(account: Account) -> _Members | None:
    """Of the teams that have enough GPUs to compare."""
    held, devices = account.holdings, len(account.fleet)
    pairs, pair = np.unique(held.job * devices + held.column, return_inverse=True)
    start_s, end_s = np.full(len(pairs), np.inf), np.zeros(len(pairs))
    np.minimum.at(start_s, pair, held.start_s)
    np.maximum.at(end_s, pair, held.end_s)
    job, column = np.divmod(pairs, devices)
    first, stop = account.grid.rows_between(start_s, end_s)
    small = np.bincount(job)[job] < FEWEST_PEERS
    team = pd.factorize(np.where(small, -1 - first * (len(account.grid.row_s) + 1) - stop, job))[0]
    if not (kept := (np.bincount(team)[team] >= FEWEST_PEERS) & (stop > first)).any():
        return None
    polls = (stop - first)[kept]
    wanted = min(np.clip(SAMPLED_CELLS // len(polls), *SAMPLED_ROWS), polls.max())
    spread = (golden_steps(wanted)[:, None] * polls).astype(int)
    nth = np.where(polls > wanted, spread, np.arange(wanted)[:, None])
    return _Members(job[kept], team[kept], column[kept], first[kept] + nth % polls, nth < polls)


def _alike(account: Account, members: _Members, peers: Bools) -> Bools:
    """Other models clock differently, and so does other work. Peers share the usual memory."""
    peak_gb = highest(members.read(account, "memory_gb"), axis=0)
    for memory_gb, spread in (account.stats.ceiling_gb[members.column], 0.02), (peak_gb, 0.25):
        usual_gb = members.of_team(memory_gb, peers)
        peers = peers & ~(np.abs(memory_gb - usual_gb) > spread * usual_gb)
    return peers & (sums_by(members.team, peers.astype(float))[members.team] >= FEWEST_PEERS)


def _reason(
    account: Account, members: _Members, at: int, clocks_mhz: Floats, peers: Bools
) -> str | None:
    busy = clocks_mhz > 0
    peak_c = highest(members.read(account, "temperature_c")[busy], axis=0)
    if peak_c[at] >= HOT_C and peak_c[at] >= members.of_team(peak_c, peers)[at] + HOTTER_C:
        return HOT
    masks = np.fmax(members.read(account, "throttle")[busy, at], 0).astype(np.int64)
    if (masks & TROUBLE).any():
        return HOT if (masks & HEAT).any() else None
    steady = (clocks_mhz[busy] == np.median(clocks_mhz[busy])).mean() >= PINNED_SHARE
    return PINNED if steady else None
