"""Every figure about one window of a run, under the names that the manual gives them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from ..core.frames import detached
from ..core.run import Run
from ..core.wording import duration
from ..errors import TelemetryError
from . import tables
from .budget.account import Settings
from .budget.code import Line
from .budget.costs import costs
from .budget.incidents import Incident
from .budget.ledger import Bucket
from .budget.workload import Workload
from .build import build
from .json_values import plain
from .narrative.claims import Action
from .narrative.finding import Finding
from .selection import Selection
from .training.capacity import Capacity
from .training.checkpoints import CheckpointPlan, checkpoint_plan
from .window import Window

IN_DICT = (
    *("metric", "duration_s", "period_s", "idle_s", "idle_pct", "slowdown"),
    *("mean_occupancy_pct", "outside_occupancy_pct", "peak_memory_gb", "headroom_gb"),
    *("longest_stall", "verdict", "summary", "notes", "simulated"),
    *("budget", "jobs", "stalls", "culprits", "devices", "groups", "findings", "code", "incidents"),
    *("capacity", "costs", "advice"),
)


def _table(make: Callable[[Window], pd.DataFrame]) -> Any:
    """Made on first use. Each caller gets a copy, so nothing they do to it reaches the report."""

    def table(report: Report) -> pd.DataFrame:
        if make not in report._tables:
            report._tables[make] = make(report._window)
        return detached(report._tables[make])

    return property(table)


def _figure(name: str) -> Any:
    return property(lambda report: getattr(report._window, name))


class Report:
    """Where a run's time went. `docs/api.md` lists the figures; an unknown one is None."""

    __slots__ = ("__weakref__", "_tables", "_window")

    empty: bool = _figure("empty")
    duration_s: float | None = _figure("duration_s")
    period_s: float | None = _figure("period_s")
    idle_s: float | None = _figure("idle_s")
    idle_pct: float | None = _figure("idle_pct")
    mean_occupancy_pct: float | None = _figure("mean_occupancy_pct")
    outside_occupancy_pct: float | None = _figure("outside_occupancy_pct")
    peak_memory_gb: float | None = _figure("peak_memory_gb")
    headroom_gb: float | None = _figure("headroom_gb")
    slowdown: float | None = _figure("slowdown")
    verdict: str = _figure("verdict")
    summary: str = _figure("summary")
    capacity: Capacity = _figure("capacity")
    workload: Workload | None = _figure("workload")

    budget: pd.DataFrame = _table(lambda window: tables.table_of(Bucket, window.buckets))
    stalls: pd.DataFrame = _table(lambda window: tables.stall_table(window.listed))
    jobs: pd.DataFrame = _table(lambda window: tables.job_table(window.jobs, window.workload))
    culprits: pd.DataFrame = _table(tables.culprit_table)
    devices: pd.DataFrame = _table(tables.device_table)
    groups: pd.DataFrame = _table(tables.group_table)
    findings: pd.DataFrame = _table(lambda window: tables.table_of(Finding, window.findings))
    code: pd.DataFrame = _table(lambda window: tables.table_of(Line, window.code))
    incidents: pd.DataFrame = _table(lambda window: tables.table_of(Incident, window.incidents))
    costs: pd.DataFrame = _table(costs)
    advice: pd.DataFrame = _table(lambda window: tables.table_of(Action, window.advice))

    def __init__(self, window: Window) -> None:
        self._window = window
        self._tables: dict[object, pd.DataFrame] = {}

    def __repr__(self) -> str:
        return f"<Report: {self.summary}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """The run says it all. A server's address and credentials stay behind."""
        window, run = self._window, self._window.run
        if window.whole:
            return Report.between, (Report(window.whole), *window.span_s)
        if window.found_in:
            return Report.job, (Report(window.found_in), run.name)
        return _analysed, (
            replace(run, coarse=run.coarse and run.coarse.offline()),
            window.settings,
        )

    @property
    def run(self) -> Run:
        return self._window.run.detached()

    @property
    def simulated(self) -> bool:
        return self._window.run.simulated

    @property
    def metric(self) -> str | None:
        return None if self.empty else self._window.grid.metric

    @property
    def notes(self) -> list[str]:
        return [*self._window.notes]

    @property
    def longest_stall(self) -> pd.Series | None:
        stalls = self._window.listed
        return None if stalls.longest is None else tables.stall_row(stalls, stalls.longest)

    def checkpoint_plan(
        self,
        *,
        mttf_h: float,
        devices: int | None = None,
        checkpoint_s: float | None = None,
        restart_s: float | None = None,
    ) -> CheckpointPlan:
        """The best checkpoint interval, and the accepted share to expect on `devices` GPUs."""
        return checkpoint_plan(self._window, mttf_h, devices, checkpoint_s, restart_s)

    def job(self, name: str) -> Report:
        """That job's own report, with the figures of its row in `jobs`."""
        return Report(self._window.job(str(name)))

    def select(self, stall_id: str) -> Selection:
        if stall_id not in self._window.listed.place_of:
            raise KeyError(f"No stall has the id {stall_id!r}: see report.stalls.index.")
        return Selection(self._window, stall_id)

    def between(self, start_s: float, end_s: float) -> Report:
        """The report of a narrower window, with the same verdicts and the same stall ids."""
        window_s = self.duration_s or 0.0
        if not max(start_s, 0) < min(end_s, window_s):
            raise TelemetryError(
                f"between({start_s}, {end_s}) holds none of the window, which is "
                f"{duration(window_s)} long. Give seconds from its start, the earlier first."
            )
        return Report(self._window.between(max(start_s, 0.0), min(end_s, window_s)))

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON values."""
        return {name: plain(getattr(self, name)) for name in IN_DICT}


def window_of(report: Report) -> Window:
    """The arrays behind a report, for the layers above the model."""
    return report._window


def _analysed(run: Run, settings: Settings) -> Report:
    return Report(build(run, settings))
