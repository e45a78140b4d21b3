"""What the released version exported is recognised and extended, never doubled."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.destinations import KINDS, as_source
from tests.support.logs import (
    LAST_YEAR,
    command,
    curve,
    jsonl,
    printed_results,
    torchtune,
    trainer_state,
    write,
    write_events,
)
from tests.support.released import unpack_release
from trainlog_export import export, read


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))


def write_logs(more):
    """Runs of every kind that format 1 knew, `more` steps further on. Returns each one's steps of loss."""
    six, two = range(1, 7 + more), range(1, 3 + more)
    later = LAST_YEAR + 60 * more
    write("logs/plain/metrics.jsonl", jsonl(curve(six, 2)), later)
    write("logs/young/log.txt", torchtune(two, 3), later)
    write(
        "logs/clocked/log.jsonl", jsonl(each | {"timestamp": LAST_YEAR + each["step"]} for each in curve(six, 4)), later
    )
    write("logs/tune/trainer_state.json", trainer_state(curve(six, 5)), later)
    write_events("logs/tune/runs/Nov14_10-00-00_node", range(7, 7 + more) if more else six, 5, suffix=str(more))
    write("logs/twice.jsonl", jsonl(curve(range(1, 5), 6) + curve(six, 7)), later)
    write("logs/gpt/slurm-100.out", jsonl(curve(range(1, 7), 8)))
    write("logs/gpt/slurm-101.out", jsonl(curve(range(7, 10 + more), 8)), later + 5)
    for number, team in enumerate(("a", "b")):
        write(f"logs/{team}/bert/log.jsonl", jsonl(curve([1]) + curve(six[1:], 9 + number)), later)
        write(f"logs/{team}/same/log.jsonl", jsonl(curve(six, 11)), later)
    lengths = [6 + more] * 8 + [2 + more, 4, 9 + more]
    return sorted([*range(1, length + 1)] for length in lengths)


def stored_steps(destination):
    runs = [run for run in read(as_source(destination)) if run.project in (None, destination["project"])]
    losses = (next(series for key, series in run.metrics.items() if key.endswith("loss")) for run in runs)
    return sorted(sorted(series.step.tolist()) for series in losses)


def outcomes(source, destination, **options):
    results = export(source, **destination, verify=True, **options)
    assert [(each.name, each.error, each.differences) for each in results if not each.verified] == []
    return {each.id: (each.action, each.new_points > 0) for each in results}


@pytest.mark.parametrize("kind", KINDS)
def test_released_runs_are_unchanged_then_extended(kind, destination, released):
    write_logs(0)
    (old,) = released({"sources": "logs", **destination})
    ids = {each["id"]: each["name"] for each in old}
    assert len(ids) == 11
    assert {id: added for id, (_, added) in outcomes("logs", destination).items()} == dict.fromkeys(ids, False)
    expected = write_logs(3)
    grown = outcomes("logs", destination)
    assert {id: added for id, (_, added) in grown.items()} == {id: name != "twice" for id, name in ids.items()}
    assert outcomes("logs", destination) == dict.fromkeys(ids, ("unchanged", False))
    if kind != "wandb-uploaded":
        assert stored_steps(destination) == expected


@pytest.mark.parametrize("kind", ["tensorboard"])
def test_released_runs_are_known_by_a_part_after_a_move_and_with_their_options(kind, destination, released):
    write_logs(0)
    write("other/odd.log", "".join(f"at {n} got {1 / n}\n" for n in range(1, 5)))
    options = {
        "pattern": r"at (?P<step>\d+) got (?P<loss>\S+)",
        "rename": {"loss": "error"},
        "start_time": LAST_YEAR - 50,
    }
    old, (odd,) = released({"sources": "logs", **destination}, {"sources": "other", **destination, **options})
    ids = {each["name"]: each["id"] for each in old}
    for part, name in (("tune/runs", "tune"), ("gpt/slurm-101.out", "gpt/slurm-100"), ("b/bert", "b/bert")):
        assert outcomes(f"logs/{part}", destination) == {ids[name]: ("unchanged", False)}
    shutil.move("logs/plain", "logs/renamed")
    write("logs/renamed/metrics.jsonl", jsonl(curve(range(1, 9), 2)))
    assert outcomes("logs/renamed", destination) == {ids["plain"]: ("extended", True)}
    write("other/odd.log", "".join(f"at {n} got {1 / n}\n" for n in range(1, 7)))
    assert outcomes("other", destination) == {odd["id"]: ("extended", True)}
    (run,) = read(destination["dest"], runs="odd")
    assert (run.start, run.metrics["error"].step.tolist()) == (LAST_YEAR - 50, [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("kind", ["mlflow-folder"])
def test_a_released_run_is_continued_but_not_taken_over(kind, destination, released):
    write("logs/job/train.log", jsonl(curve(range(1, 7))))
    write("logs/dqn/seed_0/log.jsonl", jsonl(curve(range(4), 2)))
    (old,) = released({"sources": "logs", **destination})
    write("logs/job/train.log", jsonl(curve(range(7, 12))), LAST_YEAR + 60)
    write("logs/rainbow/seed_0/log.jsonl", jsonl(curve(range(9), 2)))
    assert outcomes("logs/job", destination) == {old[1]["id"]: ("extended", True)}
    assert list(outcomes("logs/rainbow", destination).values()) == [("created", True)]


def test_replace_parts_the_runs_that_the_release_merged(released):
    write("logs/dqn_cartpole.jsonl", jsonl(curve(range(1, 9))))
    write("logs/dqn_pong.jsonl", jsonl(curve(range(9, 20), 5)))
    write("teamA/bert/log.jsonl", jsonl(curve(range(1, 9), 2)), LAST_YEAR - 10**8)
    write("teamB/bert/log.jsonl", jsonl(curve(range(9, 20), 3)))
    call = {"to": "tensorboard", "dest": "board"}
    released(*({"sources": source, **call} for source in ("logs", "teamA", "teamB")))
    assert [run.points for run in read("board")] == [19, 19]
    assert sum(each.new_points for each in export(["logs", "teamA", "teamB"], **call)) == 0
    export(["logs", "teamA", "teamB"], **call, replace=True)
    assert sorted(run.points for run in read("board")) == [8, 8, 11, 11]


def test_logs_that_the_release_read_another_way_are_not_doubled(released, corpus):
    logs = [corpus.parent / "faults" / kind for kind in ("clocks", "missed-boundary", "final-test-dropped")]
    released({"sources": logs, "to": "tensorboard", "dest": "board"})
    export(logs, "tensorboard", "board")
    assert {each.action for each in export(logs, "tensorboard", "board")} == {"unchanged"}
    assert len(list(read("board"))) == len(list(read(logs)))


def test_a_released_export_is_still_its_original_as_a_source(released):
    write_logs(0)
    shutil.rmtree("logs/b/same")  # the release took two equal exports for one
    released({"sources": "logs", "to": "wandb", "dest": "copy"}, {"sources": "copy", "to": "mlflow", "dest": "mlruns"})
    for source in ("copy", "logs"):
        assert [(each.name, each.new_points) for each in export(source, "mlflow", "mlruns") if each.new_points] == []


@pytest.mark.parametrize("to", ["tensorboard", "mlflow"])
def test_the_team_archive_as_released_is_not_doubled(to, released, corpus):
    call = {"sources": corpus.parent / "team-archive", "to": to, "dest": Path("mlruns").absolute()}
    (old,) = released(call)
    results = export(**call, verify=True)
    assert [(each.name, each.action) for each in results if not each.verified or each.action == "created"] == []
    assert len(list(read("mlruns"))) == len(old)
    assert {each.action for each in export(**call)} == {"unchanged"}
    assert len(export(**call, replace=True)) == len(list(read("mlruns"))) == 13


def test_the_released_plugin_and_its_files_go_on_working(released):
    write_logs(0)
    (old,) = released({"sources": "logs", "to": "parquet", "dest": "archive"})
    write_logs(3)
    environment = os.environ | {"PYTHONPATH": str(released.plugin)}
    results = printed_results(
        command("logs", "--to", "parquet", "--dest", "archive", "--verify", "--json", env=environment)
    )
    assert {(each["id"], each["verified"]) for each in results} == {(each["id"], True) for each in old}


def test_the_released_plugins_archive_is_read_and_extended_without_it(released):
    expected = write_logs(0)
    destination = {"to": "parquet", "dest": "archive", "project": "p"}
    (old,) = released({"sources": "logs", **destination})
    assert stored_steps(destination) == expected
    assert {id: added for id, (_, added) in outcomes("logs", destination).items()} == {
        each["id"]: False for each in old
    }
    expected = write_logs(3)
    assert outcomes("logs", destination).keys() == {each["id"] for each in old}
    assert stored_steps(destination) == expected


def test_a_long_log_that_the_release_misread_is_not_doubled(released):
    losses = [4 / (1 + step / 50) for step in range(3000)]
    write(
        "logs/bert.log", "".join(f"Epoch {n} loss: {x:.3f} acc: 0.61\n" for n, x in enumerate(losses)).replace(".", ",")
    )
    released({"sources": "logs", "to": "tensorboard", "dest": "runs"})
    (result,) = export("logs", "tensorboard")
    assert result.action == "conflict" and "--replace" in result.error
    assert [each.action for each in export("logs", "tensorboard", replace=True)] == ["replaced"]
    (run,) = read("runs")
    assert run.metrics["loss"].value == pytest.approx(losses, abs=1e-3)


def test_runs_keep_their_steps_and_names_where_new_ones_get_those_of_the_live_callbacks(released):
    def write_both(epochs):
        rows = [(epoch, 3 / (epoch + 2), epoch / (epoch + 5)) for epoch in range(epochs)]
        yolo = "".join(f"{epoch + 1},{loss},{score}\n" for epoch, loss, score in rows)
        write("yolo/results.csv", "epoch,train/box_loss,metrics/mAP50(B)\n" + yolo)
        keras = "".join(f"{epoch},{score},{loss},{loss * 2}\n" for epoch, loss, score in rows)
        write("keras/history.csv", "epoch,accuracy,loss,val_loss\n" + keras)

    def steps(store):
        (run,) = read(store)
        return {key: series.step.tolist() for key, series in run.metrics.items() if key.endswith(("_loss", "/loss"))}

    write_both(5)
    released({"sources": "yolo", "to": "mlflow", "dest": "old"}, {"sources": "keras", "to": "wandb", "dest": "before"})
    for epochs in (5, 8):
        write_both(epochs)
        for source, to, dests in (("yolo", "mlflow", ("old", "mlruns-new")), ("keras", "wandb", ("before", "now"))):
            assert all(each.verified for dest in dests for each in export(source, to, dest, verify=True))
    assert (steps("old"), steps("mlruns-new")) == ({"train/box_loss": [*range(1, 9)]}, {"train/box_loss": [*range(8)]})
    assert steps("before") == {"val_loss": [*range(8)]}
    assert steps("now") == {"epoch/loss": [*range(8)], "epoch/val_loss": [*range(8)]}
