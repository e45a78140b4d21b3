"""Takes tasks through one open sink, in the calling process or in a worker: join, match, plan, apply, verify."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ..assemble.draft import Draft
from ..copying import replace
from ..errors import DestinationError, TransientError
from ..options import Options
from ..results import Result, explain
from ..sink import Limits, Sink
from ..source import Item
from ..sync import apply
from ..sync.catalog import Catalog, Project
from ..sync.files import with_digests
from ..sync.match import Match, Matcher
from ..sync.outcome import described, result_of
from ..sync.plan import Plan, plan
from ..sync.undo import Ties, as_undone, plan_undo
from .batches import Problem, Share
from .places import Places
from .runs import Named, named_runs
from .tasks import Task

log = logging.getLogger(__name__)

ATTEMPTS = 4
_BATCH_RUNS = 200
_BATCH_POINTS = 4_000_000
_BATCH_SECONDS = 20


@dataclass
class _Sent:
    """A run whose result waits for the sink to confirm it."""

    result: Result
    plan: Plan | None = None
    project: Project | None = None
    again: Callable[[], _Sent] | None = None
    """For `--replace`, should the run turn out to have been deleted."""


class Exporter:
    def __init__(self, options: Options, sink: Sink | None) -> None:
        self.options, self.catalog, self.places = options, Catalog(sink) if sink else None, Places(options)
        self.ties = Ties()

    def refresh(self) -> None:
        self.places = Places(self.options)
        if self.catalog:
            self.catalog.refresh()

    def export(
        self, tasks: Iterable[Task], progress: Callable[[float], object] = lambda size: None
    ) -> Iterator[Problem]:
        waiting: list[_Sent] = []
        points, began = 0, time.monotonic()
        for task in tasks:
            runs, problems = named_runs(task, self.catalog, progress)
            yield from problems
            taken: dict[str, list[Draft]] = defaultdict(list)
            at_hand = [run.draft for run in runs if run.is_chosen(run.name)]
            for run in runs:
                share = Share(task.size / len(runs), progress)
                waiting += (sent := self._send(run, taken, at_hand, share))
                points += sum(each.result.points for each in sent)
                share.finish()
            is_full = len(waiting) >= _BATCH_RUNS or points > _BATCH_POINTS or time.monotonic() - began > _BATCH_SECONDS
            if is_full or not (self.catalog and self.catalog.sink.batches):
                yield from self._conclude(waiting)
                waiting, points, began = [], 0, time.monotonic()
        yield from self._conclude(waiting)

    def _send(self, run: Named, taken: dict[str, list[Draft]], at_hand: list[Draft], share: Share) -> list[_Sent]:
        try:
            sent = with_retries(lambda: self._try_to_send(run, taken, at_hand, share), self.refresh, run.name)
        except Exception as error:
            self.refresh()
            failed = replace(described(run.draft, run.draft.run, "failed"), name=run.name, error=explain(error))
            return [_Sent(failed)] if run.is_chosen(run.name) else []
        if sent and run.draft.options.replace:
            sent[0].again = lambda: (self._send(run, defaultdict(list), at_hand, share) or sent)[0]
        return sent

    def _try_to_send(
        self, run: Named, taken: dict[str, list[Draft]], at_hand: list[Draft], share: Share
    ) -> list[_Sent]:
        draft, catalog = run.draft, self.catalog
        if not catalog:
            planned = plan(draft, [], run.name, Limits())
            result = replace(result_of(draft, planned), action="planned", resembles=run.lookalikes)
            result.project = draft.options.project or draft.run.project
            return [_Sent(result)] if run.is_chosen(result.name) else []
        project = catalog.project(draft.options, draft.run.project)
        # An export of ours may be on its way back to where it came from.
        items = [entry.item for entry in draft.entries]
        items += [Item(draft.run.source, id=each) for each in draft.fingerprint.ids if items[0].mark]
        if native := next(filter(None, (catalog.sink.holds(project.name, item) for item in items)), None):
            result = replace(described(draft, draft.run, "unchanged"), id=native, project=project.name)
            result.action, result.reason = (
                "kept" if draft.options.undo else "unchanged",
                "it is a run of the destination",
            )
            return [_Sent(result)] if run.is_chosen(result.name) else []
        # A dry run fetches no file of a run that is new anyway.
        is_compared = not self.options.dry_run or any(project.candidates(draft.fingerprint))
        has_files = draft.run.artifacts or draft.run.media
        if draft.options.artifacts and catalog.sink.limits.artifacts and is_compared and has_files:
            draft = replace(draft, run=with_digests(draft.run))
        matches = Matcher(project, catalog.read, self.places.has_moved, taken).matches(draft)
        if draft.options.undo:
            return self._undo(run, matches, project)
        planned = plan(
            draft, matches, run.name_for(matches[0].known if matches else None), catalog.sink.limits, at_hand
        )
        result = replace(result_of(draft, planned), project=project.name)
        if planned.stored and planned.action != "conflict" and planned.is_whole:
            taken[planned.stored.stored.id].append(draft)
        if not run.is_chosen(result.name):
            return []
        if (asked := draft.options.project or draft.run.project) and asked != project.name:
            result.renamed[asked] = project.name
        result.resembles = run.lookalikes if planned.action == "created" else []
        if self.options.dry_run and (planned.whole or planned.removes):
            result.action = "unchanged" if planned.action == "unchanged" else "planned"
            result.id = planned.stored.stored.id if planned.stored else None
            return [_Sent(result, planned, project)]
        result.id = apply.write(planned, project, share.of(result.new_points))
        taken[result.id] += [draft] if planned.is_whole and planned.action != "conflict" else []
        if planned.action not in ("conflict", "deleted") and not self.options.dry_run:
            apply.link_children(planned, result.id, project, catalog)
        if catalog.as_written is not None and planned.whole and planned.stored:
            catalog.as_written[result.id] = planned.mark.text(), planned.whole
        return [_Sent(result, planned, project)]

    def _undo(self, run: Named, matches: list[Match], project: Project) -> list[_Sent]:
        sink, by_id = project.sink, {match.known.stored.id: match for match in matches}
        unseen = {id: sink.reasons_to_keep(project.name, each.known.stored) for id, each in by_id.items() if each.side}
        done = []
        for planned in plan_undo(run.draft, matches, sink.limits, unseen, self.ties):
            id = planned.stored.stored.id if planned.stored else None
            result = replace(result_of(run.draft, planned), id=id, project=project.name)
            if not run.is_chosen(result.name):
                continue
            if id and planned.removes and self.options.dry_run:
                result.action, result.reason = "planned", "it would be removed"
            elif id and planned.removes:
                apply.remove(as_undone(planned, by_id[id]) if sink.remembers_deleted else planned, project)
            result.warnings = [f"{result.name} is kept, as {result.reason}"] * (result.action == "kept")
            done.append(_Sent(result))
        return done

    def _conclude(self, waiting: list[_Sent]) -> Iterator[Result]:
        """Once the sink confirms the runs, remove the copies that they replace, and verify."""
        try:
            refusals = self.catalog.sink.flush() if self.catalog and waiting and not self.options.dry_run else {}
        except Exception as error:
            refusals = {each.result.id or "": explain(error) for each in waiting}
        results: dict[object, Result] = {}
        for sent in waiting:
            result = sent.result
            try:
                if sent.plan and sent.project and result.action not in ("conflict", "deleted"):
                    self._finish(result, sent.plan, sent.project, refusals.get(result.id or ""))
            except Exception as error:
                result.action, result.error = "failed", explain(error)
            if result.action == "deleted" and sent.again:
                self.refresh()
                (result,) = self._conclude([replace(sent.again(), again=None)])
            if sent.plan and result.ok and (shortfall := sent.plan.adapted.run.shortfall):
                result.action, result.error = "failed", shortfall
            key = (result.project, result.id) if result.id and result.ok else id(result)
            results[key] = _combined(results[key], result) if key in results else result
        yield from results.values()

    def _finish(self, result: Result, planned: Plan, project: Project, refusal: str | None) -> None:
        if not (refusal or planned.removes or self.options.verify):
            return
        if planned.whole:
            project.changed(planned.key)
        known = next((each for each in project.under(planned.key) if each.stored.id == result.id), None)
        if refusal and not (known and known.stored.deleted):
            raise DestinationError(refusal)
        if refusal:
            # Some stores tell that a run was deleted only by refusing its id.
            result.action, result.new_points = "deleted", 0
            return
        if not self.options.dry_run:
            apply.remove_copies(planned, result.id or "", project)
        if self.options.verify:
            result.differences, result.not_compared = apply.verify(planned, known, project)
            result.verified = not result.differences


def _combined(first: Result, second: Result) -> Result:
    """One result for a stored run that several sources of the call are parts of."""
    main, other = (second, first) if first.action == "unchanged" != second.action else (first, second)
    sources = [each for each in dict.fromkeys([*main.joined, other.source, *other.joined]) if each != main.source]
    why = list(dict.fromkeys([*main.why_joined, *other.why_joined, "they are parts of one stored run"]))
    new_points, warnings = main.new_points + other.new_points, main.warnings + other.warnings
    return replace(main, joined=sources, why_joined=why, new_points=new_points, warnings=warnings)


def with_retries[T](attempt: Callable[[], T], refresh: Callable[[], None], name: str) -> T:
    """After a failure that may pass, looks at the destination afresh and tries again."""
    try:
        return attempt()
    except TransientError as error:
        log.warning("%s: %s; trying again", name, explain(error))
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential_jitter

    return Retrying(
        retry=retry_if_exception_type(TransientError),
        stop=stop_after_attempt(ATTEMPTS - 1),
        wait=wait_exponential_jitter(multiplier=0.5),
        before=lambda state: refresh(),
        before_sleep=lambda state: log.warning("%s: try %d of %d", name, state.attempt_number + 2, ATTEMPTS),
        reraise=True,
    )(attempt)
