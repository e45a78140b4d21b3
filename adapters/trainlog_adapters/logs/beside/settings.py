"""The files beside a log that hold its hyperparameters."""

import json
from collections.abc import Sequence
from typing import Any

from trainlog_export.errors import SourceError
from trainlog_export.files import File
from trainlog_export.files.commits import last_commit
from trainlog_export.listing import LFS_POINTER, is_lfs_pointer
from trainlog_export.model import Run
from trainlog_export.values import flatten

from ..patterns import regex
from ..words import HYPERPARAMETER
from .names import FRAMEWORK_SETTINGS, SETTINGS
from .neighbours import Neighbours

MAX_BYTES = 4 * 2**20

_UNDER = {"adapter_config.json": ("peft_config", "default"), "hyp.yaml": ("hyp",)}
_NOT_ARGUMENTS = regex(r"_.*|distributed_state|deepspeed_plugin|hf_deepspeed_config")
_COPYING_SECONDS = 3600
"""Files that were copied together may lie this far apart."""
_SAME_COPY_SECONDS = 5
"""Small neighbours in one copy lie closer than this."""


def add_settings(runs: list[Run], log: File, folders: Sequence[Neighbours]) -> None:
    """`folders` are the log's own and, if that is only a part of a run's folder, the one above."""
    found = {name: file for folder in reversed(folders) for name, file in folder.files(SETTINGS)}
    params: dict[str, Any] = {}
    for name in (name for name in SETTINGS if name in found and found[name].path != log.path):
        try:
            settings = _hyperparameters(name, _load(name, found[name]))
        except (SourceError, OSError, ValueError, RecursionError) as error:
            runs[0].warnings.append(f"{name} gives no params: {error}")
            continue
        if settings and (doubt := _doubt(name, found[name], log, folders[0], len(runs))):
            runs[0].left_behind.append(f"the settings in {name}, which {doubt}")
        else:
            params |= settings
    for run in runs:
        # The state has what the Trainer worked out, such as max_steps where the argument is -1.
        worked_out = {name: value for name, value in run.params.items() if params.get(name, value) != value}
        run.params |= params | ({run.format.removeprefix("hf_"): worked_out} if worked_out else {})


def _doubt(name: str, settings: File, log: File, neighbours: Neighbours, runs: int) -> str | None:
    """Why the file may not hold the settings of this log's job."""
    if name in FRAMEWORK_SETTINGS:
        is_older = settings.modified + _SAME_COPY_SECONDS < log.modified
        return None if is_older or neighbours.is_last_job(log) else "a later job has written over"
    if runs > 1 or len(neighbours.jobs_like(log)) > 1:
        return "several jobs share"
    # The log's own clock would not do here: a copy gives both files a new time.
    written, ended = (last_commit(file) or file.modified for file in (settings, log))
    if ended and written > ended + _COPYING_SECONDS:
        return "was changed after the job had ended"
    return None


def _hyperparameters(name: str, settings: Any) -> dict[str, Any]:
    if not isinstance(settings, dict):
        return {}
    settings = _unwrapped({str(key): value for key, value in settings.items()})
    # Any program may have a config.json, with anything in it.
    is_a_models = "model_type" in settings
    if name not in FRAMEWORK_SETTINGS and not is_a_models and not any(map(HYPERPARAMETER.search, flatten(settings))):
        return {}
    for key in reversed(_UNDER.get(name, ())):
        settings = {key: settings}
    return dict(settings)


def _unwrapped(settings: dict[str, Any]) -> dict[str, Any]:
    """W&B saves each setting as `{"value": ..., "desc": ...}`, beside its own bookkeeping."""
    own = {name: value for name, value in settings.items() if name not in ("wandb_version", "_wandb")}
    if all(isinstance(value, dict) and value.keys() - {"desc"} == {"value"} for value in own.values()):
        return {name: value["value"] for name, value in own.items()}
    return settings


def _load(name: str, file: File) -> Any:
    content = small_file(file)
    if name.endswith(".bin"):
        return _training_arguments(content)
    if name.endswith(".json"):
        return json.loads(content)
    from trainlog_export.yaml_files import load_yaml

    return load_yaml(content)


def small_file(file: File) -> bytes:
    content = file.head(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES // 2**20} MB")
    if is_lfs_pointer(content):
        raise ValueError(f"it is {LFS_POINTER}")
    return content


def _training_arguments(content: bytes) -> dict[str, Any]:
    from ..saved.pickles import load_saved

    arguments = load_saved(content)
    if not isinstance(arguments, dict):
        raise ValueError("it holds no arguments")
    return {name: value for name, value in arguments.items() if not _NOT_ARGUMENTS.fullmatch(name)}
