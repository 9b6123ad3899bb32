"""Where declared stalls lie on the teams' timeline. Detection leaves that time to them."""

import numpy as np

from ....core.arrays import ranges
from ....core.intervals import Intervals
from ...grid.grid import TOLERANCE_S
from ...grid.runs import NO_RUNS, Runs
from ..table import Stalls
from .timeline import Timeline


def covered(line: Timeline, declared: Stalls) -> tuple[Runs, Runs]:
    """The slots in which most of a team is covered; and each stall's, on its largest team.

    The second may overlap, and are empty for a stall that covers no team.
    """
    if not len(declared.spans):
        return NO_RUNS, Runs(*np.zeros((2, len(declared)), int))
    # The teams that each scope covers, the smallest first.
    columns, teams = np.concatenate(declared.scopes), len(line.size)
    scope = np.arange(len(declared.scopes)).repeat([len(each) for each in declared.scopes])
    first, stop = line.column.searchsorted([columns, columns + 1])
    pairs = scope.repeat(stop - first) * teams + line.teams.team[ranges(first, stop - first)]
    pairs, members = np.unique(pairs, return_counts=True)
    scope, team = np.divmod(pairs[2 * members > line.size[pairs % teams]], teams)
    team = team[np.lexsort((line.size[team], scope))]

    def slots(table: Intervals, scopes: np.ndarray) -> tuple[np.ndarray, Runs]:
        first, stop = scope.searchsorted([scopes, scopes + 1])
        which, theirs = (
            np.arange(len(table)).repeat(stop - first),
            team[ranges(first, stop - first)],
        )
        rows = line.grid.row_s.searchsorted(np.array([table.start_s, table.end_s]) - TOLERANCE_S)
        runs = Runs(*line.slot(rows[:, which], theirs))
        return which[runs.length > 0], runs[runs.length > 0]

    spans = slots(declared.spans, declared.spans.scope)[1]
    spans = spans[spans.start.argsort()]
    barred = Intervals(spans.start.astype(float), spans.stop.astype(float)).union()
    which, runs = slots(declared, declared.scope)
    own = np.zeros((2, len(declared)), int)
    own[:, which] = runs.start, runs.stop
    return Runs(barred.start_s.astype(int), barred.end_s.astype(int)), Runs(*own)
