"""Stage 3: a run as the user wants it, within the limits of the destination."""
