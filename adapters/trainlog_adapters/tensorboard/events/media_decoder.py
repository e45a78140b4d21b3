"""Decodes images, histograms and text, in the forms of all writers. Whatever is malformed raises ValueError."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np

from trainlog_export.errors import SourceError
from trainlog_export.files import File, is_local
from trainlog_export.model import Histogram, Image, Media

from .media_encoder import NOTE_PREFIX
from .messages import Message, tensor_numbers, tensor_shape
from .schema import LegacyHistogram, LegacyImage, Tensor, Value

_IMAGE_FORMATS = {b"\xff\xd8": "jpeg", b"GI": "gif", b"BM": "bmp", b"RI": "webp"}
_TEXT_SUFFIX = "/text_summary"


def decode_media(
    value: Message, name: str, plugin: str, step: int, time: float, image_at: Callable[[int, int], Image]
) -> list[Media] | None:
    """What a summary value holds, or None if it is of another kind."""
    tensor = value.child(Value.TENSOR)
    note = value.text(Value.NODE_NAME)
    is_ours = note.startswith(NOTE_PREFIX)
    contents: list[Image | Histogram | str]
    if Value.IMAGE in value:
        contents = [image_at(*value.child(Value.IMAGE).span(LegacyImage.ENCODED))]
    elif Value.HISTOGRAM in value:
        contents = [_legacy_histogram(value.child(Value.HISTOGRAM))]
    elif plugin == "images":
        contents = [image_at(*span) for span in tensor.spans(Tensor.STRINGS)[2:]]
    elif plugin == "histograms":
        contents = [_histogram(tensor)]
    elif plugin == "text":
        texts, shape = tensor.texts(Tensor.STRINGS), tensor_shape(tensor)
        contents = [_table(texts, shape[-1])] if len(shape) > 1 and len(texts) > 1 else [*texts]
        name = name.removesuffix(_TEXT_SUFFIX)
    else:
        return None
    if is_ours:
        return _as_noted(contents, step, note)
    return [Media(name, step, time, content) for content in contents]


def image_in(file: File, data: bytes, offset: int, start: int, end: int) -> Image:
    """The picture in a chunk of the file. It is left on the disk where it can be reached again cheaply."""
    image_format = _IMAGE_FORMATS.get(data[start : start + 2], "png")
    if file.compression or not is_local(file.path):
        return Image(partial(io.BytesIO, data[start:end]), image_format)
    return Image(partial(_part_of, file, offset + start, end - start), image_format)


@contextmanager
def _part_of(file: File, offset: int, size: int) -> Iterator[IO[bytes]]:
    with file.open() as stream:
        stream.seek(offset)
        content = stream.read(size)
    if len(content) < size:
        raise SourceError(f"{file.path} was cut short while it was being exported. Export it again.")
    yield io.BytesIO(content)


def _as_noted(contents: list[Image | Histogram | str], step: int, note: str) -> list[Media]:
    media = []
    try:
        for content, item in zip(contents, json.loads(note.removeprefix(NOTE_PREFIX)), strict=False):
            if isinstance(content, Image):
                content = replace(content, format=str(item["format"]), caption=str(item["caption"]))
            media.append(Media(str(item["key"]), step, float(item["time"]), content))
    except (KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError("malformed note") from error
    return media


def _histogram(tensor: Message) -> Histogram:
    numbers = tensor_numbers(tensor)
    if numbers is None or len(numbers) != math.prod(tensor_shape(tensor)[:2]):
        raise ValueError("malformed histogram")
    left, right, counts = numbers.reshape(-1, 3).T
    return Histogram(np.append(left, right[-1:] if len(right) else 0.0), counts.copy())


def _legacy_histogram(histogram: Message) -> Histogram:
    """As TensorBoard shows it: no empty bins at the ends, whose outer edges are the least and greatest value."""
    limits, counts = histogram.doubles(LegacyHistogram.LIMITS), histogram.doubles(LegacyHistogram.COUNTS)
    if len(limits) != len(counts):
        raise ValueError("malformed histogram")
    filled = np.flatnonzero(counts > 0)
    if not filled.size:
        return Histogram(np.zeros(1), np.zeros(0))
    first, last = filled[0], filled[-1]
    least, greatest = histogram.double(LegacyHistogram.MIN), histogram.double(LegacyHistogram.MAX)
    return Histogram(np.concatenate(([least], limits[first:last], [greatest])), counts[first : last + 1].copy())


def _table(cells: list[str], columns: int) -> str:
    if not 0 < columns <= len(cells):
        raise ValueError("malformed table")
    cells = [" ".join(cell.splitlines()).replace("|", r"\|") for cell in cells]
    rows = [cells[start : start + columns] for start in range(0, len(cells), columns)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [[""] * columns, ["---"] * columns, *rows])
