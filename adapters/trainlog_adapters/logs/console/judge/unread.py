"""Accounts for the numbers that found no use, and offers a `--pattern` where they look like measurements."""

import re
import shlex
from collections import Counter

import numpy as np

from trainlog_export.model import Run
from trainlog_export.secrets import without_secrets

from ...assemble.behaviour import ENOUGH_ROWS, ROWS_FOR_A_COURSE, has_a_course, is_constant, rises_in_steps
from ...words import ANNOUNCEMENTS, is_measure, words_in
from ..scan.layout import COUNT, Role
from ..scan.shape import SLOT, place, split_numbers
from ..scan.stamps import find_stamp
from .group import Group, Numbers

_MAX_LISTED = 20
_EXAMPLE = 160
_MAX_PATTERNS = 4
_ASIDE = re.compile(r"%?\s*(?:\((?:avg\W*)?|±|\+/?-?)\s*$").match
"""Before the running mean or the spread of the value in front."""
_IS_A_TIME = re.compile(r" ?(?:m?s|sec\w*|min\w*|it/s|s/it)\b").match


def account(run: Run, kinds: list[Numbers], progress: list[Group], points: int, offer: bool) -> None:
    """`progress` are the groups that were read, whose patterns are needed as well."""
    left = [(numbers, counts) for numbers in kinds if (counts := _unused(numbers))]
    left.sort(key=lambda found: -sum(found[1].values()))
    for numbers, counts in left:
        run.skipped[numbers.reason or "numbers that were not read"] += sum(counts.values())
    run.left_behind += [_described(*found) for found in left[:_MAX_LISTED]]
    if rest := left[_MAX_LISTED:]:
        run.left_behind.append(
            f"{sum(sum(counts.values()) for _, counts in rest):,} numbers in {len(rest):,} other kinds of line"
        )
    missed = [numbers for numbers, counts in left if _is_missed(numbers, counts, points)]
    if missed and offer:
        wanted = dict.fromkeys(
            [*missed[:_MAX_PATTERNS], *(group.numbers for group in sorted(progress, key=len)[-_MAX_PATTERNS:])]
        )
        needed = [numbers for numbers in wanted if without_secrets(numbers.kind.example) == numbers.kind.example]
        options = " ".join(f"--pattern {shlex.quote(found)}" for found in map(pattern_for, needed) if "(?P<" in found)
        run.warnings.append(
            f"numbers were not read in lines such as {_example(missed[0])!r}. To read them too, give {options}"
        )


def _unused(numbers: Numbers) -> Counter[int]:
    """By column. A number without a name that never changes is part of the line's text."""
    counts: Counter[int] = Counter()
    recurs = len(numbers.lines) >= ENOUGH_ROWS or bool(numbers.reason) or _is_read(numbers)
    for index, number in enumerate(numbers.layout.numbers if recurs else ()):
        is_data = number.role is Role.VALUE and (number.signed or bool(numbers.reason))
        if is_data or not is_constant(numbers.columns[index]):
            counts[index] = int(np.count_nonzero(~numbers.used[index]))
    return +counts


def _is_read(numbers: Numbers) -> bool:
    pairs = zip(numbers.used, numbers.layout.numbers, strict=True)
    return any(used.any() for used, number in pairs if number.role is Role.VALUE)


def _described(numbers: Numbers, counts: Counter[int]) -> str:
    names = dict.fromkeys(re.sub(SLOT, "N", numbers.layout.numbers[index].written) or "no name" for index in counts)
    what = numbers.reason or ("numbers" if counts.total() > 1 else "number")
    return f"{counts.total():,} {what} ({', '.join(list(names)[:6])}) in lines such as: {_example(numbers)}"


def _example(numbers: Numbers) -> str:
    example: str = without_secrets(" ".join(numbers.kind.example[:2000].split()))
    return example if len(example) <= _EXAMPLE else example[:_EXAMPLE].rpartition(" ")[0] + " ..."


def _is_missed(numbers: Numbers, counts: Counter[int], points: int) -> bool:
    """Whether fractions that change were not read, and follow the name of a measure or make a long curve."""
    kind = numbers.kind
    is_talk = not ANNOUNCEMENTS.isdisjoint(words_in(kind.example[:200])) and not _is_read(numbers)
    if numbers.reason or numbers.layout.code or len(numbers.lines) < ENOUGH_ROWS or is_talk:
        return False
    parts, unread, is_a_curve = split_numbers(kind.example), 0, any(map(rises_in_steps, numbers.columns[:2]))
    for index in (at for at in counts if kind.decimal[at] and not is_constant(numbers.columns[at])):
        at = place(kind.slots[index])
        if at >= len(parts) or kind.clock_face[index] or _ASIDE(parts[at - 1]) or _IS_A_TIME(parts[at + 1]):
            continue
        name = next((text for text in reversed(parts[:at:2]) if any(map(str.isalpha, text))), "")
        if is_measure(name[-30:]):
            return True
        if len(parts) < 9 and len(np.unique(numbers.columns[index])) > ROWS_FOR_A_COURSE:
            is_a_curve |= has_a_course(numbers.columns[index])
        unread += counts[index]
    return (
        is_a_curve and 2 * unread > points and not any(number.role is Role.VALUE for number in numbers.layout.numbers)
    )


def pattern_for(numbers: Numbers) -> str:
    """A regular expression for the lines of a kind, with a group for each counter and each number that changes."""
    kind = numbers.kind
    parts = split_numbers(kind.example)
    pieces = [r"\S+?" if at % 2 else _literal(part) for at, part in enumerate(parts)]
    uses: Counter[str] = Counter()
    for slot, number, column, used in zip(
        kind.slots, numbers.layout.numbers, numbers.columns, numbers.used, strict=True
    ):
        counts = number.role is Role.COUNTER and used.all()
        name = re.sub(r"[^A-Za-z0-9]+", "_", number.name).strip("_0123456789") if counts or number.written else ""
        name = "step" if counts and name == COUNT else name
        if counts or not (is_constant(column) or (number.role in (Role.TOTAL, Role.RANK) and used.all())):
            uses[name] += 1
            unique = f"{name or 'value'}_{uses[name]}" if uses[name] > 1 or not name else name
            pieces[place(slot)] = rf"(?P<{unique}>[-+.\w]*\w)"
    stamp, start = find_stamp(kind.example), 0
    while stamp and start + 2 < len(parts) and len("".join(parts[: start + 2])) <= stamp.end():
        start += 2
    text = "".join(pieces[start:])
    return text.removeprefix(r"\s*") if stamp else "^" + text.replace(r"\s+", r"\s*", text.startswith(r"\s+"))


def _literal(text: str) -> str:
    if text.isspace():
        return r"\s+"
    return r"\s*".join(re.sub(r"([][(){}.*+?^$|\\])", r"\\\1", word) for word in re.split(r"\s+", text))
