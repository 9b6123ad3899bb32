"""TensorBoard's event files: when each metric was written, and at which step.

A record is a length, its checksum, an `Event` message and its checksum. Three of the message's
fields are all that is needed, which is no reason to depend on TensorFlow or protobuf.
"""

import struct
from array import array
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.run import Run
from ..files.stream import Advance, head_of, unpacked
from ..normalise.times import dates_of
from ..readers import ReadOptions
from .series import of_metrics

_LENGTH, _DOUBLE = struct.Struct("<Q").unpack_from, struct.Struct("<d").unpack_from
_WALL_TIME, _STEP, _SUMMARY, _FIRST = 0x09, 0x10, 0x2A, 0x0A
"""Protobuf's keys. The first field of a summary is a value, and that of a value is its tag."""
_OPENING_BYTES = 512
"""Of a record: enough for its tag. The rest may be a video, and is passed over."""


def matches(path: Path, head: bytes) -> bool:
    return b"brain.Event:" in head[:64] and head[12:13] == bytes([_WALL_TIME])


def read(path: Path, options: ReadOptions) -> Run:
    events = options.memory.get(path)
    if events is None or events.opening != head_of(path, size=24):
        events = options.memory[path] = _Events(path)
    with suppress(EOFError):
        events.read(options.advance)
    wall_s, step, tag = np.array(events.points).reshape(-1, 3).T
    sane = (wall_s > 0) & (wall_s < 4e9) & (step < 2**53)
    names = pd.Index([name.decode("latin-1") for name in events.tags], dtype=object)
    metric = pd.Categorical.from_codes(tag[sane].astype(int), names)
    points = {"metric": metric, "step": step[sane], "time": dates_of(wall_s[sane])}
    return of_metrics(pd.DataFrame(points))


class _Events:
    def __init__(self, path: Path) -> None:
        self.path, self.opening, self.offset = path, head_of(path, size=24), 0
        self.tags: dict[bytes, int] = {}
        self.points = array("d")

    def read(self, advance: Advance) -> None:
        data, at = b"", 0
        for block in unpacked(self.path, advance, offset=self.offset, block_bytes=1 << 22):
            data, at = data[at:] + block, max(at - len(data), 0)
            while at + 12 <= len(data):
                (size,) = _LENGTH(data, at)
                event = data[at + 12 : at + 12 + min(size, _OPENING_BYTES)]
                if len(event) < min(size, _OPENING_BYTES):
                    break
                with suppress(IndexError, struct.error):
                    self._take(event)
                at, self.offset = at + size + 16, self.offset + size + 16

    def _take(self, event: bytes) -> None:
        if event[0] != _WALL_TIME:
            return
        step, at = _varint(event, 10) if event[9] == _STEP else (0, 9)
        for key in _SUMMARY, _FIRST, _FIRST:
            if event[at] != key:
                return
            size, at = _varint(event, at + 1)
        tag = self.tags.setdefault(event[at : at + size], len(self.tags))
        self.points.extend((_DOUBLE(event, 1)[0], step, tag))


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value, at = value | (data[at] & 0x7F) << shift, at + 1
        if data[at - 1] < 0x80:
            break
    return value, at
