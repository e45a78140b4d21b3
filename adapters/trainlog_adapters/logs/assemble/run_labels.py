"""Tells apart the runs that share a file, by fields such as `run`, `model` or `seed`."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from trainlog_export.model import Ints

from ..dialect import LABEL, RUN, playing
from .behaviour import is_constant
from .columns import Column, carried_on
from .sheet import Sheet


def sheets_by_run(sheet: Sheet) -> list[tuple[str, Sheet]]:
    """Each run's name and records. A lone run has no name."""
    runs, telling = _run_numbers(sheet)
    if not telling:
        return [("", sheet)]
    place, found = np.empty(sheet.count, np.int64), {}
    for run, (records, _) in Column(np.arange(sheet.count), np.zeros(sheet.count)).grouped(runs):
        place[records] = np.arange(len(records))
        texts = {field: sheet.labels[codes[records[0]]] for field, codes in telling.items()}
        name = "-".join(f"{field}-{text}" if text.isdigit() else text for field, text in texts.items())
        found[run] = name, replace(sheet, fields={}, count=len(records))
    for name, column in sheet.fields.items():
        for run, part in column.grouped(runs):
            found[run][1].fields[name] = Column(place[part.rows], part.values)
    return list(found.values())


def constant_labels(sheet: Sheet) -> dict[str, Any]:
    """A `model` or `seed` that is the same in all of a run's records is a param."""
    params: dict[str, Any] = {}
    for name, column in sheet.fields.items():
        codes = (
            column.values[column.values > 0]
            if name.startswith(RUN) and not name.startswith(f"{RUN}run")
            else column.values[:0]
        )
        if len(codes) and is_constant(codes):
            text = sheet.labels[int(codes[0])]
            params[name.removeprefix(RUN)] = int(text) if re.fullmatch(r"0|[1-9][0-9]{0,17}", text) else text
    return params


def _run_numbers(sheet: Sheet) -> tuple[Ints, dict[str, Ints]]:
    """The run of each record, and the labels of the fields that tell it."""
    runs, telling = np.zeros(sheet.count, np.int64), {}
    counters = playing((sheet.reading.step_key or "step", *sheet.dialect.step, *sheet.dialect.epoch), sheet.fields)
    for name in [name for kind in (RUN, LABEL) for name in sheet.fields if name.startswith(kind)]:
        column = sheet.fields[name].where(sheet.fields[name].values > 0)
        if not len(column.rows) or not np.ptp(column.values):
            continue
        codes = carried_on(column.spread(sheet.count), column.values[0]).astype(np.int64)
        finer = np.unique(runs * len(sheet.labels) + codes, return_inverse=True)[1]
        moves = np.diff(carried_on(sheet.spread(next(iter(counters), None))))[np.diff(codes) != 0]
        # A new label in most records, or one that changes as the steps go on, belongs to one run. A text under any
        # other name tells runs apart only if the steps go back wherever it changes.
        parts_runs = not (moves > 0).all() if name.startswith(RUN) else (moves < 0).all()
        if parts_runs and runs.max() < finer.max() < sheet.count // 2:
            runs, telling[name.partition(" ")[2]] = finer, codes
    return runs, telling
