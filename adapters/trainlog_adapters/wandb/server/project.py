"""Runs on a W&B server, through the GraphQL API that `wandb.Api` wraps."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

import jiter

from trainlog_adapters.http import Refusal
from trainlog_export.errors import DestinationError, TransientError
from trainlog_export.model import Artifact, Status

from ..mapping.contents import RunContents
from ..mapping.header import RunHeader, to_json
from ..mapping.history import History
from ..mapping.media import is_bookkeeping
from ..mapping.receipt import STAMP_KEY, Receipt
from .client import ApiClient, at

PAGE_ROWS = 2000
_RUNS_WITH_FILES = 50
_STATUSES: dict[str, Status] = {"finished": "finished", "failed": "failed", "crashed": "killed", "killed": "killed"}
_RUN_FIELDS = """id name displayName tags notes group jobType sweepName state createdAt heartbeatAt config
    summaryMetrics historyLineCount eventsLineCount user { username }"""
_PAGING = "pageInfo { endCursor hasNextPage }"


def _about_run(operation: str, selection: str, parameters: str = "", run: str = "name") -> str:
    return f"""query {operation}($entity: String!, $project: String!, ${run}: String!, {parameters}) {{
        project(name: $project, entityName: $entity) {{ run(name: ${run}) {{ {selection} }} }} }}"""


_VIEWER = "query Viewer { viewer { id entity username } }"


def _about_runs(operation: str, selection: str) -> str:
    return f"""query {operation}($entity: String!, $project: String!, $filters: JSONString, $cursor: String,
            $perPage: Int, $order: String) {{
        project(name: $project, entityName: $entity) {{
            runCount(filters: $filters)
            runs(filters: $filters, after: $cursor, first: $perPage, order: $order) {{
                edges {{ node {{ {selection} }} }} {_PAGING} }} }} }}"""


_RUNS = _about_runs("Runs", _RUN_FIELDS)
_RUN_IDS = _about_runs("RunIds", "name")
_FILE_SIZES = _about_runs(
    "RunFileSizes", f"name files(first: 500) {{ edges {{ node {{ name sizeBytes }} }} {_PAGING} }}"
)
_ORDERS = ("+created_at", "-created_at", "+name", "-name")
_KEYS = _about_run("RunHistoryKeys", "historyKeys")
_HISTORY = _about_run(
    "HistoryPage",
    "history(minStep: $minStep, maxStep: $maxStep, samples: $pageSize)",
    "$minStep: Int64!, $maxStep: Int64!, $pageSize: Int!",
    run="run",
)
_EVENTS = _about_run("RunFullHistory", "events(samples: $samples)", "$samples: Int")
_FILES = _about_run(
    "RunFiles",
    f"files(after: $fileCursor, first: 500) {{ edges {{ node {{ name directUrl sizeBytes }} }} {_PAGING} }}",
    "$fileCursor: String",
)
_ARTIFACTS = _about_run(
    "RunOutputArtifacts",
    f"""artifacts: outputArtifacts(after: $cursor, first: 100) {{
        edges {{ node {{ id versionIndex artifactSequence {{ name }} artifactType {{ name }} }} }} {_PAGING} }}""",
    "$cursor: String",
    run="run",
)
_MANIFEST = """query ArtifactManifest($artifact_id: ID!) {
    artifact(id: $artifact_id) { currentManifest { file { directUrl } } } }"""
_ARTIFACT_FILES = f"""query ArtifactFileURLs($id: ID!, $cursor: String) {{
    artifact(id: $id) {{
        files(after: $cursor, first: 500) {{ edges {{ node {{ name directUrl }} }} {_PAGING} }} }} }}"""
_UPSERT = """mutation UpsertBucket($entity: String, $project: String, $name: String, $displayName: String,
        $config: JSONString, $groupName: String, $notes: String, $tags: [String!], $summaryMetrics: JSONString) {
    upsertBucket(input: {entityName: $entity, modelName: $project, name: $name, displayName: $displayName,
        config: $config, groupName: $groupName, notes: $notes, tags: $tags, summaryMetrics: $summaryMetrics}) {
        bucket { id } inserted } }"""
_DELETE = "mutation DeleteRun($id: ID!) { deleteRun(input: {id: $id}) { clientMutationId } }"


@dataclass(frozen=True)
class ListedRun:
    """A run as a listing gives it."""

    header: RunHeader
    summary: dict[str, Any]
    counts: tuple[int, int]
    """Its history rows and system rows."""
    state: str
    owner: str
    storage_id: str
    heartbeat: str

    @cached_property
    def receipt(self) -> Receipt | None:
        return Receipt.of(self.header)


def default_entity(client: ApiClient) -> str:
    """Also shows that the server is there and takes the key."""
    if not (viewer := client.query(_VIEWER).get("viewer")):
        raise DestinationError(
            f"W&B at {client.account.shown_url} refused the key; check WANDB_API_KEY or run `wandb login`"
        )
    return str(viewer.get("entity") or "")


class Project:
    def __init__(self, client: ApiClient, entity: str, name: str) -> None:
        self.client, self.entity, self.name = client, entity, name
        self._where = {"entity": entity, "project": name}

    def runs(self, ids: Mapping[str, Any] | None = None) -> dict[str, ListedRun]:
        """By id. `ids` is a condition in W&B's filter language."""
        return {name: self._listed(node) for name, node in self._nodes(_RUNS, ids, 200).items()}

    def run(self, run_id: str) -> ListedRun | None:
        return self.runs({"$in": [run_id]}).get(run_id)

    def run_ids(self) -> set[str]:
        return set(self._nodes(_RUN_IDS, None, 1000))

    def _nodes(self, query: str, ids: Mapping[str, Any] | None, per_page: int) -> dict[str, Any]:
        """Pages may repeat some runs and leave out others. Then the list is gone through in another order."""
        nodes: dict[str, Any] = {}
        filters = to_json({"name": ids} if ids else {})
        for order in _ORDERS:
            cursor, has_more = None, True
            while has_more:
                page = {"filters": filters, "perPage": per_page, "order": order, "cursor": cursor}
                if not (project := self.client.query(query, **self._where, **page).get("project")):
                    return {}
                nodes |= {edge["node"]["name"]: edge["node"] for edge in project["runs"]["edges"] if edge["node"]}
                total, paging = project["runCount"], project["runs"]["pageInfo"]
                cursor, has_more = paging["endCursor"], paging["hasNextPage"]
            if len(nodes) >= total:
                return nodes
        raise TransientError(f"W&B lists only {len(nodes):,} of the {total:,} runs in {self.name}; try again later")

    def complete(self, runs: Iterable[ListedRun]) -> set[str]:
        """The ids of those whose last write, as their receipt describes it, has arrived to its end."""
        ended = {run.header.id: run for run in runs if _has_ended(run)}
        with_files = [run_id for run_id, run in ended.items() if run.receipt and run.receipt.files]
        for first in range(0, len(with_files), _RUNS_WITH_FILES):
            batch = with_files[first : first + _RUNS_WITH_FILES]
            nodes = self._nodes(_FILE_SIZES, {"$in": batch}, _RUNS_WITH_FILES)
            for run_id in batch:
                if not self._has_its_files(ended[run_id], at(nodes, run_id, "files")):
                    del ended[run_id]
        return set(ended)

    def _has_its_files(self, run: ListedRun, page: Mapping[str, Any] | None) -> bool:
        assert run.receipt
        if page and not page["pageInfo"]["hasNextPage"]:
            nodes = [edge["node"] for edge in page["edges"]]
            sizes = [node["sizeBytes"] for node in nodes if node["sizeBytes"] and not is_bookkeeping(node["name"])]
        else:
            sizes = [file.size for file in self.files(run).values()]
        return len(sizes) >= run.receipt.files and sum(sizes) >= run.receipt.file_bytes

    def contents(self, run: ListedRun, *, logged_artifacts: bool = False) -> RunContents:
        contents = RunContents(
            run.header,
            self.history(run),
            axes=_declared_axes(at(run.header.config, "_wandb", "m") or []),
            summary=run.summary,
            owner=run.owner,
            status=_STATUSES.get(run.state, "running"),
            files=self.files(run),
        )
        runtime = at(run.summary, "_wandb", "runtime") or run.summary.get("_runtime")
        contents.runtime = runtime if isinstance(runtime, int | float) else 0
        if run.counts[1]:
            lines = self._ask(_EVENTS, "events", name=run.header.id, samples=run.counts[1]) or []
            rows = ({key.removeprefix("system."): value for key, value in row.items()} for row in _rows(lines))
            contents.events.add(len(lines), enumerate(rows))
            contents.events_sampled = len(lines) < run.counts[1]
        if logged_artifacts:
            self._add_logged_artifacts(run, contents)
        return contents

    def history(self, run: ListedRun) -> History:
        """The server samples any range of steps that has more rows than were asked for, so ranges adapt."""
        table, expected = History(), run.counts[0]
        start, end = 0, self.last_step(run) + 1
        width, samples = max(PAGE_ROWS, PAGE_ROWS * end // max(expected, 1)), 2 * PAGE_ROWS
        while start < end:
            stop = min(start + width, end)
            page = {"run": run.header.id, "minStep": start, "maxStep": stop, "pageSize": samples}
            lines = self._ask(_HISTORY, "history", **page) or []
            if len(lines) > PAGE_ROWS and stop - start > 1:
                width = (stop - start) // 2
                continue
            table.add(len(lines), enumerate(_rows(lines)))
            start, width = stop, width * (2 if 2 * len(lines) <= PAGE_ROWS else 1)
        if len(table) < expected:
            raise TransientError(
                f"W&B gave {len(table):,} of the {expected:,} history rows of run {run.header.id}; try again later"
            )
        return table

    def last_step(self, run: ListedRun) -> int:
        step = at(self._ask(_KEYS, "historyKeys", name=run.header.id), "lastStep") if run.counts[0] else None
        return -1 if step is None else int(step)

    def files(self, run: ListedRun) -> dict[str, Artifact]:
        path = ("project", "run", "files")
        return {
            node["name"]: self._file(node["name"], node["sizeBytes"], node["directUrl"])
            for node in self.client.pages(_FILES, path, "fileCursor", **self._where, name=run.header.id)
            # The server lists a file, without a size, as soon as its upload is announced.
            if not is_bookkeeping(node["name"]) and node["sizeBytes"]
        }

    def create(self, header: RunHeader) -> bool:
        """Whether it was this request that made the run."""
        return self._upsert(header, header.config)

    def update(self, run: ListedRun, header: RunHeader, summary: Mapping[str, Any]) -> None:
        """Replace what describes the run, which a sync can only add to."""
        # Without the client's own `t` in the config, a sync would write over the first rows.
        own = {**({"t": {}} if any(run.counts) else {}), **(run.header.config.get("_wandb") or {})}
        self._upsert(header, header.config | {"_wandb": own}, summaryMetrics=to_json(run.summary | dict(summary)))

    def _upsert(self, header: RunHeader, config: Mapping[str, Any], **more: Any) -> bool:
        described = {"displayName": header.name, "groupName": header.group, "notes": header.notes, "tags": header.tags}
        text = to_json({key: {"value": value} for key, value in config.items()})
        answer = self.client.query(_UPSERT, **self._where, name=header.id, config=text, **described, **more)
        return bool(at(answer, "upsertBucket", "inserted"))

    def delete(self, run: ListedRun) -> None:
        try:
            self.client.query(_DELETE, id=run.storage_id)
        except Refusal:
            if self.run(run.header.id):  # else the reply to an earlier try was lost
                raise

    def _ask(self, query: str, field: str, **variables: Any) -> Any:
        return at(self.client.query(query, **self._where, **variables), "project", "run", field)

    def _file(self, path: str, size: int, url: str) -> Artifact:
        return Artifact(path, int(size), partial(self.client.download, url))

    def _add_logged_artifacts(self, run: ListedRun, contents: RunContents) -> None:
        for artifact in self.client.pages(
            _ARTIFACTS, ("project", "run", "artifacts"), **self._where, run=run.header.id
        ):
            if re.fullmatch("wandb-.*|run_table", at(artifact, "artifactType", "name") or ""):
                continue  # the server's own copies of history and tables
            folder = f"artifacts/{at(artifact, 'artifactSequence', 'name')}-v{artifact['versionIndex']}"
            try:
                for name, size, url in self._artifact_files(artifact["id"]):
                    if url:
                        contents.logged[f"{folder}/{name}"] = self._file(f"{folder}/{name}", size, url)
                    else:
                        contents.skipped["artifact files that W&B only refers to"] += 1
            except Refusal:
                contents.skipped["artifacts whose store is gone"] += 1

    def _artifact_files(self, artifact_id: str) -> Iterator[tuple[str, int, str | None]]:
        answer = self.client.query(_MANIFEST, artifact_id=artifact_id)
        if not (manifest_url := at(answer, "artifact", "currentManifest", "file", "directUrl")):
            raise Refusal("the artifact has no manifest", 404)
        with self.client.download(manifest_url) as stream:
            entries = json.load(stream)["contents"]
        urls = {
            node["name"]: node["directUrl"]
            for node in self.client.pages(_ARTIFACT_FILES, ("artifact", "files"), id=artifact_id)
        }
        for name, entry in entries.items():
            yield name, entry.get("size") or 0, None if entry.get("ref") else urls.get(name)

    def _listed(self, node: Mapping[str, Any]) -> ListedRun:
        config = {
            key: value["value"] if isinstance(value, dict) and "value" in value else value
            for key, value in _parsed(node.get("config")).items()
        }
        summary = _parsed(node.get("summaryMetrics"))
        names = {"name": "displayName", "notes": "notes", "group": "group", "job_type": "jobType", "sweep": "sweepName"}
        texts: dict[str, Any] = {ours: node.get(theirs) or "" for ours, theirs in names.items()}
        header = RunHeader(node["name"], self.entity, self.name, **texts, tags=node.get("tags") or [], config=config)
        header.start = _start(summary, node.get("createdAt"))
        counts = node.get("historyLineCount") or 0, node.get("eventsLineCount") or 0
        owner = at(node, "user", "username") or ""
        return ListedRun(header, summary, counts, node["state"], owner, node["id"], node.get("heartbeatAt") or "")


def _has_ended(run: ListedRun) -> bool:
    receipt = run.receipt
    if not receipt or run.summary.get(STAMP_KEY) != receipt.stamp:
        return False
    if run.counts[0] < receipt.rows or run.counts[1] < receipt.events:
        return False
    return run.state in _STATUSES.keys() - {"crashed"} or receipt.status == "running"


def _parsed(text: str | None) -> dict[str, Any]:
    return json.loads(text or "{}", strict=False) or {}


def _start(summary: Mapping[str, Any], created: str | None) -> float | None:
    """The server dates a run that was made offline by its upload, but the last row shows when it began."""
    moments = [datetime.fromisoformat(created).replace(tzinfo=UTC).timestamp()] if created else []
    last, elapsed = summary.get("_timestamp"), summary.get("_runtime")
    if isinstance(last, int | float) and isinstance(elapsed, int | float) and not (moments and moments[0] <= last):
        return last - elapsed
    return moments[0] if moments else None


def _declared_axes(definitions: list[dict[str, Any]]) -> dict[str, str]:
    """The config keeps metric records by field number, and may give an axis by its place in the list."""
    names = [each.get("1") or each.get("2") or "" for each in definitions]
    by_place = dict(enumerate(names, 1))
    axes = (each.get("4") or by_place.get(each.get("5", 0)) for each in definitions)
    return {name: axis for name, axis in zip(names, axes, strict=True) if axis}


def _rows(lines: Sequence[str]) -> list[dict[str, Any]]:
    # The client spells -0.0 as the integer -0, which a JSON parser takes for 0.
    text = re.sub(r':-0(?=,"|})', ":-0.0", f"[{','.join(lines)}]")
    return list(jiter.from_json(text.encode(errors="replace")))
