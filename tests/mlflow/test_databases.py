import json
import math
import os
import re
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import sqlalchemy
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mlflow.runs import KEY, START, a_file, a_run, client_at, files_in, series, sink_at, stored_and_read, write
from tests.support.mlflow import mlflow_server, postgres_database, schema_of
from tests.support.servers import free_port
from trainlog_adapters.mlflow.sink import open_sink
from trainlog_adapters.mlflow.stores import creation
from trainlog_adapters.mlflow.stores import sqlite as sqlite_store
from trainlog_export import export, read
from trainlog_export.errors import DestinationError, TransientError
from trainlog_export.model import Series
from trainlog_export.sink import Target, Write

VALUES = st.sampled_from([math.nan, math.inf, -math.inf, 1.0, -1.0]) | st.floats().filter(bool)
POINTS = st.lists(st.tuples(st.sampled_from([-1, 0, 1, 2**63 - 1]), VALUES, st.integers(0, 2)), min_size=1, max_size=12)
OLD_PYTHONS = list(filter(None, os.environ.get("TRAINLOG_TEST_OLD_MLFLOW", "").split(os.pathsep)))


def rows(uri, table, id):
    """With the id and the other differences that are meant taken out."""
    with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect() as database:
        found = database.execute(sqlalchemy.text(f"SELECT * FROM {table} WHERE run_uuid = :id"), {"id": id})
        return sorted(repr(row).replace(id, "") for row in found if not str(row[0]).startswith("trainlog."))


def with_log_batch(uri, project, points):
    from mlflow.entities import Metric, Param

    client = client_at(uri)
    experiment = client.get_experiment_by_name(project).experiment_id
    id = client.create_run(experiment, START * 1000, {"mlflow.user": "ada"}, "tiny").info.run_id
    client.log_batch(id, [Metric("a", value, time, step) for step, value, time in points], [Param("lr", "0.1")])
    client.set_terminated(id, "FINISHED", (START + 90) * 1000)
    return id


def with_sink(uri, project, points):
    step, value, time = map(np.array, zip(*points, strict=True))
    return write(uri, project, a_run({"a": Series(step, value, time / 1000)}, params={"lr": "0.1"}, owner="ada"))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_bulk_insert_leaves_the_rows_that_log_batch_leaves(request, kind):
    uri = request.getfixturevalue(kind)

    def compare(points):
        project = uuid.uuid4().hex
        ours, theirs = with_sink(uri, project, points), with_log_batch(uri, project, points)
        for table in ("metrics", "latest_metrics", "params", "tags", "runs"):
            assert rows(uri, table, ours) == rows(uri, table, theirs)

    compare([(step, step / 3, step) for step in range(2 * sqlite_store.ROWS_PER_INSERT + 1)])
    compare([(0, 0.0, 0), (0, -0.0, 0), (0, math.nan, 0), (0, -1.0, 0)])
    settings(max_examples=25)(given(POINTS)(compare))()


def test_a_late_point_does_not_become_the_latest(sqlite, project):
    id = write(sqlite, project, a_run({"loss": series([5])}))
    write(sqlite, project, a_run({"loss": series([5, 2])}), a_run({"loss": series([2])}))
    assert client_at(sqlite).get_run(id).data.metrics == {"loss": 5 / 7}


def test_a_long_write_commits_on_the_way_and_can_be_finished(sqlite, project, monkeypatch):
    monkeypatch.setattr(sqlite_store, "POINTS_PER_TRANSACTION", 2)
    monkeypatch.setattr(sqlite_store, "POINTS_PER_BLOCK", 2)
    blocks = iter([None])

    with pytest.raises(StopIteration):
        write(sqlite, project, a_run(), progress=lambda points: next(blocks))

    stored, back = stored_and_read(sqlite, project)
    assert (stored.complete, back.status, back.metrics["loss"].step.tolist()) == (False, "failed", [0, 1])
    assert client_at(sqlite).get_run(stored.id).data.metrics == {"loss": 1 / 7}


def test_a_long_write_lets_go_of_the_lock_every_few_seconds(sqlite, project, monkeypatch):
    events, insert = [], sqlite_store._insert_block

    def insert_for_a_second(*arguments):
        insert(*arguments)
        events.append("insert")

    clock = SimpleNamespace(
        monotonic=lambda: 100 + events.count("insert"), sleep=lambda s: s and events.append("pause")
    )
    monkeypatch.setattr(sqlite_store, "time", clock)
    monkeypatch.setattr(sqlite_store, "_insert_block", insert_for_a_second)
    monkeypatch.setattr(sqlite_store, "POINTS_PER_TRANSACTION", 10)
    monkeypatch.setattr(sqlite_store, "POINTS_PER_BLOCK", 10)

    write(sqlite, project, a_run({"loss": series(range(70))}))

    assert events == [*["insert"] * 3, "pause", *["insert"] * 3, "pause", "insert"]


def test_an_extension_that_is_rolled_back_leaves_the_run_finished(sqlite, project):
    write(sqlite, project, a_run())
    with pytest.raises(ZeroDivisionError):
        write(sqlite, project, a_run(), a_run({"loss": series([9])}), "new", progress=lambda points: 1 / 0)
    stored, back = stored_and_read(sqlite, project)
    assert (stored.complete, stored.mark, back.status, back.points) == (True, "mark", "finished", 5)


def test_a_locked_file_is_worth_another_try(sqlite, project, monkeypatch):
    monkeypatch.setattr(sqlite_store, "BUSY_SECONDS", 0)
    with closing(sqlite3.connect(sqlite.removeprefix("sqlite:///"))) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(TransientError, match="locked by another program"):
            write(sqlite, project, a_run())


def test_an_existing_store_is_written_without_mlflow(sqlite):
    script = (
        "import sys; from tests.mlflow.runs import a_run, write; "
        f"write({sqlite!r}, 'p', a_run()); assert not sys.modules.keys() & {{'mlflow', 'sqlalchemy', 'requests'}}"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


def test_a_new_store_appears_whole_and_keeps_its_files_out_of_mlruns(tmp_path):
    path = tmp_path / "odd %41 name" / "new.db"
    path.parent.mkdir()
    Path(f"{path}-journal").write_bytes(b"left by a store that was deleted")
    sink = open_sink(Target(str(path)))
    assert sink.find("p", KEY) == []
    assert not path.exists()

    id = write(path, "p", a_run(artifacts=[a_file("a.txt", b"a")]))

    assert {entry.name for entry in path.parent.iterdir()} - {"mlruns"} == {"new.db", "new-artifacts"}
    assert Path(client_at(sink.address).download_artifacts(id, "a.txt", ".")).read_bytes() == b"a"


def rows_and_settings(path):
    """With the time at which the store was made taken out."""
    with closing(sqlite3.connect(path)) as database:
        rows = [re.sub(r"\b\d{13}\b", "NOW", line) for line in database.iterdump() if line.startswith("INSERT")]
        names = "journal_mode", "page_size", "auto_vacuum", "encoding", "user_version", "application_id"
        return rows, [database.execute(f"PRAGMA {name}").fetchall() for name in names]


def test_a_new_store_is_the_one_that_mlflows_client_makes(tmp_path, monkeypatch):
    ours, theirs = tmp_path / "ours.db", tmp_path / "theirs.db"
    creation.create_with_client(f"sqlite:///{theirs}", "theirs", tmp_path)
    monkeypatch.delattr(creation, "create_with_client")

    sqlite_store.SqliteStore(ours).create()

    assert schema_of(ours) == schema_of(theirs)
    assert rows_and_settings(ours) == rows_and_settings(theirs)
    assert {row.split('"')[1] for row in rows_and_settings(ours)[0]} >= {"alembic_version", "experiments"}


@pytest.mark.parametrize("python", OLD_PYTHONS)
def test_an_mlflow_with_another_inner_layout_makes_the_store_with_its_client(tmp_path, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    sqlite_store.SqliteStore(tmp_path / "new.db").create()
    before = schema_of(tmp_path / "new.db"), rows_and_settings(tmp_path / "new.db")

    subprocess.run([python, "-c", SHOW, f"sqlite:///{tmp_path}/new.db"], check=True)

    assert (schema_of(tmp_path / "new.db"), rows_and_settings(tmp_path / "new.db")) == before


def test_an_unknown_layout_is_written_by_mlflow_or_refused(unknown_layout, project):
    path = Path(unknown_layout.removeprefix("sqlite:///"))
    write(unknown_layout, project, a_run())
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM audit").fetchone() == (5,)
        database.executescript("UPDATE alembic_version SET version_num = 'a8c4a736bde6'; DROP TABLE datasets")
    before = files_in(path.parent)
    with pytest.raises(DestinationError, match="another version of MLflow"):
        write(unknown_layout, project, a_run())
    assert files_in(path.parent) == before


@pytest.mark.parametrize("content", [b"not a database" * 100, None])
def test_another_kind_of_file_is_left_alone(tmp_path, content):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE runs (id)")
    path.write_bytes(before := content or path.read_bytes())
    with pytest.raises(DestinationError, match=r"other\.db.*not"):
        write(path, "p", a_run())
    assert path.read_bytes() == before


def test_postgres_names_the_missing_driver(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(DestinationError, match=r"pip install .trainlog-export\[postgres\]"):
        sink_at(f"postgresql://127.0.0.1:{free_port()}/mlflow")


@pytest.mark.parametrize("password", ["hunter2", "hunter2%zz"])
def test_a_wrong_postgres_address_is_final_and_shows_no_password(password):
    pytest.importorskip("psycopg")
    with pytest.raises(DestinationError) as raised:
        sink_at(f"postgresql+psycopg2://ada:{password}@127.0.0.1:{free_port()}/mlflow")
    assert not isinstance(raised.value, TransientError)
    assert "hunter2" not in str(raised.value)


def test_files_that_only_a_server_could_store_are_refused():
    with postgres_database() as postgres:
        with sink_at(postgres):
            client_at(postgres).create_experiment("live", "mlflow-artifacts:/1")
        with pytest.raises(DestinationError, match="server's address as --dest"):
            write(postgres, "p", a_run(artifacts=[a_file("a.txt", b"a")]))


SHOW = """
import json, sys
from mlflow.tracking import MlflowClient
client = MlflowClient(sys.argv[1])
experiment = client.get_experiment_by_name("p")
print(json.dumps([
    [run.info.status, run.data.params, len(client.get_metric_history(run.info.run_id, "loss")),
     [file.path for file in client.list_artifacts(run.info.run_id)]]
    for run in (client.search_runs([experiment.experiment_id]) if experiment else [])
]))
"""


@pytest.mark.parametrize("python", OLD_PYTHONS)
@pytest.mark.parametrize("store", ["sqlite:///old.db", "mlruns"])
def test_a_store_of_an_older_mlflow_still_opens_in_it(tmp_path, python, store):
    def shown(uri):
        return json.loads(subprocess.run([python, "-c", SHOW, uri], check=True, stdout=subprocess.PIPE).stdout)

    def schema():
        with closing(sqlite3.connect("old.db")) as database:
            return database.execute("SELECT sql FROM sqlite_master").fetchall()

    assert shown(store) == []
    before = schema()
    metrics = {"loss": series(range(3), [1, math.nan, 2]), "a:b(c)": series([1])}
    write("mlruns-source", "p", a_run(metrics, params={"lr": "0.1"}, artifacts=[a_file("a.txt", b"a")]), mark="")
    for tag in Path("mlruns-source").glob("*/*/tags/trainlog.*"):
        tag.unlink()
    expected = ["FINISHED", {"lr": "0.1"}, 3, ["a.txt"]]

    assert [result.action for result in export("mlruns-source", to="mlflow", dest=store, verify=True)] == ["created"]

    assert shown(store) == [expected]
    assert schema() == before
    with mlflow_server(tmp_path, store, python=python) as url:
        assert [run.points for run in read(f"mlflow+{url}")] == [4]
        [result] = export("mlruns-source", to="mlflow", dest=url, project="served", verify=True)
        assert (result.action, result.error) == ("created", None)
        with sink_at(url) as sink:
            assert sink.limits.metric_names.as_files == (store == "mlruns")


def test_small_runs_wait_for_a_flush_without_a_lock_and_are_reported_if_it_fails(sqlite, project, monkeypatch, caplog):
    monkeypatch.setattr(sqlite_store, "BUSY_SECONDS", 0)
    with sink_at(sqlite) as sink, closing(sqlite3.connect(sqlite.removeprefix("sqlite:///"), timeout=0)) as other:
        ids = [sink.write(Write(project, KEY, "m", a_run(), a_run())) for _ in range(2)]
        other.execute("BEGIN IMMEDIATE")
        refused = sink.flush()
        other.rollback()
        assert [id for id, reason in refused.items() if "locked" in reason] == ids
        assert (caplog.text.count("Trying again"), sink.find(project, KEY)) == (3, [])

        ids = [sink.write(Write(project, KEY, "m", a_run(), a_run())) for _ in range(2)]
        with pytest.raises(ZeroDivisionError):
            sink.write(Write(project, KEY, "m", a_run(), a_run(), progress=lambda points: 1 / 0))
        assert (sink.flush(), [stored.id for stored in sink.find(project, KEY)]) == ({}, ids)
        assert other.execute("SELECT count(*) FROM metrics").fetchone() == (10,)


def test_only_a_workspace_that_exists_is_written_and_read(sqlite, monkeypatch):
    write(sqlite, "p", a_run(name="outside"))
    monkeypatch.setenv("MLFLOW_WORKSPACE", "research")
    with pytest.raises(DestinationError, match="no such workspace"):
        write(sqlite, "p", a_run())
    with closing(sqlite3.connect(sqlite.removeprefix("sqlite:///"))) as database, database:
        assert database.execute("SELECT DISTINCT workspace FROM experiments").fetchall() == [("default",)]
        database.execute("INSERT INTO workspaces (name, default_artifact_root) VALUES ('research', 's3://research')")

    write(sqlite, "p", a_run(name="inside"))

    assert stored_and_read(sqlite, "p")[0].detail.artifact_uri.startswith("s3://research/")
    monkeypatch.delenv("MLFLOW_WORKSPACE")
    assert [run.name for run in read(sqlite)] == ["outside"]


def test_in_a_servers_database_new_experiments_keep_their_files_behind_that_server(sqlite, tmp_path):
    client_at(sqlite).create_experiment("live", "mlflow-artifacts:/1")
    (tmp_path / "store" / "mlartifacts").mkdir()
    id = write(sqlite, "p", a_run(artifacts=[a_file("a.txt", b"a")]))
    assert client_at(sqlite).get_experiment_by_name("p").artifact_location == "mlflow-artifacts:/2"
    assert client_at(sqlite).get_run(id).info.artifact_uri == f"mlflow-artifacts:/2/{id}/artifacts"
    assert (tmp_path / "store" / "mlartifacts" / "2" / id / "artifacts" / "a.txt").read_bytes() == b"a"


def test_a_database_beside_its_source_puts_no_files_into_it(tmp_path):
    client = client_at(tmp_path / "mlruns")
    id = client.create_run("0").info.run_id
    client.log_text(id, "a", "a.txt")
    before = files_in(tmp_path / "mlruns")
    [result] = export("mlruns", to="mlflow", dest="mlflow.db")
    assert (result.id, files_in(tmp_path / "mlruns")) == (id, before)
    assert (tmp_path / "mlflow-artifacts" / "0" / id / "artifacts" / "a.txt").read_text() == "a"
