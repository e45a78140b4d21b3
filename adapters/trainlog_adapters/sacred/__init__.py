"""Sacred's file store as a source."""
