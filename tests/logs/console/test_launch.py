"""What a console log says of a run beside its curves."""

from datetime import UTC, datetime

import pytest

from tests.logs.console.parsing import parse, parse_one
from tests.logs.reading import curves
from tests.support.logs import write
from trainlog_export import read
from trainlog_export.errors import NoMetricsError

TRAINING = "".join(f"Epoch {n}/3 loss: 0.{9 - n}5\n" for n in (1, 2, 3))
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n'


@pytest.mark.parametrize(
    ("printed", "params"),
    [
        (
            "Namespace(lr=0.01, data='a, b', sizes=[1, 2], amp=True, resume=None, device=device(type='cuda'))\n",
            {"lr": 0.01, "data": "a, b", "sizes": [1, 2], "amp": True, "device": "device(type='cuda')"},
        ),
        ('2024-01-01 10:00:00 INFO config: {"lr": 0.01, "net": {"wide": true}}\n', {"lr": 0.01, "net": {"wide": True}}),
        ("{'epoch': 15,\n 'lr': 0.01,\n 'name': 'a'}\n", {"epoch": 15, "lr": 0.01, "name": "a"}),
        ("OPT:\n  lr: 0.01\n  kind: sgd\nloss_weight: 0.5\n", {"OPT.lr": 0.01, "OPT.kind": "sgd", "loss_weight": 0.5}),
        ("  lr ....... 0.01\n  seed ..... 1\n  fp16 ..... False\n", {"lr": 0.01, "seed": 1, "fp16": False}),
        (
            "".join(f"2024-01-01 10:00:00,1 - INFO - {line}\n" for line in ("lr = 0.01", "seed = 1", "net = a")),
            {"lr": 0.01, "seed": 1, "net": "a"},
        ),
        ("Python: 3.11\nGPU: A100\nCUDA: 12\n", {}),
    ],
)
def test_printed_settings_are_params(printed, params):
    run = parse_one(printed + TRAINING)
    assert (run.params, set(run.metrics), len(run.metrics["epoch"])) == (params, {"loss", "epoch"}, 3)


def test_each_launch_has_its_own_settings_and_ending():
    first, second = parse("Namespace(lr=0.1)\n" + TRAINING[:42] + TRACEBACK + "Namespace(lr=0.2)\n" + TRAINING)
    assert (first.params, first.status, first.tags) == ({"lr": 0.1}, "failed", {"stopped_at": "epoch 2 of 3"})
    assert (second.params, second.status, second.tags) == ({"lr": 0.2}, "finished", {})


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("slurmstepd: error: *** JOB 1 ON a CANCELLED AT 2024-01-01T10:00:00 DUE TO TIME LIMIT ***\n", "killed"),
        (TRACEBACK + "KeyboardInterrupt\n", "killed"),
        (TRACEBACK + "ValueError: no\n", "failed"),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=1.batch.\n", "failed"),
        ("RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n", "failed"),
        ("Exception ignored in: <function Loader.__del__>\n" + TRACEBACK, "finished"),
        (TRACEBACK + "Epoch 4/3 loss: 0.15\n", "finished"),
    ],
)
def test_the_status_is_how_the_log_ends(ending, status):
    assert parse_one(TRAINING + ending).status == status


def test_a_resume_stays_with_its_training_and_names_its_checkpoint():
    resume = "Resuming from checkpoint out/epoch_2.pth\nEpoch 3/3 loss: 0.5\n"
    assert curves(parse_one(TRAINING + TRACEBACK + resume))["loss"][-2:] == [(3, 0.65), (3, 0.5)]
    assert parse_one(resume).resumes == "out/epoch_2.pth"


@pytest.mark.parametrize(
    ("line", "is_its_date"),
    [("Saving to runs/2024-03-04_08-00-00/last.pt\n", True), ("Loading runs/20240304_080000/last.pt\n", False)],
)
def test_a_folder_that_the_run_writes_to_dates_it(line, is_its_date):
    start = datetime(2024, 3, 4, 8, tzinfo=UTC).timestamp()
    assert parse_one(TRAINING + line).start == (start if is_its_date else None)


def test_closing_results_alone_are_read_only_on_request_and_as_a_supplement():
    text = "Test accuracy: 0.75\nTest F1: 0.5\n"
    with pytest.raises(NoMetricsError, match="with no training"):
        parse(text)
    run = parse_one(text, format="console")
    assert (run.supplement, set(run.metrics)) == (True, {"Test accuracy", "Test F1"})
    assert not parse_one(TRAINING + text).supplement


@pytest.mark.parametrize("epoch", ["Epoch {0}/4 loss: 0.{1}5\n", "Epoch [{0}]/[4]\nloss: 0.{1}5\n"])
def test_a_banner_parts_launches_that_ended_in_their_first_epoch(epoch):
    text = "".join(
        f"Session {launch} started\n" + "".join(epoch.format(n, launch) for n in range(length))
        for launch, length in enumerate((1, 1, 3))
    )
    assert [curves(run)["loss"] for run in parse(text)] == [[(0, 0.05)], [(0, 0.15)], [(0, 0.25), (1, 0.25), (2, 0.25)]]


def test_a_launch_with_one_record_and_no_counter_is_kept():
    runs = parse("loss: 0.9\n" + TRACEBACK + "loss: 0.8\nloss: 0.7\nloss: 0.6\n")
    assert [run.metrics["loss"].value.tolist() for run in runs] == [[0.9], [0.8, 0.7, 0.6]]


def test_a_traceback_that_the_training_survives_cuts_nothing():
    record = "{{'loss': 0.{}, 'epoch': 0.0}}\n".format
    assert len(parse(record(9) + record(8) + TRACEBACK + record(7) + record(6))) == 1


def test_no_split_gives_one_run():
    assert len(list(read(write("train.log", TRAINING + TRAINING.replace("5\n", "1\n")), split=False))) == 1


@pytest.mark.parametrize(
    "bar",
    [
        "Epoch 3/3  ━━━━ 25/25 0:00:00 • 0:00:00 952.79it/s v_num: 0.000 train_loss: 0.043\n",
        "Epoch 3: 100%|██| 25/25 [00:00<00:00, 952.79it/s, v_num=0, train_loss=0.043]\n",
    ],
)
def test_a_last_progress_bar_alone_is_no_run(bar):
    with pytest.raises(NoMetricsError, match="only its last progress bar"):
        parse(bar + "┏━━━┓\n┃ Test metric ┃ DataLoader 0 ┃\n┡━━━┩\n│ test_acc │ 0.97 │\n└───┘\n")
