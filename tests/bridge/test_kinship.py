"""A run is recognised from any of its files, after a move, and by way of another tracker."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.logs import LAST_YEAR, curve, jsonl, points, torchtune, trainer_state, write, write_events
from tests.support.trackers import TRACKERS, read_back
from trainlog_export import export, read


@pytest.fixture(params=TRACKERS)
def exported(request, tmp_path):
    """Exports and verifies a source, and gives each run's action and number of new points."""
    dest = TRACKERS[request.param](tmp_path / "destination")

    def call(source, **options):
        results = export(source, request.param, dest, verify=True, **options)
        assert [(each.error, each.differences) for each in results] == [(None, [])] * len(results)
        return sorted((each.action, each.new_points) for each in results)

    call.steps = lambda: sorted(
        sorted(step for key in run.metrics if key.endswith("loss") for step, *_ in run.metrics[key])
        for run in read_back(request.param, dest).values()
    )
    return call


def test_each_file_of_a_joined_run_is_that_run(exported):
    write("tune/checkpoint-4/trainer_state.json", trainer_state(curve(range(1, 5))))
    write_events("tune/runs/Nov14_10-00-00_node", range(1, 7))
    assert exported("tune") == [("created", 6)]
    assert exported("tune/runs") == exported("tune/checkpoint-4", replace=True) == [("unchanged", 0)]
    write_events("tune/runs/Nov14_10-00-00_node", range(7, 9), suffix="b")
    assert exported("tune/runs") == [("extended", 2)]
    assert exported("tune") == [("unchanged", 0)]
    assert exported.steps() == [[*range(1, 9)]]


def test_training_again_in_the_same_folder_does_not_double_the_first_run(exported):
    for day, scale, outcome in ((14, 1, []), (15, 2, [("unchanged", 0)])):
        write("tune/trainer_state.json", trainer_state(curve(range(1, 5), scale)))
        write_events(f"tune/runs/Nov{day}_10-00-00_node", range(1, 5), scale)
        assert exported("tune") == [("created", 4), *outcome]


def test_one_phase_of_a_keras_run_is_that_run(exported):
    for phase, scale in (("train", 1), ("validation", 2)):
        write_events(f"cnn/logs/{phase}", range(4), scale, "epoch_loss")
    assert exported("cnn") == [("created", 8)]
    assert exported("cnn/logs/train") == exported("cnn/logs/validation") == [("unchanged", 0)]


def test_a_resume_still_extends_its_run_when_the_first_job_is_gone(exported):
    first = write("gpt/slurm-100.out", jsonl(curve(range(1, 7))))
    write("gpt/slurm-101.out", jsonl(curve([5], 2)))
    assert exported("gpt") == [("created", 7)]
    first.unlink()
    write("gpt/slurm-101.out", jsonl(curve(range(5, 11), 2)), LAST_YEAR + 9)
    assert exported("gpt") == [("extended", 5)]
    assert exported("gpt") == [("unchanged", 0)]
    assert exported.steps() == [[1, 2, 3, 4, 5, 5, 6, 6, 7, 8, 9, 10]]


def test_a_log_that_is_begun_anew_carries_on_its_run_but_a_new_training_does_not(exported):
    for number, (steps, outcome) in enumerate(
        [(range(1, 6), "created"), (range(6, 7), "extended"), (range(5, 9), "extended"), (range(1, 4), "created")]
    ):
        write("job/train.log", jsonl(curve(steps, number + 1)), LAST_YEAR + 60 * number)
        assert exported("job") == [(outcome, len(steps))]
    assert exported.steps() == [[1, 2, 3], [1, 2, 3, 4, 5, 5, 6, 6, 7, 8]]


def test_the_first_stretch_of_a_rotated_log_does_not_replace_the_whole(exported):
    for steps, options in ((range(1, 6), {}), (range(6, 9), {}), (range(1, 6), {"replace": True})):
        write("job/train.log", jsonl(curve(steps)))
        exported("job", **options)
    assert exported.steps() == [[*range(1, 9)]]


def test_numbered_runs_are_known_after_a_move_but_equal_ones_of_a_sweep_stay_apart(exported):
    for number in range(2):
        write(f"laptop/runs/exp{number}/metrics.jsonl", jsonl(curve(range(4), number + 1)))
    assert exported("laptop") == [("created", 4)] * 2
    shutil.move("laptop/runs", "archive/runs")
    write("archive/runs/exp1/metrics.jsonl", jsonl(curve(range(5), 2)))
    assert exported("archive") == [("extended", 1), ("unchanged", 0)]
    for setting in ("narrow", "wide"):
        write(f"sweep/{setting}/seed0/metrics.jsonl", jsonl(curve(range(4))))
    assert exported("sweep") == [("created", 4)] * 2


def test_a_second_training_with_the_same_values_is_told_by_its_clock(exported):
    for day, folder in enumerate(["monday", "tuesday"]):
        records = [each | {"timestamp": LAST_YEAR + day * 86400 + each["step"]} for each in curve(range(4 + day))]
        write(f"{folder}/bert/metrics.jsonl", jsonl(records))
        assert exported(folder) == [("created", 4 + day)]


def test_a_log_whose_step_turns_out_to_be_another_is_written_again(exported):
    records = [{"epoch": number // 3, "loss": 1 / (number + 1)} for number in range(6)]
    for count, outcome in ((1, "created"), (6, "replaced")):
        write("cnn/log.jsonl", jsonl(records[:count]))
        assert exported("cnn")[0][0] == outcome
    assert exported.steps() == [[1, 2, 3, 4, 5, 6]]


@pytest.mark.parametrize("via", TRACKERS)
def test_a_copy_from_another_tracker_only_adds_what_is_new(exported, via, tmp_path):
    copy = TRACKERS[via](tmp_path / "copy")
    write("tune/trainer_state.json", trainer_state(curve(range(1, 5))))
    export("tune", via, copy)
    assert exported("tune") == [("created", 4)]
    assert exported(copy) == [("unchanged", 0)]
    write("tune/trainer_state.json", trainer_state(curve(range(1, 7))), LAST_YEAR + 9)
    export("tune", via, copy)
    assert exported(copy) == [("extended", 2)]
    assert exported(copy) == exported("tune") == [("unchanged", 0)]
    assert exported.steps() == [[*range(1, 7)]]


@pytest.mark.parametrize("via", TRACKERS)
def test_a_log_is_known_where_its_copy_came_first(exported, via, tmp_path):
    copy = TRACKERS[via](tmp_path / "copy")
    export(write("tune/trainer_state.json", trainer_state(curve(range(1, 5)))), via, copy)
    assert exported(copy) == [("created", 4)]
    assert exported("tune") == [("unchanged", 0)]
    write("tune/trainer_state.json", trainer_state(curve(range(1, 7))), LAST_YEAR + 9)
    assert exported("tune") == [("extended", 2)]
    assert exported(copy) == exported("tune") == [("unchanged", 0)]
    assert exported.steps() == [[*range(1, 7)]]


@pytest.mark.parametrize("order", [("log", "copy"), ("copy", "log")])
def test_a_copy_is_known_under_live_names_that_are_quite_unlike_the_logs(order):
    lines = (
        f"step: {n}  loss: {9 / n:.4f}  memory: 1{n}.50GiB(20.00%)  tps: {n}00  mfu: 3{n}.00%\n" for n in (1, 2, 3)
    )
    (copied,) = export(write("log", "".join(lines)), "tensorboard", "copy")
    assert copied.renamed["loss"] == "loss_metrics/global_avg_loss"
    results = [result for source in order for result in export(source, "mlflow", "mlruns", verify=True)]
    assert [(each.action, each.verified) for each in results] == [("created", True), ("unchanged", True)]


def test_a_float32_copy_never_overwrites_the_original():
    write("bert/metrics.jsonl", jsonl(curve(range(4))))
    export("bert", "wandb", "wandb")
    export("wandb", "mlflow", "mlruns")
    export("wandb", "tensorboard", "board")
    assert [each.action for each in export("board", "mlflow", "mlruns", verify=True) if each.ok] == ["unchanged"]
    assert [points(run) for run in read("mlruns")] == [points(run) for run in read("bert")]


def test_of_two_runs_with_one_first_row_the_one_with_the_stored_params_extends_it():
    write("wide/bert/trainer_state.json", trainer_state(curve([1]), max_steps=2))
    (first,) = export("wide", "tensorboard", "board")
    for name, steps in (("narrow", 1), ("wide", 2)):
        write(f"{name}/bert/trainer_state.json", trainer_state(curve([1]) + curve([2], steps), max_steps=steps))
    results = export(["narrow", "wide"], "tensorboard", "board")
    assert [each.id == first.id for each in results] == [False, True]


def test_a_corrected_date_need_not_be_given_again():
    log = write("bert/log.txt", torchtune([1, 2]))
    export(log, "tensorboard", "board", start_time=LAST_YEAR - 500)
    write(log, torchtune([1, 2, 3]))
    (result,) = export(log, "tensorboard", "board", verify=True)
    assert (result.action, result.start, result.verified) == ("extended", LAST_YEAR - 500, True)
    assert export(log, "tensorboard", "board", start_time=LAST_YEAR - 500)[0].action == "unchanged"


def test_an_extension_does_not_hide_a_time_that_was_changed():
    export(write("bert/log.txt", torchtune([1, 2])), "mlflow", "mlruns")
    (stored,) = Path("mlruns").rglob("metrics/loss")
    stored.write_text("1" + stored.read_text()[13:])
    (result,) = export(write("bert/log.txt", torchtune([1, 2, 3])), "mlflow", "mlruns", verify=True)
    assert (result.action, result.verified) == ("extended", False)


def test_a_projects_name_is_restored_onward():
    export(write("bert/log.txt", torchtune([1, 2])), "mlflow", "mlruns", project="team/nlp")
    (result,) = export("mlruns", "wandb", "wandb")
    assert result.renamed == {"team/nlp": "team_nlp"}
    assert [(each.action, each.project) for each in export("wandb", "mlflow", "mlruns")] == [("unchanged", "team/nlp")]


@settings(max_examples=25)
@given(
    st.sampled_from([("tensorboard", "board"), ("mlflow", "mlruns"), ("wandb", "wandb")]),
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from(["", "trainer_state.json", "runs", "valid.jsonl"])), max_size=6
    ),
)
def test_whichever_files_are_given_as_a_run_grows_it_stays_one_run_with_each_point_once(tmp_path, destination, calls):
    folder, step = Path(tempfile.mkdtemp(dir=tmp_path)), 0
    for number, (more, part) in enumerate([(3, ""), *calls, (1, "")]):
        step += more
        write(folder / "tune/trainer_state.json", trainer_state(curve(range(1, step + 1))))
        write(folder / "tune/valid.jsonl", jsonl({"step": n, "val_loss": 1 / n} for n in range(1, step + 1)))
        write_events(folder / "tune/runs/Nov14_10-00-00_node", range(step - more + 1, step + 1), suffix=str(number))
        (result,) = export(folder / "tune" / part, destination[0], folder / destination[1], verify=True)
        assert (result.error, result.differences, result.action == "created") == (None, [], number == 0)
    (run,) = read(folder / destination[1])
    assert [sorted(series.step.tolist()) for series in run.metrics.values()] == [[*range(1, step + 1)]] * 2
