"""The contract of a source: list runs cheaply, then read them one item at a time.

A source is a subclass of `Source` under the entry point group `trainlog_export.sources`. Every search imports
every source, so its module must import nothing slow. It opens files read-only, executes nothing in them, never
samples, and counts what it leaves out in `Run.skipped`.

The bridge does the rest for every source: names runs after their paths, drops exact repeats, splits appended
trainings, joins the files of one run, finds dates in file names, works out missing times and removes secrets.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .files import File, Folder
from .model import Run

if TYPE_CHECKING:
    from .assets import AssetSource


@dataclass(frozen=True)
class Item:
    """Something to read, which gives one run or a few. It is pickled for worker processes."""

    address: str
    """For messages and results, with no password in it."""
    path: Path | None = None
    """The file or folder that names the run. Items that lie in one run's folder may be joined into one run.
    None for a run in a store of many, which is never joined."""
    files: tuple[File, ...] = ()
    """The files that hold the points. The last modification may date the run, and `--follow` watches them."""
    name: str | None = None
    """The run's own name, if it has one. With `start`, it lets `--runs` and `--since` choose runs unread."""
    start: float | None = None
    id: str | None = None
    """As `Run.id`."""
    parent: str | None = None
    """As `Run.parent`."""
    mark: str | None = None
    """The mark, if this tool wrote the run. The run is then read as `Sink.read` would give it."""
    version: str = ""
    """For an item without `files`: any text that changes when the run does, for `--follow`."""
    detail: Any = None
    """Whatever else `Source.read` needs."""


@dataclass
class Reading:
    """The user's options for reading, and what a source tells the bridge beside its runs."""

    format: str | None = None
    """`--from`: one of the source's `formats`, to use without detection."""
    step_key: str | None = None
    epoch_key: str | None = None
    time_key: str | None = None
    pattern: str | None = None
    """The first of `patterns`."""
    timezone: tzinfo | None = None
    """For times written without one; None is the local zone."""
    artifacts: bool = True
    memory: dict[str, Any] | None = None
    """Under `--follow`, kept for the item from one `read` to the next, so that only new bytes need parsing.
    Every `read` still returns the whole run, and never a last line that is incomplete."""
    progress: Callable[[int], object] = lambda size: None
    """May be called with the number of bytes read since the last call."""
    skipped: Counter[str] = field(default_factory=Counter)
    """What a listing leaves out that belongs to no run: `deleted runs`, `registered models`."""
    left_behind: list[str] = field(default_factory=list)
    """The same by name, a line each."""
    assets: list[AssetSource] = field(default_factory=list, kw_only=True)
    """One for each listed store that may keep more than runs; see `trainlog_export.assets`."""
    runs: Sequence[str] = ()
    since: float | None = None
    """`--runs` (globs on a name or id) and `--since`. The bridge applies them; a source may too, to list less."""
    patterns: tuple[str, ...] = ()
    """Each `--pattern`."""
    split: bool | None = None
    """False for `--no-split`: a source that tells trainings apart by itself gives them as one run."""
    encoding: str | None = None
    """`--encoding`: of text files, by a name that Python's codecs know. None is UTF-8, UTF-16 or Windows-1252."""

    def __post_init__(self) -> None:
        self.patterns = self.patterns or ((self.pattern,) if self.pattern else ())


class Source(ABC):
    order: int = 50
    """Sources with a lower number are offered a folder first."""
    schemes: tuple[str, ...] = ()
    """Addresses that go to `list`, by their scheme up to any `+`: `wandb`, `sqlite`, `mlflow`."""
    options: tuple[str, ...] = ()
    """Which of `step_key`, `epoch_key`, `time_key`, `pattern` and `encoding` it heeds. Others get a warning."""

    @abstractmethod
    def formats(self) -> Iterable[str]:
        """The values of `Run.format` that it gives, and that `--from` takes."""

    def find(self, folder: Folder, reading: Reading) -> Iterable[Item]:
        """Claim what it can read in a folder. A tree may have 100,000 files, so look at as little as possible.

        Zip and tar files are among `folder.files`; those that no source claims are unpacked and searched.
        """
        return ()

    def list(self, address: str, reading: Reading) -> Iterable[Item]:
        """The runs at an address with one of its `schemes`."""
        return ()

    @abstractmethod
    def read(self, item: Item, reading: Reading) -> Iterable[Run]:
        """Every point of the item. Raises `SourceError`; the bridge puts the item's address before the message."""

    def close(self) -> None:  # noqa: B027
        """Let go of files and connections when a call ends. The source may be used again afterwards."""
