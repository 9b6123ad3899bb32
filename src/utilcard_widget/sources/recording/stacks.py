"""A recording's stacks, with one process at a time on each GPU, and its counted steps."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import Floats, Ints
from ...core.intervals import Intervals
from ...errors import TelemetryError
from ..normalise.stack import stack
from .processes import OTHER, Process
from .rows import Rows, dates

DEEPEST = 1_000
"""The recorder writes 400 frames at most."""


@dataclass(frozen=True, eq=False)
class _Held(Intervals):
    stack: Ints


def stacks(rows: Rows, processes: Mapping[str, Process]) -> pd.DataFrame:
    if not processes:
        return pd.DataFrame()
    texts: dict[str, int] = {}
    frames, sampled = _by_process(rows, "frames"), _by_process(rows, "stacks")
    held = {
        name: _held(*sampled[name], _tree(frames[name][1]), process.slot_s, texts)
        for name, process in processes.items()
        if name in sampled and name in frames
    }
    if not (kept := [*_one_per_gpu(processes, held)]):
        return pd.DataFrame()
    owner = np.repeat(np.arange(len(kept)), [len(own) for *_, own in kept])
    every = _Held.stacked([own for *_, own in kept])
    return pd.DataFrame(
        {
            "time": dates(every.start_s),
            "duration": every.length_s.round(6),
            "group": pd.Categorical([process.host for process, *_ in kept]).take(owner),
            "device": pd.Categorical([device for _, device, _ in kept]).take(owner),
            "rank": np.array([process.rank for process, *_ in kept], np.float32)[owner],
            "stack": pd.Categorical.from_codes(every.stack, pd.Index([*texts], dtype=object)),
        },
        copy=False,
    )


def counted_steps(rows: Rows, processes: Mapping[str, Process]) -> pd.DataFrame:
    """Each process counts from 1, under its own `counter`."""
    tables = []
    for name, at in _rows_by_process(rows, rows.of_kind("steps", "step")).items():
        if name in processes:
            codes, gaps_ms, sizes = _words([*rows.text("text", at)])
            first_s, first_step = (rows.numbers[column][at] for column in ("time", "step"))
            time_s = _running(first_s, _whole_numbers(gaps_ms)[codes] / 1000, sizes)
            step = _running(first_step - 1, np.ones(len(time_s)), sizes).astype(np.int64)
            table = {"time": dates(time_s), "step": step, "accepted": True, "checkpoint": False}
            counter = pd.Categorical([f"{processes[name].host} {name}"]).repeat(len(step))
            tables.append(pd.DataFrame({**table, "counter": counter}))
    return stack(tables)


def _rows_by_process(rows: Rows, at: Ints) -> dict[str, Ints]:
    groups = pd.Series(at).groupby(pd.Series(rows.text("id", at)), observed=True).indices
    return {str(name): at[places] for name, places in groups.items()}


def _by_process(rows: Rows, kind: str) -> dict[str, tuple[Floats, Sequence[str]]]:
    """The times and texts of each process's rows of this kind."""
    return {
        name: (rows.numbers["time"][at], [*map(str, rows.text("text", at).tolist())])
        for name, at in _rows_by_process(rows, rows.of_kind(kind)).items()
    }


def _tree(texts: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Each node's parent and frame."""
    nodes = (node.split(" ", 2) for text in texts for node in text.split(";"))
    return {node[0]: (node[1], node[2]) for node in nodes if len(node) == 3}


def _held(
    first_s: Floats,
    lines: Sequence[str],
    tree: Mapping[str, tuple[str, str]],
    slot_s: float,
    texts: dict[str, int],
) -> _Held:
    """Adds any new stack to `texts`. One whose frames a full disk tore away is left out."""
    codes, distinct, sizes = _words(lines)
    nodes = [word.partition("*") for word in distinct]
    known = {node: _text(node, tree) for node, _, _ in nodes}
    number = {node: texts.setdefault(text, len(texts)) for node, text in known.items() if text}
    stack = np.array([number.get(node, -1) for node, _, _ in nodes], np.int32)[codes]
    length_s = _whole_numbers([slots or "1" for _, _, slots in nodes])[codes] * slot_s
    end_s = _running(first_s, length_s, sizes)
    return _Held(end_s - length_s, end_s, stack)[stack >= 0]


def _text(node: str, tree: Mapping[str, tuple[str, str]]) -> str | None:
    frames: list[str] = []
    while node in tree and len(frames) < DEEPEST:
        node, frame = tree[node]
        frames.append(frame)
    return ";".join(reversed(frames)) if node == "0" else None


def _words(lines: Sequence[str]) -> tuple[Ints, list[str], Ints]:
    """Each word's code, the distinct words, and how many each line has."""
    split = pc.split_pattern(pa.array(lines, pa.large_string()), " ")
    words = split.flatten().dictionary_encode()
    return words.indices.to_numpy(), words.dictionary.to_pylist(), np.diff(split.offsets)


def _whole_numbers(words: Sequence[str]) -> Ints:
    try:
        return np.array(words, np.int32)
    except (ValueError, OverflowError):
        raise TelemetryError("This recording's stacks were altered. Use the original.") from None


def _running(first: Floats, amounts: Floats, sizes: Ints) -> Floats:
    """Each line's running total of its `sizes` amounts, counted from its own `first`."""
    total = np.append(0, np.cumsum(amounts))
    return total[1:] + np.repeat(first - total[np.cumsum(sizes) - sizes], sizes)


def _one_per_gpu(
    processes: Mapping[str, Process], held: Mapping[str, _Held]
) -> Iterator[tuple[Process, str, _Held]]:
    """While it lives, the surest process speaks for its GPU, and for the host's launchers too."""
    lives: dict[str | None, list[tuple[float, float]]] = defaultdict(list)
    for name in sorted(held, key=lambda name: -processes[name].standing):
        process, own = processes[name], held[name]
        if not len(own):
            continue
        life = own.start_s.min(), own.end_s.max()
        for device in process.devices:
            others = lives[device] + (lives[None] if process.standing == OTHER else [])
            taken = Intervals(*np.reshape(sorted(others), (-1, 2)).T).union()
            if len(free := own[taken.holding((own.start_s + own.end_s) / 2) < 0]):
                yield process, device, free
            lives[device].append(life)
        if process.standing != OTHER:
            lives[None].append(life)
