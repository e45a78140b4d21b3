"""One run's records as columns, from which the fields that have a role are taken one by one."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from trainlog_export.errors import SourceError
from trainlog_export.model import Floats, Ints
from trainlog_export.source import Reading

from ..dialect import PHASE, Dialect, plain, playing
from ..patterns import regex
from ..words import EVALUATION
from .columns import Column, Flags

_TRAINING_PHASE = regex(r"(train(ing)?|fit)?", re.IGNORECASE)


@dataclass
class Sheet:
    fields: dict[str, Column]
    count: int
    labels: list[str]
    dialect: Dialect
    reading: Reading

    def spread(self, name: str | None) -> Floats:
        """A field's value for each record, NaN where there is none."""
        return self.fields[name].spread(self.count) if name in self.fields else np.broadcast_to(np.nan, self.count)

    def codes(self, name: str) -> Ints:
        """The place in `labels` of each record's label."""
        return np.nan_to_num(self.spread(name)).astype(np.int64)

    def candidates(self, option: str, chosen: str | None, reserved: str, role: tuple[str, ...]) -> list[str]:
        """The fields that may play a role, best first: the user's choice alone, if there is one."""
        found = [reserved] if reserved in self.fields else []
        if chosen is None:
            return found + playing(role, self.fields)
        matches = [chosen] if chosen in self.fields else playing([chosen], self.fields)
        if not matches and not (found and plain(chosen) == reserved[1:]):
            fields = ", ".join([name for name in self.fields if not name.startswith("\0")][:20])
            raise SourceError(f"no field {chosen!r} with numbers or times in it. Give {option} one of: {fields}")
        return matches[:1] or found

    def metrics(self, without: Collection[str] = ()) -> dict[str, Column]:
        ignored = re.compile(self.dialect.ignore, re.IGNORECASE).fullmatch
        return {
            name: column
            for name, column in self.fields.items()
            if name not in without and not name.startswith("\0") and not ignored(name)
        }

    def records_with(self, columns: Collection[Column]) -> Flags:
        found = np.zeros(self.count, bool)
        for rows in {id(column.rows): column.rows for column in columns}.values():
            found[rows] = True
        return found

    def training_records(self, metrics: dict[str, Column]) -> Flags:
        """The records that count the training's progress; validation often has a counter of its own."""
        training = self.records_with([column for name, column in metrics.items() if not EVALUATION.search(name)])
        if PHASE in self.fields:
            training &= np.array([bool(_TRAINING_PHASE.fullmatch(label)) for label in self.labels])[self.codes(PHASE)]
        return training if training.any() else self.records_with(metrics.values())

    def phases_apart(self, metrics: dict[str, Column]) -> dict[str, Column]:
        if PHASE not in self.fields:
            return metrics
        codes = self.codes(PHASE)
        parts: dict[str, list[Column]] = defaultdict(list)
        shared: dict[tuple[int, int], Ints] = {}
        for name, column in metrics.items():
            for code, (rows, values) in column.grouped(codes):
                parts[phased(name, self.labels[code])].append(
                    Column(shared.setdefault((id(column.rows), code), rows), values)
                )
        return {name: _merged(columns) for name, columns in parts.items()}


def phased(name: str, phase: str) -> str:
    named_so = name.lower().startswith(phase.lower()) and not name[len(phase) : len(phase) + 1].isalnum()
    return name if named_so or _TRAINING_PHASE.fullmatch(phase) else f"{phase}/{name}"


def _merged(columns: list[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    joined = Column(np.concatenate([part.rows for part in columns]), np.concatenate([part.values for part in columns]))
    return joined.where(np.argsort(joined.rows, kind="stable"))
