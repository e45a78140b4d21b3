"""Numbers with no names, in a file that is named after their metric: `val_loss.txt`, `rewards.npy`."""

from __future__ import annotations

import re
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from trainlog_export.errors import NoMetricsError, SourceError
from trainlog_export.model import Run
from trainlog_export.source import Reading

from .dialect import STEP
from .dialects.frameworks import TABLE
from .file_names import metric_file
from .log import Log
from .parser import MAX_RECORD, Parser
from .scalars import NUMBER

_BETWEEN = r"[\s,;\[\]()\"\0]"
_ONLY_NUMBERS = re.compile(rf"(?:{_BETWEEN}++|{NUMBER}(?={_BETWEEN}))*+")
_WRAPPER = re.compile(r"(?:np\.float\d\d|tensor|array)(?=\()|, (?:device|grad_fn|dtype)=[^,)]++")
_HEADER = re.compile(r"\A[\s#\"]*+([^\W\d][\w /.-]*+)\"?[\r\n]")
_ROW_END = re.compile(r"[\])]\s*+,\s*+[\[(]")
_NUMBER = re.compile(NUMBER)


def runs_of_values(values: list[Any], file_name: str, reading: Reading) -> list[Run]:
    """`values` are numbers, or rows of one number, or rows of a step and a number."""
    named = metric_file(file_name)
    if not named and not reading.format:
        raise NoMetricsError(
            f"numbers with no name. If they are a metric, name the file after it (loss), or give --from {TABLE.name}."
        )
    name = named.metric if named else PurePosixPath(file_name).stem
    try:
        table = np.array(values, np.float64)
    except (ValueError, TypeError, OverflowError):
        raise NoMetricsError("values that are no row of numbers. Save them as CSV, with a header.") from None
    table = table.reshape(-1, 1) if table.size in table.shape else table
    if len(table) < 2:
        raise NoMetricsError("a single number")
    if table.ndim > 2 or table.shape[1] > 2 or (table.shape[1] == 2 and not _counts(table[:, 0])):
        raise NoMetricsError("several columns of numbers with no names. Put a header above them.")
    log = Log(TABLE, reading)
    log.add_many(len(table), {name: table[:, -1]} | ({STEP: table[:, 0]} if table.shape[1] == 2 else {}))
    return log.runs()


def _counts(column: Any) -> bool:
    rises = sum(earlier < later for earlier, later in pairwise(column))
    return bool(np.isfinite(column).all() and (column == np.floor(column)).all() and rises >= 0.75 * (len(column) - 1))


class BareValues(Parser):
    def __init__(self, file_name: str, reading: Reading) -> None:
        self._file_name, self._reading = file_name, reading
        self._pieces: list[str] = []
        self._finished = False

    def feed(self, text: str) -> None:
        self._pieces.append(text)
        if sum(map(len, self._pieces)) > MAX_RECORD:
            raise SourceError(f"over {MAX_RECORD // 2**20} MB of numbers with no names. Put a header above them.")

    def finish(self) -> None:
        self._finished = True

    def runs(self) -> list[Run]:
        text = _plain("".join(self._pieces))
        text = text if self._finished else text.rstrip("0123456789.eE+-")
        lines = _ROW_END.sub("\n", text.replace("\n", " ")) if text.lstrip().startswith("[") else text
        rows, others = [], []
        for line in lines.splitlines():
            if not _ONLY_NUMBERS.fullmatch(line + " "):
                others.append(line)
            elif row := list(map(float, _NUMBER.findall(line))):
                rows.append(row)
        runs = runs_of_values(rows, self._file_name, self._reading)
        if runs and others:
            runs[0].left_behind.append(f"{len(others):,} lines with text, such as {others[0][:80]!r}")
        return runs


def bare_values_parser(head: str, file_name: str, reading: Reading) -> BareValues | None:
    """A parser if the text is nothing but numbers, and the file's name, or a line above them, says of what."""
    header = _HEADER.match(head)
    if header and metric_file(f"{header[1]}.txt".replace("/", "_")) and not metric_file(file_name):
        file_name = f"{header[1]}.txt".replace("/", "_")
    if not (metric_file(file_name) or reading.format == TABLE.name):
        return None
    start = _plain(head[:8192])
    start = start[: max(start.rfind("\n"), start.rfind(" "), start.rfind(",")) + 1] if len(head) > 8192 else start
    if not _ONLY_NUMBERS.fullmatch(start + " ") or not _NUMBER.search(start) or _is_other(start, header):
        return None
    return BareValues(file_name, reading)


def _plain(text: str) -> str:
    return _WRAPPER.sub("", _HEADER.sub("", text, 1))


def _is_other(start: str, header: re.Match[str] | None) -> bool:
    """A table with spaces between its cells, TensorBoard's download as JSON, or decimal commas."""
    width = len(_NUMBER.findall(start.strip().partition("\n")[0]))
    decimal_commas = "." not in start and bool(re.match(r"\s*+-?0,\d++\s++-?0,\d", start))
    return bool(header and width > 1) or bool(re.match(r"\s*+\[\s*+\[\s*+\d{9}", start)) or decimal_commas
