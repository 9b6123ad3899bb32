"""Which jobs a row of a table belongs to, by its time and its GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from ...core.intervals import Intervals
from ..stalls.logs.join import AFTER_S


@dataclass(frozen=True)
class Place:
    """Where a job, or the time between jobs, lies in the whole."""

    job: str | None
    columns: Ints
    start_s: float
    end_s: float
    empty: bool = False
    """Whether nothing ran there, so that no step or stack can be its."""
    away: Intervals | None = None
    """When none of its GPUs reported. A job that was preempted and requeued has such times."""


@dataclass(frozen=True, eq=False)
class Entries:
    """Rows of a table, with when each is and which GPUs it can be about."""

    rows: Ints
    time: Intervals
    """This and `where` are indexed by the table's rows. A time that is unknown is NaN."""
    where: Ints
    covers: Bools
    """For each value of `where`, its columns."""
    needs_work: bool
    """Whether they can only come from a job that is running."""

    def among(self, chosen: Bools) -> Entries:
        return replace(self, rows=self.rows[chosen[self.rows]])

    @cached_property
    def _by_start(self) -> tuple[Ints, Floats, float]:
        rows = self.rows[np.argsort(self.time.start_s[self.rows], kind="stable")]
        return rows, self.time.start_s[rows], np.fmax.reduce(self.time.length_s, initial=0)

    def near(self, place: Place, within_s: float = 0.0) -> tuple[Ints, Floats]:
        """Those on its GPUs that may be this close to its time, and how far outside it each is."""
        rows, start_s, longest_s = self._by_start
        bounds_s = [place.start_s - longest_s - within_s, place.end_s + within_s, np.nan]
        first, stop, untimed = np.searchsorted(start_s, bounds_s)
        rows = np.append(rows[first:stop], rows[untimed:])
        reached = self.covers[:, place.columns].any(axis=1) & (
            not (place.empty and self.needs_work)
        )
        rows = rows[np.asarray(reached)[self.where[rows]]]
        start_s, end_s = self.time.start_s[rows], self.time.end_s[rows]
        return rows, np.maximum(start_s - place.end_s, place.start_s - end_s)


def in_their_time(entries: Entries, places: Sequence[Place]) -> list[Ints]:
    """Each place's rows, but for those of a job that ran in its stead while it was away."""
    owners = []
    for place in places:
        rows, away_s = entries.near(place)
        owners.append(rows[~(away_s >= 0) | (entries.time.start_s[rows] == place.start_s)])
    starts_s, kept = np.array([place.start_s for place in places]), [*owners]
    for at, (place, rows) in enumerate(zip(places, owners, strict=True)):
        if not place.away:
            continue
        gap = place.away.holding(entries.time.start_s[rows])
        unseen = rows[(gap >= 0) & (entries.time.end_s[rows] <= place.away.end_s[gap])]
        if not len(unseen):
            continue
        for other in np.flatnonzero((place.start_s < starts_s) & (starts_s < place.end_s)).tolist():
            if np.isin(places[other].columns, place.columns).any():
                kept[at] = np.setdiff1d(kept[at], np.intersect1d(unseen, owners[other]))
    return kept


def with_strays(
    owners: list[Ints], entries: Entries, places: Sequence[Place], within_s: float
) -> list[Ints]:
    """A row in nobody's time goes to the nearest place."""
    strays = entries.among(np.bincount(np.concatenate(owners), minlength=len(entries.time)) == 0)
    return _joined(owners, _nearest(strays, places, within_s)) if len(strays.rows) else owners


def handed_back(owners: list[Ints], crashes: Entries, places: Sequence[Place]) -> list[Ints]:
    """A crash is logged late. If the next job had just begun and went on, it ended the last."""
    time_s = crashes.time.end_s
    before = _nearest(replace(crashes, needs_work=True), places, AFTER_S, after=True)
    kept = []
    for place, rows in zip(places, owners, strict=True):
        early, goes_on = (
            time_s[rows] - place.start_s <= AFTER_S,
            place.end_s - time_s[rows] > AFTER_S,
        )
        kept.append(rows[~((before[rows] >= 0) & (place.empty | (early & goes_on)))])
    before[np.concatenate(kept)] = -1
    return _joined(kept, before)


def _nearest(
    entries: Entries, places: Sequence[Place], within_s: float, after: bool = False
) -> Ints:
    """Each row's place, or -1. With `after`, only a place that had ended counts."""
    nearest, least_s = np.full(len(entries.time), -1), np.full(len(entries.time), within_s)
    for at, place in enumerate(places):
        rows, away_s = entries.near(place, within_s)
        closer = (away_s < least_s[rows]) & (
            (entries.time.end_s[rows] >= place.end_s) | (not after)
        )
        nearest[rows[closer]], least_s[rows[closer]] = at, away_s[closer]
    return nearest


def _joined(owners: list[Ints], place_of: Ints) -> list[Ints]:
    rows = np.argsort(place_of, kind="stable")
    more = np.split(rows, np.searchsorted(place_of[rows], np.arange(len(owners))))[1:]
    return [np.append(own, further) for own, further in zip(owners, more, strict=True)]
