"""Images, texts and histograms as artifacts, named as `mlflow.log_image(key=..., step=...)` names an image.

    images/KEY+step+3+timestamp+MILLISECONDS+ID.png      with a small copy, ...+ID+compressed.webp
    text/KEY+step+3+timestamp+MILLISECONDS+ID.txt
    histograms/KEY+step+3+timestamp+MILLISECONDS+ID.json {"edges": [...], "counts": [...]}

What such a name cannot tell (the exact key, a caption, another format than PNG) is in ...+ID+about.json.
"""

from __future__ import annotations

import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from trainlog_export.model import Artifact, Histogram, Image, Media

from .stores.artifacts import Artifacts
from .threads import in_threads

EXTENSIONS = {"images": ".png", "text": ".txt", "histograms": ".json"}
ABOUT, THUMBNAIL = "+about.json", "+compressed.webp"
THUMBNAIL_SIZE = (256, 256)
# Older versions of MLflow join the fields with % and write / as #.
_NAME = re.compile(
    r"(?P<stem>(?P<folder>\w+)/(?P<key>[^/]*)(?P<joint>[+%])step(?P=joint)(?P<step>-?\d{1,19})(?P=joint)"
    r"timestamp(?P=joint)(?P<timestamp>-?\d{1,19})(?P=joint)(?:[0-9a-f]{8}-(?P<number>\d{1,9})|[\w-]+))"
    r"(?P<ending>(?:[+%](?:about|compressed))?\.\w+)"
)


def stems(media: list[Media]) -> dict[Media, str]:
    """The name of each item without its folder and ending. It is the same on every try."""
    seen: Counter[tuple[str, int]] = Counter()
    names = {}
    for item in media:
        seen[item.key, item.step] += 1
        id = f"{zlib.crc32(ascii(item.key).encode()):08x}-{seen[item.key, item.step]:04}"
        names[item] = f"{_shown(item.key)}+step+{item.step}+timestamp+{round(item.time * 1000)}+{id}"
    return names


def _shown(key: str) -> str:
    return re.sub(r"[^\w./ -]|^\.|(?<=\.)\.", "_", key, flags=re.ASCII).replace("/", "~")[:120] or "_"


def as_files(item: Media, stem: str) -> Iterator[Artifact]:
    """The file that counts comes last."""
    about: dict[str, Any] = {"key": item.key} if _shown(item.key).replace("~", "/") != item.key else {}
    if isinstance(item.content, Image):
        folder = "images"
        with item.content.open() as stream:
            content = stream.read()
        if item.content.caption or item.content.format != "png":
            about |= {"format": item.content.format, "caption": item.content.caption}
        yield _file(f"{folder}/{stem}{THUMBNAIL}", _thumbnail(content))
    elif isinstance(item.content, Histogram):
        folder = "histograms"
        content = json.dumps({"edges": item.content.edges.tolist(), "counts": item.content.counts.tolist()}).encode()
    else:
        assert isinstance(item.content, str)  # `Limits.kinds` names no kind of file
        folder, content = "text", item.content.encode(errors="replace")
    if about:
        yield _file(f"{folder}/{stem}{ABOUT}", json.dumps(about).encode())
    yield _file(f"{folder}/{stem}{EXTENSIONS[folder]}", content)


def _file(path: str, content: bytes) -> Artifact:
    return Artifact(path, len(content), partial(io.BytesIO, content))


def _thumbnail(content: bytes) -> bytes:
    import PIL.Image

    small = io.BytesIO()
    try:
        with PIL.Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "BMP", "WEBP")) as picture:
            picture.thumbnail(THUMBNAIL_SIZE)
            picture.save(small, "WEBP", method=0)
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return content
    return small.getvalue()


def read_files(store: Artifacts, sizes: Mapping[str, int]) -> tuple[list[Media], list[Artifact]]:
    """Sort a run's files into media and plain artifacts."""
    named = [name for name in map(_NAME.fullmatch, sizes) if name and name["folder"] in EXTENSIONS]
    names = [name for name in named if name["ending"] == EXTENSIONS[name["folder"]]]
    names.sort(key=lambda name: (int(name["step"]), int(name["number"] or 0), int(name["timestamp"])))
    items = in_threads(partial(_read_item, store, sizes), names, store.in_flight)
    media = {name[0]: item for name, item in zip(names, items, strict=True) if item}
    taken = media.keys() | {name[0] for name in named if name["ending"][1:] in (ABOUT[1:], THUMBNAIL[1:])}
    artifacts = [Artifact(path, size, partial(store.open, path)) for path, size in sizes.items() if path not in taken]
    return list(media.values()), artifacts


def _read_item(store: Artifacts, sizes: Mapping[str, int], name: re.Match[str]) -> Media | None:
    """None for a file that only has the name of one."""

    def load(path: str) -> bytes:
        with store.open(path) as stream:
            return stream.read()

    content: Image | Histogram | str
    try:
        about = dict(json.loads(load(name["stem"] + ABOUT))) if name["stem"] + ABOUT in sizes else {}
        if name["folder"] == "images":
            content = Image(partial(store.open, name[0]), about.get("format", "png"), about.get("caption", ""))
        elif name["folder"] == "text":
            content = load(name[0]).decode()
        else:
            bins = json.loads(load(name[0]))
            content = Histogram(np.array(bins["edges"], np.float64), np.array(bins["counts"], np.float64))
    except (ValueError, KeyError, TypeError):
        return None
    key = about.get("key", re.sub("[~#]", "/", name["key"]))
    return Media(key, int(name["step"]), int(name["timestamp"]) / 1000, content)
