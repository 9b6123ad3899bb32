"""The parts' stalls as the whole's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...core.arrays import Floats, Ints, ascending_set
from ...core.run import SILENT_PERIODS
from ..budget.account import Account
from ..grid.grid import Grid
from ..grid.interval_stats import Figures, figures
from ..stalls.declared import charged_rows
from ..stalls.table import POOLED, Stalls
from .part import Part, Parts, by_device
from .side_tables import DECLARED_ROW, LATE_S


@dataclass(frozen=True, eq=False)
class MergedStalls:
    """A declared stall that reaches several jobs is still one."""

    stalls: Stalls
    same: Ints
    """With the parts' stalls end to end: which of the whole's each is."""
    first: Ints
    """For each of the whole's: the first of those that it is."""
    part: Ints
    """Its part, or -1 if it reaches several."""
    row: Ints
    """Its row in that part."""

    def inside(self, parts: Parts, grid: Callable[[], Grid]) -> Figures:
        """The parts' own figures. The whole's grid is laid out only for a stall of several."""
        tables = [
            replace(p.own.inside, busiest=np.append(p.columns, -1)[p.own.inside.busiest])
            for p in parts
            if len(p.own.stalls) or p is parts[0]
        ]
        rows, shared = self.first.copy(), self.stalls[self.part < 0]
        if len(shared):
            tables.append(
                figures(grid(), shared.start_s, shared.end_s, shared.scope, shared.scopes)
            )
            rows[self.part < 0] = len(self.same) + np.arange(len(shared))
        columns = zip(*(vars(table).values() for table in tables), strict=True)
        return Figures(*(np.concatenate(column)[rows] for column in columns))


def merged_stalls(parts: Parts, closes_s: float) -> MergedStalls:
    ends_s = [np.full(len(part.columns), part.end_s) for part in parts]
    seen_s = by_device(parts, ends_s, max(part.columns.max() for part in parts) + 1, np.fmax)
    stalls = Stalls.stacked([_placed_stalls(part, seen_s, closes_s) for part in parts])
    key, counts = -1 - np.arange(len(stalls)), np.array([len(part.own.stalls) for part in parts])
    for declared, first in zip(
        (p.own.run.stalls for p in parts), np.cumsum(counts) - counts, strict=True
    ):
        if DECLARED_ROW in declared:  # Declared rows come first in a part's stalls.
            rows = charged_rows(declared)[DECLARED_ROW].to_numpy()
            key[first : first + len(rows)] = rows
    same, _ = pd.factorize(key)
    blamed_first = np.lexsort((pd.isna(stalls.culprit), same))
    kept = blamed_first[np.flatnonzero(np.diff(same[blamed_first], prepend=-1))]
    scope, scopes, known = stalls.scope[kept], [*stalls.scopes], dict[bytes, int]()
    order, sizes = np.argsort(same, kind="stable"), np.bincount(same)
    firsts = np.cumsum(sizes) - sizes
    for at in np.flatnonzero(sizes > 1).tolist():
        twins = stalls.scope[order[firsts[at] : firsts[at] + sizes[at]]]
        columns = ascending_set(np.concatenate([scopes[twin] for twin in twins]))
        scope[at] = known.setdefault(columns.tobytes(), len(scopes))
        scopes += [columns] * int(scope[at] == len(scopes))
    spans = replace(stalls.spans, stall=np.append(same, POOLED)[stalls.spans.stall])
    stalls = replace(stalls[kept], scope=scope, scopes=scopes, spans=spans)
    part = np.repeat(np.arange(len(parts)), counts)[order[firsts]]
    row = order[firsts] - (np.cumsum(counts) - counts)[part]
    return MergedStalls(stalls, same, order[firsts], np.where(sizes == 1, part, -1), row)


def _placed_stalls(part: Part[Account], seen_s: Floats, closes_s: float) -> Stalls:
    """A stall that was open when its job ended is over, if its GPUs or the log go on."""
    stalls = part.own.stalls
    scopes = [part.columns[scope] for scope in stalls.scopes]
    slack_s = SILENT_PERIODS * (part.own.period_s or 0)
    ongoing = stalls.ongoing & (
        seen_s[part.columns].max() - part.end_s <= slack_s
        and closes_s - part.end_s <= max(slack_s, LATE_S)  # Files are copied one after another.
    )
    return replace(stalls.shifted(part.offset_s), scopes=scopes, ongoing=ongoing)
