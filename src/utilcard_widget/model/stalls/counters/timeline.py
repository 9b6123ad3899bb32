"""Teams of GPUs, and what most of each team does at each of its polls."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....core.arrays import Bools, Floats, Ints, divided, ranges, ratio
from ...grid.grid import Grid
from ...grid.runs import NO_RUNS, Runs
from . import thresholds as limit
from .states import States
from .tenancy import Tenancy


@dataclass(frozen=True, eq=False)
class Teams:
    """GPUs that are judged as one. A member is one GPU over a stretch of rows."""

    members: Runs
    team: Ints
    """Each member's, from 0, with no number left out."""
    job: Ints
    """Each member's, or -1 for a GPU that stands empty."""
    holding: Ints
    """Each member's place in `Tenancy.held`, for its levels."""
    skew: Ints
    """By how many polls each member's clock is ahead of its team's."""


class Timeline:
    """The teams' polls lie end to end as slots, so that one pass finds the runs of them all."""

    def __init__(self, grid: Grid, gpus: Tenancy, states: States, teams: Teams) -> None:
        self.grid, self.gpus, self.states, self.teams = grid, gpus, states, teams
        self.period_s = grid.period_s or 0.0
        self.column, first = divided(teams.members.start, len(grid.row_s) + 1)
        self.size = np.bincount(teams.team)
        self._by_team = teams.team.argsort(kind="stable")
        self._first_member = self.size.cumsum() - self.size
        self._first_row = np.minimum.reduceat(first[self._by_team], self._first_member)
        ends = np.maximum.reduceat(
            (first + teams.members.length)[self._by_team], self._first_member
        )
        stop = (ends - self._first_row + 1).cumsum() - 1
        self.lanes = Runs(stop - (ends - self._first_row), stop)
        """Each team's slots."""
        self.vacant: Bools = teams.job[self._by_team[self._first_member]] < 0
        # What to add to a slot for the same poll's cell.
        self._to_cell = teams.members.start - first + teams.skew
        self._to_cell += (self._first_row - self.lanes.start)[teams.team]

        present = self._tally(teams.members)
        if len(gpus.silent):
            present -= self._tally(gpus.silent)
        # A GPU with no peers has nobody to wait for: at low power, its work is merely light.
        has_peers = (self.size > 1)[teams.team[teams.members.index(states.spinning.start)]]
        spins = states.spinning[has_peers | states.faint]
        idle, spinning, empty = map(self._tally, (states.idle, spins, gpus.empty))
        stopped = idle + spinning
        # Half a team may be idle by design, but it does not spin by design.
        waits = (2 * spinning >= present) & (spinning > 0)
        released = 2 * empty > present
        stalled = (2 * stopped > present) | waits | released
        self.chance_polls = self._chance_polls(stopped, present, idle)
        """For each team, for how long all its members may be stopped at once by chance."""
        if self.chance_polls.any():
            in_step = (self.chance_polls == 0).repeat(self.lanes.length + 1)
            stalled &= in_step | (stopped == present) | released
        self.logged, self.stalled, self.released = map(Runs.of, (present > 0, stalled, released))
        self.waits = NO_RUNS if states.faint else Runs.of(waits & stalled)
        self.some_idle = Runs.of(idle + empty > 0)
        self.divided = Runs.of(stalled & (idle < present) & (spinning < present))
        """Where the team is stalled, but its members do not all do the same."""

    def team_at(self, slot: Ints) -> Ints:
        return self.lanes.index(slot)

    def row(self, slot: Ints) -> Ints:
        """The blank slot after a team gives the row after its last."""
        return slot + (self._first_row - self.lanes.start)[self.team_at(slot)]

    def slot(self, row: Ints, team: Ints) -> Ints:
        """Clipped to the team's own slots."""
        return self.lanes.start[team] + (row - self._first_row[team]).clip(
            0, self.lanes.length[team]
        )

    def seconds(self, runs: Runs) -> Floats:
        """About how long each lasts. It must lie within one team."""
        return self._edges_s[self.row(runs.stop)] - self._edges_s[self.row(runs.start)]

    def opens(self, slot: Ints) -> Bools:
        """Whether nothing of its team was logged before each slot."""
        return self.logged.count(Runs(self.lanes.start[self.team_at(slot)], slot)) == 0

    def closes(self, slot: Ints) -> Bools:
        return self.logged.count(Runs(slot, self.lanes.stop[self.team_at(slot)])) == 0

    def roll(self, slot: Ints) -> Roll:
        team = self.team_at(slot)
        size = self.size[team]
        member = self._by_team[ranges(self._first_member[team], size)]
        return Roll(self, np.arange(len(slot)).repeat(size), member, size.cumsum() - size, size)

    @cached_property
    def _edges_s(self) -> Floats:
        return np.append(self.grid.row_s, self.grid.duration_s or 0.0)

    def _slots(self, cells: Runs) -> Runs:
        """They overlap, and are in no order."""
        if cells is not self.teams.members:
            cells &= self.teams.members
        member = self.teams.members.owners(cells)
        start, stop = cells.start - self._to_cell[member], cells.stop - self._to_cell[member]
        if self.teams.skew.any():
            lane = self.lanes[self.teams.team[member]]
            start, stop = start.clip(lane.start, lane.stop), stop.clip(lane.start, lane.stop)
        return Runs(start, stop)

    def _tally(self, cells: Runs) -> Ints:
        """For each slot, how many members' cells lie in these runs."""
        steps = np.zeros(self.lanes.stop[-1] + 1, np.min_scalar_type(-4 * int(self.size.max())))
        if not len(cells):
            return steps
        slots, one = self._slots(cells), steps.dtype.type(1)
        np.add.at(steps, slots.start, one)
        np.subtract.at(steps, slots.stop, one)
        return steps.cumsum(out=steps)

    def _chance_polls(self, stopped: Ints, present: Ints, idle: Ints) -> Floats:
        """0, but for teams whose members take turns or go their own ways. There, all must stop."""
        members, team = self.teams.members, self.teams.team
        first, stop = self.states.stopped.start.searchsorted([members.start, members.stop])
        moves = 2 * np.bincount(team, stop - first)
        loose = (moves >= limit.TURNS * self.size) & (self.size > 1)
        if not loose.any():
            return np.zeros(len(loose))
        # Only these teams' slots are read, each with its blank.
        length = self.lanes.length[loose]
        first = (length + 1).cumsum() - length - 1
        slots = slice(None) if loose.all() else ranges(self.lanes.start[loose], length + 1)
        stopped, present, idle = stopped[slots], present[slots], idle[slots]
        net = np.diff(stopped, prepend=stopped[:1]).astype(np.float32) ** 2
        net[first] = net[first + length] = 0
        some, few = stopped > 0, stopped < present
        at_once, together, apart, idle_apart = sums = np.zeros((4, len(loose)))
        sums[:, loose] = [
            np.add.reduceat(each, first, dtype=float)
            for each in (net, some & ~few, some & few, (idle > 0) & few)
        ]
        at_once /= moves + 1
        singly = at_once < np.minimum(limit.IN_UNISON, 0.4 * self.size)
        loose &= singly & (4 * apart > together) | (3 * idle_apart > self.lanes.length)
        stop_polls = 2 * np.bincount(team, self.states.stopped.count(members)) / (moves + 1)
        return np.asarray(loose * (1 + limit.CHANCE_STOPS * stop_polls * at_once.clip(max=1)))


@dataclass(frozen=True, eq=False)
class Roll:
    """The members of several teams, end to end. Each entry is one member in one question."""

    line: Timeline
    which: Ints
    """Each entry's question."""
    member: Ints
    first: Ints
    """Each question's first entry."""
    size: Ints

    @cached_property
    def column(self) -> Ints:
        return self.line.column[self.member]

    def cells(self, runs: Runs) -> Runs:
        """Each entry's own cells, in its question's slots."""
        own, to_cell = self.line.teams.members[self.member], self.line._to_cell[self.member]
        start, stop = runs.start[self.which] + to_cell, runs.stop[self.which] + to_cell
        return Runs(start.clip(own.start, own.stop), stop.clip(own.start, own.stop))

    def rows(self, slot: Ints) -> Ints:
        """Each entry's own row at its question's slot."""
        row = self.line.row(slot)[self.which] + self.line.teams.skew[self.member]
        return np.minimum(np.maximum(row, 0), len(self.line.grid.row_s) - 1)

    def read(self, matrix: Floats, slot: Ints) -> Floats:
        return matrix[self.rows(slot), self.column]

    def total(self, values: Bools | Ints) -> Ints:
        return np.add.reduceat(values, self.first, dtype=int)

    def mean(self, values: Floats, chosen: Bools | bool = True) -> Floats:
        chosen = chosen & ~np.isnan(values)
        return ratio(np.add.reduceat(np.where(chosen, values, 0), self.first), self.total(chosen))
