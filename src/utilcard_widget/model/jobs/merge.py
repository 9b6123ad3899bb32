"""The parts' figures as the whole's."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.causes import NO_JOB, UNUSED
from ..budget.code import Line
from ..grid.device_stats import DeviceStats
from .part import Parts, by_device


def merged_stats(parts: Parts, devices: int) -> DeviceStats:
    def merged(name: str, combine: np.ufunc) -> Floats:
        return by_device(parts, [getattr(p.own.stats, name) for p in parts], devices, combine)

    peak_gb = merged("peak_memory_gb", np.fmax)

    def peak_at_s(columns: Ints | list[int]) -> Floats:
        at_s, wanted = np.full(devices, np.nan), np.isin(np.arange(devices), columns)
        for part in parts:
            stats, theirs = part.own.stats, part.columns
            own = np.flatnonzero(wanted[theirs] & (stats.peak_memory_gb == peak_gb[theirs]))
            if len(own):
                at_s[theirs[own]] = np.fmin(at_s[theirs[own]], stats.peak_at_s(own) + part.offset_s)
        return at_s[columns]

    return DeviceStats(
        samples=merged("samples", np.add).astype(int),
        total_pct=merged("total_pct", np.add),
        fed_pct=merged("fed_pct", np.add),
        peak_pct=merged("peak_pct", np.fmax),
        peak_memory_gb=peak_gb,
        ceiling_gb=merged("ceiling_gb", np.fmax),
        peak_at_s=peak_at_s,
    )


def merged_mwh(parts: Parts) -> dict[str, float]:
    total = Counter[str]()
    for part in parts:
        if not part.own.mwh and part.own.stats.samples.any():
            return {}
        for bucket, mwh in part.own.mwh.items():
            total[NO_JOB if part.vacant and bucket == UNUSED else bucket] += np.nan_to_num(mwh)
    return {**total}


def merged_code(own: Iterable[tuple[list[Line], float]]) -> list[Line]:
    """Each part's lines, with its share of the GPUs."""
    seconds = defaultdict[tuple[str, str, str | None], float](float)
    for lines, share in own:
        for where, cause, device, own_s in lines:
            seconds[where, cause, device] += own_s * share
    return sorted((Line(*key, s) for key, s in seconds.items()), key=lambda line: -line.seconds)
