"""The rule that decides whether two sources are joined, and whether a source is a stored run.

docs/internals/runs.md has it as a table.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from itertools import product

from ..copying import replace
from ..discover.paths import is_numbered
from .continuation import LONGEST_PAUSE, begins_near_end, continues
from .evidence import Evidence, from_fingerprints, probes_agree, written_differently
from .fingerprint import Fingerprint, Origin


class Reason(Enum):
    """Why two things are one run, the strongest first."""

    ASKED = "--join was given"
    ID = "the same id in a tracker"
    PLACE = "the same points in the same place"
    CLOCK = "the same points at the same times"
    FOLDER = "the same points in one run's folder"
    NAME = "the same points under the same name"
    MOVED = "the same points, and no longer in the old place"
    WRITING = "the same points, written differently"
    CONTINUATION = "one continues the other"
    SUPPLEMENT = "results that lie beside their training"

    @property
    def strength(self) -> int:
        return -list(Reason).index(self)


def why_same(
    a: Fingerprint, b: Fingerprint, evidence: Evidence, has_moved: Callable[[], bool] = lambda: False
) -> Reason | None:
    """None if they are two runs. `has_moved` says whether `b` is a stored run whose place no longer holds it."""
    if not set(a.ids).isdisjoint(b.ids):
        # W&B's ids are unique only within a project, and may be chosen by hand.
        return None if evidence.shared == "disagree" and abs(a.span[0] - b.span[0]) > 1 else Reason.ID
    if not _trackers(a).isdisjoint(_trackers(b)):
        return None
    if evidence.shared == "distinctive" and (reason := _by_distinctive_points(a, b, evidence, has_moved)):
        return reason
    if evidence.shared == "not distinctive" and (reason := _by_common_points(a, b, evidence, has_moved)):
        return reason
    if continues(a, b, evidence) or continues(b, a, evidence):
        return Reason.CONTINUATION
    if evidence.shared == "none" and (_supplements(a, b) or _supplements(b, a)):
        return Reason.SUPPLEMENT
    return None


def _by_distinctive_points(
    a: Fingerprint, b: Fingerprint, evidence: Evidence, has_moved: Callable[[], bool]
) -> Reason | None:
    if share_place(a, b):
        return Reason.PLACE
    if evidence.same_clock:
        return Reason.CLOCK
    if _share_folder(a, b):
        return Reason.FOLDER
    if evidence.params_differ:
        return None
    if share_name(a, b):
        return Reason.NAME
    # A run in a tracker is a record of its own, which mere likeness does not tie to one in another.
    if written_differently(a, b) and not (a.ids and b.ids) and not _rivals(a, b):
        return Reason.WRITING
    return Reason.MOVED if has_moved() else None


def _by_common_points(
    a: Fingerprint, b: Fingerprint, evidence: Evidence, has_moved: Callable[[], bool]
) -> Reason | None:
    if evidence.params_differ:
        return None
    if share_place(a, b):
        return Reason.PLACE
    if _share_folder(a, b) and (evidence.identical or (evidence.measured and written_differently(a, b))):
        return Reason.FOLDER
    if evidence.identical and share_name(a, b):
        return Reason.NAME
    # Renaming a folder keeps the dates of its files.
    return Reason.MOVED if evidence.identical and a.span == b.span and has_moved() else None


def may_be_same(a: Fingerprint, b: Fingerprint, has_moved: Callable[[], bool] = lambda: False) -> bool:
    """Whether it is worth comparing their points."""
    if share_place(a, b) or not set(a.ids).isdisjoint(b.ids):
        return True
    best = from_fingerprints(a, b)
    if a.supplement != b.supplement and why_same(a, b, replace(best, shared="none")):
        return True
    return why_same(a, b, best, has_moved) is not None


def likeliest[T](matches: Sequence[tuple[T, Reason, int]]) -> tuple[T, Reason, int] | None:
    """Of the runs that one source may be, each with the reason and the number of shared points, the one it is.

    None if only circumstances speak for it, and speak as well for another.
    """
    ranked = sorted(matches, key=lambda match: (match[1].strength, match[2]), reverse=True)
    is_tie = len(ranked) > 1 and ranked[0][1:] == ranked[1][1:]
    return None if not ranked or (is_tie and ranked[0][1].strength <= Reason.WRITING.strength) else ranked[0]


def resembles(a: Fingerprint, b: Fingerprint) -> bool:
    """Whether a user might take them for one run, whatever the rule says."""
    is_beside = a.leader.folder and (a.leader.folder == b.leader.folder or a.leader.family == b.leader.family)
    is_alike = a.stretch and a.stretch.metrics[0] in b.counts
    if is_beside and is_alike and (begins_near_end(a.stretch, b.stretch) or begins_near_end(b.stretch, a.stretch)):
        return True
    return bool(probes_agree(a, b)) and min(map(len, (*a.probes.values(), *b.probes.values()))) > 1


def share_place(a: Fingerprint, b: Fingerprint) -> bool:
    return any(ours.place and ours.place == theirs.place for ours in a.origins for theirs in b.origins)


def share_name(a: Fingerprint, b: Fingerprint) -> bool:
    return any(ours.name == theirs.name for ours in a.origins for theirs in b.origins)


def _share_folder(a: Fingerprint, b: Fingerprint) -> bool:
    """Whether they lie in a folder that is one run's: a file in it goes by the folder's name, or by none of its own."""

    def is_one_runs(ours: Origin, theirs: Origin) -> bool:
        is_nameless = is_numbered(ours.name.rpartition("/")[2]) and is_numbered(theirs.name.rpartition("/")[2])
        return ours.folder in (ours.place, theirs.place) or (is_nameless and ours.writing != theirs.writing)

    pairs = _rivals(a, b) or product(a.origins, b.origins)
    return any(x.folder and x.folder == y.folder and is_one_runs(x, y) for x, y in pairs)


def _rivals(a: Fingerprint, b: Fingerprint) -> list[tuple[Origin, Origin]]:
    """Files that are written alike from the same step on. A third one that agrees with both does not make them one:
    with the same seed, a training that stops early is the beginning of one that goes on."""
    return [(x, y) for x, y in product(a.origins, b.origins) if (x.writing, x.first) == (y.writing, y.first)]


def _trackers(fingerprint: Fingerprint) -> set[str]:
    return {each.partition(":")[0] for each in fingerprint.ids}


def _supplements(results: Fingerprint, training: Fingerprint) -> bool:
    kinds = {each.step_from if each.step_from in ("epoch", "record number") else "" for each in (results, training)}
    is_near = abs(results.span[1] - training.span[1]) <= LONGEST_PAUSE
    is_beside = any(origin.folder and origin.folder == results.leader.folder for origin in training.origins)
    return results.supplement and not training.supplement and len(kinds) == 1 and is_near and is_beside
