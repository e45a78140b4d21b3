"""Readers of CSV, TSV and other separated text."""
