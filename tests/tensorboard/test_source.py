"""Folders as real writers leave them, through the whole reading pipeline."""

import json
import shutil
from contextlib import closing

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboardX import SummaryWriter

import trainlog_export
from tests.support.tensorboard import accumulated_scalars
from tests.tensorboard.helpers import START, event_file, points, scalar_event


def runs_in(path, **options):
    return {run.name: run for run in trainlog_export.read(path, **options)}


def names_in(path):
    return {name: sorted(run.metrics) for name, run in runs_in(path).items()}


def losses(folder, steps=(1, 2, 3), since=0, name="1.host"):
    events = [scalar_event(step, time=START + since + 10 * n, loss=step + since) for n, step in enumerate(steps)]
    return event_file(folder, events, name)


def writer(folder, **options):
    return closing(SummaryWriter(str(folder), **options))


def test_the_side_folders_of_a_writer_join_its_run(tmp_path):
    with writer(tmp_path / "bert") as log:
        for step in (1, 2):
            log.add_scalar("accuracy", step, step)
            log.add_scalar("loss/total/fit", 9, step)
            log.add_scalars("loss/total", {"fit": step, "held out": 2 * step}, step)
        log.add_hparams({"lr": 0.5, "batch": 32, "amp": True, "name": "x"}, {"hparam/best": 1, "accuracy": 3})
    with writer(tmp_path / "bert/gan_loss_critic") as as_pytorch_names_it:
        as_pytorch_names_it.add_scalar("gan/loss", 3, 3)
    losses(tmp_path / "bert/ablation")
    runs = runs_in(tmp_path)
    assert sorted(runs) == ["ablation", "bert"]
    assert points(runs["bert"]) == {
        "accuracy": [(1, 1), (2, 2)],
        "loss/total/fit": [(1, 9), (2, 9)],
        "fit/loss/total/fit": [(1, 1), (2, 2)],
        "loss/total/held out": [(1, 2), (2, 4)],
        "gan/loss/critic": [(3, 3)],
        "hparam/best": [(0, 1)],
        "hparams/accuracy": [(0, 3)],
    }
    assert repr(sorted(runs["bert"].params.items())) == "[('amp', True), ('batch', 32), ('lr', 0.5), ('name', 'x')]"


def test_the_trials_of_a_sweep_keep_their_own_params(tmp_path):
    with writer(tmp_path / "sweep") as log:
        for lr in (1, 2):
            log.add_hparams({"lr": lr}, {"best": lr * 10}, name=f"try{lr}")
    found = {name: (run.params, points(run)) for name, run in runs_in(tmp_path).items()}
    assert found == {"try1": ({"lr": 1}, {"best": [(0, 10)]}), "try2": ({"lr": 2}, {"best": [(0, 20)]})}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["cnn/train", "cnn/validation"], {"cnn": ["train/loss", "validation/loss"]}),
        (["cnn/train"], {"cnn": ["train/loss"]}),
        (["cnn", "cnn/eval"], {"cnn": ["eval/loss", "loss"]}),
        (["cnn/train", "cnn/val", "cnn/other"], {"cnn": ["train/loss", "val/loss"], "other": ["loss"]}),
        (["cnn/train", "cnn/train/loss_aux"], {"cnn": ["train/loss", "train/loss/aux"]}),
        (["cnn/train", "cnn/other"], {"cnn": ["loss"], "other": ["loss"]}),
        (["cnn/test"], {"cnn": ["loss"]}),
    ],
)
def test_phases_join_and_ordinary_runs_stay_apart(tmp_path, folders, expected):
    for number, folder in enumerate(folders):
        losses(tmp_path / folder, since=number)
    assert names_in(tmp_path) == expected


def test_other_logs_in_a_joined_folder_are_still_found(tmp_path):
    losses(tmp_path / "cnn/train")
    (tmp_path / "cnn/train/probe.txt").write_text("Step 1 | error:0.5 \nStep 2 | error:0.25 \n")
    assert names_in(tmp_path) == {"cnn": ["train/loss"], "probe": ["error"]}


def test_files_are_ordered_by_time_and_a_resume_keeps_all_points(tmp_path):
    losses(tmp_path / "cnn", [1, 2, 3], name="1.host.9")
    losses(tmp_path / "cnn", [2, 3, 4], since=100, name="1.host.10")
    (run,) = runs_in(tmp_path).values()
    assert points(run) == {"loss": [(1, 1), (2, 2), (3, 3), (2, 102), (3, 103), (4, 104)]}


def test_a_lagging_worker_is_no_restart_but_a_restart_of_all_workers_is(tmp_path):
    for since in (0, 15, 100, 115):
        losses(tmp_path / "cnn", since=since, name=f"{since}.host")
    first, second = runs_in(tmp_path).values()
    assert points(first) == {"loss": [(1, 1), (1, 16), (2, 2), (2, 17), (3, 3), (3, 18)]}
    assert second.metrics["loss"].time.tolist() == [START + time for time in (100, 115, 110, 125, 120, 135)]


def test_each_training_in_a_folder_gets_its_own_settings(tmp_path):
    for number, steps in enumerate([[], [1, 2], [1, 2], []]):
        with writer(tmp_path / "gpt", filename_suffix=f".{number}") as log:
            log.add_text("args", json.dumps({"seed": number, "both": "args"}))
            log.add_text("model_config", json.dumps({f"key{number}": 1, "both": "model"}))
            for step in steps:
                log.add_scalar("train/loss", number, step)
    assert [(run.params, run.media) for run in runs_in(tmp_path).values()] == [
        ({"seed": 1, "key1": 1, "both": "args"}, []),
        ({"seed": 2, "key2": 1, "both": "args"}, []),
    ]


def test_lightning_gives_nested_params_and_no_placeholder(tmp_path):
    folder = tmp_path / "cnn/version_0"
    event_file(folder, [scalar_event(0, hp_metric=-1), scalar_event(5, loss=1, hp_metric=0.5)])
    (folder / "hparams.yaml").write_text("optimizer:\n  lr: 1e-05\n")
    (run,) = runs_in(tmp_path).values()
    assert (run.params, points(run)) == ({"optimizer": {"lr": 1e-5}}, {"loss": [(5, 1)], "hp_metric": [(5, 0.5)]})
    (folder / "hparams.yaml").write_text("a: [")
    (run,) = runs_in(tmp_path).values()
    assert (run.points, run.params) == (2, {})
    assert "hparams.yaml is left out" in run.warnings[0]


def test_impossible_times_are_not_taken_for_dates(tmp_path):
    times = [START, np.nan, 0, 1e300, START + 4]
    event_file(tmp_path / "cnn", [scalar_event(step, time=time, loss=1) for step, time in enumerate(times)])
    assert runs_in(tmp_path)["cnn"].metrics["loss"].time.tolist() == [START + step for step in range(5)]


def test_a_run_starts_when_its_file_was_opened_unless_its_points_are_older(tmp_path):
    for name, opened in (("live", START - 60), ("backfilled", START + 10**6)):
        event_file(tmp_path / name, [Event(wall_time=opened, file_version="brain.Event:2"), scalar_event(0, loss=1)])
    spans = {name: (run.start, run.end) for name, run in runs_in(tmp_path).items()}
    assert spans == {"live": (START - 60, START), "backfilled": (START, START)}


def test_a_named_file_is_known_by_its_content(tmp_path):
    path = losses(tmp_path).rename(tmp_path / "renamed.dat")
    assert names_in(path) == {"renamed": ["loss"]}


def test_a_training_that_went_on_in_an_exported_folder_loses_nothing(tmp_path):
    trainlog_export.export([losses(tmp_path / "cnn")], to="tensorboard", dest=str(tmp_path / "runs"))
    losses(tmp_path / "runs/cnn", [4, 5])
    steps = [step for run in trainlog_export.read(tmp_path / "runs") for step, _ in points(run)["loss"]]
    assert sorted(steps) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("case", ["hf-trainer", "lightning-hparams", "tf1", "torch-images-pr-curves"])
def test_public_files_read_as_tensorboard_reads_them(corpus, tmp_path, case):
    folder = shutil.copytree(corpus / "tensorboard" / case, tmp_path / case)
    (expected,) = accumulated_scalars(folder).values()
    expected.pop("hp_metric", None)
    (run,) = trainlog_export.read(folder)
    found = {
        name.removeprefix("validation/"): set(zip(s.step.tolist(), s.value.tolist(), s.time.tolist(), strict=True))
        for name, s in run.metrics.items()
    }
    assert found == {tag: set(each) for tag, each in expected.items()}


def test_a_search_finds_event_files_under_any_name_but_no_data_sets(tmp_path):
    event_file(tmp_path / "tree/a", [scalar_event(1, loss=2), scalar_event(2, loss=1)]).rename("tree/a/run1.events")
    event_file(tmp_path / "tree/b", [b"\n\x00"]).rename("tree/b/train-00001")
    assert [(run.name, points(run)) for run in trainlog_export.read("tree")] == [("a", {"loss": [(1, 2), (2, 1)]})]
