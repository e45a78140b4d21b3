"""The Hugging Face Trainer's console, drawn by the real tqdm in the way that its ProgressCallback does."""

import io
import json
import re
import sys
from contextlib import redirect_stderr, redirect_stdout

import pytest
from tqdm import tqdm

from tests.logs.console.parsing import parse, parse_one
from tests.logs.reading import curves, read_run


def train(total=60, every=10, evaluate=(), drawn_every=1, first=0, also=(), buffered=False):
    """What a terminal got. The loss of a step is its number."""
    screen, buffer = io.StringIO(), io.StringIO()
    with redirect_stderr(screen), redirect_stdout(buffer if buffered else screen):
        options = {"file": sys.stderr, "mininterval": 0, "maxinterval": 1e9, "ncols": 60}
        bar = tqdm(total=total, initial=first, miniters=drawn_every, **options)
        for step in range(first, total + 1):
            bar.update(step > first)
            if step > first and (step % every == 0 or step in also):
                bar.write(str({"loss": float(step), "learning_rate": 1e-5, "epoch": round(step / total, 2)}))
            if step in evaluate:
                inner = tqdm(total=7, leave=False, miniters=1, **options)
                for _ in range(7):
                    inner.update()
                bar.write(str({"eval_loss": float(step), "eval_runtime": 0.5, "epoch": round(step / total, 2)}))
                inner.close()
        bar.write(str({"train_runtime": 9.0, "train_loss": float(total), "epoch": 1.0}))
        bar.close()
    return screen.getvalue() + buffer.getvalue()


def as_wandb_keeps_it(text):
    """Only the last draw before each record."""
    return "".join(
        f"{bars[-1]}\n{record}\n"
        for before, record in re.findall(r"([^{]*)(\{.*\})", text)
        if (bars := re.findall(r" *\d+%\|[^\r\n]*/60 [^\r\n]*", before))
    )


def assert_true_steps(run):
    assert run.step_from == "progress bar"
    for name in {"loss", "eval_loss", "train_loss"} & run.metrics.keys():
        assert run.metrics[name].step.tolist() == run.metrics[name].value.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"every": 1},
        {"every": 4, "evaluate": (0, 25, 40, 60)},
        {"drawn_every": 7, "evaluate": (23, 46)},
        {"drawn_every": 25, "every": 3},
        {"every": 500, "evaluate": (20, 40, 60)},
        {"also": (1,)},
        {"first": 35},
    ],
    ids=str,
)
def test_records_get_the_step_of_the_bar(options):
    run = read_run(train(**options))
    assert_true_steps(run)
    assert (run.format, run.time, run.warnings) == ("hf_console", "derived", [])


@pytest.mark.parametrize("drawn_every", [1, 3, 7])
def test_a_bar_that_lags_still_gives_the_true_steps(drawn_every):
    run = parse_one(as_wandb_keeps_it(train(drawn_every=drawn_every)))
    assert run.metrics["loss"].step.tolist() == [10, 20, 30, 40, 50, 60]


@pytest.mark.parametrize("evaluate", [(), (10, 20)])
def test_records_that_came_through_a_buffer_get_their_steps_from_the_epochs(evaluate):
    assert_true_steps(parse_one(train(buffered=True, evaluate=evaluate)))


def test_records_from_a_buffer_are_only_counted_until_the_training_ends():
    run = parse_one(train(buffered=True).partition("{'train_runtime")[0])
    assert (run.step_from, run.metrics["loss"].step.tolist()) == ("record number", [1, 2, 3, 4, 5, 6])
    assert "buffer" in run.warnings[0]


@pytest.mark.parametrize("second", [{}, {"total": 24, "every": 4}])
def test_a_second_training_is_a_run_of_its_own(second):
    runs = parse(train() + train(**second))
    assert len(runs) == 2
    for run in runs:
        assert_true_steps(run)


def test_an_evaluation_after_the_closing_line_stays_with_its_training():
    first, second = parse(train() + "{'eval_loss': 60.0, 'epoch': 1.0}\n" + train(evaluate=(0,)))
    assert (curves(first)["eval_loss"], curves(second)["eval_loss"]) == ([(60, 60)], [(0, 0)])


@pytest.mark.parametrize(
    ("second", "statuses"), [({"first": 20}, ["finished"]), ({"total": 24, "every": 4}, ["killed", "finished"])]
)
def test_after_a_kill_comes_a_resume_or_another_training(second, statuses):
    killed = train()
    runs = parse(killed[: killed.index("45/60")] + "\nKilled\n" + train(**second))
    assert [run.status for run in runs] == statuses
    for run in runs:
        assert_true_steps(run)


def test_a_record_that_is_printed_twice_counts_once():
    twice = re.sub(r"(\{'loss': [\d.]+), .*(, 'epoch.*\n)", r"\g<0>[INFO] logging.py:1 >> \1\2", train())
    run = parse_one(twice)
    assert_true_steps(run)
    assert (len(run.metrics["loss"]), run.skipped) == (6, {"records printed twice": 6})


def test_other_dicts_are_not_records_and_names_are_the_live_ones():
    run = parse_one("{'loss': '-0.5', 'rewards/a/mean': '1e+04', 'epoch': '0.5'}\n{'step': 0, 'reward': -0.67}\n")
    assert curves(run) == {"loss": [(1, -0.5)], "rewards/a/mean": [(1, 1e4)], "epoch": [(1, 0.5)]}
    assert (run.live["wandb"].names["loss"], run.step_key) == ("train/loss", "train/global_step")


def test_kaggle_gives_the_text_and_its_times():
    lines = train().split("\n")
    entries = [{"stream_name": "stdout", "time": 100.0 + n, "data": line + "\n"} for n, line in enumerate(lines)]
    run = read_run("[" + "\n,".join(map(json.dumps, entries)) + "\n]")
    assert_true_steps(run)
    assert run.metrics["loss"].time.tolist() == [100, 101, 102, 103, 104, 105]
