"""Files and folders as a search hands them to sources, local or remote alike.

A `path` is a `pathlib.Path` or, for remote storage, a `upath.UPath`. Code that keeps to the methods of pathlib
(`/`, `open`, `iterdir`, `is_dir`, `is_file`, `stat`, `read_bytes`) and avoids `os` and `open()` works on both.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

from ..errors import SourceError

HEAD_BYTES = 64 * 1024
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd"}


@dataclass(frozen=True)
class File:
    """A source file. A compressed one reads as its content, and cannot seek."""

    path: Path
    size: int
    modified: float
    """0 if a server does not say."""
    warnings: set[str] = field(default_factory=set, compare=False)
    """What decompressing it has shown."""
    may_be_link: bool = field(default=True, compare=False, kw_only=True)
    """False where a listing has shown that it is none."""

    @classmethod
    def at(cls, path: Path) -> File:
        if not is_local(path):
            from .remote import size_and_time

            return cls(path, *size_and_time(path))
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime)

    @cached_property
    def _name_and_compression(self) -> tuple[str, str | None]:
        stored = self.path.name if is_local(self.path) else self.path.name.partition("?")[0]
        stem, dot, suffix = stored.rpartition(".")
        compression = COMPRESSIONS.get(dot + suffix.lower()) if stem else None
        return stem if compression else stored, compression

    @property
    def compression(self) -> str | None:
        return self._name_and_compression[1]

    @property
    def name(self) -> str:
        """The file's name without a compression suffix."""
        return self._name_and_compression[0]

    def open_stored(self) -> IO[bytes]:
        """Its bytes as they are, compressed or not."""
        return self.path.open("rb")

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return self._decompressed(self.compression) if self.compression else self.open_stored()

    @contextmanager
    def _decompressed(self, compression: str) -> Iterator[IO[bytes]]:
        from .compression import decompressed

        with self.open_stored() as stored, decompressed(stored, compression, self.size, self.warnings) as content:
            yield content

    def head(self, size: int = HEAD_BYTES) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def starts_with(self, magic: bytes) -> bool:
        """For `Source.find`. False for a file that cannot be read, which is left for the log source to explain."""
        try:
            return self.head(len(magic)) == magic
        except OSError, SourceError:
            return False

    @contextmanager
    def local(self) -> Iterator[Path]:
        """A path on this machine with the file's content, for a library that needs one."""
        if is_local(self.path) and not self.compression:
            yield self.path
            return
        import shutil
        import tempfile

        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "copy")
            with self.open() as stream, copy.open("wb") as target:
                shutil.copyfileobj(stream, target)
            yield copy


@dataclass
class Folder:
    """What no source has claimed yet in one folder. A source claims an entry by removing it."""

    path: Path
    files: dict[str, File]
    """By the name on disk. Weights and other files that are never logs are left out, unless the user named one."""
    folders: set[str]
    """Sub-folders that the search has still to enter."""
    named: bool = False
    """The user named the one file in `files`: a source that knows its kind claims it even if it is broken."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why a file was left unclaimed, by name, for messages."""
    binaries: set[str] = field(default_factory=set)
    """The names of the weights, arrays, pickles and media that `files` leaves out. `take` gets one."""

    def take(self, name: str) -> File:
        """Claim a file, from `files` or `binaries`."""
        self.binaries.discard(name)
        return self.files.pop(name, None) or File.at(self.path / name)


def is_local(path: Path) -> bool:
    return not getattr(path, "protocol", "")


def to_path(address: str) -> Path:
    """An absolute path for a local or remote address."""
    if "://" not in address.removeprefix("file://"):
        path = Path(address.removeprefix("file://")).expanduser()
        # A link to a file keeps its name and place, as in Hugging Face's cache.
        return path.parent.resolve() / path.name if path.is_file() else path.resolve()
    from .remote import remote_path

    return remote_path(address)
