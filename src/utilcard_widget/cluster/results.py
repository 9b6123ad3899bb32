"""Every figure about a cluster, under the names that the manual gives them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..analysis import analyze
from ..core.causes import COMPUTE, NO_DATA, NO_JOB, UNUSED
from ..core.run import Instant
from ..core.wording import count, listing
from ..errors import UnknownName
from ..model.budget.ledger import NEGLIGIBLE, Bucket, buckets
from ..model.budget.workload import Workload
from ..model.grid.fleet import identify
from ..model.report import Report
from ..model.tables import job_table, table_of
from ..sources.normalise.clocks import seconds_of
from ..sources.normalise.times import as_dates
from ..sources.scheduler.table import spans_of
from .claims import records
from .failures import failure_table
from .lemons import node_table
from .stays import fault_table, runs_table, stays_table
from .store import Store
from .summaries import Outcome, Summary


@dataclass(frozen=True, eq=False, repr=False)
class Swept:
    """A cluster, once each job has been analysed."""

    store: Store
    claims: pd.DataFrame
    schedule: pd.DataFrame
    outcome: Outcome
    workload: Workload | None
    read_errors: list[str]
    claim_notes: list[str]

    @cached_property
    def span_s(self) -> tuple[float, float]:
        first_s, last_s = seconds_of(self.store.frame.samples["time"]).tolist()
        return first_s, max(last_s, self.outcome.end_s)

    @property
    def origin(self) -> Instant:
        return as_dates(self.store.frame.samples["time"]).iloc[0]

    @property
    def duration_s(self) -> float:
        return self.span_s[1] - self.span_s[0]

    @property
    def price(self) -> float:
        price = self.workload.usd_per_gpu_hour if self.workload else None
        return np.nan if price is None else price

    @cached_property
    def gpus(self) -> float:
        return round(float(self.claims.drop_duplicates(["group", "device"])["board"].sum()), 3)

    @cached_property
    def node_names(self) -> list[str]:
        """In natural order."""
        nodes = pd.DataFrame({"group": self.claims["group"].unique(), "device": ""})
        return [*filter(None, identify(nodes)[0].groups)]

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """By name, the most lost first. Jobs that were inferred apart may have been named alike."""
        uses = Counter(one.job.name for one in self.outcome.summaries)
        found = []
        for one in self.outcome.summaries:
            if uses[name := one.job.name] > 1 and not one.labelled:
                one = replace(one, job=replace(one.job, name=f"{name} on {one.nodes[0]}"))
            found.append(one)
        found.sort(key=lambda s: (-round(s.job.lost_gpu_hours, 12), s.job.start_s, s.job.name))
        return {one.job.name: one for one in found}

    @cached_property
    def jobs(self) -> pd.DataFrame:
        table = job_table([one.job for one in self.summaries.values()], self.workload)
        table[["start_s", "end_s"]] = (table[["start_s", "end_s"]] - self.span_s[0]).round(6)
        return table

    @cached_property
    def users(self) -> pd.DataFrame:
        sums = (
            self.jobs.assign(jobs=1).groupby("user")[["jobs", "gpu_hours", "lost_gpu_hours"]].sum()
        )
        lost: dict[str | None, Counter[str]] = {}
        for one in self.summaries.values():
            lost.setdefault(one.job.user, Counter()).update(one.job.lost)
        causes = [max(lost[user], key=lost[user].__getitem__, default=None) for user in sums.index]
        users = sums.assign(
            lost_usd=sums["lost_gpu_hours"] * self.price,
            cause=pd.Series(causes, sums.index, object),
        )
        return users.sort_values("lost_gpu_hours", ascending=False, kind="stable")

    @cached_property
    def runs(self) -> pd.DataFrame:
        return runs_table([*self.summaries.values()], self.schedule, self.node_names, self.span_s)

    @cached_property
    def nodes(self) -> pd.DataFrame:
        faults = fault_table(self.store.frame.incidents, self.node_names, self.span_s)
        return node_table(
            stays_table(self.runs, [*self.summaries.values()]), faults, self.node_names
        )

    @cached_property
    def suspects(self) -> list[str]:
        return [*self.nodes.index[self.nodes["suspect"]]]

    @cached_property
    def failures(self) -> pd.DataFrame:
        return failure_table(self.runs)

    @cached_property
    def buckets(self) -> list[Bucket]:
        """As a mean over the GPUs, like a report's."""
        gpu_s: Any = Counter({NO_JOB: self.outcome.unheld_gpu_s})
        for one in self.summaries.values():
            gpu_s.update(one.job.gpu_s)
        del gpu_s[NO_DATA]
        left_s = self.duration_s * self.gpus - gpu_s.total()
        # A job holds all its nodes from its first sample on any. If they are polled out of phase,
        # those seconds were also counted between the jobs.
        gpu_s[NO_DATA if left_s > 0 else NO_JOB] += left_s
        ends = {COMPUTE: -1, UNUSED: 1, NO_DATA: 2}
        names = sorted({COMPUTE, *gpu_s}, key=lambda name: (ends.get(name, 0), -gpu_s[name], name))
        floor_s = NEGLIGIBLE * self.duration_s * self.gpus
        return buckets(
            {n: gpu_s[n] / self.gpus for n in names if n == COMPUTE or gpu_s[n] > floor_s}
        )

    @cached_property
    def budget(self) -> pd.DataFrame:
        table = table_of(Bucket, self.buckets)
        hours = table["seconds"] * self.gpus / 3600
        return table.assign(
            gpu_hours=hours, usd=(hours * self.price).where(table["bucket"] != NO_DATA)
        )

    @cached_property
    def skipped(self) -> pd.DataFrame:
        """With the scheduler's jobs whose nodes gave no samples at all."""
        reasons = {}
        for unit, reason in self.outcome.skipped.items():
            own = self.claims[self.claims["unit"] == unit]
            reasons[own["job"].iloc[0] or f"(none) on {listing([*own['group'].unique()])}"] = reason
        if len(table := self.schedule):
            start_s, end_s = spans_of(table)
            during = (start_s < self.span_s[1]) & (end_s > self.span_s[0]) & (table["gpus"] != 0)
            seen = {*self.claims["job"].unique()}
            for name, job in table.loc[during, ["name", "job"]].to_numpy():
                if name not in seen and job not in seen:
                    reasons[name] = "No samples are known to be this job's. The notes may say why."
        index = pd.Index([*reasons], dtype=object, name="job")
        return pd.DataFrame({"reason": pd.Series([*reasons.values()], index, object)})

    @cached_property
    def notes(self) -> list[str]:
        notes = [f"Could not read {error}" for error in self.read_errors]
        notes[5:] = [f"Could not read {count(len(notes) - 5, 'more part')}."] if notes[5:] else []
        if len(self.skipped):
            names = listing([*self.skipped.index])
            notes.append(
                f"Not analysed: {count(len(self.skipped), 'job')} ({names}). See `skipped`."
            )
        if len({one.unit for one in self.summaries.values() if not one.labelled}) > 1:
            notes.append(
                "Jobs that nothing names were inferred a few nodes at a time, so one that spans "
                "many is listed in parts. Give jobs= (--jobs), or label the samples."
            )
        return [*notes, *self.claim_notes, *self.store.frame.notes]

    def report(self, name: str) -> Report:
        if (one := self.summaries.get(name)) is None:
            if name in self.skipped.index:
                raise UnknownName(f"Job {name!r} was not analysed. {self.skipped['reason'][name]}")
            names = listing([*map(repr, self.summaries)]) or "no job"
            raise UnknownName(f"No job is called {name!r}. This survey has {names}.")
        claims = records(self.claims[self.claims["unit"] == one.unit])
        run = self.store.run(claims, self.store.stretches(claims))
        if one.labelled:
            return analyze(replace(run, name=name), workload=self.workload)
        return analyze(run, workload=self.workload).job(one.name_in_unit)
