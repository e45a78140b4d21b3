"""A run in brief: where it came from, and enough of its points to find its like without reading either."""

import hashlib
import json
import math
from bisect import bisect, bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from json.encoder import encode_basestring_ascii
from typing import NamedTuple

import numpy as np

from ..copying import replace
from ..metric_names import is_training
from ..model import Ints, Run, Series
from ..points import bits, by_importance, earliest_time, is_increasing, per_layout
from ..values import short_hash
from .comparison import is_distinctive
from .precision import last_digit

LADDER = [digit * 10**power for power in range(18) for digit in (1, 2, 5)]
"""Steps at which every run is probed, so that a run and its beginning have probes in common."""
# Another file of the run may lack the main metrics, so some more are probed, at their last steps alone.
_PROBED_METRICS, _PROBED_THROUGHOUT, _LAST_PROBES = 5, 2, 2
_MOST_LOOKED_AT = 12


class Origin(NamedTuple):
    """One training in one file, or in one tracker."""

    name: str
    """The name that its own path or tracker gives it."""
    writing: str
    """Its format, and whatever else sets the files of one run apart, such as the extension."""
    address: str = ""
    """Its place, as a path that can be searched again; `~` is the home folder."""
    place: str = ""
    folder: str = ""
    family: str = ""
    """Digests of the real paths that `discover.paths` describes. Empty where there is no path."""
    number: int = 0
    """How many trainings come before it in its file."""
    rank: int = 0
    """Of a run's origins, the one with the lowest rank names and describes it."""
    first: int = 0
    """The step at which it begins."""


class Probe(NamedTuple):
    step: int
    value: float
    last_digit: int


def error_of(value: float, last_digit: int) -> float:
    """How far a probe's value may lie from the true one."""
    return float(0.5 * 10.0**last_digit + abs(value) * 1e-6)


class Stretch(NamedTuple):
    """The steps that a run's training covers."""

    metrics: list[str]
    """The main metric, then the others that are in most of its records."""
    first: int
    last: int
    interval: int
    """0 until there are records enough to tell."""
    latest_start: int
    """The first step of the last job, if it was joined from several."""


@dataclass(frozen=True)
class Fingerprint:
    """Small enough to keep for every run of a call, and in every mark."""

    origins: tuple[Origin, ...]
    """The leading one first."""
    counts: dict[str, int]
    digest: str
    """Of that many points of each metric."""
    ids: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    """Digests of their names, and of their values."""
    probes: dict[str, list[Probe]] = field(default_factory=dict)
    """Points of the main metrics, if those are distinctive."""
    stretch: Stretch | None = None
    step_from: str = "step"
    resumes: str = ""
    supplement: bool = False
    """As in `Hints`."""
    span: tuple[float, float] = (0, 0)
    """Start and end, by the source alone."""
    clock: float | None = None
    """The time of the first point, if times are recorded."""
    zone: float | None = None
    """The offset from UTC at which times without a zone were read."""

    @property
    def leader(self) -> Origin:
        return self.origins[0]

    @property
    def first_step(self) -> int:
        return self.stretch.first if self.stretch else 0

    @property
    def precedence(self) -> tuple[int, int]:
        """Of two views of a run, the lower one names and describes it: the better origin, else the earlier job."""
        return self.leader.rank, self.first_step

    def including(self, other: Fingerprint) -> Fingerprint:
        """This one, widened to be found from the other too. `counts` and `digest` stay."""
        stretch = self.stretch or other.stretch
        if self.stretch and other.stretch:
            first, last = min(self.stretch.first, other.stretch.first), max(self.stretch.last, other.stretch.last)
            latest = max(self.stretch.latest_start, other.stretch.latest_start)
            stretch = self.stretch._replace(first=first, last=last, latest_start=latest)
        probes = dict(other.probes | self.probes)
        for key in self.probes.keys() & other.probes.keys():
            beyond = [probe for probe in other.probes[key] if probe.step > probes[key][-1].step]
            probes[key] = [*probes[key][: -1 if beyond else None], *beyond]
        return replace(
            self,
            origins=distinct_origins(
                each for view in sorted((self, other), key=lambda view: view.precedence) for each in view.origins
            ),
            ids=tuple(dict.fromkeys(self.ids + other.ids)),
            probes=probes,
            stretch=stretch,
            supplement=self.supplement and other.supplement,
            span=(min(self.span[0], other.span[0]), max(self.span[1], other.span[1])),
        )


def distinct_origins(origins: Iterable[Origin]) -> tuple[Origin, ...]:
    """The leading one first, and only one for all the checkpoints in a place."""
    distinct: dict[tuple[str, ...], Origin] = {}
    for origin in origins:
        distinct.setdefault((origin.name, origin.writing, origin.place), origin)
    return tuple(sorted(distinct.values(), key=lambda origin: origin.rank))


def fingerprint_of(run: Run, origins: tuple[Origin, ...], ids: tuple[str, ...], zone: float | None) -> Fingerprint:
    counts, ranked = settled_counts(run), by_importance(run.metrics)
    settled = {key: run.metrics[key] for key in ranked[:_MOST_LOOKED_AT]}
    settled |= {key: settled[key][:-1] for key in settled.keys() & {run.unfinished}}
    probed = islice((key for key, series in settled.items() if is_distinctive(key, series)), _PROBED_METRICS)
    params = (json.dumps(sorted(run.params)), json.dumps(run.params, sort_keys=True)) if run.params else ()
    is_recorded = run.time == "recorded" and bool(run.metrics)
    return Fingerprint(
        origins,
        counts,
        points_digest(run.metrics, counts),
        ids,
        tuple(short_hash(text)[:8] for text in params),
        _probes({key: settled[key] for key in probed}),
        _stretch(run, ranked[0]) if ranked else None,
        run.step_from,
        run.resumes,
        run.supplement,
        (run.start or 0, run.end or 0),
        earliest_time(run.metrics) if is_recorded else None,
        zone,
    )


def settled_counts(run: Run) -> dict[str, int]:
    """How many points of each metric decide identity: all but a last value that may be unfinished."""
    counts = {key: len(series) - (key == run.unfinished) for key, series in run.metrics.items()}
    return {key: count for key, count in counts.items() if count}


def points_digest(metrics: Mapping[str, Series], counts: Mapping[str, int]) -> str:
    """A digest of the steps and values of the first `counts` points of those metrics."""
    digest, steps_seen = hashlib.sha256(), {}
    for key in sorted(counts):
        series, count = metrics[key], counts[key]
        if (layout := (id(series.step), count)) not in steps_seen:
            steps_seen[layout] = hashlib.sha256(np.ascontiguousarray(series.step[:count], "<i8").data).digest()
        digest.update(f"[{encode_basestring_ascii(key)}, {count}]".encode() + steps_seen[layout])
        digest.update(np.ascontiguousarray(bits(series.value[:count]), "<i8").data)
    return digest.hexdigest()[:32]


def contains(run: Run, stored: Fingerprint) -> bool:
    """Whether the run begins with all the points that the fingerprint was made from."""
    if any(len(run.metrics.get(key, "")) < count for key, count in stored.counts.items()):
        return False
    return points_digest(run.metrics, stored.counts) == stored.digest


def _probes(metrics: Mapping[str, Series]) -> dict[str, list[Probe]]:
    points = []
    for number, (key, (steps, index)) in enumerate(per_layout(metrics, _on_ladder).items()):
        probed = list(zip(steps, metrics[key].value[index].tolist(), strict=True))
        probed = probed if number < _PROBED_THROUGHOUT else probed[-_LAST_PROBES:]
        points += [(key, step, value) for step, value in probed if math.isfinite(value)]
    digits = last_digit(np.array([value for _, _, value in points])).tolist() if points else []
    probes: dict[str, list[Probe]] = {}
    for (key, step, value), digit in zip(points, digits, strict=True):
        probes.setdefault(key, []).append(Probe(step, float(f"{value:.7g}"), int(digit)))
    return probes


def _on_ladder(series: Series) -> tuple[list[int], Ints]:
    """Steps and positions of the first point from each rung on, and the last. Of two at a step, the later counts."""
    steps = series.step if is_increasing(series.step) else np.minimum.accumulate(series.step[::-1])[::-1]
    (first, second), last = steps[:2].tolist(), int(steps[-1])
    rungs = LADDER[bisect_left(LADDER, first) : bisect(LADDER, last)]
    # Another writing of the run may count from 1 where this one counts from 0.
    rungs += [rung - 1 for rung in rungs] if (first, second) == (0, 1) else []
    reached = sorted(set(steps[steps.searchsorted([*rungs, last])].tolist()))
    return reached, steps.searchsorted(reached, side="right") - 1


def _stretch(run: Run, main: str) -> Stretch | None:
    if not is_training(main) or run.step_from == "record number":
        return None
    steps = run.metrics[main].step
    usual = [key for key, series in run.metrics.items() if is_training(key) and 2 * len(series) > len(steps)]
    head = steps[:3].tolist()
    interval = max(head[1] - head[0], head[2] - head[1], 1) if len(head) == 3 else 0
    # An agent's loss is logged only once it learns, which must not make a fresh training look like a resume.
    first = min([head[0], *(int(run.metrics[key].step[0]) for key in usual if len(run.metrics[key]) > 1)])
    return Stretch([main, *sorted(set(usual) - {main})[:_MOST_LOOKED_AT]], first, int(steps[-1]), interval, first)
