"""All that W&B has of one run, whether in a folder or on a server, and the `Run` that it makes."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from trainlog_export.model import SYSTEM_PREFIX, Artifact, Floats, Ints, Media, Run, Series, Status

from . import media
from .axes import ROW_STEP, Axes, is_epoch
from .description import OWN_ROW_KEYS, described, fits_summary
from .header import RunHeader
from .history import History
from .receipt import Receipt


@dataclass
class RunContents:
    header: RunHeader = field(default_factory=RunHeader)
    history: History = field(default_factory=History)
    events: History = field(default_factory=History)
    """The system metrics."""
    axes: dict[str, str] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    owner: str = ""
    status: Status = "killed"
    runtime: float = 0
    files: dict[str, Artifact] = field(default_factory=dict)
    """The run's files, without the client's bookkeeping."""
    logged: dict[str, Artifact] = field(default_factory=dict)
    """The files of the artifacts that it logged."""
    events_sampled: bool = False
    skipped: Counter[str] = field(default_factory=Counter)

    def run(self, step_key: str | None = None) -> Run:
        run, receipt = described(self.header), Receipt.of(self.header)
        run.skipped = self.skipped + self.history.skipped + self.events.skipped
        columns = self.history.columns()
        times = _row_times(self.history, columns, run.start)
        axes = Axes(self.history, columns, self.axes, receipt.step_key if receipt else step_key)
        self._add_metrics(run, columns, axes, times, ours=bool(receipt))
        self._add_system_metrics(run)
        shown = self._add_media(run, axes, times, ours=bool(receipt))
        files = [file for path, file in self.files.items() if path not in shown]
        if receipt:
            kept = [file for file in files if file.size and not file.path.startswith(media.MEDIA_FOLDER)]
            empty = [Artifact(path, 0, io.BytesIO) for path in receipt.empty_files]
            run.artifacts = [replace(file, path=media.original_path(file.path)) for file in kept] + empty
            run.summary = {
                key: self.summary.get(key) if fits_summary(key, value) else value
                for key, value in receipt.summary.items()
                if key in self.summary or not fits_summary(key, value)
            }
        else:
            run.artifacts = [*files, *self.logged.values()]
            run.summary = _beyond_history(self.summary, "", columns, {key for _, key, _ in self.history.objects})
            run.owner, run.status = self.owner, self.status
            run.skipped["sweeps"] += bool(self.header.sweep)
            self._set_span(run, times[np.isfinite(times)])
        run.skipped = +run.skipped
        return run

    def _add_metrics(self, run: Run, columns: Mapping[str, Series], axes: Axes, times: Floats, ours: bool) -> None:
        layouts: dict[tuple[str, int], tuple[Ints, Floats]] = {}
        use: Counter[str] = Counter()
        for key, column in columns.items():
            if key.partition(".")[0] in OWN_ROW_KEYS and (not ours or key in OWN_ROW_KEYS):
                continue
            axis = axes.choose(key, column.step)
            use[axis] += len(column) * (axis != key)
            if (layout := (axis, id(column.step))) not in layouts:
                layouts[layout] = axes.steps(axis)[column.step], times[column.step]
            steps, point_times = layouts[layout]
            run.metrics[key] = Series(steps, column.value, point_times)
        # The axis is often declared for everything but itself, so it has no say.
        main = max(use, key=lambda axis: (use[axis] * (axis != ROW_STEP), use[axis]), default=ROW_STEP)
        if ours:
            run.metrics.pop(run.step_key, None)
        elif is_epoch(main):
            run.step_from = main
            run.metrics[main] = replace(run.metrics[main], step=axes.steps(main)[columns[main].step])
        elif main != ROW_STEP:
            run.step_from = run.step_key = main
            run.metrics.pop(main, None)

    def _add_system_metrics(self, run: Run) -> None:
        columns = self.events.columns()
        times = _row_times(self.events, columns, run.start)
        for name, column in columns.items():
            if name in OWN_ROW_KEYS:
                continue
            key = SYSTEM_PREFIX + name
            series = Series(np.arange(len(column)), column.value, times[column.step])
            if logged := run.metrics.get(key):
                steps, values = np.append(series.step, logged.step), np.append(series.value, logged.value)
                series = Series(steps, values, np.append(series.times, logged.times))
            run.metrics[key] = series
            if self.events_sampled:
                run.sampled |= {key}
        if run.sampled:
            run.warnings.append("the W&B server gives only a sample of this run's system metrics")

    def _add_media(self, run: Run, axes: Axes, times: Floats, ours: bool) -> set[str]:
        """Returns the paths of the files that became media. Tables, audio and the like stay files."""
        rows: dict[str, list[int]] = {}
        for row, key, _ in self.history.objects:
            rows.setdefault(key, []).append(row)
        steps = {key: axes.steps(axes.choose(key, np.array(logged))) for key, logged in rows.items()}
        shown, row_steps = set(), axes.steps(ROW_STEP)
        for row, key, value in self.history.objects:
            own = value if ours and isinstance(value, dict) else {}
            name, time = own.get(media.NAME_KEY, key), float(own.get(media.TIME_KEY, times[row]))
            for path, content in media.decode(key, value, row_steps[row], self.files):
                if content is not None:
                    run.media.append(Media(name, int(steps[key][row]), time, content))
                    shown.add(path)
                elif path not in self.files:
                    run.skipped["media whose files are gone" if path else "charts and other W&B objects"] += 1
        return shown

    def _set_span(self, run: Run, times: Floats) -> None:
        moments = [float(times.min()), float(times.max())] if len(times) else []
        if run.start is not None:
            moments += [run.start, run.start + self.runtime]
        if moments:
            run.start, run.end = min(moments), max(moments)


def _row_times(table: History, columns: Mapping[str, Series], start: float | None) -> Floats:
    times = np.full(len(table), np.nan)
    for key, origin in ("_runtime", start), ("_timestamp", 0):
        if key in columns and origin is not None:
            times[columns[key].step] = origin + columns[key].value
    return times


def _beyond_history(
    summary: Mapping[str, Any], prefix: str, columns: Mapping[str, Series], objects: set[str]
) -> dict[str, Any]:
    """The summary without what the client copied there from the last rows."""
    own = {}
    for name, value in summary.items():
        key = prefix + name
        if key in OWN_ROW_KEYS or key in objects or (isinstance(value, dict) and "_type" in value):
            continue
        if isinstance(value, dict) and value:
            if rest := _beyond_history(value, key + ".", columns, objects):
                own[name] = rest
        elif key not in columns or not _is_same(value, float(columns[key].value[-1])):
            own[name] = value
    return own


def _is_same(value: Any, number: float) -> bool:
    return value == number or (str(value).lower(), str(number)) in {
        ("nan", "nan"),
        ("infinity", "inf"),
        ("-infinity", "-inf"),
    }
