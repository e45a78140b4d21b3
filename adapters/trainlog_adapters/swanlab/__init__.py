"""SwanLab's local folders as a source."""
