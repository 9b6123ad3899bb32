"""The jobs of a run that has several, the costliest first."""

import numpy as np

from ...core.wording import dollars, duration
from ...model.budget.gpu_seconds import gpus
from ...model.window import Window
from ..colours import fill
from ..export import Payload
from .tables import figures, percents, table, text

MOST_JOBS = 5_000
"""As many as leave an export room for the cards of the costliest."""


def jobs(window: Window) -> Payload | None:
    if not window.has_several_jobs:
        return None
    listed, price = window.jobs[:MOST_JOBS], window.usd_per_gpu_hour
    lost_h = np.array([job.lost_gpu_hours for job in listed])
    digits = sum(int(lost_h[0] < most_h) for most_h in (100, 10, 0.1))
    priced = (
        [figures("Cost of that", lost_h * price, lambda usd: dollars(usd, lost_h[0] * price))]
        if price
        else []
    )
    columns = [
        text("Job", [job.name for job in listed]),
        figures("GPU-hours lost", lost_h, f"{{:,.{digits}f}}".format, digits),
        *priced,
        percents("Of its time", [job.lost_pct for job in listed]),
        text("Mostly to", [job.cause for job in listed]),
        text("Culprit", [job.culprit for job in listed]),
        text("User", [job.user for job in listed]),
        figures("GPUs", [job.gpus for job in listed], "{:,g}".format, 2),
        figures("Ran for", [job.end_s - job.start_s for job in listed], duration),
    ]
    buckets = [*window.seconds]
    gpu_s = np.array([[job.gpu_s.get(bucket, 0) for bucket in buckets] for job in listed])
    some = f"The {MOST_JOBS:,} costliest of " if len(window.jobs) > MOST_JOBS else ""
    return {
        "table": table(f"{some}{len(window.jobs):,} jobs, by what they lost", columns),
        "leads": lost_h.sum() >= window.lost_s * gpus(window) / 3600 / 2,
        "names": [job.name for job in listed],
        "fills": [fill(bucket) for bucket in buckets],
        "shares_pct": np.rint(100 * gpu_s / gpu_s.sum(axis=1, keepdims=True).clip(1e-12)).astype(
            "u1"
        ),
    }
