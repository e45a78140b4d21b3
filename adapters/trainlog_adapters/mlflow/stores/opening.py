"""Which store an address means. Each kind is imported only when it is needed."""

import os
import re
from pathlib import Path

from trainlog_export.errors import UsageError

from .addresses import local_path, scheme_of, sqlite_path
from .store import Store


def open_store(address: str | None) -> Store:
    """The store at a tracking URI or a path; without one, the store that MLflow would use."""
    is_uri = not address or scheme_of(address) == "file"
    address = (address or os.environ.get("MLFLOW_TRACKING_URI") or "").strip().removeprefix("mlflow+")
    if not address:
        return _default_store_in(Path.cwd())
    if re.fullmatch(r"[\w.-]{2,}:\d+/?", address):
        raise UsageError(f"{address} has no scheme. For a tracking server, write http://{address}.")
    if path := local_path(address):
        return _store_at(path.expanduser().resolve(), is_uri)
    match scheme_of(address):
        case "sqlite":
            from .sqlite import SqliteStore

            return SqliteStore(sqlite_path(address))
        case "http" | "https" if re.search("/api/v4/projects/[^/]+/ml/mlflow", address):
            from .gitlab import GitlabStore

            return GitlabStore(address)
        case "http" | "https":
            from .server import ServerStore

            return ServerStore(address)
        case "postgresql" | "postgres":
            from .postgres import PostgresStore

            return PostgresStore(address)
    from .client import ClientStore

    return ClientStore(address)


def _store_at(path: Path, is_uri: bool) -> Store:
    """MLflow no longer opens a file store unasked, so one is made only as `mlruns` or at a tracking URI."""
    from .folder import TRASH, FolderStore, is_store
    from .sqlite import SqliteStore

    if not path.is_dir() and (path.exists() or path.suffix.lower() in (".db", ".sqlite", ".sqlite3")):
        return SqliteStore(path)
    if path.name == "mlruns" or is_store(path):
        return FolderStore(path)
    names = os.listdir(path) if path.is_dir() else []
    # A file store among other folders would take each of them for a broken experiment.
    is_free = all(name.startswith(".") or name.isdigit() for name in names)
    return (
        FolderStore(path)
        if is_free and (is_uri or "mlruns" in path.name or TRASH in names)
        else _default_store_in(path)
    )


def _default_store_in(folder: Path) -> Store:
    from .folder import FolderStore, is_store
    from .sqlite import SqliteStore

    return FolderStore(folder / "mlruns") if is_store(folder / "mlruns") else SqliteStore(folder / "mlflow.db")
