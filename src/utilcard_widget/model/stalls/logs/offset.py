"""The one offset at which the pauses between steps meet the stalls."""

from typing import NamedTuple

import numpy as np

from ....core.arrays import Floats
from ....core.intervals import Intervals
from .paces import Paces

MOST_PAUSES, TRIED_PAUSES, TRIED_STALLS = 100, 8, 500
"""The longest ones. They decide the match, and the work stays the same for a run of any length."""
PLAY_S = 20.0
"""How far apart offsets that fit as well may be. The first and the last step leave about this."""


class Offset(NamedTuple):
    seconds: float
    within_s: float


def best_offset(
    paces: Paces, stalled: Intervals, window_s: float, period_s: float
) -> Offset | None:
    """None unless it stands out. `stalled` is sorted and disjoint.

    An offset gains each stalled second that falls in a pause, and loses each in which steps go on.
    """
    if not len(paces) or not len(stalled):
        return None
    # A job that was starting up when the samples began had taken no step before then, either.
    reach_s = paces.end_s[-1] - paces.start_s[0] + PLAY_S
    stalled = Intervals(
        np.where(stalled.start_s <= period_s, -reach_s, stalled.start_s),
        np.where(stalled.end_s >= window_s - period_s, window_s + reach_s, stalled.end_s),
    )
    paused_s = paces.paused_s
    longest = np.argsort(-paused_s, kind="stable")[: np.count_nonzero(paused_s >= period_s / 2)]
    pauses, paused_s = paces[longest], paused_s[longest]
    first_s, last_s = paces.start_s[0], paces.end_s[-1]

    def within_s(start_s: float, end_s: float, offsets_s: Floats) -> Floats:
        return stalled.seconds_within(Intervals(start_s + offsets_s, end_s + offsets_s))

    def score_s(offsets_s: Floats, rows: slice = slice(MOST_PAUSES)) -> Floats:
        spans = zip(pauses.start_s[rows], pauses.end_s[rows], paused_s[rows], strict=True)
        met_s = sum(np.minimum(within_s(a, b, offsets_s), most_s) for a, b, most_s in spans)
        return 2 * met_s - within_s(first_s, last_s, offsets_s)

    tried = stalled[np.argsort(-stalled.length_s)[:TRIED_STALLS]]
    theirs_s = np.concatenate([tried.start_s, tried.end_s, [0, window_s]])
    ours_s = [*pauses.start_s[:TRIED_PAUSES], *pauses.end_s[:TRIED_PAUSES], first_s, last_s]
    offsets_s = np.unique(np.subtract.outer(theirs_s, ours_s))
    offsets_s = offsets_s[(last_s + offsets_s >= 0) & (first_s + offsets_s <= window_s)]
    play_s = max(PLAY_S, 4 * period_s, 3 * float(np.median(paces.length_s)))
    around_s = offsets_s[score_s(offsets_s).argmax()] + np.linspace(-2 * play_s, 2 * play_s, 801)
    offsets_s = np.append(offsets_s, around_s)
    scores_s = score_s(offsets_s)

    # Each edge of a stall is known only to within a period.
    noise_s = period_s * (2 + np.sqrt(min(len(pauses), len(stalled), MOST_PAUSES)))
    best_s = offsets_s[scores_s >= scores_s.max() - period_s / 2]
    seconds = float(best_s.min() + best_s.max()) / 2
    rivals_s = offsets_s[scores_s >= scores_s.max() - noise_s]
    fits = score_s(np.array([seconds]), slice(None))[0] >= -noise_s
    if not fits or np.ptp(rivals_s) > play_s + 2 * noise_s:
        return None
    return Offset(seconds, max(float(np.ptp(best_s)) / 2, period_s))
