"""The files beside a log that hold its hyperparameters."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

from trainlog_export.errors import SourceError
from trainlog_export.files import File
from trainlog_export.model import Run
from trainlog_export.values import flatten

MAX_BYTES = 4 * 2**20

# Where several have a setting, the later wins, as the Trainer's arguments do over the model's in a live run.
_GENERAL = (
    *("config.json", "config.yaml", "config.yml", ".hydra/config.yaml", "params.json", "params.yaml"),
    *("hparams.json", "hyperparameters.json", "args.json", "sft_args.json", "args.yaml", "opt.yaml"),
)
_PARTICULAR = (
    *("adapter_config.json", "hyp.yaml", "hparams.yaml", "torchtune_config.yaml"),
    *("training_args.yaml", "training_args.bin"),
)
NAMES = frozenset((*_GENERAL, *_PARTICULAR))

_UNDER = {"adapter_config.json": ("peft_config", "default"), "hyp.yaml": ("hyp",)}
_HYPERPARAMETER = re.compile(
    r"(?i)(?<![a-z])(lr0?|learning.?rate|batch.?size|epochs?|optimi[sz]er|model.?type|weight.?decay|seed)(?![a-z])"
)
_NOT_ARGUMENTS = re.compile(r"_.*|distributed_state|deepspeed_plugin|hf_deepspeed_config")
_INSIDE_A_RUN = re.compile(r"(?i)logs?|checkpoint[-_]\d+")
_SWIFT_FOLDER = re.compile(r"(?<![a-z\d])v\d+-(\d{8}-\d{6})(?!\d)")
_TRAINER_FOLDER = re.compile(r"runs[/\\]([A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d)_")
_LONGEST_RUN = 30 * 86400


def add_companions(runs: list[Run], log: File, zone: tzinfo | None) -> None:
    params: dict[str, Any] = {}
    for name, path in _beside(log.path):
        try:
            settings = _load(name, path)
        except (SourceError, OSError, ValueError, RecursionError) as error:
            runs[0].warnings.append(f"{name} gives no params: {error}")
            continue
        # Any program may have a config.json, with anything in it.
        if isinstance(settings, dict) and (name in _PARTICULAR or any(map(_HYPERPARAMETER.search, flatten(settings)))):
            for key in reversed(_UNDER.get(name, ())):
                settings = {key: settings}
            params |= {str(key): value for key, value in settings.items()}
    for run in runs:
        # The state has what the Trainer worked out, such as max_steps where the argument is -1.
        worked_out = {name: value for name, value in run.params.items() if params.get(name, value) != value}
        run.params |= params | ({run.format.removeprefix("hf_"): worked_out} if worked_out else {})
        if run.time != "recorded" and run.start is None and len(runs) == 1:
            _date(run, log.modified, zone)


def _beside(log: Path) -> Iterator[tuple[str, Path]]:
    """A companion is looked for by name: a folder may be too large to list again for each log in it."""
    folders = [log.parent, *([log.parent.parent] if _INSIDE_A_RUN.fullmatch(log.parent.name) else [])]
    for name in (*_GENERAL, *_PARTICULAR):
        for folder in folders:
            with suppress(OSError):  # a folder that may not be entered, or a server that refuses the question
                if (path := folder / name) != log and path.is_file():
                    yield name, path
                    break


def _load(name: str, path: Path) -> Any:
    with path.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES // 2**20} MB")
    if content.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; `git lfs pull` fetches the file")
    if name.endswith(".bin"):
        return _training_arguments(content)
    if name.endswith(".json"):
        return json.loads(content)
    from trainlog_export.yaml_files import load_yaml

    return load_yaml(content)


def _training_arguments(content: bytes) -> dict[str, Any]:
    """`torch.save` writes a zip file with a pickle in it. Before PyTorch 1.6 it was the fourth of several pickles."""
    import zipfile
    import zlib

    from ..saved.pickles import load_pickle

    stream = io.BytesIO(content)
    if content.startswith(b"PK"):
        try:
            with zipfile.ZipFile(stream) as archive:
                member = next(name for name in archive.namelist() if name.endswith("data.pkl"))
                arguments = load_pickle(io.BytesIO(archive.open(member).read(MAX_BYTES)))
        except (zipfile.BadZipFile, zlib.error, StopIteration, RuntimeError, EOFError, OverflowError) as error:
            raise ValueError("it is damaged") from error
    else:
        arguments = [load_pickle(stream) for _ in range(4)][-1]
    if not isinstance(arguments, dict):
        raise ValueError("it holds no arguments")
    return {name: value for name, value in arguments.items() if not _NOT_ARGUMENTS.fullmatch(name)}


def _date(run: Run, modified: float, zone: tzinfo | None) -> None:
    """The folders that the training wrote to are named after its start, even if they have been renamed since."""
    folders = f"{run.params.get('output_dir')} {run.tags.get('best_model_checkpoint')}"
    try:
        if swift := _SWIFT_FOLDER.search(folders):
            run.start = datetime.strptime(swift[1], "%Y%m%d-%H%M%S").replace(tzinfo=zone).timestamp()
            run.anchor = "the name of the output folder"
        elif trainer := _TRAINER_FOLDER.search(str(run.params.get("logging_dir"))):
            # This name has no year, so it counts only if the log was last written soon after it.
            for year in {datetime.fromtimestamp(modified - before).year for before in (0, _LONGEST_RUN)}:
                start = datetime.strptime(f"{year}{trainer[1]}", "%Y%b%d_%H-%M-%S").replace(tzinfo=zone).timestamp()
                if 0 <= modified - start <= _LONGEST_RUN:
                    run.start, run.anchor = start, "logging_dir in the training arguments"
    except ValueError:
        return
