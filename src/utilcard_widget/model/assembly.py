"""The window of several jobs, each analysed alone. No verdict can then depend on another job."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np

from ..core.arrays import Floats, Ints, Texts
from ..core.run import Run
from ..core.wording import count
from .budget.account import Settings
from .budget.code import Line
from .budget.ledger import Ledger
from .budget.listed import stall_ids
from .budget.steps import Progress
from .grid.build import lay_out
from .grid.clock import Clock
from .grid.device_stats import DeviceStats
from .grid.fleet import Fleet
from .grid.grid import Grid
from .grid.holdings import Holdings
from .grid.interval_stats import Figures
from .grid.lazy import Lazy
from .grid.placement import forced, period_of, placement, thinned
from .grid.rows import Rows
from .jobs.excerpt import excerpt, rows_of
from .jobs.merge import merged_code, merged_mwh, merged_stats
from .jobs.merge_ledger import merged_holdings, merged_ledger
from .jobs.merge_stalls import MergedStalls, merged_stalls
from .jobs.part import Part, by_device, narrowed
from .jobs.side_tables import rows_alone
from .jobs.tally import Job, named
from .narrative.finding import Finding
from .narrative.findings import of_several_jobs
from .narrative.hardware import SYMPTOMS
from .stalls.table import Stalls
from .training.capacity import Capacity
from .training.pooled import pooled
from .window import Window, build_window

MOST_NOTES = 12
JOBS_WITH_FINDINGS = 20
"""The costliest. Each of the others has its own, in its own report."""


class Assembly(Window):
    """Every figure is put together from the parts', when it is first asked for.

    The whole's grid is only drawn. Where it would be mostly empty it is thinned out.
    """

    measured = None

    def __init__(
        self,
        run: Run,
        settings: Settings,
        rows: Rows,
        parts: Sequence[Part[Window]],
        whole: Window | None = None,
        span_s: tuple[float, float] | None = None,
    ) -> None:
        """`span_s` is the stretch of the `whole` that a narrowed window shows."""
        self._rows, self.parts, self._span_s = rows, parts, span_s
        vars(self).update(run=run, settings=settings, whole=whole, offset_s=span_s and span_s[0])

    @cached_property
    def grid(self) -> Grid:
        grid = lay_out(self._rows, placement(self._rows) or thinned(self._rows))
        grid = grid.between(*self._span_s) if self._span_s else grid
        return replace(grid, duration_s=self.duration_s, boards=self.boards)

    @property
    def fleet(self) -> Fleet:
        return self._rows.devices[0]

    @property
    def clock(self) -> Clock:
        clock = self._rows.times.clock
        return clock.later(self._span_s[0]) if self._span_s else clock

    @cached_property
    def boards(self) -> Floats:
        own = [part.own.grid.boards for part in self.parts]
        return np.nan_to_num(by_device(self.parts, own, len(self.fleet), np.fmax), nan=1)

    @property
    def empty(self) -> bool:
        return False

    @cached_property
    def duration_s(self) -> float | None:
        if self._span_s:
            return self._span_s[1] - self._span_s[0]
        return self.period_s and round(max(part.end_s for part in self.parts), 9)

    @cached_property
    def period_s(self) -> float | None:
        return period_of(self._rows)

    @cached_property
    def stats(self) -> DeviceStats:
        return merged_stats(self.parts, len(self.fleet))

    @cached_property
    def _merged(self) -> MergedStalls:
        return merged_stalls(self.parts, self.duration_s or 0.0)

    @property
    def stalls(self) -> Stalls:
        return self._merged.stalls

    @cached_property
    def holdings(self) -> Holdings:
        return merged_holdings(self.parts)

    @cached_property
    def ledger(self) -> Ledger:
        return merged_ledger(self.parts, self._merged.same, self.boards, self.duration_s or 0.0)

    @cached_property
    def source_notes(self) -> tuple[str, ...]:
        own = Counter(note for part in self.parts for note in part.own.source_notes)
        notes = [note for note, _ in own.most_common(MOST_NOTES)]
        if len(own) > MOST_NOTES:
            notes.append(f"The jobs' own reports have {count(len(own) - MOST_NOTES, 'more note')}.")
        return (*self.run.notes, *notes)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        declaring = [part.own for part in self.parts if len(part.own.run.stalls)]
        between = sum(own.stalls_outside for own in declaring) - self.stalls_outside
        note = f"In no job's time, and so not charged: {count(between, 'stall')}."
        return (*super().notes, *[note] * (between > 0))

    @cached_property
    def ids(self) -> Texts:
        if self._span_s is None:
            return stall_ids(self.stalls, self.clock, self.fleet.names)
        return np.concatenate([part.own.ids for part in self.parts])[self._merged.first]

    @cached_property
    def inside(self) -> Figures:
        return self._merged.inside(self.parts, lambda: self.grid)

    @cached_property
    def outside_sums(self) -> Mapping[str, tuple[Floats, Ints]]:
        parts, devices = self.parts, len(self.fleet)

        def summed(signal: str) -> Any:
            each = zip(*(part.own.outside_sums[signal] for part in parts), strict=True)
            return tuple(by_device(parts, values, devices) for values in each)

        return Lazy(self._rows.measurements, summed)

    @cached_property
    def mwh(self) -> dict[str, float]:
        return merged_mwh(self.parts)

    @cached_property
    def _stepping(self) -> list[Part[Window]]:
        """The first two that have steps are enough to tell one series from several."""
        return [*islice((part for part in self.parts if part.own.progress), 2)]

    @property
    def stepping(self) -> Window:
        found = self._stepping or [part for part in self.parts if part.own.job_count]
        return found[0].own if len(found) == 1 else self

    @property
    def of_several_jobs(self) -> bool:
        return self.stepping is self

    @cached_property
    def progress(self) -> Progress | None:
        """Steps of different jobs are not one series."""
        found = self._stepping
        steps = found[0].own.progress if len(found) == 1 else None
        return steps and steps.shifted(found[0].offset_s)

    @cached_property
    def capacity(self) -> Capacity:
        return pooled(self, [part.own for part in self.parts])

    @cached_property
    def findings(self) -> list[Finding]:
        names: dict[int, list[str]] = {}
        for job in self.jobs:
            names.setdefault(job.holder[0], []).append(job.title)
        costliest = [*names.items()][:JOBS_WITH_FINDINGS]
        parts = [(jobs, self.parts[at]) for at, jobs in costliest]
        own = [(jobs, part.offset_s, self._findings_of(part.own)) for jobs, part in parts]
        return of_several_jobs(self, own)

    def _findings_of(self, own: Window) -> list[Finding]:
        """What a slow GPU costs counts in the whole's budget, as its other seconds do."""
        scale = self._share_of(own)
        return [
            one._replace(seconds=one.seconds * scale) if one.kind in SYMPTOMS else one
            for one in own.findings
        ]

    @cached_property
    def code(self) -> list[Line]:
        recorded = (part.own for part in self.parts if len(part.own.run.stacks))
        return merged_code((own.code, self._share_of(own)) for own in recorded)

    def _share_of(self, own: Window) -> float:
        return float(own.boards.sum() / self.boards.sum())

    @cached_property
    def job_count(self) -> int:
        return sum(part.own.job_count for part in self.parts)

    @cached_property
    def jobs(self) -> list[Job]:
        jobs = []
        for at, part in enumerate(self.parts):
            for job in part.own.own_jobs:
                placed = replace(
                    job,
                    columns=part.columns[job.columns],
                    start_s=job.start_s + part.offset_s,
                    end_s=job.end_s + part.offset_s,
                    holder=(at, job.holder[1]),
                )
                jobs.append(self._as_in_whole(placed, (part.number, job.holder[1])))
        return named(jobs, self.run, self.fleet, self.clock)

    def alone(self, job: Job) -> Window:
        """A labelled job, or a run of its own, is analysed afresh, to bear its own names."""
        part = self.parts[job.holder[0]]
        there = next(each for each in part.own.own_jobs if each.holder[1] == job.holder[1])
        notes = (*self.run.notes, *part.own.source_notes)
        own = replace(part.own, run=replace(part.own.run, notes=self.run.notes), source_notes=notes)
        there = replace(there, name=job.name)
        if not own.label and (part.vacant or len(rows_of(own, there)) < len(part.positions)):
            return replace(own.excerpt(there), found_in=self)
        run = rows_alone(own.run, part.positions, job.name)
        rows = Rows.of(run.samples)
        alone = build_window(run, self.settings, lay_out(rows, forced(rows)), own.label)
        if not np.isclose(alone.base_s, own.base_s):
            return replace(excerpt(own, there, run), found_in=self)
        return alone if own.label else replace(alone, found_in=self)

    def home_of(self, row: int) -> tuple[Window, int, Ints]:
        at, own_row = (each[self.listed.row[row]] for each in (self._merged.part, self._merged.row))
        if at >= 0:
            part = self.parts[at]
            for place in np.flatnonzero(part.own.listed.row == own_row).tolist():
                return part.own, place, part.columns
        return super().home_of(row)

    def between(self, start_s: float, end_s: float) -> Self:
        parts = narrowed(self.parts, self.ids[self._merged.same], start_s, end_s)
        opened_s = self.offset_s or 0.0
        span_s = opened_s + start_s, opened_s + end_s
        return type(self)(self.run, self.settings, self._rows, parts, self.whole or self, span_s)
