"""The boxed tables of plain `nvidia-smi` and `amd-smi`, and gpustat's list, saved in a loop."""

import re
from functools import lru_cache
from pathlib import Path

from ..normalise.samples import Options
from .csv_table import is_gpu_table
from .dmon import Aligned
from .parser import Parser
from .printed import Labelled
from .separated import TITLE_LINES

_VALUE = r"(?:[\d.]+ ?[A-Za-z%°]*|N/A|ERR!|Not Supported|Unknown Error)"
_MEMORY = rf"(?P<memory_used>{_VALUE}(?: ?/ ?{_VALUE})?)"
# Of nvidia-smi, amd-smi and gpustat, in that order, with runs of spaces as one: versions differ
# only in the widths. A GPU takes two lines of a box.
_FIRST_LINES = (
    r"\| ?(?P<index>\d+) (?P<name>[^|]*?)(?: (?:On|Off|TCC|WDDM|MCDM))? ?"
    r"\| ?(?:[\dA-Fa-f]+:[\dA-Fa-f:.]+|N/A) [^|]*\|[^|]*\|",
    rf"\| \w+:\w\w:\w\w\.\w (?P<name>[^|]*) \| {_VALUE} (?P<temperature>{_VALUE}) \S+ "
    r"(?P<power>N/A|[\d.]+)[^|]*\|",
)
_LAST_LINES = (
    rf"\| ?{_VALUE} (?P<temperature>{_VALUE}) \S+ (?P<power>{_VALUE}) ?/ ?\S+ ?"
    rf"\| ?(?:\d+% )?{_MEMORY} ?\| ?(?P<gpu_util_pct>{_VALUE})[^|]*\|",
    rf"\| (?P<index>\d+)(?: \S+){{3}} \| (?P<gpu_util_pct>\d+ ?%|N/A) {_VALUE} {_MEMORY} \|",
    r"\[(?P<index>\d+)] (?P<name>[^|]*) \| (?:(?P<temperature>\d+)|\?+)\S?C,(?: \S+ %,(?= \S+ %))?"
    rf" (?P<gpu_util_pct>\d+) %(?:[^|,]*, (?P<power>\d+)[ /\d]*W)?[^|]*\| {_MEMORY}.*",
)
_LINES = [re.compile(line) for line in (*_LAST_LINES, *_FIRST_LINES)]
_HEADER = ("index", "name", "temperature", "power", "memory_used", "gpu_util_pct")
_PREFIX = re.compile(r"^[^|+]{0,60}?[]:] (?=[|+]|\w{3} \w{3} )")
"""What a launcher puts before each line, as `srun --label` does."""
_WRITER = re.compile(r"\[?(?:rank)?(?P<rank>\d+)\]?: |(?P<host>[a-z][\w.-]*): ")
"""The task that srun names there, or the host that pdsh does."""
LONGEST_LINE = 400


class Boxed(Parser):
    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self.firsts: dict[str, dict[str, str]] = {}
        """What each writer's last line holds, if it was a GPU's first."""

    @staticmethod
    def matches(head: str, options: Options) -> bool:
        if re.search(r"\| *(NVIDIA-SMI \d|GPU-Util +Compute M|GFX-Uti)", head):
            return len(re.findall("GPU-Util|GFX-Uti", head)) > 1 or not _precedes_log(head, options)
        lines = [] if options.names else head.split("\n", 9)[:9]
        return any("gpu_util_pct" in _fields(line[:LONGEST_LINE]) for line in lines)

    def take(self, line: str) -> bool:
        line = line.strip()
        writer = None
        if line[0] not in "|+" and (prefix := _PREFIX.match(line)):
            writer, line = _WRITER.fullmatch(prefix[0]), line[prefix.end() :]
        first = self.firsts.pop(who := writer[0] if writer else "", {})
        if line.startswith(("+", "|-", "|=", "|     ")):  # Rules, and a GPU's third line.
            return True
        if "gpu_util_pct" in (fields := _fields(line[:LONGEST_LINE])):
            row = dict.fromkeys(_HEADER) | first | fields
            row |= {str(writer.lastgroup): writer[writer.lastindex or 0]} if writer else {}
            self.add(tuple(row), [*row.values()])
            return True
        self.firsts[who] = fields
        return line[0] == "|" and not first

    def is_cut(self, line: str) -> bool:
        return not line.rstrip().endswith(("|", "+", ")", "MB"))


def _precedes_log(head: str, options: Options) -> bool:
    """A job script often prints the box once, and then starts its logger."""
    lines = [line for line in head.split("\n", TITLE_LINES)[:TITLE_LINES] if line[:1] not in "|+"]
    rest = "\n".join(lines)
    tabled = any(is_gpu_table(line, options) for line in lines)
    return tabled or Aligned.matches(rest, options) or Labelled.matches(rest, options)


@lru_cache(maxsize=1024)
def _fields(line: str) -> dict[str, str]:
    """Most of a box's lines are the same at every poll."""
    line = " ".join(line.split())
    return next((match.groupdict() for one in _LINES if (match := one.fullmatch(line))), {})
