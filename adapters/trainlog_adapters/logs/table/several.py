"""Tables whose columns belong to several runs: blocks side by side, and the CSV that W&B offers for a chart."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..assemble.cells import Cells, Field
from ..assemble.log import Log
from ..dialect import Dialect, playing
from ..groups import of_parts
from ..patterns import regex
from .layout import Layout
from .reader import Table

_BAND = regex(r"__(MIN|MAX)$", re.IGNORECASE)


class SideBySide(Table):
    """Each block of columns has a counter of its own."""

    def __init__(self, layout: Layout, decimal_commas: bool, dialect: Dialect, reading: Reading) -> None:
        super().__init__(layout, decimal_commas, dialect, reading)
        self._parts: dict[tuple[int, str], Cells] = {}

    def add(self, count: int, fields: list[Field]) -> None:
        by_part: dict[tuple[int, str], list[Field]] = defaultdict(list)
        for part, field in self._sorted(fields):
            by_part[part].append(field)
        for part, own in by_part.items():
            if part not in self._parts:
                self._parts[part] = Cells(Log(self.log.dialect, self.log.reading), (), all_text=True)
            self._parts[part].add(count, own)

    def runs(self) -> list[Run]:
        runs = self._named([(title, cells.runs()) for (_, title), cells in self._parts.items()])
        if runs:
            runs[0].skipped += self.log.skipped
            runs[0].warnings += self.log.warnings
        return runs

    def _sorted(self, fields: list[Field]) -> Iterable[tuple[tuple[int, str], Field]]:
        for field in fields:
            number, title, name = self._layout.blocks.get(field.name, (0, "", field.name))
            yield (number, title), field._replace(name=name)

    def _named(self, parts: list[tuple[str, list[Run]]]) -> list[Run]:
        runs = of_parts(parts)
        if len(runs) > 1 and not any(title for title, _ in parts):
            runs[0].warnings.append("tables stand side by side, each with a counter of its own, and are kept apart")
        return runs


class WandbChart(SideBySide):
    """The first column is the x axis, and each other is `RUN - METRIC`."""

    def __init__(self, layout: Layout, decimal_commas: bool, dialect: Dialect, reading: Reading) -> None:
        axis = layout.header[0]
        if axis.lower().startswith("relative time"):
            dialect = replace(dialect, elapsed=(axis,))
        elif not playing((*dialect.epoch, *dialect.clock, *dialect.elapsed), [axis]):
            dialect = replace(dialect, step=(axis,), step_key=dialect.step_key if axis == "Step" else axis)
        super().__init__(layout, decimal_commas, dialect, reading)

    def _sorted(self, fields: list[Field]) -> Iterable[tuple[tuple[int, str], Field]]:
        named = [(field.name.rpartition(" - "), field) for field in fields[1:] if not _BAND.search(field.name)]
        yield from (((0, run), field._replace(name=metric)) for (run, _, metric), field in named)
        yield from (((0, run), fields[0]) for run in dict.fromkeys(run for (run, _, _), _ in named))

    def _named(self, parts: list[tuple[str, list[Run]]]) -> list[Run]:
        return [replace(run, name=name) for name, runs in parts for run in runs]
