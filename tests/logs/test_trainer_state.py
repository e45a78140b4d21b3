import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.logs.reading import curves, read_path, read_run, state
from trainlog_adapters.logs.json.short_state import read_short_state
from trainlog_export.errors import NoMetricsError, SourceError
from trainlog_export.files import File
from trainlog_export.source import Reading

TRAINING = [{"epoch": step / 20, "loss": 1.0, "step": step} for step in (10, 20)]


@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
def test_every_kind_of_entry(indent):
    run = read_run(
        state(
            {"epoch": 0, "eval_loss": math.nan, "step": 0},
            {"epoch": 0.5, "loss": 2.5, "grad_norm": math.inf, "sample": 'a "}, {" b', "step": 10},
            {"epoch": 0.5, "eval_loss": 2.0, "eval_f1": {"cat": 0.25}, "step": 10},
            {"epoch": 0.5, "predict_loss": 3, "grad_norm": "tensor(0.5, device='cuda:0')", "nothing": None},
            indent=indent,
        )
    )
    found = curves(run)
    assert math.isnan(found["eval_loss"][0][1])
    assert found.pop("eval_loss")[1] == (10, 2.0)
    assert found == {
        "loss": [(10, 2.5)],
        "grad_norm": [(10, math.inf), (10, 0.5)],
        "eval_f1/cat": [(10, 0.25)],
        "predict_loss": [(10, 3.0)],
        "epoch": [(0, 0.0), (10, 0.5)],
    }
    assert (run.format, run.step_from, run.skipped, run.warnings) == (
        "hf_trainer_state",
        "step",
        {"text values": 1},
        [],
    )


def test_settings_are_params_and_progress_is_not():
    run = read_run(
        state(*TRAINING, global_step=20, best_metric=0.5, max_steps=40, num_train_epochs=2**63 - 1, tokens={"all": 9})
    )
    assert run.params == {"max_steps": 40, "num_train_epochs": 2**63 - 1}
    assert run.tags == {
        "global_step": "20",
        "best_metric": "0.5",
        "tokens": '{"all": 9}',
        "stopped_at": "step 20 of 40",
    }


def test_live_names():
    entry = dict.fromkeys(["loss", "eval_loss", "test_f1", "predict_loss", "train/acc", "memory(GiB)", "train_loss"], 1)
    run = read_run(state(entry | {"step": 1}))
    sectioned = {
        "loss": "train/loss",
        "eval_loss": "eval/loss",
        "test_f1": "test/f1",
        "predict_loss": "train/predict_loss",
        "train/acc": "train/train/acc",
        "memory(GiB)": "train/memory(GiB)",
    }
    assert run.live["tensorboard"].names == sectioned | {"train_loss": "train/train_loss"}
    assert (run.live["wandb"].names, run.live["wandb"].summary) == (sectioned, {"train_loss"})
    assert run.live["mlflow"].names == {"memory(GiB)": "memory_GiB_"}
    assert run.step_key == "train/global_step"


@pytest.mark.parametrize(
    ("key", "values", "elapsed"),
    [
        ("train_speed(iter/s)", [0.5, 0.4, 0.5], [20, 50, 60]),
        ("train_speed(iter/s)", [0.5, 0.5, 2.0], [20, 40, 55]),  # resumed after step 20
        ("train_speed(s/it)", [2, 2.5, 2], [20, 50, 60]),
        ("train_runtime", [20, 50, 60], [20, 50, 60]),
    ],
)
def test_elapsed_time(key, values, elapsed):
    run = read_run(state(*({"loss": 1, key: value, "step": 10 * n} for n, value in enumerate(values, 1))))
    assert (run.time, run.metrics["loss"].time.tolist()) == ("derived", elapsed)


@pytest.mark.parametrize(
    ("evaluation", "mean_loss", "duration"), [(10, 1.0, 100), (150, 1.0, None), (10, 0.5, None)], ids=str
)
def test_runtime_is_the_duration_unless_it_covers_one_leg(evaluation, mean_loss, duration):
    closing = {"train_runtime": 100, "train_loss": mean_loss, "step": 20}
    afterwards = {"eval_runtime": 500, "step": 20}
    assert (
        read_run(state(*TRAINING, {"eval_runtime": evaluation, "step": 20}, closing, afterwards)).duration == duration
    )


def test_a_cut_anywhere_gives_only_true_points():
    history = [{"epoch": 0.125 * n, "loss": 1.0625 * n, "step": 100 * n, "token_acc": 0.03125 * n} for n in (1, 2, 3)]
    text = state(*history, max_steps=1234).rstrip()
    whole, seen = curves(read_run(text)), 0
    for end in range(text.index("}") + 1, len(text)):
        run = read_run(text[:end])
        assert all(points == whole[name][: len(points)] for name, points in curves(run).items())
        assert run.params in ({}, {"max_steps": 1234})
        assert "cut off" in run.warnings[0]
        assert run.points >= seen
        seen = run.points
    assert len(read_run(text[: text.rindex("token_acc")]).metrics["loss"]) == 3


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("damaged", range(3))
def test_a_damaged_entry_costs_no_other(indent, damaged):
    text = state(*({"loss": n + 0.5, "step": n} for n in range(3)), indent=indent, max_steps=3)
    text = text.replace(f"{damaged}.5", "oops").rstrip()
    run = read_run(text)
    assert curves(run) == {"loss": [(n, n + 0.5) for n in range(3) if n != damaged]}
    assert (run.skipped, run.params) == ({"damaged records": 1}, {"max_steps": 3})
    lines = text[: text.index("oops")].split("\n")
    assert run.warnings[0].endswith(f"line {len(lines)}, column {len(lines[-1]) + 1}")


@pytest.mark.parametrize(
    ("damage", "place"),
    [
        (lambda text: text.replace("0.5", "oops"), "line 6, column 15"),
        (lambda text: text.replace("null", "oops"), "line 2, column 18"),
        (lambda text: text[: text.index("0.5")], "line 6, column 15"),
        (lambda text: text[: text.index('"log_history')], "line 4, column 3"),
    ],
)
def test_a_state_with_nothing_whole_is_a_failure_even_in_a_search(damage, place):
    with pytest.raises(SourceError, match=place) as raised:
        read_run(damage(state({"loss": 0.5, "step": 1}, best_metric=None, best_model_checkpoint=None)))
    assert not isinstance(raised.value, NoMetricsError)


def test_a_state_with_no_history_says_so():
    with pytest.raises(NoMetricsError, match="log_history"):
        read_run(state(global_step=3))


def test_a_large_state_equals_the_standard_parser():
    values = np.random.default_rng(0).standard_normal(12_000) * 10.0 ** np.resize(np.arange(-30, 30), 12_000)
    text = state(*({"loss": v, "step": n} | ({"note": "\ud800"} if n == 9000 else {}) for n, v in enumerate(values)))
    assert curves(read_run(text)) == {"loss": [(e["step"], e["loss"]) for e in json.loads(text)["log_history"]]}


def test_real_states(corpus):
    (swift,) = read_path(corpus / "core/ms-swift-state.txt")
    loss = swift.metrics["loss"]
    assert round(np.diff(loss.time[np.isin(loss.step, (100, 105))])[0]) == 188
    assert round(read_path(corpus / "core/trainer-state.txt")[0].duration) == 93_599
    assert read_path(corpus / "hf_trainer_state/resumed-whisper/trainer_state.json")[0].duration is None


def test_damage_after_the_history_is_named():
    run = read_run(state({"step": 1, "loss": 0.5}, max_steps=9).replace("9\n", "9,\n"))
    assert (run.points, run.warnings) == (1, ["the fields after log_history are not valid JSON, and are left out"])


NAMES = ["loss", "eval_loss", "train_loss", "train_runtime", "train_speed(iter/s)", "rank", "seed", "name", "value"]
ENTRIES = st.tuples(
    st.sampled_from([0, 1, 1, 10, 10, 10, 10, -5]),
    st.dictionaries(st.sampled_from(NAMES), st.floats() | st.integers(), max_size=3),
)


def in_full(run):
    metrics = [
        (name, s.step.tolist(), s.value.tolist(), s.times.tolist(), s.record.tolist())
        for name, s in run.metrics.items()
    ]
    return repr((replace(run, metrics={}, skipped=+run.skipped), metrics))


@given(st.lists(ENTRIES, max_size=6), st.sampled_from([3, 10, 1000]))
def test_the_quick_way_gives_the_same_run(entries, epoch_length):
    history = [{"epoch": 0.0, "loss": 1.5, "step": 0}]
    for move, values in entries:
        step = history[-1]["step"] + move
        history.append({"epoch": step / epoch_length, "step": step, **values})
    text = state(*history, max_steps=20, best_metric=0.5)
    general = read_run(text, "trainer_state.json", format="hf_trainer_state")
    quick = read_short_state(File.at(Path("trainer_state.json")), Reading())
    assert quick or any(move < 0 or "value" in values for move, values in entries)
    assert in_full(quick or general) == in_full(general)
