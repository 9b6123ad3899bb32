"""Everything that a card draws. It grows with the pixels, not with the samples."""

from ..model.selection import Selection
from ..model.window import Window
from .export import Payload, page_bytes
from .features import LANES, SECTIONS, present
from .parts import axis, headline
from .parts.budget import budget
from .parts.capacity import capacity_payload, rolled_back
from .parts.inspector import detail
from .parts.jobs import jobs
from .parts.lanes import COLUMNS, lanes, signals
from .parts.marks import marks
from .parts.rows import MOST_ROWS
from .parts.stall_lane import costliest, stalls
from .parts.tables import tables
from .parts.verdict import verdict
from .viewport import Viewport, whole

SMALL_CELLS = 20_000
"""A run this small is sent whole in a few milliseconds, and then needs no kernel."""
FIRST_DETAILS = 5
EXPORT_BYTES = 1_380_000
"""With the script, a page then stays under 1.5 MB."""
ZOOM_BYTES = 150_000
"""Of that, for the zoom in view."""
EXPORT_DETAILS = 40
EXPORT_CELLS = 120_000
"""Of the strip in view, so that an export of a few devices has detail to zoom into."""
EXPORT_COLUMNS = 8192

METHOD = [
    "Each second of each GPU goes to one bucket: a stall's cause, else No data if the GPU was "
    "silent, else Unused if it did nothing all along, else work. The bar is the mean over the "
    "GPUs, so it totals the window. A MIG slice counts as its part of a GPU.",
    "Work is Compute, but for the part that was Underfed. Utilisation is the share of time in "
    "which any kernel ran, and Underfed is the time that a GPU fed to 90% would have saved. It "
    "has no bubble and no culprit.",
    "Lost time is all but Compute and No data. Where stalls overlap, the one that opened first is "
    "charged.",
    "Declared stalls come from you, measured ones from a profiler trace, and detected ones from "
    "comparing each GPU with its own working level.",
    "Occupancy says that a GPU is busy, not that it is efficient. Means skip missing samples.",
    "A name in bold on the strip is a culprit, or a GPU that behaves unlike the rest.",
    "A memory line follows its group's highest GPU. The axis need not start at 0, because what "
    "matters is the distance to the ceiling. 1 GB is 1,024 MiB.",
]


def has_something(window: Window) -> bool:
    """A training log, a recording or a dump has things to show even with no GPU samples."""
    run = window.run
    told = (run.steps, run.incidents, run.stacks)
    return not window.empty or any(map(len, told)) or bool(window.findings)


def overview(window: Window) -> Payload:
    """The first paint. A large run's other signals, details and tables wait to be asked for."""
    grid, titles = window.grid, signals(window)
    small = len(grid.row_s) * len(grid.fleet) <= SMALL_CELLS and not window.run.coarse
    return {
        "verdict": verdict(window),
        "tiles": headline.tiles(window),
        "jobs": jobs(window),
        "budget": budget(window.shown_buckets, window.amount),
        "clock": window.duration_s and axis.clock(grid.clock.origin, window.duration_s),
        "period_s": window.period_s or 0,
        "whole": whole(window),
        "signals": [{"name": name, "title": title} for name, title in titles.items()],
        "marks": marks(window),
        "stalls": stalls(window),
        "more_lanes": present(LANES, window),
        "sections": present(SECTIONS, window),
        "steps": axis.steps(window),
        "rolled_back": rolled_back(window),
        "findings": window.remarks,
        "notes": window.notes,
        "method": [] if window.empty else METHOD,
        "capacity": capacity_payload(window),
        "lanes": lanes(window, [*titles][: None if small else 1], whole(window)),
        "details": _details(window, FIRST_DETAILS if small else 0),
        "tables": tables(window) if small else None,
    }


def in_view(
    window: Window,
    drawn: Payload,
    signal: str | None,
    viewport: Viewport | None,
    selected: str | None,
) -> Payload:
    """`drawn`, with whatever it lacks to show this view without a kernel."""
    names, more = _in_the_strip(window, signal), []
    if all([each["signal"]] != names for each in drawn["lanes"]):
        more += lanes(window, names, whole(window))
    if viewport:
        more += lanes(window, names, viewport)
    known = selected in window.listed.place_of
    details = {selected: detail(Selection(window, selected))} if selected and known else {}
    return drawn | {"lanes": drawn["lanes"] + more, "details": drawn["details"] | details}


def complete(window: Window, drawn: Payload, signal: str | None) -> Payload:
    """`drawn`, with as much of the rest as fits in an export."""
    columns = min(EXPORT_COLUMNS, EXPORT_CELLS // min(len(window.grid.fleet) or 1, MOST_ROWS))
    # Causes pack small, so the occupancy behind them can be fine too.
    fine = [*dict.fromkeys([*_in_the_strip(window, signal), *[*signals(window)][:2]])]
    others = [name for name in signals(window) if name not in fine]
    drawn = drawn | {"details": _details(window, EXPORT_DETAILS), "tables": tables(window)}
    for coarser in (1, 2, 4, 8):  # Many noisy signals do not pack well.
        drawn["lanes"] = lanes(window, others, whole(window), COLUMNS // coarser)
        drawn["lanes"] += lanes(window, fine, whole(window), max(columns // coarser, COLUMNS))
        if page_bytes(drawn) <= EXPORT_BYTES - ZOOM_BYTES:
            break
    return drawn


def brief(window: Window, drawn: Payload) -> Payload:
    """`drawn`, with the least that makes it worth opening as one job of many in an export."""
    held = [each["signal"] for each in drawn["lanes"]]
    more = [name for name in [*signals(window)][:2] if name not in held]
    return drawn | {
        "lanes": drawn["lanes"] + lanes(window, more, whole(window)),
        "details": drawn["details"] or _details(window, FIRST_DETAILS),
    }


def _in_the_strip(window: Window, signal: str | None) -> list[str]:
    return [signal] if signal else [*signals(window)][:1]


def _details(window: Window, most: int) -> dict[str, Payload]:
    ids = window.listed.id[costliest(window, most)]
    return {stall: detail(Selection(window, stall)) for stall in ids}
