"""Stops that memory explains: a job's start, its restarts, its end, and no job at all."""

import numpy as np

from ....core.arrays import Bools, Ints, Texts
from ....core.causes import AFTER_THE_JOB, NO_JOB, RESTART, START_UP
from ...grid.runs import Runs
from . import thresholds as limit
from .rhythm import brief
from .segments import lasting_waits
from .timeline import Timeline


def phases(line: Timeline, stops: Runs) -> tuple[Runs, Texts]:
    """The slots that are part of a job's life rather than of its work, and their causes."""
    stuck = lasting_waits(line, limit.STUCK_S)
    stops = _cut_at_last_release(line, stops - stuck)
    loading = _opens_loading(line, stops)
    first = line.lanes.start[line.team_at(stops.start)]
    stops = Runs(np.where(loading, first, stops.start), stops.stop)
    marked = loading | (line.released.count(stops) > 0)
    if not marked.any():
        return stops[marked], np.empty(0, object)
    lasting = marked | ~brief(stops.length, line.period_s, line.states.renewal)
    stops, marked = stops[lasting], marked[lasting]
    own, empty = stops[marked], line.released
    opens = line.opens(own.start)
    ends = line.closes(own.stop) & empty.holds(own.stop - 1)

    # A wait, or long idling, before the release is a stall of its own.
    before = Runs(own.start, np.where(opens, own.start, empty.nth(empty.before(own.start))))
    teardown = line.seconds(before) <= limit.TEARDOWN_S
    teardown &= 2 * line.waits.count(before) < before.length
    start = np.where(teardown | (before.length <= 2), own.start, before.stop)
    stop = _warmed_up(line, stops, marked, stuck)
    rule = np.select([line.vacant[line.team_at(start)], opens, ends], [0, 1, 2], 3)
    return Runs(start, stop), np.array([NO_JOB, START_UP, AFTER_THE_JOB, RESTART], object)[rule]


def _cut_at_last_release(line: Timeline, stops: Runs) -> Runs:
    """A job that never gets to work has an end as well as a start."""
    whole = stops[line.opens(stops.start) & line.closes(stops.stop)]
    held = line.logged - line.released
    whole = whole[line.released.holds(whole.stop - 1) & (held.count(whole) > 0)]
    if not len(whole):
        return stops
    cuts = held.nth(held.before(whole.stop) - 1) + 1
    return stops - Runs(cuts, cuts)


def has_worked(line: Timeline) -> Bools:
    """The teams with two readings of work in a row. A desktop's lone blips show no job."""
    work = line.lanes - line.stalled
    return work[line.logged.count(work) > line.states.renewal].count(line.lanes) > 0


def _opens_loading(line: Timeline, stops: Runs) -> Bools:
    """The stops that open a job which has yet to take its memory, for all that the log shows."""
    team, logs_memory = line.team_at(stops.start), "memory_gb" in line.grid.signals
    lead = Runs(line.lanes.start[team], stops.start)
    opens = line.opens(stops.start) | logs_memory & (line.seconds(lead) < limit.SUSTAINED_S)
    opens &= (np.diff(team, prepend=-1) > 0) & ~line.closes(stops.stop)
    opens &= 2 * line.waits.count(stops) < stops.length
    if not logs_memory:
        return opens & has_worked(line)[team]
    if opens.any():
        slot = stops.start[opens]
        roll = line.roll(slot)
        working_gb = roll.mean(line.gpus.levels.memory_gb[line.teams.holding[roll.member]])
        held_gb = roll.mean(roll.read(line.grid.signals["memory_gb"], slot))
        opens[opens] = ~(held_gb >= limit.LOADING_SHARE * working_gb)
    return opens


def _warmed_up(line: Timeline, stops: Runs, launch: Bools, stuck: Runs) -> Ints:
    """For each launch, where sustained work begins; or where its own stop ends, if not soon."""
    team = line.team_at(stops.start)
    last = np.append(team[1:] != team[:-1], True)
    work = Runs(stops.stop, np.where(last, line.lanes.stop[team], np.append(stops.start[1:], 0)))
    sustained = (line.seconds(work) >= limit.SUSTAINED_S) & (work.length > line.states.renewal)
    final = np.flatnonzero(sustained | last | np.append(launch[1:], True) | (stuck.count(work) > 0))
    head = np.flatnonzero(launch)
    tail = final[final.searchsorted(head)]
    whole = Runs(stops.start[head], stops.stop[tail])
    warms_up = sustained[tail] & (line.seconds(whole) <= limit.WARM_UP_S)
    warms_up &= stops.count(whole) >= (1 - limit.WARM_UP_SHARE) * whole.length
    return np.where(warms_up, whole.stop, stops.stop[head])
