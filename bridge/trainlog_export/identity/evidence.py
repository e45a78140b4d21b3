"""What two runs have in common, in the terms of the rule: exactly from their points, or at best from fingerprints."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..copying import replace
from ..metric_names import is_schedule
from ..model import Series
from ..points import main_metric
from ..values import flatten
from .comparison import Comparison
from .fingerprint import Fingerprint, error_of

_SAME_CLOCK_SECONDS = 1
# A logger stamps a record when it gets it, and a console line is stamped when it is printed.
_OTHER_WRITER_SECONDS = 60
_ZONE_STEP, _WIDEST_ZONES = 900, 26 * 3600
_AROUND_THE_SEAM = 10
_CHANGED_BY_A_RESUME = re.compile(r"(?i)resume|ckpt|checkpoint|(?:output|log(?:ging)?)_dir|run_name|max_steps|epochs")


@dataclass(frozen=True)
class Evidence:
    """All that the rule needs to know of the points and params of two runs."""

    shared: Literal["none", "disagree", "not distinctive", "distinctive"]
    """The points that both have. They disagree also if their recorded clocks do."""
    identical: bool = False
    """Neither has a point that the other lacks."""
    same_clock: bool = False
    params_differ: bool = False
    more_than_by_a_resume: bool = False
    """Params differ that a resumed job would have kept."""
    smooth: bool = True
    """Where one begins later, it takes up the other's curve without a jump."""
    measured: bool = True
    """They share more than counters and schedules, which any two trainings may."""


def written_differently(a: Fingerprint, b: Fingerprint) -> bool:
    return a.leader.writing != b.leader.writing


def is_coarse(a: Fingerprint, b: Fingerprint) -> bool:
    """Whether the two may give the same value with different digits."""
    return len({origin.writing for origin in (*a.origins, *b.origins)}) > 1


def from_points(
    a: Fingerprint, b: Fingerprint, comparison: Comparison, params: tuple[Mapping[str, Any], Mapping[str, Any]]
) -> Evidence:
    apart = None
    if a.clock is not None and b.clock is not None and len(shifts := comparison.clock_shifts()):
        # Points without a stamp of their own have a guessed time, so one point that agrees is proof enough.
        apart = min(float(np.abs(shifts).min()), seconds_apart(a, b, float(np.median(shifts))))
    differing = differing_params(*params)
    is_other_job = not all(map(_CHANGED_BY_A_RESUME.search, differing))
    evidence = Evidence("none", False, False, bool(differing), is_other_job, _is_smooth(comparison))
    if comparison.disagrees or clocks_disagree(a, b, apart):
        return replace(evidence, shared="disagree")
    if not comparison.shared:
        return evidence
    return replace(
        evidence,
        shared="distinctive" if comparison.is_distinctive else "not distinctive",
        identical=comparison.has_all_of_left and comparison.has_all_of_right,
        same_clock=is_same_clock(apart),
        measured=any(len(comparison.left[key][p.left]) for key, p in comparison.pairs.items() if not is_schedule(key)),
    )


def from_fingerprints(a: Fingerprint, b: Fingerprint) -> Evidence:
    """The best that their points could show. If even this makes two runs of them, neither needs to be read."""
    is_alike = not is_coarse(a, b)
    other_params = is_alike and a.params[:1] == b.params[:1] and a.params != b.params
    same_clock = a.clock is not None and b.clock is not None
    if same_clock and is_alike and (a.stretch and a.stretch.first) == (b.stretch and b.stretch.first):
        same_clock = is_same_clock(seconds_apart(a, b, (a.clock or 0) - (b.clock or 0)))
    if probes_agree(a, b) is False or (is_alike and a.counts == b.counts and a.digest != b.digest):
        return Evidence("disagree")
    if a.probes and b.probes:
        return Evidence("distinctive", True, same_clock, other_params)
    return Evidence("not distinctive", not is_alike or a.digest == b.digest, same_clock, other_params)


def probes_agree(a: Fingerprint, b: Fingerprint) -> bool | None:
    """At the steps at which both have a probe of one metric; None if there are none."""
    if a.stretch and b.stretch and abs(a.stretch.first - b.stretch.first) == 1 and written_differently(a, b):
        return None
    agree, coarse = None, is_coarse(a, b)
    for key in a.probes.keys() & b.probes.keys():
        theirs = {probe.step: probe for probe in b.probes[key]}
        for ours, other in ((probe, theirs[probe.step]) for probe in a.probes[key] if probe.step in theirs):
            error = error_of(ours.value, max(ours.last_digit, other.last_digit)) if coarse else 0
            if not (agree := abs(ours.value - other.value) <= error):
                return False
    return agree


def seconds_apart(a: Fingerprint, b: Fingerprint, shift: float) -> float:
    """What is left of a difference between their times once time zones are allowed for."""
    # Two writers of one run may differ in their zone, but hardly by a day, as a rerun does.
    may_be_zone = a.zone != b.zone or (is_coarse(a, b) and abs(zone_in(shift)) < 86400)
    may_be_zone &= None not in (a.zone, b.zone) or abs(zone_in(shift)) < 86400
    return abs(shift - (zone_in(shift) if may_be_zone else 0))


def is_same_clock(apart: float | None) -> bool:
    return apart is not None and apart <= _SAME_CLOCK_SECONDS


def clocks_disagree(a: Fingerprint, b: Fingerprint, apart: float | None) -> bool:
    return apart is not None and apart > (_OTHER_WRITER_SECONDS if is_coarse(a, b) else _SAME_CLOCK_SECONDS)


def zone_in(shift: float) -> float:
    """The difference of two time zones that is nearest to this one."""
    return round(shift / _ZONE_STEP) * _ZONE_STEP if abs(shift) <= _WIDEST_ZONES else 0


def differing_params(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[str]:
    """Those that both have, with other values. Trackers keep values as text, in spellings of their own."""
    ours, theirs = (flatten(a), flatten(b)) if a and b else ({}, {})
    return [key for key, value in ours.items() if key in theirs and not _is_same_value(value, theirs[key])]


def _is_same_value(a: Any, b: Any) -> bool:
    if a == b:
        return True
    texts = [re.sub(r"""[\s"']""", "", str(value)).lower().replace("null", "none") for value in (a, b)]
    try:
        return texts[0] == texts[1] or float(texts[0]) == float(texts[1])
    except ValueError:
        # A destination may have cut a long value.
        return min(map(len, texts)) > 200 and max(texts).startswith(min(texts))


@np.errstate(all="ignore")
def _is_smooth(comparison: Comparison) -> bool:
    key = main_metric({key: comparison.left[key] for key in comparison.pairs})
    if key is None:
        return False
    earlier, later = sorted((comparison.left[key], comparison.right[key]), key=lambda series: series.step[0])
    before, after = _finite(earlier[earlier.step < later.step[0]])[-_AROUND_THE_SEAM:], _finite(later)
    if not len(before) or not len(after):
        return False
    moves = np.abs(np.r_[np.diff(before), np.diff(after[:_AROUND_THE_SEAM])])
    usual = float(np.percentile(moves, 75)) if len(moves) else 0
    return bool(abs(after[0] - before[-1]) <= 4 * usual + 0.05 * abs(before[-1]))


def _finite(series: Series) -> Any:
    return series.value[np.isfinite(series.value)]
