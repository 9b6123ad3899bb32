"""What a timeline says about its process and the GPUs that it drove."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from ...core.trace import SEND, UNPAIRED, Events, Kind, Rank
from .batches import unbatched
from .kinds import STEP, operation
from .timeline import Model, Origin, Stated, Timeline

OVERRUN_S = 2e-6
"""Whole microseconds, rounded at both ends, overlap by less."""
QUEUED_S = 1e-3
"""A first kernel that waited this long to run was behind work from before the trace."""
LOST_SHARE = 0.01
"""Of launches with no kernel. Whole traces lose none; a full buffer loses thousands in a row."""

GRAPHS = (
    "replayed CUDA or HIP graphs. Tracing can miss their kernels or widen the gaps between them, "
    "so some idle time may be an artefact. Profile a few steps without graphs to check."
)
LOST = (
    "launched kernels that the trace lacks, as when the profiler's buffers fill up. Their time "
    "reads as idle, which is an artefact. Profile fewer steps."
)
NO_HOST = (
    "recorded no host operators, so the loader and your labels cannot be seen. Add "
    "ProfilerActivity.CPU to torch.profiler's activities, or NVTX ranges for Nsight Systems."
)
NO_TOTALS = (
    "recorded changes in memory but no totals, as old PyTorch versions do, so no memory is drawn."
)


class Series(NamedTuple):
    """Calls that each of their ranks makes in the same order. A send's `route` is its two ends."""

    group: str
    ranks: str
    operation: str
    size: int
    route: tuple[int, int] | None


@dataclass(frozen=True)
class Gpu:
    """Until it is placed in a window, times count from the process's first GPU event.

    Attributes:
        series: The communication kernels of each series, and their sequence numbers.
        steps: Rows of step number, start and end of the GPU work that the step launched.
        memory: Rows of time, bytes reserved and bytes allocated.
    """

    rank: Rank
    model: Model
    series: dict[Series, tuple[Ints, Ints]]
    steps: Floats
    memory: Floats


@dataclass(frozen=True, eq=False)
class Process:
    """`start_ns` is Unix time. `caveats` each finish a sentence that opens with who it was."""

    origin: Origin
    start_ns: int
    duration_s: float
    steps: frozenset[int]
    gpus: list[Gpu]
    caveats: list[str]
    launches: int
    overruns: int
    """How many kernels ran on past the start of the next in their stream."""

    @property
    def rank(self) -> int | None:
        return self.origin.rank

    @property
    def has_gpu_work(self) -> bool:
        return bool(self.gpus and self.duration_s)


def process_of(table: Timeline) -> Process:
    table, origin = unbatched(table), table.origin
    named = re.search(r"rank[-_]?(\d+)", origin.path.name, re.IGNORECASE)
    if named and origin.rank is None and origin.label is None:
        table = replace(table, origin=replace(origin, rank=int(named[1])))
    events = table.events
    on_gpu = np.flatnonzero(events.kind <= Kind.COPY)
    launch = table.launches(on_gpu)
    host = events[_driving(table)]
    gpus = [
        _gpu(table, table.lanes[lane], on_gpu[its], launch[its], host)
        for lane, its in _by_device(events.kind[on_gpu], table.lane[on_gpu]).items()
    ]
    graphs = _calls(table, "GraphLaunch").any()
    caveats = {
        GRAPHS: graphs,
        # A launch that is captured into a graph has no kernel either.
        LOST: table.untimed or (not graphs and _lost_share(table, launch) > LOST_SHARE),
        NO_HOST: not (host.kind >= Kind.OPERATOR).any(),
        NO_TOTALS: table.memory and all(np.isnan(rows[0, 1]) for rows in table.memory.values()),
    }
    return Process(
        origin=table.origin,
        start_ns=table.start_ns,
        duration_s=float((events.end_s[on_gpu] if gpus else events.end_s).max(initial=0)),
        steps=frozenset(_step_numbers(host.of(Kind.STEP), table.names)),
        gpus=gpus,
        caveats=[caveat for caveat, applies in caveats.items() if applies],
        launches=int(_calls(table, "Launch").sum()),
        overruns=_overruns(table),
    )


def _gpu(table: Timeline, device: Hashable, rows: Ints, launch: Ints, host: Events) -> Gpu:
    work = table.events[rows]
    called_s = np.where(launch >= 0, table.events.start_s[launch], work.start_s)
    talks = work.kind == Kind.COMMUNICATION
    args = [table.stated[row] for row in rows[talks].tolist()]
    operations = _operations(args, work.name[talks], called_s[talks], host, table.names)
    memory = table.memory.get(device, np.empty((0, 3)))
    queued_s = np.where(launch >= 0, table.events.end_s[launch], np.nan)
    steps, marks = _steps(host.of(Kind.STEP), table.names, work, called_s)
    start_s, end_s = float(work.start_s[0]), float(work.end_s.max())
    if not start_s - queued_s[0] > QUEUED_S:
        start_s = float(marks.start_s.min(initial=start_s))
    return Gpu(
        rank=Rank(
            device=f"gpu {device}",
            names=table.names,
            gpu=work,
            host=host,
            queued_s=queued_s,
            operation=np.array(operations, dtype=object),
            collective=np.full(len(args), UNPAIRED),
            span_s=(start_s, float(marks.end_s.max(initial=end_s))),
            steps=len(steps),
        ),
        model=table.origin.models.get(device, Model()),
        series=_series(args, operations, table.origin.rank),
        steps=steps,
        memory=memory[np.isfinite(memory[:, :2]).all(axis=1)],
    )


def _lost_share(table: Timeline, launch: Ints) -> float:
    """Of the kernel launches between the first and last that ran. The trace's ends cut others."""
    ran = launch[launch >= 0]
    calls = np.flatnonzero(_calls(table, "LaunchKernel"))
    calls = calls[(calls >= ran.min(initial=len(table.link))) & (calls <= ran.max(initial=-1))]
    lost = np.isin(table.link[calls], table.link[ran], invert=True)
    return float(lost.mean()) if len(lost) else 0.0


def _overruns(table: Timeline) -> int:
    rows = np.flatnonzero(table.events.kind < Kind.COPY)
    rows = rows[np.lexsort((table.stream[rows], table.lane[rows]))]
    same = (np.diff(table.stream[rows]) == 0) & (np.diff(table.lane[rows]) == 0)
    kernels = table.events[rows]
    return int((same & (kernels.end_s[:-1] - kernels.start_s[1:] > OVERRUN_S)).sum())


def _calls(table: Timeline, word: str) -> Bools:
    named = np.array([word in name for name in table.names], bool)[table.events.name]
    return named & (table.events.kind == Kind.LAUNCH)


def _driving(table: Timeline) -> Bools:
    """Host events without those of background threads, which the GPU does not wait for."""
    kind, lane = table.events.kind, table.lane
    driving = np.isin(lane, np.unique(lane[(kind == Kind.LAUNCH) | (kind == Kind.STEP)]))
    # Some versions number one thread differently for operators and for launches.
    driving |= not (driving & (kind >= Kind.OPERATOR)).any()
    return (kind > Kind.COPY) & (driving | (kind == Kind.LOADER))


def _by_device(kind: Ints, lane: Ints) -> dict[int, Bools]:
    """A lane with nothing but copies is no GPU of the job's: they join the first one's."""
    devices = np.unique(lane[kind != Kind.COPY]) if (kind != Kind.COPY).any() else lane[:1]
    home = np.where(np.isin(lane, devices), lane, devices[:1])
    return {int(device): home == device for device in devices}


def _operations(
    args: list[Stated], kernels: Ints, called_s: Floats, host: Events, names: list[str]
) -> list[str]:
    """The kernel's name comes last: an all-to-all runs as `SendRecv`."""
    marks = host[np.isin(host.name, [c for c, name in enumerate(names) if name[1:5] == "ccl:"])]
    around = marks.trimmed().holding(called_s)
    return [
        operation(stated.operation, names[marks.name[mark]] if mark >= 0 else "", names[kernel])
        for stated, mark, kernel in zip(args, around, kernels, strict=True)
    ]


def _series(
    args: list[Stated], operations: list[str], rank: int | None
) -> dict[Series, tuple[Ints, Ints]]:
    rows: dict[Series, list[int]] = {}
    for row, (stated, what) in enumerate(zip(args, operations, strict=True)):
        route = _route(stated, rank) if what == SEND else None
        series = Series(stated.group, stated.ranks, what, 2 if route else stated.size, route)
        rows.setdefault(series, []).append(row)

    def sequence(series: Series) -> Ints:
        """A rank counts its sends to all its peers together, so their numbers do not pair."""
        stated = [args[row].sequence for row in rows[series]]
        known = None not in stated and series.operation != SEND
        return np.array(stated) if known else np.arange(len(stated))

    return {series: (np.array(members), sequence(series)) for series, members in rows.items()}


def _route(stated: Stated, rank: int | None) -> tuple[int, int] | None:
    source = rank if stated.source is None else stated.source
    destination = rank if stated.destination is None else stated.destination
    unknown = source is None or destination is None or source == destination
    return None if unknown else (source, destination)  # type: ignore[return-value]


def _steps(steps: Events, names: list[str], gpu: Events, called_s: Floats) -> tuple[Floats, Events]:
    """Each step's GPU work, which can outlast it, and its mark. One with no work is no step."""
    step = steps.trimmed().holding(called_s)
    start_s, end_s = np.full(len(steps) + 1, np.inf), np.full(len(steps) + 1, -np.inf)
    np.minimum.at(start_s, step, gpu.start_s)
    np.maximum.at(end_s, step, gpu.end_s)
    rows = np.column_stack([_step_numbers(steps, names), start_s[:-1], end_s[:-1]])
    worked = np.isfinite(end_s[:-1])
    return rows[worked], steps[worked]


def _step_numbers(steps: Events, names: list[str]) -> list[int]:
    return [int(STEP.sub(r"\1", names[name])) for name in steps.name]
