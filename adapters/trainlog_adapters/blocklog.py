"""LevelDB's log format, in which W&B and SwanLab keep a run: records cut into checksummed chunks, in blocks of 32 KiB.

Both put a header of 7 bytes in front, which counts as part of the first block, and use plain CRC-32.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO
from zlib import crc32

BLOCK = 32768
MAX_RECORD = 256 * 2**20
HEADER_BYTES = 7
_CHUNK = struct.Struct("<IHB")
CHUNK_HEADER_BYTES = _CHUNK.size
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_CRC_OF_KIND = [crc32(bytes([kind])) for kind in range(5)]


def write_records(stream: IO[bytes], records: Iterable[bytes]) -> None:
    """After the file's header, or after its last record."""
    write, pack, header = stream.write, _CHUNK.pack, _CHUNK.size
    room = BLOCK - stream.tell() % BLOCK
    for record in records:
        kind = _WHOLE
        while (size := len(record)) + header > room:
            if room < header:
                write(bytes(room))
            else:
                part, record = record[: room - header], record[room - header :]
                opening = _FIRST if kind == _WHOLE else _MIDDLE
                write(pack(crc32(part, _CRC_OF_KIND[opening]), len(part), opening) + part)
                kind = _LAST
            room = BLOCK
        room -= write(pack(crc32(record, _CRC_OF_KIND[kind]), size, kind) + record)


@dataclass
class BlockReader:
    """Reads whole records, passes over damaged ones, and can carry on when the file has grown."""

    check_header: Callable[[bytes], object]
    """Is given the file's header, or all there is of it, and raises if that is not the format or version it knows."""
    offset: int = 0
    """The end of the last whole record."""
    damaged: int = 0
    """Damaged stretches before that."""
    leftover: bool = False
    """Whether bytes follow that make no record."""

    def batches(self, stream: IO[bytes], blocks: int = 64) -> Iterator[list[bytes]]:
        """The records after `offset`, as a list for each stretch of so many blocks."""
        if self.offset:
            stream.seek(self.offset)
        else:
            self.check_header(stream.read(HEADER_BYTES))
            self.offset = HEADER_BYTES
        position, broken = self.offset, False
        parts: list[bytes] = []
        unpack, header = _CHUNK.unpack_from, _CHUNK.size
        while data := stream.read(blocks * BLOCK - position % BLOCK):
            records: list[bytes] = []
            whole_until = self.offset - position
            for block in range(-(position % BLOCK), len(data), BLOCK):
                end, block_end = max(block, 0), min(block + BLOCK, len(data))
                while (start := end + header) <= block_end:
                    checksum, size, kind = unpack(data, end)
                    end = start + size
                    content = data[start:end]
                    if end > block_end or not 0 < kind <= _LAST or crc32(content, _CRC_OF_KIND[kind]) != checksum:
                        broken, parts = True, []
                        continue
                    if kind != _WHOLE or parts:
                        if bool(parts) != (kind >= _MIDDLE) or len(parts) * BLOCK > MAX_RECORD:
                            broken, parts = True, []
                            if kind >= _MIDDLE:
                                continue
                        parts.append(content)
                        if kind in (_FIRST, _MIDDLE):
                            continue
                        content, parts = b"".join(parts), []
                    records.append(content)
                    whole_until = end
                    if broken:
                        self.damaged += 1
                        broken = False
            self.offset = position + whole_until
            position += len(data)
            yield records
        self.leftover = position - self.offset >= header
