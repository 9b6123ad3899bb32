"""Ranks that are not equally fast: which kind of imbalance it is, and what its fix is worth."""

from collections.abc import Iterator

import numpy as np

from ...core.causes import COMPUTE, HOST_SIDE_STALL, NO_DATA, cause_of
from ...core.wording import count, duration, listing
from ..budget.account import Account
from ..stalls.traces.evidence import Activity
from .claims import Action, Unclaimed
from .finding import Finding

NAMED_RANKS = 3
ONE_RANK_SHARE = 2 / 3
"""Of the blame. A rank with more than this is the culprit, even if it is not slow in every step."""


def findings(account: Account) -> list[Finding]:
    """The most to gain first."""
    measured, window = account.measured, account.span_s
    if not measured or not (what_if := measured.what_if(*window)):
        return []
    names = [rank.device for rank in measured.ranks]

    def finding(kind: str, what: str, fix: str, ranks: list[str], gain_s: float) -> Finding:
        percent = 100 * gain_s / account.ledger.duration_s
        sentence = f"{what}. In a replay, {fix} saves {duration(gain_s)} ({percent:.0f}%)."
        device = ranks[0] if len(ranks) == 1 or kind == "slow_worker" else None
        return Finding(kind, sentence, device, None, len(ranks), gain_s, percent)

    found = []
    if workers := what_if.slow_workers:
        slow = [names[rank] for rank in workers.ranks]
        what = f"{listing(slow)} {'is' if len(slow) == 1 else 'are'} slow"
        if activity := measured.excess(slow[0], *window):
            what += f": {'it' if len(slow) == 1 else slow[0]} {_per_step(account, activity)}"
        fix = f"fixing {'it' if len(slow) == 1 else 'them'}"
        found.append(finding("slow_worker", what, fix, slow, workers.gain_s))
    if heavy := what_if.slow_stage:
        ranks = [names[rank] for rank in heavy.ranks]
        stage = heavy_stage(account)
        what = f"{stage[0].upper()}{stage[1:]} takes {heavy.extra:.0%} longer than the rest"
        found.append(finding("slow_stage", what, "balancing the stages", ranks, heavy.gain_s))
    late = measured.late_among_peers(*window)
    if what_if.uneven_s and len(late) > 1 and max(late) < ONE_RANK_SHARE * sum(late):
        what = "The work is uneven: the late rank changes, and no one rank is at fault"
        uneven = finding("uneven_work", what, "evening it out", [], what_if.uneven_s)
        found.append(uneven._replace(number=len(late)))
    return sorted(found, key=lambda one: -one.seconds)


def heavy_stage(account: Account) -> str:
    """Where a trace shows one: `the last pipeline stage of 4 (rank 6 and rank 7)`."""
    measured = account.measured
    what_if = measured.what_if(*account.span_s) if measured else None
    assert measured and what_if and what_if.slow_stage
    heavy, stages = what_if.slow_stage, what_if.replay.effort.stage.max() + 1
    place = {0: "first", stages - 1: "last"}.get(heavy.stage)
    stage = f"the {place} pipeline stage" if place else f"pipeline stage {heavy.stage + 1}"
    return f"{stage} of {stages} ({listing([measured.ranks[at].device for at in heavy.ranks])})"


def actions(left: Unclaimed) -> Iterator[Action]:
    """All the blamed waits are claimed here, where it is known what each fix would gain."""
    account = left.account
    assert account.measured
    by_kind = {finding.kind: finding for finding in left.findings}
    blamed = [name for name, _, _ in account.measured.culprits(*account.span_s)]
    shared = [by_kind[kind] for kind in _REMEDIES if kind in by_kind]
    what_if = account.measured.what_if(*account.span_s)
    if what_if and (workers := what_if.slow_workers):
        slow = [account.measured.ranks[rank].device for rank in workers.ranks]
        yield _fix(left, slow, workers.gain_s, by_kind["slow_worker"].sentence)
        blamed = [name for name in blamed if name not in slow]
    elif not shared:
        named, blamed = blamed[:NAMED_RANKS], blamed[NAMED_RANKS:]
        for name, gain_s in account.measured.saves_s(*account.span_s, named).items():
            yield _fix(left, [name], gain_s, "")
    rest_s, gains_s = _claim(left, blamed), sum(finding.seconds for finding in shared)
    for finding in shared:
        seconds = finding.seconds * min(1, rest_s / gains_s)
        yield Action(_REMEDIES[finding.kind], seconds, finding.sentence)


_REMEDIES = {
    "slow_stage": "Move layers off the heavy pipeline stage.",
    "uneven_work": "Give every rank the same work in each step: pack or balance the batches.",
}


def _fix(left: Unclaimed, ranks: list[str], gain_s: float, evidence: str) -> Action:
    account, who = left.account, listing(ranks)
    assert account.measured
    seconds = _claim(left, ranks)
    activity = account.measured.excess(ranks[0], *account.span_s)
    if activity:
        own_s = activity.extra_s * len(ranks) / len(account.measured.ranks)
        seconds += left.take(activity.name, own_s)
    if not evidence:
        waits = next(
            times for name, times, _ in account.measured.culprits(*account.span_s) if name == who
        )
        evidence = f"{who} held the others up {count(waits, 'time')}."
        evidence += f" It {_per_step(account, activity)}." if activity else ""
        if not np.isnan(gain_s):
            evidence += f" In a replay, fixing it alone saves {duration(gain_s)}."
    return Action(_remedy(who, activity), float(np.fmin(seconds, gain_s)), evidence)


def _remedy(who: str, activity: Activity | None) -> str:
    if activity is None or activity.name == NO_DATA:
        return f"Profile more steps, to see why {who} came late to these."
    if activity.name == COMPUTE:
        return f"Check the clocks and cooling of {who}, and its share of the work."
    if activity.name == HOST_SIDE_STALL:
        return f"Look at the host of {who}: label its code, and check what else runs there."
    remedy = cause_of(activity.name).remedy
    return f"On {who}, {remedy[0].lower()}{remedy[1:]}"


def _per_step(account: Account, activity: Activity) -> str:
    assert account.measured
    whole = account.offset_s is None
    return activity.phrase(min(rank.steps for rank in account.measured.ranks) * whole)


def _claim(left: Unclaimed, ranks: list[str]) -> float:
    """All that the others lost waiting for these ranks, whether or not it is listed as stalls."""
    assert left.account.measured
    before_s, wanted = dict(left.lost_s), set(ranks)
    theirs = np.array([name in wanted for name in left.stalls.culprit], bool)
    left.claim(theirs, held=True)
    left.open_s[theirs] = 0  # What is left of them is transfer, which is nobody's doing.
    for cause, seconds in left.account.measured.caused_s(ranks, *left.account.span_s).items():
        left.take(cause, max(seconds - (before_s.get(cause, 0) - left.lost_s.get(cause, 0)), 0))
    return sum(before_s.values()) - sum(left.lost_s.values())
