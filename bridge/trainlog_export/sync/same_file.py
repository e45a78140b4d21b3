"""Tells by its bytes whether a source's file is the one that a stored run was made from, however it is read now."""

from .. import growth
from ..assemble.draft import Draft
from ..files import HEAD_BYTES
from ..identity.rule import share_place
from .mark import Mark


def is_same_file(draft: Draft, mark: Mark) -> bool:
    """Whether the source's file is the one that was exported, by its name and its first bytes."""
    files, ours, theirs = draft.entries[0].item.files, draft.fingerprint, mark.fingerprint
    if not (mark.opening and files and (ours.leader.name == theirs.leader.name or share_place(ours, theirs))):
        return False
    is_shorter = growth.size_in(mark.opening) < growth.size_in(draft.opening)
    return mark.opening == draft.opening or (is_shorter and growth.begins_as(files[0], mark.opening))


def has_only_grown(draft: Draft, mark: Mark) -> bool:
    """Whether all that was exported is the beginning of the same file."""
    ours, theirs = draft.fingerprint.leader, mark.fingerprint.leader
    # It gives fewer points only if it is now cut into several trainings, or an earlier release read it wrongly.
    is_no_smaller = sum(mark.fingerprint.counts.values()) <= draft.run.points
    is_no_smaller |= draft.trainings > 1 or is_unchanged(draft, mark)
    if mark.has_more or not is_no_smaller or (ours.name, ours.number) != (theirs.name, theirs.number):
        return False
    if not mark.written:  # format 1 has no ending
        return growth.size_in(mark.opening) < HEAD_BYTES and bool(draft.ending)
    file, size = draft.entries[0].item.files[0], growth.size_in(mark.ending)
    return bool(size) and growth.ending(file, mark.opening, size) == mark.ending


def is_unchanged(draft: Draft, mark: Mark) -> bool:
    return draft.opening == mark.opening and mark.ending in (draft.ending, "")
