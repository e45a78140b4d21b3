"""Adds to a log's runs what the files beside it say: params, final results, a start and an ending."""

from contextlib import suppress

from trainlog_export.files import File
from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..patterns import regex
from .dates import add_date
from .endings import add_status, add_stopping_place
from .neighbours import Neighbours
from .results import add_results, add_summary
from .settings import add_settings

_INSIDE_A_RUN = regex(r"(?i)logs?|checkpoint[-_]\d+")


def add_companions(runs: list[Run], log: File, reading: Reading) -> None:
    folders = [Neighbours.at(log.path.parent)]
    if _INSIDE_A_RUN.fullmatch(log.path.parent.name):
        folders.append(Neighbours.at(log.path.parent.parent))
    add_settings(runs, log, folders)
    run = runs[-1]
    if run.status == "finished":
        with suppress(OSError):
            add_status(run, log, folders[0])
    if len(runs) > 1 or run.supplement:
        return
    add_results(run, log, folders)
    add_summary(run, folders[0])
    if reading.memory is None:  # a run that is followed has not stopped
        add_stopping_place(run)
    if run.time != "recorded" and run.start is None:
        add_date(run, log, reading.timezone)
