"""One job's account, and where it lies among the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from ...core.arrays import Floats, Ints, Texts
from ...core.intervals import Intervals
from ..budget.account import Account

Own = TypeVar("Own", bound=Account, covariant=True)
Table = TypeVar("Table", bound=Intervals)


@dataclass(frozen=True, eq=False)
class Part(Generic[Own]):
    """One labelled job, or unlabelled samples that belong together."""

    own: Own
    columns: Ints
    """Its devices' columns in the whole fleet."""
    offset_s: float
    """Where its window opens in the whole's."""
    vacant: bool
    """Whether the samples are those that no job's label is on, in a log that has labels."""
    number: int
    """Its place among the whole run's parts."""
    positions: Ints
    """Of its samples in the run's."""

    @property
    def end_s(self) -> float:
        return self.offset_s + self.own.ledger.duration_s

    def placed(self, table: Table) -> Table:
        """A table of its own with a `column`, on the whole's clock and columns."""
        column = self.columns[table.columns()["column"]]
        return replace(table.shifted(self.offset_s), column=column)  # type: ignore[call-arg]


Parts = Sequence[Part[Account]]


def by_device(
    parts: Parts, values: Sequence[Floats | Ints], devices: int, combine: np.ufunc = np.add
) -> Floats:
    """The sum of each part's values for a device; or with `np.fmax`, the highest."""
    whole = np.full(devices, 0.0 if combine is np.add else np.nan)
    combine.at(whole, np.concatenate([part.columns for part in parts]), np.concatenate(values))
    return whole


def narrowed(
    parts: Sequence[Part[Own]], ids: Texts, start_s: float, end_s: float
) -> list[Part[Own]]:
    """What lies of each in this stretch. `ids` are those of their stalls, end to end."""
    kept, ends = [], np.cumsum([len(part.own.stalls) for part in parts])
    for part, own_ids in zip(parts, np.split(ids, ends[:-1]), strict=True):
        opens_s, closes_s = max(start_s, part.offset_s), min(end_s, part.end_s)
        if opens_s < closes_s:
            own = part.own.between(opens_s - part.offset_s, closes_s - part.offset_s)
            kept.append(
                replace(part, own=replace(own, whole_ids=own_ids), offset_s=opens_s - start_s)
            )
    if kept:
        return kept
    own = parts[0].own  # In the silence between two runs, a part with no length stands in.
    return [
        replace(
            parts[0], own=own.between(own.ledger.duration_s, own.ledger.duration_s), offset_s=0.0
        )
    ]
