"""The report in a few sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...core.causes import NO_DATA
from ...core.run import SIGNAL_TITLES
from ...core.wording import duration, gpu_hours, share
from ..budget.account import Account
from ..budget.gpu_seconds import gpus
from .finding import Finding


def summary(account: Account, verdict: str, findings: Sequence[Finding]) -> str:
    simulated = "This run is simulated." * account.run.simulated
    points = [] if account.empty else [*_time(account), *_levels(account)]
    remarks = [finding.sentence for finding in findings if finding.sentence != verdict]
    return " ".join(filter(None, [simulated, verdict, *points, *remarks]))


def left_out(account: Account) -> str:
    """What the shares are of, where that is not the whole window."""
    if account.base_s == account.ledger.duration_s:
        return ""
    held, unheld = (gpu_hours(s * gpus(account) / 3600) for s in (account.base_s, account.unheld_s))
    return f"Shares and costs are of {held}, and leave out {unheld} with no job and no data."


def _time(account: Account) -> Iterator[str]:
    if not account.duration_s:
        return
    yield f"The window is {duration(account.duration_s)} long."
    yield left_out(account)
    for name, seconds, percent in account.shown_buckets:
        if name == NO_DATA and percent:
            yield f"There is no data for {account.share(seconds)} of it."


def _levels(account: Account) -> Iterator[str]:
    mean_pct, outside_pct = account.mean_occupancy_pct, account.working_pct
    if mean_pct is not None:
        level = f"{SIGNAL_TITLES[account.grid.metric]} averaged {share(mean_pct, mean_pct)}"
        # A trace lists only its largest stalls, so there is no "between" them.
        if outside_pct is not None and len(account.listed) and not account.run.trace:
            where = " on the GPUs in use" if account.ledger.unused.any() else ""
            level += f", and {share(outside_pct, outside_pct)} between stalls{where}"
        yield level + "."
    if (fullest := account.fullest) is not None:
        name = account.grid.fleet.names[fullest]
        peak = f"Memory peaked at {account.peak_memory_gb:.1f} GB on {name}"
        if account.duration_s:
            peak += f" at {account.grid.moment(account.stats.peak_at_s([fullest])[0])}"
        if account.headroom_gb is not None and account.headroom_gb >= 0:
            peak += f", with {account.headroom_gb:.1f} GB to spare"
        yield peak + "."
