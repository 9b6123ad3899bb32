"""A fleet's spilled samples, and the run of any part of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Floats, Ints, Texts, ascending_set
from ..core.run import LABELS, TABLES, LogFile, Run
from ..core.wording import count
from ..errors import TelemetryError
from ..model.jobs.side_tables import LATE_S
from ..sources.normalise.clocks import seconds_of
from ..sources.normalise.stack import stack
from ..sources.normalise.times import as_dates, is_dated
from ..sources.normalise.zones import Zone, on_samples_clock
from .claims import Claims
from .shelf import Samples, Shelf, Stretches
from .spill import Spilled

FOLD_ROWS = 500_000
"""The same series come in every piece, so their list is folded whenever it grows by this many."""
MOST_NOTES = 10
MOST_JOB_ROWS = 200_000_000
"""Some 8 GB at the worker's peak: 16,384 GPUs for four days at 30 s."""

_FOLDED = dict.fromkeys([*LABELS, "board"], "first")
_FOLDED |= {"first_s": "min", "last_s": "max", "rows": "sum"}


@dataclass(frozen=True, eq=False)
class Store:
    frame: Run
    """The fleet's run, with only its first and last time for samples."""
    shelves: list[Shelf]
    labelled: bool = False
    """Whether some job is named. Rows with no label are then known to have none."""

    def narrowed(self, claims: Claims) -> "Store":
        """With only the rows of its tables that bear on these claims."""
        return replace(self, frame=replace(self.frame, **self._tables(claims)))

    def stretches(self, claims: Claims) -> Stretches:
        """By claim, then by time. A search costs much the same for many jobs as for one."""
        found = np.concatenate([one.stretches(claims, n) for n, one in enumerate(self.shelves)])
        return found[np.lexsort((found["from_s"], found["claim"]))]

    def run(self, claims: Claims, stretches: Stretches) -> Run:
        """The samples in these stretches, under their claims' labels."""
        if not len(stretches):
            raise TelemetryError("Its GPUs have no samples in its time.")
        firsts = np.flatnonzero(np.diff(stretches["claim"], prepend=-1))
        claims = claims[stretches["claim"][firsts]]
        sizes = np.add.reduceat(stretches["stop"] - stretches["start"], firsts)
        if (total := sizes.sum()) > MOST_JOB_ROWS:
            raise TelemetryError(
                f"It has {total:,} samples, and the limit is {MOST_JOB_ROWS:,}. Survey fewer days."
            )
        abreast = sizes.min() == sizes.max()  # Poll by poll, which the model lays out fastest.
        rows = self._read(stretches)
        rows = rows.reshape(len(sizes), -1).T if abreast else rows
        samples: dict[str, Any] = {name: rows[name].flatten() for name in rows.dtype.names or ()}
        samples["time"] = _instants(samples["time"], self._clock)
        for name in LABELS:
            names = [*filter(None, dict.fromkeys(claims[name]))]
            if names or (name == "job" and self.labelled):
                codes = _codes(claims[name], names)
                codes = np.tile(codes, sizes[0]) if abreast else codes.repeat(sizes)
                samples[name] = pd.Categorical.from_codes(
                    codes, dtype=_kind(*names), validate=False
                )
        frame = pd.DataFrame(samples, copy=False)
        return replace(self.frame, samples=frame, notes=(), **self._tables(claims))

    @cached_property
    def _clock(self) -> Any:
        return self.frame.samples["time"].dtype

    def _read(self, stretches: Stretches) -> Samples:
        parts: dict[int, Samples] = {}
        for shelf in ascending_set(stretches["shelf"]):
            at = np.flatnonzero(stretches["shelf"] == shelf)
            parts.update(zip(at.tolist(), self.shelves[shelf].read(stretches[at]), strict=True))
        return _joined([parts[at] for at in range(len(parts))])

    def _tables(self, claims: Claims) -> dict[str, Any]:
        tables = {name: getattr(self.frame, name) for name in TABLES[1:]}
        return {
            name: table[_bearing(table, claims)] for name, table in tables.items() if len(table)
        }


def _instants(seconds: Floats, clock: Any) -> Any:
    """Seconds since 1970, or the log's own, as times of the kind that this dtype is."""
    if clock.kind != "M":
        return seconds
    micros = np.rint(seconds * 1e6).astype(np.int64)
    if zone := getattr(clock, "tz", None):
        return pd.array(micros, pd.DatetimeTZDtype("us", zone), copy=False)
    return micros.view("M8[us]")


def _codes(labels: Texts, names: list[str]) -> Ints:
    code_of = {label: code for code, label in enumerate(["", *names], -1)}
    return np.array([code_of[label] for label in labels], np.min_scalar_type(-len(names) - 2))


def _joined(stretches: list[Samples]) -> Samples:
    """As bytes where they are alike, which is many times faster than field by field."""
    if len(kinds := {rows.dtype for rows in stretches}) == 1:
        return np.concatenate([rows.view(np.uint8) for rows in stretches]).view(kinds.pop())
    return np.asarray(pd.concat(map(pd.DataFrame, stretches)).to_records(index=False))


@lru_cache(maxsize=4096)
def _kind(*names: str) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(names, dtype=object))


def _bearing(table: pd.DataFrame, claims: Claims) -> Any:
    """The rows of stalls, steps, stacks or incidents that may be about these GPUs and this time."""
    start_s = seconds_of(table["start" if "start" in table else "time"])
    end_s = start_s + table.get("duration", np.nan if "start" in table else 0.0)
    end_s = np.fmax(end_s, seconds_of(table["end"])) if "end" in table else end_s
    rows = ~(start_s > claims["to_s"].max() + LATE_S) & ~(end_s < claims["from_s"].min())
    for name in ("group", "job"):
        if name in table and any(claims[name]):
            rows &= table[name].isna() | table[name].isin(claims[name])
    return rows


def gathered(spilled: Iterable[Spilled], tz: Zone) -> tuple[Store, pd.DataFrame, list[str]]:
    """The store, every series in it, and why some of the source could not be read."""
    runs, shelves, errors, series = [], [], [], list[pd.DataFrame]()
    for one in spilled:
        errors += [one.error] if one.error else []
        runs.append(one.run)
        if one.shelf and one.series is not None:
            shelves.append(one.shelf)
            series.append(one.series)
            series = [_folded(series)] if sum(map(len, series[1:])) > FOLD_ROWS else series
    if not shelves:
        told = [*errors, *(note for run in runs for note in run.notes)]
        raise TelemetryError(" ".join(["There are no GPU samples to survey.", *told[:3]]))
    return Store(_as_one(runs, tz), shelves), _folded(series), errors


def _folded(series: list[pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat(series).groupby("key", sort=False, as_index=False).agg(_FOLDED)
    return whole.astype(dict.fromkeys(LABELS, object))


def _as_one(runs: list[Run], tz: Zone) -> Run:
    clocks = [run.samples["time"] for run in runs if len(run.samples)]
    if len({is_dated(times) for times in clocks}) > 1:
        clocks = [*map(as_dates, clocks)]
    if len({(is_dated(times), is_dated(times) and not times.dt.tz) for times in clocks}) > 1:
        raise TelemetryError(
            "Some files' times state a zone or a date and others do not. Give the zone of those "
            "that do not, as in tz='Europe/Berlin' (--tz Europe/Berlin), or survey them apart."
        )
    ends_s = np.concatenate([seconds_of(times) for times in clocks])
    ends = _instants(np.array([min(ends_s), max(ends_s)]), clocks[0].dtype)
    samples = pd.DataFrame({"time": ends, "device": ""})
    runs = [on_samples_clock(replace(run, samples=samples), tz) for run in runs]
    tables: dict[str, Any] = {
        name: stack([getattr(run, name) for run in runs]) for name in TABLES[1:]
    }
    notes = [*dict.fromkeys(note for run in runs for note in run.notes)]
    if more := notes[MOST_NOTES:]:
        notes[MOST_NOTES:] = [f"Reading left {count(len(more), 'more note')}."]
    models = {run.gpu for run in runs} - {None}
    return Run(
        runs[0].samples,
        **tables,
        notes=tuple(notes),
        gpu=models.pop() if len(models) == 1 else None,
        simulated=any(run.simulated for run in runs),
        files=tuple(_files(runs)),
    )


def _files(runs: list[Run]) -> Iterator[LogFile]:
    """On the runs' common clock. They tell one job from the next where nothing labels them."""
    for run in filter(lambda run: run.files, runs):
        names, *ends = zip(*run.files, strict=True)
        clock = run.samples["time"].dtype
        times = (pd.Series(_instants(seconds_of(pd.Series(own)), clock)) for own in ends)
        yield from map(LogFile, names, *times)
