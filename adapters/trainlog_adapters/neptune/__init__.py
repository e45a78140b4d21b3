"""Neptune's Parquet export and its client's local queue as sources."""
