"""A job's output, or the system's log, as a `Run`."""

import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Floats
from ...core.causes import CHECKPOINT_WRITE
from ...core.run import Run
from ..files.stream import HEAD_BYTES, head_of
from ..normalise.clocks import DAY_S, HOUR_S
from ..normalise.samples import no_samples
from ..normalise.times import dates_of
from ..readers import ReadOptions
from . import patterns
from .facts import facts
from .faults import faults
from .lines import Lines
from .phases import Phase, phases
from .scan import CUE, Found, Scanner, scan
from .stamps import first_date, resolved
from .step_lines import STYLES
from .steps import finished_steps

OPENING_BYTES = 1 << 21
_BREAKS = ("start", "exit", "task", "shell", "node", "cancelled", "signal", "nccl_timeout")
_SYSTEM_NAME = re.compile(r"dmesg|syslog|kern\.log")
_NOT_TEXT = re.compile(rb"[\x01-\x06]")


def matches(path: Path, head: bytes) -> bool:
    """A job may print a megabyte of settings before its first step, so its end is tried too."""
    if len(_NOT_TEXT.findall(head[:4096])) > 8:
        return False
    if _is_the_systems(path, head) or _tells(head):
        return True
    if len(head) < HEAD_BYTES:
        return False
    end = head_of(path, max(path.stat().st_size - HEAD_BYTES, 0))
    return _tells(head_of(path, 0, OPENING_BYTES) + b"\n" + end)


def _is_the_systems(path: Path, head: bytes) -> bool:
    opening = head[:4096].decode("latin-1")
    return bool(_SYSTEM_NAME.search(path.name) or re.search(patterns.SYSTEM_LOG, opening))


def _of_the_kernel(found: Found) -> Found:
    """A daemon's traceback in syslog is not the job's. A job that logs there tells of a loss."""
    if (found.steps["loss"] & found.steps["step"].notna()).any():
        return found
    marks = [mark for mark in found.marks if mark.rule not in ("traceback", "exception")]
    return replace(found, steps=found.steps[:0], marks=marks)


def _tells(block: bytes) -> bool:
    if not Lines.of(block + b"\n").matching(CUE).any():
        return False  # Every GPU log that is no CSV is asked too, so this must be quick.
    found = scan(block + b"\n")
    steps = found.steps.dropna(subset="step")
    stamped = steps.index.isin(found.stamps.index) & (steps["style"] == STYLES.index("step"))
    return bool(found.marks) or bool((steps["loss"] | stamped | (steps["elapsed_s"] >= 0)).any())


def read(path: Path, options: ReadOptions) -> Run:
    found = options.memory.setdefault(path, Scanner(path)).read(options.advance)
    written = pd.Timestamp(path.stat().st_mtime, unit="s")
    stamps_s, zoned = resolved(found.stamps, first_date(options), written)
    if not zoned and options.tz is None:
        stamps_s = _on_first_clock(stamps_s)
    if _is_the_systems(path, head_of(path)):
        found = _of_the_kernel(found)
    breaks = np.array([mark.line for mark in found.marks if mark.rule in _BREAKS], int)
    rows = finished_steps(found.steps, stamps_s, breaks)
    clocks = _Clocks(path.name, rows, stamps_s, zoned)
    logged = _phases(found, rows, clocks)
    saves = [phase.after for phase in logged if phase.cause == CHECKPOINT_WRITE]
    steps = rows.filter(["step", "step_s"]).reset_index(drop=True)
    steps = steps.assign(**clocks.columns("time", clocks.steps_s, steps.index.to_numpy()))
    steps = steps.assign(checkpoint=steps.index.isin(saves)) if saves else steps
    return replace(
        no_samples(),
        steps=steps if len(steps) else pd.DataFrame(),
        stalls=_stalls(logged, clocks),
        incidents=_incidents(path, found, rows, clocks),
        facts=facts(found.marks),
    )


def _on_first_clock(local_s: pd.Series) -> pd.Series:
    """Where summer time ends and an hour comes twice, later times run on, as the samples' do."""
    seconds, slack_s = local_s.to_numpy(), HOUR_S / 4
    steps_s = np.diff(seconds)
    falls = np.flatnonzero((steps_s < slack_s - HOUR_S) & (steps_s >= -HOUR_S)) + 1
    at_night = (seconds[falls] % HOUR_S <= slack_s) & (
        (seconds[falls] + HOUR_S) % DAY_S < 5 * HOUR_S
    )
    return (
        local_s + HOUR_S * (np.arange(len(seconds)) >= falls[at_night][0])
        if at_night.any()
        else local_s
    )


class _Clocks:
    """The wall clock where the log's steps are on it, and otherwise their own stopwatch."""

    def __init__(self, name: str, rows: pd.DataFrame, stamps_s: pd.Series, zoned: bool) -> None:
        self.name, self.rows, self.stamps_s, self.zoned = name, rows, stamps_s, zoned
        self.own = "elapsed_s" in rows
        steps_s = rows.get("elapsed_s", rows.get("wall_s", pd.Series(np.nan, rows.index)))
        self.steps_s = steps_s.to_numpy()
        self.times_s = steps_s if self.own else stamps_s.combine_first(steps_s.dropna())

    def columns(self, name: str, seconds: Floats, after: np.ndarray) -> dict[str, Any]:
        """`after` is the row of the step that each follows."""
        if not self.own:
            return {} if np.isnan(seconds).all() else {name: dates_of(seconds, self.zoned)}
        stretch = self.rows["stretch"].to_numpy()
        names = [self.name, *(f"{self.name} (run {n + 2})" for n in range(stretch[-1]))]
        return {"elapsed_s": seconds, "clock": np.array(names, object)[stretch[after.clip(0)]]}


def _phases(found: Found, rows: pd.DataFrame, clocks: _Clocks) -> list[Phase]:
    validations = found.steps.index[found.steps["validation"] & found.steps["loss"]]
    return phases(found.marks, validations.tolist(), rows.index, clocks.times_s)


def _stalls(logged: list[Phase], clocks: _Clocks) -> pd.DataFrame:
    table = pd.DataFrame(logged, columns=Phase._fields).dropna(ignore_index=True)
    if not len(table):
        return pd.DataFrame()
    placed = clocks.columns("start", table.pop("start_s").to_numpy(), table.pop("after").to_numpy())
    return table.assign(**placed, origin="logged")


def _incidents(path: Path, found: Found, rows: pd.DataFrame, clocks: _Clocks) -> pd.DataFrame:
    dated = clocks.own and len(clocks.stamps_s) > 0  # A launcher dates its lines, if no one else.
    times_s = clocks.stamps_s if dated else clocks.times_s
    table = pd.DataFrame(map(asdict, faults(found, times_s, rows["step"])))
    if not len(table):
        return table
    seconds = table.pop("time_s").to_numpy()
    placed = clocks.columns(
        "time", seconds, np.searchsorted(rows.index, table.pop("line"), "right") - 1
    )
    placed = {"time": dates_of(seconds, clocks.zoned)} if dated else placed
    return table.assign(**placed, file="/".join(path.absolute().parts[-2:]))
