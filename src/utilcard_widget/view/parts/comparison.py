"""`compare`, and its result as a card."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from ...core.arrays import Floats
from ...core.causes import COMPUTE
from ...core.wording import count, duration
from ...errors import TelemetryError
from ...model.json_values import plain
from ...model.report import Report, window_of
from ...model.training.comparison import Verdict, judge, percent
from ..export import Payload, export, fragment
from .headline import Tile, as_tiles

SHOWN_CAUSES = 12


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Verdict):
    """A `Verdict` that draws in a notebook and exports."""

    title: str

    def __repr__(self) -> str:
        return f"<Comparison: {self.headline}>"

    def _repr_html_(self) -> str:
        return fragment(self._payload())

    @property
    def headline(self) -> str:
        return self.summary if self.passed is None else f"{_word(self)}. {self.summary}"

    def to_html(self, path: str | PathLike[str] | None = None) -> str | None:
        """Write one offline file; with no path, return its text."""
        return export(path, self._payload())

    def to_dict(self) -> dict[str, Any]:
        names = ("ratio", "passed", "threshold", "summary", "notes", "gaps")
        return {name: plain(getattr(self, name)) for name in names}

    def _payload(self) -> Payload:
        heading, head, rows = gap_table(self)
        gaps_pct = _folded(self, "pct")[1][:-1, 2]
        low, high = min(gaps_pct.min(), 0), max(gaps_pct.max(), 0)
        scale = 100 / max(high - low, 10)  # A gap of a percent or so must look small.
        comparison = {
            "verdict": _word(self),
            "passed": self.passed,
            "summary": self.summary,
            "tiles": as_tiles(_tiles(self)),
            "heading": heading,
            "head": head[1:],
            "gaps": [
                {
                    "cause": cause,
                    "cells": cells,
                    "left": (min(gap, 0) - low) * scale,
                    "width": abs(gap) * scale,
                    # In a share of a fixed window, more Compute is the good news.
                    "worse": (gap > 0) != (self.ratio is None and cause == COMPUTE),
                }
                for (cause, *cells), gap in zip(rows[:-1], gaps_pct, strict=True)
            ],
            "total": rows[-1][1:],
            "zero": -low * scale,
            "notes": " ".join(self.notes),
        }
        return {
            "title": self.title,
            "summary": self.headline,
            "comparison": comparison,
        }


def compare(
    report: Report, reference: Report, *, threshold: float = 0.95, title: str | None = None
) -> Comparison:
    """Judge a run against a reference: did a fix work, or is a cluster as good as it should be?

    Args:
        report: The run's `Report`, from `analyze`, or its card.
        reference: The same for the run to measure it against.
        threshold: The least `ratio` that passes.
        title: The heading. By default it names the two runs.
    """
    sides = [getattr(side, "report", side) for side in (report, reference)]
    for side in sides:
        if not isinstance(side, Report):
            found = type(side).__name__
            raise TelemetryError(f"compare takes two reports, and got {found}. Use analyze(...).")
    ours, theirs = (window_of(side).run.name for side in sides)
    named = f"{ours} against {theirs}" if ours and theirs and ours != theirs else None
    verdict = judge(window_of(sides[0]), window_of(sides[1]), threshold)
    return Comparison(**vars(verdict), title=str(title or named or "Run against reference"))


def gap_table(verdict: Verdict, minus: str = "−") -> tuple[str, list[str], list[list[str]]]:
    """A heading, column names, and worded rows that end in their total."""
    timed = verdict.gaps["gap_s"].notna().all()
    causes, values = _folded(verdict, "s" if timed else "pct")
    heading, digits = "Share of the GPU time, in percent", 1
    if timed:  # One unit and one precision throughout, so that a column can be added by eye.
        unit, values = ("seconds", values) if values.max() >= 10 else ("ms", values * 1e3)
        heading = f"Time per accepted step, in {unit}"
        digits = max(0, 3 - math.floor(math.log10(values.max())))

    def worded(value: float, sign: str = "") -> str:
        value = round(value, digits)
        return f"{value or 0:{sign if value else ''},.{digits}f}".replace("-", minus)

    rows = [
        [cause, worded(run), worded(reference), worded(gap, "+")]
        for cause, (run, reference, gap) in zip(causes, values.tolist(), strict=True)
    ]
    return heading, ["Cause", "Run", "Reference", "Gap"], rows


def _folded(verdict: Verdict, unit: str) -> tuple[list[str], Floats]:
    """Run, reference and gap for the causes that differ most, the others together, and in all."""
    gaps = verdict.gaps
    values = gaps[[f"{side}_{unit}" for side in ("run", "reference", "gap")]].to_numpy()
    shown = (gaps["gap_pct"].abs().rank(ascending=False, method="first") <= SHOWN_CAUSES).to_numpy()
    causes, rows = gaps["cause"][shown].tolist(), [*values[shown]]
    if not shown.all():
        causes.append(count(int((~shown).sum()), "other cause"))
        rows.append(values[~shown].sum(axis=0))
    return [*causes, "Total"], np.array([*rows, values.sum(axis=0)])


def _word(verdict: Verdict) -> str:
    return {True: "Passed", False: "Failed", None: "No verdict"}[verdict.passed]


def _tiles(verdict: Verdict) -> Iterator[Tile]:
    if verdict.ratio is None or verdict.run is None or verdict.reference is None:
        return
    yield "Work per GPU-second", percent(verdict.ratio, verdict.threshold), "of the reference's"
    for title, pace in ("Run's step", verdict.run), ("Reference's step", verdict.reference):
        remark = f"{count(round(pace.steps), 'step')} on {count(round(pace.gpus), 'GPU')}"
        yield title, duration(pace.step_s) if pace.steps else "None", remark
