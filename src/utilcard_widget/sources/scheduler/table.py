"""Any table of jobs under our own names, with a row for each time that a job ran."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from ...core.arrays import Floats
from ...errors import TelemetryError
from ..normalise.clocks import seconds_of, shifted
from ..normalise.columns import inventory
from ..normalise.devices import device_label
from ..normalise.numbers import clean, shown
from ..normalise.times import as_dates, is_dated, not_a_time, parse_times, unparsed
from .hostlist import expand
from .sacct import ADVICE

_NAMES = {
    "job": ("job", "jobid", "jobidraw", "id", "jobname", "name"),
    "raw_id": ("jobidraw",),
    "user": ("user", "username", "owner", "uid"),
    "state": ("state", "status"),
    "start": ("start", "starttime", "started", "startedat", "begin", "starts"),
    "end": ("end", "endtime", "ended", "endedat", "stop", "ends"),
    "elapsed": ("elapsedraw", "elapsed", "duration", "durations"),
    "nodes": ("nodelist", "nodes", "node", "hosts", "host", "hostname", "group"),
    "devices": ("devices", "device", "gpuids", "gpu"),
    "gpus": ("alloctres", "gpus", "allocgres"),
    "failed_node": ("failednode",),
}
_NOTHING = {"", "-", "unknown", "none", "null", "(null)", "n/a", "nan", "nat", "<na>"}
_SHEET_DAYS = (36_526, 60_000)
"""From 2000 to 2064."""
_GPUS = re.compile(r"(?:^|,)(?:gres/)?gpu(:[^=,]+)?[=:](\d+)(K?)(?=,|$)")
_ELAPSED = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")


def job_table(frame: pd.DataFrame) -> pd.DataFrame:
    """`job`, `start`, `end` (null while it runs), `gpus` (null if unknown), and the rest of
    `_NAMES` as text. `nodes` and `devices` are tuples, empty where the table does not say."""
    frame = frame.reset_index(drop=True)
    given = _columns(frame)
    table = pd.DataFrame({name: _texts(given.get(name)) for name in ("job", "user")}, frame.index)
    table = table[table["job"].notna()]
    table = table if _spelled(given["job"].name) in ("job", "name") else _without_steps(table)
    given = {name: column[table.index] for name, column in given.items()}
    table = pd.DataFrame({n: table[n] if n in table else _texts(given.get(n)) for n in _NAMES})
    table["start"], table["end"] = _times(table, given)
    table = table[table["start"].notna() & ~_matching(table["nodes"], "None .*")]
    for name in ("job", "nodes"):
        _refuse(table, _matching(table[name], r".*\+"), name, f"is cut short. {ADVICE}")
    early = pd.Series(seconds_of(table["end"]) < seconds_of(table["start"]))
    _refuse(table, early, "end", "is before its start. Correct it, or give the times a zone.")
    table["nodes"] = _each(table["nodes"], lambda text: expand(text or ""))
    table["devices"] = _each(table["devices"], _devices)
    table["state"] = _each(table["state"], lambda text: text and re.split("[ +]", text.upper())[0])
    gpus = _each(table["gpus"], _gpus).astype(float)
    # Slurm counts GPUs only where it is set up to. Then no job has any, which says nothing.
    table["gpus"] = gpus if (gpus > 0).any() else np.nan
    return table.drop(columns="elapsed").reset_index(drop=True)


def runs_of(table: pd.DataFrame) -> pd.DataFrame:
    """Each record once, and a `name` for each: a job that ran again is `123#2` the second time."""
    table = table.sort_values(["start", "end"], kind="stable", na_position="first")
    table = table.drop_duplicates(["job", "start", "nodes", "devices"], keep="last")
    # Rows of one job that overlap are its parts, such as a row for each node.
    start_s, end_s = spans_of(table)
    job = table["job"].to_numpy()
    reach_s = pd.Series(end_s).groupby(job).cummax().groupby(job).shift(fill_value=-np.inf)
    nth = (reach_s <= start_s).groupby(job).cumsum()
    names = [name if n == 1 else f"{name}#{n}" for name, n in zip(job, nth, strict=True)]
    return table.assign(name=np.array(names, object)).reset_index(drop=True)


def spans_of(table: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each row's start and end in seconds. A job that still runs has no end."""
    return seconds_of(table["start"]), np.nan_to_num(seconds_of(table["end"]), nan=np.inf)


def _columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    spelled = {_spelled(name): at for at, name in enumerate(frame.columns)}
    found = {
        ours: frame.iloc[:, spelled[alias]]
        for ours, aliases in _NAMES.items()
        for alias in reversed(aliases)
        if alias in spelled
    }
    for name in ("job", "start", "elapsed" if "elapsed" in found else "end"):
        if name not in found:
            raise TelemetryError(f"The jobs need a column {name!r}: {inventory(frame)}. {ADVICE}")
    if "nodes" in found and found["nodes"].astype(str).str.fullmatch(r"\d+").all():
        del found["nodes"]  # How many, and not which.
    return found


def _spelled(name: object) -> str:
    return re.sub("[^a-z]", "", str(name).lower())


def _without_steps(table: pd.DataFrame) -> pd.DataFrame:
    """Fixed-width output cuts an id with `+`, maybe before its dot. A step follows its job."""
    cut = _matching(table["job"], r".*\+")
    pairs = zip(table["job"], table["job"].mask(cut).ffill().fillna(""), strict=True)
    follows = np.array([job.startswith(id_[:-1]) for id_, job in pairs], bool)
    step = _matching(table["job"], r"[\d_+]+\..*") | (cut & follows & table["user"].isna())
    return table[~step]


def _times(table: pd.DataFrame, given: dict[str, pd.Series]) -> tuple[pd.Series, pd.Series]:
    """A job that still runs is known to have run until the table was saved, and no longer."""
    stated = table["end"].notna().any()
    names = ["start", "end"] if stated else ["start"]
    column = pd.concat([given[name] for name in names], ignore_index=True)
    if column.dtype.kind not in "Miuf":
        column = pd.concat([table[name] for name in names], ignore_index=True)
    column.name = "start or end"
    times = parse_times(column)
    if (unread := unparsed(column, times)).any() or times.dtype.kind == "m":
        raise TelemetryError(f"{not_a_time(column, int(unread.argmax()))} {ADVICE}")
    if not is_dated(times) and times.dropna().between(*_SHEET_DAYS).all():
        times = _from_sheet(times, len(table))
    start = times[: len(table)].set_axis(table.index)
    elapsed_s = _each(table["elapsed"], _seconds).to_numpy(float)
    so_far = shifted(start, np.nan_to_num(elapsed_s)).where(elapsed_s > 0)
    if is_dated(start):
        so_far = so_far.dt.as_unit(start.dt.unit)
    return start, times[len(table) :].set_axis(table.index).fillna(so_far) if stated else so_far


def _from_sheet(times: pd.Series, jobs: int) -> pd.Series:
    """A spreadsheet's dates count days. As seconds, no job would last a minute."""
    if not times[jobs:].notna().any() or np.nanmax(times[jobs:].to_numpy() - times[:jobs]) > 60:
        return times
    return as_dates(((times - 25_569) * 86_400).round()).dt.tz_localize(None)


def _each(column: pd.Series, convert: Callable[[Any], object]) -> pd.Series:
    """Most cells repeat, and are converted once. A missing one is None."""
    codes, cells = pd.factorize(column)
    converted = np.fromiter(map(convert, [*cells.tolist(), None]), object)
    return pd.Series(converted[codes], column.index, object)


def _texts(column: pd.Series | None) -> pd.Series | None:
    if column is None:
        return None
    if infer_dtype(column).startswith("mixed"):
        cells = [",".join(map(clean, cell)) if is_list_like(cell) else cell for cell in column]
        column = pd.Series(cells, column.index, object)
    return _each(column, _text)


def _text(cell: object) -> str | None:
    text = clean(cell)
    if text.startswith("[") and text.endswith("]"):  # A list that was saved as text.
        text = re.sub("['\"]", "", text[1:-1])
    return None if text.lower() in _NOTHING else text


def _matching(column: pd.Series, pattern: str) -> pd.Series:
    matches = re.compile(pattern).fullmatch
    return _each(column, lambda text: bool(matches(text or ""))).astype(bool)


def _devices(text: str | None) -> tuple[str, ...]:
    """`0-3`, `0,2`, `gpu 0, gpu 1` or UUIDs."""
    text = re.sub(r"(?i)\b(gpu ?|cuda:)(?=\d)", "", text or "")
    text = re.sub(r"^(\d+)\.(?=[1-9])", r"\1,", text)  # `0,2` passes for a decimal comma.
    return tuple(map(device_label, expand(re.sub(r"(?<![\w-])\d+-\d+(?![\w-])", r"[\g<0>]", text))))


def _gpus(text: str | None) -> float:
    """`gres/gpu:a100=1` and `gres/gpu=1` are the same GPU. Slurm writes 1,024 as `1K`."""
    if not text or text.isdecimal():
        return float(text or "nan")
    found = [(bool(kind), int(n) * (1024 if k else 1)) for kind, n, k in _GPUS.findall(text)]
    total = next((n for typed, n in found if not typed), None)
    return total or (np.nan if text.endswith("+") else sum(n for _, n in found))


def _seconds(text: str | None) -> float:
    if match := _ELAPSED.fullmatch(text or ""):
        days, hours, minutes, seconds = map(float, match.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return float(text) if text and re.fullmatch(r"\d+(\.\d+)?", text) else np.nan


def _refuse(table: pd.DataFrame, rows: pd.Series, name: str, problem: str) -> None:
    if rows.any():
        row = table.iloc[int(rows.to_numpy().argmax())]
        raise TelemetryError(f"In job {shown(row['job'])}, {name} ({shown(row[name])}) {problem}")
