"""Which of a log's GPUs each stack was sampled for. The log may name hosts and GPUs otherwise."""

import re

import numpy as np
import pandas as pd

from ....core.arrays import Ints
from ....core.hosts import short_host
from ...grid.fleet import Fleet, identify

_INDEX = re.compile(r"\D*(\d+)")


def columns_of(stacks: pd.DataFrame, fleet: Fleet) -> Ints:
    """Each row's grid column, or -1."""
    if stacks.empty:
        return np.empty(0, int)
    sampled, place = identify(stacks)
    columns = {
        (group, _index(device)): column
        for column, (group, device) in enumerate(zip(fleet.group_of, fleet.devices, strict=True))
    }
    groups = [_group(host, sampled, fleet) for host in sampled.groups or [""]]
    own = zip(sampled.group_of.tolist(), sampled.devices, strict=True)
    return np.array([columns.get((groups[g], _index(device)), -1) for g, device in own])[place]


def _group(host: str, sampled: Fleet, fleet: Fleet) -> int:
    """By its name, with or without a domain. One host's stacks go with one host's log."""
    if host in fleet.groups:
        return fleet.groups.index(host)
    alike = [n for n, group in enumerate(fleet.groups) if short_host(group) == short_host(host)]
    if len(alike) == 1:
        return alike[0]
    one_host = len(fleet.groups) <= 1 and fleet.names == fleet.devices  # Not a part of many.
    return 0 if one_host and len(sampled.groups) <= 1 else -1


def _index(device: str) -> str:
    """`gpu 3`, `card3` and `3` are one GPU."""
    return match[1] if (match := _INDEX.fullmatch(device)) else device
