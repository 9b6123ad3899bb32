"""What each job met on each node, from its samples and from the scheduler."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.faults import blames_node
from ..model.jobs.side_tables import LATE_S
from ..sources.normalise.clocks import seconds_of
from ..sources.scheduler.table import spans_of
from ..sources.scheduler.tenancy import node_finder
from .summaries import Summary


class JobRun(NamedTuple):
    job: str
    user: str | None
    end_s: float
    hours: float
    gpus: float
    nodes: list[str]
    state: str | None = None
    failed_node: str | None = None


def runs_table(
    summaries: Sequence[Summary], table: pd.DataFrame, nodes: list[str], span_s: tuple[float, float]
) -> pd.DataFrame:
    """A row for each job in the window. The scheduler also knows those that were not analysed."""
    runs = {}
    for one in summaries:
        job, hours = one.job, (one.job.end_s - one.job.start_s) / 3600
        runs[job.name] = JobRun(job.name, job.user, job.end_s, hours, job.gpus, one.nodes)
    find = node_finder(nodes)
    for name, rows in _scheduled(table, span_s).items():
        seen, last = runs.get(name), max(rows, key=lambda row: row.end_s)
        listed = (find(node) for row in rows for node in row.nodes)
        if on := [*dict.fromkeys([*(seen.nodes if seen else ()), *filter(None, listed)])]:
            hours = (last.end_s - min(row.start_s for row in rows)) / 3600
            gpus = seen.gpus if seen and not last.gpus > seen.gpus else last.gpus
            failed = find(last.failed_node)
            runs[name] = JobRun(name, last.user, last.end_s, hours, gpus, on, last.state, failed)
    frame = pd.DataFrame([*runs.values()], columns=[*JobRun._fields], dtype=object)
    return frame.astype(dict.fromkeys(["end_s", "hours", "gpus"], float))


def _scheduled(table: pd.DataFrame, span_s: tuple[float, float]) -> dict[str, list[Any]]:
    """Each job's rows, cut to the window. How a job ended after it does not count."""
    rows: dict[str, list[Any]] = {}
    if len(table):
        start_s, end_s = spans_of(table)
        table = table.assign(
            start_s=np.maximum(start_s, span_s[0]),
            end_s=np.minimum(end_s, span_s[1]),
            state=table["state"].mask(table["state"].notna() & (end_s > span_s[1] + LATE_S), ""),
        )
        for row in table[(table["end_s"] >= table["start_s"]) & (table["gpus"] != 0)].itertuples():
            rows.setdefault(str(row.name), []).append(row)
    return rows


def stays_table(runs: pd.DataFrame, summaries: Sequence[Summary]) -> pd.DataFrame:
    """As `node_table` takes it."""
    stays = runs.explode("nodes", ignore_index=True).rename(columns={"nodes": "node"})
    stays = stays[stays["node"] != ""]
    waited_h = {(one.job.name, n): h for one in summaries for n, h in one.waited_h.items()}
    slow = {(one.job.name, node) for one in summaries for node in one.slow}
    pairs = [*zip(stays["job"], stays["node"], strict=True)]
    stays = stays.assign(
        leads=~stays.duplicated("job"),
        waited_h=np.array([waited_h.get(pair, 0.0) for pair in pairs]),
        slow=np.array([pair in slow for pair in pairs], bool),
    )
    most_h = stays.groupby("job")["waited_h"].transform("max")
    return stays.assign(late=(stays["waited_h"] == most_h) & (most_h > 0))


def fault_table(
    incidents: pd.DataFrame, nodes: list[str], span_s: tuple[float, float]
) -> pd.DataFrame:
    """The faults in the window that speak against a known node."""
    if "group" not in incidents:
        return pd.DataFrame({"node": pd.Series(dtype=object), "time_s": pd.Series(dtype=float)})
    incidents, find = incidents[blames_node(incidents)], node_finder(nodes)
    node = pd.Series([*map(find, incidents["group"])], dtype=object)
    faults = pd.DataFrame({"node": node, "time_s": seconds_of(incidents["time"])})
    return faults[faults["time_s"].between(span_s[0], span_s[1] + LATE_S)].dropna()
