"""Chooses the reader for a table, be it text or rows of cells from a spreadsheet or a web page."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from trainlog_export.errors import NoMetricsError
from trainlog_export.files import HEAD_BYTES
from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..assemble.behaviour import ENOUGH_ROWS
from ..dialects.frameworks import MONITOR, TABLE, WANDB_CSV
from ..likeness import SAMPLE_RECORDS, dialect_of, is_allowed
from ..patterns import regex
from .layout import find_layout, has_decimal_commas
from .monitor import Monitor
from .reader import Table, counter_columns, fields_of
from .several import SideBySide, WandbChart

_COLOURED_NUMBER = regex(r"\x1b\[[\d;]++m\d")
"""A table with one was drawn on a console."""
_RECORD = regex(r"(?i)(?:loss|acc|accuracy|reward)[:= ]++\d++\.\d.*+")
"""Below several lines with one, a table only sums up what a training printed."""


def table_parser(head: str, file_name: str, reading: Reading) -> Table | None:
    """None if the text is not a table. Raises `NoMetricsError` for a table that is not a log."""
    layout = is_allowed("table", reading) and not _COLOURED_NUMBER.search(head) and find_layout(head)
    if not layout or len(_RECORD.findall(head, 0, layout.body_at)) >= ENOUGH_ROWS:
        return None
    rows = layout.rows(head[layout.body_at :])
    sample = rows[:SAMPLE_RECORDS]
    dialect = dialect_of("table", fields_of(layout.header, sample), len(sample), file_name, reading)
    decimal_commas = has_decimal_commas(rows, layout.separator, counter_columns(layout.header, TABLE, reading))
    if dialect is MONITOR:
        return Monitor(layout, decimal_commas, head, reading)
    reader = WandbChart if dialect is WANDB_CSV else SideBySide if layout.blocks else Table
    return reader(layout, decimal_commas, dialect, reading)


def is_all_table(head: str) -> bool:
    """Whether the text is one table from its first line on, and so nothing that a training printed."""
    layout = find_layout(head)
    if not layout or layout.separator not in ",;\t" or len(head[: layout.body_at].strip().splitlines()) > 1:
        return False
    rows = layout.rows(head[layout.body_at :])
    return sum(len(row) == len(layout.header) for row in rows) >= 0.9 * len(rows)


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    saved = io.StringIO()
    csv.writer(saved).writerows(rows)
    return saved.getvalue()


def runs_in_rows(rows: Iterable[Iterable[Any]], reading: Reading) -> list[Run]:
    """What the same table gives when it is saved as CSV. Raises `NoMetricsError` if it is not a log."""
    text = as_csv(rows)
    parser = table_parser(text[: text.find("\n", 4 * HEAD_BYTES) + 1 or None], "", reading)
    if not parser:
        raise NoMetricsError("no table with a header and numbers under it")
    parser.feed(text)
    parser.finish()
    return parser.runs()
