"""Stage 4: finds a run at the destination, plans what to do, does it, and verifies."""
