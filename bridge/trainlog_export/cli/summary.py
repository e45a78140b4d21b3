"""The lines that the command prints about a call."""

from __future__ import annotations

import os
import re
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from ..assemble.draft import MODIFICATION_TIME
from ..options import Options
from ..results import Report, Result
from ..secrets import text_without_secrets

_MOST_ROWS = 12
_MOST_RENAMES = 4
_MOST_FAILURES = 20
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """A name from a log must not steer the terminal, nor an address show its password."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text_without_secrets(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def update_line(result: Result) -> str:
    outcome = result.error or f"{result.action}, {counted(result.new_points, 'new point')}"
    return f"{time.strftime('%H:%M:%S')} {result.name or result.source}: {outcome}"


def warnings(report: Report) -> Iterator[str]:
    found = [f"warning: {result.source}: {warning}" for result in report.results for warning in result.warnings]
    yield from _first(found, _MOST_ROWS, "warnings, which --json lists")


def failures(report: Report) -> Iterator[str]:
    failed = [result for result in report.results if not result.ok]
    for result in failed[:_MOST_FAILURES]:
        yield f"error: {result.source}: {result.error or f'{result.name} differs at the destination:'}"
        yield from (f"  {difference}" for difference in result.differences[: None if len(failed) < 4 else 1])
    if len(failed) > _MOST_FAILURES:
        yield f"... and {len(failed) - _MOST_FAILURES:,} more errors, which --json lists"


def closing_lines(report: Report, options: Options) -> Iterator[str]:
    runs = [result for result in report.results if result.format]
    done = [result for result in runs if result.error is None]
    if runs and (options.dry_run or len(runs) <= _MOST_ROWS):
        yield from _table(runs, options)
        yield ""
    yield from _joins_and_splits(done, options)
    if options.dry_run:
        passed = [f"Passed over {each.source}: {each.reason}" for each in report.passed_over]
        yield from _first(passed, 5 * _MOST_ROWS, "files passed over")
    if runs or any(each.kind != "other" for each in report.assets):
        yield _headline(report, options)
        yield from _assets(report.assets)
        yield from _changes(report, done, options)
        yield from _guesses(done, options)
        yield from _verification(runs)
        yield from _asset_verification(report.assets)
        yield from () if options.dry_run else report.how_to_view


def _joins_and_splits(done: Sequence[Result], options: Options) -> Iterator[str]:
    """Of the runs that this call wrote. A nightly call need not repeat those of all earlier nights."""
    runs = [run for run in done if run.action != "unchanged" or len(done) <= _MOST_ROWS]
    most, again = (5 * _MOST_ROWS, "") if options.dry_run else (_MOST_ROWS, " --replace")
    if joined := [_joined_line(run) for run in runs if run.joined]:
        yield from _first(joined, most, "joined runs, which --json lists")
        yield f"To keep the files of a run apart, export them with --no-join{again}."
    split = dict.fromkeys(run.source for run in runs if run.split)
    lines = [f"{_short(source)} holds several trainings; --no-split{again} makes one run of them." for source in split]
    yield from _first(lines, most, "such files")
    lines = [
        f"{run.name} resembles {_short(other)} but is kept apart. If they are one run, export "
        f"{shlex.join([run.source, os.path.expanduser(other)])} --join{again}"
        for run in runs
        for other in run.resembles[:1]
    ]
    yield from _first(lines, most if options.dry_run else 3, "runs that resemble others, which --json lists")


def _joined_line(run: Result) -> str:
    files = _first([_short(source) for source in (run.source, *run.joined)], _MOST_RENAMES, "more")
    return f"{run.name} is joined from {', '.join(files)} ({'; '.join(run.why_joined)})"


def _changes(report: Report, done: Sequence[Result], options: Options) -> Iterator[str]:
    renamed = list({f"{old} -> {new}": None for result in done for old, new in result.renamed.items()})
    if renamed:
        yield "Renamed: " + ", ".join(_first(renamed, None if options.dry_run else _MOST_RENAMES, "more"))
    if skipped := sum((Counter(result.skipped) for result in (*done, *report.assets)), report.skipped):
        yield f"Left out: {_by_kind(skipped)}"
    named = [*_assets_left_behind(report.assets), *(f"{run.name}: {line}" for run in done for line in run.left_behind)]
    lines = [f"Left behind: {line}" for line in named]
    yield from _first(lines, 5 * _MOST_ROWS if options.dry_run else 5, "more, which --json lists")
    if losses := sum((Counter(result.losses) for result in done if result.new_points), Counter[str]()):
        yield f"Limits of the destination: {_by_kind(losses)}"
    changed = {name for result in done for pair in result.renamed.items() for name in pair}
    if done and (unused := [old for old, new in options.rename.items() if changed.isdisjoint([old, new])]):
        yield f"--rename had no effect for {', '.join(unused)}: no run has such a metric."
    if (passed_over := len(report.passed_over)) and not options.dry_run:
        yield f"Passed over {counted(passed_over, 'file')} without runs; --dry-run says why."
    if any(result.action == "deleted" for result in done):
        yield "Runs that were deleted at the destination stay deleted; --replace brings them back."


def _assets(assets: Sequence[Result]) -> Iterator[str]:
    by_action: dict[str, Counter[str]] = defaultdict(Counter)
    for each in assets:
        if each.kind != "other":
            by_action[each.action][each.kind] += 1
    for action, kinds in by_action.items():
        yield f"Beside the runs, {action}: {_by_kind(kinds)}"


def _assets_left_behind(assets: Sequence[Result]) -> Iterator[str]:
    """Whole things first, then each missing part once."""
    for each in assets:
        if each.action == "left behind":
            yield each.name if each.kind == "other" else f"{each.kind} {each.name} ({each.reason or 'all of it'})"
    parts: dict[str, list[Result]] = defaultdict(list)
    for each in assets:
        for part in each.left_behind:
            parts[part].append(each)
    for part, (first, *more) in parts.items():
        yield f"{first.kind} {first.name}{f' and {len(more):,} more' * bool(more)}: {part}"


def _asset_verification(assets: Sequence[Result]) -> Iterator[str]:
    if verified := Counter(each.verified for each in assets if each.verified is not None):
        aside = " What is left behind was not compared." * any(each.not_compared for each in assets)
        yield f"Verified beside the runs: {verified[True]:,} equal to the source, {verified[False]:,} different.{aside}"


def _guesses(done: Sequence[Result], options: Options) -> Iterator[str]:
    for step, count in Counter(result.step for result in done if result.step in ("epoch", "record number")).items():
        yield f"{counted(count, 'run')} had no step, so the {step} serves as one; --step-key names another field."
    dated_now = (result for result in done if result.action in ("created", "replaced", "planned"))
    if undated := [result.name for result in dated_now if result.anchor == MODIFICATION_TIME]:
        which = f" ({', '.join(_first(undated, 3, 'more'))})" if len(undated) < len(done) else ""
        flags = f"{'--runs NAME with ' * (len(done) > 1)}--start-time or --end-time"
        yield (
            f"{counted(len(undated), 'run')} dated by file modification time alone, which a copy resets{which}. "
            f"To correct one, add {flags}{'' if options.dry_run else ', and --replace'}."
        )


def _verification(runs: Sequence[Result]) -> Iterator[str]:
    if verified := Counter(result.verified for result in runs if result.verified is not None):
        yield f"Verified: {counted(verified[True], 'run')} equal to the source, {verified[False]:,} different."
        aside = Counter(what for result in runs for what in result.not_compared)
        yield from (f"Not compared in {counted(count, 'run')}: {what}." for what, count in aside.items())


def _short(address: str) -> str:
    return "/".join(address.split("/")[-2:])


def _headline(report: Report, options: Options) -> str:
    runs = [result for result in report.results if result.kind == "run"]
    actions = ", ".join(f"{count:,} {action}" for action, count in Counter(r.action for r in runs).items()) or "none"
    points = counted(sum(result.new_points for result in report.results if result.action != "failed"), "point")
    projects = list(dict.fromkeys(result.project for result in report.results if result.project))
    where = f" to {report.destination}" if report.destination else ""
    where += f" ({', '.join(_first(projects, 3, 'more'))})" if projects else ""
    if options.dry_run:
        size = sum(result.artifact_bytes for result in (*runs, *report.assets))
        files = f" and {size / 1e6:,.1f} MB of artifacts" if size else ""
        return f"Runs: {actions}. Would write {points}{files}{where}. Nothing was written."
    return f"Runs: {actions}. Wrote {points}{where}."


def _table(runs: Sequence[Result], options: Options) -> Iterator[str]:
    rows = [["run", "action", "format", "steps", "points", "started", "lasted", "times", "main metric"]]
    for run in runs:
        steps = f"{run.steps[0]}-{run.steps[1]}" if run.steps else ""
        rows.append(
            [
                printable(run.name),
                run.action,
                run.format or "",
                steps + (f" ({run.step})" if run.step in ("epoch", "record number") else ""),
                f"{run.points:,}",
                _date(run.start, options),
                str(timedelta(seconds=min(max(round((run.end or 0) - (run.start or 0)), 0), 10**10))),
                f"{run.time} ({run.anchor})" if run.anchor and options.dry_run else run.time or "",
                f"{run.sparkline} {run.main_metric or ''}",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _date(seconds: float | None, options: Options) -> str:
    try:
        return f"{datetime.fromtimestamp(seconds or 0, options.zone):%Y-%m-%d %H:%M}"
    except (ValueError, OverflowError, OSError):
        return str(seconds)


def _by_kind(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{kind} ({count:,})" for kind, count in counts.items())


def _first(lines: list[str], most: int | None, rest: str) -> list[str]:
    shown = lines[:most]
    return shown + [f"... and {len(lines) - len(shown):,} {rest}"] * (len(lines) > len(shown))
