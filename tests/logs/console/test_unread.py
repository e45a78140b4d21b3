"""Every number of a recurring line is a point, a counter or a param, or is listed."""

import random
import shlex

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs.console.parsing import parse, parse_one
from tests.logs.reading import curves, read_run

NAMES = ["loss", "val acc", "zorp", "eta", "best_score", "q of the day", "saved at", "lr", "Δ", "wall/clock", "seed"]
FIELDS = [
    "{n}: {v}",
    "{n}={v}",
    "{n} {v}",
    "{v} {n}",
    "{v}",
    "{n}: [{v}, {v}]",
    "{n} {v} ({v})",
    "'{n}': {v}",
    "{v}/{v}",
]
OPENINGS = ["", "Epoch {e} ", "step {s} | ", "[valid] ", "Saved best model, ", "[{s}/900] ", "   ", "we think that "]

fields = st.tuples(st.sampled_from(FIELDS), st.sampled_from(NAMES)).map(lambda pair: pair[0].replace("{n}", pair[1]))
lines = st.tuples(st.sampled_from(OPENINGS), st.lists(fields, min_size=1, max_size=4).map(", ".join)).map("".join)


@settings(max_examples=300)
@given(st.lists(lines, min_size=1, max_size=4, unique=True), st.integers(3, 6), st.integers(0, 999))
def test_each_measurement_is_a_point_or_is_counted(kinds, epochs, seed):
    unused = [number / 10**4 for number in random.Random(seed).sample(range(10_001, 99_999), 400)]
    written, text = set(), ""
    for e in range(1, epochs + 1):
        for kind in ["Epoch {e}, train_loss: {v}", *kinds]:
            while "{v}" in kind:
                written.add(value := unused.pop())
                kind = kind.replace("{v}", f"{value:.4f}", 1)
            text += kind.format(e=e, s=10 * e) + "\n"
    runs = parse(text)
    points = [
        value for run in runs for name, series in run.metrics.items() for value in series.value if name != "epoch"
    ]
    arrived = [value for value in points if value in written]
    listed = sum(int(line.split()[0].replace(",", "")) for run in runs for line in run.left_behind)
    assert len(arrived) == len(set(arrived)), "a number became two points"
    assert len(written) - len(arrived) <= listed <= len(written) - len(arrived) + epochs * len(kinds)


def test_what_is_left_is_listed_with_a_count_and_an_example():
    run = parse_one("".join(f"step {n} loss 0.{n}5 eta 0:00:0{n} password=hunter2abc\n" for n in (1, 2, 3)))
    (line,) = run.left_behind
    assert line.startswith("3 numbers (eta) in lines such as: step 1 loss 0.15 eta 0:00:01")
    assert "hunter2" not in line


def test_where_much_is_unread_the_offered_patterns_read_it():
    text = "".join(
        f"Epoch {n} loss: 0.{n}5\n2024-01-01 10:00:0{n} {n} -> 0.{n}1 / 0.{n}2 / 0.{n}3 <-\n" for n in (1, 2, 3)
    )
    (warning,) = parse_one(text).warnings
    patterns = tuple(shlex.split(warning.partition("give ")[2])[1::2])
    found = curves(parse_one(text, patterns=patterns))
    assert (found["loss"], found["value_4"]) == ([(1, 0.15), (2, 0.25), (3, 0.35)], [(1, 0.13), (2, 0.23), (3, 0.33)])


def test_patterns_leave_other_logs_alone():
    options = {"patterns": (r"(?P<cost>0\.\d+)",)}
    assert read_run("step,loss\n1,0.5\n2,0.25\n", **options).format == "table"
    assert read_run("{'loss': 0.5, 'epoch': 0.5}\n", **options).format == "hf_console"
    assert read_run("step 1 loss 2.5\n", **options).format == "console"
    assert read_run("{'loss': 0.5, 'epoch': 0.5}\n", format="console", **options).format == "pattern"
