"""Readers of histories saved in binary formats."""
