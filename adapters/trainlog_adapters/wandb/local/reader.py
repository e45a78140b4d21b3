"""Reads run folders. A run that was resumed, or extended after a sync, has several."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from trainlog_export.errors import SourceError
from trainlog_export.files import File, is_local
from trainlog_export.growth import Bookmark
from trainlog_export.model import Artifact, Status

from ..mapping.contents import RunContents
from ..mapping.header import RunHeader
from ..mapping.history import NumberCells
from ..mapping.media import is_bookkeeping
from ..mapping.receipt import Receipt
from . import messages
from .decoding import RecordBatch
from .journal import journal_reader
from .messages import Message

EXIT_CODES: dict[Status, int] = {"finished": 0, "failed": 1, "killed": 255}
# Since 0.18 the client copies each row into the summary, and adds its stopwatch.
_COPY_OF_ROW = re.compile(rb"\x12(?:\x0a_timestamp|\x06_wandb)")
# The value of `define_metric(summary=...)` is there too, as a nested key or in JSON.
_AGGREGATE = re.compile(rb'[\x03"]m(?:in|ax)|[\x04"](?:mean|best|last)')
_ARTIFACT_STAGING = "/artifacts/staging/"
_NO_LIMIT = 2**62
_SILENCE_OF_A_DEAD_RUN = 3600


def read_header(file: File) -> RunHeader | None:
    """The run record, from the first blocks of the file."""
    with file.open() as stream, suppress(ValueError, RecursionError):
        for number, record in enumerate(chain.from_iterable(journal_reader().batches(stream, blocks=1))):
            if messages.RUN in (decoded := Message(record)):
                return messages.decode_header(decoded.message(messages.RUN))
            if number > 100:
                break
    return None


def files_in(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """The user's files under a run's `files` folder, by relative path."""
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.is_dir() and not path.is_symlink():
            yield from files_in(path, f"{prefix}{path.name}/")
        elif not is_bookkeeping(prefix + path.name):
            yield prefix + path.name, path


class LocalRun:
    """Reads a run's `.wandb` files, oldest first. Asked again, it parses only what was appended to the last."""

    def __init__(self, earlier: RunContents | None = None) -> None:
        """`earlier` is the part of the run that is on a server."""
        self.progress: Callable[[int], object] = lambda size: None
        self._start_over(earlier or RunContents())

    def _start_over(self, contents: RunContents) -> None:
        self._contents, self._reader = contents, journal_reader()
        self._files: Sequence[File] = ()
        self._bookmark = Bookmark()
        self._aggregates = self._exited = False

    def read(self, files: Sequence[File], *, growing: bool = False) -> RunContents:
        try:
            if not self._has_only_grown(files):
                if self._reader.offset:
                    self._start_over(RunContents())
                for file, limits in zip(files[:-1], _row_limits(files), strict=True):
                    self._parse(file, *limits)
                    self._contents.skipped["damaged records"] += self._reader.damaged + self._reader.leftover
                    self._reader, self._exited = journal_reader(), False
            self._files = ()
            self._parse(files[-1])
        except (ValueError, RecursionError) as error:
            raise SourceError(f"a record before byte {self._reader.offset:,} is malformed ({error})") from error
        if growing and not files[-1].compression:
            with files[-1].open() as stream:
                self._files, self._bookmark = files, Bookmark.at(stream, self._reader.offset)
        contents = replace(self._contents, skipped=self._contents.skipped.copy(), files=dict(self._contents.files))
        contents.skipped["damaged records"] += self._reader.damaged + (self._reader.leftover and not growing)
        if not self._exited:
            alive = growing and time.time() - files[-1].modified < _SILENCE_OF_A_DEAD_RUN
            contents.status = "running" if alive else "killed"
        for file in files:
            _add_files(contents, file.path.parent)
        return contents

    def _has_only_grown(self, files: Sequence[File]) -> bool:
        if not self._files or files[:-1] != self._files[:-1] or files[-1].path != self._files[-1].path:
            return False
        with files[-1].open() as stream:
            return self._bookmark.holds_in(stream)

    def _parse(self, file: File, row_limit: int = _NO_LIMIT, event_limit: int = _NO_LIMIT) -> None:
        history, events = self._contents.history, self._contents.events
        handlers = {
            messages.RUN: self._run,
            messages.CONFIG: self._config,
            messages.SUMMARY: self._summary,
            messages.METRIC: self._metric,
            messages.ARTIFACT: self._artifact,
            messages.EXIT: self._exit,
        }
        with file.open() as stream:
            for records in self._reader.batches(stream):
                batch = RecordBatch(records)
                self.progress(len(batch.data))
                kinds = batch.records.number
                others = batch.records.where(np.isin(kinds, list(handlers)))
                for kind, content in zip(others.number.tolist(), batch.contents(others), strict=True):
                    handlers[kind](content)

                rows = batch.records.where(
                    np.flatnonzero(kinds == messages.HISTORY)[: max(row_limit - len(history), 0)]
                )
                if count := len(rows.owner):
                    fields = batch.fields_in(rows)
                    batch.add_rows(history, count, fields.where(fields.number == messages.HISTORY_ITEM))

                rows = batch.records.where(np.flatnonzero(kinds == messages.STATS)[: max(event_limit - len(events), 0)])
                if count := len(rows.owner):
                    fields = batch.fields_in(rows)
                    clocks = fields.where(fields.number == messages.STATS_TIME)
                    times = np.array([messages.seconds(Message(clock)) for clock in batch.contents(clocks)])
                    cells = NumberCells(clocks.owner, np.full(len(times), events.key_number("_timestamp")), times)
                    batch.add_rows(events, count, fields.where(fields.number == messages.STATS_ITEM), cells)

    def _run(self, content: bytes) -> None:
        earlier, header = self._contents.header, messages.decode_header(Message(content))
        header.start = earlier.start or header.start
        if not Receipt.of(header):
            header.config = earlier.config | header.config
            header = replace(earlier, **{name: value for name, value in vars(header).items() if value})
        self._contents.header, self._contents.owner = header, header.entity

    def _config(self, content: bytes) -> None:
        messages.apply_changes(self._contents.header.config, Message(content))

    def _summary(self, content: bytes) -> None:
        if not _COPY_OF_ROW.search(content):
            messages.apply_changes(self._contents.summary, Message(content))
        elif self._aggregates and _AGGREGATE.search(content):
            for item in filter(_AGGREGATE.search, Message(content).fields.get(1, ())):
                messages.put_item(self._contents.summary, Message(item))

    def _metric(self, content: bytes) -> None:
        metric = Message(content)
        self._aggregates |= 7 in metric
        if axis := metric.text(4):
            self._contents.axes[metric.text(1) or metric.text(2)] = axis

    def _artifact(self, content: bytes) -> None:
        """The client keeps a copy of an artifact's files until they are uploaded."""
        artifact = Message(content)
        if artifact.text(4) == "run_table":  # a second copy of a table among the run's files
            return
        folder = f"artifacts/{artifact.text(5)}"
        if any(path.startswith(folder + "/") for path in self._contents.logged):
            folder += f"-{artifact.text(6)[:8]}"
        for entry in artifact.message(12).messages(4):
            copy, size, path = Path(entry.text(6)), entry.integer(4), f"{folder}/{entry.text(1)}"
            with suppress(OSError, ValueError):
                if _ARTIFACT_STAGING in copy.resolve().as_posix() and copy.is_file() and copy.stat().st_size == size:
                    self._contents.logged[path] = _artifact(path, copy)
                    continue
            self._contents.skipped["artifact files that are not on this machine"] += 1

    def _exit(self, content: bytes) -> None:
        ending = Message(content)
        statuses = {code: status for status, code in EXIT_CODES.items()}
        self._contents.status, self._exited = statuses.get(ending.integer(1), "failed"), True
        self._contents.runtime = ending.integer(4) / 1000 or ending.integer(2)


def _row_limits(files: Sequence[File]) -> list[tuple[int, int]]:
    """For each file but the last. If a folder of ours arrived only in part, a later one repeats the rest."""
    limits = [(_NO_LIMIT, _NO_LIMIT)]
    for file in reversed(files[1:]):
        receipt = Receipt.of(read_header(file) or RunHeader())
        rows, events = receipt.before if receipt else limits[-1]
        limits.append((min(rows, limits[-1][0]), min(events, limits[-1][1])))
    return limits[:0:-1]


def _artifact(name: str, path: Path) -> Artifact:
    return Artifact(name, path.stat().st_size, lambda: path.open("rb"))


def _add_files(contents: RunContents, run_folder: Path) -> None:
    for name, path in files_in(run_folder / "files"):
        # `wandb.save` leaves links. One in a folder from elsewhere must not give away any file of this machine.
        if (
            is_local(path)
            and path.is_symlink()
            and not path.resolve().is_relative_to(run_folder.resolve().parent.parent)
        ):
            contents.skipped["links to files outside the project's folder"] += 1
        elif path.is_file():
            contents.files[name] = _artifact(name, path)
        else:
            contents.skipped["links to files that are gone"] += 1
