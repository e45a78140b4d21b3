"""Points a second and peak memory of every reader and direction, and how both grow."""

import sys

from .inputs import FORMATS, KEYS, write_log
from .measure import EXPORT, header, measure, row
from .stores import empty_store

LOCAL = ("MLflow SQLite", "MLflow folder", "W&B offline", "TensorBoard")
_API = "import sys, trainlog_export as t; assert t.export(sys.argv[1], 'tensorboard', sys.argv[2])[0].ok"


def run(scratch, scale, only):
    def show(title, points, taken):
        row(
            title,
            f"{points:,}",
            f"{taken.seconds:.2f}",
            f"{points / taken.seconds / 1e6:.2f}",
            f"{taken.megabytes:.0f}",
        )

    steps = round(125_000 * scale)
    points = steps * len(KEYS)
    header("Job", "Points", "s", "Million points a second", "Peak MB")
    if only in "readers":
        for name in FORMATS:
            show(f"`--dry-run` of {name}", points, measure(*EXPORT, write_log(scratch, name, steps), "--dry-run"))
    if only in "directions":
        log = write_log(scratch, "trainer_state.json", steps)
        with empty_store("TensorBoard") as store:
            show("`export()` -> TensorBoard", points, measure(sys.executable, "-c", _API, log, store.dest))
        for kind in ("csv", "parquet"):
            folder = scratch / f"{kind}-tables"
            show(f"trainer_state.json -> {kind}", points, measure(*EXPORT, log, "--to", kind, "--dest", folder))
            show(f"`--dry-run` of {kind}", points, measure(*EXPORT, folder, "--dry-run"))
        for origin in LOCAL:
            with empty_store(origin) as first:
                show(f"trainer_state.json -> {origin}", points, first.export(log))
                show(f"`--verify` of {origin}", points, first.export(log, "--verify"))
                show(f"`--dry-run` of {origin}", points, measure(*EXPORT, first.as_source, "--dry-run"))
                for kind in (kind for kind in LOCAL if kind != "MLflow folder" != origin):
                    with empty_store(kind) as store:
                        show(f"{origin} -> {kind}", points, store.export(first.as_source))
    if only in "shapes":
        names = [f"layer{number}/norm" for number in range(5000)]
        for title, width, shape in (("5,000 names", 5000, {}), ("sparse rows", 8, {"per_row": 8})):
            for size in (points // 10, points):
                log = write_log(scratch, "records.jsonl", max(size // width, 2), keys=names, **shape)
                for kind in (kind for kind in LOCAL if kind != "MLflow folder"):
                    with empty_store(kind) as store:
                        show(f"{title} -> {kind}", size, store.export(log))
    if only in "large":
        for name, factor in (("trainer_state.json", 8), ("torchtune.txt", 10)):
            log = write_log(scratch, name, steps * factor, seed=1)
            for kind in (kind for kind in LOCAL if kind != "MLflow folder"):
                with empty_store(kind) as store:
                    show(f"{name}, {log.stat().st_size / 1e6:.0f} MB -> {kind}", points * factor, store.export(log))
                    if (name, kind) == ("torchtune.txt", "MLflow SQLite"):
                        show(
                            "then another run -> that store",
                            points,
                            store.export(write_log(scratch, "table.csv", steps)),
                        )
