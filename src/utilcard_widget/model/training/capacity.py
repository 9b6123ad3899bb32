"""Three nested budgets: the GPU time that holds a job, its FLOPs, and the FLOPs that are kept."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...core.wording import count
from ...errors import TelemetryError
from ..budget.account import Account
from ..budget.costs import spent_usd
from ..budget.gpu_seconds import gpus, job_size, occupation, share_in_use
from ..budget.gpu_specs import model_named, peak_tflops
from ..budget.workload import Workload

FULL_PCT = 100 + 1e-6
UNMETERED_SHARE = 0.01
"""With more of the job's time missing from the power samples, tokens per MWh would flatter it."""


@dataclass(frozen=True)
class Capacity:
    """What the window's GPU time bought. What the input cannot support is None.

    Attributes:
        occupied_pct: GPU-seconds that hold a job, of all GPU-seconds.
        mfu_pct: Model FLOPs of finished steps, of the peak FLOPs of the occupied GPU-seconds.
        accepted_pct: Steps that survive, of finished steps.
        overall_pct: FLOPs that survive, of the peak FLOPs of all GPU-seconds: the three's product.
        stalled_pct: The part of `100 - mfu_pct` that stalls explain.
        training_mfu_pct: MFU from `training_start_s` to `training_end_s`, the first and last
            step. Its window differs, so it is not a factor of `overall_pct`.
        usd: What every GPU in the log cost, as `mwh` is what they drew: GPUs only, no hosts.
        tokens_per_usd: Accepted tokens, like `tokens_per_mwh`.
        gpu: The row of the table of peaks, where `peak_tflops` came from it.
    """

    occupied_pct: float | None
    mfu_pct: float | None
    accepted_pct: float | None
    overall_pct: float | None
    stalled_pct: float | None
    training_mfu_pct: float | None
    training_start_s: float | None
    training_end_s: float | None
    finished_steps: float | None
    accepted_steps: float | None
    usd: float | None
    mwh: float | None
    tokens_per_usd: float | None
    tokens_per_mwh: float | None
    gpu: str | None
    peak_tflops: float | None


def capacity(account: Account) -> Capacity:
    """What the user states must hold up. What only the job's log stated is dropped if it fails."""
    if account.workload != (stated := account.settings.workload):
        with suppress(TelemetryError):
            return _capacity(account, account.workload or Workload())
    return _capacity(account, stated or Workload())


def lacking_for_mfu(account: Account) -> list[str]:
    """What is missing, for someone whose workload shows that they want the MFU."""
    workload = account.workload
    if not workload or not (workload.parameters or workload.tokens_per_step or workload.step_flops):
        return []
    needs = {
        "steps that finish inside this window": account.progress is None,
        "parameters and tokens_per_step, or flops_per_step": not workload.step_flops,
        "gpu or peak_tflops": not (workload.gpu or workload.peak_tflops or account.run.gpu),
    }
    return [what for what, lacking in needs.items() if lacking]


def _largest_job(account: Account) -> float:
    """Steps that name no job are shared by every GPU in use, so then those all count."""
    held, in_use = account.holdings, gpus(account) * share_in_use(account)
    if account.progress or not held.job.any():
        return in_use
    pairs = np.unique(np.column_stack([held.job, held.column]), axis=0)
    return float(np.bincount(pairs[:, 0], account.boards[pairs[:, 1]]).max())


def total_mwh(account: Account) -> float | None:
    return float(np.nansum([*account.mwh.values()])) if account.mwh else None


def _capacity(account: Account, workload: Workload) -> Capacity:
    window_s, in_use = account.duration_s, gpus(account) * share_in_use(account)
    steps, held, size = account.progress, occupation(account), job_size(account, workload)
    if workload.devices and workload.devices < round(_largest_job(account), 6):
        raise TelemetryError(
            f"Workload's devices is {workload.devices}, but {in_use:,g} GPUs work in this log. "
            "Give the whole job's size, or add a job column if they belong to several."
        )
    gpu, peak = _peak(workload, workload.gpu or account.run.gpu)
    # The logged GPUs did their share of each step, and no more.
    share = min(per(in_use, size) or 0.0, 1.0)
    step_gpu_s = per(workload.step_flops, peak and peak * 1e12)

    finished = accepted = start_s = end_s = training_pct = model_s = kept_s = tokens = None
    if steps:
        finished, accepted = float(steps.finished[-1]), float(steps.accepted[-1])
        training = steps.in_training()
        start_s, end_s = float(training.time_s[0]), float(training.time_s[-1])
        tokens = workload.tokens_per_step and workload.tokens_per_step * accepted * share
        if step_gpu_s and share:
            training_pct = pct(float(training.finished[-1]) * step_gpu_s, size * (end_s - start_s))
            model_s, kept_s = (n * step_gpu_s * share / gpus(account) for n in (finished, accepted))

    occupied_s = held.occupied_s if held else None
    mfu_pct, stalled_pct = pct(model_s, occupied_s), None
    if (highest_pct := max(training_pct or 0, mfu_pct or 0)) > FULL_PCT:
        if account.offset_s is None:
            raise _impossible(account, workload, highest_pct, training_pct or 0)
        # The whole run passed, so this window is just too narrow for how its steps were logged.
        mfu_pct = training_pct = kept_s = None
    if held and mfu_pct is not None:
        stalled_pct = max(min(100 * held.stalled_s / held.occupied_s, 100 - mfu_pct), 0.0)

    spent = spent_usd(account)
    mwh = total_mwh(account)
    metered = not held or held.unseen_s <= UNMETERED_SHARE * held.occupied_s
    return Capacity(
        occupied_pct=pct(occupied_s, window_s),
        mfu_pct=mfu_pct,
        accepted_pct=pct(accepted, finished),
        overall_pct=pct(kept_s, window_s),
        stalled_pct=stalled_pct,
        training_mfu_pct=training_pct,
        training_start_s=start_s,
        training_end_s=end_s,
        finished_steps=finished,
        accepted_steps=accepted,
        usd=spent,
        mwh=mwh,
        tokens_per_usd=per(tokens, spent),
        tokens_per_mwh=per(tokens, mwh) if metered else None,
        gpu=gpu,
        peak_tflops=peak,
    )


def _peak(workload: Workload, gpu: str | None) -> tuple[str | None, float | None]:
    """Looked up only if there are FLOPs to hold against it: a price needs no known GPU."""
    if workload.peak_tflops or not (gpu and workload.step_flops):
        return None, workload.peak_tflops
    return model_named(gpu), peak_tflops(gpu, workload.precision)


def per(amount: float | None, base: float | None) -> float | None:
    return amount / base if amount is not None and base else None


def pct(part: float | None, whole: float | None) -> float | None:
    return per(part and 100 * part, whole)


def _impossible(
    account: Account, workload: Workload, mfu_pct: float, training_pct: float
) -> TelemetryError:
    claim = f"MFU comes to {mfu_pct:,.0f}%, and over 100% is impossible."
    if training_pct <= FULL_PCT:
        return TelemetryError(
            f"{claim} Steps finish while the GPUs hold no job or send no data. Most likely the "
            "steps' clock or time zone is not the samples', or they belong to another run."
        )
    size = count(round(job_size(account)), "GPU")
    suspects = {
        "peak_tflops is in PFLOP/s": workload.peak_tflops and workload.peak_tflops < 10,
        f"the job ran on more than the log's {size} (give devices=)": not workload.devices,
        "tokens_per_step or flops_per_step covers several steps, or `step` counts micro-batches": 1,
        "parameters is too large (count only the active experts)": not workload.flops_per_step,
        f"the peak is higher (a faster gpu, or a precision below {workload.precision})": 1,
    }
    likeliest, *others = (cause for cause, possible in suspects.items() if possible)
    return TelemetryError(
        f"{claim} It rests on {workload.step_flops:.3g} FLOPs a step on {size}. "
        f"Most likely {likeliest}. Otherwise {'; or '.join(others)}."
    )
