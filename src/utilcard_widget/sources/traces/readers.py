"""Profiler traces and flight-recorder dumps, told by their content."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...core.run import Run
from ...errors import TelemetryError
from ..files.stream import head_of
from ..readers import Reader, ReadOptions

SQLITE = b"SQLite format 3\0"

_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
_LIST = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[\s*\{")
_KEYS = re.compile(rb'"(?:traceEvents|deviceProperties|distributedInfo|baseTimeNanoseconds)"\s*:')
_LONG_PREAMBLE = re.compile(rb'\s*\{\s*"(?:schemaVersion"\s*:\s*1\b|metadata"\s*:\s*\{)')
_NSIGHT_REPORT = re.compile(rb"NVIDIA Tegra Profiler Report")
_NSIGHT_TABLES = re.compile(rb"StringIds|CUPTI_ACTIVITY_KIND|ENUM_NSYS|TARGET_INFO_|NVTX_EVENTS")
_DUMP_KEYS = re.compile(rb"pg_status|pg_config|seq_id")


class Traces:
    def matches(self, path: Path, head: bytes) -> bool:
        """The legacy profiler's list and Nsight's own report are claimed, to explain."""
        if _OBJECT.match(head):
            return bool(_KEYS.search(head) or (len(head) >= 1 << 16 and _LONG_PREAMBLE.match(head)))
        if head.startswith(SQLITE):
            return bool(_NSIGHT_TABLES.search(head))
        legacy = _LIST.match(head) and re.search(rb'"ph"\s*:\s*"X"', head)
        return bool(legacy) or _is_report(path, head)

    def read(self, paths: Sequence[Path], options: ReadOptions) -> Run:
        from .assemble import assemble
        from .files import processes_in
        from .nsight import export_first

        reports = [path for path in paths if _is_report(path, head_of(path))]
        if len(reports) == len(paths):
            raise TelemetryError(export_first(reports[0]))
        processes = processes_in([path for path in paths if path not in reports], options.advance)
        exported = {path.name.removesuffix(".gz") for path in paths}
        left = [path for path in reports if f"{path.stem}.sqlite" not in exported]
        return assemble(processes, [export_first(path) for path in left[:1]])


class Dumps:
    def matches(self, path: Path, head: bytes) -> bool:
        ours = head.startswith(b"\x80") or _OBJECT.match(head)
        return bool(ours and _DUMP_KEYS.search(head) and re.search(rb"pg_status|record_id", head))

    def read(self, paths: Sequence[Path], options: ReadOptions) -> Run:
        from .flight_recorder.dumps import read_dumps

        return read_dumps(paths, options.advance)


def _is_report(path: Path, head: bytes) -> bool:
    return path.suffix in (".nsys-rep", ".qdrep") or bool(_NSIGHT_REPORT.match(head))


READERS: list[Reader] = [Traces(), Dumps()]
