"""Makes one run of the files that describe it: checkpoints, and twins in other formats."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from .draft import Draft, other_names
from .metric_names import is_schedule, is_training
from .model import Ints, LiveStyle, Run, Series
from .points import bits, is_telling, others, pair_rows
from .precision import agree, is_finer
from .timing import MODIFICATION_TIME, with_recorded_times

# Above this many runs in a folder, only files of one name are compared: the pairs would take too long.
_MOST_RUNS_COMPARED = 200


def absorb_copy(drafts: list[Draft], new: Draft) -> bool:
    """If the new draft is an earlier or later copy of one of these, let the later take that place."""
    for index, old in enumerate(drafts):
        if old.run.format != new.run.format or old.entry.item is new.entry.item:
            continue
        earlier, later = sorted((new, old), key=lambda draft: (draft.run.points, draft.position))
        if _is_prefix(earlier.run, later.run):
            later.identities = list(dict.fromkeys(old.identities + new.identities))
            later.take_in(earlier)
            later.checkpoints += earlier.checkpoints
            later.checkpoints += [(_last_step(earlier.run), earlier.modified)] if earlier.modified else []
            later.run.name, later.run.params = old.run.name, earlier.run.params | later.run.params
            drafts[index] = later
            return True
    return False


def _last_step(run: Run) -> int:
    return max((int(series.step[-1]) for series in run.metrics.values()), default=0)


def _is_prefix(earlier: Run, later: Run) -> bool:
    for key, series in earlier.metrics.items():
        count, longer = len(series) - (key == earlier.unfinished), later.metrics.get(key)
        if longer is None or not np.array_equal(series.step[:count], longer.step[:count]):
            return False
        if not np.array_equal(bits(series.value[:count]), bits(longer.value[:count])):
            return False
        if earlier.time == "recorded" and not np.array_equal(bits(series.times[:count]), bits(longer.times[:count])):
            return False
    return bool(earlier.metrics) and earlier.id == later.id


def join_twins(drafts: Iterable[Draft]) -> list[Draft]:
    """Merge runs in different formats whose shared metrics agree, and a log of validation alone with its training."""
    ranked = sorted(drafts, key=lambda d: (_is_validation(d.run), not d.run.live, not d.entry.is_file, -d.run.points))
    trainings = Counter(draft.identities[0] for draft in ranked if not _is_validation(draft.run))
    pools: dict[str, list[tuple[Draft, set[str]]]] = defaultdict(list)
    for draft in ranked:
        own, run = draft.identities[0], draft.run
        pool = pools[own if len(ranked) > _MOST_RUNS_COMPARED else ""]
        for leader, formats in sorted(pool, key=lambda other: other[0].identities[0] != own):
            pair = trainings[own] == 1 and leader.identities[0] == own and draft.entry not in leader.entries
            completes = pair and _is_validation(run) and run.step_from == leader.run.step_from != "record number"
            if (completes or run.format not in formats) and _merge(leader, draft, needs_proof=not completes):
                formats.add(run.format)
                break
        else:
            pool.append((draft, {run.format}))
    return [draft for pool in pools.values() for draft, _ in pool]


def _is_validation(run: Run) -> bool:
    return not any(is_training(key) and not is_schedule(key) for key in run.metrics)


def _shared_keys(leader: Run, twin: Run) -> dict[str, str]:
    """The leader's name for each metric of the twin that it has too."""
    known = {name: key for key in leader.metrics for name in other_names(leader, key)}
    known |= {key: key for key in leader.metrics}
    shared = {next((known[n] for n in other_names(twin, key) if n in known), None): key for key in twin.metrics}
    return {key: own for own, key in shared.items() if own is not None}


def _paired(left: Series, right: Series) -> tuple[Ints, Ints] | None:
    """The points that are the same in both, or None if the two disagree at a step."""
    in_left, in_right = np.empty(0, np.int64), np.empty(0, np.int64)
    # After a resume one file has a step twice, and the other has its first or its last value.
    for direction in (1, -1, 0):
        rest = others(len(left), in_left)[:: direction or 1], others(len(right), in_right)[:: direction or 1]
        a, b = pair_rows([left.step[rest[0]]], [right.step[rest[1]]])
        if not len(a):
            return in_left, in_right
        a, b = rest[0][a], rest[1][b]
        same = agree(left.value[a], right.value[b])
        in_left, in_right = np.append(in_left, a[same]), np.append(in_right, b[same])
    return None


def _merge(leader: Draft, twin: Draft, needs_proof: bool) -> bool:
    ours, theirs = leader.run, twin.run
    shared, pairs = _shared_keys(ours, theirs), {}
    for key in sorted(shared, key=is_schedule):
        found = _paired(ours.metrics[shared[key]], theirs.metrics[key])
        if found is not None:
            pairs[key] = found
        elif key.rpartition("/")[2] != "epoch":  # frameworks count epochs from 0 in one file and from 1 in another
            return False
    if needs_proof and not any(len(pair[0]) and is_telling(key, theirs.metrics[key]) for key, pair in pairs.items()):
        return False

    clock = max(leader, twin, key=_clock_quality)
    timeless = {key: Series(s.step, s.value) for key, s in (theirs if clock is leader else ours).metrics.items()}
    timed = {key: replace(series, record=None) for key, series in clock.run.metrics.items()}
    metrics, added = (timed, timeless) if clock is leader else (timeless, timed)
    for key, series in added.items():
        if key in pairs:
            metrics[shared[key]] = _merged_series(metrics[shared[key]], series, *pairs[key])
        elif key not in shared:
            metrics[key] = series
    run = replace(combined(ours, theirs, metrics), id=None, start=clock.run.start, end=clock.run.end)
    leader.run = replace(with_recorded_times(run), time=clock.run.time, anchor=clock.run.anchor)
    if ours.unfinished and len(metrics[ours.unfinished]) != len(ours.metrics[ours.unfinished]):
        leader.run.unfinished = None
    leader.modified, leader.has_span, leader.joined = clock.modified, clock.has_span, True
    leader.take_in(twin)
    return True


def _clock_quality(draft: Draft) -> tuple[int, bool, bool]:
    kind = ("estimated", "derived", "recorded").index(draft.run.time)
    return kind, draft.has_span, draft.run.anchor != MODIFICATION_TIME


def _merged_series(ours: Series, theirs: Series, in_ours: Ints, in_theirs: Ints) -> Series:
    """Every point of both, each with the finer value and the time that is known."""
    if len(theirs) > len(ours):
        ours, theirs, in_ours, in_theirs = theirs, ours, in_theirs, in_ours
    values, times = ours.value.copy(), ours.times.copy()
    if is_finer(theirs.value[in_theirs], values[in_ours]):
        values[in_ours] = theirs.value[in_theirs]
    times[in_ours] = np.fmax(times[in_ours], theirs.times[in_theirs])
    rest = theirs[others(len(theirs), in_theirs)]
    at = np.searchsorted(np.maximum.accumulate(ours.step), rest.step, side="right")
    return Series(
        np.insert(ours.step, at, rest.step), np.insert(values, at, rest.value), np.insert(times, at, rest.times)
    )


def combined(leader: Run, other: Run, metrics: dict[str, Series]) -> Run:
    """What the leader says stands; the other fills the gaps."""
    own = {key for key in other.metrics if key in metrics and key not in leader.metrics}
    live = dict(leader.live)
    for sink, style in other.live.items():
        known = live.get(sink, LiveStyle())
        names = {key: name for key, name in style.names.items() if key in own}
        live[sink] = LiveStyle({**names, **known.names}, known.summary | (style.summary & own))
    return replace(
        leader,
        metrics=metrics,
        live=live,
        project=leader.project or other.project,
        params=other.params | leader.params,
        tags=other.tags | leader.tags,
        summary={key: value for key, value in (other.summary | leader.summary).items() if key not in metrics},
        notes=leader.notes or other.notes,
        owner=leader.owner or other.owner,
        group=leader.group or other.group,
        status=other.status if other.id and other.status != "running" else leader.status,
        media=leader.media + other.media,
        artifacts=leader.artifacts + other.artifacts,
        skipped=leader.skipped + other.skipped,
        warnings=leader.warnings + other.warnings,
    )
