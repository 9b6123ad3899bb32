"""The SQLite export of Nsight Systems.

The file also holds the process's environment, command line and output. Only the tables named here
can be read, and of `StringIds` only the names that their events point to.
"""

import shlex
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ...core.trace import Kind
from ...errors import TelemetryError
from ..files.stream import GZIP, unpacked
from . import kinds
from .timeline import Batch, Gatherer, Model, Origin, Timeline

MOST_BYTES = 20 << 30
BATCH_ROWS = 2000
"""With many more rows alive at once, the garbage collector takes longer than the query."""
THREAD_BITS = 24
"""A `globalTid` is its process's `globalPid`, with the thread in the lowest bits."""


def _before(text: str, *marks: str) -> str:
    """SQL for this text, up to the first of the marks."""
    places = (f"instr({text} || '{mark}', '{mark}')" for mark in marks)
    return f"substr({text}, 1, min({', '.join(places)}, 1e9) - 1)"


_STRING = "(SELECT value FROM StringIds WHERE id = {})".format
_ON_GPU = "globalPid, coalesce(correlationId, -1), streamId, deviceId"
_ON_HOST = "globalTid, coalesce({}, -1), globalTid, NULL".format
_COPY = (
    "CASE WHEN copyKind IN (1, 3, 11) THEN 'Memcpy HtoD' "
    "WHEN copyKind IN (2, 4, 12) THEN 'Memcpy DtoH' ELSE 'Memcpy' END"
)
_CALL = _before(_STRING("nameId"), "_v")
"""Without its version."""
_RANGE = _before(f"coalesce(text, {_STRING('textId')})", ", seq = ", ", op_id = ", ", sizes = ")
"""Without what PyTorch's emit_nvtx adds to an operator's name."""
_TABLES: dict[str, tuple[str, str, Callable[[str], Kind]]] = {
    "CUPTI_ACTIVITY_KIND_KERNEL": (_STRING("demangledName"), _ON_GPU, kinds.kernel),
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": ("'CUDA graph'", _ON_GPU, kinds.kernel),
    "CUPTI_ACTIVITY_KIND_MEMCPY": (_COPY, _ON_GPU, kinds.copy),
    "CUPTI_ACTIVITY_KIND_MEMSET": ("'Memset'", _ON_GPU, kinds.copy),
    "CUPTI_ACTIVITY_KIND_RUNTIME": (_CALL, _ON_HOST("correlationId"), kinds.runtime),
    "NVTX_EVENTS": (_RANGE, _ON_HOST("NULL"), kinds.operator_or_annotation),
}
"""Each table's name; its owner, link, lane and device; and what its events are."""
_READABLE = {*_TABLES, "StringIds", "TARGET_INFO_GPU", "TARGET_INFO_SESSION_START_TIME"}


def export_first(path: Path) -> str:
    return (
        f"{path.name} is in Nsight Systems' own format. Export it, and pass the .sqlite file: "
        f"nsys export --type sqlite {shlex.quote(str(path))}"
    )


def timelines(path: Path, advance: Callable[[float], object]) -> list[Timeline]:
    """One for each process that used a GPU."""
    try:
        with ExitStack() as stack:
            plain = _plain(path, advance, stack)
            address = f"{plain.resolve().as_uri()}?mode=ro&immutable=1"
            database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
            return list(_timelines(database, path))
    except (sqlite3.Error, EOFError, TypeError, ValueError) as error:
        fault = str(error) or "it is cut off"
        raise TelemetryError(f"{path} is damaged ({fault}). Export it again.") from None


def _plain(path: Path, advance: Callable[[float], object], stack: ExitStack) -> Path:
    """SQLite needs the file unpacked. The folder is private, and goes with the stack."""
    with path.open("rb") as file:
        if file.read(len(GZIP)) != GZIP:
            stack.callback(advance, path.stat().st_size)
            return path
    plain = Path(stack.enter_context(TemporaryDirectory()), "export")
    with plain.open("wb") as file:
        file.writelines(unpacked(path, advance, most_bytes=MOST_BYTES))
    return plain


def _timelines(database: sqlite3.Connection, path: Path) -> Iterator[Timeline]:
    database.text_factory = partial(str, errors="replace")
    listed = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    tables = _READABLE.intersection(name for (name,) in listed)
    database.set_authorizer(
        lambda action, table, *_: int(action == sqlite3.SQLITE_READ and table not in tables)
    )
    gatherers: dict[int, Gatherer] = defaultdict(Gatherer)
    gpus: dict[int, set[int]] = defaultdict(set)
    for table, (name, others, kind_of) in _TABLES.items():
        if table in tables:
            rows = database.execute(
                f"SELECT coalesce({name}, ''), start / 1e3, ([end] - start) / 1e3, {others} "
                f"FROM {table} WHERE [end] IS NOT NULL"
            )
            for process, batch in _batches(rows):
                gatherers[process].add(batch, kind_of)
                if kind_of is kinds.kernel:
                    gpus[process].update(batch.devices or ())  # type: ignore[arg-type]

    base_ns = 0
    if "TARGET_INFO_SESSION_START_TIME" in tables:
        for (stated_ns,) in database.execute(
            "SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME"
        ):
            base_ns = int(stated_ns)
    models: dict[Hashable, Model] = {}
    if "TARGET_INFO_GPU" in tables:
        found = database.execute("SELECT id, name, totalMemory FROM TARGET_INFO_GPU")
        models = {gpu: Model(name, total_bytes) for gpu, name, total_bytes in found}
    # Where each process is shown only its own GPU, all of them call it 0.
    alone = all(len(own) == 1 for own in gpus.values())
    distinct = alone and len(set().union(*gpus.values())) == len(gpus)
    for process in sorted(gpus) or sorted(gatherers)[:1] or [0]:
        pid = process % (1 << THREAD_BITS)
        label = f"gpu {min(gpus[process])}" if distinct and gpus[process] else f"process {pid}"
        origin = Origin(path, label=label if len(gpus) > 1 else None, models=models)
        yield gatherers[process].timeline(origin, base_ns)


def _batches(rows: sqlite3.Cursor) -> Iterator[tuple[int, Batch]]:
    while some := rows.fetchmany(BATCH_ROWS):
        by_process = defaultdict(list)
        for row in some:
            by_process[(row[3] or 0) >> THREAD_BITS].append(row)
        for process, own in by_process.items():
            names, start_us, length_us, _, links, lanes, devices = zip(*own, strict=True)
            on_gpu = None if devices[0] is None else devices
            yield process, Batch(names, start_us, length_us, links, lanes, on_gpu)
