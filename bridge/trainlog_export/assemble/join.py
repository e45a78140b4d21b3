"""Makes one draft of those that the rule takes for the same run."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence

from ..copying import replace
from ..identity.comparison import Comparison, compare_runs
from ..identity.continuation import begins_late
from ..identity.evidence import from_points, is_coarse
from ..identity.index import Index
from ..identity.rule import Reason, likeliest, may_be_same, why_same
from ..model import Series
from ..options import Options
from ..points import selected
from .draft import Draft
from .merge import merged

_BEFORE_A_JOB = 100


def joined(drafts: Sequence[Draft]) -> list[Draft]:
    """In the order of their paths. The outcome does not depend on the order in which they are given."""
    if len(drafts) > 1:
        asked: dict[int | None, list[Draft]] = defaultdict(list)
        for draft in sorted((draft for draft in drafts if draft.options.join), key=_by_first_step):
            asked[draft.options.join_group].append(draft)
        drafts = [draft for draft in drafts if not draft.options.join]
        drafts += [_all_merged(together, Reason.ASKED) for together in asked.values()]
        # Jobs are put end to end first: a file that holds the whole run differs from a job whose work was done again.
        if any(begins_late(draft.fingerprint.stretch) for draft in drafts):
            chains = _gather(sorted(drafts, key=_by_first_step), [Reason.CONTINUATION], _end_of_chain)
            drafts = [_all_merged(jobs, Reason.CONTINUATION) for _, jobs in chains]
        # A join may bring the clock by which two runs turn out to be copies, so go on until nothing more joins.
        count = 0
        while len(drafts) not in (1, count):
            count, drafts = len(drafts), [run for run, _ in _gather(sorted(drafts, key=_by_rank), Reason, merged)]
    return sorted(drafts, key=lambda draft: draft.position)


def judge(a: Draft, b: Draft) -> tuple[Reason, Comparison] | None:
    """Why the two are one run, if they are, and how the first compares with the second."""
    ours, theirs = a.fingerprint, b.fingerprint
    if (a.homes and b.homes and a.homes.isdisjoint(b.homes)) or not may_be_same(ours, theirs):
        return None
    comparison = compare_runs(a.run, b.run, is_coarse(ours, theirs))
    reason = why_same(ours, theirs, from_points(ours, theirs, comparison, (a.run.params, b.run.params)))
    # Trainings in one file were told apart when it was read, unless one is the resume of the one above it.
    is_resume = reason is Reason.CONTINUATION and ours.leader.number > theirs.leader.number
    if reason and (not a.lies_beside(b) or is_resume or reason is Reason.ID):
        return (reason, comparison) if is_allowed(reason, a.options) and is_allowed(reason, b.options) else None
    return None


def is_allowed(reason: Reason, options: Options) -> bool:
    """`--split` joins no resumes, and `--no-join` only what has the same id or the same place."""
    if options.join is False:
        return reason in (Reason.ID, Reason.PLACE)
    return not (options.split and reason is Reason.CONTINUATION)


def _gather(
    drafts: Sequence[Draft], accepted: Container[Reason], add: Callable[[Draft, Draft, Reason], Draft]
) -> list[tuple[Draft, list[Draft]]]:
    """Each run as `add` makes it, with the drafts that went into it."""
    runs: list[Draft] = []
    members: list[list[Draft]] = []
    index: Index[int] = Index()
    for draft in drafts:
        matches = [
            (number, verdict[0], verdict[1].shared * (verdict[0] is not Reason.CONTINUATION))
            for number in index.candidates(draft.fingerprint)
            if (verdict := judge(draft, runs[number])) and verdict[0] in accepted
        ]
        if match := likeliest(matches):
            number, reason, _ = match
            runs[number] = add(runs[number], draft, reason)
            members[number].append(draft)
        else:
            number = len(runs)
            runs.append(draft)
            members.append([draft])
        index.add(number, runs[number].fingerprint)
    return list(zip(runs, members, strict=True))


def _end_of_chain(chain: Draft, job: Draft, reason: Reason) -> Draft:
    """All that the next job is judged against. That begins no earlier than this one, so older points can go."""
    first = job.fingerprint.first_step

    def since_job(series: Series) -> slice:
        is_since = series.step >= first
        return slice(max((int(is_since.argmax()) if is_since.any() else len(series)) - _BEFORE_A_JOB, 0), None)

    end = merged(chain.with_run(metrics=selected(chain.run.metrics, since_job)), job, reason)
    return replace(end, fingerprint=end.fingerprint.including(chain.fingerprint))


def _all_merged(drafts: Sequence[Draft], reason: Reason) -> Draft:
    """Half by half, so that the first points are not copied again for each later job."""
    if len(drafts) == 1:
        return drafts[0]
    half = (len(drafts) + 1) // 2
    return merged(_all_merged(drafts[:half], reason), _all_merged(drafts[half:], reason), reason)


def _by_first_step(draft: Draft) -> tuple[object, ...]:
    return draft.fingerprint.first_step, draft.fingerprint.span, draft.position


def _by_rank(draft: Draft) -> tuple[object, ...]:
    return draft.fingerprint.leader.rank, -draft.run.points, draft.position
