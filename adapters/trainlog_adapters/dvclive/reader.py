"""Reads one DVCLive folder."""

from __future__ import annotations

import csv
import io
import re
from itertools import islice

from trainlog_export.files import File
from trainlog_export.model import SYSTEM_PREFIX, Run
from trainlog_export.source import Reading
from trainlog_export.values import flatten
from trainlog_export.yaml_files import load_yaml

from ..stores.builder import RunBuilder
from ..stores.columns import from_milliseconds
from ..stores.contents import by_ending, read_bytes, stored_below, stored_in
from ..stores.json_files import load
from .source import Layout

_ROWS = 100_000
_PICTURE_AT_STEP = (
    re.compile(r"plots/images/(?P<key>.+)/(?P<step>\d+)\.\w+"),
    re.compile(r"images/(?P<step>\d+)/(?P<key>.+)\.\w+"),
)


def read_run(layout: Layout, reading: Reading) -> list[Run]:
    builder, folder = RunBuilder("dvclive", reading), layout.folder
    for name, file in layout.metrics.items():
        with builder.part(f"{name}.tsv"):
            _add_metric(builder, name, file)
    if params := stored_in(folder, "params.yaml"):
        with builder.part("params.yaml"):
            builder.run.params = {**(load_yaml(read_bytes(params)) or {})}
    if last := stored_in(folder, "metrics.json") or stored_in(folder.parent, f"{folder.name}.json"):
        with builder.part(last.path):
            # Besides the last point of each series, it has the values that were logged without a plot.
            values = flatten(load(last), "/").items()
            builder.run.summary = {name: value for name, value in values if name not in {*layout.metrics, "step"}}
    tables = {file.path.relative_to(folder).as_posix() for file in layout.metrics.values()}
    for subfolder in ("plots", "images", "artifacts"):
        for other in stored_below(folder / subfolder, f"{subfolder}/", folder.parent, builder.outside).values():
            if at := next(filter(None, (pattern.fullmatch(other.path) for pattern in _PICTURE_AT_STEP)), None):
                builder.media(at["key"], int(at["step"]), None, by_ending(other))
                builder.last_resort = other.modified
            elif other.path not in tables:
                builder.file(other)
    return builder.finish()


def _add_metric(builder: RunBuilder, name: str, file: File) -> None:
    is_system = name.startswith(SYSTEM_PREFIX)
    key = builder.system_key(name.removeprefix(SYSTEM_PREFIX)) if is_system else builder.key(name)
    with file.open() as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace", newline="") as text:
        rows = filter(None, csv.reader(text, delimiter="\t"))
        try:
            header = next(rows, [])
            if header[:-1] not in (["step"], ["timestamp", "step"]):
                raise ValueError("not DVCLive's header")
            while batch := list(islice(rows, _ROWS)):
                _add_rows(builder, key, batch, len(header))
        except csv.Error as error:
            raise ValueError(error) from error
        stream.seek(-1, io.SEEK_END)
        if stream.read() not in b"\r\n":
            builder.run.unfinished = key


def _add_rows(builder: RunBuilder, key: str, rows: list[list[str]], width: int) -> None:
    whole = [row for row in rows if len(row) == width and row[-1]]
    if damaged := sum(any(row) for row in rows) - len(whole):
        builder.damaged(f"{key}.tsv", damaged)
    times = from_milliseconds([row[0] for row in whole]) if width == 3 else None
    builder.add(key, [row[-2] for row in whole], [row[-1] for row in whole], times)
