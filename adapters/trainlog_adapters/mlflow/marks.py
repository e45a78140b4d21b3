"""The tags by which a run is known as ours.

trainlog.key        KEY.N           the N-th run that was created under this key, counted from 1
trainlog.project.X  NAME            it was exported to this project, wherever it lies now; X is a digest of the name
trainlog.complete   true or false
trainlog.mark       SLOTCOUNT TEXT  the start of the mark, as in `a2 ...`; COUNT more parts follow
trainlog.mark.a1    TEXT            those parts; a new mark takes the other slot, so that one tag switches to it
"""

import hashlib
import re
from collections.abc import Mapping

from .stores.entities import OLD_TAG_LENGTH

KEY, COMPLETE, MARK = "trainlog.key", "trainlog.complete", "trainlog.mark"
PROJECT = "trainlog.project."
CREATED = "trainlog.created"
"""On an experiment that this tool made."""


def project_tag(project: str) -> str:
    return f"{PROJECT}{hashlib.sha256(ascii(project).encode()).hexdigest()[:12]}"


def mark_tags(mark: str, held: Mapping[str, str], tag_length: int = OLD_TAG_LENGTH) -> dict[str, str]:
    """The tags that begin a write. A stop after any of them leaves a whole mark, the old or the new."""
    slot = "b" if held.get(MARK, "").startswith("a") else "a"
    length = min(tag_length, OLD_TAG_LENGTH) - 10
    first, *rest = (mark[start : start + length] for start in range(0, len(mark) or 1, length))
    parts = {f"{MARK}.{slot}{number}": part for number, part in enumerate(rest, 1)}
    return {COMPLETE: "false", **parts, MARK: f"{slot}{len(rest)} {first}"}


def read_mark(tags: Mapping[str, str]) -> str | None:
    head = re.fullmatch(r"([ab])(\d{1,5}) (.*)", tags.get(MARK, ""), re.DOTALL)
    if not head:
        return None
    return head[3] + "".join(tags.get(f"{MARK}.{head[1]}{number + 1}", "") for number in range(int(head[2])))


def read_key(tags: Mapping[str, str]) -> tuple[str, int]:
    key, _, number = tags.get(KEY, "").partition(".")
    return key, int(number) if number.isdecimal() else 0
