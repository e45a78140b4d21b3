"""Every kind of destination, as the keyword arguments of `export`."""

import os
import uuid
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from tests.support.mlflow import empty_sqlite_store, mlflow_server, postgres_database
from tests.support.wandb import wandb_server

LOCAL = ["mlflow-sqlite", "mlflow-folder", "tensorboard", "wandb-offline"]
KINDS = [*LOCAL, "mlflow-server", "mlflow-postgres", "wandb-uploaded"]


class Destinations(ExitStack):
    """Starts each server when it is first needed."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    @cached_property
    def mlflow_url(self):
        return self.enter_context(mlflow_server(self.folder / "server"))

    @cached_property
    def postgres_uri(self):
        return self.enter_context(postgres_database())

    @cached_property
    def wandb(self):
        return self.enter_context(wandb_server())

    def empty(self, kind, folder, monkeypatch):
        options = {"to": kind.partition("-")[0], "project": f"p{uuid.uuid4().hex[:8]}", "dest": folder / "store"}
        if kind == "mlflow-sqlite":
            options["dest"] = empty_sqlite_store(folder / "store.db")
        elif kind == "mlflow-folder":
            options["dest"] = folder / "mlruns"
        elif kind == "mlflow-server":
            options["dest"] = self.mlflow_url
        elif kind == "mlflow-postgres":
            options["dest"] = self.postgres_uri
        elif kind == "wandb-uploaded":
            monkeypatch.setattr("trainlog_adapters.wandb.server.claims._SETTLING", 0.0)
            for name, value in self.wandb.env.items():
                monkeypatch.setenv(name, value)
        return options


def as_flags(destination):
    return [part for name, value in destination.items() for part in (f"--{name}", os.fspath(value))]


def as_source(destination):
    """The address under which the destination is a source."""
    dest = destination["dest"]
    return f"mlflow+{dest}" if str(dest).startswith("http") else dest if "://" in str(dest) else Path(dest)
