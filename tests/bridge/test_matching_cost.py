"""Matching costs the same for the last run of a sweep as for the first. The work is counted, not timed."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.matching import write_sweep
from tests.support.logs import curve, jsonl, write
from trainlog_adapters.tensorboard.sink import TensorBoardSink
from trainlog_export import export
from trainlog_export.identity import rule

RUNS = 80


@pytest.fixture
def work(monkeypatch):
    counts = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: counts.update([name]) or function(*args))

    count(rule, "from_fingerprints")
    count(TensorBoardSink, "read")

    def exported(source):
        counts.clear()
        actions = Counter(each.action for each in export(source, "tensorboard", "board", jobs=1))
        # The first 32 of a name are all set beside each other.
        assert counts["from_fingerprints"] < 32 * 32 + 12 * RUNS
        return dict(actions), counts["read"]

    return exported


def test_runs_of_one_name_that_share_a_first_row(work):
    assert work(write_sweep(Path("first"), RUNS, 20)) == ({"created": RUNS}, 0)
    assert work("first") == ({"unchanged": RUNS}, 0)
    assert work(write_sweep(Path("first"), RUNS, 30)) == ({"extended": RUNS}, RUNS)
    assert work(write_sweep(Path("second"), RUNS, 20, RUNS)) == ({"created": RUNS}, 0)
    assert work(shutil.move("second", "moved"))[0] == {"unchanged": RUNS}


def test_equal_runs_under_other_names(work):
    for number in range(RUNS):
        write(f"sweep/model{number}x/log.jsonl", jsonl(curve(range(20))))
    assert work("sweep") == ({"created": RUNS}, 0)
    assert work("sweep") == ({"unchanged": RUNS}, 0)
