"""The sink without a server, read back with W&B's own parser."""

import errno
import os
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.wandb import leet, leet_history, points
from tests.support.wandb_runs import KEY, START, artifact, awkward_run, comparable, put, series, training
from trainlog_adapters.wandb.local import writer
from trainlog_adapters.wandb.sink import open_sink
from trainlog_export import export
from trainlog_export.errors import DestinationError, TransientError, UsageError
from trainlog_export.model import Run
from trainlog_export.sink import Target, Write


def sink():
    return open_sink(Target())


def folders(tmp_path):
    return sorted(tmp_path.glob("wandb/*"))


def mark_as(folder, state):
    (journal,) = folder.glob("*.wandb")
    journal.with_suffix(f".wandb.{state}").touch()


def read_back():
    (stored,) = sink().find("p", KEY)
    return sink().read("p", stored)


def test_wandb_sees_a_row_for_each_step_and_a_further_one_for_a_repeat(tmp_path):
    metrics = {"loss": series([10, 11, 10, 20], [4, 3, 2, 1]), "epoch": series([10, 20], [0.5, 1])}
    put(sink(), Run(metrics, name="tiny", start=START, end=START + 93_599, status="failed", step_key="train/step"))
    (folder,) = folders(tmp_path)
    head = [
        {"_step": n, "train/step": s, "_timestamp": START + 1.5 * s, "_runtime": 1.5 * s}
        for n, s in [(10, 10), (11, 10), (12, 11), (20, 20)]
    ]
    logged = [{"loss": 4, "epoch": 0.5}, {"loss": 2}, {"loss": 3}, {"loss": 1, "epoch": 1}]
    assert leet_history(folder) == [first | second for first, second in zip(head, logged, strict=True)]
    page = leet("history", folder, "--keys", "loss")
    assert (page["axes"], page["state"], page["run_name"]) == ({"loss": "train/step"}, "failed", "tiny")
    assert [
        row["epoch"] for row in leet("history", folder, "--keys", "loss", "--x-axis", "epoch")["rows"] if "epoch" in row
    ] == [0.5, 1]
    assert folder.name.startswith("offline-run-20200913_122640-")


def test_everything_comes_back():
    put(sink(), awkward_run())
    assert comparable(read_back()) == comparable(awkward_run())


def test_a_child_is_grouped_under_its_parent(tmp_path):
    put(sink(), training(0, 2), parent="tl-parent")
    assert (read_back().parent, read_back().group) == ("wandb:tl-parent", "")


def test_an_unsynced_folder_is_rewritten_and_a_synced_one_continued(tmp_path):
    put(sink(), training(0, 2))
    put(sink(), training(0, 4), training(2, 4), "second")
    (first,) = folders(tmp_path)
    mark_as(first, "synced")
    before = {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}
    put(sink(), training(0, 5), training(4, 5), "third")
    put(sink(), training(0, 6), training(5, 6), "fourth")
    assert {path: path.read_bytes() for path in before} == before
    assert [[step for step, _ in points(leet_history(each), "loss")] for each in folders(tmp_path)] == [
        [0, 10, 20, 30],
        [40, 50],
    ]
    assert comparable(read_back()) == comparable(training(0, 6))
    assert [each.mark for each in sink().find("p", KEY)] == ["fourth"]
    assert "WANDB_RESUME=allow " in sink().how_to_view(["p"])[1]


def test_a_folder_is_left_alone_while_the_user_syncs_it(tmp_path):
    put(sink(), training(0, 2))
    mark_as(folders(tmp_path)[0], "syncstate")
    with pytest.raises(TransientError, match="has begun and not ended"):
        put(sink(), training(0, 4), training(2, 4))


def test_a_write_that_fails_leaves_the_run_as_it_was(tmp_path, monkeypatch):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(writer.messages, "timestamp", full_disk)
        put(sink(), training(0, 2))
    assert sink().find("p", KEY) == []
    put(sink(), training(0, 2))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(writer, "stats_records", lambda *arguments: map(full_disk, [1]))
        put(sink(), training(0, 4), training(2, 4))
    assert comparable(read_back()) == comparable(training(0, 2))
    assert len(folders(tmp_path)) == 1


def test_an_unsynced_run_is_replaced_in_place_and_a_synced_one_needs_the_server(tmp_path):
    run_id = put(sink(), training(0, 3, artifacts=[artifact("old.txt", b"x")]))
    earlier = replace(training(0, 2), start=0.0)
    assert put(sink(), earlier, replaces=sink().find("p", KEY)[0]) == run_id
    assert comparable(read_back()) == comparable(earlier)
    (folder,) = folders(tmp_path)
    assert folder.name.startswith("offline-run-19700101")
    mark_as(folder, "synced")
    with pytest.raises(DestinationError, match="without --offline"):
        put(sink(), earlier, replaces=sink().find("p", KEY)[0])


def test_runs_with_one_key_are_found_oldest_first_and_only_in_their_project():
    ids = [put(sink(), training(0, 2)) for _ in range(4)]
    put(sink(), training(0, 2), project="other")
    sink().remove("p", sink().find("p", KEY)[1])
    assert [each.id for each in sink().find("p", KEY)] == [ids[0], *ids[2:]]


def test_a_destination_exported_into_itself_is_unchanged(tmp_path):
    (tmp_path / "log.txt").write_text("Step 1 | loss:2.0 \nStep 2 | loss:1.0 \n")
    (created,) = export("log.txt", to="wandb")
    assert [(each.action, each.id) for each in export("wandb", to="wandb")] == [("unchanged", created.id)]


def test_nothing_of_this_machine_is_written_and_wandb_is_not_imported(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/log.txt").write_text("Step 1 | loss:2.0 \nStep 2 | loss:1.0 \n")
    script = "import sys, trainlog_export; trainlog_export.export('run', to='wandb', project='p'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"wandb", "requests", "google.protobuf", "PIL"} & set(modules.split())
    written = b"".join(path.read_bytes() for path in tmp_path.glob("wandb/**/*") if path.is_file())
    assert b"loss" in written
    assert not any(text.encode() in written for text in (sys.prefix, f'"{socket.gethostname()}"'))


def test_a_server_is_not_a_dest():
    with pytest.raises(UsageError, match="WANDB_BASE_URL"):
        open_sink(Target("https://wandb.example"))


def test_a_project_that_is_spelled_with_its_team_gets_advice(caplog):
    (result,) = export(replace(training(0, 3), name="job"), "wandb", project="team/p", offline=True)
    assert result.renamed["team/p"] == result.project == "team_p"
    assert "--entity team --project p" in caplog.text


def test_new_runs_appear_only_once_they_are_on_the_disk_or_are_reported(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    opened, run = sink(), training(0, 5)
    opened.prepare()
    lost = [opened.write(Write("p", key * 16, "mark", run, run)) for key in "ab"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        assert opened.find("p", "a" * 16) == []
    assert list(tmp_path.glob("wandb/*/*.wandb")) == []
    again = [opened.write(Write("p", key * 16, "mark", run, run)) for key in "abb"]

    refusals = opened.flush()

    assert list(refusals) == lost and "No space left" in refusals[lost[0]]
    assert [each.id for key in "ab" for each in sink().find("p", key * 16)] == again
    assert [len(leet_history(folder)) for folder in folders(tmp_path)] == [5, 5, 5]
