"""The teams to judge: a label's GPUs, or else the jobs that the samples show."""

from dataclasses import replace
from functools import partial

import numpy as np

from ....core.arrays import Bools, Ints, divided
from ....core.run import SILENT_PERIODS
from ...grid.grid import Grid
from ...grid.holdings import Holdings
from ...grid.runs import Runs, alike, nearest
from ..table import Stalls
from . import thresholds as limit
from .in_step import in_step, skews, with_late_ranks
from .states import States
from .stops import Stops
from .tenancy import Tenancy, launch_slack, promptly
from .timeline import Teams, Timeline


def labelled_job(grid: Grid, gpus: Tenancy, states: States) -> Teams:
    """GPUs that never work have no say in when those that do are stalled."""
    held, zeros = gpus.held, np.zeros(len(gpus.held), int)
    idle = states.idle.count(held) + gpus.silent.count(held) == held.length
    awaited = states.spinning.count(held).sum() > held.length[~idle].sum() / 2
    team = zeros if idle.all() or awaited else idle.astype(int)
    several_clocks = len(grid.fleet.groups) > 1 and len(states.stopped) > 0
    skew = skews(Stops(grid, gpus, states), team) if several_clocks else zeros
    return Teams(held, team, zeros, np.arange(len(held)), skew)


def with_crashed_ranks(grid: Grid, gpus: Tenancy, states: States) -> tuple[Tenancy, States]:
    """A GPU that is let go just as others like it begin to spin is still their job's."""
    held, stride, period_s = gpus.held, len(grid.row_s) + 1, grid.period_s or 1.0
    left = np.flatnonzero(gpus.empty.holds(held.stop))
    spins = states.spinning.bridged(gpus.silent)
    spins = spins[spins.length > max(limit.SPLIT_S / period_s, 2)]
    if not len(left) or not len(spins):
        return gpus, states
    spins = spins[(spins.start % stride).argsort()]
    vacated = gpus.empty.stop[gpus.empty.index(held.stop[left])]
    began, stopped = spins.start % stride, gpus.low.start[gpus.low.index(vacated - 1)] % stride
    apart = nearest(began, stopped)
    wait = spins[began.searchsorted(stopped + apart)]
    memory_gb = gpus.levels.memory_gb
    awaited = np.abs(apart) <= max(limit.SLACK_S / period_s, 1)
    awaited &= alike(memory_gb[left], memory_gb[held.index(wait.start)], limit.ALIKE)
    left, wait, stop = left[awaited], wait[awaited], held.stop.copy()
    vacated = vacated[awaited]
    stop[left] = np.clip(stop[left] // stride * stride + wait.stop % stride, stop[left], vacated)
    longer, attempts = Runs(held.start, stop), Runs(gpus.attempts.start, gpus.attempts.stop.copy())
    attempts.stop[attempts.index(held.stop - 1)] = stop
    idle = states.idle | (longer - held)
    return replace(gpus, held=longer, attempts=attempts), replace(states, idle=idle)


def inferred_jobs(
    grid: Grid, gpus: Tenancy, states: States, declared: Stalls, among_jobs: bool
) -> Teams:
    held = gpus.held
    team = skew = np.zeros(len(held), int)
    if len(held) > 1:
        stops = Stops(grid, gpus, states)
        team = _numbered(in_step(stops))
        if team.any():
            teams = Teams(held, team, team, np.arange(len(held)), skew)
            draft = partial(Timeline, grid, gpus, states, teams)
            team = _numbered(with_late_ranks(team, stops, draft, declared))
        skew = skews(stops, team) if len(states.stopped) else skew

    # A lone GPU that is relaunched again and again runs one job after another.
    holding = held.index(gpus.attempts.start)
    alone = np.bincount(team)[team] == 1
    serial = (alone & (np.bincount(holding) > limit.MOST_RESTARTS + 1))[holding]
    resumes = (np.diff(holding) == 0) & ~serial[1:]
    firsts = np.flatnonzero(np.append(True, ~resumes))
    members, holding = gpus.attempts.joined(resumes), holding[firsts]
    job = _numbered(np.where(serial[firsts], len(held) + firsts, team[holding]))
    if not len(gpus.empty):
        return Teams(members, job, job, holding, skew[holding])
    members = members if among_jobs else _with_margins(grid, states, members, job)
    return _with_vacancies(grid, gpus, Teams(members, job, job, holding, skew[holding]))


def holdings(grid: Grid, gpus: Tenancy, teams: Teams) -> Holdings:
    """The members in seconds, less a silence that they never come out of."""
    members, job = teams.members[teams.job >= 0], teams.job[teams.job >= 0]
    silent, stride = gpus.silent, len(grid.row_s) + 1
    gone = silent[(silent.length > limit.LOST_POLLS) & ((silent.stop + 1) % stride == 0)]
    column, first = divided(members.start, stride)
    stop = first + np.maximum(members.length - gone.count(members), 1)
    next_s, pace_s = np.append(grid.row_s, grid.duration_s or 0.0)[stop], grid.pace_s[stop - 1]
    prompt = next_s - grid.row_s[stop - 1] <= SILENT_PERIODS * pace_s
    end_s = np.where(prompt, next_s, grid.row_end_s[stop - 1] + pace_s)
    return Holdings(grid.row_s[first], end_s, column, job)


def _numbered(keys: Ints) -> Ints:
    """From 0, in order of first appearance."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first.argsort().argsort()[group]


def _with_margins(grid: Grid, states: States, members: Runs, job: Ints) -> Runs:
    """Each job with the empty polls that are its own start and end.

    Those are all of them in a log that shows nothing else then. Among other jobs, one poll is
    enough to show that the job began or ended here.
    """
    rows = len(grid.row_s)
    column, first = divided(members.start, rows + 1)
    lane, stop = members.start - first, first + members.length
    opened, closed = np.full(job.max() + 1, rows), np.zeros(job.max() + 1, int)
    np.minimum.at(opened, job, first)
    np.maximum.at(closed, job, stop)
    slack = launch_slack(grid, members.length)
    first = np.where(first - opened[job] <= slack, opened[job], first)
    stop = np.where(closed[job] - stop <= slack, closed[job], stop)

    def any_of_job(mask: Bools) -> Bools:
        return (np.bincount(job, mask) > 0)[job]

    only = ~any_of_job(np.bincount(column)[column] > 1)
    leads = (first <= first.min() + slack) & promptly(grid, 0 * first, first)
    trails = only & (stop >= stop.max() - slack)
    first = np.maximum(first - any_of_job(states.idle.holds(members.start)), 0)
    stop = np.minimum(stop + any_of_job(states.idle.holds(members.stop - 1)), rows)
    start, end = lane + np.where(leads, 0, first), lane + np.where(trails, rows, stop)
    end[:-1] = np.minimum(end[:-1], members.start[1:])
    start[1:] = np.maximum(start[1:], end[:-1])
    return Runs(start, end)


def _with_vacancies(grid: Grid, gpus: Tenancy, teams: Teams) -> Teams:
    """GPUs that stand empty over the same rows are a team too, with no job."""
    stride, vacant = len(grid.row_s) + 1, gpus.lanes - teams.members
    vacant = vacant[gpus.empty.count(vacant) > 0]
    if not len(vacant):
        return teams
    team = teams.team.max() + 1 + _numbered(vacant.start % stride * stride + vacant.length)
    none = np.zeros_like(team)
    theirs = [team, none - 1, none, none]
    table = np.hstack([[teams.team, teams.job, teams.holding, teams.skew], theirs])
    order = np.append(teams.members.start, vacant.start).argsort()
    return Teams(teams.members | vacant, *table[:, order])
