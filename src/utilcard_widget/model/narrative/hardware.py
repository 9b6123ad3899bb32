"""GPUs that are throttled, and what to do about those and the slow ones."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Ints, highest, ratio
from ...core.blocks import in_blocks
from ...core.run import THROTTLE_FLAG
from ...core.wording import share
from ..budget.account import Account
from .claims import Action, Unclaimed
from .finding import Finding, the_rest, worst
from .low_clocks import HARDWARE_SLOWDOWN, HEAT, HOT, PINNED, POWER_BRAKE, TROUBLE, slow_gpus

THROTTLE_REASONS = {
    HEAT: "for heat",
    POWER_BRAKE: "by the power brake",
    HARDWARE_SLOWDOWN: "by a hardware slowdown",
    THROTTLE_FLAG: "",
}
THROTTLED_SHARE = 0.01
OFTEN_PCT = 25
"""A GPU that is throttled this often needs seeing to, even with no peers to size the cost by."""
SYMPTOMS = {"throttled": "throttled", "slow": "ran at a low clock"}
REMEDIES = {
    PINNED: "Unpin the clock of {} (nvidia-smi --reset-gpu-clocks, then "
    "--reset-applications-clocks), or have it replaced.",
    HOT: "Check the cooling and power of {}, or replace it.",
    None: "Compare the clock and power limits of {} with its peers', or replace it.",
}


def findings(account: Account) -> Iterator[Finding]:
    """A GPU that is both throttled and slow has one finding, with what its low clock costs."""
    slow = {finding.device: finding for finding in slow_gpus(account)}
    for finding in _throttled(account):
        same = slow.pop(finding.device, None)
        yield finding._replace(seconds=same.seconds) if same else finding
    yield from slow.values()


def _throttled(account: Account) -> Iterator[Finding]:
    if "throttle" not in account.grid.signals:
        return
    masks = account.grid.signals["throttle"]
    suspects = np.flatnonzero(highest(masks, axis=0) >= min(THROTTLE_REASONS))

    def troubled(rows: slice) -> Ints:
        bits = np.fmax(masks[rows].take(suspects, axis=1), 0).astype(np.int64)
        return (bits & TROUBLE > 0).sum(axis=0)

    polls = np.sum(in_blocks(troubled, len(masks), len(suspects)), axis=0)
    often = ratio(polls, account.stats.samples[suspects])
    chosen = (often >= THROTTLED_SHARE) & (polls > 1)
    for place, at in enumerate(worst(often, chosen)):
        seen = np.bitwise_or.reduce(np.fmax(masks[:, suspects[at]], 0).astype(np.int64))
        reason = next(text for bits, text in THROTTLE_REASONS.items() if seen & bits)
        name, percent = account.grid.fleet.names[suspects[at]], min(100 * often[at], 100)
        how = f"throttled {reason}".strip()
        sentence = f"{name} was {how} in {share(percent, percent)} of its samples."
        sentence += the_rest(place, chosen)
        yield Finding("throttled", sentence, name, number=chosen.sum(), percent=percent)


def actions(left: Unclaimed) -> Iterator[Action]:
    """What a slow GPU costs lies inside Compute. Its being late is a part of the same fault."""
    ailing: dict[str, list[Finding]] = {}
    for finding in left.findings:
        if finding.device and finding.kind in SYMPTOMS:
            ailing.setdefault(finding.device, []).append(finding)
    for name, found in ailing.items():
        finding, saves_s = found[0], float(np.nansum([one.seconds for one in found]))
        evidence = finding.sentence
        if claim := left.claim_for(name):
            chain = f"{name} {SYMPTOMS[finding.kind]}, arrived late, and {claim.others} waited"
            saves_s, evidence = saves_s + claim.seconds, f"{chain}: {claim.tally}. {evidence}"
        unsized = not saves_s and finding.kind == "throttled" and finding.percent >= OFTEN_PCT
        remedy = REMEDIES[HOT if finding.kind == "throttled" else finding.cause].format(name)
        yield Action(remedy, np.nan if unsized else saves_s, evidence)
