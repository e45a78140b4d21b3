"""Aim's repositories as a source."""

DATABASE = "run_metadata.sqlite"
