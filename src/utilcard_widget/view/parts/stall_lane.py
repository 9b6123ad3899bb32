"""What the stall lane and the inspector say of each stall."""

import math
from typing import Any

import numpy as np

from ...core.arrays import Ints
from ...core.run import SIGNAL_TITLES
from ...core.wording import count, duration
from ...model.window import Window
from ..colours import fill
from ..export import Payload
from .marks import mark
from .rows import noun
from .tables import figures, gigabytes, moments, percents, text

MOST_STALLS = 12_000
"""As many as keep an export under 1.5 MB."""

BORROWED = "Too short to hold a sample: the figures are those of the sample before it."


def costliest(window: Window, most: int) -> Ints:
    """Rows of `report.stalls` inside the window, in time order."""
    rows = np.flatnonzero(window.listed.in_window)
    charged_s = window.listed.charged_s[rows]
    return np.sort(rows[np.argsort(-charged_s, kind="stable")[:most]])


def stalls(window: Window) -> Payload:
    rows = costliest(window, MOST_STALLS)

    def column(name: str) -> Any:
        return getattr(window.listed, name)[rows]

    covers = covered(window, column("scope"))
    busiest = zip(column("busiest_device"), column("busiest_pct").tolist(), covers, strict=True)
    words = {
        "start": moments("Opens", column("start_s"), window),
        "end": moments("Closes", column("end_s"), window),
        "duration": figures("Lasts", column("duration_s"), duration),
        "cause": text("Cause", column("cause")),
        "origin": text("Origin", column("origin")),
        "ongoing": text("State", np.where(column("ongoing"), "still going", np.array(None))),
        "culprit": text("Culprit", column("culprit")),
        "where": text("Code", column("where")),
        "covers": text("Covers", covers),
        "occupancy": percents(SIGNAL_TITLES[window.grid.metric], column("occupancy_pct")),
        "busiest": text(
            "Busiest",
            [
                None if math.isnan(pct) or name == held else f"{name}, {pct:.0f}%"
                for name, pct, held in busiest
            ],
        ),
        "memory": gigabytes("Peak memory", column("peak_memory_gb")),
        "evidence": text("Evidence", [window.listed.sentences(row) for row in rows], sort=False),
        "note": text("Note", column("note"), sort=False),
        "borrowed": text("", np.where(column("borrowed"), BORROWED, np.array(None))),
    }
    if len(window.grid.fleet) == 1:
        del words["busiest"]
    if window.measured:  # Its figures are exact, however short the stall.
        del words["borrowed"]
    fleet, elsewhere = window.grid.fleet, window.working_pct
    return {
        "caption": _caption(window, len(rows), words["origin"]["labels"]),
        "ids": column("id").tolist(),
        "start_s": column("start_s").astype("<f8"),
        "end_s": column("end_s").astype("<f8"),
        "words": {name: each for name, each in words.items() if each["labels"]},
        "elsewhere": "" if elsewhere is None else f"against {elsewhere:.0f}% between stalls",
        "fills": {cause: fill(cause) for cause in words["cause"]["labels"]},
        "culprits": {
            culprit: [mark(fleet, name) for name in fleet.each_named(culprit)]
            for culprit in words["culprit"]["labels"]
        },
    }


def covered(window: Window, scope_of: Ints) -> list[str | None]:
    """Which devices each stall holds up, where that is not all of them."""
    fleet = window.grid.fleet

    def name(devices: Ints) -> str | None:
        if len(devices) == len(fleet):
            return None
        if len(devices) == 1:
            return fleet.names[devices[0]]
        first, last = fleet.group_of[devices[[0, -1]]]
        place = f" of {fleet.groups[first]}" if len(fleet.groups) > 1 and first == last else ""
        return count(len(devices), noun(window)) + (place or f", from {fleet.names[devices[0]]}")

    names = {scope: name(window.stalls.scopes[scope]) for scope in set(scope_of.tolist())}
    return [names[scope] for scope in scope_of.tolist()]


def _caption(window: Window, listed: int, origins: list[str]) -> str:
    caption = "Click a stall to inspect it, then step with ← and →. A bubble's area is its length"
    caption += "; pale ones were detected, not declared." if "detected" in origins else "."
    if window.measured:
        caption += " The budget counts every gap; only the costliest have a bubble."
    if listed < (total := int(window.listed.in_window.sum())):
        caption += f" These are the {listed:,} costliest of {total:,}; report.stalls has them all."
    return caption
