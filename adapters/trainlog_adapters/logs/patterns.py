"""Regular expressions that are compiled when first used. The readers have over a hundred, and a job needs few."""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, method := getattr(re.compile(self.pattern, self._flags), name))
        return method


def regex[T: (str, bytes)](pattern: T, flags: int = 0) -> re.Pattern[T]:
    """Use its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[T], _Lazy(pattern, flags))
