"""Dollars and energy by cause."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...core.wording import dollars
from .account import Account
from .gpu_seconds import gpus

HOUR_S = 3600
LEAST_USD = 0.10
"""A profiler's few steps cost less than this, and read better as a rate."""


def usd(account: Account, seconds: float) -> float | None:
    """What `seconds` of the budget cost, on every GPU in the log."""
    price = account.usd_per_gpu_hour
    return None if price is None else price * gpus(account) * seconds / HOUR_S


def spent_usd(account: Account) -> float | None:
    """The time that jobs held, and other time that has data."""
    return usd(account, sum(account.priced_s.values())) if account.seconds else None


def price(account: Account, seconds: float) -> tuple[str, str, str] | None:
    """Of these seconds and of all, and "/h" if they are too small to give but as a rate."""
    cost, total = usd(account, seconds), spent_usd(account)
    if cost is None or not total:
        return None
    if total >= LEAST_USD:
        return dollars(cost, total), dollars(total), ""
    times = HOUR_S / account.base_s
    hourly = usd(account, HOUR_S) or 0
    return dollars(cost * times, hourly), dollars(hourly), "/h"


def costs(account: Account) -> pd.DataFrame:
    """The budget's buckets, with NaN for a price not given or power not measured."""
    seconds = account.seconds
    amounts = np.array([*account.priced_s.values()], float)
    return pd.DataFrame(
        {
            "bucket": [*seconds],
            "seconds": np.array([*seconds.values()], float),
            "gpu_hours": amounts * gpus(account) / HOUR_S,
            "usd": np.array([usd(account, amount) for amount in amounts], float),
            "mwh": np.array([account.mwh.get(bucket) for bucket in seconds], float),
        }
    )
