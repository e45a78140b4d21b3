"""Keeps apart the records that several processes, clients or data sets give for one step."""

import numpy as np

from trainlog_export.model import Floats, Ints, Run

from ..dialect import COUNTING, LABEL, Dialect
from ..patterns import regex
from .behaviour import are_whole, further_writers, takes_turns
from .columns import Column, Flags, carried_on
from .sheet import Sheet

FURTHER_RANKS = "values of further ranks"
_PROCESS = regex(r"(?i)(?<![a-z])(?:rank|gpu|device|worker|host(?:name)?|node|proc(?:ess)?|pid|replica)(?:.?id)?$")
_MAX_LABELS = 200


def apart(sheet: Sheet, metrics: dict[str, Column], steps: Floats, stated: Flags, run: Run) -> dict[str, Column]:
    """The first process speaks for all. Any other label that takes turns goes in front of the metrics' names."""
    if sheet.dialect.kind == "console" or not metrics:
        return metrics
    longest = _longest(metrics)
    if (np.diff(steps[longest]) > 0).all():
        return metrics
    if field := label_in_turns(sheet, metrics, steps, _MAX_LABELS):
        label = sheet.spread(field)
        metrics = {name: each for name, each in metrics.items() if name != field}
        if _PROCESS.search(field):
            return _without(metrics, (label != label[longest[0]]) & ~np.isnan(label), run)
        return _by_label(sheet, metrics, field, carried_on(label, label[longest[0]]))
    further = np.zeros(sheet.count, bool)
    further[longest] = further_writers(steps[longest])
    return _without(metrics, further, run) if further.any() else _summaries_apart(sheet, metrics, steps, stated)


def label_in_turns(sheet: Sheet, metrics: dict[str, Column], steps: Floats, most: int) -> str | None:
    """The field that tells apart the records of one step: a text, or a whole number with up to `most` values."""
    if sheet.dialect.kind == "console" or not metrics:
        return None
    fields = _text_labels(sheet)
    if sheet.dialect.step == Dialect.step and len(metrics) > 1:  # else the columns are known to be metrics
        whole = [name for name, column in metrics.items() if name in sheet.fields and are_whole(column.values)]
        fields += [name for name in whole if not COUNTING.search(name) and len(np.unique(metrics[name].values)) <= most]
    rows = _longest(metrics)
    for field in fields:
        label = sheet.spread(field)[rows]
        if not np.isnan(label).any() and takes_turns(label, steps[rows]):
            return field
    return None


def _longest(metrics: dict[str, Column]) -> Ints:
    return max((column.rows for column in metrics.values()), key=len)


def _text_labels(sheet: Sheet) -> list[str]:
    return [name for name in sheet.fields if name.startswith(LABEL)]


def _summaries_apart(sheet: Sheet, metrics: dict[str, Column], steps: Floats, stated: Flags) -> dict[str, Column]:
    """An epoch's mean may have the name of each step's value. A label tells its records, or their lack of a step."""
    kinds = [(sheet.codes(field), sheet.labels) for field in _text_labels(sheet)]
    if sheet.dialect.step == Dialect.step:
        kinds.append(((~stated).astype(np.int64), ["", "summary"]))
    found = {}
    for name, column in metrics.items():
        found[name] = column
        for codes, texts in kinds if (shared := _repeats(steps[column.rows])) else ():
            own, at = codes[column.rows], steps[column.rows]
            usual = own == np.bincount(own).argmax()
            repeats = ~usual & np.isin(at, at[usual])
            kept = column.where(~repeats)
            if 0 < repeats.sum() <= 2 * shared and not _repeats(steps[kept.rows]) and usual.mean() > 2 / 3:
                parts = column.where(repeats).grouped(codes)
                found |= {name: kept} | {
                    _free(f"{texts[code] or 'other'}/{name}", metrics): part for code, part in parts
                }
                break
    return found


def _free(name: str, taken: dict[str, Column]) -> str:
    return _free(f"{name}_2", taken) if name in taken else name


def _repeats(steps: Floats) -> int:
    return int(np.count_nonzero(np.diff(steps) == 0))


def _without(metrics: dict[str, Column], further: np.ndarray, run: Run) -> dict[str, Column]:
    kept = {name: column.where(~further[column.rows]) for name, column in metrics.items()}
    if lost := {name: count for name in metrics if (count := len(metrics[name].rows) - len(kept[name].rows))}:
        run.skipped[FURTHER_RANKS] += sum(lost.values())
        run.left_behind.append(f"{sum(lost.values()):,} {FURTHER_RANKS} ({', '.join(list(lost)[:6])})")
    return kept


def _by_label(sheet: Sheet, metrics: dict[str, Column], field: str, label: Floats) -> dict[str, Column]:
    found = {}
    for name, column in metrics.items():
        parts = list(column.grouped(label.astype(np.int64)))
        for code, part in parts:
            text = sheet.labels[code] if field.startswith(LABEL) else f"{field} {code}"
            found[f"{text}/{name}" if text and len(parts) > 1 else name] = part
    return found
