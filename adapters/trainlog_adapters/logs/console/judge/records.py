"""Which other lines of a launch are records, and which are only talk."""

from dataclasses import replace

import numpy as np

from trainlog_export.metric_names import is_loss
from trainlog_export.model import Ints

from ...assemble.behaviour import ENOUGH_ROWS, is_constant
from ...words import ANNOUNCEMENTS, is_core_measure, is_measure, phase_in, words_in
from ..scan.layout import EPOCH
from .group import Group, Track, lines_of
from .progress import listings
from .roles import UNNAMED

REPEATS = "repeats of values that are logged elsewhere"
_MAX_COMPARED = 50
_LONG_LISTING = 10


def records(groups: list[Group], leads: list[Group], heads: list[Group]) -> list[Group]:
    """The groups whose values are points, with only those values."""
    progress = lines_of([*leads, *heads])
    counted = lines_of(group for group in (*leads, *heads) if group.counters)
    chosen, block = set(leads), set(progress[:10_000].tolist())
    found = []
    listed = listings(groups, heads) - chosen
    for group in sorted(groups, key=lambda group: group.lines[0]):
        if group in listed:
            if len(group) < _LONG_LISTING or not any(map(is_loss, group.measures)):  # else it is warned of
                group.numbers.reason = "values that list classes, folds or data"
            continue
        if group not in chosen and not group.layout.own:
            in_block = int(group.lines[0]) - 1 in block and group.layout.heads and not group.layout.label
            group = replace(
                group, values=_believable(group, progress[0], counted if len(counted) else progress, in_block)
            )
        if group.values:
            found.append(group)
            block.update(group.lines[:ENOUGH_ROWS].tolist())
    epochs = Track.of_counter(EPOCH, [*leads, *heads])
    found = [replace(group, counters={}) if _looks_back(group, epochs) else group for group in found]
    return _without_announcements(found, max(leads, key=len).lines)


def _looks_back(group: Group, epochs: Track) -> bool:
    """`RMSE: 0.5 (epoch 4)` after epoch 20 does not take the training back there."""
    is_quoted = len(group) == 1 and EPOCH in group.counters and not group.number(group.counters[EPOCH]).opens
    return is_quoted and bool(group.counter(EPOCH) < epochs.at(group.lines - 1))


def _believable(group: Group, start: int, progress: Ints, in_block: bool) -> dict[str, int]:
    """The values that are measurements, by how often their lines come and whether they stand right below a record."""
    places, has_measure = np.searchsorted(progress, group.lines), any(map(is_measure, group.values))
    recurs = _recurs(places) or (has_measure and places[-1] > places[0])
    # A line with a counter of its own needs no beat: episodes end at any step.
    recurs |= len(group) >= _LONG_LISTING and any((np.diff(group.counter(name)) > 0).all() for name in group.counters)
    may_be_settings = group.lines[0] < start and not (has_measure and group.validates)
    if UNNAMED in group.values or (may_be_settings and not (recurs and len(np.unique(places)) >= ENOUGH_ROWS)):
        return {}
    varies = not all(is_constant(group.column(index)) for index in group.values.values())
    if recurs and varies and (has_measure or not group.layout.prose):
        return group.values
    if in_block or (recurs and group.layout.heads) or (has_measure and _may_be_a_result(group, progress[-1])):
        return {name: index for name, index in group.values.items() if _looks_measured(group, name, index)}
    return {}


def _recurs(places: Ints) -> bool:
    """Whether lines come at a steady beat of the training, as a program prints them and generated text does not."""
    gaps = np.diff(np.unique(places))
    if len(gaps) < ENOUGH_ROWS:
        return len(gaps) > 0 and len(places) == len(gaps) + 1 and is_constant(gaps.astype(np.float64))
    repeats = np.unique(places, return_counts=True)[1]
    return all(np.mean(each == np.median(each)) > 0.7 for each in (gaps, repeats))


def _may_be_a_result(group: Group, end: int) -> bool:
    """In the middle of a training, a lone `cost: 2.5` in a sentence is more likely generated text."""
    is_plain = group.layout.heads and not group.layout.label
    is_placed = bool(group.counters) or group.validates or group.lines[0] > end
    is_field = len(group) > 1 or any(group.number(index).signed for index in group.values.values())
    return is_placed or (is_field and (is_plain or any(map(is_core_measure, group.values))))


def _looks_measured(group: Group, name: str, index: int) -> bool:
    """For a value that shows no behaviour. `Losses: 1` is a count, and `loss_weight: 0.5` a setting."""
    if not group.is_decimal(index):
        return is_measure(name) and group.number(index).signed and (bool(group.counters) or group.validates)
    if group.layout.prose and not group.validates:
        return False
    return is_measure(name) or (group.number(index).signed and "loss" not in name.lower())


def _without_announcements(groups: list[Group], progress: Ints) -> list[Group]:
    """`Saved best model (loss 0.4)` adds nothing. A new value stays, apart from the curve unless it has a step."""
    longest = sorted(groups, key=len, reverse=True)
    logged = [Track(group.lines, group.column(group.values[name])) for group in longest for name in group.measures]
    for group in groups:
        values = {}
        # In any language, a line that comes now and then with a value that was just logged is one.
        is_occasional = (
            len(group) >= ENOUGH_ROWS and len(group.values) == 1 and not _recurs(np.searchsorted(progress, group.lines))
        )
        longer = [track for track in logged[:_MAX_COMPARED] if len(track.lines) > len(group)]
        for name, index in group.values.items():
            if is_occasional and any(np.array_equal(group.column(index), track.at(group.lines)) for track in longer):
                group.numbers.reason = REPEATS
            elif not group.number(index).announced:
                values[name] = index
            elif not _is_a_score(group, name) or any(_repeats(group, index, track) for track in logged[:_MAX_COMPARED]):
                group.numbers.reason = REPEATS
            else:
                is_distinct = group.counters or "best" in name.lower() or phase_in(words_in(name)) == "test"
                values[name if is_distinct else f"best/{name}"] = index
        group.values = values
    return [group for group in groups if group.values]


def _is_a_score(group: Group, name: str) -> bool:
    """`loss decreased (0.5 --> 0.4)` and `best model at 7` name none."""
    is_sentence = not ANNOUNCEMENTS.isdisjoint(words_in(name)[-1:])
    return is_measure(name) and group.is_decimal(group.values[name]) and not is_sentence


def _repeats(group: Group, index: int, logged: Track) -> bool:
    """Whether most values are, but for rounding, the one logged beside them or the best so far."""
    bests = (Track(logged.lines, best.accumulate(logged.values)).at(group.lines) for best in (np.fmin, np.fmax))
    candidates = (logged.at(group.lines), logged.after(group.lines), *bests)
    return bool(np.any([np.isclose(group.column(index), each, 1e-3, 1e-4) for each in candidates], axis=0).mean() > 0.5)
