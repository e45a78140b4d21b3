"""The import rules of docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.logs import torchtune, write

ROOT = Path(__file__).resolve().parents[2]
CONTRACTS = {
    "checksums",
    "errors",
    "files",
    "growth",
    "listing",
    "metric_names",
    "model",
    "records",
    "secrets",
    "sink",
    "source",
    "values",
    "writing",
    "yaml_files",
}
TRACKERS = {"mlflow", "wandb", "tensorboard"}


def imports(root):
    """Each module under the source root, with everything that it imports, as tuples of name parts."""
    for path in sorted(root.rglob("*.py")):
        module = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((module, tuple(alias.name.split("."))) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = (*module[: -node.level or 0], *filter(None, (node.module or "").split(".")))
                yield from ((module, (*base, alias.name)) for alias in node.names)


def test_the_bridge_imports_no_adapter_and_no_tracker():
    assert not [pair for pair in imports(ROOT / "bridge") if pair[1][0] in {"trainlog_adapters", *TRACKERS}]


def test_adapters_and_plugins_import_only_the_bridges_contracts():
    pairs = [*imports(ROOT / "adapters"), *imports(ROOT / "examples/parquet-plugin/trainlog_parquet")]
    assert not [pair for pair in pairs if pair[1][0] == "trainlog_export" and pair[1][1] not in CONTRACTS]


def test_no_adapter_imports_another():
    for module, imported in imports(ROOT / "adapters"):
        if imported[0] == "trainlog_adapters":
            assert imported[1] in (module[1], "protowire", "blocklog", "http", "stores"), module
        assert imported[0] not in TRACKERS - {module[1]}, module


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [(["--help"], {"numpy"}), (["log.txt", "--to", "tensorboard"], set()), (["log.txt", "--to", "wandb"], set())],
)
def test_a_job_imports_no_tracker_that_it_does_not_need(arguments, absent):
    write("log.txt", torchtune([1, 2]))
    call = [sys.executable, "-X", "importtime", "-m", "trainlog_export", *arguments]
    trace = subprocess.run(call, capture_output=True, text=True, check=True).stderr
    assert not {line.rpartition("|")[2].strip() for line in trace.splitlines()} & (TRACKERS | absent)
