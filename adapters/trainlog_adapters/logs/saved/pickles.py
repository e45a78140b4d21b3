"""Reads a pickle as plain data. Its instructions are only listed: nothing is imported, called or built."""

from __future__ import annotations

import pickletools
from dataclasses import dataclass, field
from typing import IO, Any

MAX_DEPTH = 30
MAX_VALUES = 200_000

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(eq=False)
class _Thing:
    """Any container or object, as a description of how it would have been made."""

    maker: str
    arguments: list[Any] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)
    """For a mapping, keys and values in turn."""
    state: Any = None


def load_pickle(stream: IO[bytes]) -> Any:
    """JSON values: an object gives its fields, an enum its value. Raises `ValueError` for what is not a pickle."""
    try:
        return _Plain().of(_describe(stream), 0)
    except (LookupError, AttributeError, TypeError) as error:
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
            case "PROTO" | "FRAME" | "STOP":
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
                stack[-1] = None
            case _ if not opcode.stack_before and argument is not None:
                stack.append(argument)
            case name:
                raise ValueError(f"a pickle with {name} in it")
    return stack[-1]


class _Plain:
    def __init__(self) -> None:
        self._values = 0

    def of(self, thing: Any, depth: int) -> Any:
        self._values += 1 + len(thing) // 100 if isinstance(thing, str) else 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise ValueError(f"nested over {MAX_DEPTH} deep or with over {MAX_VALUES:,} values")
        if not isinstance(thing, _Thing):
            too_long = isinstance(thing, int) and thing.bit_length() > 1024
            return None if too_long or isinstance(thing, bytes | bytearray) else thing
        if thing.maker == "list":
            return [self.of(item, depth + 1) for item in thing.items]
        if thing.maker == "dict" or thing.maker.endswith(("OrderedDict", "defaultdict")) or thing.items:
            pairs = zip(thing.items[::2], thing.items[1::2], strict=False)
            return {str(self.of(key, depth + 1)): self.of(value, depth + 1) for key, value in pairs}
        if thing.state is not None and not thing.arguments:
            return self.of(thing.state, depth + 1)
        arguments = [self.of(argument, depth + 1) for argument in thing.arguments]
        if thing.maker.endswith(".getattr"):  # an enum by its name, which is its value in capitals
            return str(arguments[-1]).lower()
        if "Path" in thing.maker:
            return "/".join(map(str, arguments)).replace("//", "/")
        return arguments[0] if len(arguments) == 1 else thing.maker
