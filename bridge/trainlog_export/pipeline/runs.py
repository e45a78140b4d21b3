"""From a task to its whole runs, each with a name, in the order in which they are to be matched."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ..assemble.draft import Draft
from ..assemble.join import joined
from ..assemble.timing import UNDATED, span_of, with_user_times
from ..copying import replace
from ..errors import DestinationError, SourceError
from ..identity.fingerprint import Origin
from ..identity.rule import share_place
from ..options import Options
from ..results import PassedOver, failure
from ..rules import Setting, applied
from ..sync.catalog import Catalog, Known
from ..sync.match import homes_of, is_named_after
from ..sync.naming import FreeNames
from .attach import with_attachments
from .batches import Problem, is_chosen
from .settings import options_for_run
from .tasks import Task, free_name


@dataclass(frozen=True)
class Named:
    """A whole run that is ready to be matched."""

    draft: Draft
    name: str
    """What it is called if it is new to the destination."""
    path_name: str
    """The same before `--name`."""
    lookalikes: list[str]
    prefix: str = ""
    """What `--name` puts in front of `path_name`."""

    def name_for(self, known: Known | None) -> str:
        """A stored run has taken its path's name itself, so a prefix goes in front of the one that it has."""
        return self.prefix + known.stored.name if self.prefix and known and known.has_our_name else self.name

    def is_chosen(self, stored_name: str) -> bool:
        draft, options = self.draft, self.draft.options
        if not options.runs and not options.since:
            return True
        names = [stored_name, self.path_name, draft.run.name, *(origin.name for origin in draft.fingerprint.origins)]
        start = span_of(with_user_times(draft, options.start_time, options.end_time))[0]
        return any(is_chosen(options, names, each, start) for each in (draft.run.id, *draft.fingerprint.ids))


def named_runs(
    task: Task, catalog: Catalog | None, progress: Callable[[float], object]
) -> tuple[list[Named], list[Problem]]:
    drafts, problems = _whole_drafts(task, catalog, progress)
    runs, in_projects = [], FreeNames(catalog)
    for draft in drafts:
        if draft.options.skip:
            problems.append(PassedOver(draft.run.source, f"{draft.run.name} is skipped by {draft.options.skip[0]}"))
            continue
        names = in_projects.at(draft.options, draft.run.project)
        name = task.names.get(draft.run.name)
        if name is None or not names.reserve(name, draft.fingerprint.leader):
            with suppress(DestinationError):
                if catalog and not draft.fingerprint.ids:
                    catalog.project(draft.options, draft.run.project).listed()
            name = free_name(names, draft.run.name, draft.fingerprint, draft.entries[0].parts)
        own = {origin.address for origin in draft.fingerprint.origins}
        alike = (each for origin in draft.fingerprint.origins for each in task.lookalikes.get(origin, ()))
        runs.append(Named(draft, name, name, [each for each in dict.fromkeys(alike) if each not in own]))
    given = Counter(run.draft.options.name for run in runs if run.is_chosen(run.name))
    runs = [_with_given_name(run, [name for name in task.own_names if given[name] == 1]) for run in runs]
    undated = SourceError(
        "nothing tells when it ran; add --start-time or --end-time (in Python, start_time or end_time)"
    )
    problems += [
        failure(r.name, r.draft.run.source, undated) for r in runs if _is_undated(r.draft) and r.is_chosen(r.name)
    ]
    runs = [run for run in runs if not _is_undated(run.draft)]
    parents = {each: run.draft.run.parent for run in runs for each in run.draft.fingerprint.ids}
    return sorted(runs, key=partial(_precedence, parents, catalog)) if runs[1:] else runs, problems


def _whole_drafts(
    task: Task, catalog: Catalog | None, progress: Callable[[float], object]
) -> tuple[list[Draft], list[Problem]]:
    """Joined, and each with the options that the rules give any of its files."""
    drafts, problems = list[Draft](), list[Problem]()
    settings: dict[Origin, Sequence[Setting]] = {}
    flags: dict[Origin, Options] = {}
    for member in task.members:
        found, more = member.loaded(progress)
        problems += more
        parts = {part.fingerprint.leader: part for part in member.parts or ()}
        for draft in found:
            origin = draft.fingerprint.leader
            part, options = parts.get(origin), member.batch.options
            settings[origin], flags[origin] = part.settings if part else member.batch.settings, options
            drafts.append(replace(draft, options=part.options if part else applied(options, settings[origin])))
    whole = []
    for draft in joined([_with_homes(each, catalog) for each in drafts] if catalog and drafts[1:] else drafts):
        of_all = [each for origin in draft.fingerprint.origins for each in settings.get(origin, ())]
        draft = replace(draft, options=options_for_run(flags[draft.fingerprint.leader], of_all, draft.run))
        try:
            whole.append(with_attachments(draft))
        except (OSError, ValueError) as error:
            problems.append(failure(draft.run.name, draft.run.source, SourceError(f"--attach: {error}")))
    return whole, problems


def _with_homes(draft: Draft, catalog: Catalog) -> Draft:
    options, homes = draft.options, frozenset[str]()
    with suppress(DestinationError):
        homes = homes if options.replace else homes_of(draft, catalog.project(options, draft.run.project))
    # Only all the files of a stored run together can show that it is not the only copy.
    if options.undo and len(homes) == 1 and not options.join and draft.trainings == 1:
        options = replace(options, join=True, join_group=hash(homes))
    return replace(draft, homes=homes, options=options)


def _with_given_name(run: Named, own_names: Collection[str]) -> Named:
    given = run.draft.options.name
    if not given:
        return run
    if given in own_names:
        return replace(run, name=given)
    prefix = "" if run.name.startswith(f"{given}/") else f"{given}/"
    return replace(run, name=prefix + run.name, prefix=prefix)


def _is_undated(draft: Draft) -> bool:
    return draft.run.anchor == UNDATED and draft.options.start_time is None and draft.options.end_time is None


def _precedence(parents: dict[str, str | None], catalog: Catalog | None, run: Named) -> tuple[int, ...]:
    """Parents come first. Of several that may have grown from one stored run, the likeliest comes first."""
    draft, ancestors = run.draft, set()
    parent = draft.run.parent
    while parent in parents and parent not in ancestors:
        ancestors.add(parent)
        parent = parents[parent]
    if not catalog:
        return (len(ancestors),)
    ours, claims = draft.fingerprint, [(False, False, False, False)]
    with suppress(DestinationError):
        for known in catalog.project(draft.options, draft.run.project).candidates(ours):
            theirs = known.mark.fingerprint
            is_named_so = ours.leader.name == theirs.leader.name and is_named_after(known, draft)
            same_params = ours.params[1:] == theirs.params[1:]
            claims.append((share_place(ours, theirs), ours.digest == theirs.digest, same_params, is_named_so))
    return len(ancestors), *(not claim for claim in max(claims)), ours.leader.rank
