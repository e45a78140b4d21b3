"""What else lies in a log's folder: files by name, and the logs of other jobs."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from trainlog_export.errors import SourceError
from trainlog_export.files import File, is_local
from trainlog_export.listing import is_archive, why_never_a_log
from trainlog_export.metric_names import VALIDATION_WORDS

from ..file_names import group_of
from ..patterns import regex
from .names import RESULTS, SETTINGS

_MANY_FILES = 200
_HEADER_BYTES = 4096
_PART_OF_A_JOB = regex(rf"(?i)(?<![a-z])(?:train(?:ing)?|{VALIDATION_WORDS}|(?:rank|gpu|worker|node)[-_]?\d+)")
_NUMBER = regex(r"(\d+)")
_NO_LOG = regex(r"\..*|.*tfevents.*|.*monitor\.csv|(?:tokenizer|vocab|merges|.*tokens|.*config|requirements).*")

_large_folders: dict[Path, tuple[int, Neighbours]] = {}


class Neighbours:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @staticmethod
    def at(folder: Path) -> Neighbours:
        """A large folder is listed once for all its logs, unless it changes."""
        version = 0
        if is_local(folder):
            with suppress(OSError):
                version = folder.stat().st_mtime_ns
        if (known := _large_folders.get(folder)) and known[0] == version:
            return known[1]
        neighbours = Neighbours(folder)
        if len(neighbours._names or ()) > _MANY_FILES:
            if len(_large_folders) > 1:  # a log's folder and the one above are in use together
                del _large_folders[next(iter(_large_folders))]
            _large_folders[folder] = version, neighbours
        return neighbours

    def files(self, names: Iterable[str]) -> Iterator[tuple[str, File]]:
        """Those of these relative paths that are files."""
        for name in names:
            if self._names is None or name.partition("/")[0] in self._names:
                with suppress(OSError):  # a folder that may not be entered, or a server that refuses the question
                    if (path := self.folder / name).is_file():
                        yield name, File.at(path)

    def jobs_like(self, log: File) -> list[str]:
        """The logs that the same program wrote here, a name for each job, in the order of their numbers.

        Their names differ only in numbers, or they are tables with one header. The logs of one job's phases or
        processes count once.
        """
        name = log.path.name
        alike = self._by_pattern.get(_pattern(name), [_job(name)])
        return self._by_header[header] if len(alike) == 1 and (header := self._headers.get(name)) else alike

    def is_last_job(self, log: File) -> bool:
        return self.jobs_like(log)[-1] == _job(log.path.name)

    def other_jobs(self, log: File) -> list[str]:
        """The files that could be logs, but for this one and those that hold the other metrics of its run."""
        group = group_of(log.name)
        return [name for name in self._logs if name != log.path.name and not (group and group_of(name) == group)]

    @cached_property
    def _names(self) -> frozenset[str] | None:
        """None where the folder cannot be listed, as on a web server."""
        try:
            if is_local(self.folder):
                return frozenset(os.listdir(self.folder))
            if not getattr(self.folder, "protocol", "").startswith("http"):
                return frozenset(path.name for path in self.folder.iterdir())
        except OSError:
            pass
        return None

    @cached_property
    def _logs(self) -> list[str]:
        names = sorted(set(self._names or ()).difference(SETTINGS, RESULTS))
        names = [name for name in names if not (why_never_a_log(name) or is_archive(name) or _NO_LOG.fullmatch(name))]
        return [name for name, file in self.files(names) if file.size] if len(names) > 1 else names

    @cached_property
    def _by_pattern(self) -> dict[str, list[str]]:
        return _jobs_by({name: _pattern(name) for name in self._logs})

    @cached_property
    def _headers(self) -> dict[str, str]:
        tables = [name for name in self._logs if name.endswith((".csv", ".tsv"))]
        headers = {}
        for name, file in self.files(tables if len(tables) > 1 else ()):
            with suppress(OSError, SourceError):
                headers[name] = file.head(_HEADER_BYTES).partition(b"\n")[0].decode("latin-1")
        return headers

    @cached_property
    def _by_header(self) -> dict[str, list[str]]:
        return _jobs_by(self._headers)


def _jobs_by(keys: dict[str, str]) -> dict[str, list[str]]:
    """From each log's key to each key's jobs."""
    jobs = defaultdict(set)
    for name, key in keys.items():
        jobs[key].add(_job(name))
    return {key: sorted(alike, key=_in_numeric_order) for key, alike in jobs.items()}


def _job(name: str) -> str:
    return group_of(name) or _PART_OF_A_JOB.sub("", name)


def _pattern(name: str) -> str:
    return _NUMBER.sub("0", _job(name))


def _in_numeric_order(name: str) -> list[str]:
    return [part.zfill(20) for part in _NUMBER.split(name)]
