"""The readings behind a verdict. Each sentence speaks only of the samples that it was made from."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ....core import causes
from ....core.arrays import Floats, Ints, Texts
from ....core.run import SIGNAL_TITLES
from ....core.wording import count, listing
from ..evidence import Evidence, Moment, Remark

Reading = dict[str, float]
"""By signal: the mean over the GPUs spoken of."""

REASONS = {
    causes.START_UP: [Remark("The job had done no sustained work yet.")],
    causes.AFTER_THE_JOB: [Remark("No work followed.")],
    causes.RESTART: [Remark("The job let go of its GPUs, and took them again.")],
    causes.NO_JOB: [Remark("No job was at work.")],
    causes.COLLECTIVE_WAIT: [Remark("That is how waiting in a collective reads.")],
    causes.HOST_SIDE_STALL: [
        Remark("It may be a checkpoint, a starved loader or other work on the host.")
    ],
}
NO_MEMORY = "Memory is not logged, so it is not certain whether a process held the GPUs."
NEVER_WORKED = "No work was seen at all, as on a server with no requests."
UNSURE = "Without power, a GPU at 100% may itself be waiting, so none is blamed."


@dataclass(frozen=True, eq=False)
class Readings:
    """One typical poll of each stall. A fleet has many stalls, and few are ever worded."""

    at_s: Floats
    many: Ints
    noun: str
    means: dict[str, Floats]
    at_work: dict[str, Floats]
    odd: dict[int, tuple[list[str], Reading]]
    """By row: the GPUs that stood out and what they read, which is empty if they were silent."""
    unsure: set[int]
    cause: Texts
    """Each stall's, or None for a declared one, which needs no reason."""
    memory_gb: Floats | None = None
    """The mean over the GPUs, at each stall's first poll and at its last."""

    def evidence(self, rows: Ints) -> list[tuple[Evidence, ...]]:
        return [(_Row(self, row), *REASONS.get(self.cause[row], ())) for row in rows.tolist()]

    def reading(self, row: int) -> Reading:
        return {name: float(values[row]) for name, values in self.means.items()}

    def worded(self, row: int, moment: Moment) -> str:
        at_s, poll, remarks = self._words[row]
        if row in self.odd:
            who, theirs = self.odd[row]
            did = f"read {_quoted(theirs)}" if theirs else "had stopped reporting"
            poll = f"{listing(who)} {did}, while {poll}"
        return f"At {moment(at_s)}, {poll}." + f" {UNSURE}" * (row in self.unsure) + remarks

    @cached_property
    def _words(self) -> list[tuple[float, str, str]]:
        """Each stall's moment, what most GPUs read then, and what is said after that."""
        means, usual = (np.array([*each.values()]) for each in (self.means, self.at_work))
        contrasts, unworked = (usual > 1.5 * means).any(axis=0), np.isnan(usual).all(axis=0)
        polls = _each(self._poll, self.many, contrasts, *means.round(), *usual.round())
        waits = {None, causes.COLLECTIVE_WAIT, causes.WAITING_ON_A_RANK}
        memory = [f" {NO_MEMORY}"] * len(polls)
        if self.memory_gb is not None:
            gb = self.memory_gb
            memory = _each(_memory, *np.where(gb < 10, gb.round(1), gb.round()))
        remarks = (
            held * (cause not in waits)
            + f" {NEVER_WORKED}" * (never and cause == causes.HOST_SIDE_STALL)
            for held, cause, never in zip(memory, self.cause, unworked.tolist(), strict=True)
        )
        return [*zip(self.at_s.tolist(), polls, remarks, strict=True)]

    def _poll(self, many: float, contrasts: float, *values: float) -> str:
        reading, at_work = (
            _quoted(dict(zip(self.means, values[first:], strict=False)))
            for first in (0, len(self.means))
        )
        against = f", against {at_work} at work" if contrasts else ""
        return f"{count(int(many), self.noun)} read {reading}{against}"


def _each(word: Callable[..., str], *columns: ArrayLike) -> list[str]:
    """`word` of each row. Stalls come by the thousand, and most read alike."""
    rows = np.ascontiguousarray(np.array(columns, float).T)
    _, some, alike = np.unique(rows.view(f"V{8 * len(columns)}"), True, True)
    return np.array([word(*row) for row in rows[some].tolist()], object)[alike.ravel()].tolist()


def _memory(first_gb: float, last_gb: float) -> str:
    if math.isnan(first_gb + last_gb):
        return ""
    first, last = (f"{gb:.{int(gb < 10)}f} GB" for gb in (first_gb, last_gb))
    if first == last:
        return f" Memory in use was {first} a GPU at its start and at its end."
    return f" Memory in use was {first} a GPU at its start, and {last} at its end."


class _Row(NamedTuple):
    readings: Readings
    row: int

    def sentence(self, moment: Moment) -> str:
        return self.readings.worded(self.row, moment)


def _quoted(reading: Reading) -> str:
    return listing(
        [
            f"{value:.0f}"
            + (" W" if name == "power_w" else f"% {SIGNAL_TITLES[name].removeprefix('GPU ')}")
            for name, value in reading.items()
            if not math.isnan(value)
        ]
    )
