"""A history as nothing but names, each with its list of numbers: `str(history)`, `loss: [...]`, or a row a metric."""

import re

from trainlog_export.model import Run
from trainlog_export.source import Reading

from .bare_values import WRAPPER
from .file_names import metric_file
from .json.document import runs_in
from .likeness import may_be_metrics
from .parser import WholeText
from .patterns import regex
from .scalars import NUMBER

_MIN_VALUES = 5
"""Fewer are more likely a value for each class or model."""
_AROUND = r"[\s,;{}\[\]()'\"\\]"
_NUMBERING = regex(r"[,;\t]0(?:[,;\t]\d++)++(?=[\r\n])")
"""The header that pandas writes above a row for each metric."""
_LIST = regex(
    rf"{_AROUND}*+(?P<name>[^\W\d][\w/.@-]*+(?: [^\W\d][\w/.@-]*+){{0,3}})\\?['\"]? *+[:=]?"
    rf"(?P<values>(?:{_AROUND}++{NUMBER}(?![\w.])){{{_MIN_VALUES},}}+)"
)


def _read(text: str, file_name: str, reading: Reading) -> list[Run]:
    lists, rest = _lists_in(text)
    runs = runs_in(lists, file_name, reading)
    if runs and rest:
        runs[0].warnings.append(f"what follows the lists is left out, from {rest[:40]!r}")
    return runs


def named_lists_parser(head: str, file_name: str, reading: Reading) -> WholeText | None:
    if reading.patterns or reading.format:
        return None
    lists, rest = _lists_in(head)
    # The head may end in the middle of a name or a number.
    is_all = bool(lists) and len(rest) < 100 and "\n" not in rest
    if is_all and (metric_file(file_name) or may_be_metrics(lists)):
        return WholeText(lambda text: _read(text, file_name, reading))
    return None


def _lists_in(text: str) -> tuple[dict[str, list[float]], str]:
    """The lists that the text begins with, up to a name that comes again, and the text after them."""
    text = WRAPPER.sub("", text)
    at = numbering.end() if (numbering := _NUMBERING.match(text)) else 0
    lists: dict[str, list[float]] = {}
    while (found := _LIST.match(text, at)) and found["name"] not in lists:
        lists[found["name"]], at = list(map(float, re.findall(NUMBER, found["values"]))), found.end()
    return lists, text[at:].strip(" \t\r\n,;}])'\"")
