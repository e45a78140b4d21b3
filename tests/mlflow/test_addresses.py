import pytest

from tests.mlflow.runs import a_run, client_at, write
from trainlog_adapters.mlflow.sink import open_sink
from trainlog_export.errors import DestinationError, UsageError
from trainlog_export.sink import Target


def address(dest=None):
    return open_sink(Target(dest)).address


def test_the_default_store_is_the_one_that_mlflow_would_use(tmp_path, monkeypatch):
    (tmp_path / "mlruns" / "1").mkdir(parents=True)
    assert address() == address(".") == f"sqlite:///{tmp_path}/mlflow.db"
    write("mlruns", "p", a_run())
    assert address() == address(".") == f"{tmp_path}/mlruns"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///team.db")
    assert address() == f"sqlite:///{tmp_path}/team.db"


def test_a_file_store_of_any_name_stays_one(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "out")
    write("", "p", a_run())
    assert address("out") == address() == f"{tmp_path}/out"


@pytest.mark.parametrize(
    ("dest", "expected"),
    [
        ("a/b.DB", "sqlite:///{}/a/b.DB"),
        ("sqlite:///a.db?timeout=5", "sqlite:///{}/a.db"),
        ("out", "sqlite:///{}/out/mlflow.db"),
        ("a/mlruns", "{}/a/mlruns"),
        ("file:./mlruns", "{}/mlruns"),
        ("file://{}/my%20runs", "{}/my runs"),
        ("mlflow+https://ada:p@ss@127.0.0.1/prefix/", "https://127.0.0.1/prefix"),
        ("http://127.0.0.1:5000/#/experiments/3", "http://127.0.0.1:5000"),
        ("postgresql+psycopg2://ada:pw@127.0.0.1/db?password=pw", "postgresql+psycopg2://127.0.0.1/db"),
        ("mysql+pymysql://ada:pw@127.0.0.1/db", "mysql+pymysql://127.0.0.1/db"),
        ("databricks", "databricks"),
    ],
)
def test_opening_names_the_store_and_touches_nothing(tmp_path, dest, expected):
    assert address(dest.format(tmp_path)) == expected.format(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dest", ["localhost:5000", "sqlite://a.db", "sqlite:///:memory:"])
def test_a_mistyped_address_says_how_to_write_it(dest):
    with pytest.raises(UsageError, match="rite"):
        address(dest)


def test_the_default_experiment_comes_from_mlflows_variables(sqlite, monkeypatch):
    def default():
        return open_sink(Target(sqlite)).default_project

    assert default() == "trainlog-import"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client_at(sqlite).create_experiment("by id"))
    assert default() == "by id"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "99")
    with pytest.raises(DestinationError, match="no such experiment"):
        default()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "by name")
    assert default() == "by name"


def test_a_scheme_without_its_plugin_is_no_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "arn:aws:sagemaker:eu-west-1:123456789012:mlflow-tracking-server/team")
    with pytest.raises(DestinationError, match="sagemaker-mlflow"):
        write("", "p", a_run())
    assert not list(tmp_path.iterdir())
