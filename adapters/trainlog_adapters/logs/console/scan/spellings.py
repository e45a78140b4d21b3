"""Other ways of writing a line, turned into plain `name: number` fields. In these expressions `#` is a number."""

import re

from ...scalars import BRACKETED
from .shape import pattern

_COUNTER = r"(?:global[ _]|training )?(?:epoch|step|iter|iteration|batch|episode|round)"
_WRAPPER = r"(?:D?[tT]ensor|np\.\w+|[aA]rray|tf\.Tensor)"

_CODE = pattern(
    r"^\s*(?:(?<!\t )\#\s(?!.*\#$)|//|\$ |\++ |wandb:|File \")|\bprint\w*\(|\bself\.|\{\w+(?::[^}\s]{0,9})?\}"
    r"|(?:Namespace|\wConfig|Arguments|dict)\(|(?<!\S)--[a-z]|\S {2,}\# [a-zA-Z]+ |\.{5,} [^.]*$|\wWarning: "
    r"|^\s*(?:\((?:\w+|#|#-#)\): (?:# x )?)?[A-Z]\w+\((?:#, |\w+=|$)"
)
# A bar may be drawn in any characters: a wrong code page garbles them.
_BAR = pattern(
    r"(?:#%\|[^|]*+\|\s*|#% )?(?P<count>#(?:/#)?)(?: |[a-z]{2,9} |/\? )\[#(?:<[^,]{1,9})?,(?P<rate>[^,\]]{1,40})"
    r"(?:,(?P<rest>.{0,5000}))?\]"
    r"|(?:#%[^!-{}~\U000f0000-\U000f18ff]{0,200}? |━\S* )(?P<drawn>#/#)"
    r"(?: # • \S+ \S+(?P<after>.*)| #(?:it/s|s/it).*| +#s?\s*$|\s*$)"
)
_COUNT_AFTER_VALUES = pattern(r"\[[=>.]{5,100}\](.*) (#/#)\s*$")
_PREFIXES = (
    # A logger's name and level
    (r"^(?!.{0,120}(?i:epoch|loss).{0,120}INFO).{0,120}?\b(?:INFO|DEBUG|WARN|WARNING|CRITICAL|SUCCESS)\b", "|"),
    # `train.py:42`, `trainer:fit:42 - `
    (r"(?<![\w.])[\w.]++(?:(?:(?<=\.py|\.cc|\.cu)|(?<=\.cpp))\W{1,3}(?:line\W{0,2})?#|:[\w<>]++:#(?= - |\]))", "|"),
    # `[NEW BEST] Epoch 3` is a record like any other
    (rf"(?i)[\[(](?:new )?best[\])](?=\W*{_COUNTER})", ""),
)
_VALUES = (
    # A tensor that has a gradient and no name is the loss
    (rf"(?i)^(\W*+(?:{_COUNTER}\W*+)?)(?=tensor\(#, [^()]*grad_fn)", r"\1, loss: "),
    # `tensor(0.5, device='cuda:0')`, `array([0.5, 0.4])`
    (rf"(?<![\w.]){_WRAPPER}\((?:\w+=)?\[*(#)(?!, ?#)\]*(?:[^()\[\]]++|{BRACKETED})*+\)?", r"\1"),
    (rf"(?<![\w.]){_WRAPPER}\((?=\[#)", ""),
    # `accuracy: 25/100 = 0.25`
    (r":\s*#/#\s*=\s*(?=#)", ": "),
    # COCO's table, which any detector may print
    (r"Average \w+\s+\((A[PR])\) @\[ IoU=(\S+)\s*\| area=\s*(\w+) \| maxDets=\s*(#) \] =", r"'val/\1@\2/\3/\4':"),
)
_COUNTERS = (
    # `After 100 training steps`
    (r"(?i)\b(after) (#) (?:training )?(epoch|step|iteration)(?:s|\(s\))?", r"\1 \3 \2"),
    # `Cost after iteration 100: 0.5`
    (
        rf"(?i)^(.{{0,200}}?)\b([a-z][\w ]{{0,40}}?) (?:at|after|for|in|on|of) ({_COUNTER} \#?\s*#(?:/#)?)"
        r"\s*(?::|=|is:?|was)\s*(?=#)",
        r"\1 \3, \2: ",
    ),
    # PyTorch's tutorial: `[1, 2000] loss`
    (r"(?<![:=] )(?<![:=])\[\s*(#),\s*(#)\](?=\s*[a-zA-Z])", r"[\1][\2]"),
    (r"第\s*(#(?:/#)?)\s*轮", r"epoch \1,"),
    # timm: `Train: 3 [50/1251]`
    (r"(?i)^\W*(train|val\w*|test):? (#)(?=, loss| \[)", r"\1 epoch \2"),
    # `epoch_3`, `Epoch(val) 3`
    (r"(?i)\b(epoch|step|iter)(?:[-_](?=#)|\s?\(([a-z]\w*)\))", r"\2 \1 "),
)
_REWRITES = [(pattern(old), new) for old, new in (*_PREFIXES, *_VALUES, *_COUNTERS)]


def is_code(shape: str) -> bool:
    """Whether this is source code, a command line, a warning, or the repr of settings or of a layer."""
    return bool(_CODE.search(shape))


def respelled(shape: str) -> str:
    for old, new in _REWRITES:
        shape = old.sub(new, shape)
    return shape


def without_bar(shape: str) -> tuple[str, str]:
    """A line with its progress bar as a plain counter, and the bar's own text, if it has one."""
    if drawn := _COUNT_AFTER_VALUES.search(shape):
        return f"{shape[: drawn.start()]} | batch {drawn[2]} | {drawn[1]}", "="
    bar = _BAR.search(shape)
    if not bar:
        return shape, ""
    description, values = shape[: bar.start()].rstrip(": "), bar["rest"] or bar["after"] or ""
    counts_epochs = re.search(r"(?i)\bepochs?$", description[-9:]) or "epoch" in (bar["rate"] or "")
    counter = f"{'epoch' if counts_epochs else 'batch'} {bar['count'] or bar['drawn']}"
    return f"{description} | {counter} | {values}", bar[0].replace(values, "")
