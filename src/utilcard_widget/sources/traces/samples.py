"""A trace as the tables that every source yields."""

import numpy as np
import pandas as pd

from ...core.arrays import Floats
from .process import Gpu

BINS = 2000
"""About two to a pixel of the strip. Stalls and the budget use exact times, not bins."""
GB = 1 << 30


def sample_table(gpus: list[Gpu], window_s: float) -> pd.DataFrame:
    """Even bins that tile the window. A rank has those that its span reaches into."""
    edges_s = np.linspace(0, window_s, BINS + 1)
    parts = [_bins(gpu, edges_s) for gpu in gpus]
    sizes = [len(part["time"]) for part in parts]
    columns = {
        name: np.concatenate([part.get(name, np.full(len(part["time"]), np.nan)) for part in parts])
        for name in max(parts, key=len)
    }
    device = pd.Categorical([gpu.rank.device for gpu in gpus]).repeat(sizes)
    return pd.DataFrame({"time": columns["time"], "device": device, **columns}, copy=False)


def step_table(gpus: list[Gpu], window_s: float) -> pd.DataFrame:
    """One row per step: when its GPU work began on the first rank, and ended on the last.

    The first opens with the window, and a lone one is all of it.
    """
    rows = np.concatenate([gpu.steps for gpu in gpus])
    if not len(rows):
        return pd.DataFrame()
    numbers, step = np.unique(rows[:, 0].astype(np.int64), return_inverse=True)
    first_s, last_s = np.full(len(numbers), np.inf), np.full(len(numbers), -np.inf)
    np.minimum.at(first_s, step, rows[:, 1])
    np.maximum.at(last_s, step, rows[:, 2])
    first_s[0], last_s[0] = 0, last_s[0] if len(numbers) > 1 else window_s
    return pd.DataFrame({"time": last_s, "step": numbers, "start": first_s})


def _bins(gpu: Gpu, edges_s: Floats) -> dict[str, Floats]:
    inside_s = edges_s.clip(*gpu.rank.span_s)
    width_s = np.diff(inside_s)
    kept = width_s > 0
    kept[min(int(np.searchsorted(edges_s, inside_s[0], side="right")), BINS) - 1] = True
    compute_s = np.diff(gpu.rank.compute.seconds_before(inside_s))
    share = (100 * compute_s / np.where(width_s > 0, width_s, 1)).clip(0, 100)
    columns = {"time": edges_s[:-1], "compute_share": share}
    if len(gpu.memory):
        time_s, reserved, allocated = gpu.memory[np.argsort(gpu.memory[:, 0], kind="stable")].T
        columns["memory_gb"] = _highest(time_s, reserved / GB, edges_s)
        columns["allocated_gb"] = _highest(time_s, allocated / GB, edges_s)
        if gpu.model.total_bytes:
            columns["memory_total_gb"] = np.full(BINS, gpu.model.total_bytes / GB)
    return {name: values[kept] for name, values in columns.items()}


def _highest(time_s: Floats, level: Floats, edges_s: Floats) -> Floats:
    """The highest level in each bin. A level holds until the next; before the first, none does."""
    highest = np.append(np.nan, level)[np.searchsorted(time_s, edges_s[:-1], side="right")]
    inside = (time_s >= 0) & (time_s < edges_s[-1])
    np.fmax.at(highest, np.searchsorted(edges_s, time_s[inside], side="right") - 1, level[inside])
    return highest
