"""One process's stacks and steps, as the few short rows of docs/recording-format.md."""

from __future__ import annotations

import os
import time

from ..rows import DIGITS, SLOT_S, Appender, escape, row

EVERY_STEP_UNTIL = 10_000
STEPS_PER_WRITE = 50
"""After that, of a job that makes more than ten steps a second, only some are timed."""


class Journal:
    """Stacks form a tree, in which each frame is written once. A sample is then a short number."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._id = f"{os.getpid()}-{int(time.time()) % 1000}"
        self._nodes: dict[tuple[int, str], int] = {}
        self._last_node = 0
        self._new_nodes: list[str] = []
        self._runs: list[list[int]] = []
        self._slots = 0
        self._steps = 0
        self._said: dict[str, object] | None = None
        self._torn = False

    def add(self, stack: list[str], slots: int) -> None:
        node = 0
        for frame in stack:
            node = self._nodes.get((node, frame)) or self._define(node, frame)
        if self._runs and self._runs[-1][0] == node:
            self._runs[-1][1] += slots
        else:
            self._runs.append([node, slots])
        self._slots += slots

    def write(self, end: float, process: dict[str, object], step_times: list[float]) -> None:
        """`end` is when the last slot ends."""
        if not self._runs and not step_times:
            return
        start, rows = end - self._slots * SLOT_S, []
        if process != self._said:
            rows.append(row("process", start, id=self._id, period_s=SLOT_S, **process))
        if self._new_nodes:
            rows.append(row("frames", start, id=self._id, text=escape(";".join(self._new_nodes))))
        if self._runs:
            held = (_short(node) + (f"*{slots}" if slots > 1 else "") for node, slots in self._runs)
            rows.append(row("stacks", start, id=self._id, text=" ".join(held)))
        if step_times:
            rows += self._step_rows(step_times)
        self._said, self._new_nodes, self._runs, self._slots = process, [], [], 0
        try:
            file = Appender(self._path)  # Not kept open: the job may close any descriptor.
            try:
                file.write("\n" * self._torn + "".join(rows))
            finally:
                file.close()
            self._torn = False
        except OSError:  # The recorder warns of a full disk. What was lost is defined again.
            self._nodes, self._said, self._torn = {}, None, True

    def _define(self, parent: int, frame: str) -> int:
        self._last_node = self._nodes[parent, frame] = self._last_node + 1
        self._new_nodes.append(f"{_short(self._last_node)} {_short(parent)} {frame}")
        return self._last_node

    def _step_rows(self, times: list[float]) -> list[str]:
        first, self._steps = self._steps + 1, self._steps + len(times)
        if first > EVERY_STEP_UNTIL and len(times) > STEPS_PER_WRITE:
            return [row("steps", times[-1], id=self._id, step=self._steps, text="0")]
        ms = [round((at - times[0]) * 1000) for at in times]
        gaps = " ".join(str(now - ms[max(n - 1, 0)]) for n, now in enumerate(ms))
        return [row("steps", times[0], id=self._id, step=first, text=gaps)]


def _short(number: int) -> str:
    rest, digit = divmod(number, len(DIGITS))
    return (_short(rest) if rest else "") + DIGITS[digit]
