"""The rows of a recording, as docs/recording-format.md defines them, and how they reach the file.

The probe imports this, so it must run on Python 3.7.
"""

from __future__ import annotations

import os
import re
import time
import weakref
from collections import deque

COLUMNS = (
    "utilcard_v1",  # Names the format. Its cells hold each row's kind.
    "time",
    "id",
    "group",
    "device",
    "gpu_util",
    "sm_active",
    "sm_occupancy",
    "memory_gb",
    "memory_total_gb",
    "power_w",
    "sm_clock_mhz",
    "temperature_c",
    "throttle",
    "period_s",
    "text",
    "step",
    "accepted",
    "checkpoint",  # One digit wide, so no cut leaves a full row with a wrong number in it.
)
HEADER = ",".join(COLUMNS) + "\n"
BACKLOG = 4096
"""Writes kept in memory while the disk is full: over an hour at 1 Hz, 3 MB for 8 GPUs."""
VARIABLE = "UTILCARD_RECORDING"
"""Inherited by the job: each recording's beacon and path, as JSON."""
SLOT_S = 0.1
"""A stack is sampled once in each."""
DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
LIBRARY, BUILT_IN = "<lib>/", "<built-in>"
"""How a frame begins that is not the user's own."""

_BLANK = dict.fromkeys(COLUMNS[2:], "")
_UNSAFE = re.compile(r'[%,"\x00-\x1f\x7f]|^[=+@-]')


def row(kind: str, at: float | None = None, **cells: object) -> str:
    """One line, stamped by default with the present time."""
    stamp = f"{time.time():.6f}" if at is None else f"{at:.3f}"
    return f"{kind},{stamp},{','.join(map(str, {**_BLANK, **cells}.values()))}\n"


def escape(text: str) -> str:
    """Text that needs no CSV quotes, which a cut could leave open, and is not a formula."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)


class Appender:
    """Adds rows to a file that other processes add to as well.

    It takes no lock, since marks also come from signal handlers and from just after a fork.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._fd = os.open(path, os.O_WRONLY | os.O_APPEND)
        self._unwritten: deque[bytes] = deque()
        self.close = weakref.finalize(self, os.close, self._fd)
        self.close.atexit = False  # Exit handlers may still mark.

    def write(self, rows: str) -> None:
        """Raises `OSError` if the disk refuses. The next call then tries those rows again."""
        if len(self._unwritten) < BACKLOG:
            self._unwritten.append(rows.encode(errors="replace"))
        while True:
            try:
                data = self._unwritten.popleft()
            except IndexError:
                return
            try:
                written = os.write(self._fd, data)
            except OSError:
                self._keep(data)
                raise
            if written < len(data):  # Only the next write can say why.
                self._keep(data[data.rfind(b"\n", 0, written) + 1 :])

    def _keep(self, data: bytes) -> None:
        """The file may now end in a torn row, ours or another's, so these start on a fresh line."""
        self._unwritten.appendleft(b"\n" + data.lstrip(b"\n"))
