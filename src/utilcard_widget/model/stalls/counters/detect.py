"""Finding stalls in counters. `docs/detection.md` gives the rules, and `thresholds` the numbers.

Memory shows each GPU's `tenancy`, and its `levels` give each sample one of the `states`. GPUs are
grouped into jobs, which vote on a `timeline`. Their stalled polls join into `segments`; those that
are not the job's `lifecycle` or its `rhythm` are stalls, which we `examine`.
"""

from dataclasses import dataclass, replace

import numpy as np

from ....core import causes
from ....core.arrays import Bools, Texts
from ....core.run import SILENT_PERIODS
from ...grid.device_stats import DeviceStats
from ...grid.grid import Grid
from ...grid.holdings import NO_HOLDINGS, Holdings
from ...grid.runs import Runs
from ..table import POOLED, Spans, Stalls
from . import thresholds as limit
from .boards import board_w
from .declared import covered
from .examine import examine, explained
from .infer_jobs import holdings, inferred_jobs, labelled_job, with_crashed_ranks
from .lifecycle import has_worked, phases
from .rhythm import brief, routine
from .segments import in_seconds, logged_parts, segments, split_at_turns
from .states import states
from .tenancy import tenancy
from .timeline import Timeline

BLIND = (
    "With utilisation alone, waits in a collective cannot be seen: a waiting GPU reads 100%. "
    "Log power or SM activity too."
)
ALONE = (
    "Some GPUs do not stop and start with any other, so each is judged alone and none is blamed. "
    "If they belong to one job, add a job column."
)
SKEWED = "The hosts' clocks disagree by about {:.0f} s. Their stalls were matched up."
BURSTY = "Work comes in bursts, as on an inference server, so its usual pauses count as Underfed."


@dataclass(frozen=True)
class Detection:
    stalls: Stalls
    """The declared ones, with a culprit and evidence where the samples show one; then the rest."""
    jobs: Holdings
    """The jobs that the samples show. Time outside them is no job's."""
    notes: tuple[str, ...]


def detect(
    grid: Grid,
    stats: DeviceStats,
    declared: Stalls,
    gpu: str | None = None,
    among_jobs: bool = False,
) -> Detection:
    """`grid` is one labelled job, or has no labels. `gpu` is the GPUs' model.

    `among_jobs` says that labelled jobs have the time for which unlabelled GPUs are silent.
    """
    grid, in_use = grid.polls, np.count_nonzero(stats.in_use & (stats.samples > 0))
    if not in_use:
        return Detection(declared, NO_HOLDINGS, ())
    labelled = "job" in grid.labels and bool(grid.labels["job"][0].max() >= 0)
    gpus = tenancy(grid, stats, board_w(grid, gpu), labelled, among_jobs)
    cells = states(grid, gpus)
    if labelled:
        teams = labelled_job(grid, gpus, cells)
    else:
        gpus, cells = with_crashed_ranks(grid, gpus, cells)
        teams = inferred_jobs(grid, gpus, cells, declared, among_jobs)
    notes = {BLIND: in_use > 1 and grid.metric == "gpu_util" and "power_w" not in grid.signals}
    if len(cells.stopped) or len(gpus.empty):
        line = Timeline(grid, gpus, cells, teams)
        barred, declared_runs = covered(line, declared)
        found, notes[BURSTY] = _detected(line, barred, declared)
        scopes = set(found.scope[found.cause == causes.HOST_SIDE_STALL].tolist())
        notes[ALONE] = (
            in_use > 1 and not labelled and any(len(found.scopes[s]) == 1 for s in scopes)
        )
        skew = np.ptp(teams.skew)
        notes[SKEWED.format(skew * line.period_s)] = skew > 1 and skew * line.period_s >= 1
        if len(declared.spans):
            found = Stalls.stacked([_with_culprits(line, declared, declared_runs), found])
        declared = found
    return Detection(declared, holdings(grid, gpus, teams), (*filter(notes.get, notes),))


def _detected(line: Timeline, barred: Runs, declared: Stalls) -> tuple[Stalls, bool]:
    """The stalls, and whether pauses between bursts of work were left out of them."""
    grid, stops = line.grid, segments(line)
    life, life_causes = phases(line, stops)
    runs = logged_parts(line, (split_at_turns(line, stops - life) | life) - barred)
    waits, in_life = 2 * line.waits.count(runs) >= line.stalled.count(runs), life.holds(runs.start)
    cause = np.where(waits, causes.COLLECTIVE_WAIT, causes.HOST_SIDE_STALL).astype(object)
    cause[in_life] = life_causes[life.index(runs.start[in_life])]

    short = brief(line.logged.count(runs), grid.pace_s[line.row(runs.start)], line.states.renewal)
    usual = _routine(line, runs, cause)
    # One reading is enough to show that memory was let go.
    listed = ~short & ~usual | in_life & (line.released.count(runs) > 0)
    # With utilisation, the budget finds the Underfed time of the others in their samples.
    kept = listed | line.states.faint
    runs, cause, listed, in_life = runs[kept], cause[kept], listed[kept], in_life[kept]
    start_s, end_s = in_seconds(line, runs, barred, declared)
    least = np.where(in_life | ~listed, len(grid.row_s) + 1, (runs.length + 1) // 2)
    seen = examine(line, runs, start_s, least)
    cause[seen.held_up] = causes.WAITING_ON_A_RANK
    cause[~listed] = causes.UNDERFED

    last = line.closes(runs.stop)
    if "memory_gb" not in grid.signals:
        ended = last & seen.still & (cause == causes.HOST_SIDE_STALL) & ~line.opens(runs.start)
        cause[ended & has_worked(line)[line.team_at(runs.start)]] = causes.AFTER_THE_JOB
    heard_s = grid.row_s[-1] - grid.row_s[line.row(runs.stop - 1)]
    last &= (heard_s < SILENT_PERIODS * grid.pace_s[-1]) & ~line.released.holds(runs.stop - 1)
    charged = ~seen.light | in_life
    listed &= charged
    columns = {"start_s": start_s, "end_s": end_s, "cause": cause, "scope": seen.scope}
    spans = Spans(**columns, stall=np.where(listed, listed.cumsum() - 1, POOLED))[charged]
    columns |= {"culprit": seen.culprit, "held_share": seen.held_share, "ongoing": last}
    backing = explained(line, runs, cause, seen.readings).evidence(np.flatnonzero(listed))
    columns = {name: values[listed] for name, values in columns.items()}
    stalls = Stalls.of("detected", seen.scopes, spans, backing, **columns)
    return stalls, bool((usual & ~short).sum() >= limit.BURSTS)


def _routine(line: Timeline, runs: Runs, cause: Texts) -> Bools:
    idle, team, usual = cause == causes.HOST_SIDE_STALL, line.team_at(runs.start), cause == ""
    polls, work_polls = line.stalled.count(runs), (line.logged - line.stalled).count(line.lanes)
    usual[idle] = routine(
        runs[idle], polls[idle], team[idle], work_polls, line.period_s, line.states.renewal
    )
    return usual | idle & (polls < line.chance_polls[team])


def _with_culprits(line: Timeline, declared: Stalls, runs: Runs) -> Stalls:
    stalled, waits = line.stalled.count(runs), line.waits.count(runs)
    rows = np.flatnonzero((stalled > 1) & (line.size[line.team_at(runs.start)] > 1))
    # A wait inside a longer stall has a culprit too, who answers only for that part.
    least = (np.where(waits > 1, waits, stalled)[rows] + 1) // 2
    seen = examine(line, runs[rows], declared.start_s[rows], least)
    culprit, held_share = declared.culprit.copy(), declared.held_share.copy()
    culprit[rows], held_share[rows] = seen.culprit, seen.held_share
    backing = dict(zip(rows.tolist(), seen.readings.evidence(np.arange(len(rows))), strict=True))
    return replace(declared, culprit=culprit, held_share=held_share).backed(backing)
