"""Reading the stores of other trackers."""

import shutil
import sys

import numpy as np

from tests.support.other_stores import START, WRITERS

from .measure import header, measure, row

METRICS = 8
_READ = "import sys, trainlog_export; assert sum(r.points for r in trainlog_export.read(sys.argv[1])) == {points}"


def run(scratch, scale, only):
    steps = int(125_000 * scale)
    values = np.random.default_rng(0).random((METRICS, steps)).tolist()
    metrics = {
        f"train/metric_{number}": [(step, value, START + step / 8) for step, value in enumerate(column)]
        for number, column in enumerate(values)
    }
    points = METRICS * steps
    header("Store", "Points", "Processor s", "Million points a second", "Peak MB")
    for layout, write in WRITERS.items():
        if only in layout:
            write(scratch / "store", metrics)
            call = sys.executable, "-c", _READ.format(points=points), scratch / "store"
            took = min((measure(*call) for _ in range(2)), key=lambda each: each.processor_seconds)
            rate = points / took.processor_seconds / 1e6
            row(layout, f"{points:,}", f"{took.processor_seconds:.2f}", f"{rate:.2f}", f"{took.megabytes:.0f}")
            shutil.rmtree(scratch / "store")
