"""One rank's exact seconds, by what ran."""

import numpy as np

from ....core.intervals import Intervals
from ....core.trace import Kind, Rank


def breakdown(rank: Rank, start_s: float, end_s: float) -> dict[str, float]:
    first_s, last_s = np.clip([start_s, end_s], *rank.span_s)

    def covered_s(time: Intervals) -> float:
        return float(time.clipped(first_s, last_s).length_s.sum())

    gpu, loader = rank.gpu, rank.host.of(Kind.LOADER).union()
    busy = gpu.union()
    gaps = busy.gaps().clipped(first_s, last_s)
    compute_s, busy_s, idle_s = map(covered_s, (rank.compute, busy, gaps))
    kernels_s = covered_s(gpu[gpu.kind != Kind.COPY].union())
    seconds = {
        "compute_s": compute_s,
        "comm_s": kernels_s - compute_s,
        "hidden_comm_s": covered_s(gpu.of(Kind.COMMUNICATION).union()) - (kernels_s - compute_s),
        "copy_s": busy_s - kernels_s,
        "gpu_idle_s": idle_s,
        "edge_s": last_s - first_s - busy_s - idle_s,
        "loader_s": loader.seconds_within(gaps).sum() if len(loader) else np.nan,
    }
    # Rounding to a picosecond turns the subtractions' residue into a plain 0.
    return {name: abs(round(value, 12)) for name, value in seconds.items()}


def by_kernel_s(rank: Rank, start_s: float, end_s: float) -> dict[str, float]:
    """Its compute time. Where kernels overlap, the one that began first has the time."""
    kernels = rank.gpu.of(Kind.COMPUTE)
    totals_s = np.bincount(kernels.name, kernels.trimmed().clipped(start_s, end_s).length_s)
    return {rank.names[name]: totals_s[name] for name in np.flatnonzero(totals_s).tolist()}
