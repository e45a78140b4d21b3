"""The reader of one JSON object that holds a whole history, such as Keras's `history.history`."""

from dataclasses import replace
from typing import Any

import numpy as np

from trainlog_export.model import Run, Series
from trainlog_export.source import Reading

from ..file_names import metric_file, names_metric
from ..groups import starts_again
from ..likeness import may_be_metrics
from ..parser import CUT_OFF, Parser
from .fields import is_setting, settings_in
from .history import history_in, is_curve, is_history, is_keyed_by_count, names_of
from .records import parser_for
from .stream import JsonStream, whole_part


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
        runs = runs_of_each(self._documents, self._file_name, self._reading)
        if runs and self._cut_off:
            runs[-1].warnings.append(CUT_OFF)
        return runs


def runs_in(document: Any, file_name: str, reading: Reading) -> list[Run]:
    """The runs in plain data. Raises `NoMetricsError` if its records are not a log's."""
    if isinstance(document, list) and document and all(map(is_history, document)):
        return runs_of_each(document, file_name, reading)
    history = history_in(named_by_file(document, file_name) if isinstance(document, dict) else {"history": document})
    if not history.records:
        return []
    parser = parser_for(history.records, file_name, reading)
    parser.params |= settings_in(document) if isinstance(document, dict) else {}
    parser.add(history.records)
    if runs := parser.runs():
        _add_single_values(runs, history.single_values)
        _add_lists(runs, history.unplaced)
        runs[0].warnings += dict.fromkeys(history.warnings)
    return runs


def runs_of_each(documents: list[Any], file_name: str, reading: Reading) -> list[Run]:
    """Several experiments, each called by its name if it has one."""
    return [
        replace(run, name="/".join(filter(None, (name, run.name))))
        for name, document in zip(names_of(documents), documents, strict=True)
        for run in runs_in(document, file_name, reading)
    ]


def named_by_file(document: dict[str, Any], file_name: str) -> dict[str, Any]:
    """In `losses.npz`, the lists `train` and `val` are two losses of a run, and `small` and `large` two runs."""
    if not (named := metric_file(file_name)) or any(map(names_metric, document)):
        return document
    if is_keyed_by_count(document) and not any(isinstance(each, dict) for each in document.values()):
        are_rows = all(isinstance(each, list) for each in document.values())
        return {named.metric: list(document.values()) if are_rows else document}
    if not all(isinstance(each, list) and each and not isinstance(each[0], dict) for each in document.values()):
        return document
    if all(names_metric(f"{key}_loss") for key in document):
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
    """Usual hyperparameters are params, and the rest is the summary. `small/lr` belongs to the run `small`."""
    by_name = {run.name: run for run in runs}
    for path, value in values.items():
        owner, _, name = path.partition("/")
        own, name = ([by_name[owner]], name) if name and owner in by_name else (runs, path)
        if is_setting(name):
            for run in own:
                run.params.setdefault(name, value)
        elif len(own) > 1:
            runs[0].left_behind.append(f"field {name!r} (one value for several runs)")
        elif value is not None:
            own[0].summary[name] = value
