"""Sums a run up as a result."""

from __future__ import annotations

import numpy as np

from .draft import Draft
from .mark import is_id
from .metric_names import is_loss
from .model import Floats, Run
from .points import main_metric, per_layout
from .results import Action, Result
from .secrets import text_without_secrets

_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 16


def provenance(draft: Draft) -> dict[str, str]:
    """Tags that say how the run was come by. Those of a first export travel on with it."""
    run = draft.run
    source_id = next(filter(is_id, draft.identities), None)
    tags = {
        "time": run.time,
        "anchor": run.anchor,
        "format": run.format,
        "source_id": source_id,
        "parent_id": run.parent,
    }
    tags["step"] = None if run.step_from == "step" else run.step_from
    return {f"trainlog.{name}": run.tags.get(f"trainlog.{name}", value) for name, value in tags.items() if value}


def described(draft: Draft, run: Run, action: Action) -> Result:
    """`run` is the draft's as it goes to the destination."""
    ranges = per_layout(run.metrics, lambda series: (int(series.step.min()), int(series.step.max()))).values()
    main = main_metric({key: series for key, series in run.metrics.items() if is_loss(key)} or run.metrics)
    addresses = dict.fromkeys(text_without_secrets(entry.item.address) for entry in draft.entries)
    return Result(
        name=run.name,
        source=run.source,
        action=action,
        format=run.format,
        joined=[address for address in addresses if address != run.source],
        source_id=(run.id or next(filter(is_id, draft.identities), "")).partition(":")[2] or None,
        points=run.points,
        metrics=len(run.metrics),
        step=run.tags.get("trainlog.step", run.step_from),
        steps=[min(first for first, _ in ranges), max(last for _, last in ranges)] if ranges else None,
        time=run.tags.get("trainlog.time", run.time),
        anchor=run.tags.get("trainlog.anchor", run.anchor) or None,
        start=run.start,
        end=run.end,
        artifact_bytes=sum(each.size for each in run.artifacts),
        main_metric=main,
        sparkline=sparkline(run.metrics[main].value) if main else "",
        skipped=dict(+run.skipped),
        warnings=list(run.warnings),
    )


def sparkline(values: Floats) -> str:
    finite = values[np.isfinite(values)]
    if not len(finite):
        return ""
    finite = finite / max(np.abs(finite).max(), 1e-300)
    edges = np.linspace(0, len(finite), min(len(finite), _SPARKLINE_WIDTH) + 1).astype(int)
    means = np.add.reduceat(finite, edges[:-1]) / np.diff(edges)
    levels = (means - means.min()) / max(np.ptp(means), 1e-9) * (len(_BARS) - 1)
    return "".join(_BARS[level] for level in np.rint(levels).astype(int))
