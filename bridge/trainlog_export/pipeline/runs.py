"""From a task to its whole runs, each with a name, in the order in which they are to be matched."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ..assemble.draft import Draft
from ..assemble.join import joined
from ..assemble.timing import UNDATED, span_of, with_user_times
from ..errors import DestinationError, SourceError
from ..identity.rule import share_place
from ..results import failure
from ..sync.catalog import Catalog
from ..sync.match import homes_of, is_named_after
from ..sync.naming import Names
from .batches import Problem, is_chosen
from .tasks import Task, free_name


@dataclass(frozen=True)
class Named:
    draft: Draft
    name: str
    """What it is called if it is new to the destination."""
    path_name: str
    """The same before `--name`."""
    lookalikes: list[str]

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
    drafts, problems = list[Draft](), list[Problem]()
    for member in task.members:
        more_drafts, more_problems = member.loaded(progress)
        drafts, problems = drafts + more_drafts, problems + more_problems
    drafts = joined([_with_homes(draft, catalog) for draft in drafts] if catalog and drafts[1:] else drafts)
    runs, in_projects = [], dict[str, Names]()
    for draft in drafts:
        project = catalog.project(draft.options, draft.run.project) if catalog else None
        names = in_projects.setdefault(
            project.name if project else "", Names(project.places_by_name if project else {})
        )
        name = task.names.get(draft.run.name)
        if name is None or not names.reserve(name, draft.fingerprint.leader):
            with suppress(DestinationError):
                project.listed() if project and not draft.fingerprint.ids else None
            name = free_name(names, draft.run.name, draft.fingerprint, draft.entries[0].parts)
        own = {origin.address for origin in draft.fingerprint.origins}
        alike = (each for origin in draft.fingerprint.origins for each in task.lookalikes.get(origin, ()))
        runs.append(Named(draft, name, name, [each for each in dict.fromkeys(alike) if each not in own]))
    is_alone = task.alone and sum(run.is_chosen(run.name) for run in runs) == 1
    runs = [_with_given_name(run, is_alone) for run in runs]
    for run in [run for run in runs if _is_undated(run.draft)]:
        runs.remove(run)
        error = SourceError("nothing tells when it ran; add --start-time or --end-time")
        problems += [failure(run.name, run.draft.run.source, error)] if run.is_chosen(run.name) else []
    parents = {each: run.draft.run.parent for run in runs for each in run.draft.fingerprint.ids}
    return sorted(runs, key=partial(_precedence, parents, catalog)) if catalog and runs[1:] else runs, problems


def _with_homes(draft: Draft, catalog: Catalog) -> Draft:
    with suppress(DestinationError):
        if not draft.options.replace:
            return replace(draft, homes=homes_of(draft, catalog.project(draft.options, draft.run.project)))
    return draft


def _with_given_name(run: Named, is_alone: bool) -> Named:
    given = run.draft.options.name
    return Named(run.draft, given if is_alone else f"{given}/{run.name}", run.name, run.lookalikes) if given else run


def _is_undated(draft: Draft) -> bool:
    return draft.run.anchor == UNDATED and draft.options.start_time is None and draft.options.end_time is None


def _precedence(parents: dict[str, str | None], catalog: Catalog, run: Named) -> tuple[int, ...]:
    """Parents come first. Of several that may have grown from one stored run, the likeliest comes first."""
    draft, ancestors = run.draft, set()
    parent = draft.run.parent
    while parent in parents and parent not in ancestors:
        ancestors.add(parent)
        parent = parents[parent]
    ours, claims = draft.fingerprint, [(False, False, False, False)]
    with suppress(DestinationError):
        for known in catalog.project(draft.options, draft.run.project).candidates(ours):
            theirs = known.mark.fingerprint
            is_named_so = ours.leader.name == theirs.leader.name and is_named_after(known, draft)
            same_params = ours.params[1:] == theirs.params[1:]
            claims.append((share_place(ours, theirs), ours.digest == theirs.digest, same_params, is_named_so))
    return len(ancestors), *(not claim for claim in max(claims))
