"""Spreadsheets: each sheet is read as the CSV that it would be saved as. No formula is worked out."""

import io
from pathlib import PurePosixPath
from typing import Any

from python_calamine import CalamineWorkbook

from trainlog_export.errors import NoMetricsError
from trainlog_export.files import File
from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..detection import runs_in_text
from ..file_names import names_metric
from ..groups import of_parts
from ..patterns import regex
from ..table.shapes import as_csv
from .containers import opened_zip, whole

MAX_CELLS = 20_000_000
_LAST_CELL = regex(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def read_sheets(file: File, reading: Reading) -> list[Run]:
    found: dict[str, list[Run]] = {}
    refused: dict[str, NoMetricsError] = {}
    stem = PurePosixPath(file.name).stem
    for sheet, text in _sheets(whole(file)).items():
        try:
            called = sheet.replace("/", "_") if names_metric(sheet) else stem
            found[sheet] = runs_in_text(text, f"{called}.csv", reading)
        except NoMetricsError as error:
            refused[sheet] = error
    runs = [run for own in found.values() for run in own]
    if not runs:
        raise next(iter(refused.values()), NoMetricsError("no sheet with a metric in it"))
    runs[0].left_behind += [f"sheet {sheet!r} (not a log)" for sheet in refused]
    return of_parts(list(found.items()), stem)


def _sheets(content: bytes) -> dict[str, str]:
    """Those that are not empty, as CSV."""
    try:
        if content.startswith(b"PK"):
            _check_size(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}
    except KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # a panic in the library's Rust code is no Exception
        raise NoMetricsError(f"cannot be read as a spreadsheet ({error}). Save it again, or as CSV.") from error
    return {name: as_csv(map(_as_typed, row) for row in rows) for name, rows in sheets.items() if rows}


def _check_size(content: bytes) -> None:
    """The library makes room for every cell up to the last, filled or not."""
    with opened_zip(content) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and (last := _LAST_CELL.search(archive.open(name).read(4096))):
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last[1])))
                if columns * int(last[2]) > MAX_CELLS:
                    raise ValueError(f"a sheet spans over {MAX_CELLS:,} cells")


def _as_typed(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
