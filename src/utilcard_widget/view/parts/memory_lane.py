"""The memory lane: each group's highest device, against the ceiling."""

import math

import numpy as np

from ...core.arrays import Floats, highest, known
from ...core.wording import count
from ...model.window import Window
from ..downsample import Columns, extremes
from ..export import Payload
from ..viewport import Viewport
from .rows import noun

MOST_LINES = 4
"""Past this many groups, the fullest three are drawn over a band of all devices."""


def memory(window: Window, viewport: Viewport, columns: Columns) -> Payload | None:
    fleet, stats = window.grid.fleet, window.stats
    if window.fullest is None or window.period_s is None:  # A snapshot has no line to draw.
        return None
    bounds = np.append(fleet.group_starts, len(fleet))
    bounds = bounds[fleet.group_of[viewport.first_row] : fleet.group_of[viewport.last_row] + 2]
    shown = slice(bounds[0], bounds[-1])
    peaks_gb = np.fmax.reduceat(stats.peak_memory_gb[shown], bounds[:-1] - bounds[0])
    drawn = np.flatnonzero(~np.isnan(peaks_gb))
    if not len(drawn):
        return None
    banded = len(drawn) > MOST_LINES
    if banded:
        drawn = np.argsort(-peaks_gb, kind="stable")[: MOST_LINES - 1]
    matrix = columns.grid.signals["memory_gb"][columns.polls]

    def folded(devices: slice, *ends: np.ufunc) -> Floats:
        return extremes(matrix[:, devices], columns.size, *ends).astype("<f4")

    groups = [slice(bounds[group], bounds[group + 1]) for group in drawn]
    lanes = [folded(group, np.fmax)[0] for group in groups]
    lines = [{"gb": gb, **_peak(window, group)} for group, gb in zip(groups, lanes, strict=True)]
    band = None
    if banded:
        low_gb, high_gb = folded(shown, np.fmin, np.fmax)
        lanes.append(low_gb)
        label = f"range of {count(shown.stop - shown.start, noun(window))}"
        band = {"label": label, "low_gb": low_gb, "high_gb": high_gb}
    lowest_gb = float(np.fmin.reduce(lanes, axis=None, initial=highest(peaks_gb)))
    ticks = _ticks(lowest_gb, float(highest(peaks_gb)), known(highest(stats.ceiling_gb[shown])))
    each = f"highest {noun(window)}{' per group' if len(fleet.groups) > 1 else ''}"
    floor = f"axis starts at {ticks[0]['label']}"
    caption = " · ".join([each] * (len(fleet) > 1) + [floor] * bool(ticks[0]["gb"]))
    return {"caption": caption, "ticks": ticks, "lines": lines, "band": band}


def _peak(window: Window, devices: slice) -> Payload:
    fleet, stats = window.grid.fleet, window.stats
    device = devices.start + int(np.nanargmax(stats.peak_memory_gb[devices]))
    peak_gb, ceiling_gb = stats.peak_memory_gb[device], stats.ceiling_gb[device]
    name = f"{fleet.groups[fleet.group_of[device]]}: " if fleet.groups else ""
    share = "" if np.isnan(ceiling_gb) else f" · {peak_gb / ceiling_gb:.0%}"
    return {
        "label": f"{name}peak {peak_gb:.1f} GB{share}",
        "peak_s": stats.peak_at_s([device])[0] + (window.period_s or 0) / 2,
        "peak_gb": peak_gb,
    }


def _ticks(lowest_gb: float, peak_gb: float, ceiling_gb: float | None) -> list[Payload]:
    """From a round number below the lowest value, up to the ceiling if there is one."""
    top_gb = max(peak_gb, ceiling_gb or 0.0)
    step_gb = 10 if top_gb >= 40 else 1
    floor_gb = max(0, step_gb * (math.ceil(lowest_gb / step_gb) - 1))
    if top_gb != ceiling_gb:
        top_gb = step_gb * (math.floor(top_gb / step_gb) + 1)
    levels = {floor_gb, top_gb}
    if ceiling_gb is not None and ceiling_gb > floor_gb:
        levels.add(ceiling_gb)
    # Where use exceeds the ceiling, the top's label would collide with the ceiling's.
    unlabelled = top_gb if len(levels) > 2 else None
    return [
        {
            "gb": gb,
            "label": "" if gb == unlabelled else f"{round(gb, 1):g} GB",
            "ceiling": gb == ceiling_gb,
        }
        for gb in sorted(levels)
    ]
