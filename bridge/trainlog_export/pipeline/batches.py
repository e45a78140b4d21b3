"""Sorts items into batches, which are read together, and reads them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from ..assemble.draft import Draft
from ..assemble.provenance import taken_back
from ..assemble.read import drafts_of, read_item, without_earlier_copies
from ..discover.entry import Entry
from ..errors import NoMetricsError
from ..model import Run
from ..options import Options
from ..results import PassedOver, Result, explain, failure
from ..rules import Rules, Setting, applied
from ..source import Reading
from ..sync.copies import as_copy, mark_of, restored
from .settings import BEFORE_READING, settings_for_item

Problem = Result | PassedOver
ReadItem = Callable[[Entry, Reading], Iterable[Run]]


@dataclass(frozen=True)
class Batch:
    """The items in one place, such as the checkpoints of a run."""

    entries: tuple[Entry, ...]
    options: Options
    """The flags, and what the rules say about reading."""
    settings: tuple[Setting, ...] = ()

    @cached_property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)

    @property
    def is_scratch(self) -> bool:
        """A scratch copy, such as an unpacked archive, is on this machine alone."""
        return any(entry.scratch for entry in self.entries)


def batches(entries: Sequence[Entry], options: Options, rules: Rules | None = None) -> list[Batch]:
    """Leaves out what `--runs` and `--since` rule out unread. A log, and what lies beside it, has to be read first."""
    is_choosing = bool(options.runs or options.since)
    with_logs = {entry.folder for entry in entries if is_choosing and entry.is_file}
    by_place: dict[Hashable, tuple[list[Entry], tuple[Setting, ...]]] = {}
    for number, entry in enumerate(entries):
        item = entry.item
        if (
            not is_choosing
            or is_chosen(options, [entry.name, "/".join(entry.parts)], item.id, item.start, in_part=True)
            or entry.folder in with_logs
        ):
            settings = settings_for_item(entry, rules) if rules else ()
            place = entry.place if item.path and not (item.mark or entry.in_memory) else number
            by_place.setdefault((place, *(each.number for each in settings)), ([], settings))[0].append(entry)
    return [
        Batch(tuple(each), applied(options, settings, BEFORE_READING), settings) for each, settings in by_place.values()
    ]


def is_chosen(
    options: Options, names: Sequence[str], run_id: str | None, start: float | None = None, in_part: bool = False
) -> bool:
    """With `in_part`, a glob need only fit the end of a name."""
    if start is not None and start < (options.since or start):
        return False
    names = [*names, *([run_id, run_id.partition(":")[2]] if run_id else [])]
    globs = [*options.runs, *(f"*/{glob}" for glob in options.runs if in_part)]
    return not globs or any(glob == name or fnmatchcase(name, glob) for glob in globs for name in names)


def read_batch(
    batch: Batch, progress: Callable[[float], object] = lambda size: None, read: ReadItem = read_item
) -> tuple[list[Draft], list[Problem]]:
    options, problems = batch.options, list[Problem]()
    if options.skip:
        return [], [PassedOver(entry.item.address, f"skipped by {options.skip[0]}") for entry in batch.entries]

    def trainings() -> Iterator[tuple[Draft, Run]]:
        for entry in sorted(batch.entries, key=lambda entry: -entry.size):
            share, mark = Share(entry.size, progress), mark_of(entry.item)
            try:
                reading = options.reading()
                reading.progress = share.of(entry.size)
                runs = read(entry, reading)
                found = drafts_of(entry, [restored(run, mark) for run in runs] if mark else runs, options)
                yield from (
                    (as_copy(draft, mark) if mark else taken_back(draft, untimed), untimed) for draft, untimed in found
                )
            except Exception as error:
                if isinstance(error, NoMetricsError) and (options.follow or not entry.named):
                    problems.append(PassedOver(entry.item.address, explain(error)))
                elif is_chosen(options, [entry.name], entry.item.id):
                    problems.append(failure(entry.name, entry.item.address, error))
            share.finish()

    drafts = without_earlier_copies(trainings()) if batch.entries[1:] else (draft for draft, _ in trainings())
    return list(drafts), problems


@dataclass
class Share:
    """Reports the progress of one piece of work, never more than its whole size."""

    size: float
    progress: Callable[[float], object]

    def of(self, total: int) -> Callable[[int], None]:
        """A function to call with each further amount of the total."""
        each = self.size / max(total, 1)
        return lambda amount: self._advance(amount * each)

    def finish(self) -> None:
        self._advance(self.size)

    def _advance(self, size: float) -> None:
        size = min(size, self.size)
        self.size -= size
        self.progress(size)
