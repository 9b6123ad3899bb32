"""A source as pieces that each fit in memory, and that any worker can read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.run import Run
from ..errors import TelemetryError
from ..sources.files.find import find
from ..sources.files.gather import naming
from ..sources.files.names import node_names
from ..sources.files.read import read_files
from ..sources.files.stream import head_of
from ..sources.formats.csv_table import is_gpu_table
from ..sources.load import is_paths, load
from ..sources.normalise.columns import choose
from ..sources.normalise.samples import Options, normalise
from ..sources.prometheus.source import Source
from ..sources.readers import ReadOptions, built_in

PIECE_ROWS = 2_000_000
"""Some 400 MB at a worker's peak."""
ROW_BYTES = 50
"""Of a text log. A compressed one holds ten times as many."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class Piece:
    """`read(items)` gives its run. If that fails, each item is tried alone."""

    read: Callable[[Any], Run]
    items: Sequence[Any]


class RowGroups(NamedTuple):
    path: Path
    numbers: list[int]


class LogPath(NamedTuple):
    path: Path
    named: bool


def pieces_of(data: Any, options: ReadOptions) -> list[Piece]:
    if isinstance(data, Source):
        return [Piece(_called, [part]) for part in data.parts(PIECE_ROWS).values()]
    if not is_paths(data):
        data = data() if callable(data) else data
        return [Piece(_called, [partial(load, data, columns=options.columns, tz=options.tz)])]
    tables: list[tuple[RowGroups, int]] = []
    logs: list[tuple[LogPath, int]] = []
    for path, named in find(data).items():
        if groups := [*_row_groups(path, options)]:
            tables += groups
        elif named or not path.name.startswith("_"):  # Spark's _SUCCESS and _metadata
            with naming(path):
                size = path.stat().st_size * (10 if path.suffix in (".gz", ".parquet") else 1)
            logs.append((LogPath(path.absolute(), named), size // ROW_BYTES))
    return [
        *(Piece(partial(_read_tables, options), items) for items in packed(tables, PIECE_ROWS)),
        *_log_pieces([*packed(logs, PIECE_ROWS)], options),
    ]


def _log_pieces(batches: list[list[LogPath]], options: ReadOptions) -> Iterator[Piece]:
    """A file that names no host is named against all the others, which its piece cannot see."""
    paths = [log.path for batch in batches for log in batch]
    nodes = node_names(path for path in paths if _is_gpu_log(path, options))
    for batch in batches:
        whole = batch if len(batches) == 1 else None
        yield Piece(partial(_read_logs, options, nodes, whole), batch)


def _is_gpu_log(path: Path, options: ReadOptions) -> bool:
    with naming(path):
        head = head_of(path)
    header = head.partition(b"\n")[0].decode(errors="replace")
    return is_gpu_table(header, options) or not any(one.matches(path, head) for one in built_in())


def _read_logs(
    options: ReadOptions, nodes: dict[Path, str], whole: list[LogPath] | None, logs: list[LogPath]
) -> Run:
    named = None if logs == whole else defaultdict(lambda: "node", nodes)
    return read_files(dict(logs), options, nodes=named)


def packed(sized: Iterable[tuple[Item, float]], most: float) -> Iterator[list[Item]]:
    """Neighbours together, up to a total size. A larger item goes alone."""
    items: list[Item] = []
    total = 0.0
    for item, size in sized:
        if items and total + size > most:
            yield items
            items, total = [], 0
        items.append(item)
        total += size
    if items:
        yield items


def _called(items: Sequence[Callable[[], Run]]) -> Run:
    return items[0]()


def _row_groups(path: Path, options: Options) -> Iterator[tuple[RowGroups, int]]:
    """Of a Parquet file that names its nodes. Any other file is read as a log."""
    try:
        about = pq.read_metadata(path)
    except (pa.ArrowException, OSError):
        return
    names = [*about.schema.names, *_partition(path)]
    if {"time", "group"} <= choose(names, options.columns).keys():
        sizes = [about.row_group(n).num_rows for n in range(about.num_row_groups)]
        for numbers in packed(enumerate(sizes), PIECE_ROWS):
            yield RowGroups(path.absolute(), numbers), sum(sizes[n] for n in numbers)


def _partition(path: Path) -> dict[str, str]:
    """The columns that a dataset keeps in its folders' names, as in `node=a/day=2026-03-02`."""
    pairs = (unquote(folder).partition("=") for folder in path.parent.parts)
    return {name: value for name, is_pair, value in pairs if is_pair}


def _read_tables(options: Options, items: Sequence[RowGroups]) -> Run:
    with naming(items[0].path):
        try:
            table = pa.concat_tables(map(_table, items), promote_options="permissive")
            frame = table.to_pandas(split_blocks=True, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise TelemetryError(f"This Parquet file is damaged ({error}).") from None
        return normalise(frame, options)


def _table(item: RowGroups) -> pa.Table:
    about = pq.read_metadata(item.path)
    labels = [column.path for column in about.schema if column.physical_type == "BYTE_ARRAY"]
    with pq.ParquetFile(item.path, metadata=about, read_dictionary=labels) as file:
        table = file.read_row_groups(item.numbers, use_threads=False)
    for name, value in _partition(item.path).items():
        if name not in table.column_names and value != "__HIVE_DEFAULT_PARTITION__":
            codes = np.zeros(len(table), np.int32)
            table = table.append_column(name, pa.DictionaryArray.from_arrays(codes, [value]))
    return table
