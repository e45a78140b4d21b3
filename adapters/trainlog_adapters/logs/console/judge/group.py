"""Lines of one kind as columns, with a record of which numbers have found a use."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainlog_export.model import Floats, Ints

from ...words import is_measure, phase_in, words_in
from ..scan.kind import Kind
from ..scan.layout import EPOCH, Layout, Number, Role


class Numbers:
    """All the numbers of one kind of line, in the order of the log."""

    def __init__(self, kind: Kind, layout: Layout) -> None:
        lines = np.array(kind.lines)
        order = np.argsort(lines) if (lines[1:] < lines[:-1]).any() else slice(None)
        self.kind, self.layout = kind, layout
        self.lines: Ints = lines[order]
        self.stamps: Floats = np.array(kind.times)[order]
        self.columns: list[Floats] = [column[order] for column in kind.columns()]
        for index, number in enumerate(layout.numbers):
            if number.role is Role.COUNTER and number.factor != 1:
                self.columns[index] = np.round(self.columns[index] * number.factor)
        self.used = [np.full(len(lines), number.role not in (Role.VALUE, Role.OTHER)) for number in layout.numbers]
        """Whether each has become a point, a counter or a param."""
        self.reason = ""
        """Why some have not, if there is more to say than that they were not understood."""


@dataclass(eq=False)
class Group:
    """Some lines of one kind. Each role maps names to columns."""

    numbers: Numbers
    rows: Ints
    values: dict[str, int] = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)
    writer: str = ""
    """What tells these lines from those of another process, if they take turns."""
    steps: Floats | None = None

    def __post_init__(self) -> None:
        self.lines: Ints = self.numbers.lines[self.rows]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def layout(self) -> Layout:
        return self.numbers.layout

    @property
    def measures(self) -> list[str]:
        return [name for name, index in self.values.items() if is_measure(name) and not self.number(index).announced]

    @property
    def validates(self) -> bool:
        names = self.measures or self.values
        return (
            all(phase_in(words_in(name)) for name in names)
            if names and not self.layout.phase
            else bool(self.layout.phase)
        )

    @property
    def has_count(self) -> bool:
        """Whether it states a counter other than the epoch."""
        return bool(self.counters.keys() - {EPOCH})

    @property
    def names_a_counter(self) -> bool:
        """Whether it has one by name or form, and not only by how a column behaves."""
        return any(self.number(index).role is Role.COUNTER for index in self.counters.values())

    def number(self, index: int) -> Number:
        return self.layout.numbers[index]

    def column(self, index: int) -> Floats:
        column = self.numbers.columns[index]
        return column if len(column) == len(self.rows) else column[self.rows]

    def counter(self, name: str) -> Floats:
        return self.column(self.counters[name]) if name in self.counters else np.full(len(self), np.nan)

    def total(self, name: str) -> Floats:
        return self.column(self.totals[name]) if name in self.totals else np.full(len(self), np.nan)

    def is_decimal(self, index: int) -> bool:
        return self.numbers.kind.decimal[index]

    def use(self, index: int, where: NDArray[Any] | slice = slice(None)) -> None:
        self.numbers.used[index][self.rows[where]] = True

    def where(self, index: NDArray[Any] | slice, prefix: str = "") -> Group:
        """Some of the lines, with `prefix` in front of their values' names."""
        return replace(
            self,
            rows=self.rows[index],
            values={prefix + name: column for name, column in self.values.items()},
            counters=self.counters.copy(),
            steps=None if self.steps is None else self.steps[index],
        )

    def keeping(self, kept: NDArray[np.bool_], reason: str) -> Group:
        """As `where`, with what to tell the user about the others."""
        if kept.all():
            return self
        self.numbers.reason = reason
        return self.where(kept)


class Track(NamedTuple):
    """A value that holds from each line that states it to the next."""

    lines: Ints
    values: Floats

    @classmethod
    def of(cls, parts: Iterable[tuple[Ints, Floats]]) -> Track:
        found = [(np.zeros(0, np.int64), np.zeros(0)), *parts]
        lines, values = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
        order = np.argsort(lines, kind="stable") if len(found) > 2 else slice(None)
        return cls(lines[order], values[order])

    @classmethod
    def of_counter(cls, name: str, groups: Iterable[Group]) -> Track:
        return cls.of((group.lines, group.counter(name)) for group in groups if name in group.counters)

    def at(self, lines: Ints) -> Floats:
        """What holds at these lines; NaN before the first."""
        values: Floats = np.append(np.nan, self.values)[np.searchsorted(self.lines, lines, "right")]
        return values

    def after(self, lines: Ints) -> Floats:
        """What is stated next; NaN after the last."""
        values: Floats = np.append(self.values, np.nan)[np.searchsorted(self.lines, lines, "right")]
        return values


def lines_of(groups: Iterable[Group]) -> Ints:
    lines = np.sort(np.concatenate([np.zeros(0, np.int64), *(group.lines for group in groups)]))
    return lines[np.diff(lines, prepend=-1) > 0]
