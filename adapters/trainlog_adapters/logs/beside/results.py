"""Final results beside a log, such as the Trainer's `test_results.json`, as the last points of its run."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from trainlog_export.errors import SourceError
from trainlog_export.files import File
from trainlog_export.metric_names import is_validation
from trainlog_export.model import LiveStyle, Run, Series
from trainlog_export.values import flatten

from ..dialect import Dialect, playing
from ..dialects import hugging_face
from ..file_names import names_a_log
from ..patterns import regex
from ..scalars import parse_number
from ..words import is_measure, phase_in, words_in
from .names import GENERAL_RESULTS, RESULTS, WANDB_SUMMARY
from .neighbours import Neighbours
from .settings import small_file

_CLOSING = ("train_runtime", "train_steps_per_second", "train_samples_per_second")
"""What the Trainer both logs and saves at the end. No two trainings have them in common."""
_ROUNDING = 1e-3
_MOST_BYTES = 64 * 1024
_NUMBERED = regex(r"(?i)(?:^|/)(?:(?:epoch|step|iter|round)\w*?[-_ ]?)?\d+(?:/|$)")
_OF_A_LOG = regex(rb"(?i)loss|reward|epoch|step|iter")


def is_results(file: File) -> bool:
    return file.name == WANDB_SUMMARY or (
        (file.name in RESULTS or file.name in GENERAL_RESULTS) and bool(_numbers(file))
    )


def add_summary(run: Run, folder: Neighbours) -> None:
    """W&B keeps the last values beside the output of a run, also where its own records are not kept."""
    for _, file in folder.files([WANDB_SUMMARY]):
        run.summary |= {name: value for name, value in _numbers(file).items() if not name.startswith("_")}


def add_results(run: Run, log: File, folders: Sequence[Neighbours]) -> None:
    """`folders` are the log's own and, if that is only a part of a run's folder, the one above."""
    for folder in folders:
        found = {
            name: numbers for name, file in folder.files((*GENERAL_RESULTS, *RESULTS)) if (numbers := _numbers(file))
        }
        if not found:
            continue
        results: dict[str, float] = {}
        for name, numbers in found.items():
            results |= {_in_phase(key, name, numbers): value for key, value in numbers.items()}
        if _are_of(run, results, log, folders[0], folder):
            results.pop("epoch", None)
            _append(run, results)
        elif folder is folders[0]:
            run.left_behind.append(f"the results in {', '.join(found)}, which may be another training's")
        return


def _numbers(file: File) -> dict[str, float]:
    """Empty unless the file is one object with single values: a home-made history may have such a name too."""
    if file.name in GENERAL_RESULTS and file.size > _MOST_BYTES:
        return {}
    try:
        content = json.loads(small_file(file))
        values: dict[str, Any] = flatten(content, "/") if isinstance(content, dict) else {}
        if any(isinstance(value, list) for value in values.values()) and not _is_report(values):
            return {}
        if any(name.partition("/")[0].removeprefix("epoch").strip("_ ").isdigit() for name in values):
            return {}
        if file.name in GENERAL_RESULTS:  # these hold settings too
            values = {} if _may_be_a_log(values) else {name: each for name, each in values.items() if is_measure(name)}
        return {name: float(value) for name, value in values.items() if type(value) in (int, float)}
    except SourceError, OSError, ValueError, OverflowError, RecursionError:
        return {}


def _may_be_a_log(values: dict[str, Any]) -> bool:
    """Whether it has a step, as a first record does, or curves as lists or by step."""
    if playing([name for name in Dialect.step if not name.endswith("s")], values):
        return True
    lists = [name for name, value in values.items() if isinstance(value, list) and "class" not in name]
    return any(is_measure(name) or phase_in(words_in(name)) is not None for name in lists) or any(
        _NUMBERED.search(name) for name in values
    )


def _is_report(values: dict[str, Any]) -> bool:
    """Whether its lists are only such things as a confusion matrix, beside the scores."""
    curves = (name for name, value in values.items() if isinstance(value, list) and value)
    return not any("loss" in name.lower() or isinstance(values[name][0], dict) for name in curves)


def _in_phase(key: str, file_name: str, numbers: dict[str, float]) -> str:
    """`accuracy` in `test_results.json` must not end the training's own curve of that name."""
    phase = file_name.partition("_")[0]
    phase = "final" if phase == "all" or "." in phase else phase
    named = key == "epoch" or key.startswith((phase, "train", "best")) or is_validation(key)
    by_trainer = any(name.endswith("_runtime") for name in numbers)
    return key if named or by_trainer else f"{phase}_{key}"


def _are_of(run: Run, results: dict[str, float], log: File, own: Neighbours, folder: Neighbours) -> bool:
    """Whether these are the results of this training, which has come to its end in this log."""
    last = {name: float(series.value[-1]) for name, series in run.metrics.items()}
    if closing := [name for name in _CLOSING if name in results and name in last]:
        return all(math.isclose(results[name], last[name], rel_tol=_ROUNDING) for name in closing)
    if run.format != hugging_face.TRAINER_STATE.name:
        same_epoch = "train_runtime" not in results or abs(results.get("epoch", 0) - last.get("epoch", 0)) <= 0.01
        return same_epoch and _is_only_log(log, own) and not log.path.parent.name.startswith("checkpoint")
    epoch = parse_number(run.tags.get("epoch", ""))
    if epoch is not None and abs(results.get("epoch", epoch) - epoch) > 0.01:
        return False
    is_at_end = run.tags.get("global_step") == str(planned_steps(run))
    return folder is own or (is_at_end and not any(folder.files([log.name])))


def planned_steps(state: Run) -> int | None:
    """What the Trainer worked out, which its arguments may give as -1."""
    own = state.params.get("trainer_state")
    steps = (own if isinstance(own, dict) and "max_steps" in own else state.params).get("max_steps")
    return steps if isinstance(steps, int) else None


def _is_only_log(log: File, folder: Neighbours) -> bool:
    """A list of classes or a report beside it is no other training."""
    for _, file in folder.files(folder.other_jobs(log)):
        with suppress(OSError, SourceError):
            if is_results(file) or not (names_a_log(file.name) or _OF_A_LOG.search(file.head())):
                continue
        return False
    return True


def _append(run: Run, results: dict[str, float]) -> None:
    final = max(run.metrics.values(), key=lambda series: (_last_record(series), series.step[-1]))[-1:]
    if (step := run.tags.get("global_step", "")).isdigit():
        final = Series(np.array([int(step)]), final.value, final.time, final.record)
    for name, value in results.items():
        earlier = run.metrics.get(name, final[:0])
        if len(earlier) and earlier.step[-1] == final.step[0] and _is_rounded(float(earlier.value[-1]), value):
            continue
        run.metrics[name] = Series(
            np.append(earlier.step, final.step),
            np.append(earlier.value, value),
            None if final.time is None else np.append(earlier.times, final.time),
            None if final.record is None or earlier.record is None else np.append(earlier.record, final.record),
        )
    if run.step_key == hugging_face.STEP_KEY:
        for sink, added in hugging_face.live_names(results).items():
            style = run.live.get(sink, LiveStyle())
            run.live[sink] = replace(style, names={**added.names, **style.names}, summary=added.summary | style.summary)


def _last_record(series: Series) -> int:
    return 0 if series.record is None else int(series.record[-1])


def _is_rounded(logged: float, value: float) -> bool:
    """Whether the log has this value already, perhaps with fewer digits."""
    return any(float(f"{value:.{digits}g}") == logged for digits in range(3, 18)) or round(value, 4) == logged
