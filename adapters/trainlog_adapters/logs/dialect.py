"""How one framework writes its log: a description on top of one of the general readers."""

import logging
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

from trainlog_export.model import LiveStyle, Run

from .patterns import regex
from .words import is_gauge, is_measure

ENTRY_POINT_GROUP = "trainlog_export.dialects"

# Where a reader finds one of these outside any named field, it passes the value under such a key.
STEP = "\0step"
EPOCH = "\0epoch"
BATCH = "\0batch"
"""A counter that starts again with each epoch."""
BATCHES = "\0batches"
"""How many batches an epoch has."""
CLOCK = "\0clock"
"""Unix seconds."""
ELAPSED = "\0elapsed"
"""Seconds since the start."""
PHASE = "\0phase"
KEY = "\0key"
"""In a log with one value a record, the label that names the value."""
VALUE = "\0value"
RUN = "\0run "
"""In front of the name of a field whose labels may tell several runs apart."""
LABEL = "\0label "
"""In front of the name of another text field with few values, which may tell several curves apart."""


COUNTING = regex(
    r"(?i)(?<![a-z])(?:n|num|total|cur)?(?:epoch|(?:time)?step|iter(?:ation)?|itr|update|batch|episode|round|frame)"
    r"(?:e?s)?(?![a-z]|.?size)"
)
"""Finds the word in a name such as `n_iter` or `Epoch Number`."""


def may_count(name: str, place: int) -> bool:
    """Whether a field that no role lists is the step, should it rise like one. `place` counts from 0."""
    return not is_measure(name) and (bool(COUNTING.search(name)) or (place == 0 and not is_gauge(name)))


def names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Each role lists the fields that may play it, best first; letter case and punctuation do not matter.

    A `step` or `elapsed` that a dialect gives is trusted. Under the general names, a field must also count up.
    """

    name: str
    """The value of `Run.format` and of `--from`."""
    kind: Literal["table", "json", "console"]
    marks: tuple[str, ...] = ()
    """Regular expressions. Each must match a whole field name or, in console text, be found near the start."""

    step: tuple[str, ...] = names(
        "global_step train/global_step trainer/global_step global_steps step train/step train_step training_step "
        "current_step step_num training_iteration num_updates iteration iter itr iter_num update steps iterations "
        "iters num_steps total_steps timestep timesteps total_timesteps num_timesteps env_steps episode round "
        "env_step misc/total_timesteps total_frames generation _step it"
    )
    epoch: tuple[str, ...] = names("epoch epochs train/epoch current_epoch epoch_num epoch_idx epoch_no ep 轮次")
    batch: tuple[str, ...] = names("batch batch_idx batch_index batch_id batch_num minibatch")
    clock: tuple[str, ...] = names(
        "timestamp _timestamp wall_time unix_time datetime time ts created_at logged_at asctime timestamp_utc date"
    )
    """Used only if the field holds dates or Unix times."""
    elapsed: tuple[str, ...] = names(
        "elapsed_time elapsed elapsed_s elapsed_sec elapsed_secs elapsed_seconds time_elapsed _runtime "
        "total_time time_total_s wall_time relative_time"
    )
    phase: tuple[str, ...] = names("phase mode split stage subset set dataset type event kind")
    """A text field. Where it says validation or test, it goes in front of the metrics' names: `val/loss`."""
    run: tuple[str, ...] = names(
        "run_name run experiment model model_name method algorithm algo variant optimizer "
        "run_id run_uuid trial fold seed"
    )
    """Fields that tell several runs in one file apart."""
    ignore: str = r"eta([_ ].*)?|remaining([_ ]time)?|time[_ ](left|remaining)|(max|total|num)[_ ](steps|iters|epochs)"
    """A regular expression for the whole names of fields that are not metrics."""

    prepare: Callable[[dict[str, Any]], dict[str, Any] | None] | None = None
    """For JSON: rewrites a record before it is read, or gives None to leave it out."""
    live: Callable[[Collection[str]], dict[str, LiveStyle]] | None = None
    """From a run's metric names to `Run.live`."""
    complete: Callable[[Run], None] | None = None
    """Adds to a run what its metrics imply, such as its duration."""
    step_key: str = "global_step"
    """As `Run.step_key`."""

    def fits(self, fields: Collection[str]) -> bool:
        return all(any(re.fullmatch(mark, field, re.IGNORECASE) for field in fields) for mark in self.marks)


@lru_cache(maxsize=2**16)
def plain(name: str) -> str:
    """A field's name without letter case and inner punctuation."""
    return name[:1].lower() + re.sub(r"[\W_]+", "", name[1:].lower())


def playing(role: Iterable[str], fields: Collection[str]) -> list[str]:
    """The fields that a role lists, in the role's order."""
    rank = _ranks(tuple(role))
    return sorted((field for field in fields if plain(field) in rank), key=lambda field: rank[plain(field)])


@lru_cache(256)
def _ranks(role: tuple[str, ...]) -> dict[str, int]:
    return {plain(name): place for place, name in reversed(list(enumerate(role)))}


@cache
def plugin_dialects() -> tuple[Dialect, ...]:
    """The dialects of other packages. A broken one is left out, with a warning."""
    from importlib.metadata import entry_points

    found = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            dialect = entry.load()
            if not isinstance(dialect, Dialect):
                raise TypeError(f"{entry.value} is not a Dialect")
            for pattern in (*dialect.marks, dialect.ignore):
                re.compile(pattern)
            found.append(dialect)
        except Exception as error:
            logging.getLogger(__name__).warning("The log dialect %r is left out: %s", entry.name, error)
    return tuple(found)
