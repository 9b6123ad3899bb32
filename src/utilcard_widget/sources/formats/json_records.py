"""JSON, one document or many: records, W&B events, rocm-smi, amd-smi and Prometheus replies."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from ...core.run import Run
from ...errors import TelemetryError
from ..normalise.columns import NotALog
from ..normalise.numbers import shown
from ..normalise.samples import Options
from ..normalise.series import Series, run_from_series
from .parser import Parser

_HALF_CHARACTER = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
"""A lone surrogate, which no table can hold. The group is what only looks like one."""
_NESTED = {dict, list}
SPARSEST = 200
"""Cells of a table per value in it."""
DEEPEST = 16
"""Levels of nesting. amd-smi's documents, the deepest known, have six."""


class Documents(Parser):
    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self.records: list[dict[str, Any]] = []
        self.series: list[Series] = []
        self.warnings: list[str] = []
        self.open_lines: list[str] = []
        """The start of a document that spans lines."""
        self.depth = 0

    @staticmethod
    def matches(head: str, options: Options) -> bool:
        opening = "\n".join(head.lstrip().split("\n", 20)[:20])
        return bool(re.search(r'^ *(\[\s*)?\{\s*("|\}|\Z)|\A\s*\[\s*\]?\s*\Z', opening, re.M))

    def feed(self, text: str) -> None:
        # A block may begin and end inside an indented document, and those between are whole.
        first, last = (
            find("\n}\n") + 3 if "\n}\n" in text else 0 for find in (text.find, text.rfind)
        )
        for part in text[:first], text[first:last], text[last:]:
            if documents := None if self.open_lines else _all_at_once(part):
                for document in documents:
                    self._take_document(document)
            else:
                super().feed(part)
        if self.records:
            cells = len(self.records) * len(set().union(*self.records))
            if cells > SPARSEST * sum(map(len, self.records)):
                raise NotALog("These JSON records hardly share a key, so they are not a table.")
            self.frames.append(pd.DataFrame(self.records))
            self.records = []

    def take(self, line: str) -> bool:
        if self.open_lines and line[0] == self.open_lines[0][0] == "{":  # The last one was torn.
            self.skipped += len(self.open_lines)
            self.open_lines, self.depth = [], 0
        if not self.open_lines and not line.lstrip().startswith(("{", "[")):
            return False
        self.open_lines.append(line)
        if len(self.open_lines) == 1 and self._decode(line):
            return True
        self.depth += sum(map(line.count, "[{")) - sum(map(line.count, "]}"))
        if self.depth <= 0 and not self._decode("\n".join(self.open_lines)):
            self.skipped += len(self.open_lines)
            self.open_lines, self.depth = [], 0
        return True

    def is_cut(self, line: str) -> bool:
        return not line.rstrip().endswith(("}", "]"))

    def run(self, others: Sequence[Parser] = ()) -> Run:
        pool = [parser for parser in (self, *others) if isinstance(parser, Documents)]
        if self.pool:
            run = run_from_series([one for parser in pool for one in parser.series], self.options)
            return Run(run.samples, notes=(*self.warnings, *run.notes), gpu=run.gpu)
        if not self.frames and (self.skipped or self.open_lines):
            raise NotALog("This JSON is cut off or damaged. Save it again.")
        return super().run(others)

    def _decode(self, text: str) -> bool:
        try:  # Unlike stricter decoders, this one takes W&B's bare NaN.
            document = json.loads(_HALF_CHARACTER.sub(r"\1", text) if "\\u" in text else text)
        except ValueError:
            return False
        except RecursionError:
            raise _too_deep() from None
        self.open_lines, self.depth = [], 0
        self._take_document(document)
        return True

    def _take_document(self, document: Any) -> None:
        if isinstance(document, dict) and "budget" in document and "summary" in document:
            raise NotALog("This is a saved report. Give the log that it was made from.")
        reply = document.get("data", document) if isinstance(document, dict) else None
        if isinstance(reply, dict) and ("resultType" in reply or "errorType" in reply):
            self._take_reply(document, reply)
        else:
            self.records += _records(document, {"timestamp": self.stamp} if self.stamp else {})

    def _take_reply(self, document: dict[str, Any], reply: dict[str, Any]) -> None:
        if document.get("status") == "error":
            raise TelemetryError(f"This is Prometheus's error: {shown(document.get('error'))}.")
        self.pool = "replies"
        try:
            self.warnings += [
                f"Prometheus warned: {shown(w)}." for w in document.get("warnings", [])
            ]
            for one in reply["result"]:
                points = np.array(one.get("values", [one.get("value")]), float).reshape(-1, 2)
                labels = {name: str(value) for name, value in one["metric"].items()}
                self.series.append(Series(labels, points[:, 0], points[:, 1]))
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise TelemetryError(
                "This Prometheus reply is not a list of series, each with its `metric` and "
                "`values`. Save the reply to /api/v1/query_range as it is."
            ) from error


def _all_at_once(text: str) -> list[Any]:
    """The documents of a text that holds nothing else."""
    try:
        documents = msgspec.json.Decoder().decode_lines(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return []
    return documents if _NESTED.issuperset(map(type, documents)) else []


def _records(document: Any, outer: dict[str, Any], depth: int = 0) -> Iterator[dict[str, Any]]:
    """Flat rows. The rows of an inner list, such as `gpus`, each take the fields around it."""
    if depth > DEEPEST:
        raise _too_deep()
    if isinstance(document, list):
        for item in document:
            yield from _records(item, outer, depth + 1)
    elif isinstance(document, dict):
        if _NESTED.isdisjoint(map(type, document.values())):
            yield _within(outer, document)
        elif columns := _columns(document):
            yield from (dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True))
        else:
            fields = dict(_fields(document, "", depth))
            lists = {name: fields.pop(name) for name, v in [*fields.items()] if isinstance(v, list)}
            inner = (
                v for n, v in lists.items() if v and isinstance(v[0], dict) and "proc" not in n
            )
            row = _within(outer, fields)
            yield from _records(rows, row, depth + 1) if (rows := next(inner, None)) else [row]


def _within(outer: dict[str, Any], row: dict[str, Any]) -> dict[str, Any]:
    """A GPU's own fields come first, so that a host's of a like name are not taken for them."""
    return row | outer | row if outer else row


def _columns(document: dict[str, Any]) -> list[list[Any]]:
    """The columns of a table saved column by column, as pandas does by default."""
    if not _NESTED.issuperset(map(type, document.values())):
        return []
    columns = [
        list(value.values()) if isinstance(value, dict) and "0" in value else value
        for value in document.values()
    ]
    flat = all(isinstance(c, list) and _NESTED.isdisjoint(map(type, c)) for c in columns)
    return columns if flat and len(set(map(len, columns))) == 1 else []


def _fields(document: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > DEEPEST:
        raise _too_deep()
    for key, value in document.items():
        if isinstance(value, list) and "gpu" in key.lower() and _are_readings(value):
            yield from ((f"{prefix}{key} {gpu}", one) for gpu, one in enumerate(value))
        elif not isinstance(value, dict):
            yield prefix + key, value
        elif "value" in value and value.keys() <= {"value", "unit"}:
            yield prefix + key, f"{value['value']} {value.get('unit', '')}"
        else:
            yield from _fields(value, f"{prefix}{key}.", depth + 1)


def _are_readings(values: list[Any]) -> bool:
    """A number for each GPU. A list of a hundred would be one GPU's history."""
    return len(values) <= 16 and _NESTED.isdisjoint(map(type, values))


def _too_deep() -> TelemetryError:
    return NotALog(f"This JSON is nested over {DEEPEST} levels deep, which is the limit.")
