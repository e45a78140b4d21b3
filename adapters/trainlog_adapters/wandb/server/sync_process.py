"""Runs the `wandb` command until standard input closes.

A sync that outlived a killed export would go on sending rows while the next export sends them too.
"""

import os
import runpy
import threading


def _end_with_caller() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_caller, daemon=True).start()
    runpy.run_module("wandb", run_name="__main__")
