import json
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.logs import curve, jsonl, write
from trainlog_export import DestinationError, Result, UsageError, export
from trainlog_export.options import Options
from trainlog_export.report.content import content_of
from trainlog_export.results import Curve, Report
from trainlog_export.sync.curves import thinned


def reported(path="report.json"):
    return json.loads(Path(path).read_text())


@given(st.lists(st.floats(), min_size=1, max_size=200), st.integers(5, 40))
def test_a_thinned_curve_keeps_its_ends_its_extremes_and_a_value_that_is_not_finite(values, most):
    values = np.array(values)
    thin = thinned(Curve("loss", len(values), np.arange(len(values)), values), most)
    assert len(thin.steps) <= most and (thin.steps[0], thin.steps[-1]) == (0, len(values) - 1)
    assert (np.diff(thin.steps) > 0).all() and np.array_equal(values[thin.steps], thin.values, equal_nan=True)
    finite = np.sort(values[np.isfinite(values)])
    assert {*finite[:1], *finite[-1:]} <= set(thin.values)
    assert np.isfinite(thin.values).all() == np.isfinite(values).all()


def test_spikes_survive_and_curves_are_worked_out_only_for_a_report():
    records = curve(range(5000), lr=0.1, val_accuracy=0.5)
    records[1234]["loss"], records[3000]["loss"], records[4001]["loss"] = 9.0, float("nan"), 4.0
    write("bert.jsonl", jsonl(records))
    (plain,), (drawn,) = export("bert.jsonl", dry_run=True), export("bert.jsonl", dry_run=True, report="report.json")
    assert not plain.background.curves and plain.as_dict() == drawn.as_dict()
    loss, *others = reported()["runs"][0]["curves"]
    points = dict(zip(loss["steps"], loss["values"], strict=True))
    assert (points[1234], points[3000], points[4001], loss["points"]) == (9.0, None, 4.0, 5000) and len(points) <= 300
    assert [each["metric"] for each in others] == ["val_accuracy", "lr"]


def test_problems_come_first_and_all_that_did_not_arrive_is_named():
    write("logs/a/log.jsonl", jsonl(curve(range(9), timestamp=1_700_000_000)))
    write("logs/b/log.jsonl", jsonl(each | {"note": f"no {each['step']}"} for each in curve(range(9), 2)))
    write("logs/c/trainer_state.json", '{"global_step": 1, "log_history": [{"step": 1, "loss": oops}]}')
    write("logs/notes.txt", "Remember to buy milk.\n")
    export("logs", "tensorboard", verify=True, jobs=2, report=Path("report.json"))
    report = reported()
    c, b, a = report["runs"]
    assert [[each["topic"] for each in run["concerns"]] for run in (c, b, a)] == [["Failed"], ["Date is uncertain"], []]
    assert (
        a["verified"] and a["curves"][0]["steps"] == list(range(9)) and a["link"] == Path("runs/a").resolve().as_uri()
    )
    assert [(each["of"], "note" in each["what"]) for each in report["left_behind"]] == [("b", True)]
    assert [Path(each["source"]).name for each in report["passed_over"]] == ["notes.txt"]


def test_what_belongs_to_no_run_is_shown_once_and_without_secrets():
    address = "postgresql://me:hunter2secret@db/mlflow"
    failed = Result("bert:2", address, "failed", error="refused", kind="model version")
    left = Result("t1", address, "left behind", reason="no place for it", kind="trace")
    assets = [Result("bert", address, "created", kind="registered model"), failed, left]
    content = content_of(Report([failed], assets=assets), Options(), [address], "finished", lambda run: None)
    assert [each["name"] for each in content["others"]] == ["bert:2", "bert"] and not content["runs"]
    assert [each["what"] for each in content["left_behind"]] == ["trace t1 (no place for it)"]
    assert "hunter2" not in json.dumps(content)


def test_undoing_is_reported_without_advice_on_the_removed_runs():
    write("bert.jsonl", jsonl(curve(range(9))))
    export("bert.jsonl", "tensorboard")
    export("bert.jsonl", "tensorboard", undo=True, report="report.json")
    (run,) = reported()["runs"]
    assert (run["action"], run["concerns"], run["commands"], run["link"]) == ("removed", [], {}, None)


@pytest.mark.parametrize("path", ["report.pdf", "", "nowhere/report.html", "folder.html", "log.json", "s3://b/r.html"])
def test_a_bad_path_is_refused_before_any_work(path):
    log = write("log.json", jsonl(curve(range(3))))
    os.mkdir("folder.html")
    with pytest.raises(UsageError, match="--report"):
        export("log.json", "tensorboard", report=path)
    assert sorted(os.listdir()) == ["folder.html", "log.json"] and log.read_text() == jsonl(curve(range(3)))


@pytest.mark.parametrize("path", ["logs/results.json", "logs/report.html"])
def test_a_report_among_the_logs_is_written_again_and_changes_no_run(path):
    write("logs/bert.jsonl", jsonl(curve(range(30))))
    before, after = (export("logs", dry_run=True, report=path) for _ in range(2))
    assert before == after


def test_a_call_that_is_interrupted_or_fails_still_reports():
    def interrupt(result):
        raise KeyboardInterrupt

    for number in (1, 2):
        write(f"logs/{'ab'[number - 1]}.jsonl", jsonl(curve(range(9), number)))
    with pytest.raises(KeyboardInterrupt):
        export("logs", "tensorboard", jobs=1, on_result=interrupt, report="report.json")
    assert (reported()["state"], len(reported()["runs"])) == ("interrupted", 1)
    with pytest.raises(DestinationError):
        export("logs", "tensorboard", write("in-the-way", "x"), report="report.json")
    assert reported()["state"] == "failed" and "in-the-way" in reported()["runs"][0]["error"]


def test_a_report_that_cannot_be_written_in_the_end_hides_no_result():
    write("bert.jsonl", jsonl(curve(range(3))))
    os.mkdir("out")
    results = export("bert.jsonl", "tensorboard", report="out/r.html", on_result=lambda result: os.rmdir("out"))
    assert [result.action for result in results] == ["created", "failed"]


def test_the_report_keeps_up_while_following():
    write("logs/bert.jsonl", jsonl(curve(range(5))))
    write("logs/notes.txt", "Remember to buy milk.\n")
    stop = threading.Event()
    options = {"follow": True, "stop": stop, "report": "report.json"}
    following = threading.Thread(target=export, args=("logs", "tensorboard"), kwargs=options)
    following.start()
    try:
        for points in (5, 9):
            write("logs/bert.jsonl", jsonl(curve(range(points)))) if points > 5 else None
            deadline = time.monotonic() + 60
            while not (os.path.exists("report.json") and reported()["runs"][0]["points"] == points):
                assert time.monotonic() < deadline
                time.sleep(0.05)
            assert reported()["state"] == "following"
    finally:
        stop.set()
        following.join()
    assert (reported()["state"], len(reported()["passed_over"])) == ("finished", 1)


@pytest.mark.parametrize("kind", ["mlflow-server", "wandb-uploaded"])
def test_a_run_on_a_server_has_a_link_with_no_credential(kind, destination):
    import requests

    write("bert.jsonl", jsonl(curve(range(3))))
    server = str(destination["dest"])
    destination["dest"] = server.replace("://", "://me:hunter2secret@")
    (result,) = export("bert.jsonl", **destination, report="report.json")
    page = f"/{result.project}/runs/{result.id}"
    if kind == "mlflow-server":
        run = requests.get(f"{server}/api/2.0/mlflow/runs/get", {"run_id": result.id}).json()["run"]
        page = f"{server}/#/experiments/{run['info']['experiment_id']}/runs/{result.id}"
    assert reported()["runs"][0]["link"].endswith(page) and "hunter2" not in Path("report.json").read_text()
