"""`Run` objects that a program hands to `export`, as a source."""
