import gzip
import math
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mlflow.runs import START, a_run, client_at, content_of, files_in, points_of, write
from tests.support.mlflow import empty_sqlite_store
from trainlog_adapters.mlflow.reader import typed
from trainlog_adapters.mlflow.source import MlflowSource
from trainlog_adapters.mlflow.stores.folder import FolderStore
from trainlog_adapters.mlflow.stores.metric_files import parse_metric
from trainlog_adapters.tensorboard.sink import TensorBoardSink
from trainlog_export import export, read
from trainlog_export.errors import SourceError
from trainlog_export.source import Reading

GONE = "artifact folders that are gone or out of reach"


def log_with_mlflow(uri, project, artifact_location=None):
    from mlflow.entities import Metric, Param

    client = client_at(uri)
    experiment = client.create_experiment(project, artifact_location)
    parent = client.create_run(experiment, START * 1000 - 1, run_name="sweep").info.run_id
    tags = {"mlflow.parentRunId": parent, "mlflow.user": "ada", "mlflow.note.content": "notes", "team": "a"}
    tags |= {"mlflow.source.git.commit": "abc", "mlflow.autologging": "sklearn"}
    child = client.create_run(experiment, START * 1000, tags, "1e-3").info.run_id
    values = [0.1, math.nan, math.inf]
    metrics = [Metric("a/b c", value, START * 1000 + step, step * 10) for step, value in enumerate(values)]
    client.log_batch(child, metrics, [Param("lr", "0.1"), Param("version", "1.10"), Param("net/deep", "True")])
    client.log_image(
        child, np.zeros((4, 4, 3), np.uint8), key="val/x", step=20, timestamp=START * 1000, synchronous=True
    )
    client.log_text(child, "hello", "notes/a.txt")
    client.set_terminated(child, "FAILED", START * 1000 + 5000)
    client.delete_run(client.create_run(experiment).info.run_id)
    return parent, child


def listed(address):
    source, reading = MlflowSource(), Reading()
    return source, {item.id: item for item in source.list(address, reading)}, reading


@pytest.mark.parametrize("kind", ["sqlite", "folder", "server", "file_server", "postgres"])
def test_a_run_logged_by_mlflow_is_read_whole(request, kind, project):
    uri = request.getfixturevalue(kind)
    parent, child = log_with_mlflow(uri, project)

    source, items, reading = listed(f"mlflow+{uri}")
    item = items[f"mlflow:{child}"]
    [run] = source.read(item, reading)

    assert (item.name, item.start, item.parent, item.mark) == ("1e-3", START, f"mlflow:{parent}", None)
    assert (run.name, run.project, run.owner, run.notes, run.group) == ("1e-3", project, "ada", "notes", "sweep")
    assert (run.status, run.start, run.end, run.time) == ("failed", START, START + 5, "recorded")
    assert run.params == {"lr": 0.1, "version": "1.10", "net/deep": True}
    assert run.tags == {"team": "a", "mlflow.source.git.commit": "abc"}
    times = START * 1000
    assert points_of(run.metrics["a/b c"]) == [(0, "0.1", times), (10, "nan", times + 1), (20, "inf", times + 2)]
    [image] = run.media
    assert (image.key, image.step, image.time, content_of(image.content)[:4]) == ("val/x", 20, START, b"\x89PNG")
    assert [(file.path, content_of(file)) for file in run.artifacts] == [("notes/a.txt", b"hello")]
    assert not run.skipped
    assert reading.skipped["deleted runs"] >= 1

    [bare] = source.read(item, Reading(artifacts=False))
    assert (len(bare.media), bare.artifacts) == (1, [])
    [sweep] = source.read(items[f"mlflow:{parent}"], reading)
    assert (sweep.status, sweep.skipped) == ("running", {})

    client_at(uri).log_metric(child, "a/b c", 1, step=30)
    again = listed(f"mlflow+{uri}")[1]
    assert again[item.id].version != item.version
    assert again[item.parent].version == items[item.parent].version


@pytest.mark.parametrize("store", ["sqlite:///{}/any.name", "file://{}/any name"])
def test_a_moved_store_is_found_by_content_with_its_files_and_stays_unchanged(tmp_path, monkeypatch, sqlite, store):
    old = tmp_path / "old"
    old.mkdir()
    monkeypatch.chdir(old)
    if store.startswith("sqlite"):
        shutil.copy(sqlite.removeprefix("sqlite:///"), old / "any.name")
    _, child = log_with_mlflow(store.format(old), "p")
    client_at(store.format(old)).log_text(child, "step,loss\n1,0.5\n2,0.4\n", "metrics.csv")
    monkeypatch.chdir(tmp_path)
    moved = old.rename(tmp_path / "moved")
    before = files_in(moved)

    runs = {run.name: run for run in read(moved)}

    assert runs.keys() == {"sweep", "1e-3"}
    assert [file.path for file in runs["1e-3"].artifacts] == ["metrics.csv", "notes/a.txt"]
    assert files_in(moved) == before


def test_an_experiment_or_a_run_folder_can_be_named(folder, tmp_path):
    _, child = log_with_mlflow(folder, "1e-3")
    [run_folder] = tmp_path.glob(f"store/mlruns/*/{child}")
    assert [(run.name, run.project) for run in read(run_folder)] == [("1e-3", "1e-3")]
    assert {run.name for run in read(run_folder.parent)} == {"sweep", "1e-3"}


def test_a_run_whose_meta_file_is_empty_keeps_its_points(folder, tmp_path):
    _, child = log_with_mlflow(folder, "p")
    next(tmp_path.glob(f"store/mlruns/*/{child}/meta.yaml")).write_bytes(b"")
    run = {run.name: run for run in read(tmp_path / "store")}["1e-3"]
    assert (run.points, len(run.artifacts), run.skipped) == (3, 1, {"damaged meta.yaml files": 1})


def test_artifacts_whose_store_is_gone_are_counted(sqlite, tmp_path):
    log_with_mlflow(sqlite, "p", str(tmp_path / "bucket"))
    shutil.rmtree(tmp_path / "bucket")
    assert [run.skipped[GONE] for run in read(sqlite)] == [1, 1]


def test_a_store_cannot_lead_to_other_files_of_this_machine(sqlite, tmp_path):
    parent, child = log_with_mlflow(sqlite, "p")
    private = tmp_path / "private"
    private.mkdir()
    (private / "diary").write_text("mine")
    next(tmp_path.glob(f"mlruns/*/{child}/artifacts")).joinpath("link").symlink_to(private)
    with closing(sqlite3.connect(tmp_path / "store" / "mlflow.db")) as database, database:
        database.execute("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", (str(private), parent))
    runs = list(read(sqlite))
    assert [file.path for run in runs for file in run.artifacts] == ["notes/a.txt"]
    assert [dict(run.skipped) for run in runs] == [{GONE: 1}, {"links among the artifacts": 1}]


def test_a_database_in_wal_mode_or_compressed_is_read_without_a_trace(sqlite, tmp_path):
    log_with_mlflow(sqlite, "p")
    copy = tmp_path / "copy"
    copy.mkdir()
    with closing(sqlite3.connect(shutil.copy(tmp_path / "store" / "mlflow.db", copy))) as database:
        database.execute("PRAGMA journal_mode = WAL")
    (copy / "old.db.gz").write_bytes(gzip.compress((copy / "mlflow.db").read_bytes()))
    before = files_in(copy)
    assert [sum(run.points for run in read(path)) for path in before] == [3, 3]
    assert files_in(copy) == before


def test_a_store_from_before_steps_is_read(tmp_path):
    with closing(sqlite3.connect(tmp_path / "first.db")) as database:
        database.executescript(f"""
            CREATE TABLE experiments (experiment_id, name, artifact_location, lifecycle_stage);
            CREATE TABLE runs (
                run_uuid, experiment_id, name, user_id, status, start_time, end_time, lifecycle_stage, artifact_uri);
            CREATE TABLE metrics (key, value, timestamp, run_uuid);
            CREATE TABLE params (key, value, run_uuid);
            CREATE TABLE tags (key, value, run_uuid);
            INSERT INTO experiments VALUES (0, 'Default', NULL, 'active');
            INSERT INTO runs VALUES ('r', 0, '', NULL, 'FINISHED', {START * 1000}, NULL, 'active', NULL);
            INSERT INTO metrics VALUES ('loss', 0.5, {START + 1}, 'r');
        """)
    [run] = read(tmp_path / "first.db")
    assert (run.name, points_of(run.metrics["loss"])) == ("r", [(0, "0.5", START * 1000 + 1000)])


def test_a_missing_or_damaged_database_is_an_error_and_is_not_created(sqlite, tmp_path):
    with pytest.raises(SourceError, match=r"typo\.db"):
        listed("sqlite:///typo.db")
    assert not Path("typo.db").exists()
    path = tmp_path / "store" / "mlflow.db"
    path.write_bytes(path.read_bytes()[:5000])
    [result] = export(path.parent, dry_run=True)
    assert (result.action, "malformed" in result.error) == ("failed", True)


def test_our_marks_go_to_the_bridge_and_not_into_the_tags(sqlite):
    id = write(sqlite, "p", a_run(tags={"trainlog.time": "derived"}, group="g"), mark="m" * 6000)
    source, items, reading = listed(sqlite)
    [run] = source.read(items[f"mlflow:{id}"], reading)
    assert (items[run.id].mark, run.tags, run.group) == ("m" * 6000, {"trainlog.time": "derived"}, "g")


def test_a_migration_keeps_parents_and_does_not_loop(folder, tmp_path):
    log_with_mlflow(folder, "p")
    store, dest = tmp_path / "store", tmp_path / "store" / "new.db"
    shutil.copy(empty_sqlite_store(tmp_path / "empty.db").removeprefix("sqlite:///"), dest)
    before = files_in(store / "mlruns")

    ids = {result.name: result.id for result in export(store, to="mlflow", dest=dest, verify=True)}

    assert client_at(f"sqlite:///{dest}").get_run(ids["1e-3"]).data.tags["mlflow.parentRunId"] == ids["sweep"]
    assert {result.action for result in export(store, to="mlflow", dest=dest, verify=True)} == {"unchanged"}
    assert files_in(store / "mlruns") == before
    assert {result.action for result in export(store / "mlruns", to="mlflow", dest=folder)} == {"unchanged"}


def test_public_stores_stay_unchanged(corpus, tmp_path):
    for kind in ("mlflow_db", "mlflow_filestore"):
        before = files_in(copy := shutil.copytree(corpus / kind, tmp_path / kind))
        assert sum(run.points for run in read(copy)) > 500
        assert files_in(copy) == before


@pytest.mark.parametrize(
    ("content", "rows", "damaged"),
    [
        (b"\xef\xbb\xbf5 0.5 1\r\n\r\n6 nan 2 data 1a2b\r\n", [(1, "0.5", 5), (2, "nan", 6)], 0),
        (b"5 0.5\n6.0 -inf\n", [(0, "0.5", 5), (0, "-inf", 6)], 0),
        (b"5 0.5 10\n6 0.4 11", [(10, "0.5", 5), (11, "0.4", 6)], 0),
        (b"5 0.5 10\n6 0.4 1", [(10, "0.5", 5)], 1),
        (b"5 0.5 10\n6 0.", [(10, "0.5", 5)], 1),
        (b"5 0.\n\0\0\xff\n6 1 99999999999999999999\n7 0.3 12\n", [(12, "0.3", 7)], 3),
    ],
)
def test_metric_lines(content, rows, damaged):
    points, count = parse_metric(content)
    assert ([(step, repr(value), time) for step, value, time in points.rows()], count) == (rows, damaged)


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(), st.integers(0, 2**45)), min_size=1))
def test_long_metric_files_read_as_short_ones(rows):
    content = "".join(f"{time} {value} {step}\n" for step, value, time in rows).encode()
    for repeats in (1, 200):
        assert repr(list(parse_metric(content * repeats)[0].rows())) == repr(rows * repeats)


@given(st.text("0123456789.e-+[], ", max_size=8) | st.text() | st.floats().map(str))
def test_a_typed_param_gives_its_text_back(text):
    assert str(typed(text)) == text


def test_which_params_are_typed():
    values = [1, -2.5, 1e-05, 2**63 - 1, True, None, [1, 0.5], []]
    assert repr([typed(str(value)) for value in values]) == repr(values)
    texts = ["007", "1e5", "0.10", "nan", "true", "", "[1,2]", str(2**64)]
    assert list(map(typed, texts)) == texts


@pytest.mark.parametrize("kind", ["sqlite", "folder"])
def test_a_store_in_remote_storage_is_read(request, kind, tmp_path):
    import fsspec

    (tmp_path / "store").mkdir(exist_ok=True)
    log_with_mlflow(
        request.getfixturevalue(kind), "p", str(tmp_path / "store" / "mlruns" / "1") if kind == "sqlite" else None
    )
    fsspec.filesystem("memory").put(str(tmp_path / "store"), f"/{tmp_path.name}", recursive=True)
    shutil.rmtree(tmp_path / "store")
    run = {run.name: run for run in read(f"memory://{tmp_path.name}")}["1e-3"]
    assert (run.points, len(run.media), [content_of(file) for file in run.artifacts]) == (3, 1, [b"hello"])


def test_the_files_of_a_database_inside_a_file_store_are_no_logs(sqlite, folder):
    client_at(folder).create_run("0", run_name="older")
    client = client_at(sqlite)
    run = client.create_run(client.create_experiment("p", f"{folder}/1"), run_name="newer").info.run_id
    client.log_text(run, "step,loss\n1,0.5\n2,0.25\n", "history.csv")
    assert sorted(each.name for each in read("store")) == ["newer", "older"]


def test_runs_that_are_read_while_the_destination_is_made_arrive_as_the_others(folder, monkeypatch):
    for number in range(4):
        write(folder, f"p{number % 2}", a_run(name=f"run{number}"), mark="")
    for tag in Path("store").glob("*/*/*/tags/trainlog.*"):
        tag.unlink()
    source, reads, all_read = Path("store/mlruns"), [], threading.Event()
    contents, prepare = FolderStore.contents, TensorBoardSink.prepare

    def counted(store, run):
        reads.append(run.name)
        if len(reads) == 4:
            all_read.set()
        if run.name == "run1":
            raise OSError("unreadable")
        return contents(store, run)

    def outcome(dest):
        results = export(source, "tensorboard", dest, verify=True)
        return [(each.name, each.action, each.id, each.points, each.verified) for each in results]

    monkeypatch.setattr(FolderStore, "contents", counted)
    with monkeypatch.context() as patch:
        patch.setattr(TensorBoardSink, "prepare", lambda sink: all_read.wait(10) and prepare(sink))
        ahead = outcome("new")
    assert sorted(reads) == ["run0", "run1", "run1", "run2", "run3"]
    Path("there").mkdir()
    assert ahead == outcome("there") and sorted(each[1] for each in ahead) == ["created"] * 3 + ["failed"]
