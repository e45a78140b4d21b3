"""What a column is, by how its values behave over a whole log. Tables, JSON and console text share these tests."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trainlog_export.model import Floats, Ints, Series

from .columns import Flags

MAX_STEP = 2**53
ENOUGH_ROWS = 3
"""Fewer values show no behaviour."""
ROWS_FOR_A_COURSE = 30
_SETTLED, _REPLAYED = 3, 3
"""Points in a row that show where a curve stands, and that it begins again."""


def are_whole(values: Floats) -> bool:
    return bool(((np.abs(values) <= MAX_STEP) & (values == np.floor(values))).all())


def is_constant(values: Floats) -> bool:
    return bool((values == values[:1]).all())


def changes(values: Floats) -> Flags:
    """Where a value differs from the one before it. NaN equals NaN, and is what comes before the first."""
    before = np.concatenate(([np.nan], values[:-1]))
    return np.asarray((values != before) & ~(np.isnan(values) & np.isnan(before)))


def keeps_growing(values: Floats) -> bool:
    """Whether this could be a counter or a clock: it rises far more often than it falls back."""
    moves = np.diff(values)
    rises, falls = np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)
    restarts = np.count_nonzero((moves < 0) & (values[1:] == values[0]))
    return bool(rises >= 3 * (falls - restarts) + restarts)


def rises_in_steps(values: Floats) -> bool:
    """Whether this is a counter whatever its name: whole numbers, most of which are one interval above the last."""
    if len(values) < ENOUGH_ROWS or not are_whole(values) or not keeps_growing(values):
        return False
    moves = np.diff(values)
    rises = moves[moves > 0]
    return 5 * len(rises) >= 3 * len(moves) and bool(np.mean(rises == np.median(rises)) > 0.5)


def is_multiple(values: Floats, counter: Floats) -> bool:
    """Whether the values only restate a counter, as the number of images seen does."""
    if len(values) < ENOUGH_ROWS or is_constant(counter) or not values[-1] or not are_whole(values):
        return False
    return np.array_equal(values * counter[-1], counter * values[-1])


def occurrence(*columns: Floats) -> Ints:
    """For each row, how many earlier rows have the same values."""
    order = np.lexsort(columns)
    opens = np.logical_or.reduce([changes(column[order]) for column in columns])
    place = np.arange(len(order))
    found = np.empty(len(order), np.int64)
    found[order] = place - np.maximum.accumulate(np.where(opens, place, 0))
    return found


def takes_turns(label: Floats, *position: Floats) -> bool:
    """Whether a label tells apart records of one position: a few values that come back, one of each a position."""
    kinds = len(np.unique(label))
    if not 1 < kinds <= len(label) // 2 or np.count_nonzero(changes(label)) <= kinds:
        return False
    shared = int(np.count_nonzero(occurrence(*position)))
    return 3 * shared >= len(label) and 10 * int(np.count_nonzero(occurrence(label, *position))) <= shared


def further_writers(steps: Floats) -> Flags:
    """The records of all but the quickest of several unlabelled writers that are a few steps out of time.

    Unlike a restart or a resume, these give nearly every step equally often, and fall back again and again.
    """
    nobody = np.zeros(len(steps), bool)
    if np.count_nonzero(np.diff(steps) < 0) < 2:
        return nobody
    turn = occurrence(steps)
    counts = np.bincount(turn)
    first = np.flatnonzero(turn == 0)
    in_turns = len(counts) > 1 and first[-1] > np.argmax(turn > 0) and (np.diff(steps[first]) > 0).all()
    lags_little = (np.maximum.accumulate(steps) - steps).max() < np.ptp(steps) / 2
    return turn > 0 if in_turns and lags_little and counts[-1] >= 0.9 * counts[0] else nobody


def has_a_course(values: Floats) -> bool:
    """Whether values may follow on from each other, as a curve's do and the rows of a data set do not."""
    return int(np.isfinite(values).sum()) < ROWS_FOR_A_COURSE or is_a_curve(values)


@np.errstate(all="ignore")
def is_a_curve(values: Floats) -> bool:
    """Whether they are seen to do so. A few values show it only by a clear trend."""
    ranks = np.unique(values[np.isfinite(values)], return_inverse=True)[1]
    if len(ranks) <= ENOUGH_ROWS or not ranks.any():
        return False
    trend, memory = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1], np.corrcoef(ranks[1:], ranks[:-1])[0, 1]
    return bool(max(abs(trend), memory) > min(3 / np.sqrt(len(ranks)), 0.7))


@np.errstate(all="ignore")
def back_at_the_start(losses: Floats) -> Ints:
    """The places at which a loss that had come down repeats the course of its first points."""
    if len(losses) < 2 * _SETTLED + _REPLAYED:
        return np.zeros(0, np.int64)
    windows = sliding_window_view(losses, _SETTLED + _REPLAYED)
    gain, noise = losses[0] - windows[:, :_SETTLED].max(1), np.median(np.abs(np.diff(losses)))
    is_alike = np.abs(windows[:, _SETTLED:] - losses[:_REPLAYED]).max(1) < gain / 4
    return np.flatnonzero((gain > 5 * noise) & is_alike) + _SETTLED


def doubts_about_a_restart(name: str, loss: Series) -> list[str]:
    """For a loss that has no counter but its records' numbers."""
    return [
        f"at record {loss.step[at]:,}, {name!r} is back where it began, and no counter tells why. "
        "If another training begins there, cut the file in two."
        for at in back_at_the_start(loss.value)[:1]
    ]
