"""Makes a run of each training whose output a notebook has kept."""

from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from trainlog_export.errors import NoMetricsError
from trainlog_export.files import File
from trainlog_export.metric_names import is_loss
from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..console import console_parser
from ..saved.containers import whole
from ..table.shapes import runs_in_rows
from ..words import is_measure, phase_in, words_in
from .cells import Cell, cells_in
from .html_tables import HtmlTable

_POINTS_WITHOUT_COUNTER = 5
_POINTS_WITHOUT_MEASURE = 20
_TRUNCATED = "Streaming output truncated to the last"


def read_notebook(file: File, reading: Reading) -> list[Run]:
    runs: list[Run] = []
    frames: list[HtmlTable] = []
    left_behind = []
    for cell in cells_in(whole(file)):
        printed = _printed(cell, file, reading)
        drawn = _drawn([table for table in cell.tables if not table.has_index], reading)
        frames += [table for table in cell.tables if table.has_index and not table.is_shortened]
        # A cell that both draws and prints its curves has still trained only once.
        trainings = max(drawn, list(filter(_is_training, printed)), key=_points)
        for run in (run for run in (*drawn, *printed) if run not in trainings):
            left_behind.append(f"in cell {cell.number}, values of {', '.join(list(run.metrics)[:5])}")
        _describe(trainings, cell)
        runs += trainings
    # A data frame mostly shows again what a cell above has printed.
    runs = runs or max((_drawn([frame], reading) for frame in frames), key=_points, default=[])
    if not runs:
        raise NoMetricsError("a notebook with no training in its saved output")
    runs[0].left_behind += left_behind
    return runs


def _printed(cell: Cell, file: File, reading: Reading) -> list[Run]:
    if not any(map(str.isdigit, cell.printed)):
        return []
    text = cell.printed + "\n"
    as_log = replace(file, path=file.path.with_name("output.log"), size=len(text))
    with suppress(NoMetricsError):
        parser = console_parser(text[: 2**16], as_log, reading)
        parser.feed(text)
        parser.finish()
        return parser.runs()
    return []


def _drawn(tables: list[HtmlTable], reading: Reading) -> list[Run]:
    runs = []
    for table, following in zip_longest(tables, tables[1:]):
        # A table that is drawn again as it grows may be saved in an earlier state too.
        if following and len(table.rows) < len(following.rows) and following.rows[: len(table.rows)] == table.rows:
            continue
        with suppress(NoMetricsError):
            runs += runs_in_rows(table.rows, replace(reading, format=None))
    return runs


def _is_training(run: Run) -> bool:
    """Cells also print the scores of a finished model, once or for each of several classes, folds or models."""
    if run.step_from != "record number":
        steps = max((np.unique(series.step) for series in run.metrics.values()), key=len)
        moves = np.diff(steps)
        # An array or a data frame that is printed has a first column that rises by one, too.
        at_an_interval = len(steps) >= _POINTS_WITHOUT_COUNTER and np.mean(moves == max(np.median(moves), 2)) > 0.7
        is_no_index = at_an_interval or (len(steps) >= _POINTS_WITHOUT_MEASURE and "value_2" not in run.metrics)
        curves = [name for name, series in run.metrics.items() if len(series) > 1]
        is_measured = any(is_measure(name) or phase_in(words_in(name)) is not None for name in curves)
        return "epoch" in run.metrics or is_measured or bool(is_no_index)
    enough = 2 if "epoch" in run.metrics else _POINTS_WITHOUT_COUNTER
    return any(is_loss(name) and len(series) >= enough for name, series in run.metrics.items())


def _points(runs: list[Run]) -> int:
    return sum(run.points for run in runs)


def _describe(trainings: list[Run], cell: Cell) -> None:
    if trainings and cell.status:
        trainings[-1].status = cell.status
    if trainings and _TRUNCATED in cell.printed[:200]:
        trainings[0].warnings.append(f"the notebook kept only the last lines of cell {cell.number}")
    for run in trainings:
        if cell.span and run.time != "recorded":
            run.start, run.anchor = cell.span[0], "the time at which the cell ran"
            run.end = cell.span[1] if run.time == "estimated" else None
