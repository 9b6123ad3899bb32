"""A file's bytes, gunzipped and within limits."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from isal import isal_zlib
from isal.igzip_lib import DECOMP_GZIP, IgzipDecompressor

from ...errors import TelemetryError

HEAD_BYTES = 1 << 16
BLOCK_BYTES = 1 << 24
MOST_BYTES = 4 << 30
"""Per file, also once decompressed: about 60 million rows of nvidia-smi."""
MOST_EXPANSION = 400
"""Past `SMALL_BYTES`. Real logs shrink 5 to 50 times; deflate's own limit is 1,032."""
SMALL_BYTES = 64 << 20
MOST_CELLS = 1_000_000_000
"""In a Parquet file: 100 million rows of ten columns."""

GZIP, PARQUET = b"\x1f\x8b", b"PAR1"
_DAMAGED: type[Exception] = isal_zlib.error  # type: ignore[assignment]
Advance = Callable[[float], object]


class State(NamedTuple):
    inode: int
    size: int
    changed_ns: int


def state_of(path: Path) -> State | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return State(status.st_ino, status.st_size, status.st_mtime_ns)


def head_of(path: Path, offset: int = 0, size: int = HEAD_BYTES) -> bytes:
    """Some bytes, gunzipped. A pipe can be read only once, so it is not looked into."""
    head = b""
    if size and path.is_file():
        with suppress(EOFError):
            for block in unpacked(path, offset=offset, block_bytes=size):
                if len(head := head + block) >= size:
                    break
    return head[:size]


def unpacked(
    path: Path,
    advance: Advance = float,
    *,
    offset: int = 0,
    block_bytes: int | None = None,
    most_bytes: int = MOST_BYTES,
) -> Iterator[bytes]:
    """The file in blocks, from an offset into what it unpacks to.

    `advance` is told of the file's bytes done. A gzip file that is cut off gives what it holds,
    then raises `EOFError`.
    """
    size = block_bytes or BLOCK_BYTES
    if block_bytes is None and path.stat().st_size > most_bytes:
        raise _too_large("The file is", most_bytes)
    with path.open("rb") as file:
        packed = file.peek(2).startswith(GZIP)
        if offset and not packed:
            file.seek(offset)
        taken, done = 0, 0 if packed else offset

        def pieces() -> Iterator[bytes]:
            nonlocal taken
            while piece := file.read(HEAD_BYTES if packed else block_bytes or _to_line_end(file)):
                taken += len(piece)
                yield piece
                advance(len(piece))

        for block in _inflated(pieces(), size) if packed else pieces():
            done += len(block)
            if packed and done > min(most_bytes, SMALL_BYTES + MOST_EXPANSION * taken):
                subject = f"Decompressed, the file is {MOST_EXPANSION} times as large, or"
                raise _too_large(subject, most_bytes)
            if done > most_bytes:
                raise _too_large("The input is", most_bytes)
            if done > offset:
                yield block[offset - done :]


def _to_line_end(file: BufferedReader) -> int:
    """The size of a block of whole lines, which need not be copied to be parsed."""
    if not file.seekable():
        return BLOCK_BYTES
    start = file.tell()
    file.seek(start + BLOCK_BYTES)
    rest = file.readline(HEAD_BYTES)
    file.seek(start)
    return BLOCK_BYTES + len(rest) + (b"\0" in rest and len(rest) % 2)  # UTF-16 comes in pairs.


def _inflated(pieces: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Unlike a gzip file object, this gives all that a cut file holds."""
    inflater, parts, room = IgzipDecompressor(DECOMP_GZIP), [], size
    for rest in pieces:
        while rest.strip(b"\0") if inflater.eof else rest or not inflater.needs_input:
            if inflater.eof:  # `gzip >>` and `cat` join several members.
                inflater = IgzipDecompressor(DECOMP_GZIP)
            try:  # With a limit it sizes its buffer once, which doubles its speed.
                parts.append(inflater.decompress(rest, min(room, 1 << 20)))
            except _DAMAGED as error:
                raise TelemetryError(f"This gzip file is damaged ({error}).") from error
            rest, room = inflater.unused_data, room - len(parts[-1])
            if not room:
                yield b"".join(parts)
                parts, room = [], size
    if room < size:
        yield b"".join(parts)
    if not inflater.eof:
        raise EOFError


def parquet(data: bytes) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(data))
        about = file.metadata
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        if size > MOST_BYTES or about.num_rows * about.num_columns > MOST_CELLS:
            raise _too_large(f"Decompressed, the file is over {MOST_CELLS:,} cells, or", MOST_BYTES)
        return file.read().to_pandas()
    except TelemetryError:
        raise
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
        raise TelemetryError(f"This Parquet file is damaged ({error}). Copy it again.") from error


def _too_large(subject: str, most_bytes: int) -> TelemetryError:
    return TelemetryError(
        f"{subject} over {most_bytes >> 30} GiB, which is the limit. Split it by node or by day."
    )
