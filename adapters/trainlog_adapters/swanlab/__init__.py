"""SwanLab's local folders as a source."""

DATABASE, ENDING = "runs.swanlab", ".swanlab"
