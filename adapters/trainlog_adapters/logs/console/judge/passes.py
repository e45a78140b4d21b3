"""Counters that start again: with each pass over the training data, or for a validation."""

from dataclasses import replace

import numpy as np

from trainlog_export.model import Floats, Ints

from ...assemble import counters
from ...assemble.behaviour import ENOUGH_ROWS
from ...assemble.columns import Flags
from ..scan.layout import BATCH, COUNT, EPOCH
from .group import Group, Track

RUNNING = "running values of validation"


def counter_tracks(groups: list[Group]) -> dict[str, Track]:
    names = dict.fromkeys(name for group in groups for name in group.counters)
    return {name: Track.of_counter(name, groups) for name in names}


def with_epochs_named(groups: list[Group]) -> list[Group]:
    """`[3/100]` is the epoch where it moves on once for each pass of a bar or a batch counter."""
    tracks = counter_tracks([group for group in groups if group.measures])
    if EPOCH in counter_tracks(groups) or not {BATCH, COUNT} <= tracks.keys():
        return groups
    passes, counts = (
        1 + np.count_nonzero(moves) for moves in (np.diff(tracks[BATCH].values) < 0, np.diff(tracks[COUNT].values))
    )
    if passes < ENOUGH_ROWS or abs(passes - counts) > 1:
        return groups

    def renamed(columns: dict[str, int]) -> dict[str, int]:
        return {EPOCH if name == COUNT else name: index for name, index in columns.items()}

    return [
        replace(
            group,
            counters=renamed(group.counters),
            totals=renamed(group.totals),
            values={name: index for name, index in group.values.items() if index != group.counters.get(COUNT)},
        )
        for group in groups
    ]


def is_next_pass(name: str, lines: Ints, falls: Ints, tracks: dict[str, Track]) -> Flags:
    """For each place where a counter falls back, whether another one goes on there, as the epoch does for batches."""
    opened, before, after = lines[np.append(0, falls[:-1])], lines[falls - 1], lines[falls]
    found = np.zeros(len(falls), bool)
    # `[2/20]` above epochs that start again numbers the trainings of a sweep.
    outer = tracks.keys() - {name, BATCH, COUNT if name in (EPOCH, "episode") else name}
    for track in map(tracks.__getitem__, outer):
        then, now = track.at(before), track.at(after)
        stood_still = ~(track.at(opened) < then) | np.isin(after, track.lines)
        # A line on the whole pass comes after it, so the first pass has no number yet.
        begins = np.isnan(then) & ~np.isnan(now) & ~(track.after(after) <= now) & ~np.isin(after, track.lines)
        found |= ((now > then) & stood_still & (name in (BATCH, COUNT) or not _falls(track, after))) | begins
    return found


def _falls(track: Track, lines: Ints) -> bool:
    """Whether it starts again at most of these lines, or soon after them."""
    return bool(np.mean(track.after(lines) < track.at(lines)) > 0.5)


def main_passes(name: str, carriers: list[Group], epochs: Track) -> tuple[Track, Floats]:
    """The counts and their totals. A pass of another length within an epoch is a validation, if an unnamed one."""
    lines, counts = Track.of_counter(name, carriers)
    totals, epoch = Track.of((group.lines, group.total(name)) for group in carriers).values, epochs.at(lines)
    if (name not in (BATCH, COUNT) and not come_back(totals)) or np.isnan(totals).all():
        return Track(lines, counts), totals
    main, rows = ~(np.abs(totals - totals[~np.isnan(totals)][0]) > 0), np.arange(len(lines))
    same_epoch = epoch == epoch[np.maximum.accumulate(rows * main)]
    main |= ~(same_epoch | (np.isnan(epoch) & (rows < rows[main][-1])))
    return Track(lines[main], counts[main]), totals[main]


def come_back(totals: Floats) -> bool:
    """Whether two totals take turns, as those of the training's batches and the validation's do."""
    known = totals[~np.isnan(totals)]
    return len(np.unique(known)) == 2 and int(np.count_nonzero(np.diff(known))) >= ENOUGH_ROWS


def counted_on(name: str, counts: Track, totals: Floats, epochs: Track, outer: dict[str, Track]) -> Floats:
    """Steps that go on over the passes. The epochs number these if they are known from the start."""
    values, epoch, moves = counts.values, epochs.at(counts.lines), np.diff(counts.values)
    if name != EPOCH and not np.isnan(epoch).any():
        again = counters.starts_again_each_epoch(values, epoch)
        in_one_epoch = again is None and name == BATCH and not np.isnan(totals).all() and (moves >= 0).all()
        if again or in_one_epoch:
            return counters.counted_on(values, epoch, totals)
    epoch_between = np.diff(np.searchsorted(epochs.lines, counts.lines, "right")) > 0
    only_full = not len(epochs.lines) and name == BATCH and bool((values == totals).all())
    full_again = (moves == 0) & (values[1:] == totals[1:]) & (epoch_between | only_full)
    falls = np.flatnonzero((moves < 0) | full_again) + 1
    if len(falls) and name != BATCH:
        falls = falls[is_next_pass(name, counts.lines, falls, outer)]
    passes = np.searchsorted(falls, np.arange(len(values)), "right").astype(np.float64) + 1
    return counters.counted_on(values, passes, totals) if len(falls) else values


def counts_by_itself(group: Group, name: str, progress: Track) -> Flags:
    """For each line, whether the next of its kind counts further while the training stands still."""
    if name not in (BATCH, COUNT, *group.totals):  # `Iter: 1200` is the training's own
        return np.zeros(len(group), bool)
    stands_still = np.diff(np.searchsorted(progress.lines, group.lines)) == 0
    return np.append((np.diff(group.counter(name)) > 0) & stands_still, False)


def without_running(group: Group, progress: Track) -> Group:
    """A validation counts its own batches, and only its last line tells of them all."""
    name = next((name for name in group.counters if name != EPOCH), None)
    if not name or not (group.validates or group.layout.bar) or not len(group):
        return group
    count = group.counter(name)
    if name in group.totals:
        return group.keeping(count >= group.total(name) - (count == 0).any(), RUNNING)
    goes_on = counts_by_itself(group, name, progress)
    return group.keeping(~goes_on & (count >= count[~goes_on][0]), RUNNING) if goes_on.any() else group
