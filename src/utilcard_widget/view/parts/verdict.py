"""The sentence that the card opens with, and what to do about it."""

from ...core.wording import duration
from ...model.budget.costs import price
from ...model.narrative.summary import left_out
from ...model.window import Window
from ..export import Payload

MOST_ACTIONS = 8


def verdict(window: Window) -> Payload:
    return {
        "sentence": window.verdict,
        "actions": advice(window, MOST_ACTIONS),
        "left_out": left_out(window),
    }


def advice(window: Window, most: int) -> list[Payload]:
    """The best few, with no evidence that the verdict has given already."""
    return [
        {
            "action": action,
            "saves": _at_stake(window, saves_s) if saves_s > 0 else "",
            "evidence": "" if evidence == window.verdict else evidence,
        }
        for action, saves_s, evidence in window.advice[:most]
    ]


def _at_stake(window: Window, saves_s: float) -> str:
    cost, _, per = price(window, saves_s) or ("", "", "")
    traced = f" of the {duration(window.ledger.duration_s)} traced" if window.measured else ""
    return f"At stake: {window.amount(saves_s)}{traced}{f', or {cost}{per}' if cost else ''}."
