"""The container of a `.wandb` file: a block log with W&B's header."""

from collections.abc import Iterable
from typing import IO

from trainlog_adapters import blocklog
from trainlog_export.errors import SourceError

MAGIC = b":W&B\xe1\xbe"
_NEWEST_VERSION = 1


def write_records(stream: IO[bytes], records: Iterable[bytes]) -> None:
    stream.write(MAGIC + b"\0")
    blocklog.write_records(stream, records)


def journal_reader() -> blocklog.BlockReader:
    return blocklog.BlockReader(_check_header)


def _check_header(header: bytes) -> None:
    if len(header) < blocklog.HEADER_BYTES or not header.startswith(MAGIC):
        raise SourceError("does not begin like a W&B run file; copy it again from where the run was made")
    if header[-1] > _NEWEST_VERSION:
        raise SourceError(f"is a W&B run file of version {header[-1]}; upgrade trainlog-export to read it")
