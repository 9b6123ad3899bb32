"""What ran during a stall."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ....core.intervals import Intervals
from ....core.trace import Events, Kind, Rank
from .evidence import Chain, Stint

MOST_OF_CULPRIT = 8
MINOR_SHARE = 0.02
"""Of the culprit's largest difference from its peers."""

_KIND_TITLES = {
    Kind.COMPUTE: "kernel",
    Kind.COMMUNICATION: "collective",
    Kind.COPY: "copy",
    **dict.fromkeys([Kind.LAUNCH, Kind.SYNC, Kind.ALLOCATION, Kind.RUNTIME], "runtime call"),
    Kind.OPERATOR: "operator",
    **dict.fromkeys([Kind.LABEL, Kind.LOADER, Kind.CHECKPOINT, Kind.COMPILATION], "label"),
}


class Row(NamedTuple):
    """Of `selection.events`."""

    name: str
    kind: str
    device: str
    calls: int
    seconds: float
    peers_s: float = np.nan

    @property
    def extra_s(self) -> float:
        return self.seconds - self.peers_s


def events(ranks: list[Rank], stints: list[Stint], chain: Chain | None) -> pd.DataFrame:
    """What the culprit took longer over than its peers, and then what ran in these stints."""
    first = _against_peers(ranks, chain) if chain else []
    shown = {row[:3] for row in first}
    rest = [row for row in _longest(ranks, stints) if row[:3] not in shown]
    return pd.DataFrame([*first, *rest], columns=Row._fields)


def _against_peers(ranks: list[Rank], chain: Chain) -> list[Row]:
    peers = [{row[:2]: row.seconds for row in _longest(ranks, [peer])} for peer in chain.peers]
    rows = [
        row._replace(peers_s=float(np.median([peer.get(row[:2], 0) for peer in peers])))
        for row in _longest(ranks, [chain.root])
    ]
    rows.sort(key=lambda row: -round(row.extra_s, 9))
    least_s = MINOR_SHARE * max([0, *(row.extra_s for row in rows)])
    return [row for row in rows if row.extra_s > least_s][:MOST_OF_CULPRIT]


def _longest(ranks: list[Rank], stints: list[Stint]) -> list[Row]:
    """One row per name, for the rank on which it took longest. Host calls nest, so rows overlap.

    Of those that fill the whole stall, GPU work comes first, and then the innermost host call.
    """
    found = [
        (-round(seconds, 9), kind > Kind.COPY, length_s, rank.names[name], kind, rank.device, calls)
        for index, start_s, end_s in stints
        for rank in [ranks[index]]
        for events in (rank.gpu, rank.host)
        for name, kind, calls, seconds, length_s in _by_name(events, start_s, end_s)
    ]
    rows: dict[tuple[str, int], Row] = {}
    for minus_s, _, _, name, kind, device, calls in sorted(found):
        if minus_s:
            title = _KIND_TITLES[Kind(kind)]
            rows.setdefault((name, kind), Row(name, title, device, calls, -minus_s))
    return [*rows.values()]


def _by_name(
    events: Events, start_s: float, end_s: float
) -> list[tuple[int, int, int, float, float]]:
    """Each name's kind, calls, time within the stall, and longest call."""
    begun = np.searchsorted(events.start_s, end_s)
    events = events[np.flatnonzero(events.end_s[:begun] > start_s)]
    events = events[events.kind != Kind.STEP]
    if not len(events):
        return []
    events = events[np.argsort(events.name, kind="stable")]
    first = np.flatnonzero(np.diff(events.name, prepend=-1))
    calls = np.diff(first, append=len(events))
    # With the names laid end to end on one axis, calls that overlap are counted once.
    lane_s = np.repeat(np.arange(len(first)), calls) * (end_s - start_s) - start_s
    own = Intervals(
        events.start_s.clip(start_s, end_s) + lane_s, events.end_s.clip(start_s, end_s) + lane_s
    ).trimmed()
    seconds = np.add.reduceat(own.length_s, first)
    longest_s = np.maximum.reduceat(events.length_s, first)
    columns = events.name[first], events.kind[first], calls, seconds, longest_s
    return list(zip(*(column.tolist() for column in columns), strict=True))
