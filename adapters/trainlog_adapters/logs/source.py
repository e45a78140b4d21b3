"""Log files as a source. Every search imports this module, so the readers are imported only to read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from trainlog_export.files import File, Folder
from trainlog_export.listing import is_archive, why_never_a_log
from trainlog_export.model import Run
from trainlog_export.source import Item, Reading, Source

from .beside.names import RESULTS, SETTINGS
from .table.download_names import download_group


class LogSource(Source):
    order = 100

    def formats(self) -> Iterable[str]:
        from .detection import formats

        return formats()

    def find(self, folder: Folder, reading: Reading) -> Iterator[Item]:
        """Opens nothing: whatever may be a log is an item, and `read` tells."""
        downloads: dict[str, list[File]] = {}
        companions = (*SETTINGS, *RESULTS) if "trainer_state.json" in folder.files else SETTINGS
        for name, file in list(folder.files.items()):
            if is_archive(file.name):
                continue
            if not folder.named:
                if name in companions:
                    del folder.files[name]
                    continue
                if reason := why_never_a_log(name):
                    folder.reasons.setdefault(name, reason)
                    continue
            del folder.files[name]
            if group := download_group(file.name):
                downloads.setdefault(group, []).append(file)
            else:
                yield Item(str(file.path), file.path, (file,))
        for files in downloads.values():
            files.sort(key=lambda file: file.name)
            yield Item(str(files[0].path), folder.path, tuple(files))

    def read(self, item: Item, reading: Reading) -> list[Run]:
        from .reading import read_files

        return read_files(item.files, reading)
