"""The costliest lines of the job's code."""

from ...core.wording import share
from ...model.window import Window
from ..export import Payload
from .tables import figures, table, text

MOST_LINES = 50


def code(window: Window) -> Payload | None:
    if not (lines := window.code[:MOST_LINES]) or not window.duration_s:
        return None
    where, cause, device, seconds = zip(*lines, strict=True)
    shares_pct = [100 * line_s / (window.base_s or window.duration_s) for line_s in seconds]
    return table(
        "Time by line" if window.empty else "Lost time by line",
        [
            text("Where", where),
            text("Cause", cause),
            *[text("Device", device)] * (not window.empty or len({*device}) > 1),
            figures("Time", seconds, window.amount),
            figures("Share", shares_pct, lambda pct: share(pct, pct, 1)),
        ],
    )
