"""The contract of a sink: keep runs with their marks, find them again, and give them back.

A sink is a callable under the entry point group `trainlog_export.sinks` that takes a `Target` and returns a
`Sink`, without writing or connecting. The bridge fits each run to the sink's `Limits`, decides what is new, and
verifies; a sink compares nothing and never looks inside a mark.

Whenever a sink is stopped, by a kill too:
- a run that holds any point of ours is found by its key, with a mark;
- it is `complete` only if all of the last write arrived;
- `read` gives exactly what is there, so that sending the rest doubles nothing.

A sink changes and removes only what this tool wrote. It raises `DestinationError`, or `TransientError` where
another try may work, and tells of its own waits and retries through `logging`. Worker processes each open the
sink, and write at the same time, but never under the same key.
"""

import shlex
import shutil
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .model import FileKind, Run
from .source import Item

if TYPE_CHECKING:
    from .assets import AssetSink

DEFAULT_PROJECT = "trainlog-import"


@dataclass(frozen=True)
class Target:
    """Where the user wants the runs. A field is None unless the user gave it."""

    dest: str | None = None
    project: str | None = None
    entity: str | None = None
    offline: bool = False


@dataclass(frozen=True)
class NameRules:
    """Which names a destination takes. The default takes any."""

    refused: str | None = None
    """A regular expression; each match becomes `_`."""
    length: int | None = None
    reserved: str | None = None
    """A regular expression for whole names that the destination keeps for itself."""
    path_form: bool = False
    """A name must be a normal relative path: no empty, `.` or `..` part, and no leading `..`."""
    as_files: bool = False
    """Names become files: `a` and `a/b` cannot both be there, letter case may fold, a part has 255 bytes."""


@dataclass(frozen=True)
class Limits:
    """What a destination cannot hold. The default holds everything, the less usual things as plain files."""

    metric_names: NameRules = NameRules()
    param_names: NameRules = NameRules()
    """For the top level of params, and for tags."""
    artifact_names: NameRules = NameRules()
    """Beyond what any file system refuses, which the bridge always sees to."""
    run_names: NameRules = NameRules()
    project_names: NameRules = NameRules()
    text_params: bool = False
    """Params are flat and text; the bridge makes them so."""
    param_length: int | None = None
    tag_length: int | None = None
    """For tag values and notes."""
    param_count: int | None = None
    tag_count: int | None = None
    """The bridge puts those beyond the count into an artifact."""
    summary: bool = True
    """If not, the bridge turns summary numbers into points at the last step, and other values into tags."""
    artifacts: bool = True
    media: bool = True
    float32: bool = False
    """The sink rounds values to float32."""
    sql_floats: bool = False
    """The sink stores an infinity as the largest double, and -0.0 as 0.0."""
    milliseconds: bool = False
    """The sink stores times as `rint(time * 1000)`, and points that are then equal in all respects only once."""
    step_order: bool = False
    """Each metric must come in step order, and only the last value of a step is shown; the bridge sorts."""
    rows: bool = False
    """The n-th points of all metrics at a step share a row with one time, which the bridge gives them all.
    System metrics are in no row. `Run.step_key` is kept free for the sink to store the step in."""
    kinds: frozenset[FileKind] = frozenset()
    """The kinds of file that the sink takes as media, and gives back with their `details` and `parts`. The bridge
    turns the others into artifacts. A sink without `artifacts` still gets those of these kinds, but for `file`."""
    artifact_versions: bool = False
    """If not, the bridge describes them in one more artifact."""


@dataclass(frozen=True)
class Stored:
    """A run of ours at the destination."""

    id: str
    name: str
    mark: str
    complete: bool = True
    deleted: bool = False
    detail: Any = field(default=None, compare=False)
    """Whatever else the sink needs to get at it."""


@dataclass(frozen=True)
class Write:
    """One run to create or extend."""

    project: str
    key: str
    """16 hex digits to find the run by. Several runs may share one."""
    mark: str
    """ASCII text of any length, to keep with the run in place of an earlier mark."""
    run: Run
    """The whole run as it must be afterwards. Its name, status, params, tags and so on replace the stored ones.

    `run.source` is shown where a live run shows its script.
    """
    new: Run
    """The same, with only the points, media and artifacts that the destination lacks."""
    extends: Stored | None = None
    replaces: Stored | None = None
    """A run that this new one supersedes. A sink may take over its place and id, if no moment is without a whole
    copy; otherwise the bridge removes it afterwards."""
    parent: str | None = None
    """The id at the destination of the run's parent."""
    progress: Callable[[int], object] = lambda points: None
    """To call with the number of points written since the last call."""


def command_line(program: str, *arguments: object) -> str:
    """A line for `how_to_view` that works as printed, also if this environment's programs are not on the PATH."""
    installed = shutil.which(program, path=sysconfig.get_path("scripts"))
    on_path = installed is None or shutil.which(program) == installed
    return shlex.join([program if on_path else str(installed), *map(str, arguments)])


class Sink(ABC):
    limits: Limits = Limits()
    address: str
    """The destination for messages, absolute, with no password in it."""
    path: Path | None = None
    """The file or folder, if the destination is one."""
    default_project: str = DEFAULT_PROJECT
    shared: bool = False
    """Whether workers on other machines would reach the same destination."""
    jobs: int | None = None
    """How many runs are best written at once; None for one on each core."""
    one_writer: bool = False
    """Whether processes must take turns to store points, so that long runs are best written by one."""
    batches: bool = False
    """Whether writes count only once `flush` confirms them."""
    remembers_deleted: bool = False
    """Whether `find` still gives a run after `remove`, as a deleted one."""

    def prepare(self) -> None:  # noqa: B027
        """Create the store, or fail within seconds. Called once before any write, and never in a dry run."""

    @abstractmethod
    def find(self, project: str, key: str) -> Sequence[Stored]:
        """Our runs with this key, oldest first, deleted ones too; none if the store or project is not there.

        Called for every run, so list a project once and keep that index up to date with own writes.
        """

    @abstractmethod
    def keys(self, project: str) -> Iterable[str]:
        """The keys of our runs in the project, from the index that `find` uses. Others may be among them."""

    def projects(self, is_wanted: Callable[[str], bool]) -> Iterable[str]:
        """Those that hold a run of ours whose key is wanted. A call that names no project finds its runs there."""
        return ()

    def refresh(self) -> None:  # noqa: B027
        """Forget what was listed: a write failed, or others may have written."""

    def holds(self, project: str, item: Item) -> str | None:
        """The id of the run, if this source item is itself a run in this project of this destination.

        The item may have nothing but an `id`: that of the run from which the source's run was once exported.
        """
        return None

    @abstractmethod
    def read(self, project: str, stored: Stored) -> Run:
        """The run from the destination itself, never from a cache.

        It has all that was written, within the limits: metrics, media, artifacts, params, tags, summary, notes,
        owner, group, status, start and end. Points, params and times come from where the tracker shows them;
        the sink keeps in a record of its own only what the tracker has no place for.
        """

    @abstractmethod
    def write(self, write: Write) -> str:
        """Store the run and return its id.

        A run that is extended keeps its id, unless the id is its name and that changes: then the sink writes a new
        run, and the bridge removes the old one.
        """

    @abstractmethod
    def remove(self, project: str, stored: Stored) -> None:
        """Remove a run of ours that has been replaced, or whose export is undone."""

    def reasons_to_keep(self, project: str, stored: Stored) -> Sequence[str]:
        """For `--undo`: what the run has that `read` does not give, such as files that someone has added."""
        return ()

    def flush(self) -> Mapping[str, str]:
        """Deliver what was written since the last flush. Returns the reason for each id that did not arrive."""
        return {}

    def assets(self) -> AssetSink | None:
        """What takes the things that belong to no run, such as registered models; see `trainlog_export.assets`."""
        return None

    @abstractmethod
    def how_to_view(self, projects: Sequence[str]) -> Sequence[str]:
        """Closing lines with the exact command or link that shows the runs."""

    def link(self, project: str, run_id: str) -> str | None:
        """An `http(s):` or `file:` address at which a browser shows the run, with no credential in it.

        Asked for each run of a report, so it should need no request for each.
        """
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of connections and processes."""
