"""The cascade and the costs, worded for js/src/parts/Capacity.tsx."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ...core.causes import COMPUTE, NO_DATA
from ...core.wording import count, dollars, duration, energy, magnitude, share
from ...model.budget.costs import costs
from ...model.budget.gpu_seconds import gpus, job_size, share_in_use
from ...model.budget.workload import Workload
from ...model.training.capacity import Capacity, lacking_for_mfu
from ...model.window import Window
from ..export import Payload
from .headline import Tile, as_tiles

MOST_COST_ROWS = 12
MOST_MARKS = 200
UNLOGGED_SHARE = 0.05
"""With this much of the window computing outside the logged steps, MFU is visibly low."""


def capacity_payload(window: Window) -> Payload | None:
    if not window.seconds or window.workload is None:
        return None
    cascade = _cascade(window.capacity)
    return {
        "scope": _scope(window, window.workload),
        "cascade": cascade,
        "tiles": as_tiles(_figures(window, bool(cascade))),
        "costs": _costs(window),
        "hint": _hint(window),
    }


def rolled_back(window: Window) -> list[tuple[float, float, str]]:
    """The largest stretches whose steps do not survive, to mark on the time axis."""
    if window.progress is None:
        return []
    verb = "rolled back" if window.progress.rolls_back else "rejected"
    start_s, end_s, steps = window.progress.discarded()
    return [
        (float(start_s[at]), float(end_s[at]), f"{count(max(round(steps[at]), 1), 'step')} {verb}")
        for at in sorted(steps.argsort()[-MOST_MARKS:])
    ]


def _scope(window: Window, workload: Workload) -> str:
    figures, size = window.capacity, round(job_size(window))
    fleet = (
        f"{gpus(window):,g} × {figures.gpu}" if figures.gpu else count(round(gpus(window)), "GPU")
    )
    peak = f"{figures.peak_tflops:,g} TFLOP/s" if figures.peak_tflops else None
    price = workload.usd_per_gpu_hour
    parts = [
        f"All {duration(window.ledger.duration_s)} on {fleet}",
        size > gpus(window) and f"their share of a job on {size:,}",
        peak and (f"dense {workload.precision} peak {peak}" if figures.gpu else f"peak {peak}"),
        workload.parameters and f"{magnitude(workload.parameters)} parameters",
        workload.tokens_per_step and f"{workload.tokens_per_step:,.0f} tokens a step",
        workload.flops_per_step and f"{workload.flops_per_step:.3g} FLOPs a step",
        price is not None and f"${price:,.{2 if round(price, 2) == price else 4}f} per GPU-hour",
    ]
    return " · ".join(part for part in parts if isinstance(part, str))


def _cascade(figures: Capacity) -> list[Payload]:
    """Each level as a share of peak capacity, with what it loses from the level above."""
    occupied, mfu, overall = figures.occupied_pct, figures.mfu_pct, figures.overall_pct
    if occupied is None or mfu is None or overall is None:
        return []
    model, stalled = occupied * mfu / 100, occupied * (figures.stalled_pct or 0) / 100

    def level(label: str, pct: float, detail: str, *losses: tuple[str, str, float]) -> Payload:
        shown = [
            {"label": f"{name} {lost:.1f}%", "kind": kind, "pct": lost}
            for name, kind, lost in losses
            if lost >= 0.05
        ]
        return {
            "label": label,
            "figure": share(pct, pct, 1) if pct < 100 else "100%",
            "pct": pct,
            "detail": detail,
            "losses": shown,
        }

    kept = f"× {figures.accepted_pct:.1f}% survive" if _discards(figures) else ""
    return [
        level("Peak capacity", 100, ""),
        level(
            "Occupied",
            occupied,
            f"× {share(occupied, occupied, 1)} holds a job",
            ("No job seen", "other", 100 - occupied),
        ),
        level(
            "Model FLOPs",
            model,
            f"× {mfu:.1f}% MFU",
            ("Not explained by stalls", "other", occupied - model - stalled),
            ("Stalls", "stalls", stalled),
        ),
        level("Accepted", overall, kept, ("Discarded", "discarded", model - overall)),
    ]


def _discards(figures: Capacity) -> bool:
    return figures.accepted_pct is not None and round(figures.accepted_pct, 1) < 100


def _figures(window: Window, cascaded: bool) -> Iterator[Tile]:
    figures = window.capacity
    if figures.training_mfu_pct is not None:
        start, end = (
            window.grid.moment(at or 0) for at in (figures.training_start_s, figures.training_end_s)
        )
        yield (
            "MFU, first to last step",
            f"{figures.training_mfu_pct:.1f}%",
            f"{start} to {end} only",
        )
    if not cascaded and figures.overall_pct is not None:
        yield "Accepted FLOPs", f"{figures.overall_pct:.1f}%", "of peak capacity"
    elif not cascaded and figures.accepted_pct is not None and _discards(figures):
        steps = count(round(figures.finished_steps or 0), "step")
        yield "Steps that survive", f"{figures.accepted_pct:.1f}%", f"of {steps}"
    if figures.tokens_per_usd is not None:
        yield "Tokens per dollar", magnitude(figures.tokens_per_usd), "accepted"
    elif figures.tokens_per_mwh is not None:
        yield "Tokens per kWh", magnitude(figures.tokens_per_mwh / 1000), "accepted"
    if figures.mwh is not None:
        gaps = ", where logged" if NO_DATA in window.seconds else ""
        yield "Energy", energy(figures.mwh), f"GPUs only{gaps}"


def _costs(window: Window) -> Payload | None:
    figures, table = window.capacity, costs(window).set_index("bucket")
    shown = [one.bucket for one in window.shown_buckets]
    table = table.assign(seconds=pd.Series(window.priced_s)).loc[shown]
    if figures.usd is None and figures.mwh is None:
        return None
    rows = [*table.iloc[:MOST_COST_ROWS].iterrows()]
    if len(rest := table.iloc[MOST_COST_ROWS:]):
        rows.append((f"{len(rest):,} more", rest.sum(min_count=1)))
    rows.append(("Total", table.sum(min_count=1)))
    columns: dict[str, Any] = {"Time": lambda row: window.amount(row["seconds"])}
    if figures.usd is not None:
        columns["Cost"] = lambda row: dollars(row["usd"], figures.usd or 0)
    if figures.mwh is not None:
        columns["GPU energy"] = lambda row: energy(row["mwh"], figures.mwh or 0)
    return {
        "caption": "Cost by cause",
        "head": ["Cause", *columns],
        "rows": [[name, *(worded(row) for worded in columns.values())] for name, row in rows],
    }


def _hint(window: Window) -> str | None:
    """What is missing, for someone whose workload shows that they want the MFU."""
    missing = lacking_for_mfu(window)
    if missing:
        return f"For MFU, give {'; and '.join(missing)}."
    if window.progress is None or window.capacity.mfu_pct is None:
        return None
    steps, window_s = window.progress, window.ledger.duration_s
    unlogged_s = window.seconds[COMPUTE] - steps.worked_s[-1] * share_in_use(window)
    if unlogged_s < UNLOGGED_SHARE * window_s:
        return None
    first, last = map(window.grid.moment, steps.time_s[[0, -1]])
    return f"Steps were logged only from {first} to {last}. Other work adds no model FLOPs."
