"""No lock reaches from one machine to another, so two exports into one server may both create a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from ..errors import DestinationError
from ..identity.rule import may_be_same
from ..results import Result
from ..sync.match import is_same_export
from .batches import Problem
from .exporter import Exporter
from .tasks import Task


def with_races_mended(
    outcomes: Iterable[Problem], tasks: Sequence[Task], exporter: Exporter, loaded: Callable[[Task], Task]
) -> Iterator[Problem]:
    """Looks at the destination again after a round, and exports once more each task whose new run has got a twin.

    That removes one of the two. A twin that is still being written is left to its own export, which will see ours.
    """
    created: list[Result] = []
    for outcome in outcomes:
        created += [outcome] if isinstance(outcome, Result) and outcome.action == "created" else []
        yield outcome
    if not created or not exporter.catalog:
        return
    with suppress(DestinationError):
        exporter.refresh()
        ours = {result.id: result for result in created}
        raced = {}
        for name in {result.project or "" for result in created}:
            project = exporter.catalog.named(name)
            for known in project.with_stored_ids(ours):
                own = known.mark.fingerprint
                for other in project.candidates(own):
                    theirs, stored = other.mark.fingerprint, other.stored
                    is_foreign = stored.id not in ours and stored.complete and not stored.deleted
                    if is_foreign and is_same_export(known, other) and may_be_same(own, theirs):
                        raced[ours[known.stored.id].source, own.leader.number] = ours[known.stored.id]
        sources = {source for source, _ in raced}
        again = (
            task for task in tasks if any(e.item.address in sources for m in task.members for e in m.batch.entries)
        )
        for outcome in exporter.export(map(loaded, again)):
            for result in raced.values() if isinstance(outcome, Result) and outcome.ok else ():
                if isinstance(outcome, Result) and (result.source, result.split) == (outcome.source, outcome.split):
                    result.id = outcome.id
