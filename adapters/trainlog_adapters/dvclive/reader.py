"""Reads one DVCLive folder."""

from __future__ import annotations

import csv
import io
import re

import numpy as np

from trainlog_export.files import File
from trainlog_export.model import SYSTEM_PREFIX, Run
from trainlog_export.source import Item, Reading
from trainlog_export.values import flatten
from trainlog_export.yaml_files import load_yaml

from ..stores.builder import RunBuilder
from ..stores.columns import from_milliseconds
from ..stores.contents import by_ending, read_bytes, stored_below, stored_in
from ..stores.json_files import load

_PICTURE_AT_STEP = (
    re.compile(r"plots/images/(?P<key>.+)/(?P<step>\d+)\.\w+"),
    re.compile(r"images/(?P<step>\d+)/(?P<key>.+)\.\w+"),
)


def read_run(item: Item, reading: Reading) -> list[Run]:
    folder, metrics = item.detail
    builder = RunBuilder("dvclive", reading)
    for name, file in metrics.items():
        with builder.part(f"{name}.tsv"):
            _add_metric(builder, name, file)
    if params := stored_in(folder, "params.yaml"):
        with builder.part("params.yaml"):
            builder.run.params = {**(load_yaml(read_bytes(params)) or {})}
    if last := stored_in(folder, "metrics.json") or stored_in(folder.parent, f"{folder.name}.json"):
        with builder.part(last.path):
            # Besides the last point of each series, it has the values that were logged without a plot.
            values = flatten(load(last), "/").items()
            builder.run.summary = {name: value for name, value in values if name not in {*metrics, "step"}}
    tables = {file.path.relative_to(folder).as_posix() for file in metrics.values()}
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
    with file.open() as stream:
        content = stream.read().decode("utf-8-sig", "replace")
    first, _, body = content.lstrip().partition("\n")
    width = len(header := first.split("\t"))
    if header[:-1] not in (["step"], ["timestamp", "step"]):
        raise ValueError("not DVCLive's header")
    if builder.reading.memory is not None:
        body = body[: body.rfind("\n") + 1]
    if not body.strip():
        return
    try:
        cells = np.loadtxt(io.StringIO(body), delimiter="\t", comments=None, ndmin=2).T
    except ValueError:
        cells = np.empty((0, 0))
    if len(cells) == width:
        builder.add(key, cells[-2], cells[-1], cells[0] / 1000 if width == 3 else None)
    else:
        _add_rows(builder, key, body, width)
    if not body.endswith(("\n", "\r")):
        builder.run.unfinished = key


def _add_rows(builder: RunBuilder, key: str, body: str, width: int) -> None:
    """For a table with text or damage in it."""
    rows: list[list[str]] = []
    try:
        rows += csv.reader(io.StringIO(body, newline=""), delimiter="\t")
    except csv.Error:
        builder.damaged(f"{key}.tsv")
    whole = [row for row in rows if len(row) == width and row[-1]]
    if damaged := sum(any(row) for row in rows) - len(whole):
        builder.damaged(f"{key}.tsv", damaged)
    times = from_milliseconds([row[0] for row in whole]) if width == 3 else None
    builder.add(key, [row[-2] for row in whole], [row[-1] for row in whole], times)
