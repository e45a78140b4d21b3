"""Gathers values into metrics. Kinds of line that use one name share a curve, unless they tell of different things."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from trainlog_export.model import Floats, Ints

from ...assemble.behaviour import changes, is_constant, occurrence
from ...assemble.columns import Flags
from ...words import is_measure, phase_in, words_in
from ..scan.layout import BATCH, EPOCH
from .group import Group, Track
from .records import REPEATS


class Part(NamedTuple):
    """The share of one group in a metric."""

    group: Group
    column: int
    position: Floats

    @property
    def writer(self) -> str:
        return self.group.writer or self.group.layout.writer

    @property
    def label(self) -> str:
        return self.group.layout.label


def metrics_of(records: list[Group], position: Track, has_epochs: bool) -> dict[str, list[Part]]:
    """`position` is where in the training each line is, by its step or its epoch."""
    by_name: dict[str, list[Part]] = defaultdict(list)
    for group in sorted(records, key=lambda group: group.lines[0]):
        places = position.at(group.lines)
        for name, index in group.values.items():
            by_name[name].append(Part(group, index, places))
    _restore_sections(by_name, min(records, key=lambda group: group.lines[0]))
    metrics: dict[str, list[Part]] = defaultdict(list)
    for name, (first, *others) in by_name.items():
        names = [_name_beside(first, part, name, has_epochs) for part in others]
        labelled = first.label and any(
            new == _labelled(name, part.label) for part, new in zip(others, names, strict=True)
        )
        own_name = _labelled(name, first.label) if labelled else name
        metrics[own_name].append(first)
        for part, new in zip(others, names, strict=True):
            if new is None:
                part.group.numbers.reason = REPEATS
            else:
                metrics[own_name if new == name else new].append(part)
    return metrics


def _restore_sections(by_name: dict[str, list[Part]], first: Group) -> None:
    """The tail of a log may begin inside a box, below the `rollout/` that its first names lack."""
    if not first.layout.own or len(first) > 1 or not any("/" in name for name in first.values):
        return
    for name in (name for name in first.values if "/" not in name and len(by_name[name]) == 1):
        if len(whole := [other for other in by_name if other.partition("/")[2] == name]) == 1:
            by_name[whole[0]][:0] = by_name.pop(name)


def _name_beside(first: Part, part: Part, name: str, has_epochs: bool) -> str | None:
    """The name for a later kind of line; None if it only repeats the first."""
    if part.group.layout.own and first.group.layout.own:
        return name
    level = "" if part.group.has_count == first.group.has_count else "_step" if part.group.has_count else "_epoch"
    if has_epochs and level and is_measure(name):
        return name + level
    above = np.maximum(np.searchsorted(first.group.lines, part.group.lines) - 1, 0)
    beside = np.where(first.position[above] == part.position, above, np.minimum(above + 1, len(first.group) - 1))
    shared = first.position[beside] == part.position
    is_one_bar = part.group.layout.bar and first.group.layout.bar and part.label == first.label
    collides = shared.mean() > 0.5 and not is_one_bar
    if collides and _is_a_copy(part, first, shared, beside):
        return None
    if part.writer != first.writer and np.isin(part.position, first.position).mean() > 0.5:
        return f"{part.writer or 2}/{name}"
    return _name_apart(first, part, name, level if has_epochs else "") if collides else name


def _name_apart(first: Part, part: Part, name: str, level: str) -> str:
    if part.label and part.label != first.label:
        return _labelled(name, part.label)
    if len(part.group) == 1 and not part.group.counters and part.group.lines[0] > first.group.lines[-1]:
        return f"final/{name}"
    return name if occurrence(first.position).mean() > 0.3 else name + (level or "_2")


def _is_a_copy(part: Part, first: Part, shared: Flags, beside: Ints) -> bool:
    """Whether it has the values of the first's lines beside it, perhaps rounded. Two classes may both be at 0."""
    ours, theirs = part.group.column(part.column)[shared], first.group.column(first.column)[beside[shared]]
    if part.label and part.label != first.label and (first.label or is_constant(ours)):
        return False
    pairs = ((np.round(a, digits), b) for digits in range(2, 7) for a, b in ((ours, theirs), (theirs, ours)))
    return np.array_equal(ours, theirs, equal_nan=True) or any(np.array_equal(*pair) for pair in pairs)


def _labelled(name: str, label: str) -> str:
    """The label goes after the phase: `dev/CITY/precision`."""
    phase, _, rest = name.partition("/")
    return f"{phase}/{label}/{rest}" if rest and phase_in(words_in(phase)) else f"{label}/{name}"


def is_news(parts: list[Part], values: Floats, order: np.ndarray) -> np.ndarray:
    """A bar shows its values each time that it is drawn, and those of the last epoch throughout the next."""
    news = []
    for group, column, _ in parts:
        is_current = not any(word in group.number(column).written.lower() for word in ("epoch", "val", "test"))
        steps = [index for name, index in group.counters.items() if name not in (BATCH, EPOCH)]
        moved = np.logical_or.reduce([changes(group.column(index)) for index in (*group.values.values(), *steps)])
        moved |= changes(group.counter(EPOCH)) & (group.counter(BATCH) == group.total(BATCH))
        moved[0] = False
        news.append(moved & is_current if group.layout.bar else np.ones(len(group), bool))
    return np.asarray(np.concatenate(news)[order] | changes(values))
