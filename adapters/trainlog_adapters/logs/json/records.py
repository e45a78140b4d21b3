"""The reader of JSON lines and of arrays of records."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from trainlog_export.errors import NoMetricsError, SourceError
from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..assemble.cells import Cells
from ..assemble.log import Log
from ..dialect import Dialect, playing
from ..likeness import SAMPLE_RECORDS, dialect_of
from ..parser import CUT_OFF, Parser
from .fields import fields_of, is_settings, settings_in
from .stream import JsonStream, whole_part

_TENSORBOARD_ROW = ("Wall time", "Step", "Value")
_TEXT_PER_FIELD = 1000


class JsonRecords(Parser):
    def __init__(
        self, dialect: Dialect, reading: Reading, names: Sequence[str] = (), opening: str | None = None
    ) -> None:
        """`opening` is the text up to and with the bracket, if the records are in an array."""
        self.log = Log(dialect, reading)
        self.stream = JsonStream(opening)
        self.params: dict[str, Any] = {}
        self._later_params: list[tuple[int, dict[str, Any]]] = []
        roles = ((reading.step_key or "step", *dialect.step), dialect.epoch)
        self._counters = {name for role in roles for name in playing(role, names)[:1]}
        self._cells = Cells(self.log, names)
        self._to_skip = len(opening or "")
        self._waiting: list[Any] = []
        self._waiting_text = self._fields_in_block = 0
        self._last: dict[str, Any] = {}

    def feed(self, text: str) -> None:
        text, self._to_skip = text[self._to_skip :], max(self._to_skip - len(text), 0)
        self._waiting += self.stream.feed(text)
        self._waiting_text += len(text)
        # Each field of a block has its price, so records with many different names go in larger blocks.
        if self._waiting_text >= _TEXT_PER_FIELD * self._fields_in_block:
            self.add([])

    def finish(self) -> None:
        self.add(self.stream.drain(final=True))
        stream = self.stream
        rest = stream.rest.strip(" \t\r\n\0,")
        if stream.closed or not (stream.in_array or rest.startswith("{")):
            return
        self.log.warnings.append(CUT_OFF)
        last = whole_part(stream.rest)
        # Without its step or epoch, a value would be put at the record before.
        dialect = self.log.dialect
        counters = playing((*dialect.step, *dialect.epoch, *dialect.batch, *dialect.phase), self._last)
        if isinstance(last, dict) and last and all(name in last for name in counters):
            self.add([last])
        elif rest:
            self.log.skipped["damaged records"] += 1

    def add(self, values: list[Any]) -> None:
        values, self._waiting, self._waiting_text = self._waiting + values, [], 0
        records = as_records(values)
        self.log.skipped["values that are not records"] += len(values) - len(records)
        if self.log.dialect.prepare:
            records = list(filter(None, map(self.log.dialect.prepare, records)))
        if self._counters:
            records = self._without_settings(records)
        if records:
            if not len(self.log):
                self.params |= settings_in(records[0])
            self._last = records[-1]
            fields = fields_of(records)
            self._fields_in_block = len(fields)
            self._cells.add(len(records), fields)

    def _without_settings(self, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """A training often starts by logging its settings, in a record with no step."""
        kept = []
        for record in records:
            if not self._counters.isdisjoint(record) or not is_settings(record):
                kept.append(record)
            elif kept or len(self.log):
                self._later_params.append((len(self.log) + len(kept), settings_in(record) or record))
            else:
                self.params |= settings_in(record) or record
        return kept

    def runs(self) -> list[Run]:
        self.add(self.stream.drain())
        runs = self._cells.runs()
        if not runs and self.stream.first_damage:
            raise SourceError(f"not valid JSON at {self.stream.first_damage}. Mend it there.")
        if not runs and CUT_OFF in self.log.warnings:
            raise SourceError(f"cut off at {self.stream.end}, before its first whole record. Look for an earlier copy.")
        for run in runs:
            run.params |= self.params
            run.later_params = list(self._later_params) if len(runs) == 1 else []
        if runs:
            runs[0].skipped += Counter({"damaged records": self.stream.damaged, "other lines": self.stream.other_lines})
            if self.stream.first_damage:
                runs[0].warnings.append(f"what is not valid JSON is left out, first at {self.stream.first_damage}")
        return runs


def as_records(values: list[Any]) -> list[dict[str, Any]]:
    if set(map(type, values)) <= {dict}:
        return values
    rows = (
        dict(zip(_TENSORBOARD_ROW, value, strict=True)) if _is_tensorboard_row(value) else value for value in values
    )
    return [row for row in rows if isinstance(row, dict)]


def _is_tensorboard_row(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 3 and isinstance(value[0], float) and 9e8 < value[0] < 4e9


def parser_for(sample: list[Any], file_name: str, reading: Reading, opening: str | None = None) -> JsonRecords:
    """The parser for a file that starts with these values. Raises `NoMetricsError` if they are not a log's."""
    records = as_records(sample[:SAMPLE_RECORDS])
    if not records:
        raise NoMetricsError("JSON with no list of records in it")
    # The `epochs` and `steps` of a record of settings are no counters.
    logged = [record for record in records if not is_settings(record)] or records
    fields = fields_of(logged, lists=False)
    dialect = dialect_of("json", fields, len(logged), file_name, reading)
    if dialect.prepare:
        prepared = [each for each in map(dialect.prepare, logged) if each and not is_settings(each)]
        fields = fields_of(prepared, lists=False)
    return JsonRecords(dialect, reading, [field.name for field in fields], opening)
