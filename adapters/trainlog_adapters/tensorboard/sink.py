"""TensorBoard as a destination: one folder a run, on a disk or in a bucket.

A write stores the record without a size, then the events, then the record with the size of the event file.
On a disk, a new run's record has the size at once, and its events appear at `flush`, with one wait for all new runs.
A renamed run is written to a new folder, whose record names the old one until that is removed. The old folder is the
run until the new one has its events.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from trainlog_export.errors import DestinationError, TrainlogError, TransientError
from trainlog_export.files import File, is_local, to_path
from trainlog_export.model import Run
from trainlog_export.sink import Limits, NameRules, Sink, Stored, Target, Write, command_line
from trainlog_export.source import Item
from trainlog_export.writing import StagedFiles, StagedRuns

from . import content
from .events.hparams import fits_hparams_tab
from .events.media_encoder import ABOUT_TAG
from .exported import DETAILS, EVENTS_NAME, RECORD_NAME, RunRecord, events_name, record_name
from .folder_names import FolderNames
from .storage import Bucket, Disk, NewRun

# A running Python loader stops for good if the file that it is reading vanishes, so superseded files stay, emptied.
_EMPTIED_FILES_KEPT = 50


def open_sink(target: Target) -> Sink:
    return TensorBoardSink(to_path(target.dest or "runs"), target.project or "")


class TensorBoardSink(Sink):
    limits = Limits(
        metric_names=NameRules(refused=r"[\ud800-\udfff]", reserved=f"_hparams_/.*|{ABOUT_TAG}|"),
        summary=False,
        artifacts=False,
        float32=True,
        step_order=True,
        kinds=frozenset({"table", "audio", "video", "html", "console"}),
    )
    default_project = ""

    def __init__(self, root: Path, chosen_project: str) -> None:
        self.path = self._root = root
        self.address = str(root)
        self.shared = not is_local(root)
        self.batches = not self.shared
        self._storage = Bucket(root) if self.shared else Disk(root)
        self._names = FolderNames(self._storage)
        # A project that only came with a run says nothing about where TensorBoard logged it.
        self._area = self._names.of_project(chosen_project)
        self._index: dict[str, set[str]] | None = None
        self._last_order: dict[str, int] = {}
        self._new_runs = StagedRuns()

    def prepare(self) -> None:
        with self._explaining(DestinationError):
            self._storage.prepare()

    def find(self, project: str, key: str) -> Sequence[Stored]:
        self._new_runs.publish(key)
        with self._explaining():
            found = [
                (record, path)
                for record, path in self._runs(key)
                if record.project == project or path.parent.parent == self._names.of_project(project)
            ]
            return [
                Stored(
                    self._id(path.parent),
                    record.run["name"],
                    record.mark,
                    complete=record.size is not None and (path.parent / events_name(record.last)).is_file(),
                    detail=key,
                )
                for record, path in sorted(found, key=lambda pair: pair[0].order)
            ]

    def keys(self, project: str) -> list[str]:
        with self._explaining():
            return list(self._folders_by_key())

    def projects(self, is_wanted: Callable[[str], bool]) -> list[str]:
        with self._explaining():
            return [
                record.project for key in filter(is_wanted, self._folders_by_key()) for record, _ in self._runs(key)
            ]

    def refresh(self) -> None:
        self._index = None
        self._last_order.clear()

    def holds(self, project: str, item: Item) -> str | None:
        area = self._area
        events = [file.path for file in item.files if "tfevents" in file.name]
        if not events or not all(is_local(path) == is_local(area) and path.is_relative_to(area) for path in events):
            return None
        return self._id(events[0].parent if item.path is None or item.path in events else item.path)

    def read(self, project: str, stored: Stored) -> Run:
        from .events.event_file import EventFile

        with self._explaining():
            path = self._record_path(stored)
            record = _load(path)
            paths = sorted(each for each in path.parent.iterdir() if record.covers(each.name))
            return record.to_run([EventFile.read(File.at(each)) for each in paths])

    def write(self, write: Write) -> str:
        details = {name: getattr(write.run, name) for name in DETAILS}
        record = RunRecord(write.mark, write.project, 0, details, fits_hparams_tab(write.run))
        old = write.extends or write.replaces
        with self._explaining():
            if old is None or (write.replaces and not self._can_take_over(old, write)):
                staged, record = StagedFiles(), replace(record, order=self._next_order(write.key))
                run_id = self._id(self._create(write, write.key, record, staged))
                self._new_runs.add(write.key, run_id, staged)
                return run_id
            path = self._record_path(old)
            before = _load(path)
            if before.moved_from:
                self._delete_run(self._root / before.moved_from / path.name)
            record = replace(record, order=before.order)
            if old.name != write.run.name:
                return self._move(write, old, record)
            last_file = path.parent / events_name(before.last)
            is_intact = last_file.is_file() and last_file.stat().st_size == before.size
            if write.extends and is_intact and content.can_append(write, before):
                self._append(write, path, record, before)
            else:
                self._rewrite(write, path, record, before)
            if write.replaces and write.key != old.detail:
                path.rename(path.with_name(record_name(write.key)))
                self._add_to_index(write.key, path.parent)
            return old.id

    def remove(self, project: str, stored: Stored) -> None:
        with self._explaining():
            path = self._record_path(stored)
            with suppress(FileNotFoundError):
                if moved_from := _load(path).moved_from:
                    self._delete_run(self._root / moved_from / path.name)
            self._delete_run(path)

    def flush(self) -> Mapping[str, str]:
        return self._new_runs.flush()

    def close(self) -> None:
        self._new_runs.publish()

    def how_to_view(self, projects: Sequence[str]) -> Sequence[str]:
        return ["To see the runs:", "  " + command_line("tensorboard", "--logdir", self._area)]

    def link(self, project: str, run_id: str) -> str | None:
        """TensorBoard has no address until someone starts it, so this is the run's folder."""
        return None if self.shared else (self._root / run_id).as_uri()

    def _can_take_over(self, old: Stored, write: Write) -> bool:
        """The key is in the record's name, which only a disk can change at a stroke."""
        return old.name == write.run.name and (old.detail == write.key or not self.shared)

    def _next_order(self, key: str) -> int:
        if key not in self._last_order:
            self._last_order[key] = max((record.order for record, _ in self._records(key)), default=0)
        self._last_order[key] += 1
        return self._last_order[key]

    def _create(self, write: Write, key: str, record: RunRecord, staged: StagedFiles) -> Path:
        def encoded(size: int | None) -> bytes:
            return replace(record, size=None if record.moved_from else size).encode()

        run = NewRun(record_name(key), encoded, events_name(record.last), content.whole_run(write))
        folder = self._storage.create(self._names.candidates(write.project, write.run.name), run, staged)
        self._add_to_index(key, folder)
        return folder

    def _move(self, write: Write, old: Stored, record: RunRecord) -> str:
        for attempt, path in self._records(old.detail):
            if attempt.moved_from == old.id:
                self._delete_run(path)
        with StagedFiles() as staged:
            folder = self._create(write, old.detail, replace(record, moved_from=old.id), staged)
        self._delete_run(self._record_path(old))
        size = (folder / events_name(record.last)).stat().st_size
        self._save(folder / record_name(old.detail), replace(record, size=size))
        return self._id(folder)

    def _delete_run(self, record_path: Path) -> None:
        """Nothing happens if the record is gone: the folder may be another run's by now."""
        if record_path.is_file():
            with suppress(FileNotFoundError):
                for _, events in reversed(_event_files(record_path.parent)):
                    self._storage.delete(events)
            self._storage.delete(record_path)
            self._storage.release(record_path.parent)

    def _append(self, write: Write, path: Path, record: RunRecord, before: RunRecord) -> None:
        is_full = (before.size or 0) > self._storage.largest_to_append_to
        record = replace(record, first=before.first, last=before.last + is_full)
        events, chunks = path.parent / events_name(record.last), content.extension(write, before)
        self._save(path, record)
        if is_full:
            size = self._storage.put(events, chain([content.file_header(write.run)], chunks))
        else:
            size = self._storage.append(events, chunks)
        self._save(path, replace(record, size=size))

    def _rewrite(self, write: Write, path: Path, record: RunRecord, before: RunRecord) -> None:
        self._storage.tidy(path.parent)
        superseded = _event_files(path.parent)
        number = max([before.last, *(number for number, _ in superseded)]) + 1
        record = replace(record, first=number, last=number)
        self._save(path, replace(record, previous=before))
        size = self._storage.put(path.parent / events_name(number), content.whole_run(write))
        for _, events in superseded[:-_EMPTIED_FILES_KEPT]:
            self._storage.delete(events)
        for _, events in superseded[-_EMPTIED_FILES_KEPT:]:
            if events.stat().st_size:
                self._storage.put(events, [])
        self._save(path, replace(record, size=size))

    def _save(self, path: Path, record: RunRecord) -> None:
        self._storage.put(path, [record.encode()])

    def _folders_by_key(self) -> dict[str, set[str]]:
        if self._index is None:
            index: dict[str, set[str]] = {}
            for folder, name in self._storage.walk():
                if match := RECORD_NAME.fullmatch(name):
                    index.setdefault(match[1], set()).add(folder or ".")
            self._index = index
        return self._index

    def _add_to_index(self, key: str, folder: Path) -> None:
        self._folders_by_key().setdefault(key, set()).add(self._id(folder))

    def _records(self, key: str) -> list[tuple[RunRecord, Path]]:
        records = []
        for folder in sorted(self._folders_by_key().get(key, ())):
            path = self._root.joinpath(folder, record_name(key))
            try:
                records.append((_load(path), path))
            except FileNotFoundError:
                pass
            except DestinationError:
                # A power cut can leave the record of a new run empty, but only before there are events.
                if _event_files(path.parent):
                    raise
        return records

    def _runs(self, key: str) -> list[tuple[RunRecord, Path]]:
        """Of the two folders of a run that is being renamed, only the one that counts."""
        records = [
            (record, path)
            for record, path in self._records(key)
            if not record.moved_from or (path.parent / events_name(record.last)).is_file()
        ]
        left = {record.moved_from for record, _ in records}
        return [(record, path) for record, path in records if self._id(path.parent) not in left]

    def _record_path(self, stored: Stored) -> Path:
        return self._root / stored.id / record_name(stored.detail)

    def _id(self, folder: Path) -> str:
        return "/".join(folder.parts[len(self._root.parts) :]) or "."

    @contextmanager
    def _explaining(self, remote_error: type[DestinationError] = TransientError) -> Iterator[None]:
        try:
            yield
        except TrainlogError:
            raise
        except Exception as error:
            # The drivers of buckets share no base class for their errors.
            if self.shared and not isinstance(error, PermissionError):
                raise remote_error(f"{self.address}: {error}. Check the address and your credentials.") from error
            if isinstance(error, OSError):
                raise DestinationError(f"{self.address}: {error}. Mend that, or choose another --dest.") from error
            raise


def _load(path: Path) -> RunRecord:
    try:
        return RunRecord.load(path)
    except ValueError as error:
        raise DestinationError(str(error)) from error


def _event_files(folder: Path) -> list[tuple[int, Path]]:
    return sorted((int(match[1]), path) for path in folder.iterdir() if (match := EVENTS_NAME.fullmatch(path.name)))
