"""Joining a run's logs to its stalls."""

from dataclasses import replace

import numpy as np

from ....core.run import Run
from ....core.wording import count
from ...grid.grid import Grid
from ..table import Stalls
from .clocks import placed
from .faults import Faults, backed, faults_of
from .phases import named
from .places import tied, without_idle_gpus

AFTER_S = 60.0
"""A launcher tells of a crash this long after the GPUs, and their sampler, have stopped."""


def join_log(run: Run, grid: Grid, stalls: Stalls) -> tuple[Run, Stalls]:
    """The run with any further notes, and the stalls with what the logs add to them."""
    if not (len(run.steps) or len(run.incidents) or "origin" in run.stalls.columns):
        return run, stalls
    run, notes = placed(run, grid, stalls)
    if "origin" in run.stalls and len(stalls):
        logged = run.stalls[run.stalls["origin"] == "logged"]
        stalls = named(logged, grid, stalls) if len(logged) else stalls
    if len(run.incidents):
        if len(grid.fleet):
            incidents = tied(run.incidents, run.samples, grid.fleet)
            run = replace(run, incidents=without_idle_gpus(incidents, grid))
        faults = faults_of(run.incidents, grid)
        stalls = backed(faults, grid, stalls)
        notes += _notes(faults, grid)
    return replace(run, notes=tuple(dict.fromkeys([*run.notes, *notes]))), stalls


def _notes(faults: Faults, grid: Grid) -> list[str]:
    notes = []
    if outside := int(
        ((faults.end_s < 0) | (faults.end_s > (grid.duration_s or 0) + AFTER_S)).sum()
    ):
        notes.append(f"Outside the window, and so not shown: {count(outside, 'incident')}.")
    if len(untimed := faults.kind[np.isnan(faults.end_s)]):
        hint = " `dmesg -T` and `journalctl -k` date the kernel's." * ("xid" in untimed)
        what = count(len(untimed), "incident")
        notes.append(f"The time of {what} is unknown, and may be before this run.{hint}")
    return notes
