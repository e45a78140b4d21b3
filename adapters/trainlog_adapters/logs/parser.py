"""What the log source asks of the reader of one kind of text."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from trainlog_export.errors import SourceError
from trainlog_export.model import Run

MAX_RECORD = 64 * 2**20
"""Characters in one record."""
CUT_OFF = "the file is cut off; all that is whole in it was read"


class Parser(ABC):
    """Takes a file's text piece by piece, so that memory stays small and a growing log is parsed only once."""

    @abstractmethod
    def feed(self, text: str) -> None:
        """The next piece, decoded and with its line ends as they are in the file. It may stop anywhere."""

    def set_elapsed(self, seconds: float) -> None:  # noqa: B027
        """The time of the text that is fed next, where something outside it tells."""

    def finish(self) -> None:  # noqa: B027
        """No more text will come: take what is whole of an unfinished last record. Not called under `--follow`."""

    @abstractmethod
    def runs(self) -> list[Run]:
        """All that has been read, as new objects; none if there is no metric. `feed` may be called afterwards."""


class WholeText(Parser):
    """For a text that has no records of its own, and so is read when all of it is there."""

    def __init__(self, read: Callable[[str], list[Run]]) -> None:
        self._read = read
        self._pieces: list[str] = []
        self._finished = False

    def feed(self, text: str) -> None:
        self._pieces.append(text)
        if sum(map(len, self._pieces)) > MAX_RECORD:
            raise SourceError(f"over {MAX_RECORD // 2**20} MB of lists of numbers. Save them as CSV, with a header.")

    def finish(self) -> None:
        self._finished = True

    def runs(self) -> list[Run]:
        """Without a last number that may still grow."""
        text = "".join(self._pieces)
        return self._read(text if self._finished else text.rstrip("0123456789.eE+-"))
