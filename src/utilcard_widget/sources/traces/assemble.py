"""Processes as one `Run`, on one clock."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ...core import wording
from ...core.run import Run
from ...core.trace import Trace
from .align import Alignment, align
from .process import Gpu, Process
from .samples import sample_table, step_table
from .windows import choose_window, common_folder

WELL_PAIRED = 0.9
"""A few collectives at each end of a trace are caught on only some ranks."""

_GPU_OPTION = (
    "Profile with activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], on AMD GPUs too."
)


def assemble(every: list[Process], notes: list[str]) -> Run:
    window, others = choose_window(every)
    notes = notes + others
    name = common_folder(window).resolve().name
    if len({process.origin.path for process in window}) == 1:
        name = f"{name}/{_stem(window[0])}".lstrip("/")
    processes = [process for process in window if process.has_gpu_work]
    if not processes:
        nothing = pd.DataFrame({"time": [], "device": [], "compute_share": []})
        return Run(nothing, notes=(_why_empty(window), *notes), name=name)

    labels = _labels(window)
    alignment = align(processes)
    starts_s = alignment.start_s + [min(g.rank.span_s[0] for g in p.gpus) for p in processes]
    for process, start_s in zip(processes, alignment.start_s - starts_s.min(), strict=True):
        # In place, which keeps one copy of each rank in memory.
        process.gpus[:] = _placed(process.gpus, labels[process], float(start_s))
    gpus = [gpu for process in processes for gpu in process.gpus]
    ranks = [gpu.rank for gpu in gpus]
    window_s = max(rank.span_s[1] for rank in ranks)
    notes += _notes(processes, labels, alignment)
    models = {gpu.model.name for gpu in gpus}
    return Run(
        sample_table(gpus, window_s),
        steps=step_table(gpus, window_s),
        notes=tuple(notes),
        name=name,
        gpu=models.pop() if len(models) == 1 else None,
        trace=Trace(ranks, alignment.absent, processes[0].origin.world_size),
    )


def _placed(gpus: list[Gpu], label: str, start_s: float) -> Iterator[Gpu]:
    """One process's GPUs, under its label and on the window's clock."""
    host = gpus[0].rank.host.shifted(start_s)
    for gpu in gpus:
        rank = replace(
            gpu.rank,
            device=f"{label} {gpu.rank.device}" if len(gpus) > 1 else label,
            gpu=gpu.rank.gpu.shifted(start_s),
            host=host,
            queued_s=gpu.rank.queued_s + start_s,
            span_s=(max(gpu.rank.span_s[0] + start_s, 0), gpu.rank.span_s[1] + start_s),
        )
        steps, memory = (
            np.add(gpu.steps, [0, start_s, start_s]),
            np.add(gpu.memory, [start_s, 0, 0]),
        )
        yield replace(gpu, rank=rank, steps=steps, memory=memory)


def _why_empty(window: list[Process]) -> str:
    if launches := sum(process.launches for process in window):
        calls = wording.count(launches, "launch call")
        return (
            f"GPU activity was on, and the trace holds {calls}, but no kernel was recorded. "
            "The profiler could not trace the GPU: look for CUPTI or "
            "ROCTracer warnings in the job's log, and run no second profiler beside it."
        )
    return f"The trace has no GPU events. {_GPU_OPTION}"


def _stem(process: Process) -> str:
    return re.sub(r"((\.pt\.trace)?\.json|\.sqlite)(\.gz)?$", "", process.origin.path.name)


def _labels(window: list[Process]) -> dict[Process, str]:
    """Among several files, one that names no rank goes by its own name."""
    if len({process.origin.path for process in window}) == 1:
        return {p: p.origin.label or f"rank {p.rank or 0}" for p in window}
    ranks = [process.rank for process in window]
    if None not in ranks and len(set(ranks)) == len(ranks):
        return {process: f"rank {process.rank}" for process in window}
    names = [f"{_stem(process)} {process.origin.label or ''}".strip() for process in window]
    if len(set(names)) < len(names):
        names = [f"{name} ({index + 1})" for index, name in enumerate(names)]
    return dict(zip(window, names, strict=True))


def _notes(processes: list[Process], labels: dict[Process, str], alignment: Alignment) -> list[str]:
    def who(some: list[Process]) -> str:
        return wording.listing([labels[process] for process in some])

    notes = []
    world_size = processes[0].origin.world_size or 0
    if world_size > len(labels):
        held = {process.rank for process in labels}
        absent = [f"rank {rank}" for rank in range(min(world_size, 1 << 20)) if rank not in held]
        notes.append(
            f"The files hold {len(labels):,} of the job's {world_size:,} ranks (missing: "
            f"{wording.listing(absent)}). The figures cover those alone, and the rank that the "
            "others wait for may be a missing one."
        )
    if hostbound := [process for process in labels if not process.has_gpu_work]:
        notes.append(f"Left out, with no GPU events: {who(hostbound)}. {_why_empty(hostbound)}")
    if (share := alignment.paired_share) < WELL_PAIRED:
        which = f"{1 - share:.0%} of the collectives" if share else "The collectives"
        notes.append(
            f"{which} do not pair up across the ranks, so no straggler is named for them. The "
            "traces may cover different steps, or lack events, which overstates idle time."
        )
    if alignment.adrift:
        notes.append(
            f"The clock of {who(alignment.adrift)} is far from the rest, and no collective sets "
            f"it. It is drawn from the start of {labels[processes[0]]}."
        )
    if overruns := sum(process.overruns for process in processes):
        notes.append(
            f"{wording.count(overruns, 'kernel')} overlapped the next in the same stream. Such "
            "time counts once. Dependent launches overlap by design, but so do wrong end times, "
            "which overstate Compute."
        )
    if repaired := sum(process.origin.repaired_names for process in processes):
        names = wording.count(repaired, "name")
        notes.append(f"The JSON was invalid: stray quotes in {names} were repaired.")
    for caveat in dict.fromkeys(caveat for process in processes for caveat in process.caveats):
        some = [process for process in processes if caveat in process.caveats]
        notes.append(
            f"{'The job' if some == processes else 'On ' + who(some) + ', the job'} {caveat}"
        )
    return notes
