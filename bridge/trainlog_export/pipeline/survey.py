"""Reads every batch once, before anything is written, to learn which of them belong together.

Fingerprints stay in memory. Beyond a limit, the runs wait on the disk until their turn comes.
"""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from ..assemble.draft import Draft
from ..copying import replace
from ..identity.fingerprint import Fingerprint
from ..model import Run
from ..options import Options
from ..rules import Rules, Setting
from .batches import Batch, Problem, is_chosen, read_batch
from .settings import for_chosen_only, names_of, options_for_run, settings_for_run
from .workers import Job, Workers

_KEPT_IN_MEMORY_BYTES = 48 * 2**20
_RUN_BYTES = 10_000


class Part(NamedTuple):
    """One training in one place, in brief."""

    fingerprint: Fingerprint
    name: str
    project: str | None
    parent: str | None
    path: tuple[str, ...]
    options: Options
    settings: tuple[Setting, ...] = ()
    """The entries of the rules that apply to it."""


@dataclass(frozen=True)
class Surveyed:
    """A batch, and what a first reading has shown of it."""

    batch: Batch
    parts: Sequence[Part] | None = None
    """None for a run in a tracker's store, which is not read before its turn."""
    problems: Sequence[Problem] = ()
    drafts: list[Draft] | bytes | slice | None = None
    """As they are, pickled, or as a stretch of the spool. None if they have to be read again."""

    @classmethod
    def of(cls, batch: Batch, drafts: list[Draft], problems: Sequence[Problem]) -> Surveyed:
        parts = [
            Part(d.fingerprint, d.run.name, d.run.project, d.run.parent, d.entries[0].parts, batch.options)
            for d in drafts
        ]
        return cls(batch, parts, problems, drafts)

    def with_rules(self, rules: Rules) -> Surveyed:
        """Now that the names of its runs are known."""

        def with_options(part: Part) -> Part:
            fingerprint, options = part.fingerprint, self.batch.options
            settings = (*self.batch.settings, *settings_for_run(fingerprint, part.path, rules))
            options = options_for_run(
                options, settings, Run(project=part.project, id=next(iter(fingerprint.ids), None))
            )
            chosen = is_chosen(options, names_of(part.name, part.path, fingerprint.ids), None)
            return part._replace(options=for_chosen_only(options, chosen), settings=settings)

        return (
            replace(self, parts=[*map(with_options, self.parts)])
            if self.parts and (rules or self.batch.settings or self.batch.options.join)
            else self
        )

    def loaded(self, progress: Callable[[float], object]) -> tuple[list[Draft], list[Problem]]:
        """Its drafts, and the problems that are not reported yet."""
        if isinstance(self.drafts, list | bytes):
            return pickle.loads(self.drafts) if isinstance(self.drafts, bytes) else self.drafts, []
        drafts, problems = read_batch(self.batch, progress if self.parts is None else lambda size: None)
        return drafts, [problem for problem in problems if problem not in self.problems]


def survey_all(found: Sequence[Batch], workers: Workers, spool: Spool) -> list[Surveyed]:
    """A tracker's store is left unread, so that a long migration writes from its first minute on."""
    has_files = any(batch.entries[0].item.path for batch in found)
    items = [batch.entries[0].item for batch in found]
    to_read = [batch for batch, item in zip(found, items, strict=True) if item.path or (item.mark and has_files)]
    here = partial(_survey, progress=workers.progress)
    if len(to_read) == 1 and not workers.is_cluster:
        done = list(here(to_read))
    else:
        job = Job(here, partial(_survey_there, keep=not workers.is_cluster), lambda share, error: here(share))
        done = [spool.put(each) for each in workers.do(job, to_read)]
    by_item = {each.batch.entries[0].key: each for each in done}
    # A batch that has been to a worker and back is a copy, which need not stay in memory.
    return [replace(by_item.get(batch.entries[0].key) or Surveyed(batch), batch=batch) for batch in found]


def _survey(batches: Iterable[Batch], progress: Callable[[float], object] = lambda size: None) -> Iterator[Surveyed]:
    return (Surveyed.of(batch, *read_batch(batch, progress)) for batch in batches)


def _survey_there(share: list[Batch], keep: bool) -> list[Surveyed]:
    """Without `keep`, no points come back: a cluster's workers read them again rather than send them around."""
    return [pickled(each) if keep else replace(each, drafts=None) for each in _survey(share)]


def pickled(surveyed: Surveyed) -> Surveyed:
    """Fit to be sent. A source may hand over its files through functions that cannot be: then it is read again."""
    if not isinstance(surveyed.drafts, list):
        return surveyed
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        return replace(surveyed, drafts=pickle.dumps(surveyed.drafts, pickle.HIGHEST_PROTOCOL))
    return replace(surveyed, drafts=None)


class Spool:
    """Keeps the first runs in memory, and the rest in a nameless file that not even a kill leaves behind."""

    def __init__(self) -> None:
        self._room, self._lock = _KEPT_IN_MEMORY_BYTES, threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        return TemporaryFile()

    def put(self, surveyed: Surveyed) -> Surveyed:
        self._room -= surveyed.batch.size + _RUN_BYTES * len(surveyed.parts or ())
        if self._room > 0 or not isinstance(drafts := (surveyed := pickled(surveyed)).drafts, bytes):
            return surveyed
        with self._lock, suppress(OSError):  # with the disk full, they are read again
            start = self._file.seek(0, 2)
            return replace(surveyed, drafts=slice(start, start + self._file.write(drafts)))
        return replace(surveyed, drafts=None)

    def get(self, surveyed: Surveyed) -> Surveyed:
        if not isinstance(stretch := surveyed.drafts, slice):
            return surveyed
        with self._lock, suppress(OSError):
            self._file.seek(stretch.start)
            return replace(surveyed, drafts=self._file.read(stretch.stop - stretch.start))
        return replace(surveyed, drafts=None)

    def close(self) -> None:
        if "_file" in vars(self):
            with suppress(OSError):
                self._file.close()
