"""Comet's offline experiments as a source."""

EXPERIMENT, MESSAGES = "experiment.json", "messages.json"
