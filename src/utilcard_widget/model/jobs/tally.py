"""Each job's share of an account."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Ints, ascending_set
from ...core.causes import COMPUTE, NO_DATA
from ...core.run import Run
from ..budget.account import Account
from ..budget.by_job import gpu_s_by_bucket, gpu_s_by_culprit, stays_of
from ..budget.ledger import NEGLIGIBLE
from ..grid.clock import Clock
from ..grid.fleet import Fleet
from ..narrative.blame import least_blamed


@dataclass(frozen=True, eq=False)
class Job:
    """A set of GPUs over a stretch of time."""

    name: str
    """Empty until `named`, for a job that nothing labels."""
    user: str | None
    columns: Ints
    gpus: float
    start_s: float
    end_s: float
    gpu_s: dict[str, float]
    """The GPU-seconds that it held, by bucket."""
    culprits: dict[str, float]
    """The GPU-seconds that each one cost it."""
    holder: tuple[int, int] = (0, 0)
    """The part that it lies in, and its number in that part's holdings."""

    @property
    def title(self) -> str:
        """For a sentence, in which a bare number would not read as a name."""
        return f"job {self.name}" if self.name[:1].isdigit() else self.name

    @property
    def lost(self) -> dict[str, float]:
        return {name: s for name, s in self.gpu_s.items() if name not in (COMPUTE, NO_DATA) and s}

    @property
    def gpu_hours(self) -> float:
        return sum(self.gpu_s.values()) / 3600

    @property
    def lost_gpu_hours(self) -> float:
        return sum(self.lost.values()) / 3600

    @property
    def lost_pct(self) -> float:
        return 100 * self.lost_gpu_hours / self.gpu_hours if self.gpu_hours else np.nan

    @property
    def cause(self) -> str | None:
        return _largest(self.lost)

    @property
    def culprit(self) -> str | None:
        name, least = _largest(self.culprits), least_blamed(self.gpu_hours, self.lost_gpu_hours)
        return name if name and self.culprits[name] / 3600 >= least else None


def _largest(amounts: dict[str, float]) -> str | None:
    return min(amounts, key=lambda name: (-amounts[name], name), default=None)


def labelled_job(account: Account, name: str) -> Job:
    """The job that is the whole of this account."""
    grid, gpus = account.grid, float(account.boards.sum())
    return Job(
        name=name,
        user=_user(account, slice(None), np.arange(len(grid.fleet))),
        columns=np.arange(len(grid.fleet)),
        gpus=round(gpus, 9),
        start_s=0.0,
        end_s=account.ledger.duration_s,
        gpu_s={bucket: seconds * gpus for bucket, seconds in account.priced_s.items()},
        culprits={one.culprit: one.seconds * gpus for one in account.culprits if one.seconds},
    )


def inferred_jobs(account: Account) -> list[Job]:
    """The jobs that the samples show, in the order of their numbers."""
    held, grid = account.holdings, account.grid
    if not len(held):
        return []
    stays = stays_of(account)
    by_bucket, blamed = gpu_s_by_bucket(account, stays), gpu_s_by_culprit(account, stays)
    floor_s, order = NEGLIGIBLE * account.ledger.duration_s, np.argsort(held.job, kind="stable")
    firsts = np.flatnonzero(np.diff(held.job[order], prepend=-1))
    starts_s = np.minimum.reduceat(held.start_s[order], firsts).tolist()
    ends_s = np.maximum.reduceat(held.end_s[order], firsts).tolist()
    amounts = np.column_stack([*by_bucket.values()]).tolist()
    jobs = []
    for job, own in enumerate(np.split(held.column[order], firsts[1:])):
        columns = ascending_set(own) if len(own) > 1 else own
        gpu_s = {name: s for name, s in zip(by_bucket, amounts[job], strict=True) if s > floor_s}
        user = None
        if "user" in grid.labels:
            user = _user(
                account, slice(*np.searchsorted(grid.row_s, [starts_s[job], ends_s[job]])), columns
            )
        gpus = round(float(grid.boards[columns].sum()), 9)
        place = starts_s[job], ends_s[job]
        jobs.append(Job("", user, columns, gpus, *place, gpu_s, blamed.get(job, {}), (0, job)))
    return [job for job in jobs if job.end_s > job.start_s]


def _user(account: Account, rows: slice, columns: Ints) -> str | None:
    if "user" not in account.grid.labels:
        return None
    codes, names = account.grid.labels["user"]
    seen = np.bincount(codes[rows][:, columns].ravel() + 1)[1:]
    return min(names[at] for at in np.flatnonzero(seen == seen.max())) if seen.any() else None


def named(jobs: Sequence[Job], run: Run, fleet: Fleet, clock: Clock) -> list[Job]:
    """The most lost first.

    One with no label is called after its file, node or GPU, if it can be.
    """
    nameless = sorted(
        (job for job in jobs if not job.name), key=lambda j: (j.start_s, j.columns[0])
    )
    files = [
        (file.name, clock.place(file.start), clock.place(file.end))
        for file in (run.files if nameless else ())
    ]
    spans = {
        (name, round(start_s / 60), round(end_s / 60)): (name, start_s, end_s)
        for name, start_s, end_s in files
    }
    few = [*spans.values()] if len(spans) * len(nameless) < 10**6 else []
    options = [_possible_names(job, fleet, few) for job in nameless]
    uses = Counter(name for names in options for name in names)
    uses.update(job.name for job in jobs)
    found = [job for job in jobs if job.name]
    for number, (job, names) in enumerate(zip(nameless, options, strict=True), 1):
        numbered = f"job {number}" + " (unlabelled)" * bool(uses[f"job {number}"])
        own = next((name for name in names if uses[name] == 1), numbered)
        found.append(replace(job, name=run.name or numbered if len(jobs) == 1 else own))
    return sorted(found, key=lambda job: (-round(job.lost_gpu_hours, 12), job.start_s, job.name))


def _possible_names(job: Job, fleet: Fleet, files: list[tuple[str, float, float]]) -> list[str]:
    middle_s, first, last = (job.start_s + job.end_s) / 2, job.columns[0], job.columns[-1]
    logged_in = {name for name, start_s, end_s in files if start_s <= middle_s <= end_s}
    names = [*logged_in] if len(logged_in) == 1 else []
    if fleet.groups and fleet.group_of[first] == fleet.group_of[last]:
        names.append(fleet.groups[fleet.group_of[first]])
    return [*dict.fromkeys(names + [fleet.names[first]] * int(first == last))]
