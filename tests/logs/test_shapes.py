"""Histories in the shapes that people give them, and tables that only resemble one."""

import json
import pickle
from collections import deque

import numpy as np
import pytest

from trainlog_export.errors import NoMetricsError

from .reading import curves, json_lines, read_run, read_runs

FALLING = [2.0, 1.5, 1.25, 1.0, 0.75, 0.5]
RISING = FALLING[::-1]


def table(header, rows):
    return "".join(f"{','.join(map(str, row))}\n" for row in [header.split(","), *rows] if row != [""])


def steps(run):
    return {name: series.step.tolist() for name, series in run.metrics.items() if name != "epoch"}


@pytest.mark.parametrize("counter", ["n_iter", "Epoch Number", "tokens", "i"])
def test_a_column_that_rises_in_steps_is_the_step_under_any_name(counter):
    run = read_run(table(f"{counter},loss", zip(range(0, 60, 10), FALLING, strict=True)), "a.csv")
    assert (run.step_from, steps(run)) == (counter, {"loss": [0, 10, 20, 30, 40, 50]})


def test_a_counter_that_stands_still_over_another_is_not_counted_on():
    rows = [(step, episode, step + episode / 2) for step in (100, 200, 300) for episode in (0, 1)]
    assert steps(read_run(table("timestep,episode,reward", rows), "a.csv"))["reward"] == [100, 100, 200, 200, 300, 300]


def test_local_epochs_are_counted_on_over_the_rounds():
    rows = [(turn, client, epoch, 1 / (turn + epoch)) for turn in (1, 2, 3) for client in (0, 1) for epoch in (1, 2)]
    run = read_run(table("round,client,epoch,loss", rows), "a.csv")
    assert steps(run)["client 0/loss"] == steps(run)["client 1/loss"] == [1, 2, 3, 4, 5, 6]


def test_a_text_that_takes_turns_names_curves_and_one_in_blocks_names_runs():
    rows = [(epoch, name, 1 / epoch) for epoch in (1, 2, 3) for name in ("cats", "dogs")]
    assert steps(read_run(table("epoch,data,loss", rows), "a.csv")) == {"cats/loss": [1, 2, 3], "dogs/loss": [1, 2, 3]}
    runs = read_runs(table("epoch,data,loss", sorted(rows, key=lambda row: row[1])), "a.csv")
    assert [(run.name, run.left_behind) for run in runs] == [("cats", []), ("dogs", [])]


@pytest.mark.parametrize(("closing", "name"), [({"event": "end"}, "end/loss"), ({"step": None}, "summary/loss")])
def test_the_mean_of_an_epoch_stays_out_of_the_curve_of_steps(closing, name):
    records = [{"event": "step", "step": step, "loss": 1 / step} for step in range(1, 7)]
    records = [*records[:3], records[2] | closing | {"loss": 5}, *records[3:], records[5] | closing | {"loss": 4}]
    assert steps(read_run(json_lines(*records))) == {"loss": [1, 2, 3, 4, 5, 6], name: [3, 6]}


def test_a_row_of_averages_below_an_index_is_named_and_no_point():
    run = read_run(",loss,acc\n0,2.5,0.1\n1,1.5,0.2\nAverage,2,0.15\n", "a.csv")
    assert curves(run)["loss"] == [(1, 2.5), (2, 1.5)]
    assert "rows with text for a step, such as 'Average,2,0.15'" in run.left_behind


def test_a_row_above_the_header_tells_apart_names_that_come_twice():
    run = read_run(",train,,val,\nepoch,loss,acc,loss,acc\n1,2.5,0.1,2.7,0.1\n2,1.5,0.2,1.7,0.2\n", "a.csv")
    assert list(steps(run)) == ["train/loss", "train/acc", "val/loss", "val/acc"]


def test_rows_may_have_one_cell_more_than_the_header():
    assert curves(read_run("loss,val_loss\n1,2.5,3.5\n2,1.5,2.5\n", "a.csv"))["val_loss"] == [(1, 3.5), (2, 2.5)]
    assert read_run("epoch,loss\n1,2.5,3.5\n2,1.5,2.5\n", "a.csv").left_behind == ["column 3 (it has no name)"]


@pytest.mark.parametrize(
    ("name", "content", "metrics"),
    [
        ("history.json", json.dumps({"train": FALLING, "val": FALLING}), ["train", "val"]),
        ("history.json", json.dumps({"loss": [0.5], "val_loss": [0.75]}), ["loss", "val_loss"]),
        ("history.json", json.dumps({"d_loss": list(zip(FALLING, RISING, strict=True))}), ["d_loss/0", "d_loss/1"]),
        ("history.json", json.dumps({"loss": FALLING, "y_pred": [0.5] * 9, "class_acc": [0.5] * 3}), ["loss"]),
        ("losses.json", json.dumps(dict(enumerate(FALLING))), ["losses"]),
        ("history.csv", table("", [("", *range(6)), ("loss", *FALLING), ("acc", *RISING)]), ["loss", "acc"]),
        ("lr=0.1.csv", table("", zip(range(5, 35, 5), FALLING, strict=True)), ["lr=0.1"]),
        ("loss_lr_0.01.txt", table("", zip(FALLING)), ["loss"]),
        ("loss2.txt", table("", zip(FALLING)), ["loss"]),
        ("history.txt", pickle.dumps({"loss": FALLING}), ["loss"]),
        ("loss.txt", table("Train loss", zip(FALLING)) + table("Val loss", zip(RISING)), ["Train loss", "Val loss"]),
        ("history.json", json.dumps({"losses": [{"g": each} for each in FALLING]}), ["losses/g"]),
        ("a.json", json.dumps({"epoch_1": {"loss": 2}, "epoch_2": {"loss": 1}, "best": 2}), ["loss", "epoch"]),
        ("history.pkl", pickle.dumps(({"loss": FALLING}, 0.5)), ["loss"]),
        ("returns.txt", table("", zip(RISING)), ["returns"]),
        ("history.pkl", pickle.dumps((FALLING, RISING[:5])), ["history/0", "history/1"]),
        ("history.pkl", pickle.dumps({"loss": deque(FALLING)}), ["loss"]),
        ("history.pkl", pickle.dumps([{"val_loss": each, "lrs": [0.1] * 40} for each in FALLING]), ["val_loss"]),
    ],
    ids=range(18),
)
def test_what_a_history_lacks_in_names_its_file_may_have(name, content, metrics):
    assert list(read_run(content, name).metrics) == metrics


def test_the_batches_of_each_epoch_make_one_curve():
    losses = np.linspace(3, 1, 12 * 20)
    run = read_run(json.dumps({"loss": losses.reshape(12, 20).tolist()}))
    assert run.metrics["loss"].value.tolist() == losses.tolist()
    assert run.warnings == ["loss has 12 rows of values, which are put one after the other"]


@pytest.mark.parametrize("history", [{"loss": FALLING}, [{"epoch": 1, "loss": 2.0}, {"epoch": 2, "loss": 1.0}]])
@pytest.mark.parametrize("wrap", [list, lambda each: {"experiments": each}])
def test_a_list_of_experiments_gives_a_run_each(history, wrap):
    runs = read_runs(json.dumps(wrap([{"name": name, "lr": 0.5, "history": history} for name in "ab"])))
    assert [(run.name, run.params, run.metrics["loss"].value[0]) for run in runs] == [
        ("a", {"lr": 0.5}, 2.0),
        ("b", {"lr": 0.5}, 2.0),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("grid.csv", table("batch_size,epochs,loss", [(size, n, 1 / n) for size in (8, 16) for n in (5, 10, 30)])),
        ("best.csv", table("name,epoch,loss,acc", zip("abcdef", (5, 5, 10, 10, 15, 20), FALLING, RISING, strict=True))),
        ("search.csv", table("iteration,dropout,accuracy", [(n, n % 3 / 10, n % 4 / 5) for n in range(12)])),
        ("models.csv", table("model,split,accuracy", [(name, on, 0.5) for name in "abc" for on in ("val", "test")])),
        ("mse.csv", table("id,predicted,error", zip(range(6), FALLING, RISING, strict=True))),
        ("scores.txt", table("", zip([0.5, 0.1, 0.9, 0.2, 0.8, 0.4]))),
        ("training_log.csv", table("date,run,swim", [(f"1/{day}/2015", day % 4, day % 3) for day in range(1, 29)])),
    ],
    ids=range(7),
)
def test_what_only_resembles_a_log_is_refused(name, content):
    with pytest.raises(NoMetricsError):
        read_runs(content, name)


def test_curves_with_no_name_of_a_training_come_with_a_warning():
    content = table("step,pressure", enumerate(FALLING))
    assert "neither its name nor any field's" in read_run(content, "a.csv").warnings[0]
    assert not read_run(content, "a.csv", step_key="step").warnings


def test_tables_side_by_side_have_their_own_steps():
    rows = "0,2.5,,0,3.5\n10,1.5,,50,2.5\n,,,100,1.5\n"
    runs = read_runs(f"small,,,large,\nstep,loss,,step,loss\n{rows}", "a.csv")
    assert [(run.name, steps(run)) for run in runs] == [("small", {"loss": [0, 10]}), ("large", {"loss": [0, 50, 100]})]
    run = read_run(f"step,loss,,step,val_loss\n{rows}", "a.csv")
    assert steps(run) == {"loss": [0, 10], "val_loss": [0, 50, 100]}


def test_a_side_table_that_counts_by_itself_is_no_part_of_the_first():
    rows = [(n, 1 / n, "", 25 * n, n / 8) for n in (1, 2, 3)]
    runs = read_runs(table("episode,reward,,saved,score", rows), "a.csv")
    assert list(map(steps, runs)) == [{"reward": [1, 2, 3]}, {"score": [25, 50, 75]}]


def test_a_note_beside_a_bare_value_costs_no_point():
    run = read_run('2.5,"first try, 3 layers"\n' + "1.5,\n" * 20, "loss.csv")
    assert (len(run.metrics["loss"]), len(run.left_behind)) == (21, 1)


@pytest.mark.parametrize(
    "rows", ["time,loss\n10:01:00,2.5\n10:02:00,1.5\nTotal,4", ",step,loss\n,1,2.5\n,2,1.5\nTotal,3,4"]
)
def test_a_row_of_totals_is_no_point_wherever_its_word_stands(rows):
    assert curves(read_run(rows + "\n", "a.csv"))["loss"] == [(1, 2.5), (2, 1.5)]


@pytest.mark.parametrize("document", [{"val": {"loss": FALLING}}, [{"loss": FALLING}, {"loss": RISING}]])
def test_a_stray_comma_is_shown_with_its_place(document):
    text = json.dumps(document, indent=2)
    with pytest.raises(NoMetricsError, match=r"not valid JSON at line \d+"):
        read_runs(f"{text[:-2]},{text[-2:]}", "a.json")


def test_the_index_beside_a_lone_column_is_no_value():
    assert read_run(table(",loss", enumerate(FALLING)), "a.csv").metrics["loss"].value.tolist() == FALLING


def test_histories_with_the_same_names_do_not_replace_each_other():
    runs = read_runs(json.dumps({"cnn_history": {"loss": FALLING}, "rnn_history": {"loss": RISING}}))
    assert [(run.name, run.metrics["loss"].value[0]) for run in runs] == [("cnn_history", 2), ("rnn_history", 0.5)]


def test_a_list_of_epochs_beside_a_list_of_steps():
    val = [{"epoch": epoch, "loss": 1 / epoch} for epoch in (1, 2)]
    train = [{"step": step, "loss": 1 / step} for step in range(1, 7)]
    run = read_run(json.dumps({"train": [each | {"epoch": (each["step"] + 2) // 3} for each in train], "val": val}))
    assert (steps(run)["val/loss"], run.warnings) == ([3, 6], [])
    run = read_run(json.dumps({"train": train, "val": val}))
    assert (steps(run)["val/loss"], len(run.warnings)) == ([1, 2], 1)


def test_a_warning_says_where_another_training_may_begin():
    losses = [3, 2.9, 2.8, 1, 0.99, 0.98, 0.97, 0.96, 0.95]
    (warning,) = read_run(table("", zip(losses * 2)), "loss.txt").warnings
    assert warning.startswith("at record 10, 'loss' is back where it began")
    (warning,) = read_run(table("step,loss", zip([1, 2, 3, 4, 3, 4], FALLING, strict=True)), "a.csv").warnings
    assert warning.startswith("step 4 is followed by 3")
