"""The stage that reads a run back and names how it differs from the source."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from .checksums import same_content
from .compare import Pairing, changed_values, pair_media, pair_metrics
from .extend import with_stored_times
from .identity import PARTIAL, Relation
from .mark import Mark, times_checksum
from .model import Artifact, Histogram, Image, Media, Run, Series
from .points import milliseconds
from .sink import Limits
from .timing import span_of

MOST_NAMED = 10
_NAMED_PER_METRIC = 3


def differences(
    want: Run, have: Run, mark: Mark, relation: Relation, limits: Limits, tags: bool, coarse: bool = False
) -> list[str]:
    """The first few. Where the source is an earlier checkpoint or another part of it, the stored run may have more."""
    return list(islice(_differences(want, have, mark, relation, limits, tags, coarse), MOST_NAMED))


def _differences(
    want: Run, have: Run, mark: Mark, relation: Relation, limits: Limits, tags: bool, coarse: bool
) -> Iterator[str]:
    pairs = pair_metrics(want, have, limits, coarse)
    pairs = {key: pair for key, pair in pairs.items() if key not in have.sampled}
    whole = relation not in PARTIAL and not mark.has_more
    for key, pair in pairs.items():
        stored = have.metrics.get(key)
        found = (
            _point_differences(want.metrics[key], stored, pair, whole) if stored else iter(["the metric is missing"])
        )
        yield from (f"{key}: {difference}" for difference in islice(found, _NAMED_PER_METRIC))
    # A part may have another clock, or a coarser one.
    yield from _time_differences(
        want, have, {} if relation == "part" else pairs, mark, whole, limits.milliseconds or coarse
    )
    described = {"param": (want.params, have.params), "summary": (want.summary, have.summary)}
    described = {} if relation in PARTIAL else described
    if tags:
        if want.status != have.status:
            yield f"the run's status is {have.status}, not {want.status}"
        fixed = {name for name in want.tags if name.startswith("trainlog.")}
        described["tag"] = {name: want.tags[name] for name in want.tags.keys() - fixed}, have.tags
    for kind, (ours, theirs) in described.items():
        for key, value, stored_value in changed_values(ours, theirs):
            yield f"{kind} {key}: {'missing' if stored_value is ... else repr(stored_value)[:80]}, not {value!r:.80}"
    for wanted, kept in pair_media(want.media, have.media):
        if wanted and not (kept and _same_content(wanted, kept)):
            kind = "text" if isinstance(wanted.content, str) else type(wanted.content).__name__.lower()
            yield f"{wanted.key}: the {kind} at step {wanted.step} {'differs' if kept else 'is missing'}"
    sizes = {each.path: each.size for each in have.artifacts}
    for each in want.artifacts:
        if sizes.get(each.path) != each.size:
            yield f"artifact {each.path}: {sizes.get(each.path, 'no')} bytes, not {each.size}"


def _point_differences(want: Series, have: Series, pair: Pairing, whole: bool) -> Iterator[str]:
    for ours, theirs in zip(*pair.changed, strict=True):
        yield f"step {want.step[ours]} is {have.value[theirs]}, not {want.value[ours]}"
    for index in pair.missing[:1]:
        yield f"step {want.step[index]} is missing" + _and_more(len(pair.missing))
    for index in pair.extra[:1] if whole else ():
        yield f"step {have.step[index]} with value {have.value[index]} is not in the source" + _and_more(
            len(pair.extra)
        )


def _time_differences(
    want: Run, have: Run, pairs: dict[str, Pairing], mark: Mark, whole: bool, to_millisecond: bool
) -> Iterator[str]:
    stored = {key: have.metrics[key] for key in pairs if key in have.metrics}
    for name, wanted, found in (("start", mark.start, have.start), ("end", mark.end, have.end)):
        # W&B keeps a duration in whole seconds.
        if want.status != "running" and (found is None or abs(wanted - found) > 1):
            yield f"the run's {name} is {_shown(found)}, not {_shown(wanted)}"
    if not want.time == mark.time == "recorded":
        intact = all(len(pair.missing) + len(pair.extra) == 0 for pair in pairs.values())
        if not (whole and intact) or not mark.times or times_checksum(stored) == mark.times:
            return
        yield "the times of its points are not those first written"
        if abs(np.subtract(*span_of(want)) - (mark.start - mark.end)) > 0.002:
            return
        want = with_stored_times(want, Run(), {}, mark, same_points=True)
    for key, series in stored.items():
        ours, theirs = want.metrics[key][pairs[key].wanted], series[pairs[key].stored]
        if to_millisecond or mark.time != "recorded":
            wrong = np.flatnonzero(milliseconds(ours.times) != milliseconds(theirs.times))
        else:
            wrong = np.flatnonzero(np.abs(ours.times - theirs.times) > 1e-6)
        for index in wrong[:1]:
            when = f"{_shown(theirs.times[index])}, not {_shown(ours.times[index])}"
            yield f"{key}: step {ours.step[index]} is dated {when}" + _and_more(len(wrong))


def _same_content(want: Media, have: Media) -> bool:
    ours, theirs = want.content, have.content
    if isinstance(ours, Image) and isinstance(theirs, Image):
        with ours.open() as source, theirs.open() as stored:
            return ours.format != theirs.format or source.read() == stored.read()
    if isinstance(ours, Artifact) and isinstance(theirs, Artifact):
        return same_content(ours, theirs)
    if isinstance(ours, Histogram) and isinstance(theirs, Histogram):
        return all(
            a.shape == b.shape and np.allclose(a, b, rtol=1e-6, equal_nan=True)
            for a, b in ((ours.edges, theirs.edges), (ours.counts, theirs.counts))
        )
    return ours == theirs


def _and_more(count: int) -> str:
    return f" (and {count - 1:,} more)" if count > 1 else ""


def _shown(time: float | None) -> str:
    try:
        return "missing" if time is None else datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError, OSError):
        return str(time)
