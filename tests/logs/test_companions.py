import argparse
import enum
import json
import os
import pickle
import time
from collections import OrderedDict
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.logs.reading import curves, read_folder, read_path, read_run, state
from trainlog_export.errors import NoMetricsError

STATE = state({"loss": 1, "step": 1}, max_steps=60)
TABLE = "epoch,loss\n1,0.5\n"


class Schedule(enum.Enum):
    COSINE = "cosine"


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def old_torch_file(value, protocol=2):
    return b"".join(pickle.dumps(part, protocol) for part in (0x1950A86A20F9469CFC6C, 1001, {}, value))


def test_the_real_trainers_folder():
    (run,) = read_path(Path(__file__).parents[1] / "live_trainer/tiny-gpt/trainer_state.json")
    expected = {"learning_rate": 0.01, "lr_scheduler_type": "linear", "model_type": "gpt2", "max_steps": -1}
    assert run.params.items() >= expected.items()
    assert run.params["trainer_state"] == {"max_steps": 60}
    assert run.params["accelerator_config"]["even_batches"] is True
    assert not [name for name in run.params if name.startswith("_") or name == "distributed_state"]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickle_is_read_and_none_of_it_runs(protocol):
    arguments = argparse.Namespace(
        schedule=Schedule.COSINE, sizes=(1, 2), more=OrderedDict(a={"b"}), out=Path("a/b"), hook=MakesAFolder()
    )
    Path("training_args.bin").write_bytes(old_torch_file(arguments, protocol))
    expected = {"schedule": "cosine", "sizes": [1, 2], "more": {"a": ["b"]}, "out": "a/b", "hook": "ran"}
    assert read_run(STATE).params == expected | {"max_steps": 60}
    assert not Path("ran").exists()


def endless():
    value = []
    value += [value, value]
    return old_torch_file({"a": value})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("training_args.bin", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("training_args.bin", b"PK\x03\x04 cut", "damaged"),
        ("training_args.bin", endless(), "nested over"),
        ("hparams.yaml", b"a: [1", "not valid YAML"),
        ("config.json", b'{"lr": ', "Expecting value"),
        ("config.json", b" " * 5 * 2**20, "over 4 MB"),
    ],
    ids=range(6),
)
def test_a_broken_companion_is_a_warning(name, content, cause):
    Path(name).write_bytes(content)
    run = read_run(STATE)
    assert run.params == {"max_steps": 60}
    assert name in run.warnings[0]
    assert cause in run.warnings[0]


def test_where_params_come_from():
    Path("adapter_config.json").write_text('{"r": 8}')
    Path("hyp.yaml").write_text("lr0: 1e-2")
    Path("torchtune_config.yaml").write_text("model: {rank: 4}\n7: seven")
    assert read_run(TABLE, "logs/log.csv").params == {
        "peft_config": {"default": {"r": 8}},
        "hyp": {"lr0": 0.01},
        "model": {"rank": 4},
        "7": "seven",
    }
    assert read_run(TABLE, "another-run/log.csv").params == {}


def test_another_programs_config_is_left_alone():
    Path("config.json").write_text('{"auths": {"registry": "c2VjcmV0"}, "motd": "seed your torrents"}')
    assert read_run(TABLE).params == {}


def test_the_output_folders_name_dates_the_run():
    Path("args.json").write_text(json.dumps({"seed": 1, "output_dir": "out/v0-20240301-120000"}))
    assert read_run(STATE, timezone=UTC).start == datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(("modified", "year"), [(datetime(2024, 1, 2), 2023), (datetime(2024, 6, 1), None)])
def test_a_start_with_no_year_counts_only_near_the_last_write(modified, year):
    Path("training_args.bin").write_bytes(old_torch_file({"logging_dir": "out/runs/Dec30_08-00-00_node"}))
    Path("state.json").write_text(STATE)
    os.utime("state.json", (modified.timestamp(),) * 2)
    assert read_path("state.json")[0].start == (year and datetime(year, 12, 30, 8).timestamp())


def test_a_checkpoint_gets_the_settings_in_its_runs_folder():
    Path("tune/checkpoint-1").mkdir(parents=True)
    Path("tune/checkpoint-1/trainer_state.json").write_text(STATE)
    Path("tune/args.json").write_text('{"seed": 7}')
    (run,) = read_path(Path("tune/checkpoint-1/trainer_state.json"))
    assert run.params["seed"] == 7


CONSOLE = "step 1 loss 0.5\nstep 2 loss 0.25\n"


@pytest.mark.parametrize(
    ("names", "content", "shared"),
    [
        (["slurm-41.out", "slurm-42.out"], CONSOLE, True),
        (["logs/run1.log", "logs/run2.log"], CONSOLE, True),
        (["cartpole.csv", "pong.csv"], TABLE, True),
        (["train.csv", "val.csv"], TABLE, False),
        (["rank0.log", "rank1.log"], CONSOLE, False),
        (["train.log", "slurm-41.out"], CONSOLE, False),
    ],
)
def test_a_config_that_jobs_share_is_nobodys(names, content, shared):
    Path("config.yaml").write_text("lr: 0.1")
    read_run(content, names[1])
    run = read_run(content, names[0])
    assert run.params == ({} if shared else {"lr": 0.1})
    assert run.left_behind == ["the settings in config.yaml, which several jobs share"] * shared


def test_a_frameworks_config_is_the_last_jobs():
    Path("torchtune_config.yaml").write_text("lr: 0.1")
    assert read_run(CONSOLE, "logs/log_10.txt").params == {"lr": 0.1}
    assert read_run(CONSOLE, "logs/log_9.txt").params == {}


@pytest.mark.parametrize(("later", "params"), [(-9e6, {"lr": 0.1}), (60, {"lr": 0.1}), (9e4, {})])
def test_a_config_changed_after_the_job_is_not_its_own(later, params):
    Path("config.yaml").write_text("lr: 0.1")
    os.utime("config.yaml", (time.time() + later,) * 2)
    assert read_run("timestamp,epoch,loss\n1600000000,1,0.5\n").params == params


def test_a_config_from_wandb_is_unwrapped():
    Path("config.yaml").write_text("wandb_version: 1\nlr: {desc: null, value: 0.1}\n_wandb: {value: {cli: 1}}")
    assert read_run(TABLE).params == {"lr": 0.1}


RESULTS = {"epoch": 2.0, "train_runtime": 9.5, "eval_loss": 0.25, "test_accuracy": 0.75}


def trained(steps, *closing):
    history = [{"step": n, "epoch": n / 10, "loss": 1 / n, "eval_loss": 0.5} for n in range(10, steps + 1, 10)]
    return state(*history, *closing, global_step=steps, max_steps=20, epoch=steps / 10)


def test_final_results_are_the_last_points_under_live_names():
    Path("all_results.json").write_text(json.dumps(RESULTS))
    run = read_run(trained(20, {"step": 20, "epoch": 2.0, "train_runtime": 9.5}), "trainer_state.json")
    assert curves(run)["test_accuracy"] == [(20, 0.75)]
    assert curves(run)["eval_loss"] == [(10, 0.5), (20, 0.5), (20, 0.25)]
    assert curves(run)["train_runtime"] == [(20, 9.5)]
    assert run.live["wandb"].names["test_accuracy"] == "test/accuracy"
    with pytest.raises(NoMetricsError, match="final results"):
        read_path("all_results.json")


def test_only_the_last_checkpoint_has_the_final_results():
    Path("all_results.json").write_text(json.dumps(RESULTS))
    assert "test_accuracy" not in read_run(trained(10), "checkpoint-10/trainer_state.json").metrics
    assert "test_accuracy" in read_run(trained(20), "checkpoint-20/trainer_state.json").metrics


def test_another_trainings_results_are_named_and_not_added():
    Path("all_results.json").write_text(json.dumps(RESULTS))
    run = read_run(trained(20, {"step": 20, "epoch": 2.0, "train_runtime": 7.0}), "trainer_state.json")
    assert "test_accuracy" not in run.metrics
    assert "all_results.json" in run.left_behind[0]


def test_home_made_results_go_with_the_only_log():
    Path("test_results.json").write_text('{"loss": 0.75, "confusion": [[1, 2], [3, 4]]}')
    assert curves(read_run(CONSOLE, "a.log")) == {"loss": [(1, 0.5), (2, 0.25)], "test_loss": [(2, 0.75)]}
    assert "test_loss" not in read_run(CONSOLE, "b.log").metrics


def test_a_history_named_like_results_is_a_run():
    assert len(read_run('{"loss": [3, 2, 1], "best": 1}', "train_results.json").metrics["loss"]) == 3


def test_the_summary_that_wandb_left_beside_an_output_is_no_run_of_its_own():
    Path("wandb-summary.json").write_text('{"loss": 0.25, "epoch": 2, "_step": 9, "_wandb": {"runtime": 5}}')
    Path("output.log").write_text("Epoch 1 loss: 0.5\nEpoch 2 loss: 0.25\n")
    (run,) = read_folder()
    assert (run.points, run.summary) == (4, {"loss": 0.25, "epoch": 2})


def test_results_under_a_general_name_give_their_scores_alone():
    Path("classes.txt").write_text("cat\ndog\n")
    Path("metrics.json").write_text(json.dumps({"seed": 1, "accuracy": 0.75}, indent=2))
    Path("test_metrics.json").write_text(json.dumps({"f1": 0.5}))
    for name in ("train_loss.txt", "val_loss.txt"):
        Path(name).write_text("2.5\n1.5\n")
    (run,) = read_folder()
    assert list(run.metrics) == ["train_loss", "val_loss", "final_accuracy", "test_f1"]


def test_a_history_under_such_a_name_is_a_log():
    assert curves(read_run(json.dumps({"best_acc": 0.5, "val_acc": [0.25, 0.5]}), "metrics.json"))["val_acc"]
    assert curves(read_run(json.dumps({"f1": {"1": 0.25, "2": 0.5}}), "metrics.json")) == {"f1": [(1, 0.25), (2, 0.5)]}
    assert curves(read_run(json.dumps({"step": 5, "loss": 0.5}) + "\n", "metrics.json")) == {"loss": [(5, 0.5)]}


@pytest.mark.parametrize(
    ("content", "start", "end"),
    [
        ("# started 2024-03-04 08:00:00\n" + TABLE, 1709539200, None),
        ("epoch,loss,saved\n1,0.5,runs/20240304_080000/1.pt\n", 1709539200, None),
        ('{"finished_at": "2024-03-04T09:00:00+01:00", "loss": [0.5, 0.25]}', None, 1709539200),
        ('{"resumed_from": "runs/20240304_080000/1.pt", "loss": [0.5, 0.25]}', None, None),
        (state({"loss": 1, "step": 1}, best_model_checkpoint="2024-03-04_08-00-00/checkpoint-1"), 1709539200, None),
    ],
)
def test_a_date_in_a_table_or_a_history_dates_its_run(content, start, end):
    run = read_run(content, timezone=UTC)
    assert (run.start, run.end) == (start, end)


@pytest.mark.parametrize(("age", "status"), [(0, "failed"), (60, "finished")])
def test_errors_beside_a_jobs_output_say_how_it_ended(age, status):
    Path("job-1.err").write_text("Traceback (most recent call last):\nRuntimeError: CUDA out of memory\n")
    os.utime("job-1.err", (time.time() - age,) * 2)
    assert read_run("epoch 1 loss 0.5\nepoch 2 loss 0.25\n", "job-1.out").status == status


def test_a_run_short_of_the_total_in_its_settings_says_where_it_stopped():
    assert read_run(state({"loss": 1, "step": 5}, global_step=5, max_steps=60)).tags["stopped_at"] == "step 5 of 60"
    Path("config.json").write_text('{"epochs": 2}')
    assert read_run(TABLE).tags == {"stopped_at": "epoch 1 of 2"}
    assert read_run("epoch,loss\n0,0.5\n1,0.25\n").tags == {}
