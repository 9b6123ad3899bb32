"""The array types that are passed around, and the few operations numpy lacks."""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Texts = NDArray[Any]
"""Python strings, with None where there is none."""
Index = Ints | slice

LONG_ROW = 512
"""numpy pays to start each row of a reduction, which on 8 GPUs is most of the cost."""


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`arange(start, start + length)` for each pair, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def divided(values: Ints, by: int) -> tuple[Ints, Ints]:
    """`np.divmod`, which is four times as slow."""
    whole = values // by
    return whole, values - whole * by


def ratio(top: Floats, bottom: Floats | Ints) -> Floats:
    """`top / bottom`, and NaN where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def highest(values: Floats, axis: int | tuple[int, ...] | None = None) -> Floats:
    """The maximum of the values present, and NaN where there are none."""
    if axis == 0 and values.ndim == 2 and len(values):
        return per_column(np.fmax, values)
    return np.fmax.reduce(values, axis=axis, initial=np.nan)


def capped(values: Floats, cap: float) -> Floats:
    """`np.minimum`, which is three times as slow with a plain number."""
    return values.clip(-np.inf, cap)


def per_column(combine: np.ufunc, matrix: NDArray[Any], dtype: DTypeLike | None = None) -> Any:
    """`combine.reduce(matrix, axis=0)`, with a narrow matrix's rows first laid side by side."""
    rows, width = matrix.shape
    abreast = LONG_ROW // max(width, 1)
    if abreast > 1 and rows > LONG_ROW and width > 1 and matrix.flags.c_contiguous:
        whole = rows - rows % abreast
        wide = combine.reduce(matrix[:whole].reshape(-1, abreast * width), axis=0, dtype=dtype)
        matrix = np.vstack([wide.reshape(abreast, width), matrix[whole:]])
    return combine.reduce(matrix, axis=0, dtype=dtype)


def quantile(values: Floats, chosen: Bools, share: ArrayLike = 0.5) -> Floats:
    """Of each column's chosen values that are present; NaN where there are none."""
    ordered = np.where(chosen, values, np.nan).T.astype(np.float32, order="C")
    ordered.sort(axis=1)
    present = (ordered == ordered).sum(axis=1)
    return ordered[np.arange(len(ordered)), (present * share).astype(int)]


def any_per_row(mask: Bools) -> Bools:
    """Eight cells are tested at once, as one number."""
    words = np.ascontiguousarray(mask).view(f"u{math.gcd(mask.shape[1], 8)}")
    if 0 < words.shape[1] <= 16:
        return np.asarray(reduce(np.bitwise_or, words.T) != 0)
    return np.asarray(np.bitwise_or.reduce(words, axis=1) != 0)


def ascending_set(values: Ints) -> Ints:
    """`np.unique`, which since numpy 2.3 hashes, and is far slower than this."""
    ordered = np.sort(values, axis=None)
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) != 0]


def golden_steps(count: int) -> Floats:
    """Places in `[0, 1)` to sample at. Golden-ratio steps cannot lock on to a job's own rhythm."""
    return np.arange(count) * ((5**0.5 - 1) / 2) % 1


def dot(one: NDArray[Any], other: NDArray[Any]) -> float:
    """`one @ other`, without BLAS, whose threads go on spinning and slow the next pass down."""
    return float((one * other).sum())


def known(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def sums_by(index: Ints, values: Floats, size: int = 0) -> Floats:
    """For each number in `range(size)`, the sum of the values that have it as their index."""
    return np.bincount(index, values, size).astype(float, copy=False)
