"""Sacred's file store as a source."""

DATA = ("run.json", "metrics.json", "info.json")
