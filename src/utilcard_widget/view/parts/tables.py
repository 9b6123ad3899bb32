"""Tables that the browser can sort and page without knowing what a cell means."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ...core.wording import duration, position, share
from ...model.budget.ledger import Bucket
from ...model.tables import culprit_table, device_table, table_of
from ...model.window import Window
from ..export import Payload

TRACE_COLUMNS = {
    "compute_s": "Compute",
    "comm_s": "Communication",
    "hidden_comm_s": "Hidden communication",
    "copy_s": "Copies",
    "gpu_idle_s": "Nothing running",
    "loader_s": "In the loader",
}
_SECONDS = np.array([f"{second:02}" for second in range(60)], object)


def figures(
    title: str, values: Any, word: Callable[[float], str], digits: int | None = None
) -> Payload:
    """A column of numbers. Each distinct one, at this many digits, is worded once."""
    values = np.asarray(values, float)
    codes, distinct = pd.factorize(values if digits is None else values.round(digits), sort=True)
    return _column(title, True, [word(value) for value in distinct.tolist()], codes)


def text(title: str, values: Any, sort: bool = True) -> Payload:
    """A column of text. Without `sort`, it sorts in the order given."""
    codes, distinct = pd.factorize(np.asarray(values, object), sort=sort)
    return _column(title, False, [str(value) for value in distinct.tolist()], codes)


def percents(title: str, values: Any) -> Payload:
    """Whole ones. What rounds to 0 or 100 stands just inside, to sort and be worded as a part."""
    values = np.asarray(values, float)
    partial = (values > 0) & (values.round(6) < 100)
    rounded = np.where(partial, values.round().clip(0.1, 99.9), values.round())
    return figures(title, rounded, lambda pct: share(pct, pct))


def gigabytes(title: str, values: Any) -> Payload:
    return figures(title, values, "{:.1f} GB".format, 1)


def counts(title: str, values: Any) -> Payload:
    return figures(title, values, "{:,.0f}".format)


def moments(title: str, values: Any, window: Window) -> Payload:
    """A card may word 24,000 of them, so where it can, each minute is worded once."""
    window_s = window.duration_s or 0.0
    if window_s < 60 or window.clock.is_dated(window_s):
        return figures(title, values, window.grid.moment)
    codes, distinct = pd.factorize(np.floor(np.asarray(values, float) + 0.5), sort=True)
    minute, second = np.divmod(distinct.astype(int), 60)
    at, minutes = pd.factorize(minute)
    opening = np.array([position(60 * one, window_s).removesuffix("00") for one in minutes], object)
    return _column(title, True, (opening[at] + _SECONDS[second]).tolist(), codes)


def table(title: str, columns: Iterable[Payload]) -> Payload:
    return {"title": title, "columns": [column for column in columns if column["labels"]]}


def tables(window: Window) -> list[Payload]:
    """All but the stalls, which the card holds anyway."""
    if window.empty:
        return []
    devices, culprits = device_table(window), culprit_table(window)
    budget = table_of(Bucket, window.shown_buckets)
    timed = [moments("Peak at", devices["peak_at_s"], window)] if window.duration_s else []
    shares = {one.seconds: window.share(one.seconds) for one in window.shown_buckets}
    traced = (name for name in TRACE_COLUMNS if name in devices)
    found = [
        table(
            "Devices",
            [
                text("Device", devices["device"], sort=False),
                text("Group", devices["group"], sort=False),
                counts("Samples", devices["samples"]),
                percents("Mean occupancy", devices["mean_occupancy_pct"]),
                gigabytes("Peak memory", devices["peak_memory_gb"]),
                *timed,
                *(figures(TRACE_COLUMNS[name], devices[name], duration) for name in traced),
            ],
        ),
        table(
            "Budget",
            [
                text("Bucket", budget["bucket"]),
                figures("Time", budget["seconds"], window.amount),
                figures("Share", budget["seconds"], shares.__getitem__),
            ],
        ),
        table(
            "Culprits",
            [
                text("Culprit", culprits["culprit"]),
                counts("Stalls", culprits["stalls"]),
                figures("Time lost", culprits["seconds"], window.amount),
                figures("A fix saves", culprits.get("saves_s", []), duration),
            ],
        ),
    ]
    return [each for each in found if each["columns"]]


def _column(title: str, numeric: bool, labels: list[str], codes: Any) -> Payload:
    return {"title": title, "numeric": numeric, "labels": labels, "codes": codes.astype("<i4")}
