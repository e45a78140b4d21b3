import math
from itertools import product

import pytest

from tests.logs.console.parsing import parse, parse_one
from tests.logs.console.samples import FRAMEWORKS, HOME_MADE, NOT_LOGS
from tests.logs.reading import curves, read_run
from trainlog_adapters.logs import console
from trainlog_adapters.logs.console import ConsoleDialect, reader
from trainlog_adapters.logs.console.scan.lines import MAX_LINE
from trainlog_adapters.logs.dialect import Dialect
from trainlog_adapters.logs.parser import CUT_OFF
from trainlog_export.errors import NoMetricsError


def epochs(count, line="Epoch {n} loss: 0.{n}5\n"):
    return "".join(line.format(n=n) for n in range(1, count + 1))


@pytest.mark.parametrize("sample", FRAMEWORKS)
def test_a_framework_gives_its_curves_and_no_others(sample):
    name, text, expected = FRAMEWORKS[sample]
    for run in (read_run(text), read_run(text, format=name), read_run(text.replace("\n", "\r\n").encode("utf-16"))):
        assert (run.format, curves(run)) == (name, expected)


def test_every_dialect_has_a_sample():
    assert {name for name, _, _ in FRAMEWORKS.values()} == set(console.FORMATS) - {"console"}


@pytest.mark.parametrize("sample", HOME_MADE)
def test_a_home_made_log_gives_its_curves_and_no_others(sample):
    text, expected = HOME_MADE[sample]
    assert curves(read_run(text)) == expected


@pytest.mark.parametrize("sample", NOT_LOGS)
def test_other_text_is_not_a_log(sample):
    assert parse(NOT_LOGS[sample]) == []


@pytest.mark.parametrize(
    ("name", "top"), [("README", ""), ("notes.md", ""), ("train.py", ""), ("notes.txt", "# Results\n\n```\n")]
)
def test_a_document_that_quotes_a_log_is_read_only_on_request(name, top):
    with pytest.raises(NoMetricsError, match="--from console"):
        parse(top + epochs(3), name=name)
    assert parse_one(top + epochs(3), name=name, format="console").points == 6


def test_metrics_may_begin_long_after_the_head():
    assert curves(read_run("compiling a kernel\n" * 20_000 + "step 5 loss 0.5\n")) == {"loss": [(5, 0.5)]}


def test_the_search_for_a_first_record_has_a_limit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_PREAMBLE", 1000)
    with pytest.raises(NoMetricsError, match="no metrics in its first"):
        parse("compiling a kernel\n" * 100)


def test_an_over_long_line_is_counted_and_the_rest_read():
    run = parse_one("step 1 loss 0.5\n" + "loss 1 " * MAX_LINE + "\nstep 2 loss 0.25\n", cuts=range(0, 10**6, 10**4))
    assert curves(run) == {"loss": [(1, 0.5), (2, 0.25)]}
    assert run.skipped == {"lines of over 100,000 characters": 1}


def test_nan_and_infinity_are_values():
    values = parse_one("step 1 loss nan\nstep 2 loss: -inf\nstep 3 loss=Infinity\n").metrics["loss"].value
    assert math.isnan(values[0])
    assert values[1:].tolist() == [-math.inf, math.inf]


def test_what_is_left_out_is_counted():
    assert parse_one(FRAMEWORKS["torchtitan with pipeline parallelism"][1]).skipped == {"values of further ranks": 6}
    assert parse_one(FRAMEWORKS["nanoGPT"][1]).skipped == {"placeholders": 1}
    assert parse_one(HOME_MADE["batches with no epoch"][0]).skipped == {"running values of validation": 1}


@pytest.mark.parametrize(
    ("sample", "metric", "seconds"),
    [
        ("keras 2", "loss", [6, 11]),
        ("megatron", "elapsed time per iteration (ms)", [0.2, 1.2]),
        ("nanoGPT", "loss", [2, 3]),
        ("modded-nanogpt, after its own source", "val_loss", [0, 16.5]),
        ("ms-swift", "loss", [112]),
    ],
)
def test_durations_give_the_elapsed_time(sample, metric, seconds):
    run = parse_one(FRAMEWORKS[sample][1])
    assert run.time == "derived"
    assert run.metrics[metric].time.tolist() == pytest.approx(seconds)


def test_a_framework_gets_its_live_names():
    live = parse_one(FRAMEWORKS["megatron"][1]).live
    assert live["tensorboard"].names == {"validation/lm loss value": "lm loss validation"}


def test_trainings_that_count_in_different_ways_are_separate_runs():
    with_batches = epochs(3, "Epoch {n} batch 5/5 loss: 0.{n}1\nEpoch {n} loss: 0.{n}2\n")
    runs = parse(epochs(3) + with_batches + epochs(2))
    assert [(run.step_from, run.metrics["loss"].step.tolist()) for run in runs] == [
        ("epoch", [1, 2, 3]),
        ("epoch and batch", [5, 10, 15]),
        ("epoch", [1, 2]),
    ]


@pytest.mark.parametrize("ending", ["Test [10/10] accuracy: 0.75\n", "Step 7\nTest accuracy: 0.75\n"])
def test_a_stray_counter_does_not_renumber_a_log(ending):
    run = parse_one(epochs(3) + ending)
    assert run.metrics["loss"].step.tolist() == [1, 2, 3]
    assert [points for name, points in curves(run).items() if "accuracy" in name] == [[(3, 0.75)]]


@pytest.mark.parametrize("sample", ["stable-baselines3", "Ultralytics"])
def test_a_drawn_table_needs_no_last_line_end(sample):
    _, text, expected = FRAMEWORKS[sample]
    assert curves(parse_one(text[: text.rindex("\n", 0, -1)])) == expected


def test_one_damaged_counter_costs_only_its_line():
    run = parse_one("".join(f"step {n if n != 7 else 7.5} loss 0.{n}5\n" for n in range(1, 20)))
    assert run.metrics["loss"].step.tolist() == [n for n in range(1, 20) if n != 7]
    assert run.left_behind[0].startswith("1 numbers in lines with a damaged counter (loss)")


def test_a_last_value_with_nothing_after_it_may_be_unfinished():
    text = "step 1 | loss 0.5 | lr 0.25\nstep 2 | loss 0.4 | lr 0.2"
    assert parse_one(text).unfinished == "lr"
    assert parse_one(text + "\n").unfinished is None
    assert curves(parse_one(text, finish=False)) == {"loss": [(1, 0.5)], "lr": [(1, 0.25)]}
    assert curves(parse_one(text + "e-"))["lr"] == [(1, 0.25)]


def test_a_line_that_is_cut_anywhere_gives_no_value_that_the_whole_line_lacks():
    lines = [f"step {n} | loss 0.{n}5 | time 22{n}.49ms | lr(1e-3):0.00{n} | mfu 1{n}.5%\n" for n in range(1, 5)]
    whole = curves(parse_one("".join(lines)))
    for cut in range(len(lines[-1])):
        run = parse_one("".join(lines[:-1]) + lines[-1][:cut])
        for key, found in curves(run).items():
            settled = found[:-1] if key == run.unfinished else found
            assert settled == whole[key][: len(settled)], lines[-1][:cut]


@pytest.mark.parametrize("last", ["loss 0.4, step 2", "loss 0.4, "])
def test_a_last_line_that_is_cut_before_its_step_is_left_out(last):
    run = parse_one("loss 0.5, step 10\n" + last)
    assert (curves(run), run.warnings) == ({"loss": [(10, 0.5)]}, [CUT_OFF])


def test_the_user_may_name_the_step_epoch_and_time():
    text = "pass 1 step 5 seen 300 clock 1.5 elbo 0.5\npass 2 step 10 seen 600 clock 3.5 elbo 0.25\n"
    run = parse_one(text, step_key="seen", epoch_key="pass", time_key="clock")
    assert curves(run) == {"elbo": [(300, 0.5), (600, 0.25)], "epoch": [(300, 1), (600, 2)]}
    assert run.metrics["elbo"].time.tolist() == [1.5, 3.5]


@pytest.mark.parametrize(
    "dialect",
    [
        Dialect(name="acme", kind="console", marks=("ACME trainer",), step=("tick",)),
        ConsoleDialect(name="acme", sign="^tick #", rewrites=(("tick", "step"),)),
    ],
)
def test_another_package_may_add_a_dialect(dialect, monkeypatch):
    monkeypatch.setattr(console, "plugin_dialects", lambda: (dialect,))
    run = parse_one("ACME trainer 1.0\ntick 7 loss: 0.5\n")
    assert (run.format, curves(run)) == ("acme", {"loss": [(7, 0.5)]})


@pytest.mark.parametrize(
    "generated", ["epoch 5", "Step 2: accuracy = 0.5", "the loss was 3.5 in epoch 5", "net loss 1.5 million"]
)
def test_generated_text_makes_no_point(generated):
    records = [f"step {10 * n} | loss {1 / n:.4f}\n" for n in range(1, 41)]
    run = parse_one("".join(records[:20]) + f"Sample:\n{generated}\n" + "".join(records[20:]))
    assert (list(run.metrics), run.points) == (["loss"], 40)


def test_a_result_is_read_after_much_generated_text():
    words = ["".join(letters) for letters in product("bcdfghjklm", repeat=3)]
    text = "".join(f"step {n} | loss {1 / n:.4f}\nSo {word} has 3 or 4\n" for n, word in enumerate(words, 1))
    run = parse_one(text + "Their score 3.5 is low\nTest accuracy: 0.75\n")
    assert (list(run.metrics), run.points) == (["loss", "Test accuracy"], 1001)


def test_a_document_with_a_whole_log_in_it_is_read():
    assert parse_one("# Results\n\n```\n" + epochs(40) + "```\n", name="notes.md").points == 80


def test_a_launch_that_ended_after_its_first_record_stays_apart():
    runs = parse(epochs(3) + "Epoch 1 loss: 0.875\n" + epochs(3))
    assert [len(run.metrics["loss"]) for run in runs] == [3, 1, 3]


def test_a_bar_with_the_loss_in_its_description_stays_apart_from_the_epochs():
    draw = "\r{}{:3}%|#  | {}/8 [00:01<00:01,  1.20it/s]".format
    text = "".join(
        draw("", 0, 0)
        + "".join(draw(f"Loss: 0.{n}{batch}: ", 50, batch) for batch in range(1, 9))
        + f"\n[{n}/3] Loss: {n}.5\n"
        for n in (1, 2, 3)
    )
    found = curves(parse_one(text))
    assert (len(found["Loss"]), found["Loss_epoch"]) == (24, [(8, 1.5), (16, 2.5), (24, 3.5)])


def test_an_announcement_in_any_language_is_no_curve():
    text = "".join(
        f"Epoch {n} loss: 0.{n}5\n" + f"loss migliorata: 0.{n}5\n" * (n in (1, 2, 4, 9)) for n in range(1, 10)
    )
    assert list(parse_one(text).metrics) == ["loss", "epoch"]


def test_a_loss_that_was_not_read_is_warned_of():
    text = "".join(f"step {n} acc 0.{n}5 f1 0.{n}\nlosses 0.{n}1 0.{n}2 0.{n}3\n" for n in range(1, 9))
    assert "--pattern" in parse_one(text + "".join(f"step {n} acc 0.5 f1 0.{n}\n" for n in range(9, 99))).warnings[0]


@pytest.mark.parametrize("counter", ["Epoch", "Episode"])
def test_the_numbered_trainings_of_a_sweep_stay_apart(counter):
    text = "".join(f"=== [{n}/3] ===\n" + epochs(4, f"{counter} {{n}} loss: {n}.{{n}}\n") for n in (1, 2, 3))
    assert [len(run.metrics["loss"]) for run in parse(text)] == [4, 4, 4]


def test_launches_without_a_counter_are_told_by_their_opening_lines():
    opening = "Reading the corpus\nBuilding the model\nStarting\n"
    losses = [f"loss: {1 / n:.4f}\n" for n in range(1, 13)]
    assert [run.points for run in parse(opening + losses[0] + opening + "".join(losses[1:]))] == [1, 11]
    assert parse_one("".join(opening + "".join(losses[n : n + 4]) for n in (0, 4, 8))).points == 12


def test_a_launch_with_other_fields_after_a_banner_stays_apart():
    first = "Starting\n" + epochs(3, "Epoch {n} batch 0/9 loss: 0.{n}5\nEpoch {n} batch 5/9 loss: 0.{n}\n")
    runs = parse(first + "Starting\nEpoch 1 batch 0/9 loss: 0.75 kl: 0.5\n" + first.replace("0.", "1."))
    assert [len(run.metrics["loss"]) for run in runs] == [6, 1, 6]


def test_trainings_that_print_only_their_validation_stay_apart():
    validation = epochs(12, "epoch {n}, validation error {n}.5\n")
    assert [run.points for run in parse(epochs(20) + validation + validation.replace(".5", ".25"))] == [40, 24, 24]


def test_closing_results_leave_the_epochs_as_steps():
    run = parse_one(epochs(5) + "".join(f"Test Perplexity: {n}.5\n" for n in (9, 5, 2)))
    assert run.step_from == "epoch"


def test_a_validation_loss_near_the_trainings_is_no_repeat():
    text = "".join(
        f"Epoch {n} loss: 0.5{n:03}\n" + f"val loss: 0.5{n:03}1\n" * (n in (1, 2, 4, 9)) for n in range(1, 10)
    )
    assert len(parse_one(text).metrics["val loss"]) == 4


def test_a_box_may_have_numbers_and_signs_in_its_names():
    box = "-----\n| % time exploring | {0} |\n| episodes | {1} |\n| mean 100 episode reward | {2} |\n-----\n"
    run = parse_one("".join(box.format(90 - n * n, 100 * n, n * n + 0.5) for n in range(1, 6)))
    assert run.metrics["mean 100 episode reward"].value.tolist() == [1.5, 4.5, 9.5, 16.5, 25.5]
    assert run.metrics["% time exploring"].value.tolist() == [89, 86, 81, 74, 65]


def test_a_rate_for_this_epoch_is_no_epoch():
    run = parse_one(epochs(4, "Learning rate for this epoch: 0.00{n}\nEpoch {n} loss: 0.{n}5\n"))
    assert run.metrics["Learning rate for this epoch"].value.tolist() == [0.001, 0.002, 0.003, 0.004]
    assert run.metrics["loss"].step.tolist() == [1, 2, 3, 4]


def test_two_counters_without_telling_names_are_epoch_and_step():
    rows = (f"{max(n - 1, 0):3}  {20 * n:6}  {70 / (n + 1):8.2f}  {n / 10:6.2f}\n" for n in range(8))
    run = parse_one("E    #       LOSS NER  SCORE\n" + "".join(rows))
    assert run.metrics["LOSS NER"].step.tolist() == list(range(0, 160, 20))
    assert run.metrics["epoch"].value.tolist() == [0, 0, 1, 2, 3, 4, 5, 6]


def test_a_validation_that_prints_as_the_training_does_is_told_by_its_total():
    def one(n):
        training = "".join(f"step {at}/30 - loss: {1 / (n + at / 30):.3f}\n" for at in (10, 20, 30))
        return f"Epoch {n}/3\n{training}Eval begin...\nstep 4/8 - loss: 0.9\nstep 8/8 - loss: 0.{n}\n"

    run = parse_one("".join(map(one, (1, 2, 3))))
    assert run.metrics["loss"].step.tolist() == list(range(10, 100, 10))
    assert curves(run)["val/loss"] == [(30, 0.1), (60, 0.2), (90, 0.3)]


def test_a_record_that_alone_has_its_padding_is_read():
    progress = [8.5, 11.5, 14.5, 17.5, 23.5, 100.5]
    lines = (f"ep. {50 * n:5}  eps=0.{99 - n}  agent progress = {value:5.1f}%\n" for n, value in enumerate(progress, 1))
    run = parse_one("Waiting for an episode\n" + "".join(lines))
    assert run.metrics["agent progress"].value.tolist() == progress


def test_the_totals_of_two_launches_do_not_count_from_one_to_the_next():
    def launch(total):
        return f"Total epochs: 9; iters: {total}.\n" + epochs(4, "[epoch: {n}, iter: {n}00] loss: 0.{n}5\n")

    assert [run.metrics["loss"].step.tolist() for run in parse(launch(560) + launch(1110))] == [
        [100, 200, 300, 400]
    ] * 2


def test_episodes_that_end_at_no_steady_beat_are_records():
    ends = [90, 130, 150, 260, 270, 280, 290, 480, 550, 560, 790, 795]
    lines = [(end, f"ep {n} | step {end} | survived {end * 7 % 90}\n") for n, end in enumerate(ends, 1)]
    lines += [(step, f"step {step} | loss {90 / step:.3f}\n") for step in range(100, 900, 100)]
    assert parse_one("".join(line for _, line in sorted(lines))).metrics["survived"].step.tolist() == ends


def test_a_bar_that_a_code_page_has_garbled_is_still_one():
    header = "  Epoch  GPU_mem  box_loss  cls_loss  Instances  Size\n"
    row = "  {n}/3  0G  {loss:.3f}  1.5  16  640: {share}% \u9239\u4f72\u6523\u20ac {at}/2 3.3s/it 1:10\n"
    draws = (
        header + "".join(row.format(n=n, loss=at + 1 / n, share=50 * at, at=at) for at in (1, 2)) for n in (1, 2, 3)
    )
    assert curves(parse_one("".join(draws)))["train/box_loss"] == [(1, 3), (2, 2.5), (3, 2.333)]
