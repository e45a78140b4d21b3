"""An asset is edited at random on both sides, with exports in between."""

from hypothesis import given, settings
from hypothesis import strategies as st

from trainlog_export.assets import Asset, StoredAsset
from trainlog_export.sync.asset_plan import plan_asset

EDITS = st.tuples(st.sampled_from(["source", "destination"]), st.sampled_from("ab"), st.sampled_from([None, "", 1, 2]))


def planned(source, held, mark):
    return plan_asset(Asset("kind", "id", "key", "name", source), StoredAsset("id", "ours", held, mark), "")


def applied(values, changes):
    return {name: value for name, value in (values | changes).items() if value is not None}


@settings(max_examples=300)
@given(st.lists(st.lists(EDITS, max_size=3), max_size=6))
def test_the_source_is_followed_and_no_edit_at_the_destination_is_overwritten(rounds):
    sides, mark, agreed = {"source": {}, "destination": {}}, "", {}
    for edits in rounds:
        for side, name, value in edits:
            sides[side] = applied(sides[side], {name: value})
        source, before = sides["source"], sides["destination"]
        plan = planned(source, before, mark)
        sides["destination"], mark = applied(before, plan.changes), plan.mark.text()

        for name in "ab":
            is_untouched = before.get(name) == agreed.get(name)
            assert sides["destination"].get(name) == (source if is_untouched else before).get(name)
            if name in source and sides["destination"].get(name) != source[name]:
                assert name in plan.kept + plan.clashes
            if name not in plan.clashes:
                agreed[name] = source.get(name)
        again = planned(source, sides["destination"], mark)
        assert (again.changes, again.mark) == ({}, plan.mark)


def test_a_refused_value_is_sent_again_only_once_it_has_changed():
    first = planned({"a": 1}, {}, "")
    mark = first.mark.with_refused(first.changes).text()
    assert (planned({"a": 1}, {"a": 0}, mark).changes, planned({"a": 1}, {"a": 0}, mark).refused) == ({}, ["a"])
    assert planned({"a": 2}, {"a": 0}, mark).changes == {"a": 2}
