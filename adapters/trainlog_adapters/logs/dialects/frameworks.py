"""The dialects of tables and JSON records. The first whose marks all fit is taken."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from trainlog_export.model import LiveStyle

from ..dialect import Dialect, names
from ..scalars import parse_number
from . import hugging_face, openmmlab

TABLE = Dialect(name="table", kind="table")
JSON_RECORDS = Dialect(name="json_records", kind="json")
TENSORBOARD_CSV = Dialect(name="tensorboard_csv", kind="table", marks=("wall.time", "step", "value"))
WANDB_CSV = Dialect(name="wandb_csv", kind="table", marks=(".+ - .+__MIN",), ignore="_step", run=())
MONITOR = Dialect(name="sb3_monitor", kind="table", marks=("r", "l", "t"), step=("timesteps",), elapsed=("t",))


def ultralytics_names(metrics: Collection[str]) -> dict[str, LiveStyle]:
    without_brackets = {name: re.sub("[()]", "", name) for name in metrics if "(" in name}
    return {"mlflow": LiveStyle(without_brackets, epochs_from_zero=True)}


def keras_names(metrics: Collection[str]) -> dict[str, LiveStyle]:
    """Those of Keras' `TensorBoard` callback and of W&B's `WandbMetricsLogger`."""
    of_epochs = [name for name in metrics if "/" not in name]
    return {
        "tensorboard": LiveStyle({name: f"epoch_{name}" for name in of_epochs if name != "epoch"}),
        "wandb": LiveStyle({name: f"epoch/{name}" for name in of_epochs}),
    }


def _csv_logger_names(metrics: Collection[str]) -> dict[str, LiveStyle]:
    """Anyone may write `epoch`, `loss` and `val_loss`. Keras is told by more columns than those, in sorted order."""
    columns = [name for name in metrics if name != "epoch"]
    return keras_names(metrics) if len(columns) > 2 and columns == sorted(columns) else {}


def _swift_record(record: dict[str, Any]) -> dict[str, Any] | None:
    """The closing summary holds the whole history again."""
    return None if "log_history" in record or "model_parameter_info" in record else record


def _stylegan_record(record: dict[str, Any]) -> dict[str, Any]:
    """Each value is a mean over the tick. StyleGAN's own TensorBoard log has the means, on thousands of images."""
    means = {name: value.get("mean") if isinstance(value, dict) else value for name, value in record.items()}
    count = parse_number(str(means.get("Progress/kimg", means.get("Progress/tick"))))
    return means | {"step": count and count // 1}


def _dllogger_record(record: dict[str, Any]) -> dict[str, Any]:
    """`step` is `PARAMETER`, or holds as many of the epoch, the batch and the validation batch as apply."""
    step, data = record.get("step"), record.get("data")
    if step == "PARAMETER":
        return {"params": data}
    counters = dict(zip(("epoch", "batch"), step, strict=False)) if isinstance(step, list) else {"step": step}
    if isinstance(step, list) and len(step) > 2:
        del counters["batch"]
    return counters | {"timestamp": record.get("timestamp"), "data": data}


_TRAINER = replace(hugging_face.TRAINER_STATE, name="hf_log_history", marks=("step", "epoch", "(train|eval)_runtime"))
_RAY_TUNE = Dialect(
    name="ray_tune_json",
    kind="json",
    marks=names("training_iteration time_total_s"),
    step=("training_iteration",),
    ignore=r"config/.*|done|pid|should_checkpoint|.*_since_restore|"
    r"hostname|node_ip|(trial|experiment)_(id|tag)|checkpoint_dir_name",
)
_SB3 = Dialect(
    name="sb3_progress",
    kind="table",
    marks=("time/total.timesteps",),
    step=("time/total_timesteps",),
    elapsed=("time/time_elapsed",),
    ignore="time/(iterations|episodes)|train/n_updates",
)
_PROGRESS = f"percentage|{TABLE.ignore}"

DIALECTS = (
    TENSORBOARD_CSV,
    WANDB_CSV,
    MONITOR,
    Dialect(
        name="ultralytics",
        kind="table",
        marks=("epoch", "train/.*loss", r"metrics/.+|lr/pg0|x/lr0"),
        elapsed=("time",),
        live=ultralytics_names,
    ),
    _SB3,
    replace(_TRAINER, name="hf_log_history_csv", kind="table"),
    replace(_RAY_TUNE, name="ray_tune_csv", kind="table"),
    Dialect(name="timm_summary", kind="table", marks=names("epoch train_loss eval_top1")),
    Dialect(
        name="lightning_csv",
        kind="table",
        marks=("step", "epoch", r".+_(step|epoch)|lr-\w+|(train|val)[_/]loss"),
        step=("step",),
        step_key="trainer/global_step",
    ),
    Dialect(name="keras_csv", kind="table", marks=("epoch", "loss", "val_loss|acc|accuracy"), live=_csv_logger_names),
    TABLE,
    replace(
        _TRAINER,
        name="llamafactory",
        marks=("current_steps", "total_steps"),
        step=("current_steps",),
        elapsed=("elapsed_time",),
        ignore=_PROGRESS,
        live=partial(
            hugging_face.live_names,
            called={"lr": "learning_rate", "accuracy": "rewards/accuracies", "total_tokens": "num_input_tokens_seen"},
        ),
    ),
    replace(
        _TRAINER,
        name="ms_swift",
        marks=(r"global_step/max_steps|train_speed\(.*\)",),
        step=names("global_step/max_steps global_step step"),
        elapsed=("elapsed_time",),
        ignore=_PROGRESS,
        prepare=_swift_record,
    ),
    _TRAINER,
    Dialect(name="detectron2", kind="json", marks=("iteration", "total_loss", "data_time|eta_seconds"), clock=()),
    Dialect(
        name="stylegan", kind="json", marks=("Progress/(tick|kimg)/mean",), step=("step",), prepare=_stylegan_record
    ),
    Dialect(name="dllogger", kind="json", marks=names("elapsedtime type step"), prepare=_dllogger_record),
    openmmlab.MMCV,
    openmmlab.MMENGINE,
    _RAY_TUNE,
    replace(_SB3, name="sb3_progress_json", kind="json"),
    Dialect(name="torchtune_jsonl", kind="json", marks=names("step tokens_per_second_per_gpu")),
    Dialect(name="epoch_jsonl", kind="json", marks=names("epoch train_lr train_loss"), ignore="n_parameters"),
    JSON_RECORDS,
)
