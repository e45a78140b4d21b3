"""The reader of one JSON object that holds a whole history, such as Keras's `history.history`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from trainlog_export.errors import NoMetricsError
from trainlog_export.model import Run, Series
from trainlog_export.source import Reading

from ..dialect import COUNTING
from ..file_names import metric_file, names_metric
from ..groups import starts_again
from ..likeness import may_be_metrics
from ..parser import CUT_OFF, Parser
from .fields import is_setting, settings_in
from .history import MAX_DEPTH, history_in, is_curve, is_history, is_keyed_by_count, names_of
from .records import parser_for
from .stream import JsonStream, invalid, whole_part


class JsonDocument(Parser):
    def __init__(self, file_name: str, reading: Reading) -> None:
        self._file_name, self._reading = file_name, reading
        self._stream = JsonStream()
        self._documents: list[Any] = []
        self._cut_off = False

    def feed(self, text: str) -> None:
        self._documents += self._stream.feed(text)

    def finish(self) -> None:
        self._documents += self._stream.drain()
        if self._stream.rest.startswith(("{", "[")):
            self._documents.append(whole_part(self._stream.rest))
            self._cut_off = True

    def runs(self) -> list[Run]:
        self._documents += self._stream.drain()
        runs = _runs_of_each(
            zip(names_of(self._documents), self._documents, strict=True), self._file_name, self._reading
        )
        if runs and self._cut_off:
            runs[-1].warnings.append(CUT_OFF)
        if runs and self._stream.first_damage:
            runs[0].warnings.append(f"what is not valid JSON is left out, first at {self._stream.first_damage}")
        if self._documents == [None]:
            raise invalid(self._stream.rest)
        return runs


def runs_in(document: Any, file_name: str, reading: Reading, depth: int = 0) -> list[Run]:
    """The runs in plain data. Raises `NoMetricsError` if its records are not a log's."""
    objects = [each for each in document if isinstance(each, dict)] if isinstance(document, list) else []
    if objects and all(map(is_history, objects)):
        return _runs_of_each(zip(names_of(document), document, strict=True), file_name, reading)
    history = history_in(named_by_file(document, file_name) if isinstance(document, dict) else {"history": document})
    if history.records:
        parser = parser_for(history.records, file_name, reading)
        parser.add(history.records)
        runs, unplaced = parser.runs(), history.unplaced | history.objects
    else:
        inner = history.objects.items() if depth < MAX_DEPTH else ()
        runs, unplaced = _runs_of_each(inner, file_name, reading, depth + 1), history.unplaced
    if runs:
        for run in runs if isinstance(document, dict) else ():
            run.params = settings_in(document) | run.params
        _add_single_values(runs, history.single_values)
        _add_lists(runs, unplaced)
        runs[0].warnings += dict.fromkeys(history.warnings)
    return runs


def _runs_of_each(documents: Iterable[tuple[str, Any]], file_name: str, reading: Reading, depth: int = 0) -> list[Run]:
    """Several experiments by their names. One that is alone needs none."""
    found, others, doubt = [], [], None
    for number, (name, document) in enumerate(documents, 1):
        try:
            own = runs_in(document, file_name, reading, depth)
        except NoMetricsError as error:
            own, doubt = [], doubt or error
        found += [(name, own)] * bool(own)
        others += [f"field {name!r} (no history)" if name else f"object {number} (no history)"] * (not own)
    if doubt and not found:
        raise doubt
    for name, own in found if len(found) > 1 else ():
        for run in own:
            run.name = "/".join(filter(None, (name, run.name)))
    runs = [run for _, own in found for run in own]
    for run in runs[:1]:
        run.left_behind += others
    return runs


def named_by_file(document: dict[str, Any], file_name: str) -> dict[str, Any]:
    """In `losses.npz`, the lists `train` and `val` are two losses of a run, and `small` and `large` two runs."""
    if not (named := metric_file(file_name)) or any(map(names_metric, document)):
        return document
    if is_keyed_by_count(document) and not any(isinstance(each, dict) for each in document.values()):
        are_rows = all(isinstance(each, list) for each in document.values())
        return {named.metric: list(document.values()) if are_rows else document}
    if not all(isinstance(each, list) and each and not isinstance(each[0], dict) for each in document.values()):
        return document
    if all(names_metric(f"{key}_loss") for key in document) and not any(map(COUNTING.search, document)):
        return {f"{named.metric}/{key}": values for key, values in document.items()}
    return document if may_be_metrics(document) else {key: {named.metric: each} for key, each in document.items()}


def _add_lists(runs: list[Run], lists: dict[str, Any]) -> None:
    """A curve that is as long as no counter, such as each batch's loss, is numbered by itself."""
    run = runs[0]
    is_plain = len(runs) == 1 and run.time == "estimated" and not starts_again(run)
    for name, values in lists.items():
        if is_plain and is_curve(name, values) and name not in run.metrics and set(map(type, values)) <= {int, float}:
            run.metrics = {name: replace(series, record=None) for name, series in run.metrics.items()}
            run.metrics[name] = Series(np.arange(1, len(values) + 1), np.array(list(map(str, values)), np.float64))
            run.warnings.append(f"{name} is as long as no counter, so its {len(values):,} points are numbered from 1")
        else:
            run.skipped["lists"] += 1
            run.left_behind.append(f"field {name!r} (a list whose steps are unknown)")


def _add_single_values(runs: list[Run], values: dict[str, Any]) -> None:
    """Usual hyperparameters are params, and the rest is the summary."""
    for name, value in values.items():
        if is_setting(name):
            for run in runs:
                run.params.setdefault(name, value)
        elif len(runs) > 1:
            runs[0].left_behind.append(f"field {name!r} (one value for several runs)")
        elif value is not None:
            runs[0].summary[name] = value
