"""The stalls and steps tables."""

import re
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from ...core.wording import count
from ...errors import TelemetryError
from .clocks import seconds_of
from .columns import inventory
from .devices import device_label
from .numbers import flags, holding, labels, not_a_number, numbers, shown, ungrouped
from .times import is_dated, not_a_time, parse_times, unparsed
from .vocabulary import SECONDS, UNIT, unit_of, words_of

_STALLS = {
    "start": "start, start time, begin, started, started at, from, time, timestamp",
    "duration": "duration, length, dur",
    "end": "end, end time, stop, ended, ended at, to, until",
    "cause": "cause, reason, label, event, kind, type, name, phase",
    "note": "note, notes, comment, description",
    "job": "job, job id",
    "group": "group, host, hostname, node",
    "device": "device, gpu",
}
STEPS = {
    # W&B's own `_step` counts calls to its `log`.
    "step": "trainer global step, train global step, global step, train step, step, "
    "iteration, iter",
    "time": "time, timestamp, wall time, walltime, wallclock, wall clock, ts, datetime, date, "
    "unix time, epoch time",
    "elapsed_s": "elapsed, runtime, elapsed time, time elapsed, relative time, monotonic, "
    "relative time process, perf counter, train time, total time",
    "metric": "metric, key, metric name",
    "job": "job, job id",
    **{name: name for name in ("accepted", "checkpoint", "epoch")},
}
"""Under each of our names, its spellings, the most trusted first."""


def columns_for(ours: Mapping[str, str], names: Iterable[Hashable]) -> dict[str, Hashable]:
    """Which column each of our names stands for. A unit makes no other name, but counts less."""
    spelled: dict[str, Hashable] = {}
    for name in sorted(names, key=lambda name: unit_of(name) is not None):
        spelled.setdefault(" ".join(word for word in words_of(name) if word not in UNIT), name)
    return {
        name: spelled[alias]
        for name, aliases in ours.items()
        for alias in reversed(aliases.split(", "))
        if alias in spelled
    }


def stalls_table(frame: pd.DataFrame, near: pd.Timestamp | None = None) -> pd.DataFrame:
    """`near` is a moment of the log, which tells day-first dates from month-first ones."""
    if not len(frame):
        return pd.DataFrame()
    table, units = _renamed(frame, _STALLS, ("start", "cause"), "stalls")
    if "duration" not in table and "end" not in table:
        raise TelemetryError(f"The stalls need a 'duration' or an 'end': {inventory(frame)}.")
    for name in table.columns.intersection(["start", "end"]):
        table[name] = _times(table[name], units[name], near)
    for name in table.columns.intersection(["cause", "job", "group", "device"]):
        table[name] = labels(table[name], device_label if name == "device" else str).astype(object)
    if "note" in table:
        table["note"] = table["note"].astype(object).where(~holding(table["note"], "".__eq__))
    if "duration" in table:
        table["duration"] = _durations(table["duration"], units["duration"])
    check_stalls(table, may_be_open=False)
    return table


def check_stalls(table: pd.DataFrame, may_be_open: bool) -> None:
    """Only a recorder knows that a stall is still going on. A typist has left a cell out."""
    if "origin" in table:
        table = table[table["origin"] != "logged"]
    if not len(table):
        return
    for name in ("start", "cause"):
        if name not in table:
            raise TelemetryError(f"The stalls need a column {shown(name)}: {inventory(table)}.")
        _refuse(table[name].isna(), f"has no {name}. Give every stall one", table["start"])
    if not may_be_open:
        endless = table.filter(["duration", "end"]).isna().all(axis=1)
        _refuse(endless, "({}) has no duration and no end. Give it one", table["cause"])
    if "duration" in table:
        wrong = (table["duration"] < 0) | np.isinf(table["duration"])
        _refuse(wrong, "has the duration {}. Give seconds, 0 or more", table["duration"])
    if "end" in table and table["end"].dtype.kind == table["start"].dtype.kind != "m":
        early = pd.Series(seconds_of(table["end"]) < seconds_of(table["start"]))
        _refuse(early, "has its end, {}, before its start. Swap or correct them", table["end"])


def steps_table(
    frame: pd.DataFrame, near: pd.Timestamp | None = None, notes: list[str] | None = None
) -> pd.DataFrame:
    if not len(frame):
        return pd.DataFrame()
    table, units = _renamed(frame, STEPS, ("step",), "steps")
    if (clock := next((name for name in ("time", "elapsed_s") if name in table), None)) is None:
        raise TelemetryError(f"The steps need a column 'time': {inventory(frame)}.")
    # One format for every column, as `savetxt` has, gives the steps decimals too.
    formatted = re.fullmatch(r" *\d+\.\d+", str(table[clock].iloc[0]))
    steps, _, wrong = numbers(ungrouped(table["step"], True, None if formatted else ","), {})
    table[clock] = _times(table[clock], units[clock], near)
    if (wrong := wrong | np.isinf(steps)).any():
        raise not_a_number(table["step"], wrong)
    table["step"] = steps
    if "job" in table:
        table["job"] = labels(table["job"]).astype(object)
    for name, default in (("accepted", True), ("checkpoint", False)):
        if name in table:
            table[name] = np.nan_to_num(flags(table[name]), nan=default) > 0
    kept = table.dropna(subset=[clock, "step"])
    if notes is not None and (lost := len(table.dropna(how="all")) - len(kept)):
        notes.append(f"Skipped {count(lost, 'row')} of the steps without a time or a step.")
    return kept


def _renamed(
    frame: pd.DataFrame, names: Mapping[str, str], needed: tuple[str, ...], what: str
) -> tuple[pd.DataFrame, dict[str, str | None]]:
    frame = frame.loc[:, ~frame.columns.duplicated()]
    found = columns_for(names, frame)
    for name in needed:
        if name not in found:
            raise TelemetryError(f"The {what} need a column {shown(name)}: {inventory(frame)}.")
    passed_over = [ours for ours, theirs in found.items() if ours in frame and ours != theirs]
    table = frame.drop(columns=passed_over).rename(
        columns={theirs: ours for ours, theirs in found.items()}
    )
    units = {ours: unit if (unit := unit_of(n)) in SECONDS else None for ours, n in found.items()}
    return table.reset_index(drop=True), units


def _times(column: pd.Series, unit: str | None, near: pd.Timestamp | None) -> pd.Series:
    times = parse_times(ungrouped(column, False), unit, near)
    if (unread := unparsed(column, times)).any():
        raise not_a_time(column, int(unread.argmax()))
    return times


def _durations(column: pd.Series, unit: str | None) -> pd.Series:
    times = parse_times(ungrouped(column, False), unit)
    unread = (times.notna() & is_dated(times)) | pd.Series(unparsed(column, times), times.index)
    _refuse(unread, "has a 'duration' of {!r}. Give seconds", column.astype(str))
    return pd.Series(seconds_of(times))


def _refuse(rows: pd.Series, problem: str, column: pd.Series) -> None:
    if rows.any():
        row = int(rows.to_numpy().argmax())
        raise TelemetryError(f"Row {row + 1} of the stalls {problem.format(column.iloc[row])}.")
