"""An item that a search found, and what can be told of it unread."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..files import is_local
from ..source import Item
from .paths import name_from_path, place_of, run_folder, without_extension

_TYPICAL_RUN_BYTES = 100_000
_CHECKSUM = re.compile(r"[0-9a-f]{30}")


def is_content_addressed(path: str) -> bool:
    """Whether a file is named by its checksum, as in the stores of git-annex, DVC and Hugging Face."""
    return bool(_CHECKSUM.search(os.path.basename(path)))


@dataclass(frozen=True)
class Entry:
    item: Item
    source: str
    """The name of the source that reads it."""
    argument: str = ""
    """What the user named."""
    named: bool = False
    """The user named this very file."""
    scratch: Path | None = None
    """For a copy from an archive or a pipe: the temporary folder that stands for the root of the file system."""
    below: tuple[str, ...] = ()
    """The parts of its path below the folder that the user named."""
    in_memory: bool = field(default=False, kw_only=True)
    """A program handed it over, so there is no address at which it could be looked for again."""

    @property
    def key(self) -> tuple[str | None, ...]:
        """Tells it from every other entry of a search."""
        return self.item.address, self.item.id, self.item.name

    @cached_property
    def is_file(self) -> bool:
        return self.item.path in [file.path for file in self.item.files[:1]]

    @cached_property
    def link_target(self) -> Path | None:
        path = self.item.path
        may_be_link = self.is_file and self.item.files[0].may_be_link
        return path.resolve() if path and may_be_link and is_local(path) and path.is_symlink() else None

    @cached_property
    def path(self) -> Path | None:
        """Where it really is. A link stands for a file whose own path says nothing."""
        target = self.link_target
        return target if target and not is_content_addressed(str(target)) else self.item.path

    @cached_property
    def parts(self) -> tuple[str, ...]:
        """The parts of that path, a file's without its extension."""
        parts = tuple(part.strip("/\\") for part in self.path.parts) if self.path else ()
        parts = ("", *parts[len(self.scratch.parts) :]) if self.scratch else parts
        if not self.is_file:
            return parts
        file = self.item.files[0]
        return *parts[:-1], without_extension(file.name if self.path == file.path else parts[-1])

    @cached_property
    def place(self) -> tuple[str, ...]:
        return place_of(self.parts)

    @cached_property
    def folder(self) -> tuple[str, ...]:
        """The parts of the folder that holds all the files of its run."""
        return run_folder(self.parts[:-1] if self.is_file else self.parts)

    @cached_property
    def name(self) -> str:
        return self.item.name or (name_from_path(self.parts) if self.parts else self.item.id or "run")

    @cached_property
    def size(self) -> int:
        return sum(file.size for file in self.item.files) if self.item.files else _TYPICAL_RUN_BYTES
