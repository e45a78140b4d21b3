import dataclasses
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainlog_export.copying import replace
from trainlog_export.identity.fingerprint import Origin, fingerprint_of, points_digest
from trainlog_export.model import Run, Series
from trainlog_export.options import Options
from trainlog_export.points import pair_rows
from trainlog_export.records import Records
from trainlog_export.sync.mark import Mark, times_checksum

ROWS = st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 2)))


def columns(rows):
    return list(np.array(rows, np.int64).reshape(-1, 2).T)


@given(ROWS, ROWS)
def test_paired_rows_are_the_intersection_of_two_multisets(left, right):
    in_left, in_right = pair_rows(columns(left), columns(right))
    assert [left[index] for index in in_left] == [right[index] for index in in_right]
    assert Counter(left[index] for index in in_left) == Counter(left) & Counter(right)
    assert len(set(in_left)) == len(set(in_right)) == len(in_left)


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.floats(allow_nan=False))))
def test_records_keep_every_value_at_its_step(rows):
    records = Records()
    for step, values in enumerate(rows):
        records.add(step * 2, values)
    found = {(key, *point) for key, s in records.series().items() for point in zip(s.step, s.value, strict=True)}
    assert found == {(key, step * 2, value) for step, values in enumerate(rows) for key, value in values.items()}


def test_digests_of_format_1_never_change():
    metrics = {"loss": Series(np.array([1, 2, 3]), np.array([0.5, -np.nan, np.inf]), np.array([1.0, 2.5, 4.0]))}
    assert points_digest(metrics, {"loss": 2}) == "f81328b75343cf36203387a09d3c5221"
    assert times_checksum(metrics) == "aa2d70f1da72b78b"


def test_a_mark_survives_its_text():
    run = Run({"loss": Series(np.arange(9), 1 / np.arange(1, 10), np.arange(9.0))}, params={"lr": 1}, time="recorded")
    fingerprint = fingerprint_of(run, (Origin("é", "csv", "~/é", "1", "2", "3"),), ("wandb:a",), 0)
    mark = Mark(fingerprint, (0.0, 1.5), "recorded", choices={"name": "a"}, replaces=("x",))
    assert mark.text().isascii() and Mark.parse(mark.text()) == mark


def test_the_quick_replace_is_the_ordinary_one():
    run, options = Run(name="a", tags={"k": "v"}), Options(name="a")
    assert vars(replace(run, name="b")) == vars(dataclasses.replace(run, name="b")) and run.name == "a"
    assert (options.choices, replace(options, name="b").choices) == ({"name": "a"}, {"name": "b"})
    with pytest.raises(TypeError):
        replace(run, colour="red")
