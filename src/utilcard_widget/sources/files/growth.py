"""A growing log's samples, of which only the new are normalised, and none is copied."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.run import Run
from ..formats.parser import Parser
from ..formats.recording import Recorded
from ..normalise.stack import stack

OVERLAP_ROWS = 1024
"""At least this many old rows are normalised again with the new, to see that they read the same."""


class Growth:
    def __init__(self) -> None:
        self._run: Run | None = None
        self._rows = 0
        self._room: _Room | None = None
        self._tail: tuple[pd.DataFrame, Run] | None = None
        """The last rows as they were logged, and what they give alone."""

    def run(self, parser: Parser) -> Run:
        rows = sum(map(len, parser.frames))
        if self._run is None or rows != self._rows or not rows:
            grown = self._run and self._grown(self._run, parser, rows - self._rows)
            self._run, self._rows = grown or self._afresh(parser, rows), rows
        return self._run

    def _afresh(self, parser: Parser, rows: int) -> Run:
        self._run = self._room = self._tail = None
        run = parser.run()
        # A recording's rows lean on earlier ones, as a mark's end does on its start.
        if rows <= OVERLAP_ROWS or isinstance(parser, Recorded):
            return run
        self._room = _Room(run.samples)
        return replace(run, samples=self._room.samples)

    def _grown(self, run: Run, parser: Parser, new_rows: int) -> Run | None:
        """None where the new rows change how the old are read, as a clock that steps back does."""
        if self._room is None:
            return None
        if self._tail is None or len(self._tail[0]) > 2 * OVERLAP_ROWS:
            old = _last(parser.frames, OVERLAP_ROWS + new_rows).iloc[:OVERLAP_ROWS]
            self._tail = old, (alone := _run_of(parser, old))
            if not _same(alone.samples, run.samples[-len(alone.samples) :]):
                return None
        old, before = self._tail
        recent = stack([old, _last(parser.frames, new_rows)])
        after, size = _run_of(parser, recent), len(before.samples)
        if not size or (before.notes, before.gpu) != (after.notes, after.gpu):
            return None
        if len(after.incidents) or not _same(before.samples, after.samples[:size]):
            return None
        if not self._room.append(new := after.samples[size:]):
            self._room = _Room(stack([run.samples, new]))
        self._tail = recent, after
        _compact(parser.frames)
        return replace(run, samples=self._room.samples)


class _Room:
    """Columns with space for as many rows again. Memory that is never written costs nothing."""

    def __init__(self, samples: pd.DataFrame) -> None:
        """It empties `samples` column by column, so that they are never held twice."""
        self._size, self._used = 2 * len(samples), len(samples)
        self._columns: dict[Any, Any] = {}
        for name in samples.columns:
            kind: Any = samples[name].dtype
            plain = isinstance(kind, np.dtype)
            self._columns[name] = np.empty(self._size, kind) if plain else kind.empty(self._size)
            self._columns[name][: self._used] = samples.pop(name).array

    @property
    def samples(self) -> pd.DataFrame:
        """Later rows go past its end, and leave it as it is."""
        used = {name: column[: self._used] for name, column in self._columns.items()}
        return pd.DataFrame(used, copy=False)

    def append(self, rows: pd.DataFrame) -> bool:
        """False if there is no space, or a label is new."""
        if (end := self._used + len(rows)) > self._size:
            return False
        for name, column in self._columns.items():
            values: Any = rows[name].array
            try:
                alike = values.dtype == column.dtype
                column[self._used : end] = values if alike else np.asarray(values)
            except TypeError:
                return False
        self._used = end
        return True


def _compact(frames: list[pd.DataFrame]) -> None:
    """A frame costs far more than a poll's rows. Joining only like sizes seldom copies a row."""
    while len(frames) > 2 and len(frames[-2]) < 2 * len(frames[-1]):
        frames[-2:] = [stack(frames[-2:])]


def _last(frames: list[pd.DataFrame], rows: int) -> pd.DataFrame:
    ends = []
    for frame in reversed(frames):
        ends.append(_trimmed(frame.iloc[-rows:]) if len(frame) > rows else frame)
        if (rows := rows - len(frame)) <= 0:
            break
    return stack(ends[::-1]).reset_index(drop=True)


def _trimmed(frame: pd.DataFrame) -> pd.DataFrame:
    coded = frame.select_dtypes("category")
    return frame.assign(**{str(name): coded[name].cat.remove_unused_categories() for name in coded})


def _run_of(parser: Parser, rows: pd.DataFrame) -> Run:
    twin = copy(parser)
    twin.frames = [rows]
    return twin.run()


def _same(ours: pd.DataFrame, theirs: pd.DataFrame) -> bool:
    def alike(one: Any, other: Any) -> bool:
        if one.dtype != other.dtype and one.dtype == "category" == other.dtype:
            return bool(pd.Series(one, dtype=object).equals(pd.Series(other, dtype=object)))
        return bool(one.equals(other))

    return [*ours] == [*theirs] and all(alike(ours[n].array, theirs[n].array) for n in ours)
