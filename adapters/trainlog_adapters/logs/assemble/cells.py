"""From the cells of a table, or the values of JSON records, to the numbers that a `Log` takes."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from trainlog_export.errors import SourceError
from trainlog_export.model import Floats, Ints, Run
from trainlog_export.records import MAX_METRIC_NAMES
from trainlog_export.secrets import without_secrets

from ..dialect import KEY, LABEL, PHASE, RUN, VALUE, Dialect, plain, playing
from ..file_names import PHASE as PHASE_WORD
from ..patterns import regex
from ..scalars import parse_date, parse_duration, parse_number
from ..words import EVALUATION
from .columns import Column
from .log import Log
from .times import DAY_FIRST, from_spreadsheet_days

ABSENT = frozenset({"", "-", "--", "na", "n/a", "#n/a", "<na>", "null", "none", "no log"})
_KEY_FIELDS = ("key", "tag", "metric", "metric_name", "name", "variable")
_VALUE_FIELDS = ("value", "metric_value", "scalar")
_DATE_FIELDS = ("timestamp", "date", "datetime", "time")
_COUNT = regex(r"(?:[A-Za-z]++[ _:#-]*+)?\[?(\d++(?:\.\d++)?) ?(?:(?:/|of) ?\d++)?\]?")
_DATE = regex(r"\s*+\d++([-/.])\d\d?\1\d")
_DAY_AND_MONTH = regex(r"\s*+\d\d?([-/])\d\d?\1\d\d")
_MARK = regex(r"(?i)\*|\(best\)")
"""With which a report shows its best value."""
_MAX_LABELS = _LONGEST_LABEL = 64
_TRUTH = {"true": 1.0, "false": 0.0}


class Field(NamedTuple):
    """The values of one field in a block of records."""

    name: str
    rows: Ints
    values: Sequence[Any]


def long_form(names: Sequence[str]) -> dict[str, str]:
    """The fields that name and hold the value, in a log that has one value a record."""
    keys, values = playing(_KEY_FIELDS, names), playing(_VALUE_FIELDS, names)
    return {keys[0]: KEY, values[0]: VALUE} if keys and values else {}


def parse_count(text: str) -> float | None:
    """A step or an epoch, also as `10/438` or `Epoch 3`."""
    if text.isdecimal():
        return float(text)
    count = _COUNT.fullmatch(text.strip())
    return float(count[1]) if count else parse_number(text)


class Cells:
    def __init__(self, log: Log, names: Sequence[str], all_text: bool = False) -> None:
        """`names` are the fields of the first records. In a table, numbers too are text."""
        self.log = log
        self.keys = long_form(names)
        self._all_text = all_text
        self._names: set[float] = set()
        self._unread: dict[str, str] = {}
        """What each field held that gave no number, with an example."""
        self._first_values: dict[str, set[str]] = {}
        self._roles = _roles(log.dialect, (log.reading.step_key, log.reading.epoch_key), log.reading.time_key)
        self._ignored = re.compile(log.dialect.ignore, re.IGNORECASE).fullmatch

    def add(self, count: int, fields: Iterable[Field]) -> None:
        columns: dict[str, Column] = {}
        phases = np.zeros(count)
        for name, rows, values in _with_whole_dates(fields):
            role = self._roles.get(plain(name))
            key = self.keys.get(name, name)
            if name not in self._first_values:
                self._first_values[name] = {str(value).strip() for value in values[:8]}
            if key == KEY:
                columns[key] = Column(rows, self._labels(values, lambda text: text))
                self._count_names(columns[key].values)
            elif role == "run":
                columns[RUN + name] = Column(rows, self._labels(values, lambda text: text))
            elif not role and self._ignored(name):
                self._unread.setdefault(name, "no measurement")
            elif (column := self._plain_numbers(rows, values)) is not None:
                is_date = self._all_text and plain(name) in _DATE_FIELDS
                columns[key] = from_spreadsheet_days(column, self.log.reading.timezone) if is_date else column
            elif role == "phase":
                labels = self._labels(values, lambda text: text if EVALUATION.search(text) else "")
                phases[rows] = np.where(phases[rows], phases[rows], labels)
                columns |= self._as_label(name, rows[labels == 0], list(compress(values, (labels == 0).tolist())))
            elif role == "time":
                columns[key] = self._read(rows, values, self._time, name)
                if any(isinstance(value, str) and _DAY_AND_MONTH.match(value) for value in values):
                    columns[DAY_FIRST + key] = self._read(rows, values, lambda text: self._time(text, True))
            else:
                columns[key] = self._read(rows, values, parse_count if role == "count" else _amount, name)
                columns |= {} if len(columns[key].rows) else self._as_label(name, rows, values)
        if phases.any():
            columns[PHASE] = Column(np.arange(count), phases)
        self.log.add_many(
            count,
            {name: column.values for name, column in columns.items() if len(column.rows)},
            {name: column.rows for name, column in columns.items() if len(column.rows) < count},
        )

    def runs(self) -> list[Run]:
        """The log's runs, with a line for each field that is left behind in whole or in part."""
        runs = self.log.runs()
        for run in runs if KEY in self.keys.values() else ():
            _forget_order_by_metric(run)
        if runs:
            runs[0].left_behind += self._left_behind(runs)
        return runs

    def _left_behind(self, runs: list[Run]) -> Iterator[str]:
        in_names = {part for run in runs for name in run.metrics for part in (name, *name.split("/"))}
        read = {*self.keys, *in_names, *(name for run in runs for name in run.step_from.split(" and "))}
        in_names |= {part for run in runs for part in (run.name, *run.name.split("-")) if part}
        params, word = {name for run in runs for name in run.params}, "column" if self._all_text else "field"
        for name, first in self._first_values.items():
            names_metrics = name not in read and any(text in in_names or PHASE_WORD.fullmatch(text) for text in first)
            if name in params or names_metrics:
                continue
            if held := self._unread.get(name):
                yield f"{'some values of ' * (name in read)}{word} {name!r} ({held})"
            elif name not in read and self._is_idle(name, len(runs)):
                yield f"{word} {name!r} (it tells no steps, metrics or runs apart)"

    def _is_idle(self, name: str, runs: int) -> bool:
        """For a field that is neither a metric nor the step: whether its role has come to nothing."""
        role = self._roles.get(plain(name))
        return role == "phase" or (role == "run" and runs == 1) or bool(playing(self.log.dialect.batch, [name]))

    def _as_label(self, name: str, rows: Ints, values: Sequence[Any]) -> dict[str, Column]:
        if not set(map(type, values)) <= {str} or len(texts := set(values)) > _MAX_LABELS:
            return {}
        if any(len(text) >= _LONGEST_LABEL for text in texts):
            return {}
        self._first_values[name] |= texts
        return {LABEL + name: Column(rows, self._labels(values, lambda text: text))}

    def _count_names(self, labels: Floats) -> None:
        self._names.update(np.unique(labels).tolist())
        if len(self._names) > MAX_METRIC_NAMES:
            raise SourceError(
                f"more than {MAX_METRIC_NAMES:,} different metric names. If they hold a counter or an id, take it out."
            )

    def _plain_numbers(self, rows: Ints, values: Sequence[Any]) -> Column | None:
        """The usual case, with no Python code run for each value."""
        try:
            if not self._all_text:
                return Column(rows, np.frombuffer(array("d", values)))
            if "_" in "".join(values):  # `float` would take 20240301_0930 for a number
                return None
            if "" in values:
                rows, values = rows[np.fromiter(map(bool, values), bool, len(rows))], list(filter(None, values))
            return Column(rows, np.fromiter(map(float, values), np.float64, len(rows)))
        except TypeError, ValueError, OverflowError:
            return None

    def _read(
        self, rows: Ints, values: Sequence[Any], parse: Callable[[str], float | None], name: str | None = None
    ) -> Column:
        """With the field's `name`, what is no number is counted as left out."""
        numbers: list[float | None] = []
        for value in values:
            number = None
            if isinstance(value, str):
                if value.strip().lower() not in ABSENT and (number := parse(value)) is None and name:
                    self.log.skipped["text values"] += 1
                    if name not in self._unread:
                        self._unread[name] = f"text, such as {without_secrets(value[:500], key=name)[:40]!r}"
            elif isinstance(value, int | float):
                number = float(str(value + 0))  # by way of text, an integer of any size becomes a float
            elif value and name:
                self.log.skipped["lists"] += 1
                self._unread.setdefault(name, "lists")
            numbers.append(number)
        found = [number is not None for number in numbers]
        return Column(rows[np.array(found, bool)], np.array(list(compress(numbers, found)), np.float64))

    def _time(self, text: str, day_first: bool = False) -> float | None:
        date = _DATE.match(text)
        if not date and (amount := _amount(text)) is not None:
            return amount
        return parse_date(text, self.log.reading.timezone, day_first or (date is not None and date[1] == "."))

    def _labels(self, values: Sequence[Any], spell: Callable[[str], str]) -> Floats:
        are_texts = set(map(type, values)) == {str}
        texts = values if are_texts else ["" if value is None else str(value) for value in values]
        codes = {text: self.log.label(spell(text.strip())) for text in dict.fromkeys(texts)}
        return np.fromiter(map(codes.__getitem__, texts), np.float64, len(texts))


def _forget_order_by_metric(run: Run) -> None:
    """In a long table that is sorted by metric, the steps go back at each new name, and no new training begins."""
    curves = [series for name, series in run.metrics.items() if name != "epoch"]
    if all((np.diff(series.step) >= 0).all() for series in curves):
        run.metrics = {name: replace(series, record=None) for name, series in run.metrics.items()}


@lru_cache(16)
def _roles(dialect: Dialect, counters: tuple[str | None, ...], time: str | None) -> dict[str, str]:
    """The role of each field that may have one, by its plain name. The user's choices come last, and so win."""
    roles = [
        ("run", dialect.run),
        ("phase", dialect.phase),
        ("count", (*dialect.step, *dialect.epoch, *dialect.batch)),
        ("time", (*dialect.clock, *dialect.elapsed, time)),
        ("count", counters),
    ]
    return {plain(name): role for role, names in roles for name in names if name}


def _amount(text: str) -> float | None:
    number = parse_number(_MARK.sub("", normalize("NFKC", text)))
    number = parse_duration(text) if number is None else number
    return _TRUTH.get(text.strip().lower()) if number is None else number


def _with_whole_dates(fields: Iterable[Field]) -> list[Field]:
    """A date in one field and the time of day in the next are one value."""
    fields = list(fields)
    date, time = (next((field for field in fields if plain(field.name) == name), None) for name in ("date", "time"))
    if not date or not time or not np.array_equal(date.rows, time.rows):
        return fields
    if any(":" in str(value) for value in date.values) or not all(":" in str(value) for value in time.values):
        return fields
    whole = [f"{day} {hour}" for day, hour in zip(date.values, time.values, strict=True)]
    return [date._replace(values=whole), *(field for field in fields if field.name not in (date.name, time.name))]
