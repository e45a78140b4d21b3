"""Reads what a training printed: one general reader, with a small dialect for each framework."""

import re

from trainlog_export.errors import NoMetricsError
from trainlog_export.files import File
from trainlog_export.source import Reading

from ..dialect import Dialect, plugin_dialects
from ..parser import Parser
from .dialect import ConsoleDialect
from .dialects import DIALECTS, GENERAL
from .kaggle import KaggleParser, is_kaggle_log
from .torchtune import TorchtuneParser, is_disk_log

__all__ = ["FORMATS", "ConsoleDialect", "console_parser"]

FORMATS = tuple(dialect.name for dialect in DIALECTS)

_DOCUMENT_NAME = re.compile(r"(?i)(readme|changelog)(\W.*)?|.*\.(md|markdown|rst)")
_SOURCE_NAME = re.compile(
    r"(?i)(license|notice|makefile|dockerfile)(\W.*)?|.*\.(tex|html?|xml|ipynb"
    r"|py|pyi|sh|bash|sbatch|c|cc|cpp|cu|h|js|ts|java|lua|r|rs|go|ya?ml|toml|ini|cfg|diff|patch)"
)
_MARKDOWN = re.compile(r"\A\s*#{1,3} \w[^\n]*\n.*^```", re.MULTILINE | re.DOTALL)
_LOG_NAME = re.compile(r"(?i)log|out(put)?(?![a-z])|err(?![a-z])|slurm|\.[oe]\d+$|stdin")
_KEPT_LOG = re.compile(r"(?i)(?<![a-z])(?:logs?|history|results|output)(?![a-z])")
"""A document with such a name was written to keep what a training printed."""
_TRAINING_WORD = re.compile(r"loss|epoch|step|iter|train|torch|tensorflow|cuda|gpu|损失")
_SMALL_FILE = 2**20


def console_parser(head: str, file: File, reading: Reading) -> Parser:
    """The parser for a text that starts with `head`. Metrics may begin long after it, so few texts are refused."""
    wrapped = is_kaggle_log(head)
    keys = reading.step_key or reading.epoch_key or reading.time_key
    if not keys and reading.format in (None, "torchtune") and is_disk_log(head):
        return TorchtuneParser()
    parser = _pattern_parser(head, file, reading) if reading.patterns else _console_parser(head, file, reading)
    return KaggleParser(parser) if wrapped else parser


def _pattern_parser(head: str, file: File, reading: Reading) -> Parser:
    """`--from console` makes the patterns overrule a framework that is recognised."""
    from .pattern import PatternParser

    try:
        return PatternParser(reading, None if reading.format == GENERAL.name else _console_parser(head, file, reading))
    except NoMetricsError:
        return PatternParser(reading, None)


def _console_parser(head: str, file: File, reading: Reading) -> Parser:
    from .reader import ConsoleParser, DocumentParser

    plugins = [_for_console(dialect) for dialect in plugin_dialects() if dialect.kind == "console"]
    dialects = [*plugins, *DIALECTS]
    for dialect in dialects:
        marked = bool(dialect.marks) and all(re.search(mark, head) for mark in dialect.marks)
        if reading.format == dialect.name or (marked and not reading.format):
            return ConsoleParser(dialect, [], reading)
    if _SOURCE_NAME.fullmatch(file.name):
        raise NoMetricsError(f"a script or settings. Give --from {GENERAL.name} to read it as a log.")
    if file.size > _SMALL_FILE and not _LOG_NAME.search(file.name) and not _TRAINING_WORD.search(head.lower()):
        raise NoMetricsError(f"its start has no word of a training. Give --from {GENERAL.name} to read it all.")
    is_document = (_DOCUMENT_NAME.fullmatch(file.name) or _MARKDOWN.match(head)) and not _KEPT_LOG.search(file.name)
    return (DocumentParser if is_document else ConsoleParser)(GENERAL, dialects, reading)


def _for_console(dialect: Dialect) -> ConsoleDialect:
    return dialect if isinstance(dialect, ConsoleDialect) else ConsoleDialect(**vars(dialect))
