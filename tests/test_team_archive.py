"""A team's folder tree, written by the real frameworks, gives the runs of its expected.md however it is exported."""

import random

import pytest

from trainlog_export import export, read

NAMES = [
    *("bert-base", "bert-crashed", "bert-long", "keras-cnn", "lr0.001_bs16", "lr0.01_bs16", "lr5e-05_bs16"),
    *("mlp/version_0", "ppo-cartpole/seed0", "ppo-cartpole/seed1", "resnet-small/version_0", "resnet-small/version_1"),
    "vit-tiny/version_0",
]


@pytest.fixture
def archive(corpus):
    return corpus.parent / "team-archive"


def summed_up(dest):
    return {
        run.name: (run.status, sorted(run.params), {key: sorted(s.step.tolist()) for key, s in run.metrics.items()})
        for run in read(dest)
    }


def test_one_call_gives_the_expected_runs(archive):
    results = export(archive, "mlflow", "mlruns", verify=True)
    assert sorted((each.name, each.verified) for each in results) == [(name, True) for name in NAMES]
    runs = {run.name: run for run in read("mlruns")}
    assert "test_accuracy" in runs["bert-base"].metrics
    assert (runs["bert-long"].status, sorted(runs["bert-long"].metrics["loss"].step)) == (
        "finished",
        [*range(10, 201, 10)],
    )
    assert [name for name, run in runs.items() if "stopped_at" in run.tags] == ["bert-crashed"]
    crashed = runs["bert-crashed"]
    assert (crashed.status, crashed.metrics["loss"].step.max()) == ("killed", 60) and "learning_rate" in crashed.params
    assert len(runs["keras-cnn"].metrics["loss"]) == 6
    files = {each.name: {path.rpartition("/")[2] for path in (each.source, *each.joined)} for each in results}
    assert {"slurm-4101.out", "slurm-4102.out", "trainer_state.json"} <= files["bert-long"]
    assert {"progress.csv", "monitor.csv", "slurm-6000.out"} <= files["ppo-cartpole/seed0"]


@pytest.mark.parametrize(("seed", "to"), [(0, "mlflow"), (1, "mlflow"), (2, "tensorboard"), (3, "wandb")])
def test_folder_by_folder_in_any_order_gives_the_same(archive, seed, to):
    pieces = [*archive.glob("*/*/*")]
    for split in ("nlp/team-b/sweep", "vision/team-d/both-loggers", "rl/team-e/ppo-cartpole"):
        pieces.remove(archive / split)
        pieces += [path for path in (archive / split).iterdir() if path.name != "slurm-5004.out"]
    random.Random(seed).shuffle(pieces := sorted(pieces))
    for piece in pieces[:: 1 if seed % 2 else -1]:
        assert all(each.verified for each in export(piece, to, "mlruns-piecemeal", verify=True))
    export(archive, to, "mlruns-whole")
    ours, theirs = summed_up("mlruns-piecemeal"), summed_up("mlruns-whole")
    if to == "mlflow":
        assert ours == theirs
    assert {name: (status, params) for name, (status, params, _) in ours.items()} == {
        name: each[:2] for name, each in theirs.items()
    }
    assert {(each.new_points, each.verified) for each in export(archive, to, "mlruns-piecemeal", verify=True)} == {
        (0, True)
    }
