"""The names of the artifacts that hold media, after those of `mlflow.log_image(key=..., step=...)`.

    images/KEY+step+3+timestamp+MILLISECONDS+ID.png      with a small copy, ...+ID+compressed.webp
    text/KEY+step+3+timestamp+MILLISECONDS+ID.txt
    histograms/KEY+step+3+timestamp+MILLISECONDS+ID.json {"edges": [...], "counts": [...]}
    audio/KEY+step+3+timestamp+MILLISECONDS+ID.wav       and so for the other kinds of file

What such a name cannot tell (the exact key, a caption) is in ...+ID+about.json. The files that a table refers to are
in the folder ...+ID+parts.
"""

import re
import zlib
from collections import Counter
from functools import lru_cache
from pathlib import PurePosixPath

from trainlog_export.model import FileKind, Media

EXTENSIONS = {"images": ".png", "text": ".txt", "histograms": ".json"}
FILE_FOLDERS: dict[FileKind, str] = {
    "table": "tables",
    "chart": "charts",
    "audio": "audio",
    "video": "video",
    "html": "html",
    "mask": "masks",
    "boxes": "boxes",
    "file": "objects",
}
FOLDERS = (*EXTENSIONS, *FILE_FOLDERS.values())
ABOUT, THUMBNAIL, PARTS = "+about.json", "+compressed.webp", "+parts/"
# Older versions of MLflow join the fields with % and write / as #.
NAME = re.compile(
    rf"(?P<stem>(?P<folder>{'|'.join(FOLDERS)})/(?P<key>[^/]*)(?P<joint>[+%])step(?P=joint)"
    r"(?P<step>-?\d{1,19})(?P=joint)timestamp(?P=joint)(?P<timestamp>-?\d{1,19})(?P=joint)"
    r"(?:[0-9a-f]{8}-(?P<number>\d{1,9})|[\w-]+))"
    r"(?:(?P<ending>\.\w+|)|[+%](?:about|compressed)\.\w+|\+parts/\d+(?:\.\w+)?)"
)
"""Any file of a media item. Only the item's main file has the group `ending`."""


def stems(media: list[Media]) -> dict[Media, str]:
    """The name of each item without its folder and ending. It is the same on every try."""
    seen: Counter[tuple[str, int]] = Counter()
    names = {}
    for item in media:
        seen[item.key, item.step] += 1
        id = f"{zlib.crc32(ascii(item.key).encode()):08x}-{seen[item.key, item.step]:04}"
        names[item] = f"{shown_key(item.key)}+step+{item.step}+timestamp+{round(item.time * 1000)}+{id}"
    return names


@lru_cache(maxsize=1024)
def shown_key(key: str) -> str:
    return re.sub(r"[^\w./ -]|^\.|(?<=\.)\.", "_", key, flags=re.ASCII).replace("/", "~")[:120] or "_"


def ending_of(path: str) -> str:
    ending = PurePosixPath(path).suffix
    return ending if re.fullmatch(r"\.\w{1,20}", ending, re.ASCII) else ""


def part_name(stem: str, number: int, path: str) -> str:
    """By its number, since the part's own path comes from inside a table and could be anything."""
    return f"{stem}{PARTS}{number}{ending_of(path)}"
