"""Rows of the samples as arrays, so that taking one job's costs no frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ...core.arrays import Floats, Ints
from ...core.blocks import in_blocks
from ...core.frames import coded
from ...core.run import LABELS, MEASUREMENTS, OCCUPANCY
from .clock import Times
from .fleet import Fleet, identify
from .lazy import Lazy

_CHECKED = (*OCCUPANCY, "memory_gb")
"""These were searched for infinities on the way in, and a second pass would be felt."""


@dataclass(frozen=True, eq=False)
class Rows:
    """All the rows of a table of samples."""

    samples: pd.DataFrame
    measurements: Mapping[str, Floats]
    labels: Mapping[str, tuple[Ints, list[str]]]
    """Each row's code, or -1, and the names."""

    @staticmethod
    def of(samples: pd.DataFrame) -> Rows:
        measured = [name for name in MEASUREMENTS if name in samples]
        labels = [name for name in LABELS if name in samples and name not in ("device", "group")]
        return Rows(
            samples,
            Lazy(measured, partial(_numbers, samples)),
            Lazy(labels, partial(_codes, samples)),
        )

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def devices(self) -> tuple[Fleet, Ints]:
        """The fleet, and each row's column in it."""
        return identify(self.samples)

    @cached_property
    def times(self) -> Times:
        return Times.of(self.samples["time"])

    def take(self, positions: Ints) -> Some:
        """Positions count within the whole table."""
        return Some(
            self.samples,
            Lazy(self.measurements, lambda name: self.measurements[name][positions]),
            Lazy(self.labels, lambda name: (self.labels[name][0][positions], self.labels[name][1])),
            whole=self,
            positions=positions,
        )


@dataclass(frozen=True, eq=False)
class Some(Rows):
    """A part of the rows. Its devices keep the names that they have among all."""

    whole: Rows
    positions: Ints

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def _renumbered(self) -> tuple[Ints, Ints]:
        own, present = pd.factorize(self.whole.devices[1][self.positions], sort=True)
        return present, own

    @property
    def columns(self) -> Ints:
        """Its devices' columns in the whole fleet."""
        return self._renumbered[0]

    @cached_property
    def devices(self) -> tuple[Fleet, Ints]:
        return self.whole.devices[0].part(self.columns), self._renumbered[1]

    @cached_property
    def times(self) -> Times:
        return self.whole.times.part(self.positions)

    @property
    def offset_s(self) -> float:
        """Where its window opens in the whole's."""
        return float((self.times.first_tick - self.whole.times.first_tick) / self.times.per_s)

    def take(self, positions: Ints) -> Some:
        """Positions count within these rows."""
        some = self.whole.take(self.positions[positions])
        return some if "job" in self.labels else some.unlabelled()

    def unlabelled(self) -> Some:
        kept = [name for name in self.labels if name != "job"]
        return replace(self, labels=Lazy(kept, self.labels.__getitem__))


def _numbers(samples: pd.DataFrame, name: str) -> Floats:
    column = samples[name]
    plain = column.dtype in (np.float32, np.float64)
    values = column.to_numpy() if plain else column.to_numpy(float, na_value=np.nan)
    if name not in _CHECKED and any(in_blocks(lambda at: np.isinf(values[at]).any(), len(values))):
        return np.where(np.isinf(values), np.nan, values)
    return values


def _codes(samples: pd.DataFrame, name: str) -> tuple[Ints, list[str]]:
    labels = coded(samples[name])
    return labels.codes, [*map(label_text, labels.categories.tolist())]


def label_text(label: object) -> str:
    """A column of whole numbers with an empty cell arrives as floats."""
    return f"{label:.0f}" if isinstance(label, float) and label.is_integer() else str(label)
