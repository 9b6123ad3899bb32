"""Several jobs' capacities as one."""

from collections.abc import Sequence
from dataclasses import replace

from ...errors import TelemetryError
from ..budget.account import Account
from ..budget.costs import spent_usd
from ..budget.gpu_seconds import gpus
from ..budget.workload import Workload
from .capacity import Capacity, capacity, pct, per, total_mwh


def pooled(account: Account, jobs: Sequence[Account]) -> Capacity:
    """A share of FLOPs is known only where every job's is."""
    parts, whole_s = [*zip(jobs, _capacities(jobs), strict=True)], gpus(account) * account.base_s
    held = [
        (one, gpus(part) * part.ledger.duration_s * (one.occupied_pct or 0) / 100)
        for part, one in parts
    ]
    occupied_s = sum(held_s for _, held_s in held)

    def mean(name: str) -> float | None:
        values = [(getattr(one, name), held_s) for one, held_s in held if held_s]
        known = all(value is not None for value, _ in values)
        return per(sum(value * held_s for value, held_s in values), occupied_s) if known else None

    stepping = [one for _, one in parts if one.finished_steps is not None]
    finished = sum(one.finished_steps or 0 for one in stepping) if stepping else None
    accepted = sum(one.accepted_steps or 0 for one in stepping) if stepping else None
    kept_s = sum(gpus(p) * p.ledger.duration_s * (one.overall_pct or 0) / 100 for p, one in parts)
    tokens = sum((one.tokens_per_usd or 0) * (one.usd or 0) for one in stepping) or None
    spent, mfu_pct = spent_usd(account), mean("mfu_pct")
    return replace(
        (stepping or [parts[0][1]])[0],
        occupied_pct=pct(min(occupied_s, whole_s), whole_s),
        mfu_pct=mfu_pct,
        accepted_pct=pct(accepted, finished),
        overall_pct=None if mfu_pct is None else pct(kept_s, whole_s),
        stalled_pct=mean("stalled_pct"),
        training_mfu_pct=stepping[0].training_mfu_pct if len(stepping) == 1 else None,
        training_start_s=None,
        training_end_s=None,
        finished_steps=finished,
        accepted_steps=accepted,
        usd=spent,
        mwh=total_mwh(account),
        tokens_per_usd=per(tokens, spent),
        tokens_per_mwh=None,
    )


def _capacities(jobs: Sequence[Account]) -> list[Capacity]:
    """A workload may be one job's and not another's. It must fit one of those that have steps."""
    found, refusals = [], []
    for own in jobs:
        try:
            found.append(capacity(own))
        except TelemetryError as refusal:
            refusals += [refusal] * bool(own.progress)
            price = Workload(usd_per_gpu_hour=own.usd_per_gpu_hour)
            found.append(capacity(replace(own, settings=replace(own.settings, workload=price))))
    if refusals and len(refusals) == sum(bool(own.progress) for own in jobs):
        raise refusals[0]
    return found
