"""Tables in Parquet. The footer alone tells most data sets from a log."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from trainlog_export.errors import NoMetricsError
from trainlog_export.files import File
from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..assemble.cells import Cells, Field
from ..assemble.log import Log
from ..likeness import SAMPLE_RECORDS, dialect_of, may_be_metrics

_BYTES_PER_CELL = 200
"""A table that has more, on average, holds text or pictures."""
_BATCH_CELLS = 500_000


def read_parquet(file: File, reading: Reading) -> list[Run]:
    try:
        if file.compression:
            with file.local() as path:
                return _read(ParquetFile(path), file.name, reading)
        with file.open() as stream:
            return _read(ParquetFile(stream, buffer_size=2**20), file.name, reading)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise NoMetricsError(f"cannot be read as Parquet ({error}). Look for a whole copy.") from error


def _read(table: Any, file_name: str, reading: Reading) -> list[Run]:
    if not (reading.format or reading.step_key or reading.epoch_key) and _is_data(table.metadata):
        raise NoMetricsError("a table that looks like a dataset. If it is a log, name its step with --step-key.")
    first = next(table.iter_batches(SAMPLE_RECORDS, use_threads=False), None)
    if first is None:
        raise NoMetricsError("a table with no rows")
    sample = list(_fields(first))
    log = Log(dialect_of("table", sample, first.num_rows, file_name, reading), reading)
    cells = Cells(log, [field.name for field in sample])
    for batch in table.iter_batches(max(_BATCH_CELLS // max(len(sample), 1), 1), use_threads=False):
        cells.add(batch.num_rows, _fields(batch))
    if runs := cells.runs():
        return runs
    raise NoMetricsError("a table with no metric in it")


def _is_data(footer: Any) -> bool:
    size = sum(footer.row_group(index).total_byte_size for index in range(footer.num_row_groups))
    # A column's own bookkeeping weighs as much as a few rows.
    too_heavy = size > _BYTES_PER_CELL * footer.num_columns * (footer.num_rows + 10 * footer.num_row_groups)
    return too_heavy or not may_be_metrics(footer.schema.names)


def _fields(batch: Any) -> Iterator[Field]:
    table = pa.Table.from_batches([batch]).flatten()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith("__index_level_"):
            continue
        values = column.drop_null()
        if pa.types.is_temporal(values.type) and not pa.types.is_duration(values.type):
            values = values.cast(pa.string())
        elif pa.types.is_decimal(values.type):
            values = values.cast(pa.float64())
        is_number = pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
        cells = values.to_numpy().tolist() if is_number else values.to_pylist()
        if pa.types.is_duration(values.type):
            cells = [each.total_seconds() for each in cells]
        yield Field(name.replace("\0", ""), np.flatnonzero(column.is_valid().to_numpy()), cells)
