"""Naming each stretch in which one GPU ran no compute kernel, from what ran instead."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....core.arrays import Floats, Ints
from ....core.causes import (
    CHECKPOINT_WRITE,
    COMPILATION,
    COMPUTE,
    COPY_TO_DEVICE,
    COPY_TO_HOST,
    HOST_SIDE_STALL,
    HOST_SYNC,
    LAUNCH_OVERHEAD,
    LOADER_STARVATION,
    MEMORY_ALLOCATION,
    MEMORY_COPY,
    NO_DATA,
    PIPELINE_BUBBLE,
    UNEXPLAINED_IDLE,
    UNUSED,
)
from ....core.intervals import Intervals
from ....core.trace import UNPAIRED, Events, Kind, Rank
from .evidence import GAPS

SHORT_GAP_S = 250e-6
"""Eager PyTorch takes 10 to 50 µs an operator under the profiler, and several launch nothing."""
REFILL_S = 1e-3
"""A gap up to this long in which a sync returns is the queue refilling. More is other work."""

_BY_KIND = {
    Kind.LAUNCH: LAUNCH_OVERHEAD,
    Kind.ALLOCATION: MEMORY_ALLOCATION,
    Kind.SYNC: HOST_SYNC,
}


class Causes:
    """Numbers for the causes, shared by all ranks."""

    def __init__(self) -> None:
        self.codes = {cause: code for code, cause in enumerate(GAPS)}
        self.labels: set[str] = set()

    def code(self, cause: str) -> int:
        return self.codes.setdefault(cause, len(self.codes))

    def label(self, text: str) -> int:
        """A user's label, kept apart from the budget's own buckets."""
        text = re.sub(r"^(Optimizer\.\w+)#.*", r"\1", text.strip()) or HOST_SIDE_STALL
        text = f"{text} (label)" if text in (COMPUTE, NO_DATA, UNUSED) else text
        if text not in self.codes:
            self.labels.add(text)
        return self.code(text)


@dataclass(frozen=True, eq=False)
class Stretches(Intervals):
    """All of one GPU's span that is not compute.

    Attributes:
        stall: A number that the stretches of one stall share.
        meeting: The meeting that the GPU was in, or `UNPAIRED`.
    """

    cause: Ints
    stall: Ints
    meeting: Ints


@dataclass(frozen=True, eq=False)
class Holds(Intervals):
    """When each of a rank's meetings kept it from computing, in order.

    Attributes:
        release_s: When the meeting's last rank arrived.
        bubble_s: How much of it, from its start, is the pipeline's bubble.
    """

    meeting: Ints
    cause: Ints
    release_s: Floats
    bubble_s: Floats


NO_HOLDS = Holds(*[np.empty(0, int)] * 6)


@dataclass(frozen=True)
class _Layer:
    time: Intervals
    cause: Ints | int
    whole: bool = False
    """Whether each interval is one stall, even where GPU work interrupts it."""
    meeting: Ints | int = UNPAIRED


def idle(rank: Rank) -> Intervals:
    """The parts of its span in which nothing ran on the GPU."""
    busy, (start_s, end_s) = rank.gpu.union(), rank.span_s
    gaps = Intervals(np.append(start_s, busy.end_s), np.append(busy.start_s, end_s))
    return gaps[gaps.length_s > 0]


def stretches(rank: Rank, causes: Causes, meeting_of: Ints | int, holds: Holds) -> Stretches:
    """Paint the span with each layer in turn; a later one covers an earlier one.

    In a layer, what began first has the time. `meeting_of` has one for each communication kernel.
    """
    bubbles = Intervals(holds.start_s, holds.start_s + holds.bubble_s)
    gaps = idle(rank)
    talks, copies = rank.gpu.of(Kind.COMMUNICATION), rank.gpu.of(Kind.COPY)
    waits = [causes.code(f"{operation} wait") for operation in rank.operation]
    layers = [
        *_idle_layers(rank, gaps, causes),
        _Layer(copies.trimmed(), _copy_causes(copies, rank.names, causes), whole=True),
        _Layer(talks.trimmed(), np.array(waits, int), True, meeting_of),
        _Layer(holds.trimmed(), holds.cause, True, holds.meeting),
        _Layer(bubbles.trimmed(), causes.code(PIPELINE_BUBBLE), True, holds.meeting),
    ]
    times = [rank.compute, *(layer.time for layer in layers)]
    edges_s = np.concatenate([edges for time in times for edges in (time.start_s, time.end_s)])
    edges_s = np.unique(np.append(edges_s, holds.release_s).clip(*rank.span_s))
    lost = rank.compute.holding(edges_s[:-1]) < 0
    time = Intervals(edges_s[:-1][lost], edges_s[1:][lost])

    cause, event, meeting = np.zeros((3, len(time)), np.int32)
    events = 0
    for layer in (layer for layer in layers if len(layer.time)):
        index = layer.time.holding(time.start_s)
        on = index >= 0
        cause[on] = np.broadcast_to(layer.cause, len(layer.time))[index[on]]
        meeting[on] = np.broadcast_to(layer.meeting, len(layer.time))[index[on]]
        event[on] = events + index[on] if layer.whole else -1
        events += len(layer.time)
    stall = np.where(event >= 0, event, events + _runs(time, cause, gaps))
    return Stretches(time.start_s, time.end_s, cause, stall, meeting)


def _runs(time: Intervals, cause: Ints, gaps: Intervals) -> Ints:
    """Number the runs of one cause within one gap. A brief other cause does not end a run."""
    order = np.argsort(cause, kind="stable")
    start_s, end_s = time.start_s[order], time.end_s[order]
    opens = start_s - np.roll(end_s, 1) > SHORT_GAP_S
    for number in (cause[order], gaps.holding(start_s)):
        opens |= number != np.roll(number, 1)
    run = np.empty(len(order), int)
    run[order] = np.cumsum(opens)
    return run


def _idle_layers(rank: Rank, gaps: Intervals, causes: Causes) -> Iterator[_Layer]:
    host, code = rank.host, causes.code
    length_s = gaps.length_s
    short = length_s <= SHORT_GAP_S
    # A label that fits in a gap and fills most of it is its cause, however short.
    marks = host[(host.kind == Kind.LABEL) | (host.kind == Kind.CHECKPOINT)]
    home = gaps.holding(marks.start_s)
    fits = (home >= 0) & (marks.end_s <= np.append(gaps.end_s, 0)[home])
    short[home[fits][2 * marks.length_s[fits] > length_s[home[fits]]]] = False
    long = gaps[~short]

    calls = host[host.kind != Kind.OPERATOR]
    during = calls[long.seconds_within(calls) > 0].of

    yield _Layer(long, code(HOST_SIDE_STALL if len(host) else UNEXPLAINED_IDLE))
    yield _innermost(during(Kind.LABEL), rank.names, causes)
    for kind, cause in _BY_KIND.items():
        yield _Layer(during(kind).union(), code(cause))
    synced = np.isin(np.arange(len(gaps)), gaps.holding(host.of(Kind.SYNC).end_s))
    yield _Layer(gaps[synced & (length_s <= REFILL_S)], code(HOST_SYNC))
    yield _Layer(during(Kind.COMPILATION).union(), code(COMPILATION), whole=True)
    yield _Layer(during(Kind.CHECKPOINT).union(), code(CHECKPOINT_WRITE), whole=True)
    yield _Layer(_already_queued(rank, long), code(UNEXPLAINED_IDLE))
    yield _Layer(gaps[short & ~synced], code(LAUNCH_OVERHEAD))
    yield _Layer(host.of(Kind.LOADER).union(), code(LOADER_STARVATION))


def _already_queued(rank: Rank, gaps: Intervals) -> Intervals:
    """Once the next work has been launched, what the host does cannot be the cause."""
    queued_s = np.append(rank.queued_s, np.nan)[np.searchsorted(rank.gpu.start_s, gaps.end_s)]
    waiting = Intervals(np.maximum(gaps.start_s, queued_s), gaps.end_s)
    return waiting[waiting.length_s > SHORT_GAP_S]


def _innermost(labels: Events, names: list[str], causes: Causes) -> _Layer:
    edges_s, at = np.unique([labels.start_s, labels.end_s], return_inverse=True)
    first, last = at.reshape(2, -1)
    codes = {name: causes.label(names[name]) for name in np.unique(labels.name).tolist()}
    cause = np.full(len(edges_s[1:]), -1)
    for label in np.argsort(-labels.length_s, kind="stable").tolist():
        cause[first[label] : last[label]] = codes[labels.name[label]]
    return _Layer(Intervals(edges_s[:-1], edges_s[1:])[cause >= 0], cause[cause >= 0])


def _copy_causes(copies: Events, names: list[str], causes: Causes) -> Ints:
    def cause(name: str) -> str:
        if re.search("HtoD|HostToDevice|H2D", name):
            return COPY_TO_DEVICE
        return COPY_TO_HOST if re.search("DtoH|DeviceToHost|D2H", name) else MEMORY_COPY

    distinct, which = np.unique(copies.name, return_inverse=True)
    return np.array([causes.code(cause(names[name])) for name in distinct], int)[which]
