"""The findings and advice that only stacks support."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...core import causes
from ...core.wording import count, duration
from ..budget.account import Account
from ..budget.code import OTHER_CODE, Charge, charges
from ..stalls.stacks.blame import WAITS, blame, commonest
from ..stalls.stacks.frames import Doing, Reading
from ..stalls.stacks.join import places_in
from ..stalls.stacks.places import Place, last_stacks, places, worded_places
from ..stalls.stacks.slots import UNSAMPLED, Slots, slots_of
from ..stalls.table import HANG_S
from .claims import Action, Unclaimed
from .finding import Finding

STUCK_S = 30.0
"""For this long at a window's end, standing still is worth showing, whether or not it hangs."""
NAMED_LINES = 3
AILMENTS = ("throttled", "slow")

_LOADER, _SAVE = causes.LOADER_STARVATION, causes.CHECKPOINT_WRITE
_FIXES = (
    (_LOADER, "in loader worker", "Speed up {}, which the loader's workers run, or add workers."),
    (_LOADER, "in _try_get_data", "Raise num_workers and prefetch_factor for the loader at {}."),
    (_LOADER, "_utils/fetch.py", "Move {} off the training process: set the loader's num_workers."),
    (_LOADER, "multiprocessing/", "Set persistent_workers=True for the loader at {}."),
    (_LOADER, "", "Feed the loader at {} faster: add workers, or preprocess the data beforehand."),
    (_SAVE, "in async_save", "Save less often at {}: even its copy to the host holds the GPUs up."),
    (_SAVE, "lightning/", "Save in the background at {}, with Lightning's AsyncCheckpointIO."),
    (_SAVE, "transformers/trainer.py", "Raise the Trainer's save_steps, or speed up {}."),
    (_SAVE, "", "Save in the background at {}, as torch.distributed.checkpoint.async_save does."),
    (causes.COMPILATION, "", "Keep the compile cache between runs, and shapes fixed at {}."),
    (
        causes.GARBAGE_COLLECTION,
        "",
        "Call gc.freeze() after start-up, and collect at the same steps on every rank: see {}.",
    ),
    (causes.EVALUATION, "", "Evaluate less often at {}, on less data, or on other GPUs."),
    (causes.IMPORTS, "", "Import less at {}, and keep the environment on a local disk."),
    (causes.DOWNLOADS, "", "Download what {} fetches before the job takes its GPUs."),
    (causes.LOGGING, "", "Log less often at {}, or from a background thread."),
    (causes.HOST_SYNC, "", "Keep the values at {} on the GPU, and fetch them once in many steps."),
)
"""For a cause, the first whose text is in the stack."""
_LAUNCHES = (
    "Give the GPU more work for each call: try a larger batch, torch.compile or CUDA graphs."
)
_PEERS = "The ranks wait for each other at {}: check the network, and any that were not recorded."
_OWN_LINE = "Speed up {}, or move it to a background thread."
_OTHER_LINES = "Cut the host's work at {} and the further lines in the table of code."


def findings(account: Account) -> Iterator[Finding]:
    """Each rank's last stack, where the window ends with the job standing still."""
    if not (slots := slots_of(account.run.stacks, account.grid)):
        return
    still_s, found = _last_stood(account, slots)
    if found and still_s >= STUCK_S:
        odd = len(found[0].lanes) == 1 and len(found) > 1 and len(found[1].lanes) > 1
        device = slots.names[found[0].lanes[0]] if odd else None
        stood = worded_places(slots, found)
        sentence = f"For the last {duration(still_s)}, the job stood still: {stood}."
        yield Finding("last_stacks", sentence, device, seconds=float(still_s))


def _last_stood(account: Account, slots: Slots) -> tuple[float, list[Place]]:
    """For how long, and where. With no samples to show a stall, some rank must be waiting."""
    if account.empty:
        last = last_stacks(slots.stack)
        if (slots.doing[last] >= Doing.BACKWARD).any():
            return _still_s(account, slots), places(slots, np.arange(len(last)), last)
    stalls = account.listed
    stuck = np.flatnonzero(stalls.ongoing & (stalls.duration_s >= STUCK_S))
    if len(stuck) and (blamed := blame(slots, account.grid, stalls, stuck[0])):
        return stalls.duration_s[stuck[0]], places_in(slots, blamed, ongoing=True)
    return 0.0, []


def _still_s(account: Account, slots: Slots) -> float:
    """Since the last step, and since most ranks last changed their stack."""
    moved = (slots.stack != np.array(last_stacks(slots.stack))) & (slots.stack != UNSAMPLED)
    still = np.where(moved.any(axis=0), moved[::-1].argmax(axis=0), len(moved))
    since_s = slots.middle_s[-1] + slots.slot_s / 2
    if len(steps := account.run.steps) and "time" in steps:
        stepped_s = account.grid.clock.seconds(steps["time"], "The steps' time")
        since_s -= stepped_s[stepped_s <= since_s].max(initial=0)
    return float(min(np.sort(still)[len(still) // 2] * slots.slot_s, since_s))


def actions(left: Unclaimed) -> Iterator[Action]:
    account = left.account
    if not (slots := slots_of(account.run.stacks, account.grid)):
        return
    yield from _hang(left)
    ailing = {finding.device for finding in left.findings if finding.kind in AILMENTS}
    by_fix: dict[tuple[str, str], list[Charge]] = defaultdict(list)
    for charge in charges(account, slots):
        slow_gpu = charge.device in ailing and charge.cause in WAITS  # Any call may wait for it.
        if not slow_gpu and (key := _topic(charge, slots.readings[charge.stack])):
            by_fix[key].append(charge)
    own = [key for key in by_fix if key[0] == _OWN_LINE]
    for key in sorted(own, key=lambda key: -_total_s(by_fix[key]))[NAMED_LINES:]:
        for charge in by_fix.pop(key):
            launches = charge.cause == causes.UNDERFED and key[1].endswith(" in forward")
            by_fix[_LAUNCHES if launches else _OTHER_LINES, ""].append(charge)
    for (fix, cause), wanted in sorted(by_fix.items(), key=lambda topic: -_total_s(topic[1])):
        if taken := [c._replace(seconds=s) for c in wanted if (s := _take(left, c)) > 0]:
            yield _action(left, slots, fix, cause, taken)


def _total_s(charges: list[Charge]) -> float:
    return sum(charge.seconds for charge in charges)


def _hang(left: Unclaimed) -> Iterator[Action]:
    stalls = left.stalls
    stuck = stalls.ongoing & (stalls.origin == "detected") & (stalls.duration_s >= HANG_S)
    if claim := left.claim(stuck & np.array([where is not None for where in stalls.where], bool)):
        culprit, where = stalls.culprit[claim.worst], stalls.where[claim.worst]
        yield Action(
            f"Check whether {culprit or 'the job'} hangs at {where}, and give the job a timeout.",
            claim.seconds,
            f"{claim.tally}, still open when the log ends. {stalls.sentences(claim.worst)}",
        )


def _topic(charge: Charge, reading: Reading) -> tuple[str, str] | None:
    """What the charges of one action share. None where a change to this line would not help."""
    on_the_host = reading.doing <= Doing.OWN_CODE
    if charge.cause == reading.cause:
        return "", charge.cause
    if charge.cause == OTHER_CODE or (
        charge.cause in WAITS and not (charge.device and on_the_host)
    ):
        return None
    if reading.doing >= Doing.SYNC:
        return (_PEERS, "") if charge.cause in (causes.HOST_SIDE_STALL, causes.UNDERFED) else None
    if charge.cause == causes.UNDERFED and not on_the_host:
        return _LAUNCHES, ""
    return _OWN_LINE, reading.where


def _take(left: Unclaimed, charge: Charge) -> float:
    if left.account.empty:
        return charge.seconds
    if charge.stall is None:
        return left.take(causes.UNDERFED, charge.seconds)
    seconds = min(charge.seconds, left.open_s[charge.stall])
    left.open_s[charge.stall] = round(left.open_s[charge.stall] - seconds, 9)
    return left.take(left.stalls.cause[charge.stall], seconds)


def _action(left: Unclaimed, slots: Slots, fix: str, cause: str, taken: list[Charge]) -> Action:
    lines = [(slots.readings[charge.stack].where, charge.seconds) for charge in taken]
    where, total_s = commonest(lines)[0], _total_s(taken)
    there = [charge for charge in taken if slots.readings[charge.stack].where == where]
    if not fix:
        stack = slots.stacks[commonest([(charge.stack, charge.seconds) for charge in there])[0]]
        fix = next(fix for its, sign, fix in _FIXES if its == cause and sign in stack)
    window_s = left.account.duration_s or 0.0
    cause = commonest([(charge.cause, charge.seconds) for charge in taken])[0]
    evidence = f"{cause} took {100 * total_s / window_s:.1f}% of the time at {where}"
    if others := len({line for line, _ in lines}) - 1:
        evidence += f" and {count(others, 'other line')}"
    if len(devices := {charge.device for charge in there}) == 1 and None not in devices:
        evidence += f", on {devices.pop()}"
    if rows := {charge.stall for charge in taken if charge.stall is not None}:
        worst = max(rows, key=left.stalls.duration_s.__getitem__)
        at = left.account.grid.moment(left.stalls.start_s[worst])
        longest = f"{duration(left.stalls.duration_s[worst])} at {at}"
        evidence += (
            f": {len(rows):,} stalls, the longest {longest}" if rows - {worst} else f": {longest}"
        )
    elif not left.account.empty:
        evidence += ", in gaps between kernels"
    return Action(fix.format(where), float(total_s), evidence + ".")
