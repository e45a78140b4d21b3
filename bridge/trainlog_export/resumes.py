"""Tells when one log carries on where another stopped, and makes one run of the two."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from .draft import Draft
from .join import combined
from .metric_names import is_training
from .model import Run
from .points import concatenated, main_metric
from .split import without_repeats
from .timing import MODIFICATION_TIME, TICK, moved, span_of

# Files that are copied together get their modification times in any order.
_COPYING_SECONDS = 3600


@dataclass
class Leg:
    """A run's training steps, in brief."""

    key: str
    keys: frozenset[str]
    first: int
    last: int
    interval: int
    is_short: bool

    @classmethod
    def of(cls, run: Run) -> Leg | None:
        key = main_metric(run.metrics)
        if not key or not is_training(key) or run.step_from == "record number":
            return None
        steps = run.metrics[key].step
        usual = frozenset(k for k, series in run.metrics.items() if is_training(k) and 2 * len(series) > len(steps))
        return cls(key, usual, int(steps[0]), int(steps[-1]), int(np.diff(steps[:3]).max(initial=1)), len(steps) < 3)

    @property
    def begins_late(self) -> bool:
        return self.first > self.interval

    def leads_to(self, later: Leg) -> bool:
        return (
            later.begins_late
            and self.first < later.first <= self.last + max(self.interval, later.interval)
            and self.key == later.key
            and (self.keys <= later.keys or self.keys >= later.keys)
            and (self.interval == later.interval or self.is_short or later.is_short)
        )


def join_resumed(drafts: Sequence[Draft]) -> list[Draft]:
    """Append each log that begins part of the way through to the one log that it can be the sequel of."""
    legs = {draft: leg for draft in drafts if not draft.run.id and (leg := Leg.of(draft.run))}
    begun: dict[Draft, Leg] = {}
    sequels: set[Draft] = set()
    in_order = sorted(legs, key=lambda draft: (legs[draft].first, span_of(draft.run)))
    for _, together in groupby(in_order, key=lambda draft: legs[draft].first):
        after: dict[Draft | None, list[Draft]] = defaultdict(list)
        for draft in together:
            after[_predecessor(draft, legs[draft], begun) if legs[draft].begins_late else None].append(draft)
        for earlier, rivals in after.items():
            if earlier is None or _are_branches(rivals):
                begun |= {draft: legs[draft] for draft in rivals}
                continue
            for draft in rivals:
                _append(earlier, draft)
                begun[earlier].last = legs[draft].last
            sequels.update(rivals)
    return [draft for draft in drafts if draft not in sequels]


def _predecessor(draft: Draft, leg: Leg, begun: dict[Draft, Leg]) -> Draft | None:
    is_dated = draft.run.anchor != MODIFICATION_TIME

    def may_precede(other: Draft) -> bool:
        is_namesake = other.identities[0] == draft.identities[0]
        return (
            begun[other].leads_to(leg)
            and (other.run.format, other.run.step_from) == (draft.run.format, draft.run.step_from)
            and other.entry is not draft.entry
            and (not is_dated or span_of(draft.run)[0] >= span_of(other.run)[0])
            and (is_dated or is_namesake or (draft.modified or 0) + _COPYING_SECONDS >= (other.modified or 0))
            and (leg.last > begun[other].last or _stem(draft).startswith(_stem(other)))
        )

    before = list(filter(may_precede, begun))
    namesakes = [other for other in before if other.identities[0] == draft.identities[0]]
    # Of several starts of one run, the latest is the one that was resumed, if their times are known.
    if len(namesakes) == 1 or (namesakes and is_dated):
        return max(namesakes, key=lambda other: span_of(other.run))
    return before[0] if len(before) == 1 else None


def _stem(draft: Draft) -> str:
    """Its name without the numbers that tell one job of a run from the next."""
    return re.sub(r"\d+", "", draft.identities[0])


def _are_branches(sequels: Sequence[Draft]) -> bool:
    """Whether logs that begin at one step are different continuations, and not tries of the same one."""
    return any(
        _stem(a) != _stem(b) or (b.run.time == "recorded" and span_of(b.run)[0] < span_of(a.run)[1])
        for a, b in pairwise(sequels)
    )


def _append(earlier: Draft, later: Draft) -> None:
    first, second = earlier.run, later.run
    overlap = span_of(first)[1] + TICK - span_of(second)[0]
    if overlap > 0 and first.time != "recorded":
        if first.anchor == MODIFICATION_TIME:
            first = moved(first, lambda times: times - overlap)
        else:
            start, end = span_of(first)
            room = max(end - overlap - start, 0) / max(end - start, TICK)
            first = moved(first, lambda times: start + (times - start) * room)
    metrics = {key: replace(series, record=None) for key, series in (first.metrics | second.metrics).items()}
    shared = first.metrics.keys() & second.metrics.keys()
    metrics |= {key: concatenated(first.metrics[key], second.metrics[key]) for key in shared}
    run = combined(first, second, metrics)
    earlier.run = without_repeats(replace(run, end=second.end, duration=None, unfinished=second.unfinished))
    earlier.modified = later.modified
    earlier.take_in(later)
