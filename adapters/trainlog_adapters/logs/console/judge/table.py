"""One launch's records as the columns from which the common core makes a run."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from trainlog_export.model import Floats, Ints, Run
from trainlog_export.source import Reading

from ... import dialect as core
from ...assemble.behaviour import ENOUGH_ROWS, MAX_STEP, is_constant, is_multiple
from ...assemble.columns import Column, carried_on, known_columns
from ...assemble.counters import can_serve, filled
from ...assemble.run import assemble
from ...assemble.sheet import Sheet
from ...words import is_gauge, is_measure
from ..dialect import ConsoleDialect
from ..scan.kind import ABSENT
from ..scan.layout import EPOCH, Role
from ..scan.stamps import Calendar, since_first
from .axis import Axis
from .group import Group, Track
from .names import Part, is_news, metrics_of


class Launch(NamedTuple):
    dialect: ConsoleDialect
    axis: Axis
    heads: list[Group]
    lines: Ints
    """Of its records."""
    first: int
    """The line of its first record of training."""
    elapsed: Track | None
    warning: str


def run_of(launch: Launch, calendar: Calendar, reading: Reading, open_end: tuple[int, str] | None) -> Run | None:
    """`open_end` is the line and the slot of a number that ends the text."""
    dialect, records, lines = launch.dialect, launch.axis.records, launch.lines
    params = _take_constants(records)
    steps, epochs = (
        Track.of((group.lines, group.steps) for group in records if group.steps is not None),
        _epochs(launch),
    )
    fields = known_columns({core.STEP: _stated(steps, lines), core.EPOCH: epochs} | _times(launch, calendar, steps))
    position = steps if len(steps.lines) else Track(lines, carried_on(epochs))
    metrics = metrics_of(records, position, has_epochs=core.EPOCH in fields)
    fields |= _metric_columns(launch, metrics, reading)
    unfinished = next((name for name, parts in metrics.items() if open_end in [*map(_end_of, parts)]), None)
    # The user's choices have been made here, unless the log lacks them: then the core says so.
    reading = replace(
        reading,
        step_key=None if core.STEP in fields and launch.axis.source == reading.step_key else reading.step_key,
        epoch_key=None if core.EPOCH in fields else reading.epoch_key,
    )
    sheet = Sheet(fields, len(lines), [""], replace(dialect, ignore="(?!)"), reading)
    run, source = assemble(replace(sheet, fields=fields.copy()), unfinished), launch.axis.source
    if run and (source or run.step_from) == "record number" and _epochs_serve(epochs, fields):
        fields |= known_columns({core.STEP: carried_on(epochs)})
        run, source = assemble(sheet, unfinished), EPOCH
    if run:
        run.params, run.step_from = params, source or run.step_from
        run.warnings += filter(None, (launch.warning, calendar.warning))
        run.supplement = all(group.validates and len(group) == 1 and not group.counters for group in records)
    return run


def _epochs_serve(epochs: Floats, columns: dict[str, Column]) -> bool:
    """As steps. The longest curve decides, so that a stray line does not renumber the others."""
    measures = [column for name, column in columns.items() if is_measure(name) and len(column.rows) >= ENOUGH_ROWS]
    main = max(measures, key=lambda column: len(column.rows), default=None)
    return main is not None and not np.isnan(epochs).all() and can_serve(filled(epochs), [main])


def _end_of(part: Part) -> tuple[int, str]:
    return int(part.group.lines[-1]), part.group.numbers.kind.slots[part.column]


def _metric_columns(launch: Launch, metrics: dict[str, list[Part]], reading: Reading) -> dict[str, Column]:
    dialect = launch.dialect
    rows = {group: np.searchsorted(launch.lines, group.lines) for group in launch.axis.records}
    times = {core.plain(name) for name in (*dialect.elapsed, reading.time_key) if name}
    only_pace = set(filter(dialect.ignores, dialect.pace))
    columns = {name: _column(parts, rows, core.plain(name) in times) for name, parts in metrics.items()}
    return {name: each for name, each in columns.items() if len(each.rows) and name.rpartition("/")[2] not in only_pace}


def _stated(track: Track, lines: Ints) -> Floats:
    return np.where(np.isin(lines, track.lines), track.at(lines), np.nan)


def _epochs(launch: Launch) -> Floats:
    """A record's own, else that of the heading above it. The lines above `Epoch 2` are of epoch 1."""
    own, above = Track.of_counter(EPOCH, launch.axis.records), Track.of_counter(EPOCH, launch.heads)
    stated = _stated(own, launch.lines)
    if not len(above.lines):
        return stated
    latest = Track.of([own, above]).at(launch.lines)
    latest[(launch.lines < above.lines[0]) & np.isnan(latest) & (above.values[0] == 2)] = 1
    return latest


def _take_constants(records: list[Group]) -> dict[str, Any]:
    """Among values that change, `Trial 7` is a param, and `32 images` at step 2 only the step again."""
    params = {}
    for group in records:
        if len(group) < ENOUGH_ROWS or not group.counters or group.layout.own:
            continue
        for index, number in enumerate(group.layout.numbers):
            others = {name: at for name, at in group.values.items() if at != index}
            if number.role is not Role.VALUE or is_measure(number.name) or is_gauge(number.name) or not others:
                continue
            column, is_time = group.column(index), number.seconds or group.numbers.kind.clock_face[index]
            if number.written and is_constant(column) and 0 < abs(column[0]) < MAX_STEP and not is_time:
                params[number.written] = float(column[0]) if group.is_decimal(index) else int(column[0])
            elif group.steps is None or not is_multiple(column, group.steps) or group.is_decimal(index):
                continue
            group.values = others
            group.use(index)
    return params


def _column(parts: list[Part], rows: dict[Group, Ints], in_seconds: bool) -> Column:
    """A metric keeps the unit of time that it had first."""
    unit = 1 if in_seconds else next(filter(None, (group.number(index).seconds for group, index, _ in parts)), 1)
    pieces = []
    for group, index, _ in parts:
        values, number = group.column(index), group.number(index)
        group.use(index, values != ABSENT)
        if (factor := number.factor * (number.seconds / unit or 1)) != 1:
            values = np.array(
                [value if value == ABSENT else float(f"{value * factor:.15g}") for value in values.tolist()]
            )
        pieces.append(Column(rows[group], values))
    column, order = pieces[0], np.arange(len(pieces[0].rows))
    if len(pieces) > 1:
        column = Column(*map(np.concatenate, zip(*pieces, strict=True)))
        column = column.where(order := np.argsort(column.rows, kind="stable"))
    if any(group.layout.bar and group.has_count for group, _, _ in parts):
        column = column.where(is_news(parts, column.values, order))
    return column.where(column.values != ABSENT)


def _times(launch: Launch, calendar: Calendar, steps: Track) -> dict[str, Floats]:
    """By the records' stamps, else those of their headings, else what the log says of the time gone by."""
    stamps = Track.of((group.lines, group.numbers.stamps[group.rows]) for group in launch.axis.records).at(launch.lines)
    if np.isnan(stamps).all():
        stamps = Track.of((group.lines, group.numbers.stamps[group.rows]) for group in launch.heads).at(launch.lines)
    if not np.isnan(clock := calendar.seconds(stamps, dated=True)).all():
        return {core.CLOCK: clock}
    if not np.isnan(undated := calendar.seconds(stamps, dated=False)).all():
        return {core.ELAPSED: since_first(undated)}
    if launch.elapsed:
        return {core.ELAPSED: launch.elapsed.at(launch.lines)}
    pace = Track.of(
        (group.lines, group.column(group.values[name]) * unit)
        for name, unit in launch.dialect.pace.items()
        for group in launch.axis.records
        if name in group.values
    )
    moves = np.diff(steps.at(pace.lines), prepend=np.nan)
    seconds = np.where((pace.values >= 0) & (pace.values < MAX_STEP), pace.values, 0) * np.where(moves >= 0, moves, 1)
    return {core.ELAPSED: _stated(Track(pace.lines, np.cumsum(seconds)), launch.lines)}
