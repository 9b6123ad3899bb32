"""What a widget of ours needs to live in a notebook, and to outlive its kernel."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any, ClassVar

import anywidget
import ipywidgets
import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, display

from ..live.refresher import error_text
from .export import Payload, export, fragment, pack

COPY_EVERY_S = 20
"""A copy carries the whole script, which is too much to send at each refresh."""


class Hosted(anywidget.AnyWidget):
    """A payload goes down, a view syncs both ways, and the browser may ask for more."""

    _bundle: ClassVar[str]
    """The name of its script in static/."""
    _view_names: ClassVar[tuple[str, ...]]
    """The synced traits that make up the view."""

    _key = traitlets.Unicode().tag(sync=True)
    _payload = traitlets.Bytes().tag(sync=True)
    _revision = traitlets.Int().tag(sync=True)
    theme = traitlets.Enum(["auto", "light", "dark"], "auto").tag(sync=True)

    def __init__(self, payload: Payload, **traits: Any) -> None:
        self._copies: list[DisplayHandle] = []
        self._next_copy_at = 0.0
        self._lock = threading.RLock()
        self._copy_lock = threading.RLock()  # Data can arrive while the first copy is being shown.
        # The sheet has no width of its own, so an HBox must be told to share its own out.
        layout = ipywidgets.Layout(width="100%", min_width="0")
        super().__init__(_key=uuid.uuid4().hex, _payload=pack(payload), layout=layout, **traits)
        self.on_msg(self._on_message)
        self.observe(lambda _: self.set_trait("_revision", self._revision + 1), "_payload")
        if formatters := getattr(get_ipython(), "display_formatter", None):
            formatters.ipython_display_formatter.for_type(ipywidgets.Box, _show_box)

    def _standalone(self, view: Mapping[str, Any], for_export: bool) -> Payload:
        """A payload that shows this view without a kernel; `for_export`, other views too."""
        raise NotImplementedError

    def _answer(self, want: str, given: Mapping[str, Any]) -> object:
        """The reply to `kernel.ask(want, given)` in the browser."""
        raise NotImplementedError

    def _is_slow(self, want: str) -> bool:
        """Whether the answer waits on a server, and so must not hold up the kernel."""
        return False

    def to_html(self, path: str | PathLike[str] | None = None) -> str | None:
        """Write the current view as one page that works offline. With no path, return it."""
        view = self._view()
        return export(path, self._standalone(view, for_export=True), view, self._bundle)

    def close(self) -> None:
        if getattr(self, "comm", None) is not None:
            self.layout.close()
        super().close()

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """A refresh can overtake a click. The browser is then told what still holds."""
        with self._lock:
            try:
                super().set_state(sync_data)
            except traitlets.TraitError:
                self.send_state(self._view_names)

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
        bundle = super()._repr_mimebundle_(**kwargs)
        return bundle and (bundle[0] | self._copy(), bundle[1])

    def _ipython_display_(self) -> None:
        """Show a copy and the widget as two outputs.

        Given both in one, JupyterLab and nbconvert pick the widget even where it cannot load.
        """
        self._show_copy()
        if bundle := super()._repr_mimebundle_():
            display(bundle[0] | {"text/plain": ""}, metadata=bundle[1], raw=True)

    def _view(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._view_names}

    def _copy(self) -> dict[str, str]:
        view = self._view()
        page = fragment(self._standalone(view, for_export=False), view, self._key, self._bundle)
        return {"text/html": page, "text/plain": repr(self)}

    def _show_copy(self) -> None:
        with self._copy_lock:
            self._copies.append(display(self._copy(), raw=True, display_id=True))

    def _update_copies(self, at_leisure: bool = False) -> None:
        """Else a saved notebook would show what the widget held when it was first displayed."""
        with self._copy_lock:
            if not self._copies or (at_leisure and time.monotonic() < self._next_copy_at):
                return
            copy, self._next_copy_at = self._copy(), time.monotonic() + at_leisure * COPY_EVERY_S
            for handle in filter(None, self._copies):
                handle.update(copy, raw=True)

    def _on_message(self, _: Hosted, message: dict[str, Any], buffers: object) -> None:
        if message["want"] != "news" and self._is_slow(message["want"]):
            threading.Thread(target=self._reply, kwargs=message, daemon=True).start()
        else:
            self._reply(**message)

    def _reply(self, id: int, want: str, given: dict[str, Any]) -> None:
        try:
            if want == "export":
                wanted: object = self._standalone(given, for_export=True)
            elif want == "news":
                wanted = self._catch_up(given["revision"])
            else:
                wanted = self._answer(want, given)
            self.send({"id": id}, [pack(wanted)])
        except Exception as error:
            self.send({"id": id, "error": error_text(error)})

    def _catch_up(self, revision: int) -> float:
        """Colab drops what a thread sends, so the browser asks. Returns the kernel's time."""
        if revision != self._revision:
            with self._lock:
                self.send_state(["_payload", "_revision", *self._view_names])
            self._update_copies(at_leisure=True)
        return time.time()


def _show_box(box: ipywidgets.Box) -> None:
    """A box shows its children without asking them, so their saved copies are shown here."""
    for widget in _inside(box):
        widget._show_copy()
    if not hasattr(box, "_ipython_display_"):
        raise NotImplementedError  # IPython then shows the box as usual.
    box._ipython_display_()


def _inside(widget: ipywidgets.Widget) -> Iterator[Hosted]:
    if isinstance(widget, Hosted):
        yield widget
    for child in widget.children if isinstance(widget, ipywidgets.Box) else ():
        yield from _inside(child)
