"""The judgement of a whole log, stage by stage.

Over the whole log: `roles` says what each column is, `labels` parts the writers, `progress` finds the lines that count
the training, and `launches` cuts it. In each launch: `records` and `phases` choose and name the other lines, `axis` or
`bars` gives them steps, `table` makes the run, and `preamble` describes it. Last, `unread` lists what is left.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from trainlog_export.errors import NoMetricsError
from trainlog_export.metric_names import is_loss
from trainlog_export.model import STOPPED_TAG, Ints, Run
from trainlog_export.source import Reading

from ...assemble.behaviour import ENOUGH_ROWS
from ..dialect import ConsoleDialect
from ..dialects import GENERAL
from ..scan.events import Events
from ..scan.layout import EPOCH
from ..scan.templates import Templates
from . import bars, doubts, labels, preamble, progress, unread
from .axis import with_steps
from .group import Group, Numbers, Track, lines_of
from .launches import Stops, banners, launch_starts
from .passes import with_epochs_named
from .phases import in_phases
from .records import records
from .roles import numbers_of, with_counters_shared, with_roles
from .table import Launch, run_of

_END = 2**62


@dataclass(frozen=True)
class Scan:
    """All that the pass over the text has gathered."""

    templates: Templates
    events: Events
    reading: Reading
    elapsed: Track
    """The time of the lines, where something outside them tells."""
    is_complete: bool
    open_end: tuple[int, str] | None
    """The line and the slot of a number that ends the text."""

    @property
    def dialect(self) -> ConsoleDialect:
        return self.templates.grammar.dialect

    @property
    def is_log(self) -> bool:
        """Whether the user has said so."""
        return bool(self.reading.step_key or self.reading.epoch_key or self.reading.format)


@np.errstate(all="ignore")
def runs_of(scan: Scan) -> list[Run]:
    kinds = numbers_of([kind for kind in scan.templates.kinds.values() if kind.lines])
    groups = labels.apart(with_counters_shared([with_roles(numbers, scan.dialect, scan.reading) for numbers in kinds]))
    groups = with_epochs_named(progress.without_talk(progress.without_settings(_in_dialect(groups, scan.templates))))
    launches, restarts = _launches(groups, scan)
    calendar = scan.templates.clock.calendar()
    edges = [-1, *(line for launch in launches for line in (launch.lines[0], launch.lines[-1])), _END]
    runs, settings = [], set[int]()
    for launch, after, before in zip(launches, edges[::2], edges[3::2], strict=False):
        if run := run_of(launch, calendar, scan.reading, scan.open_end):
            settings |= _add_preamble(run, launch, after, scan)
            _add_ending(run, launch, before, scan)
            run.warnings += (
                doubts.about_run(run, launch.lines, restarts, scan.events.notes) if scan.reading.split is None else ()
            )
            runs.append(run)
    if runs:
        runs[0].warnings += doubts.about_cuts(runs)
        _use_lines(kinds, np.array(sorted(settings), np.int64))
        read = [group for launch in launches for group in (*launch.axis.records, *launch.heads)]
        unread.account(runs[0], kinds, read, sum(run.points for run in runs), offer=scan.dialect is GENERAL)
    return runs


def _launches(groups: list[Group], scan: Scan) -> tuple[list[Launch], Ints]:
    """With the lines at which a job seems to have started again."""
    dialect, draws = scan.dialect, _draws(scan.events)
    if dialect.steps_in_bar and any(group.layout.own for group in groups):
        groups = [group for group in bars.without_copies(groups, draws, dialect.closing) if len(group)]
    heads = progress.headings(groups)
    if not (leads := progress.leading(groups, heads, scan.is_log)):
        return [], lines_of(leads)
    if not scan.is_log and progress.are_closing_results(leads, heads):
        raise NoMetricsError(f"the results of a test, with no training. Give --from {GENERAL.name} to read them.")
    if _is_a_last_draw(leads, heads):
        raise NoMetricsError(
            "a console that has kept only its last progress bar. The curves are in the logger's files."
        )
    starts, restarts = _starts(groups, leads, heads, scan, draws)
    edges = [0, *([] if scan.reading.split is False else starts), _END]
    launches: list[Launch] = []
    kinds = {group.numbers for group in leads}
    for part, end in zip(_cut(groups, edges), edges[1:], strict=True):
        if launch := _launch(part, kinds, scan, draws.between(launches[-1].lines[-1] if launches else 0, end)):
            launches.append(launch)
    return launches, restarts


def _starts(
    groups: list[Group], leads: list[Group], heads: list[Group], scan: Scan, draws: bars.Draws
) -> tuple[list[int], Ints]:
    closing = [group for group in leads if bars.closes(group, scan.dialect.closing)]
    curves = [group for group in leads if group not in closing]
    crashes = np.array(sorted(scan.events.endings), np.int64)
    sizes = Track(draws.lines, draws.totals) if scan.dialect.steps_in_bar else Track.of([])
    validations = [group for group in groups if group.measures and group.validates]
    opening = np.setdiff1d(banners(scan.events.notes, curves, heads), lines_of([*heads, *validations]))
    stops = Stops(crashes, opening, lines_of(closing), sizes)
    return launch_starts(curves, heads, validations, stops), stops.banners


def _in_dialect(groups: list[Group], templates: Templates) -> list[Group]:
    """In a framework's log, its own lines count, and a test after them. So do other trainings before and after."""
    own = [group for group in groups if group.layout.own]
    if not own:
        return groups
    start, end = templates.dialect_from, lines_of(own)[-1]
    curves = [group for group in groups if group.measures and group.counters and not group.layout.own]
    if any(np.searchsorted(group.lines, start) >= ENOUGH_ROWS for group in curves):
        return groups
    later = [group for group in groups if group.lines[0] > end]
    if any(len(group) >= ENOUGH_ROWS and any(map(is_loss, group.measures)) and not group.validates for group in later):
        return own + later
    return own + [group for group in later if group.measures and group.validates and len(group) == 1]


def _draws(events: Events) -> bars.Draws:
    lines, counts, totals, hours, minutes, seconds = np.array(events.draws, np.float64).reshape(-1, 6).T
    return bars.Draws(lines.astype(np.int64), counts, totals, 3600 * hours + 60 * minutes + seconds)


def _cut(groups: list[Group], edges: list[int]) -> list[list[Group]]:
    parts: list[list[Group]] = [[] for _ in edges[1:]]
    bounds = np.array(edges)
    for group in groups:
        rows = np.searchsorted(group.lines, bounds)
        for launch in np.flatnonzero(np.diff(rows)):
            parts[launch].append(group.where(slice(rows[launch], rows[launch + 1])))
    return parts


def _launch(groups: list[Group], leading: set[Numbers], scan: Scan, draws: bars.Draws) -> Launch | None:
    """`leading` are the kinds that lead in the log as a whole: a short launch may show too little by itself."""
    dialect = scan.dialect
    if dialect.lines and not any(group.layout.own for group in groups):
        dialect = GENERAL
    heads = progress.headings(groups)
    if dialect.afterwards:
        groups = bars.final_draws(groups, heads, dialect, scan.is_complete)
    leads = progress.leading(groups, heads, scan.is_log)
    leads = leads or [group for group in groups if group.numbers in leading and group.values]
    if not leads or _is_a_last_draw(leads, heads):
        return None
    chosen = records(groups, leads, heads)
    chosen = in_phases(chosen, groups, lines_of([*leads, *heads])[0])
    found = bars.ByBar(with_steps(chosen, leads, heads, dialect, scan.reading))
    if dialect.steps_in_bar and not found.axis.source:
        found = bars.steps_from_bar(chosen, draws, np.array(scan.events.wipes), dialect.closing)
    axis = found.axis._replace(records=[group for group in found.axis.records if len(group) and group.values])
    if not axis.records:
        return None
    elapsed = scan.elapsed if len(scan.elapsed.lines) else found.elapsed
    return Launch(dialect, axis, heads, lines_of(axis.records), int(lines_of(leads)[0]), elapsed, found.warning)


def _is_a_last_draw(leads: list[Group], heads: list[Group]) -> bool:
    """A capture that has kept only the bar of a late epoch holds no curve."""
    drawn = [group for group in (*leads, *heads) if EPOCH in group.counters]
    if len(lines_of(drawn)) != 1 or not drawn[0].layout.bar or any(len(group) > 1 for group in leads):
        return False
    return bool(drawn[0].counter(EPOCH)[0] > 1 or all(group.validates for group in leads))


def _add_preamble(run: Run, launch: Launch, after_line: int, scan: Scan) -> set[int]:
    """Returns the lines that gave params."""
    notes = scan.events.notes
    above = notes[bisect_left(notes, (after_line + 1,)) : bisect_left(notes, (launch.first,))]
    points = set(launch.lines[launch.lines < launch.first].tolist())
    texts = [line for _, line in above]
    params, lines = preamble.settings_in([note for note in above if note[0] not in points], launch.dialect.settings)
    run.params = params | run.params
    within = [
        line for _, line in notes[bisect_left(notes, (launch.first,)) : bisect_left(notes, (launch.lines[-1] + 100,))]
    ]
    run.resumes = preamble.resumed_checkpoint(texts)
    if run.time != "recorded":
        stated = next(filter(None, map(scan.templates.clock.date_of, preamble.dated_lines(texts)[:5])), None)
        if start := stated or preamble.date_in_path([*texts, *within[:1000]], scan.reading.timezone):
            run.start, run.anchor = start, "a time in the log"
    return lines


def _use_lines(kinds: list[Numbers], lines: Ints) -> None:
    for numbers in kinds if len(lines) else ():
        if numbers.lines[0] <= lines[-1] and len(rows := np.flatnonzero(np.isin(numbers.lines, lines))):
            for used in numbers.used:
                used[rows] = True


def _add_ending(run: Run, launch: Launch, next_launch: int, scan: Scan) -> None:
    endings = scan.events.endings
    statuses = [endings[line] for line in endings if launch.lines[-1] < line < next_launch]
    if statuses:
        run.status = "killed" if "killed" in statuses else "failed"
    if launch.axis.short_of and (scan.is_complete or statuses):
        run.tags[STOPPED_TAG] = launch.axis.short_of
