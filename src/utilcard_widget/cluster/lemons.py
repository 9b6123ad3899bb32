"""Which nodes do harm across jobs, beyond what their share of the work would give by chance."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.wording import listing
from .signs import Clue, Sign, in_jobs, in_time

FALSE_ALARM = 0.01
"""The most that the chance may be that a healthy fleet, of any size, has a suspect."""
BURST_S = 600
"""A fault is followed by others for minutes. They count as one."""
NODE_FAILURES = ("NODE_FAIL", "BOOT_FAIL")
FAILURES = ("FAILED", *NODE_FAILURES)
"""Not the job's own memory or time running out."""


def node_table(stays: pd.DataFrame, faults: pd.DataFrame, nodes: list[str]) -> pd.DataFrame:
    """The most suspect first.

    Args:
        stays: A row for each node of each job: `job`, `node`, `user`, `state`, `failed_node`,
            `end_s`, `hours`, `leads` (it is the job's first), `waited_h` (what the job lost to
            it), `late` (no node cost it more) and `slow`.
        faults: `node` and `time_s`.
    """
    faults = faults.sort_values(["node", "time_s"])
    faulty = faults["node"][~(faults.groupby("node")["time_s"].diff() < BURST_S)]
    stays = stays.assign(bug=_bugs(stays))
    shared = stays[stays.duplicated("job", keep=False)]
    signs = [
        in_time("the hardware or the driver had a fault {}", stays, faulty, nodes),
        in_jobs("it had a slow or throttled GPU in {}", stays, stays["slow"]),
        # Rank 0 saves and logs while the others wait, so first nodes are compared with first nodes.
        in_jobs("other nodes waited for it in {}", shared, shared["late"], ["leads"]),
    ]
    tests = len(nodes) * sum(bool(sign.events) for sign in (*signs, *_failure_signs(stays)))
    limit = FALSE_ALARM / max(tests, 1)
    clues = [clue for sign in signs for clue in sign.clues()]
    suspects, more = _with_failures(stays, {c.node for c in clues if c.chance < limit}, limit)
    chance, evidence = dict[str, float](), dict[str, str]()
    for clue in sorted(clues + more):
        if clue.chance >= (1 if clue.node in suspects else FALSE_ALARM):
            continue  # Every node has some failures. Only an unusual number is worth reading.
        chance.setdefault(clue.node, clue.chance)
        sentence = f" {clue.words[0].upper()}{clue.words[1:]}."
        evidence[clue.node] = (evidence.get(clue.node, "") + sentence).strip()
    for node in evidence.keys() - suspects:
        evidence[node] += (
            " Among so many nodes, chance can explain that." if chance[node] >= limit else ""
        )

    index = pd.Index(nodes, dtype=object, name="node")
    failed = stays["node"][stays["state"].isin(FAILURES)]
    table = pd.DataFrame(
        {
            "jobs": stays["node"].value_counts().reindex(index, fill_value=0),
            "failed_jobs": failed.value_counts().reindex(index, fill_value=0),
            "incidents": faulty.value_counts().reindex(index, fill_value=0),
            "caused_gpu_hours": stays.groupby("node")["waited_h"].sum().reindex(index).fillna(0.0),
            "suspect": index.isin(suspects),
            "evidence": pd.Series([evidence.get(node) for node in nodes], index, object),
        }
    )
    chances = [chance.get(node, 1.0) for node in nodes]
    keys = np.array([-table["caused_gpu_hours"], chances, ~table["suspect"]], float)
    return table.iloc[np.lexsort(keys)]


def _with_failures(
    stays: pd.DataFrame, known: set[str], limit: float
) -> tuple[set[str], list[Clue]]:
    """A job's failure strikes all its nodes, so the failures of a suspect's jobs clear the rest."""
    suspects, clues, left = {*known}, list[Clue](), _without_jobs_on(stays, known)
    while True:
        found = {clue: sign for sign in _failure_signs(left) for clue in sign.clues()}
        if not found or (worst := min(found)).chance >= limit:
            break
        sign = found[worst]
        beyond = {clue.node for clue in found if found[clue] is sign and clue.chance < limit}
        alike = beyond & sign.struck_with(worst.node)
        if len(alike) == 1:
            suspects |= alike
        else:
            words = f"{worst.words}, always on {listing(sorted(alike))} together: test them apart"
            clues += [Clue(worst.chance, node, words) for node in alike]
        left = _without_jobs_on(left, alike)
    theirs = [c for sign in _failure_signs(stays) for c in sign.clues() if c.node in suspects]
    return suspects, [*clues, *theirs, *found]


def _without_jobs_on(stays: pd.DataFrame, nodes: set[str]) -> pd.DataFrame:
    return stays[~stays["job"].isin(stays["job"][stays["node"].isin(nodes)])]


def _failure_signs(stays: pd.DataFrame) -> list[Sign]:
    here = stays["failed_node"].isna() | (stays["failed_node"] == stays["node"])
    died, failed = stays["state"].isin(NODE_FAILURES) & here, stays["state"].isin(FAILURES) & here
    signs = [in_jobs("a node's failure ended {} on it", stays, died)]
    if (failed != died).any():
        sign = in_jobs("it saw {}", stays, failed)
        struck = sign.struck.assign(event=stays["bug"][failed])
        signs.append(replace(sign, noun="unrelated job failure", struck=struck))
    return signs


def _bugs(stays: pd.DataFrame) -> pd.Series:
    """A user's jobs that fail one after the other, with no success between, are one bug."""
    jobs = stays.drop_duplicates("job").sort_values("end_s")
    successes = (jobs["state"] == "COMPLETED").groupby(jobs["user"].fillna("")).cumsum()
    rows = zip(jobs["job"], jobs["state"], jobs["user"], successes, strict=True)
    bugs = {job: f"{user}\0{n}" if state == "FAILED" else job for job, state, user, n in rows}
    return stays["job"].map(bugs)
