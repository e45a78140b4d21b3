"""The one comparison of points. Joining, matching, extending and verifying all read its result."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..copying import replace
from ..metric_names import is_loss, is_schedule
from ..model import Floats, Ints, Run, Series
from ..points import bits, by_importance, is_increasing, main_metric, milliseconds, others, pair_rows
from .precision import agree, as_float32

DISTINCTIVE_ROWS = 3
_SAMPLE = 32
_MOST_PAIRED_BY_CONTENT = 24
_NONE: Ints = np.empty(0, np.int64)

Aliases = Mapping[str, Sequence[str]]
"""For a metric, the other names under which it may be known."""


@dataclass(frozen=True)
class Pairing:
    """How the points of one metric on the left stand to those on the right. Each field indexes one of the two."""

    left: Ints | slice
    right: Ints | slice
    """Pair by pair, the points that both have."""
    only_left: Ints
    only_right: Ints
    changed: tuple[Ints, Ints] = (_NONE, _NONE)
    """Left and right points at the same step, with different values."""

    def keeping_both(self) -> Pairing:
        """Takes differing values for separate points, as they are when a resume does a stretch again."""
        left, right = np.union1d(self.only_left, self.changed[0]), np.union1d(self.only_right, self.changed[1])
        return Pairing(self.left, self.right, left, right)


@dataclass(frozen=True)
class Comparison:
    """The metrics of two runs side by side, and which of their points are the same."""

    left: dict[str, Series]
    """Under the names of the right, and counting steps as it does."""
    right: Mapping[str, Series]
    pairs: dict[str, Pairing]
    """For the metrics that both have."""
    names: dict[str, str]
    """For each of those, from its own name on the left to its name on the right."""

    def name_of(self, key: str | None) -> str | None:
        return self.names.get(key or "", key)

    @property
    def disagrees(self) -> bool:
        return any(len(pair.changed[0]) for pair in self.pairs.values())

    @cached_property
    def shared(self) -> int:
        return sum(len(self.left[key].step[pair.left]) for key, pair in self.pairs.items())

    @property
    def is_distinctive(self) -> bool:
        return any(
            is_distinctive(key, self.left[key][pair.left]) and is_distinctive(key, self.right[key][pair.right])
            for key, pair in self.pairs.items()
        )

    @property
    def has_all_of_left(self) -> bool:
        return self.shared == sum(map(len, self.left.values()))

    @property
    def has_all_of_right(self) -> bool:
        return self.shared == sum(map(len, self.right.values()))

    def clock_shifts(self) -> Floats:
        """For each shared point with a time on both sides, how much later it is on the right."""
        shifts = [self.right[key].times[p.right] - self.left[key].times[p.left] for key, p in self.pairs.items()]
        joined: Floats = np.concatenate([[], *shifts])
        return joined[np.isfinite(joined)]


def aliases_in(run: Run) -> dict[str, list[str]]:
    """Each metric's name, then those that it has in the trackers."""
    aliases = {key: [key] for key in run.metrics}
    for style in run.live.values():
        for key, name in style.names.items():
            if key in aliases and name not in aliases[key]:
                aliases[key].append(name)
    return aliases


def is_distinctive(key: str, series: Series) -> bool:
    """Whether two separate trainings would hardly share these points: several varying measurements, and no formula."""
    if len(series) < DISTINCTIVE_ROWS or is_schedule(key):
        return False
    stride = -max(len(series) // _SAMPLE, 1)
    sample = zip(series.step[::stride].tolist(), series.value[::stride].tolist(), strict=True)
    points = [point for point in sample if math.isfinite(point[1])]
    values = {value for _, value in points}
    if len(values) < DISTINCTIVE_ROWS:
        return False
    if is_loss(key):
        return True
    return not (_is_line(points, float) or (min(values) > 0 and _is_line(points, math.log)))


def _is_line(points: Sequence[tuple[int, float]], scale: Callable[[float], float]) -> bool:
    (first, start), (last, end) = ((step, scale(value)) for step, value in (points[0], points[-1]))
    slope, error = (end - start) / (last - first or 1), abs(end - start) * 1e-4
    return all(abs(start + slope * (step - first) - scale(value)) <= error for step, value in points)


def compare(
    left: Mapping[str, Series],
    right: Mapping[str, Series],
    aliases: Aliases,
    coarse: bool,
    as_stored: Callable[[Floats], Floats] = lambda values: values,
) -> Comparison:
    """Pair the metrics of two runs, and their points.

    `coarse` is for runs that were written differently: a value may have fewer digits, and a counter may begin at 1
    instead of 0. `as_stored` gives the values that a destination keeps.
    """
    plain = _compare(left, right, aliases, coarse, as_stored)
    if not (coarse and left and right) or (plain.shared and not plain.disagrees):
        return plain
    ours, theirs = (int(side[main_metric(side) or ""].step[0]) for side in (left, right))
    if abs(theirs - ours) != 1:
        return plain
    shifted = {key: replace(series, step=series.step + (theirs - ours)) for key, series in left.items()}
    other = _compare(shifted, right, aliases, coarse, as_stored)
    return other if other.is_distinctive and not other.disagrees else plain


def compare_runs(left: Run, right: Run, coarse: bool) -> Comparison:
    """Two runs as they were read, where either may know what its metrics are called in the trackers."""
    known_as = {name: key for key, names in aliases_in(right).items() for name in names}
    aliases = {key: [known_as.get(name, name) for name in names] for key, names in aliases_in(left).items()}
    return compare(left.metrics, right.metrics, aliases, coarse)


def _compare(
    left: Mapping[str, Series],
    right: Mapping[str, Series],
    aliases: Aliases,
    coarse: bool,
    as_stored: Callable[[Floats], Floats],
) -> Comparison:
    names = {key: key for key in left if key in right}
    free = {key: series for key, series in right.items() if key not in left}
    for key in (key for key in left if free and key not in names):
        if name := next((alias for alias in aliases.get(key, ()) if alias in free), None):
            names[key] = name
            del free[name]
    pairs = {name: _pair(left[key], right[name], coarse, as_stored) for key, name in names.items()}
    # Trackers and frameworks spell one metric in many ways, so for the rest the points must tell.
    unpaired = by_importance({key: left[key] for key in left.keys() - names.keys()}) if free else []
    spelled = {words_in(name): name for name in free}
    likely = by_importance(free)[:_MOST_PAIRED_BY_CONTENT] if unpaired else []
    for number, key in enumerate(unpaired):
        tried = [spelled.get(words_in(key), ""), *(likely if number < _MOST_PAIRED_BY_CONTENT else ())]
        for name in (name for name in tried if name in free and _may_agree(left[key], free[name])):
            pair = _pair(left[key], free[name], coarse, as_stored)
            if _is_one_metric(key, name, left[key][pair.left], pair):
                names[key], pairs[name] = name, pair
                del free[name]
                break
    # Frameworks count epochs from 0 in one file and from 1 in another.
    for name in (name for name in pairs if coarse and name.rpartition("/")[2] == "epoch"):
        pair = pairs[name]
        if len(pair.changed[0]):
            ours, theirs = np.append(_index(pair.left), pair.changed[0]), np.append(_index(pair.right), pair.changed[1])
            pairs[name] = Pairing(ours, theirs, pair.only_left, pair.only_right)
    return Comparison({names.get(key, key): series for key, series in left.items()}, right, pairs, names)


def words_in(key: str) -> str:
    """A name without the differences that trackers make in spelling it."""
    return re.sub(r"[\W_]+", "_", f"_{key.removeprefix('train/')}".lower())


def _may_agree(left: Series, right: Series) -> bool:
    """A quick look at the first step that both may have."""
    step = max(left.step[0], right.step[0])
    ours, theirs = left.value[left.step == step], right.value[right.step == step]
    return len(ours) != 1 or len(theirs) != 1 or bool(agree(ours, theirs)[0])


def _is_one_metric(key: str, name: str, shared: Series, pair: Pairing) -> bool:
    """Two different metrics may well be equal in a point or two, or both be constant."""
    if not len(shared) or len(pair.changed[0]):
        return False
    is_spelled_alike = words_in(key).endswith(words_in(name)) or words_in(name).endswith(words_in(key))
    varies = len(set(shared.value[-_SAMPLE:].tolist())) >= DISTINCTIVE_ROWS
    return is_spelled_alike or varies or (is_schedule(key) and is_schedule(name))


def _index(positions: Ints | slice) -> Ints:
    return np.arange(positions.stop) if isinstance(positions, slice) else positions


def _pair(left: Series, right: Series, coarse: bool, as_stored: Callable[[Floats], Floats]) -> Pairing:
    steps, values = (left.step, right.step), (bits(as_stored(left.value)), bits(as_stored(right.value)))
    both = slice(min(len(left), len(right)))
    if np.array_equal(steps[0][both], steps[1][both]) and np.array_equal(values[0][both], values[1][both]):
        return Pairing(both, both, np.arange(both.stop, len(left)), np.arange(both.stop, len(right)))
    first, last = max(each.min() for each in steps), min(each.max() for each in steps)
    unpaired = [(first <= each) & (each <= last) for each in steps]
    in_left = in_right = _NONE
    for columns, direction in [*_passes(left, right, values, unpaired, coarse), ([steps], 1)]:
        rest = [np.flatnonzero(each)[::direction] for each in unpaired]
        a, b = pair_rows([ours[rest[0]] for ours, _ in columns], [theirs[rest[1]] for _, theirs in columns])
        a, b = rest[0][a], rest[1][b]
        same = (values[0][a] == values[1][b]) | (len(columns) > 1)
        if coarse and len(columns) == 1:
            same |= agree(left.value[a], right.value[b])
        in_left, in_right = np.append(in_left, a[same]), np.append(in_right, b[same])
        unpaired[0][a[same]] = unpaired[1][b[same]] = False
    only = others(len(left), np.append(in_left, a)), others(len(right), np.append(in_right, b))
    order = np.argsort(in_left)
    return Pairing(in_left[order], in_right[order], *only, (a[~same], b[~same]))


def _passes(
    left: Series, right: Series, values: tuple[Ints, Ints], overlap: Sequence[NDArray[np.bool_]], coarse: bool
) -> list[tuple[list[tuple[Ints, Ints]], int]]:
    """Where a step repeats, the columns by which its points are paired first, and in which direction.

    Each pass pairs what the passes before have left, on less evidence.
    """
    steps = left.step, right.step
    if is_increasing(left.step[overlap[0]]) and is_increasing(right.step[overlap[1]]):
        return []
    times = milliseconds(np.nan_to_num(left.times)), milliseconds(np.nan_to_num(right.times))
    passes = [([steps, values, times], 1), ([steps, values], 1)]
    if coarse:
        # After a resume one side has a step twice, and the other has its first or its last value.
        passes += [([steps, (bits(as_float32(left.value)), bits(as_float32(right.value)))], 1), ([steps], -1)]
    return passes
