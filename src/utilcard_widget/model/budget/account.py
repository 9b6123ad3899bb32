"""A stretch of a run with each second charged: the arrays that every figure is worked out from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...core.arrays import Floats, Ints, Texts, dot, highest, known, sums_by
from ...core.causes import COMPUTE, NO_DATA, UNUSED
from ...core.intervals import overlaps
from ...core.run import Run
from ...core.wording import share
from ..grid.clock import Clock
from ..grid.device_stats import DeviceStats, device_stats
from ..grid.fleet import Fleet
from ..grid.grid import Grid
from ..grid.holdings import Holdings
from ..grid.interval_stats import Figures, figures, with_exact_occupancy
from ..grid.lazy import Lazy
from ..stalls.table import Stalls
from ..stalls.traces.measure import Measured
from .energy import energy_mwh
from .ledger import NEGLIGIBLE, Bucket, Ledger, buckets, charge, worded_shares
from .listed import Culprit, Listed, by_culprit, in_window, listed, stall_ids
from .steps import Progress, progress
from .underfed import sums_outside, with_underfed
from .workload import Workload, completed


@dataclass(frozen=True)
class Settings:
    """What the user asked of the analysis."""

    workload: Workload | None = None
    hbm_gb: float | None = None
    detect: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class Account:
    """What is not a field is worked out when first asked for. An unknown figure is None."""

    run: Run
    settings: Settings
    grid: Grid
    stats: DeviceStats
    stalls: Stalls
    """The declared ones, then the detected or measured ones."""
    holdings: Holdings
    ledger: Ledger
    measured: Measured | None
    source_notes: tuple[str, ...]
    offset_s: float | None = None
    """For the result of `between`: where its window opens in the whole run's."""
    whole_ids: Texts | None = None
    """For the same: the stalls' ids in the whole run."""

    @property
    def empty(self) -> bool:
        """Whether there are no GPU samples. There may still be steps, stacks and incidents."""
        return not len(self.grid.fleet)

    @property
    def fleet(self) -> Fleet:
        return self.grid.fleet

    @property
    def clock(self) -> Clock:
        return self.grid.clock

    @property
    def boards(self) -> Floats:
        return self.grid.boards

    @cached_property
    def workload(self) -> Workload | None:
        """The user's, with what it lacks filled in from the job's log."""
        return completed(self.settings.workload, self.run.facts)

    @property
    def usd_per_gpu_hour(self) -> float | None:
        return self.workload.usd_per_gpu_hour if self.workload else None

    @property
    def duration_s(self) -> float | None:
        return self.grid.duration_s

    @property
    def span_s(self) -> tuple[float, float]:
        """The window, in seconds from the start of the whole run."""
        start_s = self.offset_s or 0.0
        return start_s, start_s + self.ledger.duration_s

    @property
    def period_s(self) -> float | None:
        return self.grid.period_s

    @property
    def seconds(self) -> dict[str, float]:
        """The budget, by bucket."""
        return self.ledger.seconds

    @cached_property
    def buckets(self) -> list[Bucket]:
        return buckets(self.seconds)

    @cached_property
    def device_unheld_s(self) -> Floats:
        """Each GPU's No data in which no job held it, as between two runs."""
        quiet, held = self.ledger.silences, self.holdings
        if not len(quiet):
            return np.zeros(len(self.fleet))
        row, _, time = overlaps(quiet, quiet.column, held, held.column)
        column = quiet.column[row]
        held_s = time.length_s - self.ledger.stalled_s(column, time.start_s, time.end_s)
        return self.ledger.silent_s - sums_by(column, held_s, len(self.fleet))

    @cached_property
    def unheld_s(self) -> float:
        unheld_s = dot(self.device_unheld_s, self.ledger.weight)
        return unheld_s if unheld_s > NEGLIGIBLE * self.ledger.duration_s else 0.0

    @property
    def priced_s(self) -> dict[str, float]:
        """The budget, less the time that is not priced."""
        unheld = {NO_DATA: max(self.seconds[NO_DATA] - self.unheld_s, 0.0)} if self.unheld_s else {}
        return self.seconds | unheld

    @property
    def base_s(self) -> float:
        """What shares are of: the window, less the time that no job held and that has no data."""
        return (self.ledger.duration_s - self.unheld_s) or self.ledger.duration_s

    @cached_property
    def shown_buckets(self) -> list[Bucket]:
        """The budget as people are shown it: in shares of `base_s`, like every other share."""
        if self.base_s == self.ledger.duration_s:
            return self.buckets
        floor_s = NEGLIGIBLE * self.ledger.duration_s
        return buckets({n: s for n, s in self.priced_s.items() if n != NO_DATA or s > floor_s})

    def share(self, seconds: float) -> str:
        """In whole percents of `base_s`. A bucket's seconds are rounded as the budget is."""
        for name, own_s, _ in self.shown_buckets:
            if own_s == seconds:
                return worded_shares(self.shown_buckets)[name]
        return share(100 * seconds / self.base_s, seconds)

    @property
    def lost(self) -> dict[str, float]:
        """All but Compute and No data. Unlike the idle time, it takes in Unused GPUs."""
        return {name: s for name, s in self.seconds.items() if name not in (COMPUTE, NO_DATA)}

    @property
    def lost_s(self) -> float:
        return sum(self.lost.values())

    @cached_property
    def idle_s(self) -> float | None:
        seen = self.lost or self.seconds.get(COMPUTE)
        return float(sum(s for name, s in self.lost.items() if name != UNUSED)) if seen else None

    @property
    def idle_pct(self) -> float | None:
        return None if self.idle_s is None else 100 * self.idle_s / self.base_s

    @property
    def mean_occupancy_pct(self) -> float | None:
        return self._mean(self.stats.total_pct, self.stats.samples)

    @property
    def outside_occupancy_pct(self) -> float | None:
        return self._mean(*self.outside_sums[self.grid.metric])

    @property
    def working_pct(self) -> float | None:
        """`outside_occupancy_pct` without the unused GPUs, which would drag it towards 0."""
        (sums, counts), used = self.outside_sums[self.grid.metric], ~self.ledger.unused
        return self._mean(sums * used, counts * used)

    def _mean(self, sums: Floats, counts: Ints) -> float | None:
        samples = dot(counts, self.boards)
        return dot(sums, self.boards) / samples if samples else None

    @cached_property
    def outside_sums(self) -> Mapping[str, tuple[Floats, Ints]]:
        """For each signal, each device's sum and number of samples outside every stall."""
        grid, ledger = self.grid, self.ledger
        known = {grid.metric: (self.stats.total_pct, self.stats.samples)}

        def outside(name: str) -> tuple[Floats, Ints]:
            return sums_outside(grid, ledger, grid.signals[name], totals=known.get(name))

        return Lazy(grid.signals, outside)

    @property
    def fullest(self) -> int | None:
        """The column with the memory peak."""
        peaks = self.stats.peak_memory_gb
        return None if np.isnan(peaks).all() else int(np.nanargmax(peaks))

    @property
    def peak_memory_gb(self) -> float | None:
        return known(highest(self.stats.peak_memory_gb))

    @property
    def headroom_gb(self) -> float | None:
        spare_gb = self.stats.ceiling_gb - self.stats.peak_memory_gb
        return None if self.fullest is None else known(spare_gb[self.fullest])

    @cached_property
    def ids(self) -> Texts:
        """The id of each row of `stalls`."""
        if self.whole_ids is not None:
            return self.whole_ids
        return stall_ids(self.stalls, self.grid.clock, self.grid.fleet.names)

    @cached_property
    def inside(self) -> Figures:
        """What the samples show inside each row of `stalls`."""
        stalls = self.stalls
        sampled = figures(self.grid, stalls.start_s, stalls.end_s, stalls.scope, stalls.scopes)
        clipped = stalls.clipped(0, self.ledger.duration_s)
        if (shares_pct := self.traced_pct(clipped.start_s, clipped.end_s)) is None:
            return sampled
        return with_exact_occupancy(sampled, shares_pct, stalls.scope, stalls.scopes)

    @cached_property
    def listed(self) -> Listed:
        narrowed = self.offset_s is not None
        return listed(self.stalls, self.ids, self.inside, self.grid, self.ledger, narrowed)

    @cached_property
    def culprits(self) -> list[Culprit]:
        if self.measured:  # It lists only its costliest stalls, but counts every wait.
            return [Culprit(*one) for one in self.measured.culprits(*self.span_s)]
        stalls, ledger = self.stalls, self.ledger
        inside = in_window(stalls, ledger.duration_s)
        return by_culprit(stalls, self.fleet, ledger.charged_s(len(stalls)), inside)

    @cached_property
    def progress(self) -> Progress | None:
        return progress(self.run, self.grid, self.stalls, self.ledger.unused, self.holdings)

    @property
    def slowdown(self) -> float | None:
        """For a trace: its time over that of a replay with equally fast ranks."""
        return self.measured.slowdown(*self.span_s) if self.measured else None

    @property
    def stepping(self) -> Account:
        """The account in which the steps are counted: among several jobs, the one that has any."""
        return self

    @property
    def of_several_jobs(self) -> bool:
        """Whether its steps and stalls are those of several jobs, and so no one series."""
        return False

    @cached_property
    def mwh(self) -> dict[str, float]:
        """Energy by bucket; nothing where power is not measured."""
        return energy_mwh(self.grid, self.ledger, self.stats.samples) if self.seconds else {}

    def traced_pct(self, start_s: Floats, end_s: Floats) -> Floats | None:
        """From a trace: each GPU's exact occupancy in each of these stretches."""
        measured, offset_s = self.measured, self.offset_s or 0.0
        return measured.compute_pct(start_s + offset_s, end_s + offset_s) if measured else None

    def between(self, start_s: float, end_s: float) -> Self:
        """A part of the window, with the same verdicts and the same stall ids."""
        grid, stalls = self.grid.between(start_s, end_s), self.stalls.shifted(-start_s)
        quiet = self.ledger.silences.shifted(-start_s)
        ledger = charge(stalls, quiet, self.ledger.unused, grid.boards, end_s - start_s)
        stats = device_stats(grid, self.settings.hbm_gb)
        return replace(
            self,
            grid=grid,
            stats=replace(stats, ceiling_gb=self.stats.ceiling_gb),
            stalls=stalls,
            holdings=self.holdings.shifted(-start_s).clipped(0, end_s - start_s),
            ledger=with_underfed(ledger, grid, stats) if self.ledger.underfed_s.any() else ledger,
            offset_s=(self.offset_s or 0.0) + start_s,
            whole_ids=self.ids,
        )
