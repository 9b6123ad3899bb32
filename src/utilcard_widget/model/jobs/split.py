"""Cutting the samples into parts that are each analysed alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Ints, ranges
from ...core.blocks import extent
from ...core.intervals import Intervals
from ...core.run import OCCUPANCY, SILENT_PERIODS, Run
from ..grid.build import lay_out
from ..grid.device_stats import HELD_GB, WORKED_PCT
from ..grid.grid import Grid
from ..grid.placement import forced, period_of, placement
from ..grid.rows import Rows, Some
from .run_ends import between_runs

FEWEST_BUSY = 3
"""A label can come a sample or two late, or go early. That makes no job of its own."""


@dataclass(frozen=True, eq=False)
class Cut:
    """One labelled job's rows, or unlabelled ones that belong together."""

    rows: Rows
    grid: Grid
    job: str | None
    empty: bool = False
    """Whether these are the stretches between labelled jobs in which nothing ran."""


def cuts(run: Run, rows: Rows) -> Iterator[Cut]:
    gpus = run.coarse.gpus if run.coarse else 0
    codes, names = rows.labels.get("job", (np.full(1, -1), []))
    lowest, highest = extent(codes)
    if lowest == highest and (lowest >= 0 or gpus or not is_labelled(rows)):
        yield from _laid_out(run, rows, names[lowest] if lowest >= 0 else None, None, gpus)
        return
    period_s, labels_slip = period_of(rows), highest >= 0
    for positions in _grouped(codes) if "job" in rows.labels else [np.arange(len(rows))]:
        some = rows.take(positions)
        if "job" in rows.labels and (code := codes[positions[0]]) >= 0:
            yield from _laid_out(run, some, names[code], period_s)
        elif "user" in rows.labels:  # Two users never share a job.
            for own in _grouped(some.labels["user"][0]):
                yield from _between_jobs(run, some.take(own).unlabelled(), period_s, labels_slip)
        else:
            yield from _between_jobs(run, some.unlabelled(), period_s, labels_slip)


def is_labelled(rows: Rows) -> bool:
    """Whether labels say who holds a GPU when."""
    users = rows.labels["user"][0] if "user" in rows.labels else np.zeros(1, int)
    return "job" in rows.labels or bool(np.subtract(*extent(users)))


def _grouped(codes: Ints) -> list[Ints]:
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def _between_jobs(run: Run, rows: Some, period_s: float | None, labels_slip: bool) -> Iterator[Cut]:
    """Here a GPU's silence is another job's time, so no part may reach across one."""
    time_s, column = rows.times[:], rows.devices[1]
    order = np.argsort(time_s, kind="stable")
    order = order[np.argsort(column[order], kind="stable")]
    time_s, column = time_s[order], column[order]
    opens = np.diff(column, prepend=-1) != 0
    opens[1:] |= np.diff(time_s) > SILENT_PERIODS * (period_s or 0)
    stretch, first = np.cumsum(opens) - 1, np.flatnonzero(opens)
    signs = {"memory_gb": HELD_GB} | dict.fromkeys(OCCUPANCY, WORKED_PCT)
    busy = np.any(
        [rows.measurements[n] >= signs[n] for n in signs if n in rows.measurements], axis=0
    )
    lengths, busy_polls = np.diff(first, append=len(order)), np.bincount(stretch, busy[order])
    used = (busy_polls >= FEWEST_BUSY) | ((busy_polls == lengths) & (not labels_slip))
    # A poll or two of work without a label is no empty GPU. Beside labels, it is No data.
    if (empty := ~used & (busy_polls < lengths)).any():
        yield from _empty(rows.take(np.sort(order[empty[stretch]])), period_s)
    times = Intervals(time_s[first], time_s[np.roll(opens, -1)] + (period_s or 1) / 2)[used]
    first, lengths = first[used], lengths[used]
    for own in _grouped(_side_by_side(times, column[first])) if len(first) else ():
        positions = np.sort(order[ranges(first[own], lengths[own])])
        yield from _laid_out(run, rows.take(positions), None, period_s)


def _side_by_side(stretches: Intervals, column: Ints) -> Ints:
    """A number for those that overlap in time, with no GPU twice under one."""
    numbers, number, until_s, taken = np.zeros(len(stretches), int), -1, -np.inf, set[int]()
    for at in np.argsort(stretches.start_s, kind="stable").tolist():
        if stretches.start_s[at] >= until_s or column[at] in taken:
            number, until_s, taken = number + 1, -np.inf, set()
        numbers[at], until_s = number, max(until_s, stretches.end_s[at])
        taken.add(column[at])
    return numbers


def _empty(rows: Some, period_s: float | None) -> Iterator[Cut]:
    if placed := placement(rows, period_s):
        yield Cut(rows, lay_out(rows, placed), None, empty=True)
        return
    earlier = rows.devices[1] < len(rows.columns) // 2
    for half in earlier, ~earlier:
        yield from _empty(rows.take(np.flatnonzero(half)), period_s)


def _laid_out(
    run: Run, rows: Rows, job: str | None, period_s: float | None, gpus: int = 0
) -> Iterator[Cut]:
    placed = None if job else placement(rows, period_s)
    if placed is None and job is None and len(halves := _by_lifetime(rows)) > 1:
        for positions in halves:
            yield from _laid_out(run, rows.take(positions), job, period_s)
        return
    grid = lay_out(rows, placed or forced(rows, period_s), gpus)
    starts_s = np.empty(0) if job or gpus or run.trace else between_runs(run, grid).start_s
    if not len(starts_s):
        yield Cut(rows, grid, job)
        return
    for positions in _grouped(np.searchsorted(starts_s, rows.times[:], "right")):
        yield from _laid_out(run, rows.take(positions), None, grid.period_s)


def _by_lifetime(rows: Rows) -> Sequence[Ints]:
    """Devices that come and go, as the earlier and the later ones. Those that came at once stay."""
    fleet, column = rows.devices
    time_s, first_s = rows.times[:], np.full(len(fleet), np.inf)
    np.minimum.at(first_s, column, time_s)
    came_s = np.sort(first_s)
    if came_s[-1] < rows.times.latest_s / 4:
        return []
    middle = len(came_s) - np.abs(2 * np.arange(1, len(came_s)) - len(came_s))
    later = first_s[column] > came_s[(np.diff(came_s) * middle).argmax()]
    return np.flatnonzero(~later), np.flatnonzero(later)
