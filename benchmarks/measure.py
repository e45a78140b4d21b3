"""Runs one process and measures it."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

EXPORT = [str(Path(sys.executable).with_name("trainlog-export"))]
ROOT = Path(__file__).resolve().parents[1]


@dataclass(order=True)
class Measure:
    seconds: float
    megabytes: float
    processor_seconds: float = 0


def measure(*command, environment=None):
    """Wall time with start-up, and the peak memory of the largest process."""
    # A child's peak would otherwise start from this process's size.
    report = "import os,subprocess as s,sys,time;t=time.perf_counter();p=s.Popen(sys.argv[1:],stdout=2);" + (
        "_,status,usage=os.wait4(p.pid,0);print(time.perf_counter()-t,usage.ru_maxrss/1024,usage[0]+usage[1]);"
        "sys.exit(bool(status))"
    )
    os.sync()  # or its fsync would also wait for what the process before it left unwritten
    with tempfile.TemporaryFile() as output:
        call = [sys.executable, "-S", "-c", report, *map(str, command)]
        done = subprocess.run(
            call, cwd=ROOT, env=os.environ | (environment or {}), stdout=subprocess.PIPE, stderr=output
        )
        if done.returncode:
            output.seek(0)
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output.read().decode()[-2000:]}")
    return Measure(*map(float, done.stdout.split()))


def best_of(tries, *command):
    return min(measure(*command) for _ in range(tries))


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
