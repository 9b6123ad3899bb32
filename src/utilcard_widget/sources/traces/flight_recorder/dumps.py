"""A folder of dumps, pickled or JSON, as what each rank had yet to finish."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec

from ....core.hang import Call, Hang
from ....core.run import Run
from ....core.wording import count, listing
from ....errors import TelemetryError
from ...files.stream import unpacked
from ...normalise.samples import no_samples
from ..timeline import NAME_CHARACTERS
from .blockages import Dump, Pending, blockages
from .unpickle import MOST_BYTES, Entry, File, Status, Unpickler

_ROUTE = re.compile(r"(send|recv) (\d+)(?:->|<-)(\d+)")


def read_dumps(paths: Sequence[Path], advance: Callable[[float], object]) -> Run:
    paths, notes = _one_job(paths)
    dumps: dict[int, Dump] = {}
    stated: dict[str, str] = {}
    damaged = []
    with closing(Unpickler()) as unpickler:
        for rank, path in _by_rank(paths).items():
            try:
                file = _decode(path, unpickler, advance)
            except TelemetryError as error:  # A rank that is killed as it dumps leaves half a file.
                damaged.append(error)
                continue
            stated |= {name: str(group.ranks) for name, group in file.pg_config.items()}
            dumps[rank] = _dump(file)
    if not dumps:
        raise damaged[0]
    notes += [f"Left out {error}" for error in damaged[:3]]
    groups = {name: [*map(int, re.findall(r"\d{1,9}", ranks))] for name, ranks in stated.items()}
    # The default group's ranks may be stated as an empty list.
    groups = {name: ranks or sorted(dumps) for name, ranks in groups.items()}
    members = {rank for ranks in groups.values() for rank in ranks}
    if members and members.isdisjoint(dumps):
        raise _misnamed(f"{paths[0].name} reads as rank {_rank(paths[0])}, which the job lacks")
    if absent := sorted(members - dumps.keys()):
        notes.append(f"There is no dump of {listing([f'rank {rank}' for rank in absent])}.")
    hang = Hang(len(dumps), tuple(blockages(dumps, groups)))
    return replace(no_samples(*notes), name=paths[0].resolve().parent.name, hang=hang)


def _one_job(paths: Sequence[Path]) -> tuple[Sequence[Path], list[str]]:
    """A job may have a folder for each node. Folders that repeat a rank are other jobs."""
    folders = defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    if len(folders) == 1 or len({_rank(path) for path in paths}) == len(paths):
        return paths, []
    *others, last = sorted(folders)
    note = (
        f"The folders hold dumps of {count(len(folders), 'job')}. This is {last.name}. To see "
        f"another, pass only its folder: {listing([str(folder) for folder in others])}."
    )
    return folders[last], [note]


def _by_rank(paths: Sequence[Path]) -> dict[int, Path]:
    """A dump may be there twice, as `rank_0` and `rank_0.json`."""
    found: dict[int, Path] = {}
    for path in paths:
        if _stem(other := found.setdefault(rank := _rank(path), path)) != _stem(path):
            raise _misnamed(f"{other.name} and {path.name} both read as rank {rank}")
    return found


def _stem(path: Path) -> str:
    return re.sub(r"(\.[a-z][a-z0-9]*)+$", "", path.name, flags=re.IGNORECASE)


def _rank(path: Path) -> int:
    stated = re.findall(r"rank[-_]?(\d+)", path.name, re.IGNORECASE)
    if found := stated or re.findall(r"\d+", _stem(path)):
        return int(found[-1])
    raise _misnamed(f"{path.name} holds no number")


def _misnamed(problem: str) -> TelemetryError:
    return TelemetryError(
        f"Only its name gives a flight-recorder dump's rank, and {problem}. Pass one job's dumps. "
        "End the name with the rank, as PyTorch does."
    )


def _decode(path: Path, unpickler: Unpickler, advance: Callable[[float], object]) -> File:
    try:
        data = b"".join(unpacked(path, advance, most_bytes=MOST_BYTES))
        if data.startswith(b"\x80"):
            return unpickler.load(data)
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=File, strict=False)
    except Exception as error:  # Unpacking and decoding each have errors of their own.
        fault = str(error).rstrip(".") or "it is cut off"
        raise TelemetryError(f"{path.name}: this dump cannot be read ({fault}).") from None


def _dump(file: File) -> Dump:
    by_counter = defaultdict(list)
    for entry in file.entries:
        by_counter[entry.group, entry.is_p2p].append(entry)
    finished = {key: _finished(entries, file.pg_status) for key, entries in by_counter.items()}
    used = {entry.pg_id for entry in file.entries}
    return Dump(
        pending=[
            _pending(entry)
            for entry in file.entries
            if entry.state != "completed" and entry.sequence > finished[entry.group, entry.is_p2p]
            if not entry.is_p2p or _ROUTE.search(entry.profiling_name)
        ],
        reached={
            group: entries[-1].sequence for (group, p2p), entries in by_counter.items() if not p2p
        },
        delivered={
            group: max(done, by_counter[group, p2p][0].sequence - 1)
            for (group, p2p), done in finished.items()
            if p2p
        },
        unnamed={
            status.last_enqueued_collective
            for number, status in file.pg_status.items()
            if number not in used
        },
    )


def _finished(entries: list[Entry], statuses: dict[int, Status]) -> int:
    """The last call of these that is known to have finished.

    Gloo's calls and those in a batch never read "completed", and one that timed out is retired too.
    """
    known = [entry.sequence for entry in entries if entry.state == "completed"]
    known += [entry.sequence for entry in entries if entry.retired][:-1]
    status, last = statuses.get(entries[-1].pg_id, Status()), entries[-1].sequence
    # A group has one status for both of its counters, so it may be about the other.
    if status.last_completed_collective <= status.last_enqueued_collective == last:
        known.append(status.last_completed_collective)
    return max(known, default=-1)


def _pending(entry: Entry) -> Pending:
    description = entry.process_group[1] if entry.process_group else ""
    texts = (text[:NAME_CHARACTERS] for text in (entry.profiling_name, entry.group, description))
    name, group, description = texts
    call = Call(name, group, description, entry.sequence)
    if route := _ROUTE.search(name):
        return Pending(call, entry.state == "started", int(route[3]), route[1] == "send")
    return Pending(call, entry.state == "started")
