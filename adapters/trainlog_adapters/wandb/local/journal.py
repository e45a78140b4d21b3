"""The container of a `.wandb` file: a block log with W&B's header."""

import io
from collections.abc import Iterable
from typing import IO

from trainlog_adapters import blocklog
from trainlog_adapters.protowire import delimited
from trainlog_export.errors import SourceError

from .messages import HEADER

MAGIC = b":W&B\xe1\xbe"
_NEWEST_VERSION = 1
_UNKNOWN_FIELD = 2000
_AROUND_PADDING = 10 + blocklog.CHUNK_HEADER_BYTES
"""At most; what is left of the block is then too short for a chunk."""


def write_records(stream: IO[bytes], records: Iterable[bytes]) -> None:
    stream.write(MAGIC + b"\0")
    blocklog.write_records(stream, records)


def padded_head(records: Iterable[bytes]) -> bytes:
    """In whole blocks, so that what follows need not move when it changes.

    Clients pass over a header record, and over a field that they do not know.
    """
    stream = io.BytesIO()
    write_records(stream, records)
    room = -stream.tell() % blocklog.BLOCK
    if room >= blocklog.CHUNK_HEADER_BYTES:
        size = (room - _AROUND_PADDING) % (blocklog.BLOCK - blocklog.CHUNK_HEADER_BYTES)
        blocklog.write_records(stream, [delimited(HEADER, delimited(_UNKNOWN_FIELD, bytes(size)))])
    return stream.getvalue() + bytes(-stream.tell() % blocklog.BLOCK)


def journal_reader() -> blocklog.BlockReader:
    return blocklog.BlockReader(_check_header)


def _check_header(header: bytes) -> None:
    if len(header) < blocklog.HEADER_BYTES or not header.startswith(MAGIC):
        raise SourceError("does not begin like a W&B run file; copy it again from where the run was made")
    if header[-1] > _NEWEST_VERSION:
        raise SourceError(f"is a W&B run file of version {header[-1]}; upgrade trainlog-export to read it")
