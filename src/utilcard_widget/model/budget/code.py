"""Lost time by line of code."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ...core.causes import COMMUNICATION_WAIT, UNDERFED
from ..stalls.stacks.blame import blame, cause_in, commonest
from ..stalls.stacks.frames import Doing
from ..stalls.stacks.slots import UNSAMPLED, Slots, slots_of
from .account import Account
from .code_shares import spent, underfed

OTHER_CODE = "Other code"
"""With no samples: the cause of a line that fits none. Its time was spent, not known to be lost."""
ONE_DEVICE_SHARE = 0.8
"""A line that one device ran for this much of its time is that device's."""


class Line(NamedTuple):
    """A row of `report.code`."""

    where: str
    cause: str
    device: str | None
    seconds: float


class Charge(NamedTuple):
    """One stack's part of a stall, or of the time between stalls."""

    stack: int
    cause: str
    device: str | None
    seconds: float
    stall: int | None = None
    """A row of `account.listed`."""


_charges: WeakKeyDictionary[Account, list[Charge]] = WeakKeyDictionary()


def lost_by_line(account: Account) -> list[Line]:
    """The costliest first."""
    if not (slots := slots_of(account.run.stacks, account.grid)):
        return []
    totals: dict[tuple[str, str, str | None], float] = defaultdict(float)
    for stack, cause, device, seconds, _ in charges(account, slots):
        totals[slots.readings[stack].where, cause, device] += seconds
    lines = (Line(*line, seconds) for line, seconds in totals.items())
    return sorted(lines, key=lambda line: (-round(line.seconds, 9), line.where, line.cause))


def charges(account: Account, slots: Slots) -> list[Charge]:
    if account not in _charges:
        _charges[account] = [*_in_stalls(account, slots), *_between_stalls(account, slots)]
    return _charges[account]


def stacks_inside(account: Account, row: int) -> pd.DataFrame:
    """The stacks inside this row of `account.listed`, the longest held first."""
    rows, stalls = [], account.listed
    if slots := slots_of(account.run.stacks, account.grid):
        cells = slots.stack[slots.rows(stalls.start_s[row], stalls.end_s[row])]
        slot_s = min(slots.slot_s, stalls.duration_s[row])
        for lane in slots.lanes(account.stalls.scopes[stalls.scope[row]]):
            held = zip(*np.unique(cells[:, lane], return_counts=True), strict=True)
            name = slots.names[lane]
            rows += [(name, slots.stacks[at], n * slot_s) for at, n in held if at != UNSAMPLED]
    rows.sort(key=lambda row: -row[2])
    return pd.DataFrame(rows, columns=["device", "stack", "seconds"])


def _in_stalls(account: Account, slots: Slots) -> Iterator[Charge]:
    stalls = account.listed
    for row in np.flatnonzero(stalls.charged_s > 0).tolist():
        if not (found := blame(slots, account.grid, stalls, row)):
            continue
        own, declared = stalls.cause[row], stalls.origin[row] == "declared"
        alone = len(stalls.scopes[stalls.scope[row]]) == 1
        device = stalls.culprit[row] or (slots.names[found.lanes[0]] if alone else None)
        for stack, share in found.shares.items():
            cause = own if declared else cause_in(own, slots.readings[stack]) or own
            yield Charge(stack, cause, device, share * float(stalls.charged_s[row]), row)


def _between_stalls(account: Account, slots: Slots) -> Iterator[Charge]:
    by_line = defaultdict(list)
    named = not account.empty or len(slots.names) > 1  # A lone process may have no GPU at all.
    for stack, lane, seconds, marked in (spent if account.empty else underfed)(account, slots):
        where, cause, doing, _ = slots.readings[stack]
        waits = COMMUNICATION_WAIT if doing == Doing.COLLECTIVE else OTHER_CODE
        cause = marked or cause or (waits if account.empty else UNDERFED)
        by_line[where, cause].append((stack, lane, seconds))
    for (_, cause), parts in by_line.items():
        lane, own_s = commonest([(lane, seconds) for _, lane, seconds in parts])
        one = own_s >= ONE_DEVICE_SHARE * sum(seconds for *_, seconds in parts)
        for stack, _, seconds in parts:
            yield Charge(stack, cause, slots.names[lane] if one and named else None, seconds)
