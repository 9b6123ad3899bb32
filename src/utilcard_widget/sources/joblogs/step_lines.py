"""The lines that may each tell of a step, as numbers."""

from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Floats
from . import patterns
from .lines import Lines, any_of, tabled

STYLES = [*dict.fromkeys(patterns.STEPS.values())]
_UNITS_S = {b"ms": 1e-3, b"s": 1.0, b"m": 60.0, b"h": 3600.0}
_BLANK: dict[str, np.generic] = {
    "style": np.int8(0),  # A place in `STYLES`.
    "step": np.float64(np.nan),
    "total": np.float32(np.nan),
    "epoch": np.float32(np.nan),
    "step_s": np.float64(np.nan),
    "elapsed_s": np.float64(np.nan),
    "loss": np.True_,  # Whether it names one. A framework's own line need not.
    "validation": np.False_,
}


def step_lines(lines: Lines) -> pd.DataFrame:
    """By line."""
    found = lines.by_pattern(patterns.STEPS)
    return tabled([_read(own, pattern) for pattern, own in found], _BLANK)


def _read(lines: Lines, pattern: str) -> tuple[Lines, dict[str, Any]]:
    """Without the lines that are no step after all, or that repeat the one before."""
    if (style := patterns.STEPS[pattern]) == "result":
        return lines, {"style": STYLES.index(style), "validation": True}
    columns: dict[str, Any] = lines.numbers(pattern)
    kept = np.ones(len(lines), bool)
    if style in patterns.GENERIC:
        columns["loss"] = loss = lines.matching(patterns.LOSS)
        columns["epoch"] = _said(lines, [patterns.EPOCH])
        if style == "bar":
            trains = loss & ~lines.matching(patterns.EVALUATING_BAR)
            kept = (trains | ~lines.matching(patterns.OTHER_BAR)) & (columns["step"] > 0)
        else:
            validating = lines.matching(patterns.VALIDATING)
            columns["validation"] = validating & ~lines.matching(patterns.TRAINING)
            kept = loss | ~lines.matching(patterns.IN_PASSING)
    if style != "bar":  # Where each of many ranks prints every step, memory would grow with them.
        told = (columns[name] for name in ("step", "loss", "validation") if name in columns)
        kept[1:] &= ~(kept[:-1] & np.logical_and.reduce([one[1:] == one[:-1] for one in told]))
    lines, columns = lines[kept], {name: values[kept] for name, values in columns.items()}
    columns["step_s"] = _said(lines, patterns.STEP_TIMES)
    if style in patterns.GENERIC or style == "NeMo":
        columns["elapsed_s"] = _said(lines, patterns.ELAPSED)
    return lines, columns | {"style": STYLES.index(style)}


def _said(lines: Lines, spellings: list[str]) -> Floats:
    """An amount, in seconds if it has a unit, by the first spelling that each line has."""
    values = np.full(len(lines), np.nan)
    for pattern, own in lines[lines.matching(any_of(spellings))].by_pattern(spellings):
        said = own.numbers(pattern, unit=_UNITS_S)
        minutes = 60 * np.fmax(said.get("h", 0), 0) + said.get("m", 0)
        rows = slice(None) if len(own) == len(lines) else lines.at.searchsorted(own.at)
        values[rows] = 60 * minutes + said["amount"] * said.get("unit", 1)
    return values
