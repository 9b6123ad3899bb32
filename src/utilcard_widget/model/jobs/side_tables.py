"""Sharing a run's stalls, steps, stacks and incidents out among the parts of its samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Ints
from ...core.intervals import Intervals
from ...core.run import Run
from ...core.wording import count, listing
from ..grid.clock import Clock
from ..grid.fleet import Fleet
from ..stalls.declared import charged_rows, declared_times, labels_in, on_devices, stranger
from .owners import Entries, Place, handed_back, in_their_time, with_strays

DECLARED_ROW = "_declared_row"
"""In a part's stalls: the row of the whole table, which several jobs may share."""
NO_TABLES: dict[str, Any] = dict.fromkeys(
    ("stalls", "steps", "stacks", "incidents"), pd.DataFrame()
)
LATE_S = 300
"""A crash is logged, and a last step too, up to this long after its job's last sample."""
ENDINGS = ("crash", "nccl_timeout")


def shared_out(
    run: Run, clock: Clock, fleet: Fleet, places: Sequence[Place]
) -> tuple[list[dict[str, Any]], list[str]]:
    """For each of the run's places, the tables that have rows for it. Also returns notes."""
    shares: list[dict[str, Any]] = [{} for _ in places]
    notes: list[str] = []
    for name, table, entries, owners in _owned(run, clock, fleet, places):
        if name == "stalls":  # One in nobody's time is charged nothing, but is still listed.
            owners = with_strays(owners, entries, places, np.inf)
            table[DECLARED_ROW] = np.arange(len(table))
        taken = np.bincount(np.concatenate(owners), minlength=len(table))
        if name == "stalls":
            for job in labels_in(charged_rows(table[taken == 0]), "job")[:1]:
                raise stranger("job", job, [place.job for place in places if place.job])
        if name == "steps":
            notes += _unowned_steps(table, taken)
            owners = [rows[taken[rows] == 1] for rows in owners]
        for share, rows in zip(shares, owners, strict=True):
            if len(rows):
                share[name] = table.take(np.sort(rows))
    return shares, notes


def tables_of(
    place: Place, others: Sequence[Place], run: Run, clock: Clock, fleet: Fleet
) -> dict[str, Any]:
    """Every row that can be this place's, though it can be another's too."""
    owned = _owned(run, clock, fleet, [place, *others])
    return {name: table.take(np.sort(owners[0])) for name, table, _, owners in owned}


def rows_alone(run: Run, positions: Ints, name: str) -> Run:
    """The run with only these samples, as if nothing else had been logged."""
    stalls = run.stalls.drop(columns=DECLARED_ROW) if DECLARED_ROW in run.stalls else run.stalls
    return replace(run, samples=run.samples.take(positions), stalls=stalls, name=name)


def _owned(
    run: Run, clock: Clock, fleet: Fleet, places: Sequence[Place]
) -> Iterator[tuple[str, pd.DataFrame, Entries, list[Ints]]]:
    """Each table, its rows that name no job, and each place's rows."""
    labelled, none = any(place.job for place in places), np.empty(0, int)
    for name in NO_TABLES:
        if not len(table := getattr(run, name)):
            continue
        table, time = _on_the_clock(table.reset_index(drop=True), clock)
        job = labels_in(table, "job") if labelled else np.full(len(table), None)
        where, covers = on_devices(table, fleet)
        covers |= ~covers.any(axis=1, keepdims=True)  # Names that the samples lack say nothing.
        free = Entries(
            np.flatnonzero(pd.isna(job)), time, where, covers, name in ("steps", "stacks")
        )
        owners = in_their_time(free, places)
        if name == "incidents":
            crashes = free.among(pd.Index(labels_in(table, "kind")).isin(ENDINGS))
            owners = handed_back(owners, crashes, places)
        if name != "stalls":
            owners = with_strays(owners, free, places, LATE_S)
        by_job = pd.Series(job).groupby(job).indices
        named = (by_job.get(place.job or "", none) for place in places)
        yield name, table, free, [np.append(*rows) for rows in zip(owners, named, strict=True)]


def _on_the_clock(table: pd.DataFrame, clock: Clock) -> tuple[pd.DataFrame, Intervals]:
    """Plain seconds count from the whole window's start, which is not a part's."""
    if "start" in table:
        time = declared_times(table, clock)
        time = Intervals(time.start_s, np.fmax(time.start_s, time.end_s))  # An open one has no end.
    else:
        at_s = clock.seconds(table["time"], "A time") if "time" in table else np.nan
        time = Intervals(*np.broadcast_to(at_s, (2, len(table))))
    for name in table.columns.intersection(["time", "start", "end"]):
        if isinstance(clock.origin, pd.Timestamp) and table[name].dtype.kind != "M":
            table[name] = clock.instants(clock.seconds(table[name], name))
    return table, time


def _unowned_steps(table: pd.DataFrame, taken: Ints) -> list[str]:
    notes = []
    if shared := int((taken > 1).sum()):
        notes.append(
            f"Left out {count(shared, 'row')} of the steps, which could belong to several jobs. "
            "Give the steps a job column."
        )
    if strays := int((taken == 0).sum()):
        jobs = [*pd.Series(labels_in(table, "job")[taken == 0]).dropna().unique()]
        whose = f"belong to {listing(jobs)}, with no samples" if jobs else "fall in no job's time"
        notes.append(f"Left out {count(strays, 'row')} of the steps, which {whose}.")
    return notes
