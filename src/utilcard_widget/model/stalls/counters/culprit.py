"""The odd ones out in a stall, and the culprit where they leave no doubt."""

from dataclasses import dataclass

import numpy as np

from ....core.arrays import Bools, Ints
from ...grid.fleet import AND
from ...grid.runs import Runs, ranked
from . import thresholds as limit
from .segments import lag_polls
from .timeline import Roll, Timeline


@dataclass(frozen=True)
class Odd:
    """The members that held a stalled team up."""

    columns: Ints
    polls: int
    did: str
    """`idle`, `work` or `vanish`."""


def odd_ones(line: Timeline, runs: Runs, least: Ints) -> dict[int, Odd]:
    """For the runs in which some were odd for `least` polls or more."""
    open_to_blame = (line.size[line.team_at(runs.start)] > 1) & (runs.length > 1)
    # Where all that report do the same, only one that is silent for most of the stall can be odd.
    silent_polls = line.gpus.silent.length.max(initial=0)
    open_to_blame &= (line.divided.count(runs) > 0) | (2 * silent_polls >= np.maximum(least, 2))
    at = np.flatnonzero(open_to_blame)
    if not len(at):
        return {}
    runs, roll = runs[at], line.roll(runs.start[at])
    cells, states = roll.cells(runs), line.states
    idle, spun, silent = (
        each.count(cells) for each in (states.idle, states.spinning, line.gpus.silent)
    )
    logged = cells.length - silent
    seen = logged > cells.length // 4
    # A lost sample is taken to show what the member's others do.
    scale = cells.length / np.maximum(logged, 1)
    idle, spun, worked = (
        (polls * scale).round().astype(int) for polls in (idle, spun, logged - idle - spun)
    )

    def usual(polls: Ints, upper: bool = False) -> Ints:
        """The median of the members that report."""
        many = roll.total(seen)
        rank = roll.first + roll.size - many + (many - 1 + upper) // 2
        return ranked(roll.which, np.where(seen, polls, -1), rank)[roll.which]

    # Those that spin are waiting, however few they are. An idle GPU holds up only those that do.
    waited = usual(spun, upper=True)
    extra = worked - usual(worked)
    held = np.array(
        [
            np.minimum(idle - usual(idle), np.where(waited > 0, waited + lag_polls(line), 0)),
            extra * ((waited > 0) | (extra > 2 * states.renewal)),
            silent * _vanished(line, roll, cells, silent),
        ]
    )
    polls = held.max(axis=0)
    top = np.maximum.reduceat(polls, roll.first)
    found = {}
    for question in np.flatnonzero(top >= np.maximum(least[at], 2)).tolist():
        own = slice(roll.first[question], roll.first[question] + roll.size[question])
        lead = max(limit.LEAD_SHARE * top[question], limit.LEAD_S / line.period_s)
        rivals = np.flatnonzero(polls[own] > max(top[question] - lead, top[question] / 2))
        if 2 * len(rivals) <= roll.size[question]:
            did = ("idle", "work", "vanish")[held[:, own][:, rivals].argmax(axis=0).max()]
            found[int(at[question])] = Odd(roll.column[own][rivals], int(top[question]), did)
    return found


def _vanished(line: Timeline, roll: Roll, cells: Runs, silent: Ints) -> Bools:
    """The members that reported until about the stall's start, and not from then to its end."""
    quiet, lag = line.gpus.silent, lag_polls(line) + 2
    gone: Bools = (silent >= np.maximum(cells.length - lag, 2)) & quiet.holds(cells.stop - 1)
    at = np.flatnonzero(gone)
    if len(at):
        silence = quiet[quiet.index(cells.stop[at] - 1)]
        host = roll.which[at] * len(line.grid.fleet) + line.grid.fleet.group_of[roll.column[at]]
        _, place, together = np.unique(host, return_inverse=True, return_counts=True)
        # One GPU is often silent for a few polls by chance. Several on a host are not.
        lasts = (silence.length > limit.LOST_POLLS) | (together[place] > 3)
        gone[at] = lasts & (silence.start >= cells.start[at] - lag)
    return gone


def culprit(line: Timeline, odd: Odd, team: Ints) -> str | None:
    """The host that the odd ones make up, or else they themselves, if they are few."""
    fleet, many = line.grid.fleet, len(odd.columns)
    host = fleet.group_of[odd.columns]
    if many > 1 and host[0] == host[-1] and (fleet.group_of[team] == host[0]).sum() == many:
        return fleet.groups[host[0]]
    few = many <= max(1, min(limit.MOST_CULPRITS, len(team) // 4))
    return AND.join(fleet.names[column] for column in odd.columns.tolist()) if few else None


def ragged(line: Timeline) -> Bools:
    """The teams whose members often idle alone, or were hardly ever seen at work together."""
    alone = line.some_idle - line.stalled
    alone = alone[alone.length > limit.WAVER_POLLS * max(line.states.renewal, 1 / line.period_s)]
    untried = (line.logged - line.some_idle).count(line.lanes) < limit.TRIED_POLLS
    return untried | (alone.count(line.lanes) > limit.RAGGED_SHARE * line.stalled.count(line.lanes))
