"""A line's shape is its text without its numbers. Lines of one shape are read alike, so a shape is studied once."""

import re
from collections.abc import Callable, Sequence
from functools import cache

_FIRST_SLOT = 0xF0000
MAX_NUMBERS = 6400
"""In a shape, each number is one character of Unicode's private use area, which has this many."""
SLOT = "[\U000f0000-\U000f18ff]"

# Starts with a set of characters and then looks back, since that lets the search skip quickly over all others.
split_numbers = re.compile(
    r"""(
    [-+.\dnNiI] (?: (?<![\w.@].) | (?<=[^\x00-\x7f].) | (?<=\bE\d) | (?<=\b[Ee]p\d)
        | (?<=poch\d|POCH\d|[Ss]tep\d|[Ii]ter\d|[Rr]ank\d|atch\d) )
    (?:
        (?<=\d) \d*+ (?:
            (?:\ days?,\ \d++)? (?::\d\d(?![\d])){1,2}+ (?:[.,]\d++)?+     # 4 days, 7:19:52
            | (?:[dhm]\ ?\d++(?:\.\d++)?(?=[hms]))++ [hms]\b                # 1m 42s
            | -\d\d-\d\d\b                                                  # a date
        )
        | (?: (?<=\d) | (?<=[-+])(?=\.?\d) ) \d*+ (?:,\d++)*+ (?:\.\d++|\.(?![\w.]))? (?:[eE][-+]?\d++)?
        | (?<=\.) \d++
        | (?: (?<=[nN])(?<!of\ .)a[nN] | (?<=[iI])nf(?:inity)? | (?<=N)AN | (?<=[-+])(?:nan|[iI]nf(?:inity)?) )
          (?=(?:m?s|z)?\b)
    ))""",
    re.VERBOSE | re.ASCII,
).split
"""Text and numbers by turns. Digits that are part of a word, as in `f1` or `acc@5`, stay in the text."""
_PLAIN = r"-?[0-9]++(?:\.[0-9]++)?+(?:e[-+][0-9]++)?+"
_JOINS_NUMBERS = re.compile(r"[.\deE-]|[,:]$|[dhm] ?$| days?, $")


def shape_of(parts: list[str], without: tuple[int, int] = (0, 0)) -> str:
    """The shape of a line that has been split, with a bar in place of a span of its characters."""
    pieces, start = [], 0
    for index, part in enumerate(parts):
        end = start + len(part)
        outside = end <= without[0] or start >= without[1]
        if index % 2:
            pieces.append(chr(_FIRST_SLOT + index // 2) if outside else "|")
        else:
            kept = part if outside else part[: max(without[0] - start, 0)] + part[without[1] - start :]
            pieces.append(kept if kept.isascii() else re.sub(SLOT, " ", kept))
        start = end
    return "".join(pieces)


def matcher(parts: list[str]) -> Callable[[str], re.Match[str] | None]:
    """Matches only lines that `split_numbers` splits into these texts, with a group for each number."""
    pieces = [re.escape(parts[0])]
    for before, number, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        # Next to these, a number of another form could be split elsewhere.
        stands_free = before[-1:] in " =:([|'\"/" and (before[-2:] != ":") and not _JOINS_NUMBERS.match(after)
        is_plain = stands_free and re.fullmatch(_PLAIN, number)
        pieces.append(f"({_PLAIN if is_plain else re.sub('[0-9]', '[0-9]', re.escape(number))}){re.escape(after)}")
    return re.compile("".join(pieces)).fullmatch


@cache
def pattern(text: str) -> re.Pattern[str]:
    """A regular expression for shapes, in which `#` stands for a number and `\\#` for itself."""
    return re.compile(re.sub(r"(?<!\\)#", SLOT, text))


def place(slot: str) -> int:
    """Where a shape's number is among the parts of a line."""
    return 2 * (ord(slot) - _FIRST_SLOT) + 1


def filled(text: str, parts: Sequence[str]) -> str:
    """Part of a shape with a line's numbers put back."""
    return re.sub(SLOT, lambda slot: parts[place(slot[0])], text)
