"""The few file operations of the sink, on a disk and in a bucket. Each is safe against a kill."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from trainlog_export.errors import DestinationError
from trainlog_export.writing import StagedFiles, partial_name, written_atomically

_STAGING = ".trainlog-"
_CLAIM = ".trainlog-claim"


class NewRun(NamedTuple):
    record_name: str
    record: Callable[[int | None], bytes]
    """From the size of the event file, if that is known."""
    events_name: str
    events: Iterable[bytes]


class Storage(ABC):
    largest_to_append_to: float = float("inf")

    def __init__(self, root: Path) -> None:
        self.root = root

    @abstractmethod
    def prepare(self) -> None:
        """Make sure that the root can be written to."""

    @abstractmethod
    def walk(self) -> Iterator[tuple[str, str]]:
        """The folder, relative to the root, and the name of every file."""

    @abstractmethod
    def is_link(self, path: Path) -> bool: ...

    @abstractmethod
    def create(self, candidates: Iterator[Path], run: NewRun, staged: StagedFiles) -> Path:
        """Take the first of these sibling folders that is not there and that no other process gets first.

        The folder has the record from its first moment, and the events once `staged` is published.
        """

    @abstractmethod
    def put(self, path: Path, chunks: Iterable[bytes]) -> int:
        """Write a file, all or nothing, and return its size."""

    @abstractmethod
    def append(self, path: Path, chunks: Iterable[bytes]) -> int:
        """Add to a file, and return its size."""

    def delete(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def tidy(self, folder: Path) -> None:  # noqa: B027
        """Remove what an interrupted write has left."""

    @abstractmethod
    def release(self, folder: Path) -> None:
        """Undo `create`, for a folder whose files have been removed."""


class Disk(Storage):
    def prepare(self) -> None:
        if self.root.is_file():
            raise DestinationError(f"{self.root} is a file, and TensorBoard needs a folder. Choose another --dest.")
        self.root.mkdir(parents=True, exist_ok=True)

    def walk(self) -> Iterator[tuple[str, str]]:
        prefix = len(os.path.join(self.root, ""))
        for folder, folders, names in os.walk(self.root):
            folders[:] = [name for name in folders if not name.startswith(_STAGING)]
            yield from ((folder[prefix:], name) for name in names)

    def is_link(self, path: Path) -> bool:
        return path.is_symlink()

    def create(self, candidates: Iterator[Path], run: NewRun, staged: StagedFiles) -> Path:
        # The folder appears with its record in it: an empty one that a kill left could not be told from the user's.
        folder, partial = next(candidates), partial_name(run.events_name)
        staging = os.path.join(os.path.dirname(folder), _STAGING + os.path.splitext(run.record_name)[0])
        try:
            os.makedirs(staging, exist_ok=True)
        except FileNotFoundError:  # Another worker has just released the folder above.
            os.makedirs(staging, exist_ok=True)
        try:
            with open(os.path.join(staging, partial), "wb") as stream:
                stream.writelines(run.events)
                size = stream.tell()
            with open(os.path.join(staging, run.record_name), "wb") as stream:
                stream.write(run.record(size))
            while not self.claim(folder, staging):
                folder = next(candidates)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        staged.expect(record := os.path.join(folder, run.record_name), written_as=record)
        staged.expect(os.path.join(folder, run.events_name))
        return folder

    def claim(self, folder: Path, staging: str) -> bool:
        if os.path.lexists(folder):
            return False
        try:
            os.rename(staging, folder)
        except OSError:
            if not os.path.lexists(folder):
                raise
            return False
        return True

    def put(self, path: Path, chunks: Iterable[bytes]) -> int:
        with written_atomically(path) as stream:
            stream.writelines(chunks)
            return stream.tell()

    def append(self, path: Path, chunks: Iterable[bytes]) -> int:
        with path.open("ab") as stream:
            stream.writelines(chunks)
            stream.flush()
            os.fsync(stream.fileno())
            return stream.tell()

    def tidy(self, folder: Path) -> None:
        for leftover in folder.glob(f"{_STAGING}*.part"):
            leftover.unlink(missing_ok=True)

    def release(self, folder: Path) -> None:
        self.tidy(folder)
        # Also the folders that a project or a `/` in the name made, if this was their last run.
        with suppress(OSError):
            while folder != self.root:
                folder.rmdir()
                folder = folder.parent


class Bucket(Storage):
    # An object cannot grow, so it is sent again with the addition.
    largest_to_append_to = 1024 * 1024

    def __init__(self, root: Any) -> None:
        super().__init__(root)
        self._fs, self._prefix = root.fs, root.path.rstrip("/") + "/"

    def prepare(self) -> None:
        # An empty prefix does not exist, which is no fault; a missing bucket is.
        if not self.root.exists() and not self._fs.exists(
            _key(self.root.parents[-1] if self.root.parents else self.root)
        ):
            raise DestinationError(f"{self.root}: no such bucket. Create it, or check --dest and your credentials.")

    def walk(self) -> Iterator[tuple[str, str]]:
        for key in self._fs.find(self._prefix):
            folder, _, name = key.removeprefix(self._prefix).rpartition("/")
            yield folder, name

    def is_link(self, path: Path) -> bool:
        return False

    def create(self, candidates: Iterator[Path], run: NewRun, staged: StagedFiles) -> Path:
        folder = next(folder for folder in candidates if self.claim(folder, run.record_name))
        self.put(folder / run.record_name, [run.record(None)])
        self.put(folder / run.record_name, [run.record(self.put(folder / run.events_name, run.events))])
        return folder

    def claim(self, folder: Path, name: str) -> bool:
        # Of several writers, the store lets only one create the claim. It names the file, so a killed writer resumes.
        claim = folder / _CLAIM
        if folder.exists() and [path.name for path in folder.iterdir()] != [_CLAIM]:
            return False
        try:
            self._fs.pipe_file(_key(claim), name.encode(), mode="create")
        except FileExistsError:
            return claim.read_bytes() == name.encode()
        return True

    def put(self, path: Path, chunks: Iterable[bytes]) -> int:
        content = b"".join(chunks)
        self._fs.pipe_file(_key(path), content)
        return len(content)

    def append(self, path: Path, chunks: Iterable[bytes]) -> int:
        return self.put(path, [path.read_bytes(), *chunks])

    def delete(self, path: Path) -> None:
        # `unlink` would take brackets in the name for a pattern, and might remove another run's file.
        with suppress(FileNotFoundError):
            self._fs.rm_file(_key(path))

    def release(self, folder: Path) -> None:
        self.delete(folder / _CLAIM)


def _key(path: Any) -> str:
    return str(path.path)
