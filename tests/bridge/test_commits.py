import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.logs import LAST_YEAR, torchtune
from trainlog_export import read
from trainlog_export.files import commits

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(*arguments, when=LAST_YEAR):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    environment = os.environ | {"GIT_AUTHOR_DATE": f"@{when} +0000", "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["git", "-C", "repo", *identity, *arguments], env=environment, check=True, capture_output=True)


def commit(name, steps, when):
    Path("repo", name).write_text(torchtune(steps))
    git("add", ".")
    git("commit", "-m", "Add a log", when=when)


def dates(source="repo"):
    return {run.name: (run.anchor, run.end) for run in read(source)}


@pytest.fixture(autouse=True)
def repository():
    Path("repo").mkdir()
    git("init")
    commit("bert é.txt", [1, 2], LAST_YEAR)
    commit("gpt.txt", [3, 6, 9], LAST_YEAR + 60)


def test_each_unchanged_file_has_its_own_last_commit(monkeypatch):
    monkeypatch.setattr(commits, "_FIRST_COMMITS", 1)
    assert dates() == {"bert é": ("last commit", LAST_YEAR), "gpt": ("last commit", LAST_YEAR + 60)}
    commit("gpt.txt", [3, 6, 9, 12], LAST_YEAR + 120)
    assert dates()["gpt"] == ("last commit", LAST_YEAR + 120)


def test_a_changed_or_new_file_has_its_modification_time():
    Path("repo/gpt.txt").write_text(torchtune([3, 6, 8]))
    Path("repo/new.txt").write_text(torchtune([50, 70]))
    assert [dates()[name][0] for name in ("gpt", "new")] == ["modification time"] * 2


def test_the_original_keeps_its_earlier_modification_time():
    os.utime("repo/gpt.txt", (LAST_YEAR - 5,) * 2)
    assert dates()["gpt"] == ("modification time", LAST_YEAR - 5)


def test_a_worktree_with_other_line_ends():
    git("-c", "core.autocrlf=true", "worktree", "add", "../tree")
    assert b"\r\n" in Path("tree/gpt.txt").read_bytes()
    assert dates("tree")["gpt"] == ("last commit", LAST_YEAR + 60)


def test_nothing_that_the_repository_configures_is_run(tmp_path):
    Path("repo/.git/info/attributes").write_text("* filter=mark diff=mark")
    for setting in ("core.fsmonitor", "core.pager", "filter.mark.clean", "diff.mark.textconv", "diff.external"):
        git("config", setting, f"touch {tmp_path}/ran; cat")
    assert (dates()["gpt"][0], Path("ran").exists()) == ("last commit", False)


def test_without_git_the_modification_time_serves(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert dates()["gpt"][0] == "modification time"


def test_a_config_committed_long_after_the_log_is_not_its_own():
    Path("repo/config.yaml").write_text("lr: 0.1")
    commit("vit.txt", [5, 10], LAST_YEAR + 86400)
    assert {run.name: run.params for run in read("repo")} == {"bert é": {}, "gpt": {}, "vit": {"lr": 0.1}}
