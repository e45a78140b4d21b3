"""Checks on the curves that were read. They hold for any log, and say where a run may not be what it seems."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from trainlog_export.metric_names import is_loss, is_schedule
from trainlog_export.model import Ints, Run, Series

from ...assemble.behaviour import ENOUGH_ROWS, doubts_about_a_restart
from ...words import is_measure

_POINTS_FOR_A_PATTERN = 16
_LONG_CURVE = 10
_MANY_RUNS = 5
_OF_A_RESUME = re.compile(r"(?i)resum|restor|continu|load(?:ing|ed) (?:from )?(?:checkpoint|ckpt|weights)").search
_NUMBERED = re.compile(r"(?<![_\d])\d\d").search


def about_run(run: Run, lines: Ints, banners: Ints, notes: list[tuple[int, str]]) -> list[str]:
    """Takes the lines of the run's records and of the log's banners, and the log's other text."""
    measures = {name: series for name, series in run.metrics.items() if is_measure(name)}
    measures = measures or {name: series for name, series in run.metrics.items() if not is_schedule(name)}
    if not measures:
        return []
    name = max(measures, key=lambda name: len(measures[name]))
    main = measures[name]
    longest = max(main, *run.metrics.values(), key=lambda series: len(series) * (1 + (series is main)))
    doubts = list(islice(_about_steps(longest.step, lines[longest.record], banners, notes), 1))
    if run.step_from == "record number" and is_loss(name):
        doubts += doubts_about_a_restart(name, main)
    long = {name: series for name, series in measures.items() if len(series) >= min(len(main), _LONG_CURVE)}
    return doubts + list(_about_names(run.metrics, long))[:1]


def _about_steps(steps: Ints, lines: Ints, banners: Ints, notes: list[tuple[int, str]]) -> Iterator[str]:
    moves, restarted = np.diff(steps), np.diff(np.searchsorted(banners, lines)) > 0
    is_odd = (moves < 0) | (restarted & (moves > 5 * np.median(np.append(moves[moves > 0], 1))))
    for at in np.flatnonzero(is_odd & (steps[1:] > steps[0])):
        between = notes[bisect_left(notes, (lines[at],)) : bisect_left(notes, (lines[at + 1],))]
        if not any(_OF_A_RESUME(line) for _, line in between):
            yield (
                f"step {steps[at]:,} is followed by {steps[at + 1]:,}, which was taken for a resume. If another "
                f"training begins there, {'give --split' if moves[at] < 0 else 'cut the file in two'}."
            )


def _about_names(metrics: dict[str, Series], curves: dict[str, Series]) -> Iterator[str]:
    """One curve may have come under many names, or several under one."""
    for name in curves:
        if len(metrics.get(f"{name}_2", ())) > len(metrics.get(f"{name}_3", ())) > 0:
            yield f"a line may hold several records, read as {name!r}, '{name}_2' and so on. --pattern parts them."
    numbered = [name for name, series in metrics.items() if len(series) == 1 and _NUMBERED(name)]
    if len(numbered) > max(_POINTS_FOR_A_PATTERN, *map(len, curves.values())):
        yield f"{len(numbered):,} metrics such as {numbered[0]!r} have one point each. --pattern can find a step there."
    for name in (name for name, series in curves.items() if _holds_several(series)):
        yield (
            f"{name!r} seems to hold several curves, such as a training's and a validation's, which the log does "
            "not name apart. To part them, give a --pattern for each."
        )


def _holds_several(series: Series) -> bool:
    """Whether most steps have different values, or the values zigzag as no noise does."""
    moves, stays = np.diff(series.value), np.diff(series.step) == 0
    if len(series) >= ENOUGH_ROWS and np.mean(stays & (moves != 0)) > 0.4:
        return True
    return len(series) >= _POINTS_FOR_A_PATTERN and bool(np.mean(moves[1:] * moves[:-1] < 0) > 0.97)


def about_cuts(runs: list[Run]) -> Iterator[str]:
    """One training that counts its epochs anew for each part of the data looks like many."""
    name = next(filter(is_loss, runs[0].metrics), "")
    curves = [run.metrics[name].value for run in runs if name in run.metrics]
    if len(curves) < _MANY_RUNS:
        return
    first = curves[0][0]
    if np.mean([abs(later[0] - earlier[-1]) < abs(later[0] - first) / 3 for earlier, later in pairwise(curves)]) > 0.8:
        yield (
            f"the log was cut into {len(runs)} runs where its counter starts again, but {name!r} goes on from each to "
            "the next. If they are one training, give --no-split."
        )
