import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trainlog_export import export, read
from trainlog_export.testing import Sample, SinkConformance, SourceConformance


class TestParquet(SinkConformance):
    @pytest.fixture
    def destination(self, tmp_path):
        return {"to": "parquet", "dest": tmp_path / "archive"}


class TestParquetSource(SourceConformance):
    @pytest.fixture
    def sample(self, tmp_path):
        (tmp_path / "store").mkdir()
        table = {"run": ["a", "b", "a"], "key": ["loss"] * 3, "step": [1, 1, 2], "value": [3, 4, 2]}
        pq.write_table(pa.table(table), tmp_path / "store" / "all.parquet")
        return Sample("parquet", tmp_path / "store", {"a": {"loss": [(1, 3), (2, 2)]}, "b": {"loss": [(1, 4)]}})


def test_the_archive_is_a_long_table_and_a_source(tmp_path):
    log = tmp_path / "tiny.csv"
    log.write_text("step,epoch,loss\n10,0.5,2.0\n20,1.0,1.5\n")
    export(log, "parquet", tmp_path / "archive", project="p", start_time=1_700_000_000, end_time=1_700_000_020)

    rows = pq.read_table(tmp_path / "archive" / "p").to_pylist()
    assert {"run": "tiny", "key": "loss", "step": 20, "epoch": 1.0, "time": 1_700_000_020.0, "value": 1.5} in rows
    (result,) = export(tmp_path / "archive", "tensorboard", tmp_path / "board", verify=True)
    assert (result.name, result.points, result.time, result.verified) == ("tiny", 4, "estimated", True)


def test_a_table_from_elsewhere_gives_a_run_for_each_name(tmp_path):
    table = {"run": ["a", "b", "a"], "key": ["loss"] * 3, "step": [1, 1, 2], "value": [3, 4, 2]}
    pq.write_table(pa.table(table), tmp_path / "all.parquet")
    assert {run.name: run.metrics["loss"].value.tolist() for run in read(tmp_path)} == {"a": [3, 2], "b": [4]}
