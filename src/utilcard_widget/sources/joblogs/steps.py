"""From the lines that mention a step, to the steps that the job finished."""

from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Ints
from ..normalise.epochs import earlier_steps, stride_of
from .patterns import GENERIC
from .step_lines import STYLES

ECHO_S = 5.0
"""Ranks print one step within this of each other, and no job restarts so quickly."""
PACE_ROWS, PACE_SLACK = 50, 0.5
"""Over so many stretches, a rounded clock still gives a step's length to well within this share."""
COPIED_SHARE = 0.4
"""Of the lines. No job repeats so many steps with no word of a restart. Other ranks do."""
MOST_STAGES = 20
"""A count that names no loss and stays this low is a script's: `Step 2/7: download the data`."""
ANCHOR_S = 5.0
"""A stopwatch is put on the wall clock only if the dated lines around it leave less play."""


def finished_steps(lines: pd.DataFrame, stamps_s: pd.Series, breaks: Ints) -> pd.DataFrame:
    """By line: `step`, `step_s`, and `wall_s`, or else `elapsed_s` and `stretch`, or no clock.

    `breaks` are the lines at which the job starts or fails.
    """
    rows = _one_style(lines.assign(wall_s=stamps_s.align(lines, "right")[0]))
    if not len(rows):
        return rows.filter(["step"])
    clock = _clock_of(rows)
    rows = rows.dropna(subset=clock)
    rows = rows.assign(until_s=_last_elapsed_s(rows)) if clock == ["elapsed_s"] else rows
    if not _rises(rows["step"]):
        rows = _without_strays(_once_each(rows, clock), breaks)
    broken = np.diff(np.searchsorted(breaks, rows.index), prepend=0) > 0
    if STYLES[rows["style"].iloc[0]] in GENERIC:
        rows["step"] += earlier_steps(rows.assign(time_s=rows["wall_s"], broken=broken))
    if clock != ["wall_s"] and (copies := _late_copies(rows["step"], broken)).any():
        rows, broken = rows[~copies].copy(), broken[~copies]
    stated = ["step_s"] if _states_lengths(rows, clock) else []
    if not clock and stated:
        done = rows["step"].diff().clip(lower=0).fillna(1)
        rows["elapsed_s"], clock = (rows["step_s"].fillna(0) * done).cumsum(), ["elapsed_s"]
    if clock == ["elapsed_s"]:
        return rows[["step", *stated]].assign(**_on_stopwatches(rows, broken, stamps_s))
    return rows[["step", *stated, *clock]]


def _one_style(lines: pd.DataFrame) -> pd.DataFrame:
    """A log says each step in one way. Its other lines repeat them, or count something else."""
    style = lines["style"].to_numpy()
    styles = [_steps_among(lines[style == one]) for one in np.flatnonzero(np.bincount(style))]
    enough = min(3, max(map(len, styles), default=0))
    styles = [rows for rows in styles if len(rows) >= max(enough, 1)]
    order = {("wall_s",): 0, ("elapsed_s",): 1, (): 2}
    return min(styles, key=lambda rows: order[(*_clock_of(rows),)], default=lines[:0])


def _steps_among(rows: pd.DataFrame) -> pd.DataFrame:
    style = STYLES[rows["style"].iloc[0]]
    if style == "result":
        return rows[:0]
    if style == "bar":  # Evaluation has a bar too, which does not run as long.
        return rows[rows["total"] == rows.groupby("total")["elapsed_s"].max().fillna(0).idxmax()]
    if style not in GENERIC:
        return rows
    if rows["loss"].all() or 2 * rows["step"][rows["loss"]].nunique() >= rows["step"].nunique():
        rows = rows[rows["loss"]]
    else:
        timed = rows["wall_s"].notna() | rows["elapsed_s"].notna()
        counts_on = style == "step" and rows["step"].max() > MOST_STAGES
        rows = rows[rows["loss"] | (timed & counts_on)]
    # A validation stands for a step only if it counts with the training, and fills a gap in it.
    trained = rows["step"].mask(rows["validation"])
    fills = ~(rows["step"] <= trained.ffill()) & ~(rows["step"] >= trained.bfill())
    return rows[~rows["validation"] | fills]


def _clock_of(rows: pd.DataFrame) -> list[str]:
    """A time that keeps falling is something that the lines say, such as when the job will end."""
    if rows["wall_s"].notna().mean() > 0.5:
        # Other ranks' copies may be late.
        firsts = (rows if _rises(rows["step"]) else rows.drop_duplicates("step"))["wall_s"].dropna()
        if (firsts.diff() < 0).mean() < 0.25:
            return ["wall_s"]
    changes = rows["elapsed_s"].dropna().diff()
    runs_on = 3 * (changes < 0).sum() < (changes > 0).sum()
    return ["elapsed_s"] if runs_on and rows["elapsed_s"].notna().mean() > 0.5 else []


def _states_lengths(rows: pd.DataFrame, clock: list[str]) -> bool:
    """Whether `step_s` is how long a step takes. A `time` may be the loader's, or a total."""
    if rows["step_s"].notna().mean() <= 0.5:
        return False
    if not clock or STYLES[rows["style"].iloc[0]] not in GENERIC:
        return True
    gained = rows[["step", *clock]][:: len(rows) // PACE_ROWS + 1].diff()
    gained = gained[(gained > 0).all(axis=1)]
    pace_s = (gained[clock[0]] / gained["step"]).median()
    return not abs(rows["step_s"].median() / pace_s - 1) > PACE_SLACK


def _last_elapsed_s(rows: pd.DataFrame) -> pd.Series:
    """When each step was last shown. Lightning draws an epoch's bar again after validation."""
    return rows["elapsed_s"].where(rows["step"].diff(-1) != 0).bfill()


def _rises(step: pd.Series) -> bool:
    """As it does in most logs, which then need no tidying."""
    return bool((np.diff(step) > 0).all())


def _once_each(rows: pd.DataFrame, clock: list[str]) -> pd.DataFrame:
    """Without the other ranks' copies, which come late where their output is buffered."""
    if clock == ["wall_s"]:
        by_step = rows.sort_values(["step", "wall_s"], kind="stable")
        # Where each epoch counts afresh, a short one brings the same step round again soon.
        within_s = np.where(by_step["epoch"].notna(), 1.0, ECHO_S)
        echoes = (by_step["step"].diff() == 0) & (by_step["wall_s"].diff() <= within_s)
        rows = rows[~(~echoes).cumsum().sort_index().duplicated()]
    step = rows["step"]
    behind = (step.shift() - step).between(0, stride_of(step.to_numpy())) & (step > step.min())
    rows = rows[~behind]
    return rows[rows["step"].diff() != 0].copy()


def _late_copies(step: pd.Series, broken: Bools) -> Bools:
    """With no time to tell them by, ranks whose output is buffered show as many small restarts."""
    if ((step.diff() < 0) & (step > step.min())).sum() < 3:
        return np.zeros(len(step), bool)
    again = step.to_frame().assign(attempt=broken.cumsum()).duplicated().to_numpy()
    return again & (again.mean() > COPIED_SHARE)


def _without_strays(rows: pd.DataFrame, breaks: Ints) -> pd.DataFrame:
    """A line that recalls a step, as the best so far, is no restart: the count goes on past it."""
    if len(rows) < 4 or rows["step"].is_monotonic_increasing:
        return rows
    for ahead in False, True:
        step = rows["step"]
        before, after = step.shift(), step.shift(-1)
        goes_on = (after - before).between(0, 2 * stride_of(step.to_numpy()))
        rows = rows[~(goes_on & (step > after if ahead else step < before))]
    # The last line has none after it, so only a sign of a restart or an epoch speaks for a fall.
    last = rows[-2:]
    if not np.ptp(np.searchsorted(breaks, last.index)) and last["epoch"].isna().all():
        rows = rows if last["step"].is_monotonic_increasing else rows[:-1]
    return rows[rows["step"].diff() != 0].copy()


def _on_stopwatches(rows: pd.DataFrame, broken: Bools, stamps_s: pd.Series) -> dict[str, Any]:
    """A restart begins a new `stretch`. A watch that is only reset for an epoch is run on."""
    resets = (rows["elapsed_s"].diff() < 0).to_numpy()
    restarts = (rows["step"].diff() < 0).to_numpy() | (resets & broken)
    stretch = np.cumsum(restarts)
    laps_s = rows.get("until_s", rows["elapsed_s"]).shift().where(resets & ~restarts, 0)
    lapped_s = laps_s.groupby(stretch).cumsum()
    elapsed_s = rows["elapsed_s"] + lapped_s
    if len(stamps_s) and not lapped_s.any():
        earliest_s = stamps_s.reindex(rows.index, method="ffill") - elapsed_s
        latest_s = stamps_s.reindex(rows.index, method="bfill") - elapsed_s
        earliest_s = earliest_s.groupby(stretch).transform("max")
        latest_s = latest_s.groupby(stretch).transform("min")
        if ((latest_s - earliest_s).abs() <= ANCHOR_S).all():
            return {"wall_s": (earliest_s + latest_s) / 2 + elapsed_s}
    return {"elapsed_s": elapsed_s, "stretch": stretch}
