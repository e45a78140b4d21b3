"""The released version, taken from the repository's history, to write stores that later versions must open."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

RELEASE = "83a4ba1"
_EXPORT = """
import json, sys, trainlog_export
assert "bridge" in trainlog_export.__file__ and "release" in trainlog_export.__file__
calls = json.load(sys.stdin)
print(json.dumps([[each.as_dict() for each in trainlog_export.export(**call)] for call in calls]))
"""


def unpack_release(folder):
    """Returns a function that makes calls of the release's `export`, each given as a dict, and gives their results."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("the checkout does not have the released commit")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    roots = [folder / "bridge", folder / "adapters", folder / "examples/parquet-plugin"]
    for root, project in ((roots[0], folder), (roots[2], roots[2])):
        _add_metadata(root, tomllib.loads((project / "pyproject.toml").read_text())["project"])

    def export(*calls):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, roots))}
        given = json.dumps(calls, default=str)
        done = subprocess.run(
            [sys.executable, "-c", _EXPORT], input=given, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    export.plugin = roots[2]
    return export


def _add_metadata(root, project):
    """Found on the path before the installed package's, it gives the release its own entry points."""
    info = root / f"{project['name'].replace('-', '_')}-0.1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0.1.0\n")
    groups = project["entry-points"].items()
    lines = (f"[{group}]\n" + "".join(f"{name} = {at}\n" for name, at in points.items()) for group, points in groups)
    (info / "entry_points.txt").write_text("".join(lines))
