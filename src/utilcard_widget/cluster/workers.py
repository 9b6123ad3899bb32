"""Running tasks on this machine's cores, or on the user's executor."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any, TypeVar

import psutil
from loky import ProcessPoolExecutor, cpu_count

from ..errors import TelemetryError
from ..sources.files.progress_bar import progress

WORKER_BYTES = 1 << 30
"""What a worker may take: its interpreter, and a piece of the data in a few copies."""
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    # glibc then reuses large arrays' memory. Fresh pages can take as long as reading a piece.
    "MALLOC_MMAP_THRESHOLD_": str(64 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}

Result = TypeVar("Result")


@contextmanager
def pool(executor: Any, tasks: int) -> Iterator[Executor]:
    """The user's executor is left running. Unlike the standard library's processes, loky's do
    not run the user's script again."""
    if hasattr(executor, "get_executor"):  # Dask's Client
        yield executor.get_executor(pure=False)
    elif hasattr(executor, "submit"):
        yield executor
    elif executor is not None:
        raise TelemetryError(
            f"executor is a {type(executor).__name__}. Give a concurrent.futures.Executor or a "
            "Dask Client."
        )
    elif (size := min(tasks, cpu_count(), psutil.virtual_memory().available // WORKER_BYTES)) > 1:
        processes = ProcessPoolExecutor(size, env=ENVIRONMENT)
        try:
            yield processes
        finally:
            processes.shutdown(kill_workers=True)
    else:
        with ThreadPoolExecutor(1) as thread:
            yield thread


def results(
    executor: Executor,
    tasks: Sequence[Callable[[], Result]],
    label: str,
    instead: Callable[[int, Exception], Result] | None = None,
) -> Iterator[Result]:
    """In the order of the tasks, so that no figure depends on which worker was quicker.

    `instead` gives the result of a task that failed, as one does that kills worker after worker.
    """
    futures = {executor.submit(task): at for at, task in enumerate(tasks)}
    early: dict[int, Result] = {}
    due = 0
    try:
        with progress(len(tasks), label) as bar:
            bar.unit, bar.unit_scale = "part", False
            for future in as_completed(futures):
                at = futures.pop(future)
                try:
                    early[at] = future.result()
                except Exception as error:
                    if instead is None or isinstance(error, BrokenExecutor):
                        raise
                    early[at] = instead(at, error)
                bar.update()
                while due in early:
                    yield early.pop(due)
                    due += 1
    except BrokenExecutor as error:
        raise TelemetryError(
            "A worker died, as one does when memory runs out. Use fewer workers, or a Dask "
            "executor, which replaces them."
        ) from error
    finally:
        for future in futures:
            future.cancel()
