"""Trace files as processes. Each file is read alone, and leaves only a few arrays behind."""

import multiprocessing
from collections.abc import Callable, Sequence
from pathlib import Path

from ..files.stream import head_of
from . import nsight
from .kineto import events as kineto
from .process import Process, process_of
from .readers import SQLITE

WORKER_BYTES = 400 << 20
"""Of JSON: twice what can be decoded while a worker starts."""
COSTS = {".gz": 20, ".sqlite": 15}
"""How many bytes of JSON take as long as one of these."""
MOST_WORKERS = 16
"""Each takes some 150 MB."""


def processes_in(paths: Sequence[Path], advance: Callable[[float], object]) -> list[Process]:
    """Decoding holds the GIL, so many large files are shared among worker processes."""
    work = sum(path.stat().st_size * COSTS.get(path.suffix, 1) for path in paths)
    workers = min(work // WORKER_BYTES, len(paths), MOST_WORKERS)
    if workers < 2 or multiprocessing.current_process().daemon:  # A daemon may have no children.
        return [process for path in paths for process in _read(path, advance)]
    from loky import ProcessPoolExecutor, cpu_count

    processes, pool = [], ProcessPoolExecutor(min(workers, cpu_count()))
    try:
        for path, found in zip(paths, pool.map(_read, paths), strict=True):
            processes += found
            advance(path.stat().st_size)
    finally:
        pool.shutdown(kill_workers=True)
    return processes


def _read(path: Path, advance: Callable[[float], object] = float) -> list[Process]:
    timelines = nsight.timelines if head_of(path).startswith(SQLITE) else kineto.timelines
    return [*map(process_of, timelines(path, advance))]
