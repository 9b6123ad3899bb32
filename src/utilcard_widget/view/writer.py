"""The one way in which a page reaches the disk."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from uuid import uuid4

from ..errors import TelemetryError

HTML_SUFFIXES = (".html", ".htm")
HTML_OPENINGS = (b"<!doctype html", b"<html")


def page_target(path: str | PathLike[str]) -> Path:
    """Where a page may go. A name that was forgotten or mistyped must never cost a log."""
    target = Path(path).expanduser()
    with _refusing(target):
        try:
            mode = target.stat().st_mode
        except FileNotFoundError:
            mode = 0
        if stat.S_ISDIR(mode) or (stat.S_ISREG(mode) and not _is_page(target)):
            raise TelemetryError(
                f"{target} exists and is not an HTML page, so it was left as it is. "
                "Give the page a name of its own, such as card.html."
            )
        if os.fspath(path).endswith(os.sep) or not target.resolve().parent.is_dir():
            raise TelemetryError(f"{target} cannot be written: its folder does not exist.")
    return target


def write_page(path: str | PathLike[str], page: str) -> None:
    """A reader, or a crash midway, sees the old page or the new one, whole."""
    target = page_target(path)
    with _refusing(target):
        if target.exists() and not target.is_file():  # A pipe or a terminal holds nothing to lose.
            target.write_text(page, encoding="utf-8")
            return
        target = target.resolve()
        draft = target.with_name(f".{uuid4().hex}.tmp")
        try:
            draft.write_text(page, encoding="utf-8")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _refusing(target: Path) -> Iterator[None]:
    """The system's own error may name our draft, which the user has never heard of."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TelemetryError(f"{target} cannot be written: {error.strerror}.") from error


def _is_page(file: Path) -> bool:
    """An empty file may be a log that a running logger has yet to flush: its name decides."""
    with file.open("rb") as stream:
        head = stream.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    return head.startswith(HTML_OPENINGS) if head else file.suffix.lower() in HTML_SUFFIXES
