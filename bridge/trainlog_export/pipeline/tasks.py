"""Gathers surveyed batches into tasks, so that no two workers ever deal with the same run or give out the same name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from ..copying import replace
from ..errors import DestinationError
from ..identity.fingerprint import Fingerprint, Origin
from ..identity.index import Index
from ..identity.rule import may_be_same, resembles
from ..options import Options
from ..rules import applied
from ..sync.catalog import Catalog
from ..sync.copies import mark_of
from ..sync.match import HasMoved
from ..sync.naming import FreeNames, Names
from .batches import is_chosen
from .survey import Part, Surveyed

_MOST_LOOKALIKES = 3


@dataclass(frozen=True)
class Task:
    """Batches whose runs may be the same, or be each other's parents."""

    members: Sequence[Surveyed]
    names: dict[str, str] = field(default_factory=dict)
    """For each name that a run of the task has by its path, one that is free at the destination."""
    lookalikes: dict[Origin, list[str]] = field(default_factory=dict)
    """For each origin, the addresses of other runs that resemble it."""
    own_names: Collection[str] = ()
    """The names that the user has given to runs of this task, and to none of another."""
    is_new: bool = True
    """No stored run is known to be one of its runs."""

    @cached_property
    def size(self) -> int:
        return sum(member.batch.size for member in self.members)

    @property
    def is_scratch(self) -> bool:
        return any(member.batch.is_scratch for member in self.members)


def tasks(surveyed: Sequence[Surveyed], catalog: Catalog | None, has_moved: HasMoved) -> list[Task]:
    linker = _Linker(catalog, has_moved)
    links = [{number, *linker.links(number, member)} for number, member in enumerate(surveyed)]
    names = FreeNames(catalog)
    found = []
    for numbers in connected(list(enumerate(links))):
        stored_names = [name for number in numbers for name in linker.stored_names[number]]
        task = Task([surveyed[number] for number in numbers], is_new=not stored_names)
        parts = [(part.options, part) for member in task.members for part in member.parts or ()]
        for options, part in sorted(parts, key=lambda each: each[1].fingerprint.leader.rank):
            if part.name not in task.names:
                in_project = names.at(options, part.project)
                task.names[part.name] = free_name(in_project, part.name, part.fingerprint, part.path)
            origin = part.fingerprint.leader
            task.lookalikes.update({origin: alike} if (alike := linker.lookalikes.get(origin)) else {})
        if _may_be_chosen(task, parts, stored_names):
            found.append(task)
    return found


def with_own_names(tasks: Sequence[Task]) -> list[Task]:
    """A name that is given to exactly one run is its name. Otherwise it is put in front of theirs."""

    def given(task: Task) -> set[str]:
        unread = (applied(each.batch.options, each.batch.settings) for each in task.members if each.parts is None)
        options = (*unread, *(part.options for each in task.members for part in each.parts or ()))
        return {each.name for each in options if each.name}

    names = [given(task) for task in tasks]
    counts = Counter(name for each in names for name in each)
    return [
        replace(task, own_names={n for n in each if counts[n] == 1}) if each else task
        for task, each in zip(tasks, names, strict=True)
    ]


def free_name(names: Names, name: str, fingerprint: Fingerprint, path: Sequence[str]) -> str:
    """A tracker's run keeps its name, as it has an id to be told by."""
    return name if fingerprint.ids else names.take(name, fingerprint.leader, path)


def _may_be_chosen(task: Task, parts: Sequence[tuple[Options, Part]], stored_names: Sequence[str]) -> bool:
    if not parts or not parts[0][0].runs:
        return bool(parts) or any(member.parts is None for member in task.members)
    counts = Counter(part.name for _, part in parts)
    numbered = [f"{task.names[name]}-{n}" for name, count in counts.items() for n in range(2, count + 1)]
    names = [*task.names, *task.names.values(), *numbered, *stored_names]
    ids = [each for _, part in parts for each in part.fingerprint.ids]
    return any(is_chosen(parts[0][0], names, each) for each in ids or [""])


class _Linker:
    """Gives each batch the keys that it shares with those that it must be exported with."""

    def __init__(self, catalog: Catalog | None, has_moved: HasMoved) -> None:
        self._catalog, self._has_moved = catalog, has_moved
        self._index: Index[int] = Index()
        self._seen: list[tuple[int, Fingerprint]] = []
        self.lookalikes: dict[Origin, list[str]] = defaultdict(list)
        self.stored_names: dict[int, list[str]] = defaultdict(list)

    def links(self, number: int, member: Surveyed) -> Iterator[Hashable]:
        for options in [part.options for part in member.parts or ()] or [member.batch.options]:
            yield from [("join", options.join_group)] if options.join else []
        for entry in member.batch.entries if member.parts is None else ():
            mark = mark_of(entry.item)
            yield from filter(None, (entry.item.id, entry.item.parent))
            yield from (*mark.fingerprint.ids, *mark.parent[:1], mark.fingerprint.digest) if mark else ()
        for part in member.parts or ():
            ours = part.fingerprint
            yield from filter(None, (*ours.ids, part.parent))
            for other, theirs in map(self._seen.__getitem__, self._index.candidates(ours)):
                yield from [other] if may_be_same(ours, theirs) else []
                self._note_lookalikes(ours, theirs)
            self._index.add(len(self._seen), ours)
            self._seen.append((number, ours))
            # A destination that fails does so again for each run, and is reported then.
            with suppress(DestinationError):
                yield from self._stored_links(number, part)

    def _stored_links(self, number: int, part: Part) -> Iterator[Hashable]:
        if not self._catalog:
            return
        project, ours = self._catalog.project(part.options, part.project), part.fingerprint
        for known in project.candidates(ours):
            theirs = known.mark.fingerprint
            if may_be_same(ours, theirs, partial(self._has_moved, ours, theirs)):
                self.stored_names[number].append(known.stored.name)
                yield project.name, known.key
            elif not known.stored.deleted:
                self._note_lookalikes(ours, theirs)
        yield from (("format 1", origin.name) for origin in ours.origins if project.has_format1(origin.name))

    def _note_lookalikes(self, ours: Fingerprint, theirs: Fingerprint) -> None:
        noted, other = self.lookalikes[ours.leader], theirs.leader
        is_news = other.address not in (*noted, ours.leader.address, "") and len(noted) < _MOST_LOOKALIKES
        if is_news and not (ours.ids and theirs.ids) and resembles(ours, theirs):
            noted.append(other.address)


def connected[T](members: Sequence[tuple[T, Iterable[Hashable]]]) -> list[list[T]]:
    """The sets of members that shared keys link, in the order of their first members."""
    leader = list(range(len(members)))

    def root(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, (_, keys) in enumerate(members):
        for key in keys:
            leader[root(index)] = root(first_with.setdefault(key, index))
    sets: dict[int, list[T]] = defaultdict(list)
    for index, (member, _) in enumerate(members):
        sets[root(index)].append(member)
    return list(sets.values())
