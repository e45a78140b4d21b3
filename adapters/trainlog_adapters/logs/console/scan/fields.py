"""Finds the named numbers in a line's shape."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...words import GRAMMAR, has_measure, is_measure, words_in
from .shape import SLOT, pattern

MAX_NAME = 200
MAX_NAME_WORDS = 6

_SLOT = re.compile(SLOT)
_SEPARATOR = re.compile(r"""(?P<sign>[:：]|(?<!=)=|\bis:?|=?->|=>)?\s*+(?P<open>['"]?(?:\[{1,2}|\()?\s*+\#?)$""")  # noqa: RUF001
_QUOTED = re.compile(r"""(?:'([^']+)'|"([^"]+)")$""")
_KEY = re.compile(r"""(?<![^\s{,|])(?:'(?:[^'\s]|(?<!['|,:]) ){1,200}+'|"(?:[^"\s]|(?<!["|,:]) ){1,200}+"):""")
_DELIMITER = re.compile(
    r"""[,;|\t{}<>"*!?&，；│•→]|[:=](?![\U000f0000-\U000f18ff])|\s\s+|--+|\.\.+|\.\s"""  # noqa: RUF001
    r"|(?:^|\s)(?!/ (?i:sec|step|batch)\b)[-/~+\u2013\u2014.#]+(?=\s|$)"
)
_WORD_BEFORE_NUMBER_IN_NAME = re.compile(
    r"(?i)(?:\b(?:top|class|layer|level|stage|task|head|scale|group|the|[@])\s?|[a-z\d][-/_])$"
)
_NAME_GOES_ON = pattern(r"""[)\]]?['"]?\s*[:=]\s*['"]?#(?![%]\||\s*[/+])|(?!\w*\s*[:=]\s*\D)_""")
_TOTAL = pattern(r"\]?\s*(?:/|of|out of)\s*\[?\s*(#)")
_UNIT = re.compile(
    r"\s?(%|(?:(?:it|batch|step|sample|example|im|img|image|tok|token|word|seq|iter)s?/s(?:ec)?|(?:[mµu]?s)?/[a-z]+"
    r"|[mµu]?s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|dB|TFLOPS|[KMGT]i?[Bb])(?![\w/])(?!\s*[:=]))|([kKMBGmx])(?!\w)"
)
_ASIDE = pattern(r"\s*(?:\(\s*(?i:(?:avg|ave|mean|average)\W*)?(#)[^()a-y:=]{0,12}(?:m?s|/s)?\s*\)|(?:±|\+/?-)\s*#%?)")
_REST_OF_LIST = pattern(r"(?:,?\s*+#){1,31}+\s*+[\])]")
_NAMELESS_LIST = pattern(r",\s*#\s*(?:[,\])]|$)| +# +#|%? *-*(?:->|→) *#")
_NAME_AFTER = re.compile(r" ([A-Za-z][A-Za-z_/]*+(?: [A-Za-z_]++)?)\s*+(?=[,|;]|$)")
_MORE_PARTS = pattern(r"(?:%?\s*/\s*#){1,31}+(?!%?\s*\(\s*#\s*%)")
_GLUED_FIELD = pattern(r"[A-Za-z][A-Za-z_ ]{2,30}[:=] ?#|(?:th|st|nd|rd) ")
_SHARE = pattern(r"\s*\(\s*(#)\s*%\)")


@dataclass(slots=True)
class Field:
    slot: str
    name: str
    """Empty for a number on its own. It may hold slots."""
    before: str
    """The text between the field before and this one's name."""
    signed: bool
    """Name and number are joined by a sign such as `:`, not just by space."""
    bracket: str
    """The bracket that opens before the number."""
    total: str = ""
    """The slot of `n` in `i/n`."""
    share: str = ""
    """The slot of `p` in `i/n (p%)`."""
    mean: str = ""
    """The slot of `m` in `x (m)`."""
    unit: str = ""
    items: str = ""
    """The slots of all the numbers in `[x, y, z]` or `x/y/z`."""
    named_after: bool = False
    """As in `0.5 avg loss`."""


def fields_in(shape: str) -> Iterator[Field]:
    """The fields from left to right, and last one with no slot for the text after them."""
    start = position = 0
    in_keys = set("".join(_KEY.findall(shape)))
    while found := _SLOT.search(shape, position):
        position = found.end()
        text = shape[max(start, found.start() - MAX_NAME) : found.start()]
        if found[0] in in_keys or _is_part_of_name(text, shape, position):
            continue
        field = _named(found[0], text)
        field.before = shape[start : found.start() - len(text)] + field.before
        start = position = _read_on(field, shape, position)
        after = None if field.name else _NAME_AFTER.match(shape, position)
        if shape[position : position + 1].isalnum() and not field.unit and not _GLUED_FIELD.match(shape, position):
            field.name = ""  # 1a2b, or a number that another message cut off
        elif after and (field.before.rstrip().endswith(",") or (field.signed and is_measure(after[1]))):
            field.name, field.named_after = after[1], True
            start = position = after.end()
        yield field
    yield Field("", "", shape[start:], False, "")


def _is_part_of_name(text: str, shape: str, position: int) -> bool:
    """As in `Top-1`, `class 3 accuracy`, `AP .5: 0.3`, `AP (IoU=0.5): 0.3` and `lr(1e-3):0.2`."""
    if re.search(r"(?i)(?:epoch|step|iter|batch|episode|round)[a-z]*[-_ ]*$", text[-16:]):
        return False
    if _WORD_BEFORE_NUMBER_IN_NAME.search(text[-16:]):
        return bool(text.strip()) and not (has_measure(words_in(text[-16:])) and text[-1] == " ")
    has_sign = text.rstrip().endswith((":", "=")) and not re.search(r"@[\d.]+:$", text[-16:])
    if shape.startswith("):", position) and has_measure(words_in(text.rpartition("(")[0])):
        has_sign = False
    return bool(text.strip()) and not has_sign and bool(_NAME_GOES_ON.match(shape, position))


def _named(slot: str, text: str) -> Field:
    stripped = text.rstrip()
    tail = max(len(stripped) - 8, 0)
    separator = _SEPARATOR.search(" ".join(stripped[tail:].split(" ")))
    assert separator
    text = stripped[: tail + separator.start()].rstrip()
    signed, bracket = bool(separator["sign"]), separator["open"].strip("'\"# \t")
    if signed and (quoted := _QUOTED.search(text)):
        return Field(slot, quoted[1] or quoted[2], text[: quoted.start()], signed, bracket)
    name = re.sub(r"^[^\w\U000f0000-\U000f18ff]+", "", _after_brackets(_DELIMITER.split(text)[-1]))
    if "#" in separator["open"] and not name.lower().endswith(
        ("epoch", "step", "iter", "iteration", "batch", "episode")
    ):
        name = ""
    words = name.split()
    if len(words) > MAX_NAME_WORDS or not GRAMMAR.isdisjoint(map(str.lower, words[:1] + words[-1:] * (not signed))):
        name = " ".join(_last_phrase(words))
    before = text[: len(text) - len(name)] if text.endswith(name) else text
    return Field(slot, name if any(map(str.isalpha, name)) else "", before, signed, bracket)


def _after_brackets(text: str) -> str:
    """Without brackets that are not part of a name, as those of `memory(GiB)` and `time [s]` are."""
    start, opened = 0, []
    for index, character in enumerate(text):
        if character in "([":
            opened.append(index)
        elif character in ")]":
            is_tag = not opened or not text[start : opened.pop()].strip()
            if (is_tag and not opened) or text.startswith("] ", index):
                start = index + 1
    return text[max(start, opened[-1] + 1 if opened else 0) :]


def _last_phrase(words: list[str]) -> list[str]:
    """Of a sentence, the last stretch without small words that names a measure, or else the very last."""
    phrases: list[list[str]] = [[]]
    for word in words:
        if word.lower() in GRAMMAR:
            phrases.append([])
        else:
            phrases[-1].append(word)
    measures = [phrase for phrase in phrases if has_measure(words_in(" ".join(phrase)))]
    return (measures or phrases)[-1][-3:]


def _read_on(field: Field, shape: str, position: int) -> int:
    """Take what belongs to a number after it: `/10`, a unit, an average in brackets."""
    if (
        field.bracket
        and (field.signed or has_measure(words_in(field.name)))
        and (rest := _REST_OF_LIST.match(shape, position))
    ):
        field.items = field.slot + "".join(_SLOT.findall(rest[0]))
        return rest.end()
    if is_measure(field.name) and (rest := _MORE_PARTS.match(shape, position)):
        field.items = field.slot + "".join(_SLOT.findall(rest[0]))
        return rest.end()
    if total := _TOTAL.match(shape, position):
        field.total, position = total[1], total.end()
        if share := _SHARE.match(shape, position):
            field.share, position = share[1], share.end()
    if unit := _UNIT.match(shape, position):
        field.unit, position = unit[1] or unit[2], unit.end()
    if aside := _ASIDE.match(shape, position):
        field.mean, position = aside[1] or "", aside.end()
    if not field.total and _NAMELESS_LIST.match(shape, position):
        field.name = ""
    return position
