"""Has the installed MLflow make its tables, in a process of its own: it is large, loud and keeps files open."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from trainlog_export.errors import DestinationError


def create_with_client(uri: str, address: str, folder: Path) -> None:
    program = "from mlflow.tracking import MlflowClient; MlflowClient().search_experiments()"
    done = _python("-c", program, folder=folder, MLFLOW_TRACKING_URI=uri)
    if done.returncode:
        cause = done.stderr.replace(uri, address).strip().rpartition("\n")[2]
        raise DestinationError(f"MLflow could not create a store at {address}: {cause}")


def create_sqlite(path: Path, address: str, folder: Path) -> None:
    """The default experiment will keep its artifacts below `folder`."""
    # With workspaces, only the client knows where that experiment belongs.
    script = Path(__file__).with_name("migrations_only.py")
    status = 1 if "MLFLOW_ENABLE_WORKSPACES" in os.environ else _python(script, path, folder=folder).returncode
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    if status:
        create_with_client(f"sqlite:///{path.as_posix()}", address, folder)


def _python(*arguments: str | Path, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-P", *arguments],
        env={**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true", **variables},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
