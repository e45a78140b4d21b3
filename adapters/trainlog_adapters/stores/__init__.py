"""What the sources of other trackers' stores share. It knows none of them, and uses only the public contracts."""
