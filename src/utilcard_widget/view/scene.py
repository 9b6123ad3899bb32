"""A window as the card shows it, whole or with one job opened."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..analysis import analyze
from ..model.report import Report, window_of
from ..model.selection import Selection
from ..model.window import Window
from .drill_down import fetched_detail, fetched_lanes
from .export import Payload, page_bytes
from .parts import headline
from .parts.inspector import detail
from .parts.lanes import lanes, signals
from .parts.tables import tables
from .payload import EXPORT_BYTES, brief, complete, has_something, in_view, overview
from .viewport import fitted, whole

DEFAULT_TITLE = "GPU time"
EXPORT_JOBS = 24

LOADING = "The card fills in as soon as the data arrives."
EMPTY = (
    "The card needs a row per GPU per moment, with time, device and gpu_util (or sm_active). "
    "An nvidia-smi log, a profiler trace or UtilCard(demo()) would fill it."
)


@dataclass(frozen=True)
class Scene:
    """With no window, the card is waiting for one."""

    window: Window | None = None
    drawn: Payload | None = None
    job: str | None = None
    parent: Scene | None = None
    """For a job: the scene of all the jobs."""

    @staticmethod
    def read(data: Any, stalls: Any, **options: Any) -> Scene:
        return Scene.of(window_of(analyze(data, stalls, **options)))

    @staticmethod
    def of(window: Window) -> Scene:
        return Scene(window, overview(window) if has_something(window) else None)

    @property
    def everything(self) -> Scene:
        return self.parent or self

    def has_job(self, name: str) -> bool:
        window = self.everything.window
        return window is not None and any(job.name == name for job in window.jobs)

    def opened(self, job: str | None) -> Scene:
        """That job's scene; for None, or a job that is not there, that of all the jobs."""
        parent = self.everything
        if job == self.job:
            return self
        if job is None or parent.window is None or not self.has_job(job):
            return parent
        return replace(Scene.of(parent.window.job(job)), job=job, parent=parent)

    @cached_property
    def report(self) -> Report | None:
        return Report(self.window) if self.window else None

    @cached_property
    def signals(self) -> list[str]:
        """The default first."""
        return [*signals(self.window)] if self.window else []

    def state(self, error: str | None = None) -> str:
        if self.drawn:
            return "ready"
        return "error" if error else "loading" if self.window is None else "empty"

    def summary(self, error: str | None = None) -> str:
        if self.state(error) == "error":
            return f"The data could not be read. {error}"
        return "Waiting for data." if self.window is None else self.window.summary

    def payload(
        self,
        title: str | None,
        subtitle: str | None,
        view: Mapping[str, Any] | None = None,
        for_export: bool = False,
        error: str | None = None,
    ) -> Payload:
        """With a `view`, it can show that view without a kernel; `for_export`, others too.

        `error` is why the source last failed. Beside something to draw, it makes the card stale.
        """
        window, drawn = self.window, self.drawn
        whole_run = self.everything.window
        title = title or (whole_run and whole_run.run.name) or DEFAULT_TITLE
        if self.job and self.job != title:
            title = f"{title} / {self.job}"
        head = {
            "title": title,
            "subtitle": subtitle,
            "summary": self.summary(error),
            "job": self.job,
        }
        if window is None or drawn is None:
            return head | {"placeholder": self._placeholder(error)}
        if view:
            signal = view.get("signal") if view.get("signal") in self.signals else None
            viewport = fitted(view["viewport"], window) if view.get("viewport") else None
            drawn = complete(window, drawn, signal) if for_export else drawn
            drawn = in_view(window, drawn, signal, viewport, view.get("selected"))
        return head | {
            "subtitle": " · ".join(filter(None, [subtitle, *headline.context(window)])),
            "badges": headline.badges(window) + (["Saved copy"] if view and not for_export else []),
            "stale": error,
            "report": drawn,
        }

    def exported(
        self, title: str | None, subtitle: str | None, view: Mapping[str, Any], error: str | None
    ) -> Payload:
        """With the list of jobs and as many of the costliest as fit, to open with no kernel."""
        payload, parent = self.payload(title, subtitle, view, True, error), self.everything
        if not (parent.window and (self.job or parent.window.has_several_jobs)):
            return payload
        others, room = [], EXPORT_BYTES - page_bytes(payload)
        for name in [None, *(job.name for job in parent.window.jobs[:EXPORT_JOBS])]:
            if name != self.job and (other := parent.opened(name)).window and other.drawn:
                held = replace(other, drawn=brief(other.window, other.drawn)).payload(
                    title, subtitle
                )
                room -= page_bytes(held)
                if room < 0 and name is not None:
                    break
                others.append(held)
        return payload | {"others": others}

    def answer(self, want: str, given: Mapping[str, Any]) -> object:
        """A part that the first paint left out."""
        window = self.window
        assert window is not None
        if want == "lanes":
            viewport = fitted(given["viewport"], window) or whole(window)
            if window.run.coarse and viewport != whole(window):
                return fetched_lanes(window, given["signal"], viewport)
            return lanes(window, [given["signal"]], viewport)[0]
        if want == "detail":
            selection = Selection(window, given["stall"])
            return fetched_detail(selection) if window.run.coarse else detail(selection)
        return tables(window)

    def _placeholder(self, error: str | None) -> Payload:
        state = self.state(error)
        heading, lines = {
            "loading": ("Waiting for data", [LOADING]),
            "empty": ("No GPU samples", (self.window and self.window.notes) or [EMPTY]),
            "error": ("The data could not be read", [error]),
        }[state]
        return {"state": state, "heading": heading, "lines": lines}
