"""An account's budget, shared out among the jobs that hold its GPUs."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core.arrays import Floats, Ints, ascending_set, ratio, sums_by
from ...core.causes import COMPUTE, NO_DATA, UNDERFED, UNUSED
from ...core.intervals import Intervals, overlaps
from ..grid.holdings import Holdings
from ..grid.interval_stats import batches
from .account import Account
from .underfed import underfed_share


@dataclass(frozen=True, eq=False)
class Stays:
    """Holdings of one job, time and cohort meet the same stalls, so they are looked up as one."""

    held: Holdings
    """Stay by stay."""
    stay_of: Ints
    first: Ints
    """Each stay's first row of `held`."""
    stay: Ints
    """With `piece` and `stalled`: each time in which a stay meets a piece of the ledger."""
    piece: Ints
    stalled: Intervals


def stays_of(account: Account) -> Stays:
    held, pieces = account.holdings, account.ledger.pieces
    keys = np.array([held.end_s, held.start_s, account.ledger.cohort_of[held.column], held.job])
    order = np.lexsort((held.column, *keys))
    opens = np.diff(keys[:, order], prepend=np.nan).any(axis=0)
    held, first = held[order], np.flatnonzero(opens)
    met = overlaps(held[first], account.ledger.cohort_of[held.column[first]], pieces, pieces.cohort)
    return Stays(held, np.cumsum(opens) - 1, first, *met)


def gpu_s_by_bucket(account: Account, stays: Stays) -> dict[str, Floats]:
    """Each job's GPU-seconds."""
    held, ledger, quiet = stays.held, account.ledger, account.ledger.silences
    cause, length_s = ledger.pieces.cause[stays.piece], stays.stalled.length_s
    seconds = {
        name: sums_by(stays.stay, length_s * (cause == code), len(stays.first))[stays.stay_of]
        for code, name in enumerate(ledger.causes)
    }
    row, _, silent = overlaps(held, held.column, quiet, quiet.column)
    covered_s = ledger.stalled_s(held.column[row], silent.start_s, silent.end_s)
    seconds[NO_DATA] = sums_by(row, silent.length_s - covered_s, len(held))
    seconds[UNUSED] = (held.length_s - sum(seconds.values())) * ledger.unused[held.column]
    work_s = held.length_s - sum(seconds.values())
    underfed_s = work_s * underfed_shares(account, stays)
    seconds[UNDERFED] = seconds.get(UNDERFED, 0) + underfed_s
    seconds = {COMPUTE: work_s - underfed_s, **seconds}
    boards = account.boards[held.column]
    return {name: sums_by(held.job, each * boards) for name, each in seconds.items()}


def gpu_s_by_culprit(account: Account, stays: Stays) -> dict[int, dict[str, float]]:
    """By job: the GPU-seconds that each culprit cost it."""
    stalls, stall = account.stalls, account.ledger.pieces.stall[stays.piece]
    named = np.append(pd.notna(stalls.culprit), False)[stall]
    stay, stall = stays.stay[named], stall[named]
    gpus = sums_by(stays.stay_of, account.boards[stays.held.column])
    cost_s = stays.stalled.length_s[named] * gpus[stay] * stalls.held_share[stall]
    jobs = stays.held.job[stays.first[stay]]
    blamed: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for job, culprit, gpu_s in zip(
        jobs.tolist(), stalls.culprit[stall], cost_s.tolist(), strict=True
    ):
        for name in (names := account.fleet.each_named(culprit)):
            blamed[job][name] += gpu_s / len(names)
    return {job: dict(own) for job, own in blamed.items()}


def jobs_on_each(account: Account) -> Ints:
    """How many jobs hold each GPU at some time."""
    held, devices = account.holdings, len(account.fleet)
    return np.bincount(ascending_set(held.job * devices + held.column) % devices, minlength=devices)


def underfed_shares(account: Account, stays: Stays) -> Floats:
    """The share of each holding's work that is Underfed: its GPU's, unless jobs share that."""
    held, ledger, grid = stays.held, account.ledger, account.grid
    share = np.nan_to_num(ratio(ledger.underfed_s, ledger.unstalled_s))[held.column]
    shared = (jobs_on_each(account)[held.column] > 1) & (share > 0)
    if not shared.any():
        return share
    matrix, scopes = underfed_share(grid), np.split(held.column, stays.first[1:])
    wanted, totals = np.logical_or.reduceat(shared, stays.first), np.zeros((2, len(held)))
    whole = np.arange(len(stays.first))
    for sign, stay, time in (1, whole, held[stays.first]), (-1, stays.stay, stays.stalled):
        time, stay = time[wanted[stay]], stay[wanted[stay]]
        for batch in batches(grid, time.start_s, time.end_s, stay, scopes):
            rows = stays.first[stay[batch.which], None] + np.arange(batch.columns.shape[1])
            for total, sums in zip(totals, batch.sums(matrix), strict=True):
                np.add.at(total, rows.ravel(), sign * sums.ravel().astype(float))
    return np.where(shared, np.nan_to_num(ratio(*totals)).clip(0, 1), share)
