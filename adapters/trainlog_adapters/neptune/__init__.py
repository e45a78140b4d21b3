"""Neptune's Parquet export and its client's local queue as sources."""

QUEUE, EXPORT = "neptune_queue", "neptune_export"
# Not compiled here, since most searches never need them.
LOG = r"data-\d+\.log"
CONTAINER = r"(?:(\w+?)__)?([0-9a-f]{8}-[0-9a-f-]{27})(?:__.*)?"
