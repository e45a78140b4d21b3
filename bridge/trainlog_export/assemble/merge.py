"""Makes one run of two that are the same: side by side if they agree, end to end if one continues the other."""

from typing import Any

import numpy as np

from ..copying import replace
from ..identity.comparison import Comparison, Pairing, compare_runs
from ..identity.evidence import is_coarse
from ..identity.fingerprint import Fingerprint, fingerprint_of
from ..identity.precision import agree, finer
from ..identity.rule import Reason
from ..model import STOPPED_TAG, LiveStyle, Run, Series, Status
from ..points import concatenated
from .draft import FILE_TIMES, Draft
from .origin import Drawback
from .split import without_repeats
from .timing import TICK, moved, span_of, with_recorded_times

_CLOCKS = ("estimated", "derived", "recorded")
# A log that says nothing of its end counts as finished, so any that says more is believed.
_STATUSES = ("running", "finished", "failed", "killed")
_SAME_MOMENT_SECONDS = 60


def merged(a: Draft, b: Draft, reason: Reason) -> Draft:
    leader, follower = sorted((a, b), key=lambda draft: draft.fingerprint.precedence)
    # Metrics keep the names of the one that knows what they are called in the trackers.
    base, other = (follower, leader) if follower.run.live and not leader.run.live else (leader, follower)
    comparison = compare_runs(other.run, base.run, is_coarse(a.fingerprint, b.fingerprint))
    if follower.fingerprint.leader.rank & Drawback.COPY and follower is other and _adds_nothing(comparison):
        return replace(leader, entries=leader.entries + follower.entries, joins=(*a.joins, *b.joins, reason))
    renamed = other.with_run(metrics=comparison.left, unfinished=comparison.name_of(other.run.unfinished))
    is_sequel = reason is Reason.CONTINUATION or comparison.disagrees
    timed = _end_to_end(base, renamed) if is_sequel else _side_by_side(base, renamed, comparison)
    run = replace(
        _described(leader.run, follower.run, timed.run),
        live=_live_styles(base.run, other.run, comparison),
        status=final_status((a.fingerprint, a.run.status), (b.fingerprint, b.run.status)),
        resumes=min(a, b, key=lambda draft: draft.fingerprint.first_step).run.resumes,
    )
    furthest = max(a, b, key=lambda draft: (reach(draft.fingerprint), STOPPED_TAG in draft.run.tags)).run
    run.tags.pop(STOPPED_TAG, None)
    run.tags |= {STOPPED_TAG: furthest.tags[STOPPED_TAG]} if STOPPED_TAG in furthest.tags else {}
    both = leader.fingerprint.including(follower.fingerprint)
    fingerprint = fingerprint_of(run, both.origins, both.ids, both.zone)
    if fingerprint.stretch and both.stretch:
        stretch = fingerprint.stretch._replace(latest_start=both.stretch.latest_start)
        fingerprint = replace(fingerprint, stretch=stretch)
    return replace(
        leader,
        run=run,
        fingerprint=fingerprint,
        entries=leader.entries + follower.entries,
        modified=timed.modified,
        has_span=timed.has_span,
        joins=(*a.joins, *b.joins, reason),
        homes=a.homes | b.homes,
        arrival=max(filter(None, (a.arrival, b.arrival)), default=None),
    )


def final_status(*views: tuple[Fingerprint, Status]) -> Status:
    """How a run ended is told by whichever saw it furthest."""
    return max(views, key=lambda view: (reach(view[0]), _STATUSES.index(view[1])))[1]


def reach(fingerprint: Fingerprint) -> int:
    return fingerprint.stretch.last if fingerprint.stretch and not fingerprint.supplement else -1


def _adds_nothing(comparison: Comparison) -> bool:
    return bool(comparison.pairs) and not any(len(pair.keeping_both().only_left) for pair in comparison.pairs.values())


def _side_by_side(base: Draft, other: Draft, comparison: Comparison) -> Draft:
    """Every point of both, with the finer values and the better clock."""
    clock = max(base, other, key=_clock_quality)
    shifts = np.abs(comparison.clock_shifts())
    is_one_clock = base.run.time == other.run.time == "recorded" and not (shifts > _SAME_MOMENT_SECONDS).any()
    ours, theirs = (
        {key: Series(s.step, s.value, s.time if is_one_clock or each is clock else None) for key, s in metrics.items()}
        for each, metrics in ((base, base.run.metrics), (other, comparison.left))
    )
    metrics = ours | theirs | {key: _united(ours[key], theirs[key], pair) for key, pair in comparison.pairs.items()}
    media, (start, end) = base.run.media + other.run.media, span_of(clock.run)
    run = with_recorded_times(Run(metrics, media=media, time=clock.run.time, start=start, end=end))
    # A last value may lack digits only if no other file has it.
    unfinished = next(
        (each.run.unfinished for each in (base, other) if each.run.unfinished not in comparison.pairs), None
    )
    return replace(clock, run=replace(run, anchor=clock.run.anchor, unfinished=unfinished))


def _clock_quality(draft: Draft) -> tuple[bool, int, bool, int]:
    run = draft.run
    anchor = FILE_TIMES.index(run.anchor) if run.anchor in FILE_TIMES else len(FILE_TIMES)
    return not run.supplement, _CLOCKS.index(run.time), draft.has_span, anchor


def _united(right: Series, left: Series, pair: Pairing) -> Series:
    values, times = right.value.copy(), right.times.copy()
    values[pair.right] = finer(values[pair.right], left.value[pair.left])
    times[pair.right] = np.where(np.isnan(times[pair.right]), left.times[pair.left], times[pair.right])
    rest = left[pair.only_left]
    at = np.searchsorted(np.maximum.accumulate(right.step), rest.step, side="right")
    columns = zip((right.step, values, times), (rest.step, rest.value, rest.times), strict=True)
    return Series(*(np.insert(ours, at, theirs) for ours, theirs in columns))


def _end_to_end(a: Draft, b: Draft) -> Draft:
    earlier, later = sorted((a, b), key=lambda draft: (draft.fingerprint.first_step, span_of(draft.run)))
    first, second = earlier.run, later.run
    (start, end), overlap = span_of(first), span_of(first)[1] + TICK - span_of(second)[0]
    if overlap > 0 and first.time != "recorded":
        # A modification time tells nothing of the start, so all of it moves. A known start stays.
        room = max(end - overlap - start, 0) / max(end - start, TICK)
        is_loose = first.anchor in FILE_TIMES
        first = moved(first, lambda times: times - overlap if is_loose else start + (times - start) * room)
    metrics = {key: replace(series, record=None) for key, series in (first.metrics | second.metrics).items()}
    metrics |= {
        key: concatenated(first.metrics[key], second.metrics[key]) for key in first.metrics.keys() & second.metrics
    }
    time = min(first.time, second.time, key=_CLOCKS.index)
    run = Run(metrics, media=first.media + second.media, time=time, start=first.start, end=max(end, span_of(second)[1]))
    run = without_repeats(replace(run, anchor=first.anchor or second.anchor, unfinished=second.unfinished))
    return replace(earlier, run=run, modified=later.modified)


def _described(leader: Run, other: Run, timed: Run) -> Run:
    """`timed` has the points. What the leader says of the run stands, and the other fills the gaps."""
    points = {
        name: getattr(timed, name) for name in ("metrics", "media", "time", "start", "end", "anchor", "unfinished")
    }
    points["duration"] = leader.duration if span_of(timed) == span_of(leader) else None
    texts = {
        name: getattr(leader, name) or getattr(other, name) for name in ("project", "notes", "owner", "group", "parent")
    }
    lists = {
        name: getattr(leader, name) + getattr(other, name) for name in ("warnings", "left_behind", "artifact_versions")
    }
    files = {each.path: each for each in other.artifacts + leader.artifacts}
    return replace(
        leader,
        **points | texts | lists,
        params=other.params | leader.params,
        tags=other.tags | leader.tags,
        summary=_summary_beside(other, timed) | _summary_beside(leader, timed),
        artifacts=list(files.values()),
        supplement=leader.supplement and other.supplement,
        skipped=leader.skipped + other.skipped + timed.skipped,
    )


def _summary_beside(run: Run, whole: Run) -> dict[str, Any]:
    """Without the values that the other file has as the last point of a metric."""

    def is_point(key: str, value: object) -> bool:
        if key in run.metrics or key not in whole.metrics or not isinstance(value, float):
            return False
        return bool(agree(whole.metrics[key].value[-1:], np.array([value]))[0])

    return {key: value for key, value in run.summary.items() if not is_point(key, value)}


def _live_styles(base: Run, other: Run, comparison: Comparison) -> dict[str, LiveStyle]:
    own = other.metrics.keys() - comparison.names.keys()
    live = dict(base.live)
    for sink, style in other.live.items():
        known = live.get(sink, LiveStyle())
        names = {key: name for key, name in style.names.items() if key in own}
        live[sink] = replace(known, names={**names, **known.names}, summary=known.summary | (style.summary & own))
    return live
