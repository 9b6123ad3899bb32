"""A column of times as seconds or datetimes."""

import re
import warnings
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import Bools, Floats, Ints
from ...core.blocks import THREADS
from ...errors import TelemetryError
from .numbers import MISSING, holding, is_numeric, is_wordy, numbers, shown, texts
from .vocabulary import SECONDS

EPOCH_S = (6e8, 4e9)
"""1989 to 2096. A count in this range, in seconds or a thousandth part, is since 1970."""

_ZONE_HOURS = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "MSK": 3}
_ZONE_HOURS |= {"JST": 9, "KST": 9, "HKT": 8, "SGT": 8, "AEST": 10, "AEDT": 11}
"""Only names that mean one thing; CST and IST do not."""

_ISO = r"^ *\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d:\d\d([.,]\d+)?(Z|[-+]\d\d:?\d\d)? *$"
_OTHER_DATE = re.compile(
    r" *(\d{4}-\d\d?-\d\d?|\d\d?[-./]\d\d?[-./]\d{4})([ T]\d\d?:\d\d(:[\d.]+)?\D*)?"
)
_ZONE_NAME = re.compile(r" (?![AP]M\b)([A-Z]{3,5}|[-+]\d\d(?:\d\d)?(?= \d{4}$))(?= \d{4}$|$)")
_OFFSET = re.compile(r":\d\d([.,]\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"(\d{1,4}):(\d\d)(?::(\d\d(?:\.\d*)?))? ?([AP]M)?", re.IGNORECASE)
_WITHOUT_HOURS = re.compile(r"[0-5]\d:[0-5]\d\.\d")
"""How Excel shows, and then saves, a time with a fraction of a second."""
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b,?(.*)")
_LAYOUTS = (
    "%a %b %d %H:%M:%S %Y",
    "%a %b %d %I:%M:%S %p %Y",
    "%a %d %b %Y %I:%M:%S %p",
    "%Y-%m-%d %I:%M:%S %p",
    "%d %b %Y %H:%M:%S",
)
"""`date` and its kin. Any other is read cell by cell, ten times as slowly."""
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^[\[(]|[\])]$", ""),
        (r"^[A-Z][a-z]{2} \d\d (?=[\d:.]{8,}$)", ""),  # `ts` writes no year.
        (r"(:\d\d)[,:](\d{3,9})\b", r"\1.\2"),  # Python's logging, `date -Ins`
        (r"^(\d{4})(\d\d)(\d\d)[-_ T]?(\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
        (r"^(\d{4}-\d\d-\d\d)[-_ T:](\d\d)[-_:.](\d\d)[-_:.](\d\d)", r"\1 \2:\3:\4"),
        (r"^(\d{4})年 ?(\d+)月 ?(\d+)日\D*(\d+)[:时時](\d+)[:分](\d+)秒?", r"\1-\2-\3 \4:\5:\6"),
    )
]


def is_dated(times: pd.Series) -> bool:
    return times.dtype.kind == "M"


def parse_times(
    column: pd.Series,
    unit: str | None = None,
    near: pd.Timestamp | None = None,
    zoned: bool = False,
) -> pd.Series:
    """Numbers stay numbers, in seconds; a time of day is a timedelta; what is neither is null.

    Of the two ways to read `02/03/2026`, the one closer to `near` is taken. A zone's name, as
    `date` prints it, counts if `zoned` or if it changes. Otherwise such times stay local.
    """
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "Mm":
        return pa.array(column).to_pandas().set_axis(column.index)
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    if is_dated(column):
        return column
    if is_numeric(column):
        return _seconds(column, unit)
    if (quick := usual_dates(column)) is not None:
        return quick
    if not is_wordy(column, SECONDS):
        values, scale, _ = numbers(column, SECONDS)
        return _seconds(pd.Series(values * np.nan_to_num(scale, nan=1.0), column.index), unit)
    codes, cells = texts(column)
    if 2 * sum(map(bool, map(_WITHOUT_HOURS.fullmatch, cells[:99]))) > len(cells[:99]):
        return _with_hours(cells, codes).set_axis(column.index)
    parsed = _from_text(cells, column, near, zoned)
    return parsed.reindex(codes).set_axis(column.index)


def assumed(column: pd.Series, times: pd.Series) -> list[str]:
    """Notes on what `parse_times` had to assume."""
    if is_numeric(column) or not times.count():
        return []
    rows = np.flatnonzero(times.notna())[[0, -1]].tolist()
    cells = [str(column.iloc[row]).strip() for row in rows]
    if any(map(_WITHOUT_HOURS.fullmatch, cells)):
        name = shown(column.name)
        return [f"{name} holds only minutes and seconds, so a gap of over half an hour is lost."]
    dates = [match for cell in cells if (match := _YEAR_LAST.match(cell))]
    if dates and all(12 >= int(date[1]) != int(date[3]) <= 12 for date in dates):
        day = times.iloc[rows[0]]
        return [f"{shown(cells[0])} could be day-first or month-first. It was read as {day:%d %B}."]
    return []


def from_spreadsheet(numbers: pd.Series) -> pd.Series | None:
    """Numbers as a spreadsheet's count of days from 1900, if that gives dates from 2000 to 2064."""
    if not is_numeric(numbers) or not 36_526 < _typical(numbers) < 60_000:
        return None
    return as_dates(((numbers - 25_569) * 86_400).round(3)).dt.tz_localize(None)


def as_dates(times: pd.Series) -> pd.Series:
    """Seconds since 1970 as UTC datetimes. Other times stay as they are."""
    if not is_numeric(times) or not EPOCH_S[0] < _typical(times) < EPOCH_S[1]:
        return times
    seconds = times.astype(float)
    return dates_of(seconds.where(seconds.abs() < 9e9).to_numpy()).set_axis(times.index)


def dates_of(seconds: Floats, zoned: bool = True) -> pd.Series:
    """Seconds since 1970, in UTC if they are `zoned`, and else on some local clock."""
    dates = pd.Series(np.round(seconds * 1e6).astype("datetime64[us]"), copy=False)
    return dates.dt.tz_localize("UTC") if zoned else dates


def days_spanned(dates: Set[tuple[int, int, int]], near: pd.Timestamp | None) -> list[float]:
    """How far these dates and `near` spread if they are month first, and if they are day first.

    Each is a year and two numbers. An order in which one of them does not exist spans forever.
    """
    spans = []
    for month, day in (1, 2), (2, 1):
        spelled = [f"{date[0]}-{date[month]}-{date[day]}" for date in dates]
        days = pd.to_datetime(spelled, format="%Y-%m-%d", errors="coerce")
        days = days if near is None else days.insert(0, near.tz_localize(None).normalize())
        spans.append(np.inf if days.hasnans else (days.max() - days.min()).days)
    return spans


def unparsed(column: pd.Series, times: pd.Series) -> Bools:
    """The rows that hold something, but gave no time."""
    if times is column or not times.hasnans:
        return np.array(False)
    return times.isna().to_numpy() & ~holding(column, MISSING.fullmatch)


def not_a_time(column: pd.Series, row: int) -> TelemetryError:
    return TelemetryError(
        f"Column {shown(column.name)} should hold times, but data row {row + 1:,} has "
        f"{shown(column.iloc[row])}. Give seconds, or dates such as 2026-03-02 09:00:00."
    )


def _with_hours(cells: list[str], codes: Ints) -> pd.Series:
    """Minutes and seconds in seconds. A step back of over half an hour opens the next hour."""
    within = pd.Series([_time_of_day_s(f"0:{cell}") for cell in cells]).reindex(codes)
    return within + 3600 * (within.ffill().diff() < -1800).cumsum()


def _typical(values: pd.Series) -> float:
    some = values.iloc[:: max(1, len(values) // 99)].dropna()
    return float(some.quantile(0.5, "higher")) if len(some) else 0.0


def _seconds(values: pd.Series, unit: str | None) -> pd.Series:
    if not isinstance(values.dtype, np.dtype):
        values = pd.Series(values.to_numpy(float, na_value=np.nan), values.index)
    if unit is None:
        typical = _typical(values)
        if 1.99e13 < typical < 2.1e13:  # 20260302090000
            digits = values.map("{:.0f}".format)
            dates = pd.to_datetime(digits, format="%Y%m%d%H%M%S", errors="coerce")
            if dates.count() > 0.9 * values.count():
                return dates
        fits = (u for u in ("ms", "us", "ns") if EPOCH_S[0] < typical * SECONDS[u] < EPOCH_S[1])
        unit = next(fits, None)
    scale = SECONDS[unit or "s"]
    return values if scale == 1 else values * scale if scale > 1 else values / round(1 / scale)


def usual_dates(column: pd.Series) -> pd.Series | None:
    """The common case in Arrow, many times faster: all dates are year-first and alike."""
    first = next((c for c in column.iloc[:9] if isinstance(c, str) and re.match(_ISO, c)), None)
    if first is None:
        return None
    zone = "UTC" if _OFFSET.search(first.strip()) else None
    kind = pa.timestamp("ns" if re.search(r"\d{7}", first) else "us", zone)
    try:
        text = pa.table({"time": column})[0].cast(pa.large_string())
        try:
            times = _cast(text, kind)
        except pa.ArrowInvalid:  # Spaces, repeated headers or torn rows.
            dated = pc.match_substring_regex(text, _ISO)
            others = text.filter(pc.invert(dated)).unique().to_pylist()
            if any(_OTHER_DATE.fullmatch(cell.replace("/", "-")) for cell in others):
                return None
            times = _cast(pc.if_else(dated, pc.ascii_trim_whitespace(text), None), kind)
    except pa.ArrowException:
        return None
    times = times.cast(pa.timestamp("us", zone), safe=False)
    return times.to_pandas().set_axis(column.index).rename(column.name)


def _cast(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    with ThreadPoolExecutor(THREADS) as pool:
        each = pool.map if text.num_chunks > 1 else map
        return pa.chunked_array([*each(lambda c: _as_iso(c).cast(kind), text.chunks)], kind)


def _as_iso(text: pa.Array) -> pa.Array:
    """With `-` for `/` and `.` for `,`. A pass over the bytes is far faster than one per cell."""
    valid, offsets, data = text.buffers()
    characters = np.frombuffer(data, np.uint8)
    for theirs, ours in b"/-", b",.":
        if theirs in characters[:256]:
            flips = (characters == theirs).view(np.uint8)
            flips *= theirs ^ ours
            characters = np.bitwise_xor(characters, flips, out=flips)
    buffers = [valid, offsets, pa.py_buffer(characters)]
    return pa.Array.from_buffers(text.type, len(text), buffers, offset=text.offset)


def _from_text(
    cells: list[str], column: pd.Series, near: pd.Timestamp | None, zoned: bool
) -> pd.Series:
    present = [cell for cell in cells[:: max(1, len(cells) // 99)] if re.search(r"\d", cell)]
    text = pd.Series(cells, dtype=object)
    for pattern, replacement in _REWRITES:
        if any(pattern.search(cell) for cell in present):
            present = [pattern.sub(replacement, cell) for cell in present]
            cells = [pattern.sub(replacement, cell) for cell in cells]
    if 2 * sum(bool(_TIME_OF_DAY.fullmatch(cell)) for cell in present) > len(present):
        return pd.Series(pd.to_timedelta([_time_of_day_s(cell) for cell in cells], unit="s"))
    if any(re.match(r"\d+ days?,? ", cell) for cell in present):
        return pd.to_timedelta(text, errors="coerce").dt.total_seconds()
    if any(_YEAR_LAST.match(cell) for cell in present):
        cells = _year_first(cells, column, near)
    return _dates(cells, column, zoned)


def _time_of_day_s(cell: str) -> float:
    if not (match := _TIME_OF_DAY.fullmatch(cell)):
        return np.nan
    hours = int(match[1]) % 12 + 12 * (match[4].upper() == "PM") if match[4] else int(match[1])
    return hours * 3600 + int(match[2]) * 60 + float(match[3] or 0)


def _year_first(cells: list[str], column: pd.Series, near: pd.Timestamp | None) -> list[str]:
    """Of day-first and month-first, the order in which the dates exist and follow each other."""
    matches = [_YEAR_LAST.match(cell) for cell in cells]
    days = {(int(_year(m[4])), int(m[1]), int(m[3])) for m in matches if m}
    spans = days_spanned(days, near)
    example = next(match for match in matches if match)
    if len(days) > 1 and min(spans) > 7 and max(spans) < np.inf:
        raise TelemetryError(
            f"In column {shown(column.name)}, {shown(example[0])} could be day-first or "
            "month-first. Write dates year first, as in 2026-03-02 09:00:00."
        )
    # Within one day either order gives the same durations.
    day_first = spans[1] < spans[0] or (spans[0] == spans[1] and example[2] != "/")
    month, day = (3, 1) if day_first else (1, 3)
    return [f"{_year(m[4])}-{m[month]}-{m[day]}{m[5]}" if m else "" for m in matches]


def _year(digits: str) -> str:
    return digits if len(digits) == 4 else f"20{digits}"


def _dates(cells: list[str], column: pd.Series, zoned: bool) -> pd.Series:
    cells = ["" if MISSING.fullmatch(cell) or len(cell) > 60 else cell for cell in cells]
    zones = [match[1] if (match := _ZONE_NAME.search(cell)) else None for cell in cells]
    if any(zones):
        cells = [_ZONE_NAME.sub("", cell) for cell in cells]
    dated = [cell for cell in cells if re.search(r"\d:\d\d|\d{4}.\d\d?.\d", cell)]
    aware = {bool(_OFFSET.search(cell)): cell for cell in dated}
    if len(aware) > 1:
        raise TelemetryError(
            f"Column {shown(column.name)} mixes times with and without a time zone, such as "
            f"{shown(aware[True])} and {shown(aware[False])}. Give all of them a zone, or none."
        )
    text = pd.Series(cells, dtype=object)
    text = text.where(text.isin(dated))
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        for layout in (*_LAYOUTS, "mixed"):
            if (left := text[times.isna()].dropna()).size:
                more = pd.to_datetime(left, format=layout, errors="coerce", utc=True)
                times = times.dt.as_unit("us").fillna(more.dt.as_unit("us"))
    if True in aware:
        return times
    named = list(dict.fromkeys(filter(None, zones)))
    if len(named) > (not zoned) and _ZONE_HOURS.keys() >= set(named):
        return times - pd.to_timedelta([_ZONE_HOURS[zone or named[0]] for zone in zones], unit="h")
    return times.dt.tz_localize(None)
