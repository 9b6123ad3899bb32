"""A text file's whole lines, as far as they have been written."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from charset_normalizer import from_bytes

from ...errors import TelemetryError
from ..normalise.columns import NotALog
from .stream import HEAD_BYTES, Advance, head_of, unpacked

LONGEST_LINE = 512 << 20
"""A Prometheus reply is one line: this is some 25 million points."""
MARK_BYTES = 256
"""Past the header. A few rows hold their times, so no other log has them."""
_match = partial(
    from_bytes,
    cp_isolation=["utf_8", "utf_16", "cp1252", "latin_1"],
    steps=1,
    chunk_size=1,
    threshold=99,
    preemptive_behaviour=False,
)
"""The first of these encodings that fits. A log is no prose, so its wording is not judged."""
COLOURS = re.compile(r"\x1b\[[\d;?]{0,20}[A-Za-z]")


class Text:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        """How much has been read of what the file unpacks to."""
        self.opening = self.ending = b""
        """The first and last bytes of that, by which the file is known if it moves."""
        self.unfinished = ""
        """The last line, which has no newline yet."""
        self.torn = 0
        """Lines that a crash cut short."""
        self.cut_off = False
        """Whether this is a gzip file that lacks its end."""
        self._decoder: codecs.IncrementalDecoder | None = None

    def read(
        self, advance: Advance = float, shortcut: Callable[[bytes], bool] | None = None
    ) -> Iterator[str]:
        """Blocks of the lines that are new. `shortcut` may take plain ASCII ones undecoded."""
        self.cut_off = False
        try:
            for block in self.blocks(advance):
                if len(self.unfinished) > LONGEST_LINE:
                    raise NotALog(
                        f"A line is over {LONGEST_LINE >> 20} MiB long, which is the limit."
                    )
                if self._decoder is None:
                    encoding = _match(block)[0].encoding
                    self._decoder = codecs.getincrementaldecoder(encoding)("replace")
                elif shortcut and self._taken_by(shortcut, block):
                    continue
                text = self._cleaned(self.unfinished + self._decoder.decode(block))
                end = text.rfind("\n") + 1
                self.unfinished = text[end:]
                yield text[:end]
        except EOFError:
            self.cut_off = True

    def blocks(self, advance: Advance = float) -> Iterator[bytes]:
        for block in unpacked(self.path, advance, offset=self.offset):
            if len(self.opening) == self.offset:
                head = (self.opening + block[:HEAD_BYTES])[:HEAD_BYTES]
                self.opening = head[: head.find(b"\n") + 1 + MARK_BYTES]
            self.ending = (self.ending + block[-MARK_BYTES:])[-MARK_BYTES:]
            self.offset += len(block)
            yield block

    def is_in(self, path: Path) -> bool:
        """Whether a file holds what was read."""
        marks = (0, self.opening), (self.offset - len(self.ending), self.ending)
        with suppress(OSError, TelemetryError):
            return all(head_of(path, start, len(mark)) == mark for start, mark in marks)
        return False

    def finish(self) -> str:
        """The last line, for a file that will not grow."""
        last, self.unfinished = self.unfinished, ""
        return last

    def _taken_by(self, shortcut: Callable[[bytes], bool], block: bytes) -> bool:
        end, start = block.rfind(b"\n") + 1, self.unfinished.encode()
        plain = end and is_plain(start) and is_plain(block)
        if taken := bool(plain and shortcut(start + block[:end])):  # No copy of whole lines.
            self.unfinished = block[end:].decode()
        return taken

    def _cleaned(self, text: str) -> str:
        """Without what terminals, editors and crashes add."""
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if "\0" in text:  # A crash leaves a run of NULs, and cuts the line before it.
            *before, last = re.split(r"\0{2,}", text)
            parts = [piece.rpartition("\n") for piece in before]
            self.torn += sum(bool(rest.strip()) for *_, rest in parts)
            text = "".join([*(lines + end for lines, end, _ in parts), last]).replace("\0", "")
        if "\x1b" in text:
            text = COLOURS.sub("", text)
        return text.replace("\ufeff", "").replace("\xa0", " ")


def is_plain(block: bytes) -> bool:
    return block.isascii() and not any(byte in block for byte in b'\r\0\x1b"')
