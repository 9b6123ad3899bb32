"""One GPU log, read as far as it has been written."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...core.run import Run
from ...core.wording import count
from ...errors import TelemetryError
from ..formats import format_of
from ..formats.csv_table import is_gpu_table
from ..formats.parser import Parser
from ..formats.refusals import refuse_binary, refuse_known_text
from ..normalise.columns import NotALog
from ..normalise.numbers import shown
from ..normalise.samples import Options, no_samples, normalise
from .growth import Growth
from .side import holds_rows
from .stream import HEAD_BYTES, PARQUET, Advance, head_of, parquet
from .text import Text

STRAY_ROWS = 2
"""Any text may have a line or two that read as rows."""
HEADER_LINES = 3
"""A logger that has only started is an empty log, not a wrong file."""
MOST_UNPARSED_BYTES = 4 << 20
"""Parsing this much anew costs as much as does following a file by itself: some 15 ms."""


def skipped_note(lines: int) -> str:
    return f"Skipped {count(lines, 'line')} of other text or cut-off rows."


class Log:
    def __init__(self, path: Path, options: Options, growing: bool = False) -> None:
        self.path, self.options = path, replace(options, file=path.name)
        self.texts = [Text(path)]
        """The file, and those that carried on from it when it was rotated."""
        self.parser: Parser | None = None
        self.notes: list[str] = []
        self._growth = Growth() if growing else None
        self.unparsed = b"" if growing else None
        """All of a short log that grows. Many such are quicker to parse anew, together."""
        self._whole: Run | None = None
        """Parquet, which is read in one piece."""
        self._opening = ""
        self._settled = False
        """Whether the format is known for good, which it is once it has given rows."""

    @property
    def is_intact(self) -> bool:
        return not (self.notes or any(text.torn or text.cut_off for text in self.texts))

    @property
    def has_only_a_header(self) -> bool:
        header, _, rows = self._opening.partition("\n")
        return not rows and is_gpu_table(header, self.options)

    def read(self, text: Text, advance: Advance = float) -> None:
        """Parse the whole lines that are new."""
        if not text.offset:
            refuse_binary(head := head_of(text.path, size=4096))
            if head.startswith(PARQUET):
                self._whole = normalise(parquet(b"".join(text.blocks(advance))), self.options)
                return
        for lines in text.read(advance, self._take_rows):
            self.feed(lines)

    def parse(self) -> None:
        """Go it alone from now on."""
        if (text := self.unparsed) is not None:
            self.unparsed, self._opening = None, ""
            self.feed(text.decode())

    def finish(self, text: Text) -> None:
        """The file will not grow: its last line needs no newline, unless it was cut short."""
        self.parse()
        if (last := text.finish()).strip():
            if self.parser and self.parser.is_cut(last):
                text.torn += 1
            else:
                self.feed(last + "\n")

    def carry_on(self, path: Path) -> Text | None:
        """Take a file of the same logger, unless it opens afresh, as this log did."""
        first_line = self._opening.partition("\n")[0]
        if not first_line or head_of(path).startswith((first_line.encode(), PARQUET)):
            return None
        self.texts.append(Text(path))
        return self.texts[-1]

    def run(self, pool: Sequence["Log"] = ()) -> Run:
        if self.parser is None:
            return self._whole or no_samples()
        others = [log.parser for log in pool if log.parser]
        try:
            if self._growth and not others:
                run = self._growth.run(self.parser)
            else:
                run = self.parser.run(others)
        except TelemetryError as error:
            if isinstance(error, NotALog) or not self.parser.frames:
                refuse_known_text(self._opening)
            raise
        skipped = sum(parser.skipped for parser in (self.parser, *others))
        if len(run.samples) <= min(skipped, STRAY_ROWS) and not self._growth:
            refuse_known_text(self._opening)
        if not (holds_rows(run) or self._growth):
            lines = dict.fromkeys(filter(str.strip, self._opening.split("\n")))
            if not run.notes and (skipped or len(lines) > HEADER_LINES):
                raise NotALog(
                    f"No line holds a GPU's utilisation. It starts with {shown([*lines, ''][0])}."
                )
        notes = [*self.notes, *run.notes]
        if any(text.cut_off for text in self.texts):
            notes.insert(0, "The gzip file is cut off. What it holds was read.")
        if skipped := skipped + sum(text.torn for text in self.texts):
            notes.insert(0, skipped_note(skipped))
        return replace(run, notes=tuple(notes))

    def _take_rows(self, rows: bytes) -> bool:
        return self._settled and self.parser is not None and self.parser.take_rows(rows)

    def feed(self, text: str) -> None:
        """Take the next whole lines."""
        if self.unparsed is not None:
            if len(self.unparsed) + len(text) <= MOST_UNPARSED_BYTES:
                self.unparsed += text.encode()
                self._opening += text[: HEAD_BYTES - len(self._opening)]
                return
            self.parse()
        if not self._settled:
            text = self._opening + text
            self._opening = head = text[:HEAD_BYTES]
            if head.strip() or len(text) > HEAD_BYTES:
                self.parser = format_of(head, self.options)(self.path, self.options)
        if self.parser:
            self.parser.feed(text)
            self._settled |= len(text) > HEAD_BYTES or bool(self.parser.frames)
