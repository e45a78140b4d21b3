"""The reader of one JSON object that holds a whole history, such as Keras's `history.history`."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..cells import parse_count
from ..dialect import EVALUATION, playing
from ..dialects.frameworks import JSON_RECORDS
from ..parser import CUT_OFF, Parser
from .fields import settings_in
from .records import parser_for
from .stream import JsonStream, whole_part

_COUNTERS = (*JSON_RECORDS.step, *JSON_RECORDS.epoch)
_MAX_DEPTH = 2


class JsonDocument(Parser):
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._stream = JsonStream()
        self._documents: list[Any] = []
        self._cut_off = False

    def feed(self, text: str) -> None:
        self._documents += self._stream.feed(text)

    def finish(self) -> None:
        self._documents += self._stream.drain()
        if self._stream.rest.startswith("{"):
            self._documents.append(whole_part(self._stream.rest))
            self._cut_off = True

    def runs(self) -> list[Run]:
        self._documents += self._stream.drain()
        runs = []
        for document in self._documents:
            if isinstance(document, dict) and (records := history_in(document)):
                parser = parser_for(records, self._reading)
                parser.params |= settings_in(document)
                parser.add(records)
                runs += parser.runs()
        if runs and self._cut_off:
            runs[-1].warnings.append(CUT_OFF)
        return runs


def history_in(document: dict[str, Any], depth: int = 0) -> list[dict[str, Any]]:
    """The records of a history kept as lists of records, as a list for each metric, or as a record for each epoch."""
    if document and all(isinstance(value, dict) and parse_count(key) is not None for key, value in document.items()):
        counter = "step" if "step" in next(iter(document)).lower() else "epoch"
        return [{counter: key} | record for key, record in document.items()]
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    tables = {key: value for key, value in lists.items() if all(isinstance(each, dict) for each in value)}
    if tables:
        return [_in_phase(record, key) for key, records in tables.items() for record in records]
    columns = {key: value for key, value in lists.items() if any(isinstance(each, int | float) for each in value)}
    if columns:
        return _records_of(columns)
    inner = {key: value for key, value in document.items() if isinstance(value, dict) and not settings_in({key: value})}
    if depth == _MAX_DEPTH:
        return []
    histories = {key: records for key, value in inner.items() if (records := history_in(value, depth + 1))}
    return [
        _in_phase(record, key) if EVALUATION.search(key) or "train" in key.lower() else {"run": key} | record
        for key, records in histories.items()
        for record in records
    ]


def _in_phase(record: dict[str, Any], key: str) -> dict[str, Any]:
    word = EVALUATION.search(key)
    return {"phase": word[0]} | record if word else record


def _records_of(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """A list that is not as long as the counter's was logged at steps that we do not know, so it counts as a list."""
    if counters := playing(_COUNTERS, columns):
        length = len(columns[counters[0]])
        columns = {name: values if len(values) == length else [[values]] for name, values in columns.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values())]
