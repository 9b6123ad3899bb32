"""Each file to its reader, and what they give as one run."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from ...core.run import Run
from ...core.wording import count, listing
from ...errors import TelemetryError
from ..formats.csv_table import is_gpu_table
from ..load import load
from ..normalise.checks import sealed
from ..normalise.columns import NotALog
from ..normalise.labels import device_keys
from ..normalise.samples import no_samples
from ..readers import Reader, ReadOptions, built_in
from ..recording import recorded_times
from .log_file import Log
from .merge import merge
from .names import short_names
from .side import holds_rows, with_side_tables
from .stacked import Part
from .stream import head_of, state_of

Logs = Callable[[list[Path]], Sequence[Log | Part]]
"""Reads GPU logs, at once or from where it left off."""
FEWEST_POLLS = 3
"""A job's log often prints `nvidia-smi` once at its start and once at its end."""
MOST_TRIED = 8


class Gathering:
    """What `read` was asked, and what it remembers if it is asked again."""

    def __init__(
        self,
        options: ReadOptions,
        offsets_s: Mapping[str, float] | None,
        readers: Sequence[Reader] = (),
        nodes: Mapping[Path, str] | None = None,
    ) -> None:
        self.options, self.offsets_s = options, _checked_offsets(offsets_s)
        self.readers, self.nodes = _checked_readers(readers), nodes
        self.files: Mapping[Path, bool] = {}
        """Each file, and whether the user named it."""
        self._left_out: dict[Path, TelemetryError] = {}
        self._claims: dict[Path, tuple[object, Reader | None]] = {}
        self._tables: dict[bytes, bool] = {}
        self._given: dict[int, tuple[object, list[Part], dict[Any, Any]]] = {}

    def run(self, files: Mapping[Path, bool], logs_of: Logs) -> Run:
        self.files, self._left_out = files, {}
        self.options = replace(self.options, partial=len(files) > 1)
        claimed: dict[int, tuple[Reader | None, list[Path]]] = {id(None): (None, [])}
        for path in files:
            reader = self._reader_of(path)
            claimed.setdefault(id(reader), (reader, []))[1].append(path)
        logs = self._parts(logs_of(claimed[id(None)][1]))
        clock = _clock(logs) if len(claimed) > 1 else None
        others: list[Part] = []
        traces: list[Path] = []
        for reader, paths in claimed.values():
            if reader and _reads_traces(reader) and any(_polled(part.run) for part in logs):
                traces = paths  # They cover a few steps of what the GPU logs cover.
                continue
            parts = self._read_by(reader, paths, clock) if reader else []
            if traced := next((part.run for part in parts if part.run.trace), None):
                why = "only profiler traces are read with profiler traces"
                return _leaving(traced, files.keys() - set(paths), why)
            others += parts
        if others and not any(len(part.run.samples) for part in (*logs, *others)):
            logs += self._parts(logs_of(_printing([p.paths[0] for p in others], self.options)))
        if self._left_out and not any(holds_rows(part.run) for part in (*logs, *others)):
            raise next(iter(self._left_out.values()))
        run = self._merged(logs, others) if logs or others else no_samples()
        run = _leaving(run, traces, "a profiler trace has a report of its own. Give it alone")
        # The reasons quote the files, which may hold secrets.
        why = "no log that UtilCard knows. Read one alone to see why"
        return sealed(_leaving(run, self._left_out, why))

    @contextmanager
    def about(self, path: Path) -> Iterator[None]:
        """Name the file in its errors. A folder's file that is no log is only left out."""
        try:
            with naming(path):
                yield
        except NotALog as error:
            if self.files.get(path):
                raise
            self._left_out[path] = error

    def _reader_of(self, path: Path) -> Reader | None:
        state = state_of(path)
        if path not in self._claims or self._claims[path][0] != state:
            with naming(path):
                head = head_of(path)
            if (line := head[: head.find(b"\n")]) not in self._tables:
                self._tables[line] = is_gpu_table(line.decode(errors="replace"), self.options)
            ours = () if self._tables[line] else built_in()
            found = (one for one in chain(self.readers, ours) if one.matches(path, head))
            self._claims[path] = state, next(found, None)
        return self._claims[path][1]

    def _parts(self, logs: Sequence[Log | Part]) -> list[Part]:
        pools: dict[object, list[Log]] = {}
        for log in (log for log in logs if isinstance(log, Log)):
            pools.setdefault((log.parser and log.parser.pool) or log, []).append(log)
        parts = [log for log in logs if isinstance(log, Part)]
        for first, *others in pools.values():
            with self.about(first.path):
                parts.append(Part.of(first.path, first.run(others)))
        places = {path: at for at, path in enumerate(self.files)}
        return sorted(parts, key=lambda part: places.get(part.paths[0], -1))

    def _read_by(self, reader: Reader, paths: list[Path], clock: pd.Series | None) -> list[Part]:
        states = [(path, self._claims[path][0]) for path in paths], clock is None
        seen, parts, memory = self._given.get(id(reader), (None, [], {}))
        if seen != states:
            try:
                given = reader.read(paths, replace(self.options, clock=clock, memory=memory))
            except NotALog as error:
                if any(map(self.files.get, paths)):
                    raise
                self._left_out |= dict.fromkeys(paths, error)
                return []
            runs = given if isinstance(given, Mapping) else {paths[0]: given}
            own = any(reader is one for one in self.readers)
            parts = [
                Part.of(Path(p), _checked(run, reader) if own else run) for p, run in runs.items()
            ]
            self._given[id(reader)] = states, parts, memory
        return parts

    def _merged(self, logs: list[Part], others: list[Part]) -> Run:
        run, parts = merge(logs, others, self.offsets_s, self.nodes)
        clock = None if len(run.samples) else _clock(logs)
        run = with_side_tables(run, parts, self.files, self.options.tz, clock)
        paths = [path for part in parts for path in part.paths]
        name = paths[0].name if len(self.files) <= 1 else _title(paths, self.files)
        return replace(run, name=run.name or name)


def _title(paths: list[Path], named: Mapping[Path, bool]) -> str:
    """The folder that holds the files. One above files that were picked says nothing of them."""
    folders = {path.absolute().parent for path in paths}
    if len(folders) > 1 and all(map(named.get, paths)):
        # Folders are named only to tell files apart: a title goes into pages that are sent on.
        apart = len({path.name for path in paths}) == len(paths)
        names = (
            (short_names([path])[path] for path in paths) if apart else short_names(paths).values()
        )
        return listing([*dict.fromkeys(names)])
    return Path(os.path.commonpath(folders)).name or count(len(paths), "log")


def _reads_traces(reader: Reader) -> bool:
    from ..traces.readers import Traces

    return isinstance(reader, Traces)


def _polled(run: Run) -> bool:
    """Whether the first GPU has more than a snapshot or two."""
    keys = device_keys(run.samples)
    return bool((keys == 0).sum() >= FEWEST_POLLS)


def _clock(logs: list[Part]) -> pd.Series | None:
    times = [part.run.samples["time"] for part in logs if len(part.run.samples)]
    times = times or [one for part in logs for one in recorded_times(part.run)]
    ends = [end for one in times if one.dtype == times[0].dtype for end in (one.min(), one.max())]
    return pd.Series([min(ends), max(ends)]) if ends else None


def _printing(paths: list[Path], options: ReadOptions) -> list[Path]:
    """The job's logs that hold GPU readings among their other lines. Ranks print alike."""

    def prints(path: Path) -> bool:
        with suppress(TelemetryError):
            log = Log(path, options)
            log.feed(head_of(path).rpartition(b"\n")[0].decode(errors="replace"))
            return bool(log.run().samples["time"].nunique() >= FEWEST_POLLS)
        return False

    return [*filter(prints, paths)] if any(map(prints, paths[:MOST_TRIED])) else []


def _leaving(run: Run, paths: Collection[Path], why: str) -> Run:
    names = listing(sorted({*map(_printable, paths)}), 6)
    return replace(run, notes=(*run.notes, f"Left out {names}: {why}.")) if paths else run


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name on its errors."""
    try:
        yield
    except (TelemetryError, OSError) as error:
        kind = NotALog if isinstance(error, NotALog) else TelemetryError
        raise kind(f"{_printable(path)}: {getattr(error, 'strerror', None) or error}") from None


def _printable(path: Path) -> str:
    return path.name if path.name.isprintable() else ascii(path.name)


def _checked_offsets(offsets_s: Mapping[str, float] | None) -> dict[str, float]:
    with suppress(TypeError, ValueError):
        offsets = {str(node): float(offset_s) for node, offset_s in dict(offsets_s or {}).items()}
        if all(abs(offset_s) < 2e9 for offset_s in offsets.values()):
            return offsets
    raise TelemetryError("offsets_s takes seconds to add by node, as in {'node-b': -3600}.")


def _checked_readers(readers: Sequence[Reader]) -> list[Reader]:
    listed: list[Any] = [*readers] if isinstance(readers, list | tuple) else [readers]
    for reader in listed:
        if not (hasattr(reader, "matches") and hasattr(reader, "read")):
            raise TelemetryError(
                f"readers= takes objects with matches(path, head) and read(paths, options), and "
                f"{reader!r} is not one."
            )
    return [reader() if isinstance(reader, type) else reader for reader in listed]


def _checked(run: object, reader: Reader) -> Run:
    if not isinstance(run, Run):
        raise TelemetryError(
            f"The reader {type(reader).__name__} gave a {type(run).__name__}. Return a Run, as in "
            "Run(frame)."
        )
    return load(run)
