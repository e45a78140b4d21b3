"""What each column of a kind of line is. Its name proposes a role, and its behaviour over the whole log decides."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from trainlog_export.model import Floats, Ints
from trainlog_export.source import Reading

from ... import behaviour
from ...behaviour import ENOUGH_ROWS, are_whole, is_constant
from ...dialect import plain
from ...writers import FURTHER_RANKS
from ..dialect import ConsoleDialect
from ..scan.layout import BATCH, COUNT, EPOCH, Role
from ..scan.templates import ABSENT
from ..words import is_gauge, is_measure, phase_in, words_in
from .group import Group, Numbers, lines_of

UNNAMED = "value"
_MAX_LABELS = 200


def groups_of(kinds: list[Numbers], dialect: ConsoleDialect, reading: Reading) -> list[Group]:
    """A group for each kind of line, or one for each label that takes turns in it."""
    groups = [_with_roles(numbers, dialect, reading) for numbers in kinds]
    counted = lines_of(group for group in groups if group.counters)
    groups = [part for group in groups for part in _from_one_rank(group, counted)]
    return [part for group in groups for part in _by_label(group, counted) if len(part)]


def _with_roles(numbers: Numbers, dialect: ConsoleDialect, reading: Reading) -> Group:
    group = Group(numbers, np.arange(len(numbers.lines)))
    for index, number in enumerate(group.layout.numbers):
        if number.role is Role.COUNTER:
            group.counters[number.name] = index
        elif number.role is Role.TOTAL:
            group.totals[number.name] = index
    _drop_false_counters(group, reading)
    _find_counter(group, dialect)
    times = {plain(name) for name in (*dialect.elapsed, reading.time_key) if name}
    for index, number in enumerate(group.layout.numbers):
        is_time = plain(number.written) in times
        if number.role is not Role.VALUE or (numbers.kind.clock_face[index] and not is_time):
            continue
        if number.name in dialect.pace or is_time or (not dialect.ignores(number.written) and _is_field(group, index)):
            group.values[number.name] = index
            if is_placeholder := dialect.placeholders.get(number.name):
                _drop_placeholders(numbers, index, np.vectorize(is_placeholder, [bool])(group.column(index)))
    _name_bare_numbers(group)
    _merge_equal_items(group)
    return group


def _drop_false_counters(group: Group, reading: Reading) -> None:
    """`step: 200` may be the length of an episode, and `batch: 0.25` the time that one took."""
    for name, index in list(group.counters.items()):
        column = group.column(index)
        others = [group.counter(other) for other in group.counters if other != name]
        is_erratic = not behaviour.keeps_growing(column) and any((np.diff(other) > 0).all() for other in others)
        is_countable = (
            bool(((column >= 0) & (column < 1e9)).all())
            if name == EPOCH and group.number(index).written
            else are_whole(column)
        )
        if name == plain(reading.step_key or "") or (is_countable and (name == EPOCH or not is_erratic)):
            continue
        del group.counters[name]
        for at in (index, group.totals.pop(name, index)):
            group.numbers.used[at][:] = False
        if group.number(index).written and name != EPOCH:
            group.values[group.number(index).written] = index


def _find_counter(group: Group, dialect: ConsoleDialect) -> None:
    """Where the named counters do not tell one line from the next, a column that rises in steps does."""
    if len(group) < ENOUGH_ROWS or group.has_count or group.layout.own or not _varying_fractions(group):
        return
    if EPOCH in group.counters and 2 * np.count_nonzero(np.diff(group.counter(EPOCH))) >= len(group):
        return
    for index, number in enumerate(group.layout.numbers):
        is_free = not (group.is_decimal(index) or is_measure(number.name) or dialect.ignores(number.written))
        if is_free and number.role is not Role.COUNTER and _counts(group.column(index), number.role):
            group.counters[COUNT] = index
            return


def _counts(column: Floats, role: Role) -> bool:
    """A number that opens a line like a rank is a step if its values do not come back."""
    return behaviour.rises_in_steps(column) and (role is not Role.RANK or 2 * len(np.unique(column)) > len(column))


def _is_field(group: Group, index: int) -> bool:
    """Whether `name 0.5`, with no sign between them, is a field and not part of a sentence."""
    number = group.number(index)
    words = words_in(number.written)
    if number.signed or group.layout.own or is_measure(number.written) or is_gauge(" ".join(words[-1:])):
        return True
    if group.layout.prose:
        return False
    if group.counters:
        return group.is_decimal(index) or not is_constant(group.column(index))
    return group.is_decimal(index) and (phase_in(words) is not None or not is_constant(group.column(index)))


def _drop_placeholders(numbers: Numbers, index: int, found: np.ndarray) -> None:
    if found.any():
        numbers.columns[index] = np.where(found, ABSENT, numbers.columns[index])
        numbers.reason = "placeholders"


def _varying_fractions(group: Group) -> list[int]:
    return [at for at in range(len(group.layout.numbers)) if group.is_decimal(at) and not is_constant(group.column(at))]


def _name_bare_numbers(group: Group) -> None:
    if len(group) >= ENOUGH_ROWS and not re.search(r"[^\W\de]", group.numbers.kind.example):
        group.values = {
            UNNAMED + (f"_{place + 1}" if place else ""): at for place, at in enumerate(_varying_fractions(group))
        }


def _merge_equal_items(group: Group) -> None:
    """`lr=[0.01, 0.01]` is one curve."""
    for name in [name.removesuffix("/0") for name in group.values if name.endswith("/0")]:
        items = [item for item in group.values if item.rpartition("/")[0] == name and item.rpartition("/")[2].isdigit()]
        first = group.column(group.values[items[0]])
        if not is_measure(name) and all(np.array_equal(first, group.column(group.values[item])) for item in items):
            group.values[name] = group.values.pop(items[0])
            for item in items[1:]:
                group.use(group.values.pop(item))


def _position(group: Group, counted: Ints) -> list[Floats]:
    """A line's own counters, or else the last line that has some."""
    own = [group.counter(name) for name in group.counters]
    above = np.searchsorted(counted, group.lines).astype(np.float64)
    return own or [above]


def _from_one_rank(group: Group, counted: Ints) -> list[Group]:
    """Where every process prints a value, the first that has a real one speaks for all."""
    ranks = [at for at, number in enumerate(group.layout.numbers) if number.role is Role.RANK]
    if not ranks or ranks[0] in group.counters.values():
        return [_from_one_writer(group)]
    rank, position = group.column(ranks[0]), _position(group, counted)
    come_back = np.count_nonzero(behaviour.changes(rank)) > len(np.unique(rank))
    if not (come_back or group.number(ranks[0]).signed) or not behaviour.occurrence(*position).any():
        return [group]
    speakers: dict[float, dict[str, int]] = {} if group.values else {rank[0]: {}}
    for name, index in group.values.items():
        having = rank[group.column(index) != ABSENT]
        labels, counts = np.unique(having, return_counts=True)
        regular = having[np.isin(having, labels[2 * counts > counts.max(initial=0)])]
        speakers.setdefault(regular[0] if len(regular) else rank[0], {})[name] = index
    return [
        replace(group.keeping(rank == speaker, FURTHER_RANKS), values=values) for speaker, values in speakers.items()
    ]


def _from_one_writer(group: Group) -> Group:
    names = group.counters.keys() - {BATCH}
    if len(names) != 1 or BATCH in group.counters or group.validates:
        return group
    return group.keeping(~behaviour.further_writers(group.counter(*names)), FURTHER_RANKS)


def _by_label(group: Group, counted: Ints) -> list[Group]:
    """`client 2` or `scale: 4` in front of the measures may say whose they are."""
    if not group.measures or len(group) < 4 or group.layout.own:
        return [group]
    labels = [
        index
        for index, number in enumerate(group.layout.numbers[: group.values[group.measures[0]]])
        if number.role is Role.VALUE and are_whole(column := group.column(index)) and not is_constant(column)
    ]
    labels = [index for index in labels if index not in group.counters.values()]
    if not labels:
        return [group]
    distinct, codes = np.unique(np.stack([group.column(index) for index in labels], 1), axis=0, return_inverse=True)
    if len(distinct) > _MAX_LABELS or not behaviour.takes_turns(
        codes.ravel().astype(np.float64), *_position(group, counted)
    ):
        return [group]
    group.values = {name: index for name, index in group.values.items() if index not in labels}
    parts = []
    for code, numbers in enumerate(distinct):
        label = " ".join(f"{group.number(at).written} {number:.0f}" for at, number in zip(labels, numbers, strict=True))
        is_writer = group.number(labels[0]).opens
        parts.append(
            replace(group.where(codes.ravel() == code, "" if is_writer else f"{label}/"), writer=label * is_writer)
        )
    for index in labels:
        group.use(index)
    return parts
