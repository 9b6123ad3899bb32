"""What utilisation alone cannot show: a GPU that waits reads 100%, and seems a job of its own."""

from dataclasses import replace
from functools import partial

import numpy as np

from ....core.arrays import Bools, Floats
from ....core.causes import HOST_SIDE_STALL, WAITING_ON_A_RANK
from ....core.intervals import Intervals
from ....core.run import SILENT_PERIODS, Run
from ...grid.grid import Grid
from ...grid.holdings import Holdings
from ..evidence import Remark
from ..table import Stalls
from .frames import Doing
from .slots import Slots, slots_of

IDLE_PCT = 10
SHORTEST_S = 1.0
"""And two polls at least, as for any stall."""
SPINNING = Remark("The waiting GPUs read as busy, as they do in a collective.")


def with_unseen_waits(slots: Slots, grid: Grid, stalls: Stalls) -> Stalls:
    """Add the stretches in which some ranks' GPUs idle while every other rank waits."""
    if not slots.one_job or grid.metric != "gpu_util" or "power_w" in grid.signals:
        return stalls
    polls, period_s = grid.polls, grid.period_s or 0.0
    idle = polls.occupancy[:, slots.columns] < IDLE_PCT
    # Two looks at each poll, so that one stray sample does not cut a wait in two.
    before, after = (_waits(slots, polls.row_s + periods * period_s) for periods in (-0.5, 0.25))
    late = idle & ~(before & after)
    held = (idle | before | after).all(axis=1) & late.any(axis=1) & ~idle.all(axis=1)
    held &= np.diff(polls.row_s, append=polls.row_s[-1]) <= SILENT_PERIODS * period_s
    first, stop = np.flatnonzero(np.diff(held, prepend=False, append=False)).reshape(-1, 2).T
    found = Intervals(polls.row_s[first], polls.row_s[stop - 1] + period_s)
    kept = (stop - first > 1) & (found.length_s >= SHORTEST_S)

    # The idle GPU's own stall gives way to the whole job's. Any other stall stands.
    ours = np.array([np.isin(scope, slots.columns).any() for scope in stalls.scopes], bool)
    part = np.array([len(scope) < len(slots.columns) for scope in stalls.scopes], bool)
    yields = (ours & part)[stalls.scope] & (stalls.cause == HOST_SIDE_STALL)
    yields &= stalls.origin == "detected"
    kept &= ~_mostly_in(found, stalls[ours[stalls.scope] & ~yields])
    if not kept.any():
        return stalls
    gone = yields & _mostly_in(stalls, found[kept])
    stalls = replace(stalls, spans=stalls.spans[~np.append(gone, False)[stalls.spans.stall]])
    added = Stalls.of(
        "detected",
        [slots.columns],
        evidence=[(SPINNING,)] * kept.sum(),
        start_s=found.start_s[kept],
        end_s=found.end_s[kept],
        cause=WAITING_ON_A_RANK,
        scope=0,
        culprit=np.array([*map(partial(_culprit, slots, late), first[kept], stop[kept])], object),
        ongoing=stop[kept] == len(held),
    )
    return Stalls.stacked([stalls[~gone], added])


def with_ranks_together(run: Run, grid: Grid, holdings: Holdings) -> Holdings:
    """The jobs that counters saw at one time on the GPUs of one job's ranks are that job."""
    slots = slots_of(run.stacks, grid)
    if not slots or not slots.one_job:
        return holdings
    life = Intervals(slots.middle_s[:1], slots.middle_s[-1:])
    rows = np.flatnonzero(np.isin(holdings.column, slots.columns) & _mostly_in(holdings, life))
    rows = rows[np.argsort(holdings.start_s[rows])]
    launch, job = holdings[rows].union().holding(holdings.start_s[rows]), holdings.job.copy()
    for each in np.unique(launch):
        together = job[rows[launch == each]]
        job[np.isin(job, together)] = together.min()
    return replace(holdings, job=np.unique(job, return_inverse=True)[1])


def _waits(slots: Slots, time_s: Floats) -> Bools:
    """Moments × lanes."""
    row = np.floor((time_s - slots.first_s) / slots.slot_s).astype(int)
    doing = slots.doing[slots.stack[row.clip(0, len(slots.stack) - 1)]]
    sampled = (row >= 0) & (row < len(slots.stack))
    return (doing >= Doing.BACKWARD) & (doing <= Doing.COLLECTIVE) & sampled[:, None]


def _culprit(slots: Slots, late: Bools, first: int, stop: int) -> str | None:
    lanes = np.flatnonzero(late[first:stop].mean(axis=0) > 0.5)
    return slots.names[lanes[0]] if len(lanes) == 1 else None


def _mostly_in(these: Intervals, others: Intervals) -> Bools:
    return 2 * others.ordered().union().seconds_within(these) > these.length_s
