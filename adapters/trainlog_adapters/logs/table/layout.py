"""Finds a table in the start of a text: its separator, its header and its way of writing decimals."""

import csv
import io
import re
from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest

import numpy as np

from trainlog_export.errors import SourceError

from ..assemble.behaviour import rises_in_steps
from ..assemble.cells import ABSENT, parse_count
from ..dialect import Dialect, playing
from ..patterns import regex

_TITLE_LINES = 30
_TITLE_CELLS = 4
_ROWS_CHECKED = 5
_RULE = ',;|" \t\r\n-+=:'
"""A line of only these is blank, or is drawn between rows."""
_INDEX = regex(r"(unnamed: [\d.]+)?", re.IGNORECASE)
_DECIMAL_COMMA = regex(r"[-+]?(?:\d{1,3}(?:[. \u00a0\u202f']\d{3})++|\d*+)(?:,\d++)?(?:[eE][-+]?\d++)? ?%?")
_EITHER_WAY = regex(r"[-+]?[1-9]\d{0,2}[.,]\d{3}%?")
_DECIMAL_POINT = regex(r"[-+]?(?:\d*+\.\d++(?:[eE][-+]?\d++)?|[1-9]\d{0,2}(?:,\d{3})++(?:\.\d++)?) ?%?")


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    body_at: int
    """Where the text after the header starts."""
    blocks: dict[str, tuple[int, str, str]]
    """Where tables stand side by side: for each column its table's number and title, and its name in that table."""

    def rows(self, text: str) -> list[list[str]]:
        """The rows that are not blank."""
        return _rows(text, self.separator)


def find_layout(head: str) -> Layout | None:
    """The header is the first line of names that has rows of as many cells, with numbers, under it."""
    lines = list(islice(_lines(head), _TITLE_LINES + _ROWS_CHECKED))
    for place, (line, line_end) in enumerate(lines[:_TITLE_LINES]):
        for separator in (*sorted(",;\t|", key=line.count, reverse=True), " "):
            end = line_end
            header = next(iter(_rows(line.lstrip("# "), separator)), [])
            if not is_header(header):
                continue
            below = _rows("".join(text for text, _ in lines[place + 1 : place + 1 + _ROWS_CHECKED]), separator)
            # A row of units may stand between the names and the numbers.
            if below and not any(map(_is_number, below[0])) and _has_counter(header) and not _has_counter(below[0]):
                below, end = below[1:], lines[place + 1][1]
            if (line[0] == " " if separator == " " else not place) and _have_a_cell_more(below, header):
                # R and pandas' printing put no name above the index. Else a script has come to log one value more.
                is_index = all(row[0].isdigit() for row in below) and not _has_counter(header[:1])
                header = ["", *header] if is_index else [*header, ""] if separator != " " else header
            if _are_rows_of(header, below, strictly=separator == " " or place > 0):
                above = next(iter(_rows(lines[place - 1][0], separator)), []) if place else []
                blocks = _blocks(header, above, below)
                return Layout(separator, names_of(header if blocks else _with_groups(header, above)), end, blocks)
    return None


def is_header(row: list[str]) -> bool:
    named = [cell for cell in row if cell.strip()]
    return (
        len(named) > 1
        and (2 * len(named) > len(row) - 2 or len(named) > _TITLE_CELLS)
        and 4 * sum(map(_is_number, named)) <= len(named) - 1
    )


def names_of(header: list[str]) -> list[str]:
    """Distinct names. A column with none, such as pandas's index, has ""."""
    names: dict[str, None] = {}
    spelled = []
    for place, cell in enumerate(header):
        name = " ".join(cell.replace("\0", "").split())
        name = "" if _INDEX.fullmatch(name) else f"{name}_{place + 1}" if name in names else name
        names[name] = None
        spelled.append(name)
    return spelled


def has_decimal_commas(rows: list[list[str]], separator: str, counters: list[int]) -> bool:
    """Whether 1,234 is a little over one. `counters` are the columns that hold whole numbers."""
    doubtful, points = None, False
    for row in rows:
        for place, cell in enumerate(row):
            cell = cell.strip()
            if _EITHER_WAY.fullmatch(cell):
                points |= "." in cell
                doubtful = doubtful or (cell if "," in cell and place not in counters else None)
            elif "." in cell or "," in cell:
                comma, point = _DECIMAL_COMMA.fullmatch(cell), _DECIMAL_POINT.fullmatch(cell)
                if bool(comma) != bool(point):
                    return bool(comma)
    if doubtful and separator != ";":
        raise SourceError(
            f"the comma in {doubtful} could mark decimals or thousands. "
            "Save the table with decimal points, or with semicolons between the cells."
        )
    return bool(doubtful) or (separator == ";" and not points)


def with_decimal_point(cell: str) -> str:
    if _DECIMAL_COMMA.fullmatch(cell.strip()) and not cell.lstrip("+- ").startswith("0."):
        return cell.replace(".", "").replace(",", ".")
    return cell


def _lines(text: str) -> Iterator[tuple[str, int]]:
    """Lines that are not blank, each with its end. A line break between quotes ends none."""
    for line in re.finditer(r'(?:"[^"]{0,1000}+"|[^\r\n])++[\r\n]*+', text):
        if line[0].strip(_RULE):
            yield line[0], line.end()


def _rows(text: str, separator: str) -> list[list[str]]:
    if separator == " ":
        return list(filter(None, map(str.split, text.splitlines())))
    if separator == "|":
        text = "".join(line for line, _ in _lines(text))
    try:
        rows = list(csv.reader(io.StringIO(text, ""), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        # A stray quote must not swallow the lines after it.
        rows = [_row(line, separator) for line in text.splitlines()]
    return list(filter(any, rows))


def _row(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return line.split(separator)


def _have_a_cell_more(rows: list[list[str]], header: list[str]) -> bool:
    return bool(rows) and all(len(row) == len(header) + 1 and _is_number(row[-1]) for row in rows)


def _with_groups(header: list[str], above: list[str]) -> list[str]:
    """Where names come twice, the row above tells them apart: `train` and `val`, each over `loss` and `acc`."""
    named = [cell for cell in header if cell]
    if len(set(named)) == len(named) or len(set(filter(None, above))) < 2 or len(above) > len(header):
        return header
    group, names = "", []
    for over, cell in zip_longest(above, header, fillvalue=""):
        group = over or group
        names.append(f"{group}/{cell}" if group and cell else cell)
    return [cell if _has_counter([cell]) else name for cell, name in zip(header, names, strict=True)]


def _blocks(header: list[str], above: list[str], rows: list[list[str]]) -> dict[str, tuple[int, str, str]]:
    """A table begins with the same counter as the first, or after an empty column with one of its own."""
    first = next(filter(None, header))
    starts = [place for place, cell in enumerate(header) if cell == first]
    if not _has_counter([first]):
        return {}
    for place in range(starts[0] + 2, len(header) - 1):
        if header[place] and header[place + 1] and not header[place - 1] and place not in starts:
            counts = [int(row[place]) for row in rows if row[place:] and re.fullmatch("[0-9]{1,15}", row[place])]
            if _has_counter([header[place]]) or rises_in_steps(np.array(counts, np.float64)):
                insort(starts, place)
    if len(starts) < 2:
        return {}
    blocks: dict[str, tuple[int, str, str]] = {}
    names = names_of(header)
    for start, end in pairwise([*starts, len(header)]):
        title = next(filter(None, above[start:end]), "").strip() if len(set(filter(None, above))) > 1 else ""
        own = zip(names[start:end], names_of(header[start:end]), strict=True)
        blocks |= {name: (start, title, called) for name, called in own}
    return blocks


def _has_counter(row: list[str]) -> bool:
    return bool(playing((*Dialect.step, *Dialect.epoch), row))


def _is_number(cell: str) -> bool:
    return not cell.lstrip()[:1].isalpha() and parse_count(cell.replace(",", "").replace(".", "")) is not None


def _are_rows_of(header: list[str], rows: list[list[str]], strictly: bool) -> bool:
    """A title has few cells, or the real header under it. Rows may lack their empty cells at the end."""
    if not rows or (is_header(rows[0]) and rows[0] != header and not any(map(_is_number, rows[0]))):
        return False
    fitting = 0
    for row in rows:
        cells = [cell for cell in row if cell.strip().lower() not in ABSENT]
        numbers = sum(map(_is_number, cells))
        if strictly:
            fitting += len(row) == len(header) and 2 * numbers >= len(cells) > 0
        else:
            fitting += len(row) > 1 and not any(row[len(header) :]) and numbers > 0
    return 2 * fitting >= len(rows)
