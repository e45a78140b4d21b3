"""A file's bytes as pieces of text, from the start or from where the last look at a growing file stopped."""

import codecs
import json
from collections.abc import Callable, Collection, Iterator
from typing import IO

from trainlog_export.errors import NoMetricsError
from trainlog_export.files import HEAD_BYTES
from trainlog_export.growth import Bookmark

from .patterns import regex

PIECE_BYTES = 256 * 1024
_LONGEST_HEAD = 32 * HEAD_BYTES
_NOT_TEXT = regex(r"\0+|[\x01-\x06\x0e-\x1a\ufffd]")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Excel saves accents so. Only these bytes are read that way, so that one damaged byte spoils no whole log."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("trainlog-cp1252", _as_windows_1252)


class Text:
    def __init__(self, stream: IO[bytes], encoding: str | None = None) -> None:
        self._start = stream.read(HEAD_BYTES)
        # A log with thousands of metrics has long lines, and it takes a few lines to tell a format.
        while HEAD_BYTES <= len(self._start) < _LONGEST_HEAD and self._start.count(b"\n") < 3:
            if not (more := stream.read(PIECE_BYTES)):
                break
            self._start += more
        self._bookmark = Bookmark().after(self._start)
        # A job that writes on after its log was emptied leaves a hole of zeros before the text.
        written = self._start.lstrip(b"\0")
        self._encoding = encoding or json.detect_encoding(written)
        self._decoder = codecs.getincrementaldecoder(self._encoding)("replace" if encoding else "trainlog-cp1252")
        self.head = self._decoder.decode(self._start).removeprefix("\ufeff")
        # A crash can leave zeros at the end of any file.
        start = self.head.strip("\0")
        if not start.strip():
            raise NoMetricsError("the file is empty")
        if "\0" in start[:1024] and len(_NOT_TEXT.findall(start, 0, 1024)) > 2:
            raise NoMetricsError("a binary file, not a text log. If it is text, save it as UTF-8.")

    def doubt_about(self, names: Collection[str]) -> str | None:
        """A warning, if one of these names had bytes that are no text in the file's encoding."""
        valid = self._start.decode(self._encoding, "ignore") if not all(map(str.isascii, names)) else ""
        guessed = set(self.head) - set(valid) if valid else set()
        name = next((name for name in names if "\ufffd" in name or not guessed.isdisjoint(name)), None)
        return name and (
            f"the name {name!r} was not {self._encoding.upper()}. "
            "If it looks wrong, give --encoding, such as gbk or shift_jis."
        )

    def pieces(self, stream: IO[bytes], progress: Callable[[int], object]) -> Iterator[str]:
        """What follows the text given so far."""
        while piece := stream.read(PIECE_BYTES):
            progress(len(piece))
            self._bookmark = self._bookmark.after(piece)
            yield self._decoder.decode(piece)

    def continues_in(self, stream: IO[bytes]) -> bool:
        """Whether the file still holds what was read, with the stream left after it.

        A file that was shorter than the head is read afresh, since more text may show another format.
        """
        return len(self._start) >= HEAD_BYTES and self._bookmark.holds_in(stream)
