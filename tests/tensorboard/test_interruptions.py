"""Stops the sink dead at each of its file operations in turn."""

import itertools

import pytest

from tests.support.kills import is_killed_at
from tests.support.tensorboard import accumulated_scalars
from tests.tensorboard.helpers import KEY, create, extend, points, read_back, replace_with, run_of, series, sink_at

OLD = run_of(metrics={"loss": series([2, 3])})
LONGER = run_of(metrics={"loss": series([2, 3, 4, 500]), "lr": series([4])})
OTHER = run_of(metrics={"loss": series([1, 7])})
WRITES = {
    "create": (None, LONGER, lambda sink: create(sink, LONGER, mark="later")),
    "append": (OLD, LONGER, lambda sink: extend(sink, LONGER, {"loss": series([4, 500]), "lr": series([4])})),
    "replace": (OLD, OTHER, lambda sink: replace_with(sink, OTHER)),
}


def assert_is_finished_by_the_next_write(dest, wanted):
    sink = sink_at(dest)
    if not sink.find("", KEY):
        create(sink, wanted)
    elif sink.find("", KEY)[0].mark == "first":
        replace_with(sink, wanted)
    else:
        there = sink.read("", sink.find("", KEY)[0]).metrics
        extend(sink, wanted, {name: s[len(there.get(name, ())) :] for name, s in wanted.metrics.items()})
    stored, back = read_back(dest)
    assert stored.complete
    assert points(back) == points(wanted) == shown(dest)
    assert [path.name for path in dest.iterdir()] == ["run"]


def shown(dest):
    tags = accumulated_scalars(dest).get("run", {})
    return {tag: [point[:2] for point in found] for tag, found in tags.items() if found}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", WRITES)
def test_a_kill_at_any_moment_is_reported_truly_and_mended(tmp_path, kind):
    before, after, write = WRITES[kind]
    for moment in itertools.count():
        sink = sink_at(dest := tmp_path / str(moment))
        if before:
            create(sink, before)
        killed = is_killed_at(moment, lambda sink=sink: write(sink))
        if sink_at(dest).find("", KEY):
            stored, back = read_back(dest)
            assert points(back) == shown(dest)
            assert not stored.complete or points(back) == points(after if stored.mark == "later" else before)
        else:
            assert not before
            assert not shown(dest)
        assert_is_finished_by_the_next_write(dest, after)
        if not killed:
            break
    assert moment > 5


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_during_a_renaming_leaves_the_run_whole_under_one_name(tmp_path):
    renamed = run_of("better", metrics=OLD.metrics)
    for moment in itertools.count():
        sink = sink_at(dest := tmp_path / str(moment))
        create(sink, OLD)
        killed = is_killed_at(moment, lambda sink=sink: extend(sink, renamed, {}))
        stored, back = read_back(dest)
        assert points(back) == points(OLD) and stored.name == stored.id
        if stored.name != "better" or not stored.complete:
            extend(sink_at(dest), renamed, {})
        assert list(accumulated_scalars(dest)) == ["better"] == [each.parent.name for each in dest.rglob("*.json")]
        assert points(read_back(dest)[1]) == points(OLD)
        if not killed:
            break
    assert moment > 5


def test_nothing_is_appended_to_half_a_record(tmp_path):
    create(sink_at(tmp_path), run_of(metrics={"loss": series([2, 3, 4])}), mark="later")
    (path,) = tmp_path.glob("run/events*")
    path.write_bytes(path.read_bytes()[:-5])
    assert points(read_back(tmp_path)[1]) == points(OLD)
    assert_is_finished_by_the_next_write(tmp_path, LONGER)
