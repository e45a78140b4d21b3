"""Reads a pickle as plain data. Its instructions are only listed: nothing is imported, called or built."""

import io
import math
import pickletools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..patterns import regex
from .containers import unzipped
from .frames import pandas_part

MAX_DEPTH = 30
MAX_VALUES = 200_000

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_PLAIN_DTYPE = regex(r"[<>|=](?:[iu][1248]|f[248]|b1)")
_STORAGES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
}
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(eq=False)
class _Thing:
    """Any container or object, as a description of how it would have been made."""

    maker: str
    arguments: list[Any] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)
    """For a mapping, keys and values in turn."""
    state: Any = None


def load_saved(content: bytes, max_values: int = MAX_VALUES) -> Any:
    """As `load_pickle`, for what `pickle.dump` or `torch.save` wrote."""
    stream = io.BytesIO(content)
    if not content.startswith(b"PK"):
        first = load_pickle(stream, max_values)
        # Before version 1.6, PyTorch wrote three other pickles first.
        return [load_pickle(stream, max_values) for _ in range(3)][-1] if first == _TORCH_MAGIC else first
    members = unzipped(content)
    name = next((name for name in members if name.endswith("data.pkl")), None)
    if name is None:
        raise ValueError("it is a zip file with no pickle in it")
    folder = name.removesuffix("data.pkl")
    return load_pickle(io.BytesIO(members[name]), max_values, lambda key: members[f"{folder}data/{key}"])


def load_pickle(
    stream: IO[bytes], max_values: int = MAX_VALUES, storage: Callable[[str], bytes] = lambda key: b""
) -> Any:
    """JSON values: an object gives its fields, an enum its value, an array its numbers, a data frame its rows.

    `storage` gives the bytes of a tensor that lie outside the pickle. Raises `ValueError` for what is not a pickle.
    """
    try:
        return _Plain(max_values, storage).of(_describe(stream), 0)
    except (LookupError, AttributeError, TypeError, OverflowError, MemoryError) as error:
        raise ValueError("not a valid pickle") from error


def _describe(stream: IO[bytes]) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def take(count: int | None = None) -> list[Any]:
        start = marks.pop() if count is None else len(stack) - count
        taken = stack[start:]
        del stack[start:]
        return taken

    for opcode, argument, _ in pickletools.genops(stream):
        match opcode.name:
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "MARK":
                marks.append(len(stack))
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case name if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case name if name in _TUPLES:
                stack.append(_Thing("list", items=take(_TUPLES[name])))
            case "EMPTY_LIST" | "EMPTY_SET" | "EMPTY_DICT":
                stack.append(_Thing("dict" if opcode.name == "EMPTY_DICT" else "list"))
            case "TUPLE" | "LIST" | "FROZENSET" | "DICT":
                stack.append(_Thing("dict" if opcode.name == "DICT" else "list", items=take()))
            case "APPEND" | "SETITEM" | "APPENDS" | "SETITEMS" | "ADDITEMS":
                items = take({"APPEND": 1, "SETITEM": 2}.get(opcode.name))
                stack[-1].items += items
            case "GLOBAL":
                stack.append(str(argument).replace(" ", "."))
            case "STACK_GLOBAL":
                stack.append(".".join(take(2)))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, arguments, *_ = take(3 if opcode.name == "NEWOBJ_EX" else 2)
                stack.append(_Thing(maker if isinstance(maker, str) else "object", arguments.items))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "BINPERSID":
                stack[-1] = _Thing("storage", stack[-1].items)
            case _ if not opcode.stack_before and argument is not None:
                stack.append(argument)
            case name:
                raise ValueError(f"a pickle with {name} in it")
    return stack[-1]


class _Plain:
    def __init__(self, max_values: int, storage: Callable[[str], bytes]) -> None:
        self._values, self._max_values, self._storage = 0, max_values, storage

    def of(self, thing: Any, depth: int) -> Any:
        self._count(1 + len(thing) // 100 if isinstance(thing, str) else 1, depth)
        if not isinstance(thing, _Thing):
            too_long = isinstance(thing, int) and thing.bit_length() > 1024
            return None if too_long or isinstance(thing, bytes | bytearray) else thing
        if thing.maker in ("list", "collections.deque"):
            return [self.of(item, depth + 1) for item in thing.items]
        if (array := self._array(thing, depth)) is not None:
            self._count(math.prod(length or 1 for length in array.shape), depth)
            return array.tolist()
        if thing.maker.startswith("pandas."):
            arguments, state = (
                self.of(_Thing("list", items=thing.arguments), depth + 1),
                self.of(thing.state, depth + 1),
            )
            return pandas_part(thing.maker.rpartition(".")[2], arguments, state, self._max_values)
        if thing.maker == "dict" or thing.maker.endswith(("OrderedDict", "defaultdict")) or thing.items:
            pairs = zip(thing.items[::2], thing.items[1::2], strict=False)
            return {str(self.of(key, depth + 1)): self.of(value, depth + 1) for key, value in pairs}
        if thing.state is not None and not thing.arguments:
            return self.of(thing.state, depth + 1)
        arguments = [self.of(argument, depth + 1) for argument in thing.arguments]
        if thing.maker.endswith(".getattr"):  # an enum by its name, which is its value in capitals
            return str(arguments[-1]).lower()
        if thing.maker.endswith(".slice"):
            return {"slice": arguments}
        if "Path" in thing.maker:
            return "/".join(map(str, arguments)).replace("//", "/")
        return arguments[0] if len(arguments) == 1 else thing.maker

    def _count(self, values: int, depth: int) -> None:
        self._values += values
        if depth > MAX_DEPTH or self._values > self._max_values:
            raise ValueError(f"nested over {MAX_DEPTH} deep or with over {self._max_values:,} values")

    def _array(self, thing: _Thing, depth: int) -> NDArray[Any] | None:
        """The content of a NumPy array or scalar, or of a tensor. None for anything else."""
        match thing.maker.rpartition(".")[2], thing.arguments:
            case "scalar", [dtype, data]:
                return _from_bytes(dtype, data, ())
            case "_frombuffer", [data, dtype, shape, order]:
                return _from_bytes(dtype, data, shape.items, order == "F")
            case "_reconstruct", _ if thing.maker.startswith("numpy"):
                shape, dtype, fortran, data = thing.state.items[-4:]
                if isinstance(data, _Thing) and data.maker == "list":
                    return np.fromiter(self.of(data, depth + 1), object).reshape(shape.items)
                return _from_bytes(dtype, data, shape.items, fortran)
            case "_rebuild_tensor_v2", [storage, offset, shape, strides, *_]:
                return self._tensor(storage, offset, shape.items, strides.items)
            case "_restore_array", [_Thing(items=[_, length, 0, 0, _Thing(items=[_, ends, text]), *_])]:
                # Arrow's texts, in which pandas 3 keeps the names of columns.
                data, offsets = _bytes(text), np.frombuffer(_bytes(ends), "<i8")[: length + 1]
                self._count(len(offsets) + int(np.abs(np.diff(offsets)).clip(0, len(data)).sum()) // 100, depth)
                return np.array([data[start:end].decode() for start, end in pairwise(offsets.tolist())], object)
        return None

    def _tensor(self, storage: _Thing, offset: int, shape: list[int], strides: list[int]) -> NDArray[Any]:
        """Only a single number or a row of them can be part of a history."""
        if sum(length > 1 for length in shape) > 1:
            return np.array(None)
        if storage.maker == "storage":
            kind, data = storage.arguments[1], self._storage(storage.arguments[2])
        else:  # in a plain pickle, each tensor is a whole file of PyTorch's old format: five pickles and a count
            stream = io.BytesIO(_bytes(storage.arguments[0]))
            kind, data = [_describe(stream) for _ in range(5)][3].arguments[1], stream.read()[8:]
        self._count(len(data) // 1000, 0)
        dtype = _STORAGES.get(kind.rpartition(".")[2])
        if not dtype or not data:
            return np.array(None)
        stride = next((stride for length, stride in zip(shape, strides, strict=True) if length > 1), 1)
        return np.frombuffer(data, dtype)[offset::stride][: math.prod(shape)].reshape(shape)


def _from_bytes(dtype: _Thing, data: Any, shape: Sequence[int], fortran: bool = False) -> NDArray[Any]:
    code, byte_order = dtype.arguments[0], dtype.state.items[1]
    if not _PLAIN_DTYPE.fullmatch(byte_order + code):
        return np.array(None)
    return np.frombuffer(_bytes(data), byte_order + code).reshape(shape, order="F" if fortran else "C")


def _bytes(data: Any) -> bytes:
    """The oldest protocols write bytes as text, or as a call that encodes it."""
    for _ in range(3):  # Arrow wraps them twice more
        data = data.arguments[0] if isinstance(data, _Thing) and data.arguments else data
    if isinstance(data, bytes | bytearray):
        return bytes(data)
    return b"" if isinstance(data, _Thing) else bytes(data, "latin-1")
