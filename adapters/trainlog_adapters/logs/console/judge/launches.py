"""Cuts a log into its trainings, before any step is numbered. A resume stays with the training that it goes on."""

from __future__ import annotations

import numpy as np

from trainlog_export.model import Floats, Ints

from ...behaviour import ENOUGH_ROWS
from ...columns import Flags
from ..scan.layout import BATCH, COUNT, EPOCH
from .group import Group, Track
from .passes import counter_tracks, is_next_pass


def launch_starts(leads: list[Group], heads: list[Group], others: list[Group], stops: Ints, sizes: Track) -> list[int]:
    """The first line of each training but the first.

    `stops` are the lines at which a job ended, and `sizes` the totals of the progress bar.
    """
    tracks, above = counter_tracks([*leads, *heads, *others]), counter_tracks(heads)
    training = counter_tracks([*leads, *heads])
    returns = _new_kinds(leads)
    for group in leads:
        stopped = np.diff(np.searchsorted(stops, group.lines)) > 0
        counters = {name: track.at(group.lines) for name, track in above.items() if name != BATCH}
        counters |= {name: group.counter(name) for name in group.counters}
        for name, values in counters.items():
            found = _returns(name, group, values, stopped, tracks)
            returns += [(group.lines[at - 1], group.lines[at], name, values[at - 1]) for at in found]
        # After a stop, only a counter that goes on shows a resume.
        size = sizes.at(group.lines)
        afresh = stopped & ((np.abs(np.diff(size)) > 0) | (not counters))
        returns += [(group.lines[at], group.lines[at + 1], "", 0) for at in np.flatnonzero(afresh)]
    starts = [0]
    for last, first, name, reached in sorted(returns, key=lambda found: found[1]):
        if last >= starts[-1]:
            starts.append(_opening_line(last, first, training.get(name), reached, stops))
    return starts[1:]


def _returns(name: str, group: Group, values: Floats, stopped: Flags, tracks: dict[str, Track]) -> Ints:
    """The rows at which a counter is back at its beginning, and not for another pass."""
    moves = np.diff(values)
    falls = np.flatnonzero((moves < 0) | ((moves == 0) & stopped)) + 1
    if not len(falls):
        return falls
    known = values[~np.isnan(values)]
    interval = np.append(moves, 0)[falls]
    at_beginning = (values[falls] <= known[0]) | (values[falls] <= interval * 1.05)
    counts_passes = name == BATCH or (name == COUNT and not group.number(group.counters.get(name, 0)).opens)
    if counts_passes or (name != EPOCH and EPOCH in tracks):
        # Within an epoch, only the first can be where a training starts again.
        epochs = tracks[EPOCH].at(group.lines) if EPOCH in tracks else np.zeros(len(group))
        same_total = ~(np.abs(np.diff(group.total(name)))[falls - 1] > 0)
        restated = (EPOCH in group.counters or not counts_passes) and not group.layout.bar
        at_beginning &= ~(epochs[falls] > max(np.nanmin(epochs, initial=np.inf), 1))
        at_beginning &= stopped[falls - 1] | (restated & (same_total | (not counts_passes)))
    return np.asarray(falls[at_beginning & ~is_next_pass(name, group.lines, falls, tracks)])


def _new_kinds(leads: list[Group]) -> list[tuple[int, int, str, float]]:
    """Where all kinds of record have ended, and another counts from further back: another script."""
    found = []
    ended, reached = -1, dict[str, float]()
    for group in sorted(leads, key=lambda group: group.lines[0]):
        name = EPOCH if EPOCH in group.counters else next((name for name in group.counters if name != BATCH), "")
        if group.lines[0] > ended and len(group) >= ENOUGH_ROWS - 1 and group.counter(name)[0] < reached.get(name, 0):
            found.append((ended, int(group.lines[0]), name, reached[name]))
        if group.lines[-1] > ended:
            ended = int(group.lines[-1])
            reached |= {name: group.counter(name)[-1] for name in group.counters}
    return found


def _opening_line(last: int, first: int, track: Track | None, reached: float, stops: Ints) -> int:
    """Between the last record of one training and a record of the next: after the stop, or where the counter fell."""
    stop = stops[np.searchsorted(stops, first) - 1] if len(stops) else -1
    if last < stop < first:
        return int(stop) + 1
    if track is None:
        return first
    between = slice(*np.searchsorted(track.lines, [last + 1, first]))
    return int(track.lines[between][track.values[between] < reached].min(initial=first))
