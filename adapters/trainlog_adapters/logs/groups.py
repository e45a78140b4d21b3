"""Makes whole runs of files that each hold one metric or a few: downloaded charts, `loss.txt` beside `acc.txt`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from trainlog_export.files import File
from trainlog_export.model import Run, Series

from .dialect import playing
from .file_names import PHASE, TENSORBOARD_NAME, metric_file, names_metric

_TENSORBOARD_SAMPLE = 1000


def name_after_file(run: Run, file: File, group: Sequence[File]) -> None:
    """A metric that is only called `Value`, or that others in the group may share, is named by its file."""
    own = [name for name in run.metrics if name != "epoch"]
    unnamed = len(own) == 1 and bool(playing(["value"], own))
    if chart := TENSORBOARD_NAME.fullmatch(file.name):
        if unnamed:
            run.name = chart["run"].strip(".")
            _rename(run, {own[0]: f"validation/{chart['tag']}" if chart["phase"] == "validation" else chart["tag"]})
    elif environment := re.fullmatch(r"(.+)\.monitor\.csv", file.name):
        # Each of several environments writes its own, and their episodes must stay apart.
        _rename(run, {name: f"{environment[1]}/{name}" for name in run.metrics})
    elif len(group) > 1 and (named := metric_file(file.name)):
        in_phase_folders = len({each.path.parent for each in group}) > 1
        folder = f"{file.path.parent.name}/" if in_phase_folders and PHASE.fullmatch(file.path.parent.name) else ""
        _rename(run, {name: folder + (named.metric if unnamed else _qualified(name, named.metric)) for name in own})
        if named.run and not run.name:
            run.name = named.run if re.search(r"[^\d_]{2}", named.run) else f"{file.path.parent.name}/{named.run}"
    elif unnamed:
        _rename(run, {own[0]: PurePosixPath(file.name).stem})
    if unnamed and run.time == "recorded":
        run.warnings += [
            f"{name} has exactly 1,000 points, so TensorBoard probably sampled it; export the event files"
            for name, series in run.metrics.items()
            if len(series) == _TENSORBOARD_SAMPLE
        ]


def of_parts(parts: list[tuple[str, list[Run]]], prefix: str = "") -> list[Run]:
    """Sheets or blocks of columns make one run if they are named after metrics or phases, and else a run each."""
    runs = [run for _, own in parts for run in own]
    if len(parts) < 2:
        return runs
    are_one = all(not title or names_metric(title) or PHASE.fullmatch(title) for title, _ in parts)
    for title, own in parts:
        for run in own if title else ():
            if are_one:
                _rename(run, {name: _qualified(name, title) for name in run.metrics if name != "epoch"})
            else:
                run.name = "/".join(filter(None, (prefix, title, run.name)))
    return joined(runs) if are_one else runs


def _qualified(column: str, metric: str) -> str:
    """The column `loss` of `val_loss.csv` is `val_loss`, and the column `train` of `acc.csv` is `acc/train`."""
    in_column, in_file = (set(re.findall(r"[a-z\d]+", name.lower())) for name in (column, metric))
    if in_column <= in_file:
        return column if in_column == in_file else metric
    phase = next(filter(PHASE.fullmatch, sorted(in_file)), None)
    if not metric_file(f"{column}.csv".replace("/", "_")):
        return f"{metric}/{column}"
    return f"{phase}_{column}" if phase and not any(map(PHASE.fullmatch, in_column)) else column


def _rename(run: Run, names: dict[str, str]) -> None:
    if len(set(names.values())) == len(names):
        run.metrics = {names.get(name, name): series for name, series in run.metrics.items()}
        run.unfinished = run.unfinished and names.get(run.unfinished, run.unfinished)


def joined(runs: list[Run]) -> list[Run]:
    """One run for all that have the same name, x axis and kind of time, unless they differ in a metric."""
    whole: dict[tuple[str, str, str], list[Run]] = {}
    apart = []
    for run in runs:
        if run.format not in ("tensorboard_csv", "wandb_csv") and starts_again(run):
            apart.append(run)  # several trainings, of which nothing says how they pair up with another file's
            continue
        # The records of different files have no order.
        metrics = {name: replace(series, record=None) for name, series in run.metrics.items()}
        others = whole.setdefault((run.name, run.step_from, run.time), [])
        for other in others:
            if all(_agree(series, other.metrics[name]) for name, series in metrics.items() if name in other.metrics):
                other.metrics |= {
                    name: series for name, series in metrics.items() if len(series) > len(other.metrics.get(name, ()))
                }
                other.params |= run.params
                other.skipped += run.skipped
                other.left_behind += run.left_behind
                other.warnings += run.warnings
                break
        else:
            others.append(replace(run, metrics=metrics))
    return [run for others in whole.values() for run in others] + apart


def starts_again(run: Run) -> bool:
    return any((np.diff(series.step) < 0).any() for series in run.metrics.values())


def _agree(one: Series, other: Series) -> bool:
    """Whether one is the start of the other, as when a chart was downloaded twice."""
    both = slice(min(len(one), len(other)))
    same_values = np.array_equal(one.value[both], other.value[both], equal_nan=True)
    return same_values and np.array_equal(one.step[both], other.step[both])
