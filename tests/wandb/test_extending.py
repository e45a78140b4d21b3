"""A long run that is extended again and again, as under `--follow`."""

import io
import itertools
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.kills import is_killed_at
from tests.support.wandb import leet_history, points, wandb_command, wandb_server
from tests.support.wandb_runs import KEY, START, comparable, picture, put, training
from trainlog_adapters import blocklog, growing
from trainlog_adapters.wandb.local import messages
from trainlog_adapters.wandb.local.journal import journal_reader, padded_head
from trainlog_adapters.wandb.sink import open_sink
from trainlog_export.model import Media
from trainlog_export.sink import Target

LONG = 1000
MEDIA = [Media("sample", 0, START, picture(1))]


def started(dest):
    sink = open_sink(Target(dest))
    put(sink, training(0, LONG, media=MEDIA))
    return sink


def extend(sink, first, last, **fields):
    put(sink, training(0, LONG + last, media=MEDIA), training(LONG + first, LONG + last), **fields)


def journal_in(dest):
    (journal,) = Path(dest).glob("*/*.wandb")
    return journal


def records_in(content):
    reader = journal_reader()
    records = [record for batch in reader.batches(io.BytesIO(content)) for record in batch]
    assert not reader.damaged and not reader.leftover
    return [record for record in records if messages.HEADER not in messages.Message(record)]


def read_back(dest):
    sink = open_sink(Target(dest))
    (stored,) = sink.find("p", KEY)
    return stored.mark, comparable(sink.read("p", stored))


def test_the_journal_has_the_records_of_one_that_is_written_again(monkeypatch):
    quick = started("quick")
    shutil.copytree("quick", "plain")
    plain = open_sink(Target("plain"))
    marks = ["a", "bb", "c" * 900, "d", "e" * 40_000, "f" * 40_000, "g" * 40_000, "h", "i", "j"]
    for number, mark in enumerate(marks):
        extend(quick, 70 * number, 70 * (number + 1), mark=mark)
        with monkeypatch.context() as patch:
            patch.setattr(growing, "LONG_FILE", 2**60)
            extend(plain, 70 * number, 70 * (number + 1), mark=mark)
        assert records_in(journal_in("quick").read_bytes()) == records_in(journal_in("plain").read_bytes())
    quick.close()
    assert not list(Path("quick").rglob(".*"))


def test_a_head_of_any_length_fills_whole_blocks():
    for size in (*range(16_330, 16_400), *range(32_590, 32_790)):
        record = messages.console_record("x" * size, 0)
        stream = io.BytesIO(padded_head([record]))
        assert stream.seek(0, io.SEEK_END) % blocklog.BLOCK == 0
        blocklog.write_records(stream, [record])
        assert records_in(stream.getvalue()) == [record, record]


def test_earlier_rows_are_not_written_again_and_wandb_takes_the_run():
    sink, inodes = started("wandb"), []
    for number in range(6):
        extend(sink, number, number + 1)
        inodes.append(journal_in("wandb").stat().st_ino)
    assert inodes == inodes[:2] * 3
    steps = [10 * number for number in range(LONG + 6)]
    assert [step for step, _ in points(leet_history(journal_in("wandb").parent), "loss")] == steps
    with wandb_server() as server:
        wandb_command("sync", journal_in("wandb").parent, **server.env)
        (run,) = server.runs_in("p")
        assert [step for step, _ in points(run.history, "loss")] == steps


def test_what_others_do_to_the_folder_in_between_is_respected():
    sink = started("wandb")
    for number in range(3):
        extend(sink, number, number + 1)
    Path("backup").hardlink_to(journal_in("wandb"))
    saved = Path("backup").read_bytes()
    for number in range(3, 11):
        extend(open_sink(Target("wandb")) if number == 7 else sink, number, number + 1)
    assert Path("backup").read_bytes() == saved
    assert read_back("wandb")[1] == comparable(training(0, LONG + 11, media=MEDIA))
    put(sink, replace(training(0, LONG), start=0.0), replaces=sink.find("p", KEY)[0])
    extend(sink, 0, 1)
    assert read_back("wandb")[1] == comparable(training(0, LONG + 1))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_moment_leaves_the_old_run_or_the_new(monkeypatch):
    monkeypatch.setattr(growing, "LONG_FILE", 0)
    for moment in itertools.count():
        put(sink := open_sink(Target(dest := str(moment))), training(0, 1))
        for last in (2, 3, 4):
            put(sink, training(0, last), training(last - 1, last), str(last))
        killed = is_killed_at(moment, lambda sink=sink: put(sink, training(0, 5), training(4, 5), "5"))
        mark, run = read_back(dest)
        assert run == comparable(training(0, int(mark)))
        put(later := open_sink(Target(dest)), training(0, 6), training(int(mark), 6), "6")
        assert read_back(dest) == ("6", comparable(training(0, 6)))
        assert not list(later.path.rglob(".*"))
        if not killed:
            break
    assert moment > 5
