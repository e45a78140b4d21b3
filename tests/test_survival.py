"""The manual's table of what survives a migration, held against runs from each tracker's SDK in all nine directions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pytest
from tensorboardX import SummaryWriter
from tensorboardX.proto.summary_pb2 import Summary

from tests.support.trackers import TRACKERS
from trainlog_export import export, read
from trainlog_export.adapt.files import kind_of
from trainlog_export.model import COMMIT_TAG

ROOT = Path(__file__).parents[1]
TITLES = {"mlflow": "MLflow", "wandb": "W&B", "tensorboard": "TensorBoard"}
PIXELS = np.zeros((2, 2, 3), np.uint8)


def media(*kinds):
    return lambda run: sorted((each.key, each.step) for each in run.media if kind_of(each) in kinds)


def files(kind):
    def contents(run):
        for file in (each for each in run.artifacts if each.kind == kind):
            with file.open() as stream:
                yield file.path, stream.read()

    return lambda run: dict(contents(run))


class Times(list):
    """Equal to within the millisecond that MLflow keeps."""

    def __eq__(self, other):
        return list(self) == pytest.approx(list(other), abs=0.001, rel=0)


def points(run, prefix):
    series = {key: each for key, each in run.metrics.items() if key.startswith(prefix)}
    return {key: [each.step.tolist(), each.value.tolist(), Times(each.times.tolist())] for key, each in series.items()}


ROWS = {
    "Scalars with step and time": lambda run: points(run, "loss"),
    "Name, project": lambda run: run.name.rpartition("/")[2],
    "Start, end": lambda run: (run.start, run.end),
    "Status": lambda run: run.status,
    "Owner": lambda run: run.owner,
    "Params": lambda run: run.params,
    "Tags, notes": lambda run: run.notes and (run.notes, run.tags["paper"]),
    "Summary values": lambda run: run.summary.get("best") or ("best" in run.metrics and run.metrics["best"].value[0]),
    "Group": lambda run: run.group,
    "Parent run": lambda run: bool(run.parent),
    "System metrics": lambda run: points(run, "system/"),
    "Images": media("image"),
    "Histograms": media("histogram"),
    "Text at steps": media("text"),
    "Tables": media("table"),
    "Audio": media("audio"),
    "Video, HTML, masks, boxes": media("video", "html", "mask", "boxes"),
    "Console output": files("console"),
    "Commit, command": lambda run: run.tags.get(COMMIT_TAG) or run.tags.get("mlflow.source.git.commit"),
    "Files": files("file"),
    "Artifact versions and aliases": lambda run: [(each.name, each.aliases) for each in run.artifact_versions],
    "The source's run id": lambda run: run.id,
}
"""How to see each thing in a run."""
TESTED_ELSEWHERE = {
    # These need a server, or W&B's probes of the machine: tests/wandb.
    ("wandb", "Parent run"),
    ("wandb", "System metrics"),
    # The registry: tests/mlflow/test_assets.py.
    ("mlflow", "Artifact versions and aliases"),
    # Every run has a status, so there is nothing to miss.
    ("tensorboard", "Status"),
}


def table():
    section = (ROOT / "docs" / "reference.md").read_text().partition("## What survives")[2].partition("###")[0]
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if "|" in line)
    return {name: dict(zip(head[1:], cells, strict=True)) for name, *cells in rows}


def fill_mlflow(folder):
    client = mlflow.MlflowClient(uri := TRACKERS["mlflow"](folder))
    experiment = client.create_experiment("p", str(folder / "files"))
    parent = client.create_run(experiment, run_name="tries").info.run_id
    tags = {"mlflow.user": "ada", "mlflow.note.content": "A note", "mlflow.source.git.commit": "c0ffee"}
    id = client.create_run(
        experiment, tags=tags | {"paper": "yes", "mlflow.parentRunId": parent}, run_name="all"
    ).info.run_id
    for key in ("loss", "system/cpu"):
        client.log_metric(id, key, 0.5)
    client.log_param(id, "lr", 0.1)
    client.log_image(id, PIXELS, key="picture", step=1, synchronous=True)
    client.log_table(id, {"n": [1, 2]}, "table.json")
    for each, status in ((id, "FAILED"), (parent, "FINISHED")):
        client.set_terminated(each, status)
    return uri


def fill_wandb(folder):
    places = {f"WANDB_{name}_DIR": str(folder / ".home") for name in ("CACHE", "CONFIG", "DATA")}
    script = ROOT / "tests" / "wandb" / "sdk_everything.py"
    subprocess.run([sys.executable, "-P", script, "offline"], cwd=folder, env=os.environ | places, check=True)
    return folder / "wandb"


def fill_tensorboard(folder):
    with SummaryWriter(str(folder / "all")) as writer:
        writer.add_scalar("loss", 0.5, 3)
        writer.add_hparams({"lr": 0.5}, {})
        writer.add_image("picture", PIXELS, 3, dataformats="HWC")
        writer.add_histogram("weights", np.arange(9.0), 3, bins=3)
        writer.add_text("remark", "words", 3)
        writer.add_pr_curve("pr", np.array([0, 1]), np.array([0.2, 0.9]), 3, num_thresholds=3)
        clip = Summary.Value(tag="sound", audio=Summary.Audio(encoded_audio_string=b"RIFF"))
        writer.file_writer.add_summary(Summary(value=[clip]), 3)
    return folder


def the_run(address):
    return next(run for run in read(address) if run.name.endswith("all"))


@pytest.mark.parametrize("origin", TITLES)
def test_each_thing_arrives_or_is_named_as_the_manual_says(origin, tmp_path):
    rows, results = table(), {}
    assert rows.keys() == ROWS.keys()
    (folder := tmp_path / "source").mkdir()
    source = globals()[f"fill_{origin}"](folder)
    original = the_run(source)
    offered = {name: rows[name][f"From {TITLES[origin]}"] for name in rows if (origin, name) not in TESTED_ELSEWHERE}
    had = {name: value for name in offered if (value := ROWS[name](original))}
    assert had.keys() == {name for name, cell in offered.items() if cell not in ("No", "As files", "As a file")}
    for to in TITLES:
        dest = TRACKERS[to](tmp_path / to)
        for action in ("created", "unchanged"):
            told = export(source, to, dest, verify=True, jobs=1)
            assert {(each.action, each.error, each.verified) for each in told} == {(action, None, True)}
        results[to] = dest, next(each for each in told if each.name.endswith("all"))
    shutil.rmtree(folder)

    for to, (dest, result) in results.items():
        copy, named = the_run(dest), " ".join(result.left_behind)
        for name, value in had.items():
            cell, found = rows[name][f"To {TITLES[to]}"], ROWS[name](copy)
            if cell == "No" or cell.startswith("GIFs"):
                lost = [each if isinstance(each, str) else each[0] for each in value if each not in found]
                assert lost and all(each in named for each in lost), (to, name)
            elif name == "The source's run id":
                assert value.partition(":")[2] in copy.tags["trainlog.source_id"], to
            elif name == "Start, end":
                assert found == pytest.approx(value, rel=0, abs=1), to
            else:
                assert found == value, (to, name)
    dest, result = results["mlflow"]
    client = mlflow.MlflowClient(dest)
    path = {"mlflow": "table.json", "wandb": "tables/long+last.json", "tensorboard": "tables/pr+last.json"}[origin]
    loaded = client.load_table(client.get_run(result.id).info.experiment_id, path)
    assert len(loaded) == {"mlflow": 2, "wandb": 12, "tensorboard": 3}[origin]
