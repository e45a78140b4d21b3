import pytest

from tests.support.wandb import wandb_server
from trainlog_adapters.wandb.server import claims, upload


@pytest.fixture
def server(monkeypatch):
    with wandb_server() as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(claims, "SILENCE", 1.0)
        monkeypatch.setattr(claims, "_SETTLING", 0.0)
        monkeypatch.setattr(upload, "_WAITS", (0.5,))
        yield running
