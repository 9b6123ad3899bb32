"""Which devices there are, in the order that the card lists them."""

import re
import string
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Ints
from ...core.blocks import Computed, distinct, filled, renumbered
from ...core.frames import coded
from ...core.wording import listing

NO_LABEL = "(none)"
AND = " + "
"""Joins the names of culprits that share a stall."""


@dataclass(frozen=True)
class Fleet:
    """Devices in natural order, group by group. A device's position is its grid column."""

    devices: list[str]
    groups: list[str]
    """Empty where the samples have no `group`."""
    group_of: Ints
    """Each device's index into `groups`, never falling; all 0 without groups."""
    known_as: list[str] | None = None
    """For a part of a fleet: its devices' names in the whole."""

    def __len__(self) -> int:
        return len(self.devices)

    @cached_property
    def group_starts(self) -> Ints:
        """The first column of each group, or just 0 without groups."""
        return np.flatnonzero(np.diff(self.group_of, prepend=-1))

    @cached_property
    def names(self) -> list[str]:
        """One unambiguous name per device: `gpu 6`, or `node-a / gpu 0`."""
        if self.known_as is not None:
            return self.known_as
        if len(set(self.devices)) == len(self):
            return self.devices
        groups = self.group_of.tolist()
        return [f"{self.groups[g]} / {d}" for g, d in zip(groups, self.devices, strict=True)]

    def part(self, columns: Ints) -> "Fleet":
        """The fleet of these ascending columns."""
        places, (present, group_of) = (
            columns.tolist(),
            np.unique(self.group_of[columns], return_inverse=True),
        )
        groups = [self.groups[group] for group in present.tolist()] if self.groups else []
        return Fleet(
            [self.devices[at] for at in places], groups, group_of, [self.names[at] for at in places]
        )

    def matching(self, group: str | None, device: str | None) -> Bools:
        """The columns that a table's labels mean. A bare number is a GPU's or a rank's."""
        covered = np.ones(len(self), bool)
        if group is not None:
            covered &= self.group_of == (self.groups.index(group) if group in self.groups else -1)
        if device is not None:
            spellings = {device, f"gpu {device}", f"rank {device}"}
            for at in np.flatnonzero(covered).tolist():
                covered[at] = self.devices[at] in spellings or self.names[at] == device
        return covered

    def listing(self, columns: Ints) -> str:
        return listing([self.names[column] for column in columns.tolist()])

    def each_named(self, culprit: str) -> list[str]:
        """The devices or groups in a culprit: several, where they read alike."""
        whole = AND not in culprit or culprit in self._column_by_name or culprit in self.groups
        return [culprit] if whole else culprit.split(AND)

    def columns_named(self, culprit: str) -> Ints:
        """The ascending columns behind a culprit."""
        return np.sort(np.concatenate([*map(self._columns_of, self.each_named(culprit))]))

    def _columns_of(self, name: str) -> Ints:
        if name in self._column_by_name:
            return np.array([self._column_by_name[name]])
        return np.flatnonzero(self.group_of == self.groups.index(name))

    @cached_property
    def _column_by_name(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}


def identify(samples: pd.DataFrame) -> tuple[Fleet, Ints]:
    """The devices in `samples`, and each row's column."""
    device, devices = _codes(samples["device"])
    group, groups = np.broadcast_to(0, len(samples)), list[str]()
    if "group" in samples:
        group, groups = _codes(samples["group"])
        if group.min() < 0:
            group, groups = np.where(group < 0, len(groups), group), [*groups, NO_LABEL]
    bound = max(1, len(groups)) * len(devices)
    pair = Computed(lambda at: group[at].astype(np.intp) * len(devices) + device[at], len(samples))
    pairs = distinct(pair, bound)
    group_at, device_at = np.divmod(pairs, len(devices))
    group_rank = _natural_ranks(groups or [""])[group_at]
    order = np.lexsort((_natural_ranks(devices)[device_at], group_at, group_rank))
    group_of, present = pd.factorize(group_at[order])
    fleet = Fleet(
        devices=[devices[at] for at in device_at[order].tolist()],
        groups=[groups[at] for at in present.tolist()] if groups else [],
        group_of=group_of,
    )
    column = renumbered(pair, pairs, np.argsort(order))
    return fleet, filled(column.__getitem__, len(samples), np.int32)


def _codes(labels: pd.Series) -> tuple[Ints, list[str]]:
    categorical = coded(labels)
    return categorical.codes, [*map(str, categorical.categories.tolist())]


def _natural_ranks(names: list[str]) -> Ints:
    """Numbers that sort `gpu 2` before `gpu 10`."""
    stem = names[0].rstrip(string.digits)
    lines = "\n".join(names) + "\n"
    if re.fullmatch(rf"(?:{re.escape(stem)}[0-9]{{1,18}}\n){{{len(names)}}}", lines):
        return np.array([name[len(stem) :] for name in names], int)  # Usual, and far quicker.
    padded = [re.sub("[0-9]+", lambda number: number[0].zfill(20), name) for name in names]
    return np.argsort(sorted(range(len(names)), key=padded.__getitem__))
