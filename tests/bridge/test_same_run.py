"""The rule for "the same run", case by case: nothing is merged, skipped or doubled, in one call or in many."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import threading
import time
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient

from tests.support.logs import (
    LAST_YEAR,
    command,
    curve,
    jsonl,
    points,
    printed_results,
    trainer_state,
    write,
    write_events,
)
from tests.support.servers import wait_for
from trainlog_adapters.mlflow.sink import MlflowSink
from trainlog_export import Run, Series, export, read
from trainlog_export.errors import TransientError

DAY = 86400


def exported(source, dest="mlruns", **options):
    results = export(source, "mlflow", dest, verify=True, **options)
    assert [(each.error, each.differences) for each in results if not each.ok] == []
    return [each.action for each in results]


def stored(dest="mlruns", key="loss"):
    return {run.name: [step for step, _ in sorted(points(run, key))] for run in read(dest)}


def in_every_order(*sources, key="loss"):
    """The steps of the stored runs, which must be the same after one call and after a call for each source."""
    outcomes = []
    for number, calls in enumerate([[sources], *permutations(sources)]):
        for call in calls:
            exported(call, f"mlruns{number}")
        assert set(exported(sources, f"mlruns{number}")) == {"unchanged"}
        outcomes.append(sorted(stored(f"mlruns{number}", key).values()))
    assert outcomes[1:] == outcomes[:-1]
    return outcomes[0]


def run_folder(path, records, modified=LAST_YEAR, **params):
    write(f"{path}/metrics.jsonl", jsonl(records), modified)
    if params:
        write(f"{path}/hparams.yaml", "".join(f"{key}: {value}\n" for key, value in params.items()), modified - 60)
    return path


def clocked(records, start):
    return [record | {"timestamp": start + record["step"]} for record in records]


def csv(records):
    return ",".join(records[0]) + "\n" + "".join(",".join(map(str, each.values())) + "\n" for each in records)


def console(steps, scale=1.0, total=100):
    lines = (
        f" {n}%|# | {n}/{total} [00:{n:02}<00:09, 1.00it/s]\n{{'loss': {scale / (n + 3):.4f}, 'epoch': {n / 10}}}\n"
        for n in steps
    )
    return "".join(lines)


def history(steps, scale=1.0):
    return [record | {"epoch": record["step"] / 10} for record in curve(steps, scale)]


FIRST, SECOND = [*range(1, 21)], [*range(21, 41)]


@pytest.mark.parametrize(
    ("first", "second", "scale", "pause"),
    [
        ("dqn_cartpole", "dqn_pong", 1, 60),
        ("pretrain", "finetune", 1, 60),
        ("log_1", "log_2", 1, 104 * DAY),
        ("run1", "run2", 20, 60),
    ],
    ids=["other words", "a fine-tune", "months apart", "a jump"],
)
def test_steps_that_merely_fit_are_no_continuation(first, second, scale, pause):
    files = (
        write(f"jobs/{first}.csv", csv(curve(FIRST))),
        write(f"jobs/{second}.csv", csv(curve(SECOND, scale)), LAST_YEAR + pause),
    )
    assert in_every_order(*files) == [FIRST, SECOND]


def test_a_run_that_is_kept_apart_says_what_it_resembles_and_the_hint_joins_them():
    write("jobs/pretrain.csv", csv(curve(FIRST)))
    write("jobs/then.csv", csv(curve(SECOND)))
    hint = command("jobs", "--to", "mlflow", "--dest", "mlruns").stdout.partition("resembles are one:\n")[2]
    done = command(*hint.splitlines()[0].split()[1:])
    assert "pretrain is joined from" in done.stdout and stored() == {"pretrain": FIRST + SECOND}
    assert exported("jobs") == ["unchanged"]
    assert exported("jobs", join=False, replace=True) == ["replaced", "created"]
    assert exported("jobs") == ["unchanged"] * 2 and stored() == {"pretrain": FIRST, "then": SECOND}


def test_a_second_fine_tune_doubles_nothing():
    write("jobs/stage1.csv", csv(curve(FIRST)))
    write("jobs/stage2.csv", csv(curve(SECOND)))
    assert exported("jobs") == ["created"]
    write("jobs/other-tune.csv", csv(curve(SECOND, 1.5)))
    assert sorted(exported("jobs")) == ["created", "unchanged"]
    assert stored() == {"stage1": FIRST + SECOND, "other-tune": SECOND}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("job/train.log.1", "job/train.log"),
        ("job/slurm-7.out", "job/slurm-12.out"),
        ("net/lightning_logs/version_0/metrics.jsonl", "net/lightning_logs/version_1/metrics.jsonl"),
        ("outputs/2023-11-14/09-00-00/main.log", "outputs/2023-11-14/21-00-00/main.log"),
    ],
)
def test_a_rotated_file_and_a_numbered_sibling_continue_a_run(first, second):
    files = write(first, jsonl(curve(FIRST)), LAST_YEAR - 40000), write(second, jsonl(curve(SECOND)))
    assert in_every_order(*files) == [FIRST + SECOND]
    for number in range(3):
        (run,) = read(f"mlruns{number}")
        assert run.metrics["loss"].step.tolist() == FIRST + SECOND  # MLflow's points are read in order of time


@pytest.mark.parametrize(("jobs", "length", "redone"), [(9, 300, 40), (300, 12, 0)])
def test_a_long_chain_of_resumes_is_one_run_with_every_point(jobs, length, redone):
    logged = [curve(range(job * length, (job + 1) * length + redone), 1 + job / 1e4) for job in range(jobs)]
    for job, records in enumerate(logged):
        run_folder(f"net/version_{job}", records, LAST_YEAR + 600 * job)
    (run,) = read("net")
    assert points(run, "loss") == [(each["step"], each["loss"]) for records in logged for each in records]
    assert (run.metrics["loss"].time[1:] > run.metrics["loss"].time[:-1]).all()


@pytest.mark.parametrize(("changed", "runs"), [({"max_epochs": 9}, [FIRST + SECOND]), ({"lr": 0.2}, [FIRST, SECOND])])
def test_a_resume_may_train_for_longer_but_not_otherwise(changed, runs):
    first = run_folder("net/version_0", curve(FIRST), lr=0.1, max_epochs=5)
    second = run_folder("net/version_1", curve(SECOND), **{"lr": 0.1, "max_epochs": 5} | changed)
    assert in_every_order(first, second) == runs


def test_a_fresh_agent_whose_loss_begins_late_does_not_continue_one_that_was_stopped():
    def agent(steps):
        rows = [{"step": step, "reward": 1.8 + step % 7 / 100} for step in steps]
        return rows[:1] + [row | {"loss": 1 / row["step"]} for row in rows[1:]]

    stopped, fresh = [8287, 16347], [8613, 16539, 24600, 32800, 41000]
    folders = run_folder("logs/DQN_3", agent(stopped)), run_folder("logs/DQN_4", agent(fresh))
    assert in_every_order(*folders, key="reward") == [stopped, fresh]


def test_a_copied_folder_is_known_by_the_clock_of_its_second_file():
    for folder in ("runs/exp7", "keep/best_net"):
        write(f"{folder}/results.csv", csv(curve(FIRST)))
        write_events(folder, FIRST, tag="loss")
    assert in_every_order("runs", "keep") == [FIRST]


def test_an_output_finds_its_run_by_a_metric_that_is_not_the_main_one():
    rows = [
        {"step": n, "loss": 1 / n**0.5, "td_loss": 2 / n**0.3, "reward": round(n * 37 % 101 + n / 7, 2)}
        for n in range(1, 61)
    ]
    printed = write("slurm-9.out", "".join(f"step {row['step']} reward {row['reward']}\n" for row in rows[4::5]))
    assert in_every_order(run_folder("results/dqn", rows), printed, key="reward") == [list(range(1, 61))]


def stamped(date, steps):
    stamps = (time.strftime("%H:%M:%S", time.gmtime(step)) for step in steps)
    return "".join(f"{date} {at} step {n} loss {1 / (n + 3):.6f}\n" for at, n in zip(stamps, steps, strict=True))


@pytest.mark.parametrize("count", [8, 3000])
def test_a_date_that_turns_out_to_be_day_first_does_not_double_a_grown_log(count):
    before = stamped("12/09/24", range(80000, 80000 + count))
    assert exported(write("job/train.log", before), timezone="UTC") == ["created"]
    assert exported(write("job/train.log", before + stamped("13/09/24", range(90000, 90008)))) == ["replaced"]
    (run,) = read("mlruns")
    assert (time.gmtime(run.start)[:3], run.points) == ((2024, 9, 12), count + 8)


def test_a_new_training_beside_an_old_empty_event_file_replaces_nothing():
    write_events("job", [], suffix=".a"), write_events("job", FIRST, suffix=".b")
    assert exported("job") == ["created"]
    next(Path("job").glob("*.b")).unlink(), write_events("job", FIRST + SECOND, 2, suffix=".c")
    assert exported("job") == ["created"]
    assert sorted(stored(key="train/loss").values()) == [FIRST, FIRST + SECOND]


def test_a_run_that_someone_has_added_points_to_is_not_replaced_unasked(monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    before = stamped("12/09/24", range(80000, 80008))
    (result,) = export(write("job/train.log", before), "mlflow", "mlruns")
    MlflowClient(Path("mlruns").absolute().as_uri()).log_metric(result.id, "test_accuracy", 0.9)
    grown = write("job/train.log", before + stamped("13/09/24", range(90000, 90008)))
    assert [each.action for each in export(grown, "mlflow", "mlruns")] == ["conflict"]
    assert [set(run.metrics) for run in read("mlruns")] == [{"loss", "test_accuracy"}]


@pytest.mark.parametrize("count", [8, 3000])
def test_a_copy_of_a_log_whose_stamps_have_no_year_keeps_its_dates(count):
    text = stamped("I0912", range(count))
    assert exported(write("job/train.log", text)) == ["created"]
    (first,) = read("mlruns")
    assert exported(write("job/train.log", text, LAST_YEAR + 700 * DAY)) == ["unchanged"]
    assert [(run.start, run.time) for run in read("mlruns")] == [(first.start, "recorded")]


def test_a_renamed_run_of_two_rows_is_known_by_its_dates():
    assert exported(run_folder("first", curve([1, 2]))) == ["created"]
    Path("first").rename("second")
    assert exported("second") == ["unchanged"]
    shutil.rmtree("second")
    assert exported(run_folder("third", curve([1, 2]), LAST_YEAR + 60)) == ["created"]


def test_a_third_file_does_not_join_an_early_stop_to_the_training_that_went_on():
    full, stopped = curve(range(1, 41)), curve(range(1, 13))
    write("study/results/full.csv", csv(full)), write("study/results/early.csv", csv(stopped))
    lines = (f"step {each['step']} loss {each['loss']:.4f}\n" for each in full[::2])
    write("study/output.log", "".join(lines))
    for number, calls in enumerate([["study"], ["study/results", "study"], ["study/output.log", "study"]]):
        for call in calls:
            exported(call, f"mlruns{number}")
        assert sorted(map(len, stored(f"mlruns{number}").values())) == [12, 40]


def test_a_join_keeps_a_summary_value_that_is_no_point_of_the_other_file():
    with_summary = Run({"loss": Series(np.arange(5), 1 / np.arange(3, 8) ** 0.5)}, "job", id="lab:1", end=LAST_YEAR)
    with_curves = replace(with_summary, metrics=dict.fromkeys(("loss", "f1", "acc"), with_summary.metrics["loss"]))
    with_summary.summary = {"loss": 0.25, "f1": 0.75, "acc": 1 / 7**0.5}
    (run,) = read([with_summary, with_curves])
    assert run.summary == {"loss": 0.25, "f1": 0.75}


def test_an_event_file_that_git_lfs_has_not_fetched_says_so():
    write("job/events.out.tfevents.1700000000.host", "version https://git-lfs.github.com/spec/v1\nsize 812\n")
    (result,) = export("job", dry_run=True)
    assert "git lfs pull" in result.error


def test_another_teams_run_of_the_same_name_is_not_appended():
    old = run_folder("teamA/bert", curve(FIRST), LAST_YEAR - 1100 * DAY, lr=0.1)
    assert in_every_order(old, run_folder("teamB/bert", curve(SECOND), lr=0.2)) == [FIRST, SECOND]
    assert list(stored("mlruns0")) == ["bert", "teamB/bert"]


def test_a_run_that_shares_the_warm_up_does_not_take_a_young_one_over():
    young, other = (
        run_folder("dqn/seed_0", curve(FIRST[:5])),
        run_folder("rainbow/seed_0", curve(FIRST[:5]) + curve(FIRST[5:], 2)),
    )
    assert in_every_order(young, other) == [FIRST[:5], FIRST]


def test_runs_without_any_reward_stay_three():
    zeros = [{"step": step, "reward": 0} for step in FIRST]
    assert (
        in_every_order(*(run_folder(f"{name}/seed0", zeros) for name in ("a2c", "dqn", "ppo")), key="reward")
        == [FIRST] * 3
    )


def test_a_retraining_that_shares_only_its_first_step_is_another_run():
    exported(run_folder("bert", curve([0]), lr=0.1))
    assert exported(run_folder("bert", curve([0]) + curve(FIRST, 2), lr=0.2)) == ["created"]
    assert {run.name: (run.params["lr"], run.points) for run in read("mlruns")} == {
        "bert": (0.1, 1),
        "bert-2": (0.2, 21),
    }


def test_a_deleted_crash_does_not_keep_its_retraining_out():
    (crashed,) = export(run_folder("bert", curve([0])), "mlflow", "mlruns")
    meta = next(Path("mlruns").glob(f"*/{crashed.id}/meta.yaml"))
    meta.write_text(meta.read_text().replace("active", "deleted"))
    assert exported("bert") == ["deleted"]
    assert exported(run_folder("bert", curve([0]) + curve(FIRST, 2))) == ["created"]


@pytest.mark.parametrize("pause", [3600, DAY])
def test_a_rerun_with_the_same_seed_is_told_by_its_clock_however_its_file_begins(pause):
    for start in (LAST_YEAR, LAST_YEAR + pause):
        write("bert/log.jsonl", jsonl(curve(range(2000)) + clocked(curve(range(2000, 5000)), start)))
        assert exported("bert") == ["created"]


@pytest.mark.parametrize("store", [".git/annex/objects/Xk/SHA256E-s9--{0}.jsonl/SHA256E-s9--{0}.jsonl", "blobs/{0}"])
def test_a_link_into_a_store_of_checksums_is_one_run_from_any_starting_folder(store):
    target = write("repo/" + store.format("ab" * 32), jsonl(curve(FIRST)))
    Path("repo/bert").mkdir()
    Path("repo/bert/metrics.jsonl").symlink_to(target.absolute())
    assert in_every_order("repo", "repo/bert", "repo/bert/metrics.jsonl") == [FIRST]
    assert [list(stored(dest)) for dest in Path().glob("mlruns*")] == [["bert"]] * 7


def test_a_model_in_hugging_faces_cache_is_one_run_from_any_starting_folder():
    cache = Path("hub/models--lab--bert")
    snapshot = cache / "snapshots" / ("0a" * 20)
    write(snapshot / "trainer_state.json", trainer_state(curve(FIRST)))
    write_events(snapshot / "runs/Nov14_10-00-00_node", FIRST)
    (cache / "blobs").mkdir()
    for number, file in enumerate(sorted(path for path in snapshot.rglob("*") if path.is_file())):
        file.symlink_to(file.rename(cache / "blobs" / (f"{number}b" * 20)).absolute())
    assert in_every_order("hub", snapshot) == [FIRST]
    assert {name for dest in Path().glob("mlruns*") for name in stored(dest)} == {"models--lab--bert"}


def test_a_link_to_a_file_that_is_not_there_is_named():
    run_folder("repo/bert", curve(FIRST))
    Path("repo/gpt.jsonl").symlink_to(".git/annex/gone")
    assert re.search(r"a link to a file that is not there.*\n.*gpt.jsonl", command("repo", "--dry-run").stdout)


def test_links_do_not_make_a_second_run_or_name():
    run_folder("scratch/bert", curve([1, 2]))
    Path("links").mkdir()
    Path("links/latest").symlink_to("../scratch/bert")
    Path("links/current.jsonl").symlink_to("../scratch/bert/metrics.jsonl")
    assert in_every_order("links/latest", "links/current.jsonl", ".") == [[1, 2]]


def test_a_destination_hides_only_itself():
    export(run_folder("bert", curve(FIRST)), "tensorboard", "proj/runs-2023")
    assert [each.action for each in export("proj", "tensorboard", "proj/runs")] == ["created"]


def test_a_renamed_folder_and_a_tarball_are_the_same_run():
    exported(run_folder("bert", curve(FIRST)))
    with tarfile.open("backup-2024.tar.gz", "w:gz") as tar:
        tar.add("bert")
    assert exported("backup-2024.tar.gz") == exported(["bert", "backup-2024.tar.gz"]) == ["unchanged"]
    os.rename("bert", "best-so-far")
    assert exported("best-so-far") == ["unchanged"]
    # Its new place is on record, so a run that begins as it does is not taken for it.
    assert exported(run_folder("gpt", curve(FIRST) + curve(SECOND, 2))) == ["created"]


def test_a_run_is_the_same_from_another_home_folder(tmp_path):
    for home, steps in (("alice", [1, 2]), ("bob", [1, 2]), ("bob", [1, 2, 3])):
        write("alice/outputs/log.jsonl", jsonl(curve(steps)))
        command("alice", "--to", "mlflow", "--dest", "mlruns", env=os.environ | {"HOME": str(tmp_path / home)})
    assert list(stored().values()) == [[1, 2, 3]]


def test_the_source_is_stored_without_the_home_folder(tmp_path):
    call = [run_folder("bert", curve(FIRST)), "--to", "mlflow", "--dest", "mlruns", "--json"]
    (result,) = printed_results(command(*call, env=os.environ | {"HOME": str(tmp_path)}))
    assert (result["source"], result["joined"]) == (str(tmp_path / "bert/metrics.jsonl"), [])
    (run,) = Path("mlruns").glob("*/*/tags")
    assert (run / "mlflow.source.name").read_text() == "~/bert/metrics.jsonl"
    assert not any(str(tmp_path) in tag.read_text() for tag in run.iterdir())


def test_a_slurm_log_belongs_to_the_state_in_outputs():
    state = write("outputs/bert/checkpoint-10/trainer_state.json", trainer_state(history(range(1, 11)), max_steps=100))
    other = write("outputs/gpt/trainer_state.json", trainer_state(history(range(1, 11), 2)))
    assert in_every_order(write("slurm/slurm-77.out", console(FIRST)), state, other) == [FIRST[:10], FIRST]
    for dest in Path().glob("mlruns*"):
        assert {run.name: run.params.get("max_steps") for run in read(dest)} == {"bert": 100, "gpt": None}


def test_a_console_that_two_runs_agree_with_stays_apart():
    for name in ("bert", "gpt"):
        write(f"outputs/{name}/trainer_state.json", trainer_state(history(FIRST)))
    write("slurm/slurm-77.out", console(FIRST))
    results = export(".", dry_run=True)
    assert [each.joined for each in results] == [[]] * 3 and results[-1].resembles


def test_a_log_and_the_jobs_output_are_one_run():
    text = "".join(f"step {step} loss {1 / (step + 3):.4f}\n" for step in FIRST)
    assert in_every_order(write("logs/warmup.log", text), write("slurm-9.out", "Loading modules\n" + text)) == [FIRST]


def test_two_loggers_of_one_run_are_one_run():
    write("csv_logs/mlp/version_0/metrics.csv", csv(curve(FIRST)))
    write_events("tb_logs/mlp/version_0", FIRST, tag="loss")
    assert in_every_order("csv_logs", "tb_logs") == [FIRST]


def test_a_wandb_run_and_the_event_files_that_it_synced_are_one_run():
    rows = [
        {"train/loss": r["loss"], "global_step": r["step"], "_timestamp": LAST_YEAR - 900 + r["step"]}
        for r in curve(FIRST)
    ]
    script = (
        "import wandb\n"
        "quiet = wandb.Settings(console='off', x_disable_meta=True, x_disable_stats=True)\n"
        "with wandb.init(mode='offline', dir='job', settings=quiet) as run:\n"
        "    run.define_metric('*', step_metric='global_step')\n"
        f"    for row in {rows}: run.log(row)"
    )
    os.mkdir("job")
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    write_events("elsewhere/board", FIRST)
    for number, calls in enumerate([[["job", "elsewhere"]], ["job", "elsewhere"], ["elsewhere", "job"]]):
        for call in calls:
            exported(call, f"mlruns{number}", project="p")
        assert list(stored(f"mlruns{number}", "train/loss").values()) == [FIRST]


def test_extending_from_another_time_zone_keeps_time_going_forward():
    for zone, last in (("UTC", 5), ("Asia/Tokyo", 9)):
        write("bert/log.txt", "".join(f"2023-11-14 10:0{n}:00 step {n} loss {1 / n:.4f}\n" for n in range(1, last + 1)))
        done = command("bert", "--to", "mlflow", "--dest", "mlruns", "--verify", env=os.environ | {"TZ": zone})
        assert done.returncode == 0, done.stderr
    (run,) = read("mlruns")
    assert run.metrics["loss"].time.tolist() == [1699956000 + 60 * n for n in range(1, 10)]


def test_a_child_that_was_exported_before_its_parent_is_linked():
    from mlflow import MlflowClient

    from tests.support.mlflow import empty_sqlite_store

    source, dest = (empty_sqlite_store(Path(name).absolute()) for name in ("old.db", "new.db"))
    client = MlflowClient(source)
    parent = client.create_run("0", run_name="sweep").info.run_id
    client.log_metric(
        client.create_run("0", run_name="trial", tags={"mlflow.parentRunId": parent}).info.run_id, "loss", 1
    )
    (child,), (parent,) = (export(source, "mlflow", dest, runs=name) for name in ("trial", "sweep"))
    assert MlflowClient(dest).get_run(child.id).data.tags["mlflow.parentRunId"] == parent.id


def test_a_followed_trainer_job_is_one_running_run_and_verifies_afterwards():
    results, stop = [], threading.Event()
    write("job/slurm-1.out", console([1, 2], total=8), modified=None)
    options = {"follow": True, "stop": stop, "on_result": results.append}
    thread = threading.Thread(target=export, args=["job", "mlflow", "mlruns"], kwargs=options)
    thread.start()
    try:
        wait_for(lambda: results)
        write("new.json", trainer_state(history([1, 2]), max_steps=100), modified=None)
        os.renames("new.json", "job/out/checkpoint-2/trainer_state.json")
        time.sleep(1)
        write("job/slurm-1.out", console(range(1, 9), total=8), modified=None)
        wait_for(lambda: sum(each.new_points for each in results) == 16)
        assert [run.status for run in read("mlruns")] == ["running"]
    finally:
        stop.set()
        thread.join()
    (run,) = read("mlruns")
    assert len({each.id for each in results}) == 1 and (run.status, run.params["max_steps"]) == ("finished", 100)
    assert exported("job") == ["unchanged"]


def test_runs_that_were_exported_apart_stay_apart_until_replace():
    write("jobs/first.jsonl", jsonl(curve(FIRST)))
    write("jobs/then.jsonl", jsonl(curve(SECOND)))
    assert exported("jobs") == ["created"] * 2
    write("jobs/trainer_state.json", trainer_state(curve([*FIRST, *SECOND, 41])))
    exported("jobs")
    assert sorted(step for steps in stored().values() for step in steps) == [*FIRST, *SECOND, 41]
    assert exported("jobs", replace=True) == ["replaced"]
    assert list(stored().values()) == [[*FIRST, *SECOND, 41]]


def test_runs_that_merely_end_on_one_value_do_not_resemble_each_other():
    for name, scale in (("bert", 1), ("gpt", 2)):
        run_folder(name, [*curve(FIRST[:-1], scale), {"step": 20, "loss": 0.1234}])
    assert [each.resembles for each in export(".", dry_run=True)] == [[], []]


def test_every_join_is_in_the_closing_lines_and_the_result():
    write("bert/train.jsonl", jsonl(curve(FIRST)))
    shutil.copy("bert/train.jsonl", "bert/backup.jsonl")
    assert "bert is joined from train.jsonl, backup.jsonl (the same" in command("bert", "--to", "tensorboard").stdout
    (result,) = printed_results(command("bert", "--to", "tensorboard", "--json"))
    assert result["why_joined"] == ["the same points in one run's folder"]


def test_two_trainings_that_agree_only_in_their_epochs_stay_apart():
    rows = [{"step": step, "epoch": step, "loss": 1 / step} for step in range(1, 9)]
    write("wandb/run-20250313_170058-aaaa/files/log.jsonl", jsonl(rows))
    lines = (f"{step},{step},{1 - 1 / (step + 2)}\n" for step in range(1, 12))
    write("wandb/run-20250313_084248-bbbb/files/log.csv", "step,epoch,accuracy\n" + "".join(lines))
    assert sorted(sorted(run.metrics) for run in read("wandb")) == [["accuracy", "epoch"], ["epoch", "loss"]]


def test_a_log_and_its_exports_to_several_folders_are_one_run():
    log = write("project/bert/log.jsonl", jsonl(curve(range(20))))
    for folder in ("first", "second", "third"):
        export(log, "tensorboard", f"project/{folder}")
    assert exported("project") == ["created"] and stored() == {"bert": [*range(20)]}


def test_a_glob_that_fits_only_a_part_of_a_name_is_told_the_whole():
    write("logs/bert/seed_0/log.jsonl", jsonl(curve(range(20))))
    (result,) = export("logs", runs="bert", dry_run=True)
    assert "such as 'bert/seed_0'" in result.error


def test_an_extension_that_is_tried_again_goes_into_the_same_run():
    def busy_once(sink, write):
        monkeypatch.undo()
        raise TransientError("the store is busy")

    exported(write("bert/log.jsonl", jsonl(curve(range(20)))))
    write("bert/log.jsonl", jsonl(curve(range(30))))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(MlflowSink, "write", busy_once)
        assert exported("bert") == ["extended"]
    assert stored() == {"bert": [*range(30)]}
