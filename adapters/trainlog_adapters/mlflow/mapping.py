"""How the parts of a run correspond to what MLflow keeps, in both directions."""

import re
from collections.abc import Mapping
from typing import cast

import numpy as np

from trainlog_export.model import COMMIT_TAG, PROGRAM_TAG, REPOSITORY_TAG, Image, Run, Series, Status
from trainlog_export.sink import Limits, NameRules

from . import tables
from .media_names import FILE_FOLDERS
from .stores.entities import LARGEST_DOUBLE, OLD_TAG_LENGTH, Contents, Points, RunInfo, Traits

ID_PREFIX = "mlflow:"
NAME, USER, NOTES, PARENT = "mlflow.runName", "mlflow.user", "mlflow.note.content", "mlflow.parentRunId"
HAS_IMAGES, SCRIPT = "mlflow.loggedImages", "mlflow.source.name"
SOURCE = "trainlog.read_from"
GROUP, CHANGED_PARAM, HAS_FILES = "trainlog.group", "trainlog.params/", "trainlog.files"
_OURS = r"trainlog\.((key|complete|mark|group|params|files|read_from|original_id|new_ids|asset)([./].*)?|project\..*)"
_MAPPED = re.compile("|".join([_OURS, *map(re.escape, (NAME, USER, NOTES, PARENT, HAS_IMAGES))]), re.DOTALL)
_BOOKKEEPING = re.compile(r"mlflow\.(?!(source|project|docker|databricks)\.|git).*", re.DOTALL)
_SHOWN_AS = {
    SOURCE: SCRIPT,
    PROGRAM_TAG: SCRIPT,
    COMMIT_TAG: "mlflow.source.git.commit",
    REPOSITORY_TAG: "mlflow.source.git.repoURL",
}
"""Tags that are repeated under the name at which MLflow's pages look. Of two for one name, the later wins."""
NAME_LENGTH, PARAM_LENGTH = 250, 6000


def limits(traits: Traits) -> Limits:
    refused = r"[^/\w.\- :]" if traits.colons else r"[^/\w.\- ]"
    return Limits(
        metric_names=NameRules(refused, NAME_LENGTH, path_form=True, as_files=traits.in_files),
        param_names=NameRules(
            refused, traits.key_length - len(CHANGED_PARAM), _MAPPED.pattern, path_form=True, as_files=traits.in_files
        ),
        # A server refuses # in a path, and decodes %41. A local store may get a server later.
        artifact_names=NameRules("#|%(?=[0-9A-Fa-f]{2})"),
        run_names=NameRules(length=NAME_LENGTH),
        # A file store looks an experiment up by putting its name between quotes.
        project_names=NameRules(r"\A\s+\Z|['\\]" if traits.in_files else r"\A\s+\Z", NAME_LENGTH),
        text_params=True,
        param_length=min(PARAM_LENGTH, traits.tag_length),
        tag_length=traits.tag_length,
        param_count=traits.param_count,
        tag_count=traits.tag_count,
        summary=False,
        artifacts=not traits.only_runs,
        media=not traits.only_runs,
        sql_floats=traits.sql_floats,
        milliseconds=True,
        kinds=frozenset(() if traits.only_runs else FILE_FOLDERS),
        artifact_versions=not traits.only_runs,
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
        HAS_IMAGES: any(isinstance(item.content, Image) for item in run.media),
        HAS_FILES: bool(run.media or run.artifacts or run.artifact_versions),
    }
    tags = run.tags | {tag: str(value) for tag, value in fields.items() if value}
    return _shown_copies(tags) | tags | tables.listing_tag(run)


def _shown_copies(tags: Mapping[str, str]) -> dict[str, str]:
    return {shown: tags[key] for key, shown in _SHOWN_AS.items() if key in tags}


def own_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that are the run's own, and stand for none of its other fields."""
    copies = _shown_copies(tags)
    own = {key: value for key, value in tags.items() if not _MAPPED.fullmatch(key) and copies.get(key) != value}
    return tables.without_our_entries(own)


def is_bookkeeping(tag: str) -> bool:
    """Whether this is one of MLflow's own tags that mean nothing to another tracker."""
    return bool(_BOOKKEEPING.fullmatch(tag))


def outdated_tags(held: Mapping[str, str], wanted: Mapping[str, str]) -> set[str]:
    removable = own_tags(held).keys() | (held.keys() & {NOTES, GROUP, *_SHOWN_AS.values()})
    return {key for key in removable - wanted.keys() if key == NOTES or not is_bookkeeping(key)}


def changed_params(params: Mapping[str, str], held: Mapping[str, str], tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that lay new values over params, which MLflow never changes."""
    return {
        CHANGED_PARAM + key: value
        for key, value in params.items()
        if key in held and value != tags.get(CHANGED_PARAM + key, held[key])
    }


def to_points(metrics: Mapping[str, Series], sql_floats: bool) -> dict[str, Points]:
    """The points as the store will hold them, each only once."""
    found, before = {}, None
    for key, series in metrics.items():
        # The metrics of a log mostly share their steps and times.
        if before is None or series.step is not before.step or series.time is not before.time:
            before, timestamps = series, np.rint(series.times * 1000).astype(np.int64)
            is_rising = (series.step[1:] > series.step[:-1]).all()
        points = Points(series.step, series.value, timestamps)
        points = points.in_sql() if sql_floats else points
        found[key] = points if is_rising else _distinct(points)
    return found


def _distinct(points: Points) -> Points:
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


def own_id(run: Run) -> str:
    """The id of a run that comes from MLflow; empty for any other."""
    id = re.fullmatch(ID_PREFIX + "([0-9a-f]{32})", run.id or "")
    return id[1] if id else ""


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
        left_behind=contents.left_behind,
    )
