"""What a worker does with its share of the tasks, and what stands for them if it fails."""

from collections.abc import Iterable
from contextlib import ExitStack, closing

from .. import registry
from ..copying import replace
from ..errors import DestinationError
from ..options import Options
from ..results import failure
from ..sync.undo import Ties
from .batches import Problem
from .exporter import Exporter
from .survey import pickled
from .tasks import Task

_exporters: dict[int, Exporter] = {}


def _exporter_there(options: Options, round: int | None) -> Exporter:
    """A process of ours keeps its sink for a round. A cluster's call may be run again, so it starts afresh."""
    if round in _exporters:
        return _exporters[round]
    exporter = Exporter(options, registry.open_sink(options.to, options.target) if options.to else None)
    return exporter if round is None else _exporters.setdefault(round, exporter)


def list_there(options: Options, projects: Iterable[str | None]) -> None:
    if catalog := _exporter_there(options, 0).catalog:
        for own in projects:
            catalog.project(options, own).listed()


def export_there(options: Options, ties: Ties, round: int | None, share: list[Task]) -> list[Problem]:
    exporter = _exporter_there(options, round)
    exporter.ties = ties
    with closing(exporter.catalog.sink) if exporter.catalog and round is None else ExitStack():
        return list(exporter.export(share))


def packed(task: Task) -> Task:
    return replace(task, members=[pickled(member) for member in task.members])


def lost_share(share: list[Task], error: Exception) -> list[Problem]:
    lost = DestinationError(f"its worker failed ({error}); run the same command again")
    entries = [member.batch.entries[0] for task in share for member in task.members]
    return [failure(entry.name, entry.item.address, lost) for entry in entries]
