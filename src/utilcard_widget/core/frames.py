"""The little that every layer needs of a frame."""

import pandas as pd

COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def detached(frame: pd.DataFrame) -> pd.DataFrame:
    """An edit to either frame leaves the other as it was. On pandas 3 that costs nothing."""
    return frame.copy(deep=not COPIES_ON_WRITE)


def coded(labels: pd.Series) -> pd.Categorical:
    values = labels.array
    return values if isinstance(values, pd.Categorical) else pd.Categorical(values)
