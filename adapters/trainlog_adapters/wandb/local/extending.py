"""Extends a long journal again and again, as `--follow` does, at the cost of the new rows alone.

A journal must change at a stroke, and both its head and its ending change. So two files take turns: the one that was
replaced stays as a hidden spare, is brought up to date, and replaces the other. The head is padded to whole blocks, so
that the rows never move.
"""

import io
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trainlog_adapters import blocklog
from trainlog_adapters.protowire import delimited
from trainlog_export.writing import partial_name

from . import messages
from .journal import write_records

LONG_JOURNAL = 2**17
"""A shorter one is simply written again."""
_UNKNOWN_FIELD = 2000
_AROUND_PADDING = 10 + blocklog.CHUNK_HEADER_BYTES
"""At most; what is left of the block is then too short for a chunk."""


class _Written(NamedTuple):
    """Where a file of ours has its rows, for as long as nobody else touches it."""

    start: int
    end: int
    identity: tuple[int, ...]

    def is_at(self, path: Path) -> bool:
        return path.exists() and _identity(path) == self.identity


class Extender:
    """For one run. `stage` writes the next journal under its partial name, and `publish` comes after the renaming."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._current: _Written | None = None
        self._spare: _Written | None = None

    @property
    def _spare_path(self) -> Path:
        return self._journal.with_name(partial_name("spare"))

    def stage(
        self,
        staged: Path,
        head: Iterable[bytes],
        rows_after: Callable[[int], Iterable[bytes]],
        ending: Iterable[bytes],
    ) -> None:
        """`rows_after` gives the journal's rows from an offset on, and then the new ones."""
        first = _padded(head)
        current, spare, self._current, self._spare = self._current, self._spare, None, None
        if current and not (current.start == len(first) and current.is_at(self._journal)):
            current = None
        if spare := spare if current and spare and spare.is_at(self._spare_path) else None:
            self._spare_path.replace(staged)
        self.close()
        with staged.open("r+b" if spare else "wb", buffering=2**17) as stream:
            stream.write(first)
            if current:
                with self._journal.open("rb") as journal:
                    journal.seek(stream.seek(spare.end if spare else current.start))
                    shutil.copyfileobj(journal, stream)
                stream.seek(current.end)
            blocklog.write_records(stream, rows_after(current.end if current else 0))
            end = stream.tell()
            blocklog.write_records(stream, ending)
            stream.truncate()
        self._current = _Written(len(first), end, _identity(staged))
        if current:
            with suppress(OSError):  # Without hard links, the rows are copied each time.
                self._spare_path.hardlink_to(self._journal)
                self._spare = current

    def publish(self, journal: Path) -> None:
        """The spare may change only once no power cut can make it the journal again."""
        self._journal = journal
        try:
            descriptor = os.open(journal.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError:
            self.close()

    def close(self) -> None:
        with suppress(OSError):
            self._spare_path.unlink()


def _padded(head: Iterable[bytes]) -> bytes:
    """Clients pass over a header record, and over a field that they do not know."""
    stream = io.BytesIO()
    write_records(stream, head)
    room = -stream.tell() % blocklog.BLOCK
    if room >= blocklog.CHUNK_HEADER_BYTES:
        size = (room - _AROUND_PADDING) % (blocklog.BLOCK - blocklog.CHUNK_HEADER_BYTES)
        blocklog.write_records(stream, [delimited(messages.HEADER, delimited(_UNKNOWN_FIELD, bytes(size)))])
    return stream.getvalue() + bytes(-stream.tell() % blocklog.BLOCK)


def _identity(path: Path) -> tuple[int, ...]:
    """With the number of links, so that a backup made of links is never written to."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_nlink
