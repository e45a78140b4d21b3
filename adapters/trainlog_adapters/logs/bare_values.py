"""Numbers with no names, in a file that is named after their metric: `val_loss.txt`, `rewards.npy`."""

from collections import Counter
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from trainlog_export.errors import NoMetricsError
from trainlog_export.model import Floats, Run
from trainlog_export.source import Reading

from .assemble.behaviour import are_whole, is_a_curve
from .assemble.log import Log
from .dialect import STEP
from .dialects.frameworks import TABLE
from .file_names import metric_file, names_a_log, names_metric
from .grids import grid_of
from .likeness import may_be_metrics
from .parser import WholeText
from .patterns import regex
from .scalars import NUMBER
from .table.layout import find_layout

_BETWEEN = r"[\s,;%\[\]()\"\0]"
_ONLY_NUMBERS = regex(rf"(?:{_BETWEEN}++|{NUMBER}(?={_BETWEEN}))*+")
WRAPPER = regex(r"(?:np\.float\d\d|tensor|array)(?=\()|, (?:device|grad_fn|dtype)=[^,)]++")
_HEADER = regex(r"\A[\s#\",;]*+([^\W\d](?: ?[\w/.-])*+) ?\"?[\r\n]")
_FIRST_TWO_ROWS = regex(r"(?<![^\r\n])([\",]*+\d[^\r\n]*+)[\s,]++([^\r\n]++)")
_NOTE = regex(r'[,;\t]"?[^\W\d]')
_ROW_END = regex(r"[\])]\s*+,\s*+[\[(]")
_NUMBER = regex(NUMBER)
_LIST = regex(r"\s*+\[(?![^\n]*\][ \r]*\n\s*\[)")
"""One list over any number of lines, as opposed to a list on each."""
_TENSORBOARD_ROWS = regex(r"\s*+\[\s*+\[\s*+\d{9}")
_SAMPLE = 8192


def runs_of_values(values: list[Any] | Floats, file_name: str, reading: Reading) -> list[Run]:
    """`values` are numbers, or rows of numbers."""
    named = metric_file(file_name)
    name = named.metric if named else PurePosixPath(file_name).stem
    grid = grid_of(name, values)
    if not grid:
        raise NoMetricsError("rows of values that make no curves. Save them as CSV, with a header.")
    longest = max(grid.curves.values(), key=len)
    if len(longest) < 2:
        raise NoMetricsError("a single number")
    if len(grid.curves) == 1 and len(longest) > 2 and are_whole(longest) and _is_even(longest):
        raise NoMetricsError("a counter with no values beside it")
    # A score or an error may be each sample's, and a log may be of anything.
    is_sure = reading.format or (named and may_be_metrics([name, name.removesuffix("s")]))
    if not is_sure and not (names_a_log(file_name) and any(map(is_a_curve, grid.curves.values()))):
        raise NoMetricsError(
            f"numbers with no name. If they are a metric, name the file after it (loss), or give --from {TABLE.name}."
        )
    log = Log(TABLE, reading)
    fields = grid.curves | ({} if grid.steps is None else {STEP: grid.steps})
    log.add_many(len(longest), fields, {name: np.arange(len(curve)) for name, curve in fields.items()})
    if grid.warning or not (named or reading.format):
        log.warnings.append(grid.warning or f"the numbers have no name, so they are called {name} after the file")
    return log.runs()


def _read(text: str, file_name: str, reading: Reading) -> list[Run]:
    rows, others = _rows(text)
    if "." not in text and "," in text and rows.shape[1] == 2 and not _is_even(rows[:, 0]):
        raise NoMetricsError("the commas could mark decimals or part columns. Put a header above the numbers.")
    runs = runs_of_values(rows, file_name, reading)
    if runs and others:
        runs[0].left_behind.append(f"what is not numbers like the rest ({len(others):,}), such as {others[0][:80]!r}")
    return runs


def bare_values_parser(head: str, file_name: str, reading: Reading) -> WholeText | None:
    """A parser if the text is numbers, and the file's name, or a word above them, says of what."""
    header = _HEADER.match(head)
    if header and not metric_file(file_name) and metric_file(called := f"{header[1]}.txt".replace("/", "_")):
        file_name = called
    if not (names_a_log(file_name) or reading.format == TABLE.name) or _TENSORBOARD_ROWS.match(head):
        return None
    sample = head if len(head) <= _SAMPLE else head[: head.rfind("\n", 0, _SAMPLE) + 1 or _SAMPLE]
    rows, others = _rows(sample.rstrip("eE+-"))
    if len(rows) < max(2 * len(others), 1):
        return None
    if (others or "(" in sample) and not (metric_file(file_name) or reading.format):  # its words may name them
        return None
    if any(map(names_metric, others)) or (rows.shape[1] > 1 and find_layout(head)):  # they have names after all
        return None
    return WholeText(lambda text: _read(text, file_name, reading))


def _rows(text: str) -> tuple[Floats, list[str]]:
    """The rows of numbers that have the usual length, and the other lines."""
    text = _without_numbered_header(_HEADER.sub("", text, 1))
    text = WRAPPER.sub("", text) if "(" in text else text
    if _LIST.match(text):
        text = _ROW_END.sub("\n", text.replace("\n", " ").replace("\r", " "))
    with suppress(ValueError):  # the usual case, a number on each line
        if "_" not in text:
            return np.fromiter(map(float, text.splitlines()), np.float64).reshape(-1, 1), []
    lines = [line for line in text.splitlines() if line.strip(' \t,;"\0')]
    rows = [_NUMBER.findall(line) if _ONLY_NUMBERS.fullmatch(line + " ") else [] for line in lines]
    usual = max(Counter(map(len, filter(None, rows))).most_common(1), default=(1, 0))[0]
    others = [line for line, row in zip(lines, rows, strict=True) if len(row) != usual]
    if len(others) < len(rows) / 10:  # someone has typed a note into the next cell
        rows = [row or _before_a_note(line) for line, row in zip(lines, rows, strict=True)]
    return np.array([row for row in rows if len(row) == usual], np.float64).reshape(-1, usual), others


def _before_a_note(line: str) -> list[str]:
    numbers = _NOTE.split(line, maxsplit=1)[0]
    return _NUMBER.findall(numbers) if _ONLY_NUMBERS.fullmatch(numbers + " ") else []


def _without_numbered_header(text: str) -> str:
    """pandas numbers the columns that have no names. A value of zero above a fraction would be written `0.0`."""
    first = _FIRST_TWO_ROWS.search(text, 0, _SAMPLE)
    if first and (numbers := _NUMBER.findall(first[1])) == list(map(str, range(len(numbers)))) and "." in first[2]:
        return text[: first.start()] + text[first.start(2) :]
    return text


@np.errstate(all="ignore")
def _is_even(values: Floats) -> bool:
    return bool(len(np.unique(np.diff(values))) == 1 and values[0] < values[1])
