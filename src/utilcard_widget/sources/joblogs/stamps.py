"""The times that lines carry, in whichever of the usual spellings."""

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats
from ..normalise.clocks import DAY_S, HOUR_S
from ..normalise.times import as_dates, days_spanned
from ..readers import ReadOptions
from .lines import Lines, tabled

_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_WORDS: dict[str, dict[bytes, float]] = {
    "name": {name: n for n, name in enumerate(_MONTHS.lower().encode().split(b"|"), 1)},
    "noon": {b"a": 0, b"p": 12},
    "sign": {b"+": 1, b"-": -1},
    "utc": {b"z": 0, b" utc": 0},
}
_TIME = r"(?P<h>\d?\d):(?P<m>\d\d):(?P<s>\d\d)(?P<fraction>[.,]\d{1,9})?(?: ?(?P<noon>[AP])M\b)?"
_ZONE = r"(?:(?P<utc>Z| UTC)| ?(?P<sign>[-+])(?P<zone_h>[01]\d):?(?P<zone_m>[034][05]))?"
_NAME = f"(?P<name>{_MONTHS})"
_YEAR = r"(?P<year>(?:20)?\d\d)"
_EITHER_ORDER = rf"(?:^|[^/\d])(?P<month>[0-3]?\d)/(?P<day>[0-3]?\d)/{_YEAR},? {_TIME}"
_FORMS = (
    rf"(?:^|[^/\d])(?P<year>20\d\d)[-/.]?(?P<month>[01]\d)[-/.]?(?P<day>[0-3]\d)"
    rf"[ T_,-]{_TIME}{_ZONE}",
    _EITHER_ORDER,
    rf"(?P<day>[0-3]\d)[.-](?P<month>[01]\d)[.-](?P<year>20\d\d),? {_TIME}",
    rf"(?P<day>[0-3]?\d)[-/ ]{_NAME}[-/ ]{_YEAR}[ :]{_TIME}",
    # `dmesg -T`, `date` and syslog
    rf"{_NAME} +(?P<day>\d\d?) {_TIME}(?:(?: [A-Z]{{3,4}})? (?P<year>20\d\d)\b)?",
    # glog, whose month PyTorch does not pad; then `05/20 06:31:05`
    rf"\b[IWEF](?P<month>[01]?\d)(?P<day>[0-3]\d) {_TIME}",
    rf"(?:^|\[)(?P<month>[01]\d)[-/](?P<day>[0-3]\d) {_TIME}",
    # A time that opens the line, or follows a date such as `26-03-02`, which may be in any order
    rf"(?:^(?:[^ ]*[\d\]]: ?|[A-Z]{{4,}}: ?)?\[?|\b\d\d[-/.]\d\d[-/.]\d\d ){_TIME}[\] ]",
    r"^\[?(?P<unix>1\d{9}(?:\.\d{1,9})?)[\] :,]",
)
STAMP_CUE = r"(?:^|[^<\d])\d?\d:\d\d:\d\d(?:[^<]|$)|^\[?1\d{9}"
OPENING_BYTES = 200
"""A time that comes later than this is something that the line says, not when it was written."""
_BLANK = {
    "date": np.int32(0),  # As `20260302`, with zeros for what is not stated.
    "either_order": np.False_,
    "day_s": np.float64(np.nan),
    "zone_s": np.float32(np.nan),
}


def stamps_of(lines: Lines) -> pd.DataFrame:
    """By line, for those that carry a time."""
    lines = lines.opening(OPENING_BYTES)
    lines = lines[lines.matching(STAMP_CUE)]
    return tabled([(own, _parts(own, form)) for form, own in lines.by_pattern(_FORMS)], _BLANK)


def _parts(lines: Lines, form: str) -> dict[str, Floats | bool | int]:
    said = lines.numbers(form, **_WORDS)
    if "unix" in said:
        return {"date": 1970_01_01, "day_s": said["unix"], "zone_s": 0}
    hours = said["h"]
    if "noon" in said:
        hours = np.where(said["noon"] >= 0, hours % 12 + said["noon"], hours)
    day_s = hours * HOUR_S + said["m"] * 60 + said["s"] + np.fmax(said.get("fraction", 0), 0)
    year = np.fmax(said.get("year", 0), 0)
    year = year + 2000 * ((year > 0) & (year < 100))
    date = year * 10_000 + said.get("name", said.get("month", 0)) * 100 + said.get("day", 0)
    zone_s = said.get("utc", np.nan)
    if "sign" in said:
        zone_s = np.fmax(zone_s, said["sign"] * (said["zone_h"] * HOUR_S + said["zone_m"] * 60))
    return {"date": date, "either_order": form == _EITHER_ORDER, "day_s": day_s, "zone_s": zone_s}


def resolved(
    stamps: pd.DataFrame, near: pd.Timestamp | None, written: pd.Timestamp
) -> tuple[pd.Series, bool]:
    """Seconds since 1970 by line, and whether they are UTC rather than some local time.

    A missing year or date is that of the lines around it or, failing those, nearest to `near`.
    With no `near` either, it is the last before the file was `written`.
    """
    has_zone = stamps["zone_s"].notna()
    zoned = bool(2 * has_zone.sum() > len(stamps))
    stamps = stamps[has_zone == zoned]  # The two kinds cannot be compared.
    dates, either_order, day_s, zone_s = (stamps[name].to_numpy() for name in _BLANK)
    firsts = np.flatnonzero(np.diff(dates, prepend=-1))  # A date is worked out once a day.
    year, month, day = _in_order(dates[firsts], either_order[firsts], near)
    midnights_s = _midnights_s(year, month, day)
    near_s = (near or written).tz_localize(None).timestamp()
    if (yearless := (year == 0) & (day > 0)).any():
        around_s = _filled(midnights_s, near_s if near else near_s - 180 * DAY_S)[yearless]
        years = 1970 + around_s // (365.25 * DAY_S) + np.array([[-1], [0], [1]])
        tried_s = _midnights_s(years, month[yearless], day[yearless])
        nearest = np.nan_to_num(np.abs(tried_s - around_s), nan=np.inf).argmin(axis=0)
        midnights_s[yearless] = np.take_along_axis(tried_s, nearest[None], 0)[0]
    seconds = midnights_s.repeat(np.diff(firsts, append=len(dates))) + day_s
    if (dateless := dates == 0).any():
        running_s = np.unwrap(day_s, period=DAY_S)
        first_s = np.round((near_s - running_s[0]) / DAY_S) * DAY_S
        seconds[dateless] = (running_s + _filled(seconds - running_s, first_s))[dateless]
    return pd.Series(seconds - zone_s if zoned else seconds, stamps.index).dropna(), zoned


def first_date(options: ReadOptions) -> pd.Timestamp | None:
    """Of the samples. It settles a time that leaves its year out, or may be day first."""
    first = None if options.clock is None else as_dates(options.clock.iloc[:1]).min()
    return first if isinstance(first, pd.Timestamp) else None


def _in_order(
    dates: np.ndarray, either_order: Bools, near: pd.Timestamp | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Years, months and days. `03/04/2026` is month first, unless day first fits better."""
    year, month, day = dates // 10_000, dates // 100 % 100, dates % 100
    if either_order.any():
        doubtful = zip(year[either_order], month[either_order], day[either_order], strict=True)
        month_first, day_first = days_spanned({*doubtful}, near)
        swapped = either_order & (day_first < month_first)
        month, day = np.where(swapped, day, month), np.where(swapped, month, day)
    return year, month, day


def _midnights_s(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> Floats:
    months = np.where((year > 0) & (month >= 1) & (month <= 12), (year - 1970) * 12 + month, np.nan)
    first = (months - 1).astype("datetime64[M]") - np.datetime64("1970-01-01")
    return first / np.timedelta64(1, "s") + (day - 1) * DAY_S


def _filled(values: Floats, otherwise: float) -> Floats:
    return pd.Series(values).ffill().bfill().fillna(otherwise).to_numpy()
