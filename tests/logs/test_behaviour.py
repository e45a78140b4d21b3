"""Columns of tables are judged by how they behave."""

import random
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tests.logs.reading import curves, read_run, read_runs
from trainlog_export.errors import NoMetricsError


def table(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("step,x,y", lambda n, chance: (n, chance.random(), chance.random())),
        ("step,amount,balance", lambda n, chance: (n // 20, chance.random(), n * 2.5)),
        ("step,speed,label", lambda n, chance: (n, n * 0.5, n % 2)),
    ],
)
def test_a_dataset_with_a_step_column_is_no_run(header, row):
    chance = random.Random(1)
    with pytest.raises(NoMetricsError, match="--step-key"):
        read_runs(table(header, (row(n, chance) for n in range(200))), "data.csv")


def test_a_curve_with_an_unknown_name_is_one():
    chance = random.Random(1)
    run = read_run(table("step,zorp", ((n, 1 / (n + 9) + chance.random() / 50) for n in range(200))), "data.csv")
    assert len(run.metrics["zorp"]) == 200


@pytest.mark.parametrize(("field", "labels"), [("rank", (0, 1)), ("host", ("a", "b"))])
def test_the_first_process_speaks_for_all(field, labels):
    run = read_run(table(f"step,{field},loss", ((n, w, n + at / 2) for n in (1, 2, 3) for at, w in enumerate(labels))))
    assert (curves(run), run.skipped["values of further ranks"]) == ({"loss": [(1, 1), (2, 2), (3, 3)]}, 3)


def test_another_label_that_takes_turns_names_curves():
    run = read_run(table("round,client,loss", ((n, c, n + c / 4) for n in (1, 2) for c in (1, 2))))
    assert curves(run) == {"client 1/loss": [(1, 1.25), (2, 2.25)], "client 2/loss": [(1, 1.5), (2, 2.5)]}


@pytest.mark.parametrize(
    ("steps", "kept"), [([1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6], 6), ([*range(19), *range(20), *range(20)], 59)]
)
def test_writers_out_of_time_are_told_from_trainings_done_again(steps, kept):
    assert (
        len(read_run(table("step,loss", ((step, at + 0.5) for at, step in enumerate(steps)))).metrics["loss"]) == kept
    )


@pytest.mark.parametrize("zone", ["Europe/Berlin", "UTC"])
def test_the_hour_that_comes_twice(zone):
    times = ("01:50", "02:20", "02:50", "02:20", "02:50", "03:20")
    text = table("step,timestamp,loss", ((n, f"2023-10-29 {time}:00", 0.5) for n, time in enumerate(times)))
    gaps = np.diff(read_run(text, timezone=ZoneInfo(zone)).metrics["loss"].time).tolist()
    assert gaps == [1800, 1800, -1800 if zone == "UTC" else 1800, 1800, 1800]
