"""Trackio's databases and Parquet exports as a source."""
