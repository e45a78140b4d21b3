import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.logs import LAST_YEAR, curve, jsonl, points, torchtune, trainer_state, write, write_events
from trainlog_export import export, read
from trainlog_export.identity.precision import agree, finer


def steps_by_run(records, **options):
    return [run.metrics["loss"].step.tolist() for run in read(write("log.jsonl", jsonl(records)), **options)]


def test_going_back_to_the_first_step_starts_a_run_and_part_of_the_way_is_a_resume():
    records = curve([1, 2, 3]) + curve([1, 2, 3, 4], 2) + curve([3, 4, 5], 3)
    assert steps_by_run(records) == [[1, 2, 3], [1, 2, 3, 4, 3, 4, 5]]
    assert steps_by_run(records, split=True) == [[1, 2, 3], [1, 2, 3, 4], [3, 4, 5]]
    assert len(steps_by_run(records, split=False)) == 1


def test_going_back_to_before_the_second_record_starts_a_run():
    episodes = [111, 250, 402, 530], [218, 373, 505]
    assert steps_by_run(curve(episodes[0]) + curve(episodes[1], 2)) == list(episodes)


def test_going_back_with_another_interval_or_other_keys_starts_a_run():
    assert len(steps_by_run(curve([10, 20, 30, 40]) + curve([25, 50, 75], 2))) == 2
    assert len(steps_by_run(curve([10, 20, 30, 40]) + curve([20, 30, 40], 2, reward=1))) == 2


def test_validation_with_its_own_counter_splits_nothing():
    validation = [{"step": step, "val_loss": 0.5} for step in range(2)]
    assert len(steps_by_run(curve([1, 2]) + validation + curve([3, 4]))) == 1


def test_an_evaluation_before_the_first_step_goes_with_its_training():
    def training(scale):
        return [{"step": 0, "val_loss": scale}, *curve([1, 2], scale), {"step": 2, "val_loss": scale / 2}]

    runs = read(write("log.jsonl", jsonl(training(1) + training(4))))
    assert [points(run, "val_loss") for run in runs] == [[(0, 1), (2, 0.5)], [(0, 4), (2, 2)]]


def test_exact_repeats_are_dropped_and_counted():
    (run,) = read(write("log.jsonl", jsonl(curve([1, 1, 2]) + curve([2], 2))))
    assert (points(run), run.skipped) == ([(1, 0.25), (2, 0.2), (2, 0.4)], {"exact repeats": 1})
    (run,) = read("log.jsonl", last_per_step=True)
    assert points(run) == [(1, 0.25), (2, 0.4)]


def test_checkpoints_are_one_run_and_a_stranger_among_them_another():
    for step, scale in ((2, 1), (10, 1), (4, 1), (6, 5)):
        write(f"tune/checkpoint-{step}/trainer_state.json", trainer_state(curve(range(1, step + 1), scale)))
    assert sorted(len(run.metrics["loss"]) for run in read("tune")) == [6, 10]


def test_a_sibling_that_carries_on_is_the_same_run():
    write("jobs/job-1.txt", torchtune(range(1, 201)))
    write("jobs/job-2.txt", torchtune(range(151, 301), 1.01))
    write("jobs/job-3.txt", torchtune(range(1, 100), 3))
    runs = {run.name: run for run in read("jobs")}
    assert {name: len(run.metrics["loss"]) for name, run in runs.items()} == {"jobs/job-1": 350, "jobs/job-3": 99}
    assert (np.diff(runs["jobs/job-1"].metrics["loss"].time) > 0).all()


def test_a_sibling_that_could_carry_on_either_of_two_logs_stays_apart():
    for name, steps, scale in (("a", range(1, 9), 1), ("b", range(1, 9), 2), ("c", range(9, 12), 3)):
        write(f"jobs/{name}.txt", torchtune(steps, scale))
    assert len(list(read("jobs"))) == 3


@pytest.mark.parametrize(
    "others",
    [
        {"cooldown-linear": (curve(range(9, 15), 2), 0), "cooldown-cosine": (curve(range(9, 15), 3), 0)},
        {"inside": (curve(range(3, 7), 2), 0)},
        {"older": (curve(range(9, 15), 2), -200 * 86400)},
        {"other-keys": (curve(range(9, 15), 2, reward=1), 0)},
    ],
    ids=lambda others: next(iter(others)),
)
def test_branches_and_strangers_are_not_taken_for_a_resume(others):
    write("jobs/pretrain.jsonl", jsonl(curve(range(1, 9), accuracy=0.5)))
    for name, (records, age) in others.items():
        write(f"jobs/{name}.jsonl", jsonl(records), LAST_YEAR + age)
    assert sorted(run.name for run in read("jobs")) == sorted(["pretrain", *others])


def test_a_counter_that_two_runs_share_does_not_make_them_one():
    write("jobs/adam.csv", "step,tokens,loss\n" + "".join(f"{n},{n * 4096},{1 / n}\n" for n in range(1, 6)))
    write("jobs/muon.jsonl", jsonl({"step": n, "tokens": n * 4096, "train_loss": 2 / n} for n in range(1, 6)))
    assert sorted(run.name for run in read("jobs")) == ["adam", "muon"]


def test_a_copy_in_a_runs_folder_is_that_run_but_equal_logs_of_a_sweep_stay_apart():
    for path in ("bert/train.txt", "bert/backup.txt", "gpt/rank0.txt", "gpt/rank1.txt", "sweep/a.txt", "sweep/b.txt"):
        write(path, torchtune([1, 2]))
    assert sorted(run.name for run in read(".")) == ["a", "b", "bert", "gpt"]


def test_a_file_of_validation_results_joins_its_training():
    write("bert/train.jsonl", jsonl(curve([1, 2, 3, 4])))
    write("bert/valid.jsonl", jsonl({"step": step, "val_loss": 1 / step} for step in (2, 4)))
    write("bert/test.jsonl", jsonl([{"step": 4, "test_loss": 0.5}]))
    assert [(run.name, sorted(run.metrics)) for run in read("bert")] == [("bert", ["loss", "test_loss", "val_loss"])]
    (result,) = export("bert", dry_run=True)
    assert sorted(path.rpartition("/")[2] for path in result.joined) == ["test.jsonl", "valid.jsonl"]


def test_twins_give_the_finer_values_and_the_better_clock():
    write("tune/checkpoint-4/trainer_state.json", trainer_state(curve(range(1, 5))))
    write_events("tune/runs/Nov14_10-00-00_node", range(1, 7))
    write_events("tune/runs/Nov13_10-00-00_node", range(1, 7), 2)
    runs = {run.name: run for run in read("tune")}
    joined = runs["tune"]
    assert len(runs) == 2
    assert points(joined)[:4] == [(step, 1 / (step + 3)) for step in range(1, 5)]
    assert (joined.time, joined.metrics["loss"].time.tolist()) == (
        "recorded",
        [LAST_YEAR - 900 + s for s in range(1, 7)],
    )


def test_a_run_exported_from_its_events_is_extended_when_its_checkpoints_come():
    def exported():
        (result,) = export("tune", "tensorboard", "board", verify=True)
        assert result.verified, result.differences
        return result.action, result.new_points

    write_events("tune/runs/Nov14_10-00-00_node", range(1, 4))
    assert exported() == ("created", 3)
    write("tune/checkpoint-2/trainer_state.json", trainer_state(curve(range(1, 3))))
    assert exported()[1] == 0
    write("tune/checkpoint-5/trainer_state.json", trainer_state(curve(range(1, 6))))
    assert exported() == ("extended", 2)
    assert exported() == ("unchanged", 0)


@given(st.lists(st.floats(1e-4, 1e3), min_size=1, max_size=20), st.sampled_from(["{:.2f}", "{:.4f}", "{:.3e}"]))
def test_values_agree_with_their_printed_form(values, layout):
    precise, printed = np.array(values), np.array([float(layout.format(value)) for value in values])
    assert agree(precise, printed).all()
    assert agree(precise.astype(np.float32).astype(float), printed).all()
    assert not agree(precise * 1.2 + 0.2, printed).any()


def test_four_decimals_are_finer_than_their_float32():
    printed = np.array([5.2917, 4.9997])
    narrowed = printed.astype(np.float32).astype(float)
    assert finer(printed, narrowed).tolist() == finer(narrowed, printed).tolist() == printed.tolist()
