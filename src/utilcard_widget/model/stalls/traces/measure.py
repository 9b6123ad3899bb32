"""Stalls measured from a profiler trace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ....core.arrays import Floats, ratio
from ....core.causes import UNEXPLAINED_IDLE
from ....core.intervals import Intervals
from ....core.trace import UNPAIRED, Kind, Rank, Trace
from ....errors import TelemetryError
from ...grid.grid import Grid
from ...grid.silences import Silences
from ..evidence import Evidence
from ..table import Stalls
from .activity import events
from .breakdown import breakdown
from .evidence import Activity, Chain, Stint
from .gaps import NO_HOLDS, Causes, stretches
from .lost import Lost, lost
from .peers import Timesheets
from .replay import NONE
from .select import measured_stalls
from .waits import Waits, waits
from .what_if import WhatIf

MOST_PEERS = 15
NOTABLE_SHARE = 0.02
"""Of unexplained idle time. Whole traces have next to none."""


@dataclass(frozen=True, eq=False)
class Measured:
    """Times count from the start of the whole trace. `ranks` has one for each grid column."""

    ranks: list[Rank]
    stalls: Stalls
    silences: Silences
    notes: tuple[str, ...]
    sheets: Timesheets
    waits: Waits | None
    blamed: Lost
    """Every wait that has a culprit, listed as a stall or not."""
    _what_ifs: dict[tuple[float, float], WhatIf] = field(default_factory=dict)
    _devices: dict[tuple[float, float], pd.DataFrame] = field(default_factory=dict)

    def what_if(self, start_s: float, end_s: float) -> WhatIf | None:
        """Replays of this part of the window; None if the ranks do not pair up."""
        if not (self.waits and self.waits.replayable):
            return None
        return self._what_ifs.setdefault(
            (start_s, end_s), WhatIf(self.waits.replay, start_s, end_s)
        )

    def slowdown(self, start_s: float = 0.0, end_s: float = np.inf) -> float | None:
        """The measured time, over that of a replay with equally fast ranks."""
        what_if = self.what_if(start_s, end_s)
        return what_if.slowdown if what_if else None

    def culprits(self, start_s: float, end_s: float) -> list[tuple[str, int, float]]:
        """Each one's name, waits, and seconds of the budget; the costliest first."""
        blamed = self._blamed(start_s, end_s)
        seconds = np.bincount(blamed.root, blamed.length_s) / len(self.ranks)
        times = np.bincount(blamed.root[np.unique(blamed.meeting, return_index=True)[1]])
        found = [(self.ranks[at].device, int(times[at]), seconds[at]) for at in times.nonzero()[0]]
        return sorted(found, key=lambda one: (-one[2], one[0]))

    def saves_s(
        self, start_s: float, end_s: float, names: Sequence[str] | None = None
    ) -> dict[str, float]:
        """What the replay gains if each of these, by default each culprit, is fixed alone."""
        names = [one[0] for one in self.culprits(start_s, end_s)] if names is None else names
        what_if = self.what_if(start_s, end_s)
        gains_s = what_if.saves_s(self._indexes(names)) if what_if else [np.nan] * len(names)
        return dict(zip(names, gains_s, strict=True))

    def caused_s(self, names: Sequence[str], start_s: float, end_s: float) -> dict[str, float]:
        """By cause, the seconds of the budget that went on waiting for these ranks."""
        blamed = self._blamed(start_s, end_s)
        blamed = blamed[np.isin(blamed.root, self._indexes(names))]
        seconds = np.bincount(blamed.cause, blamed.length_s) / len(self.ranks)
        return dict(zip(self.sheets.causes.codes, seconds.tolist(), strict=False))

    def late_among_peers(self, start_s: float, end_s: float) -> list[float]:
        """For each culprit, the time for which the ranks of its own stage waited for it."""
        if not self.waits:
            return []
        blamed, stage = self._blamed(start_s, end_s), self.waits.replay.effort.stage
        blamed = blamed[(stage[blamed.root] == stage[blamed.rank]) & (blamed.root != blamed.rank)]
        return [each_s for each_s in np.bincount(blamed.root, blamed.length_s).tolist() if each_s]

    def excess(self, name: str, start_s: float, end_s: float) -> Activity | None:
        """What this rank spent the most time on, beyond the others of its stage."""
        assert self.waits
        stage, (rank,) = self.waits.replay.effort.stage, self._indexes([name])
        others = np.delete(np.arange(len(stage)), rank)
        peers = others[stage[others] == stage[rank]]
        peers = peers if len(peers) else others
        stints = [Stint(peer, start_s, end_s) for peer in peers[:: len(peers) // MOST_PEERS + 1]]
        return next(iter(self.sheets.against(Stint(rank, start_s, end_s), stints)), None)

    def events(
        self, evidence: Sequence[Evidence], columns: Sequence[int], start_s: float, end_s: float
    ) -> pd.DataFrame:
        """What a stall's culprit was doing, and what ran inside the stall."""
        chain = next((each for each in evidence if isinstance(each, Chain)), None)
        return events(self.ranks, [Stint(at, start_s, end_s) for at in columns], chain)

    def _blamed(self, start_s: float, end_s: float) -> Lost:
        blamed = self.blamed.clipped(start_s, end_s)
        return blamed[blamed.length_s > 0]

    def _indexes(self, names: Sequence[str]) -> list[int]:
        index = {rank.device: at for at, rank in enumerate(self.ranks)}
        return [index[name] for name in names]

    def devices(self, start_s: float, end_s: float) -> pd.DataFrame:
        """The device table's extra columns for this part of the window, a row per grid column."""
        if (start_s, end_s) not in self._devices:
            rows = [breakdown(rank, start_s, end_s) for rank in self.ranks]
            self._devices[start_s, end_s] = pd.DataFrame(rows)
        return self._devices[start_s, end_s]

    def compute_pct(self, start_s: Floats, end_s: Floats) -> Floats:
        """Stretches × GPUs: exactly how much of it each computed for; NaN outside its span."""

        def shares(rank: Rank) -> Floats:
            own = Intervals(start_s, end_s).clipped(*rank.span_s)
            return (
                (100 * ratio(rank.compute.seconds_within(own), own.length_s)).round(6).clip(0, 100)
            )

        return np.column_stack([shares(rank) for rank in self.ranks])


def measure(trace: Trace, grid: Grid) -> Measured:
    by_device = {rank.device: rank for rank in trace.ranks}
    window_s = max(rank.span_s[1] for rank in trace.ranks)
    if sorted(grid.fleet.devices) != sorted(by_device) or grid.clock.origin != 0:
        raise TelemetryError(
            "This run's samples no longer match its trace. To narrow a trace, read fewer files or "
            "use report.between(start_s, end_s)."
        )
    ranks = [by_device[device] for device in grid.fleet.devices]
    causes, between = Causes(), waits(ranks, trace.absent)
    found = [
        stretches(rank, causes, *(between.of_rank(at, causes) if between else (UNPAIRED, NO_HOLDS)))
        for at, rank in enumerate(ranks)
    ]
    sheets = Timesheets(ranks, found, causes)
    every = lost(sheets, between)
    stalls = measured_stalls(every, sheets, between, window_s)
    first_s, last_s = np.array([rank.span_s for rank in ranks]).T
    outside = Silences(
        np.concatenate([np.zeros(len(ranks)), last_s]),
        np.concatenate([first_s, np.full(len(ranks), window_s)]),
        np.tile(np.arange(len(ranks)), 2),
    )
    notes = tuple(_notes(sheets, every, between, window_s))
    return Measured(ranks, stalls, outside, notes, sheets, between, every[every.root != NONE])


def _notes(
    sheets: Timesheets, every: Lost, between: Waits | None, window_s: float
) -> Iterator[str]:
    ranks = sheets.ranks
    unexplained_s = every.length_s[every.cause == sheets.causes.code(UNEXPLAINED_IDLE)].sum()
    if (share := unexplained_s / (window_s * len(ranks))) > NOTABLE_SHARE:
        yield (
            f"For {share:.0%} of the time the trace shows no reason for the GPU to be idle. If it "
            "lacks some kernels, that time is a tracing artefact."
        )
    if between and not between.replayable:
        yield (
            "Most of the time in communication is in kernels that do not pair up across the ranks, "
            "such as sends that state no peer. No one is blamed for it, and there is no replay."
        )
    if np.diff([rank.span_s for rank in ranks]).mean() < 0.99 * window_s:
        yield "No data is the time before each rank's trace begins and after it ends."
    kinds = [rank.host.kind for rank in ranks]
    if any(Kind.OPERATOR in kind for kind in kinds) and not any(Kind.LOADER in k for k in kinds):
        yield (
            "The trace has no DataLoader annotations, so time lost to loading data is unknown. "
            "With another loader, put a record_function or NVTX label around fetching each batch."
        )
