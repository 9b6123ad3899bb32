"""Which job holds which GPU, and when, as far as a scheduler's table settles it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core.arrays import Floats, Ints
from ...core.hosts import short_host
from ...core.intervals import Intervals
from ...core.wording import count, listing
from ...errors import TelemetryError
from .table import spans_of

HANDOVER_S = 60
"""Jobs that overlap by less follow each other: Slurm gives a job 30 s to end, by default."""

Gpu = tuple[str | None, str]
"""Its node and its device."""


@dataclass(frozen=True, eq=False)
class Tenancies(Intervals):
    """Disjoint on each GPU, by GPU and then by time."""

    gpu: Ints
    row: Ints
    """Of the table."""

    def rows_at(self, gpu: Ints, time_s: Floats) -> Ints:
        """The row that holds each of these GPUs at each of these moments, or -1."""
        if not len(self) or not len(time_s):
            return np.full(len(time_s), -1)
        first_s = time_s.min()
        lane_s = time_s.max() - first_s + 2  # The GPUs lie end to end on one axis.
        own = self.shifted(-first_s).clipped(0, lane_s - 1)
        laid = Intervals(own.start_s + self.gpu * lane_s, own.end_s + self.gpu * lane_s)
        return np.append(self.row, -1)[laid.holding(time_s - first_s + gpu * lane_s)]


def tenancies(
    table: pd.DataFrame, gpus: Sequence[Gpu], span_s: tuple[float, float], labelled: Collection[str]
) -> tuple[Tenancies, list[str]]:
    """With notes on what stays open. `labelled` are the jobs that the samples already name."""
    start_s, end_s = spans_of(table)
    during = (start_s <= span_s[1]) & (end_s > span_s[0]) & (end_s > start_s) & (table["gpus"] != 0)
    named = table["job"].isin(labelled) | table["raw_id"].isin(labelled)
    on_node: dict[str | None, list[int]] = {}
    for at, (node, _) in enumerate(gpus):
        on_node.setdefault(node, []).append(at)
    find = node_finder(on_node)
    claims: list[tuple[int, int, bool]] = []
    rows = np.flatnonzero(during & ~named).tolist()
    for row, (nodes, devices, size) in zip(
        rows, table[["nodes", "devices", "gpus"]].to_numpy()[rows], strict=True
    ):
        seen = [*filter(None, map(find, nodes))] if nodes and None not in on_node else [*on_node]
        there = [at for node in seen for at in on_node[node]]
        if devices:
            claims += [(at, row, True) for at in there if gpus[at][1] in devices]
        else:
            # A node that the log leaves out is taken to be like those that it holds.
            whole = not size * len(seen) < len(there) * (len(nodes) or len(seen))
            claims += [(at, row, whole) for at in there]
    gpu, row, sure = np.array(claims, int).reshape(-1, 3).T
    order = np.lexsort((start_s[row], gpu))
    held = Tenancies(start_s[row], end_s[row], gpu, row)[order]
    nodes = pd.factorize(np.array([node or "" for node, _ in gpus], object))[0]
    tenant = pd.factorize(table["name"])[0][held.row] * len(gpus) + nodes[held.gpu]
    unsure = np.isin(tenant, tenant[_overlapping(held) | (sure[order] == 0)])
    notes = _open_notes(table["name"], held[unsure], gpus)
    if not claims and not (during & named).any():
        notes.append(_no_match(table, bool(during.any()), on_node))
    elif None in on_node and len({node for nodes in table["nodes"] for node in nodes}) > 1:
        notes.append("The log names no node, so it was taken to be from a node of every job.")
    return _handed_over(held[~unsure]), notes


def node_finder(nodes: Collection[str | None]) -> Callable[[object], str | None]:
    """What gives the log's name for a node of the scheduler's, if it has one."""
    found: dict[str, str] = {}
    for node in filter(None, nodes):
        if (other := found.setdefault(short_host(node), node)) != node:
            raise TelemetryError(
                f"The nodes {other!r} and {node!r} have the same short name, so the jobs cannot "
                "be placed. Name each node as the scheduler does."
            )
    return lambda node: found.get(short_host(node)) if isinstance(node, str) else None


def _overlapping(held: Tenancies) -> np.ndarray:
    reach_s = pd.Series(held.end_s).groupby(held.gpu).cummax().groupby(held.gpu).shift()
    next_s = pd.Series(held.start_s).groupby(held.gpu).shift(-1)
    return np.asarray((reach_s > held.start_s + HANDOVER_S) | (next_s + HANDOVER_S < held.end_s))


def _handed_over(held: Tenancies) -> Tenancies:
    next_s = pd.Series(held.start_s).groupby(held.gpu).shift(-1).to_numpy()
    return Tenancies(held.start_s, np.fmin(held.end_s, next_s), held.gpu, held.row)


def _open_notes(names: pd.Series, unsure: Tenancies, gpus: Sequence[Gpu]) -> list[str]:
    if not len(unsure):
        return []
    jobs = names.iloc[np.unique(unsure.row)].unique().tolist()
    nodes = listing(sorted({gpus[at][0] or "the node" for at in np.unique(unsure.gpu)}))
    return [
        f"{count(len(jobs), 'job')} ({listing(jobs)}) shared {nodes} or held only a part, and "
        "nothing says which GPU was whose, so no job or user is charged for those GPUs. Label the "
        "samples with their job, or add a `devices` column to the jobs."
    ]


def _no_match(table: pd.DataFrame, in_time: bool, nodes: Collection[str | None]) -> str:
    if not in_time:
        return "No job in the table held GPUs during the log. Check the dates, and tz= (--tz)."
    theirs = listing(sorted({node for nodes in table["nodes"] for node in nodes}))
    ours = listing(sorted(map(str, nodes)))
    return f"No job in the table ran on these GPUs: it names {theirs}, and the log {ours}."
