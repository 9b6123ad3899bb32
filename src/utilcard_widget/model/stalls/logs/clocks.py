"""Putting a log that has a clock of its own on the samples' clock."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ....core.arrays import Bools, Floats
from ....core.causes import AFTER_THE_JOB, NO_JOB, START_UP
from ....core.intervals import Intervals
from ....core.run import Run
from ....core.wording import count, duration, listing
from ...grid.grid import Grid
from ..table import Stalls
from .offset import Offset, best_offset
from .paces import paces

TIMES = {"steps": "time", "stalls": "start", "incidents": "time"}
OWN_CLOCK = ["elapsed_s", "clock", "offset_s"]
GIVEN = "the steps"
"""The `clock` of steps that came from no file."""
MISPLACED_SHARE, MISPLACED_STEPS = 0.1, 10
"""The first steps may end while Start-up does, but not this share of them and this many more."""


def placed(run: Run, grid: Grid, stalls: Stalls) -> tuple[Run, list[str]]:
    """Steps are left with no `time` if none of them can be placed, and otherwise all have one."""
    notes: list[str] = []
    if len(grid.fleet) and grid.period_s:
        run = _doubted(run, grid, stalls, notes)
        if any("elapsed_s" in getattr(run, table) for table in TIMES):
            offsets_s = _offsets_s(run.steps, grid, stalls, notes)
            tables: dict[str, Any] = {
                table: _moved(getattr(run, table), name, offsets_s, grid)
                for table, name in TIMES.items()
            }
            run = replace(run, **tables)
    steps = run.steps
    if "time" in steps and steps["time"].hasnans:
        timed = steps["time"].notna()
        run = replace(run, steps=steps[timed] if timed.any() else steps.drop(columns="time"))
    if len(steps) and "time" not in run.steps and not notes:
        notes.append(
            f"The log's {count(len(steps), 'step')} have no time of day, so they are not drawn. "
            "Pass steps= (--steps) a log or table that dates them."
        )
    return run, notes


def seconds_in(table: pd.DataFrame, name: str, grid: Grid) -> Floats:
    """From the window's start, and NaN where a row has no time."""
    if name not in table:
        return np.full(len(table), np.nan)
    return grid.clock.seconds(table[name], "The job's log")


def _doubted(run: Run, grid: Grid, stalls: Stalls, notes: list[str]) -> Run:
    """Plain seconds that cannot be on the samples' clock are on one of their own."""
    steps = run.steps
    if "time" not in steps or "elapsed_s" in steps or len(steps) < 2 or run.trace:
        return run
    time_s = grid.clock.seconds(steps["time"], "The steps' time")
    inside = (time_s >= 0) & (time_s <= (grid.duration_s or 0))
    jobless = np.isin(stalls.cause, [START_UP, NO_JOB, AFTER_THE_JOB]) & (
        stalls.origin == "detected"
    )
    early = int((_stalled(stalls, jobless, 1.0).holding(time_s[inside]) >= 0).sum())
    if inside.any() and early <= MISPLACED_SHARE * inside.sum() + MISPLACED_STEPS:
        return run
    # Steps that miss the samples and fit nowhere among them may be just where they say.
    if steps["time"].dtype.kind != "M" and (early or _offset(steps, "time", grid, stalls)):
        own = steps.rename(columns={"time": "elapsed_s"}).assign(clock=GIVEN)
        return replace(run, steps=own)
    if early:
        notes.append(
            f"{count(early, 'step')} fall where the GPUs do no work: they are another run's, or "
            "their clock is off. To move them, pass offsets_s= (--offsets-s) their file's name "
            "and the seconds to add."
        )
    return run


def _stalled(stalls: Stalls, chosen: Bools, share: float) -> Intervals:
    """Those of these stalls that hold up this share of the most GPUs that any stall does."""
    sizes = np.array([len(scope) for scope in stalls.scopes], int)[stalls.scope]
    held = Intervals(stalls.start_s, stalls.end_s)[chosen & (sizes >= share * sizes.max(initial=0))]
    return held.ordered().union()


def _offset(steps: pd.DataFrame, clock: str, grid: Grid, stalls: Stalls) -> Offset | None:
    own = paces(steps[clock].to_numpy(float), steps)
    stalled = _stalled(stalls, np.ones(len(stalls), bool), 0.5)
    return best_offset(own, stalled, grid.duration_s or 0.0, grid.period_s or 0.0)


def _offsets_s(
    steps: pd.DataFrame, grid: Grid, stalls: Stalls, notes: list[str]
) -> dict[str, float]:
    found, adrift = {}, {}
    for name, rows in steps.groupby("clock", sort=False) if "clock" in steps else ():
        if "offset_s" in rows and rows["offset_s"].notna().all():
            continue
        if not (offset := _offset(rows, "elapsed_s", grid, stalls)):
            adrift[str(name)] = rows["elapsed_s"].min()
            continue
        found[str(name)], after_s = offset.seconds, rows["elapsed_s"].min() + offset.seconds
        notes.append(
            f"{_whose([str(name)])} have no time of day. Their pauses meet the stalls in only one "
            f"place, with the first step {duration(abs(after_s))} "
            f"{'before' if after_s < 0 else 'after'} the first sample, give or take "
            f"{duration(offset.within_s)}."
        )
    if adrift:
        notes.append(
            f"{_whose([*adrift])} have no time of day, and their pauses do not show where they "
            "belong, so they are not drawn. Have the job date its lines. Or read the file with the "
            "GPU log, and pass offsets_s= (--offsets-s) its name and the seconds from the first "
            f"sample to the first step, less {next(iter(adrift.values())):,.0f}."
        )
    return found


def _whose(clocks: list[str]) -> str:
    return "The steps" if clocks == [GIVEN] else f"The steps in {listing(clocks)}"


def _moved(table: pd.DataFrame, name: str, offsets_s: dict[str, float], grid: Grid) -> pd.DataFrame:
    if "elapsed_s" not in table:
        return table
    own, found_s = table["elapsed_s"].notna(), table["clock"].astype(object).map(offsets_s)
    at_s = table["elapsed_s"] + table.get("offset_s", found_s).fillna(found_s).astype(float)
    if name in table and not own.all():
        at_s[~own] = seconds_in(table[~own], name, grid)
    table = table.assign(**{name: pd.Series(grid.clock.instants(at_s.to_numpy())).array})
    if at_s[own].notna().all():
        return table.drop(columns=OWN_CLOCK, errors="ignore")
    adrift = {name: table[name].where(at_s.isna()) for name in ("elapsed_s", "clock")}
    return table.assign(**adrift)
