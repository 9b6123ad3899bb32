"""One job's part of an account, where its rows alone would tell another story.

An inferred job's limits and stalls rest on what the GPUs did before, after and beside it. So do the
period of a job with one sample, and the price of one whose GPUs went to another meanwhile.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ...core.arrays import Floats, Ints, ratio, sums_by
from ...core.intervals import Intervals, uncovered
from ...core.run import Run
from ..budget.account import Account
from ..budget.by_job import stays_of, underfed_shares
from ..budget.ledger import charge
from ..grid.build import lay_out
from ..grid.device_stats import device_stats
from ..grid.fleet import Fleet
from ..grid.holdings import Holdings
from ..grid.interval_stats import batches
from ..grid.placement import forced
from ..grid.rows import Rows
from ..grid.silences import Silences
from ..stalls.table import Stalls
from .tally import Job

Whole = TypeVar("Whole", bound=Account)
EDGE_S = 1e-6
"""Moving to the job's own clock shifts a time by less than this."""


def rows_of(account: Account, job: Job) -> Ints:
    """The positions of a job's samples in the run's."""
    grid, held = account.grid, account.holdings[account.holdings.job == job.holder[1]]
    first, stop = grid.rows_between(held.start_s, held.end_s)
    cells, found = grid.sample_rows(np.arange(first.min(), stop.max())), [np.empty(0, int)]
    scopes = [*held.column[:, None]]
    for batch in batches(grid, held.start_s, held.end_s, np.arange(len(held)), scopes):
        own = cells[batch.rows - first.min(), batch.columns]
        found.append(own[batch.inside[..., 0] & (own >= 0)])
    return np.sort(np.concatenate(found), kind="stable")


def excerpt(whole: Whole, job: Job, run: Run) -> Whole:
    """`run` has the job's own rows. The verdicts on them are the whole's."""
    rows, length_s, columns = Rows.of(run.samples), job.end_s - job.start_s, job.columns
    grid = lay_out(rows, forced(rows, whole.period_s))
    opens_s = grid.clock.place(whole.clock.instant(job.start_s))
    grid = replace(grid.between(opens_s, opens_s + length_s), fleet=whole.fleet.part(columns))
    held = whole.holdings[whole.holdings.job == job.holder[1]].shifted(-job.start_s)
    held = replace(held, column=np.searchsorted(columns, held.column), job=0 * held.job)
    stalls = _stalls(whole.stalls.shifted(-job.start_s), columns, held, whole.fleet)
    quiet = whole.ledger.silences[np.isin(whole.ledger.silences.column, columns)]
    quiet = replace(quiet.shifted(-job.start_s), column=np.searchsorted(columns, quiet.column))
    quiet = _with_time_not_held(quiet, held, len(columns), length_s)
    ledger = charge(stalls, quiet, whole.ledger.unused[columns], grid.boards, length_s)
    return replace(
        whole,
        run=run,
        grid=grid,
        stats=device_stats(grid, whole.settings.hbm_gb),
        stalls=stalls,
        holdings=held,
        ledger=replace(ledger, underfed_s=ledger.unstalled_s * _underfed(whole, job)),
    )


def _underfed(whole: Account, job: Job) -> Floats:
    """The share of the job's work that is Underfed, on each of its GPUs."""
    stays = stays_of(whole)
    held_s = stays.held.length_s * (stays.held.job == job.holder[1])
    sums = (
        sums_by(stays.held.column, s, len(whole.fleet))
        for s in (held_s * underfed_shares(whole, stays), held_s)
    )
    return np.nan_to_num(ratio(*sums))[job.columns]


def _stalls(stalls: Stalls, columns: Ints, held: Holdings, fleet: Fleet) -> Stalls:
    """Those that meet these holdings, on their columns, with no culprit from outside them."""
    own = np.full(len(fleet), -1)
    own[columns] = np.arange(len(columns))
    opens_s, closes_s = np.full(len(columns), np.inf), np.zeros(len(columns))
    np.minimum.at(opens_s, held.column, held.start_s)
    np.maximum.at(closes_s, held.column, held.end_s)
    scopes = [own[scope][own[scope] >= 0] for scope in stalls.scopes]
    first_s = np.array([opens_s[scope].min(initial=np.inf) for scope in scopes])
    last_s = np.array([closes_s[scope].max(initial=-np.inf) for scope in scopes])

    def meets(time: Intervals, scope: Ints) -> Ints:
        inside = (time.start_s < last_s[scope] - EDGE_S) & (time.end_s > first_s[scope] + EDGE_S)
        return np.flatnonzero(inside)

    stalls = stalls[meets(stalls, stalls.scope)]
    spans = stalls.spans[meets(stalls.spans, stalls.spans.scope)]
    used, scope = np.unique(np.append(stalls.scope, spans.scope), return_inverse=True)
    names = {*stalls.culprit} - {None}
    inside = {name for name in names if (own[fleet.columns_named(name)] >= 0).all()}
    return replace(
        stalls,
        scope=scope[: len(stalls)],
        scopes=[scopes[at] for at in used],
        spans=replace(spans, scope=scope[len(stalls) :]),
        culprit=np.array([name if name in inside else None for name in stalls.culprit], object),
    )


def _with_time_not_held(quiet: Silences, held: Holdings, devices: int, end_s: float) -> Silences:
    column, heard = uncovered(quiet, quiet.column, devices, end_s)
    seen = held.within(heard, column)
    column, time = uncovered(seen, seen.column, devices, end_s)
    return Silences(time.start_s, time.end_s, column)[time.length_s > EDGE_S]
