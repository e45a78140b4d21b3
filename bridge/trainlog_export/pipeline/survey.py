"""Reads every batch once, before anything is written, to learn which of them belong together.

Only fingerprints stay in memory. The runs wait on the disk until their turn comes.
"""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from ..assemble.draft import Draft
from ..identity.fingerprint import Fingerprint
from ..model import Run
from ..options import Options
from ..rules import Rules, Setting
from .batches import Batch, Problem, is_chosen, read_batch
from .settings import for_chosen_only, names_of, options_for_run, settings_for_run

_KEPT_IN_MEMORY_BYTES = 16 * 2**20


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
            if self.parts and (rules or self.batch.options.join)
            else self
        )

    def loaded(self, progress: Callable[[float], object]) -> tuple[list[Draft], list[Problem]]:
        """Its drafts, and the problems that are not reported yet."""
        if isinstance(self.drafts, list | bytes):
            return pickle.loads(self.drafts) if isinstance(self.drafts, bytes) else self.drafts, []
        drafts, problems = read_batch(self.batch, progress if self.parts is None else lambda size: None)
        return drafts, [problem for problem in problems if problem not in self.problems]


def survey(
    batches: Iterable[Batch], keep: bool, progress: Callable[[float], object] = lambda size: None
) -> Iterator[Surveyed]:
    """Without `keep`, no points are given back: a cluster's workers read them again rather than send them around."""
    for batch in batches:
        surveyed, pickled = Surveyed.of(batch, *read_batch(batch, progress)), None
        # A source may hand over its files through functions that cannot be pickled.
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            pickled = pickle.dumps(surveyed.drafts, pickle.HIGHEST_PROTOCOL) if keep else None
        yield replace(surveyed, drafts=pickled)


class Spool:
    """A nameless file, so that not even a kill leaves it behind."""

    def __init__(self) -> None:
        self._file, self._lock = SpooledTemporaryFile(_KEPT_IN_MEMORY_BYTES), threading.Lock()  # noqa: SIM115

    def put(self, surveyed: Surveyed) -> Surveyed:
        if isinstance(surveyed.drafts, bytes):
            with self._lock, suppress(OSError):  # with the disk full, they are read again
                start = self._file.seek(0, 2)
                return replace(surveyed, drafts=slice(start, start + self._file.write(surveyed.drafts)))
            return replace(surveyed, drafts=None)
        return surveyed

    def get(self, surveyed: Surveyed) -> Surveyed:
        if not isinstance(stretch := surveyed.drafts, slice):
            return surveyed
        with self._lock, suppress(OSError):
            self._file.seek(stretch.start)
            return replace(surveyed, drafts=self._file.read(stretch.stop - stretch.start))
        return replace(surveyed, drafts=None)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
