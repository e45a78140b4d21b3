"""MLflow's tables, read and written directly. MLflow's own client would upgrade an older database by opening it."""

import os
import re
import time
import uuid
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainlog_export.errors import DestinationError

from .addresses import local_path
from .entities import Contents, Experiment, Points, RunInfo
from .store import Store, ui_command

METRIC_COLUMNS = "key, run_uuid, step, value, timestamp, is_nan"
# Each table that we write: its primary key, and the other columns that we fill.
_WRITTEN = {
    "experiments": ("experiment_id", "name artifact_location lifecycle_stage creation_time last_update_time"),
    "runs": (
        "run_uuid",
        "experiment_id name user_id status start_time end_time lifecycle_stage deleted_time artifact_uri "
        "source_type source_name entry_point_name source_version",
    ),
    "experiment_tags": ("key experiment_id", "value"),
    "tags": ("key run_uuid", "value"),
    "params": ("key run_uuid", "value"),
    "metrics": ("key run_uuid step value timestamp is_nan", ""),
    "latest_metrics": ("key run_uuid", "step value timestamp is_nan"),
}
_SERVED = "mlflow-artifacts:"
_TABLE_OF = {
    "registered models": "registered_models",
    "logged models": "logged_models",
    "traces": "trace_info",
    "evaluation datasets": "evaluation_datasets",
}
_NOT_LEFT_BEHIND = re.compile(
    r"(experiment|run|param|tag|(latest_)?metric|dataset|input|logged_model|registered_model|model_version|trace|span"
    r"|assessment|evaluation_dataset|entity_association|workspace|alembic|sql|sqlite|job|scheduler)(s|_\w+)"
)
"""Tables whose content is carried, is derived from that, or is a server's working state."""


class Column(NamedTuple):
    name: str
    in_primary_key: bool
    required: bool
    """It takes no null and has no default."""


class SqlStore(Store):
    """What SQLite and PostgreSQL have in common. Statements mark their values with `?`."""

    is_database = True
    artifact_root: Path
    """For the files of runs whose experiment has no place for them that we can reach."""

    @abstractmethod
    def _query(self, statement: str, *values: object) -> list[Any]: ...

    @abstractmethod
    def _change(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        """Run the statement for each row, in a transaction that lasts until `commit`."""

    @abstractmethod
    def _table_names(self) -> set[str]: ...

    @abstractmethod
    def _columns(self, table: str) -> list[Column]: ...

    @abstractmethod
    def _has_triggers(self, table: str) -> bool: ...

    @abstractmethod
    def _history(self, run: RunInfo) -> dict[str, Points]: ...

    def experiments(self) -> list[Experiment]:
        return self._experiments(self._workspace)

    def experiment(self, name: str) -> Experiment | None:
        return next(iter(self._experiments({"name": name, **self._workspace})), None)

    def _experiments(self, conditions: Mapping[str, object]) -> list[Experiment]:
        where = " AND ".join(["1 = 1", *(f"{column} = ?" for column in conditions)])
        rows = self._query(
            f"SELECT experiment_id, name, artifact_location, lifecycle_stage FROM experiments WHERE {where} ORDER BY 1",
            *conditions.values(),
        )
        tags: dict[int, dict[str, str]] = defaultdict(dict)
        if "experiment_tags" in self._table_names():
            for id, key, value in self._query(
                f"SELECT experiment_id, key, value FROM experiments JOIN experiment_tags USING (experiment_id) "
                f"WHERE {where}",
                *conditions.values(),
            ):
                tags[id][key] = value or ""
        return [Experiment(str(id), name, uri or "", stage == "deleted", tags[id]) for id, name, uri, stage in rows]

    @property
    def workspace(self) -> str:  # type: ignore[override]
        return self._workspace.get("workspace", "default")

    @cached_property
    def _workspace(self) -> dict[str, str]:
        """The column and value that choose the workspace; empty in a database from before workspaces."""
        name = os.environ.get("MLFLOW_WORKSPACE", "").strip() or "default"
        has_workspaces = any(column.name == "workspace" for column in self._columns("experiments"))
        # MLflow no longer opens a database without workspaces once an experiment lies outside the default one.
        if name != "default" and not (has_workspaces and self._query("SELECT 1 FROM workspaces WHERE name = ?", name)):
            raise DestinationError(
                f"MLFLOW_WORKSPACE is {name!r}, but {self.address} has no such workspace. "
                "Create it through a server with --enable-workspaces, or unset the variable."
            )
        return {"workspace": name} if has_workspaces else {}

    def runs(self, experiments: Sequence[Experiment], with_tag: str | None = None) -> list[RunInfo]:
        if not experiments:
            return []
        within = f"r.experiment_id IN ({', '.join(str(int(experiment.id)) for experiment in experiments)})"
        if with_tag:
            return self._runs(f"{within} AND r.run_uuid IN (SELECT run_uuid FROM tags WHERE key = ?)", with_tag)
        runs = self._runs(within)
        if "latest_metrics" not in self._table_names():
            return runs
        latest = self._query(
            "SELECT run_uuid, count(*), max(timestamp), avg(step) FROM latest_metrics JOIN runs r USING (run_uuid) "
            f"WHERE {within} GROUP BY run_uuid"
        )
        versions = {id: str(state) for id, *state in latest}
        return [replace(run, version=versions.get(run.id, "")) for run in runs]

    def _runs(self, where: str, *values: object) -> list[RunInfo]:
        # Runs come first: one that is added between the two queries must not be seen without its tags.
        rows = self._query(
            "SELECT run_uuid, experiment_id, name, user_id, status, start_time, end_time, lifecycle_stage, "
            f"artifact_uri FROM runs r WHERE {where} ORDER BY start_time, run_uuid",
            *values,
        )
        tags: dict[str, dict[str, str]] = defaultdict(dict)
        for id, key, value in self._query(
            f"SELECT run_uuid, key, value FROM runs r JOIN tags USING (run_uuid) WHERE {where}", *values
        ):
            tags[id][key] = value or ""
        return [
            RunInfo(
                id, str(experiment), name or "", user or "", status, start, end, stage == "deleted", uri or "", tags[id]
            )
            for id, experiment, name, user, status, start, end, stage, uri in rows
        ]

    def details(self, run: RunInfo) -> tuple[RunInfo, dict[str, str]]:
        found = self._runs("r.run_uuid = ?", run.id)
        if not found:
            raise DestinationError(f"{self.address} no longer has the run {run.id}. Run the export again.")
        return found[0], dict(self._query("SELECT key, value FROM params WHERE run_uuid = ?", run.id))

    def contents(self, run: RunInfo) -> Contents:
        return Contents(*self.details(run), self._history(run))

    def _has_rows(self, table: str) -> bool:
        return table in self._table_names() and bool(self._query(f"SELECT 1 FROM {table} LIMIT 1"))

    def has(self, what: str) -> bool:
        if what == "run inputs":
            return bool(self.linked_runs())
        return what not in _TABLE_OF or self._has_rows(_TABLE_OF[what])

    def linked_runs(self) -> set[str]:
        ends = [
            f"SELECT {end}_id FROM {table} WHERE {end}_type IN ('RUN', 'run', 'RUN_INPUT', 'RUN_OUTPUT')"
            for table in self._table_names() & {"inputs", "entity_associations"}
            for end in ("source", "destination")
        ]
        return {id for (id,) in self._query(" UNION ".join(ends))} if ends else set()

    def other_things(self, experiment_ids: Sequence[str]) -> Iterator[str]:
        if self._workspace:
            for (name,) in self._query(
                "SELECT DISTINCT workspace FROM experiments WHERE workspace <> ?", self.workspace
            ):
                yield f"workspace {name} (choose it with MLFLOW_WORKSPACE)"
        for table in sorted(self._table_names()):
            if re.fullmatch(r"[a-z_]+", table) and not _NOT_LEFT_BEHIND.fullmatch(table):
                yield from self._rows_by_name(table)

    def _rows_by_name(self, table: str) -> list[str]:
        what, columns = table.replace("_", " "), {column.name for column in self._columns(table)}
        try:
            if named := min(columns & {"name", "scorer_name"}, default=None):
                found = self._query(f'SELECT DISTINCT {named} FROM "{table}"')
                return [f"{what.removesuffix('s')} {name}" for (name,) in found]
            [(count,)] = self._query(f'SELECT count(*) FROM "{table}"')
        except DestinationError:
            return [f"any {what} (that table cannot be read)"]
        return [f"{what} ({count:,} rows)"] if count else []

    def for_writing(self) -> Store:
        if not self.exists() or all(map(self._is_as_we_know_it, _WRITTEN)):
            return self
        from .client import ClientStore

        self.close()
        return ClientStore(self.mlflow_uri, self.path)

    def _is_as_we_know_it(self, table: str) -> bool:
        primary_key, others = (set(names.split()) for names in _WRITTEN[table])
        columns = self._columns(table)
        return (
            {column.name for column in columns if column.in_primary_key} == primary_key
            and {column.name for column in columns} >= others
            and {column.name for column in columns if column.required} <= primary_key | others
            and not self._has_triggers(table)
        )

    def _insert(self, table: str, row: Mapping[str, object]) -> None:
        self._change(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [[*row.values()]])

    def create_experiment(self, name: str, tags: Mapping[str, str]) -> None:
        now = time.time_ns() // 1_000_000
        row = {"name": name, "lifecycle_stage": "active", "creation_time": now, "last_update_time": now}
        self._insert("experiments", row | self._workspace)
        root = self._shared_artifact_root()
        if not root or local_path(root):
            root = self.artifact_root.as_uri()
        self._change(
            "INSERT INTO experiment_tags (key, value, experiment_id) "
            "SELECT ?, ?, experiment_id FROM experiments WHERE name = ? AND artifact_location IS NULL",
            [(*tag, name) for tag in tags.items()],
        )
        self._change(
            "UPDATE experiments SET artifact_location = ? || experiment_id "
            "WHERE name = ? AND artifact_location IS NULL",
            [(f"{root}/", name)],
        )

    def _shared_artifact_root(self) -> str:
        """Where the team keeps its artifacts: in the workspace's own root, or beside the default experiment's."""
        workspace = self.workspace
        if workspace != "default":
            [(own,)] = self._query("SELECT default_artifact_root FROM workspaces WHERE name = ?", workspace)
            if own:
                return str(own).rstrip("/")
        default = self._experiments({"experiment_id": 0})
        root = default[0].artifact_location.removesuffix("/0") if default else ""
        # A server may have been started on a database that was made without it.
        if not root or local_path(root):
            served = self._query("SELECT 1 FROM experiments WHERE artifact_location LIKE ? LIMIT 1", f"{_SERVED}/%")
            root = _SERVED if served else root
        return f"{root}/workspaces/{workspace}" if root and workspace != "default" else root

    def _can_hold_artifacts(self, location: str) -> bool:
        return bool(location)

    def artifact_location(self, experiment: Experiment) -> str:
        id, own = experiment.id, experiment.artifact_location
        if (id, own) not in self._artifact_locations:
            location = own.rstrip("/") if self._can_hold_artifacts(own) else (self.artifact_root / id).as_uri()
            self._artifact_locations[id, own] = location
        return self._artifact_locations[id, own]

    @cached_property
    def _artifact_locations(self) -> dict[tuple[str, str], str]:
        return {}

    def set_experiment_tags(self, experiment: Experiment, tags: Mapping[str, str | None]) -> None:
        id = int(experiment.id)
        self._change("DELETE FROM experiment_tags WHERE key = ? AND experiment_id = ?", [(key, id) for key in tags])
        self._change(
            "INSERT INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)",
            [(key, value, id) for key, value in tags.items() if value is not None],
        )

    def _has_run(self, id: str) -> bool:
        return bool(self._query("SELECT 1 FROM runs WHERE run_uuid = ?", id))

    def create_run(self, experiment: Experiment, run: RunInfo) -> RunInfo:
        # Rising ids keep new rows together in each index, where random ones would touch most of its pages.
        id = run.id if run.id and not self._has_run(run.id) else uuid.uuid7().hex
        run = replace(run, id=id, artifact_uri=f"{self.artifact_location(experiment)}/{id}/artifacts")
        self._insert(
            "runs",
            {
                "run_uuid": id,
                "experiment_id": int(experiment.id),
                "name": run.name,
                "user_id": run.user,
                "status": run.status,
                "start_time": run.start,
                "lifecycle_stage": "active",
                "artifact_uri": run.artifact_uri,
                "source_type": "UNKNOWN",
                **dict.fromkeys(("source_name", "entry_point_name", "source_version"), ""),
            },
        )
        self.log(run, {}, run.tags)
        return run

    def log(self, run: RunInfo, params: Mapping[str, str], tags: Mapping[str, str]) -> None:
        self._change(
            "INSERT INTO tags (key, value, run_uuid) VALUES (?, ?, ?) "
            "ON CONFLICT (key, run_uuid) DO UPDATE SET value = excluded.value",
            [(*tag, run.id) for tag in tags.items()],
        )
        self._change(
            "INSERT INTO params (key, value, run_uuid) VALUES (?, ?, ?)", [(*param, run.id) for param in params.items()]
        )

    def _update_latest(self, run: RunInfo, metrics: Iterable[tuple[str, Points]]) -> None:
        self._change(
            f"INSERT INTO latest_metrics AS held ({METRIC_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (key, run_uuid) DO UPDATE SET step = excluded.step, value = excluded.value, "
            "timestamp = excluded.timestamp, is_nan = excluded.is_nan "
            "WHERE (excluded.step, excluded.timestamp, excluded.value) > (held.step, held.timestamp, held.value)",
            [(key, run.id, *_latest(points)) for key, points in metrics],
        )

    def delete_tags(self, run: RunInfo, keys: Iterable[str]) -> None:
        self._change("DELETE FROM tags WHERE key = ? AND run_uuid = ?", [(key, run.id) for key in keys])

    def update_run(self, run: RunInfo) -> None:
        self._change(
            "UPDATE runs SET name = ?, user_id = ?, status = ?, end_time = ? WHERE run_uuid = ?",
            [(run.name, run.user, run.status, run.end, run.id)],
        )

    def delete_run(self, run: RunInfo) -> None:
        self._change(
            "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?",
            [(time.time_ns() // 1_000_000, run.id)],
        )

    def how_to_view(self, experiments: Iterable[Experiment]) -> list[str]:
        return [ui_command(self.address)]


def _latest(points: Points) -> tuple[int, float, int, bool]:
    """The first point with the greatest step, time and value, where NaN counts as 0."""
    steps, values, timestamps = points
    first = int(steps.argmax())
    stored = []
    for index in (first,) if first == len(steps) - 1 else np.flatnonzero(steps == steps[first]):
        value = values.item(index)
        stored.append((steps.item(index), value if value == value else 0.0, timestamps.item(index), value != value))
    return max(stored, key=lambda row: (row[2], row[1]))
