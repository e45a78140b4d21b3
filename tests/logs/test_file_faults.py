"""The tables, JSON and saved histories of ../shared/faults, with what their expected.md says."""

import pytest

import trainlog_export
from tests.logs.reading import curves, read_path

# A file, a metric, its number of points, and its first and last value.
EXPECTED = [
    *((f"binary-history/history.{kind}", "val_loss", 5, 0.93, 0.54) for kind in ("npy", "pkl", "xlsx")),
    ("binary-history/losses.npy", "losses", 5, 0.88, 0.35),
    ("file-per-metric/dvclive", "val/loss", 4, 0.95, 0.58),
    ("json-shapes/metrics.json", "train.loss", 3, 0.82, 0.44),
    ("json-shapes/stats.jsonl", "Loss/G", 5, 2.9, 1.8),
    ("notebook-outputs/printed.ipynb", "loss", 4, 0.91, 0.41),
    ("notebook-outputs/html_table.ipynb", "Validation Loss", 3, 1.79, 1.55),
    ("unknown-vocabulary/monitor.csv", "r", 4, -12.5, 9.0),
]


@pytest.fixture
def faults(corpus):
    return corpus.parent / "faults"


@pytest.mark.parametrize(("name", "metric", "count", "first", "last"), EXPECTED)
def test_each_is_one_run(faults, name, metric, count, first, last):
    (run,) = trainlog_export.read(faults / name)
    values = run.metrics[metric].value
    assert (len(values), values[0], values[-1]) == (count, pytest.approx(first), pytest.approx(last))


def test_long_table(faults):
    runs = trainlog_export.read(faults / "long-table/scalars.csv")
    assert [{name: len(each) for name, each in run.metrics.items()} for run in runs] == [{"accuracy": 8, "loss": 8}] * 2


def test_prefixed_json(faults):
    (run,) = trainlog_export.read(faults / "prefixed-json/nvlog.json")
    steps = {name: len(dict(points)) for name, points in curves(run).items() if name != "epoch"}
    assert steps == {"train_loss": 40, "train_items_per_sec": 40, "val_loss": 4}
    assert run.params == {"learning_rate": 0.002, "batch_size": 24, "epochs": 4}


def test_wrapped_config(faults):
    (run,) = read_path(faults / "wrapped-config/run/history.csv")
    assert run.params == {"learning_rate": 0.004, "batch_size": 16}
