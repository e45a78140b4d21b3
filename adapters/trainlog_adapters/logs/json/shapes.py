"""Tells the shapes of a JSON log apart."""

import re
from typing import Any

from trainlog_export.errors import NoMetricsError
from trainlog_export.files import File
from trainlog_export.source import Reading

from ..dialects.hugging_face import TRAINER_STATE
from ..dialects.openmmlab import MMCV, with_epoch_length
from ..file_names import names_a_log
from ..likeness import SAMPLE_RECORDS, is_allowed, may_be_metrics
from ..parser import Parser
from ..patterns import regex
from .document import JsonDocument, named_by_file
from .history import first_records, is_history
from .prefixed import Prefixed, line_prefix, without_prefix
from .records import JsonRecords, parser_for
from .stream import JsonStream, invalid, whole_part
from .trainer_state import state_parser

_COMMENTS = regex(r"\A(?:\s*+(?:```|//|#).*+\n)++")
_TITLE = regex(r"\A\s*+[^\s{\[][^\n{]*+\n(?=\s*+[{\[])")
_ARRAY = regex(r"\s*+\[(?=\s*+[{\[\]])")
_OBJECT = regex(r'\s*+\{\s*+["}]')
_LINE_OF_JSON = regex(r'^\{ ?"', re.MULTILINE)
_MANY_NAMES = 100
_MANY_HISTORIES = 30


def json_parser(head: str, file: File, reading: Reading) -> Parser | None:
    """None if the text is not JSON. Raises `NoMetricsError` for JSON that is not a log."""
    if prefix := line_prefix(head):
        inner = json_parser(without_prefix(head, prefix), file, reading)
        return inner and Prefixed(prefix, inner)
    head = _blanked(_TITLE, _blanked(_COMMENTS, head))
    if reading.format in (None, TRAINER_STATE.name) and (state := state_parser(head, reading)):
        return state
    parser = _by_shape(head, file.name, reading) if is_allowed("json", reading) else None
    if isinstance(parser, JsonRecords) and parser.log.dialect is MMCV:
        parser.log.dialect = with_epoch_length(file)
    return parser


def has_title(head: str) -> bool:
    return bool(_TITLE.match(_blanked(_COMMENTS, head)))


def _blanked(lines: re.Pattern[str], head: str) -> str:
    """With spaces for these lines, so that all else keeps its place."""
    return lines.sub(lambda found: re.sub(".", " ", found[0]), head)


def _by_shape(head: str, file_name: str, reading: Reading) -> Parser | None:
    if array := _ARRAY.match(head):
        stream = JsonStream(array[0])
        sample = stream.feed(head[array.end() :])
        sample = sample or [whole_part(stream.rest)]
        return (
            JsonDocument(file_name, reading)
            if _are_histories(sample, file_name, reading)
            else parser_for(sample, file_name, reading, array[0])
        )
    if not _OBJECT.match(head) and 2 * len(_LINE_OF_JSON.findall(head)) <= head.count("\n"):
        return None
    stream = JsonStream()
    sample = stream.feed(head)
    if stream.other_lines > len(sample) and not reading.format:
        return None
    if len(sample) > 1 and _are_histories(sample, file_name, reading):
        return JsonDocument(file_name, reading)
    if len(sample) > 1 or (sample and stream.rest.startswith("{")):
        return parser_for(sample, file_name, reading)

    first = sample[0] if sample else whole_part(stream.rest)
    if not isinstance(first, dict):
        raise invalid(head)
    if len(first) > _MANY_NAMES and all(isinstance(value, int) for value in first.values()):
        raise NoMetricsError("JSON with a whole number for each word, like a vocabulary")
    history = first_records(named_by_file(first, file_name))
    # A long list fills the head, so the lists after it are still unknown.
    if not sample and (names_a_log(file_name) or (len(history) > SAMPLE_RECORDS and may_be_metrics(history[0]))):
        return JsonDocument(file_name, reading)
    try:
        parser_for(history, file_name, reading)
    except NoMetricsError:
        # One object on many lines is a file of settings or of results; on one line it may be a log's first record.
        if "\n" in head.strip():
            raise
        return parser_for([first], file_name, reading)
    return JsonDocument(file_name, reading)


def _are_histories(sample: list[Any], file_name: str, reading: Reading) -> bool:
    """Whether each value is a whole training, such as a fold. Raises `NoMetricsError` for other parallel lists."""
    if len(sample) > _MANY_HISTORIES or not all(map(is_history, sample)):
        return False
    parser_for(first_records(sample[0]), file_name, reading)
    return True
