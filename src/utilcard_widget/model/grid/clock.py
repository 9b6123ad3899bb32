"""Between the samples' own clock and seconds from the window's start."""

import calendar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.arrays import Floats, Ints
from ...core.blocks import extent
from ...core.run import Instant
from ...core.wording import duration, position
from ...errors import TelemetryError

MONTHS = tuple(calendar.month_abbr[1:])
LONG_WINDOW_S = 3 * 3600
"""Past this, people look for a time of day and not for a time since the start."""
MAX_WINDOW_S = 3 * 365 * 86_400


@dataclass(frozen=True)
class Clock:
    origin: Instant
    """The window's start."""
    numbers_from_s: float = 0.0
    """Where a plain 0 falls against datetime samples. Only a narrowed window moves it."""

    def seconds(self, times: pd.Series, what: str) -> Floats:
        """Place numbers or datetimes in the window. `what` names them in an error."""
        dated = pd.api.types.is_datetime64_any_dtype(times)
        if not dated:
            numbers = times.to_numpy(dtype=float, na_value=np.nan)
            if isinstance(self.origin, pd.Timestamp):
                return numbers + self.numbers_from_s
            return numbers - self.origin
        example = times.min()
        if pd.isna(example):
            return np.full(len(times), np.nan)
        if not isinstance(self.origin, pd.Timestamp):
            raise TelemetryError(
                f"{what} holds dates such as {example}, but the samples' time is in seconds. "
                "Give both as dates, or both as seconds."
            )
        if (example.tz is None) != (self.origin.tz is None):
            raise TelemetryError(
                f"{what} ({example}) and the samples' time ({self.origin}) mix naive and "
                "zone-aware times. Give the naive side its time zone with .dt.tz_localize(...)."
            )
        return (times - self.origin).to_numpy() / np.timedelta64(1, "s")

    def place(self, instant: Instant) -> float:
        """Seconds from the window's start; NaN for a moment on another kind of clock."""
        try:
            apart = instant - self.origin  # type: ignore[operator]
        except TypeError:
            return np.nan
        return apart.total_seconds() if isinstance(apart, pd.Timedelta) else float(apart)

    def instant(self, seconds: float) -> Instant:
        if isinstance(self.origin, pd.Timestamp):
            return self.origin + pd.Timedelta(round(seconds * 1e9), "ns")
        return self.origin + seconds

    def is_dated(self, window_s: float) -> bool:
        """Whether moments in a window this long are told by the calendar."""
        return isinstance(self.origin, pd.Timestamp) and window_s > LONG_WINDOW_S

    def worded(self, seconds: float, window_s: float) -> str:
        """A moment as the card's axis gives it: `4:00`, or `Mar 2 14:05:00` in a long window."""
        if not (isinstance(self.origin, pd.Timestamp) and self.is_dated(window_s)):
            return position(seconds, window_s)
        # A card words thousands of these, and Timestamp and strftime take ten times as long.
        epoch_s = (self.origin.value + round(seconds * 1e9)) // 10**9
        at = datetime.fromtimestamp(epoch_s, self.origin.tzinfo or UTC)
        return f"{MONTHS[at.month - 1]} {at.day} {at.hour:02}:{at.minute:02}:{at.second:02}"

    def instants(self, seconds: Floats) -> pd.Index:
        if isinstance(self.origin, pd.Timestamp):
            return self.origin + pd.to_timedelta(np.round(seconds, 6), "s")
        return pd.Index(self.origin + seconds)

    def later(self, seconds: float) -> "Clock":
        """The clock of a window that opens `seconds` into this one."""
        return Clock(self.instant(seconds), self.numbers_from_s - seconds)


@dataclass(frozen=True, eq=False)
class Times:
    """The samples' times, as seconds from the window's start wherever they are indexed."""

    clock: Clock
    ticks: NDArray[Any]
    first_tick: Any
    per_s: float
    latest_s: float

    @staticmethod
    def of(times: pd.Series, ends: tuple[Any, Any] | None = None) -> "Times":
        """`ends` are the first tick and the last, if they are known."""
        numbers, per_s = ticks(times)
        first, last = ends or extent(numbers)
        origin = _instant(first, times)
        if not (float(last) - float(first)) / per_s <= MAX_WINDOW_S:
            raise TelemetryError(
                f"time runs from {origin} to {_instant(last, times)}, past the limit of "
                f"{duration(MAX_WINDOW_S)}. Remove the stray rows, or give numbers in seconds."
            )
        return Times(Clock(origin), numbers, first, per_s, (last - first) / per_s)

    def part(self, positions: Ints) -> "Times":
        """These times, in a window of their own."""
        numbers = self.ticks[positions]
        first, origin = numbers.min(), self.clock.origin
        if isinstance(origin, pd.Timestamp):
            origin += pd.Timedelta(int(first - self.first_tick), origin.unit)
        else:
            origin = float(first)
        return Times(
            Clock(origin), numbers, first, self.per_s, (numbers.max() - first) / self.per_s
        )

    def __len__(self) -> int:
        return len(self.ticks)

    def __getitem__(self, rows: slice | Ints) -> Floats:
        return self.seconds(self.ticks[rows])

    def scaled(self, rows: slice, per_s: float) -> Floats:
        """These rows' seconds times `per_s`, in fewer passes."""
        since = (self.ticks[rows] - self.first_tick).astype(float, copy=False)
        return np.multiply(since, per_s / self.per_s, out=since)

    def seconds(self, ticks: NDArray[Any]) -> Floats:
        return (ticks - self.first_tick) / self.per_s


def ticks(times: pd.Series) -> tuple[NDArray[Any], float]:
    """Times as plain numbers, with no copy, and how many of those make a second."""
    if times.dtype.kind != "M":
        return times.to_numpy(float), 1
    unit = _dates(times).unit
    numbers = times.to_numpy(f"datetime64[{unit}]").view(np.int64)
    return numbers, np.timedelta64(1, "s") / np.timedelta64(1, unit)


def _instant(tick: Any, times: pd.Series) -> Instant:
    if times.dtype.kind != "M":
        return float(tick)
    return pd.Timestamp(int(tick), unit=_dates(times).unit, tz=_dates(times).tz)


def _dates(times: pd.Series) -> Any:
    """What knows their unit and zone. `.dt` builds an index, which a thousand jobs would feel."""
    return times.array if isinstance(times.array, pd.arrays.DatetimeArray) else times.dt
