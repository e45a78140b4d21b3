"""What a destination holds: its marks, listed once and indexed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from ..adapt.names import allowed_name
from ..errors import DestinationError, TransientError
from ..identity.fingerprint import Fingerprint
from ..identity.index import Index
from ..model import Run
from ..options import READING, Options
from ..sink import Sink, Stored
from ..values import short_hash
from .description import digest_of
from .format1 import is_format1
from .mark import NAME_DIGITS, Mark, key_of, name_digits


@dataclass(frozen=True)
class Known:
    """A run of ours at the destination."""

    key: str
    stored: Stored
    mark: Mark

    @property
    def has_our_name(self) -> bool:
        """Whether it is called as its path suggested, and not as someone chose."""
        digest = digest_of(self.stored.name)
        return self.mark.written.get("name", digest) == digest and "name" not in self.mark.choices


def copy_name(stored: Stored) -> str:
    """Names a stored run for good; an id that is a folder's name may be used again."""
    return short_hash(stored.id + stored.mark)


@dataclass(eq=False)
class Project:
    """The runs of one project. Indexes give keys, and what is under a key is looked up afresh after each write."""

    sink: Sink
    name: str
    places_by_name: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The names in use, each with the places of its runs."""
    read_with: dict[str, list[Mark]] = field(default_factory=lambda: defaultdict(list))
    """By address and by name, the marks of runs that were read with options."""
    _index: Index[str] = field(default_factory=Index)
    _lists: dict[tuple[str, str], dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    _indexed: set[str] = field(default_factory=set)
    _found: dict[str, list[Known]] = field(default_factory=dict)
    _damaged: dict[str, DestinationError] = field(default_factory=dict)
    _is_listed: bool = False

    def under(self, key: str) -> list[Known]:
        if key not in self._found:
            self._found[key] = [Known(key, each, Mark.parse(each.mark)) for each in self.sink.find(self.name, key)]
        return self._found[key]

    def changed(self, key: str) -> None:
        """After a write. The run is indexed anew at the next `refresh`, so one call's runs do not match each other."""
        self._found.pop(key, None)
        self._indexed.discard(key)

    def refresh(self) -> None:
        self._found, self._damaged, self._is_listed = {}, {}, False

    def listed(self) -> Project:
        for key in () if self._is_listed else [key for key in self.sink.keys(self.name) if key not in self._indexed]:
            try:
                for known in self.under(key):
                    self._add(known)
                self._indexed.add(key)
            except TransientError:
                raise
            except DestinationError as error:
                self._damaged[key[NAME_DIGITS]] = error
        self._is_listed = True
        return self

    def _add(self, known: Known) -> None:
        mark, fingerprint = known.mark, known.mark.fingerprint
        self._index.add(known.key, fingerprint)
        listed = [("replaces", name) for name in mark.replaces] + [("parent", id) for id in mark.parent[:1]]
        listed += [("copy", copy_name(known.stored)), ("id", known.stored.id)]
        for origin in fingerprint.origins if is_format1(fingerprint) else ():
            listed += [("format 1", each) for each in ("", origin.name, origin.family)]
        for entry in listed:
            self._lists[entry][known.key] = None
        if not known.stored.deleted:
            self.places_by_name[known.stored.name].add(fingerprint.leader.place or fingerprint.leader.name)
            for origin in fingerprint.origins if mark.choices.keys() & {*READING, "attach"} else ():
                for where in filter(None, (origin.address, origin.name)):
                    self.read_with[where].append(mark)

    def candidates(self, fingerprint: Fingerprint) -> list[Known]:
        """The runs that a source with this fingerprint could be."""
        if error := self.listed()._damaged.get(name_digits(fingerprint.leader.name)):
            raise error
        return self._runs([*self._index.candidates(fingerprint), key_of(fingerprint)])

    def of_format1(self, names_or_first_points: Iterable[str], most: int | None = None) -> list[Known]:
        lists = (self._lists.get(("format 1", each), {}) for each in names_or_first_points)
        return self._runs(key for keys in lists if len(keys) <= (most or len(keys)) for key in keys)

    def has_format1(self, name: str = "") -> bool:
        """Whether there is such a run of this name, or of any."""
        return ("format 1", name) in self.listed()._lists

    def with_id(self, run_id: str) -> Known | None:
        probe = Fingerprint((), {}, "", (run_id,))
        found = self._runs([*self.listed()._index.candidates(probe), key_of(probe)])
        return next((each for each in found if run_id in each.mark.fingerprint.ids and not each.stored.deleted), None)

    def with_stored_ids(self, ids: Collection[str | None]) -> list[Known]:
        keys = (key for id in ids for key in self.listed()._lists.get(("id", id or ""), ()))
        return [known for known in self._runs(keys) if known.stored.id in ids]

    def children(self, ids: Iterable[str]) -> list[Known]:
        return self._runs(key for id in ids for key in self._lists.get(("parent", id), ()))

    def leftovers(self, known: Known) -> list[Known]:
        """Older copies that an interrupted replacement did not get to remove."""
        keys = [known.key, *(key for name in known.mark.replaces for key in self._lists.get(("copy", name), ()))]
        found = (each for key in dict.fromkeys(keys) for each in self.under(key)) if known.mark.replaces else ()
        return [each for each in found if copy_name(each.stored) in known.mark.replaces and not each.stored.deleted]

    def _runs(self, keys: Iterable[str]) -> list[Known]:
        return [known for key in dict.fromkeys(keys) for known in self._not_replaced(self.under(key))]

    def _not_replaced(self, runs: list[Known]) -> Iterator[Known]:
        replaced = {name for each in runs for name in each.mark.replaces}
        for each in runs:
            name = copy_name(each.stored)
            is_undone = each.stored.deleted and each.mark.undone
            if name not in replaced and ("replaces", name) not in self._lists and not is_undone:
                yield each


class Catalog:
    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self._projects: dict[str, Project] = {}
        self.as_written: dict[str, tuple[str, Run]] | None = None
        """Under `--follow`, the mark and content of each run as last extended, to save reading it back."""

    def project(self, options: Options, own: str | None) -> Project:
        """The one that a run goes to. `own` is its project in the source."""
        return self.named(options.project or own or self.sink.default_project)

    def named(self, name: str) -> Project:
        name = name and allowed_name(name, self.sink.limits.project_names)
        if name not in self._projects:
            self._projects[name] = Project(self.sink, name)
        return self._projects[name]

    def refresh(self) -> None:
        """Others may have written, or a write has failed."""
        self.sink.refresh()
        for project in self._projects.values():
            project.refresh()

    def read(self, project: Project, known: Known) -> Run:
        stored = known.stored
        mark, run = (self.as_written or {}).get(stored.id, (None, None))
        return run if run and mark == stored.mark and stored.complete else self.sink.read(project.name, stored)
