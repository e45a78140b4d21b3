"""Images, histograms and text as the values that W&B's pages show, and the names of a run's files."""

from __future__ import annotations

import hashlib
import html
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from trainlog_export.model import Artifact, Histogram, Image, Media
from trainlog_export.writing import safe_file_name

MEDIA_FOLDER = "media/"
METADATA_FILE = "wandb-metadata.json"
TIME_KEY, NAME_KEY = "_timestamp", "_name"
"""In a value whose time is not its row's, or whose own key W&B reserves."""
_MOVED_FOLDER = "trainlog/"
_BOOKKEEPING = re.compile(
    r"(?i)config\.yaml|output\.log|requirements\.txt|conda-environment\.yaml|(upstream_)?diff(_\w+)?\.patch"
    r"|wandb-[\w-]+\.jsonl?|logs/output_.*\.log|artifact/\d+/wandb_manifest\.json.*|(.*/)?\.trainlog-\w+\.part"
)
_TEXT_OPENING, _TEXT_CLOSING = '<meta charset="utf-8"><pre style="white-space:pre-wrap">\n', "</pre>"
_TEXT_SUFFIX = ".text.html"


def is_bookkeeping(path: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(path))


def stored_path(path: str) -> str:
    """Where an artifact goes, clear of the files that the client writes itself."""
    taken = is_bookkeeping(path) or f"{path}/".lower().startswith((MEDIA_FOLDER, _MOVED_FOLDER))
    return _MOVED_FOLDER + path if taken else path


def original_path(stored: str) -> str:
    return stored.removeprefix(_MOVED_FOLDER)


def file_of(media: Media) -> tuple[str, bytes] | None:
    """The path and content of the file that an image or a text becomes."""
    if isinstance(media.content, Histogram):
        return None
    if isinstance(media.content, str):
        page = _TEXT_OPENING + html.escape(media.content, quote=False) + _TEXT_CLOSING
        folder, suffix, content = "html", _TEXT_SUFFIX, page.encode(errors="replace")
    else:
        assert isinstance(media.content, Image)
        with media.content.open() as stream:
            folder, suffix, content = "images", "." + safe_file_name(media.content.format), stream.read()
    name = re.sub(r"[^A-Za-z0-9_-]", "_", media.key)[:100]
    return f"{MEDIA_FOLDER}{folder}/{name}_{media.step}_{hashlib.sha256(content).hexdigest()[:20]}{suffix}", content


def encode(group: Sequence[Media], save: Callable[[str, bytes], object]) -> dict[str, Any]:
    """The history value for one histogram, one text, or images that were logged together."""
    values = [_encode_one(media, save) for media in group]
    if len(values) == 1:
        return values[0]
    shape: dict[str, Any] = {name: values[0][name] for name in ("format", "width", "height") if name in values[0]}
    names, captions = [value["path"] for value in values], [value.get("caption") for value in values]
    listed = {"_type": "images/separated", "count": len(values), "filenames": names, **shape}
    return {**listed, "captions": captions} if any(captions) else listed


def _encode_one(media: Media, save: Callable[[str, bytes], object]) -> dict[str, Any]:
    source = media.content
    if isinstance(source, Histogram):
        return {"_type": "histogram", "values": source.counts.tolist(), "bins": source.edges.tolist()}
    file = file_of(media)
    assert file
    save(*file)
    path, content = file
    value = {"_type": "html-file", "path": path, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    if isinstance(source, Image):
        from PIL import Image as Pillow

        value |= {"_type": "image-file", "format": source.format}
        value |= {"caption": source.caption} if source.caption else {}
        with suppress(OSError, ValueError, Pillow.DecompressionBombError), Pillow.open(io.BytesIO(content)) as picture:
            value["width"], value["height"] = picture.size
    return value


def paths_in(value: Any) -> list[str]:
    """The files that a history value refers to."""
    paths = (value.get("filenames") or [value.get("path")]) if isinstance(value, dict) else []
    return [path.replace("\\", "/") for path in paths if isinstance(path, str)] if isinstance(paths, list) else []


def decode(key: str, value: Any, step: int, files: Mapping[str, Artifact]) -> Iterator[tuple[str, Any]]:
    """For each thing in a history value: its file or "", and its content or None if it cannot be media."""
    kind = value["_type"] if isinstance(value, dict) else None
    if kind is None:
        yield "", value
    elif kind == "histogram":
        yield "", _histogram(value)
    elif kind in ("image-file", "images/separated"):
        paths = paths_in(value) or _numbered_images(key, value, step)
        captions = value.get("captions") if isinstance(value.get("captions"), list) else [value.get("caption")]
        for path, caption in zip(paths, [*captions, *[None] * len(paths)], strict=False):
            image = partial(Image, format=path.rpartition(".")[2], caption=str(caption or ""))
            yield path, image(files[path].open) if path in files else None
    else:
        for path in paths_in(value) or [""]:
            yield path, _text(files[path]) if path.endswith(_TEXT_SUFFIX) and path in files else None


def _numbered_images(key: str, value: Mapping[str, Any], step: int) -> list[str]:
    """Early clients name no files in a list of images; the names follow from the row's `_step`."""
    count = value.get("count")
    numbers = range(min(count, 1000) if isinstance(count, int) else 1)
    return [f"{MEDIA_FOLDER}images/{key}_{step}_{number}.{value.get('format')}" for number in numbers]


def _text(file: Artifact) -> str:
    with file.open() as stream:
        page = stream.read().decode(errors="replace")
    return html.unescape(page.removeprefix(_TEXT_OPENING).removesuffix(_TEXT_CLOSING))


def _histogram(value: Mapping[str, Any]) -> Histogram | None:
    try:
        counts = np.array(value["values"], np.float64)
        if packed := value.get("packedBins"):
            edges = float(packed["min"]) + float(packed["size"]) * np.arange(len(counts) + 1, dtype=np.float64)
        else:
            edges = np.array(value["bins"], np.float64)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return Histogram(edges, counts) if counts.ndim == edges.ndim == 1 and len(edges) == len(counts) + 1 else None
