"""Finds the runs that a run could be, at a cost that does not grow with their number."""

from bisect import bisect, bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from .continuation import begins_late, steps_fit
from .fingerprint import LADDER, Fingerprint, Probe, error_of

# What more runs than this have in common does not tell them apart. Two of them show that there is a choice.
_CROWD, _OF_A_CROWD = 32, 2
_NEAREST_SIBLINGS = 128
# Rungs are at most 2.5 times apart, so a run has a probe in this last share of its steps that any longer run has too.
_DEEP = 0.39

_Probes = dict[int, dict[int, list[tuple[float, int]]]]
"""By rung and by last digit: values in order, each with the number of its run."""


class Index[T: Hashable]:
    def __init__(self) -> None:
        self._members: list[tuple[T, Fingerprint]] = []
        self._by_key: dict[Hashable, list[int]] = defaultdict(list)
        self._ends: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._late_starts: dict[str, list[tuple[int, int]]] = defaultdict(list)
        """By family: steps in order, each with the number of its run."""
        self._probes: _Probes = {}
        self._deep_probes: _Probes = {}
        self._probed = 0
        """How many members have their probes in those tables, which are filled only when they are needed."""

    def add(self, member: T, fingerprint: Fingerprint) -> None:
        """A member may be added again when it has changed."""
        number, stretch = len(self._members), fingerprint.stretch
        for key in set(_keys(fingerprint)):
            self._by_key[key].append(number)
        for family in _families(fingerprint):
            if stretch:
                insort(self._ends[family], (stretch.last, number))
            if stretch and begins_late(stretch):
                insort(self._late_starts[family], (stretch.first, number))
        self._members.append((member, fingerprint))

    def candidates(self, fingerprint: Fingerprint) -> list[T]:
        if not self._members:
            return []
        resumed = [("name", part) for part in fingerprint.resumes.split("/")] if fingerprint.resumes else []
        found = {number for key in (*_keys(fingerprint), *resumed) for number in _few(self._by_key.get(key, ()))}
        # The very same points from the very same places leave nothing to look for.
        if not any(_is_copy(self._members[number][1], fingerprint) for number in found):
            found.update(self._siblings(fingerprint), self._with_same_probes(fingerprint))
        return list(dict.fromkeys(self._members[number][0] for number in sorted(found)))

    def _siblings(self, fingerprint: Fingerprint) -> Iterator[int]:
        """Those that begin near its end and, if it begins late, those that end near its beginning."""
        if not (ours := fingerprint.stretch):
            return
        sought = [(self._late_starts, ours.last), (self._ends, ours.first)][: 1 + begins_late(ours)]
        for steps, step in ((table[family], step) for table, step in sought for family in _families(fingerprint)):
            at = bisect(steps, (step, len(self._members)))
            for _, number in steps[max(at - _NEAREST_SIBLINGS, 0) : at + _NEAREST_SIBLINGS]:
                theirs = self._members[number][1].stretch
                if steps_fit(ours, theirs) or steps_fit(theirs, ours):
                    yield number

    def _with_same_probes(self, fingerprint: Fingerprint) -> Iterator[int]:
        """First rows are shared by whole sweeps, so one of the two probes must be among the last of its run."""
        for number in range(self._probed, len(self._members)):
            for rung, (_, value, digit), is_deep in _probes_of(self._members[number][1]):
                for table in (self._probes, self._deep_probes)[: 1 + is_deep]:
                    insort(table.setdefault(rung, {}).setdefault(digit, []), (value, number))
        self._probed = len(self._members)
        for rung, (_, value, own_digit), is_deep in _probes_of(fingerprint):
            for digit, values in (self._probes if is_deep else self._deep_probes).get(rung, {}).items():
                error = error_of(value, max(digit, own_digit))
                first = bisect_left(values, (value - error,))
                if first < len(values) and values[first][0] <= value + error:
                    yield from (
                        values[at][1] for at in _few(range(first, bisect(values, (value + error, 2**62), first)))
                    )


def _is_copy(a: Fingerprint, b: Fingerprint) -> bool:
    return (a.digest, a.origins, a.params, a.clock) == (b.digest, b.origins, b.params, b.clock)


def _few(members: Sequence[int]) -> Sequence[int]:
    return members if len(members) <= _CROWD else members[-_OF_A_CROWD:]


def _keys(fingerprint: Fingerprint) -> Iterator[Hashable]:
    yield from fingerprint.ids
    yield fingerprint.digest
    for origin in fingerprint.origins:
        yield "name", origin.name
        yield origin.name, fingerprint.digest, fingerprint.params
        if origin.place:
            yield from (origin.place, (origin.place, origin.number), (origin.place, fingerprint.span[0]))
            yield "folder", origin.folder


def _families(fingerprint: Fingerprint) -> set[str]:
    return {origin.family for origin in fingerprint.origins if origin.family}


def _probes_of(fingerprint: Fingerprint) -> Iterator[tuple[int, Probe, bool]]:
    for probes in fingerprint.probes.values():
        for probe in probes:
            yield bisect(LADDER, probe.step + 1), probe, probe.step >= probes[-1].step * _DEEP
