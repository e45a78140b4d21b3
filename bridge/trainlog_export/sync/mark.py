"""The mark by which an exported run is recognised. docs/internals/stored-formats.md gives the format."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ..errors import DestinationError
from ..identity.fingerprint import Fingerprint, Origin, Probe, Stretch
from ..model import Run, Series
from ..points import milliseconds, per_layout
from ..values import short_hash
from .files import logged_files, stamps
from .format1 import migrated

VERSION = 2
NAME_DIGITS = slice(5, 10)


@dataclass(frozen=True)
class Mark:
    """What is kept with a stored run, so that a later call need not read the run back."""

    fingerprint: Fingerprint
    """Of the source as it was read, before any choice applied."""
    span: tuple[float, float]
    """The run's start and end at the destination."""
    time: str
    """How its times were obtained: `recorded` only while every point has a clock."""
    times: str = ""
    """A checksum of the steps and times that were written."""
    details: str = ""
    """A digest of all that the source says beside its points."""
    written: dict[str, str] = field(default_factory=dict)
    """Digests of the name, status, tags and so on as last written, by which a change made by hand is told."""
    has_more: bool = False
    """Other sources added points that the fingerprint's digest leaves out."""
    opening: str = ""
    ending: str = ""
    """How the source's file began and ended."""
    choices: dict[str, Any] = field(default_factory=dict)
    names: dict[str, dict[str, str]] = field(default_factory=dict)
    """By kind, the names that the destination refused, and what they became."""
    step_shift: int = 0
    """What was added to the source's steps."""
    parent: tuple[str, ...] = ()
    """The parent's id in the source and, once it is there, at the destination."""
    replaces: tuple[str, ...] = ()
    """Older copies, as `copy_name` gives them, which are removed if they are still there."""
    undone: bool = False
    """It was removed by `--undo`, so a later export may create it again."""

    def text(self) -> str:
        record = {"version": VERSION, **_filled(self), "fingerprint": _filled(self.fingerprint)}
        return json.dumps(record, separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> Mark:
        try:
            record = json.loads(text)
            if record["version"] > VERSION:
                raise DestinationError("the run was exported by a newer trainlog-export; upgrade this one")
            record = migrated(record) if record["version"] == 1 else record
            inner = _known(Fingerprint, record["fingerprint"])
            inner["origins"] = tuple(Origin(*each) for each in inner["origins"])
            inner["probes"] = {
                key: [Probe(*each) for each in points] for key, points in inner.get("probes", {}).items()
            }
            inner["stretch"] = Stretch(*inner["stretch"]) if "stretch" in inner else None
            return cls(**_known(cls, record | {"fingerprint": Fingerprint(**inner)}))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise DestinationError(
                "the mark of the exported run is damaged; remove that run for good and export again"
            ) from error


def _filled(record: Mark | Fingerprint) -> dict[str, Any]:
    empty: tuple[object, ...] = (None, "", (), {})
    kept = {name: value for name, value in vars(record).items() if value is not False and value not in empty}
    return kept | {name: getattr(record, name) for name in ("counts", "digest") if hasattr(record, name)}


def _known(kind: type, record: Mapping[str, Any]) -> dict[str, Any]:
    """Fields that a later release has added are passed over."""
    values = {each.name: record[each.name] for each in fields(kind) if each.name in record}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def key_of(fingerprint: Fingerprint) -> str:
    """The key of a new run. Any machine works out the same, so that two that export it at once find each other."""
    if fingerprint.ids:
        return key_of_id(fingerprint.ids[0])
    name = fingerprint.leader.name
    digits = short_hash(f"{name} {fingerprint.leader.number} {fingerprint.digest} {fingerprint.params}")
    # These digits tell whose a run may be even if its mark is damaged.
    return digits[: NAME_DIGITS.start] + name_digits(name) + digits[NAME_DIGITS.stop :]


def key_of_id(run_id: str) -> str:
    return short_hash(run_id)


def name_digits(name: str) -> str:
    return short_hash(f"name:{name.rpartition('/')[2]}")[NAME_DIGITS]


def details_digest(run: Run, with_artifacts: bool) -> str:
    unfinished = run.metrics[run.unfinished].value[-1] if run.unfinished else None
    described = [run.params, run.tags, run.summary, run.notes, run.group, run.status, unfinished, len(run.media)]
    files = stamps([*(run.artifacts if with_artifacts else ()), *logged_files(run)])
    versions = [repr(each) for each in run.artifact_versions if with_artifacts]
    return short_hash(json.dumps([*described, [*files, *versions]], sort_keys=True))


def times_checksum(metrics: Mapping[str, Series], before: str = "0") -> str:
    """A checksum of every step with its time in milliseconds, in any order, added to that of points `before`."""

    def mixed_sum(series: Series) -> int:
        mixed = series.step.astype(np.uint64) * 0x9E3779B97F4A7C15
        mixed += milliseconds(series.times).view(np.uint64)
        mixed ^= mixed >> 31
        mixed *= mixed | 1
        return int(mixed.sum())

    return f"{sum(per_layout(metrics, mixed_sum).values(), int(before, 16)) % 2**64:016x}"
