"""Growing files, known by what they hold, so that a rotation neither loses nor repeats a row."""

import math
import os
import re
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..normalise.samples import Options
from .log_file import Log
from .names import oldest_first, unrotated
from .stream import State, head_of, state_of
from .text import Text

MOST_HELD = 128
"""Files kept open. Many systems let a process have 1,024, and macOS 256."""
_DOCUMENT_END = re.compile(r"((\[ *)?\{.*)?[}\]]")
_DESCRIPTORS = Path("/dev/fd")


@dataclass(eq=False)
class _Tail:
    log: Log
    text: Text
    state: State

    def read_on(self, path: Path, state: State) -> None:
        self.text.path = path
        with suppress(FileNotFoundError):  # It was rotated this very moment.
            self.log.read(self.text)
            self.state = state
        if _DOCUMENT_END.fullmatch(self.text.unfinished):  # JSON often ends with no newline.
            self.log.finish(self.text)


class _Held:
    """A file kept open, in which a logger is still followed after it is moved or deleted."""

    def __init__(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        self.path = _DESCRIPTORS / str(descriptor)


class Rotating:
    """A log, and the files that it was rotated to."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        self.tails: list[_Tail] = []
        self.held: _Held | None = None

    @property
    def logs(self) -> list[Log]:
        return [*dict.fromkeys(tail.log for tail in self.tails)]

    def was_moved_to(self, path: Path) -> bool:
        return any(one.text.is_in(path) and not one.text.is_in(self.path) for one in self.tails)

    def catch_up(self, given: list[Path], hold: bool) -> None:
        """Read on in each file that was read before, wherever it is now, then start the new."""
        newest_ns = max((tail.state.changed_ns for tail in self.tails), default=math.inf)
        files = self._files(given)
        homes = {tail: files.pop(tail.state, None) for tail in self.tails}
        for tail, home in homes.items():
            if home:
                tail.text.path = home
            elif found := next((state for state in files if tail.text.is_in(files[state])), None):
                homes[tail] = home = files.pop(found)
                tail.read_on(home, found)
        lost = [tail for tail, home in homes.items() if not home or home.parent == _DESCRIPTORS]
        states = {path: state for state, path in files.items() if path.parent != _DESCRIPTORS}
        for path in oldest_first(states):
            if path in given or states[path].changed_ns > newest_ns:
                self._start(path, states[path], lost)
        current = self.tails and self.tails[-1].state == state_of(self.path)
        if hold and current and _DESCRIPTORS.is_dir():
            self.held = _Held(self.path)

    def _files(self, given: list[Path]) -> dict[State, Path]:
        """Where rows may be. The folder is listed only if the log's own file is another now."""
        paths, last = {*given}, self.tails[-1] if self.tails else None
        if last and last.state != state_of(self.path) and not last.text.is_in(self.path):
            paths |= {one for one in self.path.parent.glob("*") if unrotated(one) == self.path}
        # rsync and editors replace a file with a longer copy, and nobody writes to the old one.
        in_place = last and last.text.path in given and last.text.is_in(last.text.path)
        held = [self.held.path] if self.held and not in_place else []
        ordered = [*held, *oldest_first(paths)[::-1]]
        return {state: path for path in ordered if (state := state_of(path)) and state.size}

    def _start(self, path: Path, state: State, lost: list[_Tail]) -> None:
        head, last = head_of(path), self.tails[-1] if self.tails else None
        openings = (tail.text.opening for tail in self.tails)
        known = any(head.startswith(opening) for opening in openings if opening.strip(b"\0"))
        if known and path != self.path:
            return  # A copy, perhaps half made.
        notes = []
        if last and last in lost:
            rewritten = known or not (last.log.parser or last.log.unparsed)
            if rewritten or (last.state.inode == state.inode and _opens(head, last.text)):
                self.tails, last = [one for one in self.tails if one.log is not last.log], None
                notes = [] if rewritten else ["The file was overwritten, and is read afresh."]
        text = last.log.carry_on(path) if last else None
        log = last.log if last and text else Log(path, self.options, growing=True)
        log.notes += notes
        self.tails.append(_Tail(log, text or log.texts[0], state._replace(size=0)))
        self.tails[-1].read_on(path, state)


def _opens(head: bytes, last: Text) -> bool:
    """Whether this is a new log. A logger whose file is emptied under it writes on, headless."""
    headed = head.startswith(last.opening.partition(b"\n")[0])
    return not head.startswith(b"\0") and (headed or not head.lstrip()[:1].isdigit())
