"""Frames end to end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Ints
from ...core.blocks import in_blocks
from ...core.run import Run
from .numbers import by_row, distinct, is_coded


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Like `concat`, but categories stay categories, and stay fast."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    if len(frames) < 2:
        return frames[0] if frames else pd.DataFrame()
    tables = [dict(frame.items()) for frame in frames]
    names = dict.fromkeys(name for table in tables for name in table)
    coded = {
        name: joined([distinct(table[name]) for table in tables], [*map(len, frames)])
        for name in names
        if all(name in table and is_coded(table[name]) for table in tables)
    }
    plain = [
        pd.DataFrame({n: table[n] for n in table if n not in coded}, frame.index, copy=False)
        for table, frame in zip(tables, frames, strict=True)
    ]
    rest = pd.concat(plain, ignore_index=True)
    columns = {name: coded[name] if name in coded else rest[name] for name in names}
    return pd.DataFrame(columns, copy=False)


def stacked_samples(runs: Sequence[Run]) -> tuple[pd.DataFrame, str | None]:
    """The samples of all, and their one GPU model. Where they have several, each row says its."""
    if len(models := {run.gpu for run in runs}) == 1:
        return stack([run.samples for run in runs]), models.pop()

    def labelled(run: Run) -> pd.DataFrame:
        if "gpu_model" in run.samples or run.gpu is None:
            return run.samples
        model = pd.Categorical.from_codes(np.zeros(len(run.samples), np.int8), pd.Index([run.gpu]))
        return run.samples.assign(gpu_model=model)

    return stack([*map(labelled, runs)]), None


def beside(frame: pd.DataFrame, name: str, column: pd.Series) -> pd.DataFrame:
    """Like `assign`, which warns on a frame of over a hundred columns."""
    rest = frame.drop(columns=name) if name in frame else frame
    return pd.concat([rest, column.rename(name)], axis=1)


def joined(parts: Sequence[tuple[Ints, Any]], sizes: Sequence[int]) -> pd.Categorical:
    """Each part's codes and values as one column. Codes that fall short of its size repeat."""
    first, *others = [pd.Index(values) for _, values in parts if len(values)] or [pd.Index([])]
    recoded, categories = first.append(others).factorize()
    codes = np.empty(sum(sizes), np.min_scalar_type(-len(categories) - 2))
    tables = np.split(recoded, np.cumsum([len(values) for _, values in parts]))
    places = np.split(codes, np.cumsum(sizes))

    def fill(part: slice) -> None:
        own, table, place = parts[part.start][0], tables[part.start], places[part.start]
        if not np.array_equal(table, np.arange(len(table))):
            own = by_row(np.append(table, -1).astype(codes.dtype), own)
        whole = len(place) - len(place) % len(own)
        place[:whole].reshape(-1, len(own))[:], place[whole:] = own, own[: len(place) - whole]

    in_blocks(fill, len(parts), len(codes) // len(parts), step=1)
    return pd.Categorical.from_codes(codes, categories, validate=False)
