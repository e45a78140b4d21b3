"""Writes a log and reads it with the log source."""

import json
from contextlib import suppress
from pathlib import Path

from trainlog_adapters.logs.source import LogSource
from trainlog_export.errors import NoMetricsError
from trainlog_export.files import File, Folder
from trainlog_export.listing import list_folder
from trainlog_export.source import Reading


def read_path(path, reading=None, **options):
    path, reading = Path(path).resolve(), reading or Reading(**options)
    (item,) = LogSource().find(Folder(path.parent, {path.name: File.at(path)}, set(), named=True), reading)
    return LogSource().read(item, reading)


def read_runs(content, name="log.txt", **options):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_path(path, **options)


def read_run(content, name="log.txt", **options):
    (run,) = read_runs(content, name, **options)
    return run


def curves(run):
    return {name: list(zip(s.step.tolist(), s.value.tolist(), strict=True)) for name, s in run.metrics.items()}


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def state(*history, indent=2, **fields):
    return json.dumps({"log_history": history, **fields}, indent=indent, sort_keys=True) + "\n"


def read_folder(path="."):
    """What a search finds in the folder itself."""
    path, runs = Path(path).resolve(), []
    for item in LogSource().find(list_folder(path, path), Reading()):
        with suppress(NoMetricsError):
            runs += LogSource().read(item, Reading())
    return runs
