"""Reads Parquet files with the columns run, key, step and value, ours or anyone's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from trainlog_export.errors import NoMetricsError, SourceError
from trainlog_export.files import Folder
from trainlog_export.model import Run
from trainlog_export.source import Item, Reading, Source


class ParquetSource(Source):
    def formats(self) -> Iterable[str]:
        return ["parquet"]

    def find(self, folder: Folder, reading: Reading) -> Iterator[Item]:
        for name in [name for name in folder.files if name.endswith(".parquet")]:
            # Every search imports this module, so pyarrow waits until there is a file for it.
            from .table import read_header

            file = folder.files.pop(name)
            try:
                header = read_header(file.path)[1]
            except (ValueError, OSError):
                header = {}  # `read` says what is wrong with it
            yield Item(str(file.path), file.path, (file,), header.get("run", {}).get("name"), mark=header.get("mark"))

    def read(self, item: Item, reading: Reading) -> Iterable[Run]:
        from .table import REQUIRED_COLUMNS, read_header, read_runs

        path = item.files[0].path
        try:
            if missing := REQUIRED_COLUMNS - read_header(path)[0]:
                raise NoMetricsError(f"is not long-form: it has no column {', '.join(sorted(missing))}")
            return read_runs(path)
        except (ValueError, OSError) as error:
            raise SourceError(f"is not a readable Parquet file: {error}") from error
