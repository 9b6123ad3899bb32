"""Patterns over a block of lines, at about the speed of reading it.

A log says the same few things over and over, with other numbers. Lines that differ only in their
digits have one *shape*. A pattern is tried on one example of each shape, and the numbers of all the
others are read from the same places.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...core.arrays import Bools, Floats, Ints
from ...core.blocks import positions_of
from ..files.text import COLOURS

LINE_BYTES = 1000
"""Only this much of a line is read."""
FEW_SHAPES = 4
"""RE2 is far quicker than `re`, but Arrow compiles its pattern anew at each call."""
_COLOUR = re.compile(COLOURS.pattern.encode())
_ZERO = np.uint8(ord("0"))
_NINES = np.full(1 << 18, 9, np.uint8)
"""numpy compares with an array four times faster than with one number."""


@dataclass(frozen=True)
class Lines:
    """Some of a block's lines. Every pattern is ASCII, so nothing needs decoding."""

    block: bytes
    bounds: Ints
    """Where each of the block's lines starts, and where the last one ends."""
    at: Ints
    """Which of them these are."""
    shape: Ints
    """For each of these, its place in the two arrays below."""
    example_at: Ints
    examples: pa.Array
    """With no colours and no line break."""
    coloured: bool

    @classmethod
    def of(cls, block: bytes) -> Self:
        """`block` ends with a line. A carriage return ends one, as it does in a progress bar."""
        block = block.replace(b"\0", b"") if b"\0" in block else block  # From UTF-16, or a crash.
        data = np.frombuffer(block, np.uint8)
        breaks = (data == 10) | (data == 13) if b"\r" in block else data == 10
        bounds = np.append(0, np.flatnonzero(breaks) + 1)
        shapes = _split(_without_digits(data), bounds).dictionary_encode()
        shape = shapes.indices.to_numpy().astype(np.intp)
        example_at = positions_of(shape, len(shapes.dictionary))
        examples, coloured = _plain(_split(data, bounds).take(example_at))
        return cls(block, bounds, np.arange(len(shape)), shape, example_at, examples, coloured)

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, chosen: Bools) -> Self:
        if chosen.all():
            return self
        shape, used = self.shape[chosen], np.zeros(len(self.examples), bool)
        used[shape] = True
        return replace(
            self,
            at=self.at[chosen],
            shape=(used.cumsum() - 1)[shape],
            example_at=self.example_at[used],
            examples=pc.filter(self.examples, used),
        )

    def opening(self, size: int) -> Self:
        return replace(self, examples=pc.binary_slice(self.examples, 0, size))

    def texts(self) -> list[str]:
        lines = _split(np.frombuffer(self.block, np.uint8), self.bounds).take(self.at)
        return [text.decode("latin-1") for text in _plain(lines)[0].to_pylist()]

    def matching(self, pattern: str) -> Bools:
        return self._fitting(pattern).take(self.shape)

    def by_pattern(self, patterns: Iterable[str]) -> Iterator[tuple[str, Self]]:
        """Each pattern that is the first to fit some of the lines, with those lines."""
        left = self
        for pattern in patterns:
            if (fits := left._fitting(pattern)).any():
                fits = fits.take(left.shape)
                yield pattern, left[fits]
                left = left[~fits]

    def numbers(self, pattern: str, **words: Mapping[bytes, float]) -> dict[str, Floats]:
        """The groups of a pattern that fits every line, as numbers. `words` gives those of words.

        A group is NaN where it is empty, and left out if it always is.
        """
        compiled, texts = re.compile(pattern.encode()), self.examples.to_pylist()
        spans = [match.regs for match in map(compiled.search, texts) if match]
        flat = np.fromiter(chain.from_iterable(chain.from_iterable(spans)), int)
        places = self._in_block(flat.reshape(len(texts), compiled.groups + 1, 2))
        found, starts = {}, self.bounds[self.at]
        for name, group in compiled.groupindex.items():
            if not np.diff(places[:, group]).any():
                continue
            if name in words:
                said = (text[slice(*at[group])] for text, at in zip(texts, spans, strict=True))
                meant = [words[name].get(word.lower(), np.nan) for word in said]
                found[name] = np.array(meant, float)[self.shape]
            else:
                found[name] = self._number(starts, *places[:, group].T)
        return found

    def _fitting(self, pattern: str) -> Bools:
        if len(self.examples) < FEW_SHAPES:
            search = re.compile(pattern.encode()).search
            return np.array([bool(search(text)) for text in self.examples.to_pylist()], bool)
        fits = pc.match_substring_regex(self.examples, pattern)
        return np.asarray(fits.to_numpy(zero_copy_only=False))

    def _in_block(self, spans: Ints) -> Ints:
        """Spans in the examples, as spans in their lines, which still have their colours."""
        if not self.coloured:
            return spans
        for own, line in zip(spans, self.example_at, strict=True):
            start, end = self.bounds[line : line + 2]
            for colour in _COLOUR.finditer(self.block[start : min(end, start + LINE_BYTES)]):
                if colour.start() > own.max():
                    break
                own[own[:, 0] >= colour.start()] += len(colour[0])
        return spans

    def _number(self, starts: Ints, first: Ints, stop: Ints) -> Floats:
        """Digit by digit. `first` and `stop` are by shape, and a comma within groups digits."""
        data = np.frombuffer(self.block, np.uint8)
        places = first + np.arange((stop - first).max(initial=0))[:, None]
        spelled = data.take(self.bounds[self.example_at] + places, mode="clip") * (places < stop)
        is_digit = spelled - _ZERO < 10
        worths = is_digit * 10.0 ** (is_digit.sum(0) - is_digit.cumsum(0))
        points = (spelled == ord(".")) | ((spelled == ord(",")) & (places == first))
        decimals = (is_digit & (points.cumsum(0) > 0)).sum(0)
        scale = np.where(stop > first, 10.0**decimals, np.nan)
        total, at = np.zeros(len(self)), starts + self._by_line(first)
        for place, worth in enumerate(worths):
            total += (data[place:].take(at, mode="clip") - _ZERO) * self._by_line(worth)
        return total / self._by_line(scale)

    def _by_line(self, values: NDArray[Any]) -> Any:
        """One value stands for all where the shapes agree, as they do on most things."""
        return values[0] if (values == values[0]).all() else values.take(self.shape)


def any_of(patterns: Iterable[str]) -> str:
    """Without their groups and counted repeats, they make one small automaton."""
    scoped = (f"(?i:{one[4:]})" if one.startswith("(?i)") else f"(?:{one})" for one in patterns)
    joined = re.sub(r"\(\?P<\w+>", "(?:", "|".join(scoped))
    return re.sub(r"\{(\d+),\d+\}", lambda match: "*" if match[1] == "0" else "+", joined)


def tabled(
    parts: Sequence[tuple[Lines, Mapping[str, Any]]], blank: Mapping[str, np.generic]
) -> pd.DataFrame:
    """The columns of several sets of lines as one table, by line. `blank` fills in the rest."""
    at = np.concatenate([np.empty(0, int), *(lines.at for lines, _ in parts)])
    table, start = {name: np.full(len(at), value) for name, value in blank.items()}, 0
    for lines, columns in parts:
        for name, values in columns.items():
            table[name][start : start + len(lines)] = values
        start += len(lines)
    rows = pd.DataFrame(table, at, copy=False)
    return rows.sort_index(kind="stable") if len(parts) > 1 else rows


def _without_digits(data: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Every digit becomes a 9, and every other byte something else."""
    moved = data - _ZERO
    for start in range(0, len(moved), len(_NINES)):
        part = moved[start : start + len(_NINES)]
        np.maximum(part, _NINES[: len(part)], out=part)
    return moved


def _split(data: NDArray[np.uint8], bounds: Ints) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)


def _plain(lines: pa.Array) -> tuple[pa.Array, bool]:
    """Without their colours, and whether they had any."""
    lines = pc.binary_slice(pc.binary_slice(lines, 0, -1), 0, LINE_BYTES)
    if not (np.frombuffer(lines.buffers()[2] or b"", np.uint8) == 0x1B).any():
        return lines, False
    return pc.replace_substring_regex(lines, _COLOUR.pattern, b""), True
