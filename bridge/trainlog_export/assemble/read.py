"""Reads the items in one place, and gives a draft for each training in them."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from .. import growth, registry
from ..copying import replace
from ..discover.entry import Entry
from ..errors import NoMetricsError, SourceError
from ..files import File
from ..files.commits import last_commit
from ..identity.fingerprint import fingerprint_of
from ..listing import LFS_POINTER, LFS_START
from ..model import Run
from ..options import Options, flag
from ..secrets import secrets_in, text_without_secrets, without_secrets
from ..source import Item, Reading
from .copied_files import without_secrets_in_files
from .draft import LAST_COMMIT, MODIFICATION_TIME, Draft
from .join import judge
from .origin import is_supplement, origin_of
from .split import trainings, without_repeats
from .timing import placed, span_of

_SETTLING_SECONDS = 0.3
_MOST_TRIED = 8
_DESCRIBING, _REMARKING = ("params", "tags", "summary", "notes"), ("warnings", "left_behind", "resumes")
_FOR_SOME_SOURCES = ("step_key", "epoch_key", "time_key", "pattern", "encoding")


def read_item(entry: Entry, reading: Reading) -> list[Run]:
    try:
        runs = list(registry.sources()[entry.source].read(entry.item, reading))
    except SourceError as error:
        if not isinstance(error, NoMetricsError) and any(file.starts_with(LFS_START) for file in entry.item.files):
            raise SourceError(LFS_POINTER) from error
        raise
    if runs and (warnings := [warning for file in entry.item.files for warning in file.warnings]):
        runs[-1] = replace(without_unfinished(runs[-1]), warnings=[*runs[-1].warnings, *warnings])
    if any(run.unfinished for run in runs) and any(map(_is_being_written, entry.item.files)):
        return [without_unfinished(run) for run in runs]
    return runs


def _is_being_written(file: File) -> bool:
    time.sleep(_SETTLING_SECONDS if abs(time.time() - file.modified) < _SETTLING_SECONDS else 0)
    return File.at(file.path).size != file.size


def without_unfinished(run: Run) -> Run:
    metrics = {key: series[:-1] if key == run.unfinished else series for key, series in run.metrics.items()}
    return replace(run, metrics={key: series for key, series in metrics.items() if len(series)}, unfinished=None)


def drafts_of(entry: Entry, runs: Iterable[Run], options: Options) -> list[tuple[Draft, Run]]:
    """Each training in the runs of an item: as a draft, and as it was before it was placed in time."""
    item, counts = entry.item, Counter[str]()
    pieces: list[tuple[Run, int, bool]] = []
    for read in runs:
        metrics = {key: series for key, series in read.metrics.items() if len(series)}
        run = replace(read, metrics=metrics, source=text_without_secrets(item.address), name=read.name or entry.name)
        is_whole = item.mark or run.id or options.split is False
        for training in [run] if is_whole else trainings(run, at_every_return=bool(options.split)):
            training = replace(without_repeats(_cleaned(training)), supplement=is_supplement(entry, training))
            pieces.append((training, counts[run.name], run.name != entry.name and not run.id))
            counts[run.name] += 1
    if not pieces:
        raise NoMetricsError("holds no metrics")
    taken = registry.sources()[entry.source].options
    for name in (name for name in _FOR_SOME_SOURCES if name in options.choices and name not in taken):
        first = pieces[0][0]
        first.warnings = [*first.warnings, f"{flag(name)} does not apply to {first.format}, which is read as it is"]
    opening = growth.fingerprint(item.files[0]) if item.files and not item.id else ""
    ending = growth.ending(item.files[0], opening, item.files[0].size) if opening and not item.files[1:] else ""
    written, written_by = _last_written(item, [untimed for untimed, _, _ in pieces])
    next_start: dict[str, float] = {}
    drafts = []
    for untimed, number, is_labelled in reversed(pieces):
        # A training that another follows in its file was over when that one began.
        modified = next_start.get(untimed.name, written)
        run, has_span = placed(untimed, entry, number == 0, modified, [], options.zone, written_by)
        next_start[run.name] = span_of(run)[0]
        origins, ids = (origin_of(entry, run, number, is_labelled),), (run.id,) if run.id else ()
        fingerprint = fingerprint_of(run, origins, ids, _utc_offset(run, options))
        facts = modified, has_span, opening, ending, counts[run.name], written_by
        drafts.append((Draft(run, fingerprint, (entry,), options, *facts), untimed))
    return drafts[::-1]


def _last_written(item: Item, runs: list[Run]) -> tuple[float | None, str]:
    """When the item's newest file was written, and what says so."""
    if not item.files:
        return None, MODIFICATION_TIME
    if any(run.time != "recorded" and run.end is None for run in runs):
        commits = [last_commit(file) for file in item.files]
        if all(commits):
            return max(filter(None, commits)), LAST_COMMIT
    return max(file.modified for file in item.files), MODIFICATION_TIME


def _utc_offset(run: Run, options: Options) -> float | None:
    try:
        offset = datetime.fromtimestamp(run.start or 0, UTC).astimezone(options.zone).utcoffset()
    except ValueError, OverflowError, OSError:
        return None
    return offset.total_seconds() if offset else 0


def _cleaned(run: Run) -> Run:
    """A copy without secrets. The source may keep its own for the next read."""
    # Files are searched once it is known which are wanted, but only here are the params' own secrets at hand.
    if run.artifacts and (known := secrets_in(run.params)):
        run = without_secrets_in_files(run, known)
    skipped = Counter(run.skipped)
    described = {name: without_secrets(each, skipped) for name in _DESCRIBING if (each := getattr(run, name))}
    described |= {name: without_secrets(each) for name in _REMARKING if (each := getattr(run, name))}
    media = [
        replace(each, content=without_secrets(each.content, skipped)) if isinstance(each.content, str) else each
        for each in run.media
    ]
    unfinished = run.unfinished if run.unfinished in run.metrics else None
    return replace(run, media=media, skipped=skipped, unfinished=unfinished, **described)


def without_earlier_copies(read: Iterable[tuple[Draft, Run]]) -> Iterator[Draft]:
    """Lets go of each checkpoint as soon as a longer one has taken it in, so give the longest first.

    All that an earlier copy adds is the moment at which its last step was reached.
    """
    kept: list[tuple[Draft, Run, list[tuple[int, float]]]] = []
    for draft, untimed in read:
        for number in reversed(range(len(kept))[-_MOST_TRIED:]):
            longer, longer_untimed, checkpoints = kept[number]
            if longer.run.format != draft.run.format or not (verdict := judge(draft, longer)):
                continue
            if verdict[1].has_all_of_left:
                entries, joins = longer.entries + draft.entries, (*longer.joins, verdict[0])
                longer_untimed = replace(longer_untimed, params=untimed.params | longer_untimed.params)
                last_step = max((int(series.step[-1]) for series in draft.run.metrics.values()), default=0)
                checkpoints = checkpoints + [(last_step, draft.modified or 0)] * bool(draft.modified)
                kept[number] = replace(longer, entries=entries, joins=joins), longer_untimed, checkpoints
                break
        else:
            kept.append((draft, untimed, []))
    for draft, untimed, checkpoints in kept:
        if draft.joins:
            old = draft.fingerprint
            is_first = old.leader.number == 0
            run, has_span = placed(
                untimed, draft.entries[0], is_first, draft.modified, checkpoints, draft.options.zone, draft.modified_by
            )
            fingerprint = fingerprint_of(run, old.origins, old.ids, old.zone)
            draft = replace(draft, run=run, fingerprint=fingerprint, has_span=has_span)
        yield draft
