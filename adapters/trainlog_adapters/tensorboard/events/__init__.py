"""The event file format."""
