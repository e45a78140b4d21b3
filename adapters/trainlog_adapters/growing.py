"""Extends a long file again and again, as `--follow` does, at a stroke and at the cost of the addition alone.

Two files take turns: the one that was replaced stays as a hidden spare, is brought up to date, and replaces the other.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

LONG_FILE = 2**17
"""A shorter one is simply written again."""


class _Version(NamedTuple):
    """Where a file of ours has its body, for as long as nobody else touches it."""

    start: int
    end: int
    identity: tuple[int, ...]

    def is_at(self, path: Path) -> bool:
        return path.exists() and _identity(path) == self.identity


class GrowingFile:
    """A head that may change, a body that only grows, and an ending that may change."""

    def __init__(self, path: Path, spare_path: Path) -> None:
        self._path, self._spare_path = path, spare_path
        self._current: _Version | None = None
        self._spare: _Version | None = None
        self._end = 0

    @contextmanager
    def next_version(self, staged: Path, head: bytes = b"") -> Iterator[tuple[IO[bytes], int]]:
        """Gives a stream with the head in it, and the offset up to which it has the file's body too; 0 for none.

        The caller writes the rest of the body, calls `end_body`, and later renames `staged` over the file.
        """
        current, spare, self._current, self._spare = self._current, self._spare, None, None
        if current and not (current.start == len(head) and current.is_at(self._path)):
            current = None
        if spare := spare if current and spare and spare.is_at(self._spare_path) and self._has_settled() else None:
            self._spare_path.replace(staged)
        self.close()
        with staged.open("r+b" if spare else "wb", buffering=2**17) as stream:
            stream.write(head)
            if current:
                with self._path.open("rb") as held:
                    held.seek(stream.seek(spare.end if spare else current.start))
                    shutil.copyfileobj(held, stream)
                stream.seek(current.end)
            yield stream, current.end if current else 0
            stream.truncate()
        self._current = _Version(len(head), self._end, _identity(staged))
        if current:
            with suppress(OSError):  # Without hard links, the body is copied each time.
                self._spare_path.hardlink_to(self._path)
                self._spare = current

    def end_body(self, stream: IO[bytes]) -> None:
        self._end = stream.tell()

    def _has_settled(self) -> bool:
        """The spare may change only once no power cut can make it the file again."""
        try:
            descriptor = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError:
            return False
        return True

    def close(self) -> None:
        with suppress(OSError):
            self._spare_path.unlink()


class GrowingFiles(dict[Path, GrowingFile]):
    """Those that one sink has extended."""

    def at(self, path: Path, spare_path: Path) -> GrowingFile | None:
        """None for a file that is short, or not there."""
        if path not in self and path.exists() and path.stat().st_size > LONG_FILE:
            self[path] = GrowingFile(path, spare_path)
        return self.get(path)

    def close(self) -> None:
        while self:
            self.popitem()[1].close()


def _identity(path: Path) -> tuple[int, ...]:
    """With the number of links, so that a backup made of links is never written to."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_nlink
