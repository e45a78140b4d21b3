"""How the parts of a run correspond to what MLflow keeps, in both directions."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import cast

import numpy as np

from trainlog_export.model import Image, Run, Series, Status
from trainlog_export.sink import Limits, NameRules

from .stores.entities import LARGEST_DOUBLE, OLD_TAG_LENGTH, Contents, Points, RunInfo, Traits

ID_PREFIX = "mlflow:"
NAME, USER, NOTES, PARENT = "mlflow.runName", "mlflow.user", "mlflow.note.content", "mlflow.parentRunId"
HAS_IMAGES, SCRIPT = "mlflow.loggedImages", "mlflow.source.name"
SOURCE = "trainlog.read_from"
GROUP, CHANGED_PARAM, HAS_FILES = "trainlog.group", "trainlog.params/", "trainlog.files"
_OURS = r"trainlog\.((key|complete|mark|group|params|files|read_from)([./].*)?|project\..*)"
_MAPPED = re.compile("|".join([_OURS, *map(re.escape, (NAME, USER, NOTES, PARENT, HAS_IMAGES))]), re.DOTALL)
NAME_LENGTH, PARAM_LENGTH = 250, 6000


def limits(traits: Traits) -> Limits:
    refused = r"[^/\w.\- :]" if traits.colons else r"[^/\w.\- ]"
    return Limits(
        metric_names=NameRules(refused, NAME_LENGTH, path_form=True, as_files=traits.in_files),
        param_names=NameRules(
            refused, NAME_LENGTH - len(CHANGED_PARAM), _MAPPED.pattern, path_form=True, as_files=traits.in_files
        ),
        # A server refuses # in a path, and decodes %41. A local store may get a server later.
        artifact_names=NameRules("#|%(?=[0-9A-Fa-f]{2})"),
        run_names=NameRules(length=NAME_LENGTH),
        # A file store looks an experiment up by putting its name between quotes.
        project_names=NameRules(r"\A\s+\Z|['\\]" if traits.in_files else r"\A\s+\Z", NAME_LENGTH),
        text_params=True,
        param_length=min(PARAM_LENGTH, traits.tag_length),
        tag_length=traits.tag_length,
        summary=False,
        sql_floats=traits.sql_floats,
        milliseconds=True,
    )


def milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def seconds(milliseconds: int | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def to_tags(run: Run, parent: str | None) -> dict[str, str]:
    fields = {
        NAME: run.name,
        USER: run.owner,
        NOTES: run.notes,
        PARENT: parent,
        GROUP: run.group,
        SOURCE: run.source[:OLD_TAG_LENGTH],
        SCRIPT: SCRIPT not in run.tags and run.source[:OLD_TAG_LENGTH],
        HAS_IMAGES: any(isinstance(item.content, Image) for item in run.media),
        HAS_FILES: bool(run.media or run.artifacts),
    }
    return run.tags | {tag: str(value) for tag, value in fields.items() if value}


def own_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that are the run's own, and stand for none of its other fields."""
    shows_source = SOURCE in tags and tags.get(SCRIPT) == tags[SOURCE]
    return {
        key: value for key, value in tags.items() if not (_MAPPED.fullmatch(key) or (key == SCRIPT and shows_source))
    }


def outdated_tags(held: Mapping[str, str], wanted: Mapping[str, str]) -> set[str]:
    return (own_tags(held).keys() | (held.keys() & {NOTES, GROUP})) - wanted.keys()


def changed_params(params: Mapping[str, str], held: Mapping[str, str], tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that lay new values over params, which MLflow never changes."""
    return {
        CHANGED_PARAM + key: value
        for key, value in params.items()
        if key in held and value != tags.get(CHANGED_PARAM + key, held[key])
    }


def to_points(series: Series, sql_floats: bool) -> Points:
    """The points as the store will hold them, each only once."""
    points = Points(series.step, series.value, np.rint(series.times * 1000).astype(np.int64))
    points = points.in_sql() if sql_floats else points
    if (points.step[1:] > points.step[:-1]).all():
        return points
    order = np.lexsort(points.bits().T)
    rows = points.bits()[order]
    return points.take(np.sort(order[np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]]))


def to_series(points: Points, sql_floats: bool) -> Series:
    """In order of time and step, which is all the order that most stores keep."""
    step, value, timestamp = points.take(np.lexsort((points.step, points.timestamp)))
    if sql_floats:
        value = np.where(np.abs(value) == LARGEST_DOUBLE, np.copysign(np.inf, value), value)
    return Series(step, value, timestamp / 1000)


def run_name(info: RunInfo) -> str:
    return info.tags.get(NAME) or info.name or info.id


def parent_id(info: RunInfo) -> str | None:
    return ID_PREFIX + info.tags[PARENT] if info.tags.get(PARENT) else None


def to_run(contents: Contents, project: str | None, sql_floats: bool) -> Run:
    """The run without its files."""
    info, tags = contents.info, contents.info.tags
    changed = {key.removeprefix(CHANGED_PARAM): value for key, value in tags.items() if key.startswith(CHANGED_PARAM)}
    has_ended = info.status in ("FINISHED", "FAILED", "KILLED")
    return Run(
        metrics={key: to_series(points, sql_floats) for key, points in contents.metrics.items() if len(points.step)},
        name=run_name(info),
        id=ID_PREFIX + info.id,
        project=project,
        params=contents.params | changed,
        source=tags.get(SOURCE, ""),
        tags=own_tags(tags),
        notes=tags.get(NOTES, ""),
        owner=tags.get(USER, info.user),
        group=tags.get(GROUP, ""),
        parent=parent_id(info),
        status=cast(Status, info.status.lower()) if has_ended else "running",
        time="recorded",
        start=seconds(info.start),
        end=seconds(info.end),
        skipped=contents.skipped,
    )
