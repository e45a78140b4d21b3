"""Readers of JSON lines, arrays and documents."""
