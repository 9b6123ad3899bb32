"""Samples on a scratch disk, sorted so that one job's can be read without the others.

However the source is laid out, each of its rows is then decoded once.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.arrays import Ints
from ..core.run import LABELS, MEASUREMENTS, Run
from ..errors import TelemetryError
from ..sources.normalise.clocks import seconds_of
from ..sources.normalise.labels import encode_labels
from ..sources.normalise.numbers import distinct, labels
from .pieces import Piece
from .shelf import Samples, Shelf


@dataclass(frozen=True, eq=False)
class Spilled:
    """What is kept in memory of a piece."""

    run: Run
    """With only its first and last time for samples."""
    shelf: Shelf | None = None
    series: pd.DataFrame | None = None
    """For each set of `LABELS`: those, `key`, `first_s`, `last_s`, `rows` and `board`."""
    error: str | None = None


def spill(piece: Piece, folder: Path) -> list[Spilled]:
    if not folder.is_dir():
        raise TelemetryError(
            f"A worker cannot see {folder.parent}. Give scratch= a folder that all workers share."
        )
    try:
        run = encode_labels(piece.read(piece.items))
    except TelemetryError as error:
        if len(piece.items) == 1:
            return [Spilled(Run(pd.DataFrame()), error=str(error))]
        return [one for item in piece.items for one in spill(replace(piece, items=[item]), folder)]
    if run.trace or run.coarse:
        raise TelemetryError("A survey takes GPU samples, not profiler traces or a server's means.")
    if run.samples.empty:
        return [Spilled(run)]
    series, samples = _sorted(run.samples)
    path = folder / uuid.uuid4().hex  # A task that is run again must not meet its own remains.
    shelf = Shelf.written(path, samples, series["key"].to_numpy(), series["rows"].to_numpy())
    times = run.samples["time"]
    ends = pd.DataFrame({"time": [times.min(), times.max()], "device": ""})
    return [Spilled(replace(run, samples=ends), shelf, series)]


def _sorted(samples: pd.DataFrame) -> tuple[pd.DataFrame, Samples]:
    coded = {name: distinct(samples[name]) for name in LABELS if name in samples}
    number, unsorted = _series_of([*coded.values()]), _records(samples)
    rows, order = np.bincount(number), np.argsort(number, kind="stable")
    firsts, records = np.cumsum(rows) - rows, unsorted.take(order)
    if not np.isin(np.flatnonzero(records["time"][1:] < records["time"][:-1]) + 1, firsts).all():
        records = unsorted.take(np.lexsort((unsorted["time"], number)))
    series = pd.DataFrame(dict.fromkeys(LABELS, ""), range(len(firsts)), dtype=object)
    for name, (codes, values) in coded.items():
        texts = np.array([*values.tolist(), None], object)[codes[order[firsts]]]
        named = labels(pd.Series(texts, dtype=object)).astype(object)
        series[name] = named.where(named.notna(), "")
    shares = records["board_share"][firsts] if "board_share" in samples else 1.0
    return series.assign(
        key=pd.util.hash_pandas_object(series, index=False).to_numpy().view(np.int64),
        first_s=records["time"][firsts],
        last_s=records["time"][firsts + rows - 1],
        rows=rows,
        board=np.nan_to_num(shares, nan=1.0),
    ), records


def _records(samples: pd.DataFrame) -> Samples:
    """Whole rows are sorted faster than their columns one by one."""
    names = [*samples.columns.intersection([*MEASUREMENTS])]
    records = np.empty(len(samples), [("time", float), *((name, np.float32) for name in names)])
    records["time"] = seconds_of(samples["time"])
    for name in names:
        records[name] = samples[name].to_numpy(np.float32, na_value=np.nan)
    return records


def _series_of(coded: Sequence[tuple[Ints, pd.Index]]) -> Ints:
    """A number for each row's set of labels."""
    series, bound = np.zeros(len(coded[0][0]), np.int64), 1
    for codes, values in coded:
        if bound * (len(values) + 1) > 2**62:
            series, found = pd.factorize(series)
            bound = len(found)
        series *= len(values) + 1
        series += codes
        bound *= len(values) + 1
    series, found = pd.factorize(series, size_hint=4096)  # By default, room for every row.
    return series.astype(np.min_scalar_type(len(found)))  # numpy sorts 16 bits by radix.
