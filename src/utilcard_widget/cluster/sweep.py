"""The two passes of a survey: sort the source by GPU, then analyse it a job at a time."""

import os
import shutil
import tempfile
import weakref
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import TelemetryError
from ..model.budget.workload import Workload
from ..sources.normalise.zones import zone_of
from ..sources.readers import ReadOptions
from ..sources.scheduler.assign import scheduled
from ..sources.scheduler.readers import jobs_from
from .claims import claims_on, records
from .pieces import PIECE_ROWS, packed, pieces_of
from .results import Swept
from .spill import spill
from .store import Store, gathered
from .summaries import Outcome, lost, summarised
from .workers import pool, results

JOB_ROWS = 20_000
"""A job's fixed cost, as the rows that would take as long."""
CELL_ROWS = 0.25
"""Between jobs a node has few rows, but their grid has a cell for every poll, of this weight."""
UNLABELLED_PIECES = 4
"""A job is inferred whole only if its nodes go together. This many take about 0.7 GB."""


def sweep(
    data: Any,
    jobs: Any,
    workload: Workload | None,
    options: ReadOptions,
    executor: Any,
    scratch: str | os.PathLike[str] | None,
) -> Swept:
    if not isinstance(workload, Workload | None):
        raise TelemetryError(f"workload is a {type(workload).__name__}. Give a Workload(...).")
    table, tz = (
        None if jobs is None else jobs_from(jobs),
        zone_of(options.tz),
    )  # Bad input fails at once.
    pieces = pieces_of(data, replace(options, tz=tz))
    folder = _scratch_folder(scratch)
    try:
        with pool(executor, len(pieces)) as workers:
            tasks = [partial(spill, piece, folder) for piece in pieces]
            spilled = (one for some in results(workers, tasks, "Reading") for one in some)
            store, series, errors = gathered(spilled, tz)
            if (series["first_s"] == series["last_s"]).all():
                raise TelemetryError(
                    "Each GPU has one sample, and a survey needs a stretch of time. For a "
                    "snapshot, use UtilCard(...) or `utilcard report`."
                )
            frame = scheduled(store.frame, table, tz)
            claims, notes = claims_on(series, frame.jobs)
            store = Store(replace(frame, jobs=pd.DataFrame()), store.shelves, any(claims["job"]))
            claims["unit"], batches = _units(claims)
            claims = claims.sort_values("unit", kind="stable")
            firsts = claims["unit"].searchsorted([units[0] for units in batches[1:]])
            batched = np.split(records(claims), firsts)
            work = [partial(summarised, store.narrowed(some), some) for some in batched]
            outcomes = [
                *results(workers, work, "Analysing", lambda at, why: lost(batches[at], why))
            ]
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    outcome = Outcome.joined(outcomes)
    swept = Swept(store, claims, frame.jobs, outcome, workload, errors, notes)
    weakref.finalize(swept, shutil.rmtree, folder, ignore_errors=True)
    return swept


def _scratch_folder(scratch: str | os.PathLike[str] | None) -> Path:
    try:  # Hidden, so that a later survey passes over it if it lies among the logs.
        return Path(tempfile.mkdtemp(prefix=".utilcard-", dir=scratch)).absolute()
    except OSError as error:
        raise TelemetryError(f"scratch must be a folder to write in: {error}.") from None


def _units(claims: pd.DataFrame) -> tuple[pd.Series, list[list[int]]]:
    """Each claim's unit, and the units of each task.

    The largest jobs come first, so that the workers finish together. The rest go by time, so that
    a task searches few shelves.
    """
    labelled = claims["job"] != ""
    jobs = claims[labelled].groupby("job").agg({"rows": "sum", "from_s": "min"})
    rows = jobs["rows"].iloc[np.lexsort((jobs["from_s"], -(jobs["rows"] // PIECE_ROWS)))]
    unit = claims["job"].map(pd.Series(range(len(rows)), rows.index))
    batches = [*packed(enumerate(rows + JOB_ROWS), PIECE_ROWS)]
    free = claims[~labelled].groupby("group")["rows"].sum()
    free = free.clip(lower=claims.groupby("group")["rows"].sum()[free.index] * CELL_ROWS)
    unit_of: dict[Any, int] = {}
    most = PIECE_ROWS * (1 if len(rows) else UNLABELLED_PIECES)
    for number, nodes in enumerate(packed(free.items(), most), len(rows)):
        unit_of |= dict.fromkeys(nodes, number)
        batches.append([number])
    return unit.fillna(claims["group"].map(unit_of)).astype(int), batches
