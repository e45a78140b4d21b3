"""ClearML's offline sessions as a source."""

TASK, EVENTS, CONSOLE = "task.json", "metrics.jsonl", "log.jsonl"
