"""Where one training ends and the next begins."""

import pytest

from tests.logs.console.parsing import parse

EPOCH = "Epoch {n} loss: {loss}\n"


def training(count, line=EPOCH, first=1, level=0):
    return "".join(line.format(n=n, loss=round(level + 0.2 + 2 / n, 3)) for n in range(first, first + count))


def bar(total):
    return f"Epoch {{n}}: 100%|#| {total}/{total} [00:01<00:00, 1.0it/s, loss={{loss}}]\n"


BATCHES_FIRST = "batch 1/2 loss: 1{loss}\nbatch 2/2 loss: 2{loss}\nEpoch {n} mean loss: {loss}\n"
BOX = "| time/ | |\n|    total_timesteps | {n}00 |\n| train/ | |\n|    loss | {loss} |\n---------\n"
UNCOUNTED = "loss: {loss}\n"

CUTS = {
    "a launch of one record": (training(1, level=1) + training(5), [1, 5]),
    "a launch of one record under a heading": (
        training(1, "Epoch {n}\n" + UNCOUNTED, level=1) + training(5, "Epoch {n}\n" + UNCOUNTED),
        [1, 5],
    ),
    "a record that is printed twice": (training(1) + training(5), [6]),
    "batches before their epoch": (training(1, BATCHES_FIRST, level=1) + training(5, BATCHES_FIRST), [2, 10]),
    "another batch size": (training(4, bar(10)) + training(4, bar(20)), [4, 4]),
    "another script with another counter": (training(4) + training(5, "step {n}0 cost {loss}\n"), [4, 5]),
    "another script after a framework": (training(4, BOX) + training(5), [4, 5]),
    "two scripts by turns": (
        training(20) + training(5, "Epoch {n} acc: {loss}\n") + training(3, first=21),
        [20, 5, 3],
    ),
    "other fields in the same training": (training(4) + training(4, "Epoch {n} cost: {loss}\n", 5), [8]),
    "a resume of another training": ("Start\n" + training(4) + "Start\n" + training(3, first=35), [4, 3]),
    "a resume": ("Start\n" + training(4) + "Start\n" + training(3, first=5), [7]),
    "folds with no counter": ("".join(f"Fold {n}\n" + training(9, UNCOUNTED, level=n / 99) for n in range(3)), [9] * 3),
    "a training that is called the best": (training(4) + training(5, "Best settings | " + EPOCH, level=1), [4, 5]),
    "predictions after the training": (
        training(3, "Epoch {n} batch 1/2 loss: {loss}\nEpoch {n} batch 2/2 loss: 1{loss}\n")
        + training(30, "Sample {n}: confidence {loss}\n"),
        [6],
    ),
    "a summary of the folds": (
        training(4) + "Fold  AUC  F1\n" + training(5, "{n}  {loss}  1{loss}\n") + training(4, level=1),
        [4, 4],
    ),
}


@pytest.mark.parametrize("case", CUTS)
def test_each_training_is_a_run(case):
    text, lengths = CUTS[case]
    assert [max(map(len, run.metrics.values())) for run in parse(text)] == lengths
