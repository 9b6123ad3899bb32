"""Files' samples end to end, so that a thousand files cost no more than one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import Floats, Ints
from ...core.run import Run
from ..normalise.clocks import seconds_of, ticks_of
from ..normalise.stack import stacked_samples


class Part(NamedTuple):
    """What was read from a file, or from several alike, whose samples then follow each other."""

    paths: Sequence[Path]
    run: Run
    sizes: Sequence[int]

    @classmethod
    def of(cls, path: Path, run: Run) -> "Part":
        return cls([path], run, [len(run.samples)])

    def having(self, **tables: Any) -> "Part":
        return self._replace(run=replace(self.run, **tables))


@dataclass(frozen=True)
class Stacked:
    samples: pd.DataFrame
    gpu: str | None
    paths: list[Path]
    sizes: Ints

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Stacked":
        return cls(
            *stacked_samples([part.run for part in parts]),
            [path for part in parts for path in part.paths],
            np.concatenate([part.sizes for part in parts]),
        )

    @cached_property
    def hosted(self) -> list[bool]:
        """Whether each file names its own hosts. Every machine is `localhost` to itself."""
        if "group" not in self.samples:
            return [False] * len(self.paths)
        hosts = self.samples["group"]
        named = hosts.notna() & ((hosts != "localhost") | (len(self.paths) == 1))
        return [*np.logical_or.reduceat(named.to_numpy(bool), self.starts)]

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def ends(self) -> list[pd.Series]:
        """Each file's first and last time."""
        times = self.samples["time"]
        ticks = ticks_of(times)
        numbers = ticks.view(np.int64) if ticks.dtype.kind == "M" else ticks  # Five times as fast.
        extremes = (pick.reduceat(numbers, self.starts) for pick in (np.fmin, np.fmax))
        ends: list[pd.Series] = [pd.Series(each.view(ticks.dtype)) for each in extremes]
        if zone := getattr(times.dtype, "tz", None):
            ends = [end.dt.tz_localize("UTC").dt.tz_convert(zone) for end in ends]
        return ends

    @cached_property
    def spans_s(self) -> Floats:
        return np.column_stack([seconds_of(end) for end in self.ends])

    def rows(self, file: int) -> pd.DataFrame:
        return self.samples.iloc[self.starts[file] : self.starts[file] + self.sizes[file]]

    def gpus(self, file: int) -> tuple[object, ...]:
        """All that a file says of which GPUs it logs."""
        rows = self.rows(file).iloc[:4096]
        about = rows.filter(["device", "uuid", "memory_total_gb", "gpu_model"])
        return tuple(frozenset(about[name].dropna().unique()) for name in about)
