"""Log files as a source. Every search imports this module, so the readers are imported only to read."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from trainlog_export.files import File, Folder
from trainlog_export.listing import is_archive, why_never_a_log
from trainlog_export.model import Run
from trainlog_export.source import Item, Reading, Source

from .beside.names import RESULTS, SETTINGS
from .file_names import ARRAYS, PHASE, SHEETS, TENSORBOARD_NAME, ending, group_of, may_be_history, metric_file

SEARCHED_BYTES = 4 * 2**20
"""A larger pickle, array or spreadsheet is opened only if the user names it."""
_METRICS_OF_A_PHASE = 100


class LogSource(Source):
    order = 100
    options = ("step_key", "epoch_key", "time_key", "pattern", "encoding")

    def formats(self) -> Iterable[str]:
        from .detection import formats

        return formats()

    def find(self, folder: Folder, reading: Reading) -> Iterator[Item]:
        """Opens nothing: whatever may be a log is an item, and `read` tells."""
        groups: dict[str, list[File]] = {}
        for file in (*_claim_logs(folder), *_claim_phase_folders(folder)):
            if group := group_of(file.name):
                groups.setdefault(group, []).append(file)
            else:
                yield Item(str(file.path), file.path, (file,))
        for files in groups.values():
            files.sort(key=lambda file: file.path)
            first = files[0]
            alone = len(files) == 1 and metric_file(first.name) and not TENSORBOARD_NAME.fullmatch(first.name)
            yield Item(str(first.path), first.path if alone else folder.path, tuple(files))

    def read(self, item: Item, reading: Reading) -> list[Run]:
        from .reading import read_files

        return read_files(item.files, reading)


def _claim_logs(folder: Folder) -> Iterator[File]:
    companions = (*SETTINGS, *RESULTS) if "trainer_state.json" in folder.files else SETTINGS
    for name in sorted(folder.binaries):
        if ending(name) in ARRAYS and may_be_history(name):
            with suppress(OSError):  # a link to nothing
                folder.files[name] = folder.take(name)
    for name, file in list(folder.files.items()):
        if name in companions and not folder.named:
            del folder.files[name]
        elif not folder.named and (reason := _why_not_searched(file)):
            folder.reasons.setdefault(name, reason)
        elif not is_archive(file.name):
            yield folder.take(name)


def _why_not_searched(file: File) -> str | None:
    if ending(file.name) not in (*ARRAYS, *SHEETS):
        return why_never_a_log(file.path.name)
    if file.size > SEARCHED_BYTES:
        return f"over {SEARCHED_BYTES // 2**20} MB, so more likely weights or data; to read it, name the file"
    return None


def _claim_phase_folders(folder: Folder) -> Iterator[File]:
    """`train/loss.tsv` and `val/loss.tsv` are one run's, if such folders hold nothing but a file for each metric."""
    phases = sorted(filter(PHASE.fullmatch, folder.folders))
    if len(phases) < 2:
        return
    files = []
    with suppress(OSError):
        for phase in phases:
            for path in islice((folder.path / phase).iterdir(), _METRICS_OF_A_PHASE + 1):
                if not metric_file(path.name) or not path.is_file() or _why_not_searched(file := File.at(path)):
                    return
                files.append(file)
        if len(files) <= _METRICS_OF_A_PHASE:
            folder.folders.difference_update(phases)
            yield from files
