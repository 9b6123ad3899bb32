"""The window's stalls with their figures, and the culprits behind them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats, Ints, Texts
from ..grid.clock import Clock
from ..grid.fleet import Fleet
from ..grid.grid import Grid
from ..grid.interval_stats import Figures
from ..stalls.evidence import worded
from ..stalls.table import Stalls
from .ledger import Ledger


@dataclass(frozen=True, eq=False)
class Listed(Stalls):
    """The rows of `report.stalls`: in time order, and clipped to the window if they are in it."""

    id: Texts
    row: Ints
    """Its row among the stalls before they were ordered."""
    began_s: Floats
    """Its start, not clipped."""
    in_window: Bools
    charged_s: Floats
    occupancy_pct: Floats
    busiest_device: Texts
    busiest_pct: Floats
    peak_memory_gb: Floats
    borrowed: Bools
    window_s: float
    clock: Clock

    @cached_property
    def duration_s(self) -> Floats:
        return self.length_s

    @property
    def longest(self) -> int | None:
        lasts_s = np.where(self.in_window, self.duration_s, -1)
        return int(lasts_s.argmax()) if self.in_window.any() else None

    @cached_property
    def place_of(self) -> dict[str, int]:
        """Each id's row."""
        return {stall: row for row, stall in enumerate(self.id.tolist())}

    def sentences(self, row: int) -> str | None:
        """One stall's evidence, in words."""
        if not self.evidence[row]:  # Declared stalls come by the thousand, and have none.
            return None
        began_s = self.began_s[row]
        return worded(self.evidence[row], lambda after_s: self.moment(max(began_s + after_s, 0)))

    def moment(self, seconds: float) -> str:
        return self.clock.worded(seconds, self.window_s)


class Culprit(NamedTuple):
    culprit: str
    stalls: int
    seconds: float


def listed(
    stalls: Stalls, ids: Texts, inside: Figures, grid: Grid, ledger: Ledger, narrowed: bool
) -> Listed:
    """A `narrowed` window leaves out the stalls that lie outside it."""
    start_s, window_s = stalls.start_s, ledger.duration_s
    within = in_window(stalls, window_s)
    names = grid.fleet.names
    clipped = stalls.clipped(0, window_s)
    shown = replace(
        stalls,
        start_s=np.where(within, clipped.start_s, start_s),
        end_s=np.where(within, clipped.end_s, stalls.end_s),
    )
    table = Listed(
        **vars(shown),
        id=ids,
        row=np.arange(len(stalls)),
        began_s=start_s,
        in_window=within,
        charged_s=ledger.charged_s(len(stalls)),
        occupancy_pct=inside.occupancy_pct,
        busiest_device=np.array([*names, None], object)[inside.busiest],
        busiest_pct=inside.busiest_pct,
        peak_memory_gb=inside.peak_memory_gb,
        borrowed=inside.borrowed,
        window_s=window_s,
        clock=grid.clock,
    )
    rows = np.lexsort((start_s, shown.start_s))
    return table[rows[within[rows]] if narrowed else rows]


def in_window(stalls: Stalls, window_s: float) -> Bools:
    return (stalls.start_s < window_s) & ((stalls.end_s > 0) | (stalls.start_s >= 0))


def by_culprit(stalls: Stalls, fleet: Fleet, charged_s: Floats, among: Bools) -> list[Culprit]:
    """The costliest first. Each is charged its share of the time for which it held others up."""
    charges, held_s = defaultdict(list), charged_s * stalls.held_share
    for row in np.flatnonzero(among & pd.notna(stalls.culprit)).tolist():
        names = fleet.each_named(stalls.culprit[row])
        for name in names:
            charges[name].append(float(held_s[row]) / len(names))
    found = [Culprit(name, len(each_s), sum(each_s)) for name, each_s in charges.items()]
    return sorted(found, key=lambda one: (-one.seconds, one.culprit))


def blame_of(name: str, stalls: Stalls, fleet: Fleet) -> Floats:
    """The part of each stall that is charged to this culprit."""
    code, culprits = pd.factorize(stalls.culprit)
    shares = [names.count(name) / len(names) for names in map(fleet.each_named, culprits)]
    return np.array([*shares, 0.0])[code] * stalls.held_share


def stall_ids(stalls: Stalls, clock: Clock, names: list[str]) -> Texts:
    """Ids from each stall's start on the samples' own clock, so they outlive a moving window."""
    start_s, origin = stalls.start_s, clock.origin
    if isinstance(origin, pd.Timestamp):
        instants = origin.to_datetime64() + np.rint(start_s * 1e6).astype("timedelta64[us]")
        texts = np.datetime_as_string(instants, "us").tolist()
        stems = [text.rstrip("0").rstrip(".") for text in texts]
    else:
        stems = [
            f"{origin + start:.6f}".rstrip("0").rstrip(".") + "s" for start in start_s.tolist()
        ]
    devices = [f" {names[scope[0]]}" if scope[0] else "" for scope in stalls.scopes]
    ids, seen = [], dict[str, int]()
    for stem, scope in zip(stems, stalls.scope.tolist(), strict=True):
        name = stem + devices[scope]
        nth = seen[name] = seen.get(name, 0) + 1
        ids.append(name if nth == 1 else f"{name} #{nth}")
    return np.array(ids, object)
