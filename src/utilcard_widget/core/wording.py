"""Quantities as people read them."""

import math
from collections.abc import Sequence


def count(number: int, noun: str, plural: str | None = None) -> str:
    """`1 stall`, `1,204 stalls`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Sequence[str], most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 5 more`."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most + 1 else [*names]
    return " and ".join([", ".join(shown[:-1]), shown[-1]]) if len(shown) > 1 else "".join(shown)


def duration(seconds: float) -> str:
    """`640 µs`, `12.5 ms`, `38 s`, `3m 30s`, `2h 05m`, `7d 1h`."""
    if seconds == 0:
        return "0 s"
    for unit, size, limit in (("µs", 1e-6, 999.5), ("ms", 1e-3, 999.5), ("s", 1.0, 99.95)):
        if seconds / size < limit:
            return f"{seconds / size:.3g} {unit}"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m {rest:02}s" if rest else f"{minutes} min"
    hours, rest = divmod(round(seconds / 60), 60)
    if hours < 48:
        return f"{hours}h {rest:02}m" if rest else f"{hours} h"
    days, rest = divmod(round(seconds / 3600), 24)
    return f"{days}d {rest}h" if rest else f"{days} days"


def position(seconds: float, window_s: float) -> str:
    """A moment counted from the window's start: `4:00`, `1:02:03`, or `12.4 ms` in a short one."""
    if window_s < 2:
        return f"{seconds * 1e3:.{2 if window_s < 0.1 else 1}f} ms"
    if window_s < 60:
        return f"{round(seconds, 2):g} s"
    minutes, rest = divmod(math.floor(seconds + 0.5), 60)
    if window_s < 3600:
        return f"{minutes}:{rest:02}"
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def dollars(amount: float, total: float = 0.0) -> str:
    """`$1,480`, `$12.40`, `$0.0031`. Parts of one `total` are rounded alike."""
    total = max(amount, total)
    digits = 0 if total >= 1000 else 2 if total >= 0.1 or not amount else None
    if digits is not None and amount and not round(amount, digits):
        return f"<${10**-digits:g}"
    return f"${amount:,.{1 - math.floor(math.log10(amount)) if digits is None else digits}f}"


def gpu_hours(hours: float) -> str:
    """`1,204 GPU-hours`, `0.42 GPU-hours`."""
    if 0 < hours < 0.001:
        return "<0.001 GPU-hours"
    number = f"{hours:,.0f}" if hours >= 100 else f"{hours:.{2 + (hours >= 1)}g}"
    return f"{number} GPU-hour{'s' * (number != '1')}"


def energy(mwh: float, total_mwh: float = 0.0) -> str:
    """`1.49 kWh`. Parts of one `total_mwh` share its unit, so that they can be compared."""
    if math.isnan(mwh):
        return "unknown"
    total = max(mwh, total_mwh)
    unit, size = ("MWh", 1) if total >= 1 else ("kWh", 1e3) if total >= 1e-3 else ("Wh", 1e6)
    return f"{mwh * size:,.{2 if total * size < 100 else 1}f} {unit}"


def share(pct: float, some: float, digits: int = 0) -> str:
    """`12%`; or `<1%` and `>99%`, where it would read as none though there is `some`, or as all."""
    least = 10**-digits
    if some and not round(pct, digits):
        return f"<{least:g}%"
    if round(pct, digits) == 100 and round(pct, 6) < 100:
        return f">{100 - least:g}%"
    return f"{pct:.{digits}f}%"


def magnitude(number: float) -> str:
    """`36M`, `8B`, `1.2T`."""
    for suffix, size in (("T", 1e12), ("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= 0.9995 * size:
            return f"{float(f'{number / size:.3g}'):,g}{suffix}"
    return f"{number:.3g}"
