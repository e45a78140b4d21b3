"""Tells a log from a data table or a dataset by its first records, and finds the dialect that it is written in."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from trainlog_export.errors import NoMetricsError
from trainlog_export.model import Floats
from trainlog_export.source import Reading

from .assemble.behaviour import ROWS_FOR_A_COURSE, has_a_course, is_constant, keeps_growing
from .assemble.cells import ABSENT, Field, long_form, parse_count
from .dialect import Dialect, plain, playing, plugin_dialects
from .dialects.frameworks import DIALECTS
from .scalars import parse_number

SAMPLE_RECORDS = 200
SETTING = re.compile(
    r"batch.?size|epochs|max.?(steps|iters)|weight.?decay|optimi[sz]er|seed|config|model", re.IGNORECASE
)

_METRIC = re.compile(
    r"loss|accura|reward|perplex|learning.?rate|grad.?norm|entropy|fitness|precision|recall|损失|准确率"
    r"|(?<![a-z])(acc|lr|ppl|f1|auc|auroc|m?iou|dice|map|mse|rmse|mae|psnr|ssim|bleu|wer|cer|nll|elbo|kl|top.?[15]"
    r"|train|val|valid|eval|return)(?![a-z])",
    re.IGNORECASE,
)
_OF_A_TRAINING = re.compile(r"(?i)episode.?reward|^(?:train|val)[a-z\d_]*[_/ ](?:acc|l[12]$|r?mse|mae|auc)")
_TRAINING_LOSS = re.compile(r"(?i)train(?:ing)?.?loss")
_TRAINING_COUNTER = re.compile(r"epoch|iter|itr|global|train|update|timestep|^_?step$")
_TARGET = re.compile(r"(?i)label|target|class|is_?fraud|feature_?\d+")
_ROWS_FOR_A_STEP = 8
_LONG_TEXT = 200


def dialects(kind: str) -> list[Dialect]:
    """Those that are tried first come first; the last is the general one, which fits anything."""
    return [dialect for dialect in (*plugin_dialects(), *DIALECTS) if dialect.kind == kind]


def dialect_of(kind: str, fields: Sequence[Field], count: int, reading: Reading) -> Dialect:
    """The dialect of a file's first `count` records. Raises `NoMetricsError` if they are not a log's."""
    header = [field.name for field in fields]
    if reading.format:
        return next(dialect for dialect in dialects(kind) if dialect.name == reading.format)
    dialect = _fitting(kind, tuple(header), plugin_dialects())
    if not dialect.marks and not playing(filter(None, (reading.step_key, reading.epoch_key)), header):
        what = "a table" if kind == "table" else "JSON"
        if doubt := _doubt(_Sample(dialect, fields, count)):
            raise NoMetricsError(f"{what} {doubt}. If it is a log, give --step-key, or --from {dialect.name}.")
    return dialect


@lru_cache(16)
def _fitting(kind: str, header: tuple[str, ...], plugins: tuple[Dialect, ...]) -> Dialect:
    """The runs of an archive mostly have the same header."""
    return next(dialect for dialect in (*plugins, *DIALECTS) if dialect.kind == kind and dialect.fits(header))


def is_allowed(kind: str, reading: Reading) -> bool:
    """Whether `--from` leaves a file to the reader of this kind."""
    return reading.format is None or any(dialect.name == reading.format for dialect in dialects(kind))


def may_be_metrics(fields: Iterable[str]) -> bool:
    return any(_METRIC.search(name) or _TRAINING_COUNTER.search(plain(name)) for name in fields)


class _Sample:
    """The first records of a file, with its fields sorted by what they seem to hold."""

    def __init__(self, dialect: Dialect, fields: Sequence[Field], count: int) -> None:
        self.count = count
        self.values = values = {name: _present(cells) for name, _, cells in fields}
        self.counters = playing((*dialect.step, *dialect.epoch, *dialect.batch), values)
        self.counters = [name for name in self.counters if not _is_unix_epoch(name, values[name])]
        self.labels = playing(dialect.run, values)
        described = [*self.counters, *self.labels, *playing((*dialect.clock, *dialect.elapsed, *dialect.phase), values)]
        self.rest = [name for name, cells in values.items() if cells and name not in described]
        self.numeric = [name for name in self.rest if _are_numbers(values[name][:8])]
        self.metrics = [name for name in self.numeric if _METRIC.search(name)]
        self.keys = list(long_form(list(values)))[:1]
        self.metrics += [text for name in self.keys for text in self.distinct(name) if _METRIC.search(text)]
        self.rest = [name for name in self.rest if name not in self.keys]
        self.texts = [name for name in self.rest if name not in self.numeric]
        self.free_text = [name for name in self.texts if len(self.distinct(name)) > max(count // 2, 2)]
        may_repeat = bool(self.metrics or self.keys)
        self.counting = [name for name in self.counters if _counts(values[name], may_repeat and name[-1] not in "sS")]
        self.has_loss = any("loss" in name.lower() for name in self.metrics)

    def distinct(self, name: str) -> set[str]:
        return set(map(str, self.values[name]))

    def numbers(self, name: str) -> Floats:
        return np.array([parse_number(str(cell).replace(",", "")) for cell in self.values[name]], np.float64)


def _doubt(sample: _Sample) -> str | None:
    if _is_mostly_text(sample):
        return "that is mostly text, like a dataset"
    if _has_a_record_for_each_run(sample):
        return "of results, with a record for each run"
    if not sample.counting:
        return None if _is_a_bare_history(sample) else "with no step or epoch that counts up"
    if sample.count == 1:
        return None if any(plain(name) != "lr" for name in sample.metrics) else "with one record"
    if sample.metrics:
        return None
    if (
        sample.free_text
        or not sample.numeric
        or not any(_TRAINING_COUNTER.search(plain(name)) for name in sample.counting)
    ):
        return "with no field named like a metric"
    return (
        None if sample.keys or _behaves_like_curves(sample) else "whose fields behave like a dataset's, not like curves"
    )


def _is_mostly_text(sample: _Sample) -> bool:
    """A log may carry a sample of the model's text, but then it has a loss, and few records for each step."""
    length = sum(len(cell) for name in sample.free_text for cell in sample.distinct(name))
    is_wordy = length > _LONG_TEXT * sample.count or len(sample.free_text) > len(sample.numeric)
    return is_wordy and not (
        sample.has_loss and any(3 * len(sample.distinct(name)) > sample.count for name in sample.counting)
    )


def _has_a_record_for_each_run(sample: _Sample) -> bool:
    one_by_one = any(_counts(sample.values[name], False) and len(sample.distinct(name)) > 2 for name in sample.counting)
    return (
        sample.count > 1
        and not one_by_one
        and any(len(sample.distinct(name)) == sample.count for name in sample.labels)
    )


def _is_a_bare_history(sample: _Sample) -> bool:
    """Whether it has no counter, and little but metrics."""
    is_other = sample.counters or sample.texts or any(SETTING.search(name) for name in sample.rest)
    if is_other or sample.count < 2:
        return False
    if sample.has_loss:
        return 2 * len(sample.metrics) > len(sample.rest) or any(
            _TRAINING_LOSS.match(name) and sample.count >= ROWS_FOR_A_COURSE and has_a_course(sample.numbers(name))
            for name in sample.numeric
        )
    return 2 * len(sample.metrics) >= len(sample.rest) and any(map(_OF_A_TRAINING.search, sample.metrics))


def _behaves_like_curves(sample: _Sample) -> bool:
    """A dataset has a target to learn, many rows for a step, or rows that have nothing to do with each other."""
    if any(_TARGET.fullmatch(name) for name in sample.rest):
        return False
    if not sample.labels and all(
        _ROWS_FOR_A_STEP * len(sample.distinct(name)) < sample.count for name in sample.counting
    ):
        return sample.counting != playing(Dialect.step, sample.counting)
    varying = [values for values in map(sample.numbers, sample.numeric) if not is_constant(values)]
    return not varying or any(map(has_a_course, varying))


def _is_unix_epoch(name: str, cells: Sequence[Any]) -> bool:
    return "epoch" in name.lower() and bool(cells) and (parse_number(str(cells[0])) or 0) > 9e8


def _are_numbers(cells: Sequence[Any]) -> bool:
    return 2 * sum(map(_is_number, cells)) >= len(cells)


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
    if 2 * len(values) <= len(cells):
        return False
    if values.min() == values.max():
        return repeats or len(values) == 1
    # Newest first is a usual order for a sheet. Validation with a counter of its own interrupts the rise.
    changes = np.diff(values)
    return keeps_growing(values) or keeps_growing(values[::-1]) or (repeats and float((changes > 0).mean()) >= 0.5)
