"""The `monitor.csv` of stable-baselines3 and OpenAI Baselines: the reward, length and time of each episode."""

import numpy as np

from trainlog_export.model import Run
from trainlog_export.source import Reading

from ..assemble.cells import Field
from ..dialects.frameworks import MONITOR
from ..patterns import regex
from ..scalars import parse_number
from .layout import Layout
from .reader import Table

_START = regex(r't_start"+: ?(\d+(?:\.\d+)?)')
_ENVIRONMENT = regex(r'env_id"+: ?"+([^"]+)')


class Monitor(Table):
    """An episode's step is the number of timesteps up to its end, as on the library's own plots."""

    def __init__(self, layout: Layout, decimal_commas: bool, head: str, reading: Reading) -> None:
        super().__init__(layout, decimal_commas, MONITOR, reading)
        title = head[: layout.body_at]
        self._start, self._environment = _START.search(title), _ENVIRONMENT.search(title)
        self._timesteps = 0.0

    def add(self, count: int, fields: list[Field]) -> None:
        by_name = {field.name.lower(): field for field in fields}
        if lengths := by_name.get("l"):
            steps = self._timesteps + np.cumsum([parse_number(cell) or 0 for cell in lengths.values])
            self._timesteps = steps[-1]
            fields = [*fields, Field("timesteps", lengths.rows, list(map(str, steps.tolist())))]
        if self._start and (elapsed := by_name.get("t")):
            start, seconds = float(self._start[1]), map(parse_number, elapsed.values)
            clock = ["" if each is None else str(start + each) for each in seconds]
            fields = [*fields, Field("timestamp", elapsed.rows, clock)]
        super().add(count, fields)

    def runs(self) -> list[Run]:
        runs = super().runs()
        for run in runs:
            run.supplement, run.step_from = True, "the sum of the episodes' lengths"
            if self._environment and self._environment[1] != "None":
                run.params["env_id"] = self._environment[1]
        return runs
