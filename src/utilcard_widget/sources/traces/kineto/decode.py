"""A trace file, decoded a megabyte at a time into the fields that matter."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from ....errors import TelemetryError
from ...files.gather import naming
from ...files.stream import unpacked
from .repair import repairs

BLOCK_BYTES = 1 << 20
MAX_FILE_BYTES = 20 << 30
"""Unpacked. The profiler holds a trace in memory as it writes, so real ones stay far below."""
MAX_PIECE_BYTES = 64 << 20
"""One event, or the metadata around the events. An environment dump is under 1 MB."""

# A boundary between events. A quote within a string is escaped, so it cannot match there.
_BOUNDARY = re.compile(
    rb'\}\s*,\s*(?=\{\s*(?:"\w+"\s*:\s*(?:"[^"]*"|[-\d.]+)\s*,\s*){0,9}"(?:ph|args)"\s*:)'
)
_REOPEN = b'{"traceEvents":['
_CLOSE = b"]}"


class Args(Struct, frozen=True, gc=False):
    correlation: Annotated[int, Meta(le=2**63 - 1, ge=-1)] = -1
    collective: Any = field(name="Collective name", default=None)
    group: Any = field(name="Process Group Name", default=None)
    group_ranks: Any = field(name="Process Group Ranks", default=None)
    group_size: Any = field(name="Group size", default=None)
    sequence: Any = field(name="Seq", default=None)
    source: Any = field(name="Src Rank", default=None)
    destination: Any = field(name="Dst Rank", default=None)
    device_type: Any = field(name="Device Type", default=None)
    device: int | None = field(name="Device Id", default=None)
    allocated: float | None = field(name="Total Allocated", default=None)
    reserved: float | None = field(name="Total Reserved", default=None)


class Event(Struct, gc=False):
    cat: str = ""
    name: str = ""
    pid: int | str | None = None
    tid: int | str | None = None
    ts: float = math.nan
    dur: float = math.nan
    args: Args = Args()


class Job(Struct):
    rank: int | None = None
    world_size: int | None = None


class Device(Struct):
    id: int | None = None
    name: str | None = None
    total_bytes: float | None = field(name="totalGlobalMem", default=None)


class Piece(Struct):
    """Some of a file's events. The first and last pieces also hold its other keys."""

    events: list[Event] | None = field(name="traceEvents", default=None)
    job: Job | None = field(name="distributedInfo", default=None)
    devices: list[Device] | None = field(name="deviceProperties", default=None)
    base_ns: int | None = field(name="baseTimeNanoseconds", default=None)


_DECODER = msgspec.json.Decoder(Piece, strict=False)


def pieces(path: Path, advance: Callable[[float], object]) -> Iterator[tuple[Piece, int]]:
    """Each with the number of names repaired in it. `advance` hears of the bytes read."""
    try:
        for text in _cut(_blocks(path, advance), path):
            yield _decode(text, path)
    except EOFError:
        raise _cut_off(path) from None
    except RecursionError:
        raise TelemetryError(
            f"{path} is nested too deeply. The limit is about 1,000 levels; a trace has under 10."
        ) from None


def _blocks(path: Path, advance: Callable[[float], object]) -> Iterator[bytes]:
    with naming(path):
        yield from unpacked(path, advance, block_bytes=BLOCK_BYTES, most_bytes=MAX_FILE_BYTES)


def _cut(blocks: Iterator[bytes], path: Path) -> Iterator[bytes]:
    """Cut between events, closing and reopening the list so that each part is a whole trace."""
    held: list[bytes | memoryview] = []
    for block in blocks:
        if boundary := _BOUNDARY.search(block, len(block) * 15 // 16):
            view = memoryview(block)
            yield b"".join([*held, view[: boundary.start() + 1], _CLOSE])
            held = [_REOPEN, view[boundary.end() :]]
        else:
            held.append(block)
        if sum(map(len, held)) > MAX_PIECE_BYTES:
            raise TelemetryError(
                f"{path} is too large. The limit is {MAX_PIECE_BYTES >> 20} MB for any one event, "
                "and for the metadata."
            )
    yield b"".join(held)


def _decode(text: bytes, path: Path) -> tuple[Piece, int]:
    text = text.removeprefix(BOM_UTF8)
    if re.match(rb"\s*\[", text):
        raise TelemetryError(
            f"{path} is a bare list of events, as the legacy torch.autograd.profiler writes. "
            "Record it with torch.profiler.profile instead."
        )
    for mended, names in repairs(text):
        try:
            return _DECODER.decode(mended), names
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            fault = str(error)
    ending = text.rstrip()
    if not ending.endswith(b"}") or ("truncated" in fault and not ending.endswith(_CLOSE)):
        raise _cut_off(path)
    # A position would count from the piece, not the file.
    fault = re.sub(r" \(byte \d+\)|(?<=traceEvents)\[\d+\]", "", fault)
    raise TelemetryError(f"{path} is damaged ({fault}). Export the trace again.")


def _cut_off(path: Path) -> TelemetryError:
    return TelemetryError(
        f"{path} is cut off, as when a job is killed while the profiler writes, or a copy stops "
        "early. The kernels that it lacks would read as idle time. Record or copy it again, or "
        "pass only the other files."
    )
