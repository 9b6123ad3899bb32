"""When the step time rose for good."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, dot
from ..budget.account import Account
from ..stalls.logs.clocks import seconds_in
from ..stalls.logs.paces import Paces, paces

LEAST_RISE = 0.1
"""Healthy runs wander by a few percent, as GPUs warm up and data changes."""
FEWEST = 5
"""Logged intervals on either side, and at least `LEAST_SHARE` of them."""
LEAST_SHARE = 0.02
SETTLED_S = 30.0
"""The quick steps must last this long, or `LEAST_SHARE` of the time. A job may skip its first."""
RECURS_SHARE = 0.75
"""Of the rise. An earlier stretch that went this far up, and came down, makes it a cycle."""
STANDARD_ERRORS = 5.0
"""The best of many splits clears 3 by chance."""


class Slowdown(NamedTuple):
    at_s: float
    """On the clock of the paces."""
    step: float
    """The first that was slow."""
    before_s: float
    after_s: float
    lost_s: float
    gradual: bool
    """A steady climb fits better than a jump. Then it began at `step`, and ended at `after_s`."""


def window_paces(account: Account) -> Paces | None:
    """Of the one job whose steps are drawn in the window."""
    steps = account.run.steps
    if len(steps) < 2 or "time" not in steps or ("job" in steps and steps["job"].nunique() > 1):
        return None
    whole = paces(seconds_in(steps, "time", account.grid), steps)
    inside = whole[(whole.end_s > 0) & (whole.start_s < (account.duration_s or 0))]
    return inside if len(inside) else None


def unplaced_paces(account: Account) -> Paces | None:
    """Of steps that could not be placed, on the clock that most of them share."""
    steps = account.run.steps
    if "time" in steps or "elapsed_s" not in steps or account.offset_s is not None:
        return None
    steps = steps[steps["clock"] == steps["clock"].value_counts().idxmax()]
    return paces(steps["elapsed_s"].to_numpy(float), steps)


def slowdown(logged: Paces) -> Slowdown | None:
    """Where the count begins afresh another run may have begun, and only the longest is judged."""
    runs = np.cumsum((logged.steps == 0) & (logged.step <= logged.step[:1]))
    own = logged[logged.steady & (runs == np.bincount(runs, logged.length_s, 1).argmax())]
    step_s, weight, fewest = own.step_s, own.steps, max(FEWEST, int(LEAST_SHARE * len(own)))
    if len(own) < 2 * fewest or not step_s.min() >= 0:
        return None
    # The split that leaves the least squared error, among those at which the step time rises.
    steps, seconds = np.cumsum(weight), np.cumsum(weight * step_s)
    splits = np.arange(fewest, len(own) - fewest + 1)
    before, after = steps[splits - 1], steps[-1] - steps[splits - 1]
    rise_s = (seconds[-1] - seconds[splits - 1]) / after - seconds[splits - 1] / before
    best = (rise_s * np.sqrt(before * after)).argmax()
    at = int(splits[best])
    if seconds[at - 1] < min(SETTLED_S, LEAST_SHARE * seconds[-1]) or _recurs(step_s, at):
        return None

    def level_s(rows: slice) -> float:
        """A rounded clock's errors cancel in a mean, and slow outliers do not move a median."""
        if logged.rounding_s:
            return float(np.average(step_s[rows], weights=weight[rows]))
        return float(np.median(step_s[rows]))

    before_s, after_s = level_s(slice(at)), level_s(slice(at, None))
    jump_s = np.where(np.arange(len(own)) < at, before_s, after_s)
    error_s = np.sqrt(
        np.average((step_s - jump_s) ** 2, weights=weight) * (1 / at + 1 / (len(own) - at))
    )
    last_s = level_s(slice(-max(FEWEST, (len(own) - at) // 10), None))
    # Where steps come in two lengths, a median jumps between them by chance and a mean does not.
    least_s = max(LEAST_RISE * before_s, STANDARD_ERRORS * error_s)
    rose = min(after_s - before_s, rise_s[best]) >= least_s
    if not (rose and before_s > 0 and last_s >= (before_s + after_s) / 2):
        return None
    line_s = np.polyval(np.polyfit(steps, step_s, 1, w=np.sqrt(weight)), steps)
    if gradual := _misfit(step_s, line_s) < 0.7 * _misfit(step_s, jump_s):
        at, before_s, after_s = 0, level_s(slice(max(FEWEST, len(own) // 20))), last_s
    lost_s = dot(weight[at:], (line_s if gradual else jump_s)[at:] - before_s)
    first = own.step[at] - weight[at] + 1
    return Slowdown(own.start_s[at], first, before_s, after_s, lost_s, gradual)


def _recurs(step_s: Floats, at: int) -> bool:
    """Whether an earlier stretch was as long and as slow, as each epoch's end may be."""
    rows, totals_s = len(step_s) - at, np.append(0, np.cumsum(step_s[:at]))
    earlier_s = (totals_s[rows:] - totals_s[:-rows]) / rows
    before_s, after_s = step_s[:at].mean(), step_s[at:].mean()
    return bool((earlier_s >= before_s + RECURS_SHARE * (after_s - before_s)).any())


def _misfit(step_s: Floats, fitted_s: Floats) -> float:
    return float(np.abs(step_s - fitted_s).mean())
