"""The findings and advice that only logs support."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...core.causes import AFTER_THE_JOB, RESTART, START_UP
from ...core.faults import MACHINE, PROGRAM, XIDS, is_harmless, points_to, xid_code
from ...core.wording import count, duration, listing, position
from ..budget.account import Account
from ..stalls.logs.faults import Faults
from ..stalls.logs.places import name_of
from . import slowing
from .claims import Action, Unclaimed
from .failures import Failure, failures
from .finding import MOST_OF_A_KIND, Finding

ERRORS = {"xid": "Xid errors", "ecc": "ECC errors", "link": "link errors"}
KILLED = ("The job crashed on SIGKILL", "The job crashed: killed")
REMEDIES = {
    "oom": "Make the job fit in memory: lower the batch size or the loader's workers, recompute "
    "activations, or shard further.",
    "xid": "Find the kernel at fault: rerun with CUDA_LAUNCH_BLOCKING=1, or under "
    "compute-sanitizer.",
    "nccl_timeout": "Find the rank that the others waited for: set TORCH_NCCL_TRACE_BUFFER_SIZE, "
    "and read its dumps.",
    "crash": "Fix the crash: the job's log shows where it was.",
}


def findings(account: Account) -> Iterator[Finding]:
    if len(account.run.incidents):
        failed, others = failures(account)
        costliest = sorted(failed, key=lambda one: (not one.fatal, -_cost_s(account, one)))
        for place, one in enumerate(costliest[:MOST_OF_A_KIND], 1):
            sentence, seconds = _story(account, one), _cost_s(account, one)
            if place == MOST_OF_A_KIND < len(failed):
                sentence += f" The logs have {count(len(failed) - place, 'more failure')}."
            percent = 100 * seconds / (account.duration_s or np.nan)
            lost = one.lost_steps if one.fatal else np.nan
            yield Finding("failure", sentence, _blamed(account, one), None, lost, seconds, percent)
        yield from (finding for _, finding in _tallies(account, others))
    if len(account.run.steps) and not account.run.trace:
        yield from slowing.slowing(account)


def actions(left: Unclaimed) -> Iterator[Action]:
    if len(left.account.run.incidents):
        yield from _remedies(left)
    yield from slowing.actions(left)


def _remedies(left: Unclaimed) -> Iterator[Action]:
    account = left.account
    by_remedy: dict[str, list[tuple[float, Failure]]] = defaultdict(list)
    step_s = left.discarded_s / _discarded_steps(account) if left.discarded_s else 0.0
    failed, others = failures(account)
    for one in failed:
        claim = left.claim(np.isin(np.arange(len(left.stalls)), one.stalls))
        seconds = claim.seconds if claim else one.down_s * account.empty
        redone_s = min(one.lost_steps * step_s, left.discarded_s)  # With no fault, none is lost.
        left.discarded_s -= redone_s
        by_remedy[_remedy(one.faults, one.first)].append((seconds + redone_s, one))
    for remedy, each in by_remedy.items():
        again = f" That happened {len(each):,} times." * (len(each) > 1)
        story = _story(account, max(each, key=lambda pair: pair[0])[1])
        again += " More frequent checkpoints would lose less." * any(f.lost_steps for _, f in each)
        yield Action(remedy, sum(seconds for seconds, _ in each) or np.nan, story + again)
    for worst, finding in _tallies(account, others):
        if _is_grave(others, worst) and (remedy := _remedy(others, worst)) not in by_remedy:
            yield Action(remedy, np.nan, finding.sentence)


def _discarded_steps(account: Account) -> float:
    return max(round(account.progress.discarded()[2].sum()), 1) if account.progress else 1


def _cost_s(account: Account, one: Failure) -> float:
    return one.down_s if account.empty else float(account.listed.charged_s[one.stalls].sum())


def _blamed(account: Account, one: Failure) -> str | None:
    group, device = one.faults.place(one.first)
    return device if device in account.grid.fleet.names else name_of((group, device))


def _at(account: Account, time_s: float) -> str:
    """With no samples, the window opens at some line of the log, and a date says more."""
    if np.isnan(time_s):
        return ""
    if account.empty and isinstance(instant := account.grid.clock.instant(time_s), pd.Timestamp):
        return f"{instant:%Y-%m-%d %H:%M:%S %Z}".strip()
    return position(time_s, account.duration_s) if account.duration_s else ""


def _story(account: Account, one: Failure) -> str:
    faults, stalls, first = one.faults, account.listed, one.first
    story = faults.told(first, _at(account, faults.end_s[first]))
    alike = faults.kind == faults.kind[first]
    if (others := len(faults[alike].places()) - 1) > 0:
        story += (
            f" So did {count(others, 'other')}."
            if faults.kind[first] == "oom"
            else f" It struck {count(others, 'other GPU')} too."
        )
    elif (times := int(faults.count[alike].sum())) > 1:
        story += f" It logged {times:,} such errors."
    chain = [f"{one.late} arrived late"] * bool(one.late)
    waits = one.stalls[~np.isin(stalls.cause[one.stalls], [AFTER_THE_JOB, RESTART, START_UP])]
    if len(waits):
        worst = waits[stalls.duration_s[waits].argmax()]
        waiting = stalls.scopes[stalls.scope[worst]]
        if culprit := stalls.culprit[worst]:
            waiting = np.setdiff1d(waiting, account.grid.fleet.columns_named(culprit))
        whom = f" on {culprit}" if culprit and not one.late else ""
        lasted = duration(stalls.duration_s[waits].sum())
        chain.append(f"{count(len(waiting), 'GPU')} waited{whom} for {lasted}")
    later = set(faults.kind) - {faults.kind[first]}
    chain += ["NCCL timed out"] * ("nccl_timeout" in later)
    job = ["crashed"] * ("crash" in later)
    job += ["restarted"] * bool(np.isfinite(one.resumes_s) or RESTART in stalls.cause[one.stalls])
    job += [f"lost {count(one.lost_steps, 'step')}"] * bool(one.lost_steps)
    chain += [f"the job {listing(job)}"] * bool(job)
    if len(held := one.stalls[stalls.cause[one.stalls] == AFTER_THE_JOB]):
        chain.append(f"the GPUs stood idle for {duration(stalls.duration_s[held].sum())}")
    if len(chain) > 1:
        chain[-1] = f"and {chain[-1]}"
    return f"{story} Then {', '.join(chain)}." if chain else story


def _is_grave(faults: Faults, row: int) -> bool:
    """Whether it speaks against the machine, though this job went on."""
    said = faults.kind[row], faults.text[row]
    return points_to(*said) in MACHINE and not is_harmless(*said)


def _remedy(faults: Faults, row: int) -> str:
    kind, text = faults.kind[row], faults.text[row]
    name, blame = name_of(faults.place(row)) or "the node", points_to(kind, text)
    if blame in MACHINE:
        xid = XIDS.get(xid_code(text) or 0)
        first = f" First {xid.remedy}." if xid and xid.remedy and "job" not in xid.remedy else ""
        return f"Have {name} checked, and keep jobs off it until then.{first}"
    if kind == "xid" and blame != PROGRAM:
        return f"Watch {name}, and have it checked if the fault comes again."
    if text.startswith(KILLED):
        return "Find what killed the job. Most often its host ran out of memory: see dmesg -T."
    if "a node failed" in text:
        return "Find the node that failed in the scheduler's log, and keep jobs off it."
    return REMEDIES.get(kind, REMEDIES["crash"])


def _tallies(account: Account, faults: Faults) -> list[tuple[int, Finding]]:
    """What the job worked on through, a node at a time with its worst fault, the gravest first."""
    nodes: dict[str | None, list[int]] = defaultdict(list)
    for (group, device), rows in faults.places().items():
        nodes[group or device] += rows
    said = [*zip(faults.kind, faults.text, strict=True)]
    rank = {one: (is_harmless(*one), points_to(*one) not in MACHINE) for one in set(said)}
    tallies = []
    for name, rows in nodes.items():
        worst = min(rows, key=lambda row: (rank[said[row]], row))
        times, kinds = int(faults.count[rows].sum()), set(faults.kind[rows])
        sentence = faults.told(worst, _at(account, faults.end_s[worst]))
        if times > 1:
            what = ERRORS.get(kinds.pop(), "errors") if len(kinds) == 1 else "errors"
            sentence = f"{name or 'The system'} logged {times:,} {what}. {sentence}"
        if np.isnan(faults.end_s[worst]):
            sentence += " When is unknown: it may have been before this run."
        tallies.append((worst, Finding("faults", sentence, name, None, times)))
    return sorted(tallies, key=lambda one: (rank[said[one[0]]], -one[1].number))[:MOST_OF_A_KIND]
