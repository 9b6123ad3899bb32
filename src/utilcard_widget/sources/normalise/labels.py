"""Labels as categories. On a large frame, hashing their strings is the costliest step."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from ...core.arrays import Ints
from ...core.blocks import BLOCK_CELLS, in_blocks, index_type, positions_of
from ...core.run import LABELS, Run, first_cycle
from ...core.wording import count
from .numbers import by_row, distinct, is_coded
from .stack import joined

FEWEST_CYCLES = 64
"""In a block of rows, of which one is hashed if the others repeat it."""


def encode_labels(run: Run) -> Run:
    notes = [*run.notes]
    return replace(run, samples=encoded(run.samples, notes), notes=tuple(notes))


def encoded(samples: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The rows that have a device, with categorical labels. Other columns are not copied."""
    if samples.empty:
        return samples
    if plain := [name for name in LABELS if name in samples and not is_coded(samples[name])]:
        cycle = first_cycle(samples)
        samples = samples.copy(deep=False)
        for name in plain:
            samples[name] = pd.Series(_encode(samples[name], cycle), samples.index, copy=False)
    if (codes := distinct(samples["device"])[0]).min() < 0:
        notes.append(f"Skipped {count(int((codes < 0).sum()), 'row')} without a device.")
        return samples[codes >= 0]
    return samples


def row_keys(columns: Iterable[pd.Series], rows: int) -> Ints:
    """A number for each combination of values, counted from 0 in the order of first sight."""
    keys: Ints = np.zeros(rows, np.int32)
    bound = 1
    for codes, values in map(distinct, columns):
        if bound * (len(values) + 1) >= 2**62:
            keys, bound = pd.factorize(keys)[0], rows
        bound *= len(values) + 1
        keys = keys.astype(index_type(bound), copy=False)
        keys *= len(values) + 1
        keys += codes
    return pd.factorize(keys)[0]


def device_keys(samples: pd.DataFrame) -> Ints:
    """One number per device."""
    return row_keys([samples[n] for n in ("group", "device") if n in samples], len(samples))


def combinations(columns: Mapping[str, pd.Series]) -> tuple[pd.DataFrame, Ints]:
    """The few distinct rows of some labels, and each row's place among them."""
    keys = row_keys(columns.values(), len(next(iter(columns.values()))))
    rows = positions_of(keys, int(keys.max()) + 1)
    few = {name: np.asarray(column.array.take(rows), object) for name, column in columns.items()}
    return pd.DataFrame(few, dtype=object), keys


def spread(few: pd.Series, keys: Ints, index: pd.Index) -> pd.Series:
    """A label for each of the `combinations`, as one for each row."""
    codes, names = _factorize(few.array)
    values = pd.Categorical.from_codes(by_row(codes, keys), pd.Index([*names]), validate=False)
    return pd.Series(values, index, name=few.name)


def _encode(labels: pd.Series, cycle: int) -> pd.Categorical:
    values, step = labels.array, cycle * max(FEWEST_CYCLES, 2 * BLOCK_CELLS // cycle)

    def hashed(rows: slice) -> tuple[NDArray[Any], Any]:
        # A log lists its devices in the same order at every poll: then one cycle says it all.
        block = values[rows]
        return _factorize(block[:cycle] if _repeats(block, cycle) else block)

    sizes = np.diff([*range(0, len(values), step), len(values)]).tolist()
    return joined(in_blocks(hashed, len(values), step=step), sizes)


def _repeats(values: Any, cycle: int) -> bool:
    if not pd.api.types.is_object_dtype(values):
        return values[cycle:].equals(values[:-cycle])
    objects = np.asarray(values)
    with suppress(TypeError):  # pd.NA is neither equal nor unequal.
        later, earlier = objects[cycle:], objects[:-cycle]
        # The first rows alone show most logs that do not repeat.
        return all(np.array_equal(later[:rows], earlier[:rows]) for rows in (2_000, None))
    return False


def _factorize(values: ExtensionArray) -> tuple[NDArray[Any], Any]:
    """Codes in the narrowest type. pandas would widen Arrow's, which adds a third to the cost."""
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        coded = values.__arrow_array__().dictionary_encode()
        one = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
        indices = one.indices.fill_null(-1) if one.null_count else one.indices
        codes, names = indices.to_numpy(), one.dictionary.to_pandas()
    else:
        codes, names = values.factorize()
    return codes.astype(np.min_scalar_type(-len(names) - 2)), names
