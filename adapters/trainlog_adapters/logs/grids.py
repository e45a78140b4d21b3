"""Numbers in rows and columns that have no names: `[[0.9, 1.1], [0.5, 0.7]]`."""

from typing import Any, NamedTuple

import numpy as np

from trainlog_export.model import Floats

from .assemble.behaviour import are_whole, is_a_curve

MAX_CURVES = 10


class Grid(NamedTuple):
    curves: dict[str, Floats]
    steps: Floats | None = None
    warning: str = ""


def grid_of(name: str, values: Any) -> Grid | None:
    """The curves of the metric `name`, which run along the longer side. None if the numbers are no curves."""
    try:
        rows = _rows(values)
    except ValueError, TypeError, OverflowError:
        return None
    if len(rows) > MAX_CURVES:  # the batches of each epoch, if the rows follow on from each other
        with np.errstate(all="ignore"):
            goes_on = is_a_curve(np.array([row.mean() for row in rows]))
        warning = f"{name} has {len(rows):,} rows of values, which are put one after the other"
        return Grid({name: np.concatenate(rows)}, None, warning) if goes_on else None
    has_steps = len(rows) > 1 and len(set(map(len, rows))) == 1 and _counts(rows[0])
    steps = rows.pop(0) if has_steps else None
    if len(rows) == 1:
        return Grid({name: rows[0]}, steps)
    warning = f"the columns have no names, so they are {name}/0 and so on; a header would name them"
    return Grid({f"{name}/{place}": row for place, row in enumerate(rows)}, steps, warning) if rows else None


def _rows(values: Any) -> list[Floats]:
    if isinstance(values, list) and all(isinstance(row, list) for row in values) and len(set(map(len, values))) > 1:
        return [np.array(row, np.float64).reshape(len(row)) for row in values if row]
    table = np.atleast_2d(np.array(values, np.float64).squeeze())
    if table.ndim > 2:
        raise ValueError("more than rows and columns")
    return list(table.T if table.shape[1] <= min(len(table), MAX_CURVES) else table)


def _counts(column: Floats) -> bool:
    return len(column) > 1 and are_whole(column) and bool((np.diff(column) > 0).mean() >= 0.75)
