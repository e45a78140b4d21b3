import io
import json
import math
import threading
import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.mlflow.runs import (
    KEY,
    START,
    a_file,
    a_picture,
    a_run,
    client_at,
    content_of,
    history,
    points_of,
    series,
    sink_at,
    stored_and_read,
    write,
)
from trainlog_export import export
from trainlog_export.errors import DestinationError
from trainlog_export.model import COMMIT_TAG, PROGRAM_TAG, Artifact, ArtifactVersion, Histogram, Image, Media
from trainlog_export.sink import Write
from trainlog_export.source import Item


def test_mlflow_shows_all_of_a_run(uri, project):
    metrics = {"train/loss": series(range(1100)), "损失 é": series([3, 1, 1, -1], [0.1, math.nan, 1e-310, 2**63])}
    params = {f"p{number}": f"'{number}'\r\n%s?" for number in range(120)}
    run = a_run(metrics, params=params, tags={"label": ""}, notes="# é", owner="ada", group="g", status="killed")
    parent = write(uri, "parents", a_run())
    counted = []

    id = write(uri, project, run, parent=parent, progress=counted.append)

    shown = client_at(uri).get_run(id)
    assert client_at(uri).get_experiment(shown.info.experiment_id).name == project
    assert (shown.info.run_name, shown.info.status, shown.info.user_id) == ("tiny", "KILLED", "ada")
    assert (shown.info.start_time, shown.info.end_time) == (START * 1000, START * 1000 + 90_000)
    assert shown.data.params == params
    assert shown.data.metrics == {"train/loss": 1099 / 7, "损失 é": 0.1}
    assert shown.data.tags.items() >= {"label": "", "mlflow.note.content": "# é", "mlflow.parentRunId": parent}.items()
    stored, back = stored_and_read(uri, project)
    for key, sent in metrics.items():
        assert history(uri, id, key) == points_of(back.metrics[key]) == points_of(sent)
    assert (stored.id, stored.name, stored.mark, stored.complete, stored.deleted) == (id, "tiny", "mark", True, False)
    for field in ("params", "tags", "notes", "owner", "group", "status", "start", "end"):
        assert getattr(back, field) == getattr(run, field)
    assert sum(counted) == run.points


def test_infinities_come_back_and_equal_points_are_stored_once(uri, project):
    write(uri, project, a_run({"x": series([0, 1, 1, 2, 2], [math.inf, -math.inf, -math.inf, math.nan, math.nan])}))
    assert points_of(stored_and_read(uri, project)[1].metrics["x"]) == points_of(
        series([0, 1, 2], [math.inf, -math.inf, math.nan])
    )


def test_extending_replaces_the_mark_and_lays_changed_params_over_the_old(uri, project):
    id = write(uri, project, a_run(params={"epochs": "1", "lr": "0.1"}, status="running"), mark="x" * 23_000)
    assert client_at(uri).get_run(id).info.status == "RUNNING"
    assert stored_and_read(uri, project)[0].mark == "x" * 23_000

    for last, epochs, mark in ((6, "2", "ab " * 4000), (7, "1", "short")):
        whole = a_run(
            {"loss": series(range(last))}, params={"epochs": epochs, "lr": "0.1", "new": ""}, end=START + last
        )
        assert write(uri, project, whole, replace(whole, metrics={"loss": series([last - 1])}), mark) == id

        stored, back = stored_and_read(uri, project)
        assert (stored.mark, back.params, back.tags, back.end) == (mark, whole.params, {}, whole.end)
        assert history(uri, id, "loss") == points_of(whole.metrics["loss"])
    assert client_at(uri).get_run(id).data.metrics == {"loss": 6 / 7}


def test_a_long_metric_in_a_folder_grows_without_being_copied_again(tmp_path, folder):
    def run(first, last):
        return a_run({"a/loss": series(range(first, last))})

    id, inodes = write(folder, "p", run(0, 5000)), []
    (file,) = tmp_path.rglob("a/loss")
    with sink_at(folder) as sink:
        for last in range(5001, 5007):
            sink.write(Write("p", KEY, "mark", run(0, last), run(last - 1, last), sink.find("p", KEY)[0]))
            inodes.append(file.stat().st_ino)
            assert list(client_at(folder).get_run(id).data.metrics) == ["a/loss"]
    assert inodes == inodes[:2] * 3 and not list(tmp_path.rglob("*.part"))
    assert history(folder, id, "a/loss") == points_of(series(range(5006)))


def test_media_and_artifacts_come_back(uri, project):
    png, jpeg = a_picture(), a_picture("JPEG")
    media = [
        Media("val/sample", 30, START + 2, Image(partial(io.BytesIO, png))),
        Media("val/sample", 30, START + 1, Image(partial(io.BytesIO, jpeg), "jpeg", "a cat")),
        Media("../50% + 猫#" * 30, 31, START, "some **text**\r\n"),
        Media("weights", 32, START, Histogram(np.array([0.0, 0.5, math.inf]), np.array([2.0, 3.0]))),
    ]
    files = {"a b/c+d é.txt": b"x" * 3_000_000, "empty": b"", "images/plot.png": png}
    id = write(uri, project, a_run(media=media, artifacts=[a_file(*file) for file in files.items()]))

    back = stored_and_read(uri, project)[1]
    assert {file.path: content_of(file) for file in back.artifacts} == files
    assert [(item.key, item.step, item.time) for item in back.media] == [(m.key, m.step, m.time) for m in media]
    first, second, text, histogram = (item.content for item in back.media)
    assert (content_of(first), first.format, content_of(second), second.format) == (png, "png", jpeg, "jpeg")
    assert (second.caption, text) == ("a cat", "some **text**\r\n")
    assert (histogram.edges.tolist(), histogram.counts.tolist()) == ([0, 0.5, math.inf], [2, 3])

    client = client_at(uri)
    assert client.get_run(id).data.tags["mlflow.loggedImages"] == "True"
    images = [file.path for file in client.list_artifacts(id, "images")]
    assert sum(path.startswith("images/val~sample+step+30+timestamp+1700000002000+") for path in images) == 2
    assert Path(client.download_artifacts(id, "a b/c+d é.txt", ".")).stat().st_size == 3_000_000


def test_hundreds_of_images_each_keep_their_own_content_and_order(sqlite, project):
    pictures = [b"picture %d" % number for number in range(600)]
    media = [Media("sample", n // 2, START, Image(partial(io.BytesIO, each))) for n, each in enumerate(pictures)]

    write(sqlite, project, a_run(media=media))

    back = stored_and_read(sqlite, project)[1]
    assert [content_of(item.content) for item in back.media] == pictures
    assert back.artifacts == []


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, "KILLED"), (DestinationError, "FAILED")])
def test_an_interrupted_run_is_neither_finished_nor_left_running(uri, project, error, status):
    def interrupt():
        raise error

    with pytest.raises(error):
        write(uri, project, a_run(artifacts=[Artifact("file", 1, interrupt)]))

    stored, back = stored_and_read(uri, project)
    assert (client_at(uri).get_run(stored.id).info.status, stored.complete) == (status, False)
    assert (len(back.metrics["loss"]), back.artifacts) == (5, [])
    write(uri, project, a_run(), a_run({}))
    assert (client_at(uri).get_run(stored.id).info.status, stored_and_read(uri, project)[0].complete) == (
        "FINISHED",
        True,
    )


def test_runs_under_one_key_are_found_oldest_first_with_the_removed(uri, project):
    with sink_at(uri) as sink:
        assert sink.find(project, KEY) == []
        ids = [sink.write(Write(project, KEY, "m", *[a_run(start=START - age)] * 2)) for age in range(3)]
        sink.remove(project, sink.find(project, KEY)[1])
        remembered = sink.find(project, KEY)
        sink.refresh()
        assert sink.find(project, KEY) == remembered
        assert sink.find(project, "f" * 16) == []
    assert [(stored.id, stored.deleted) for stored in remembered] == list(zip(ids, [False, True, False], strict=True))
    assert client_at(uri).get_run(ids[1]).info.lifecycle_stage == "deleted"


def test_a_live_run_is_held_only_by_its_own_experiment(uri, project):
    with sink_at(uri) as sink:
        client = client_at(uri)
        id = client.create_run(client.create_experiment(project)).info.run_id
        assert sink.holds(project, Item("", id=f"mlflow:{id}")) == id
        assert sink.holds("Default", Item("", id=f"mlflow:{id}")) is None
        assert sink.holds(project, Item("", id=f"wandb:{id}")) is None


def test_a_deleted_experiment_is_named_with_the_way_out(uri, project):
    id = write(uri, project, a_run())
    client_at(uri).delete_experiment(client_at(uri).get_run(id).info.experiment_id)
    with pytest.raises(DestinationError, match=r"is deleted.*--project.*experiments restore"):
        write(uri, project, a_run())


def test_writers_that_start_together_share_one_experiment(uri, project):
    together = threading.Barrier(3)

    def work(number):
        with sink_at(uri) as sink:
            sink.find(project, KEY)
            together.wait(60)
            sink.write(Write(project, f"{number:016}", "m", a_run(), a_run()))
            sink.flush()

    with sink_at(uri):
        threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]

    [experiment] = [each for each in client_at(uri).search_experiments() if each.name == project]
    assert [run.info.status for run in client_at(uri).search_runs([experiment.experiment_id])] == ["FINISHED"] * 3


def test_any_project_name_is_taken_or_changed(uri, project, tmp_path):
    (tmp_path / "metrics.csv").write_text("step,loss\n1,0.5\n2,0.4\n")
    for action in ("created", "unchanged"):
        [result] = export("metrics.csv", to="mlflow", dest=uri, project=f'{project} it\'s "a/b"\\', verify=True)
        assert (result.action, result.error) == (action, None)


def test_runs_are_found_after_their_experiment_was_renamed(uri, project):
    id, client = write(uri, project, a_run()), client_at(uri)
    experiment = client.get_run(id).info.experiment_id
    client.rename_experiment(experiment, f"{project} 2023")

    assert write(uri, project, a_run({"loss": series(range(6))}), a_run({"loss": series([5])})) == id
    assert client.get_experiment_by_name(project) is None
    client.create_experiment(project)
    for name in (project, f"{project} 2023"):
        stored, back = stored_and_read(uri, name)
        assert (stored.id, back.points) == (id, 6)
    assert client.get_run(write(uri, project, a_run(), replaces=stored)).info.experiment_id == experiment

    client.delete_experiment(experiment)
    with sink_at(uri) as sink:
        assert (sink.keys(project), sink.keys(f"{project} other")) == ([KEY], [])
        assert [stored.deleted for stored in sink.find(project, KEY)] == [True, True]


def test_details_change_in_place(uri, project):
    first = a_run(owner="ada", notes="n", group="g", tags={"old": "1", "kept": "1"}, source="~/a/log.txt")
    id, parent, client = write(uri, project, first), write(uri, "parents", a_run()), client_at(uri)
    assert client.get_run(id).data.tags["mlflow.source.name"] == "~/a/log.txt"
    second = a_run(name="best", owner="bo", notes="m", group="h", tags={"kept": "2"}, source="~/b", status="running")
    third = a_run(name="last", tags={"mlflow.source.name": "train.py"}, source="~/b", status="failed")

    for run in (second, third):
        assert write(uri, project, run, a_run({}), parent=parent) == id

        stored, back = stored_and_read(uri, project)
        for field in ("name", "owner", "notes", "group", "tags", "source", "status", "points"):
            assert getattr(back, field) == getattr(run, field)
        shown = client.get_run(id)
        assert (stored.complete, shown.info.run_name, shown.info.status) == (True, run.name, run.status.upper())
        assert shown.data.tags["mlflow.parentRunId"] == parent
        assert shown.data.tags["mlflow.source.name"] == run.tags.get("mlflow.source.name", "~/b")


def test_removing_a_run_twice_is_harmless(uri, project):
    write(uri, project, a_run())
    with sink_at(uri) as first, sink_at(uri) as second:
        for sink, [stored] in [(sink, sink.find(project, KEY)) for sink in (first, second)]:
            sink.remove(project, stored)
            assert [stored.deleted for stored in sink.find(project, KEY)] == [True]


def test_an_experiment_that_another_machine_makes_at_the_last_moment_is_used(uri, project, monkeypatch):
    with sink_at(uri) as sink, sink_at(uri) as other:
        create = sink._store.create_experiment

        def lose_the_race(*arguments):
            other._store.create_experiment(*arguments)
            other._store.save()
            create(*arguments)

        monkeypatch.setattr(sink._store, "create_experiment", lose_the_race)
        id = sink.write(Write(project, KEY, "m", a_run(), a_run()))
        assert sink.flush() == {}
    [experiment] = [each for each in client_at(uri).search_experiments() if each.name == project]
    assert client_at(uri).get_run(id).info.experiment_id == experiment.experiment_id


def test_tables_load_and_every_kind_of_file_comes_back(uri, project):
    def table(step):
        rows = [[step, math.nan, {"type": "image", "path": "../cat.png"}]] * 3
        file = a_file("t.json", json.dumps({"columns": ["step", "score", "photo"], "data": rows}).encode())
        return replace(file, kind="table", parts=(a_file("../cat.png", a_picture()),), details={"chart": {"x": "a"}})

    kinds = ("chart", "audio", "video", "html", "mask", "boxes", "file")
    media = [Media("val/best", step, START, table(step)) for step in (1, 2)]
    media += [Media(kind, 3, START, replace(a_file(f"a.{kind}", b"x"), kind=kind)) for kind in kinds]
    versions = [ArtifactVersion("weights", "v0", "model", "w", aliases=("best",), metadata={"a": 1})]
    tags = {COMMIT_TAG: "abc", PROGRAM_TAG: "train.py"}
    console = replace(a_file("output.log", b"hello"), kind="console")
    run = a_run(media=media, artifacts=[console], artifact_versions=versions, tags=tags, source="~/wandb")

    id = write(uri, project, run)

    def described(item):
        file = item.content
        parts = [(part.path, content_of(part)) for part in file.parts]
        return item.step, item.key, file.kind, Path(file.path).suffix, content_of(file), file.details, parts

    back = stored_and_read(uri, project)[1]
    assert sorted(map(described, back.media)) == sorted(map(described, media))
    assert [(file.path, file.kind) for file in back.artifacts] == [("output.log", "console")]
    assert (back.artifact_versions, back.tags, back.source) == (versions, tags, "~/wandb")
    client = client_at(uri)
    shown = client.get_run(id)
    assert (shown.data.tags["mlflow.source.git.commit"], shown.data.tags["mlflow.source.name"]) == ("abc", "train.py")
    loaded = client.load_table(shown.info.experiment_id, "tables/val~best+last.json")
    assert loaded["step"].tolist() == [2, 2, 2]
    assert Path(client.download_artifacts(id, loaded["photo"][0]["filepath"], ".")).read_bytes() == a_picture()


def test_a_run_keeps_its_id_or_its_models_name_the_new_one(request, uri, project):
    old = uuid.uuid4().hex
    run = a_run(id=f"mlflow:{old}", artifacts=[a_file("model/MLmodel", f"run_id: {old}".encode())])

    first, second = write(uri, project, run), write(uri, f"{project} again", run)

    assert (first == old) == (request.node.callspec.params["uri"] in ("sqlite", "folder", "postgres"))
    assert Path(client_at(uri).download_artifacts(second, "model/MLmodel", ".")).read_text() == f"run_id: {second}"
    assert content_of(stored_and_read(uri, f"{project} again")[1].artifacts[0]) == f"run_id: {old}".encode()
    with sink_at(uri) as sink:
        assert sink.holds(project, Item("", id=run.id)) is None
