"""What is kept of each job once it is analysed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ..core.causes import COLLECTIVE_WAIT, NO_DATA, WAITING_ON_A_RANK
from ..errors import TelemetryError
from ..model.assembly import Assembly
from ..model.budget.account import Settings
from ..model.build import build
from ..model.jobs.tally import Job
from ..model.stalls.table import HANG_S
from ..model.window import Window
from .claims import Claims
from .store import Store


@dataclass(frozen=True, eq=False)
class Summary:
    job: Job
    """Its times are in the store's seconds."""
    unit: int
    labelled: bool
    name_in_unit: str
    nodes: list[str]
    waited_h: dict[str, float]
    """By node: the GPU-hours that the job lost waiting for it."""
    slow: set[str]
    """The nodes with a slow or throttled GPU."""
    hung: bool
    """Whether it lost most in a wait that never ended."""

    @property
    def cause(self) -> str | None:
        return f"Hung: {self.job.cause}" if self.hung else self.job.cause

    @property
    def culprit(self) -> str | None:
        """With its node, which a job on one node leaves out."""
        name, (node, *others) = self.job.culprit, self.nodes
        return name if others or not name or node in name else f"{node} / {name}"


@dataclass
class Outcome:
    summaries: list[Summary] = field(default_factory=list)
    unheld_gpu_s: float = 0.0
    skipped: dict[int, str] = field(default_factory=dict)
    """The reason, by unit."""
    end_s: float = -np.inf

    @staticmethod
    def joined(outcomes: Sequence["Outcome"]) -> "Outcome":
        return Outcome(
            [summary for one in outcomes for summary in one.summaries],
            sum(one.unheld_gpu_s for one in outcomes),
            {unit: reason for one in outcomes for unit, reason in one.skipped.items()},
            max(one.end_s for one in outcomes),
        )


def summarised(store: Store, claims: Claims) -> Outcome:
    """A unit is one labelled job's claims, or the unlabelled ones of some nodes."""
    outcome = Outcome()
    stretches = store.stretches(claims)
    units, firsts = np.unique(claims["unit"], return_index=True)
    each = np.split(stretches, stretches["claim"].searchsorted(firsts[1:]))
    for unit, first, own in zip(units.tolist(), firsts, each, strict=True):
        try:
            run = store.run(claims, own)
            window = build(run, Settings())  # What `analyze` does, once it has checked the rows.
            if not window.duration_s:
                raise TelemetryError("It has only one poll.")
            origin = window.clock.origin
            origin_s = origin.value / 1e9 if isinstance(origin, pd.Timestamp) else origin
            outcome.summaries += [_summary(window, job, unit, origin_s) for job in window.jobs]
            outcome.end_s = max(outcome.end_s, origin_s + window.duration_s)
            outcome.unheld_gpu_s += 0.0 if claims["job"][first] else _unheld_gpu_s(window)
        except Exception as error:  # One job must not cost a month's survey.
            outcome.skipped |= lost([unit], error).skipped
    return outcome


def lost(units: list[int], error: Exception) -> Outcome:
    reason = str(error) if isinstance(error, TelemetryError) else f"{type(error).__name__}: {error}"
    return Outcome(skipped=dict.fromkeys(units, reason))


def _summary(window: Window, job: Job, unit: int, origin_s: float) -> Summary:
    own, columns = window, job.columns
    if isinstance(window, Assembly):
        part = window.parts[job.holder[0]]
        own, columns = part.own, np.flatnonzero(np.isin(part.columns, columns))
    fleet, stalls = own.grid.fleet, own.stalls
    nodes = np.array(fleet.groups or [""], object)[fleet.group_of]

    def node_of(name: str) -> str:
        return nodes[fleet.columns_named(name)[0]]

    waited_h: dict[str, float] = defaultdict(float)
    for culprit, gpu_s in job.culprits.items():
        waited_h[node_of(culprit)] += gpu_s / 3600
    slow = set[str]()
    if own.label and own.grid.signals.keys() & {"throttle", "sm_clock_mhz"}:
        found = (one for one in own.findings if one.kind in ("slow", "throttled"))
        slow = {node_of(one.device) for one in found if one.device}
    stuck = stalls.ongoing & (stalls.length_s >= HANG_S) & (stalls.cause == job.cause)
    return Summary(
        job=replace(job, start_s=origin_s + job.start_s, end_s=origin_s + job.end_s),
        unit=unit,
        labelled=bool(own.label),
        name_in_unit=job.name,
        nodes=[*dict.fromkeys(nodes[columns])],
        waited_h=dict(waited_h),
        slow=slow,
        hung=job.cause in (WAITING_ON_A_RANK, COLLECTIVE_WAIT)
        and any(np.isin(stalls.scopes[at], columns).any() for at in stalls.scope[stuck]),
    )


def _unheld_gpu_s(window: Window) -> float:
    """The time with samples in which no job is seen."""
    with_data_s = window.ledger.duration_s - window.seconds.get(NO_DATA, 0.0)
    held_s = sum(s for job in window.jobs for name, s in job.gpu_s.items() if name != NO_DATA)
    return max(with_data_s * float(window.boards.sum()) - held_s, 0.0)
