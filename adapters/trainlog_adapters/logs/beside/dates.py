"""Dates a run that has no clock by what its log or its settings mention."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo

from trainlog_export.files import File
from trainlog_export.model import Run

from ..patterns import regex
from ..scalars import parse_date

_HEAD_BYTES = 4096
_MOMENT = regex(
    r"(20(?<![\d.]20)\d\d)[-/]?(\d\d)[-/]?(\d\d)[-T_ ](\d\d)[-:]?(\d\d)[-:]?(\d\d)(?:\.\d+)?(Z|[-+]\d\d:\d\d)?(?!\d)"
)
_OF_ANOTHER_JOB = regex(r"(?i)resum|pretrain|load|init|base|data")
_OF_THE_END = regex(r"(?i)(?<![a-z])(?:end|finish|complet)")
_TRAINER_FOLDER = regex(r"runs[/\\]([A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d)_")
_DAY = 86400
_LONGEST_RUN = 30 * _DAY


def add_date(run: Run, log: File, zone: tzinfo | None) -> None:
    """The folders that a training wrote to are named after its start, even if they have been renamed since."""
    if trainer := _TRAINER_FOLDER.search(str(run.params.get("logging_dir"))):
        _date_without_year(run, trainer[1], log.modified, zone)
    folders = _MOMENT.search(f"{run.params.get('output_dir')} {run.tags.get('best_model_checkpoint')}")
    if folders and (moment := _seconds(folders, log, zone)):
        run.start, run.anchor = moment, "the name of the output folder"
    elif run.start is None and run.format in ("table", "json_records", "keras_csv"):
        _date_by_text(run, log, zone)


def _date_without_year(run: Run, text: str, modified: float, zone: tzinfo | None) -> None:
    """It counts only if the log was last written soon after it."""
    for year in {datetime.fromtimestamp(modified - before).year for before in (0, _LONGEST_RUN)}:
        with suppress(ValueError):
            start = datetime.strptime(f"{year}{text}", "%Y%b%d_%H-%M-%S").replace(tzinfo=zone).timestamp()
            if 0 <= modified - start <= _LONGEST_RUN:
                run.start, run.anchor = start, "logging_dir in the training arguments"


def _date_by_text(run: Run, log: File, zone: tzinfo | None) -> None:
    """The first date in a comment, a field or a checkpoint's path. The name before it may say what it is of."""
    head = log.head(_HEAD_BYTES).decode("latin-1")
    for found in _MOMENT.finditer(head):
        name = re.split(r"[\n,{]", head[max(found.start() - 200, 0) : found.start()])[-1].partition("/")[0]
        if not _OF_ANOTHER_JOB.search(name) and (moment := _seconds(found, log, zone)):
            run.start, run.end = (None, moment) if _OF_THE_END.search(name) else (moment, run.end)
            run.anchor = "a time in the log"
            return


def _seconds(found: re.Match[str], log: File, zone: tzinfo | None) -> float | None:
    """A clock in another zone may be a day ahead of the file's; any more, and the number is no date."""
    moment = parse_date("{}-{}-{}T{}:{}:{}{}".format(*found.groups("")), zone)
    return moment if moment and moment <= (log.modified or moment) + _DAY else None
