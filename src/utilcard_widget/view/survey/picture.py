"""Nodes by time, with the jobs on them. It grows with the pixels, not with the jobs."""

import numpy as np

from ...cluster.results import Swept
from ...core.causes import COMPUTE
from ..colours import fill
from ..export import Payload

MOST_ROWS, COLUMNS = 256, 900
SOUND_PCT = 10
"""A job that loses less is drawn as Compute."""


def picture(swept: Swept) -> Payload:
    """Each cell has the row of a job in the table, or -1. Of several, the one that lost most."""
    nodes = swept.node_names or [""]
    rows = min(len(nodes), MOST_ROWS)
    row_of = {node: at * rows // len(nodes) for at, node in enumerate(nodes)}
    jobs = swept.jobs
    edges = jobs[["start_s", "end_s"]].to_numpy() * COLUMNS / (swept.duration_s or 1)
    first = np.rint(edges[:, 0]).astype(int).clip(0, COLUMNS - 1)
    last = np.maximum(np.rint(edges[:, 1]).astype(int), first + 1)
    cells = np.full((rows, COLUMNS), -1, "<i4")
    for at, one in reversed([*enumerate(swept.summaries.values())]):
        cells[[row_of[node] for node in one.nodes if node in row_of], first[at] : last[at]] = at
    causes = jobs["cause"].where(jobs["lost_pct"] >= SOUND_PCT, COMPUTE).fillna(COMPUTE)
    codes, names = causes.factorize()
    suspects = {*swept.suspects}
    named = [*sorted(suspects), *nodes[:: -(-len(nodes) // 32)]]
    return {
        "rows": rows,
        "columns": COLUMNS,
        "cells": cells,
        "fills": [fill(name) for name in names],
        "fill_of": codes.astype("<i4"),
        "labels": [{"row": row_of[n], "name": n, "suspect": n in suspects} for n in named],
        "caption": f"A job that lost {SOUND_PCT}% or more has the colour of its main cause."
        + f" A row holds up to {-(-len(nodes) // rows)} nodes." * (len(nodes) > rows),
    }
