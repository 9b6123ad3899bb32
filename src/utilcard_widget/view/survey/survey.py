"""`survey`, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...cluster.failures import mttf_h
from ...cluster.results import Swept
from ...cluster.sweep import sweep
from ...cluster.verdict import summary
from ...core.frames import detached
from ...model.budget.gpu_seconds import gpus, job_size
from ...model.budget.workload import Workload
from ...model.json_values import plain
from ...model.report import Report, window_of
from ...model.training.checkpoints import CheckpointPlan
from ...sources.normalise.zones import Zone
from ...sources.readers import ReadOptions
from ..export import export
from .payload import standalone

if TYPE_CHECKING:
    from .widget import SurveyCard

IN_DICT = (
    *("summary", "start", "duration_s", "gpus", "simulated", "notes"),
    *("budget", "jobs", "users", "nodes", "failures", "hung", "skipped"),
)


def survey(
    data: Any,
    jobs: Any = None,
    *,
    workload: Workload | None = None,
    tz: Zone = None,
    executor: Any = None,
    columns: Mapping[str, str] | None = None,
    names: Sequence[str] | None = None,
    scratch: str | PathLike[str] | None = None,
) -> Survey:
    """Find which jobs waste a cluster and which nodes harm it, in telemetry of any size.

    Args:
        data: A Parquet dataset, a folder of logs, or a `prometheus(...)` source.
        jobs: `sacct` output, or a table of `job`, `start`, `end`, `nodes`, and optionally
            `devices`, `user` and `state`. Without it, jobs come from the samples' labels.
        workload: What a GPU costs.
        tz: The zone of times that state none, such as "Europe/Paris".
        executor: A `concurrent.futures.Executor` or a Dask `Client`. Default: this machine's cores.
        columns: Our column names mapped to yours, such as `{"time": "ts"}`.
        names: The column names, for logs with no header.
        scratch: A folder that every worker sees, for a sorted copy of the samples. The copy is
            deleted with the survey. Default: the system's temporary folder.

    Raises:
        TelemetryError: The input is bad. A job that cannot be read only goes to `skipped`.
    """
    options = ReadOptions(columns or {}, names=names, tz=tz)
    return Survey(sweep(data, jobs, workload, options, executor, scratch))


def _table(name: str) -> Any:
    return property(lambda survey: detached(getattr(survey._swept, name)))


class Survey:
    """Where a cluster's time went. `docs/cluster.md` lists the figures."""

    jobs: pd.DataFrame = _table("jobs")
    users: pd.DataFrame = _table("users")
    nodes: pd.DataFrame = _table("nodes")
    failures: pd.DataFrame = _table("failures")
    budget: pd.DataFrame = _table("budget")
    skipped: pd.DataFrame = _table("skipped")

    def __init__(self, swept: Swept) -> None:
        self._swept = swept
        self.start, self.duration_s, self.gpus = swept.origin, swept.duration_s, swept.gpus
        self.simulated, self.notes = swept.store.frame.simulated, [*swept.notes]
        self.hung = [name for name, one in swept.summaries.items() if one.hung]

    def __repr__(self) -> str:
        return f"<Survey: {self.summary}>"

    @property
    def summary(self) -> str:
        return summary(self._swept)

    @cached_property
    def widget(self) -> SurveyCard:
        """What a notebook shows. Its `job` is the one whose card is open."""
        from .widget import SurveyCard

        return SurveyCard(self._swept)

    def job(self, name: str) -> Report:
        """What `analyze` gives for that job's samples alone."""
        return self._swept.report(str(name))

    def checkpoint_plan(self, job: str, **known: Any) -> CheckpointPlan:
        """`Report.checkpoint_plan` for that job, with the time to failure that was measured."""
        report = self.job(job)
        size = job_size(window := window_of(report)) or gpus(window)
        return report.checkpoint_plan(mttf_h=mttf_h(self._swept.failures, size), **known)

    def to_dict(self) -> dict[str, Any]:
        """The survey as plain JSON values."""
        return {name: plain(getattr(self, name)) for name in IN_DICT}

    def to_html(self, path: str | PathLike[str] | None = None) -> str | None:
        """Write the view as one page that works offline. With no path, return it."""
        if "widget" in vars(self):
            return self.widget.to_html(path)
        return export(path, standalone(self._swept, None, for_export=True), bundle="survey")

    def _ipython_display_(self) -> None:
        self.widget._ipython_display_()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.widget._repr_mimebundle_(**options)
