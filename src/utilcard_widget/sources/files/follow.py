"""Logs that are still being written."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path

from ...core.run import Run
from ..normalise.samples import no_samples
from ..normalise.zones import Zone
from ..readers import Reader, ReadOptions
from .batch import in_memory
from .find import Paths, find
from .gather import Gathering
from .log_file import Log
from .names import unrotated
from .rotation import MOST_HELD, Rotating
from .stacked import Part
from .stream import state_of


def follow(
    paths: Paths,
    columns: Mapping[str, Hashable] | None = None,
    *,
    period_s: float | None = None,
    names: Sequence[str] | None = None,
    offsets_s: Mapping[str, float] | None = None,
    tz: Zone = None,
    readers: Sequence[Reader] = (),
) -> Callable[[], Run]:
    """A source that reads only what was appended since it was last called.

    It takes what `read` takes, and returns the very same `Run` while nothing changes.
    """
    options = ReadOptions(columns or {}, period_s, names, tz=tz)
    return _Follower(paths, Gathering(options, offsets_s, readers))


class _Follower:
    def __init__(self, paths: Paths, gathering: Gathering) -> None:
        self.paths, self.gathering = paths, gathering
        self.logs: dict[Path, Rotating] = {}
        """Also those whose files are gone: what was read is kept."""
        self.moved: dict[Path, Path] = {}
        """The log of each file that came late, which may be one moved within the folder."""
        self.seen: object = None
        self.run = no_samples(f"Waiting for {paths} to appear.")
        self.lock = threading.Lock()  # Two cards may share one source.

    def __call__(self) -> Run:
        with self.lock:
            files = find(self.paths, missing_ok=True)
            held = [log.held.path for log in self.logs.values() if log.held]
            seen = files, {state_of(path) for path in (*files, *held)}
            if seen != self.seen and (files or self.logs):
                self.run, self.seen = no_samples(), None  # Its memory serves the next.
                self.run, self.seen = self.gathering.run(files, self._caught_up), seen
            return self.run

    def _caught_up(self, paths: list[Path]) -> list[Log | Part]:
        gone = self.logs.keys() - self.gathering.files.keys()
        files: dict[Path, list[Path]] = defaultdict(list, {path: [] for path in sorted(gone)})
        known = [*self.logs.values()]
        for path in paths:
            if unrotated(path) not in self.logs and path not in self.moved:
                origins = (log.path for log in known if log.was_moved_to(path))
                self.moved[path] = next(origins, unrotated(path))
            files[self.moved.get(path, unrotated(path))].append(path)
        for path, some in files.items():
            # A read that fails leaves nothing behind, so the next one starts afresh.
            log = self.logs.pop(path, None) or Rotating(path, self.gathering.options)
            with self.gathering.about([*some, path][0]):
                log.catch_up(some, hold=len(files) <= MOST_HELD)
                self.logs[path] = log
        return self._parsed([path for path in files if path in self.logs])

    def _parsed(self, paths: list[Path]) -> list[Log | Part]:
        """Short logs that are alike as one part, and each of the others by itself."""
        lone = (own[0] for path in paths if len(own := self.logs[path].logs) == 1)
        short = {log.path: log.unparsed for log in lone if log.unparsed and log.is_intact}
        parts: list[Log | Part] = [*(together := in_memory(short, self.gathering.options))]
        done = {path for part in together for path in part.paths}
        for path in paths:
            rotating = self.logs.pop(path)
            with self.gathering.about(path):
                alone = [log for log in rotating.logs if log.path not in done]
                for log in alone:
                    if not log.has_only_a_header:  # It may yet join the others.
                        log.parse()
                self.logs[path] = rotating
                parts += alone
        return parts
