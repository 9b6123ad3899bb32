"""The parts' holdings and ledgers as the whole's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from ...core.arrays import Floats, Ints, ranges, ratio, sums_by
from ...core.causes import NO_JOB, UNUSED
from ...core.intervals import Intervals, first_come, overlaps, uncovered
from ..budget.ledger import Ledger, Pieces
from ..grid.holdings import Holdings
from ..grid.silences import Silences
from ..stalls.table import POOLED
from .part import Own, Part, Parts


def _with_data(parts: Parts) -> Holdings:
    """The stretches in which each part has data on each device. `job` is the part's number."""
    sizes = np.array([len(part.columns) for part in parts])
    column = np.concatenate([part.columns for part in parts])
    number, firsts = np.repeat(np.arange(len(parts)), sizes), np.cumsum(sizes) - sizes
    opens_s, closes_s = np.array([(part.offset_s, part.end_s) for part in parts])[number].T
    own = [part.own.ledger.silences for part in parts]
    rows = [len(quiet) for quiet in own]
    quiet = Silences.stacked(own)
    lane = quiet.column + np.repeat(firsts, rows)
    lanes, end_s = np.arange(len(column)), closes_s.max()
    elsewhere = Intervals(
        np.concatenate([quiet.start_s + opens_s[lane], np.zeros(len(lanes)), closes_s]),
        np.concatenate([quiet.end_s + opens_s[lane], opens_s, np.full(len(lanes), end_s)]),
    )
    lane, time = uncovered(elsewhere, np.concatenate([lane, lanes, lanes]), len(lanes), end_s)
    return Holdings(time.start_s, time.end_s, column[lane], number[lane])


def _holdings(parts: Parts) -> Holdings:
    """What each part's jobs hold. `job` is the part's number."""
    tables = [part.placed(part.own.holdings) for part in parts]
    number = np.repeat(np.arange(len(parts)), [len(table) for table in tables])
    return replace(Holdings.stacked(tables), job=number)


def merged_holdings(parts: Parts) -> Holdings:
    held = _holdings(parts)
    owner, time = first_come(held, held.column, np.zeros(len(held), int))
    return replace(held[owner], start_s=time.start_s, end_s=time.end_s)


def merged_ledger(parts: Parts, same: Ints, boards: Floats, duration_s: float) -> Ledger:
    """A GPU that two parts claim at once goes to the one with data, and then to the earlier."""
    devices, seen = len(boards), _with_data(parts)
    held = _holdings(parts)
    pieces, number, causes = _device_pieces(parts, same)
    stalled = Holdings(pieces.start_s, pieces.end_s, pieces.cohort, number)
    stalled = stalled[np.array([not part.vacant for part in parts])[number]]
    claims = Holdings.stacked([seen, held, stalled])
    tier = np.repeat([0, 1, 2], [len(seen), len(held), len(stalled)])
    owner, tenure = first_come(claims, claims.column, tier)
    lane = claims.job[owner] * devices + claims.column[owner]
    row, _, time = overlaps(pieces, number * devices + pieces.cohort, tenure, lane)
    pieces = replace(pieces[row], start_s=time.start_s, end_s=time.end_s)
    column, silent = uncovered(seen, seen.column, devices, duration_s)

    # Of each part's time on each of its devices, the share that it did not lose to another.
    lanes = np.concatenate([at * devices + part.columns for at, part in enumerate(parts)])
    won_s = sums_by(np.searchsorted(lanes, lane), tenure.length_s * (tier[owner] == 0), len(lanes))
    seen_s = sums_by(
        np.searchsorted(lanes, seen.job * devices + seen.column), seen.length_s, len(lanes)
    )
    won = np.nan_to_num(ratio(won_s, seen_s))

    def summed(own: Sequence[Any], share: Floats | float = 1.0) -> Floats:
        return sums_by(lanes % devices, np.concatenate(own) * share, devices)

    ledger = Ledger(
        duration_s=duration_s,
        weight=boards / boards.sum(),
        cohort_of=np.arange(devices),
        pieces=pieces[np.lexsort((pieces.start_s, pieces.cohort))],
        causes=causes,
        silences=Silences(silent.start_s, silent.end_s, column)[silent.length_s > 1e-6],
        unused=summed([~p.own.ledger.unused | p.vacant for p in parts]) == 0,
        underfed_s=summed([part.own.ledger.underfed_s for part in parts], won),
    )
    empty = [part.own.ledger.unstalled_s * part.own.ledger.unused for part in parts]
    vacant_s = summed([own_s * part.vacant for own_s, part in zip(empty, parts, strict=True)], won)
    unused_s = (summed(empty, won) - vacant_s) * ~ledger.unused
    # That share is a mean over time, so it could still come to more of a GPU than there is.
    fits = np.fmin(ratio(ledger.unstalled_s, vacant_s + unused_s + ledger.underfed_s), 1)
    empty_s = {NO_JOB: vacant_s * fits, UNUSED: unused_s * fits}
    return replace(ledger, underfed_s=ledger.underfed_s * fits, empty_s=empty_s)


def _device_pieces(parts: Parts, same: Ints) -> tuple[Pieces, Ints, list[str]]:
    """Every part's pieces, once for each device, with its column as the cohort; each one's part."""
    causes = [*dict.fromkeys(cause for part in parts for cause in part.own.ledger.causes)]
    tables, first = [], 0
    for part in parts:
        ledger, stalls = part.own.ledger, len(part.own.stalls)
        pieces = ledger.pieces
        if len(pieces):
            sizes = np.bincount(ledger.cohort_of)
            members = np.argsort(ledger.cohort_of, kind="stable")
            own = members[ranges((np.cumsum(sizes) - sizes)[pieces.cohort], sizes[pieces.cohort])]
            pieces = pieces[np.repeat(np.arange(len(pieces)), sizes[pieces.cohort])]
            pieces = replace(
                pieces.shifted(part.offset_s),
                cohort=part.columns[own],
                cause=np.array([causes.index(cause) for cause in ledger.causes])[pieces.cause],
                stall=np.append(same[first : first + stalls], POOLED)[pieces.stall],
            )
        tables.append(pieces)
        first += stalls
    number = np.repeat(np.arange(len(parts)), [len(table) for table in tables])
    return Pieces.stacked(tables), number, causes


def without_lent_time(parts: Sequence[Part[Own]]) -> list[Part[Own]]:
    """A labelled job does not hold a GPU that is silent for it while it is seen in another part."""
    kept = [*parts]
    gaps = [at for at, p in enumerate(parts) if not p.vacant and len(p.own.ledger.silences)]
    if not gaps:
        return kept
    seen = _with_data(parts)
    owner, time = first_come(seen, seen.column, np.zeros(len(seen), int))
    quiet = [parts[at].placed(parts[at].own.ledger.silences) for at in gaps]
    number, silent = np.repeat(gaps, [len(each) for each in quiet]), Silences.stacked(quiet)
    row, _, lent = overlaps(silent, silent.column, time, seen.column[owner])
    for at, own in pd.Series(row).groupby(number[row]).indices.items():
        part = parts[cast(int, at)]
        lanes = np.searchsorted(part.columns, silent.column[row[own]])
        theirs, end_s = lent[np.asarray(own)].shifted(-part.offset_s), part.own.ledger.duration_s
        column, rest = uncovered(theirs, lanes, len(part.columns), end_s)
        held = part.own.holdings.within(rest, column)
        kept[part.number] = replace(part, own=replace(part.own, holdings=held))
    return kept
