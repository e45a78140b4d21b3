"""The source, on runs that the real SDK wrote: in their folders, and on a server after the real client's sync."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.proxy import faulty_proxy
from tests.support.wandb import wandb_command, wandb_server
from tests.support.wandb_backend import EVENTS, HISTORY
from tests.support.wandb_runs import START, comparable
from trainlog_adapters.wandb.local import decoding
from trainlog_adapters.wandb.source import WandbSource
from trainlog_export import export, read
from trainlog_export.errors import SourceError, UsageError
from trainlog_export.files import File, Folder
from trainlog_export.source import Reading


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    places = {f"WANDB_{name}_DIR": str(folder / ".home") for name in ("CACHE", "CONFIG", "DATA")}
    script = Path(__file__).with_name("sdk_runs.py")
    subprocess.run([sys.executable, "-P", script], cwd=folder, env=os.environ | places, check=True)
    return folder / "wandb"


def folder_of(runs, name):
    return next(runs.glob(f"*-{name}"))


def logged(run):
    return {key: list(zip(each.step.tolist(), map(str, each.value), strict=True)) for key, each in run.metrics.items()}


def read_one(address, **options):
    (run,) = read(address, **options)
    return run


def item_for(journal):
    (item,) = WandbSource().find(Folder(journal.parent, {journal.name: File.at(journal)}, set()), Reading())
    return item


def test_a_run_folder_gives_all_that_was_logged(runs):
    run = read_one(folder_of(runs, "all"))
    assert logged(run)["loss"] == [(100, "0.5"), (200, "nan"), (300, "-2.0")]
    assert logged(run)["val/acc"] == [(1, "0.9"), (2, "0.8")]
    assert (logged(run)["deep.er"], logged(run)["flag"]) == ([(100, "1.0")], [(100, "1.0")])
    assert run.metrics.keys() == {"loss", "val/acc", "deep.er", "flag", "round"}
    assert (run.name, run.id, run.project, run.status) == ("all", "wandb:all", "p", "failed")
    assert (run.step_key, run.time, run.notes, run.group) == ("train/global_step", "recorded", "notes", "group")
    assert run.params == {"lr": 1e-5, "late": {"n": 2**53 + 1}}
    assert run.tags.items() >= {"label": "", "k": "v", "job_type": "train"}.items()
    assert run.summary == {"best": 3, "val/acc": {"max": 0.9}}
    assert run.start <= run.metrics["loss"].time[0] <= run.metrics["loss"].time[-1] <= run.end

    content = comparable(run)
    media = [(key, step) for key, step, *_ in content["media"]]
    assert media == [("many", 200), ("many", 200), ("one", 200), ("said", 100), ("table", 200), ("weights", 300)]
    assert [each[3] for each in content["media"][3::2]] == ["hello", ([1, 2, 3], [1, 2])]
    assert content["media"][2][3][0].startswith(b"\x89PNG") and content["media"][2][3][1] == "black"
    files = {path.partition("_")[0]: data for path, (data, _) in content["artifacts"].items()}
    assert files.keys() == {"model.txt", "artifacts/model/model.txt", "requirements.txt"}
    assert files["model.txt"] == files["artifacts/model/model.txt"] == b"weights"
    assert run.skipped == {"list values": 1, "artifact files that W&B only refers to": 1}


def test_typed_history_reads_like_json(runs):
    assert logged(read_one(folder_of(runs, "typed"))) == logged(read_one(folder_of(runs, "all")))


def test_a_search_finds_each_run_once_and_changes_nothing(runs):
    def snapshot():
        return {path: path.read_bytes() for path in runs.rglob("*") if path.is_file()}

    before = snapshot()
    found = {run.name: run for run in read(runs)}
    assert len(export(runs, to="wandb")) == len(found) == 5
    assert logged(found["resumed"])["loss"] == [(step, f"{step}.0") for step in range(4)]
    assert (found["long"].step_from, logged(found["long"])["epoch"][0]) == ("epoch", (1, "1.0"))
    assert {each.action for each in export(runs, to="wandb", dest=runs)} == {"unchanged"}
    (runs / ".trainlog-export.lock").unlink()
    assert snapshot() == before


def test_a_run_that_comes_back_from_another_tracker_is_not_doubled(runs, server, tmp_path):
    home = shutil.copytree(folder_of(runs, "long"), tmp_path / "wandb/offline-run-20200101_000000-long")
    export(home, to="tensorboard", dest="events")
    assert [(each.action, each.id) for each in export("events", to="wandb")] == [("unchanged", "long")]
    add_run(server, [0], "long")
    assert [each.action for each in export("events", to="wandb", project="p", dest="empty")] == ["unchanged"]


def test_a_run_with_the_same_id_in_another_project_is_another_run(runs, server):
    server.add("q", "long")
    (result,) = export(folder_of(runs, "long"), to="wandb", project="q", dry_run=True)
    assert result.action == "planned"


def test_the_user_can_name_the_step(runs):
    assert logged(read_one(folder_of(runs, "long"), step_key="_step"))["loss"][0] == (0, "0.0")


@pytest.mark.parametrize("name", ["renamed.bin", "run.wandb.gz"])
def test_a_named_file_is_told_by_its_content(runs, tmp_path, name):
    content = (folder_of(runs, "long") / "run-long.wandb").read_bytes()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert len(read_one(name).metrics["loss"]) == 600


def test_a_killed_and_damaged_run_gives_its_whole_rows_and_says_so(runs, tmp_path):
    content = bytearray((folder_of(runs, "long") / "run-long.wandb").read_bytes()[:-20_000])
    content[40_000:41_000] = bytes(1000)
    (tmp_path / "run.wandb").write_bytes(content)
    run = read_one("run.wandb")
    loss = run.metrics["loss"]
    assert 450 < len(loss) < 600 and np.array_equal(loss.step, loss.value + 1)
    assert (run.status, len(run.warnings)) == ("killed", 1)
    assert run.skipped["damaged records"] in (1, 2)  # the cut may happen to fall between two records


def test_an_empty_file_is_named_as_the_cause(tmp_path):
    (tmp_path / "run.wandb").touch()
    (result,) = export("run.wandb", to="wandb")
    assert "is empty" in result.error


def test_a_link_out_of_the_project_is_not_followed(runs, tmp_path):
    copy = shutil.copytree(folder_of(runs, "long"), tmp_path / "project/wandb/run-20200101_000000-long", symlinks=True)
    (tmp_path / "private").write_text("not the run's")
    (copy / "files/notes.txt").symlink_to(tmp_path / "private")
    run = read_one("project")
    assert [each.path for each in run.artifacts] == ["requirements.txt"]
    assert run.left_behind == ["links to files outside the project's folder: notes.txt"]


def test_following_parses_only_new_bytes_and_survives_a_replaced_file(runs, tmp_path, monkeypatch):
    content, journal = (folder_of(runs, "long") / "run-long.wandb").read_bytes(), tmp_path / "run.wandb"
    reading, parsed, counts, original = Reading(memory={}), [], [], decoding.RecordBatch.__init__
    monkeypatch.setattr(
        decoding.RecordBatch, "__init__", lambda self, records: original(self, parsed.extend(records) or records)
    )
    for size in (50_001, 50_002, 120_000, len(content)):
        journal.write_bytes(content[:size])
        (run,) = WandbSource().read(item_for(journal), reading)
        counts.append(len(run.metrics["loss"]))
        assert (run.warnings, run.status) == ([], "finished" if size == len(content) else "running")
    assert counts[0] == counts[1] < counts[2] < counts[3] == 600
    assert sum(map(len, parsed)) < len(content)
    shutil.copy(folder_of(runs, "all") / "run-all.wandb", journal)
    (run,) = WandbSource().read(item_for(journal), reading)
    assert (run.name, len(run.metrics["loss"])) == ("all", 3)


@pytest.mark.parametrize(
    ("case", "key", "count", "first", "status", "system"),
    [
        ("client-0.10", "validation fitness", 144, (4, "31.6"), "finished", "system/network.sent"),
        ("offline-0.14", "lr", 16, (0, "2e-05"), "finished", "system/cpu"),
        ("truncated-0.19", "train_loss", 138, (0, "2.394652843475342"), "killed", "system/gpu.0.gpu"),
        ("client-0.20-hf", "train/loss", 103, (100, "0.6756"), "failed", "system/gpu.0.gpu"),
    ],
)
def test_folders_of_earlier_clients(corpus, case, key, count, first, status, system):
    run = read_one(corpus / "wandb_run" / case)
    assert (len(run.metrics[key]), logged(run)[key][0], run.status) == (count, first, status)
    assert {each.kind for each in run.artifacts} <= {"console", "environment"}
    assert logged(run)[system][0][0] == 0


def test_a_synced_run_reads_from_the_server_as_from_its_folder(runs, server, tmp_path):
    copy = shutil.copytree(folder_of(runs, "typed"), tmp_path / "offline-run")
    wandb_command("sync", copy)
    server.page_size = 2
    here, there = comparable(read_one(folder_of(runs, "typed"))), comparable(read_one("wandb://team/p/typed"))
    del here["provenance"], there["provenance"]
    assert there.pop("start") == pytest.approx(here.pop("start"), abs=30)
    assert there.pop("end") == pytest.approx(here.pop("end"), abs=30)
    assert there.pop("artifacts").keys() >= here.pop("artifacts").keys()
    assert there == here | {"owner": "user", "summary": here["summary"] | {"list": [1]}}


def add_run(server, steps, run_id="r", **fields):
    run = server.add("p", run_id, state="finished", **fields)
    run.lines[HISTORY] = [json.dumps({"_step": step, "_timestamp": START + n, "x": n}) for n, step in enumerate(steps)]
    return run


def test_the_server_stands_in_for_wandbs_own_api():
    script = "import wandb; print([row['x'] for row in wandb.Api().run('team/p/r').scan_history()])"
    with wandb_server() as server:
        add_run(server, [0, 1, 5])
        done = subprocess.run([sys.executable, "-P", "-c", script], env=os.environ | server.env, capture_output=True)
    assert done.stdout.strip() == b"[0, 1, 2]"


@pytest.mark.parametrize("steps", [range(9000), [0, 10**12], [*range(7000), *range(10**9, 10**9 + 7000)]])
def test_history_is_never_sampled_however_its_steps_are_spread(server, steps):
    add_run(server, steps)
    assert read_one("wandb://team/p").metrics["x"].step.tolist() == list(steps)
    assert server.operations["HistoryPage"] < 120


def test_pages_shrink_for_a_server_that_gives_less_or_fails(server, monkeypatch):
    def choose(method, path, body):
        page = json.loads(body)["variables"] if b"HistoryPage" in body else {"minStep": 0, "maxStep": 0}
        return "502" if page["maxStep"] - page["minStep"] > 300 else None

    add_run(server, range(700))
    server.most_samples = 80
    with faulty_proxy(server.url, choose) as proxy:
        monkeypatch.setenv("WANDB_BASE_URL", proxy.url)
        assert read_one("wandb://team/p/r").metrics["x"].step.tolist() == list(range(700))


def test_rows_that_a_server_counts_but_lacks_are_named(server):
    run = add_run(server, range(50))
    run.lines[HISTORY].insert(0, json.dumps({"_step": -1}))
    found = read_one("wandb://team/p/r")
    assert (found.points, found.skipped) == (50, {"missing history rows": 1})
    (result,) = export("wandb://team/p/r", to="wandb", offline=True)
    assert (result.ok, result.new_points, "did not give 1 of" in result.error) == (False, 50, True)


def test_what_belongs_to_no_run_is_named(server):
    add_run(server, [0]).files["never.txt"] = None
    server.reports.append("Findings")
    server.artifacts.add(("team", "p"), "dataset", "photos", "0", version=0)
    WandbSource().list("wandb://team/p", reading := Reading())
    assert reading.left_behind == ["reports: Findings", "artifacts that no run made: photos:v0"]
    assert read_one("wandb://team/p").left_behind == ["files that are empty or were never uploaded: never.txt"]


def test_offline_jobs_that_resume_one_id_follow_each_other(runs, tmp_path):
    for number, folder in enumerate(sorted(runs.glob("*-jobs*"))):
        shutil.copytree(folder, tmp_path / f"wandb/offline-run-20200101_00000{number}-jobs", symlinks=True)
    shutil.copytree(folder, tmp_path / "wandb/offline-run-20200101_000009-jobs", symlinks=True)
    assert logged(read_one("wandb"))["loss"] == [(step, f"{step}.0") for step in range(4)]


def test_sampled_system_metrics_and_artifacts_that_are_references_are_reported(server):
    run = add_run(server, [0])
    entries = {"w.bin": {"size": 3}, "data": {"ref": "s3://b/x"}}
    files = {"w.bin": b"123", "wandb_manifest.json": json.dumps({"contents": entries}).encode()}
    server.artifacts.add(("team", "p"), "model", "model", "0", run="r", version=0, files=files)
    run.lines[EVENTS] = [json.dumps({"_wandb": True, "_timestamp": START + n, "system.cpu": n}) for n in range(30)]
    server.most_samples = 10
    found = read_one("wandb://team/p")
    assert (found.sampled, len(found.warnings)) == ({"system/cpu"}, 1)
    assert comparable(found)["artifacts"] == {"artifacts/model-v0/w.bin": (b"123", "")}
    assert found.skipped == {"artifact files that W&B only refers to": 1}


def test_runs_are_chosen_before_their_history_is_read_and_busy_answers_are_retried(server, monkeypatch):
    for name in ("a", "b", "c"):
        add_run(server, [0, 1], name)
    answers = iter(["429", None, "503", "drop"])
    with faulty_proxy(server.url, lambda *request: next(answers, None)) as proxy:
        monkeypatch.setenv("WANDB_BASE_URL", proxy.url)
        assert read_one("wandb://team/p", runs=["b"]).name == "b"
    assert server.operations["HistoryPage"] == 1


def test_runs_that_a_listing_leaves_out_are_looked_for_or_missed_aloud(server):
    for name in "abc":
        add_run(server, [0, 1], name)
    server.listed = lambda runs: [runs[0], *runs[:-1]]
    assert len(WandbSource().list("wandb://team/p", Reading())) == 3
    server.listed = lambda runs: [run for run in runs if run.id != "b"]
    with pytest.raises(SourceError, match="only 2 of the 3 runs"):
        WandbSource().list("wandb://team/p", Reading())


def test_a_wrong_address_names_the_cause(server, monkeypatch):
    add_run(server, [0])
    with pytest.raises(UsageError, match="wandb://ENTITY/PROJECT"):
        WandbSource().list("wandb://team", Reading())
    for address, key, cause in [
        ("q", None, "no runs"),
        ("p/x", None, "no such run"),
        ("p", "f" * 40, "refused"),
        ("p", "", "needs a key"),
    ]:
        if key is not None:
            monkeypatch.setenv("WANDB_API_KEY", key)
        with pytest.raises(SourceError, match=cause):
            WandbSource().list(f"wandb://team/{address}", Reading())
