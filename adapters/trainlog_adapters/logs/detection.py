"""Chooses the parser for a file by the start of its text. A reader's code is loaded only once a file may need it."""

import string
from pathlib import Path

from trainlog_export.errors import NoMetricsError
from trainlog_export.files import HEAD_BYTES, File
from trainlog_export.model import Run
from trainlog_export.source import Reading
from trainlog_export.writing import is_report

from .dialect import names, plugin_dialects
from .file_names import names_a_log
from .parser import Parser
from .patterns import regex
from .words import MEASURES

_STEMS = names(
    "loss acc epoch tick step iter itr batch episode round generation update global train reward learn grad fitness "
    "perplex entropy precision recall __min best_metric log_history t_start"
)
_WORDS = MEASURES | {"val", "valid", "eval", "lr", "trl", "tel", "top"}
_WORD = regex(r"[fr][12]|[a-z]+")
_STEM = regex("|".join(_STEMS) + r"|\A\s*+\[\s*+\[\s*+\d{9}")  # or the rows that TensorBoard downloads
_WRAPPED_CONSOLE = regex(r'"(?:stream_name|message|msg|log)": ?"')
_NO_METRIC = (
    "no metric was found in it. If it is a log, describe its lines with --pattern, or name its format with --from."
)


def formats() -> list[str]:
    from .console import FORMATS
    from .dialects.hugging_face import TRAINER_STATE
    from .likeness import dialects

    return [TRAINER_STATE.name, *(dialect.name for kind in ("table", "json") for dialect in dialects(kind)), *FORMATS]


def choose_parser(head: str, file: File, reading: Reading) -> tuple[Parser, str]:
    """The parser, and what to say if it finds nothing. Raises `NoMetricsError` with why the file is not a log."""
    if is_report(head):
        raise NoMetricsError("a report of trainlog-export")
    if len(head) == file.size and not _may_hold_metrics(head, file.name, reading):
        raise NoMetricsError(
            "no metric was found in it, nor a name such as step or loss. If it is a log, give --step-key, "
            "or describe its lines with --pattern."
        )
    reason = _NO_METRIC
    try:
        if parser := _bare_values(head, file, reading) or _json(head, file, reading):
            return parser, reason
    except NoMetricsError as doubt:
        from .json.shapes import has_title

        if lists := _named_lists(head, file, reading):
            return lists, reason
        # Console text may lie inside JSON records; other JSON would only give false curves.
        if not (reading.patterns or _WRAPPED_CONSOLE.search(head) or has_title(head)):
            raise
        reason = str(doubt)
    from .table.shapes import is_all_table, table_parser

    try:
        if parser := table_parser(head, file.name, reading):
            return parser, reason
    except NoMetricsError as doubt:
        if is_all_table(head) and not (reading.patterns or _named_lists(head, file, reading)):
            raise
        reason = str(doubt)
    if lists := _named_lists(head, file, reading):
        return lists, reason
    from .console import FORMATS, console_parser

    if reading.format and reading.format not in FORMATS:
        raise NoMetricsError(f"not in the format {reading.format}")
    return console_parser(head, file, reading), reason


def runs_in_text(text: str, file_name: str, reading: Reading) -> list[Run]:
    """What a file of this name and text would give."""
    head = text[: text.find("\n", 4 * HEAD_BYTES) + 1 or None]
    parser, reason = choose_parser(head, File(Path(file_name), len(text), 0), reading)
    parser.feed(text)
    parser.finish()
    if runs := parser.runs():
        return runs
    raise NoMetricsError(reason)


def _may_hold_metrics(text: str, file_name: str, reading: Reading) -> bool:
    """A quick look that spares the readers most of a dataset's small files."""
    if reading.format or reading.patterns or reading.step_key or reading.epoch_key or plugin_dialects():
        return True
    text = text.lower()
    if not (text.lstrip().startswith("{") or any(map(text.__contains__, string.digits))):
        return False
    return bool(_STEM.search(text)) or not _WORDS.isdisjoint(_WORD.findall(text)) or names_a_log(file_name)


def _bare_values(head: str, file: File, reading: Reading) -> Parser | None:
    if reading.patterns or head.lstrip().startswith("{"):
        return None
    from .bare_values import bare_values_parser

    return bare_values_parser(head, file.name, reading)


def _json(head: str, file: File, reading: Reading) -> Parser | None:
    if "{" not in head and "[" not in head:
        return None
    from .json.shapes import json_parser

    return json_parser(head, file, reading)


def _named_lists(head: str, file: File, reading: Reading) -> Parser | None:
    from .named_lists import named_lists_parser

    return named_lists_parser(head, file.name, reading)
