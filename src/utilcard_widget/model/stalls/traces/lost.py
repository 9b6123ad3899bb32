"""Every moment in which a GPU did not compute, with its cause and whoever is to blame."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....core.arrays import Ints
from ....core.causes import PIPELINE_BUBBLE
from ....core.intervals import Intervals
from ....core.trace import UNPAIRED
from .peers import Timesheets
from .replay import NONE
from .waits import Waits


@dataclass(frozen=True, eq=False)
class Lost(Intervals):
    """`root` is the rank to blame, or `NONE`.

    Stretches with one `event` could be listed as one stall. Meeting `n` is event `2n`, its
    pipeline bubble is `2n + 1`, and all other stalls follow.
    """

    rank: Ints
    cause: Ints
    meeting: Ints
    root: Ints
    event: Ints


def lost(sheets: Timesheets, waits: Waits | None) -> Lost:
    bubble = sheets.causes.code(PIPELINE_BUBBLE)
    parts, taken = [], 2 * len(waits.met) if waits else 0
    for index, each in enumerate(sheets.stretches):
        own, distinct = pd.factorize(each.stall)
        event = np.where(
            each.meeting != UNPAIRED, 2 * each.meeting + (each.cause == bubble), own + taken
        )
        taken += len(distinct)
        root = np.full(len(own), NONE, np.int32)
        if waits:
            waiting = (each.meeting != UNPAIRED) & (each.cause != bubble)
            waiting &= each.start_s < waits.met.release_s[each.meeting]
            root[waiting] = waits.roots.root[each.meeting[waiting]]
        whose = np.full(len(own), index, np.int32)
        parts.append(Lost(each.start_s, each.end_s, whose, each.cause, each.meeting, root, event))
    return Lost.stacked(parts)
