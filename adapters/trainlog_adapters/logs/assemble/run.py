"""From one run's columns to a `Run`: step, epoch and time are taken out, and the rest are its metrics."""

import numpy as np

from trainlog_export.model import Floats, Ints, Run, Series

from ..dialect import EPOCH, KEY, PHASE, VALUE, playing
from . import writers
from .columns import Column, Flags, carried_on
from .run_labels import constant_labels
from .sheet import Sheet, phased
from .steps import Steps, take_steps
from .times import take_times


def assemble(sheet: Sheet, unfinished: str | None) -> Run | None:
    """None if there is no metric. `unfinished` is the field that ends the text, if it ends in the last record."""
    dialect = sheet.dialect
    run = Run(format=dialect.name, step_key=dialect.step_key, params=constant_labels(sheet))
    if KEY in sheet.fields and VALUE in sheet.fields:
        last = _name_values(sheet)
        unfinished = last if unfinished == VALUE else unfinished
    counters = playing((*dialect.step, *dialect.batch), sheet.fields)
    if not sheet.metrics(without=counters):
        return None
    epochs = _take_epochs(sheet)
    times = take_times(sheet, run)
    training = sheet.training_records(sheet.metrics(without=counters))
    steps = take_steps(sheet, sheet.spread(None) if epochs is None else epochs, training)
    run.step_from = steps.source

    # Another counter is a curve only if it tells something that the step does not.
    idle = playing(dialect.batch, counters) + [name for name in counters if _is_the_step(sheet.fields.get(name), steps)]
    counted = ~np.isnan(epochs) if epochs is not None and steps.source == "epoch" else steps.stated
    metrics = writers.apart(sheet, sheet.phases_apart(sheet.metrics(without=idle)), steps.values, counted, run)
    if not metrics:
        return None
    if unfinished is not None:
        unfinished = phased(unfinished, sheet.labels[sheet.codes(PHASE)[-1]])
        run.unfinished = (
            unfinished if unfinished in metrics and metrics[unfinished].rows[-1] == sheet.count - 1 else None
        )
    if epochs is not None:
        metrics.setdefault("epoch", _epoch_metric(sheet, epochs, steps, training, metrics))
    run.metrics = _series(metrics, steps.values.astype(np.int64), times)
    if dialect.live:
        run.live = dialect.live(run.metrics)
    if dialect.complete:
        dialect.complete(run)
    return run


def _name_values(sheet: Sheet) -> str | None:
    """Give each key of a log in long form a column. Returns the name of the one in the last record."""
    last = None
    for code, part in sheet.fields.pop(VALUE).grouped(sheet.codes(KEY)):
        name = sheet.labels[code].replace("\0", "") or "value"
        while name in sheet.fields:
            name += "/value"
        sheet.fields[name] = part
        last = name if part.rows[-1] == sheet.count - 1 else last
    return last


def _take_epochs(sheet: Sheet) -> Floats | None:
    for name in sheet.candidates("--epoch-key", sheet.reading.epoch_key, EPOCH, sheet.dialect.epoch):
        column = sheet.fields[name] if playing([sheet.reading.step_key or "\0"], [name]) else sheet.fields.pop(name)
        return column.where(np.isfinite(column.values)).spread(sheet.count)
    return None


def _is_the_step(column: Column | None, steps: Steps) -> bool:
    return column is not None and np.array_equal(column.values, steps.values[column.rows])


def _epoch_metric(sheet: Sheet, epochs: Floats, steps: Steps, training: Flags, metrics: dict[str, Column]) -> Column:
    """One point for each step and epoch at which something was logged, but for validation on a counter of its own."""
    step = steps.values
    logged = (steps.stated | sheet.records_with(metrics.values())) & ~np.isnan(epochs)
    rows = np.flatnonzero(logged & ~(step < carried_on(np.where(training, step, np.nan))))
    rows = rows[(np.diff(step[rows], prepend=np.nan) != 0) | (np.diff(epochs[rows], prepend=np.nan) != 0)]
    twin = next(iter(metrics.values())).rows
    return Column(twin if np.array_equal(twin, rows) else rows, epochs[rows])


def _series(metrics: dict[str, Column], steps: Ints, times: Floats | None) -> dict[str, Series]:
    """Metrics of the same records share their arrays. A sheet that was sorted newest first is turned round."""
    changes = np.diff(steps)
    backwards = (changes <= 0).all() and np.count_nonzero(changes) > 1
    order = slice(None, None, -1) if backwards else slice(None)
    shared: dict[int, tuple[Ints, Floats | None, Ints]] = {}
    found = {}
    for name, (rows, values) in metrics.items():
        if id(rows) not in shared:
            index = rows[order] if backwards or len(rows) < len(steps) else order
            records = len(steps) - 1 - rows[order] if backwards else rows
            shared[id(rows)] = steps[index], None if times is None else times[index], records
        if len(rows):
            step, time, record = shared[id(rows)]
            found[name] = Series(step, np.ascontiguousarray(values[order]), time, record)
    return found
