"""The reader for all that a job and its hosts write beside the telemetry."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...core.run import Run
from ...errors import TelemetryError
from ..files.gather import naming
from ..files.stream import head_of, state_of
from ..normalise.columns import NotALog
from ..normalise.samples import no_samples
from ..readers import Reader, ReadOptions
from . import step_tables, tensorboard, text_logs
from .together import dates_in, together

_YEAR = re.compile(rb"20\d\d[-/]?[01]\d|brain.Event")
KINDS = (tensorboard, step_tables, text_logs)


class JobLogs:
    """One reader for every kind, since a run's folder often holds the same steps in several."""

    def matches(self, path: Path, head: bytes) -> bool:
        return any(kind.matches(path, head) for kind in KINDS)

    def read(self, paths: Sequence[Path], options: ReadOptions) -> dict[Path, Run]:
        runs: dict[Path, Run] = {}
        dating = options
        # With no samples to give syslog its year, a log that states one does.
        for path in sorted(paths, key=lambda path: not _YEAR.search(head_of(path, size=4096))):
            state, run = options.memory.get((path, "run"), (None, None))
            if state != (now := (state_of(path), options.clock is None)):
                try:
                    run = _read(path, dating)
                except NotALog as error:
                    if len(paths) == 1:
                        raise
                    run = no_samples(f"It was left out. {error}")
                options.memory[path, "run"] = now, run
            runs[path] = run
            if dating.clock is None and (dates := dates_in(run)):
                dating = replace(options, clock=dates[0].dropna())
        return together({path: runs[path] for path in paths}, options)


def _read(path: Path, options: ReadOptions) -> Run:
    head = head_of(path)
    kind = next((kind for kind in KINDS[:-1] if kind.matches(path, head)), text_logs)
    try:
        return kind.read(path, options)
    except NotALog:
        raise
    except (TelemetryError, OSError):
        with naming(path):
            raise


READERS: list[Reader] = [JobLogs()]
