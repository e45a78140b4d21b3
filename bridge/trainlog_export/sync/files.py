"""Compares the media and artifacts of a source with the stored ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..checksums import same_content
from ..model import Artifact, Histogram, Image, Media


def pair_media(want: Sequence[Media], have: Sequence[Media]) -> Iterator[tuple[Media | None, Media | None]]:
    """Each wanted item with the stored one of its key, step and kind, if any; then the other stored ones."""
    stored: dict[tuple[object, ...], list[Media]] = defaultdict(list)
    for each in reversed(have):
        stored[each.key, each.step, type(each.content)].append(each)
    for each in want:
        same = stored[each.key, each.step, type(each.content)]
        yield each, same.pop() if same else None
    yield from ((None, each) for rest in stored.values() for each in rest)


def lacking_files(want: Sequence[Artifact], have: Sequence[Artifact]) -> list[Artifact]:
    """Those that are not stored, or are stored with other content."""
    stored = {each.path: each for each in have}
    return [each for each in want if each.path not in stored or stored[each.path].size != each.size]


def has_same_content(want: Media, have: Media) -> bool:
    ours, theirs = want.content, have.content
    if isinstance(ours, Image) and isinstance(theirs, Image):
        with ours.open() as source, theirs.open() as stored:
            return ours.format != theirs.format or source.read() == stored.read()
    if isinstance(ours, Histogram) and isinstance(theirs, Histogram):
        return all(
            a.shape == b.shape and np.allclose(a, b, rtol=1e-6, equal_nan=True)
            for a, b in ((ours.edges, theirs.edges), (ours.counts, theirs.counts))
        )
    return same_content(ours, theirs) if isinstance(ours, Artifact) and isinstance(theirs, Artifact) else ours == theirs
