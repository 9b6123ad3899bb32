"""UtilCard's own recordings, as in docs/recording-format.md. Version 1 must always open."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Floats, Ints
from ...core.faults import xid_text
from ...core.run import MEASUREMENTS, OCCUPANCY, TABLES, Run
from ...core.wording import count
from ...errors import TelemetryError
from ..normalise.stack import stack
from .marks import joined_marks, marks_of
from .processes import processes
from .rows import KIND, STEPS, TEXTS, Rows, dates
from .stacks import counted_steps, stacks
from .uuids import told_apart, with_uuids

__all__ = ["check_columns", "joined_marks", "recognises", "recorded_times", "to_run", "told_apart"]

_ANY_VERSION = re.compile(r"utilcard_v\d+")


def recognises(columns: Iterable[object]) -> bool:
    return any(_ANY_VERSION.fullmatch(_as_written(name)) for name in columns)


def recorded_times(run: Run) -> list[pd.Series]:
    """With no GPU to sample, these are the clock that a log beside the recording has to meet."""
    columns = run.stacks.get("time"), run.steps.get("time"), run.stalls.get("start")
    dated = (times for times in columns if times is not None and times.dtype.kind == "M")
    return [times for times in dated if times.dt.tz is not None and times.count()]


def _as_written(name: object) -> str:
    """`gpu_util`, for a header that was tidied into `GPU Util`."""
    return "_".join(str(name).lower().split())


def check_columns(columns: Sequence[str]) -> None:
    if KIND not in columns:
        found = next(filter(_ANY_VERSION.fullmatch, columns), "no version")
        raise TelemetryError(
            f"This recording is in a newer format ({found}) than this release reads ({KIND}). "
            "Upgrade UtilCard to open it."
        )
    if missing := [name for name in (*TEXTS, *STEPS) if name not in columns]:
        raise TelemetryError(
            f"This recording has lost its {missing[0]!r} column. Use the original."
        )


def to_run(table: pd.DataFrame, among_others: bool = False) -> Run:
    """A recording's rows, or those of several end to end.

    `among_others`, its GPUs carry their UUIDs, for `told_apart`.
    """
    table = table.set_axis([*map(_as_written, table)], axis=1)
    check_columns([*map(str, table)])
    starts = np.flatnonzero(table[KIND] == "start")
    edges = [0, *starts[starts > 0], len(table)]
    each = [Rows(table.iloc[first:stop]) for first, stop in pairwise(edges)]
    if len(each) > 1:
        return _joined(told_apart([with_uuids(_run(rows), rows) for rows in each]))
    run = _joined([_run(each[0])])
    return with_uuids(run, each[0]) if among_others else run


def _joined(recordings: Sequence[Run]) -> Run:
    """One run from a recording per node, or per restart."""
    models = {run.gpu for run in recordings if len(run.samples)}
    tables: dict[str, Any] = {
        name: stack([getattr(r, name) for r in recordings]) for name in TABLES
    }
    return replace(
        Run(**tables),
        stalls=joined_marks(recordings),
        notes=tuple(dict.fromkeys(note for run in recordings for note in run.notes)),
        gpu=models.pop() if len(models) == 1 else None,
    )


def _run(rows: Rows) -> Run:
    samples, noted = _samples(rows), rows.of_kind("note")
    notes = [*map("{}: {}".format, rows.text("group", noted), rows.text("text", noted))]
    if len(samples) and samples.columns.intersection([*OCCUPANCY]).empty:
        samples = samples[:0]
        notes.append("The driver gave no utilisation or SM activity. Record with DCGM instead.")
    elif samples.empty and not notes:
        notes.append("The recording holds no GPU sample yet.")
    models = {*rows.text("text", rows.of_kind("gpu"))} - {""}
    sampled, marked = processes(rows), _marked_steps(rows)
    return Run(
        samples=samples,
        stalls=marks_of(rows),
        steps=counted_steps(rows, sampled) if sampled and marked.empty else marked,
        incidents=_incidents(rows),
        stacks=stacks(rows, sampled),
        notes=tuple(notes),
        gpu=models.pop() if len(models) == 1 else None,
    )


def _samples(rows: Rows) -> pd.DataFrame:
    at = rows.of_kind("sample")
    time_s, device = rows.numbers["time"][at], rows.text("device", at)
    measured = {name: rows.numbers[name][at] for name in MEASUREMENTS if name in rows.numbers}
    if len(limits := rows.of_kind("limit")) and "power_w" in rows.numbers:
        measured["power_limit_w"] = _limits_w(rows, limits, time_s, device)
    return pd.DataFrame(
        {
            "time": dates(time_s),
            "group": rows.text("group", at),
            "device": device,
            **{name: values for name, values in measured.items() if not np.isnan(values).all()},
        },
        copy=False,
    )


def _limits_w(rows: Rows, limits: Ints, time_s: Floats, device: pd.Categorical) -> Floats:
    """A power limit is written when it changes, and holds from then on."""
    limit_w, limited = np.full(len(time_s), np.nan), rows.text("device", limits)
    for name in limited.categories:
        own, changes = device == name, limits[limited == name]
        latest = np.searchsorted(rows.numbers["time"][changes], time_s[own], "right")
        limit_w[own] = np.append(np.nan, rows.numbers["power_w"][changes])[latest]
    return limit_w


def _marked_steps(rows: Rows) -> pd.DataFrame:
    at = rows.of_kind("step", "step")
    time_s, step, accepted, checkpoint = (rows.numbers[name][at] for name in STEPS)
    flags = {"accepted": accepted != 0, "checkpoint": checkpoint == 1}
    return pd.DataFrame({"time": dates(time_s), "step": step.astype(np.int64), **flags})


def _incidents(rows: Rows) -> pd.DataFrame:
    xids, eccs = rows.of_kind("xid", "step"), rows.of_kind("ecc", "step")
    if not len(at := np.append(xids, eccs)):
        return pd.DataFrame()
    number = rows.numbers["step"]
    return pd.DataFrame(
        {
            "time": dates(rows.numbers["time"][at]),
            "kind": ["xid"] * len(xids) + ["ecc"] * len(eccs),
            "group": [*rows.text("group", at)],
            "device": [device or None for device in rows.text("device", at)],
            "text": [xid_text(int(code)) for code in number[xids]]
            + [f"{count(int(errors), 'uncorrectable ECC error')}." for errors in number[eccs]],
        }
    ).sort_values("time", ignore_index=True)
