"""A piece of the samples on the scratch disk, one series after the other, each in time order."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..errors import TelemetryError
from .claims import Claims

Samples = NDArray[np.void]
"""Records of `time`, in seconds, and the measurements."""
Stretches = NDArray[np.void]
"""Records that each place some of a `claim`'s samples: rows `start` to `stop` of a `shelf`."""
STRETCH = np.dtype(
    [(name, int) for name in ("claim", "shelf", "start", "stop")] + [("from_s", float)]
)


@dataclass(frozen=True, eq=False)
class Shelf:
    path: Path
    kind: np.dtype[Any]
    first_s: float
    last_s: float

    @staticmethod
    def written(path: Path, samples: Samples, keys: Ints, sizes: Ints) -> "Shelf":
        order, stops = np.argsort(keys), np.cumsum(sizes)
        index = np.array([keys, stops - sizes, stops], np.int64)[:, order]
        try:
            path.write_bytes(samples.data)
            np.save(path.with_suffix(".npy"), index)
        except OSError as error:
            raise TelemetryError(
                f"Cannot write to {path.parent} ({error}). Give scratch= a folder with more room."
            ) from None
        time_s = samples["time"]
        return Shelf(path, samples.dtype, time_s[stops - sizes].min(), time_s[stops - 1].max())

    def stretches(self, claims: Claims, number: int) -> Stretches:
        """One for each claim that has samples here. `number` is this shelf's."""
        at = np.flatnonzero((claims["from_s"] <= self.last_s) & (claims["to_s"] > self.first_s))
        if not len(at):
            return np.empty(0, STRETCH)
        keys, starts, stops = np.load(self.path.with_suffix(".npy"))
        series = keys.searchsorted(claims["key"][at]).clip(max=len(keys) - 1)
        here = keys[series] == claims["key"][at]
        if not here.any():
            return np.empty(0, STRETCH)
        at, series = at[here], series[here]
        time_s = np.asarray(np.memmap(self.path, self.kind, "r"))["time"]
        found = np.empty(len(at), STRETCH)
        found["claim"], found["shelf"] = at, number
        found["start"] = _bisect(time_s, starts[series], stops[series], claims["from_s"][at])
        found["stop"] = _bisect(time_s, found["start"], stops[series], claims["to_s"][at])
        found = found[found["start"] < found["stop"]]
        found["from_s"] = time_s[found["start"]]
        return found

    def read(self, stretches: Stretches) -> Iterator[Samples]:
        """Not mapped: a large job's mappings would count towards a worker's memory and files."""
        size = self.kind.itemsize
        with self.path.open("rb") as file:
            for start, stop in stretches[["start", "stop"]].tolist():
                file.seek(start * size)
                yield np.frombuffer(file.read((stop - start) * size), self.kind)


def _bisect(time_s: Floats, low: Ints, high: Ints, wanted_s: Floats) -> Ints:
    """In each range of rows, the first that is not before its moment."""
    while (unsettled := low < high).any():
        middle = (low + high) // 2
        early = unsettled & (time_s[middle * unsettled] < wanted_s)
        low, high = np.where(early, middle + 1, low), np.where(early, high, middle)
    return low
