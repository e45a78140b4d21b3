"""Decodes single messages. Whatever is malformed raises ValueError."""

from __future__ import annotations

import numpy as np

from trainlog_adapters.protowire import DELIMITED, FIXED32, FIXED64, VARINT, fields, read_varint
from trainlog_export.model import Floats

from .schema import DataType, Tensor

# By data type: the type of an element of `tensor_content`, and the repeated field that holds the numbers otherwise.
_NUMERIC = {
    DataType.FLOAT: ("<f4", Tensor.FLOATS),
    DataType.DOUBLE: ("<f8", Tensor.DOUBLES),
    3: ("<i4", 7),
    4: ("u1", 7),
    5: ("<i2", 7),
    6: ("i1", 7),
    9: ("<i8", 10),
    10: ("?", 11),
    DataType.BFLOAT16: ("<u2", 13),
    17: ("<u2", 7),
    DataType.HALF: ("<u2", 13),
    22: ("<u4", 16),
    23: ("<u8", 17),
}


class Message:
    """The fields of a message that lies between two offsets of `data`. An absent field reads as its default."""

    def __init__(self, data: bytes, start: int = 0, end: int | None = None) -> None:
        self.data = data
        self._fields: dict[int, list[tuple[int, int, int]]] = {}
        for number, wire_type, first, last in fields(data, start, end):
            self._fields.setdefault(number, []).append((wire_type, first, last))

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def spans(self, number: int, *wire_types: int) -> list[tuple[int, int]]:
        wanted = wire_types or (DELIMITED,)
        return [(start, end) for wire_type, start, end in self._fields.get(number, ()) if wire_type in wanted]

    def span(self, number: int, *wire_types: int) -> tuple[int, int]:
        return (self.spans(number, *wire_types) or [(0, 0)])[-1]

    def child(self, number: int) -> Message:
        return Message(self.data, *self.span(number))

    def children(self, number: int) -> list[Message]:
        return [Message(self.data, *span) for span in self.spans(number)]

    def texts(self, number: int) -> list[str]:
        return [self.data[start:end].decode(errors="replace") for start, end in self.spans(number)]

    def text(self, number: int) -> str:
        return (self.texts(number) or [""])[-1]

    def integer(self, number: int) -> int:
        start, end = self.span(number, VARINT)
        unsigned = read_varint(self.data, start)[0] if end else 0
        return (unsigned + 2**63) % 2**64 - 2**63

    def packed(self, number: int, wire_type: int) -> bytes:
        """The content of a repeated field of numbers, whether it was written packed or one by one."""
        return b"".join(self.data[start:end] for start, end in self.spans(number, wire_type, DELIMITED))

    def doubles(self, number: int) -> Floats:
        return np.frombuffer(self.packed(number, FIXED64), "<f8")

    def double(self, number: int) -> float:
        return float(next(reversed(self.doubles(number)), 0.0))


def tensor_shape(tensor: Message) -> list[int]:
    return [
        dimension.integer(Tensor.DIMENSION_SIZE) for dimension in tensor.child(Tensor.SHAPE).children(Tensor.DIMENSION)
    ]


def tensor_numbers(tensor: Message) -> Floats | None:
    """The elements that are stored, flat; None unless they are real numbers."""
    dtype = tensor.integer(Tensor.DTYPE)
    if dtype not in _NUMERIC:
        return None
    element, field = _NUMERIC[dtype]
    if content := tensor.packed(Tensor.CONTENT, DELIMITED):
        numbers = np.frombuffer(content, element)
    elif dtype in (DataType.FLOAT, DataType.DOUBLE):
        numbers = np.frombuffer(tensor.packed(field, FIXED32 if dtype == DataType.FLOAT else FIXED64), element)
    else:
        numbers = np.array(_varints(tensor.packed(field, VARINT)), np.uint64).astype(element)
    if dtype == DataType.HALF:
        numbers = numbers.view("<f2")
    elif dtype == DataType.BFLOAT16:
        numbers = (numbers.astype(np.uint32) << 16).view(np.float32)
    return numbers.astype(np.float64)


def _varints(data: bytes) -> list[int]:
    numbers, offset = [], 0
    while offset < len(data):
        number, offset = read_varint(data, offset)
        numbers.append(number % 2**64)
    return numbers
