"""What the user hands over as `steps=`: a table, or any log that tells of steps."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ...core.run import Run
from ...errors import TelemetryError
from ..files.find import Paths, find
from ..files.gather import naming
from ..files.stream import head_of
from ..normalise.stack import stack
from ..normalise.zones import Zone, on_samples_clock
from ..readers import ReadOptions
from ..recording import recorded_times
from . import step_tables
from .readers import KINDS
from .together import together


def with_steps(run: Run, given: pd.DataFrame | Paths, tz: Zone = None) -> Run:
    """These steps in place of the run's own. A log's faults, phases and facts join the run's."""
    samples = run.samples
    if samples.empty and (recorded := recorded_times(run)):
        samples = recorded[0].to_frame("time")
    options = ReadOptions(tz=tz, clock=samples["time"] if len(samples) else None)
    if isinstance(given, pd.DataFrame):
        sources = [step_tables.steps_in(given, options)]
    else:
        sources = [*together(_read(find(given), options), options).values()]
    sources = [on_samples_clock(replace(one, samples=samples), tz) for one in sources]
    tables: dict[str, Any] = {"steps": stack([one.steps for one in sources])}
    for name in "stalls", "incidents":
        if any(len(getattr(one, name)) for one in sources):
            # The same log may also lie in the folder that was read.
            both = stack([getattr(one, name) for one in (run, *sources)])
            tables[name] = both.drop_duplicates(ignore_index=True)
    facts = {name: fact for one in (run, *sources) for name, fact in one.facts.items()}
    notes = dict.fromkeys(note for one in (run, *sources) for note in one.notes)
    return replace(run, **tables, facts=facts, notes=tuple(notes))


def _read(files: dict[Path, bool], options: ReadOptions) -> dict[Path, Run]:
    """Of a folder, only the files that tell of steps."""
    runs = {}
    for path, named in files.items():
        with naming(path):
            head = head_of(path)
            kind = next((kind for kind in KINDS if kind.matches(path, head)), None)
            if kind and kind is not step_tables:
                runs[path] = kind.read(path, options)
        if kind is step_tables or (named and not kind):
            runs[path] = step_tables.steps_in(step_tables.table_of(path), options)
    if not runs:
        raise TelemetryError("None of the files given as the steps tells of a step.")
    return runs
