"""What to do, ranked by the time it could recover. Each lost second backs one action at most."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from ...core.causes import (
    AFTER_THE_JOB,
    CHECKPOINT_WRITE,
    HOST_SIDE_STALL,
    UNUSED,
    as_subject,
    cause_of,
)
from ...core.wording import count, listing, share
from ..budget.account import Account
from ..budget.gpu_seconds import discarded_s
from ..budget.ledger import NEGLIGIBLE
from ..budget.listed import by_culprit
from ..budget.steps import Progress
from ..grid.grid import Grid
from ..stalls.table import HANG_S
from ..training.checkpoints import checkpoint_stalls
from . import from_logs, from_stacks, from_traces, hardware
from .blame import notable_culprits
from .claims import Action, Unclaimed
from .finding import Finding

WORTHWHILE_SHARE = 0.001
"""Of the window. Less than this is not worth anyone's afternoon."""
TRACE_SHARE = 0.01
"""A trace lasts a few steps, in which less is noise."""
THROTTLING_SHARE = 0.1
"""Throttling of unknown cost ranks as if it took this much. Any other such fault comes first."""
NAMED_CULPRITS = 3
HANG_TIMES = 2
"""A GPU that often idles, as a server does, hangs only if it idles this much longer than ever."""


def actions(
    account: Account, findings: Sequence[Finding], worst_jobs: Mapping[str, str]
) -> list[Action]:
    """`worst_jobs` has, among several, the job that lost the most to each cause."""
    steps, left = account.progress, Unclaimed(account, findings, account.lost)
    if account.seconds:
        left.discarded_s = discarded_s(account, steps)
    ranked: list[tuple[float, Action]] = []
    for rule in _RULES if account.seconds else _WITHOUT_SAMPLES:
        unknown_s = THROTTLING_SHARE * account.base_s if rule is hardware.actions else np.inf
        ranked += [(np.nan_to_num(one.saves_s, nan=unknown_s), one) for one in rule(left)]
    ranked += [(one.saves_s, one) for one in _causes(left, worst_jobs)]
    if steps and left.discarded_s:
        ranked.append((left.discarded_s, _discarded(steps, left.discarded_s, account.grid)))
    least_s = _least_s(account) if account.seconds else 0.0
    return [one for worth_s, one in sorted(ranked, key=lambda each: -each[0]) if worth_s >= least_s]


def _least_s(account: Account) -> float:
    return (TRACE_SHARE if account.measured else WORTHWHILE_SHARE) * account.base_s


def _hang(left: Unclaimed) -> Iterator[Action]:
    stalls = left.stalls
    stuck = stalls.ongoing & (stalls.origin == "detected") & (stalls.duration_s >= HANG_S)
    longest_s, idled_s = np.zeros((2, len(stalls.scopes)))
    idle = (stalls.cause == HOST_SIDE_STALL) & ~stalls.ongoing
    np.maximum.at(longest_s, stalls.scope[idle], stalls.duration_s[idle])
    np.add.at(idled_s, stalls.scope[idle], stalls.duration_s[idle])
    usual = (stalls.duration_s < HANG_TIMES * longest_s[stalls.scope]) | (
        3 * idled_s[stalls.scope] > stalls.start_s
    )
    stuck &= stalls.cause != AFTER_THE_JOB  # With no memory logged, that is the likelier.
    if claim := left.claim(stuck & ~(usual & (stalls.cause == HOST_SIDE_STALL))):
        culprit = stalls.culprit[claim.worst]
        yield Action(
            f"Check whether the job hangs{f' on {culprit}' if culprit else ''} or sits idle, "
            "and give it a timeout.",
            claim.seconds,
            f"{stalls.cause[claim.worst]}: {claim.tally}, still open when the log ends.",
        )


def _culprits(left: Unclaimed) -> Iterator[Action]:
    stalls = left.stalls
    notable = {one.culprit for one in notable_culprits(left.account, left.findings)}
    culprits = [
        one.culprit for one in by_culprit(stalls, left.account.fleet, left.open_s, left.open)
    ]
    for name in [name for name in culprits if name in notable][:NAMED_CULPRITS]:
        if claim := left.claim_for(name):
            detail = stalls.sentences(claim.worst) or ""
            yield Action(
                f"Look into {name}: its host, its log and its share of the work.",
                claim.seconds,
                f"{name} held up {claim.others}: {claim.tally}. {detail}".strip(),
            )


def _checkpoints(left: Unclaimed) -> Iterator[Action]:
    steps, stalls = left.account.progress, left.stalls
    if steps is None or not len(steps.checkpoint_s):
        return
    if claim := left.claim(checkpoint_stalls(left.account) & (stalls.cause == HOST_SIDE_STALL)):
        evidence = f"The GPUs stood idle at steps flagged as checkpoints: {claim.tally}."
        yield Action(cause_of(CHECKPOINT_WRITE).remedy, claim.seconds, evidence)


def _causes(left: Unclaimed, worst_jobs: Mapping[str, str]) -> Iterator[Action]:
    """What is left of each cause. Causes with one remedy share an action."""
    account, stalls = left.account, left.stalls
    by_remedy: dict[str, list[str]] = defaultdict(list)
    for cause, seconds in left.lost_s.items():
        if seconds > NEGLIGIBLE * account.base_s:
            by_remedy[cause_of(cause).remedy].append(cause)
    for remedy, causes in by_remedy.items():
        seconds = sum(left.lost_s[cause] for cause in causes)
        if seconds < _least_s(account):
            continue
        evidence = _took(account, causes, seconds)
        claim = left.claim(pd.Index(stalls.cause, dtype=object).isin(causes))
        if claim and claim.seconds < seconds / 2:
            evidence += ", mostly in gaps too short to list"
        elif claim:
            evidence += f": {claim.tally}"
        if causes[0] in worst_jobs:
            evidence += f". The most was lost in {worst_jobs[causes[0]]}"
        detail: str | None = cause_of(causes[0]).doubt
        if account.run.trace:
            detail = stalls.sentences(claim.worst) if claim else None
        elif claim and stalls.origin[claim.worst] == "declared":
            detail = None
        yield Action(remedy, seconds, f"{evidence}. {detail or ''}".strip())


def _took(account: Account, causes: list[str], seconds: float) -> str:
    """Each action is read alone, so it says why its share is less than the budget's."""
    if causes == [UNUSED] and account.ledger.unused.any():
        return f"Nothing ran on {account.fleet.listing(np.flatnonzero(account.ledger.unused))}"
    claimed_s = sum(account.seconds[cause] for cause in causes) - seconds
    own, claimed = (share(100 * s / account.base_s, s, 1) for s in (seconds, claimed_s))
    took = f"{listing([*map(as_subject, causes)])} took {own} of the time"
    if claimed_s < _least_s(account):
        return took
    return f"Besides the {claimed} that other advice covers, {took}"


def _discarded(progress: Progress, seconds: float, grid: Grid) -> Action:
    start_s, end_s, steps = progress.discarded()
    worst = steps.argmax()
    stretch = f"from {grid.moment(start_s[worst])} to {grid.moment(end_s[worst])}"
    where = stretch if len(steps) == 1 else f"in {len(steps):,} stretches, the largest {stretch}"
    evidence = f"{count(max(round(steps.sum()), 1), 'step')} finished {where}, but did not survive."
    if progress.rolls_back:
        return Action("Checkpoint more often, so that a restart loses less.", seconds, evidence)
    action = (
        "Look in the job's log at those steps for why they were rejected, such as a loss spike."
    )
    return Action(action, seconds, evidence)


_WITHOUT_SAMPLES = (from_logs.actions, from_stacks.actions, from_traces.actions)
_RULES = (*_WITHOUT_SAMPLES, _hang, hardware.actions, _culprits, _checkpoints)
"""The better the evidence, the earlier its claim."""
