"""A step counter that restarts each epoch, as one that runs on. Tables and text logs share this."""

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats, Ints
from .clocks import seconds_of
from .numbers import numbers

RESTART_S = 15
"""A job that starts over pauses for longer than this: it must import, connect and load."""
UNEVEN = 0.05
"""Epochs of packed or bucketed batches differ in length by up to this share."""


def cumulative(steps: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A table of steps, job by job. Other falls of `step` are rollbacks, and stay."""
    if len(steps) < 4:
        return steps
    named = "epoch" in steps
    epoch = np.floor(numbers(steps["epoch"], {}).values) if named else np.nan
    time_s = seconds_of(steps["time" if "time" in steps else "elapsed_s"])
    rows = steps.filter(["step"]).assign(time_s=time_s, epoch=epoch, total=np.nan, broken=False)
    jobs = rows.sort_values("time_s", kind="stable").groupby(
        steps.get("job", pd.Series(0, steps.index)), dropna=False
    )
    earlier = pd.concat([pd.Series(earlier_steps(own), own.index) for _, own in jobs])
    if not earlier.any():
        return steps
    doubt = "" if named else " If the job itself started over, give the steps an epoch column."
    notes.append(f"The step counter restarts each epoch, so the steps were added up.{doubt}")
    return steps.assign(step=steps["step"] + earlier)


def earlier_steps(rows: pd.DataFrame) -> Floats | float:
    """What to add to the `step` of each of one job's rows, which are in order.

    Their `time_s`, `epoch` and `total` (the steps of an epoch) are NaN where they are not stated.
    `broken` is true where the job is known to have failed or started since the row before.
    """
    step = rows["step"].to_numpy(float)
    if not (np.diff(step) < 0).any():
        return 0.0
    stride = stride_of(step)
    afresh_below = step.min() + stride
    if rows["epoch"].notna().mean() > 0.5:
        epoch = rows["epoch"].ffill().bfill().to_numpy()
    else:
        epoch = _inferred_epochs(rows, stride, afresh_below)
    each = rows.groupby(epoch).agg(
        low=("step", "min"), peak=("step", "max"), total=("total", "max")
    )
    if len(each) < 2 or (each["low"].iloc[1:] >= afresh_below).any():
        return 0.0
    completed = _completes(each["peak"].to_numpy(), each["total"].to_numpy(), stride)
    lengths = each["total"].where(completed, each["peak"] - step.min() + stride)
    return (lengths.cumsum() - lengths).loc[epoch].to_numpy()


def stride_of(step: Floats) -> float:
    """How many steps usually pass from one row to the next."""
    rises = np.diff(step)
    return float(np.median(rises[rises > 0])) if (rises > 0).any() else 1.0


def _inferred_epochs(rows: pd.DataFrame, stride: float, afresh_below: float) -> Ints:
    """An epoch ends at the stated total or, where none is stated, as the others do."""
    step, total, time_s = (rows[name].to_numpy(float) for name in ("step", "total", "time_s"))
    change = np.diff(step)
    falls = (change < -stride) & (step[1:] < afresh_below) & ~rows["broken"].to_numpy()[1:]
    ends = falls & _completes(step[:-1], total[:-1], stride)
    if falls.any() and not ends.any():
        peaks = np.maximum.reduceat(step, np.append(0, np.flatnonzero(falls) + 1))
        gaps_s = np.nan_to_num(np.diff(time_s))
        # A single fall is told from a restart by its pause.
        brief = gaps_s[falls].max() - np.median(gaps_s) < RESTART_S
        slack = UNEVEN * peaks[0] * brief
        alike = np.ptp(peaks[:-1]) <= slack and peaks[-1] <= peaks[0] + slack
        ends = falls & (alike and falls.argmax() > 1 and (brief or len(peaks) > 2))
    return np.append(0, ends.cumsum())


def _completes(step: Floats, total: Floats, stride: float) -> Bools:
    return (step + stride >= total) & (step <= total + 1)
