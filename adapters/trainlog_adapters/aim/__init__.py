"""Aim's repositories as a source."""
