"""Stage 1: from what the user named to the items that sources can read, and what their paths tell."""
