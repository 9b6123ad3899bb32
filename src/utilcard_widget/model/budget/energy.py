"""The energy that the GPUs drew, by bucket."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Ints, dot, ratio
from ...core.causes import COMPUTE, UNDERFED, UNUSED
from ..grid.device_stats import column_sums
from ..grid.grid import Grid
from ..grid.interval_stats import batches
from .ledger import Ledger
from .underfed import sums_outside, underfed_share

MWH_J = 3.6e9


def energy_mwh(grid: Grid, ledger: Ledger, readings: Ints) -> dict[str, float]:
    """Each power sample's energy goes to the bucket that it lies in, so the buckets add up."""
    if "power_w" not in grid.signals:
        return {}
    power_w = grid.signals["power_w"]
    sums_w, samples = column_sums(power_w)
    if not samples.any() or ((samples == 0) & (readings > 0)).any():
        return {}  # A total that leaves some GPUs out would pass for the whole.
    if not grid.steady:  # A sample of a slower spell stands for longer.
        pace_s = grid.pace_s[:, None]
        power_w, samples = power_w * pace_s, column_sums(power_w * 0 + pace_s)[0]  # type: ignore[assignment]
        sums_w = column_sums(power_w)[0]
    per_w = np.nan_to_num(ratio(ledger.reporting_s, samples)) * grid.boards / MWH_J
    mwh = dict(
        zip(ledger.causes, sums_by_cause(grid, ledger, power_w, per_w).tolist(), strict=True)
    )
    if ledger.unused.any():
        mwh[UNUSED] = dot(sums_outside(grid, ledger, power_w)[0], per_w * ledger.unused)
    if ledger.underfed_s.any():
        unfed_w = sums_outside(grid, ledger, power_w * underfed_share(grid))[0]
        mwh[UNDERFED] = dot(unfed_w, per_w * ~ledger.unused)
    return {**mwh, COMPUTE: max(dot(sums_w, per_w) - float(np.nansum([*mwh.values()])), 0.0)}


def sums_by_cause(grid: Grid, ledger: Ledger, matrix: NDArray[Any], weight: Floats) -> Floats:
    """Σ value × its device's weight inside each of `ledger.causes`; NaN if it holds no sample."""
    pieces = ledger.pieces
    totals, samples = np.zeros((2, len(ledger.causes)))
    for batch in batches(grid, pieces.start_s, pieces.end_s, pieces.cohort, ledger.cohorts):
        sums, counts = batch.sums(matrix)
        np.add.at(totals, pieces.cause[batch.which], (sums * weight[batch.columns]).sum(axis=1))
        np.add.at(samples, pieces.cause[batch.which], counts.sum(axis=1))
    return np.where(samples > 0, totals, np.nan)
