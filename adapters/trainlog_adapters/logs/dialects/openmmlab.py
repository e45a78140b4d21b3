"""The JSON logs of MMEngine and of MMCV before it, and the names that their own hooks give in a tracker."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from trainlog_export.files import File
from trainlog_export.model import LiveStyle

from ..dialect import BATCHES, Dialect, names
from ..patterns import regex

_TRACKERS = ("mlflow", "tensorboard", "wandb")
_ON_BOTH = ("time", "data_time", "memory")
_EPOCH_LENGTH = regex(rb"Epoch \[\d+\]\[\d+/(\d{1,12})\]")
_CONFIG_DUMP_BYTES = 2**20


def mmengine_names(metrics: Collection[str]) -> dict[str, LiveStyle]:
    """MMEngine puts no phase in front, so only what training has too keeps it."""
    bare = {name: name.removeprefix("val/") for name in metrics}
    style = LiveStyle({name: live for name, live in bare.items() if live not in metrics and live not in _ON_BOTH})
    return dict.fromkeys(_TRACKERS, style)


def mmcv_names(metrics: Collection[str]) -> dict[str, LiveStyle]:
    live = {name: f"train/{name}" for name in metrics if "/" not in name and name not in ("epoch", "momentum")}
    return dict.fromkeys(_TRACKERS, LiveStyle(live | ({"lr": "learning_rate"} if "lr" in metrics else {})))


def _mmengine_record(record: dict[str, Any]) -> dict[str, Any]:
    """A validation record has no `lr`, and its `step` is the epoch: it belongs to the training step before it."""
    if "iter" in record or any(name == "lr" or name.endswith(("_lr", ".lr")) for name in record):
        return record
    return {name: value for name, value in record.items() if name != "step"} | {"mode": "val"}


def _mmcv_record(record: dict[str, Any], epoch_length: int | None = None) -> dict[str, Any] | None:
    """The first record describes the machine. A validation record repeats the learning rate."""
    if "mode" not in record:
        return None
    if record["mode"] == "train":
        return record | {BATCHES: epoch_length}
    return {name: value for name, value in record.items() if name not in ("iter", "lr")}


MMENGINE = Dialect(
    name="mmengine_scalars",
    kind="json",
    marks=names(r"step data_time time (.*[._])?lr"),
    clock=(),
    prepare=_mmengine_record,
    live=mmengine_names,
)
MMCV = Dialect(
    name="mmcv_json",
    kind="json",
    marks=names("mode epoch iter data_time"),
    clock=(),
    prepare=_mmcv_record,
    live=mmcv_names,
)


def with_epoch_length(file: File) -> Dialect:
    """Only the text log beside `NAME.log.json` says how long an epoch is, and both must give the same steps."""
    try:
        found = _EPOCH_LENGTH.search(File.at(file.path.with_suffix("")).head(_CONFIG_DUMP_BYTES))
    except OSError:
        found = None
    return replace(MMCV, prepare=partial(_mmcv_record, epoch_length=int(found[1]))) if found else MMCV
