"""Which lines are a training's records, which are headings above them, and which are only talk."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from trainlog_export.model import Floats, Ints

from ...behaviour import ENOUGH_ROWS, is_constant, keeps_growing
from ...columns import Flags
from ..scan.layout import BATCH, COUNT, EPOCH
from ..words import is_core_measure, is_measure, phase_in, words_in
from .group import Group, Track, lines_of
from .roles import UNNAMED

_REPEATS = "repeats of values that are logged elsewhere"


def headings(groups: list[Group]) -> list[Group]:
    """Lines such as `Epoch 3/10`, which say where the lines below them belong."""
    found = []
    for group in groups:
        if not group.counters or not group.layout.heads or group.layout.own or group.measures:
            continue
        group = group.where(slice(None))
        if group.layout.bar or group.validates:
            group.counters = {name: index for name, index in group.counters.items() if name == EPOCH}
        for name, index in group.counters.items():
            if group.number(index).signed:  # `epoch: 15` may be a setting
                group = group.where(_counts_on(group.counter(name), name))
        if len(group) and group.counters and all(_could_count(group, name) for name in group.counters):
            found.append(group)
    return found


def _could_count(group: Group, name: str) -> bool:
    """Generated text has fractions such as 3/8, and steps of its own."""
    is_named = bool(group.number(group.counters[name]).written)
    return (is_named and name == EPOCH) or (keeps_growing(group.counter(name)) and (is_named or len(group) > 1))


def _counts_on(values: Floats, name: str) -> Flags:
    if name != EPOCH:
        return np.full(len(values), not is_constant(values) or bool(len(values) and values[0] <= 1))
    rises = np.diff(values) > 0
    return np.isin(values, values[(values <= 1) | np.append(rises, False) | np.append(False, rises)])


def leading(groups: list[Group], heads: list[Group], is_log: bool) -> list[Group]:
    """The groups whose lines mark the training's progress. None if the text is no log, unless the user says so."""
    above = Track.of((head.lines, head.counter(name)) for head in heads for name in list(head.counters)[:1])
    groups = [group for group in groups if any(not group.number(at).announced for at in group.values.values())]
    if not is_log and not any(_shows_a_training(group, above) for group in groups):
        return []
    named = [group for group in groups if UNNAMED not in group.values]
    measured = [group for group in named if _is_measured(group, above)]
    counted = [
        group for group in named if _is_regular(group) and any(map(keeps_growing, map(group.counter, group.counters)))
    ]
    training = [group for group in dict.fromkeys([*measured, *counted]) if not group.validates]
    unmeasured = [group for group in groups if _shows_a_training(group, above) or (is_log and group.counters)]
    return training or measured or unmeasured


def closing_results(groups: list[Group]) -> list[Group]:
    """Of a text with no curve: lines such as `Test accuracy: 0.93`, if there is nothing else with a counter."""
    if any(group.counters for group in groups):
        return []
    results = [group for group in groups if len(group) == 1 and group.validates and not group.layout.prose]
    return [group for group in results if any(group.is_decimal(group.values[name]) for name in group.measures)]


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
    return not group.layout.prose and (bool(group.counters) or under_heading)


def _shows_a_training(group: Group, above: Track) -> bool:
    """One loss with a counter does. Any other value has to recur, at different places."""
    if group.layout.own:
        return True
    has_core_measure = any(map(is_core_measure, group.measures)) and not group.layout.prose
    if has_core_measure and _is_measured(group, above):
        return bool(group.counters or len(above.lines)) or _is_regular(group)
    named = [name for name in group.counters if name not in (COUNT, BATCH) or group.measures or group.layout.bar]
    places = [group.counter(name) for name in named] or [above.at(group.lines)]
    goes_on = any(len(np.unique(each[~np.isnan(each)])) >= ENOUGH_ROWS for each in places)
    return goes_on and (_is_regular(group) or (len(group) >= ENOUGH_ROWS and _is_measured(group, above)))


def records(groups: list[Group], leads: list[Group], heads: list[Group]) -> list[Group]:
    """The groups of one launch whose values are points."""
    progress = lines_of([*leads, *heads])
    counted = lines_of(group for group in (*leads, *heads) if group.counters)
    chosen, block = set(leads), set(progress.tolist()) if len(progress) < 10_000 else set()
    found = []
    for group in sorted(groups, key=lambda group: group.lines[0]):
        if group not in chosen:
            group = _believable(group, progress[0], counted if len(counted) else progress, block)
        if group.values:
            found.append(group)
            block.update(group.lines[:ENOUGH_ROWS].tolist())
    return _without_announcements(found)


def _believable(group: Group, start: int, progress: Ints, block: set[int]) -> Group:
    """With only those values that are measurements, by where the lines stand and how often they come."""
    if group.layout.own:
        return group
    if UNNAMED in group.values:
        return replace(group, values={})
    places = np.searchsorted(progress, group.lines)
    recurs = _recurs(places) or (len(group) > 1 and bool(group.measures) and places[-1] > places[0])
    if group.lines[0] < start and not (group.measures and group.validates):
        recurs = recurs and len(np.unique(places)) >= ENOUGH_ROWS
        if not recurs:
            return replace(group, values={})
    varies = any(not is_constant(group.column(index)) for index in group.values.values())
    in_block = int(group.lines[0]) - 1 in block and group.layout.heads and not group.layout.label
    if recurs and varies and (group.measures or not group.layout.prose):
        return group
    is_result = (
        group.validates
        or (group.layout.heads and not group.layout.label)
        or group.lines[0] > progress[-1]
        or any(map(is_core_measure, group.measures))
    )
    if (group.measures and (is_result or group.counters)) or in_block or (recurs and group.layout.heads):
        values = {name: index for name, index in group.values.items() if _looks_measured(group, name, index)}
        return replace(group, values=values)
    return replace(group, values={})


def _recurs(places: Ints) -> bool:
    """Whether lines come at a steady beat of the training, as a program prints them and generated text does not."""
    gaps = np.diff(np.unique(places))
    if len(gaps) < ENOUGH_ROWS:
        return len(gaps) > 0 and len(places) == len(gaps) + 1 and is_constant(gaps.astype(np.float64))
    repeats = np.unique(places, return_counts=True)[1]
    return all(np.mean(each == np.median(each)) > 0.7 for each in (gaps, repeats))


def _looks_measured(group: Group, name: str, index: int) -> bool:
    """For a value that shows no behaviour. `Losses: 1` is a count, and `loss_weight: 0.5` a setting."""
    if not group.is_decimal(index):
        return is_measure(name) and (bool(group.counters) or group.validates)
    is_setting = not is_measure(name) and "loss" in name.lower()
    return (
        not is_setting
        and (is_measure(name) or group.number(index).signed)
        and not (group.layout.prose and not group.validates)
    )


def _without_announcements(groups: list[Group]) -> list[Group]:
    """`Saved best model (loss 0.4)` adds nothing. A value that is new stays, under a name of its own."""
    announcing = [group for group in groups if any(group.number(at).announced for at in group.values.values())]
    if not announcing:
        return groups
    logged = [group.column(at) for group in groups for at in group.values.values() if not group.number(at).announced]
    known = np.unique(np.concatenate([[-np.inf, np.inf], *logged]))
    for group in announcing:
        values = {}
        for name, index in group.values.items():
            if not group.number(index).announced:
                values[name] = index
            elif not is_measure(name) or _are_among(group.column(index), known):
                group.numbers.reason = _REPEATS
            else:
                values[name if "best" in name.lower() or phase_in(words_in(name)) == "test" else f"best/{name}"] = index
        group.values = values
    return [group for group in groups if group.values]


def _are_among(values: np.ndarray, known: np.ndarray) -> bool:
    """Whether most of them are, but for rounding."""
    above = np.clip(np.searchsorted(known, values), 1, len(known) - 1)
    distance = np.fmin(values - known[above - 1], known[above] - values)
    return bool(np.mean(distance <= 1e-4 + 1e-3 * np.abs(values)) > 0.5)


def in_phases(records: list[Group], groups: list[Group], start: int) -> list[Group]:
    """Values below a line such as `Validation:` get its phase, until a counter shows that the training goes on."""
    openers = [group for group in groups if _opens_a_phase(group)]
    phases = ["", *sorted({group.layout.phase for group in openers if group.layout.phase})]
    if len(phases) == 1:
        return records
    closers = [
        group for group in groups if group.counters and not group.validates and (group.values or group.layout.heads)
    ]
    scope = Track.of(
        (group.lines, np.where((group.lines >= start) | (len(group) > 1), phases.index(group.layout.phase or ""), 0.0))
        for group in (*openers, *closers)
    )
    found = []
    for group in records:
        if (
            group.layout.own
            or group.layout.bar
            or group.layout.phase is not None
            or any(phase_in(words_in(name)) is not None for name in group.values)
        ):
            found.append(group)
            continue
        opened = np.searchsorted(scope.lines, group.lines)
        applies = np.diff(opened, prepend=-1) > 0
        for name in group.counters:
            applies &= np.diff(group.counter(name), prepend=np.nan) == 0
        codes = np.nan_to_num(scope.at(group.lines - 1)).astype(np.int64) * (applies & bool(group.measures))
        found += [group.where(codes == code, phases[code] and f"{phases[code]}/") for code in np.unique(codes)]
    return found


def _opens_a_phase(group: Group) -> bool:
    layout = group.layout
    return layout.phase is not None and layout.heads and (not group.values or group.has_count)
