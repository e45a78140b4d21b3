"""What a file's name says: which reader it needs, which metric it holds, and which files make one run with it."""

import re
from typing import NamedTuple

from trainlog_export.metric_names import VALIDATION_WORDS

from .patterns import regex

TENSORBOARD_NAME = regex(
    r"run[-_](?P<run>.*?)(?:_?(?P<phase>train|validation))?[-,]tag[-_](?P<tag>.+?)(?: ?\(\d+\))?\.(?:csv|json)"
)
PHASE = regex(rf"train(?:ing)?|{VALIDATION_WORDS}", re.IGNORECASE)

SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
ARRAYS = (".pkl", ".pickle", ".joblib", ".npy", ".npz", ".pt", ".pth")

_ANY_MEASURE = regex(
    r"loss(?:es)?|accs?|accurac(?:y|ies)|rewards?|lrs?|ppl|perplexity|f1|auc|m?iou|dice"
    r"|mse|rmse|mae|psnr|ssim|bleu|wer|cer|precision|recall|costs?|err(?:or)?s?|returns?|scores?"
)
_MEASURE = regex(rf"(?i)(?:{PHASE.pattern})?(?:{_ANY_MEASURE.pattern})")
_QUALIFIER = regex(
    rf"(?i){PHASE.pattern}|[gd]|gen(?:erator)?|disc(?:riminator)?|actor|critic|policy|value|total|avg|mean|per"
    r"|epochs?|episodes?|batch|steps?|iter|top[15]"
)
_FILLER = regex(r"(?i)hist(?:ory)?|logs?|curves?|values|list|records?|data|array|all")
_RATE_AS_A_SETTING = regex(r"(?i)lr[-_ ](?=\d+(?:\.\d|e-))")
_WORD_BREAK = regex(r"[-_. ]+|(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[Ll]oss)(?=\d)")
_LOG = regex(
    r"hist(?!og)|curve|progress|(?<![a-z])(?:logs?|train(?:ing)?.?(?:stats|log))(?![a-z])|(?<![a-z])lr[-_=]?\d"
)
_RESULTS = regex(r"(?i)metrics|^evaluations|(?<![a-z])results(?![a-z])")
_WEIGHTS = regex(r"(?i)model|ckpt|checkpoint|weights|best|\d\.\d")


class MetricFile(NamedTuple):
    """`resnet_val_loss.txt` holds the metric `val_loss` of the run `resnet`."""

    run: str
    metric: str


def ending(file_name: str) -> str:
    dot = file_name.rfind(".")
    return file_name[dot:].lower() if dot > 0 else ""


def metric_file(file_name: str) -> MetricFile | None:
    """None unless the file is named after a metric."""
    stem = file_name[: len(file_name) - len(ending(file_name))]
    if not _ANY_MEASURE.search(stem.lower()):
        return None
    stem = _RATE_AS_A_SETTING.sub("lr=", stem)
    words = [word for word in _WORD_BREAK.split(stem) if word and not _FILLER.fullmatch(word)]
    if not any(map(_MEASURE.fullmatch, words)):
        return None
    metric = [word for word in words if _MEASURE.fullmatch(word) or _QUALIFIER.fullmatch(word)]
    return MetricFile("_".join(word for word in words if word not in metric), "_".join(metric))


def names_metric(key: str) -> bool:
    """Whether a key or a sheet is named after a metric, and nothing else."""
    named = metric_file(f"{key}.json".replace("/", "_"))
    return named is not None and not named.run


def group_of(file_name: str) -> str | None:
    """The same text for the files of one folder that each hold some metrics of the same runs."""
    if named := TENSORBOARD_NAME.fullmatch(file_name):
        return "tensorboard " + named["run"]
    if file_name.startswith("wandb_export"):
        return "wandb"
    own = metric_file(file_name)
    return own and f"{own.run}{ending(file_name)}"


def names_a_log(file_name: str) -> bool:
    """Whether the name speaks for curves, where the names in the file do not."""
    return bool(_LOG.search(file_name.lower()) or metric_file(file_name))


def may_be_history(file_name: str) -> bool:
    """Whether the name is one that people give to saved curves, and not to weights or data."""
    if "history" in file_name.lower():
        return True
    return bool(names_a_log(file_name) or _RESULTS.search(file_name)) and not _WEIGHTS.search(file_name)
