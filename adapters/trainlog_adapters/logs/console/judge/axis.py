"""The step of each record of one launch: its finest counter, counted on where it starts again with each pass."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trainlog_export.source import Reading

from ...assemble.behaviour import ENOUGH_ROWS, changes
from ...dialect import Dialect, plain
from ..dialect import ConsoleDialect
from ..scan.layout import BATCH, COUNT, EPOCH
from .group import Group, Track, lines_of
from .passes import RUNNING, counted_on, counter_tracks, counts_by_itself, main_passes, without_running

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
    if all(group.validates and group.has_count for group in leads):
        training = leads
    if not any(group.has_count for group in (*training, *heads)):
        # Only the validation may tell how far the training has come.
        telling = [
            group
            for group in records
            if group.counters.keys() - {EPOCH, BATCH, COUNT, *group.totals} and len(group) > 1
        ]
        training, leads = list(dict.fromkeys([*training, *telling])), [*leads, *telling]
    tracks = counter_tracks([*training, *heads])
    epochs, short_of = tracks.get(EPOCH, Track.of([])), _short_of(EPOCH, [*training, *heads])
    stepless = [group if group in training else without_running(group, epochs) for group in records]
    if not (name := _finest(tracks, leads, dialect, reading)):
        return _by_epochs(stepless, leads, epochs, dialect)._replace(short_of=short_of)
    carriers = [group for group in training if name in group.counters]
    by_headings, carriers = not carriers, carriers or [group for group in heads if name in group.counters]
    counts, totals = main_passes(name, carriers, epochs)
    steps = Track(counts.lines, counted_on(name, counts, totals, epochs, counter_tracks([*records, *heads])))
    in_passes = not np.array_equal(steps.values, counts.values)
    if name == EPOCH and not in_passes:
        return _by_epochs(stepless, leads, epochs, dialect)._replace(short_of=short_of)
    if not reading.step_key and _is_too_coarse(steps, name, leads, by_headings):
        return _in_rounds(stepless)._replace(short_of=short_of)
    placed = [_placed(group, name, counts, steps, by_headings) for group in records if group not in carriers]
    placed += [part for group in records if group in carriers for part in _as_carrier(group, name, steps)]
    if in_passes or (name == BATCH and len(epochs.lines)):
        return Axis(placed, reading.step_key or "epoch and batch", short_of)
    return Axis(placed, reading.step_key or "step", short_of or _short_of(name, carriers))


def _is_too_coarse(steps: Track, name: str, leads: list[Group], by_headings: bool) -> bool:
    """Whether the most frequent record marks the progress better than a counter that it does not state."""
    main = max(leads, key=len)
    distinct = int(changes(steps.at(main.lines)).sum())
    is_main = bool(main.measures) and (by_headings or bool(main.counters))
    return is_main and name not in main.counters and len(main) > 3 * (distinct + 1)


def _by_epochs(records: list[Group], leads: list[Group], epochs: Track, dialect: ConsoleDialect) -> Axis:
    """The core makes steps of the epochs, or numbers the records. Lines that take turns need one number each round."""
    main = max(leads, key=len)
    in_turns = sum(not group.validates and 2 * len(group) > len(main) for group in records) > 1
    repeats = len(main) > 3 * (int(changes(epochs.at(main.lines)).sum()) + 1) // 2
    return (
        _in_rounds(records)
        if not dialect.lines and (not len(epochs.lines) or (in_turns and repeats))
        else Axis(records)
    )


def _in_rounds(records: list[Group]) -> Axis:
    """A step each time that the first regular metric comes round again."""
    most = max(map(len, records), default=0)
    if not most:
        return Axis(records)
    first = min((group for group in records if 2 * len(group) > most), key=lambda group: group.lines[0])
    name = next(iter(first.values))
    lines = lines_of(group for group in records if name in group.values and group.layout.label == first.layout.label)
    rounds = Track(lines, np.arange(1.0, len(lines) + 1))
    return Axis([replace(group, steps=np.nan_to_num(rounds.at(group.lines))) for group in records], "record number")


def _finest(tracks: dict[str, Track], leads: list[Group], dialect: ConsoleDialect, reading: Reading) -> str | None:
    """The counter that changes most often from one record to the next. The user or the dialect may name it."""
    named = (reading.step_key, *(dialect.step if dialect.step != Dialect.step else ()), *_GLOBAL)
    if chosen := [plain(name) for name in named if name and plain(name) in tracks]:
        return chosen[0]
    measured = [group for group in leads if group.measures and len(group) >= ENOUGH_ROWS]
    lines, order = lines_of(measured or leads), [*map(plain, dialect.step), BATCH]
    values = {name: track.at(lines) for name, track in tracks.items() if name != BATCH or dialect.batch}
    next_epoch = changes(values[EPOCH]) if EPOCH in values else False

    def merit(name: str) -> tuple[int, bool, bool, int]:
        """Of counters that change equally often, a named one that is there from the start beats the epoch."""
        has_total = any(name in group.totals for group in leads)  # `50/50` counts on with each epoch
        moves = changes(values[name]) | (next_epoch & has_total & ~np.isnan(values[name]))
        was_a_value = any(group.counters.get(name) in group.values.values() for group in leads)
        beats_epoch = name != EPOCH and not was_a_value and not np.isnan(values[name][0])
        return int(moves.sum()), beats_epoch, name == EPOCH, -order.index(name) if name in order else -len(order)

    best = max(values, key=merit, default=None)
    strays = int(best is not None and np.isnan(values[best][0]) and len(lines) > 2)
    return best if best and merit(best)[0] > strays else None


def _as_carrier(group: Group, name: str, steps: Track) -> list[Group]:
    """For lines that state the counter. If it was found among their values, it is none any more."""
    group.use(group.counters[name])
    group = replace(group, values={key: index for key, index in group.values.items() if index != group.counters[name]})
    is_main = np.isin(group.lines, steps.lines)
    main = replace(group, steps=steps.at(group.lines)).where(is_main)
    if is_main.all():
        return [main]
    validation = group.where(~is_main, "val/")
    return [main, validation.keeping(validation.counter(name) == validation.total(name), RUNNING)]


def _placed(group: Group, name: str, counts: Track, steps: Track, by_headings: bool) -> Group:
    """Other lines keep a count that is in line with the steps, or with the counts of the present pass."""
    for own in sorted(group.counters.keys() - {EPOCH}, key=lambda other: (other != name, other)):
        for track in (steps, counts) if own == name else (steps,):
            if _is_in_line(group, own, track, name):
                earlier_passes = np.nan_to_num(steps.at(group.lines) - track.at(group.lines))
                return replace(group, steps=group.counter(own) + earlier_passes)
    group = without_running(group, steps)
    return replace(group, steps=steps.at(group.lines)) if by_headings else group


def _is_in_line(group: Group, own: str, track: Track, axis: str) -> bool:
    """Whether another kind of line counts on the same axis, as nanoGPT's `step` does with `iter`."""
    if (own != axis and BATCH in (own, axis)) or counts_by_itself(group, own, track).mean() > 0.5:
        return False
    values, before, after = group.counter(own), track.at(group.lines), track.after(group.lines)
    if own == BATCH and (values < group.total(own) - 1).all():
        return False
    return bool((~(values < before - 1) & (~(values > after) | (after < before))).mean() > 0.8)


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
