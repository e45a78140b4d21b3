"""The rules of identity that need no particular sink. tests/test_conformance.py has those that do."""

import pytest

from tests.support.logs import curve, jsonl, points, torchtune, write
from tests.support.mlflow import empty_sqlite_store
from trainlog_export import export, read


def actions(source="logs", to="tensorboard", dest="board", **options):
    results = export(source, to, dest, verify=True, **options)
    assert not any(each.differences for each in results)
    return sorted(each.action for each in results)


def test_reading_a_file_another_way_never_doubles_its_points():
    write("logs/twice.jsonl", jsonl(curve([1, 2, 3], tokens=9) + curve([1, 2], 2, tokens=9)))
    assert actions() == ["created"] * 2
    assert actions(split=False) == ["conflict"]
    assert actions(split=False, replace=True) == ["replaced"]
    assert [len(run.metrics["loss"]) for run in read("board")] == [5]
    assert actions() == ["unchanged"]
    assert actions(replace=True) == ["created", "replaced"]
    assert sorted(len(run.metrics["loss"]) for run in read("board")) == [2, 3]
    assert actions(step_key="tokens") == ["conflict"]


def test_last_per_step_follows_a_resume():
    write("logs/bert.jsonl", jsonl(curve([1, 2, 3])))
    assert actions(last_per_step=True) == ["created"]
    write("logs/bert.jsonl", jsonl(curve([1, 2, 3]) + curve([2, 3, 4], 2)))
    assert actions(last_per_step=True) == ["extended"]
    assert [[step for step, _ in points(run)] for run in read("board")] == [[1, 2, 3, 4]]


def test_a_resume_in_a_new_file_extends_the_run():
    write("logs/tune/log_1699990000.txt", torchtune(range(1, 6)), 1699990500)
    assert actions() == ["created"]
    write("logs/tune/log_1699999000.txt", torchtune(range(4, 9), 2))
    assert actions() == ["extended"]
    assert actions() == ["unchanged"]


def test_a_companion_that_turns_up_later_adds_its_params():
    write("logs/tune/log_1699990000.txt", torchtune([1, 2]))
    assert actions() == ["created"]
    write("logs/tune/torchtune_config.yaml", "batch_size: 4\n")
    assert actions() == ["extended"]
    assert [run.params for run in read("board")] == [{"batch_size": 4}]


@pytest.mark.parametrize(("to", "dest"), [("tensorboard", "runs"), ("wandb", "wandb"), ("mlflow", "mlflow.db")])
def test_our_own_exports_inside_the_source_are_not_exported_again(tmp_path, to, dest):
    write("bert/log.txt", torchtune([1, 2]))
    empty_sqlite_store(tmp_path / "mlflow.db")
    assert actions(".", to, dest) == ["created"]
    write("bert/log.txt", torchtune([1, 2, 3]))
    assert actions(".", to, dest) == ["extended"]
    assert actions(".", to, dest) == ["unchanged"]
    assert actions(".", "tensorboard", "other") == ["created"]
    assert actions(dest, to, dest) == ["unchanged"]
