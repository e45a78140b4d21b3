"""Feeds text to the console reader, with no file."""

from datetime import UTC
from itertools import pairwise
from pathlib import Path

from trainlog_adapters.logs.console import console_parser
from trainlog_export.files import File
from trainlog_export.source import Reading


def parser_for(text, name="train.log", **options):
    return console_parser(text[:65536], File(Path(name), len(text), 0), Reading(timezone=UTC, **options))


def parse(text, cuts=(), finish=True, **options):
    parser = parser_for(text, **options)
    for start, end in pairwise([0, *sorted(cuts), len(text)]):
        parser.feed(text[start:end])
    if finish:
        parser.finish()
    return parser.runs()


def parse_one(text, **options):
    (run,) = parse(text, **options)
    return run


def described(runs):
    """All that a reader says about its runs, in a form in which NaN equals NaN."""
    return [
        (
            (run.format, run.step_from, run.time, run.start, run.unfinished, run.skipped, run.warnings),
            (run.status, run.tags, repr(run.params), run.left_behind),
            {name: repr((s.step.tolist(), s.value.tolist(), s.times.tolist())) for name, s in run.metrics.items()},
        )
        for run in runs
    ]
