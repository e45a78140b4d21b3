"""Arithmetic on a log's counters. Each array has a value for every record, or NaN."""

from collections.abc import Iterable

import numpy as np

from trainlog_export.model import Floats

from .behaviour import ENOUGH_ROWS, are_whole
from .columns import Column, Flags, carried_on


def filled(steps: Floats) -> Floats:
    """A record with no step belongs to the one before it. At the top of a log that starts from nothing, that is 0."""
    if not np.isnan(steps[0]):
        return carried_on(steps)
    known = steps[~np.isnan(steps)]
    later = known[known > known[0]]
    resumed = len(later) and known[0] > max(later[0] - known[0], 1)
    return carried_on(steps, known[0] if resumed else 0)


def starts_again_each_epoch(counter: Floats, epochs: Floats) -> bool | None:
    """None if the log never passes from one epoch to the next."""
    known = ~np.isnan(counter) & ~np.isnan(epochs)
    counter, next_epoch = counter[known], np.diff(np.floor(epochs[known])) > 0
    if not next_epoch.any():
        return None
    return bool((np.diff(counter)[next_epoch] <= 0).mean() > 0.5)


def encloses(outer: Floats, inner: Floats) -> bool:
    """Whether one counter stands still while the other runs, as a round does over its local epochs."""
    known = ~np.isnan(outer) & ~np.isnan(inner)
    moves, inner_moves = np.diff(outer[known]), np.diff(inner[known])
    return bool((inner_moves[moves > 0] < 0).any()) and not moves[inner_moves > 0].any()


def counted_on(batches: Floats, epochs: Floats, lengths: Floats) -> Floats:
    """Steps from a counter that starts again with each epoch. An epoch of unknown length ends with its last record.

    A step depends only on earlier epochs, so it stays the same when the log grows.
    """
    rows = np.flatnonzero(~np.isnan(batches))
    batch, epoch = batches[rows], np.floor(epochs[rows])
    starts = np.flatnonzero(np.diff(epoch, prepend=np.nan) != 0)
    highest = np.maximum.reduceat(batch, starts)
    # A counter from 0 needs room for one more interval, or the next epoch would start on this one's last step.
    second = np.minimum.reduceat(np.where(batch > 0, batch, np.inf), starts)
    room = np.where(np.minimum.reduceat(batch, starts) > 0, 0, np.where(np.isfinite(second), second, 1))
    stated = np.fmax.reduceat(lengths[rows], starts)
    sizes = np.where(np.isnan(stated), highest + room, stated)

    offsets, first_epoch, last_epoch, last_size = [], 1.0, np.inf, sizes[0]
    offset = 0.0
    for number, size, known_size in zip(epoch[starts].tolist(), sizes.tolist(), stated.tolist(), strict=True):
        first_epoch = min(first_epoch, number)
        if number > last_epoch:
            offset += (number - last_epoch) * last_size
        else:
            offset = (number - first_epoch) * (size if known_size == size else last_size)
        offsets.append(offset)
        last_epoch, last_size = number, size
    steps = np.full(len(batches), np.nan)
    steps[rows] = batch + np.repeat(offsets, np.diff(starts, append=len(rows)))
    return steps


def can_serve(epochs: Floats, metrics: Iterable[Column]) -> bool:
    """Whether no metric has several values for one count. The odd epoch done again after a restart is fine."""
    if not are_whole(epochs):
        return False
    if (epochs[1:] != epochs[:-1]).all():
        return True
    passes = np.cumsum(np.diff(epochs, prepend=np.nan) != 0)  # the last epochs of two trainings are not the same one
    for rows, values in metrics:
        if len(rows) and passes[rows[0]] == passes[-1] > ENOUGH_ROWS:  # closing results
            continue
        same_epoch = np.diff(passes[rows]) == 0
        repeats = np.count_nonzero(same_epoch & (values[1:] != values[:-1]) & ~np.isnan(values[1:]))
        if 2 * repeats > np.count_nonzero(~same_epoch) + 1:
            return False
    return True


def record_numbers(training: Flags, epochs: Floats) -> Floats:
    """Training records counted from 1, and from 1 again where the epoch goes back to its first value.

    Another record counts too if it would share a number with the validation of an earlier epoch.
    """
    later_validation = ~training[:-1] & (np.diff(epochs) > 0)
    numbers = np.cumsum(training | np.append(False, later_validation)).astype(np.float64)
    rows = np.flatnonzero(training & ~np.isnan(epochs))
    if len(rows):
        epoch = epochs[rows]
        restarts = rows[1:][(epoch[1:] < epoch[:-1]) & (epoch[1:] <= epoch[0])]
        before = np.zeros(len(numbers))
        before[restarts] = numbers[restarts] - 1
        numbers -= np.maximum.accumulate(before)
    return numbers
