"""The step of each record of one launch: its finest counter, counted on where it starts again with each pass."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trainlog_export.model import Floats
from trainlog_export.source import Reading

from ... import counters
from ...behaviour import changes
from ...columns import Flags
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
    tracks = counter_tracks([*training, *heads])
    epochs, short_of = tracks.get(EPOCH, Track.of([])), _short_of(EPOCH, [*training, *heads])
    stepless = Axis(
        [group if group in training else _without_running(group, epochs) for group in records], "", short_of
    )
    if not (name := _finest(tracks, leads, dialect, reading)):
        return stepless
    carriers = [group for group in training if name in group.counters]
    by_headings, carriers = not carriers, carriers or [group for group in heads if name in group.counters]
    counts, totals = _main_passes(name, carriers, epochs)
    steps = Track(counts.lines, _counted_on(name, counts, totals, epochs, counter_tracks([*records, *heads])))
    in_passes = not np.array_equal(steps.values, counts.values)
    if name == EPOCH and not in_passes:
        return stepless
    if not reading.step_key and _is_too_coarse(steps, name, leads):
        return in_rounds(stepless.records)._replace(short_of=short_of)
    placed = [
        _as_carrier(group, name, steps) if group in carriers else _placed(group, name, counts, steps, by_headings)
        for group in records
    ]
    if in_passes or (name == BATCH and len(epochs.lines)):
        return Axis(placed, reading.step_key or "epoch and batch", short_of)
    return Axis(placed, reading.step_key or "step", short_of or _short_of(name, carriers))


def _is_too_coarse(steps: Track, name: str, leads: list[Group]) -> bool:
    """Whether the most frequent record has no step of its own, and would mostly have to share one."""
    main = max(leads, key=len)
    distinct = np.count_nonzero(changes(steps.at(main.lines)))
    return name not in main.counters and bool(main.measures) and len(main) > 3 * (int(distinct) + 1)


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


def _main_passes(name: str, carriers: list[Group], epochs: Track) -> tuple[Track, Floats]:
    """The counts and their totals. A pass of another length within an epoch is a validation, if an unnamed one."""
    lines, counts = Track.of_counter(name, carriers)
    totals, epoch = Track.of((group.lines, group.total(name)) for group in carriers).values, epochs.at(lines)
    if name not in (BATCH, COUNT) or np.isnan(totals).all():
        return Track(lines, counts), totals
    main, rows = ~(np.abs(totals - totals[~np.isnan(totals)][0]) > 0), np.arange(len(lines))
    same_epoch = epoch == epoch[np.maximum.accumulate(rows * main)]
    main |= ~(same_epoch | (np.isnan(epoch) & (rows < rows[main][-1])))
    return Track(lines[main], counts[main]), totals[main]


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


def _as_carrier(group: Group, name: str, steps: Track) -> Group:
    """For lines that state the counter. If it was found among their values, it is none any more."""
    group = group.keeping(np.isin(group.lines, steps.lines), RUNNING)
    group.use(group.counters[name])
    values = {key: index for key, index in group.values.items() if index != group.counters[name]}
    return replace(group, values=values, steps=steps.at(group.lines))


def _placed(group: Group, name: str, counts: Track, steps: Track, by_headings: bool) -> Group:
    """Other lines keep a count that is in line with the steps, or with the counts of the present pass."""
    for own in sorted(group.counters.keys() - {EPOCH}, key=lambda other: (other != name, other)):
        for track in (steps, counts) if own == name else (steps,):
            if _is_in_line(group, own, track, name):
                earlier_passes = np.nan_to_num(steps.at(group.lines) - track.at(group.lines))
                return replace(group, steps=group.counter(own) + earlier_passes)
    group = _without_running(group, steps)
    return replace(group, steps=steps.at(group.lines)) if by_headings else group


def _is_in_line(group: Group, own: str, track: Track, axis: str) -> bool:
    """Whether another kind of line counts on the same axis, as nanoGPT's `step` does with `iter`."""
    if (own != axis and BATCH in (own, axis)) or _goes_on(group, own, track).mean() > 0.5:
        return False
    values, before, after = group.counter(own), track.at(group.lines), track.after(group.lines)
    if own == BATCH and (values < group.total(own) - 1).all():
        return False
    return bool((~(values < before - 1) & (~(values > after) | (after < before))).mean() > 0.8)


def _goes_on(group: Group, name: str, progress: Track) -> Flags:
    """For each line, whether the next of its kind counts further while the training stands still."""
    stands_still = np.diff(np.searchsorted(progress.lines, group.lines)) == 0
    return np.append((np.diff(group.counter(name)) > 0) & stands_still, False)


def _without_running(group: Group, progress: Track) -> Group:
    """A validation counts its own batches, and only its last line tells of them all."""
    name = next((name for name in group.counters if name != EPOCH), None)
    if not name or not (group.validates or group.layout.bar):
        return group
    count = group.counter(name)
    if name in group.totals:
        return group.keeping(count >= group.total(name) - (count == 0).any(), RUNNING)
    goes_on = _goes_on(group, name, progress)
    return group.keeping(~goes_on & (count >= count[~goes_on][0]), RUNNING) if goes_on.any() else group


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
