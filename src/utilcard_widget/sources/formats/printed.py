"""What training scripts print: `GPU 0: Util: 86%, Memory: 61/80 GB`, or `gpu=0 util=86`."""

import re
from functools import lru_cache

from ...core.run import OCCUPANCY
from ..normalise.columns import choose
from ..normalise.samples import Options
from ..normalise.vocabulary import meaning
from .csv_table import is_header
from .parser import STAMP, Parser
from .separated import TITLE_LINES, layout, split

_NUMBER = r"\d[\d.]{0,20}(?: ?(?:%|°?C|W|[MG]Hz|[KMG]i?B)(?![\w:=]))?"
_PAIR = re.compile(
    r"(?<![^\s,;|(\]])([A-Za-z][A-Za-z_.%()\[\] -]{0,40}?) ?[:=] *"
    rf"({_NUMBER}(?: ?/ ?{_NUMBER})?|N/A|(?<==)[\w.-]+)(?=$|[\s,;|)])"
)
_GPU = re.compile(r"\b(?:GPU|cuda)[ _:#\[]?(\d{1,3})\b(?!\.| ?%)]?:?", re.IGNORECASE)
LONGEST_LINE = 1000


@lru_cache(maxsize=1024)
def _name(label: str) -> str | None:
    """Without what a logging library put before it. None if it means nothing to us."""
    name = re.sub(r"^.*(\b(INFO|DEBUG|WARNING)\b\W*| - |\] )", "", label).strip()
    if (found := meaning(name)) and found.quantity == "time":  # A script's `time` is a step's.
        return name if "elapsed" in name.lower() else None
    return name if found or "cpu" in name.lower() else None  # What follows `cpu` may be the host's.


def _samples(line: str) -> list[dict[str, str]]:
    """The readings of each GPU in the line: `GPU 0: util=86% | GPU 1: util=90%` has two."""
    before, *named = _GPU.split(line[:LONGEST_LINE])
    each: dict[str, dict[str, str]] = {}
    for gpu, text in zip(named[::2], named[1::2], strict=True):
        each.setdefault(gpu, {"gpu": gpu}).update(_readings(text))
    return [found for found in each.values() or [_readings(before)] if _is_sample(tuple(found))]


def _readings(text: str) -> dict[str, str]:
    return {name: value for label, value in _PAIR.findall(text) if (name := _name(label))}


@lru_cache(maxsize=1024)
def _is_sample(names: tuple[str, ...]) -> bool:
    return bool(choose(names, {}).keys() & set(OCCUPANCY)) and "gpu" in " ".join(names).lower()


class Labelled(Parser):
    names: tuple[str, ...] = ()
    """Every label so far. Lines may each give a different few."""

    @staticmethod
    def matches(head: str, options: Options) -> bool:
        """A table's header outranks a title above it that quotes a reading."""
        found = False
        for line in [] if options.names else head.split("\n", TITLE_LINES)[:TITLE_LINES]:
            if _samples(line):
                found = True
            elif is_header(split(line, layout([line])[0]), options):
                return False
        return found

    def take(self, line: str) -> bool:
        if not (samples := _samples(line)):
            return False
        self.stamp = stamp[0] if (stamp := STAMP.search(line[:LONGEST_LINE])) else self.stamp
        for readings in samples:
            self.names += tuple(name for name in readings if name not in self.names)
            self.add(self.names, [readings.get(name) for name in self.names])
        return True

    def is_cut(self, line: str) -> bool:
        return super().is_cut("".join([*_readings(line[:LONGEST_LINE]).values()][-1:]))
