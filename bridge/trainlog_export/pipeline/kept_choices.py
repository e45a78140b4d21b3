"""Where an option is left out now, gives a file the project and the way of reading that its stored run has."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from .. import growth
from ..assemble.origin import address_of
from ..copying import replace
from ..errors import TrainlogError
from ..identity.evidence import probes_agree
from ..identity.fingerprint import Fingerprint
from ..identity.rule import may_be_same, share_place
from ..options import READING
from ..rules import AS_STORED, Setting, applied
from ..sink import DEFAULT_PROJECT
from ..sync.catalog import Catalog, Project
from ..sync.mark import NAME_DIGITS, name_digits
from .batches import Batch, read_batch
from .exporter import with_retries
from .survey import Surveyed


def with_kept_choices(surveyed: Sequence[Surveyed], catalog: Catalog | None) -> list[Surveyed]:
    with suppress(TrainlogError, OSError):  # a destination that fails is reported for each run
        # The tracker's environment variables name a project too.
        if catalog and catalog.sink.default_project in (DEFAULT_PROJECT, ""):
            surveyed = with_retries(
                partial(_in_their_projects, surveyed, catalog), catalog.refresh, catalog.sink.address
            )
    found = []
    for each in surveyed:
        batch = as_stored(each.batch, catalog) if each.parts is not None else each.batch
        # Only the fingerprints are kept, as there may be many such files.
        found.append(each if batch is each.batch else replace(Surveyed.of(batch, *read_batch(batch)), drafts=None))
    return found


def _in_their_projects(surveyed: Sequence[Surveyed], catalog: Catalog) -> Sequence[Surveyed]:
    """A run that is given no project, and is not in the default one, stays in the one that it was given before."""
    new = {
        number: [part.fingerprint for part in each.parts if not part.project]
        for number, each in enumerate(surveyed)
        if each.parts and not applied(each.batch.options, each.batch.settings).project
    }
    default = catalog.named(catalog.sink.default_project)
    new = {number: runs for number, runs in new.items() if runs and not _holds_any(default, runs)}
    digits = {name_digits(run.leader.name) for runs in new.values() for run in runs}
    names = set(catalog.sink.projects(lambda key: key[NAME_DIGITS] in digits)) if new else set()
    found = list(surveyed)
    for name in sorted(names - {default.name}, reverse=True):
        for number in (number for number, runs in new.items() if _holds_any(catalog.named(name), runs)):
            batch = surveyed[number].batch
            settings = (Setting(AS_STORED, {"project": name}), *batch.settings)
            found[number] = replace(surveyed[number], batch=replace(batch, settings=settings))
    return found


def _holds_any(project: Project, runs: Sequence[Fingerprint]) -> bool:
    """A name alone is no sign of that."""
    pairs = ((ours, known.mark.fingerprint) for ours in runs for known in project.candidates(ours))
    return any(
        share_place(ours, theirs)
        or ((ours.digest == theirs.digest or probes_agree(ours, theirs)) and may_be_same(ours, theirs))
        for ours, theirs in pairs
    )


def as_stored(batch: Batch, catalog: Catalog | None) -> Batch:
    """The batch with the options for reading that a run from its place has. `--replace` takes only those given now."""
    entry, options = batch.entries[0], batch.options
    if not catalog or options.skip or not entry.item.files:
        return batch
    ruled = {key for setting in batch.settings for key in setting.values}
    kinds = [name for name in ("attach", *(() if options.replace else READING)) if name not in ruled]
    with suppress(TrainlogError, OSError):
        read_with = catalog.project(applied(options, batch.settings), None).listed().read_with
        marks = read_with.get(address_of(entry), []) if read_with else []
        marks = marks or [
            m for m in read_with.get(entry.name, ()) if m.opening and growth.begins_as(entry.item.files[0], m.opening)
        ]
        kept = options.keeping(marks[-1].choices, kinds) if marks else options
        return batch if kept == options else replace(batch, options=kept)
    return batch
