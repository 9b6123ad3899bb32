"""An account with what is said of it. The view draws a `Window`, and a `Report` shows one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..core.arrays import Ints
from ..core.run import Run
from ..core.wording import count, duration, gpu_hours, listing
from ..errors import UnknownName
from .budget.account import Account, Settings
from .budget.code import Line, lost_by_line
from .budget.incidents import Incident, incidents
from .budget.ledger import charge
from .budget.listed import in_window
from .budget.steps import steps_outside
from .budget.underfed import with_underfed
from .grid.device_stats import device_stats
from .grid.grid import Grid
from .grid.holdings import NO_HOLDINGS, one_job
from .grid.silences import NO_SILENCES, silences
from .jobs.excerpt import excerpt, rows_of
from .jobs.owners import Place
from .jobs.run_ends import between_runs
from .jobs.side_tables import LATE_S, NO_TABLES, rows_alone, tables_of
from .jobs.tally import Job, inferred_jobs, labelled_job, named
from .narrative.advice import actions
from .narrative.claims import Action
from .narrative.finding import Finding
from .narrative.findings import findings
from .narrative.summary import summary
from .narrative.verdict import Waster, verdict
from .stalls.counters.detect import detect
from .stalls.declared import declared
from .stalls.logs.join import join_log
from .stalls.stacks.join import join_stacks
from .stalls.stacks.unseen import with_ranks_together
from .stalls.table import Stalls
from .stalls.traces.measure import measure
from .training.capacity import Capacity, capacity


@dataclass(frozen=True, eq=False, repr=False)
class Window(Account):
    label: str | None = None
    """The job that all of these samples are labelled with."""
    whole: Window | None = None
    """For the result of `between`: the window of the whole run."""
    found_in: Window | None = None
    """For a job whose rows alone may not give it: the window in which it is `run.name`."""

    @cached_property
    def capacity(self) -> Capacity:
        return capacity(self)

    @cached_property
    def findings(self) -> list[Finding]:
        return findings(self)

    @cached_property
    def advice(self) -> list[Action]:
        jobs = self.jobs if self.has_several_jobs else []
        causes = {cause for job in jobs for cause in job.gpu_s}
        worst = {
            cause: max(jobs, key=lambda job: job.gpu_s.get(cause, 0)).title for cause in causes
        }
        return actions(self, self.findings, worst)

    @cached_property
    def summary(self) -> str:
        return summary(self, self.verdict, self.findings)

    @cached_property
    def verdict(self) -> str:
        waster = None
        if self.has_several_jobs and (jobs := self.jobs):
            name = jobs[0].title + (f" ({jobs[0].user})" if jobs[0].user else "")
            lost = [job.lost_gpu_hours for job in jobs]
            waster = Waster(len(jobs), name, lost[0], jobs[0].cause, sum(lost))
        return verdict(self, self.findings, self.code, waster)

    @property
    def remarks(self) -> list[str]:
        """The findings that the verdict and the first advice do not say already."""
        said = [self.verdict, *(action.evidence for action in self.advice[:1])]
        return [one.sentence for one in self.findings if one.sentence not in said]

    def amount(self, seconds: float) -> str:
        """Seconds of the budget, in words. Among several jobs, no clock showed that time."""
        hours = seconds * self.boards.sum() / 3600
        return gpu_hours(hours) if self.has_several_jobs else duration(seconds)

    @property
    def job_count(self) -> int:
        """At least as many as `jobs` has, with none of its work."""
        return int(self.holdings.job.max(initial=-1)) + 1

    @property
    def has_several_jobs(self) -> bool:
        return self.job_count > 1 and len(self.jobs) > 1

    @cached_property
    def code(self) -> list[Line]:
        return lost_by_line(self)

    @cached_property
    def incidents(self) -> list[Incident]:
        return incidents(self)

    @cached_property
    def jobs(self) -> list[Job]:
        """The most lost GPU-hours first."""
        jobs = [self._as_in_whole(job, job.holder) for job in self.own_jobs]
        return named(jobs, self.run, self.fleet, self.clock)

    def _as_in_whole(self, job: Job, holder: tuple[int, int]) -> Job:
        """A narrower window keeps the jobs' names."""
        return replace(job, name=self.whole._names.get(holder, "")) if self.whole else job

    @cached_property
    def _names(self) -> dict[tuple[int, int], str]:
        return {job.holder: job.name for job in self.jobs}

    @cached_property
    def own_jobs(self) -> list[Job]:
        if not self.seconds:
            return []
        return [labelled_job(self, self.label)] if self.label else inferred_jobs(self)

    def job(self, name: str) -> Window:
        """That job's own window. A narrower window gives its part of that."""
        if not (job := next((job for job in self.jobs if job.name == name), None)):
            names = listing([repr(job.name) for job in self.jobs]) or "no job"
            raise UnknownName(f"No job is called {name!r}. This run has {names}.")
        if not self.whole:
            return self.alone(job)
        own = self.whole.job(name)
        opens_s = own.clock.place(self.clock.origin)
        start_s, end_s = (
            max(opens_s, 0),
            min(opens_s + self.ledger.duration_s, own.ledger.duration_s),
        )
        return own.between(start_s, end_s) if end_s > start_s else own

    def alone(self, job: Job) -> Window:
        if self.label or len(rows_of(self, job)) == len(self.run.samples):
            return self
        return replace(self.excerpt(job), found_in=self)

    def excerpt(self, job: Job) -> Window:
        """Of one of its inferred jobs."""
        run = self.run
        if any(len(getattr(run, name)) for name in NO_TABLES):
            places = {
                one.holder: Place(None, one.columns, one.start_s, one.end_s)
                for one in self.own_jobs
                if one.start_s < job.end_s + 2 * LATE_S and one.end_s > job.start_s - 2 * LATE_S
            }
            place = places.pop(job.holder)
            run = replace(run, **tables_of(place, [*places.values()], run, self.clock, self.fleet))
        return excerpt(self, job, rows_alone(run, rows_of(self, job), job.name))

    def between(self, start_s: float, end_s: float) -> Self:
        return replace(super().between(start_s, end_s), whole=self.whole or self)

    def home_of(self, row: int) -> tuple[Window, int, Ints]:
        """For a row of `listed`: the window that has its samples, its row and our columns there."""
        return self, row, np.arange(len(self.grid.fleet))

    @property
    def stalls_outside(self) -> int:
        """Of those that are listed."""
        inside = in_window(self.stalls, self.ledger.duration_s)
        return int((~inside).sum()) if self.offset_s is None else 0

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = [*self.source_notes]
        if outside := self.stalls_outside:
            notes.append(f"Outside the window, and so not charged: {count(outside, 'stall')}.")
        notes += steps_outside(self.run, self.grid) if self.offset_s is None else []
        if (self.headroom_gb or 0) < 0:
            notes.append("Memory in use exceeds the ceiling: check hbm_gb and the memory's unit.")
        return tuple(notes)


def build_window(
    run: Run, settings: Settings, grid: Grid, label: str | None, among_jobs: bool = False
) -> Window:
    """One labelled job's samples, or unlabelled ones, which may lie `among_jobs` with labels."""
    run, notes = replace(run, gpu=run.gpu or _model_of(grid)), [*grid.notes]
    stats = device_stats(grid, settings.hbm_gb)
    stalls, holdings = declared(run.stalls, grid, stats), NO_HOLDINGS
    measured = measure(run.trace, grid) if run.trace and grid.period_s else None
    detects = settings.detect and not measured and grid.period_s
    if measured:
        stalls, quiet = Stalls.stacked([stalls, measured.stalls]), measured.silences
        unused = np.zeros(len(grid.fleet), bool)
        notes += measured.notes
    else:
        quiet, unused = silences(grid, stats.samples), ~stats.in_use
    if detects:
        found = detect(grid, stats, stalls, run.gpu, among_jobs)
        stalls, holdings = found.stalls, found.jobs
        notes += found.notes
    devices, window_s = len(grid.fleet), grid.duration_s or 0.0
    if label:
        holdings = one_job(quiet, devices, window_s).without(between_runs(run, grid))
    elif not (detects or among_jobs):
        holdings = one_job(NO_SILENCES, devices, window_s)
    elif among_jobs:  # Before a GPU's first sample here, and after its last, another job has it.
        seen = one_job(quiet, devices, window_s)
        holdings = holdings.within(seen, seen.column)
    run, stalls = join_log(run, grid, stalls)
    run, stalls = join_stacks(run, grid, stalls, bool(detects))
    holdings = with_ranks_together(run, grid, holdings)
    ledger = charge(stalls, quiet, unused, grid.boards, window_s)
    return Window(
        run=run,
        label=label,
        settings=settings,
        grid=grid,
        stats=stats,
        stalls=stalls,
        holdings=holdings,
        ledger=with_underfed(ledger, grid, stats) if detects else ledger,
        measured=measured,
        source_notes=(*run.notes, *notes),
    )


def _model_of(grid: Grid) -> str | None:
    """In a mixed fleet, one job's GPUs are mostly of one model."""
    codes, names = grid.labels.get("gpu_model", (np.empty(0, int), []))
    seen = np.unique(codes[codes >= 0])
    return names[seen[0]] if len(seen) == 1 else None
