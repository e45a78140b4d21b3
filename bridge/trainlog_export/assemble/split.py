"""Separates trainings that were appended to one log, and drops exact repeats."""

from collections import Counter
from itertools import pairwise

import numpy as np

from ..copying import replace
from ..metric_names import is_training
from ..model import STOPPED_TAG, Ints, Run, Series
from ..points import bits, is_increasing, main_metric, occurrences, per_layout, selected

_STEPS_FOR_INTERVAL = 20


def without_repeats(run: Run) -> Run:
    metrics, repeats = dict(run.metrics), 0
    for key, increasing in per_layout(run.metrics, lambda series: is_increasing(series.step)).items():
        if not increasing:
            series = metrics[key]
            # Elapsed times are no part of a point: two writers of one line differ in them.
            clock = [bits(series.times)] if run.time == "recorded" else []
            first = occurrences(series.step, bits(series.value), *clock) == 0
            if not first.all():
                metrics[key] = series[first]
                repeats += len(series) - len(metrics[key])
                if key == run.unfinished and not first[-1]:
                    run = replace(run, unfinished=None)
    return replace(run, metrics=metrics, skipped=run.skipped + Counter({"exact repeats": repeats})) if repeats else run


def trainings(run: Run, at_every_return: bool) -> list[Run]:
    """The run itself, or one run for each training in it."""
    if any(series.record is None for series in run.metrics.values()):
        return [run]
    cuts = _cuts(run.metrics, at_every_return)
    if not cuts:
        return [run]
    pieces = []
    for first, last in pairwise([0, *cuts, np.iinfo(np.int64).max]):
        params = next((params for record, params in reversed(run.later_params) if record <= first), run.params)
        pieces.append(replace(run, metrics=_between(run.metrics, first, last), params=params, media=[], duration=None))
    for earlier, later in pairwise(pieces):
        earlier.end = earlier.unfinished = later.start = None
        earlier.artifacts, earlier.skipped, earlier.warnings = [], Counter(), []
        earlier.status, later.resumes = "finished", ""
        earlier.tags = {name: value for name, value in earlier.tags.items() if name != STOPPED_TAG}
    starts = [min(series.times[0] for series in piece.metrics.values()) for piece in pieces[1:]]
    for media in run.media:
        pieces[sum(start <= media.time for start in starts)].media.append(media)
    return pieces


def _records(series: Series) -> Ints:
    assert series.record is not None
    return series.record


def _between(metrics: dict[str, Series], first: int, last: int) -> dict[str, Series]:
    return selected(metrics, lambda series: slice(*np.searchsorted(_records(series), [first, last])))


def _cuts(metrics: dict[str, Series], at_every_return: bool) -> list[int]:
    """The records at which a new training begins."""
    training = _training_series(metrics)
    if training is None:
        return []
    steps, records = training.step, _records(training)
    returns = np.flatnonzero(steps[1:] < steps[:-1]) + 1
    if not len(returns):
        return []
    # Among appended trainings, one may have ended after its first record.
    stands_still = np.flatnonzero(steps[1:] == steps[:-1]) + 1
    at_start = stands_still[steps[stands_still] == steps[0]]
    if len(at_start) < len(stands_still):
        at_start = at_start[np.isin(at_start - 1, returns)]
    if 4 * len(stands_still) < len(steps) - len(returns):
        returns = np.union1d(returns, at_start[training.value[at_start] != training.value[at_start - 1]])
    edges = np.concatenate([[0], returns, [len(steps)]])
    other_keys = _keys_change(metrics, records, edges)
    # Episodes end at any step, so a new training need not come back to the very first one.
    cuts, second_step = [], _second_step(steps)
    for leg, (before, at, after) in enumerate(zip(edges, edges[1:], edges[2:], strict=False)):
        intervals = {_interval(steps[before:at]), _interval(steps[at:after])} - {None}
        if at_every_return or steps[at] < second_step or other_keys[leg] or len(intervals) > 1:
            cuts.append(_opening_record(metrics, records[at - 1], records[at], steps[at]))
            second_step = _second_step(steps[at:])
    return sorted(set(cuts) - {0})


def _second_step(steps: Ints) -> int:
    """The earliest step at which a resume could log its first record."""
    return max(int(steps[:2].max()), int(steps[0]) + 1)


def _training_series(metrics: dict[str, Series]) -> Series | None:
    """The main series, joined by those that stand in for it in stretches of the log that it does not reach."""
    remaining = {key: series for key, series in metrics.items() if is_training(key) and len(series) > 1}
    chosen = []
    while key := main_metric(remaining):
        chosen.append(remaining[key])
        first, last = _records(chosen[-1])[[0, -1]]
        remaining = {k: s for k, s in remaining.items() if _records(s)[0] > last or _records(s)[-1] < first}
    if len(chosen) <= 1:
        return chosen[0] if chosen else None
    chosen.sort(key=lambda series: _records(series)[0])
    steps = np.concatenate([series.step for series in chosen])
    return Series(steps, np.zeros(len(steps)), record=np.concatenate([_records(series) for series in chosen]))


def _keys_change(metrics: dict[str, Series], records: Ints, edges: Ints) -> np.ndarray:
    """For each return, whether a metric that was on nearly every record is on none afterwards, or the reverse."""
    bounds = np.append(records[edges[:-1]], np.iinfo(np.int64).max)
    lengths = np.diff(edges)
    changed = np.zeros(len(lengths) - 1, bool)
    for key, counts in per_layout(metrics, lambda series: np.diff(np.searchsorted(_records(series), bounds))).items():
        if is_training(key):
            usual, absent = (counts > lengths * 0.75) & (counts > 1), counts == 0
            changed |= (usual[:-1] & absent[1:]) | (absent[:-1] & usual[1:])
    return changed


def _interval(steps: Ints) -> int | None:
    """The number of steps between records, if it is regular."""
    gaps = Counter(gap for gap in np.diff(steps[:_STEPS_FOR_INTERVAL]).tolist() if gap)
    gap, count = gaps.most_common(1)[0] if gaps else (None, 0)
    return gap if count > 1 and count > gaps.total() * 0.6 else None


def _opening_record(metrics: dict[str, Series], last_before: int, first_after: int, step: int) -> int:
    """An evaluation before the first step of a training belongs to it, not to the training above."""
    opening = first_after
    for series in metrics.values():
        records = _records(series)
        for index in range(*np.searchsorted(records, [last_before + 1, opening])):
            if series.step[index] <= step and (index == 0 or series.step[index] < series.step[index - 1]):
                opening = int(records[index])
                break
    return int(opening)
