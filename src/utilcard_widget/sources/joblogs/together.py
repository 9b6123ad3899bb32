"""Several logs of one run: their steps once, and their times of one kind."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Bools
from ...core.run import Run
from ...errors import TelemetryError
from ..normalise.clocks import DAY_S, seconds_of
from ..normalise.zones import in_zone, on_samples_clock, zone_of
from ..readers import ReadOptions

TIMES = {"steps": "time", "stalls": "start", "incidents": "time"}
SAME_RUN_STEPS = 0.1
"""Of the steps that two logs span. One run's logs agree far more closely on when each came."""
RIVAL = 0.2
"""A log with less than this share of another's rows counts something else, such as its epochs."""


def together(runs: Mapping[Path, Run], options: ReadOptions) -> dict[Path, Run]:
    dated = [times for run in runs.values() for times in dates_in(run)]
    clock = options.clock
    if clock is None and dated:
        clock = next((times for times in dated if times.dt.tz is None), dated[0])
    if clock is None:
        return _on_their_own(_steps_once(dict(runs), dict(runs)))
    fitted = {path: _fitted(path, run, clock, options) for path, run in runs.items()}
    compared = {path: placed for path, (_, placed) in fitted.items()}
    # Beside telemetry, the merge places them: it knows of every GPU log, and this of only one.
    kept = {path: pair[options.clock is None] for path, pair in fitted.items()}
    stale = [path for path, run in compared.items() if _misses(run.steps, clock, options)]
    if len(stale) < sum(len(run.steps) > 0 for run in runs.values()):
        note = "Its steps were left out: none falls among the samples."
        for path in stale:
            kept[path] = compared[path] = _without_steps(kept[path], note)
    return _steps_once(kept, compared)


def _without_steps(run: Run, why: str) -> Run:
    return replace(run, steps=pd.DataFrame(), notes=(*run.notes, why))


def _misses(steps: pd.DataFrame, clock: pd.Series, options: ReadOptions) -> bool:
    """Whether these are another run's, as an old log in the same folder is."""
    if options.clock is None or "time" not in steps or steps["time"].dtype.kind != "M":
        return False
    ours_s, theirs_s = seconds_of(steps["time"]), seconds_of(clock)
    return bool(ours_s.min() > theirs_s.max() + DAY_S or ours_s.max() < theirs_s.min() - DAY_S)


def dates_in(run: Run) -> list[pd.Series]:
    columns = (getattr(run, table).get(name) for table, name in TIMES.items())
    return [times for times in columns if times is not None and times.dtype.kind == "M"]


def _changed(run: Run, change: Callable[[pd.DataFrame, str], pd.DataFrame]) -> Run:
    tables: dict[str, Any] = {
        table: change(getattr(run, table), name) for table, name in TIMES.items()
    }
    return replace(run, **tables)


def _fitted(path: Path, run: Run, clock: pd.Series, options: ReadOptions) -> tuple[Run, Run]:
    """The run, and the same on the clock. One whose zone is in doubt has a clock of its own."""

    def adrift(table: pd.DataFrame, name: str) -> pd.DataFrame:
        if name not in table or table[name].dtype.kind != "M":
            return table
        return table.drop(columns=name).assign(elapsed_s=seconds_of(table[name]), clock=path.name)

    if not dates_in(run):
        return run, run
    if clock.dtype.kind != "M" and not clock.min() > 1e9:
        run = _changed(run, adrift)  # The samples have no dates to meet.
        return run, run
    if (zone := zone_of(options.tz)) is not None:
        clock = in_zone(clock, zone)
    try:
        placed = on_samples_clock(replace(run, samples=pd.DataFrame({"time": clock})), options.tz)
    except TelemetryError as error:
        run = replace(_changed(run, adrift), notes=(*run.notes, str(error)))
        return run, run
    return run, replace(placed, samples=run.samples)


def _steps_once(runs: dict[Path, Run], compared: dict[Path, Run]) -> dict[Path, Run]:
    """The fullest record of each stretch of training. Two runs at once each become a `job`."""
    records = {path: _Record(run.steps) for path, run in compared.items() if len(run.steps)}
    kept: list[Path] = []
    rivals: set[Path] = set()
    for path, record in sorted(records.items(), key=lambda item: item[1].rank):
        twin = next((one for one in kept if records[one].repeated_by(record)), None)
        during = {one for one in kept if records[one].holding(record) is not None}
        if twin is None and all(
            len(record.step) >= RIVAL * len(records[one].step) for one in during
        ):
            rivals |= {path, *during} if during else set()
            kept.append(path)
            continue
        if twin is None:
            note = f"Its steps were left out: {min(during).name} has far more at that time."
        else:
            note = f"It has the same steps as {twin.name}."
            runs[twin] = replace(runs[twin], steps=_flagged(runs[twin].steps, runs[path].steps))
        runs[path] = _without_steps(runs[path], note)
    apart = len({path.parent for path in rivals}) == len(rivals)
    for path in rivals:
        job = path.absolute().parent.name if apart else path.stem
        runs[path] = replace(runs[path], steps=runs[path].steps.assign(job=job))
    return runs


def _flagged(steps: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """With the checkpoints that only the other record of them tells of."""
    if "checkpoint" in steps or "checkpoint" not in other:
        return steps
    logged = np.sort(steps["step"])
    rows = np.searchsorted(logged, other["step"][other["checkpoint"]], side="right") - 1
    return steps.assign(checkpoint=steps["step"].isin(logged[rows[rows >= 0]]))


class _Record:
    """One file's steps, to compare with another's."""

    def __init__(self, steps: pd.DataFrame) -> None:
        self.rank = "time" not in steps, "elapsed_s" not in steps, -len(steps)
        self.timed = "time" in steps
        steps = steps.sort_values("time") if self.timed else steps
        self.step = steps["step"].to_numpy()
        self.time_s = seconds_of(steps["time"]) if self.timed else np.full(1, np.nan)
        self.first_s, self.last_s = self.time_s[[0, -1]].tolist()

    def holding(self, other: "_Record") -> Bools | None:
        """The other's rows that fall during this one, if that is most of them."""
        if not (other.first_s <= self.last_s and self.first_s <= other.last_s):
            return None
        inside = (other.time_s >= self.first_s) & (other.time_s <= self.last_s)
        return inside if inside.mean() >= 0.5 else None

    def repeated_by(self, other: "_Record") -> bool:
        if not (self.timed and other.timed):
            inside = (other.step >= self.step.min()) & (other.step <= self.step.max())
            return bool(inside.mean() >= 0.5)
        if (rows := self.holding(other)) is None:
            return False
        apart = np.interp(other.time_s[rows], self.time_s, self.step) - other.step[rows]
        return bool(np.median(abs(apart)) <= SAME_RUN_STEPS * np.ptp(self.step))


def _on_their_own(runs: dict[Path, Run]) -> dict[Path, Run]:
    """With no other clock to meet, the logs' own are the time, one after the other."""
    shifts_s, reached_s = {}, None
    for run in runs.values():
        for name, rows in run.steps.groupby("clock", sort=False) if "clock" in run.steps else ():
            first_s, last_s = rows["elapsed_s"].min(), rows["elapsed_s"].max()
            shifts_s[name] = 0.0 if reached_s is None else reached_s + 1 - first_s
            reached_s = last_s + shifts_s[name]

    def timed(table: pd.DataFrame, name: str) -> pd.DataFrame:
        if "elapsed_s" not in table:
            return table
        return table.assign(**{name: table["elapsed_s"] + table["clock"].map(shifts_s)})

    return {path: _changed(run, timed) for path, run in runs.items()}
