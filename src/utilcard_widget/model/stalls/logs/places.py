"""Which GPUs an incident is about."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from ....core.arrays import Ints
from ....core.hosts import short_host
from ...grid.fleet import Fleet
from ...grid.grid import Grid

_BUS = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2})(?:\.\d)?$")
_CLUES = ["bus", "uuid", "file"]
Label = str | None
Place = tuple[Label, Label]
"""A group and a device, each None if it is not known."""


def tied(incidents: pd.DataFrame, samples: pd.DataFrame, fleet: Fleet) -> pd.DataFrame:
    """With the samples' names in place of the hosts, bus ids and UUIDs that a log gives."""
    if "file" not in incidents or not len(fleet):
        return incidents
    hosts = {short_host(name): name for name in fleet.groups}
    gpus = _gpus_by_identity(samples) if any(cells(incidents, "bus")) else {}

    def tie(group: Label, device: Label, bus: Label, uuid: Label, file: Label) -> Place:
        if file and group not in fleet.groups:
            group = hosts.get(short_host(group), group) if group else _host_in(file, hosts)
        # Like nodes have like bus ids.
        on_bus = [
            gpu for gpu in gpus.get(_bus(bus or ""), []) if not group or gpu[0] in (group, None)
        ]
        matches = gpus.get((uuid or "").lower()) or on_bus
        return (matches[0][0] or group, matches[0][1]) if len(matches) == 1 else (group, device)

    keys = [*zip(*(cells(incidents, name) for name in ("group", "device", *_CLUES)), strict=True)]
    places = {key: tie(*key) for key in set(keys)}
    named = pd.DataFrame(
        [places[key] for key in keys], incidents.index, ["group", "device"], object
    )
    return incidents.drop(columns=_CLUES, errors="ignore").assign(**named)


def without_idle_gpus(incidents: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """CUDA numbers only the GPUs that a job may see, so a `GPU 0` that never worked is another."""
    places = [*zip(cells(incidents, "group"), cells(incidents, "device"), strict=True)]
    by_cuda = incidents["kind"].isin(["oom", "crash"]).to_numpy()
    idle = set()
    for place in {places[row] for row in np.flatnonzero(by_cuda) if places[row][1]}:
        if (own := columns_at(grid.fleet, place)) is not None and len(own):
            idle |= set() if (grid.occupancy[:, own] > 0).any() else {place}
    wrong = by_cuda & np.array([place in idle for place in places])
    return incidents.assign(device=incidents["device"].mask(wrong)) if idle else incidents


def columns_at(fleet: Fleet, place: Place) -> Ints | None:
    """None if it could be any GPU, and none at all for a host or GPU that was not sampled."""
    group, device = place
    if group and fleet.groups:
        at = fleet.groups.index(group) if group in fleet.groups else -1
        columns = np.flatnonzero(fleet.group_of == at)
    elif len(fleet.groups) > 1 or not device:
        named = [at for at, name in enumerate(fleet.devices) if name == device]
        return np.array(named) if len(named) == 1 else None
    else:
        columns = np.arange(len(fleet))
    if not device or (_bus(device) and device not in fleet.devices):
        return columns
    return np.array([at for at in columns.tolist() if fleet.devices[at] == device], int)


def name_of(place: Place) -> str | None:
    return " / ".join(filter(None, place)) or None


def cells(table: pd.DataFrame, name: str) -> list[str | None]:
    if name not in table:
        return [None] * len(table)
    return [None if pd.isna(cell) else str(cell) for cell in table[name].tolist()]


def _gpus_by_identity(samples: pd.DataFrame) -> dict[str, list[Place]]:
    known = samples.filter(["group", "device", "bus", "uuid"]).drop_duplicates()
    gpus: dict[str, list[Place]] = defaultdict(list)
    for group, device, *others in zip(
        *(cells(known, n) for n in ("group", "device", "bus", "uuid")), strict=True
    ):
        for key in {_bus(label) or label.lower() for label in (device, *others) if label}:
            gpus[key] += [(group, device)] * ((group, device) not in gpus[key])
    return dict(gpus)


def _bus(label: str) -> str:
    """The kernel writes `0000:9b:00`, and nvidia-smi `00000000:9B:00.0`."""
    match = _BUS.match(label.strip().lower())
    return f"{int(match[1] or '0', 16):04x}:{match[2]}" if match else ""


def _host_in(file: str, hosts: dict[str, str]) -> str | None:
    """`dmesg` names no host, but the file that it was saved to may."""
    if len(hosts) == 1:
        return next(iter(hosts.values()))
    file = file.lower()
    named = [
        host
        for host in hosts
        if host in file and re.search(rf"(?<![a-z\d]){re.escape(host)}(?![a-z\d])", file)
    ]
    return hosts[max(named, key=len)] if named else None
