"""Lost time, as actions lay claim to it. Each lost second backs one action at most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import Bools, Floats
from ...core.wording import count, duration
from ..budget.account import Account
from ..budget.listed import blame_of
from .finding import Finding


class Action(NamedTuple):
    """A row of `report.advice`."""

    action: str
    saves_s: float
    """The most it can recover, in seconds of the budget."""
    evidence: str


@dataclass(frozen=True)
class Claim:
    seconds: float
    worst: int
    """The longest stall, as a row of `account.listed`."""
    tally: str
    others: str
    """How many GPUs besides its culprit the longest one held up."""


class Unclaimed:
    """The stalls, and the lost seconds by cause, that no action has claimed yet."""

    def __init__(
        self, account: Account, findings: Sequence[Finding], lost_s: dict[str, float]
    ) -> None:
        self.account, self.findings, self.lost_s = account, findings, lost_s
        self.stalls = account.listed
        self.open_s = self.stalls.charged_s.copy()
        self.discarded_s = 0.0
        """What went into steps that did not survive."""

    @property
    def open(self) -> Bools:
        return self.open_s > 1e-9 * self.stalls.charged_s

    def claim_for(self, culprit: str) -> Claim | None:
        """The time that is charged to this culprit."""
        share = blame_of(culprit, self.stalls, self.account.fleet)
        return self._claim(share > 0, share * self.stalls.charged_s)

    def claim(self, chosen: Bools, held: bool = False) -> Claim | None:
        """What is left of these stalls; if `held`, only the part for which culprits held them."""
        return self._claim(chosen, self.stalls.charged_s * (self.stalls.held_share if held else 1))

    def _claim(self, chosen: Bools, most_s: Floats) -> Claim | None:
        if not len(rows := np.flatnonzero(chosen & self.open)):
            return None
        stalls = self.stalls
        claimed_s = np.minimum(self.open_s, most_s)[rows]
        self.open_s[rows] -= claimed_s
        code, causes = pd.factorize(stalls.cause[rows])
        for cause, seconds in zip(causes, np.bincount(code, claimed_s).tolist(), strict=True):
            self.take(cause, seconds)
        worst = int(rows[(stalls.duration_s[rows] * claimed_s / stalls.charged_s[rows]).argmax()])
        at = stalls.moment(stalls.start_s[worst])
        longest = f"{duration(stalls.duration_s[worst])} at {at}"
        tally = longest if len(rows) == 1 else f"{len(rows):,} stalls, the longest {longest}"
        waiting = len(stalls.scopes[stalls.scope[worst]])
        if culprit := stalls.culprit[worst]:
            waiting -= len(self.account.grid.fleet.columns_named(culprit))
        return Claim(float(claimed_s.sum()), worst, tally, count(max(waiting, 1), "other GPU"))

    def take(self, cause: str, seconds: float) -> float:
        """Up to this much of a cause's time, listed as stalls or not."""
        taken_s = min(seconds, self.lost_s.get(cause, 0.0))
        self.lost_s[cause] = self.lost_s.get(cause, 0.0) - taken_s
        return taken_s
