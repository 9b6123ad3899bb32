"""Paths as a `Run`. The format comes from the content."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from ...core.run import Run
from ...errors import TelemetryError
from ..formats.json_records import Documents
from ..formats.refusals import refuse_binary
from ..formats.separated import small_table
from ..normalise.samples import Options
from ..normalise.zones import Zone
from ..readers import Reader, ReadOptions
from .batch import on_disk
from .find import Paths, find
from .gather import Gathering, naming
from .log_file import Log
from .names import oldest_first, unrotated
from .progress_bar import progress
from .stacked import Part
from .stream import PARQUET, head_of, parquet, unpacked
from .text import Text


def read(
    paths: Paths,
    *,
    period_s: float | None = None,
    names: Sequence[str] | None = None,
    columns: Mapping[str, Hashable] | None = None,
    offsets_s: Mapping[str, float] | None = None,
    tz: Zone = None,
    readers: Sequence[Reader] = (),
) -> Run:
    """Read GPU logs, with the job's own logs beside them, or profiler traces.

    Args:
        paths: A file, a folder, a glob, or a list of them.
        period_s: The seconds between samples, for a log with no timestamps.
        names: The column names, for a log with no header.
        columns: Our names to the log's, as in `{"time": "ts"}`, where they are not obvious.
        offsets_s: Seconds to add to a node's times, by its group or file name.
        tz: The zone of times that state none, as in `"Europe/Berlin"`.
        readers: Your own, which are tried first. Each has `matches(path, head) -> bool`, and
            `read(paths, options) -> Run` for all the files that it matched.
    """
    options, files = ReadOptions(columns or {}, period_s, names, tz=tz), find(paths)
    with progress(sum(path.stat().st_size for path in files), "Reading") as bar:
        return read_files(files, replace(options, advance=bar.update), offsets_s, readers)


def read_files(
    files: Mapping[Path, bool],
    options: ReadOptions,
    offsets_s: Mapping[str, float] | None = None,
    readers: Sequence[Reader] = (),
    nodes: Mapping[Path, str] | None = None,
) -> Run:
    """`files` are as `find` gives them. `nodes` names the node of each that names no host."""
    gathering = Gathering(options, offsets_s, readers, nodes)
    return gathering.run(files, partial(_logs, gathering))


def _logs(gathering: Gathering, paths: list[Path]) -> list[Log | Part]:
    rotated = {unrotated(path) for path in paths if unrotated(path) != path}
    parts = on_disk([p for p in paths if unrotated(p) not in rotated], gathering.options)
    done = {path for part in parts for path in part.paths}
    logs: list[Log] = []
    latest: dict[Path, Log] = {}
    for path in oldest_first(path for path in paths if path not in done):
        with gathering.about(path):
            log = latest.get(unrotated(path))
            if not (log and (text := log.carry_on(path))):
                log = Log(path, gathering.options)
                text = log.texts[0]
            log.read(text, gathering.options.advance)
            log.finish(text)
            latest[unrotated(path)] = log
            logs.append(log)
    return [*parts, *dict.fromkeys(logs)]


def read_table(paths: Paths) -> pd.DataFrame:
    """A table of stalls or steps."""
    tables = []
    for path in find(paths):
        with naming(path):
            refuse_binary(head := head_of(path))
            packed = head.startswith(PARQUET)
            tables.append(parquet(b"".join(unpacked(path))) if packed else _text_table(Text(path)))
    return pd.concat(tables, ignore_index=True)


def _text_table(file: Text) -> pd.DataFrame:
    text = "".join(file.read()) + file.finish()
    if file.cut_off:
        raise TelemetryError("The gzip file is cut off. Copy it again.")
    if not Documents.matches(text, Options()):
        return small_table(text)
    parser = Documents(file.path, Options())
    parser.feed(text)
    if parser.skipped or parser.open_lines:
        raise TelemetryError("This JSON is cut off or damaged. Save it again.")
    return parser.table()
