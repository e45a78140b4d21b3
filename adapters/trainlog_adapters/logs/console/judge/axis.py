"""The step of each record of one launch: its finest counter, counted on where it starts again with each pass."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trainlog_export.model import Floats
from trainlog_export.source import Reading

from ... import counters
from ...behaviour import changes
from ...dialect import Dialect, plain
from ..dialect import ConsoleDialect
from ..scan.layout import BATCH, COUNT, EPOCH
from .group import Group, Track, lines_of
from .launches import counter_tracks, is_next_pass

RUNNING = "running values of validation"
_GLOBAL = ("globalstep", "globalsteps", "numupdates")


class Axis(NamedTuple):
    records: list[Group]
    """With `steps` where the log has some, and without the values that are only part-way through a validation."""
    source: str = ""
    """As `Run.step_from`; empty if there are no steps, so that epochs or the records' numbers have to serve."""
    short_of: str = ""
    """Such as `step 68 of 120`, if the launch did not get to its own total."""


def with_steps(
    records: list[Group], leads: list[Group], heads: list[Group], dialect: ConsoleDialect, reading: Reading
) -> Axis:
    training = [group for group in records if not group.validates] or records
    stating = [*training, *heads]
    tracks = counter_tracks(stating)
    epochs = tracks.get(EPOCH, Track.of([]))
    name = _finest(tracks, leads, dialect, reading)
    outer = counter_tracks([*records, *heads])
    if name is None:
        return Axis(
            [_without_running(group, epochs, group in training) for group in records], "", _short_of(EPOCH, stating)
        )
    carriers = [group for group in training if name in group.counters] or [g for g in heads if name in g.counters]
    counts = Track.of_counter(name, carriers)
    totals = Track.of((group.lines, group.total(name)) for group in carriers).values
    main = _of_the_main_pass(totals, epochs.at(counts.lines)) if name in (BATCH, COUNT) else np.ones(len(totals), bool)
    counts = Track(counts.lines[main], counts.values[main])
    steps = Track(counts.lines, _counted_on(name, counts, totals[main], epochs, outer))
    in_passes = not np.array_equal(steps.values, counts.values)
    if name == EPOCH and not in_passes:
        return Axis(
            [_without_running(group, epochs, group in training) for group in records], "", _short_of(EPOCH, stating)
        )
    placed = [_placed(group, name, counts, steps, group in carriers, carriers[0] in heads) for group in records]
    has_epochs = len(epochs.lines) > 0 and name != EPOCH
    source = "epoch and batch" if in_passes or (name == BATCH and has_epochs) else "step"
    short_of = _short_of(EPOCH, stating) or ("" if source != "step" else _short_of(name, carriers))
    return Axis(placed, reading.step_key or source, short_of)


def in_rounds(records: list[Group]) -> Axis:
    """For a log with no counter: a step each time that its first regular metric comes round again."""
    most = max(map(len, records))
    first = min((group for group in records if 2 * len(group) > most), key=lambda group: group.lines[0])
    name = next(iter(first.values))
    rounds = lines_of(group for group in records if name in group.values and group.layout.label == first.layout.label)
    numbered = [
        replace(group, steps=np.searchsorted(rounds, group.lines, "right").astype(np.float64)) for group in records
    ]
    return Axis(numbered, "record number")


def _finest(tracks: dict[str, Track], leads: list[Group], dialect: ConsoleDialect, reading: Reading) -> str | None:
    """The counter that changes most often from one record to the next. The user or the dialect may name it."""
    named = (reading.step_key, *(dialect.step if dialect.step != Dialect.step else ()), *_GLOBAL)
    if chosen := [plain(name) for name in named if name and plain(name) in tracks]:
        return chosen[0]
    lines = lines_of(leads)
    epoch_changes = changes(tracks[EPOCH].at(lines)) if EPOCH in tracks else np.zeros(len(lines), bool)
    order = [plain(name) for name in dialect.step]

    def merit(name: str) -> tuple[int, bool, int]:
        values = tracks[name].at(lines)
        has_total = any(name in group.totals for group in leads)
        moves = changes(values) | (epoch_changes & has_total & ~np.isnan(values))
        is_named = name != COUNT or not any(group.counters.get(COUNT) in group.values.values() for group in leads)
        place = order.index(name) if name in order else len(order) + (name == COUNT)
        return (
            int(np.count_nonzero(moves)),
            name != EPOCH and is_named and not np.isnan(values[0]),
            0 if name == EPOCH else -place - 1,
        )

    names = [name for name in tracks if name != BATCH or dialect.batch]
    best = max(names, key=merit, default=None)
    return best if best and merit(best)[0] > (np.isnan(tracks[best].at(lines[:1]))[0] and len(lines) > 2) else None


def _of_the_main_pass(totals: Floats, epochs: Floats) -> np.ndarray:
    """A pass of another length within the same epoch is a validation, though its lines may not say so."""
    stated = totals[~np.isnan(totals)]
    if not len(stated):
        return np.ones(len(totals), bool)
    main = ~(np.abs(totals - stated[0]) > 0)
    last_main = np.maximum.accumulate(np.where(main, np.arange(len(main)), 0))
    comes_back = np.arange(len(main)) < np.flatnonzero(main)[-1]
    return np.asarray(main | ~((epochs == epochs[last_main]) | (np.isnan(epochs) & comes_back)))


def _counted_on(name: str, counts: Track, totals: Floats, epochs: Track, outer: dict[str, Track]) -> Floats:
    values, epoch = counts.values, epochs.at(counts.lines)
    if name != EPOCH and not np.isnan(epoch).any():
        again = counters.starts_again_each_epoch(values, epoch)
        if again or (again is None and name == BATCH and not np.isnan(totals).all() and (np.diff(values) >= 0).all()):
            return counters.counted_on(values, epoch, totals)
    moves = np.diff(values)
    falls = (
        np.flatnonzero(
            (moves < 0)
            | (
                (moves == 0)
                & (np.diff(np.searchsorted(epochs.lines, counts.lines, "right")) > 0)
                & (values[1:] == totals[1:])
            )
        )
        + 1
    )
    if len(falls) and name != BATCH:
        falls = falls[is_next_pass(name, counts.lines, falls, outer)]
    if not len(falls):
        return values
    passes = np.searchsorted(falls, np.arange(len(values)), "right").astype(np.float64) + 1
    return counters.counted_on(values, passes, totals)


def _placed(group: Group, name: str, counts: Track, steps: Track, carries: bool, by_headings: bool) -> Group:
    if carries:
        group = group.keeping(np.isin(group.lines, steps.lines), RUNNING)
        if group.counters[name] in group.values.values():
            group.values = {key: index for key, index in group.values.items() if index != group.counters[name]}
        group.use(group.counters[name])
        return replace(group, steps=steps.at(group.lines))
    for own in sorted(group.counters.keys() - {EPOCH}, key=lambda other: other != name):
        for track in (steps, counts) if own == name else (steps,):
            if _is_in_line(group, own, track, name):
                return replace(
                    group, steps=group.counter(own) + np.nan_to_num(steps.at(group.lines) - track.at(group.lines))
                )
    group = _without_running(group, steps, False)
    return replace(group, steps=steps.at(group.lines)) if by_headings else group


def _is_in_line(group: Group, own: str, track: Track, axis: str) -> bool:
    """Whether another kind of line counts on the same axis, as nanoGPT's `step` does with `iter`."""
    values, before, after = group.counter(own), track.at(group.lines), track.after(group.lines)
    if (own != axis and BATCH in (own, axis)) or (
        group.validates and (values < group.total(own) - 1).all() and own == BATCH
    ):
        return False
    fits = ~(values < before - 1) & (~(values > after) | (after < before))
    return bool(fits.mean() > 0.8)


def _without_running(group: Group, progress: Track, is_training: bool) -> Group:
    """A validation counts its own batches, and only its last line tells of them all."""
    for name in group.counters.keys() - {EPOCH}:
        count, total = group.counter(name), group.total(name)
        if is_training or not (group.validates or group.layout.bar) or not len(group):
            break
        if name in group.totals:
            return group.keeping(count >= total - (count == 0).any(), RUNNING)
        goes_on = (np.diff(count) > 0) & (np.diff(np.searchsorted(progress.lines, group.lines)) == 0)
        if goes_on.any():
            return group.keeping(np.zeros(len(group), bool), RUNNING)
    return group


def _short_of(name: str, groups: list[Group]) -> str:
    stating = [group for group in groups if name in group.totals and name in group.counters]
    counts = Track.of_counter(name, stating).values
    totals = Track.of((group.lines, group.total(name)) for group in stating).values
    if not len(counts):
        return ""
    # The last record may come an interval before the end, or just one before it if the count starts from 0.
    interval = np.diff(counts[-2:], prepend=0)[-1] if name != EPOCH else 1
    reached = counts[-1] + max(interval, 1) - (counts.min() > 0)
    return f"{name if name == EPOCH else 'step'} {counts[-1]:.0f} of {totals[-1]:.0f}" if reached < totals[-1] else ""
