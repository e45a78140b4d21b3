"""What a launch prints before its first record: its settings, its date, and the checkpoint that it resumes."""

import ast
import re
import warnings
from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

from ...scalars import parse_date
from ...words import HYPERPARAMETER
from ..scan.stamps import find_stamp, has_year

MAX_PARAMS = 2000
_LINES_OF_A_DUMP = 3
_LONGEST_VALUE = 500

_LOGGER = re.compile(
    r".{0,120}?\b(?:INFO|DEBUG|WARNING)\b(?:[^\s\]]*+\])?(?:\s++[\w.]++:\d++\]?)?(?:\s*+(?:[-|:]|>>))* ?|\W{0,3}"
)
_SETTING = re.compile(
    r"(\s*+)(?:- )?(['\"]?)([A-Za-z_][\w./-]*+(?: [A-Za-z]++){0,3})\2\s*+(?:[:=]|\.{3,})\s*+(.*?),?\s*"
)
_CALL = re.compile(r"\b(?:Namespace|\w*(?:Config|Args|Arguments))\((?=\w+=)|\{(?=\s*['\"])")
_ARGUMENT = re.compile(
    r"""(\w++)=((?:[^,()\[\]{}'"]++|'[^']*+'|"[^"]*+"|[(\[{](?:[^()\[\]{}]++|[(\[{][^()\[\]{}]*+[)\]}])*+[)\]}])*+)"""
)
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_RESUME = re.compile(
    r"(?i)\b(?:resum(?:e|ed|ing)|continu(?:e|ing) training)(?![a-z])[^\n]{0,80}?"
    r"((?<![^\s'\"=])[^\s'\"=,]*?(?:checkpoint-\d++|\.(?:pth|pt|ckpt|pdparams|tar)\b)[^\s'\",)]*+)"
)
_OF_ANOTHER_TIME = re.compile(r"(?i)buil[dt]|compil|version|release|load|resum|pretrain|modified|commit|data|expire")
_OUTPUT = re.compile(r"(?i)sav|output|out_dir|log|work.?dir|run")
_DATE_IN_PATH = re.compile(r"(?<!\d)(20\d\d)-?([01]\d)-?([0-3]\d)[-_T/]([0-2]\d)[-_:.]?([0-5]\d)[-_:.]?([0-5]\d)(?!\d)")


def settings_in(lines: list[tuple[int, str]], marked: str) -> tuple[dict[str, Any], set[int]]:
    """The params, and the lines that gave them. Unless `marked` finds it, a dump must name a usual hyperparameter."""
    params: dict[str, Any] = {}
    used: set[int] = set()
    for at, line in lines if marked else ():
        if part := re.search(marked, line):
            params |= _inline(part[1])
            used.add(at)
    for found, places in _dumps([(at, message_in(line)) for at, line in lines if at not in used]):
        if len(params) + len(found) <= MAX_PARAMS and any(map(HYPERPARAMETER.search, found)):
            params |= {name: value for name, value in found.items() if not _is_unset(name, value)}
            used.update(places)
    return params, used


def resumed_checkpoint(lines: list[str]) -> str:
    return next((found[1].rstrip(".") for line in reversed(lines) if (found := _RESUME.search(line[:1000]))), "")


def dated_lines(lines: list[str]) -> list[str]:
    """Those whose timestamp may tell when the launch began, the likeliest first."""
    stamps = [(line, stamp.start()) for line in reversed(lines) if (stamp := find_stamp(line)) and has_year(stamp)]
    return [line for line, at in stamps if at < 10] + [line for line, _ in stamps if not _OF_ANOTHER_TIME.search(line)]


def date_in_path(lines: list[str], zone: tzinfo | None) -> float | None:
    """Of a folder that the launch writes to, such as `runs/2024-03-04_08-00-00`."""
    for line in lines:
        date = _DATE_IN_PATH.search(line[:1000])
        if date and _OUTPUT.search(line, 0, date.start()) and not _OF_ANOTHER_TIME.search(line.partition("/")[0]):
            return parse_date("{}-{}-{} {}:{}:{}".format(*date.groups()), zone)
    return None


def message_in(line: str) -> str:
    """A line without its logger's prefix."""
    stamp = find_stamp(line)
    if not stamp or stamp.start() > 20:
        return line.removeprefix("INFO:root:").removeprefix("INFO:__main__:")
    prefix = _LOGGER.match(line, stamp.end())
    return line[prefix.end() if prefix else 0 :]


def _dumps(lines: list[tuple[int, str]]) -> Iterator[tuple[dict[str, Any], list[int]]]:
    """Reprs on one line, and blocks with a setting on each line, which indentation nests."""
    block: dict[str, Any] = {}
    places: list[int] = []
    parents: list[tuple[int, str]] = []
    for at, line in [*lines, (-1, "")]:
        inline = _inline(line)
        setting = (
            None
            if inline or len(line) > _LONGEST_VALUE
            else _SETTING.fullmatch(line.replace("{", " ", line[:1] == "{"))
        )
        goes_on = bool(places) and at == places[-1] + 1 and not inline
        if not goes_on or not (setting or line.startswith((" ", "}", ")", "]", "- "))):
            if len(block) >= _LINES_OF_A_DUMP:
                yield block, places
            block, places, parents = {}, [], []
        if inline:
            yield inline, [at]
        elif setting:
            indent, name, text = len(setting[1]), setting[3], setting[4]
            parents = [parent for parent in parents if parent[0] < indent]
            if text in ("", "{", "dict("):
                parents.append((indent, name))
            elif text.count("(") + text.count("[") == text.count(")") + text.count("]"):
                block[".".join([*(parent for _, parent in parents), name])] = _value(
                    text.rstrip("}") if "{" not in text else text
                )
        places += [at] if setting or places else []


def _inline(line: str) -> dict[str, Any]:
    opening = _CALL.search(line, 0, 300)
    if opening and opening[0] != "{":
        return {name: _value(text) for name, text in _ARGUMENT.findall(line, opening.end())}
    found = _value(line[opening.start() : line.rfind("}") + 1]) if opening else None
    return found if isinstance(found, dict) else {}


def _value(text: str) -> Any:
    """A JSON value from a Python or JSON literal. Other text stays text."""
    text = text.partition("  #")[0].strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            return _from_tree(ast.parse(text, mode="eval").body)
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        return text


def _from_tree(node: ast.expr | None) -> Any:
    if isinstance(node, ast.Dict):
        return {str(_from_tree(key)): _from_tree(value) for key, value in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.List | ast.Tuple):
        return [_from_tree(item) for item in node.elts]
    if isinstance(node, ast.Name) and node.id.lower() in _WORDS:
        return _WORDS[node.id.lower()]
    if isinstance(value := node and ast.literal_eval(node), str | int | float | None):
        return value
    raise ValueError("not a JSON value")


def _is_unset(name: str, value: Any) -> bool:
    """Such a value, like the repr of an enum, would seem to differ from the one that the run's other files hold."""
    is_enum = isinstance(value, str) and re.fullmatch(r"<?[A-Z]\w+\.[A-Z_\d]+(: .*>)?", value)
    return value is None or bool(is_enum) or (name == "max_steps" and value == -1)
