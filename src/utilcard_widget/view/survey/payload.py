"""Everything that a survey draws. Its shape is written down in js/src/survey/payload.ts."""

import math
from dataclasses import replace
from itertools import islice

import pandas as pd

from ...cluster import verdict
from ...cluster.results import Swept
from ...core.wording import count, dollars, duration, listing, share
from ...model.report import window_of
from ..export import Payload, page_bytes
from ..parts.axis import clock
from ..parts.budget import budget
from ..payload import brief
from ..scene import Scene
from .picture import picture
from .tables import job_table, other_tables

MOST_CARDS = 24
EXPORT_BYTES = 1_700_000
"""With the script, a page then stays under 2 MB."""
EXPORT_ROWS = 50_000_000
"""The samples that an export reads again for its cards: a few seconds' worth."""


def overview(swept: Swept) -> Payload:
    return {
        "title": "Cluster survey",
        "subtitle": subtitle(swept),
        "badges": ["Simulated data"] * swept.store.frame.simulated,
        "summary": verdict.summary(swept),
        "verdict": {"sentence": verdict.losses(swept), "actions": _actions(swept)},
        "tiles": _tiles(swept),
        "budget": fleet_budget(swept),
        "duration_s": swept.duration_s,
        "clock": clock(swept.origin, swept.duration_s),
        "picture": picture(swept),
        "jobs": job_table(swept),
        "tables": other_tables(swept),
        "notes": swept.notes,
        "cards": [],
    }


def standalone(swept: Swept, job: str | None, for_export: bool) -> Payload:
    """With the open job's card; `for_export`, also those of the costliest jobs that fit."""
    payload = overview(swept)
    room, rows = EXPORT_BYTES - page_bytes(payload), EXPORT_ROWS
    rows_in = swept.claims.groupby("unit")["rows"].sum()
    names = [*filter(None, [job]), *islice(swept.summaries, MOST_CARDS * for_export)]
    for name in dict.fromkeys(names):
        if (size := rows_in[swept.summaries[name].unit]) > rows and name != job:
            continue
        scene = scene_of(swept, name)
        assert scene.window and scene.drawn
        card = replace(scene, drawn=brief(scene.window, scene.drawn)).payload(name, None)
        room, rows = room - page_bytes(card), rows - size
        if room < 0 and name != job:
            break
        payload["cards"].append(card)
    return payload


def scene_of(swept: Swept, name: str) -> Scene:
    return Scene.of(window_of(swept.report(name)))


def subtitle(swept: Swept) -> str:
    size = f"{swept.gpus:,g} GPUs" if swept.gpus != 1 else "1 GPU"
    size += f" on {count(len(swept.node_names), 'node')}" if swept.node_names else ""
    dated = isinstance(swept.origin, pd.Timestamp)
    since = f" from {swept.origin:%Y-%m-%d %H:%M %Z}".rstrip() if dated else ""
    return f"{size} · {duration(swept.duration_s)}{since}"


def fleet_budget(swept: Swept) -> list[Payload]:
    return budget(swept.buckets, lambda s: f"{verdict.hours(s * swept.gpus / 3600)} GPU-h")


def _actions(swept: Swept) -> list[Payload]:
    evidence = " ".join(f"{node}: {swept.nodes['evidence'][node]}" for node in swept.suspects[:3])
    action = verdict.next_steps(swept)
    return [{"action": action, "saves": "", "evidence": evidence}] * bool(action)


def _tiles(swept: Swept) -> list[Payload]:
    held, lost = swept.jobs["gpu_hours"].sum(), swept.jobs["lost_gpu_hours"].sum()
    suspects = swept.suspects

    def amount(title: str, gpu_hours: float, remark: str) -> tuple[str, str, str]:
        if math.isnan(swept.price):
            return title, verdict.hours(gpu_hours), f"GPU-hours{remark}"
        return (
            title,
            dollars(gpu_hours * swept.price),
            f"{verdict.hours(gpu_hours)} GPU-hours{remark}",
        )

    tiles = [
        amount("Held by jobs", held, f" in {count(len(swept.jobs), 'job')}"),
        amount("Lost by jobs", lost, f", {share(100 * lost / (held or 1), lost)}"),
        amount("With no job", verdict.unheld_gpu_hours(swept), ""),
        ("Suspect nodes", f"{len(suspects):,}", listing(suspects, 2) or "none beyond chance"),
    ]
    return [dict(zip(("title", "value", "remark"), tile, strict=True)) for tile in tiles]
