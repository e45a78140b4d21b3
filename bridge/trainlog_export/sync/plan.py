"""Decides what becomes of one run. It only looks at values, so a dry run shows exactly what an export would do."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..adapt.adapted import Adapted, adapt
from ..adapt.choices import check_any_left
from ..adapt.names import allowed_name
from ..assemble.draft import Draft
from ..assemble.timing import span_of
from ..copying import replace
from ..identity.rule import Reason, share_name, share_place
from ..model import PROVENANCE, Run
from ..options import DATING, DESCRIBING, READING, SHAPING, Options, flag, shown
from ..results import Action
from ..sink import Limits
from .catalog import Known, copy_name
from .choices import IN_PLACE, changed_choices, options_for, shapes_alike
from .description import digest_of, digests_of, fields_of, redescribed
from .extension import Extension, extension, has_all_points
from .mark import Mark, details_digest, key_of, times_checksum
from .match import Match, is_same_export, side_by_side


@dataclass(frozen=True)
class Plan:
    """What is to be done with one run, and why. `apply` carries it out."""

    action: Action
    reason: str
    adapted: Adapted
    mark: Mark
    """What the run's mark is afterwards."""
    key: str
    stored: Known | None = None
    """The run that is extended, replaced or left alone."""
    whole: Run | None = None
    new: Run | None = None
    """As in `Write`. None if nothing is written."""
    rewrites: bool = False
    """The run is written anew, in the place of the stored one."""
    removes: tuple[Known, ...] = ()
    """Copies that go once the write has arrived."""
    own: Run | None = None
    """What `--verify` must find, if that is not all of `adapted`."""
    is_whole: bool = True
    """The stored run should have nothing of ours beyond that."""
    warnings: tuple[str, ...] = ()


def plan(draft: Draft, matches: Sequence[Match], name: str, limits: Limits, at_hand: Sequence[Draft] = ()) -> Plan:
    """`name` is free for the run, should it need one. `at_hand` are the chosen sources of its task."""
    if not matches:
        return _written_anew(draft, draft.options, name, limits)
    match, options = matches[0], draft.options
    known = match.known
    parts = [each for each in matches if each is match or share_place(draft.fingerprint, each.known.mark.fingerprint)]
    conflicts = _conflicts(draft, match)
    if options.replace and (known.stored.deleted or all(_can_replace(draft, each, at_hand, limits) for each in parts)):
        return _replacement(draft, parts, name, limits, "--replace was given")
    if known.stored.deleted:
        return _left_alone(draft, match, limits, "deleted", "it was deleted at the destination")
    if not conflicts and _is_understood_anew(draft, match):
        return _replacement(draft, [match], name, limits, "its file is now read another way")
    if conflicts or match.reason is None:
        reason = _why_conflict(draft, match, conflicts, _can_replace(draft, match, at_hand, limits))
        return _left_alone(draft, match, limits, "conflict", reason)
    if not match.side:
        return _left_alone(draft, match, limits, "unchanged", "the destination has all of it")
    return _change(draft, matches, name, limits)


def _written_anew(draft: Draft, options: Options, name: str, limits: Limits) -> Plan:
    adapted = adapt(draft, options, limits, {})
    check_any_left(draft.run, adapted.run)
    run = replace(adapted.run, name=allowed_name(name, limits.run_names))
    mark = Mark(
        draft.fingerprint,
        span_of(run),
        run.time,
        times_checksum(run.metrics),
        details_digest(draft.run, options.artifacts),
        digests_of(run),
        opening=draft.opening,
        ending=draft.ending,
        choices=options.choices,
        names=adapted.changed_names,
        step_shift=adapted.step_shift,
        parent=(run.parent,) if run.parent else (),
    )
    return Plan("created", "no stored run is this one", adapted, mark, key_of(draft.fingerprint), None, run, run)


def _replacement(draft: Draft, matches: Sequence[Match], name: str, limits: Limits, reason: str) -> Plan:
    """What describes the run stays, and so do corrected dates. `--replace` drops the other choices."""
    match = min(matches, key=lambda each: each.known.mark.fingerprint.leader.name != draft.fingerprint.leader.name)
    known, mark = match.known, match.known.mark
    options = draft.options.keeping(mark.choices, (*DESCRIBING, *DATING, "attach")) if draft.options.replace else None
    options = options or options_for(draft, mark)
    has_other_name = draft.fingerprint.leader.name != mark.fingerprint.leader.name and known.has_our_name
    is_renamed = has_other_name or changed_choices(options, mark, ["name"])
    fresh = _written_anew(draft, options, name if is_renamed else known.stored.name, limits)
    if match.side and fresh.whole and known.stored.complete:
        fresh = _with_what_was_set_by_hand(fresh, fresh.whole, match.side.have, mark)
    old = tuple(each for match in matches for each in (match.known, *match.leftovers))
    mark = replace(fresh.mark, replaces=tuple(copy_name(each.stored) for each in old))
    return replace(
        fresh, action="replaced", reason=reason, mark=mark, key=known.key, stored=known, rewrites=True, removes=old
    )


def _with_what_was_set_by_hand(fresh: Plan, run: Run, have: Run, mark: Mark) -> Plan:
    own = {name: value for name, value in run.tags.items() if name.startswith(PROVENANCE)}
    have = replace(have, tags={name: value for name, value in have.tags.items() if not name.startswith(PROVENANCE)})
    kept, _ = redescribed(have, run, mark.written, fields_of(run), mark.written)
    run = replace(run, tags=kept.tags | own, status=kept.status, notes=kept.notes, owner=kept.owner, group=kept.group)
    return replace(fresh, whole=run, new=run)


def _left_alone(draft: Draft, match: Match, limits: Limits, action: Action, reason: str) -> Plan:
    known, mark = match.known, match.known.mark
    adapted = (
        match.side.adapted
        if match.side
        else adapt(draft, options_for(draft, mark), limits, mark.names, mark.step_shift)
    )
    removes = match.leftovers if action == "unchanged" else ()
    return Plan(action, reason, adapted, mark, known.key, known, removes=removes, is_whole=not mark.has_more)


def _change(draft: Draft, matches: Sequence[Match], name: str, limits: Limits) -> Plan:
    """Extend or update the stored run. If the source lies in several, the one that goes furthest gets what is new."""
    copies = [each for each in matches if each is matches[0] or _is_twin(each, matches[0])]
    # Two machines that have each written the run must agree on which copy stays.
    stays = max(copies, key=lambda each: (sum(each.known.mark.fingerprint.counts.values()), each.known.stored.id))
    twins = [each for each in copies if each is not stays and _is_spare(each)]
    holders = [stays, *(each for each in matches[1:] if each.side and not is_same_export(each.known, stays.known))]
    match = max(holders, key=_last_shared_step)
    apart = [each for each in holders if each is not match]
    known, side = match.known, match.side
    assert side
    change = extension(draft, match, side, [each.side for each in apart if each.side], limits)
    whole, mark = _renamed(draft, match, change, allowed_name(name, limits.run_names))
    action, reason = _why_to_write(draft, match, change, whole)
    removes = (*match.leftovers, *(each.known for each in twins))
    unchanged = Plan(action, reason, side.adapted, known.mark, known.key, known, removes=removes)
    unchanged = replace(
        unchanged, own=change.own, is_whole=change.is_whole, warnings=_warnings(draft, match, apart, action)
    )
    # Files that only got other dates, as in a copy, would otherwise be compared on every call.
    is_redated = bool(draft.run.artifacts and known.mark.written) and mark.details != known.mark.details
    if action == "unchanged" and not (match.has_moved or is_redated):
        return unchanged
    if change.needs_rewrite or whole.name != known.stored.name:
        # A sink whose ids are names writes a renamed run anew.
        mark = replace(mark, replaces=(copy_name(known.stored),))
        unchanged = replace(unchanged, removes=(*removes, known))
    new = whole if change.needs_rewrite else replace(change.new, name=whole.name)
    return replace(unchanged, mark=mark, whole=whole, new=new, rewrites=change.needs_rewrite)


def _why_to_write(draft: Draft, match: Match, change: Extension, whole: Run) -> tuple[Action, str]:
    known, mark = match.known, match.known.mark
    assert match.side
    is_redescribed = fields_of(whole) != fields_of(match.side.have) or whole.name != known.stored.name
    if changed_choices(match.side.adapted.options, mark, IN_PLACE) and not change.new.points:
        return "updated", "its options were changed"
    if change.adds or is_redescribed:
        return "extended", "the source has more, or has changed"
    if not known.stored.complete and (match.contains or change.is_whole or mark.has_more):
        return "extended", "its export was interrupted"
    return "unchanged", "its source has moved" if match.has_moved else "the destination has all of it"


def _renamed(draft: Draft, match: Match, change: Extension, name: str) -> tuple[Run, Mark]:
    """A run gets another name if the user says so, or if a better origin turns up and nobody has named it by hand."""
    mark, options = match.known.mark, draft.options
    ours, theirs = draft.fingerprint.leader, mark.fingerprint.leader
    is_ours = match.known.has_our_name and bool(mark.written)
    # Someone is watching a followed run under the name that it has.
    is_better = (
        draft.fingerprint.precedence < mark.fingerprint.precedence
        and ours.name != theirs.name
        and is_ours
        and not options.follow
    )
    if is_better or change.mark.choices.get("name") != mark.choices.get("name"):
        written = change.mark.written | {"name": digest_of(name)}
        return replace(change.whole, name=name), replace(change.mark, written=written)
    return change.whole, change.mark


def _conflicts(draft: Draft, match: Match) -> list[str]:
    """The options that are given now, and would change stored points."""
    mark = match.known.mark
    kinds = [*(() if shapes_alike(draft, mark) else SHAPING), *(DATING if mark.time != "recorded" else ())]
    has_same_points = draft.fingerprint.digest == mark.fingerprint.digest
    kinds += ("timezone", "time_key") if has_same_points else READING
    changed = changed_choices(draft.options, mark, kinds)
    return [name for name in changed if name in (*draft.options.choices, *draft.options.unset) or match.reason is None]


def _why_conflict(draft: Draft, match: Match, conflicts: Sequence[str], can_replace: bool) -> str:
    before, now, flags = match.known.mark.choices, draft.options.choices, _replacing(match.known)
    if conflicts:
        changes = "; ".join(f"{flag(name)} was {shown(name, before)}, now {shown(name, now)}" for name in conflicts)
        advice = "Run once" if can_replace else "Give all of the run's files, and run once"
        return f"already exported with other options ({changes}). {advice} with {flags} to apply the new ones."
    if can_replace:
        return f"its file is now read another way than when it was exported. Run once with {flags} to take the new way."
    return "its file is now read another way, and the stored run has points from other files too. Delete that run."


def _can_replace(draft: Draft, match: Match, at_hand: Sequence[Draft], limits: Limits) -> bool:
    """Whether no point is lost: a part of a run replaces the whole only if the other parts are exported too."""
    mark, side = match.known.mark, match.side
    is_read_anew = match.reason is None or changed_choices(draft.options, mark, READING)
    if is_read_anew and match.is_same_file and len(mark.fingerprint.origins) == 1 and not mark.has_more:
        return True
    if has_all_points(draft, match) or not side:
        return has_all_points(draft, match)
    theirs = mark.fingerprint
    is_covered = {key: np.zeros(len(series), bool) for key, series in side.comparison.right.items()}
    for part in (
        each for each in at_hand if share_place(each.fingerprint, theirs) or share_name(each.fingerprint, theirs)
    ):
        for key, pair in side_by_side(part, mark, side.have, limits).comparison.pairs.items():
            is_covered[key][pair.right] = True
    return match.known.stored.complete and all(each.all() for each in is_covered.values())


def _is_understood_anew(draft: Draft, match: Match) -> bool:
    """A log's first lines may not show its step, its date, where a training ends, or what its metrics are called."""
    ours, theirs = draft.fingerprint, match.known.mark.fingerprint
    if len(ours.origins) > 1 or len(theirs.origins) > 1 or match.known.mark.has_more or not match.is_same_file:
        return False
    has_other_names = match.side and any(old != new for old, new in match.side.comparison.names.items())
    pairs = match.side.comparison.pairs.values() if match.side else ()
    is_cut = draft.trainings > 1 and not match.contains and any(len(pair.only_right) for pair in pairs)
    if match.reason is None or is_cut:
        return match.has_only_grown and _is_as_written(match)
    return bool(has_other_names and ours.leader.writing != theirs.leader.writing)


def _is_as_written(match: Match) -> bool:
    """Whether nobody has added a point to the stored run, which would go with it."""
    known = match.known
    if not (match.side and known.stored.complete and known.mark.written):
        return True
    return times_checksum(match.side.have.metrics) == known.mark.times


def _is_twin(other: Match, first: Match) -> bool:
    """Whether it is a second copy of one source, made by an export that did not see the first."""
    a, b = (each.known.mark.fingerprint.leader for each in (first, other))
    is_one_source = a.place == b.place or a.address == b.address or first.known.key == other.known.key
    is_one_source |= first.has_moved or other.has_moved or other.reason is Reason.ID
    return is_one_source and other.side is not None and is_same_export(other.known, first.known)


def _is_spare(twin: Match) -> bool:
    """Whether nothing is lost with it."""
    assert twin.side
    added_by_hand = fields_of(twin.side.have).keys() - fields_of(twin.side.adapted.run).keys()
    return twin.side.comparison.has_all_of_right and added_by_hand <= twin.known.mark.written.keys()


def _last_shared_step(match: Match) -> int:
    comparison = match.side.comparison if match.side else None
    steps = (comparison.left[key].step[pair.left] for key, pair in comparison.pairs.items()) if comparison else ()
    return max((int(each.max()) for each in steps if len(each)), default=-1)


def _replacing(known: Known) -> str:
    """The flags that write this one run again, and no other."""
    return shlex.join(["--runs", known.stored.name, "--replace"])


def _warnings(draft: Draft, match: Match, apart: Sequence[Match], action: Action) -> tuple[str, ...]:
    mark, ours = match.known.mark, draft.fingerprint
    warnings = [
        f"a part of it was exported as the run {each.known.stored.name!r}, which stays apart; "
        f"{_replacing(match.known)} joins them"
        for each in apart
        if share_place(ours, each.known.mark.fingerprint)
    ]
    if action == "extended" and ours.clock is not None and mark.fingerprint.clock is None:
        warnings.append(f"has a clock now, but keeps the times first written; {_replacing(match.known)} applies it")
    if action == "unchanged" and not match.known.stored.complete:
        warnings.append("its export from a later checkpoint was interrupted; export that one again")
    return tuple(warnings)
