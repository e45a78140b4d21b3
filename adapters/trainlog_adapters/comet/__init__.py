"""Comet's offline experiments as a source."""
