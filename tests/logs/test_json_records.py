import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trainlog_export
from tests.logs.reading import curves, json_lines, read_run, read_runs
from trainlog_adapters.logs.json import stream as json_stream
from trainlog_adapters.logs.json.fields import fields_of
from trainlog_adapters.logs.json.prefixed import Prefixed
from trainlog_export.errors import NoMetricsError, SourceError

RECORDS = [{"step": 1, "loss": 0.5}, {"step": 2, "loss": 0.25, "val": {"acc": 0.75}}, {"step": 3, "loss": 0.125}]
LINES = json_lines(*RECORDS)
CURVES = {"loss": [(1, 0.5), (2, 0.25), (3, 0.125)], "val/acc": [(2, 0.75)]}
WRITTEN = {
    "lines": LINES,
    "no last line end": LINES.rstrip(),
    "crlf": LINES.replace("\n", "\r\n"),
    "cr": LINES.replace("\n", "\r"),
    "blank lines": "\n" + LINES.replace("\n", "\n\n"),
    "utf-16": LINES.encode("utf-16"),
    "bom": LINES.encode("utf-8-sig"),
    "title": "Second try\n" + LINES,
    "warning between": LINES.replace("\n", "\nUserWarning: [slow] {x}\n", 1),
    "one line": LINES.replace("\n", ""),
    "indented objects": "".join(json.dumps(record, indent=2) + "\n" for record in RECORDS),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=4),
    "inside an object": json.dumps({"history": RECORDS}, indent=1),
    "by step": json.dumps({f"step_{record['step']}": record for record in RECORDS}),
    "lists": json.dumps({"step": [1, 2, 3], "loss": [0.5, 0.25, 0.125], "val/acc": [None, 0.75, None]}),
    "wrapped": json_lines(*({"step": record["step"], "metrics": record | {"step": None}} for record in RECORDS)),
    "behind a prefix": "".join(f"LOG: {line}\n" for line in LINES.splitlines()),
    "steps and values": json.dumps(
        {name: {"steps": [s for s, _ in curve], "values": [v for _, v in curve]} for name, curve in CURVES.items()}
    ),
    "pairs": json.dumps(CURVES),
    "points": json.dumps({name: [{"step": s, "value": v} for s, v in curve] for name, curve in CURVES.items()}),
    "values by step": json.dumps({name: dict(curve) for name, curve in CURVES.items()}),
    "a counter for each list": json.dumps(
        {"train_steps": [1, 2, 3], "loss": [0.5, 0.25, 0.125], "val_steps": [2], "val/acc": [0.75]}
    ),
    "lists by phase": json.dumps(
        {"step": [1, 2, 3], "train": {"loss": [0.5, 0.25, 0.125]}, "val": {"acc": [None, 0.75, None]}}
    ),
    "records by phase": json.dumps(
        {"step": [1, 2, 3], "train": [{"loss": v} for _, v in CURVES["loss"]], "val": [{}, {"acc": 0.75}, {}]}
    ),
    "beside other lists": json.dumps({"history": RECORDS, "confusion": [[1, 2], [3, 4]], "wrong": [{"id": 7}]}),
    "a data frame": json.dumps(
        {"step": {0: 1, 1: 2, 2: 3}, "loss": {0: 0.5, 1: 0.25, 2: 0.125}, "val/acc": {0: None, 1: 0.75, 2: None}}
    ),
    "a split data frame": json.dumps(
        {"columns": ["step", "loss", "val/acc"], "data": [[1, 0.5, None], [2, 0.25, 0.75], [3, 0.125, None]]}
    ),
    "numbers as text": LINES.replace("0.25", '"0.25"').replace(": 3", ': "3/10"'),
}


@pytest.mark.parametrize("form", WRITTEN)
def test_every_way_of_writing_gives_the_same_run(form):
    run = read_run(WRITTEN[form])
    assert (curves(run), run.warnings) == (CURVES, [])


def test_a_history_of_lists_is_numbered():
    run = read_run(json.dumps({"accuracy": [0.5] * 20_000, "loss": [0.25] * 20_000, "config": {"lr": 0.1}}))
    assert (run.step_from, run.params, curves(run)["loss"][-1]) == ("record number", {"lr": 0.1}, (20_000, 0.25))


def test_lists_of_other_lengths_are_not_paired_up():
    run = read_run(json.dumps({"step": [10, 20, 30], "loss": [3, 2, 1], "val_loss": [5]}))
    assert (curves(run), run.skipped) == ({"loss": [(10, 3), (20, 2), (30, 1)]}, {"lists": 1})


def test_short_lists_are_metrics_and_long_ones_are_counted():
    run = read_run(json_lines(*({"epoch": n, "loss": 1, "ap": [0.5, 0.75], "weights": [0] * 99} for n in (0, 1))))
    assert (set(run.metrics), run.skipped) == ({"loss", "ap/0", "ap/1", "epoch"}, {"lists": 2})


def test_two_paths_that_spell_one_name_both_survive():
    run = read_run(json_lines({"step": 1, "a/loss": 1, "a": {"loss": 2}}, {"step": 2, "a/loss": 3, "a": {"loss": 4}}))
    assert curves(run) == {"a/loss": [(1, 1), (2, 3)], "a/loss_2": [(1, 2), (2, 4)]}


def test_settings_are_params_of_the_training_that_follows():
    first, second = ({"lr": lr, "batch_size": 8, "epochs": 5} for lr in (0.1, 0.2))
    run = read_run(json_lines(first, *RECORDS, second, *RECORDS))
    assert (set(run.metrics), run.params, run.later_params) == (set(CURVES), first, [(3, second)])


def test_a_killed_line_costs_no_other():
    run = read_run(LINES.replace('{"step": 3', '{"step": 9, "lo{"step": 3') + '{"step": 4, "loss": 0.5, "lr": 0.00')
    assert curves(run) == CURVES | {"loss": [*CURVES["loss"], (4, 0.5)]}
    assert run.skipped == {"damaged records": 1}
    assert len(run.warnings) == 2


@pytest.mark.parametrize(
    "text",
    [
        json_lines(*({"id": n, "text": f"Epoch {n}, loss: 0.{n}", "label": n % 2} for n in range(9))),
        json_lines(*({"step": 1, "prompt": f"{n} " * 300, "reward": n % 2} for n in range(9))),
        json.dumps({"epoch": 3.0, "eval_loss": 0.5, "eval_runtime": 2.5}, indent=4),
        json.dumps({"epochs": 10, "lr": 0.001}),
        json.dumps([{"model": "a", "accuracy": 0.5, "loss": 1}, {"model": "b", "accuracy": 0.6, "loss": 2}], indent=1),
        json.dumps({"version": "1.0", "vocab": {f"token{n}": n for n in range(9000)}}),
        json.dumps({str(n): {"precision": 0.5, "recall": n / 9, "support": 10} for n in range(3)}, indent=1),
        json.dumps({"accuracy": 0.8, "per_class_acc": {"0": 0.5, "1": 0.7, "2": 0.9}}, indent=1),
        "[]",
        "{}",
        json.dumps({"step": 1, "loss": 2} | {f"token{n}": n for n in range(60_000)}),
    ],
    ids=range(11),
)
def test_other_json_is_not_a_log(text):
    with pytest.raises(NoMetricsError, match=r"JSON|no metric"):
        read_run(text, "data.json")


def test_settings_stay_settings_when_a_later_record_shares_a_name_with_them():
    settings, end = {"lr": 0.5, "batch_size": 8, "num_steps": 3}, {"num_steps": 3}
    run = read_run(json_lines(settings) + LINES + json_lines(end))
    assert (curves(run), run.params) == (CURVES, settings)


def test_mmengine_with_a_learning_rate_for_each_optimizer():
    training = {"generator.lr": 0.5, "data_time": 1, "time": 2, "step": 50}
    run = read_run(json_lines(training, {"psnr": 30.5, "step": 1}))
    assert (run.format, curves(run)["val/psnr"]) == ("mmengine_scalars", [(50, 30.5)])


def test_limits(monkeypatch):
    for depth in (150, 100_000):
        with pytest.raises(SourceError, match="nested over 100"):
            read_run(LINES + '{"step": 4, "a": ' + '{"a": ' * depth + "1" + "}" * (depth + 1) + "\n")
    with pytest.raises(SourceError, match="50,000 different metric names"):
        read_run(LINES + json_lines({"step": 4} | {f"m{n}": 1 for n in range(50_001)}))
    with pytest.raises(SourceError, match=r"10,000 records are not valid JSON.*line 4, column 10"):
        read_run(LINES + '{"step": oops}\n' * 10_002)
    monkeypatch.setattr(json_stream, "MAX_RECORD", 2**20)
    with pytest.raises(SourceError, match="line 4, column 1 is over 1 MB"):
        read_run(LINES + '{"step": 4, "text": "' + "x" * 2**21 + '"}\n')


def test_llamafactory():
    line = {"total_steps": 9, "lr": 0.5, "eval_loss": None, "percentage": 1.5, "remaining_time": "0:00:09"}
    run = read_run(json_lines(line | {"current_steps": 5, "elapsed_time": "1 day, 0:00:02"}))
    assert (run.format, curves(run), run.metrics["lr"].time.tolist()) == ("llamafactory", {"lr": [(5, 0.5)]}, [86402])
    assert run.live["mlflow"].names == {"lr": "learning_rate"}
    assert run.live["tensorboard"].names == {"lr": "train/learning_rate"}


def test_ms_swift_summary_is_not_read_twice():
    line = {"loss": 0.5, "global_step/max_steps": "10/438", "percentage": "2.28%", "elapsed_time": "1m 42s"}
    run = read_run(json_lines(line, {"global_step": 10, "memory": 1.5, "log_history": [{"loss": 0.5, "step": 10}]}))
    assert (run.format, curves(run), run.metrics["loss"].time.tolist()) == ("ms_swift", {"loss": [(10, 0.5)]}, [102])


def test_mmengine_validation_is_at_the_training_step():
    training = {"lr": 0.1, "data_time": 1, "time": 2, "epoch": 1, "iter": 60, "step": 60}
    run = read_run(json_lines(training, {"coco/AP": 0.5, "data_time": 3, "time": 4, "step": 1}))
    found = curves(run)
    assert (found["val/coco/AP"], found["time"], found["val/time"]) == ([(60, 0.5)], [(60, 2)], [(60, 4)])
    assert run.live["tensorboard"].names["val/coco/AP"] == "coco/AP"
    assert "iter" not in found


def test_mmcv_takes_the_epoch_length_from_the_text_log(tmp_path):
    lines = [{"mode": "train", "epoch": e, "iter": i, "data_time": 1, "loss": 1} for e in (1, 2) for i in (50, 100)]
    text = json_lines({"env_info": "linux", "seed": 0}, *lines)
    assert read_run(text, "a.log.json").metrics["loss"].step.tolist() == [50, 100, 150, 200]
    (tmp_path / "a.log").write_text("INFO - Epoch [1][50/107]\tloss: 1\n")
    assert read_run(text, "a.log.json").metrics["loss"].step.tolist() == [50, 100, 157, 207]


def test_histories_of_several_models():
    runs = read_runs(json.dumps({name: {"loss": [3, 2, 1], "val_loss": [4, 3, 2]} for name in ("small", "large")}))
    assert [(run.name, run.points) for run in runs] == [("small", 6), ("large", 6)]


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(0, 9)), min_size=1, max_size=4), st.integers(1, 3))
def test_records_of_one_shape_give_the_columns_that_mixed_ones_do(shapes, repeats):
    records = shapes * repeats
    expected = {key: [(row, each[key]) for row, each in enumerate(records) if key in each] for key in "abc"}
    found = {name: list(zip(rows.tolist(), values, strict=True)) for name, rows, values in fields_of(records)}
    assert found == {key: cells for key, cells in expected.items() if cells}


def test_what_is_no_curve_is_kept_or_named():
    document = {"epoch": [1, 2], "loss": [2, 1], "batch_loss": [3, 2, 1], "classes": ["a"], "lr": 0.5, "best_acc": 0.9}
    run = read_run(json.dumps(document))
    assert (run.params, run.summary) == ({"lr": 0.5}, {"best_acc": 0.9})
    assert [line.split()[1] for line in run.left_behind] == ["'classes'"]
    assert curves(run)["batch_loss"] == [(1, 3), (2, 2), (3, 1)]
    assert run.warnings == ["batch_loss is as long as no counter, so its 3 points are numbered from 1"]


@pytest.mark.parametrize(
    "write", [json.dumps, lambda folds: json_lines(*folds), lambda folds: json.dumps({"cv": folds})]
)
def test_each_history_of_a_list_is_a_run(write):
    runs = read_runs(write([{"loss": [3, 2, n], "val_loss": [4, 3, n]} for n in (0, 1)]))
    assert [curves(run)["val_loss"] for run in runs] == [[(1, 4), (2, 3), (3, n)] for n in (0, 1)]


def test_parallel_lists_keep_their_times():
    curve = {"steps": [10, 20], "timestamps": [1700000000.5, 1700000060.5], "values": [0.5, 0.25]}
    assert read_run(json.dumps({"train.loss": curve})).metrics["train.loss"].time.tolist() == curve["timestamps"]


def test_stylegan_gives_its_means_on_thousands_of_images():
    ticks = [{"Loss/G": 2.5 - n, "Progress/tick": n, "Progress/kimg": 4.032 * n} for n in range(3)]
    run = read_run(json_lines(*({k: {"num": 1, "mean": v, "std": 0} for k, v in tick.items()} for tick in ticks)))
    assert (run.format, curves(run)["Loss/G"]) == ("stylegan", [(0, 2.5), (4, 1.5), (8, 0.5)])


def test_dllogger():
    steps = [("PARAMETER", {"warmup": 5}), *(([e, b], {"loss": e + b}) for e in (0, 1) for b in (0, 1))]
    records = [{"elapsedtime": "1.0", "type": "LOG", "step": step, "data": data} for step, data in steps]
    run = read_run("".join(f"DLLL {json.dumps(record)}\n" for record in records))
    assert (run.params, curves(run)["loss"]) == ({"warmup": 5}, [(0, 0), (1, 1), (2, 1), (3, 2)])


@given(st.integers(1, 30))
def test_a_prefix_is_taken_off_in_pieces_of_any_size(size):
    text, fed = 'LOG {"a": "LOG {"}\nL\nLOG {"b": 1}\n', []
    parser = Prefixed("LOG ", SimpleNamespace(feed=fed.append))
    for at in range(0, len(text), size):
        parser.feed(text[at : at + size])
    assert "".join(fed) == '    {"a": "LOG {"}\nL\n    {"b": 1}\n'


def test_lists_of_records_under_other_names_are_runs():
    runs = read_runs(json.dumps({"small": RECORDS, "large": RECORDS}))
    assert {run.name: curves(run) for run in runs} == {"small": CURVES, "large": CURVES}


def test_each_run_keeps_its_own_single_values():
    models = {name: {"loss": [3, 2, 1], "lr": lr, "test_acc": lr * 2} for name, lr in (("small", 0.25), ("large", 0.5))}
    runs = read_runs(json.dumps(models | {"sizes": [8, 16]}))
    assert [(run.params, run.summary) for run in runs] == [({"lr": lr}, {"test_acc": 2 * lr}) for lr in (0.25, 0.5)]


@pytest.mark.parametrize("names", [("acc", "val_acc"), ("episode_rewards", "episode_lengths")])
def test_a_history_needs_no_loss(names):
    assert tuple(read_run(json.dumps({name: [0.5, 0.75, 0.625] for name in names})).metrics) == names


@pytest.mark.parametrize(
    "document",
    [
        {"memory": {"1": {"peak_mb": 10.5}, "8": {"peak_mb": 80.5}, "64": {"peak_mb": 640.5}}},
        {"seen": {"0": 2, "1": 9}},
    ],
)
def test_numbers_as_keys_are_steps_only_of_metrics(document):
    with pytest.raises(NoMetricsError):
        read_run(json.dumps(document, indent=2), "history.json")


def test_a_history_for_each_model_in_a_file_named_after_the_loss():
    history = {"it": [0, 10, 20], "train": [0.5, 0.25, 0.125]}
    runs = read_runs(json.dumps({"small": history, "large": history}, indent=2), "loss_history.json")
    assert {run.name: curves(run)["train"][-1] for run in runs} == {"small": (20, 0.125), "large": (20, 0.125)}


@pytest.mark.parametrize("first", [[1, 2, 3, 4], [1, 2, 2, 3, 4, 5, 6]])
def test_an_appended_training_of_one_record_stays_apart(tmp_path, first):
    steps = [*first, 1, 1, 2, 3, 4]
    (tmp_path / "log.jsonl").write_text(json_lines(*({"step": n, "loss": 1 / at} for at, n in enumerate(steps, 1))))
    assert sorted(run.points for run in trainlog_export.read(tmp_path)) == [1, 4, len(first)]
