"""JSON records turned into fields, with nested objects flattened."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, compress, pairwise
from typing import Any

import numpy as np

from trainlog_export.model import Ints

from ..assemble.cells import Field
from ..dialect import BATCHES
from ..patterns import regex
from .stream import MAX_DEPTH, too_deep

MAX_LIST = 32
"""A longer list is a distribution or a vector, not a few metrics."""

WRAPPERS = frozenset({"metrics", "scalars", "logs", "log", "data", "values", "stats", "results", "payload"})
_SETTINGS = frozenset({"config", "cfg", "args", "hparams", "hyperparameters", "hyperparams", "params", "settings"})
_SETTING = regex(r"batch.?size|epochs|max.?(steps|iters)|weight.?decay|optimi[sz]er|seed|config|model", re.IGNORECASE)
_ONE_SETTING = regex(
    r"(?i)(?!best|final|last|total|\w*(?:run|trained|completed)$)\w*?(?:batch.?size|epochs|max.?(?:steps|iters)"
    r"|weight.?decay|optimi[sz]er|seed|model|model.?name|dataset|lr|learning.?rate|dropout)"
)
_PROGRESS = regex(r"(?i)(loss|acc|accuracy|reward)( |$)|(^| |/|global_)_?(step|epoch|iter|iteration)( |$)")


def settings_in(record: dict[str, Any]) -> dict[str, Any]:
    """The hyperparameters that a record or a document carries along."""
    found = [value for name, value in record.items() if name.lower() in _SETTINGS and isinstance(value, dict)]
    return {name: value for settings in found for name, value in settings.items()}


def is_setting(name: str) -> bool:
    return bool(_ONE_SETTING.fullmatch(name))


def is_settings(record: dict[str, Any]) -> bool:
    names = " ".join(record)
    return bool(settings_in(record) or _SETTING.search(names)) and not _PROGRESS.search(names)


def fields_of(records: Sequence[dict[str, Any]], lists: bool = True) -> list[Field]:
    """`{"val": {"loss": 1}}` gives `val/loss`, and with `lists`, `{"ap": [1, 2]}` gives `ap/0` and `ap/1`."""
    fields: dict[str, Field] = {}
    for path, rows, values in _leaves(records, np.arange(len(records)), (), lists):
        name = "/".join(path)
        short = "/".join(path[1:]) if len(path) > 1 and path[0] in WRAPPERS else name
        for candidate in (short, name, f"{name}_2"):
            other = fields.get(candidate)
            if other is None:
                fields[candidate] = Field(candidate, rows, values)
                break
            if not np.intersect1d(other.rows, rows).size:
                joined, both = np.concatenate((other.rows, rows)), [*other.values, *values]
                order = np.argsort(joined)
                fields[candidate] = Field(candidate, joined[order], [both[index] for index in order.tolist()])
                break
    return list(fields.values())


def _leaves(
    records: Sequence[dict[str, Any]], rows: Ints, path: tuple[str, ...], lists: bool
) -> Iterator[tuple[tuple[str, ...], Ints, Sequence[Any]]]:
    """A level's own values come before those nested in it, so they keep their names."""
    if len(path) > MAX_DEPTH:
        raise too_deep()
    deeper = []
    for name, index, values in _by_key(records):
        name, own_rows = name if name == BATCHES else name.replace("\0", "") or "value", rows[index]
        try:
            sum(values)  # the quickest way to see that all are numbers
        except TypeError, OverflowError:
            objects = [_as_object(value, lists) for value in values]
            if any(objects):
                nested = np.array([bool(each) for each in objects])
                if path or name.lower() not in _SETTINGS:
                    deeper.append((list(filter(None, objects)), own_rows[nested], (*path, name)))
                own_rows, values = own_rows[~nested], list(compress(values, ~nested))
        if values:
            yield (*path, name), own_rows, values
    for inner, inner_rows, inner_path in deeper:
        yield from _leaves(inner, inner_rows, inner_path, lists)


def _as_object(value: Any, lists: bool) -> dict[str, Any] | None:
    if isinstance(value, dict):
        return value
    short_list = lists and isinstance(value, list) and len(value) <= MAX_LIST
    if short_list and all(isinstance(each, int | float) for each in value):
        return {str(place): each for place, each in enumerate(value)}
    return None


def _by_key(records: Sequence[dict[str, Any]]) -> Iterator[tuple[str, Ints, list[Any]]]:
    """Each key with the records that have it and its values there, with no Python code run for each value."""
    keys, values = list(chain.from_iterable(records)), list(chain.from_iterable(map(dict.values, records)))
    if records and keys == list(first := records[0]) * len(records) and set(map(len, records)) == {len(first)}:
        rows = np.arange(len(records))
        yield from ((key, rows, values[place :: len(first)]) for place, key in enumerate(first))
        return
    codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    owners = np.fromiter(map(codes.__getitem__, keys), np.min_scalar_type(len(codes)), len(keys))
    order = np.argsort(owners, kind="stable")
    rows = np.repeat(np.arange(len(records)), np.fromiter(map(len, records), np.int64, len(records)))[order]
    values = np.fromiter(values, object, len(values))[order].tolist()
    for key, (start, end) in zip(codes, pairwise([0, *np.cumsum(np.bincount(owners)).tolist()]), strict=True):
        yield key, rows[start:end], values[start:end]
