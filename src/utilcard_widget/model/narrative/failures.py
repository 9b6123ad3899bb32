"""Faults, the stalls that they led to and the steps that were lost, as one event each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats, Ints
from ...core.causes import AFTER_THE_JOB, CHECKPOINT_WRITE, EVALUATION, NO_JOB, RESTART, START_UP
from ...core.faults import DRIVER, HARDWARE, PROGRAM, is_harmless, points_to
from ...core.intervals import Intervals
from ..budget.account import Account
from ..budget.incidents import faults_in
from ..stalls.logs.clocks import seconds_in
from ..stalls.logs.faults import LEAD_S, Faults, touched
from ..stalls.logs.places import columns_at

LINK_S = 90.0
"""Faults this close are one event. PyTorch takes a job down 60 s after a timeout."""
CHRONIC = 5
"""Once an error has come this often with no stall after it, it explains none."""
OF_THE_JOB = ("oom", "nccl_timeout", "crash")
PLANNED = (START_UP, NO_JOB, CHECKPOINT_WRITE, EVALUATION)
_BLAME = {HARDWARE: 0, DRIVER: 1, PROGRAM: 2, None: 3}


@dataclass(frozen=True)
class Failure:
    faults: Faults
    first: int
    """The fault that best explains the rest."""
    stalls: Ints
    """Rows of `account.listed`, in time order."""
    late: str | None
    """The GPU or node of that fault, if it held the others up."""
    fatal: bool
    resumes_s: float
    """When the next step ended, if the job had stopped and one did."""
    down_s: float
    lost_steps: int


def failures(account: Account) -> tuple[list[Failure], Faults]:
    """Those that cost something, and the faults that are part of none."""
    faults, stalls = faults_in(account), account.listed
    row = touched(faults, account.grid, stalls)
    late = _late(account, faults, row)
    said = [*zip(faults.kind, faults.text, strict=True)]
    harmless = {one: is_harmless(*one) for one in set(said)}
    serious = ~np.array([harmless[one] for one in said], bool)
    of_the_job = np.isin(faults.kind, OF_THE_JOB)
    row = np.where(of_the_job | late | ~_by_chance(account, faults, row), row, -1)
    timed = np.flatnonzero((serious | late) & ~np.isnan(faults.end_s))
    reach_s = np.fmax(faults.end_s + LINK_S, np.append(stalls.end_s, np.nan)[row])[timed]
    order = np.argsort(faults.start_s[timed], kind="stable")
    events = Intervals(faults.start_s[timed][order], reach_s[order]).union()
    which = events.holding(faults.end_s[timed])
    groups = np.split(timed, np.flatnonzero(np.diff(which)) + 1)
    groups.append(np.flatnonzero(of_the_job & np.isnan(faults.end_s)))

    steps = account.run.steps
    steps_s = np.sort(seconds_in(steps, "time", account.grid)) if "time" in steps else np.empty(0)
    found, told = [], np.zeros(len(faults), bool)
    for own in groups:
        struck = (row[own] >= 0) & ~of_the_job[own]
        if struck.any() or of_the_job[own].any():
            failure = _failure(account, faults[own], row[own], late[own], steps_s)
            told[own] = failure.fatal or struck.any()  # A job may catch its own errors.
            if np.isnan(faults.end_s[own[0]]) and len(steps_s) and not account.empty:
                # The steps have dates, so it is from another file, which may be an earlier run's.
                told[own] &= len(failure.stalls) > 0
            found += [failure] * bool(told[own[0]])
    return found, faults[~told]


def _by_chance(account: Account, faults: Faults, row: Ints) -> Bools:
    """Whether the stall that each touches would have come anyway, or had long begun."""
    stalls = account.listed
    planned = np.append(np.isin(stalls.cause, PLANNED), False)[row]
    under_way = np.append(stalls.began_s, np.nan)[row] < faults.start_s - LEAD_S
    alike = pd.Series(row < 0).groupby([faults.group, faults.device, faults.text], dropna=False)
    return np.asarray(planned | under_way | (alike.cumsum() >= CHRONIC))


def _late(account: Account, faults: Faults, row: Ints) -> Bools:
    """Whether each is on the culprit of the stall that it touches."""
    fleet, late = account.grid.fleet, np.zeros(len(faults), bool)
    culprits = np.append(account.listed.culprit, None)[row]  # type: ignore[call-overload]
    for place, rows in faults.places().items():
        if any(place) and (own := columns_at(fleet, place)) is not None and len(own) < len(fleet):
            names = set(culprits[rows]) - {None}
            theirs = {name for name in names if np.isin(fleet.columns_named(name), own).any()}
            late[rows] = [name in theirs for name in culprits[rows]]
    return late


def _failure(account: Account, faults: Faults, rows: Ints, late: Bools, steps_s: Floats) -> Failure:
    blame = [_BLAME[points_to(*one)] for one in zip(faults.kind, faults.text, strict=True)]
    failed_s = faults.end_s[np.isin(faults.kind, OF_THE_JOB)].min(initial=np.inf)
    aftermath = faults.end_s > failed_s + LEAD_S
    first = int(np.lexsort(np.array([faults.kind == "crash", ~late, blame, aftermath]))[0])
    stopped = np.isin(faults.kind, ["nccl_timeout", "crash"])
    at_s = faults.end_s[stopped].max() if stopped.any() else faults.end_s.max()
    after = np.searchsorted(steps_s, at_s, side="right")
    resumes_s = float(np.append(steps_s, np.inf)[after])
    lost_steps = _lost_steps(account, faults.start_s.min(), resumes_s)
    # With no steps to show that the job ended, the GPUs have to.
    shown = len(steps_s) or (rows >= 0).any() or account.empty or np.isnan(at_s)
    starved = "oom" in faults.kind and np.isinf(resumes_s) and shown
    fatal = bool(stopped.any() or lost_steps or starved)
    return Failure(
        faults=faults,
        first=first,
        stalls=_stalls(account, rows[rows >= 0], at_s, resumes_s if fatal else None),
        late=account.listed.culprit[rows[first]] if late[first] else None,
        fatal=fatal,
        resumes_s=resumes_s if fatal else np.inf,
        down_s=resumes_s - steps_s[after - 1] if fatal and 0 < after < len(steps_s) else 0.0,
        lost_steps=lost_steps,
    )


def _lost_steps(account: Account, at_s: float, resumes_s: float) -> int:
    """Those that were the last to finish before a fault, and had to be done again."""
    if not (progress := account.progress) or not progress.rolls_back:
        return 0
    _, end_s, steps = progress.discarded()
    times_s = np.append(progress.time_s, np.inf)
    next_s = times_s[np.searchsorted(times_s, end_s, side="right")]
    own = (next_s >= at_s) & (end_s < resumes_s) & (next_s <= resumes_s + LEAD_S)
    return round(float(steps[own].sum()))


def _stalls(account: Account, rows: Ints, at_s: float, resumes_s: float | None) -> Ints:
    """The stalls touched and, after a crash, those that follow until the job steps again."""
    stalls, chosen = account.listed, set(rows.tolist())
    if resumes_s is not None:
        scope = np.concatenate([stalls.scopes[at] for at in stalls.scope[rows]]) if chosen else None
        until_s = resumes_s if resumes_s < np.inf else _job_ends_s(account, at_s, scope)
        later = np.flatnonzero(~(stalls.end_s < at_s) & (stalls.start_s < until_s))
        if scope is not None:
            later = later[[np.isin(stalls.scopes[at], scope).any() for at in stalls.scope[later]]]
        # A line with no time of its own is given too early a one, or none.
        ends = (AFTER_THE_JOB,) if np.isnan(at_s) else (AFTER_THE_JOB, RESTART)
        chosen |= {*later[np.isin(stalls.cause[later], ends)][:1].tolist()}
        reach_s = max(stalls.end_s[rows], default=-np.inf)
        for row in later.tolist():
            if row in chosen or stalls.start_s[row] <= reach_s + 3 * (account.period_s or 0):
                chosen.add(row)
                reach_s = max(reach_s, stalls.end_s[row])
    return np.array(sorted(row for row in chosen if stalls.cause[row] != NO_JOB), int)


def _job_ends_s(account: Account, at_s: float, columns: Ints | None) -> float:
    """A later job's stalls are no part of a crash from which this one never came back."""
    held = account.holdings
    if np.isnan(at_s) or not held.job.any():
        return np.inf
    own = held.start_s <= at_s
    if columns is not None:
        own &= np.isin(held.column, columns)
    return float(held.end_s[own].max(initial=at_s))
