"""An MLflow store in a SQLite file."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainlog_export.errors import DestinationError, TransientError
from trainlog_export.files import File, is_local
from trainlog_export.writing import written_atomically

from .addresses import local_path, scheme_of
from .artifacts import SERVER_FOLDER, Artifacts, FolderArtifacts, is_served, place_beside
from .entities import Experiment, Location, Points, Progress, RunInfo, Traits, as_points
from .sql import METRIC_COLUMNS, Column, SqlStore

BUSY_SECONDS = 10
# A live server gives up on a lock after 20 s, and looks at it every 0.1 s.
SECONDS_WITHOUT_PAUSE, PAUSE_SECONDS = 2, 0.11
POINTS_PER_TRANSACTION = 500_000
ROWS_PER_INSERT = 200
POINTS_PER_BLOCK = 50_000

_WITHOUT_RUN_INDEX = """
    SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.name IN ('metrics', 'params', 'tags') AND c.name = 'run_uuid' AND NOT EXISTS (
        SELECT 1 FROM pragma_index_list(t.name) i, pragma_index_info(i.name) f WHERE f.seqno = 0 AND f.name = c.name
    )
"""


class Change(NamedTuple):
    statement: str
    rows: Sequence[Sequence[object]]


class Block(NamedTuple):
    """Points to insert."""

    key: str
    run_id: str
    points: Points


def artifact_folder(database: Path) -> Path:
    """Not MLflow's usual `mlruns`, which may be the very store that is being migrated."""
    return database.with_name(f"{database.stem}-artifacts")


class SqliteStore(SqlStore):
    """Changes wait in a queue, so that many small runs share a transaction and no lock is held between them.

    MLflow orders points by key and time. Runs from the same hour thus share pages, which each commit would rewrite.
    """

    path: Path
    jobs = 2
    one_writer = batches = True

    def __init__(self, path: Path) -> None:
        self.path, self.artifact_root = path, artifact_folder(path)
        self.address = self.mlflow_uri = f"sqlite:///{path.as_posix().replace('%', '%25').replace('?', '%3F')}"
        self._connection: sqlite3.Connection | None = None
        self._committed: list[Change | Block] = []
        self._open: list[Change | Block] = []
        self._open_runs: set[str] = set()
        self._queued_runs: set[str] = set()
        """The ids of the runs that the open and the committed changes create."""
        self._queued_points = 0
        self._last_pause = self._last_commit = 0.0

    def _connect(self) -> sqlite3.Connection:
        connection = _open(f"{self.path.as_uri()}?mode=rw")
        connection.execute("PRAGMA cache_size = -65536")
        return connection

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            self._connection = self._connection or self._connect()
            yield self._connection
        except (sqlite3.Error, UnicodeDecodeError) as error:  # The latter from a damaged schema.
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise TransientError(f"{self.path} is locked by another program. Let it finish, or stop it.") from error
            raise DestinationError(f"{self.path}: {error}. Check the file, its permissions and the disk.") from error

    def _query(self, statement: str, *values: object) -> list[Any]:
        self.flush()
        with self._connected() as connection:
            return connection.execute(statement, values).fetchall()

    def _change(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._open.append(Change(statement, rows))

    def _table_names(self) -> set[str]:
        return {name for (name,) in self._query("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def _columns(self, table: str) -> list[Column]:
        rows = self._query('SELECT name, pk > 0, "notnull" AND dflt_value IS NULL FROM pragma_table_info(?)', table)
        return [Column(*row) for row in rows]

    def _has_triggers(self, table: str) -> bool:
        return bool(self._query("SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?", table))

    def traits(self) -> Traits:
        return Traits()

    def has_mlflow_tables(self) -> bool:
        return self._table_names() >= {"experiments", "runs", "metrics", "params", "tags"} and any(
            column.name == "run_uuid" for column in self._columns("metrics")
        )

    def exists(self) -> bool:
        # SQLite takes a file of one byte for an empty database.
        if not self.path.exists() or (not self._table_names() and self.path.stat().st_size != 1):
            return False
        if not self.has_mlflow_tables():
            raise DestinationError(f"{self.path} is not a database of MLflow's. Name another file.")
        return True

    def create(self) -> None:
        import shutil
        import tempfile

        from .creation import create_sqlite

        self.close()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch, written_atomically(self.path) as target:
            made = Path(scratch, "new.db")
            create_sqlite(made, self.address, self.path.parent)
            with made.open("rb") as content:
                shutil.copyfileobj(content, target)
            # SQLite would play the journal of a deleted database back into this one.
            for suffix in ("-journal", "-wal"):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def copy_to(self, path: Path, emptied: Sequence[str]) -> None:
        """Make a new database with the same tables, and the rows of all but the `emptied` ones."""
        with self._connected() as connection, connection, closing(sqlite3.connect(path)) as copy, copy:
            connection.execute("BEGIN")
            copy.execute("PRAGMA synchronous = OFF")
            parts = connection.execute(
                "SELECT type, name, sql FROM sqlite_master WHERE type IN ('table', 'index') AND sql IS NOT NULL "
                "AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'trainlog%' ORDER BY type DESC"
            ).fetchall()
            for kind, name, statement in parts:
                copy.execute(statement)
                if kind == "table" and name not in emptied:
                    # Not `*`, which would include generated columns.
                    table, columns = _quoted(name), [_quoted(column.name) for column in self._columns(name)]
                    rows = connection.execute(f"SELECT {', '.join(columns)} FROM {table}")
                    copy.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)

    def _can_hold_artifacts(self, location: str) -> bool:
        if path := local_path(location):
            # With a meta.yaml it is an experiment of a file store, which may be the one that is being migrated.
            return path.is_absolute() and path.is_dir() and not (path / "meta.yaml").exists()
        return not is_served(location) or self._is_served_from_beside(location)

    def _is_served_from_beside(self, uri: str) -> bool:
        """Whether these are files that the database's server keeps in its usual folder."""
        return scheme_of(uri) == "mlflow-artifacts" and self.path.with_name(SERVER_FOLDER).is_dir()

    def artifacts(self, location: Location) -> Artifacts:
        if self._is_served_from_beside(location.uri):
            return FolderArtifacts(self.moved_artifacts(location))
        return super().artifacts(location)

    def moved_artifacts(self, location: Location) -> Path:
        return place_beside(self.path, location)

    def _has_run(self, id: str) -> bool:
        # Not through `_query`, which would give each run a transaction of its own.
        with self._connected() as connection:
            stored = connection.execute("SELECT 1 FROM runs WHERE run_uuid = ?", (id,)).fetchall()
        return bool(stored) or id in self._queued_runs

    def create_run(self, experiment: Experiment, run: RunInfo) -> RunInfo:
        run = super().create_run(experiment, run)
        self._open_runs.add(run.id)
        return run

    def _history(self, run: RunInfo) -> dict[str, Points]:
        columns = {column.name for column in self._columns("metrics")}
        step = "step" if "step" in columns else "0"
        value = "CASE WHEN is_nan THEN NULL ELSE value END" if "is_nan" in columns else "value"
        with self._connected() as connection, connection:
            connection.execute("BEGIN")  # Both queries must see the same points.
            keys = self._query("SELECT key, count(*) FROM metrics WHERE run_uuid = ? GROUP BY key", run.id)
            rows = connection.execute(
                f"SELECT {step}, {value}, timestamp FROM metrics WHERE run_uuid = ? ORDER BY key", (run.id,)
            )
            try:
                points = as_points(rows)
            except (TypeError, ValueError, OverflowError) as error:
                raise sqlite3.DataError(f"a point of the run {run.id} is not a number") from error
        ends = np.cumsum([count for _, count in keys]).tolist()
        return {key: points.take(slice(end - count, end)) for (key, count), end in zip(keys, ends, strict=True)}

    def log_points(self, run: RunInfo, metrics: Mapping[str, Points], progress: Progress) -> None:
        queued: list[tuple[str, Points]] = []
        for key, points in metrics.items():
            for block in points.blocks(POINTS_PER_BLOCK):
                if self._queued_points + len(block.step) > POINTS_PER_TRANSACTION:
                    self._update_latest(run, queued)
                    queued.clear()
                    self._apply(self._committed, self._open)
                self._open.append(Block(key, run.id, block))
                self._queued_points += len(block.step)
                queued.append((key, block))
                progress(len(block.step))
        self._update_latest(run, queued)

    def _apply(self, *queues: list[Change | Block]) -> None:
        # In the order of MLflow's indexes, so that the pages that are being filled stay in the processor's cache.
        blocks = sorted((each for each in chain(*queues) if isinstance(each, Block)), key=lambda block: block[:2])
        self._give_way()
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            for change in chain(*queues):
                if isinstance(change, Change):
                    connection.executemany(*change)
            for block in blocks:
                _insert_block(block, connection)
        for queue in queues:
            queue.clear()
        self._queued_points, self._last_commit = 0, time.monotonic()

    def _give_way(self) -> None:
        """Between transactions that follow each other closely, now and then let another program have the lock."""
        now = time.monotonic()
        rest_of_pause = self._last_commit + PAUSE_SECONDS - now
        if rest_of_pause <= 0 or now - self._last_pause > SECONDS_WITHOUT_PAUSE:
            time.sleep(max(rest_of_pause, 0))
            self._last_pause = time.monotonic()

    def commit(self) -> None:
        self._committed += self._open
        self._queued_runs |= self._open_runs
        self.rollback()

    def rollback(self) -> None:
        self._open.clear()
        self._open_runs.clear()

    def flush(self) -> None:
        if self._committed:
            self._apply(self._committed)

    def close(self) -> None:
        self._committed.clear()
        self._queued_runs.clear()
        if self._connection:
            self._connection.close()
            self._connection = None


def _insert_block(block: Block, connection: sqlite3.Connection) -> None:
    key, run_id, points = block
    cells: list[float] = [0] * (3 * len(points.step))
    for offset, column in enumerate(points):
        cells[offset::3] = column.tolist()
    for start in range(0, len(cells), 3 * ROWS_PER_INSERT):
        rows = cells[start : start + 3 * ROWS_PER_INSERT]
        connection.execute(_insert_statement(len(rows) // 3), (key, run_id, *rows))


@cache
def _insert_statement(rows: int) -> str:
    """SQLite binds NaN as NULL. OR FAIL spares it a journal for each statement; we roll the transaction back."""
    values = ", ".join(["(?, ?, ?)"] * rows)
    return (
        f"INSERT OR FAIL INTO metrics ({METRIC_COLUMNS}) "
        "SELECT ?, ?, column1, ifnull(column2, 0), column3, column2 IS NULL "
        f"FROM (VALUES {values}) WHERE true ON CONFLICT DO NOTHING"
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _open(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(
        uri,
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=2 * ROWS_PER_INSERT,
    )


class ReadOnlySqliteStore(SqliteStore):
    """A source. Neither the file nor its folder changes."""

    def __init__(self, file: File) -> None:
        super().__init__(file.path)
        self._file = file
        self.address = str(file.path)

    def _connect(self) -> sqlite3.Connection:
        with self._file.local() as path:
            # To read a database in WAL mode, SQLite makes two files beside it unless it is told that nobody writes.
            idle_wal = self._file.head(20)[18:19] == b"\2" and not Path(f"{path}-wal").exists()
            connection = _open(f"{path.absolute().as_uri()}?mode=ro&immutable={idle_wal:d}")
            unindexed = [table for (table,) in connection.execute(_WITHOUT_RUN_INDEX)]
            if is_local(self._file.path) and not self._file.compression and not unindexed:
                return connection
            copy = _open("")
            with closing(connection):
                connection.backup(copy)
        # Without these, a store from before 2022 would be read from end to end for each of its runs.
        for table in unindexed:
            copy.execute(f"CREATE INDEX trainlog_{table} ON {table} (run_uuid)")
        return copy
