"""Describes where one training was read, in the terms that the rule for "the same run" uses."""

import os
from enum import IntFlag, auto

from ..discover.entry import Entry
from ..discover.paths import family_of, is_capture, with_tilde
from ..identity.fingerprint import Origin
from ..metric_names import is_schedule, is_training
from ..model import Run
from ..secrets import text_without_secrets
from ..values import short_hash


class Drawback(IntFlag):
    """What speaks against naming and describing a run after an origin, the least first. Their sum is its rank."""

    NO_FILE = auto()
    NOT_NAMED_AFTER_FOLDER = auto()
    NO_ID = auto()
    UNKNOWN_FRAMEWORK = auto()
    CAPTURE = auto()
    COPY = auto()
    SUPPLEMENT = auto()


def origin_of(entry: Entry, run: Run, number: int, is_labelled: bool) -> Origin:
    """`is_labelled` is for a run that the file itself names, as a table of many runs does."""
    ending = os.path.splitext(entry.item.files[0].name)[1].lower().strip(".0123456789") if entry.is_file else ""
    was_captured = entry.is_file and (ending in ("out", "err") or is_capture(entry.parts[-1]))
    drawbacks = (
        (Drawback.NO_FILE, not entry.is_file),
        (Drawback.NOT_NAMED_AFTER_FOLDER, entry.place != entry.folder),
        (Drawback.NO_ID, not run.id),
        (Drawback.UNKNOWN_FRAMEWORK, not run.live),
        (Drawback.CAPTURE, was_captured),
        (Drawback.SUPPLEMENT, run.supplement),
    )
    writing = f"{run.format} {'capture' if was_captured else ending or 'log'}"
    rank = sum(each for each, has in drawbacks if has)
    first = min((int(series.step[0]) for series in run.metrics.values()), default=0)
    if not entry.parts:
        return Origin(run.name, writing, number=number, rank=rank, first=first)
    place = (*entry.place, run.name) if is_labelled else entry.place
    where, folder, family = (short_hash("/".join(parts))[:12] for parts in (place, entry.folder, family_of(place)))
    return Origin(run.name, writing, address_of(entry), where, folder, family, number, rank, first)


def is_supplement(entry: Entry, run: Run) -> bool:
    """Whether it only adds to a training, as `valid.log` does."""
    is_validation = not any(is_training(key) and not is_schedule(key) for key in run.metrics)
    return run.supplement or (is_validation and entry.place == entry.folder and run.step_from != "record number")


def address_of(entry: Entry) -> str:
    """Checkpoints come and go, so it is that of the place and not of the file."""
    if entry.in_memory:
        return ""
    address = str(entry.path) if entry.link_target else entry.item.address
    for _ in entry.parts[len(entry.place) :]:
        address = os.path.dirname(address) or address
    return with_tilde(text_without_secrets(address))
