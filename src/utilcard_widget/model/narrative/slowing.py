"""The `slowdown` finding: when, from what to what, what it cost, and what changed then."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from ...core.arrays import Floats
from ...core.wording import count, duration, listing, position
from ..budget.account import Account
from ..budget.incidents import faults_in
from ..budget.listed import by_culprit
from ..stalls.logs.paces import Paces
from ..stalls.logs.places import name_of
from ..training.slowdown import Slowdown, slowdown, unplaced_paces, window_paces
from .claims import Action, Unclaimed
from .finding import Finding

COMPARED_POLLS = 120
NEAR_S = 60.0
CHANGES = (
    ("sm_clock_mhz", "the SM clock", "MHz", -0.05),
    ("power_limit_w", "the power limit", "W", -0.05),
    ("temperature_c", "the temperature", "°C", 0.1),
    ("memory_gb", "the memory in use", "GB", 0.05),
    ("sm_active", "SM activity", "%", -0.1),
    ("gpu_util", "utilisation", "%", -0.1),
    ("power_w", "the power drawn", "W", -0.1),
)
"""The least change worth telling, as a share of the level before, in the direction that slows."""


def slowing(account: Account) -> Iterator[Finding]:
    placed = window_paces(account)
    logged = placed or unplaced_paces(account)
    if logged is None or not (slow := slowdown(logged)):
        return
    at = f" ({position(max(slow.at_s, 0), account.duration_s or 0)})" if placed else ""
    near = "at" if logged.steps.max() == 1 else "near"
    how, since = ("crept up", "after") if slow.gradual else ("rose", near)
    percent = 100 * (slow.after_s / slow.before_s - 1)
    sentence = (
        f"The step time {how} from {duration(slow.before_s)} to {duration(slow.after_s)} "
        f"(+{percent:.0f}%) {since} step {slow.step:,.0f}{at}, and did not recover. That cost "
        f"{duration(slow.lost_s)}."
    )
    device = None
    if placed:
        changes = [*_changes(account, placed, slow)]
        device = next((name for _, name in changes if name), None)
        if changes:
            sentence += f" At that time {listing([text for text, _ in changes], 4)}."
        elif not account.empty:
            sentence += " The GPUs' counters do not explain it."
    yield Finding("slowdown", sentence, device, None, slow.step, slow.lost_s, percent)


def actions(left: Unclaimed) -> Iterator[Action]:
    """A GPU that is late or ailing has an action of its own."""
    for one in (one for one in left.findings if one.kind == "slowdown"):
        blamed = [other.device for other in left.findings if other is not one]
        blamed += [other.culprit for other in left.account.culprits]
        step = f"step {one.number:,.0f}"
        if one.device is None:
            action = (
                f"Check what the job does differently from {step} on, such as its schedule, batch "
                "or data. To see the code, profile a few steps before and after it."
            )
            yield Action(action, one.seconds, one.sentence)
        elif one.device not in blamed:
            action = (
                f"Check the cooling, clock and power limit of {one.device}: it slowed at {step}."
            )
            yield Action(action, one.seconds, one.sentence)


def _changes(account: Account, logged: Paces, slow: Slowdown) -> Iterator[tuple[str, str | None]]:
    """Each with the GPU or node that it singles out, if any."""
    stalls, at_s = account.listed, slow.at_s
    during = (stalls.start_s >= at_s - NEAR_S) & (stalls.start_s < logged.end_s[-1])
    culprits = partial(by_culprit, stalls, account.fleet, stalls.charged_s)
    earlier = {one.culprit for one in culprits(stalls.start_s < at_s - NEAR_S) if one.stalls > 1}
    for name, times, lost_s in culprits(during)[:1]:
        if name not in earlier and times > 2 and lost_s >= slow.lost_s / 4:
            yield f"{name} began to hold the others up", name
    if not account.empty:
        yield from _counters(account, logged, slow)
    if slow.gradual:
        return
    if len(account.run.incidents):
        faults = faults_in(account)
        for row in np.flatnonzero(np.abs(faults.end_s - at_s) <= NEAR_S)[:1].tolist():
            name = name_of(faults.place(row)) or "the job"
            yield f"{name} logged a fault ({faults.text[row].partition('. ')[0].rstrip('.')})", None
    if ((logged.steps == 0) & (np.abs(logged.end_s - at_s) <= NEAR_S)).any():
        yield "the job restarted", None


def _counters(account: Account, logged: Paces, slow: Slowdown) -> Iterator[tuple[str, str | None]]:
    grid, steady = account.grid, logged[logged.steady]
    rows = np.flatnonzero(steady.holding(grid.row_s) >= 0)
    before, after = np.split(rows, [np.searchsorted(grid.row_s[rows], slow.at_s)])
    before, after = before[-COMPARED_POLLS:], after[:COMPARED_POLLS]
    if slow.gradual:
        few = max(min(COMPARED_POLLS, len(rows) // 5), 1)
        before, after = rows[:few], rows[-few:]
    if min(len(before), len(after)) < 3:
        return
    used = ~account.ledger.unused
    for signal, what, unit, least in CHANGES:
        if signal not in grid.signals or (signal == "gpu_util" != grid.metric):
            continue
        was, now = (_medians(grid.signals[signal][polls]) for polls in (before, after))
        change = (now / np.where(was > 0, was, np.nan) - 1) / least
        if not len(moved := np.flatnonzero((change >= 1) & used)):
            continue
        worst = moved[change[moved].argmax()]
        name = grid.fleet.names[worst]
        others = f" and {count(len(moved) - 1, 'other GPU')}" * (len(moved) > 1)
        levels = f"from {was[worst]:,.0f} to {now[worst]:,.0f}{' ' * (unit != '%')}{unit}"
        # One GPU that does less may be the one that waits. One whose clock falls is the cause.
        alone = len(moved) == 1 < used.sum() and signal in ("sm_clock_mhz", "power_limit_w")
        verb = "rose" if least > 0 else "fell"
        yield f"{what} {verb} {levels} on {name}{others}", name if alone else None


def _medians(block: Floats) -> Floats:
    return pd.DataFrame(block).median().to_numpy()
