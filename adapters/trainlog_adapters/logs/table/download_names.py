"""What the names of files downloaded from TensorBoard's and W&B's pages say."""

from __future__ import annotations

import re

TENSORBOARD_NAME = re.compile(
    r"run[-_](?P<run>.*?)(?:_?(?P<phase>train|validation))?[-,]tag[-_](?P<tag>.+?)(?: ?\(\d+\))?\.(?:csv|json)"
)


def download_group(file_name: str) -> str | None:
    """The same text for the files of one folder that may hold charts of the same runs."""
    if named := TENSORBOARD_NAME.fullmatch(file_name):
        return "run " + named["run"]
    return "wandb" if file_name.startswith("wandb_export") else None
