"""What each column of a kind of line is. Its name proposes a role, and its behaviour over the whole log decides."""

import re

import numpy as np

from trainlog_export.model import Floats
from trainlog_export.source import Reading

from ...assemble import behaviour
from ...assemble.behaviour import ENOUGH_ROWS, MAX_STEP, is_constant, keeps_growing
from ...assemble.columns import Flags
from ...dialect import plain
from ...words import GRAMMAR, is_core_measure, is_gauge, is_measure, phase_in, words_in
from ..dialect import ConsoleDialect
from ..scan.kind import ABSENT, Kind
from ..scan.layout import BATCH, COUNT, EPOCH, Layout, Number, Role
from .group import Group, Numbers

UNNAMED = "value"
_NO_NAME = re.compile(r"(?i)epoch|step|iter(?:ation)?|tensor|, (?:device|dtype)=[^,)]*|%\|.*\](?=-?\d+\.\d+$)")
_FEW_VALUES, _MANY_TURNS = 5, 20


def numbers_of(kinds: list[Kind]) -> list[Numbers]:
    """`Saving model (epoch 3, loss 0.5)` follows a record. Where there is none for it to follow, it is the record."""
    announcing = {kind for kind in kinds if len(kind.lines) >= ENOUGH_ROWS and _only_announces(kind)}
    others = (kind for kind in kinds if announcing and kind not in announcing and _has_a_measured_field(kind))
    records = np.sort(np.concatenate([[], *(kind.lines for kind in others)]))
    alone = {kind for kind in announcing if np.mean(np.diff(np.searchsorted(records, np.sort(kind.lines))) == 0) > 0.8}
    return [Numbers(kind, _as_record(kind.layout) if kind in alone else kind.layout) for kind in kinds]


def _only_announces(kind: Kind) -> bool:
    """Whether all its measures are announced, with no counter but one that counts on."""
    flags = [number.announced for number in kind.layout.numbers if is_measure(number.name)]
    quoted = (at for at, number in enumerate(kind.layout.numbers) if number.role is Role.OTHER and number.announced)
    return bool(flags) and all(flags) and all(behaviour.keeps_growing(kind.columns()[at]) for at in quoted)


def _has_a_measured_field(kind: Kind) -> bool:
    kind.convert()
    numbers = zip(kind.layout.numbers, kind.decimal, strict=True)
    return any(decimal and number.role is Role.VALUE and not number.announced for number, decimal in numbers)


def _as_record(layout: Layout) -> Layout:
    numbers = (
        Number(Role.COUNTER, number.name, number.name) if number.role is Role.OTHER and number.announced else number
        for number in layout.numbers
    )
    return layout._replace(numbers=tuple(number._replace(announced=False) for number in numbers))


def with_roles(numbers: Numbers, dialect: ConsoleDialect, reading: Reading) -> Group:
    group = Group(numbers, np.arange(len(numbers.lines)))
    for index, number in enumerate(group.layout.numbers):
        if number.role is Role.COUNTER:
            group.counters[number.name] = index
        elif number.role is Role.TOTAL:
            group.totals[number.name] = index
    is_sound = _check_counters(group, reading)
    _find_counter(group, dialect)
    times = {plain(name) for name in (*dialect.elapsed, reading.time_key) if name}
    for index, number in enumerate(group.layout.numbers):
        is_time = plain(number.written) in times
        if number.role is not Role.VALUE or (numbers.kind.clock_face[index] and not is_time):
            continue
        if (
            number.name in dialect.pace
            or is_time
            or (not dialect.ignores(number.written or number.name) and _is_field(group, index))
        ):
            group.values[number.name] = index
            if is_placeholder := dialect.placeholders.get(number.name):
                _drop_placeholders(numbers, index, np.vectorize(is_placeholder, [bool])(group.column(index)))
    if EPOCH in group.counters:  # one that was found among the values is none any more
        group.values = {name: index for name, index in group.values.items() if index != group.counters[EPOCH]}
    _name_bare_numbers(group)
    _merge_equal_items(group)
    return group.keeping(is_sound, "numbers in lines with a damaged counter")


def with_counters_shared(groups: list[Group]) -> list[Group]:
    """A rarer form of a record, such as one with a remark, has its counter in the same place but too few to show it."""
    counted = {
        _opening(group, index)
        for group in groups
        if (index := group.counters.get(COUNT)) is not None and group.measures
    }
    for group in (group for group in groups if counted and group.measures and group.counters.keys() <= {BATCH}):
        for index in range(group.values[group.measures[0]]):
            if (
                not group.is_decimal(index)
                and index not in group.counters.values()
                and _opening(group, index) in counted
            ):
                group.counters[COUNT] = index
    return groups


def _opening(group: Group, index: int) -> tuple[int, Number, str]:
    return index, group.number(index), group.measures[0]


def _check_counters(group: Group, reading: Reading) -> Flags:
    """Demotes what only has a counter's name, and returns the lines in which the others are sound.

    `step: 200` may be the length of an episode, and `batch: 0.25` the time that one took.
    """
    is_sound = np.ones(len(group), bool)
    for name, index in list(group.counters.items()):
        column, written = group.column(index), group.number(index).written
        fits = (np.abs(column) < MAX_STEP) & ((column == np.floor(column)) | (name == EPOCH and bool(written)))
        if name == plain(reading.step_key or ""):
            continue
        if fits.mean() >= 0.9 and not _is_erratic(group, name):
            is_sound &= fits
            continue
        del group.counters[name]
        for at in (index, group.totals.pop(name, index)):
            group.numbers.used[at][:] = False
        if written and name != EPOCH:
            group.values[written] = index
    return is_sound


def _is_erratic(group: Group, name: str) -> bool:
    """Whether it goes up and down beside a counter that rises with each line."""
    if name == EPOCH or name in group.totals:
        return False
    others = (group.counter(other) for other in group.counters if other != name)
    return not behaviour.keeps_growing(group.counter(name)) and any((np.diff(other) > 0).all() for other in others)


def _find_counter(group: Group, dialect: ConsoleDialect) -> None:
    """Where the named counters do not tell one line from the next, a column that rises in steps does."""
    moves = not all(is_constant(group.counter(name)) for name in group.counters.keys() - {EPOCH})
    if (
        len(group) < (_MANY_TURNS if group.has_count else ENOUGH_ROWS)
        or moves
        or group.layout.own
        or not _varying_fractions(group)
    ):
        return
    if EPOCH in group.counters and 2 * np.count_nonzero(np.diff(group.counter(EPOCH))) >= len(group):
        return
    free = [
        index
        for index, number in enumerate(group.layout.numbers)
        if number.role is not Role.COUNTER
        and not is_constant(group.column(index))
        and not (group.is_decimal(index) or is_measure(number.name) or dialect.ignores(number.written))
    ]
    if not group.counters and len(free) > 1 and _counts_passes(group.column(free[0]), group.column(free[1])):
        outer, inner = free[:2]
        # Where the batches start again, `with_epochs_named` names the epoch, in other kinds of line too.
        group.counters |= {COUNT if (np.diff(group.column(inner)) < 0).any() else EPOCH: outer, BATCH: inner}
        group.use(outer)
        return
    for index in free:
        if _counts(group.column(index), group.number(index).role):
            group.counters[COUNT] = index
            return


def _counts_passes(outer: Floats, inner: Floats) -> bool:
    """Whether one number counts up in ones, and wherever it stands still the next one counts on by a fixed step."""
    moves, steps = np.diff(outer), np.diff(inner)
    within = steps[moves == 0]
    if not (keeps_growing(outer) and np.count_nonzero(moves == 1) >= ENOUGH_ROWS and len(within)):
        return False
    return bool(within[0] > 0 and is_constant(within) and np.mean(steps == within[0]) > 0.5)


def _counts(column: Floats, role: Role) -> bool:
    """A number that opens a line like a rank is a step if its values do not come back. A layer's come all the time."""
    values = np.unique(column)
    if len(values) < _FEW_VALUES and len(column) > _MANY_TURNS * len(values):
        return False
    return behaviour.rises_in_steps(column) and (role is not Role.RANK or 2 * len(values) > len(column))


def _is_field(group: Group, index: int) -> bool:
    """Whether `name 0.5`, with no sign between them, is a field and not part of a sentence."""
    number = group.number(index)
    words = words_in(number.written)
    if number.signed or group.layout.own:
        return True
    if is_measure(number.written) or is_gauge(" ".join(words[-1:])):
        return group.is_decimal(index) or (GRAMMAR.isdisjoint(words) and not group.layout.prose)
    if group.layout.prose:
        return False
    if group.counters:
        return group.is_decimal(index) or not is_constant(group.column(index))
    return group.is_decimal(index) and (phase_in(words) is not None or not is_constant(group.column(index)))


def _drop_placeholders(numbers: Numbers, index: int, found: Flags) -> None:
    if found.any():
        numbers.columns[index] = np.where(found, ABSENT, numbers.columns[index])
        numbers.reason = "placeholders"


def _varying_fractions(group: Group) -> list[int]:
    return [at for at in range(len(group.layout.numbers)) if group.is_decimal(at) and not is_constant(group.column(at))]


def _name_bare_numbers(group: Group) -> None:
    if (
        len(group) >= ENOUGH_ROWS
        and not group.values
        and not re.search(r"[^\W\de]", _NO_NAME.sub("", group.numbers.kind.example))
    ):
        group.values = {
            UNNAMED + (f"_{place + 1}" if place else ""): at for place, at in enumerate(_varying_fractions(group))
        }


def _merge_equal_items(group: Group) -> None:
    """`lr=[0.01, 0.01]` is one curve, `images: (32, 224, 3)` a shape, and `accuracy: 93/100` out of a total."""
    for name in [name.removesuffix("/0") for name in group.values if name.endswith("/0")]:
        items = [item for item in group.values if item.rpartition("/")[0] == name and item.rpartition("/")[2].isdigit()]
        first = group.column(group.values[items[0]])
        if not is_core_measure(name) and not any(group.is_decimal(group.values[item]) for item in items):
            group.values = {key: index for key, index in group.values.items() if key not in items}
        elif (
            len(items) == 2 and not group.is_decimal(last := group.values[items[1]]) and is_constant(group.column(last))
        ):
            group.values[name] = group.values.pop(items[0])
            del group.values[items[1]]
        elif not is_measure(name) and all(np.array_equal(first, group.column(group.values[item])) for item in items):
            group.values[name] = group.values.pop(items[0])
            for item in items[1:]:
                group.use(group.values.pop(item))
