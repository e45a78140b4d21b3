"""Finds the stored runs that a source is, by the rule of `identity`. Reads back only where digests cannot tell."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from ..adapt.adapted import Adapted, adapt
from ..adapt.limits import as_stored
from ..assemble.draft import Draft
from ..assemble.join import is_allowed
from ..assemble.read import without_unfinished
from ..copying import replace
from ..errors import DestinationError, TransientError
from ..identity.comparison import Aliases, Comparison, compare, is_distinctive, words_in
from ..identity.continuation import begins_late
from ..identity.evidence import (
    Evidence,
    clocks_disagree,
    from_fingerprints,
    from_points,
    is_coarse,
    is_same_clock,
    probes_agree,
    seconds_apart,
)
from ..identity.fingerprint import Fingerprint, contains, fingerprint_of
from ..identity.rule import Reason, likeliest, may_be_same, share_place, why_same
from ..model import Run
from ..options import READING
from ..sink import Limits
from . import format1
from .catalog import Known, Project
from .choices import IN_PLACE, changed_choices, options_for
from .mark import Mark, details_digest
from .same_file import has_only_grown, is_same_file, is_unchanged

_MOST_READ_BACK = 32

HasMoved = Callable[[Fingerprint, Fingerprint], bool]
"""Whether the place of a stored run (the second) no longer holds it, written as the source (the first) is."""


@dataclass(frozen=True)
class Side:
    """A source as it would be stored, beside what is stored."""

    adapted: Adapted
    have: Run
    comparison: Comparison


@dataclass(frozen=True)
class Match:
    """A stored run that a source is, or is a part of."""

    known: Known
    reason: Reason | None
    """None if it is the same file, whose points now come out differently."""
    contains: bool = False
    """The source begins with all the points that the mark was made from."""
    side: Side | None = None
    """None if nothing needed to be read back."""
    is_same_file: bool = False
    has_only_grown: bool = False
    """All that was exported is the beginning of this file, whose new lines may change how it is read."""
    has_moved: bool = False
    leftovers: tuple[Known, ...] = ()


def homes_of(draft: Draft, project: Project) -> frozenset[str]:
    """The ids of the stored runs that this very file may have gone into."""
    ours, own = draft.fingerprint, draft.fingerprint.leader

    def is_home(known: Known) -> bool:
        theirs = known.mark.fingerprint
        if format1.is_format1(theirs):
            begins_alike = theirs.leader.family in format1.first_points(draft.run)
            return own.name == theirs.leader.name and begins_alike and is_named_after(known, draft)
        is_here = any((each.place, each.writing) == (own.place, own.writing) for each in theirs.origins if each.place)
        return is_here and (is_same_file(draft, known.mark) or bool(probes_agree(ours, theirs)))

    return frozenset(
        known.stored.id for known in project.candidates(ours) if not known.stored.deleted and is_home(known)
    )


def is_named_after(known: Known, draft: Draft) -> bool:
    """Whether what was put in front of the stored run's name comes from this source's path."""
    extra = known.stored.name.split("/")[: -1 - draft.fingerprint.leader.name.count("/")]
    return set(extra) <= set(draft.entries[0].parts)


def is_same_export(a: Known, b: Known) -> bool:
    """Whether the two may have been made from one source, by exports that did not see each other."""
    ours, theirs = a.mark.fingerprint.leader, b.mark.fingerprint.leader
    is_alike = (ours.name, ours.writing, ours.number) == (theirs.name, theirs.writing, theirs.number)
    is_alike &= a.stored.name == b.stored.name
    return is_alike and all(each.mark.written and "join" not in each.mark.choices for each in (a, b))


def compared(want: Run, aliases: Aliases, have: Run, coarse: bool, limits: Limits) -> Comparison:
    """Leaves aside a single value that is stored as a summary, and metrics of which only a sample comes back."""
    in_summary = {words_in(key) for key in have.summary} - {words_in(key) for key in have.metrics if have.summary}
    ours = {
        key: s for key, s in want.metrics.items() if len(s) > 1 or not in_summary or words_in(key) not in in_summary
    }
    ours, theirs = ({key: s for key, s in each.items() if key not in have.sampled} for each in (ours, have.metrics))
    return compare(ours, theirs, aliases, coarse, partial(as_stored, limits=limits))


def side_by_side(draft: Draft, mark: Mark, have: Run, limits: Limits) -> Side:
    adapted = adapt(draft, options_for(draft, mark), limits, mark.names, mark.step_shift, have)
    comparison = compared(adapted.run, adapted.aliases, have, is_coarse(draft.fingerprint, mark.fingerprint), limits)
    last = comparison.name_of(adapted.run.unfinished)
    differs = last in comparison.pairs and len(comparison.left[last]) - 1 in comparison.pairs[last].changed[0]
    if differs and draft.fingerprint.counts != mark.fingerprint.counts:
        # The file ends inside a value that is stored whole.
        return side_by_side(replace(draft, run=without_unfinished(draft.run)), mark, have, limits)
    return Side(adapted, have, comparison)


@dataclass
class Matcher:
    """Matches the sources of one task, one after the other."""

    project: Project
    read: Callable[[Project, Known], Run]
    has_moved: HasMoved
    taken: Mapping[str, list[Draft]]
    """By id, the stored runs that earlier sources of the task have become or been found to be."""

    def matches(self, draft: Draft) -> list[Match]:
        """The stored run that the source is, and then any others that hold parts of it."""
        candidates = [each for each in self._candidates(draft) if self._is_free(each, draft)]
        found = [match for known in candidates if (match := self._by_digest(draft, known))]
        is_settled = any(_is_at_home(draft, match) for match in found)
        seen = {match.known.stored.id for match in found}
        for known in [each for each in candidates if each.stored.id not in seen][-_MOST_READ_BACK:]:
            if not is_settled and (match := self._by_points(draft, known)):
                found.append(match)
        if any(match.reason for match in found):
            found = [match for match in found if match.reason and is_allowed(match.reason, draft.options)]
        if any(not match.known.stored.deleted for match in found):
            found = [match for match in found if not match.known.stored.deleted]
        found.sort(key=partial(_likelihood, draft), reverse=True)
        if found and found[0].reason and not likeliest([(m, m.reason, _shared(m)) for m in found if m.reason]):
            return []
        if found and _is_at_home(draft, found[0]):
            found[1:] = [match for match in found[1:] if is_same_export(found[0].known, match.known)]
        return [self._completed(draft, match, is_alone=len(found) == 1) for match in found[:_MOST_READ_BACK]]

    def _candidates(self, draft: Draft) -> Iterator[Known]:
        found = self.project.candidates(draft.fingerprint)
        yield from (known for known in found if not format1.is_format1(known.mark.fingerprint))
        if self.project.has_format1():
            yield from self._of_format1(draft, [each for each in found if format1.is_format1(each.mark.fingerprint)])

    def _of_format1(self, draft: Draft, found: list[Known]) -> Iterator[Known]:
        """These have no probes, so they are found by name and told apart by their first point."""
        ours, firsts = draft.fingerprint, format1.first_points(draft.run)
        if not any(known.mark.fingerprint.digest == ours.digest for known in found):
            found += self.project.of_format1(origin.name for origin in ours.origins)
            found += self.project.of_format1(firsts, _MOST_READ_BACK)
        for known in {each.stored.id: each for each in found}.values():
            theirs = known.mark.fingerprint
            may_be = theirs.ids or begins_late(ours.stretch) or ours.origins[1:] or ours.supplement
            if may_be or any(each.family in firsts for each in theirs.origins) or is_same_file(draft, known.mark):
                # Once a source has been found to be that run, its place is known.
                owner = next(iter(self.taken.get(known.stored.id, ())), draft)
                yield replace(known, mark=replace(known.mark, fingerprint=format1.located(theirs, owner)))

    def _is_free(self, known: Known, draft: Draft) -> bool:
        """Two trainings in one file are two runs, however alike. On a second try, a source has taken its own run."""
        takers = self.taken.get(known.stored.id, ())
        return not any(each.fingerprint is not draft.fingerprint and draft.lies_beside(each) for each in takers)

    def _by_digest(self, draft: Draft, known: Known) -> Match | None:
        ours, theirs, run = draft.fingerprint, known.mark.fingerprint, draft.run
        is_equal = ours.digest == theirs.digest
        if not is_equal and (known.mark.has_more or not contains(run, theirs)):
            return None
        has_clocks = ours.clock is not None and theirs.clock is not None
        apart = seconds_apart(ours, theirs, (ours.clock or 0) - (theirs.clock or 0)) if has_clocks else None
        if clocks_disagree(ours, theirs, apart) and not ours.ids:
            return None
        varies = any(is_distinctive(key, run.metrics[key][:count]) for key, count in theirs.counts.items())
        differ = bool(ours.params and theirs.params and ours.params != theirs.params)
        evidence = Evidence(
            "distinctive" if varies else "not distinctive", is_equal, is_same_clock(apart), differ, smooth=False
        )
        return self._judged(draft, Match(known, None, contains=True), evidence)

    def _by_points(self, draft: Draft, known: Known) -> Match | None:
        ours, mark = draft.fingerprint, known.mark
        is_same = is_same_file(draft, mark)
        is_moved = partial(self.has_moved, ours, mark.fingerprint)
        if not (is_same or may_be_same(ours, mark.fingerprint, is_moved)):
            return None
        try:
            side = side_by_side(draft, mark, self.read(self.project, known), self.project.sink.limits)
        except DestinationError as error:
            if not known.stored.deleted or isinstance(error, TransientError):
                raise
            return None if set(ours.ids).isdisjoint(mark.fingerprint.ids) else Match(known, Reason.ID)
        if not mark.fingerprint.stretch:
            known = replace(known, mark=replace(mark, fingerprint=_with_stretch(mark.fingerprint, draft, side)))
        theirs = known.mark.fingerprint
        evidence = from_points(ours, theirs, side.comparison, (side.adapted.run.params, side.have.params))
        if not known.stored.complete and evidence.shared in ("none", "not distinctive"):
            # Its points may not have arrived, so the mark stands in for them.
            evidence = replace(from_fingerprints(ours, theirs), params_differ=evidence.params_differ)
        has_grown = is_same and has_only_grown(draft, mark)
        match = Match(known, None, contains(draft.run, theirs), side, is_same, has_grown)
        # The same bytes give another clock if the file's date gives their year, or in the release of format 1.
        is_redated = not mark.written or (has_grown and is_unchanged(draft, mark))
        if is_same and match.contains and is_redated and evidence.shared == "disagree":
            evidence = replace(evidence, shared="distinctive")
        is_unlike = evidence.shared in ("none", "disagree") and not evidence.params_differ
        # The release of format 1 had other readers.
        is_released = not (mark.written or match.contains) and ours.leader.number == theirs.leader.number
        is_reread = is_same and (
            changed_choices(draft.options, mark, READING) or (is_unlike and (is_released or has_grown))
        )
        return self._judged(draft, match, evidence) or (match if is_reread else None)

    def _judged(self, draft: Draft, match: Match, evidence: Evidence) -> Match | None:
        ours, theirs = draft.fingerprint, match.known.mark.fingerprint
        reason = why_same(ours, theirs, evidence, partial(self.has_moved, ours, theirs))
        # A deleted run keeps out only what is surely that run.
        is_sure = evidence.shared == "distinctive" or evidence.identical or reason is Reason.ID
        return replace(match, reason=reason) if reason and (is_sure or not match.known.stored.deleted) else None

    def _completed(self, draft: Draft, match: Match, is_alone: bool) -> Match:
        """With the stored run read back, unless the mark shows that there is nothing to do."""
        known, ours = match.known, draft.fingerprint
        mark, theirs = known.mark, known.mark.fingerprint
        has_moved = not ours.ids and not share_place(ours, theirs) and self.has_moved(ours, theirs)
        match = replace(match, has_moved=has_moved, leftovers=tuple(self.project.leftovers(known)))
        is_current = (
            is_alone
            and not (draft.options.undo or draft.options.replace)
            and known.stored.complete
            and not has_moved
            and (ours.digest, details_digest(draft.run, draft.options.artifacts)) == (theirs.digest, mark.details)
            and not changed_choices(options_for(draft, mark), mark, IN_PLACE)
        )
        if match.side or known.stored.deleted or is_current:
            return match
        side = side_by_side(draft, mark, self.read(self.project, known), self.project.sink.limits)
        return replace(match, side=side, is_same_file=is_same_file(draft, mark))


def _is_at_home(draft: Draft, match: Match) -> bool:
    """Whether every file of the source has gone into this run before, so that no other run can hold a part."""
    known = match.known
    places = {origin.place for origin in known.mark.fingerprint.origins}
    is_all_there = all(origin.place in places for origin in draft.fingerprint.origins)
    is_whole = not known.stored.deleted and not known.mark.has_more
    is_whole &= not ((draft.options.replace or draft.options.undo) and draft.fingerprint.origins[1:])
    return is_all_there and is_whole and not changed_choices(draft.options, known.mark, READING)


def _with_stretch(fingerprint: Fingerprint, draft: Draft, side: Side) -> Fingerprint:
    """A mark of format 1 does not say which steps it covers, but the stored run does."""
    own_names = {side.comparison.name_of(name): key for key, name in side.adapted.metric_names.items()}
    metrics = {own_names.get(name, name): series for name, series in side.have.metrics.items()}
    return replace(
        fingerprint, stretch=fingerprint_of(Run(metrics, step_from=draft.run.step_from), (), (), None).stretch
    )


def _shared(match: Match) -> int:
    if match.reason is Reason.CONTINUATION:
        return 0
    return match.side.comparison.shared if match.side else sum(match.known.mark.fingerprint.counts.values())


def _likelihood(draft: Draft, match: Match) -> tuple[object, ...]:
    ours, theirs = draft.fingerprint, match.known.mark.fingerprint
    return (
        match.reason.strength if match.reason else -len(Reason),
        ours.params == theirs.params,
        ours.leader.number == theirs.leader.number,
        is_named_after(match.known, draft),
        _shared(match),
        ours.digest == theirs.digest,
        match.known.stored.id,
    )
