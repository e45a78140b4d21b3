import pytest

from tests.logs.reading import read_run
from trainlog_adapters.logs.assemble.log import Log
from trainlog_adapters.logs.dialect import BATCH, BATCHES, EPOCH, PHASE
from trainlog_adapters.logs.dialects.frameworks import TABLE
from trainlog_export.source import Reading


def run_of(**fields):
    """A run of one record for each place in the lists; None is a field that is absent."""
    log = Log(TABLE, Reading())
    for values in zip(*fields.values(), strict=True):
        record = {name: value for name, value in zip(fields, values, strict=True) if value is not None}
        if PHASE in record:
            record[PHASE] = log.label(record[PHASE])
        log.add({"loss": len(log) + 0.5} | record)
    (run,) = log.runs()
    return run


@pytest.mark.parametrize(
    ("fields", "step_from", "steps"),
    [
        ({"step": [10, 20], "epoch": [1, 2]}, "step", [10, 20]),
        ({"_step": [0, 1], "Global Step": [10, 20]}, "Global Step", [10, 20]),
        ({"step": [10, 10, 30, 20, 20, 10]}, "step", [10, 10, 30, 20, 20, 10]),
        ({"epoch": [0, 1, 2]}, "epoch", [0, 1, 2]),
        ({"epoch": [1, 2, 3, 3, 4, 1, 2]}, "epoch", [1, 2, 3, 3, 4, 1, 2]),
        ({"epoch": [1, 1, 2, 2]}, "record number", [1, 2, 3, 4]),
        ({"epoch": [0.5, 1, 1.5, 0.5, 1]}, "record number", [1, 2, 3, 1, 2]),
        ({"acc": [1, 2]}, "record number", [1, 2]),
        ({"epoch": [1, 1, 2, 2], "step": [50, 100, 50, 100]}, "epoch and step", [50, 100, 150, 200]),
        ({"epoch": [0, 0, 1, 1], "batch": [0, 100, 0, 100]}, "epoch and batch", [0, 100, 200, 300]),
        ({"epoch": [1, 2, 1, 2], BATCH: [9] * 4, BATCHES: [10] * 4}, "epoch and batch", [9, 19, 9, 19]),
        ({EPOCH: [5, 5, 6], BATCH: [3, 6, 3], BATCHES: [7, 7, 7]}, "epoch and batch", [31, 34, 38]),
        ({"epoch": [1, 1, 2, 2], "batch": [1, 2, 3, 4]}, "batch", [1, 2, 3, 4]),
        ({"epoch": [1, 2, 3], "batch": [32, 32, 32], "steps": [390] * 3}, "epoch", [1, 2, 3]),
        ({"episode": [1, 2, 3, 4], "steps": [200, 17, 35, 12]}, "episode", [1, 2, 3, 4]),
        ({"episode": [0, 0, 1, 1], "step": [0, 1, 0, 1]}, "episode and step", [0, 1, 2, 3]),
        ({"step": [None, 10, None, 20]}, "step", [0, 10, 10, 20]),
        ({"step": [None, 510, 520]}, "step", [510, 510, 520]),
        ({"step": [None] * 5 + [6], "iter": [1, 2, 3, 4, 5, None]}, "iter", [1, 2, 3, 4, 5]),
    ],
)
def test_the_step_rule(fields, step_from, steps):
    run = run_of(**fields)
    assert (run.step_from, run.metrics["loss"].step.tolist()) == (step_from, steps)


def test_phases_stay_apart_and_validation_has_no_say_in_the_step():
    run = run_of(**{PHASE: ["train", "train", "val"] * 2, "epoch": [1] * 3 + [2] * 3, "batch": [5, 10, 2] * 2})
    assert {name: series.step.tolist() for name, series in run.metrics.items()} == {
        "loss": [5, 10, 15, 20],
        "val/loss": [10, 20],
        "epoch": [5, 10, 15, 20],
    }


def test_a_second_counter_is_a_metric_only_if_it_says_more():
    run = run_of(step=[1, 2], iter=[1, 2], batch=[0, 1], timesteps=[64, 128], eta=[9, 8])
    assert set(run.metrics) == {"loss", "timesteps"}


def test_a_closing_value_of_each_training_does_not_repeat_within_an_epoch():
    training = "epoch,loss,test_loss\n0,0.{0}1,\n1,0.{0}2,0.{0}3\n"
    assert read_run("".join(map(training.format, range(4)))).step_from == "epoch"
