"""Cuts a log into its trainings, before any step is numbered. A resume stays with the training that it goes on."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trainlog_export.metric_names import is_loss
from trainlog_export.model import Floats, Ints

from ...assemble.behaviour import ENOUGH_ROWS, back_at_the_start, is_constant
from ...assemble.columns import Flags
from ..scan.layout import BATCH, COUNT, EPOCH
from .group import Group, Track, lines_of
from .passes import come_back, counter_tracks, is_next_pass
from .preamble import message_in

_NO_DIGITS = dict.fromkeys(b"0123456789")
_OPENING_LINES = 2000


class _Return(NamedTuple):
    """Two records of one kind, of which the second belongs to another training."""

    last: int
    first: int
    counter: str = ""
    below: float = 0
    """A line between them whose counter is below this belongs to the new training too."""


class Stops(NamedTuple):
    crashes: Ints
    banners: Ints
    closings: Ints
    """The lines with which a framework ends a training."""
    sizes: Track
    """The total of the progress bar."""


def banners(notes: list[tuple[int, str]], leads: list[Group], heads: list[Group]) -> Ints:
    """Where a line from above the first record comes again, if it does not simply come along with the training."""
    lines, tracks = lines_of(leads), counter_tracks([*leads, *heads])
    if not len(lines):
        return lines
    places: dict[str, list[int]] = {_wording(text): [] for at, text in notes[:_OPENING_LINES] if at < lines[0]}
    for at, text in notes if places else ():
        if at > lines[0] and (key := _wording(text)) in places:
            places[key].append(at)
    found = [np.array(again, np.int64) for key, again in places.items() if again and any(map(str.isalpha, key))]
    rare = _between_stages(found, lines, tracks) if tracks else _between_curves(found, leads)
    return np.concatenate([lines[:0], *rare])


def _between_stages(found: list[Ints], lines: Ints, tracks: dict[str, Track]) -> list[Ints]:
    """Those which most epochs or steps lack."""
    goes_on = np.logical_or.reduce([np.diff(track.at(lines)) > 0 for track in tracks.values()])
    stages = np.cumsum(np.append(goes_on, False))
    return [again for again in found if 2 * len(set(stages[np.searchsorted(lines, again) - 1])) <= max(stages[-1], 2)]


def _between_curves(found: list[Ints], leads: list[Group]) -> list[Ints]:
    """With no counter, it takes a loss that is back where it began, or else several lines at no steady beat."""
    main = max(leads, key=len)
    losses = [main.column(main.values[name]) for name in main.measures if is_loss(name)]
    afresh = back_at_the_start(losses[0]) if losses else main.lines[:0]
    unsteady = [again for again in found if not _is_steady(np.searchsorted(main.lines, again), len(main))]
    if len(unsteady) < ENOUGH_ROWS or all(group.validates for group in leads):
        unsteady = []
    return unsteady + [again for again in found if np.isin(np.searchsorted(main.lines, again), afresh).mean() > 0.5]


def _wording(line: str) -> str:
    return message_in(line)[:80].translate(_NO_DIGITS)


def _is_steady(places: Ints, records: int) -> bool:
    """Whether the stretches between these places are all short, or about equally long but for a shorter last one."""
    lengths = np.diff(np.unique([0, *places, records]))
    return (
        len(lengths) < 2
        or lengths.max() <= ENOUGH_ROWS
        or bool(np.ptp(lengths[:-1]) <= 1 and lengths[-1] <= lengths[0] + 1)
    )


def launch_starts(leads: list[Group], heads: list[Group], validations: list[Group], stops: Stops) -> list[int]:
    """The first line of each training but the first."""
    tracks, above = counter_tracks([*leads, *heads, *validations]), counter_tracks(heads)
    breaks, ends = np.union1d(stops.crashes, stops.banners), np.union1d(stops.crashes, stops.closings)
    returns = _new_kinds(leads, tracks) + _returns_across_kinds(
        list(dict.fromkeys([*leads, *validations])), tracks, breaks
    )
    for group in (group for group in leads if len(group) > 1):
        lines, ended = group.lines, np.diff(np.searchsorted(ends, group.lines)) > 0
        stopped = ended | (np.diff(np.searchsorted(breaks, lines)) > 0)
        counters = {name: track.at(lines) for name, track in above.items() if name != BATCH}
        counters |= {name: group.counter(name) for name in group.counters}
        for name, values in counters.items():
            rows = _returns(name, group, values, stopped, tracks)
            returns += [_Return(lines[at - 1], lines[at], name, min(values[at - 1], values[at] + 1.5)) for at in rows]
        # After an end, it takes a counter that goes on, under a bar of the same length, to show a resume.
        afresh = ended & (np.abs(np.diff(stops.sizes.at(lines))) > 0) if tracks else stopped
        returns += [_Return(lines[at], lines[at + 1]) for at in np.flatnonzero(afresh)]
    openers = _leading_up(leads, tracks)
    starts, explained = [], 0
    for found in sorted(returns, key=lambda found: found.first):
        if found.last >= explained:  # else the last cut explains it
            explained = found.first
            starts.append(_opening_line(found, tracks, stops, openers))
    return starts


def _returns(name: str, group: Group, values: Floats, stopped: Flags, tracks: dict[str, Track]) -> Ints:
    """The rows at which a counter is back at its beginning, and not for another pass."""
    moves = np.diff(values)
    # To stand still over a stop is to start again, for a counter that never stands still otherwise.
    stands_still = moves == 0
    # A launch may have ended after its first record. A validation may come before the first epoch as well as after it.
    twice = stands_still & (np.diff(group.column(group.values[(group.measures or [*group.values])[0]])) != 0)
    is_finest = name != EPOCH or all(is_constant(group.counter(other)) for other in group.counters.keys() - {EPOCH})
    only_once = twice.sum() == 1 and len(moves) > ENOUGH_ROWS and is_finest and not group.validates
    at_the_start = twice & (values[1:] == values[0]) & bool(only_once or (name in group.counters and (moves < 0).any()))
    stopped = stopped | at_the_start
    again = stands_still & stopped[stands_still].all() | at_the_start & (stands_still.mean() < 0.25)
    for other in tracks.keys() - {name, BATCH, COUNT} if again.any() else ():
        again &= ~(np.diff(tracks[other].at(group.lines)) > 0)
    falls = np.flatnonzero((moves < 0) | again) + 1
    if not len(falls):
        return falls
    first_value, interval = values[~np.isnan(values)][0], np.append(moves, 0)[falls]
    is_back = (values[falls] <= first_value) | (values[falls] <= 1.05 * interval)
    if name != EPOCH:
        is_back &= _in_first_epoch(group.lines[falls], tracks) & (stopped[falls - 1] | _is_restated(name, group, falls))
    return np.asarray(falls[is_back & ~is_next_pass(name, group.lines, falls, tracks)])


def _in_first_epoch(lines: Ints, tracks: dict[str, Track]) -> Flags:
    epochs = tracks.get(EPOCH, Track.of([]))
    return ~(epochs.at(lines) > max(epochs.values.min(initial=np.inf), 1))


def _is_restated(name: str, group: Group, falls: Ints) -> Flags | bool:
    """Batches start again all the time. It tells of a new training only if the line has the same epoch and total."""
    counts_batches = name == BATCH or (name == COUNT and not group.number(group.counters.get(name, 0)).opens)
    if not counts_batches and not come_back(group.total(name)):
        return True
    same_total = ~(np.abs(np.diff(group.total(name)))[falls - 1] > 0)
    return same_total & (EPOCH in group.counters and not group.layout.bar)


def _new_kinds(leads: list[Group], tracks: dict[str, Track]) -> list[_Return]:
    """Where all kinds of record have ended, and another does not count on from them: another script."""
    found = []
    ended, after_a_curve = -1, False
    for group in sorted((group for group in leads if len(group) > 1), key=lambda group: group.lines[0]):
        is_a_curve = len(group) >= ENOUGH_ROWS and bool(group.measures)
        places = np.array([ended, group.lines[0], group.lines[-1]])
        if group.lines[0] > ended >= 0 and (moving := _moving_counters(group, tracks, places)):
            name = EPOCH if EPOCH in moving else next(iter(moving))
            then, now = moving[name]
            all_new = all(np.isnan(before) for before, _ in moving.values())
            if now < then or (all_new and is_a_curve and after_a_curve and not group.validates):
                found.append(_Return(ended, int(group.lines[0]), name, np.fmin(then, now + 1.5)))
        ended = max(ended, int(group.lines[-1]))
        after_a_curve |= is_a_curve and (bool(group.counters) or any(t.lines[0] < ended for t in tracks.values()))
    return found


def _moving_counters(group: Group, tracks: dict[str, Track], places: Ints) -> dict[str, Floats]:
    """Those that it states or that rise along with it, each with its value before the group and at its first line."""
    counts = {name: track.at(places) for name, track in tracks.items() if name != BATCH}
    return {name: each[:2] for name, each in counts.items() if name in group.counters or each[2] > each[1]}


def _returns_across_kinds(groups: list[Group], tracks: dict[str, Track], breaks: Ints) -> list[_Return]:
    """The epoch may start again in a line with other fields, as when the script was changed."""
    groups = [group for group in groups if EPOCH in group.counters and not group.layout.own]
    lines, epochs = Track.of_counter(EPOCH, groups)
    moves, stopped = np.diff(epochs), np.diff(np.searchsorted(breaks, lines)) > 0
    batches = Track.of((group.lines, group.counter(BATCH)) for group in groups).values
    goes_back = (moves < 0) | ((moves == 0) & (np.diff(batches) <= 0))
    # Without a break, it shows only in that the old count is not taken up again at once.
    counts_anew = sliding_window_view(np.append(epochs, [np.inf] * 4), 4).max(1)[1:-1] < epochs[:-1]
    falls = np.flatnonzero((epochs[1:] <= 1) & ((goes_back & stopped) | counts_anew)) + 1
    falls = falls[~is_next_pass(EPOCH, lines, falls, tracks)] if len(falls) else falls
    found = [_Return(lines[at - 1], lines[at], EPOCH, epochs[at] + 0.5) for at in falls]
    # An epoch that leaps, after a break or in another script's line, goes on with another training than the last.
    kinds = Track.of((group.lines, np.full(len(group), float(at))) for at, group in enumerate(groups)).values
    stopped |= (np.diff(kinds) != 0) & bool(found)
    leaps = (moves > epochs[:-1] + 10 * np.median(np.append(moves[moves > 0], 1))) & stopped
    return found + [_Return(lines[at], lines[at + 1]) for at in np.flatnonzero(leaps)]


def _leading_up(leads: list[Group], tracks: dict[str, Track]) -> Ints:
    """Where an epoch is stated only at its end: the records with which each begins."""
    stated = tracks.get(EPOCH, Track.of([])).lines
    early = lines_of(group for group in leads if len(stated) and group.lines[0] < stated[0])
    return early[np.diff(np.searchsorted(stated, early), prepend=-1) > 0]


def _opening_line(found: _Return, tracks: dict[str, Track], stops: Stops, openers: Ints) -> int:
    """Between the two records: after a break, else where the counter fell or the records lead up to that."""
    crashes = _within(stops.crashes, found.last + 1, found.first)
    start = int(crashes.max(initial=found.last)) + 1
    lines, values = tracks.get(found.counter, Track.of([]))
    between = slice(*np.searchsorted(lines, [start, found.first]))
    end = int(lines[between][values[between] < found.below].min(initial=found.first))
    breaks = np.append(crashes, _within(stops.banners, start, end))
    return int(breaks[-1] + 1 if len(breaks) else _within(openers, start, end).min(initial=end))


def _within(lines: Ints, start: int, end: int) -> Ints:
    return lines[slice(*np.searchsorted(lines, [start, end]))]
