"""What each stall's samples show: who was odd, who is to blame, and the readings behind that."""

from dataclasses import dataclass, replace

import numpy as np

from ....core.arrays import Bools, Floats, Ints, Texts, ascending_set
from ...grid.runs import Runs
from . import thresholds as limit
from .culprit import Odd, culprit, odd_ones, ragged
from .evidence import Reading, Readings
from .levels import util_name
from .states import rows_are_nodes
from .timeline import Roll, Timeline


@dataclass(frozen=True, eq=False)
class Examined:
    """One entry per stall."""

    held_up: Bools
    """Whether some members held up the rest, named or not."""
    culprit: Texts
    held_share: Floats
    light: Bools
    """Whether what looked like a wait may well be light work."""
    still: Bools
    """Whether most did nothing at all."""
    scope: Ints
    scopes: list[Ints]
    readings: Readings


def examine(line: Timeline, runs: Runs, start_s: Floats, least: Ints) -> Examined:
    """`least` is for how many polls a culprit must be odd. Each run must hold a stalled slot."""
    grid, states, levels = line.grid, line.states, line.gpus.levels
    odd_in, roll = odd_ones(line, runs, least), line.roll(runs.start)
    slot = _typical(line, runs, [*odd_in])
    cell = roll.cells(Runs(slot, slot + 1))
    idle = states.idle.holds(cell.start) | line.gpus.empty.holds(cell.start)
    idle, spins = idle & (cell.length > 0), states.spinning.holds(cell.start) & (cell.length > 0)
    waits = roll.total(spins) >= roll.total(idle)
    rest, holding = np.where(waits[roll.which], spins, idle), line.teams.holding[roll.member]

    names = [name for name in {grid.metric: 0, "gpu_util": 0, "power_w": 0} if name in grid.signals]
    values = {name: roll.read(grid.signals[name], slot) for name in names}
    means = {name: roll.mean(each, rest) for name, each in values.items()}
    at_work = {grid.metric: levels.sm_pct, "gpu_util": levels.util_pct, "power_w": levels.working_w}
    in_job = rest & (line.teams.job[roll.member] >= 0)
    usual = {name: roll.mean(at_work[name][holding], in_job) for name in names}
    light = means[util_name(grid)] < limit.PINNED_PCT
    if names == ["gpu_util", "power_w"]:
        sure_w = levels.waiting_w(limit.SURE_WAITING_SHARE)[holding]
        light |= means["power_w"] > roll.mean(sure_w, rest)
    light &= waits & (2 * line.some_idle.count(runs) < runs.length) & (not states.faint)

    scope, scopes = _scopes(line, roll, runs, odd_in)
    held_up, named, share = np.zeros(len(runs), bool), np.full(len(runs), None), np.ones(len(runs))
    at_s = (grid.row_s[line.row(slot)] - start_s).clip(0)
    noun = "node" if rows_are_nodes(grid) else "GPU"
    readings = Readings(
        at_s, roll.total(rest), noun, means, usual, {}, set(), np.full(len(runs), None)
    )
    loose = ragged(line)[line.team_at(runs.start)] & ~waits if odd_in else ~waits
    for stall, odd in odd_in.items():
        own = slice(roll.first[stall], roll.first[stall] + roll.size[stall])
        places = own.start + roll.column[own].searchsorted(odd.columns)
        places = places[~rest[places]]
        theirs = {name: float(each[places].mean()) for name, each in values.items() if len(places)}
        if odd.did == "work" and (loose[stall] or not _stands_out(theirs, readings.reading(stall))):
            continue
        silent = bool(np.isnan([*theirs.values()]).all())
        if len(places) and silent == (odd.did == "vanish"):
            who = [grid.fleet.names[column] for column in roll.column[places].tolist()]
            readings.odd[stall] = who, {} if silent else theirs
        if odd.did == "work" and names == ["gpu_util"] and theirs["gpu_util"] >= limit.FULL_PCT:
            readings.unsure.add(stall)
            continue
        held_up[stall], named[stall] = True, culprit(line, odd, roll.column[own])
        share[stall] = odd.polls / runs.length[stall] if named[stall] else 1.0
    still = means[util_name(grid)] < limit.NO_WORK_PCT[util_name(grid)]
    return Examined(held_up, named, share.clip(max=1), light, still, scope, scopes, readings)


def explained(line: Timeline, runs: Runs, causes: Texts, readings: Readings) -> Readings:
    """With each stall's cause, and the memory that it rests on."""
    if "memory_gb" not in line.grid.signals:
        return replace(readings, cause=causes)
    roll, matrix = line.roll(runs.start), line.grid.signals["memory_gb"]
    ends_gb = [roll.mean(roll.read(matrix, slot)) for slot in (runs.start, runs.stop - 1)]
    return replace(readings, cause=causes, memory_gb=np.array(ends_gb))


def _typical(line: Timeline, runs: Runs, with_odd: list[int]) -> Ints:
    """The middle one of the slots that show what each run is."""
    slot, waits = line.stalled.middle(runs), line.waits.count(runs)
    if waits.any():
        mostly = 2 * waits >= line.stalled.count(runs)
        slot = np.where(mostly, line.waits.middle(runs), (line.stalled - line.waits).middle(runs))
    divided = np.array(with_odd, int)[line.divided.count(runs[np.array(with_odd, int)]) > 0]
    slot[divided] = line.divided.middle(runs[divided])
    return slot


def _scopes(
    line: Timeline, roll: Roll, runs: Runs, odd_in: dict[int, Odd]
) -> tuple[Ints, list[Ints]]:
    """Each stall covers its team, less those that have left it or have yet to join."""
    _, sample, scope = np.unique(line.team_at(runs.start), return_index=True, return_inverse=True)
    bounds = zip(roll.first[sample].tolist(), roll.size[sample].tolist(), strict=True)
    teams = [roll.column[first : first + size] for first, size in bounds]
    scopes = [ascending_set(team) if len(team) > 1 else team for team in teams]
    cells, silent = roll.cells(runs), line.gpus.silent
    there = cells.length > silent[silent.length > limit.LOST_POLLS].count(cells)
    for stall in np.flatnonzero(roll.total(there) % roll.size).tolist():
        own = slice(roll.first[stall], roll.first[stall] + roll.size[stall])
        odd = odd_in[stall].columns if stall in odd_in else roll.column[:0]
        scope[stall] = len(scopes)
        scopes.append(ascending_set(np.append(roll.column[own][there[own]], odd)))
    return scope, scopes


def _stands_out(odd: Reading, rest: Reading) -> bool:
    return any(value > limit.CONTRAST * rest[name] for name, value in odd.items())
