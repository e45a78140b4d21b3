import json
import math
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest

from tests.support.tensorboard import accumulated_scalars, accumulator
from tests.tensorboard.helpers import (
    KEY,
    START,
    content_of,
    create,
    event_file,
    extend,
    image,
    points,
    read_back,
    read_folder,
    replace_with,
    run_of,
    scalar_event,
    series,
    sink_at,
)
from trainlog_adapters.tensorboard.storage import Disk
from trainlog_export.errors import DestinationError
from trainlog_export.files import File
from trainlog_export.model import Histogram, Media
from trainlog_export.sink import Write
from trainlog_export.source import Item


def filled_files(folder):
    return [path.name for path in sorted(folder.glob("*tfevents*")) if path.stat().st_size]


def test_everything_comes_back_from_the_sink_and_the_source(tmp_path):
    histogram = Histogram(np.array([0.0, 0.1, 1.0, 2.0]), np.array([0.0, 3.0, 0.0]))
    run = run_of(
        metrics={"loss": series([-2, 0, 1, 1], [1, math.inf, 0.5, 0.25]), "é [x]": series([7])},
        params={"optimizer": {"lr": 1e-5, "betas": [0.9, 0.99]}, "seed": 2**63 - 1, "none": None, "odd": "\ud800"},
        tags={"team": "nlp", "label": ""},
        notes="A *note*",
        owner="someone",
        group="sweep",
        status="failed",
        step_key="train/global_step",
        media=[
            Media("loss", 1, START + 1, image("red", "a caption")),
            Media("loss", 1, START + 2, image("blue")),
            Media("loss", 1, START + 3, "same key, another kind"),
            Media("weights", 2, START + 4, histogram),
            Media("weights", 2, START + 5, histogram),
            Media("x/text_summary", 3, START + 6, "one"),
            Media("x/text_summary", 3, START + 7, ""),
        ],
    )
    create(sink_at(tmp_path), run)
    stored, from_sink = read_back(tmp_path)
    assert (stored.id, stored.name, stored.mark, stored.complete) == ("run", "run", "first", True)
    for back in (from_sink, read_folder(tmp_path / "run")):
        assert points(back) == points(run)
        assert back.metrics["loss"].time.tolist() == run.metrics["loss"].time.tolist()
        for name in ("name", "params", "tags", "notes", "owner", "group", "status", "start", "end", "step_key"):
            assert getattr(back, name) == getattr(run, name)
        assert [(m.key, m.step, m.time, content_of(m)) for m in back.media] == [
            (m.key, m.step, m.time, content_of(m)) for m in run.media
        ]


def test_params_are_read_from_the_event_file(tmp_path):
    create(sink_at(tmp_path / "a"), run_of(params={"lr": 1}))
    create(sink_at(tmp_path / "b"), run_of(params={"lr": 2}))
    shutil.copy(next(tmp_path.glob("b/run/events*")), tmp_path / "a/run")
    assert read_back(tmp_path / "a")[1].params == {"lr": 2}


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("sweep/version_0", "sweep/version_0"),
        ("../../outside", "__/__/outside"),
        ("/absolute", "absolute"),
        ("events.out.tfevents.1", "events.out.tf_events.1"),
        ("a/b/c/d/e", "a/b/c/d_e"),
        ("", "_"),
        ("theirs", "theirs-2"),
        ("theirs/inner", "theirs_inner"),
        ("empty", "empty-2"),
        ("link/inner", "link_inner"),
    ],
)
def test_a_name_stays_inside_and_takes_over_nothing(tmp_path, name, folder):
    dest = tmp_path / "dest"
    event_file(dest / "theirs", [scalar_event(1, loss=1)])
    (dest / "empty").mkdir()
    (dest / "link").symlink_to(tmp_path)
    assert create(sink_at(dest), run_of(name)) == folder
    assert read_back(dest)[0].name == name
    assert accumulated_scalars(dest)[folder]["loss"][0] == (1, 0.25, START + 1)
    assert list(tmp_path.iterdir()) == [dest]


def create_many(dest, worker):
    sink = sink_at(dest)
    return [create(sink, run_of("sweep/same"), key=f"{worker:08x}{number:08x}") for number in range(15)]


def test_workers_never_share_a_folder(tmp_path):
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        folders = [folder for made in pool.map(create_many, [tmp_path] * 3, range(3)) for folder in made]
    assert len(set(folders)) == len(list(tmp_path.glob("sweep/*"))) == len(list(tmp_path.rglob("*.json"))) == 45


def test_runs_are_found_by_project_and_oldest_first_wherever_they_were_moved(tmp_path):
    sink = sink_at(tmp_path)
    assert [create(sink, run_of(name), project="nlp") for name in "ba"] == ["nlp/b", "nlp/a"]
    assert sink.find("", KEY) == sink.find("vision", KEY) == sink.find("nlp", "f" * 16) == []
    assert [stored.id for stored in sink_at(tmp_path / "nlp").find("", KEY)] == ["b", "a"]
    (tmp_path / "old").mkdir()
    (tmp_path / "nlp/b").rename(tmp_path / "old/renamed")
    sink.refresh()
    assert [stored.id for stored in sink.find("nlp", KEY)] == ["old/renamed", "nlp/a"]


def test_an_extension_is_appended(tmp_path):
    sink = sink_at(tmp_path)
    create(sink, run_of(media=[Media("text", 1, START, "one")]))
    (path,) = tmp_path.glob("run/events*")
    before = path.read_bytes()
    metrics = {"loss": series([1, 2, 3, 3, 4], [0.25, 0.5, 0.75, 8, 1]), "late": series([2])}
    media = [Media("text", 1, START, "one"), Media("text", 2, START, "two")]
    run = run_of(metrics=metrics, media=media, tags={"new": "tag"})
    extend(sink, run, {"loss": metrics["loss"][3:], "late": metrics["late"]}, media[1:])
    stored, back = read_back(tmp_path)
    assert (stored.mark, stored.complete, back.tags, points(back)) == ("later", True, run.tags, points(run))
    assert [media.content for media in back.media] == ["one", "two"]
    assert path.read_bytes().startswith(before)
    assert filled_files(tmp_path / "run") == [path.name]


OLD_TEXT = Media("text", 5, START, "old")


@pytest.mark.parametrize(
    ("metrics", "media", "params"),
    [
        ({"loss": series([0])}, [], {}),
        ({}, [], {"lr": 1}),
        ({}, [Media("text", 5, START, "same step")], {}),
        ({"text": series([9])}, [], {}),
    ],
)
def test_an_extension_that_tensorboard_would_misread_is_rewritten(tmp_path, metrics, media, params):
    sink, old = sink_at(tmp_path), run_of(media=[OLD_TEXT])
    create(sink, old)
    whole = old.metrics | metrics | ({"loss": series([0, 1, 2, 3])} if "loss" in metrics else {})
    run = run_of(metrics=whole, media=[OLD_TEXT, *media], params=params)
    extend(sink, run, metrics, media)
    back = read_back(tmp_path)[1]
    assert (points(back), back.params, len(back.media)) == (points(run), params, len(run.media))
    assert filled_files(tmp_path / "run") == ["events.out.tfevents.0000000002.trainlog"]


def test_many_rewrites_leave_few_files_and_spare_the_users(tmp_path):
    sink = sink_at(tmp_path)
    create(sink, run_of())
    theirs = event_file(tmp_path / "run", [scalar_event(9, other=1)])
    for step in range(70):
        assert replace_with(sink, run_of(metrics={"loss": series([step])})) == "run"
    assert len(list(tmp_path.glob("run/*"))) < 55
    assert points(read_back(tmp_path)[1]) == {"loss": [(69, 69 / 4)]}
    sink.remove("", sink.find("", KEY)[0])
    assert list(tmp_path.glob("run/*")) == [theirs]
    assert sink.find("", KEY) == []


def test_a_replacement_under_another_name_gets_its_own_folder(tmp_path):
    sink = sink_at(tmp_path)
    create(sink, run_of())
    assert replace_with(sink, run_of("better")) == "better"
    sink.remove("", sink.find("", KEY)[0])
    assert [path.name for path in tmp_path.iterdir()] == ["better"]


def test_what_describes_a_run_changes_with_no_new_point(tmp_path):
    sink = sink_at(tmp_path)
    create(sink, run_of(tags={"old": "x", "kept": "y"}, source="~/a.log"))
    run = run_of(tags={"kept": "y"}, owner="me", notes="n", group="g", status="running", source="~/b.log")
    assert extend(sink, run, {}) == "run"
    stored, back = read_back(tmp_path)
    assert (stored.complete, back.tags, back.owner, back.status) == (True, {"kept": "y"}, "me", "running")
    (about,) = accumulator(tmp_path / "run").Tensors("trainlog/about")
    assert about.tensor_proto.string_val == [b"    source: ~/b.log\n    owner: me\n    group: g\n    kept: y\n\nn"]


def test_a_run_that_another_process_removed_can_be_removed_again(tmp_path):
    create(sink_at(tmp_path), run_of())
    late = sink_at(tmp_path)
    (stored,) = late.find("", KEY)
    sink_at(tmp_path).remove("", stored)
    late.remove("", stored)
    create(sink_at(tmp_path), run_of(), key="f" * 16)
    late.remove("", stored)
    assert points(read_back(tmp_path, "f" * 16)[1]) == points(run_of())


def test_a_replacement_with_another_key_keeps_the_folder(tmp_path):
    sink, run = sink_at(tmp_path), run_of(metrics={"loss": series([9])})
    create(sink, run_of())
    assert sink.write(Write("", "f" * 16, "new", run, run, replaces=sink.find("", KEY)[0])) == "run"
    assert (sink.find("", KEY), points(read_back(tmp_path, "f" * 16)[1])) == ([], points(run))


def test_each_run_of_one_name_tries_two_folders_at_most(tmp_path, monkeypatch):
    tried, claim = [], Disk.claim
    monkeypatch.setattr(Disk, "claim", lambda *arguments: tried.append(1) or claim(*arguments))
    sink = sink_at(tmp_path)
    assert [create(sink, run_of()) for _ in range(30)][-1] == "run-30"
    assert len(tried) < 60


def test_a_renaming_leaves_no_emptied_folder(tmp_path):
    create(sink_at(tmp_path), run_of("team/a/run"))
    create(sink_at(tmp_path), run_of("team/other"), key="f" * 16)
    extend(sink_at(tmp_path), run_of("better"), {})
    folders = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*/")}
    assert folders == {"better", "team", "team/other"}


def test_holds_the_runs_that_lie_in_it(tmp_path):
    path = event_file(tmp_path / "dest/nlp/live", [])
    item = Item("", path.parent, (File.at(path),))
    sink = sink_at(tmp_path / "dest")
    assert sink.holds("", item) == sink.holds("nlp", item) == sink.holds("", replace(item, path=path)) == "nlp/live"
    assert sink_at(tmp_path / "dest", "nlp").holds("nlp", item) == sink.holds("the source's", item) == "nlp/live"
    assert sink_at(tmp_path / "dest", "vision").holds("vision", item) is None
    assert sink_at(tmp_path / "other").holds("", item) is None
    log = path.with_name("train.log")
    assert sink.holds("", Item("", log, (File(log, 0, 0),))) is None


def test_the_closing_command_shows_the_chosen_project_or_everything(tmp_path):
    assert sink_at(tmp_path / "my runs").how_to_view(["nlp"])[1].endswith(f"tensorboard --logdir '{tmp_path}/my runs'")
    assert sink_at(tmp_path, "nlp").how_to_view(["nlp"])[1].endswith(f"tensorboard --logdir {tmp_path}/nlp")


def test_faults_of_the_destination_are_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DestinationError, match="another --dest"):
        sink_at(tmp_path / "file")
    sink = sink_at(tmp_path)
    create(sink, run_of())
    (record,) = tmp_path.glob("run/*.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 2}))
    with pytest.raises(DestinationError, match="newer trainlog-export"):
        sink.find("", KEY)
    record.write_text("[]")
    with pytest.raises(DestinationError, match="is damaged"):
        sink.find("", KEY)


def test_a_new_run_has_no_events_until_it_is_on_the_disk(tmp_path):
    sink, run = sink_at(tmp_path), run_of()
    sink.write(Write("", KEY, "first", run, run))
    assert not list(tmp_path.rglob("*tfevents*")) and not sink_at(tmp_path).find("", KEY)[0].complete
    assert not sink.flush()
    assert points(read_back(tmp_path)[1]) == points(run) and not list(tmp_path.rglob("*.part"))


def test_a_record_that_a_power_cut_left_empty_does_not_block_its_run(tmp_path):
    run = run_of()
    sink_at(tmp_path).write(Write("", KEY, "first", run, run))
    next(tmp_path.rglob("*.json")).write_bytes(b"")
    create(sink_at(tmp_path), run)
    assert points(read_back(tmp_path)[1]) == points(run)
