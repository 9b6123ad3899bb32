"""Memory that climbs towards the ceiling."""

from collections.abc import Iterator

import numpy as np

from ...core.wording import count, duration
from ..budget.account import Account
from ..budget.by_job import jobs_on_each
from .finding import Finding, worst

CLIMB_STEPS = 8
CLIMB_SHARE = 0.03
"""Of the peak. A caching allocator settles, and then creeps by less than this."""


def memory_growth(account: Account) -> Iterator[Finding]:
    grid, overall, window_s = account.grid.polls, account.stats, account.duration_s or 0.0
    if "memory_gb" not in grid.signals or len(grid.row_s) <= 2 * CLIMB_STEPS or account.measured:
        return  # Within a trace's few steps, memory rises with each forward pass.
    memory_gb, peak_gb = grid.signals["memory_gb"], overall.peak_memory_gb
    earlier_gb = np.fmin.reduce(memory_gb[len(memory_gb) // 3 :][:2], axis=0)
    columns = np.flatnonzero(peak_gb - earlier_gb > CLIMB_SHARE * peak_gb / 2)
    columns = columns[jobs_on_each(account)[columns] <= 1]  # The next job's batch is no leak.
    peak_at_s = overall.peak_at_s(columns)
    columns, peak_at_s = columns[peak_at_s > window_s / 2], peak_at_s[peak_at_s > window_s / 2]
    # The climb ends at the peak, as a crash may follow. Its first third is left to warm-up.
    peak_row = np.searchsorted(grid.row_s, peak_at_s, side="right") - 1
    rows = (np.linspace(1 / 3, 1, CLIMB_STEPS + 1)[:, None] * peak_row).round().astype(int)
    path_gb = np.fmax(memory_gb[rows, columns], memory_gb[rows - 1, columns])
    steps_gb, rise_gb = np.diff(path_gb, axis=0), path_gb[-1] - path_gb[0]
    chosen = ((steps_gb > rise_gb / 50).sum(axis=0) >= 0.75 * CLIMB_STEPS) & (
        (np.abs(steps_gb).max(axis=0) < rise_gb / 2) & (rise_gb > CLIMB_SHARE * peak_gb[columns])
    )
    chosen &= steps_gb[-2:].sum(axis=0) > rise_gb / CLIMB_STEPS  # It has not levelled off.
    for at in worst(path_gb[-1], chosen)[:1]:
        name, ceiling_gb = grid.fleet.names[columns[at]], overall.ceiling_gb[columns[at]]
        from_s, to_s = grid.row_s[rows[[0, -1], at]]
        full_s = (ceiling_gb - path_gb[-1, at]) / rise_gb[at] * (to_s - from_s)
        sentence = (
            f"Memory on {name} climbed steadily from {path_gb[0, at]:.1f} GB at "
            f"{grid.moment(from_s)} to {path_gb[-1, at]:.1f} GB at "
            f"{grid.moment(to_s)}"
        )
        if full_s > 0:
            sentence += f"; at that rate it reaches {ceiling_gb:.0f} GB {duration(full_s)} later"
        others = f" It climbed on {count(chosen.sum() - 1, 'other GPU')} too."
        sentence += "." + others * bool(chosen.sum() > 1)
        percent = 100 * path_gb[-1, at] / ceiling_gb
        yield Finding("memory_growth", sentence, name, None, chosen.sum(), full_s, percent)
