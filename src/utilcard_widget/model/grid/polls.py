"""Finding the sampling period, and which poll of the fleet each sample belongs to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Ints, golden_steps
from ...core.blocks import BLOCK_CELLS, Computed, Numbers, distinct, in_blocks, renumbered, where
from .clock import Times

EXACT_SAMPLES, GAPS_WANTED = 500_000, 60_000
"""Past the first, the period comes from evenly spread devices that hold about the second."""
BINS_PER_PERIOD = 8
BINS_BETWEEN_POLLS = 3
CLEAR_PAUSE = 0.25
SPILL = 0.01
"""Of a period. The last host of a poll may stamp its last GPUs just inside the next."""


def gauged(samples: int, devices: int) -> slice:
    """The devices that the period is taken from. An odd stride varies the GPU's slot."""
    stride = min(samples // GAPS_WANTED, devices // 2) | 1
    return slice(None, None, stride if samples > EXACT_SAMPLES else 1)


@dataclass(frozen=True, eq=False)
class Gaps:
    """The gaps between one device's consecutive samples, device after device."""

    count: int
    seconds_at: Callable[[Ints], Floats]
    """A long log has millions, and a few thousand give its period."""

    @cached_property
    def period_s(self) -> float:
        """0 where there are none."""
        if not self.count:
            return 0.0
        exact = self.count <= EXACT_SAMPLES
        some = np.arange(self.count) if exact else golden_steps(GAPS_WANTED // 4) * self.count
        return float(f"{np.median(self.seconds_at(some.astype(int))):.12g}")

    @cached_property
    def step_s(self) -> float:
        """The mean of the ordinary gaps follows a drifting logger better than their median does."""
        seconds = self.seconds_at(np.arange(self.count))
        ordinary = seconds[np.abs(seconds - self.period_s) < self.period_s / 2]
        return float(ordinary.mean()) if len(ordinary) else self.period_s


def gaps_of(times: Times, column: Ints, devices: int) -> Gaps:
    chosen = np.zeros(devices, bool)
    chosen[gauged(len(times), devices)] = True

    def among(rows: Ints | slice) -> Floats:
        moments, own = times.ticks[rows], column[rows].astype(np.min_scalar_type(devices))
        if (moments[1:] < moments[:-1]).any():  # Two sorts are twice as fast as one lexsort.
            order = np.argsort(moments)
            moments, own = moments[order], own[order]
        order = np.argsort(own, kind="stable")
        steps = np.diff(moments[order])
        return steps[(np.diff(own[order]) == 0) & (steps > 0)] / times.per_s

    found: Floats = np.empty(0)
    if not chosen.all():
        found = among(where(lambda at: chosen.take(column[at], mode="wrap"), len(column)))
    if not len(found):
        found = among(slice(None))
    return Gaps(len(found), found.take)


def poll_numbers(times: Times, column: Ints, devices: int, gaps: Gaps) -> tuple[Numbers, int]:
    """Each sample's poll, counted from 0 with none left empty, and how many polls there are."""
    if not gaps.period_s:  # A snapshot.
        return np.zeros(len(times), np.intp), 1
    if devices == 1:
        moments, rank = np.unique(times.ticks, return_inverse=True)
        return rank, len(moments)
    per_s = BINS_PER_PERIOD / gaps.period_s
    bound = int(times.latest_s * per_s) + BINS_PER_PERIOD
    fine = Computed(lambda rows: times.scaled(rows, per_s).astype(np.intp), len(times))
    bins = distinct(fine, bound)
    opens = np.diff(bins, prepend=-BINS_BETWEEN_POLLS) >= BINS_BETWEEN_POLLS
    if _are_polls(first_bin=bins[opens], last_bin=bins[np.roll(opens, -1)]):
        return renumbered(fine, bins, np.cumsum(opens) - 1), int(opens.sum())
    half_on = 0.5 - _phases(times, column, devices, gaps.step_s)

    def nearest(rows: slice) -> Ints:
        return (times.scaled(rows, 1 / gaps.step_s) + half_on.take(column[rows])).astype(np.intp)

    slots = distinct(slot := Computed(nearest, len(times)), bound)
    return renumbered(slot, slots, np.arange(len(slots))), len(slots)


def in_own_polls(moments: NDArray[Any], times: Times, extents_s: Floats, gaps: Gaps) -> bool:
    """Whether `poll_numbers` would make a poll of each row of these polls × devices ticks."""
    period_s, (first_s, last_s) = gaps.period_s, extents_s
    if (first_s[1:] - last_s[:-1]).min() > period_s / 2 and np.diff(first_s).min() > 0.7 * period_s:
        return True
    step, opening = gaps.step_s * times.per_s, times.seconds(moments[0]) / gaps.step_s
    if np.abs(_cut(opening) - opening).max() > 1e-6:
        return False
    due = np.arange(len(moments)) * step

    def on_time(polls: slice) -> bool:
        since = moments[polls] - moments[0]
        off = np.maximum(since.max(axis=1) - due[polls], due[polls] - since.min(axis=1))
        return bool(off.max() < step / 2)

    return all(in_blocks(on_time, *moments.shape))


def _are_polls(first_bin: Ints, last_bin: Ints) -> bool:
    """Whether bursts of samples are the polls, as they are from one logger or from aligned ones."""
    widths = (last_bin - first_bin) / BINS_PER_PERIOD
    too_close = np.diff(first_bin) < 0.7 * BINS_PER_PERIOD
    return bool(widths.max() < 3 and (widths > 1).sum() + too_close.sum() <= 0.05 * len(widths))


def _phases(times: Times, column: Ints, devices: int, step_s: float) -> Floats:
    """How far into a period each device samples."""
    first = np.full(devices, np.inf)
    for start in range(0, len(column), BLOCK_CELLS):  # No threads: all blocks write to `first`.
        block = slice(start, start + BLOCK_CELLS)
        np.minimum.at(first, column[block], times[block])
    return _cut(first / step_s)


def _cut(first: Floats) -> Floats:
    """The phases of devices that begin after so many periods.

    A poll begins after the widest pause; where none stands out, with the window.
    """
    phase = first % 1
    ordered = np.sort(phase)
    pauses = np.diff(ordered, append=ordered[0] + 1)
    if pauses.max() < CLEAR_PAUSE:
        return np.where(first < 1 + SPILL, first, phase)
    return np.where(phase > ordered[pauses.argmax()], phase - 1, phase)
