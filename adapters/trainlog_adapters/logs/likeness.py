"""Tells a log from a data table or a dataset by its first records, and finds the dialect that it is written in."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from trainlog_export.errors import NoMetricsError
from trainlog_export.metric_names import is_loss
from trainlog_export.model import Floats, Run
from trainlog_export.source import Reading

from .assemble.behaviour import (
    ENOUGH_ROWS,
    are_whole,
    changes,
    doubts_about_a_restart,
    has_a_course,
    is_a_curve,
    is_constant,
    keeps_growing,
    rises_in_steps,
)
from .assemble.cells import ABSENT, Field, long_form, parse_count
from .dialect import COUNTING, Dialect, may_count, plain, playing, plugin_dialects
from .dialects.frameworks import DIALECTS
from .file_names import metric_file, names_a_log, names_metric
from .patterns import regex
from .scalars import parse_number
from .words import is_core_measure, is_measure

SAMPLE_RECORDS = 200

_METRIC = regex(
    r"loss|accura|reward|perplex|learning.?rate|grad.?norm|entropy|fitness|precision|recall|损失|准确率"
    r"|(?<![a-z])(acc|lr|ppl|f1|auc|auroc|m?iou|dice|map|mse|rmse|mae|psnr|ssim|bleu|wer|cer|nll|elbo|kl|top.?[15]"
    r"|train|val|valid|eval|return)(?![a-z])",
    re.IGNORECASE,
)
_OF_A_TRAINING = regex(
    r"(?i)loss|episode.?reward|^(?:train|val)[a-z\d_]*[_/ ](?:acc|l[12]$|r?mse|mae|auc)|^(?:lr|acc(?:uracy)?)$"
)
_TRAINING_LOSS = regex(r"(?i)(?:train(?:ing)?|val(?:id(?:ation)?)?|(?<![a-z])[gd]).?loss")
_SWEPT = regex(r"(?i)batch.?size|weight.?decay|dropout|hidden|layers|(?:train|val|test).?size")
_TRAINING_COUNTER = regex(r"epoch|iter|itr|global|train|update|timestep|^_?step$")
_TARGET = regex(r"(?i)label|target|class|is_?fraud|feature_?\d+|(?:y.?)?(?:true|pred(?:icted|iction)?)")
_ROWS_FOR_A_STEP = _FEW_SETTINGS = 8
_LONG_TEXT = 200


def dialects(kind: str) -> list[Dialect]:
    """Those that are tried first come first; the last is the general one, which fits anything."""
    return [dialect for dialect in (*plugin_dialects(), *DIALECTS) if dialect.kind == kind]


def dialect_of(kind: str, fields: Sequence[Field], count: int, file_name: str, reading: Reading) -> Dialect:
    """The dialect of a file's first `count` records. Raises `NoMetricsError` if they are not a log's."""
    header = [field.name for field in fields]
    if reading.format:
        return next(dialect for dialect in dialects(kind) if dialect.name == reading.format)
    dialect = _fitting(kind, tuple(header), plugin_dialects())
    if not playing(filter(None, (reading.step_key, reading.epoch_key)), header):
        what = "a table" if kind == "table" else "JSON"
        if doubt := _doubt(_Sample(dialect, fields, count), file_name):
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


def doubts_about(run: Run, file_name: str) -> Iterator[str]:
    """Where a run of a home-made table or history may not be what it seems."""
    measures = [name for name in run.metrics if _METRIC.search(name) or is_measure(name)]
    if not measures and not names_a_log(file_name):  # a simulation or a benchmark has steps too
        yield "neither its name nor any field's is that of a training's log; if it is none, leave it out with --runs"
    name = max(filter(is_loss, measures), key=lambda name: len(run.metrics[name]), default=None)
    if name is None:
        return
    steps = run.metrics[name].step
    for at in np.flatnonzero((steps[1:] < steps[:-1]) & (steps[1:] > steps[0]))[:1]:
        yield f"step {steps[at]:,} is followed by {steps[at + 1]:,}. If that is no resume, --split parts the trainings."
    if run.step_from == "record number" and steps[-1] == len(steps):
        yield from doubts_about_a_restart(name, run.metrics[name])


class _Sample:
    """The first records of a file, with its fields sorted by what they seem to hold."""

    def __init__(self, dialect: Dialect, fields: Sequence[Field], count: int) -> None:
        self.dialect, self.count = dialect, count
        self.values = values = {name: _present(cells) for name, _, cells in fields}
        self.labels = playing(dialect.run, values)
        self.keys = list(long_form(list(values)))[:1]
        counters = playing((*dialect.step, *dialect.epoch, *dialect.batch), values)
        counters = [name for name in counters if not _is_unix_epoch(name, values[name])]
        described = playing((*dialect.clock, *dialect.elapsed, *dialect.phase), values)
        described += [*counters, *self.labels, *self.keys]
        self.rest = [name for name, cells in values.items() if cells and name not in described]
        self.numeric = [name for name in self.rest if _are_numbers(values[name][:8])]
        self.texts = [name for name in self.rest if name not in self.numeric and isinstance(values[name][0], str)]
        self.free_text = [name for name in self.texts if len(self.distinct(name)) > max(count // 2, 2)]
        self.metrics = [name for name in self.numeric if _METRIC.search(name)]
        self.metrics += [text for name in self.keys for text in self.distinct(name) if _METRIC.search(text)]
        self.has_loss = any(map(is_loss, self.metrics))
        may_repeat = bool(self.metrics or self.keys)
        self.counting = [name for name in counters if _counts(values[name], may_repeat and name[-1] not in "sS")]
        self.counting = self.counting or [name for name in self.numeric if COUNTING.search(name) and self.rises(name)]
        self.idle = [name for name in counters if name not in self.counting]

    def distinct(self, name: str) -> set[str]:
        return set(map(str, self.values[name]))

    def numbers(self, name: str) -> Floats:
        return _numbers(self.values[name])

    def rises(self, name: str) -> bool:
        return len(self.distinct(name)) >= ENOUGH_ROWS and rises_in_steps(self.numbers(name))

    def goes_through(self, name: str) -> bool:
        """Whether a counter has a new value in nearly every record, unlike the last epochs of several runs."""
        moves = np.diff(self.numbers(name))
        return len(moves) > 1 and max(float(np.mean(moves > 0)), float(np.mean(moves < 0))) > 0.8


def _doubt(sample: _Sample, file_name: str) -> str | None:
    if _has_a_record_for_each_run(sample):
        return "of results, with a record for each run"
    if sample.dialect.marks:
        return None
    if _is_mostly_text(sample):
        return "that is mostly text, like a dataset"
    if not sample.counting:
        return None if _is_a_bare_history(sample, file_name) else "with no step or epoch that counts up"
    if sample.count == 1:
        return None if any(plain(name) != "lr" for name in sample.metrics) else "with one record"
    if sample.metrics:
        return None
    if sample.free_text or not sample.numeric or not _counts_a_training(sample, file_name):
        return "with no field named like a metric"
    is_log = sample.keys or _behaves_like_curves(sample)
    return None if is_log else "whose fields behave like a dataset's, not like curves"


def _is_mostly_text(sample: _Sample) -> bool:
    """A log may carry a sample of the model's text, but then it has a loss, and few records for each step."""
    length = sum(len(cell) for name in sample.free_text for cell in sample.distinct(name))
    is_wordy = length > _LONG_TEXT * sample.count or len(sample.free_text) > len(sample.numeric)
    return is_wordy and not (
        sample.has_loss and any(3 * len(sample.distinct(name)) > sample.count for name in sample.counting)
    )


def _has_a_record_for_each_run(sample: _Sample) -> bool:
    """Whether a name or a setting tells the records apart, and no counter goes through them."""
    first = list(sample.values)[:1]
    names = [*sample.labels, *(name for name in first if name in sample.texts and sample.values[name][0][0].isalpha())]
    if sample.count > 1 and any(len(sample.distinct(name)) == sample.count for name in names):
        return not any(sample.goes_through(name) for name in sample.counting)
    swept = [sample.numbers(name) for name in sample.numeric if _SWEPT.search(name)]
    if all(map(is_constant, swept)):
        return False
    # A search may count its trials. It has no loss for each of them, and comes back to the same few settings.
    comes_back = any(len(np.unique(each)) < min(int(changes(each).sum()), _FEW_SETTINGS) for each in swept)
    if comes_back and not sample.has_loss and not playing(Dialect.epoch, sample.counting):
        return True
    return all(name[-1] in "sS" and not sample.goes_through(name) for name in sample.counting)


def _is_a_bare_history(sample: _Sample, file_name: str) -> bool:
    """With no named counter, it takes more of other evidence: its names, the file's, and how its values run."""
    if (sample.count < 2 and "history" not in file_name.lower()) or any(map(_TARGET.fullmatch, sample.rest)):
        return False
    # A counter that does not count, or a text that keeps changing, belongs to a list of results.
    is_long = sample.count > _FEW_SETTINGS * ENOUGH_ROWS and sample.has_loss  # there, `steps` is an episode's length
    idle = [name for name in sample.idle if not (is_long and plain(name) == "steps")]
    if any(are_whole(sample.numbers(name)) and len(sample.distinct(name)) > 1 for name in idle):
        return False
    if any(len(sample.distinct(name)) > 1 + (sample.count > _FEW_SETTINGS) for name in sample.texts):
        return False
    if any(len(sample.distinct(name)) > max(sample.count / ENOUGH_ROWS, 1) for name in sample.labels):
        return False
    if any(len(sample.distinct(name)) == sample.count for name in sample.keys):  # a row for each score
        return False
    numeric = [name for name in sample.numeric if name in sample.metrics or len(sample.distinct(name)) > 1]
    first = [name for name in numeric[:1] if may_count(name, 0) and sample.rises(name)]
    measures = [name for name in numeric if name in sample.metrics or is_measure(name) or names_metric(name)]
    is_named_so, is_of_a_training = names_a_log(file_name), any(map(_OF_A_TRAINING.search, sample.metrics))
    are_most = 2 * len(sample.metrics) + (not sample.has_loss) > len(numeric) - len(first)
    if are_most and (sample.has_loss or (is_of_a_training and (is_named_so or not first))):
        return True
    if is_named_so:
        is_one_metric = (named := metric_file(file_name)) and is_core_measure(named.metric)
        candidates = [name for name in numeric if name not in first] if is_one_metric else measures
    else:
        candidates = [name for name in measures if _TRAINING_LOSS.search(name) or (first and is_core_measure(name))]
        candidates = candidates if sample.has_loss or not is_of_a_training else []
    return any(is_a_curve(sample.numbers(name)) for name in candidates)


def _counts_a_training(sample: _Sample, file_name: str) -> bool:
    """A series has episodes too, and a season rounds. Those count a training only beside a score or the like."""
    return any(_TRAINING_COUNTER.search(plain(name)) for name in sample.counting) or any(
        is_measure(name) and (names_a_log(file_name) or is_a_curve(sample.numbers(name))) for name in sample.numeric
    )


def _behaves_like_curves(sample: _Sample) -> bool:
    """A dataset has a target to learn, many rows for a step, or rows that have nothing to do with each other."""
    if any(map(_TARGET.fullmatch, sample.rest)):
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
        return cell.replace(".", "", 1).isdecimal() or parse_number(cell.replace(",", "")) is not None
    return isinstance(cell[0] if cell and isinstance(cell, list) else cell, int | float)


def _numbers(cells: Sequence[Any]) -> Floats:
    return np.array([parse_count(str(cell).replace(",", "")) for cell in cells], np.float64)


def _counts(cells: Sequence[Any], repeats: bool) -> bool:
    """Whether these could be steps or epochs. One value throughout will do only if `repeats` says so."""
    values = _numbers(cells)
    values = values[np.isfinite(values)]
    if 2 * len(values) <= len(cells):
        return False
    if values.min() == values.max():
        return repeats or len(values) == 1
    # Newest first is a usual order for a sheet. Validation with a counter of its own interrupts the rise.
    changes = np.diff(values)
    return keeps_growing(values) or keeps_growing(values[::-1]) or (repeats and float((changes > 0).mean()) >= 0.5)
