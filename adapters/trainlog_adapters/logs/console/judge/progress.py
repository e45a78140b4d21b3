"""The lines that mark a training's progress: headings, and the records that lead. Without them a text is no log."""

import re

import numpy as np

from trainlog_export.metric_names import is_loss
from trainlog_export.model import Floats

from ...assemble.behaviour import ENOUGH_ROWS, is_constant, keeps_growing, rises_in_steps
from ...assemble.columns import Flags
from ...words import HYPERPARAMETER, is_core_measure, is_gauge, is_measure
from ..scan.layout import BATCH, COUNT, EPOCH
from .group import Group, Track, lines_of
from .roles import UNNAMED

_MANY_RECORDS = 10
_SETTINGS_IN_A_DUMP, _GAP_IN_A_DUMP = 6, 6
_OF_A_TRAINING = re.compile(r"(?i)loss|reward|train|损失")


def headings(groups: list[Group]) -> list[Group]:
    """Lines such as `Epoch 3/10`, which say where the lines below them belong."""
    found = []
    start = min((group.lines[0] for group in groups if group.measures and group.has_count), default=np.inf)
    for group in groups:
        if not group.counters or not group.layout.heads or group.layout.own or group.measures:
            continue
        group = group.where(slice(None))
        if group.layout.bar or group.validates:
            group.counters = {name: index for name, index in group.counters.items() if name == EPOCH}
        for name, index in group.counters.items():
            # `epoch: 15` may be a setting, and `epoch 15` amid the records generated text.
            if group.number(index).signed or (
                name == EPOCH and len(group) == 1 and group.lines[0] > start and group.counter(name)[0] > 2
            ):
                group = group.where(_counts_on(group.counter(name), name))
        if len(group) and group.counters and all(_could_count(group, name) for name in group.counters):
            found.append(group)
    return found


def _could_count(group: Group, name: str) -> bool:
    """Generated text has fractions such as 3/8, and steps of its own."""
    is_named = bool(group.number(group.counters[name]).written)
    return (is_named and name == EPOCH and len(group) < 2 * ENOUGH_ROWS) or (
        keeps_growing(group.counter(name)) and (is_named or len(group) > 1)
    )


def _counts_on(values: Floats, name: str) -> Flags:
    if name != EPOCH:
        # Two values may be the totals of two launches, unless they count up from nothing.
        moves = not is_constant(values) and (len(values) >= ENOUGH_ROWS or values[1] == 2 * values[0])
        return np.full(len(values), moves or bool(len(values) and values[0] <= 1))
    rises = np.diff(values) > 0
    return np.isin(values, values[(values <= 1) | np.append(rises, False) | np.append(False, rises)])


def without_settings(groups: list[Group]) -> list[Group]:
    """A dense block of lines with one number each, most of which never change, is a dump of settings."""
    single = [group for group in groups if len(group.layout.numbers) == 1 and group.number(0).signed]
    lines, codes = Track.of((group.lines, np.full(len(group), float(at))) for at, group in enumerate(single))
    fixed = np.array([is_constant(group.column(0)) and not group.measures for group in single], bool)
    usual = np.array([bool(HYPERPARAMETER.search(group.number(0).written)) for group in single], bool)
    curves = np.array([bool(group.measures) and not is_constant(group.column(0)) for group in single], bool)
    blocks, kinds = np.cumsum(np.diff(lines, prepend=lines[:1]) > _GAP_IN_A_DUMP), codes.astype(np.int64)
    sizes, constants, telling, moving = (
        np.bincount(blocks, weights) for weights in (None, fixed[kinds], (fixed & usual)[kinds], curves[kinds])
    )
    dumped = lines[
        ((constants >= _SETTINGS_IN_A_DUMP) & (2 * constants > sizes) & (telling > 0) & (moving == 0))[blocks]
    ]
    if not len(dumped):
        return groups
    rest = (group.where(~np.isin(group.lines, dumped)) if len(group.layout.numbers) == 1 else group for group in groups)
    return [group for group in rest if len(group)]


def without_talk(groups: list[Group]) -> list[Group]:
    """Amid the training, a line whose counter is far from the training's own only speaks of one: generated text."""
    main = max((group for group in groups if group.measures and group.counters), key=len, default=None)
    if main is None or len(main) < _MANY_RECORDS:
        return groups

    def is_talk(group: Group) -> bool:
        shared = (main.counters.keys() & group.counters.keys()) - {BATCH, COUNT, *group.totals}
        if not shared or group.layout.own or group.validates or _MANY_RECORDS * len(group) > len(main):
            return False
        name = min(shared)
        track, own = Track(main.lines, main.counter(name)), group.counter(name)
        before, after = track.at(group.lines), track.after(group.lines)
        is_astray = (before <= after) & ((own < before / 2 - 1) | (own > 2 * after + 1))
        return bool(is_astray.mean() > 0.5) and not rises_in_steps(own)

    return [group for group in groups if not is_talk(group)]


def leading(groups: list[Group], heads: list[Group], is_log: bool) -> list[Group]:
    """The groups whose lines mark the training's progress. None if the text is no log, unless the user says so."""
    above = Track.of((head.lines, head.counter(name)) for head in heads for name in list(head.counters)[:1])
    groups = [group for group in groups if any(not group.number(at).announced for at in group.values.values())]
    if not is_log and not any(_shows_a_training(group, above) for group in groups):
        return [] if heads or any(group.counters for group in groups) else _closing_results(groups)
    listed = listings(groups, heads)
    named = [group for group in groups if UNNAMED not in group.values and group not in listed]
    measured = [group for group in named if _is_measured(group, above)]
    counted = [
        group for group in named if _is_regular(group) and any(map(keeps_growing, map(group.counter, group.counters)))
    ]
    training = [group for group in dict.fromkeys([*measured, *counted]) if not group.validates]
    training = _with_validation(training, [group for group in measured if group.validates and group.counters])
    unmeasured = [group for group in groups if _shows_a_training(group, above) or (is_log and group.counters)]
    return training or measured or unmeasured or _closing_results(groups)


def _counts_the_training(group: Group) -> bool:
    """Batches are counted by a test too, and a column that merely rises may number anything."""
    is_named = group.names_a_counter or any(map(_OF_A_TRAINING.search, group.measures))
    return is_named and bool(group.counters.keys() - {BATCH})


def listings(groups: list[Group], heads: list[Group]) -> set[Group]:
    """Beside a counted training, lines in one place that do not count it list classes, folds, data or a test."""
    counting = [group for group in (*groups, *heads) if _counts_the_training(group)]
    progress = lines_of(group for group in counting if group.measures or group in heads)
    return {
        group
        for group in set(groups).difference(counting)
        if min(len(group), len(progress)) >= ENOUGH_ROWS
        and not group.layout.own
        and np.ptp(np.searchsorted(progress, group.lines[[0, -1]])) == 0
    }


def _with_validation(training: list[Group], validations: list[Group]) -> list[Group]:
    """Validation leads where it is all that a training prints: throughout the log, or after the other records."""
    validations = [group for group in validations if len(group) >= _MANY_RECORDS]
    if not training or not validations:
        return training
    is_rare = _MANY_RECORDS * max(map(len, training)) < max(map(len, validations))
    if is_rare and not any(group.counters and group.measures for group in training):
        return validations
    later = [group for group in validations if group.lines[0] > lines_of(training)[-1] and EPOCH in group.counters]
    return training + [group for group in later if not is_constant(group.counter(EPOCH))]


def _closing_results(groups: list[Group]) -> list[Group]:
    """Of a text with no curve: lines such as `Test accuracy: 0.93`."""
    results = [group for group in groups if len(group) == 1 and group.validates and not group.layout.prose]
    return [group for group in results if any(group.is_decimal(group.values[name]) for name in group.measures)]


def are_closing_results(leads: list[Group], heads: list[Group]) -> bool:
    return not heads and all(
        group.validates and len(group) == 1 and not (group.counters or group.layout.own) for group in leads
    )


def _is_regular(group: Group) -> bool:
    """Whether it comes again and again with a fraction that changes."""
    decimals = (group.column(index) for index in group.values.values() if group.is_decimal(index))
    return len(group) >= ENOUGH_ROWS and not all(map(is_constant, decimals))


def _is_measured(group: Group, above: Track) -> bool:
    if group.layout.own or not group.measures:
        return group.layout.own
    if len(group) > 1 and not all(is_constant(group.column(group.values[name])) for name in group.measures):
        return True
    under_heading = not np.isnan(above.at(group.lines[:1])[0]) and group.is_decimal(group.values[group.measures[0]])
    index = group.values[group.measures[0]]
    is_field = group.number(index).signed or group.is_decimal(index)
    return not group.layout.prose and is_field and (bool(group.counters) or under_heading)


def _shows_a_training(group: Group, above: Track) -> bool:
    """One loss with a counter does. Any other value has to recur, at different places."""
    if group.layout.own:
        return True
    if _counts_something_else(group):
        return False
    has_core_measure = any(map(is_core_measure, group.measures)) and not group.layout.prose
    if has_core_measure and _is_measured(group, above):
        # A few accuracies with no counter are more likely those of several models.
        is_a_curve = _is_regular(group) and (len(group) >= _MANY_RECORDS or any(map(is_loss, group.measures)))
        return bool(group.counters or len(above.lines)) or is_a_curve
    is_telling = group.measures or group.layout.bar or group.validates
    named = [name for name in group.counters if name not in (COUNT, BATCH) or is_telling]
    places = [group.counter(name) for name in named] or [above.at(group.lines)]
    goes_on = any(len(np.unique(each[~np.isnan(each)])) >= ENOUGH_ROWS for each in places)
    return goes_on and (_is_regular(group) or (len(group) >= ENOUGH_ROWS and _is_measured(group, above)))


def _counts_something_else(group: Group) -> bool:
    """A counter with no name of one may number classes, folds or packets, each with its score or its time."""
    if group.names_a_counter or not group.counters:
        return False
    names = [name for name, index in group.values.items() if group.is_decimal(index) and not is_gauge(name)]
    is_scores = group.validates and len(group) < _MANY_RECORDS
    return all(is_measure(name) and (is_scores or not _OF_A_TRAINING.search(name)) for name in names)
