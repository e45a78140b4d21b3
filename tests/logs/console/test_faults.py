"""The console logs of ../shared/faults, each a kind of log that is easy to misread."""

from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tests.logs.reading import curves, read_path

FAULTS = Path(__file__).resolve().parents[4] / "shared" / "faults"
pytestmark = pytest.mark.skipif(not FAULTS.is_dir(), reason="../shared/faults is absent")

# For each run, every metric but the epoch, with its number of points and its first and last.
EXPECTED = {
    "bar-restarts/runs_split.log": [{"loss": (9, 1, 1.9, 9, 1.2), "Val Loss": (3, 3, 1.75, 9, 1.38)}],
    "bar-restarts/steps_go_back.log": [{"loss": (4, 4, 2.9, 9, 2.1), "val_loss": (2, 4, 2.71, 6, 2.33)}],
    "drawn-table/columns.log": [{"Mean Score": (4, 1, 112, 4, 164), "Team Reward": (4, 1, 340, 4, 470)}],
    "drawn-table/boxes.log": [{"rollout/ep_rew_mean": (3, 512, 14.5, 1536, 40.8)}],
    "drawn-table/header_each_epoch.log": [
        {"box_loss": (3, 1, 1.412, 3, 1.033), "cls_loss": (3, 1, 2.905, 3, 1.544), "mAP50": (3, 1, 0.214, 3, 0.507)}
    ],
    "final-test-dropped/train_log.txt": [
        {
            "train loss": (4, 250, 3.1, 1000, 1.6),
            "valid WER": (4, 250, 61, 1000, 33.9),
            "test loss": (1, 1000, 1.7, 1000, 1.7),
            "test WER": (1, 1000, 35.1, 1000, 35.1),
        }
    ],
    "glued-text/train.log": [{"loss": (7, 0, 5.1, 60, 2.5), "took": (3, 0, 0.4, 60, 0.4)}],
    "list-values/train.log": [
        {
            "train loss": (3, 0, 0.8, 2, 0.5),
            "class dice/0": (3, 0, 0.41, 2, 0.63),
            "class dice/1": (3, 0, 0.35, 2, 0.58),
            "lr": (3, 0, 0.01, 2, 0.008),
        }
    ],
    "missed-boundary/train_then_infer.log": [
        {"auc": (8, 0, 0.6, 140, 0.77), "loss": (8, 0, 0.9, 140, 0.58)},
        {"auc": (3, 1, 0.58, 3, 0.66)},
    ],
    "non-measurements/closing_summary.log": [{"Reward": (4, 1, 5, 4, 18)}],
    "non-measurements/counters.log": [{"loss": (5, 10, 0.9, 50, 0.5)}],
    "non-measurements/false_epoch_suffix.log": [{"loss": (4, 0, 2.2, 300, 0.9)}],
    "numbers/comma.log": [{"loss": (6, 1, 4, 6, 0.667), "acc": (6, 1, 0.61, 6, 0.66)}],
    "numbers/minus.log": [{"loss": (6, 1, 1, 6, 0.167), "reward": (6, 1, -8.25, 6, -3.25)}],
    "ranks/cuda.log": [{"loss": (6, 1, 1, 6, 0.167)}],
    "ranks/field.jsonl": [{"loss": (6, 1, 1, 6, 0.167)}],
    "unknown-vocabulary/ticks.log": [
        {"kimg": (5, 0, 0, 4, 16), "sec/tick": (5, 0, 11.2, 4, 60.7), "augment": (5, 0, 0, 4, 0.1)}
    ],
    "unnamed-values/train_log.txt": [{"train_log": (9, 0, 3.5, 400, 2.1)}],
    "unnamed-values/value_first.log": [{"avg loss": (5, 1, 7.2, 5, 6.5), "rate": (5, 1, 0.001, 5, 0.001)}],
    "vanishing-fields/trial.log": [{"best_acc": (5, 1, 0.4, 5, 0.8), "loss": (5, 1, 1, 5, 0.2)}],
    "vanishing-fields/columns.csv": [{"cifar/acc": (4, 1, 0.51, 4, 0.54), "mnist/acc": (4, 1, 0.91, 4, 0.94)}],
    "vanishing-fields/big_steps.jsonl": [{"loss": (5, 2_000_500_000, 1, 2_002_500_000, 0.2)}],
}


def read(name, zone=UTC):
    return read_path(FAULTS / name, timezone=zone)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_curves_and_no_others(name):
    assert [
        {key: (len(points), *points[0], *points[-1]) for key, points in curves(run).items() if key != "epoch"}
        for run in read(name)
    ] == EXPECTED[name]


def test_words_in_names_hide_no_metric():
    (run,) = read("vanishing-fields/words.log")
    assert {name: len(series) for name, series in run.metrics.items()} == dict.fromkeys(
        ("loss", "loading_time", "acc", "early_exit_rate", "lr"), 5
    )


def test_constants_are_params():
    assert read("vanishing-fields/columns.csv")[0].params == {"model": "mlp", "seed": 3}
    assert read("vanishing-fields/trial.log")[0].params == {"Trial": 7}


def test_labels_and_phases_keep_curves_apart():
    found = curves(*read("label-scope/train.log"))
    assert {len(points) for points in found.values()} == {2}
    assert found["dev/CITY/precision"] == [(1, 60), (2, 70)]
    assert found["test/NAME/precision"] == [(1, 48), (2, 57)]


def test_a_traceback_and_a_new_bar_part_two_trainings():
    first, second = read("missed-boundary/nohup.out")
    assert (first.status, first.tags) == ("killed", {"stopped_at": "step 57 of 900"})
    assert first.metrics["loss"].value.tolist() == [0.77]
    assert (curves(second)["loss"], second.duration) == ([(100, 0.61), (200, 0.45), (300, 0.38)], 120)


def test_json_behind_a_prefix():
    (run,) = read("prefixed-json/nvlog.json")
    assert (len(set(run.metrics["train_loss"].step)), len(run.metrics["val_loss"])) == (40, 4)
    assert run.params == {"learning_rate": 0.002, "batch_size": 24, "epochs": 4}


def test_clocks():
    def times(name, zone=UTC):
        return read(f"clocks/{name}.log", zone)[0].metrics["loss"].time

    assert np.diff(times("no_year"))[2] == 5 * 86400 + 60
    assert times("named_zone", ZoneInfo("Asia/Tokyo"))[0] == datetime(2024, 1, 9, 11, 0, 1, tzinfo=UTC).timestamp()
    assert set(np.diff(times("autumn", ZoneInfo("America/New_York")))) == {1200}
    assert times("short_year")[0] == datetime(2023, 11, 9, 14, 0, 1, tzinfo=UTC).timestamp()
    assert "--start-time" in read("clocks/short_year.log")[0].warnings[0]


@pytest.mark.parametrize(("name", "days"), [("banner", [4]), ("second_run", [4, 5])])
def test_each_launch_has_its_own_date(name, days):
    starts = [run.start for run in read(f"date-not-carried/{name}.log")]
    assert starts == [datetime(2024, 3, day, 8, tzinfo=UTC).timestamp() for day in days]
