"""A run that may not be what it seems says so, and a sound one does not."""

import re
from random import Random

import pytest

from tests.logs.console.parsing import parse, parse_one


def falling(count, line="loss: {loss:.3f}\n", first=1):
    return "".join(line.format(n=n, loss=0.2 + 2 / n) for n in range(first, first + count))


STEPS = "step {n} loss {loss:.3f}\n"


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (falling(9, STEPS) + falling(4, STEPS, 5), "step 9 is followed by 5.*give --split"),
        ("Start\n" + falling(9, STEPS) + "Start\n" + falling(4, STEPS, 50), "step 9 is followed by 50"),
        (falling(12) + falling(9), "at record 13, 'loss' is back where it began"),
        (falling(12, "epoch {n} loss {loss:.3f}\nepoch {n} loss 3{loss:.3f}\n"), "'loss' seems to hold several"),
        (falling(12, "epoch {n} D: {loss:.3f}\nepoch {n} D: 3{loss:.3f}\n"), "'D' seems to hold several"),
        (
            "".join(f"epoch {n % 3} loss {0.2 + 2 / (n + 1):.3f}\n" for n in range(30)),
            "cut into 10 runs.*give --no-split",
        ),
        (falling(3, STEPS) + falling(30, "R{n}/loss: {loss:.3f}\n", 10), "30 metrics such as 'R10/loss'"),
        (
            "".join(falling(n, "[{n}] loss: {loss:.3f} ", n * n) + "\n" for n in (1, 2, 2, 3, 4)),
            "a line may hold several records",
        ),
        (falling(9, "epoch {n} acc 0.{n} loss {loss:.3f} = 0.{n}1 + 0.{n}2\n"), "not read in lines such as 'epoch 1"),
    ],
)
def test_a_doubt_names_its_place(text, doubt):
    assert re.search(doubt, " ".join(warning for run in parse(text) for warning in run.warnings))


def test_a_resume_that_the_log_tells_of_is_no_doubt():
    assert not parse_one(falling(9, STEPS) + "Resuming from step 4\n" + falling(4, STEPS, 5)).warnings


def test_noise_is_no_doubt():
    noise = Random(0).random
    for count in (5, 20, 100, 1000):
        assert not parse_one("".join(f"loss: {2 / n + noise():.3f}\n" for n in range(1, count + 1))).warnings


def test_numbers_that_measure_nothing_are_only_listed():
    run = parse_one(falling(9, STEPS + "[0.{n}1 0.{n}2 0.{n}3 0.{n}4]\nDone in 1.{n}s\n"))
    assert (len(run.left_behind), run.warnings) == (2, [])


def test_the_batches_of_a_closing_test_renumber_nothing_and_are_warned_of():
    run = parse_one(falling(5, "Epoch {n} loss: {loss:.3f}\n") + falling(12, "Batch {n}/12 loss: {loss:.3f}\n"))
    assert run.metrics["loss"].step.tolist() == [1, 2, 3, 4, 5]
    assert "'Batch 1/12" in run.warnings[0]
