"""Stage 2: from items to whole runs. Reads, splits, removes secrets, places in time and joins."""
