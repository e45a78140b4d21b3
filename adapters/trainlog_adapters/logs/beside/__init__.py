"""The files beside a log, which add to its run."""
