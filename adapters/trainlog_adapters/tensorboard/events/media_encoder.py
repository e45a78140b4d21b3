"""Encodes images, histograms and text in the form of TensorBoard's own plugins.

What that form has no place for (the key where the tag differs, each item's time, captions) goes into the value's
otherwise unused `node_name`, as `trainlog:` and a JSON list. An empty list marks a value that is only there to be seen.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from trainlog_export.model import Histogram, Image, Media, Run

from .encoding import double_tensor, event, plugin_value, string_tensor, summary, utf8
from .hparams import as_hparams, fits_hparams_tab
from .schema import HParams

NOTE_PREFIX = "trainlog:"
ABOUT_TAG = "trainlog/about"

Track: TypeAlias = tuple[str, str]
"""A key and a plugin."""


def tracks(media: Iterable[Media]) -> dict[Track, list[Media]]:
    """The media by key and plugin, in step order."""
    found: dict[Track, list[Media]] = {}
    for item in sorted(media, key=lambda item: item.step):
        plugin = {Image: "images", Histogram: "histograms"}.get(type(item.content), "text")
        found.setdefault((item.key, plugin), []).append(item)
        if isinstance(item.content, Image) and item.content.caption:
            found.setdefault((item.key, "captions"), []).append(item)
    return found


def track_tags(media_tracks: Collection[Track], metric_names: Iterable[str]) -> dict[Track, str]:
    """A tag holds one kind of data, so a key that is taken gets the kind after it."""
    taken = {*metric_names, ABOUT_TAG, HParams.TAG}
    tags = {}
    for key, plugin in sorted(media_tracks, key=lambda track: (track[1] == "captions", track)):
        name = utf8(key).decode() or plugin
        while name in taken:
            name += f"/{plugin}"
        tags[key, plugin] = name
        taken.add(name)
    return tags


def encode_media(media: Iterable[Media], tags: Mapping[Track, str]) -> Iterator[bytes]:
    for (key, plugin), items in tracks(media).items():
        for step, at_step in groupby(items, lambda item: item.step):
            # TensorBoard shows one event a step. An event can hold several pictures or texts, but one histogram.
            for together in ([item] for item in at_step) if plugin == "histograms" else [list(at_step)]:
                yield event(together[0].time, step, summary([_value(tags[key, plugin], plugin, together)]))


def encode_about(run: Run, time: float, step: int) -> bytes:
    """Notes and tags for the Text tab, and the params that the HParams tab cannot have."""
    facts = [("owner", run.owner), ("group", run.group)]
    lines = [f"{name}: {value}" for name, value in facts if value]
    lines += [f"{name}: {value}" if value else name for name, value in sorted(run.tags.items())]
    if not fits_hparams_tab(run):
        lines += [f"{name} = {value}" for name, value in as_hparams(run.params).items()]
    # An indented block is not taken for Markdown.
    block = "".join(f"    {line}\n" for line in "\n".join(lines).splitlines())
    text = f"{block}\n{run.notes}".rstrip()
    return event(time, step, summary([_shown_text(ABOUT_TAG, [text])])) if text else b""


def _value(name: str, plugin: str, items: Sequence[Media]) -> bytes:
    notes: list[dict[str, Any]] = [{"key": item.key, "time": float(item.time)} for item in items]
    if plugin == "captions":
        return _shown_text(name, [item.content.caption for item in items if isinstance(item.content, Image)])
    # A picture's width and height come first. TensorBoard does not use them.
    strings = [b"0", b"0"] if plugin == "images" else []
    for item, note in zip(items, notes, strict=True):
        content = item.content
        if isinstance(content, Histogram):
            bins = np.column_stack((content.edges[:-1], content.edges[1:], content.counts))
            return plugin_value(name, plugin, double_tensor(bins), node_name=_note(notes))
        if isinstance(content, Image):
            note.update(format=content.format, caption=content.caption)
            with content.open() as stream:
                strings.append(stream.read())
        elif isinstance(content, str):
            strings.append(utf8(content))
    return plugin_value(name, plugin, string_tensor(strings), node_name=_note(notes))


def _shown_text(name: str, texts: Sequence[str]) -> bytes:
    return plugin_value(name, "text", string_tensor([utf8(text) for text in texts]), node_name=_note([]))


def _note(items: Sequence[Mapping[str, Any]]) -> str:
    return NOTE_PREFIX + json.dumps(items)
