"""Many small CSV logs with one header, parsed and normalised as one table.

It gives what reading them one by one would. Files with anything odd in them are left to that.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.run import OCCUPANCY
from ...errors import TelemetryError
from ..formats import format_of
from ..formats.csv_table import Delimited
from ..normalise.columns import choose
from ..normalise.numbers import distinct, labels
from ..normalise.samples import no_samples, normalise
from ..normalise.stack import stack
from ..readers import ReadOptions
from .log_file import skipped_note
from .stacked import Part
from .stream import head_of, unpacked
from .text import is_plain

FEWEST_FILES = 4
BATCH_BYTES = 8 << 20
"""Parsed in one go. A larger file gains nothing from company."""


class _File(NamedTuple):
    path: Path
    rows: memoryview
    size: int
    torn: bool


Content = Callable[[Path], bytes]


def on_disk(paths: Sequence[Path], options: ReadOptions) -> list[Part]:
    """The parts of those files that can be read together."""
    headers = {}
    for path in paths if len(paths) >= FEWEST_FILES else ():
        with suppress(OSError, TelemetryError):
            if path.stat().st_size < BATCH_BYTES:
                headers[path] = head_of(path, size=4096).partition(b"\n")[0]
    return _by_header(headers, lambda path: b"".join(unpacked(path)), options)


def in_memory(texts: Mapping[Path, bytes], options: ReadOptions) -> list[Part]:
    """The same, for what has been read of files that still grow."""
    headers = {path: text[:4096].partition(b"\n")[0] for path, text in texts.items()}
    return _by_header(headers, texts.__getitem__, options)


def _by_header(headers: Mapping[Path, bytes], content: Content, options: ReadOptions) -> list[Part]:
    alike: dict[bytes, list[Path]] = defaultdict(list)
    for path, header in headers.items():
        alike[header].append(path)
    parts = []
    for header, some in alike.items() if not options.names else ():
        with suppress(OSError, EOFError, TelemetryError):
            if len(some) >= FEWEST_FILES and _parser(some[0], header, options):
                parts += _together(_batches(some, header, content), header, options)
    return parts


def _parser(path: Path, header: bytes, options: ReadOptions) -> Delimited | None:
    """For a table with a row for each time and GPU."""
    if not is_plain(header) or format_of(header.decode(), options) is not Delimited:
        return None
    parser = Delimited(path, replace(options, file=path.name))
    parser.feed(header.decode() + "\n")
    chosen = choose(parser.header, options.columns).keys()
    fits = {"time", "device"} <= chosen and chosen & set(OCCUPANCY) and "value" not in chosen
    return parser if fits and parser.separator == "," else None


def _together(batches: Iterator[list[_File]], header: bytes, options: ReadOptions) -> list[Part]:
    tables, read = [], []
    for files, table in (pair for some in batches for pair in _parsed(some, header, options)):
        tables.append(table)
        read += [file._replace(rows=memoryview(b"")) for file in files]
        options.advance(sum(len(file.rows) for file in files))
    if not read:
        return []
    table, sizes = stack(tables), [file.size for file in read]
    options = replace(options, file=read[0].path.name, decimal=".")
    parts = _normalised(table, [file.path for file in read], np.array(sizes), options)
    if not parts:
        return []
    # What runs on from row to row, as the day does for times of day, must not cross files.
    run, last = parts[0].run, normalise(table.iloc[-sizes[-1] :], options)
    times = run.samples["time"].array[-parts[0].sizes[-1] :]
    if run.notes != last.notes or not times.equals(last.samples["time"].array):
        return []
    torn = no_samples(skipped_note(1))
    return [*parts, *(Part.of(file.path, torn) for file in read if file.torn)]


def _parsed(
    files: list[_File], header: bytes, options: ReadOptions
) -> Iterator[tuple[list[_File], pd.DataFrame]]:
    """The files in which each line is a row, with their table. The others are found by halving."""
    parser, rows = _parser(files[0].path, header, options), b"".join(file.rows for file in files)
    whole = parser and is_plain(rows) and parser.take_rows(rows) and not parser.skipped
    if parser and whole and len(table := parser.table()) == sum(file.size for file in files):
        yield files, table
    elif len(files) >= FEWEST_FILES:
        for half in files[: len(files) // 2], files[len(files) // 2 :]:
            yield from _parsed(half, header, options)


def _batches(paths: list[Path], header: bytes, content: Content) -> Iterator[list[_File]]:
    files, size = [], 0
    for path in paths:
        data = content(path)
        start, end = len(header) + 1, data.rfind(b"\n") + 1
        if start < end and data[end:].count(b",") < header.count(b","):
            lines = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))
            files.append(_File(path, memoryview(data)[start:end], int(lines) - 1, end < len(data)))
        if (size := size + end) > BATCH_BYTES and files:
            yield files
            files, size = [], 0
    yield from [files] if files else []


def _normalised(
    table: pd.DataFrame, paths: list[Path], sizes: np.ndarray, options: ReadOptions
) -> list[Part]:
    """Each file is its own group meanwhile. Nothing if one holds several hosts, or no samples."""
    hosts = None
    if host := choose(table, options.columns).get("group"):
        codes, starts = distinct(table[host.name])[0], np.cumsum(sizes) - sizes
        if (codes != codes[starts].repeat(sizes)).any():
            return []
        hosts, table = labels(table[host.name].iloc[starts]), table.drop(columns=host.name)
    numbers = np.arange(len(paths), dtype=np.int32)
    group = pd.Categorical.from_codes(numbers.repeat(sizes), pd.Index(numbers.astype(str)))
    run = normalise(table.assign(group=group), options)
    if "group" not in run.samples:
        return []
    codes, names = distinct(run.samples["group"])
    files = np.asarray(names).astype(np.int32)[codes]
    sizes = np.bincount(files, minlength=len(paths))
    if not sizes.all() or (np.diff(files) < 0).any():
        return []
    samples = run.samples.drop(columns="group")
    samples = samples if hosts is None else samples.assign(group=hosts.array.take(files))
    parts = [Part(paths, replace(run, samples=samples, incidents=pd.DataFrame()), sizes.tolist())]
    for file, faults in run.incidents.groupby("group", observed=True) if len(run.incidents) else ():
        at = int(str(file))
        own = faults.assign(group=None if hosts is None else hosts.iloc[at])
        parts.append(Part.of(paths[at], replace(no_samples(), incidents=own)))
    return parts
