"""Reads `.curves` files, which have a line for each metric: `loss 10:0.9 20:0.7`."""

from collections.abc import Iterator

import numpy as np

from trainlog_export.errors import SourceError
from trainlog_export.files import Folder
from trainlog_export.model import Run, Series
from trainlog_export.source import Item, Reading, Source


class CurvesSource(Source):
    def formats(self) -> list[str]:
        return ["curves"]

    def find(self, folder: Folder, reading: Reading) -> Iterator[Item]:
        for name in [name for name in folder.files if name.endswith(".curves")]:
            file = folder.take(name)
            yield Item(str(file.path), file.path, (file,))

    def read(self, item: Item, reading: Reading) -> list[Run]:
        run = Run(format="curves")
        with item.files[0].open() as lines:
            for number, line in enumerate(lines, 1):
                try:
                    key, *points = line.decode().split() or [""]
                    pairs = [(int(step), float(value)) for step, value in (each.split(":") for each in points)]
                    steps = np.array([step for step, _ in pairs], np.int64)
                except (ValueError, OverflowError) as error:
                    raise SourceError(f"line {number} is not NAME STEP:VALUE ...; correct it") from error
                if key in run.metrics:
                    raise SourceError(f"line {number} repeats {key!r}; put all its points on one line")
                if pairs:
                    run.metrics[key] = Series(steps, np.array([value for _, value in pairs]))
                    # Without a line break after it, the last value may still lack digits.
                    run.unfinished = None if line.endswith(b"\n") else key
        return [run]
