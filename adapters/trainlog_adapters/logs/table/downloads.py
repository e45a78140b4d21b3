"""The CSV files that TensorBoard's and W&B's pages offer: a file for each chart, so a run may lie in several."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from trainlog_export.model import Run, Series
from trainlog_export.source import Reading

from ..cells import Cells, Field
from ..dialect import Dialect, playing
from ..log import Log
from .download_names import TENSORBOARD_NAME
from .layout import Layout
from .reader import Table

_TENSORBOARD_SAMPLE = 1000
_BAND = re.compile(r"__(MIN|MAX)$", re.IGNORECASE)


def name_after_file(run: Run, file_name: str) -> None:
    """A chart that is only called `Value` has its name, and its run's, in the name of the file."""
    values = playing(["value"], run.metrics)
    if not values or len(run.metrics.keys() - {"epoch"}) > 1:
        return
    name = PurePosixPath(file_name).stem
    if named := TENSORBOARD_NAME.fullmatch(file_name):
        name = f"validation/{named['tag']}" if named["phase"] == "validation" else named["tag"]
        run.name = named["run"].strip(".")
    run.metrics[name] = run.metrics.pop(values[0])
    run.unfinished = run.unfinished and name
    if run.time == "recorded" and len(run.metrics[name]) == _TENSORBOARD_SAMPLE:
        run.warnings.append(
            f"{name} has exactly 1,000 points, so TensorBoard probably sampled it; export the event files"
        )


def joined(runs: list[Run]) -> list[Run]:
    """One run for all that have the same name, x axis and kind of time, unless they differ in a metric."""
    whole: dict[tuple[str, str, str], list[Run]] = {}
    for run in runs:
        # The records of different files have no order.
        metrics = {name: replace(series, record=None) for name, series in run.metrics.items()}
        others = whole.setdefault((run.name, run.step_from, run.time), [])
        for other in others:
            if all(_agree(series, other.metrics[name]) for name, series in metrics.items() if name in other.metrics):
                other.metrics |= {
                    name: series for name, series in metrics.items() if len(series) > len(other.metrics.get(name, ()))
                }
                other.skipped += run.skipped
                other.warnings += run.warnings
                break
        else:
            others.append(replace(run, metrics=metrics))
    return [run for others in whole.values() for run in others]


def _agree(one: Series, other: Series) -> bool:
    """Whether one is the start of the other, as when a chart was downloaded twice."""
    both = slice(min(len(one), len(other)))
    same_values = np.array_equal(one.value[both], other.value[both], equal_nan=True)
    return same_values and np.array_equal(one.step[both], other.step[both])


class WandbChart(Table):
    """The first column is the x axis, and each other is `RUN - METRIC`."""

    def __init__(self, layout: Layout, decimal_commas: bool, dialect: Dialect, reading: Reading) -> None:
        axis = layout.header[0]
        if axis.lower().startswith("relative time"):
            dialect = replace(dialect, elapsed=(axis,))
        elif not playing((*dialect.epoch, *dialect.clock, *dialect.elapsed), [axis]):
            dialect = replace(dialect, step=(axis,), step_key=dialect.step_key if axis == "Step" else axis)
        super().__init__(layout, decimal_commas, dialect, reading)
        self._runs: dict[str, Cells] = {}

    def add(self, count: int, fields: list[Field]) -> None:
        by_run: dict[str, list[Field]] = {}
        for field in fields[1:]:
            if not _BAND.search(field.name):
                run, _, metric = field.name.rpartition(" - ")
                by_run.setdefault(run, []).append(field._replace(name=metric))
        for run, own in by_run.items():
            if run not in self._runs:
                self._runs[run] = Cells(Log(self.log.dialect, self.log.reading), (), all_text=True)
            self._runs[run].add(count, [*own, fields[0]])

    def runs(self) -> list[Run]:
        runs = [replace(run, name=name) for name, cells in self._runs.items() for run in cells.log.runs()]
        if runs:
            runs[0].skipped += self.log.skipped
            runs[0].warnings += self.log.warnings
        return runs
