"""From a verdict at each poll to one run of slots for each event, and its times."""

import numpy as np

from ....core.arrays import Bools, Floats, ranges
from ....core.run import SILENT_PERIODS
from ...grid.runs import Runs
from ..table import Stalls
from . import thresholds as limit
from .levels import util_name
from .timeline import Timeline


def segments(line: Timeline) -> Runs:
    runs = _without_power_lag(line, line.stalled)
    return runs.joined(_bridges(line, runs))


def lag_polls(line: Timeline) -> int:
    return int(limit.POWER_LAG_S / line.period_s)


def lasting_waits(line: Timeline, least_s: float) -> Runs:
    waits = line.waits
    gaps = waits.gaps
    waits = waits.joined(
        (gaps.length <= limit.WAVER_POLLS) & (line.team_at(gaps.start) == line.team_at(gaps.stop))
    )
    return waits[_lasts(line, waits, least_s)]


def logged_parts(line: Timeline, runs: Runs) -> Runs:
    """Cut wherever nothing was logged for longer than a hiccup."""
    grid, unlogged = line.grid, line.lanes - line.logged
    paused = np.flatnonzero((gaps_s := np.diff(grid.row_s)) > limit.HICCUP_S)
    pace_s = np.maximum(grid.pace_s[paused], grid.pace_s[paused + 1])
    resumed = paused[gaps_s[paused] > (limit.LOST_POLLS + 1.5) * pace_s] + 1
    if len(resumed):
        first, stop = resumed.searchsorted([line.row(runs.start) + 1, line.row(runs.stop)])
        team = line.team_at(runs.start).repeat(stop - first)
        cuts = line.slot(resumed[ranges(first, stop - first)], team)
        runs -= Runs(cuts, cuts)
    runs -= unlogged[
        (unlogged.length > limit.LOST_POLLS) & (line.seconds(unlogged) > limit.HICCUP_S)
    ]
    return runs[line.stalled.count(runs) > 0]


def in_seconds(line: Timeline, runs: Runs, barred: Runs, declared: Stalls) -> tuple[Floats, Floats]:
    """From each run's first sample to the next one after it, or to a declared stall before that."""
    grid, slots = line.grid, np.array([runs.start, runs.stop - 1, runs.stop])
    rows = line.row(slots)
    start_s, last_s, next_s = times_s = np.append(grid.row_s, grid.duration_s or 0.0)[rows]
    if grid.cell_times and len(line.size) > 1:  # Then a row is not one team's alone.
        roll = line.roll(runs.start)
        for slot, row, time_s in zip(slots, rows, times_s, strict=True):
            own_s = np.fmin.reduceat(grid.times_at(roll.rows(slot), roll.column), roll.first)
            np.copyto(time_s, own_s, where=(own_s >= time_s) & (row < len(grid.row_s)))
    pace_s = grid.pace_s[rows[1]]
    prompt = (next_s > last_s) & (next_s - last_s <= SILENT_PERIODS * pace_s)
    end_s = np.where(prompt, next_s, last_s + pace_s)
    if len(barred):
        opens_s = np.append(np.sort(declared.spans.start_s), np.inf)
        opens_s = opens_s[opens_s.searchsorted(last_s, "right")]
        end_s = np.where(barred.holds(runs.stop), np.minimum(end_s, opens_s), end_s)
    return start_s, end_s


def _without_power_lag(line: Timeline, runs: Runs) -> Runs:
    """Power falls and recovers late. Where a GPU went idle, its utilisation dates the stall."""
    if "power_w" not in line.grid.signals or not len(line.states.spinning) or line.states.faint:
        return runs
    lag, idle = lag_polls(line), line.some_idle
    # However slow the log, counters can be a reading apart.
    late = max(lag, line.states.renewal) if limit.POWER_LAG_S else 0
    after_idle = idle.nth(idle.before(runs.stop) - 1) + 1
    lags = (idle.count(runs) > 0) & (runs.stop - after_idle <= late)
    stop = np.where(lags, after_idle, runs.stop)
    leads = idle.holds(runs.start) & line.waits.holds(runs.start)
    early = np.maximum(runs.start - lag, np.append(0, stop)[:-1])
    start = runs.start.copy()
    start[leads] = np.maximum(early[leads], idle.start[idle.index(start[leads])])
    return Runs(start, stop)


def _bridges(line: Timeline, runs: Runs) -> Bools:
    """Which gaps are lost polls, or a wavering in which work does not clearly resume."""
    gaps, renewal = runs.gaps, line.states.renewal
    same = line.team_at(gaps.start) == line.team_at(gaps.stop)
    polls = line.logged.count(gaps)
    bridged = same & (polls == 0)
    wavers = same & (polls > 0) & (polls <= limit.WAVER_POLLS * max(renewal, 0.5 / line.period_s))
    wavers &= np.maximum(runs.length[1:], runs.length[:-1]) > renewal
    wavers &= line.chance_polls[line.team_at(gaps.start)] == 0
    if wavers.any():
        slot = line.logged.middle(gaps[wavers])
        roll = line.roll(slot)
        util = roll.read(line.grid.signals[util_name(line.grid)], slot)
        weak = util < 1.5 * line.states.low_pct[line.teams.holding[roll.member]]
        weak |= line.states.spinning.count(roll.cells(Runs(slot, slot + 1))) > 0
        weak |= np.isnan(util)
        bridged[wavers] = 4 * roll.total(weak) >= roll.size
    return bridged


def split_at_turns(line: Timeline, runs: Runs) -> Runs:
    """Cut where a lasting wait turns into lasting idleness, or back."""
    if not len(line.waits):
        return runs
    rest = runs - lasting_waits(line, limit.SPLIT_S)
    rest = rest[_lasts(line, rest, limit.SPLIT_S)]
    cuts = np.sort(np.append(rest.start, rest.stop))
    return runs - Runs(cuts, cuts)


def _lasts(line: Timeline, runs: Runs, least_s: float) -> Bools:
    return (runs.length > 2 * line.states.renewal) & (line.seconds(runs) > least_s)
