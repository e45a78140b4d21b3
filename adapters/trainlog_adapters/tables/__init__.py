"""Runs as long tables in CSV or Parquet: a file for each run, and in it a row for each point."""

import re

COLUMNS = ("run", "key", "step", "epoch", "time", "value")
REQUIRED_COLUMNS = ("run", "key", "step", "value")
FILES_FOLDER = "_trainlog_files"
"""Holds a project's media and artifacts. Readers of a Parquet folder pass over names that begin with `_`."""
ID = re.compile(r".+-[0-9a-f]{8}", re.DOTALL)
"""How the table of a run is named, without its ending."""
