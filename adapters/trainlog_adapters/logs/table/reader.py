"""The reader of tables: CSV and TSV, as programs write them and as spreadsheets save them."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from trainlog_export.errors import SourceError
from trainlog_export.model import Run
from trainlog_export.secrets import text_without_secrets
from trainlog_export.source import Reading

from ..assemble.cells import ABSENT, Cells, Field, parse_count
from ..assemble.log import Log
from ..dialect import Dialect, playing
from ..parser import CUT_OFF, MAX_RECORD, Parser
from ..patterns import regex
from .layout import Layout, is_header, names_of, with_decimal_point

_INDEX = regex(r"\s*(?:\d+(?:\.0)?)?\s*")
_CLOSING = regex(r"(?i)(?:\w+ )?(?:total|sum|average|avg|mean|best|max|min|std)\W*$")
_LONGEST_CELL = 4096
"""Of those with line breaks in them."""


def counter_columns(header: list[str], dialect: Dialect, reading: Reading) -> list[int]:
    names = filter(None, (reading.step_key, reading.epoch_key, *dialect.step, *dialect.epoch))
    return [header.index(name) for name in playing(names, header)]


def fields_of(header: list[str], rows: list[list[str]]) -> list[Field]:
    index = np.arange(len(rows))
    return [
        Field(name, index, cells) for name, cells in zip(header, zip_longest(*rows, fillvalue=""), strict=False) if name
    ]


class Table(Parser):
    def __init__(self, layout: Layout, decimal_commas: bool, dialect: Dialect, reading: Reading) -> None:
        self.log = Log(dialect, reading)
        self._layout, self._decimal_commas = layout, decimal_commas
        self._header = layout.header
        self._cells = Cells(self.log, layout.header, all_text=True)
        self._to_skip = layout.body_at
        self._pending: list[str] = []
        self._unnamed: set[int] = set()
        self._last_first = "header"
        """The first cell of the last row."""
        self._examples: dict[str, str] = {}
        """Of each kind of row that is left out."""
        self._width = len(layout.header)
        """How many cells the last row had."""

    def feed(self, text: str) -> None:
        text, self._to_skip = text[self._to_skip :], max(self._to_skip - len(text), 0)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        self._pending.append(text[:end])
        if end:
            lines = "".join(self._pending)
            # A row with an open quote may go on in the next piece.
            quote = lines.rfind('"') if lines.count('"') % 2 else -_LONGEST_CELL
            whole = lines.rfind("\n", 0, quote) + 1 if len(lines) - quote < _LONGEST_CELL else len(lines)
            self._take(self._layout.rows(lines[:whole]))
            self._pending = [lines[whole:]]
        self._pending.append(text[end:])
        if sum(map(len, self._pending)) > MAX_RECORD:
            raise SourceError(f"a row is over {MAX_RECORD // 2**20} MB. Check the file's line ends.")

    def finish(self) -> None:
        text = "".join(self._pending).rstrip("\0")
        self._pending = []
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        self._take(self._layout.rows(text[:end]))
        line = text[end:]
        for row in self._layout.rows(line):
            if len(row) >= self._width and not line.count('"') % 2 and not line.endswith(("e", "e-", "e+", "-")):
                self._take([row])
                if len(row) <= len(self._header) and row[-1] and line.endswith(row[-1]):
                    name = self._header[len(row) - 1]
                    self.log.unfinished = self._cells.keys.get(name, name)
                continue
            self.log.warnings.append(CUT_OFF)
            # Without its step or epoch, a value would be put at the row before.
            if len(row) - 1 > max(self._counters(), default=0):
                self._take([row[:-1]])
            else:
                self.log.skipped["damaged records"] += 1

    def runs(self) -> list[Run]:
        runs = self._cells.runs()
        if runs:
            runs[0].left_behind += [f"column {place} (it has no name)" for place in sorted(self._unnamed)]
            runs[0].left_behind += [f"{kind}, such as {row!r}" for kind, row in self._examples.items()]
        return runs

    def add(self, count: int, fields: list[Field]) -> None:
        self._cells.add(count, fields)

    def _counters(self) -> list[int]:
        return counter_columns(self._header, self.log.dialect, self.log.reading)

    def _take(self, rows: list[list[str]]) -> None:
        for records in self._under_each_header(rows):
            if not records:
                continue
            self._width = min(len(records[-1]), len(self._header))
            fields = fields_of(self._header, records)
            # An index, which pandas writes with no name, has only whole numbers.
            cells = enumerate(zip(self._header, records[-1], strict=False), 1)
            self._unnamed |= {place for place, (name, cell) in cells if not name and not _INDEX.fullmatch(cell)}
            if self._decimal_commas:
                fields = [field._replace(values=list(map(with_decimal_point, field.values))) for field in fields]
            self.add(len(records), fields)

    def _under_each_header(self, rows: list[list[str]]) -> Iterator[list[list[str]]]:
        """The rows that are records. An appended training may bring a header of its own."""
        records: list[list[str]] = []
        width, counters = len(self._header), self._counters()
        for row in rows:
            place = counters[0] if counters else 0
            cell = row[place] if place < len(row) else ""
            # A word stands where the row before has a number or nothing: `Average`, below an index or a clock.
            is_closing = row[0][:1].isalpha() and not self._last_first[:1].isalpha() and _CLOSING.match(row[0])
            if is_closing and (row[0].lower() != "best" or not place or not cell):
                self._leave_out("rows with text for a step", row)
                continue
            self._last_first = row[0]
            if cell[:1].isdigit() and len(row) <= width:
                records.append(row)
            elif self._starts_a_table(row, cell):
                yield records
                records, self._header = [], names_of(row)
                width, counters = len(self._header), self._counters()
            elif any(row[width:]):
                self._leave_out("rows with more cells than the header", row)
            elif counters and _is_text(cell):
                self._leave_out("rows with text for a step", row)
            else:
                records.append(row)
        yield records

    def _leave_out(self, kind: str, row: list[str]) -> None:
        self.log.skipped[kind] += 1
        self._examples.setdefault(kind, text_without_secrets(self._layout.separator.join(row)[:500])[:60])

    def _starts_a_table(self, row: list[str], counter: str) -> bool:
        if not counter[:1].isalpha() or not is_header(row) or any(map(str.isdigit, row)):
            return False
        names = names_of(row)
        return names == self._header or bool(counter_columns(names, self.log.dialect, self.log.reading))


def _is_text(cell: str) -> bool:
    """As the step is in a closing row of totals."""
    return cell.strip().lower() not in ABSENT and parse_count(cell) is None
