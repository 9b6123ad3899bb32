"""What a file's path says of its node and its run."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

_ROTATED = re.compile(r"(.+\.[a-z]+?)(?:\.(\d{1,3})|-(\d{8,10}))(?:\.gz)?", re.IGNORECASE)
"""What logrotate adds to a name."""
_EXTENSIONS = re.compile(
    r"(\.(csv|tsv|txt|log|out|jsonl?|parquet|prom|dmon|gz)(\.\d{1,3}|-\d{8,10})?)+$", re.I
)
_DATE = re.compile(r"[-_.]?20\d\d-?[01]\d-?[0-3]\d([-_T]\d\d([-:]?\d\d){0,2})?(?!\d)")
_PARTITION = re.compile(r"/(?:node|host|hostname|group)=([^/]+)/", re.I)
_WORD = re.compile(r"[-_./]?[^-_./]*")


def node_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Each file's node, from the paths alone: a log that starts a file each day is one node's."""
    return {path: undated(name) or "node" for path, name in short_names([*paths]).items()}


def short_names(paths: Sequence[Path]) -> dict[Path, str]:
    """The parts of each path that the others do not share, or its folder `node=NAME`."""
    parts = [(*p.absolute().parent.parts, _EXTENSIONS.sub("", p.name) or p.name) for p in paths]
    shared = _alike([one[:-1] for one in parts])
    parts = [one[shared:] for one in parts]
    depth = max(map(len, parts), default=0)
    padded = [("",) * (depth - len(one)) + one for one in parts]
    varying = [n for n in range(depth) if len({one[n] for one in padded}) > 1] or [-1]
    if len({one[-1] for one in padded}) == len(set(padded)):
        varying = [-1]
    names = ("/".join(filter(None, (one[n] for n in varying))) for one in padded)
    return {
        path: os.fsencode(partition(path) or name).decode(errors="replace")
        for path, name in zip(paths, names, strict=True)
    }


def unrotated(path: Path) -> Path:
    return path.with_name(found[1]) if (found := _ROTATED.fullmatch(path.name)) else path


def oldest_first(paths: Iterable[Path]) -> list[Path]:
    """`smi.csv.2.gz`, `smi.csv.1`, `smi.csv`. Other files keep their order."""

    def age(path: Path) -> float:
        found = _ROTATED.fullmatch(path.name)
        return math.inf if not found else -int(found[2]) if found[2] else int(found[3])

    return sorted(paths, key=age)


def partition(path: Path) -> str | None:
    return found[1] if (found := _PARTITION.search(f"/{path.as_posix()}")) else None


def undated(name: str) -> str:
    return _DATE.sub("", name).strip("/")


def stems(name: str) -> list[str]:
    """The ways in which a name opens or closes, by whole words: `a`, `a-1` and `1` for `a-1`."""
    cuts = [0, *(cut.start() for cut in re.finditer(r"[-_./]", name)), len(name)]
    return [*dict.fromkeys(part.strip("-_./") for at in cuts for part in (name[:at], name[at:]))]


def shared_and_own(names: Sequence[str]) -> tuple[str, list[str]]:
    """The words that these names open and close with alike, and what is left of each."""
    words = [[word for word in _WORD.findall(name) if word] for name in names]
    first = _alike(words)
    last = _alike([one[first:][::-1] for one in words])

    def joined(some: list[str]) -> str:
        return "".join(some).strip("-_./")

    shared = words[0][:first] + words[0][len(words[0]) - last :]
    return joined(shared), [joined(one[first : len(one) - last]) for one in words]


def _alike(words: Sequence[Sequence[str]]) -> int:
    places = (len({*place}) == 1 for place in zip(*words, strict=False))
    return len([*takewhile(bool, places)])


def named_in(path: Path, nodes: Iterable[str]) -> str | None:
    """The one node that a path names, as `n1/dmesg.log` and `dmesg-n1.log` do."""
    words = [word for word in _WORD.findall("/".join(path.parts[-3:]).replace("=", "/")) if word]
    spelled = {
        "".join(words[start:stop]).strip("-_./")
        for start in range(len(words))
        for stop in range(start + 1, len(words) + 1)
    }
    found = sorted(spelled.intersection(nodes), key=len)
    return found[-1] if found and all(name in found[-1] for name in found) else None
