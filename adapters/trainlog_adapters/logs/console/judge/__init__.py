"""From the columns of the whole log to runs: what counts, where launches begin, and what each number is."""
