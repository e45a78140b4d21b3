"""Runs for the W&B tests, and a way to hand them to the sink."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image as Pillow

from trainlog_export.model import Artifact, Histogram, Image, Media, Run, Series
from trainlog_export.sink import Write

START = 1_600_000_000.25
KEY = "0123456789abcdef"


def series(steps, values, times=None):
    steps = np.array(steps, np.int64)
    return Series(steps, np.array(values, float), START + 1.5 * steps if times is None else np.array(times, float))


def training(first, last, **fields):
    """Steps 10 * first up to 10 * last, with one reading of the machine each."""
    number = np.arange(first, last)
    metrics = {"loss": series(10 * number, 1 / (number + 1)), "system/gpu": series(number, number * 2)}
    return Run(metrics, name="tiny", start=START, end=START + 15 * last, time="recorded", **fields)


def artifact(path, content):
    return Artifact(path, len(content), lambda: io.BytesIO(content))


def picture(shade, caption=""):
    stream = io.BytesIO()
    Pillow.new("L", (3, 2), shade).save(stream, "png")
    return Image(lambda: io.BytesIO(stream.getvalue()), "png", caption)


def awkward_run():
    """Something of everything that a run can have."""
    return Run(
        {
            "a.b/é x": series(
                [-3, 0, 5, 5, 2, 2**60 + 1], [-0.0, np.nan, np.inf, -np.inf, 5e-324, 2.0**60], [START] * 6
            ),
            "sample": series([5], [1], [START]),
            "system/cpu": series([0, 1], [7, 8]),
            "system/logged": series([10], [9]),
        },
        name="odd run",
        params={"lr": 1e-5, "deep": {"empty": {}, "list": [1, None]}, "huge": 2**64 + 1, "none": None, "a.b": "x"},
        tags={"team": "a=b", "label": "", "k=": "v", "long": "x" * 70, "line": "a\nb"},
        summary={"best": 0.5, "nested": {"n": 1}, "nothing": None, "_step": 4, "sample": 1.0},
        notes="Some *notes*",
        owner="someone",
        group="sweep 1",
        status="killed",
        media=[
            Media("sample", 5, START + 2, picture(1, "first")),
            Media("sample", 5, START + 2, picture(2)),
            Media("sample", 7, START + 3, picture(3, "alone")),
            Media("weights", 5, START, Histogram(np.array([0, 0.5, 1.0]), np.array([2.0, 3.0]))),
            Media("_step", 0, START, "a <b> &amp; c\r\n"),
            Media("_step", 0, START, "again"),
        ],
        artifacts=[
            artifact(*each) for each in [("config.yaml", b"a"), ("media/x", b"bc"), ("d/[é]*", b"d"), ("e", b"")]
        ],
        start=START,
        end=START + 3600,
        time="recorded",
    )


def put(sink, run, new=None, mark="first", project="p", key=KEY, **fields):
    """Write and deliver a run; with `new`, extend the one that is there."""
    sink.prepare()
    extends = sink.find(project, key)[-1] if new else None
    run_id = sink.write(Write(project, key, mark, run, new or run, extends, **fields))
    assert sink.flush() == {}
    return run_id


def comparable(run):
    def content(item):
        if isinstance(item, Image | Artifact):
            with item.open() as stream:
                if isinstance(item, Artifact) and item.kind != "file":
                    return stream.read(), (item.kind, item.details, {part.path: content(part) for part in item.parts})
                return stream.read(), getattr(item, "caption", "")
        return item if isinstance(item, str) else (item.edges.tolist(), item.counts.tolist())

    run = replace(
        run,
        metrics={
            key: sorted(zip(s.step.tolist(), map(repr, s.value.tolist()), s.times.tolist(), strict=True))
            for key, s in run.metrics.items()
        },
        media=sorted(((m.key, m.step, m.time, content(m.content)) for m in run.media), key=lambda each: each[:2]),
        artifacts={each.path: content(each) for each in run.artifacts},
    )
    return {name: value for name, value in vars(run).items() if name not in ("id", "project", "format", "source")}
