"""MLflow's file store: a file per metric, named after it, with lines of `timestamp value step`."""

import re
from pathlib import Path

from ..normalise.samples import Options
from .parser import Parser

POINT = re.compile(r"(\d{13}) (\S+) \d+")


def store_and_key(path: Path) -> tuple[str, str]:
    """The run's `metrics` folder, and the name of the metric in this file."""
    run, found, key = path.absolute().as_posix().rpartition("/metrics/")
    return (run + found, key) if found else ("metrics", path.name)


class MLflow(Parser):
    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self.pool, self.key = store_and_key(path)
        self.own_clock = True

    @staticmethod
    def matches(head: str, options: Options) -> bool:
        return not options.names and bool(POINT.fullmatch(head.partition("\n")[0].strip()))

    def take(self, line: str) -> bool:
        if point := POINT.fullmatch(line):
            self.add(("timestamp", "value", "metric"), (*point.groups(), self.key))
        return bool(point)

    def is_cut(self, line: str) -> bool:
        return False
