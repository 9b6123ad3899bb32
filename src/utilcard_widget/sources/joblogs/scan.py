"""One pass over a log's bytes, which keeps numbers from the few lines that matter."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Ints
from ...core.blocks import THREADS
from ..files.stream import Advance, head_of, unpacked
from ..normalise.clocks import DAY_S
from . import patterns
from .lines import LINE_BYTES, Lines, any_of
from .stamps import OPENING_BYTES, STAMP_CUE, stamps_of
from .step_lines import step_lines

_RULE_OF = {pattern: rule for rule, pattern in patterns.RULES.items()}
_CONTEXT = [re.compile(pattern, re.ASCII) for pattern in (patterns.SYSLOG_HOST, patterns.RANK)]


_RULE_CUE, CUE = any_of(_RULE_OF), any_of([*patterns.STEPS, *_RULE_OF])


@dataclass
class Mark:
    """A line that is no step, and those like it in the same second."""

    line: int
    rule: str
    fields: Mapping[str, str]
    count: int = 1


@dataclass(frozen=True)
class Found:
    """What some lines hold. Both tables are indexed by line."""

    lines: int
    steps: pd.DataFrame
    stamps: pd.DataFrame
    marks: list[Mark]


class Scanner:
    """Reads a log once, and after that only what was added to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._restart()

    def _restart(self) -> None:
        self._opening, self._unfinished, self._offset = b"", b"", 0
        self._parts: list[Found] = []

    def read(self, advance: Advance = float) -> Found:
        opening = head_of(self.path)
        if not opening.startswith(self._opening):
            self._restart()  # The name has passed to another log.
        self._opening = opening
        self._parts = [whole := _joined([*self._parts, *_scanned(self._blocks(advance))])]
        if not self._unfinished:
            return whole
        # The last line may still be cut short, and `step 12` of `step 123` would be a restart.
        last = scan(self._unfinished + b"\n")
        if len(whole.steps):
            later = ~(last.steps["step"] <= whole.steps["step"].iloc[-1])
            last = replace(last, steps=last.steps[later])
        return _joined([whole, last])

    def _blocks(self, advance: Advance) -> Iterator[bytes]:
        try:
            for block in unpacked(self.path, advance, offset=self._offset):
                self._offset += len(block)
                end = block.rfind(b"\n") + 1
                if end := max(end, block.rfind(b"\r", end) + 1):
                    yield self._unfinished + block[:end]  # No copy, if the block is whole lines.
                    self._unfinished = b""
                self._unfinished = (self._unfinished + block[end:])[: 2 * LINE_BYTES]
        except EOFError:
            return  # A gzip file that is still being written.


def scan(block: bytes) -> Found:
    """`block` ends with a line."""
    lines = Lines.of(block)
    cued = lines[lines.matching(CUE)]
    steps, ruled = step_lines(cued), cued[cued.matching(_RULE_CUE)]
    steps_at = steps.index.to_numpy()
    wanted = _stamped_around(lines, ruled.at)
    wanted[steps_at] = True
    stamps = stamps_of(lines[wanted])
    return Found(len(lines), steps, stamps, _marks(ruled, stamps, steps_at))


def _scanned(blocks: Iterable[bytes]) -> Iterator[Found]:
    """Unlike `pool.map`, this holds only a few blocks at a time."""
    pending: deque[Future[Found]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for block in blocks:
            pending.append(pool.submit(scan, block))
            if len(pending) > THREADS:
                yield pending.popleft().result()
    yield from (future.result() for future in pending)


def _stamped_around(lines: Lines, ruled: Ints) -> Bools:
    """The lines with a time at or nearest to these, on either side, and to the block's ends."""
    chosen = np.zeros(len(lines), bool)
    if len(stamped := np.flatnonzero(lines.opening(OPENING_BYTES).matching(STAMP_CUE))):
        middles = [0, *ruled, len(lines)]
        before, after = (np.searchsorted(stamped, middles, side) for side in ("left", "right"))
        chosen[stamped.take([before - 1, before, after], mode="clip")] = True
    return chosen


def _marks(ruled: Lines, stamps: pd.DataFrame, steps_at: Ints) -> list[Mark]:
    marks: dict[object, Mark] = {}
    stamped_s = stamps["date"].astype(int) * DAY_S + stamps["day_s"].astype(int)
    for pattern, lines in ruled.by_pattern(_RULE_OF):
        rule, compiled = _RULE_OF[pattern], re.compile(pattern, re.ASCII)
        seconds = stamped_s.reindex(lines.at, fill_value=-1).tolist()
        gaps = np.searchsorted(steps_at, lines.at, side="right").tolist()
        for line, text, *when in zip(lines.at.tolist(), lines.texts(), seconds, gaps, strict=True):
            if match := compiled.search(text):
                matches = [*(m for one in _CONTEXT for m in one.finditer(text)), match]
                fields = {k: v for one in matches for k, v in one.groupdict().items() if v}
                # The job's own faults are told by the order of their lines.
                key = line if rule in patterns.JOB else (rule, *when, *fields.items())
                marks.setdefault(key, Mark(line, rule, fields, 0)).count += 1
    return sorted(marks.values(), key=lambda mark: mark.line)


def _joined(parts: list[Found]) -> Found:
    if len(parts) < 2:
        return parts[0] if parts else scan(b"\n")
    firsts = np.cumsum([0, *(part.lines for part in parts)]).tolist()
    placed = [*zip(parts, firsts, strict=False)]

    def table(name: str) -> pd.DataFrame:
        """`pd.concat` takes five times as long."""
        some = [getattr(part, name) for part in parts]
        at = np.concatenate([one.index + first for one, first in zip(some, firsts, strict=False)])
        columns = {name: np.concatenate([one[name] for one in some]) for name in some[0]}
        return pd.DataFrame(columns, at, copy=False)

    marks = [
        replace(mark, line=mark.line + first) if first else mark
        for part, first in placed
        for mark in part.marks
    ]
    return Found(firsts[-1], table("steps"), table("stamps"), marks)
