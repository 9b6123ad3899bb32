"""From a run to its window: one job's, or an assembly of several."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Ints
from ..core.intervals import Intervals
from ..core.run import SILENT_PERIODS, Run
from .assembly import Assembly
from .budget.account import Settings
from .grid.build import empty_grid
from .grid.rows import Rows, Some
from .jobs.merge_ledger import without_lent_time
from .jobs.owners import Place
from .jobs.part import Part
from .jobs.side_tables import NO_TABLES, shared_out
from .jobs.split import Cut, cuts, is_labelled
from .stalls.logs.places import tied
from .window import Window, build_window


def build(run: Run, settings: Settings) -> Window:
    if run.samples.empty:
        return build_window(run, settings, empty_grid(run), None)
    rows = Rows.of(run.samples)
    found, labelled = [*cuts(run, rows)], is_labelled(rows)
    first = found[0]
    sole = len(first.rows) == len(rows) and bool(first.job or not labelled)
    if sole and not (first.job and "job" in run.steps):  # Some steps may be another job's.
        return build_window(run, settings, first.grid, first.job)
    places = [_place(cut) for cut in found]
    run = replace(run, incidents=tied(run.incidents, run.samples, rows.devices[0]))
    shares, notes = shared_out(run, rows.times.clock, rows.devices[0], places)
    run = replace(run, notes=tuple(dict.fromkeys([*run.notes, *notes])))
    if sole:
        return build_window(
            replace(run, **(NO_TABLES | shares[0])), settings, first.grid, first.job
        )
    bare, parts = replace(run, notes=(), **NO_TABLES), list[Part[Window]]()
    for cut, place, share in zip(found, places, shares, strict=True):
        own = _own_window(replace(bare, **share), settings, cut, labelled)
        positions = cut.rows.positions if isinstance(cut.rows, Some) else np.arange(len(rows))
        vacant = labelled and not cut.job
        parts.append(Part(own, place.columns, place.start_s, vacant, len(parts), positions))
    return Assembly(run, settings, rows, without_lent_time(parts))


def _place(cut: Cut) -> Place:
    columns: Ints = np.arange(len(cut.grid.fleet))
    start_s = 0.0
    if isinstance(cut.rows, Some):
        columns, start_s = cut.rows.columns, cut.rows.offset_s
    row_s, period_s = cut.grid.row_s + start_s, cut.grid.period_s or 0.0
    before = np.flatnonzero(np.diff(row_s) > SILENT_PERIODS * period_s)
    away = Intervals(row_s[before] + period_s, row_s[before + 1])
    return Place(cut.job, columns, start_s, start_s + (cut.grid.duration_s or 0), cut.empty, away)


def _own_window(run: Run, settings: Settings, cut: Cut, labelled: bool) -> Window:
    if not cut.empty:
        return build_window(run, settings, cut.grid, cut.job, labelled)
    own = build_window(run, replace(settings, detect=False), cut.grid, None, labelled)
    return replace(own, ledger=replace(own.ledger, unused=np.ones(len(own.fleet), bool)))
