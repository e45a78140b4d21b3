"""JSON values one after another, in lines or inside an array, from text that comes in pieces."""

import json
from typing import Any

import numpy as np
from jiter import from_json

from trainlog_export.errors import NoMetricsError, SourceError

from ..parser import MAX_RECORD
from ..patterns import regex

MAX_DEPTH = 100
MAX_DAMAGED = 10_000

_BETWEEN = regex(r"[\s,\0]*+")
_GLUED_ON = r'(?<![:\[,\s])(?=\{")'
_NEXT_OBJECT = regex(rf"(?:\n[ \t]*+|\}},\s*+)(?=\{{)|\}}\s*+(?=\])|{_GLUED_ON}")
_NEXT_LINE = regex(rf"[\n\r](?=[{{\[])|\}}\r?\n\Z|{_GLUED_ON}")
_RECORD_START = regex(r'(?:\[\s*+)?\{\s*+(?:["}]|\Z)')
_decode = json.JSONDecoder().raw_decode


def parse(text: str, partial: bool = False) -> Any:
    """With `partial`, whatever is there of a value that is cut off. Raises `ValueError`."""
    return from_json(text.encode(errors="replace"), partial_mode=partial)


def whole_part(text: str) -> Any:
    """What is certainly whole of a value that is cut off, or None: a number at the very end may lack digits."""
    text = text.rstrip("\0")
    try:
        return parse(text if text[-1:] in ' \t\r\n,"]}' else text[: max(text.rfind(","), 0)], partial=True)
    except ValueError:
        return None


def invalid(text: str) -> NoMetricsError:
    """With the place at which the text stops being JSON."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return NoMetricsError(f"not valid JSON at line {error.lineno}, column {error.colno}. Mend it there.")
    except ValueError, RecursionError:
        pass
    return NoMetricsError("not valid JSON")


def too_deep() -> SourceError:
    return SourceError(f"JSON nested over {MAX_DEPTH} deep. Log flatter records.")


class JsonStream:
    """Given the `opening` of an array, the text must follow that; what comes after the array stays in `rest`."""

    def __init__(self, opening: str | None = None) -> None:
        self.in_array = opening is not None
        self.closed = False
        self.damaged = 0
        """Stretches that start like a record and are none."""
        self.first_damage = ""
        self.other_lines = 0
        self._pending: list[str] = []
        self._length = self._wait_for = 0
        self._place = _after((1, 1), opening or "", len(opening or ""))

    @property
    def rest(self) -> str:
        """The text that has given no value yet."""
        return "".join(self._pending)

    @property
    def end(self) -> str:
        return _spelled(_after(self._place, self.rest, self._length))

    def feed(self, text: str) -> list[Any]:
        self._pending.append(text)
        self._length += len(text)
        # A record that spans many pieces is tried again only when there is twice as much of it.
        return self.drain() if self._length >= min(self._wait_for, MAX_RECORD) else []

    def drain(self, final: bool = False) -> list[Any]:
        """The values that are whole by now. Unless it is `final`, what fails in the last line may yet be completed."""
        text = self.rest
        values: list[Any] = []
        if not self.closed:
            values, at = self._at_once(text)
            text = self._beyond(text, at)
            text = self._beyond(text, self._one_by_one(text, values, final))
        if len(text) >= MAX_RECORD:
            raise SourceError(
                f"the JSON record at {_spelled(self._place)} is over {MAX_RECORD // 2**20} MB. Write one record a line."
            )
        self._pending, self._length, self._wait_for = [text], len(text), 2 * len(text)
        return values

    def _beyond(self, text: str, at: int) -> str:
        self._place = _after(self._place, text, at)
        return text[at:]

    def _at_once(self, text: str) -> tuple[list[Any], int]:
        """Most of the text in one call, and where that ends. If it parses, the cut was between two values."""
        start = _skip_between(text, 0)
        if self.in_array:
            end = text.rfind("},") + 1
            values = text[start:end]
        else:
            end = max(text.rfind("}\n"), text.rfind("}\r\n")) + 1
            values = text[start:end].replace("\n", ",")
        try:
            return parse(f"[{values}]"), end
        except ValueError:
            return [], 0

    def _one_by_one(self, text: str, values: list[Any], final: bool) -> int:
        at, last_line = 0, text.rfind("\n")
        while (at := _skip_between(text, at)) < len(text):
            if self.in_array and text[at] == "]":
                self.closed = True
                return at + 1
            if self.in_array or _RECORD_START.match(text, at):
                try:
                    value, at = _decode(text, at)
                    values.append(value)
                except RecursionError:
                    raise too_deep() from None
                except ValueError as error:
                    wrong = getattr(error, "pos", at)
                    in_last_line = wrong > last_line
                    next_start = _NEXT_OBJECT if self.in_array else _NEXT_LINE
                    following = next_start.search(text, max(at + 1, wrong * in_last_line))
                    if not following or (in_last_line and not final):
                        break
                    self._count_damage(text, wrong)
                    at = following.end()
            elif at < last_line:
                self.other_lines += 1
                at = text.index("\n", at)
            else:
                break
        return at

    def _count_damage(self, text: str, at: int) -> None:
        self.damaged += 1
        self.first_damage = self.first_damage or _spelled(_after(self._place, text, at))
        if self.damaged > MAX_DAMAGED:
            raise SourceError(
                f"over {MAX_DAMAGED:,} records are not valid JSON, the first at {self.first_damage}. "
                "To read the file as text, give --from console."
            )


def _after(place: tuple[int, int], text: str, length: int) -> tuple[int, int]:
    """The line and column `length` characters into a text that starts at `place`."""
    # Several times faster than `str.count`.
    lines = int(np.count_nonzero(np.frombuffer(text[:length].encode(errors="replace"), np.uint8) == ord("\n")))
    return place[0] + lines, length - text.rfind("\n", 0, length) if lines else place[1] + length


def _spelled(place: tuple[int, int]) -> str:
    return f"line {place[0]}, column {place[1]}"


def _skip_between(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at
