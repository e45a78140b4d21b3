"""What the two sinks share: a folder for each project, and in it a table for each run."""

import json
import logging
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from trainlog_export.errors import DestinationError, SourceError, UsageError
from trainlog_export.files import File, to_path
from trainlog_export.model import Run
from trainlog_export.sink import NameRules, Sink, Stored, Target, Write
from trainlog_export.source import Item
from trainlog_export.values import short_hash
from trainlog_export.writing import safe_file_name

log = logging.getLogger(__name__)

UTF8_NAMES = NameRules(refused="[\0\ud800-\udfff]")


class TableSink(Sink):
    """A run's id is the name of its table, without the ending. Every write replaces the whole table."""

    format: str
    path: Path

    def __init__(self, target: Target) -> None:
        if "://" in (target.dest or "").removeprefix("file://"):
            raise UsageError(f"--to {self.format} writes to a folder on a disk; export to one, and copy it afterwards")
        self.path = to_path(target.dest or self.format)
        self.address = str(self.path)
        self._projects: dict[str, dict[str, dict[str, Stored]]] = {}

    @abstractmethod
    def _tables(self, folder: Path) -> list[Path]:
        """The tables that may be ours."""

    @abstractmethod
    def _stored(self, table: Path) -> tuple[str, Stored] | None:
        """The key and the run, if the table is ours."""

    @abstractmethod
    def _read(self, table: File) -> Run: ...

    @abstractmethod
    def _write(self, table: Path, write: Write) -> None: ...

    @abstractmethod
    def _remove(self, table: Path) -> None: ...

    def _can_take_over(self, table: Path) -> bool:
        """Whether another run can take the place of this one in a single step."""
        return True

    def prepare(self) -> None:
        if self.path.is_file():
            raise DestinationError(
                f"{self.path} is a file; --to {self.format} needs a folder, for a table for each run"
            )
        self.path.mkdir(parents=True, exist_ok=True)

    def find(self, project: str, key: str) -> Sequence[Stored]:
        return list(self._index(project).get(key, {}).values())

    def keys(self, project: str) -> list[str]:
        return list(self._index(project))

    def projects(self, is_wanted: Callable[[str], bool]) -> list[str]:
        return [each.name for each in self.path.glob("*/") if any(map(is_wanted, self._index(each.name)))]

    def refresh(self) -> None:
        self._projects.clear()

    def holds(self, project: str, item: Item) -> str | None:
        is_ours = item.mark and item.path and item.path == self._table(project, item.path.stem)
        return item.path.stem if item.path and is_ours else None

    def read(self, project: str, stored: Stored) -> Run:
        table = self._table(project, stored.id)
        with _blaming(table):
            return self._read(File(table, 0, 0))

    def write(self, write: Write) -> str:
        run_id = self._id_for(write)
        table = self._table(write.project, run_id)
        table.parent.mkdir(exist_ok=True)
        with _blaming(table):
            self._write(table, write)
        self._index(write.project).setdefault(write.key, {})[run_id] = Stored(run_id, write.run.name, write.mark)
        write.progress(write.new.points)
        return run_id

    def remove(self, project: str, stored: Stored) -> None:
        table = self._table(project, stored.id)
        with _blaming(table):
            self._remove(table)
        for runs in self._index(project).values():
            runs.pop(stored.id, None)

    def _id_for(self, write: Write) -> str:
        """A new id is the same on every try, so that the next call writes over what an interrupted one left."""
        if write.extends:
            return write.extends.id
        if write.replaces and self._can_take_over(self._table(write.project, write.replaces.id)):
            return write.replaces.id
        name, taken = safe_file_name(write.run.name), self._index(write.project).get(write.key, {})
        # Readers of a Parquet folder would pass over a file that begins with `_`.
        ids = (f"{name.lstrip('_.') or 'run'}-{short_hash(f'{write.key} {number}')[:8]}" for number in count())
        return next(each for each in ids if each not in taken and not self._table(write.project, each).exists())

    def _folder(self, project: str) -> Path:
        return self.path / safe_file_name(project)

    def _table(self, project: str, run_id: str) -> Path:
        return self._folder(project) / f"{run_id}.{self.format}"

    def _index(self, project: str) -> dict[str, dict[str, Stored]]:
        if project not in self._projects:
            index: dict[str, dict[str, Stored]] = {}
            for table in sorted(self._tables(self._folder(project))):
                try:
                    if found := self._stored(table):
                        index.setdefault(found[0], {})[table.stem] = found[1]
                except SourceError as error:
                    log.warning("%s is left as it is, and its run counts as not exported: %s", table, error)
            self._projects[project] = index
        return self._projects[project]


@contextmanager
def _blaming(table: Path) -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise DestinationError(f"{table}: {error}") from error


def quoted(path: Path) -> str:
    """As a Python string. In double quotes, it stays readable inside a shell's single ones."""
    return json.dumps(str(path), ensure_ascii=False)
