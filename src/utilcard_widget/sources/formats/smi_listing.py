"""A reading per line, as from `rocm-smi --showuse`, `amd-smi metric` and `nvidia-smi -q`."""

import re

from ..normalise.samples import Options
from .parser import STAMP, Parser

_HEADER = ("device", "metric", "value")
_ROCM = re.compile(r"GPU\[(\d+)\]\s*: ([^:]{1,99}): (.*)")
_AMD_KEYS = {"GFX_ACTIVITY", "USED_VRAM", "TOTAL_VRAM", "SOCKET_POWER", "HOTSPOT", "EDGE"}
_NVIDIA_KEYS = {
    ("Utilization", "gpu"): "utilization.gpu",
    ("FB Memory Usage", "used"): "memory.used",
    ("FB Memory Usage", "total"): "memory.total",
    ("Power Readings", "power draw"): "power.draw",
    ("GPU Power Readings", "power draw"): "power.draw",
    ("GPU Power Readings", "instantaneous power draw"): "power.draw",
    ("Temperature", "gpu current temp"): "temperature.gpu",
    ("Clocks", "sm"): "clocks.sm",
}
"""These keys mean something only under their heading."""
_KEYS = "|".join([*_AMD_KEYS, *(key for _, key in _NVIDIA_KEYS), "timestamp"])
_OTHER_READING = re.compile(rf"(?i) {{4}}(?! *(?:{_KEYS}) *:| *GPU[\[:])[^:]*: *\S")


class Listing(Parser):
    gpu: str | None = None
    heading = ""

    @staticmethod
    def matches(head: str, options: Options) -> bool:
        listed = "    GFX_ACTIVITY: " in head or "==NVSMI LOG==" in head
        return listed or bool(re.search(r"GPU\[\d+\]\s{0,99}: GPU [Uu]se", head))

    def feed(self, text: str) -> None:
        """Nearly all of `nvidia-smi -q` is other readings, which are the same at every poll."""
        lines = text.split("\n")
        wanted = {line for line in set(lines) if not _OTHER_READING.match(line)}
        super().feed("\n".join(filter(wanted.__contains__, lines)))

    def take(self, line: str) -> bool:
        if reading := _ROCM.fullmatch(line.strip()):
            self.add(_HEADER, reading.groups())
            return True
        key, _, value = map(str.strip, line.partition(":"))
        if key in _AMD_KEYS:
            self.add(_HEADER, (self.gpu, key, value))
        elif metric := _NVIDIA_KEYS.get((self.heading, key.lower())):
            self.add(_HEADER, (self.gpu, metric, value))
        elif key in ("TIMESTAMP", "Timestamp"):
            self.stamp = value
        elif gpu := re.fullmatch(r"GPU:? (\d[\w:.]*)", line):
            self.gpu = gpu[1]
        elif line.startswith("    "):
            self.heading = self.heading if value else key
        else:
            return (line[0] == "=" or " : " in line) and not STAMP.search(line)
        return True
