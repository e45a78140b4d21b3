"""Works out what a stored run must become to hold a source too, what it lacks for that, and its new mark."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..assemble.draft import Draft
from ..assemble.merge import final_status, reach
from ..assemble.origin import Drawback
from ..assemble.timing import span_of
from ..copying import replace
from ..identity.comparison import Comparison, Pairing
from ..identity.fingerprint import Fingerprint, distinct_origins
from ..identity.rule import Reason
from ..model import STOPPED_TAG, Run, Series
from ..points import concatenated, others
from ..sink import Limits
from .description import changed_values, chosen_fields, fields_of, is_provenance, redescribed
from .files import is_overwritten, lacking_files, lacking_versions, pair_media, united_versions
from .mark import Mark, details_digest, times_checksum
from .match import Match, Side
from .times import with_stored_times


@dataclass(frozen=True)
class Extension:
    """A stored run together with what a source adds to it."""

    whole: Run
    """The run as it must be afterwards. What someone else added to it stays."""
    new: Run
    """The same, with only the points, media and artifacts that the destination lacks."""
    mark: Mark
    own: Run
    """What the source has to be found in it."""
    is_whole: bool
    """The source has all that this tool wrote to the run."""
    adds: bool
    """Whether there are new points, files, params or summary values."""
    needs_rewrite: bool
    """A stored value must go: it was unfinished, or `--last-per-step` now has a later one. Or the start has moved,
    or a file logged at a step has changed."""


def has_all_points(draft: Draft, match: Match) -> bool:
    """Whether the source has every point that this tool wrote to the stored run."""
    ours, mark = draft.fingerprint, match.known.mark
    theirs = mark.fingerprint
    if ours.leader.rank & Drawback.COPY > max(theirs.leader.rank, 0) & Drawback.COPY:
        return False
    if match.contains and not mark.has_more:
        return True
    if match.reason is Reason.ID and not mark.has_more and len(theirs.origins) == 1:
        # A tracker's run may change in any way, but an old copy of it must not undo anything.
        return ours.counts == theirs.counts or any(
            count > theirs.counts.get(key, 0) for key, count in ours.counts.items()
        )
    return match.side is not None and match.side.comparison.has_all_of_right and match.known.stored.complete


def extension(draft: Draft, match: Match, side: Side, elsewhere: Sequence[Side], limits: Limits) -> Extension:
    """`elsewhere` are other stored runs that hold parts of the source, which must not be written twice."""
    mark, have = match.known.mark, side.have
    comparison = _without_what_is_in(elsewhere, side)
    is_whole = has_all_points(draft, match) and comparison is side.comparison
    # Only a source that has all of the run can correct a value. Otherwise it is a stretch that was done again.
    pairs = {key: pair if is_whole else pair.keeping_both() for key, pair in comparison.pairs.items()}
    same_points = draft.fingerprint.digest == mark.fingerprint.digest and not mark.has_more and not draft.run.unfinished
    want = replace(side.adapted.run, metrics=comparison.left)
    own = with_stored_times(want, replace(comparison, pairs=pairs), mark, same_points, draft.arrival)

    metrics, new = dict(have.metrics), {}
    for key, series in own.metrics.items():
        pair = pairs.get(key)
        new[key] = series[pair.only_left] if pair else series
        metrics[key] = _united(series, have.metrics[key], pair, limits) if pair else series
    for key in have.sampled & side.adapted.run.metrics.keys():
        metrics[key] = side.adapted.run.metrics[key]
        new[key] = metrics[key][mark.fingerprint.counts.get(key, 0) :]
    media = list(pair_media(own.media, have.media))
    described, written = _described(draft, match, side, own, is_whole)
    (start, end), (first_start, last_end) = span_of(own), mark.span
    # No tracker moves the start of a run, so one whose beginning turns up is written again.
    begins_earlier = start < first_start - 1 and draft.fingerprint.first_step < mark.fingerprint.first_step
    start, end = start if begins_earlier else first_start, end if is_whole else max(end, last_end)
    whole = replace(
        described,
        metrics=metrics,
        media=[each for wanted, stored in media if (each := wanted or stored)],
        artifacts=list({each.path: each for each in have.artifacts + own.artifacts}.values()),
        artifact_versions=united_versions(own.artifact_versions, have.artifact_versions),
        start=start,
        end=end,
    )
    lacking = replace(
        whole,
        metrics={key: series for key, series in new.items() if len(series)},
        media=[wanted for wanted, stored in media if wanted and not stored],
        artifacts=lacking_files(own.artifacts, have.artifacts),
    )
    needs_rewrite = begins_earlier or any(len(pair.changed[0]) for pair in pairs.values())
    needs_rewrite = needs_rewrite or (is_whole and any(is_overwritten(*pair) for pair in media))
    has_news = any((*changed_values(whole.params, have.params), *changed_values(whole.summary, have.summary)))
    has_news = has_news or bool(lacking_versions(own.artifact_versions, have.artifact_versions))
    adds = bool(lacking.metrics or lacking.media or lacking.artifacts or needs_rewrite or has_news)
    # Worked out from all that is stored, the checksum would take in any time that was changed there.
    fills_gaps = same_points and bool(lacking.metrics)
    if mark.times and match.known.stored.complete and not needs_rewrite and not fills_gaps:
        times = times_checksum(lacking.metrics, mark.times)
    else:
        times = times_checksum({key: metrics[key] for key in own.metrics} if is_whole else metrics)
    later = replace(
        mark,
        fingerprint=_fingerprint(draft.fingerprint, match, is_whole),
        span=(start, end),
        time=own.time if mark.time == "recorded" and lacking.metrics else mark.time,
        times=times,
        written=written,
        has_more=not is_whole and (mark.has_more or bool(lacking.metrics)),
        choices=side.adapted.options.choices,
        names={
            kind: mark.names.get(kind, {}) | names for kind, names in (mark.names | side.adapted.changed_names).items()
        },
    )
    if is_whole:
        details = details_digest(draft.run, draft.options.artifacts)
        later = replace(later, details=details, opening=draft.opening, ending=draft.ending)
    return Extension(whole, lacking, later, own, is_whole, adds, needs_rewrite)


def _without_what_is_in(elsewhere: Sequence[Side], side: Side) -> Comparison:
    comparison = side.comparison
    for other in elsewhere:
        left, pairs = dict(comparison.left), dict(comparison.pairs)
        for key, name in side.adapted.metric_names.items():
            ours, theirs = side.comparison.name_of(name), other.comparison.name_of(other.adapted.metric_names.get(key))
            if ours in left and theirs in other.comparison.pairs:
                is_there = np.isin(
                    left[ours].step, other.comparison.left[theirs].step[other.comparison.pairs[theirs].left]
                )
                pair = pairs.get(ours)
                is_there[pair.left if pair else []] = False
                if is_there.any():
                    left[ours] = left[ours][~is_there]
                    pairs |= {ours: _renumbered(pair, is_there)} if pair else {}
                    comparison = replace(comparison, left=left, pairs=pairs)
    if comparison is side.comparison:
        return comparison
    left = {key: series for key, series in comparison.left.items() if len(series)}
    return replace(comparison, left=left, pairs={key: pair for key, pair in comparison.pairs.items() if key in left})


def _renumbered(pair: Pairing, is_gone: np.ndarray) -> Pairing:
    pair, number = pair.keeping_both(), np.cumsum(~is_gone) - 1
    return replace(pair, left=number[pair.left], only_left=others(number[-1] + 1, number[pair.left]))


def _united(want: Series, have: Series, pair: Pairing, limits: Limits) -> Series:
    """Stored values stay, even if the source now has more digits."""
    values = want.value.copy()
    values[pair.left] = have.value[pair.right]
    want = replace(want, value=values)
    if not len(pair.only_right):
        return want
    both = concatenated(want, have[pair.only_right])
    return both[np.argsort(both.step if limits.step_order else both.times, kind="stable")]


def _described(draft: Draft, match: Match, side: Side, want: Run, is_whole: bool) -> tuple[Run, dict[str, str]]:
    """A source overrules what is stored if it is all of the run, or a better origin than any so far."""
    ours, mark, have = draft.fingerprint, match.known.mark, side.have
    theirs, choices = mark.fingerprint, side.adapted.options.choices
    is_all = is_whole and {each.writing for each in theirs.origins} <= {each.writing for each in ours.origins}
    leads = is_all or ours.precedence < theirs.precedence or (is_whole and match.contains)
    goes_further = reach(ours) > reach(theirs)
    if reach(ours) < reach(theirs):
        want = replace(want, tags={name: value for name, value in want.tags.items() if name != STOPPED_TAG})
    own = {name for name in fields_of(want) if leads or (goes_further and not is_provenance(name))}
    decides = own - {"status"} | chosen_fields(choices) | chosen_fields(mark.choices)
    # An interrupted export leaves a status of its own, and not all that its mark speaks of.
    is_complete = match.known.stored.complete
    last_written = mark.written if is_complete else {"name": mark.written.get("name", "")}
    if is_all or not is_complete or final_status((ours, want.status), (theirs, have.status)) != have.status:
        decides.add("status")
    written_earlier, taken_back = last_written.keys(), chosen_fields(mark.choices) - chosen_fields(choices)
    taken_back |= chosen_fields({"tags": [STOPPED_TAG] * goes_further})
    described, written = redescribed(have, want, last_written, decides, written_earlier if is_all else taken_back)
    chosen = {name: want.params[name] for name in choices.get("params", {}) if name in want.params}
    first, second = (have, want) if leads else (want, have)
    run = replace(
        described,
        **{name: getattr(second, name) or getattr(first, name) for name in ("format", "source", "id", "parent")},
        name=match.known.stored.name,
        project=want.project,
        params=first.params | second.params | chosen,
        summary=first.summary | second.summary,
        time=want.time,
    )
    return run, written


def _fingerprint(ours: Fingerprint, match: Match, is_whole: bool) -> Fingerprint:
    theirs = match.known.mark.fingerprint
    both = ours.including(theirs) if is_whole else theirs.including(ours)
    # After a move the new place comes first, and the old one stays for machines that still have it.
    origins = distinct_origins([*ours.origins, *theirs.origins]) if is_whole or match.has_moved else both.origins
    is_recorded = theirs.clock is not None
    # Once another source finishes an interrupted export, the digest no longer shows what is there.
    digest = both.digest if is_whole or match.contains or match.known.stored.complete else ""
    kept = tuple(origin for origin in origins if origin.place or origin.name not in {o.name for o in ours.origins})
    return replace(
        both,
        origins=kept or ours.origins,
        digest=digest,
        clock=theirs.clock if not is_recorded or theirs.zone != ours.zone else both.clock,
        zone=theirs.zone,
    )
