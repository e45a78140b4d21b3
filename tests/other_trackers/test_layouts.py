"""Every layout of every tracker, written to its format."""

import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.other_stores import START, WRITERS
from trainlog_export import read
from trainlog_export.testing import Sample, SourceConformance

POINTS = {
    "train/loss": [(step, 1 / step, START + step + 0.125) for step in range(250, 260)],
    "val/loss": [(254, math.nan, START + 300), (2**33, 7.5, START + 301)],
}
WITHOUT_SDK_STORE = [
    *("aim, sequences of version 1", "comet, before 2022", "dvclive, 2021", "dvclive, 2022", "neptune, export"),
    *("neptune, queue of 2021", "swanlab, 0.2", "trackio, Parquet"),
]


@pytest.mark.parametrize("layout", WITHOUT_SDK_STORE)
class TestLayout(SourceConformance):
    damaged_files = 5
    test_a_search_elsewhere_imports_nothing_slow = None  # the same sources have it in test_sdk_stores.py

    @pytest.fixture
    def sample(self, layout, tmp_path):
        WRITERS[layout](tmp_path / "store", POINTS)
        return Sample(layout.partition(",")[0], tmp_path / "store", {"tiny": POINTS})


_STEPS = st.lists(st.integers(0, 300) | st.integers(0, 10**9), min_size=1, max_size=12, unique=True).map(sorted)
_NAMES = st.sampled_from(["loss", "val/loss", "a.b", "损失", "it's 50%", "deep/er/name", "step_time"])


@st.composite
def trainings(draw):
    return {
        name: [(step, draw(st.floats()), START + step / 8) for step in draw(_STEPS)]
        for name in draw(st.lists(_NAMES, min_size=1, max_size=3, unique=True))
    }


@pytest.mark.parametrize("layout", WRITERS)
@settings(max_examples=8)
@given(trainings())
def test_any_training_comes_back(layout, metrics):
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[layout](Path(folder), metrics)
        (run,) = read(folder)
    found = {
        name: list(zip(s.step.tolist(), s.value.tolist(), s.time.tolist(), strict=True))
        for name, s in run.metrics.items()
    }
    assert repr(sorted(found.items())) == repr(sorted(metrics.items()))
    assert (run.name, run.warnings) == ("tiny", [])
