"""Reads one event file, and on later calls only what was appended to it."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from functools import partial
from typing import IO

import numpy as np

from trainlog_adapters.protowire import DELIMITED, FIXED32, FIXED64
from trainlog_export.files import File
from trainlog_export.growth import Bookmark
from trainlog_export.model import Floats, Ints, Media
from trainlog_export.records import Records

from .columns import Chunk, Events, ValueGroups
from .framing import Payloads, Scanner
from .hparams import HParam, decode_hparams
from .media_decoder import decode_media, image_in
from .messages import Message, tensor_numbers, tensor_shape
from .schema import DataType, Event, HParams, Metadata, Summary, Tensor, Value

DAMAGED = "damaged records"

_OTHER_EVENTS = {Event.GRAPH: "graphs", Event.META_GRAPH: "graphs", Event.RUN_METADATA: "profiles"}
_OTHER_PLUGINS = {
    "audio": "audio clips",
    "custom_scalars": "chart layouts",
    "graph_keras_model": "graphs",
    "graph_run_metadata": "profiles",
    "graph_run_metadata_graph": "graphs",
    "mesh": "meshes",
    "pr_curves": "PR curves",
}
_NO_SCALAR = -1


class EventFile:
    def __init__(self, file: File) -> None:
        self.file = file
        self.records = Records()
        self.media: list[Media] = []
        self.hparams: dict[str, HParam] | None = None
        self.opened = 0.0
        self.skipped: Counter[str] = Counter()
        self.scanner = Scanner()
        self._plugins: dict[str, str] = {}
        self._names: dict[str, int] = {}
        self._kinds: dict[bytes, int] = {}
        self._bookmark = Bookmark()

    @classmethod
    def read(cls, file: File, earlier: EventFile | None = None) -> EventFile:
        """The file's content. It carries on from an earlier reading if the file has only grown since."""
        if earlier and earlier.file == file:
            return earlier
        with file.open() as stream:
            if earlier and not file.compression and earlier._bookmark.holds_in(stream):
                events, earlier.file = earlier, file
            else:
                events = cls(file)
            if not file.compression:
                stream.seek(events.scanner.offset)
            events.add(stream)
            if not file.compression:
                events._bookmark = Bookmark.at(stream, events.scanner.offset)
        return events

    def add(self, stream: IO[bytes]) -> None:
        # Widening a signalling NaN would warn.
        with np.errstate(invalid="ignore"):
            for payloads in self.scanner.scan(stream):
                self._add_chunk(payloads)

    def _add_chunk(self, payloads: Payloads) -> None:
        chunk = Chunk(payloads)
        events = chunk.events()
        rows, starts, ends = self._all_values(payloads, events)
        guess = chunk.lookalikes(starts, ends)
        names, numbers = self._names_of_kinds(payloads.data, guess, starts, ends)[guess.kinds], guess.numbers
        for index in np.flatnonzero(names == _NO_SCALAR).tolist():
            try:
                value = Message(payloads.data, int(starts[index]), int(ends[index]))
                name, plugin, number = self._identify(value)
                if number is None:
                    row = rows[index]
                    self._add_other(payloads, value, name, plugin, int(events.steps[row]), float(events.times[row]))
                else:
                    names[index], numbers[index] = self._names.setdefault(name, len(self._names)), number
            except ValueError:
                self.skipped[DAMAGED] += 1
        scalars = names != _NO_SCALAR
        self._add_scalars(events, rows[scalars], names[scalars], numbers[scalars])

    def _names_of_kinds(self, data: bytes, guess: ValueGroups, starts: Ints, ends: Ints) -> Ints:
        """One value of each new kind is decoded in full. If it bears out the guess, it speaks for the others."""
        examples = np.empty(len(guess.remainders) + 1, np.int64)
        examples[guess.kinds] = np.arange(len(starts))
        for remainder, index in zip(guess.remainders, examples.tolist(), strict=False):
            if remainder not in self._kinds:
                with suppress(ValueError):
                    value = Message(data, int(starts[index]), int(ends[index]))
                    name, _, number = self._identify(value)
                    guessed = guess.number_starts[index], guess.number_ends[index]
                    if number is not None and _number_span(value) == guessed:
                        self._kinds[remainder] = self._names.setdefault(name, len(self._names))
        return np.array([*(self._kinds.get(remainder, _NO_SCALAR) for remainder in guess.remainders), _NO_SCALAR])

    def _all_values(self, payloads: Payloads, events: Events) -> tuple[Ints, Ints, Ints]:
        """The event, start and end of each summary value in file order, those of odd events included."""
        found = []
        for row in events.odd.tolist():
            try:
                event = Message(payloads.data, int(payloads.starts[row]), int(payloads.ends[row]))
                events.times[row], events.steps[row] = event.double(Event.WALL_TIME), event.integer(Event.STEP)
                found += [(row, *span) for part in event.children(Event.SUMMARY) for span in part.spans(Summary.VALUE)]
            except ValueError:
                self.skipped[DAMAGED] += 1
                continue
            self.skipped.update(kind for field, kind in _OTHER_EVENTS.items() if field in event)
            if Event.FILE_VERSION in event and not self.opened:
                self.opened = float(events.times[row])
        usual = (events.value_events, events.value_starts, events.value_ends)
        rows, starts, ends = map(np.concatenate, zip(usual, np.array(found, np.int64).reshape(-1, 3).T, strict=True))
        order = np.argsort(starts, kind="stable")
        return rows[order], starts[order], ends[order]

    def _identify(self, value: Message) -> tuple[str, str, float | None]:
        """The tag, its plugin, which a writer need only state with the first value, and the number of a scalar."""
        name = value.text(Value.TAG) or value.text(Value.NODE_NAME)
        if plugin := value.child(Value.METADATA).child(Metadata.PLUGIN_DATA).text(Metadata.PLUGIN_NAME):
            self._plugins[name] = plugin
        plugin = "scalars" if Value.SIMPLE in value else self._plugins.get(name, "")
        return name, plugin, _scalar(value) if plugin in ("", "scalars") else None

    def _add_other(self, payloads: Payloads, value: Message, name: str, plugin: str, step: int, time: float) -> None:
        if plugin == "hparams":
            if name == HParams.TAG:
                content = value.child(Value.METADATA).child(Metadata.PLUGIN_DATA).child(Metadata.CONTENT)
                self.hparams = decode_hparams(content) | (self.hparams or {})
            return
        media = decode_media(
            value, name, plugin, step, time, partial(image_in, self.file, payloads.data, payloads.offset)
        )
        if media is None:
            self.skipped[_OTHER_PLUGINS.get("audio" if Value.AUDIO in value else plugin, "tensors")] += 1
        else:
            self.media += media

    def _add_scalars(self, events: Events, rows: Ints, names: Ints, numbers: Floats) -> None:
        if not rows.size:
            return
        starts_record = np.append(True, rows[1:] != rows[:-1])
        used, records = rows[starts_record], np.cumsum(starts_record) - 1
        # The narrowest type gets numpy's radix sort.
        order = np.argsort(names.astype(np.min_scalar_type(len(self._names))), kind="stable")
        numbers, records = numbers[order], records[order]
        ends = np.cumsum(np.bincount(names)).tolist()
        parts = {name: slice(a, b) for name, a, b in zip(self._names, [0, *ends], ends, strict=False) if a < b}
        self.records.add_many(
            events.steps[used],
            {name: numbers[part] for name, part in parts.items()},
            events.times[used],
            {name: records[part] for name, part in parts.items()},
        )


def _scalar(value: Message) -> float | None:
    if Value.SIMPLE in value:
        start, end = value.span(Value.SIMPLE, FIXED32)
        return float(np.frombuffer(value.data[start:end], "<f4").item())
    tensor = value.child(Value.TENSOR)
    numbers = tensor_numbers(tensor)
    if numbers is None or len(numbers) > 1 or any(size != 1 for size in tensor_shape(tensor)):
        return None
    return float(numbers[0]) if len(numbers) else 0.0


def _number_span(value: Message) -> tuple[int, int]:
    if Value.SIMPLE in value:
        return value.span(Value.SIMPLE, FIXED32)
    tensor = value.child(Value.TENSOR)
    field = {DataType.FLOAT: Tensor.FLOATS, DataType.DOUBLE: Tensor.DOUBLES}.get(tensor.integer(Tensor.DTYPE), 0)
    return tensor.span(Tensor.CONTENT if field and Tensor.CONTENT in tensor else field, DELIMITED, FIXED32, FIXED64)
