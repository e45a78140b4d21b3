"""JSON lines that each start with the same word, as in NVIDIA's `DLLL {...}`."""

import re

from trainlog_export.model import Run

from ..parser import Parser
from ..patterns import regex

_PREFIXED = regex(r'^([^\s{\["][^\n{"]{0,39})\{ ?"', re.MULTILINE)


def line_prefix(head: str) -> str | None:
    """The text before the JSON, if nearly all lines have the same."""
    first = _PREFIXED.search(head, 0, 4096)
    if first and 10 * ("\n" + head).count("\n" + first[0]) >= 9 * max(head.count("\n"), 2):
        return first[1]
    return None


def without_prefix(lines: str, prefix: str) -> str:
    """With spaces for it, so that messages give the right column."""
    return f"\n{lines}".replace(f"\n{prefix}{{", f"\n{' ' * len(prefix)}{{")[1:]


class Prefixed(Parser):
    def __init__(self, prefix: str, inner: Parser) -> None:
        self._prefix, self._inner = prefix, inner
        self._held = ""
        """The start of a line, too short to show whether it has the prefix."""
        self._in_line = False

    def feed(self, text: str) -> None:
        text = self._held + text
        last_line = text.rfind("\n") + 1
        is_short = len(text) - last_line <= len(self._prefix) and (last_line or not self._in_line)
        text, self._held = (text[:last_line], text[last_line:]) if is_short else (text, "")
        self._inner.feed(without_prefix(" " * self._in_line + text, self._prefix)[self._in_line :])
        self._in_line = not is_short

    def finish(self) -> None:
        self._inner.finish()

    def runs(self) -> list[Run]:
        return self._inner.runs()
