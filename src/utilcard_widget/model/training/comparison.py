"""One run against a reference: how much work a GPU-second buys, and where the difference went."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core.causes import COMPUTE, UNUSED
from ...core.wording import count, duration, share
from ...errors import TelemetryError
from ..budget.account import Account
from ..budget.gpu_seconds import discarded_s, job_size
from ..budget.workload import Workload, positive
from ..stalls.table import HANG_S

DISCARDED = "Discarded steps"
NOTABLE_GAP_PCT = 0.5
"""Sampling moves a stall's edges by about this much of a run."""
HIGHEST_THRESHOLD = 10
"""Above this, a threshold is a percentage that was meant as a share."""


@dataclass(frozen=True)
class Pace:
    """A run from its first step to its last."""

    steps: float
    """The accepted ones."""
    seconds: float
    gpus: float
    shares: dict[str, float]
    """Of the job's own GPU time, by cause."""

    @property
    def step_s(self) -> float:
        return self.seconds / self.steps if self.steps else np.nan


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """`ratio` and `passed` are None where throughput cannot be judged.

    Attributes:
        ratio: Accepted work per GPU-second from the first step to the last, over the reference's.
        gaps: One row per `cause`, the worst first. `run_pct` and `reference_pct` are the GPU time
            that each side spent on it for the same work, where the run's whole is 100. `gap_pct`
            is their difference and totals `100 × (1 − ratio)`. `run_s`, `reference_s` and `gap_s`
            are the same per accepted step of the run. Without steps, the percents are of each
            side's window and the seconds are missing.
    """

    ratio: float | None
    passed: bool | None
    threshold: float
    gaps: pd.DataFrame
    summary: str
    notes: tuple[str, ...]
    run: Pace | None
    reference: Pace | None


def judge(account: Account, reference: Account, threshold: float) -> Verdict:
    if (threshold := positive("threshold", threshold)) > HIGHEST_THRESHOLD:
        raise TelemetryError(f"threshold is {threshold:g}. Give a share, such as 0.95.")
    account, reference = account.stepping, reference.stepping
    sides = {"run": account, "reference": reference}
    for name, side in sides.items():
        if not side.seconds:
            raise TelemetryError(f"The {name} has no time to compare: it is empty or one snapshot.")
    simulated = [name for name, side in sides.items() if side.run.simulated]
    notes = [f"Simulated: the {' and the '.join(simulated)}."] if simulated else []
    notes += [
        f"In the {name}: {note}" for name, side in sides.items() for note in side.source_notes
    ]
    if several := [name for name, side in sides.items() if side.of_several_jobs]:
        notes.append(f"The {several[0]} has several jobs. Pick one with report.job(name) or --job.")
    ours, theirs = _pace(account), _pace(reference)
    if ours is None or theirs is None or not theirs.steps:
        gaps = _gaps(_shares(account.priced_s), _shares(reference.priced_s), 1.0, np.nan)
        lacking = "the reference has no" if ours else "the run has no" if theirs else "neither has"
        why = (
            f"the {several[0]} has several jobs"
            if several
            else f"{lacking} accepted steps in its window"
        )
        lost = [share(100 * s.lost_s / s.base_s, s.lost_s, 1) for s in (account, reference)]
        summary = (
            f"Cannot judge throughput: {why}. The run lost {lost[0]} of its GPU time, and the "
            f"reference {lost[1]}."
        )
        if len(losses := gaps[gaps["cause"] != COMPUTE]):
            summary += f" {_largest_gap(losses, ahead=losses['gap_pct'].sum() < 0)}"
        notes.append(
            "A busy GPU can still be slow. For a verdict, give both their steps or training logs "
            "(steps=, or --steps and --reference-steps)."
        )
        return Verdict(None, None, threshold, gaps, summary.strip(), tuple(notes), ours, theirs)

    work, basis = _work_per_step(account.workload or Workload(), reference.workload or Workload())
    ratio = work * (ours.steps / theirs.steps) * (theirs.seconds * theirs.gpus)
    ratio /= ours.seconds * ours.gpus
    passed = bool(round(ratio, 9) >= threshold)
    gaps = _gaps(ours.shares, theirs.shares, ratio, ours.step_s)
    notes.append(f"Each side is measured from its first step to its last. {basis}")
    if (account.listed.ongoing & (account.listed.duration_s >= HANG_S)).any():
        notes.append("The run ends in a long stall, perhaps a hang. That is after its last step.")
    if work != 1 or ours.gpus != theirs.gpus:
        notes.append("The reference's times are scaled to one of the run's steps on its GPUs.")
    if not (account.run.trace and reference.run.trace):
        notes.append(f"{COMPUTE} includes any loss that counters cannot see; a trace can split it.")
    sentences = [
        f"The run does {percent(ratio, threshold)} of the reference's work per GPU-second; "
        f"the pass mark is {threshold * 100:g}%.",
        _steps(ours, theirs, work),
        _largest_gap(gaps, ratio > 1),
    ]
    summary = " ".join(filter(None, sentences))
    return Verdict(ratio, passed, threshold, gaps, summary, tuple(notes), ours, theirs)


def percent(ratio: float, threshold: float) -> str:
    """With enough digits that a run which fails never reads as the threshold itself."""
    fails = round(ratio, 9) < threshold
    digits = next((n for n in range(7) if (round(100 * ratio, n) < 100 * threshold) == fails), 7)
    return f"{100 * ratio:.{digits}f}%"


def _pace(account: Account) -> Pace | None:
    if account.progress is None or not job_size(account):
        return None
    steps = account.progress.in_training()
    start_s, end_s = float(steps.time_s[0]), float(steps.time_s[-1])
    training = account.between(start_s, end_s)
    seconds = {name: s for name, s in training.seconds.items() if name != UNUSED}
    if wasted_s := discarded_s(training, steps):
        seconds[COMPUTE] -= wasted_s
        seconds[DISCARDED] = seconds.get(DISCARDED, 0) + wasted_s
    return Pace(float(steps.accepted[-1]), end_s - start_s, job_size(account), _shares(seconds))


def _shares(seconds: dict[str, float]) -> dict[str, float]:
    total_s = sum(seconds.values())
    return {bucket: amount / total_s for bucket, amount in seconds.items()} if total_s else {}


def _work_per_step(ours: Workload, theirs: Workload) -> tuple[float, str]:
    """The work in one of our steps over that in one of theirs, and what it rests on."""
    if ours.step_flops and theirs.step_flops:
        return ours.step_flops / theirs.step_flops, "Work is counted in model FLOPs."
    if ours.tokens_per_step and theirs.tokens_per_step:
        return ours.tokens_per_step / theirs.tokens_per_step, "Work is counted in tokens."
    return 1.0, "A step is taken to be the same work on both; if not, give each its Workload."


def _gaps(
    ours: dict[str, float], theirs: dict[str, float], ratio: float, step_s: float
) -> pd.DataFrame:
    causes = [*(ours | theirs)]
    run = np.array([ours.get(cause, 0.0) for cause in causes])
    reference = np.array([theirs.get(cause, 0.0) for cause in causes]) * ratio
    shares = {"run": run, "reference": reference, "gap": run - reference}
    table = {f"{name}_pct": 100 * each for name, each in shares.items()}
    table |= {f"{name}_s": step_s * each for name, each in shares.items()}
    gaps = pd.DataFrame({"cause": causes, **table})
    return gaps.sort_values("gap_pct", ascending=False, kind="stable", ignore_index=True)


def _steps(ours: Pace, theirs: Pace, work: float) -> str:
    if not ours.steps:
        return "None of its steps survive."
    times = f"{duration(ours.step_s)} against {duration(theirs.step_s)}"
    if work != 1 or ours.gpus != theirs.gpus:
        fleets = f"{count(round(ours.gpus), 'GPU')} against {round(theirs.gpus):,}"
        return f"An accepted step takes {times}, on {fleets}, for {work:.3g} times the work."
    slower = round(100 * (ours.step_s / theirs.step_s - 1))
    change = f": {slower}% slower" if slower > 0 else f": {-slower}% less time" if slower else ""
    return f"An accepted step takes {times}{change}."


def _largest_gap(gaps: pd.DataFrame, ahead: bool) -> str:
    """The cause that does most to put the run behind, or ahead."""
    row = gaps.iloc[-1 if ahead else 0]
    if abs(row["gap_pct"]) < NOTABLE_GAP_PCT:
        return ""
    if np.isnan(row["gap_s"]):
        change = f"{row['run_pct']:.1f}% of the time against {row['reference_pct']:.1f}%"
    else:
        change = f"{duration(abs(row['gap_s']))} {'less' if ahead else 'more'} per step"
    return f"The largest gap is {row['cause']}: {change}."
