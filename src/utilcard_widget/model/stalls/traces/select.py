"""From each rank's named stretches to the budget's spans, and bubbles for those that matter."""

from typing import Any

import numpy as np

from ....core.arrays import Bools, Floats
from ....core.causes import (
    CHECKPOINT_WRITE,
    COMPILATION,
    COPY_TO_DEVICE,
    COPY_TO_HOST,
    HOST_SIDE_STALL,
    HOST_SYNC,
    LAUNCH_OVERHEAD,
    MEMORY_ALLOCATION,
    MEMORY_COPY,
    PIPELINE_BUBBLE,
)
from ....core.intervals import Intervals
from ....core.trace import UNPAIRED
from ..evidence import Evidence
from ..table import POOLED, Spans, Stalls
from .evidence import Gap
from .gaps import SHORT_GAP_S
from .lost import Lost
from .peers import Timesheets
from .replay import NONE
from .waits import Waits

MOST_COLLECTIVES = 60
MOST_OTHERS = 40
"""A hundred bubbles fill the card's width."""
MOST_OF_PIPELINE = 20
"""Of the collectives. A pipeline's own bubbles would crowd out the waits that have a culprit."""
FEWEST = 5
"""The routine gaps between launches get bubbles only to make up this many."""
VISIBLE_SHARE = 0.0025
VISIBLE_S = 1e-3
"""A stall of one rank earns a bubble at either size. The share is a few pixels of the strip."""
MOST_LABELS = 5
MINOR_SHARE = 0.005
"""A cause that would round to 0% joins a broader one, where there is one."""

_BROADER = {
    MEMORY_ALLOCATION: HOST_SIDE_STALL,
    COPY_TO_DEVICE: MEMORY_COPY,
    COPY_TO_HOST: MEMORY_COPY,
}


def measured_stalls(lost: Lost, sheets: Timesheets, waits: Waits | None, window_s: float) -> Stalls:
    ranks, causes, length_s = sheets.ranks, sheets.causes, lost.length_s
    paired = 2 * len(waits.met) if waits else 0
    lost_s = np.bincount(lost.event, length_s, paired).astype(float)
    routine = np.zeros(len(lost_s), bool)
    routine[lost.event] = np.isin(
        lost.cause, [causes.code(LAUNCH_OVERHEAD), causes.code(HOST_SYNC)]
    )
    visible_s = min(VISIBLE_S, VISIBLE_SHARE * window_s)
    chosen = _choose(lost_s, routine, paired, visible_s)

    exact = list(causes.codes)
    shares = np.bincount(lost.cause, length_s, len(exact)) / (window_s * len(ranks))
    names = _legible(dict(zip(exact, shares, strict=True)), causes.labels)
    scopes = [np.array([index]) for index in range(len(ranks))]
    rows: list[tuple[Any, ...]] = []
    stall = np.full(len(lost), POOLED)
    shown = np.flatnonzero(np.isin(lost.event, chosen))
    for event in chosen:
        spans = shown[lost.event[shown] == event]
        code, meeting = lost.cause[spans[0]], int(lost.meeting[spans[0]])
        if exact[code] not in (CHECKPOINT_WRITE, COMPILATION):
            spans = spans[_core(lost.start_s[spans], lost.end_s[spans])]
        if length_s[spans].sum() < min(visible_s, lost_s[event] / 2):
            continue
        stall[spans] = len(rows)
        scope, culprit, held_share = lost.rank[spans[0]], None, 1.0
        evidence: tuple[Evidence, ...] = (Gap(exact[code], exact[code] in causes.labels),)
        if waits and meeting != UNPAIRED:
            scope = len(scopes)
            scopes.append(np.unique(waits.met.seats.rank[waits.met.rows(meeting)]))
            if exact[code] != PIPELINE_BUBBLE:
                evidence = waits.evidence(meeting, sheets)
                if (root := waits.roots.root[meeting]) != NONE:
                    culprit = ranks[root].device
                    held_share = np.average(lost.root[spans] == root, weights=length_s[spans])
        times = lost.start_s[spans].min(), lost.end_s[spans].max()
        rows.append((*times, names[code], scope, culprit, held_share, evidence))

    columns = enumerate(["start_s", "end_s", "cause", "scope", "culprit", "held_share", "evidence"])
    charged = Spans(lost.start_s, lost.end_s, np.array(names, object)[lost.cause], lost.rank, stall)
    given: dict[str, Any] = {name: [row[at] for row in rows] for at, name in columns}
    return Stalls.of("measured", scopes, charged, **given)


def _choose(lost_s: Floats, routine: Bools, collectives: int, visible_s: float) -> list[int]:
    paired = np.arange(len(lost_s)) < collectives
    visible = lost_s >= visible_s
    routine = routine & (lost_s <= SHORT_GAP_S)
    inherent = np.arange(len(lost_s)) % 2 == 1
    chosen = _largest(lost_s, paired & inherent & (lost_s > 0), MOST_OF_PIPELINE)
    chosen += _largest(lost_s, paired & ~inherent & (lost_s > 0), MOST_COLLECTIVES - len(chosen))
    chosen += _largest(lost_s, ~paired & visible & ~routine, MOST_OTHERS)
    return chosen + _largest(lost_s, visible & routine, max(0, FEWEST - len(chosen)))


def _core(start_s: Floats, end_s: Floats) -> Bools:
    """The spans within the stretch where lost time most outweighs the rest.

    A collective hidden behind compute shows through each gap between kernels. Those slivers stay
    in the budget, but must not make the stall look as long as the whole collective.
    """
    lost = Intervals(start_s, end_s).ordered().union()
    opening = 2 * lost.seconds_before(lost.start_s) - lost.start_s
    closing = 2 * lost.seconds_before(lost.end_s) - lost.end_s
    last = np.argmax(closing - np.minimum.accumulate(opening))
    first = np.argmin(opening[: last + 1])
    return (start_s >= lost.start_s[first]) & (end_s <= lost.end_s[last])


def _largest(lost_s: Floats, among: Bools, most: int) -> list[int]:
    which = np.flatnonzero(among)
    return which[np.argsort(-lost_s[which], kind="stable")[:most]].tolist()


def _legible(shares: dict[str, float], labels: set[str]) -> list[str]:
    """Each cause's name in the budget."""
    kept = sorted(labels, key=lambda label: (-shares[label], label))[:MOST_LABELS]

    def name(cause: str) -> str:
        if cause in labels:
            return cause if cause in kept and shares[cause] >= MINOR_SHARE else HOST_SIDE_STALL
        return _BROADER.get(cause, cause) if shares[cause] < MINOR_SHARE else cause

    return [name(cause) for cause in shares]
