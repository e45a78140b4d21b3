"""The command: its arguments, its progress and what it prints."""

from .arguments import main

__all__ = ["main"]
