"""What stands out beyond single stalls."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ...core.wording import count, duration, gpu_hours, listing
from ..budget.account import Account
from . import from_logs, from_stacks, from_traces, hardware
from .blame import notable_culprits
from .finding import MOST_OF_A_KIND, Finding
from .memory import memory_growth
from .recurring import recurring

WITH_A_MOMENT = ("failure", "faults", "last_stacks", "memory_growth")


def findings(account: Account) -> list[Finding]:
    sources = from_traces, from_logs, from_stacks
    found = [finding for source in sources for finding in source.findings(account)]
    if not (account.seconds and len(account.grid.row_s)):
        return found
    found += recurring(account)
    found += _repeat_culprits(account, found)
    for kind in hardware.findings, _unused, memory_growth:
        found += kind(account)
    return found


def of_several_jobs(
    account: Account, own: list[tuple[list[str], float, list[Finding]]]
) -> list[Finding]:
    """`own` has the costliest jobs' findings, each with the jobs' names and when they began."""
    found = _repeat_culprits(account, [], in_gpu_hours=True)
    told = Counter(repeat_culprit=MOST_OF_A_KIND)
    for names, start_s, theirs in own:
        for finding in theirs:
            if told[finding.kind] < MOST_OF_A_KIND:
                told[finding.kind] += 1
                timed = bool(start_s) and finding.kind in WITH_A_MOMENT
                sentence = f"In {listing(names)}{', by its own clock' * timed}: {finding.sentence}"
                found.append(finding._replace(sentence=sentence))
    return found


def _repeat_culprits(
    account: Account, found: list[Finding], in_gpu_hours: bool = False
) -> list[Finding]:
    if any(finding.kind == "slow_worker" for finding in found):
        return []
    hours = account.boards.sum() / 3600 if in_gpu_hours else None
    repeated = [one for one in notable_culprits(account, found) if one.stalls > 1]
    return [
        Finding(
            "repeat_culprit",
            f"{name} held the others up {stalls:,} times, at a cost of "
            f"{gpu_hours(lost_s * hours) if hours else duration(lost_s)}.",
            device=name,
            number=stalls,
            seconds=lost_s,
            percent=100 * lost_s / account.ledger.duration_s,
        )
        for name, stalls, lost_s in repeated[:MOST_OF_A_KIND]
    ]


def _unused(account: Account) -> Iterator[Finding]:
    fleet = account.grid.fleet
    if len(columns := np.flatnonzero(account.ledger.unused & (account.stats.samples > 0))):
        sentence = f"{count(len(columns), 'GPU')} went unused: {fleet.listing(columns)}."
        name = fleet.names[columns[0]] if len(columns) == 1 else None
        percent = 100 * account.ledger.weight[columns].sum()
        yield Finding("unused", sentence, name, number=len(columns), percent=percent)
