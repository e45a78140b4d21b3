"""Tells a log from a data table or a dataset by its first records, and finds the dialect that it is written in."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from trainlog_export.errors import NoMetricsError
from trainlog_export.source import Reading

from .cells import ABSENT, Field, long_form, parse_count
from .columns import keeps_growing
from .dialect import Dialect, names, plain, playing, plugin_dialects
from .dialects.frameworks import DIALECTS
from .json.fields import SETTING
from .scalars import parse_number

SAMPLE_RECORDS = 200

_METRIC = re.compile(
    r"loss|accura|reward|perplex|learning.?rate|grad.?norm|entropy|fitness|precision|recall"
    r"|(?<![a-z])(acc|lr|ppl|f1|auc|auroc|m?iou|dice|map|mse|rmse|mae|psnr|ssim|bleu|wer|cer|nll|elbo|kl|top.?[15]"
    r"|train|val|valid|eval|return)(?![a-z])",
    re.IGNORECASE,
)
_TRAINING_COUNTER = re.compile(r"epoch|iter|itr|global|train|update|timestep|^_?step$")
_STEMS = names(
    "loss acc epoch step iter itr batch episode round generation update global train reward learning grad fitness "
    "perplex entropy precision recall __min best_metric log_history"
)
_WORDS = {"val", "valid", "eval", "lr", "trl", "tel", "top"}
_WORD = re.compile(r"[fr][12]|[a-z]+")
_TENSORBOARD_ROWS = re.compile(r"[\s\[]++\d{9}")
_LONG_TEXT = 200
_ADVICE = "If it is a log, name its step with --step-key."


def dialects(kind: str) -> list[Dialect]:
    """Those that are tried first come first; the last is the general one, which fits anything."""
    return [dialect for dialect in (*plugin_dialects(), *DIALECTS) if dialect.kind == kind]


def dialect_of(kind: str, fields: Sequence[Field], count: int, reading: Reading) -> Dialect:
    """The dialect of a file's first `count` records. Raises `NoMetricsError` if they are not a log's."""
    header = [field.name for field in fields]
    if reading.format:
        return next(dialect for dialect in dialects(kind) if dialect.name == reading.format)
    dialect = next(dialect for dialect in dialects(kind) if dialect.fits(header))
    if not dialect.marks and not playing(filter(None, (reading.step_key, reading.epoch_key)), header):
        what = "a table" if kind == "table" else "JSON"
        if doubt := _doubt(dialect, fields, count):
            raise NoMetricsError(f"{what} {doubt}. {_ADVICE}")
    return dialect


def may_hold_metrics(text: str, reading: Reading) -> bool:
    """A quick look that spares the readers most of a dataset's small files."""
    if reading.format or reading.pattern or reading.step_key or reading.epoch_key or plugin_dialects():
        return True
    text = text.lower()
    if not (text.lstrip().startswith("{") or any(map(text.__contains__, string.digits))):
        return False
    if any(map(text.__contains__, _STEMS)) or _TENSORBOARD_ROWS.match(text):
        return True
    from .console.words import MEASURES

    words = _WORD.findall(text)
    return not (_WORDS.isdisjoint(words) and MEASURES.isdisjoint(words))


def may_be_metrics(fields: Iterable[str]) -> bool:
    return any(_METRIC.search(name) or _TRAINING_COUNTER.search(plain(name)) for name in fields)


def _doubt(dialect: Dialect, fields: Sequence[Field], count: int) -> str | None:
    values = {name: _present(cells) for name, _, cells in fields}
    counters = playing((*dialect.step, *dialect.epoch, *dialect.batch), values)
    keys = long_form(list(values))
    described = playing((*dialect.clock, *dialect.elapsed, *dialect.run, *dialect.phase), values)
    rest = {name: cells for name, cells in values.items() if cells and name not in (*counters, *described)}
    numeric = [name for name, cells in rest.items() if 2 * sum(map(_is_number, cells[:8])) >= len(cells[:8])]
    metrics = [name for name in numeric if _METRIC.search(name)]
    if keys:
        metrics += [key for key in set(map(str, rest.pop(next(iter(keys)), ()))) if _METRIC.search(key)]
    texts = {name: set(map(str, cells)) for name, cells in rest.items() if name not in numeric}
    free_text = [text for text in texts.values() if len(text) > max(count // 2, 2)]
    counting = [
        name for name in counters if _counts(values[name], repeats=bool(metrics or keys) and name[-1] not in "sS")
    ]

    wordy = sum(len(cell) for text in free_text for cell in text) > _LONG_TEXT * count or len(free_text) > len(numeric)
    has_loss = any("loss" in name.lower() for name in metrics)
    # A log may carry a sample of the model's text, but then it has a loss, and few records for each step.
    if wordy and not (has_loss and any(3 * len(set(map(str, values[name]))) > count for name in counting)):
        return "that is mostly text, like a dataset"
    labels = [set(map(str, values[name])) for name in playing(dialect.run, values)]
    one_by_one = any(_counts(values[name], False) and len(set(map(str, values[name]))) > 2 for name in counting)
    if count > 1 and not one_by_one and any(len(distinct) == count for distinct in labels):
        return "of results, with a record for each run"
    if not counting:
        swept = any(SETTING.search(name) for name in rest)
        named_as_metrics = count > 1 and 2 * len(metrics) > len(rest) and not texts
        return (
            None
            if named_as_metrics and has_loss and not counters and not swept
            else "with no step or epoch that counts up"
        )
    if count == 1:
        return None if any(_METRIC.search(name) and plain(name) != "lr" for name in metrics) else "with one record"
    of_training = any(_TRAINING_COUNTER.search(plain(name)) for name in counting)
    return None if metrics or (of_training and numeric and not free_text) else "with no field named like a metric"


def _present(cells: Iterable[Any]) -> list[Any]:
    return [cell for cell in cells if cell is not None and str(cell).strip().lower() not in ABSENT]


def _is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return parse_number(cell.replace(",", "")) is not None
    return isinstance(cell, int | float)


def _counts(cells: Sequence[Any], repeats: bool) -> bool:
    """Whether these could be steps or epochs. One value throughout will do only if `repeats` says so."""
    parsed = (parse_count(str(cell).replace(",", "")) for cell in cells)
    values = np.array([value for value in parsed if value is not None and np.isfinite(value)])
    if 2 * len(values) <= len(cells) or values[0] > 9e8:  # in data, an `epoch` is a Unix time
        return False
    if values.min() == values.max():
        return repeats or len(values) == 1
    # Newest first is a usual order for a sheet. Validation with a counter of its own interrupts the rise.
    changes = np.diff(values)
    return keeps_growing(values) or keeps_growing(values[::-1]) or (repeats and (changes > 0).mean() >= 0.5)
