"""The step of each record: the log's own, else whole epochs, else the record's number."""

from typing import NamedTuple

import numpy as np

from trainlog_export.errors import SourceError
from trainlog_export.model import Floats

from ..dialect import BATCH, BATCHES, STEP, Dialect, may_count, playing
from . import counters, writers
from .behaviour import MAX_STEP, are_whole, keeps_growing, rises_in_steps
from .columns import Flags, carried_on, known_columns
from .sheet import Sheet

_FEW_LABELS = 20
"""A number with more values within an epoch counts its batches."""


class Steps(NamedTuple):
    values: Floats
    stated: Flags
    """The records that have a step of their own."""
    source: str


def take_steps(sheet: Sheet, epochs: Floats, training: Flags) -> Steps:
    epochs = carried_on(epochs)
    if name := _best_counter(sheet, epochs, training):
        return _take_counter(sheet, name, epochs, training)
    if not np.isnan(epochs).all() and _can_serve(sheet, epochs):
        return Steps(counters.filled(epochs), training, "epoch")
    if name := _unlisted_counter(sheet, training):
        return _take_counter(sheet, name, epochs, training)
    return Steps(counters.record_numbers(training, epochs), training, "record number")


def _can_serve(sheet: Sheet, counter: Floats) -> bool:
    counter, metrics = counters.filled(counter), sheet.phases_apart(sheet.metrics())
    return counters.can_serve(counter, metrics.values()) or (
        are_whole(counter) and bool(writers.label_in_turns(sheet, metrics, counter, _FEW_LABELS))
    )


def _unlisted_counter(sheet: Sheet, training: Flags) -> str | None:
    """A field that rises in steps, if it is the first or has a word of counting in its name."""
    metrics = sheet.metrics() if sheet.dialect.kind != "console" and sheet.dialect.step == Dialect.step else {}
    for place, (name, column) in enumerate(metrics.items()):
        is_everywhere = len(metrics) > 1 and len(column.rows) >= np.count_nonzero(training)
        if is_everywhere and may_count(name, place) and np.ptp(column.values) > 1 and rises_in_steps(column.values):
            return name
    return None


def _batch_fields(sheet: Sheet) -> list[str]:
    return [] if sheet.reading.step_key else sheet.candidates("", None, BATCH, sheet.dialect.batch)


def _best_counter(sheet: Sheet, epochs: Floats, training: Flags) -> str | None:
    """A field's name is not proof: `steps` may be the length of an episode, and `batch` the size of one."""
    chosen, batches, erratic = sheet.reading.step_key, _batch_fields(sheet), None
    for name in sheet.candidates("--step-key", chosen, STEP, sheet.dialect.step) + batches:
        counter = sheet.spread(name)
        known = ~np.isnan(counter)
        if not known.any() or not are_whole(counter[known]):
            if chosen:
                raise SourceError(f"{chosen!r} does not hold whole numbers. Give --step-key a field that does.")
            continue
        if chosen or name in (STEP, BATCH) or (sheet.dialect.step != Dialect.step and name not in batches):
            return name
        own = known & training
        if 2 * np.count_nonzero(own) < np.count_nonzero(training) and not _can_serve(sheet, counter):
            continue
        values = counter[own if own.any() else known]
        lone = len(values) == 1 and np.isnan(epochs).all()
        may_be_a_size = name in batches or (name.lower().endswith("s") and not lone)
        if values.min() == values.max():
            if not may_be_a_size and not np.nanmin(epochs, initial=np.inf) < np.nanmax(epochs, initial=-np.inf):
                erratic = erratic or name
        elif keeps_growing(values):
            return name
        elif not may_be_a_size or counters.starts_again_each_epoch(counter, epochs):
            erratic = erratic or name
    return erratic


def _take_counter(sheet: Sheet, name: str, epochs: Floats, training: Flags) -> Steps:
    is_batch = name in _batch_fields(sheet)
    counter, source = sheet.fields.pop(name).spread(sheet.count), name.lstrip("\0")
    own = np.where(training, counter, np.nan)
    period, periods = "epoch", epochs
    if np.isnan(epochs).all() and (episodes := playing(("episode", "round"), sheet.fields)):
        period, periods = episodes[0], carried_on(sheet.spread(episodes[0]))
    again = counters.starts_again_each_epoch(own, periods)
    if counters.encloses(own, periods):
        if period == "epoch" and are_whole(inner := counters.filled(periods)):
            sheet.fields |= known_columns({source: counter})
            counter = counters.counted_on(inner, counters.filled(counter), sheet.spread(None))
            source = f"{source} and epoch"
    elif not np.isnan(own).all() and (again or (is_batch and (again is None or name == BATCH))):
        if np.isnan(periods).all():
            periods = np.cumsum(np.diff(carried_on(own), prepend=np.nan) < 0).astype(np.float64)
        else:
            periods, source = carried_on(periods, periods[~np.isnan(periods)][0]), f"{period} and {source}"
        counter = counters.counted_on(own, periods, sheet.spread(BATCHES))
    if np.isnan(counter).all() or not are_whole(steps := counters.filled(counter)):
        raise SourceError(f"a step is over {MAX_STEP:,}. Name the right field with --step-key.")
    return Steps(steps, ~np.isnan(counter), source)
