"""A run on its way through the bridge, with what is known of where it came from."""

import re
from dataclasses import dataclass
from typing import Literal

from ..copying import replace
from ..discover.entry import Entry
from ..identity.fingerprint import Fingerprint
from ..identity.rule import Reason
from ..model import Run
from ..options import Options

MODIFICATION_TIME = "modification time"
LAST_COMMIT = "last commit"
FILE_TIMES = (MODIFICATION_TIME, LAST_COMMIT)
"""The anchors that only say by when a run was over, the worse first."""

type Arrival = tuple[float, Literal["reached", "written"]]
"""Under `--follow`: at this time a new checkpoint reached the last of the new points, or all of them were written."""


@dataclass(frozen=True, eq=False)
class Draft:
    """One training as it was read, or several that were joined."""

    run: Run
    fingerprint: Fingerprint
    entries: tuple[Entry, ...]
    """Everything that it was made from, the leading item first."""
    options: Options
    """Those that apply to this run."""
    modified: float | None = None
    """When its file was last written."""
    has_span: bool = True
    """False where points are 1 ms apart for want of anything better."""
    opening: str = ""
    ending: str = ""
    """How the leading item's file begins and ends, as `growth` gives it. An item of several files has no ending."""
    trainings: int = 1
    """How many that file holds under this name."""
    modified_by: str = MODIFICATION_TIME
    """What gave `modified`."""
    joins: tuple[Reason, ...] = ()
    arrival: Arrival | None = None
    homes: frozenset[str] = frozenset()
    """The ids of the stored runs that were exported from its place. Runs that were exported apart stay apart."""

    def lies_beside(self, other: Draft) -> bool:
        """Whether one file, or one store of our own exports, holds both as runs of their own."""
        ours, theirs = (
            {(each.place, each.number, draft.run.project) for each in draft.fingerprint.origins if each.place}
            for draft in (self, other)
        )
        # One training may have been exported to several folders that lie side by side.
        entries = self.entries if ours.isdisjoint(theirs) else [each for each in self.entries if not each.item.mark]
        return not set(map(_holder, entries)).isdisjoint(map(_holder, other.entries))

    @property
    def position(self) -> tuple[float, str, int]:
        """Sorts `checkpoint-500` before `checkpoint-1000`, and the runs of a store by their start."""
        item = self.entries[0].item
        return len(item.address) if item.path else self.run.start or 0, item.address, self.fingerprint.leader.number

    def with_run(self, **changes: object) -> Draft:
        return replace(self, run=replace(self.run, **changes))  # type: ignore[arg-type]


def _holder(entry: Entry) -> tuple[str, str]:
    """The file or store. Exports that are folders do not say where their store begins."""
    item = entry.item
    if not item.mark:
        return entry.source, item.address
    return entry.source, "" if item.path else re.sub(r"[#/][^#/]*$", "", item.address)
