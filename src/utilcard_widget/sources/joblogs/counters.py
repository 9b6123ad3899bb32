"""Incidents from the error counters that telemetry carries."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from ...core.faults import xid_text
from ..normalise.units import BLANK

PROMETHEUS_METRICS = (
    "DCGM_FI_DEV_XID_ERRORS",
    "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL",
    "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS",
    "DCGM_FI_DEV_ROW_REMAP_FAILURE",
    "DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL",
    "DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL",
    "DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL",
    "DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL",
    "DCGM_FI_DEV_PCIE_REPLAY_COUNTER",
    # As dcgm-exporter 4.9 names them.
    "DCGM_FI_DEV_XID_ERROR",
    "DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL",
    "DCGM_FI_DEV_ROW_REMAP_FAILED",
    "DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL",
    "DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL",
    "DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL",
    "DCGM_FI_DEV_PCIE_REPLAY_TOTAL",
)
_COUNTERS = {
    r"xid.*(count|total)": ("xid", "An Xid error, whose number this counter does not give."),
    r"(^|_)xid(_errors?|er)?$": ("xid", ""),  # The number of the last error, not a count.
    r"ecc_dbe_(vol|agg)_total|^dbecc|^ed[va]tl$|ecc_errors_uncorrected_\w+_total": (
        "ecc",
        "Uncorrectable ECC errors in GPU memory.",
    ),
    r"ecc_sbe_(vol|agg)_total|^sbecc|^es[va]tl$|ecc_errors_corrected_\w+_total": (
        "ecc",
        "Corrected ECC errors in GPU memory.",
    ),
    r"uncorrectable_remapped_rows|(remapped_rows|row_remap)_uncorrectable": (
        "ecc",
        "GPU memory was remapped after uncorrectable errors.",
    ),
    r"row_remap_fail|remapped_rows_failure": ("ecc", "GPU memory could not be remapped."),
    r"nvlink_recovery_error(_count)?_total": ("link", "NVLink errors that made a link retrain."),
    r"nvlink_(crc\w*|replay)_error(_count)?_total": ("link", "Corrected NVLink errors."),
    r"pcie_replay_(counter|total)|^rpctr$": ("link", "Corrected PCIe errors."),
}
"""The names of DCGM's fields, and of the columns of `dcgmi dmon` and `nvidia-smi`."""
QUIET_SAMPLES = 10
"""A counter that rests for fewer samples than this is still counting one incident."""


def is_counter(name: Hashable) -> bool:
    return _meaning(name) is not None


def counted(samples: pd.DataFrame) -> pd.DataFrame:
    """The incidents in a table of `time`, `device`, perhaps `group`, and named counters."""
    meanings = {name: meaning for name in samples if (meaning := _meaning(name))}
    found = [_incidents(samples, name, *meaning) for name, meaning in meanings.items()]
    if not (found := [table for table in found if len(table)]):
        return pd.DataFrame()
    # A volatile and an aggregate counter tell of the same errors.
    return pd.concat(found).drop_duplicates().sort_values("time", ignore_index=True)


def _meaning(name: Hashable) -> tuple[str, str] | None:
    words = re.sub(r"[\W_]+", "_", str(name).lower()).strip("_")
    return next((meaning for known, meaning in _COUNTERS.items() if re.search(known, words)), None)


def _incidents(samples: pd.DataFrame, name: Hashable, kind: str, text: str) -> pd.DataFrame:
    values = pd.to_numeric(samples[name], errors="coerce").astype(float)
    if not (values > 0).any():
        return pd.DataFrame()
    keys = [key for key in ("group", "device") if key in samples]
    table = samples[["time", *keys]].assign(value=values)[values.between(0, BLANK - 1)]
    table["gpu"] = table.groupby(keys, observed=True, dropna=False).ngroup()
    table = table.sort_values(["gpu", "time"], ignore_index=True)
    value, first = table["value"].to_numpy(), np.diff(table["gpu"], prepend=-1) > 0
    change = np.diff(value, prepend=0)
    if text:
        rises = np.flatnonzero((change > 0) & ~first)
        apart = np.diff(rises, prepend=-QUIET_SAMPLES) >= QUIET_SAMPLES
        opens = np.flatnonzero(apart | (np.diff(table["gpu"].to_numpy()[rises], prepend=-1) > 0))
        found = table.iloc[rises[opens]].assign(
            text=text, count=np.add.reduceat(change[rises], opens), earlier=False
        )
    else:
        # An exporter may leave the series out until its first error, which is then news.
        found = table[(value > 0) & (first | (change != 0))]
        found = found.assign(
            text=[xid_text(int(code)) for code in found["value"]],
            count=1.0,
            earlier=_opens_the_log(found, samples, keys),
        )
    return found.drop(columns=["value", "gpu"]).assign(kind=kind)


def _opens_the_log(found: pd.DataFrame, samples: pd.DataFrame, keys: list[str]) -> np.ndarray:
    began = samples.groupby(keys, observed=True, dropna=False, as_index=False)["time"].min()
    matched = found[[*keys, "time"]].merge(began, how="left", indicator=True)
    return (matched["_merge"] == "both").to_numpy()
