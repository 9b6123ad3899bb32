"""Which files were recorded together. A folder may hold several runs, or a schedule's repeats."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ...core import wording
from .process import Process

SAME_FILE = 9
"""A better fit than any other."""


@dataclass(eq=False)
class _Window:
    processes: list[Process] = field(default_factory=list)
    paths: set[Path] = field(default_factory=set)
    folders: set[Path] = field(default_factory=set)
    ranks: set[int | None] = field(default_factory=set)
    end_ns: int = 0

    def add(self, process: Process) -> None:
        self.processes.append(process)
        self.paths.add(process.origin.path)
        self.folders.add(_folder(process))
        self.ranks.add(process.rank)
        self.end_ns = max(self.end_ns, process.start_ns + round(process.duration_s * 1e9))

    def fit(self, process: Process, by_run: bool) -> int:
        """How strongly a later file belongs here; 0 if it cannot. Steps outrank hosts' clocks.

        Folders are `by_run` if they repeat a rank. Otherwise they are the nodes of one run.
        """
        if process.origin.path in self.paths:
            return SAME_FILE
        overlaps, beside = process.start_ns <= self.end_ns, _folder(process) in self.folders
        first = self.processes[0]
        if by_run and not (beside or overlaps):
            return 0
        if process.rank is None or first.rank is None:
            return int(overlaps)
        if process.origin.world_size != first.origin.world_size or process.rank in self.ranks:
            return 0
        fit = 2 * bool(process.steps & first.steps) if process.steps and first.steps else 1
        return (fit + overlaps) * (1 + beside)


def choose_window(processes: list[Process]) -> tuple[list[Process], list[str]]:
    """The latest of the fullest windows, and a note on the others."""
    windows = _windows(processes)
    chosen = max(reversed(windows), key=lambda window: sum(bool(p.gpus) for p in window))
    top = common_folder(processes)

    def files(some: list[Process]) -> list[str]:
        return [*dict.fromkeys(str(p.origin.path.absolute().relative_to(top)) for p in some)]

    others = files([p for window in windows if window is not chosen for p in window])
    step = f"from step {min(chosen[0].steps)}: " if chosen[0].steps else ""
    note = (
        f"The files hold {len(windows)} profiling windows. This is the latest with the most ranks "
        f"({step}{wording.listing(files(chosen), 1)}). To see another, pass only its files: "
        f"{wording.listing(others)}."
    )
    chosen.sort(key=lambda p: (p.rank is None, p.rank, p.origin.path, p.origin.label))
    return chosen, [note] if others else []


def _windows(processes: list[Process]) -> list[list[Process]]:
    """The earliest first. A file that was passed twice counts once."""
    windows: list[_Window] = []
    distinct = {
        (_folder(p), p.rank, p.origin.label, p.start_ns, p.duration_s): p for p in processes
    }
    homes = {(_folder(p), p.rank) for p in processes}
    by_run = len({rank for _, rank in homes}) < len(homes)
    for process in sorted(distinct.values(), key=lambda p: p.start_ns):
        fits = {window: window.fit(process, by_run) for window in reversed(windows)}
        if not any(fits.values()):
            windows.append(_Window())
            fits[windows[-1]] = 1
        max(fits, key=fits.__getitem__).add(process)
    return [window.processes for window in windows]


def common_folder(processes: list[Process]) -> Path:
    return Path(os.path.commonpath([_folder(process) for process in processes]))


def _folder(process: Process) -> Path:
    return process.origin.path.absolute().parent
