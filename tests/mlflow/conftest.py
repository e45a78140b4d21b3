import sqlite3
import uuid
from contextlib import closing

import pytest

from tests.support.mlflow import empty_sqlite_store, mlflow_server, postgres_database
from trainlog_adapters import http


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(http, "FIRST_WAIT", 0.005)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture(scope="session")
def file_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("file_server")
    with mlflow_server(folder, folder / "mlruns") as url:
        yield url


@pytest.fixture(scope="session")
def postgres():
    with postgres_database() as uri:
        yield uri


@pytest.fixture
def sqlite(tmp_path):
    return empty_sqlite_store(tmp_path / "store" / "mlflow.db")


@pytest.fixture
def folder(tmp_path):
    return (tmp_path / "store" / "mlruns").as_uri()


@pytest.fixture
def unknown_layout(sqlite):
    """A trigger makes the sink leave the writing to MLflow's client."""
    with closing(sqlite3.connect(sqlite.removeprefix("sqlite:///"))) as database:
        database.executescript(
            "CREATE TABLE audit (key); "
            "CREATE TRIGGER audited AFTER INSERT ON metrics BEGIN INSERT INTO audit VALUES (new.key); END"
        )
    return sqlite


@pytest.fixture(params=["sqlite", "folder", "server", "file_server", "postgres", "unknown_layout"])
def uri(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def project():
    return f"50% é? {uuid.uuid4().hex[:8]}"
