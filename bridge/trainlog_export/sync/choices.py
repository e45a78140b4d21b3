"""Sets the options that are given now beside the choices that a stored run was written with."""

from collections.abc import Sequence

from ..adapt.choices import shaped
from ..assemble.draft import Draft
from ..copying import replace
from ..identity.fingerprint import contains
from ..options import CHOICES, DATING, DESCRIBING, SHAPING, Options
from .mark import Mark

IN_PLACE = (*DESCRIBING, *SHAPING)
"""The choices in which `options_for` may differ from the mark, which then has to be written again."""


def options_for(draft: Draft, mark: Mark) -> Options:
    """Those that make a source comparable with the stored run: its points shaped as they were, described as now."""
    as_before = DATING if shapes_alike(draft, mark) else (*DATING, *SHAPING)
    options = draft.options.without(as_before).keeping(mark.choices, CHOICES)
    kept = {name: mark.choices[name] for name in options.unset if name in as_before and name in mark.choices}
    return replace(options, **kept) if kept else options


def shapes_alike(draft: Draft, mark: Mark) -> bool:
    """Whether the options given now leave the stored points as they are, as excluding a metric that it lacks does."""
    now = draft.options.keeping(mark.choices, SHAPING)
    if not changed_choices(now, mark, SHAPING):
        return True
    if mark.has_more or not contains(draft.run, mark.fingerprint):
        return False

    def shape(options: Options) -> object:
        run, names = shaped(draft.run, options, options.to)
        return names, run.points, run.summary.keys(), [each.key for each in run.media]

    return shape(now) == shape(replace(now.without(SHAPING), unset=[]).keeping(mark.choices, SHAPING))


def changed_choices(options: Options, mark: Mark, kinds: Sequence[str]) -> list[str]:
    return [name for name in kinds if options.choices.get(name) != mark.choices.get(name)]
