"""Takes surveyed batches to the destination: locks it, gathers tasks, and shares them out."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice

from ..copying import replace
from ..errors import DestinationError
from ..options import Options
from ..rules import Rules
from ..sink import Sink
from .batches import Problem, read_batch
from .exporter import Exporter, with_retries
from .in_worker import export_there, list_there, lost_share, packed
from .kept_choices import with_kept_choices
from .races import with_races_mended
from .survey import Spool, Surveyed
from .tasks import Task, tasks, with_own_names
from .workers import Job, Workers

_LONG_RUN = 1000
"""From so many points on, storing a run takes much longer than all else that is done with it."""


class Delivery:
    def __init__(self, options: Options, sink: Sink | None, rules: Rules, spool: Spool, workers: Workers) -> None:
        self.exporter = Exporter(options, sink)
        self._options, self._sink, self._rules, self._spool, self._workers = options, sink, rules, spool, workers
        self._is_prepared = False

    def as_dry_run(self) -> Delivery:
        dry = Delivery(replace(self._options, dry_run=True), self._sink, self._rules, self._spool, self._workers)
        dry.exporter.ties = self.exporter.ties
        return dry

    def export(
        self, surveyed: Sequence[Surveyed], is_due: Callable[[Task], bool] = lambda task: True
    ) -> Generator[Problem]:
        with ExitStack() as held:
            # Put off until there is a run to write, so that a call that finds nothing creates nothing.
            if is_locked := any(each.parts != [] for each in surveyed):
                self.lock(held, self._reading_ahead(surveyed := list(surveyed)))
                self._let_workers_list(surveyed)
            surveyed = with_kept_choices(surveyed, self.exporter.catalog)
            if not is_locked and any(each.parts for each in surveyed):
                self.lock(held)
            held.callback(self._workers.close)
            yield from (problem for each in surveyed for problem in each.problems)
            # Stores come one after the other, so that each finds what the others have brought.
            rounds: dict[str, list[Surveyed]] = defaultdict(list, {"": []})
            for each in surveyed:
                if each.parts != []:
                    rounds["" if each.parts else each.batch.entries[0].source].append(each)
            planned = [self.tasks(members) for members in rounds.values() if members]
            named = iter(with_own_names([task for each in planned for task in each]))
            for number, count in enumerate(map(len, planned)):
                if number:
                    self.exporter.refresh()
                yield from self._export_round([task for task in islice(named, count) if is_due(task)], number)

    def tasks(self, surveyed: Sequence[Surveyed]) -> list[Task]:
        surveyed = [each.with_rules(self._rules) for each in surveyed]
        if catalog := self.exporter.catalog:
            parts = (part for each in surveyed for part in each.parts or ())
            for project in dict.fromkeys(catalog.project(part.options, part.project) for part in parts):
                # A destination that fails does so again for each run, and is reported then.
                with suppress(DestinationError):
                    with_retries(project.listed, catalog.refresh, catalog.sink.address)
        return tasks(surveyed, catalog, self.exporter.places.has_moved)

    def loaded(self, task: Task) -> Task:
        return replace(task, members=[self._spool.get(member) for member in task.members])

    def lock(self, held: ExitStack, meanwhile: Iterable[object] = ()) -> None:
        sink, options = self._sink, self._options
        if sink and not options.dry_run and not (options.undo and sink.path and not sink.path.exists()):
            from .locking import prepared_and_locked

            held.enter_context(prepared_and_locked(sink, not self._is_prepared, meanwhile))
            self._is_prepared = True
            self.exporter.refresh()

    def _reading_ahead(self, surveyed: list[Surveyed]) -> Iterator[None]:
        """Each step reads a run of a tracker's store into the list. One with a problem is read again in its turn."""
        for number, each in enumerate(surveyed):
            if each.parts is None:
                drafts, problems = read_batch(each.batch)
                if not problems:
                    surveyed[number] = self._spool.put(replace(each, drafts=drafts))
                    self._workers.progress(each.batch.size)
                yield

    @property
    def _options_there(self) -> Options:
        """Workers write under our lock, and may have another working folder."""
        return replace(self._options, dest=str(self._sink.path)) if self._sink and self._sink.path else self._options

    def _suited_jobs(self, due: Sequence[Task]) -> int | None:
        if not self._sink:
            return None
        new = (member for task in due if task.is_new for member in task.members)
        runs = (each.drafts if isinstance(each.drafts, list) else each.parts or () for each in new)
        points = sum(sum(run.fingerprint.counts.values()) for some in runs for run in some)
        return 1 if self._sink.one_writer and points > _LONG_RUN * len(due) else self._sink.jobs

    def _let_workers_list(self, surveyed: Sequence[Surveyed]) -> None:
        """They would be idle while the caller lists the destination and gathers tasks."""
        if self._sink and self._sink.jobs != 1:
            projects = {part.project for each in surveyed for part in each.parts or ()}
            self._workers.meanwhile(partial(list_there, self._options_there, projects))

    def _export_round(self, due: Sequence[Task], number: int) -> Iterator[Problem]:
        sink, exporter, workers = self._sink, self.exporter, self._workers
        options = self._options_there
        there = partial(export_there, options, exporter.ties, None if workers.is_cluster else number)
        job = Job(partial(exporter.export, progress=workers.progress), there, lost_share, self.loaded, packed)
        outcomes = workers.do(job, due, self._suited_jobs(due))
        is_locked = not sink or options.dry_run or "://" not in sink.address.removeprefix("sqlite://")
        return outcomes if is_locked else with_races_mended(outcomes, due, exporter, self.loaded)
