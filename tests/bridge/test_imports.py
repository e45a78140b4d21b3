"""What a job imports when it runs. import-linter holds the rules for what may import what."""

import subprocess
import sys

import pytest

from tests.support.logs import torchtune, write

TRACKERS = {"mlflow", "wandb", "tensorboard"}


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [(["--help"], {"numpy"}), (["log.txt", "--to", "tensorboard"], set()), (["log.txt", "--to", "wandb"], set())],
)
def test_a_job_imports_no_tracker_that_it_does_not_need(arguments, absent):
    write("log.txt", torchtune([1, 2]))
    call = [sys.executable, "-X", "importtime", "-m", "trainlog_export", *arguments]
    trace = subprocess.run(call, capture_output=True, text=True, check=True).stderr
    assert not {line.rpartition("|")[2].strip() for line in trace.splitlines()} & (TRACKERS | absent)
