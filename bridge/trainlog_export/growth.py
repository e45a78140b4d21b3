"""Tells whether a file has only grown, without reading all of it again."""

import hashlib
from dataclasses import dataclass
from typing import IO

from .files import HEAD_BYTES, File

_TAIL_BYTES = 4096


@dataclass(frozen=True)
class Bookmark:
    """How far a file was read, with the first and the last of those bytes. The default is the start of any file."""

    offset: int = 0
    head: bytes = b""
    tail: bytes = b""

    @classmethod
    def at(cls, stream: IO[bytes], offset: int) -> Bookmark:
        """A bookmark at this offset of a stream that can seek. The stream is left there."""
        stream.seek(0)
        head = stream.read(min(offset, HEAD_BYTES))
        stream.seek(max(offset - _TAIL_BYTES, 0))
        return cls(offset, head, stream.read(min(offset, _TAIL_BYTES)))

    def after(self, piece: bytes) -> Bookmark:
        """The bookmark once this next piece has been read too."""
        head = self.head + piece[: HEAD_BYTES - len(self.head)]
        return Bookmark(self.offset + len(piece), head, (self.tail + piece[-_TAIL_BYTES:])[-_TAIL_BYTES:])

    def holds_in(self, stream: IO[bytes]) -> bool:
        """Whether the stream still has what was read. If so, it is left at the first new byte."""
        return Bookmark.at(stream, self.offset) == self


def fingerprint(file: File, size: int = HEAD_BYTES) -> str:
    """A short text to store, which stands for the first bytes of a file: `SIZE:HEX`."""
    head = file.head(size)
    return f"{len(head)}:{hashlib.sha256(head).hexdigest()[:16]}"


def begins_as(file: File, earlier: str) -> bool:
    """Whether the file begins with the bytes of this fingerprint, however much it has grown since."""
    return fingerprint(file, size_in(earlier)) == earlier


def ending(file: File, opening: str, size: int) -> str:
    """The same for the last bytes before `size`. It is the file's `opening` if that has all of them."""
    if size_in(opening) < HEAD_BYTES:
        return opening
    if file.compression or size < HEAD_BYTES:
        return ""
    with file.open() as stream:
        stream.seek(size - _TAIL_BYTES)
        return f"{size}:{hashlib.sha256(stream.read(_TAIL_BYTES)).hexdigest()[:16]}"


def size_in(fingerprint: str) -> int:
    return int(fingerprint.partition(":")[0] or 0)
