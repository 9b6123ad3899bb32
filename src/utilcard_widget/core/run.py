"""What every source yields and the model takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import TelemetryError
from .frames import detached

if TYPE_CHECKING:
    from .hang import Hang
    from .trace import Trace

Instant = float | pd.Timestamp
"""A moment on the samples' own clock."""

OCCUPANCY = ("sm_active", "sm_occupancy", "gpu_util", "compute_share")
"""Percent. The first of these that a run has is its occupancy. Traces give `compute_share`."""

SIGNAL_TITLES = {
    "sm_active": "SM activity",
    "sm_occupancy": "SM occupancy",
    "gpu_util": "GPU utilisation",
    "compute_share": "Time in compute kernels",
    "lowest_pct": "Lowest occupancy",
    "highest_pct": "Highest occupancy",
    "power_w": "Power",
    "sm_clock_mhz": "SM clock",
    "temperature_c": "Temperature",
    "tensor_active": "Tensor activity",
    "dram_active": "Memory bandwidth",
    "nvlink_gb_s": "NVLink traffic",
    "pcie_gb_s": "PCIe traffic",
}
"""The columns that the strip can show. Only a `Coarse` run has the extremes behind each mean."""

LABELS = ("device", "group", "job", "user", "stall", "gpu_model")
MEASUREMENTS = (
    *SIGNAL_TITLES,
    *("memory_gb", "memory_total_gb", "throttle", "power_limit_w", "board_share"),
)
"""`board_share` is the part of a GPU that a MIG slice is, from 0 to 1. Missing means all of it."""

SILENT_PERIODS = 2.5
"""One lost sample, with jitter, is not yet a silence; two are."""

THROTTLE_FLAG = 1 << 20
"""`throttle` is NVML's mask of clock event reasons. This spare bit is a log's plain "yes"."""


@dataclass(frozen=True)
class Coarse:
    """Marks a run whose rows a server aggregated, and leads back to the raw samples."""

    gpus: int
    fetch: Callable[[Instant, Instant, Sequence[str]], Run] = field(repr=False)
    """The finest run that fits in memory, between two instants, for these devices or groups."""

    def offline(self) -> Coarse:
        return replace(self, fetch=_no_server)


def _no_server(start: Instant, end: Instant, names: Sequence[str]) -> Run:
    raise TelemetryError("This report was restored without its server. Query it again for detail.")


class LogFile(NamedTuple):
    """A file that samples came from. A job that nothing labels takes its name."""

    name: str
    start: Instant
    end: Instant


TABLES = ("samples", "stalls", "steps", "incidents", "stacks", "jobs")
_no_rows = partial(pd.DataFrame().copy, deep=False)  # A tenth of the cost of a new frame.


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Telemetry under UtilCard's own column names and units.

    Every time is either a number of seconds or a datetime, and every measurement is numeric, with
    NaN for what was not measured. Rows come in any order and may repeat.

    Attributes:
        samples: `time`, `device`, and any of the other `LABELS` and `MEASUREMENTS`. Other columns
            ride along into `selection.samples`.
        stalls: Declared stalls: `start`, `cause`, `duration` (seconds) or `end`, and optionally
            `note`, and `job`, `group` or `device` to cover only those. With neither `duration`
            nor `end`, a stall is still open. A row whose `origin` is "logged" is charged nothing:
            it names the stall that it falls in.
        steps: `time`, `step`, and optionally `accepted`, `checkpoint` and `job`.
        incidents: Faults: `time`, `kind`, `group`, `device`, `text`.
        stacks: The job's Python stacks: `time`, `duration` (seconds), `group`, `device`, `stack`.
        jobs: A scheduler's table: `job`, `start`, `end`, `nodes`, and optionally `devices`, `user`
            and `state`.
        facts: Fields of a `Workload` that the job's log states.
        notes: What was skipped or cannot be seen, as sentences.
        name: The card's default title.
        gpu: The GPUs' model name, where the source gives exactly one.
    """

    samples: pd.DataFrame
    stalls: pd.DataFrame = field(default_factory=_no_rows)
    steps: pd.DataFrame = field(default_factory=_no_rows)
    notes: tuple[str, ...] = ()
    name: str | None = None
    gpu: str | None = None
    simulated: bool = False
    trace: Trace | None = None
    coarse: Coarse | None = None
    incidents: pd.DataFrame = field(default_factory=_no_rows)
    stacks: pd.DataFrame = field(default_factory=_no_rows)
    jobs: pd.DataFrame = field(default_factory=_no_rows)
    hang: Hang | None = None
    facts: Mapping[str, float | str] = field(default_factory=dict)
    files: tuple[LogFile, ...] = ()

    def __repr__(self) -> str:
        origin = "simulated, " if self.simulated else ""
        sizes = f"{len(self.samples):,} samples, {len(self.stalls):,} declared stalls"
        return f"<Run: {origin}{sizes}, {len(self.steps):,} steps>"

    def detached(self) -> Run:
        """The same run, whose frames can be edited with no effect on this one's."""
        frames: dict[str, Any] = {name: detached(getattr(self, name)) for name in TABLES}
        return replace(self, **frames)


def first_cycle(samples: pd.DataFrame) -> int:
    """How many rows pass before the first row's device comes round again."""
    size = 1_100
    while True:
        again = np.ones(min(size, len(samples)), bool)
        for name in {"device", "group"}.intersection(samples.columns):
            head = samples[name].array[:size]
            codes = head.codes if isinstance(head, pd.Categorical) else head.factorize()[0]
            again &= codes == codes[0]
        if again[1:].any():
            return int(again[1:].argmax()) + 1
        if size >= len(samples):
            return len(samples)
        size *= 4
