"""How many GPUs an account stands for, and sums over their seconds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.arrays import dot, ratio, sums_by
from ...core.causes import AFTER_THE_JOB, COMPUTE, NO_DATA, NO_JOB, UNUSED
from ..grid.device_stats import HELD_GB, IDLE_PCT
from .account import Account
from .energy import sums_by_cause
from .steps import Progress
from .workload import Workload


def gpus(account: Account) -> float:
    """The GPUs in the log. A MIG slice is a part of one."""
    return round(float(account.boards.sum()), 9)


def share_in_use(account: Account) -> float:
    return 1 - dot(account.ledger.weight, account.ledger.unused)


def job_size(account: Account, workload: Workload | None = None) -> float:
    """The GPUs that share each step, in the log or not."""
    workload = workload or account.workload
    stated = workload and workload.devices
    traced = account.run.trace and account.run.trace.world_size
    return float(stated or traced or round(gpus(account) * share_in_use(account), 9))


def discarded_s(account: Account, steps: Progress | None) -> float:
    """The part of Compute that went into those of these steps that do not survive."""
    worked_s = steps.discarded_s if steps else 0.0
    return min(worked_s * share_in_use(account), account.seconds[COMPUTE])


@dataclass(frozen=True)
class Occupation:
    """The time in which GPUs hold a job, as a mean over the devices like the budget."""

    occupied_s: float
    stalled_s: float
    """The part of it that is charged to stalls."""
    unseen_s: float
    """The part of it with no samples, in which steps went on finishing."""


def occupation(account: Account) -> Occupation | None:
    grid, samples = account.grid, account.stats.samples
    if not account.duration_s or not samples.any() or grid.boards.max() > 1:
        return None
    if account.run.trace:  # A traced process holds its GPU throughout.
        return Occupation(account.duration_s, account.idle_s or 0.0, 0.0)
    seconds, ledger = account.seconds, account.ledger
    occupied_s = dot(ledger.reporting_s, ledger.weight)
    stalled_s = occupied_s - seconds[COMPUTE] - seconds.get(UNUSED, 0)
    # Only its memory tells a starved GPU from an empty one. Without that, the stalls' causes do.
    blind = np.isnan(account.stats.peak_memory_gb) & ~ledger.unused
    vacant = grid.occupancy <= np.select([ledger.unused, blind], [100, -1], IDLE_PCT)
    if "memory_gb" in grid.signals and vacant.any():
        vacant &= ~(grid.signals["memory_gb"] >= HELD_GB)
    if vacant.any():
        sample_s = np.nan_to_num(ratio(ledger.reporting_s, samples)) * ledger.weight
        occupied_s -= dot(vacant.sum(axis=0, dtype=np.int32), sample_s)
        stalled_s -= float(np.nansum(sums_by_cause(grid, ledger, vacant, sample_s)))
    if blind.any():
        gone = ledger.pieces[np.isin(ledger.causes, [NO_JOB, AFTER_THE_JOB])[ledger.pieces.cause]]
        gone_s = dot(gone.length_s, sums_by(ledger.cohort_of, ledger.weight * blind)[gone.cohort])
        occupied_s, stalled_s = occupied_s - gone_s, stalled_s - gone_s
    unseen_s = _stepping_unseen_s(account) if NO_DATA in seconds else 0.0
    occupied_s = max(round(occupied_s, 9), 0.0)
    return Occupation(occupied_s + unseen_s, min(max(stalled_s, 0.0), occupied_s), unseen_s)


def _stepping_unseen_s(account: Account) -> float:
    """A gap in the log is not a gap in the job: its steps count, so their GPU time must too."""
    ledger, quiet, steps = account.ledger, account.ledger.silences, account.progress
    if steps is None or not steps.finished[-1]:
        return 0.0
    pace_s = np.nanmedian(ratio(np.diff(steps.worked_s), np.diff(steps.finished)))
    began, ended = np.interp([quiet.start_s, quiet.end_s], steps.time_s, steps.finished)
    stalled_s = ledger.stalled_s(quiet.column, quiet.start_s, quiet.end_s)
    unseen_s = np.minimum(quiet.length_s - stalled_s, (ended - began) * pace_s)
    # A device that is silent to the log's end, or from its start, may have been out of the job.
    gap = (quiet.start_s > 0) & (quiet.end_s < ledger.duration_s) | (account.offset_s is not None)
    return dot(unseen_s * gap, (ledger.weight * ~ledger.unused)[quiet.column])
