"""One sentence: what was lost, to what, and who or which line is behind it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.causes import NO_DATA, UNDERFED, UNUSED, as_subject
from ...core.wording import count, dollars, duration, gpu_hours, listing
from ..budget.account import Account
from ..budget.code import OTHER_CODE, Line
from ..budget.costs import price, spent_usd
from ..budget.listed import blame_of
from ..grid.device_stats import FED_PCT
from .blame import NOTABLE_SHARE, notable_culprits
from .finding import Finding
from .hardware import SYMPTOMS
from .imbalance import heavy_stage

ALIKE = 0.8
"""Culprits that cost nearly as much as the worst are named with it."""
ALL_OF_IT = 0.95
"""A cause with this much of the loss needs no total beside it."""


class Waster(NamedTuple):
    """Of several jobs, the one that lost the most."""

    jobs: int
    name: str
    gpu_hours: float
    cause: str | None
    all_gpu_hours: float
    """What all the jobs lost. Where GPUs with no job lost more, that is the news."""


def verdict(
    account: Account, findings: Sequence[Finding], code: Sequence[Line], waster: Waster | None
) -> str:
    if account.empty:
        return _without_samples(account, findings, code)
    if not account.seconds:
        gpus = count(len(account.grid.fleet), "GPU")
        return f"This is one snapshot of {gpus}, so there is no time to budget."
    lost, lost_s, window_s = account.lost, account.lost_s, account.base_s
    slow = [
        one for one in findings if one.kind in SYMPTOMS and one.seconds >= NOTABLE_SHARE * window_s
    ]
    if not lost:
        return _nothing_lost(account, slow if not waster else [])
    bound = "At least " if account.run.coarse else ""  # A coarse step blurs short stalls away.
    priced = _price(account, lost_s, of_total=True)
    total = f"{bound}{account.share(lost_s)} of the GPU time was lost{priced}"
    if waster and waster.cause and 2 * waster.all_gpu_hours * 3600 >= lost_s * account.boards.sum():
        cost = _price(account, waster.gpu_hours * 3600 / account.boards.sum())
        return (
            f"{total}; of {waster.jobs:,} jobs, {waster.name} lost the most: "
            f"{gpu_hours(waster.gpu_hours)}{cost}, chiefly to {as_subject(waster.cause)}."
        )
    cause = max(lost, key=lost.__getitem__)
    cause_s, behind = lost[cause], _behind(account, findings, cause, slow)
    if code and code[0].seconds >= max(NOTABLE_SHARE * window_s, cause_s / 3):
        cause, behind = code[0].cause, f": {_line(account, code)}"
        cause_s = max(lost.get(cause, 0), sum(line.seconds for line in code if line.cause == cause))
    named = as_subject(cause)
    if cause_s >= ALL_OF_IT * lost_s:
        whole = f"{bound.lower()}{account.share(cause_s)} of the GPU time"
        return f"{named} took {whole}{_price(account, cause_s, of_total=True)}{behind}."
    return f"{total}; {named} took {account.share(cause_s)}{_price(account, cause_s)}{behind}."


def _nothing_lost(account: Account, slow: list[Finding]) -> str:
    if account.idle_s is None:
        return "There is no data in this window."
    spent = f" ({dollars(cost)} spent)" if (cost := spent_usd(account)) else ""
    if not account.settings.detect and not account.measured:
        return f"No stall was declared in this window, and detection is off{spent}."
    if "gpu_util" not in account.grid.signals and not account.measured:
        return f"No stall was found{spent}, but without utilisation, a starved GPU cannot be seen."
    seen = " that has data" * (NO_DATA in account.seconds)
    but = f", but {_slow(account, slow[0])}" if slow else ""
    return f"None of the GPU time{seen} was idle{spent}{but}."


def _behind(account: Account, findings: Sequence[Finding], cause: str, slow: list[Finding]) -> str:
    """Who is to blame, for this cause or for less."""
    stalls, culprits = account.listed, notable_culprits(account, findings)
    for finding in findings:  # A trace's come with the largest gain first.
        if finding.kind == "slow_worker":
            return f", and {finding.device} is slower than its peers"
        if finding.kind == "slow_stage":
            return f", and {heavy_stage(account)} has too much work"
        if finding.kind == "uneven_work":
            return ", and the work is uneven from rank to rank"
    logged = [one for one in findings if one.kind in ("failure", "slowdown")]
    rivals_s = [NOTABLE_SHARE * account.base_s, *(one.seconds for one in slow)]
    rivals_s += [one.seconds for one in culprits]
    for finding in sorted(logged, key=lambda one: -np.nan_to_num(one.seconds))[:1]:
        if finding.kind == "failure":
            what = "a fault held the job up" if np.isnan(finding.number) else "the job failed"
            return f", and {what}{f' on {finding.device}' if finding.device else ''}"
        if finding.seconds >= max(rivals_s):
            return f", and steps took {finding.percent:.0f}% longer from step {finding.number:,.0f}"
    if slow and not (culprits and culprits[0].seconds > slow[0].seconds):
        return f", and {_slow(account, slow[0])}"
    if culprits:
        worst = [one for one in culprits[:3] if one.seconds >= ALIKE * culprits[0].seconds]
        names = listing([one.culprit for one in worst])
        blame = sum(blame_of(one.culprit, stalls, account.fleet) for one in worst)
        held_s = (stalls.charged_s * blame)[stalls.cause == cause].sum()
        if held_s >= ALL_OF_IT * account.seconds[cause]:
            return f": the others waited for {names}"
        return f", and waiting for {names} took {account.share(sum(o.seconds for o in worst))}"
    if cause == UNUSED and account.ledger.unused.any():
        return (
            f": nothing ran on {account.grid.fleet.listing(np.flatnonzero(account.ledger.unused))}"
        )
    if cause == UNDERFED and "gpu_util" in account.grid.signals:
        sums, counts = (
            each[~account.ledger.unused].sum() for each in account.outside_sums["gpu_util"]
        )
        if counts and sums / counts < FED_PCT - 1:  # Above it, the loss is in lone dips.
            return f": utilisation averaged {sums / counts:.0f}% at work"
    return ""


def _slow(account: Account, finding: Finding) -> str:
    return f"the low clock of {finding.device} costs about {account.share(finding.seconds)}"


def _line(account: Account, code: Sequence[Line]) -> str:
    line, stalls = code[0], account.listed
    mostly = (
        ""
        if line.seconds >= ALL_OF_IT * sum(o.seconds for o in code if o.cause == line.cause)
        else "most of all, "
    )
    rows = np.flatnonzero((stalls.where == line.where) & (stalls.culprit == line.device))
    if line.device is None or not len(rows):
        return f"{mostly}{line.device or 'the job'} ran {line.where}"
    waiting = len(stalls.scopes[stalls.scope[rows[0]]]) - len(
        account.grid.fleet.columns_named(line.device)
    )
    return f"{mostly}{count(waiting, 'GPU')} waited while {line.device} ran {line.where}"


def _without_samples(account: Account, findings: Sequence[Finding], code: Sequence[Line]) -> str:
    """With no GPU samples, time is known to be spent, but not to be lost."""
    spent_s = defaultdict[str, float](float)
    for line in code:
        spent_s[line.cause] += line.seconds * (line.cause != OTHER_CODE)
    cause, cause_s = max(spent_s.items(), key=lambda each: each[1], default=("", 0.0))
    if findings and not findings[0].seconds < cause_s:
        return findings[0].sentence
    if cause_s and account.duration_s:
        line = next(line for line in code if line.cause == cause)
        return (
            f"{line.cause} took {account.share(cause_s)} of {duration(account.duration_s)}: "
            f"{line.device or 'the job'} ran {line.where}."
        )
    if code and account.duration_s:
        return (
            f"The job spent {account.share(code[0].seconds)} of "
            f"{duration(account.duration_s)} at {code[0].where}."
        )
    if (steps := account.progress) and steps.finished[-1]:
        return (
            f"{count(round(steps.finished[-1]), 'step')} finished in "
            f"{duration(steps.time_s[-1] - steps.time_s[0])}; there are no GPU samples beside them."
        )
    return "There are no GPU samples."


def _price(account: Account, seconds: float, of_total: bool = False) -> str:
    if not (seconds and (priced := price(account, seconds))):
        return ""
    cost, total, per = priced
    return f" ({cost}{per}{f' of {total}{per}' * of_total})"
