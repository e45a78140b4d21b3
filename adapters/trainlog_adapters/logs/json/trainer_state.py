"""The reader of the Hugging Face Trainer's `trainer_state.json`."""

import json

from trainlog_export.errors import NoMetricsError, SourceError
from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..dialects.hugging_face import TRAINER_STATE, add_state
from ..parser import CUT_OFF
from ..patterns import regex
from .records import JsonRecords
from .stream import whole_part

_HISTORY = regex(r'"log_history"\s*+:\s*+\[')
_FIRST_FIELD = regex(r'\s*+\{\s++"best_(global_step|metric)": [^\n]*+\s++"best_m')


class TrainerState(JsonRecords):
    """Streams `log_history`, and reads the few fields before and after it at the end."""

    def __init__(self, opening: str, reading: Reading) -> None:
        super().__init__(TRAINER_STATE, reading, opening=opening)
        self._opening = opening

    @property
    def _closing(self) -> str:
        """The text after `log_history`."""
        return self.stream.rest.rstrip("` \t\r\n\0") if self.stream.closed else "}"

    def finish(self) -> None:
        super().finish()
        if not self._closing.endswith("}"):
            self.log.warnings.append(CUT_OFF)

    def runs(self) -> list[Run]:
        runs = super().runs()
        if not runs:
            raise NoMetricsError(
                "a Trainer's state with no metric in its log_history; it was saved before logging_steps"
            )
        if not (state := whole_part(f"{self._opening}]{self._closing}")):
            state = json.loads(self._opening + "]}")
            runs[0].warnings.append("the fields after log_history are not valid JSON, and are left out")
        add_state(runs[0], state)
        return runs


def state_parser(head: str, reading: Reading) -> TrainerState | None:
    """A parser if `log_history` is a field of the object that the file starts with."""
    history = _HISTORY.search(head)
    if not head.lstrip().startswith("{") or not (history or _FIRST_FIELD.match(head)):
        return None
    opening = head[: history.end()] if history else head
    try:
        json.loads(opening + "]}" if history else opening)
    except json.JSONDecodeError as error:
        is_another_shape = error.msg == "Extra data" or (history and error.pos >= len(opening))
        if not is_another_shape and reading.memory is None:  # a followed file may be half written
            raise SourceError(
                f"a Trainer's state that is damaged or cut off at line {error.lineno}, column {error.colno}. "
                "Mend it there, or export an earlier checkpoint."
            ) from error
        return None
    except RecursionError, ValueError:
        return None
    return TrainerState(opening, reading) if history else None
