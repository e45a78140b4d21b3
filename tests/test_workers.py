import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.destinations import LOCAL, as_flags, as_source
from tests.support.logs import COMMAND, command, torchtune, write
from tests.support.servers import free_port, serving, wait_for
from trainlog_export import export, read
from trainlog_export.pipeline import workers

RUNS = 24


@pytest.fixture
def logs(tmp_path):
    for number in range(RUNS):
        write(f"logs/model{number}x/log.txt", torchtune(range(1, 200), number + 1))
    return tmp_path / "logs"


def assert_each_arrived_once(destination):
    arrived = [
        run for run in read(as_source(destination), runs="model*x") if run.project in (None, destination["project"])
    ]
    assert sorted((run.name, run.points) for run in arrived) == sorted((f"model{n}x", 398) for n in range(RUNS))


@pytest.mark.parametrize("kind", LOCAL)
def test_worker_processes_write_each_run_once(kind, destination, logs, monkeypatch):
    def start_once_a_worker_has(queue):
        wait_for(lambda: len(queue) != RUNS - 1)
        taken.append(take(queue))
        return taken[-1]

    take = workers._next
    monkeypatch.setattr(workers, "_WORTH_WORKERS_BYTES", 0)
    monkeypatch.setattr(workers, "_next", start_once_a_worker_has)
    for action in ("created", "unchanged"):
        taken = []
        results = export(logs, **destination, jobs=3, verify=True)
        assert [(each.action, each.verified) for each in results] == [(action, True)] * RUNS
        assert len(taken) < 2 * RUNS  # each run is taken once to be read, and once to be written
    monkeypatch.setattr(workers, "_next", take)
    assert_each_arrived_once(destination)


@pytest.mark.parametrize("kind", ["mlflow-sqlite"])
def test_any_executor_will_do(kind, destination, logs):
    with ThreadPoolExecutor(3) as threads:
        assert all(each.action == "created" for each in export(logs, **destination, executor=threads))
    assert_each_arrived_once(destination)


@contextmanager
def dask_cluster(folder):
    pytest.importorskip("distributed")
    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as stack:
        stack.enter_context(serving([*dask, "scheduler", "--port", str(port), *local], port))
        workers = []
        for number in range(2):
            (home := folder / f"worker{number}").mkdir()
            options = ["--no-nanny", "--nthreads", "1", "--local-directory", str(home), *local]
            workers.append(subprocess.Popen([*dask, "worker", address, *options], cwd=home, stderr=subprocess.DEVNULL))
            stack.callback(workers[-1].wait)
            stack.callback(workers[-1].kill)
        from distributed import Client

        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


@pytest.mark.parametrize("kind", ["mlflow-server"])
def test_on_a_cluster_every_run_arrives_once_though_a_worker_is_killed(kind, destination, logs, tmp_path):
    with dask_cluster(tmp_path) as (address, workers):
        refused = command(logs, "--to", "tensorboard", "--cluster", address)
        assert refused.returncode == 2 and "cannot share" in refused.stderr and not os.path.exists("runs")

        arguments = [*COMMAND, "logs", *as_flags(destination), "--cluster", address, "--json"]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
            lines = [process.stdout.readline() for _ in range(4)]
            workers[0].kill()
            lines += process.stdout.readlines()
        assert (process.returncode, len(lines)) == (0, RUNS)
    assert_each_arrived_once(destination)
    assert all(each.verified for each in export(logs, **destination, verify=True))
