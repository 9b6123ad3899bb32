"""Laying a long table of samples out as a `Grid`."""

from collections.abc import Mapping

import numpy as np

from ...core.arrays import Floats, Ints, highest
from ...core.run import OCCUPANCY, SIGNAL_TITLES, Run
from ...core.wording import count
from .clock import Clock
from .fleet import Fleet
from .grid import Grid
from .lazy import Lazy
from .pace import paces
from .placement import Placement
from .rows import Rows, Some


def lay_out(rows: Rows, placed: Placement, gpus: int = 0) -> Grid:
    """`gpus` is how many the rows stand for, where a server has averaged each node's."""

    def signal(name: str) -> Floats:
        combine = "mean" if name in SIGNAL_TITLES else "max"
        return placed.place(rows.measurements[name], np.nan, combine)

    def label(name: str) -> tuple[Ints, list[str]]:
        codes, names = rows.labels[name]
        return placed.place(codes, -1, "max"), names

    def positions(wanted: Ints) -> Ints:
        own = placed.sample_rows(wanted)
        return np.where(own < 0, -1, rows.positions[own]) if isinstance(rows, Some) else own

    period_s, (first_s, last_s) = placed.period_s, placed.extents_s
    metric, signals, notes = _with_occupancy(Lazy(rows.measurements, signal))
    if placed.repeats:
        notes.append(
            f"{count(placed.repeats, 'row')} repeated a device and time, and each such sample "
            "counts once. If they are different GPUs, add a group column that tells them apart."
        )
    if (placed.extents_s[:, 1:] < placed.extents_s[:, :-1]).any():
        first_s = np.minimum.accumulate(first_s[::-1])[::-1].copy()
        last_s = np.maximum.accumulate(last_s)
    last_period_s = period_s and float(paces(first_s[~placed.spare], period_s)[-1])
    return Grid(
        fleet=placed.fleet,
        boards=_boards(signals, len(placed.fleet), gpus),
        clock=placed.clock,
        period_s=period_s,
        duration_s=last_period_s and round(float(last_s[-1]) + last_period_s, 9),
        row_s=first_s,
        row_end_s=last_s,
        cell_times=placed.cell_times,
        signals=signals,
        metric=metric,
        labels=Lazy(rows.labels, label),
        spare=placed.spare,
        sample_rows=positions,
        notes=tuple(notes),
    )


def _with_occupancy(signals: Mapping[str, Floats]) -> tuple[str, Mapping[str, Floats], list[str]]:
    """The best occupancy signal that covers the most devices. The others keep their own best."""
    names = [name for name in OCCUPANCY if name in signals]
    if len(names) == 1 or not np.isnan(signals[names[0]][0]).any():
        return names[0], signals, []
    lacks = {name: np.isnan(highest(signals[name], axis=0)) for name in names}
    metric = min(names, key=lambda name: lacks[name].sum())
    occupancy, lacking, notes = signals[metric], lacks[metric], []
    for name in names:
        if (borrows := lacking & ~lacks[name]).any():
            occupancy, lacking = np.where(borrows, signals[name], occupancy), lacking & ~borrows
            notes.append(
                f"{SIGNAL_TITLES[name]} stands in for {SIGNAL_TITLES[metric]} on "
                f"{count(int(borrows.sum()), 'device')} without it."
            )
    return metric, Lazy(signals, lambda name: occupancy if name == metric else signals[name]), notes


def _boards(signals: Mapping[str, Floats], columns: int, gpus: int) -> Floats:
    if gpus > columns:
        return np.full(columns, gpus / columns)
    if "board_share" not in signals:
        return np.ones(columns)
    return np.nan_to_num(highest(signals["board_share"], axis=0).astype(float), nan=1.0)


def empty_grid(run: Run) -> Grid:
    """With no samples, the window is the time that the run's other tables span."""
    tables = [(run.steps, "time"), (run.incidents, "time"), (run.stacks, "time")]
    timed = [(t[name], t) for t, name in (*tables, (run.stalls, "start")) if name in t and len(t)]
    timed = [(times, table) for times, table in timed if times.notna().any()]
    clock, duration_s = Clock(0.0), None
    if timed:
        clock = Clock(min(times.min() for times, _ in timed))
        ends_s = (
            clock.seconds(times, "A time") + np.nan_to_num(table.get("duration", 0.0))
            for times, table in timed
        )
        duration_s = max(float(np.nanmax(end_s)) for end_s in ends_s) or None
    return Grid(
        fleet=Fleet([], [], np.empty(0, int)),
        boards=np.empty(0),
        clock=clock,
        period_s=None,
        duration_s=duration_s,
        row_s=np.empty(0),
        row_end_s=np.empty(0),
        cell_times=None,
        signals={"gpu_util": np.empty((0, 0))},
        metric="gpu_util",
        labels={},
        spare=np.empty(0, bool),
        sample_rows=lambda rows: np.empty((0, 0), int),
    )
