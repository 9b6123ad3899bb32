"""Tables of steps: W&B's history, MLflow's metrics, TensorBoard's export and home-made ones."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.run import OCCUPANCY, Run
from ...errors import TelemetryError
from ..files.read import read_table
from ..files.stream import head_of
from ..files.text import Text
from ..formats.mlflow import POINT, store_and_key
from ..formats.separated import small_table
from ..normalise.clocks import seconds_of
from ..normalise.columns import NotALog, choose
from ..normalise.epochs import cumulative
from ..normalise.samples import no_samples
from ..normalise.side_tables import STEPS, columns_for, steps_table
from ..normalise.times import as_dates, from_spreadsheet
from ..normalise.vocabulary import unit_of
from ..readers import ReadOptions
from .series import of_metrics
from .stamps import first_date

_GPU_METRIC = re.compile(rb"(?i)system[./]|gpu\S{0,9}util|DCGM_")
HEADER_LINES = 10
QUICKEST_STEP_S = 0.002
"""In days, it is three minutes. Few jobs that are worth a report step faster, or slower."""


def matches(path: Path, head: bytes) -> bool:
    if _is_mlflows(head):
        return not re.search(r"(?i)system|gpu", store_and_key(path)[1])
    text = head.replace(b"\0", b"").decode("latin-1")
    is_array = re.match(r"\W{0,3}\[\s*\{", text)
    for line in [text.partition("}")[0]] if is_array else text.splitlines()[:HEADER_LINES]:
        names = re.findall(r'"([^"]+)" *:', line) or re.split(r"[,;\t]", line.replace('"', ""))
        found = columns_for(STEPS, (name[:99] for name in names[:2000]))
        if "step" in found and {"time", "elapsed_s"} & {*found}:
            if "metric" in found:
                return not _GPU_METRIC.search(head)
            return not {*OCCUPANCY, "device"} & {*choose(names[:2000], {})}
    return False


def read(path: Path, options: ReadOptions) -> Run:
    try:
        run = steps_in(table_of(path), options)
    except TelemetryError as error:
        raise NotALog(str(error).removeprefix(f"{path.name}: ")) from None
    steps, dated = run.steps, options.clock is None or options.clock.dtype.kind == "M"
    if "time" in steps and steps["time"].dtype.kind not in "Mm" and dated:
        steps = steps.rename(columns={"time": "elapsed_s"})
    return replace(run, steps=steps.assign(clock=path.name) if "elapsed_s" in steps else steps)


def table_of(path: Path) -> pd.DataFrame:
    if not _is_mlflows(head_of(path)):
        return read_table(path)
    text = "".join(Text(path).read()).replace(" ", ",")
    return small_table(f"timestamp,value,step\n{text}").assign(metric=store_and_key(path)[1])


def steps_in(frame: pd.DataFrame, options: ReadOptions) -> Run:
    if not len(frame) or {"clock", "elapsed_s", "step"} <= {*frame}:  # Read from a log before.
        return replace(no_samples(), steps=frame)
    frame = frame.loc[:, ~frame.columns.duplicated()]
    found = columns_for(STEPS, frame)
    own = "time" not in found  # Then its clock is a stopwatch of its own.
    clock = found.pop("time", found.pop("elapsed_s", None))
    if "step" in found and clock is not None:
        frame = frame[[clock, *found.values()]]  # The others may hold anything, such as a prompt.
    notes: list[str] = []
    steps = steps_table(frame, first_date(options), notes).reset_index(drop=True)
    steps = steps.rename(columns={"elapsed_s": "time"})
    if not own and not unit_of(clock) and (dates := _from_serials(steps)) is not None:
        notes.append("The steps' times were read as a spreadsheet's dates.")
        steps["time"] = dates
    steps["time"] = as_dates(steps["time"])
    run = of_metrics(steps) if "metric" in steps else replace(no_samples(), steps=steps)
    steps = run.steps
    if len(steps) and steps["time"].dtype.kind != "M":
        seconds = pd.Series(seconds_of(steps["time"]))
        if (seconds.diff() < 0).mean() > 0.25 and (steps["step"].diff() > 0).mean() > 0.75:
            done = steps["step"].diff().clip(lower=0).fillna(1)  # These are the steps' lengths.
            own, seconds = True, (seconds * done).cumsum()
        if own:
            steps = steps.drop(columns="time").assign(elapsed_s=seconds, clock="the steps")
    return replace(run, steps=cumulative(steps, notes), notes=tuple(notes))


def _is_mlflows(head: bytes) -> bool:
    return bool(POINT.fullmatch(head.partition(b"\n")[0].decode("latin-1").strip()))


def _from_serials(steps: pd.DataFrame) -> pd.Series | None:
    """A spreadsheet counts days. As seconds, they would make steps quicker than any are."""
    if (dates := from_spreadsheet(steps["time"])) is None:
        return None
    return dates if np.ptp(steps["time"]) < QUICKEST_STEP_S * np.ptp(steps["step"]) else None
