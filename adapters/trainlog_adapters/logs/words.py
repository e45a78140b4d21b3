"""The words that name things in logs, and break ties where a column's behaviour does not decide."""

import re
from functools import lru_cache

from trainlog_export.metric_names import VALIDATION_WORDS


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MEASURES = _words(
    "acc accu accuracy accuracies ap ar auc auroc auprc bce bleu bpb bpc ce cer cost dice dsc eer elbo em entropy "
    "err error f1 fid fscore hella hellaswag hit hits iou kl kld likelihood lpips mae map mape mcc miou "
    "mrr mse ndcg nll objective perplexity pck ppl prec precision psnr r2 recall return returns "
    "reward rewards rew rmse roc rouge score ssim top1 top5 wer xent 损失 准确率 精度 "
    "chrf fitness cider epe jaccard kappa meteor pearson sensitivity spearman specificity"
)
"""What a training is judged by. So is every word that holds `loss`."""
_CORE_MEASURES = _words("acc accuracy perplexity ppl reward rewards 损失 准确率")
_GAUGES = _words("lr rate time norm gnorm mfu tps speed throughput memory mem epsilon eps dt elapsed 学习率 时间")
"""What is logged beside the measures."""
_SETTINGS = _words(
    "alpha coef coeff every factor fn freq gamma interval lambda margin patience scale size smoothing target "
    "threshold thresh tol type weight weights"
)
"""With one of these, a name such as `loss_weight` is no measure."""
_PHASES = {
    word: phase
    for phase, spellings in {
        "": "train training trn tr 训练",
        "val": "val vali validation validate validating 验证",
        "valid": "valid",
        "eval": "eval evaluation evaluate evaluating",
        "test": "test testing 测试",
        "dev": "dev",
    }.items()
    for word in spellings.split()
}
ANNOUNCEMENTS = _words(
    "best better saved saving save improved improve improving improvement decreased increased early earlystopping "
    "loaded loading load reached resumed resuming restored restoring checkpoint 保存 最佳"
)
"""What follows one of these may only repeat a counter or a value that was logged elsewhere."""
ENDINGS = _words("complete completed done end ended finished took 完成")
GRAMMAR = _words(
    "a about after an and are around as at be by for from has have i if in into is it of on our over than that "
    "the this to until was we were when which will with you"
)

EVALUATION = re.compile(rf"(?i)(?<![a-z])({VALIDATION_WORDS}|testing|holdout)(?![a-z])")
"""Finds the word in a phase or a metric's name which says that it is not of the training."""
HYPERPARAMETER = re.compile(
    r"(?i)(?<![a-z])(?:lr0?|learning.?rate|batch.?size|bs|epochs?|optimi[sz]er|weight.?decay|seed)(?![a-z])"
)
"""Settings with none of these are not a training's."""

_WORD = re.compile(
    r"时间|损失|准确率|精度|学习率|训练|验证|测试|保存|最佳|完成|(?i:m?iou|mAP|(?<![a-z])[fr][12]|top[15])(?![a-z])"
    r"|[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
)


@lru_cache(maxsize=4096)
def words_in(name: str) -> tuple[str, ...]:
    """In lower case: `valAcc_top1` has val, acc and top1."""
    return tuple(word.lower() for word in _WORD.findall(name))


def has_measure(words: tuple[str, ...]) -> bool:
    return any(word in MEASURES or "loss" in word for word in words)


@lru_cache(maxsize=4096)
def is_measure(name: str) -> bool:
    """`val_loss` is one; `loss_weight` and `time cost` are not."""
    words = words_in(name)
    return has_measure(words) and _SETTINGS.isdisjoint(words) and "time" not in words


def is_core_measure(name: str) -> bool:
    """Whether hardly anything but a training logs it, unlike a cost, an error or a score."""
    return is_measure(name) and any(word in _CORE_MEASURES or "loss" in word for word in words_in(name))


def is_gauge(name: str) -> bool:
    return not _GAUGES.isdisjoint(words_in(name)) and not is_measure(name)


def phase_in(words: tuple[str, ...]) -> str | None:
    """The last phase that the words name: "" for training, None if they name none."""
    return next((_PHASES[word] for word in reversed(words) if word in _PHASES), None)
