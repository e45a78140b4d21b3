"""The built-in sources of logs, MLflow, W&B and TensorBoard, on stores that the trackers' own libraries write."""

import json
import math
import subprocess
import sys

import pytest

from tests.support.mlflow import empty_sqlite_store
from trainlog_export.testing import LAST_YEAR, Sample, SourceConformance

POINTS = {
    "loss": [(step, 2.0**-step, LAST_YEAR + step) for step in range(1, 9)],
    "val/acc": [(4, 0.25, LAST_YEAR + 4), (8, math.nan, LAST_YEAR + 8)],
}
ROWS = {
    step: {key: value for key, points in POINTS.items() for at, value, _ in points if at == step}
    for step in range(1, 9)
}
UNTIMED = {key: [point[:2] for point in points] for key, points in POINTS.items()}


@pytest.fixture(scope="class")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


class TestLogs(SourceConformance):
    quick_imports = ("orjson", "yaml")

    @pytest.fixture(scope="class")
    @classmethod
    def sample(cls, folder):
        (folder / "first.jsonl").write_text("".join(json.dumps({"step": n, **row}) + "\n" for n, row in ROWS.items()))
        (folder / "second.csv").write_text("step,reward\n10,1.5\n20,7.25\n30,3.125\n")
        return Sample("logs", folder, {"first": UNTIMED, "second": {"reward": [(10, 1.5), (20, 7.25), (30, 3.125)]}})


class TestMlflow(SourceConformance):
    @pytest.fixture(scope="class", params=["folder", "database"])
    @classmethod
    def sample(cls, request, tmp_path_factory):
        from mlflow import MlflowClient

        folder = tmp_path_factory.mktemp("store")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
            is_folder = request.param == "folder"
            client = MlflowClient((folder / "mlruns").as_uri() if is_folder else empty_sqlite_store(folder / "a.db"))
            run = client.create_run("0", int(LAST_YEAR * 1000), run_name="tiny").info.run_id
            for key, points in POINTS.items():
                for step, value, time in points:
                    client.log_metric(run, key, value, int(time * 1000), step)
            client.set_terminated(run)
        return Sample("mlflow", folder, {"tiny": POINTS})


class TestTensorBoard(SourceConformance):
    quick_imports = ("google_crc32c",)

    @pytest.fixture(scope="class")
    @classmethod
    def sample(cls, folder):
        from tensorboardX import SummaryWriter

        with SummaryWriter(str(folder / "tiny")) as writer:
            for step, row in ROWS.items():
                for key, value in row.items():
                    writer.add_scalar(key, value, step, LAST_YEAR + step)
        return Sample("tensorboard", folder, {"tiny": POINTS})


class TestWandb(SourceConformance):
    @pytest.fixture(scope="class")
    @classmethod
    def sample(cls, folder):
        script = (
            "import json, sys, wandb\n"
            "with wandb.init(mode='offline', name='tiny', dir='.') as run:\n"
            "    for step, row in json.loads(sys.argv[1]).items():\n"
            "        run.log(row, step=int(step))\n"
        )
        subprocess.run([sys.executable, "-c", script, json.dumps(ROWS)], cwd=folder, check=True, capture_output=True)
        for link in [path for path in folder.rglob("*") if path.is_symlink()]:
            link.unlink()
        return Sample("wandb", folder, {"tiny": UNTIMED})
