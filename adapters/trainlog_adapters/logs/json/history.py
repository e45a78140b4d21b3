"""Finds the records in a whole history that was kept as one value, in JSON or in a pickle."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, starmap, zip_longest
from typing import Any

import numpy as np

from trainlog_export.metric_names import is_loss, is_validation
from trainlog_export.values import flatten

from ..assemble.behaviour import rises_in_steps
from ..assemble.cells import parse_count
from ..dialect import playing
from ..dialects.frameworks import JSON_RECORDS
from ..file_names import PHASE, names_metric
from ..grids import grid_of
from ..likeness import SAMPLE_RECORDS, may_be_metrics
from ..patterns import regex
from ..scalars import parse_number
from ..words import EVALUATION, is_core_measure, is_measure
from .fields import WRAPPERS, settings_in

Record = dict[str, Any]

MAX_DEPTH = 3
_COUNTERS = (*JSON_RECORDS.step, *JSON_RECORDS.epoch)
_BY_CLASS = regex(r"(?i)(?<![a-z])(?:class(?:es)?|labels?|confusion|matrix|cm|folds?)(?![a-z])|id2")
_MAY_BE_BY_CLASS = regex(r"(?i)^(?:(?:test|final|best).?)?(?:precision|recall|f1|iou|dice|auc|ap|score)s?$")
_COUNTER = regex(r"(?i)(?:(?:\w+[_/ ])?(?P<role>step|iter|epoch)(?:ation)?s?(?:_list)?|x)")
_KEY_WITH_COUNT = regex(r"(?i)(?:(?:step|iter|epoch|ep|round|episode)(?:ation)?[-_ ]?)?\d{1,15}(?:\.0)?")
_INDEX = "\0index"
_WRAPPER = regex(r"(?i).*(?:history|metrics|curves?|results)")
_VALUES, _TIMES = ("values", "value", "y"), ("timestamps", "timestamp", "wall_time", "wall_times", "times")


@dataclass
class History:
    records: list[Record] = field(default_factory=list)
    single_values: dict[str, Any] = field(default_factory=dict)
    unplaced: dict[str, Any] = field(default_factory=dict)
    """The lists whose steps are unknown."""
    warnings: list[str] = field(default_factory=list)
    objects: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Those with lists in them. Each may be a run, if there are no records beside them."""


def history_in(document: dict[str, Any]) -> History:
    """Reads lists of records, a record for each epoch, a list for each metric, and a curve for each metric."""
    if isinstance(header := document.get("columns"), list) and _all_are(list, document.get("data")):  # pandas
        return History([dict(zip(map(str, header), row, strict=False)) for row in document["data"]])
    objects = {key: value for key, value in document.items() if isinstance(value, dict | list)}
    if _is_by_epoch(objects):
        return History(_by_epoch(objects), {key: value for key, value in document.items() if key not in objects})

    parts = _Parts()
    parts.sort(document, "", 0)
    history = History([], parts.single_values, parts.other_lists, parts.warnings)
    if parts.tables and not parts.has_counted_table and any(starmap(is_curve, parts.columns.items())):
        history.unplaced |= parts.tables  # such as a report by class
        parts.tables = {}
    if parts.tables or (parts.objects and not may_be_metrics([*parts.columns, *parts.curves])):
        history.records = _of_tables(parts.tables, history)
        history.unplaced = parts.columns | parts.curves | history.unplaced  # such as `seeds`, beside each run's object
    else:
        history.records = _in_step_order([*parts.curves.values(), *_by_length(parts.columns, history)])
    for name, inner in parts.objects.items():
        (history.objects if _has_list(inner) or _is_by_epoch(inner) else history.single_values)[name] = inner
    return history


def first_records(document: dict[str, Any], depth: int = 0) -> list[Record]:
    """Those of the object itself, or else of the first run in it."""
    history = history_in(document)
    inner = (first_records(each, depth + 1) for each in history.objects.values() if depth < MAX_DEPTH)
    return history.records or next((records for records in inner if records and _names_metrics(records[0])), [])


def _names_metrics(record: Record) -> bool:
    return may_be_metrics(record) or any(map(is_measure, record))


def is_history(value: Any, depth: int = 0) -> bool:
    """Whether it is an object with curves somewhere in it, as opposed to one record, which has a counter of its own."""
    if not isinstance(value, dict) or depth > MAX_DEPTH:
        return False
    if not all(isinstance(value[name], list) for name in playing(_COUNTERS, value.keys() - {"epochs"})):
        return False
    has_a_loss = any(is_loss(name) and isinstance(each, float) for name, each in value.items())
    for name, each in value.items():
        if _all_are(dict, each) and len(each) > 1 and playing(_COUNTERS, each[0]) and may_be_metrics(each[0]):
            return True
        # An epoch's record may list its learning rates, or a score for each class.
        if is_curve(name, each) and len(each) > 2 and (is_loss(name) or not has_a_loss):
            return True
    return any(is_history(each, depth + 1) for each in value.values())


def is_curve(name: str, value: Any) -> bool:
    """Whether a list is a curve by its name alone, whatever its length. Other lists must be as long as a curve."""
    return _is_column(value) and len(value) > 1 and _names_a_curve(name)


def _names_a_curve(name: str) -> bool:
    if _BY_CLASS.search(name) or _MAY_BE_BY_CLASS.search(name):
        return False
    return is_core_measure(name) or names_metric(name) or (is_measure(name) and is_validation(name))


def names_of(experiments: list[Any]) -> list[str]:
    """By the first field that tells them all apart. Empty texts if none does."""
    fields = ("name", *JSON_RECORDS.run)
    for key in playing(fields, experiments[0]) if len(experiments) > 1 and _all_are(dict, experiments) else ():
        values = [each.get(key) for each in experiments]
        if all(isinstance(each, str | int) for each in values) and len(set(values)) == len(values):
            return [each if isinstance(each, str) else f"{key}-{each}" for each in values]
    return [""] * len(experiments)


class _Parts:
    """An object's values by their shape. An inner object that only groups metrics, such as `val`, is opened."""

    def __init__(self) -> None:
        self.tables: dict[str, list[Record]] = {}
        self.curves: dict[str, list[Record]] = {}
        self.columns: dict[str, list[Any]] = {}
        self.other_lists: dict[str, Any] = {}
        self.objects: dict[str, dict[str, Any]] = {}
        self.single_values: dict[str, Any] = {}
        self.warnings: list[str] = []
        self.has_counted_table = False

    def sort(self, document: dict[str, Any], prefix: str, depth: int) -> None:
        # `cnn_history` and `rnn_history` are no mere wrappers if they hold the same names.
        wrappers = [key for key, value in document.items() if isinstance(value, dict) and _prefix(key, prefix) == ""]
        inside = Counter(name for key in wrappers for name, each in document[key].items() if isinstance(each, list))
        for key, value in document.items():
            name = prefix + key
            if not isinstance(value, list | dict):
                self.single_values[name] = value
            elif not value or settings_in({key: value}):
                continue
            elif key in wrappers and any(inside[each] > 1 for each in value):
                self.objects[name] = dict(value)
            elif curve := _curve(name, value):
                self.curves[name] = curve
            elif _all_are(dict, value) and all(map(is_history, value)):
                numbered = enumerate(zip(names_of(list(value)), value, strict=True), 1)
                self.objects |= {own or f"{name}-{number}": each for number, (own, each) in numbered}
            elif _all_are(dict, value):
                self._add_table(key, prefix, list(value))
            elif isinstance(value, dict) and _is_by_epoch(value) and _prefix(key, prefix) is not None:
                self._add_table(key, prefix, _by_epoch(value))
            elif isinstance(value, list) and (_is_column(value) or playing(JSON_RECORDS.clock, [key])):
                self.columns[name] = value
            elif isinstance(value, list):
                self._add_grid(name, value)
            elif depth < MAX_DEPTH and (inner := _prefix(key, prefix)) is not None:
                self.sort(value, prefix + inner, depth + 1)
            else:
                self.objects[name] = value

    def _add_grid(self, name: str, rows: list[Any]) -> None:
        is_named_so = _names_a_curve(name) or PHASE.fullmatch(name)
        if not (grid := grid_of(name, rows) if is_named_so and _all_are(list, rows) else None):
            self.other_lists[name] = rows
            return
        columns = {own: curve.tolist() for own, curve in grid.curves.items()}
        if grid.steps is None:
            self.columns |= columns
        else:
            self.curves[name] = _zipped({"step": grid.steps.tolist(), **columns})
        self.warnings += filter(None, [grid.warning])

    def _add_table(self, key: str, prefix: str, records: list[Record]) -> None:
        names = list(dict.fromkeys(name for record in records[:SAMPLE_RECORDS] for name in record))
        self.has_counted_table |= bool(playing(_COUNTERS, names))
        if playing(_COUNTERS, names) or (may_be_metrics(names) and _prefix(key, prefix) is None):
            self.tables[prefix + key] = records
        elif (may_be_metrics(names) or names_metric(key) or _prefix(key, prefix) == "") and len(names) == len(
            {name for record in records for name in record}
        ):
            inner = prefix + (_prefix(key, prefix) or "")  # `val` with a record for each epoch, in order
            self.columns |= {inner + name: [record.get(name) for record in records] for name in names}
        elif _prefix(key, prefix) == "":
            self.tables[prefix + key] = records
        else:
            self.other_lists[prefix + key] = records


def _of_tables(tables: dict[str, list[Record]], history: History) -> list[Record]:
    """Lists of records are the phases of one run or, if they have the same fields under other names, several runs."""
    phases = {name: word[0] for name in tables if (word := EVALUATION.search(name))}
    shapes = Counter(frozenset(records[0]) for name, records in tables.items() if name not in phases)
    found: dict[str, list[Record]] = {}
    for name, records in tables.items():
        label = (
            {"phase": phases[name]} if name in phases else {"run": name} if shapes[frozenset(records[0])] > 1 else {}
        )
        found[name] = [label | record for record in records] if label else records
    records = [record for own in found.values() for record in own]
    stepless = [name for name in tables if not playing(JSON_RECORDS.step, tables[name][0])]
    if len(stepless) in (0, len(tables)):
        return records
    # A record with no step takes that of the one before it, so each epoch's record goes after that epoch's steps.
    if all(isinstance(record.get("epoch"), int | float) for record in records):
        return sorted(records, key=lambda record: (record["epoch"], not playing(JSON_RECORDS.step, record)))
    history.warnings.append(f"nothing tells the steps of {', '.join(stepless)}, whose records are only numbered")
    return _merged(list(found.values()))


def _prefix(key: str, above: str) -> str | None:
    """What goes in front of the names in an inner object. None if the key may name a run."""
    if key in WRAPPERS or (_WRAPPER.fullmatch(key) and not EVALUATION.search(key)):
        return ""
    if key.lower() in ("train", "training") and not above:
        return ""
    groups_metrics = PHASE.fullmatch(key) or EVALUATION.search(key) or names_metric(key) or key.startswith("metrics")
    return f"{key}/" if groups_metrics else None


def _curve(name: str, value: list[Any] | dict[str, Any]) -> list[Record]:
    """One metric with steps of its own: parallel lists, a value by step, or a list of points."""
    columns: dict[str, Any] = {}
    if _BY_CLASS.search(name) and not is_loss(name):
        return []
    if isinstance(value, list) and _all_are(dict, value) and playing(_VALUES, value[0]) and _is_point(value[0]):
        value = {key: [point.get(key) for point in value] for key in value[0]}
    if isinstance(value, dict):
        values, steps = playing(_VALUES, value), [key for key in value if _COUNTER.fullmatch(key)]
        if values and steps and _is_column(value[values[0]]):
            times = dict(zip(["timestamp"], map(value.get, playing(_TIMES, value)), strict=False))
            columns = {_role(steps[0]): value[steps[0]], **times, name: value[values[0]]}
        elif is_keyed_by_count(value) and not any(isinstance(each, list | dict) for each in value.values()):
            columns = {_INDEX: list(map(parse_count, value)), name: list(value.values())}
    elif _all_are(list, value) and len(widths := set(map(len, value))) == 1 and _is_column(value[0]):
        parts = list(map(list, zip(*value, strict=True)))
        if widths == {2} and _counts_up(parts[0]):
            columns = {"step": parts[0], name: parts[1]}
        elif widths == {3} and _counts_up(parts[1]) and isinstance(value[0][0], float) and value[0][0] > 9e8:
            columns = {"step": parts[1], "timestamp": parts[0], name: parts[2]}  # as tensorboardX saves them
    if not _all_are(list, list(columns.values())) or len(set(map(len, columns.values()))) != 1:
        return []
    return _zipped(columns)


def _by_length(columns: dict[str, list[Any]], history: History) -> list[list[Record]]:
    """The records of parallel lists. A list goes with the counter that is as long, if there are counters."""
    groups: dict[int, dict[str, list[Any]]] = defaultdict(dict)
    for name, values in columns.items():
        groups[len(values)][name] = values
    counted = {length: _with_counter(group) for length, group in groups.items()}
    if any(counted.values()):
        found = [group for group in counted.values() if group]
        placed = {name for length, group in groups.items() if counted[length] for name in group}
    else:
        lengths = {len(values) for name, values in columns.items() if is_curve(name, values)} or groups.keys()
        placed = {name for name, values in columns.items() if len(values) in lengths}
        found = [{name: values for name, values in columns.items() if name in placed}] if placed else []
    history.unplaced = {name: values for name, values in columns.items() if name not in placed} | history.unplaced
    return list(map(_zipped, found))


def _with_counter(columns: dict[str, list[Any]]) -> dict[str, list[Any]] | None:
    """The lists, with `val_steps` and the like under the plain name of its role. None if none is a counter."""
    own = [name for name in columns if _COUNTER.fullmatch(name) and _counts_up(columns[name])]
    if playing(_COUNTERS, columns) and not any(map(EVALUATION.search, own)):
        return columns
    roles = {_role(name): columns[name] for name in own}
    rest = {name: values for name, values in columns.items() if name not in own or roles[_role(name)] != values}
    return roles | rest if roles else None


def _in_step_order(curves: list[list[Record]]) -> list[Record]:
    """The records as they were logged. Where a curve's steps go back, the rest of it comes after all the others."""
    if not curves or not any(_INDEX in curve[0] for curve in curves):
        return _merged(curves)
    rows: dict[float, Record] = defaultdict(dict)  # a data frame, saved by column
    for curve in curves:
        for record in curve if _INDEX in curve[0] else ():
            rows[record[_INDEX]] |= record
    table = [rows[index] for index in sorted(rows)]
    has_counter = playing(_COUNTERS, table[0])
    if not has_counter and not may_be_metrics(table[0]):  # such as a count for each class
        return _merged([curve for curve in curves if _INDEX not in curve[0]])
    for row in table:
        index = row.pop(_INDEX)
        row |= {} if has_counter else {"step": index}
    return _merged([table, *(curve for curve in curves if _INDEX not in curve[0])])


def _merged(curves: list[list[Record]]) -> list[Record]:
    if len(curves) == 1:
        return curves[0]
    placed = []
    for curve in curves:
        counter = next(iter(playing(_COUNTERS, curve[0])), "")
        steps = [step if isinstance(step := record.get(counter), int | float) else 0 for record in curve]
        returns = accumulate((later < earlier for earlier, later in pairwise(steps)), initial=0)
        # Without a counter, a list's first value is the first of every other too.
        numbered = curve if counter else [{"step": number} | record for number, record in enumerate(curve, 1)]
        placed += list(zip(returns, steps if counter else range(1, len(curve) + 1), numbered, strict=True))
    return [record for *_, record in sorted(placed, key=lambda each: each[:2])]


def _zipped(columns: dict[str, list[Any]]) -> list[Record]:
    return [dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values())]


def _is_point(record: Record) -> bool:
    return all(_COUNTER.fullmatch(key) or key in (*_VALUES, *_TIMES) for key in record)


def _role(counter: str) -> str:
    return "epoch" if "epoch" in counter.lower() else "step"


def _all_are(kind: type, values: Any) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(each, kind) for each in values)


def _is_column(value: Any) -> bool:
    """Numbers, perhaps saved as text."""
    return isinstance(value, list) and any(
        isinstance(each, int | float) or (isinstance(each, str) and "." in each and parse_number(each) is not None)
        for each in value
    )


def _has_list(value: dict[str, Any]) -> bool:
    return any(isinstance(each, list) for each in flatten(value).values())


def _counts_up(values: list[Any]) -> bool:
    whole = all(isinstance(each, int | float) and each % 1 == 0 for each in values)
    return whole and 2 * sum(earlier < later for earlier, later in pairwise(values)) >= len(values) - 1


def is_keyed_by_count(document: dict[str, Any]) -> bool:
    return bool(document) and all(_KEY_WITH_COUNT.fullmatch(key) and parse_count(key) is not None for key in document)


def _is_by_epoch(document: dict[str, Any]) -> bool:
    records = list(document.values())
    if not is_keyed_by_count(document) or not _all_are(dict, records):
        return False
    if not may_be_metrics([*document, *flatten(records[0])]):  # such as timings by batch size
        return False
    counts = np.sort([parse_count(key) or 0.0 for key in document])
    if next(iter(document)).isdigit() and counts[0] > 1 and len(counts) > 2 and not rises_in_steps(counts):
        return False  # such as scores by the length of a forecast
    return "support" not in records[0] and not all(map(is_history, records))  # else a report by class, or folds


def _by_epoch(document: dict[str, Any]) -> list[Record]:
    counter = "step" if re.match("(?i)step|iter", next(iter(document))) else "epoch"
    # Keys that were saved in alphabetical order have 10 before 2.
    return [{counter: key} | document[key] for key in sorted(document, key=lambda key: parse_count(key) or 0)]
