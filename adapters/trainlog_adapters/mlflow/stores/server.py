"""A tracking server, through its REST API."""

import math
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from trainlog_export.errors import DestinationError

from ...http import Busy, Refusal, retried
from ..threads import in_threads
from .addresses import local_path
from .artifacts import Artifacts, RepositoryArtifacts, is_served
from .batches import Batch, lanes, point_batches, shares, text_batches
from .connection import Connection
from .entities import (
    OLD_TAG_LENGTH,
    TAG_LENGTH,
    Contents,
    Experiment,
    Location,
    Points,
    Progress,
    RunInfo,
    Traits,
    as_points,
)
from .served_artifacts import PROXY, ProxiedArtifacts, ServerDiskArtifacts
from .store import PROMPTS, Store, tag_filter

IN_FLIGHT = 4
RUNS_PER_PAGE, POINTS_PER_PAGE = 1000, 250_000
_API_3 = "/api/3.0/mlflow"
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


class ServerStore(Store):
    jobs = 4

    def __init__(self, url: str) -> None:
        self._connection, self._url = Connection(url), url.partition("#")[0].partition("?")[0].rstrip("/")
        self._call, self._pages, self.address = self._connection.call, self._connection.pages, self._connection.url

    @property
    def mlflow_uri(self) -> str:  # type: ignore[override]
        return self._url.removesuffix(retried(lambda: self._connection.page_prefix))

    def traits(self) -> Traits:
        return self._traits

    @cached_property
    def _traits(self) -> Traits:
        self._call("POST", "experiments/search", max_results=1)
        # Only recent servers name their store, but each store has its own words for a run that is not there.
        words = self._server_info + self._answer(f"/api/2.0/mlflow/runs/get?run_id={0:032}")
        return Traits(
            in_files=not re.search('"SqlStore"|Run with id=', words),
            sql_floats=not re.search('"FileStore"|Run \'', words),
            prompts=self._version >= [2, 22],
            colons=self._version >= [2, 22],
            tag_length=TAG_LENGTH if self._version >= [2, 22] else OLD_TAG_LENGTH,
        )

    @cached_property
    def _server_info(self) -> str:
        return self._answer(f"{_API_3}/server-info")

    @cached_property
    def _version(self) -> list[int]:
        """Empty if the server does not tell."""
        version = re.match(r"(\d+)\.(\d+)", self._answer("/version"))
        return list(map(int, version.groups())) if version else []

    def _answer(self, path: str) -> str:
        try:
            return retried(partial(self._connection.send, "GET", path)).text
        except Refusal as error:
            return str(error)

    def exists(self) -> bool:
        return bool(self._traits)

    def experiments(self) -> list[Experiment]:
        listed = self._pages("POST", "experiments/search", "experiments", view_type="ALL", max_results=RUNS_PER_PAGE)
        return list({experiment.id: experiment for experiment in map(_experiment, listed)}.values())

    def experiment(self, name: str) -> Experiment | None:
        try:
            return _experiment(self._call("GET", "experiments/get-by-name", experiment_name=name)["experiment"])
        except Refusal as error:
            if error.code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None

    def runs(self, experiments: Sequence[Experiment], with_tag: str | None = None) -> Iterable[RunInfo]:
        # Pages are counted off, so with deleted runs in the list a change can repeat a run but not hide one.
        fields = {"filter": tag_filter(with_tag), "run_view_type": "ALL", "max_results": RUNS_PER_PAGE}
        return {
            run.id: run
            for ids in shares([experiment.id for experiment in experiments])
            for run in map(_run, self._pages("POST", "runs/search", "runs", experiment_ids=ids, **fields))
        }.values()

    def details(self, run: RunInfo) -> tuple[RunInfo, dict[str, str]]:
        found = self._call("GET", "runs/get", run_id=run.id)["run"]
        return _run(found), _texts(found, "params")

    def contents(self, run: RunInfo) -> Contents:
        found = self._call("GET", "runs/get", run_id=run.id)["run"]
        keys = [metric["key"] for metric in found.get("data", {}).get("metrics", ())]
        histories = in_threads(partial(self._history, run), keys, IN_FLIGHT)
        return Contents(_run(found), _texts(found, "params"), dict(zip(keys, histories, strict=True)))

    def _history(self, run: RunInfo, key: str) -> Points:
        fields = {"run_id": run.id, "metric_key": key}
        try:
            return _points(self._pages("GET", "metrics/get-history", "metrics", max_results=POINTS_PER_PAGE, **fields))
        except Refusal:  # Some servers take no page size, or only a smaller one, and then choose their own.
            return _points(self._pages("GET", "metrics/get-history", "metrics", **fields))

    @cached_property
    def _experiment_ids(self) -> list[str]:
        return [experiment.id for experiment in self.experiments() if not experiment.deleted]

    def _finds(self, method: str, endpoint: str, field: str, **fields: Any) -> list[dict[str, Any]]:
        """The first page of a search. An older server has no such things, and no endpoint for them."""
        try:
            return list(self._call(method, endpoint, **fields).get(field, ()))
        except Refusal as error:
            if error.status in (401, 403):
                raise
        return []

    def _finds_in_experiments(self, method: str, endpoint: str, field: str, **fields: Any) -> bool:
        searches = ({"experiment_ids": ids, "max_results": 1, **fields} for ids in shares(self._experiment_ids))
        return any(self._finds(method, endpoint, field, **search) for search in searches)

    def has(self, what: str) -> bool:
        match what:
            case "registered models":
                searches = ({"filter": wanted} for wanted in ("", PROMPTS))
                return any(
                    self._finds("GET", "registered-models/search", "registered_models", max_results=1, **each)
                    for each in searches
                )
            case "logged models":
                return self._finds_in_experiments("POST", "logged-models/search", "models")
            case "traces":
                return self._finds_in_experiments("GET", "traces", "traces")
            case "evaluation datasets":
                return self._traits.sql_floats and bool(
                    self._finds("POST", f"{_API_3}/datasets/search", "datasets", max_results=1)
                )
            case "run inputs":
                has_datasets = self._finds_in_experiments("POST", "runs/search", "runs", filter="dataset.name != ''")
                return has_datasets or self.has("logged models") or self.has("traces")
        return True

    def other_things(self, experiment_ids: Sequence[str]) -> Iterator[str]:
        if self._version < [3, 3] or not self._traits.sql_floats:
            return
        searches: list[tuple[str, str, str, dict[str, str]]] = [
            ("webhook", "webhooks", "webhooks", {}),
            ("gateway endpoint", f"{_API_3}/gateway/endpoints/list", "endpoints", {}),
        ]
        for id in experiment_ids:
            for what, endpoint in (("scorer", "scorers"), ("review queue", "review-queues")):
                searches.append((what, f"{_API_3}/{endpoint}/list", endpoint.replace("-", "_"), {"experiment_id": id}))

        def names(search: tuple[str, str, str, dict[str, str]]) -> list[str]:
            what, endpoint, field, fields = search
            try:
                found = self._finds("GET", endpoint, field, **fields)
            except Refusal:
                return [f"any {what}s (the server does not let you list them)"]
            return [f"{what} {each.get('name') or each.get('scorer_name')}" for each in found]

        yield from dict.fromkeys(chain.from_iterable(in_threads(names, searches, IN_FLIGHT)))
        if self.has("traces"):
            yield "any label schemas (a server adds one to each experiment whose schemas are listed)"

    def artifacts(self, location: Location) -> Artifacts:
        if local_path(location.uri) and location.kind != "traces":
            return ServerDiskArtifacts(self._connection, location)
        if not is_served(location.uri):
            return super().artifacts(location)
        root = re.fullmatch(rf"(?:mlflow-artifacts:(?://)?|{re.escape(self.address + PROXY)})(/[^/].*)", location.uri)
        if root and not re.search(r'presigned_only": ?true', self._server_info):
            return ProxiedArtifacts(self._connection, root[1])
        # The files are on another host, or move only by signed URLs.
        return RepositoryArtifacts(location.uri, self.mlflow_uri)

    def create_experiment(self, name: str, tags: Mapping[str, str]) -> None:
        self._call("POST", "experiments/create", name=name, tags=_pairs(tags))

    def set_experiment_tags(self, experiment: Experiment, tags: Mapping[str, str | None]) -> None:
        for key, value in tags.items():
            endpoint = "delete-experiment-tag" if value is None else "set-experiment-tag"
            self._call("POST", f"experiments/{endpoint}", experiment_id=experiment.id, key=key, value=value)

    def create_run(self, experiment: Experiment, run: RunInfo) -> RunInfo:
        fields = {"run_name": run.name, "user_id": run.user, "start_time": run.start, "tags": _pairs(run.tags)}
        made = _run(self._call("POST", "runs/create", False, experiment_id=experiment.id, **fields)["run"])
        return replace(run, id=made.id, artifact_uri=made.artifact_uri)

    def log(self, run: RunInfo, params: Mapping[str, str], tags: Mapping[str, str]) -> None:
        for batch in text_batches(params, tags):
            self._call(
                "POST", "runs/log-batch", run_id=run.id, params=_pairs(batch["params"]), tags=_pairs(batch["tags"])
            )

    def log_points(self, run: RunInfo, metrics: Mapping[str, Points], progress: Progress) -> None:
        stopped, reporting = threading.Event(), threading.Lock()

        def send(lane: Batch) -> None:
            for batch in point_batches(lane):
                if stopped.is_set():
                    return
                self._send_once(run, batch)
                with reporting:
                    progress(sum(len(points.step) for points in batch.values()))

        in_threads(send, lanes(metrics, IN_FLIGHT), IN_FLIGHT, stopped.set)

    def _send_once(self, run: RunInfo, batch: Batch) -> None:
        """A file store would keep a batch twice, so after a lost reply only what is missing is sent."""
        in_doubt = False

        def attempt() -> None:
            nonlocal in_doubt
            missing = self._missing(run, batch) if in_doubt else batch
            try:
                if metrics := _metrics(missing):
                    self._connection.ask("POST", "runs/log-batch", run_id=run.id, metrics=metrics)
            except Busy as error:
                in_doubt |= error.may_have_arrived
                raise

        retried(attempt)

    def _missing(self, run: RunInfo, batch: Batch) -> Batch:
        """Once two looks agree: the server may still be at work on a request whose connection is gone."""

        def rows(points: Points) -> list[tuple[int, ...]]:
            return list(map(tuple, points.in_sql().bits().tolist()))

        def look() -> dict[str, list[bool]]:
            held = {key: set(rows(self._history(run, key))) for key in batch}
            return {key: [row not in held[key] for row in rows(points)] for key, points in batch.items()}

        earlier, absent = None, look()
        while absent != earlier and any(map(any, absent.values())):
            earlier, absent = absent, look()
        return {key: points.take(np.flatnonzero(absent[key])) for key, points in batch.items()}

    def delete_tags(self, run: RunInfo, keys: Iterable[str]) -> None:
        for key in keys:
            try:
                self._call("POST", "runs/delete-tag", run_id=run.id, key=key)
            except Refusal as error:  # A try whose reply was lost may have deleted it.
                if error.code != "RESOURCE_DOES_NOT_EXIST":
                    raise

    def update_run(self, run: RunInfo) -> None:
        self._call("POST", "runs/update", run_id=run.id, run_name=run.name, status=run.status, end_time=run.end)

    def check_may_delete(self, run: RunInfo) -> None:
        # Restoring takes the same permission as deleting, and does nothing to a run that is not deleted.
        try:
            if not self.details(run)[0].deleted:
                self._call("POST", "runs/restore", run_id=run.id)
        except Refusal as error:
            if error.status == 403:
                raise DestinationError(
                    f"{self.address} does not let you delete the run {run.id}, so it cannot be replaced. "
                    "Ask for the MANAGE permission on its experiment, or export to another --project."
                ) from error

    def delete_run(self, run: RunInfo) -> None:
        self._call("POST", "runs/delete", run_id=run.id)

    def how_to_view(self, experiments: Iterable[Experiment]) -> list[str]:
        tab = "/runs" if self._version >= [3, 2] else ""  # Recent pages open on traces.
        return [f"{self.address}/#/experiments/{experiment.id}{tab}" for experiment in experiments] or [self.address]

    def close(self) -> None:
        self._connection.close()


def _experiment(found: dict[str, Any]) -> Experiment:
    deleted = found.get("lifecycle_stage") == "deleted"
    tags = {tag["key"]: tag.get("value", "") for tag in found.get("tags", ())}
    return Experiment(str(found["experiment_id"]), found["name"], found.get("artifact_location", ""), deleted, tags)


def _run(found: dict[str, Any]) -> RunInfo:
    info = found["info"]
    return RunInfo(
        info.get("run_id") or info["run_uuid"],
        str(info["experiment_id"]),
        info.get("run_name", ""),
        info.get("user_id", ""),
        info.get("status", ""),
        int(info.get("start_time", 0)) or None,
        int(info.get("end_time", 0)) or None,
        info.get("lifecycle_stage") == "deleted",
        info.get("artifact_uri", ""),
        _texts(found, "tags"),
        str(
            hash(
                tuple(
                    (latest.get("step"), latest.get("timestamp")) for latest in found.get("data", {}).get("metrics", ())
                )
            )
        ),
    )


def _texts(run: dict[str, Any], kind: str) -> dict[str, str]:
    return {pair["key"]: pair.get("value", "") for pair in run.get("data", {}).get(kind, ())}


def _pairs(texts: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in texts.items()]


def _points(metrics: Iterable[dict[str, Any]]) -> Points:
    return as_points(
        (int(point.get("step", 0)), float(point.get("value", 0)), int(point.get("timestamp", 0))) for point in metrics
    )


def _metrics(batch: Batch) -> list[dict[str, Any]]:
    return [
        {
            "key": key,
            "step": step,
            "value": value if math.isfinite(value) else _NOT_FINITE[str(value)],
            "timestamp": when,
        }
        for key, points in batch.items()
        for step, value, when in points.rows()
    ]
