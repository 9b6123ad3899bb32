"""Results as plain JSON values."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

_PLAIN = (str, int, bool)


def plain(value: Any) -> Any:
    """Tables become lists of rows, and whatever is missing becomes None."""
    if isinstance(value, pd.DataFrame):
        table = value.reset_index() if value.index.name else value
        columns = [_cells(column) for _, column in table.items()]
        names = [*map(str, table)]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(value, pd.Series):
        return plain({"id": value.name, **value.to_dict()})
    if dataclasses.is_dataclass(value):
        return {
            field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int | str):
        return value
    return None if pd.isna(value) else str(value)


def _cells(column: pd.Series) -> list[Any]:
    """Most are plain already, and a table can have a million."""
    if column.dtype == float:
        return [cell if math.isfinite(cell) else None for cell in column.tolist()]
    return [
        cell if cell is None or type(cell) in _PLAIN else plain(cell) for cell in column.tolist()
    ]
