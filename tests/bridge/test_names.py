import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.logs import curve, jsonl, trainer_state, write
from trainlog_export import SourceError, read
from trainlog_export.adapt.names import allowed_names
from trainlog_export.sink import NameRules

RULES = NameRules(refused=r"[^/\w.\- ]", length=20, reserved=r"_step|mlflow\..*", as_files=True)
NAMES = st.lists(st.text("aA/.()_ é損\x00", max_size=25) | st.sampled_from(["_step", "mlflow.user"]), unique=True)


@given(NAMES, NAMES)
def test_names_become_allowed_stay_distinct_and_keep_their_place(first, later):
    earlier = allowed_names(first, RULES)
    names = allowed_names([*later, *first], RULES, earlier)
    assert earlier.items() <= names.items()
    folded = {name.casefold() for name in names.values()}
    assert len(folded) == len(names)
    for name in folded:
        assert len(name) <= 20 and not re.search(RULES.refused, name) and not re.fullmatch(RULES.reserved, name)
        assert not {"", ".", ".."} & set(name.split("/"))
        assert not any(other.startswith(name + "/") for other in folded)


def test_each_refused_character_becomes_an_underscore_and_a_clean_name_keeps_its_own():
    names = allowed_names(["memory(GiB)", "memory_GiB_", "speed(it/s)"], RULES)
    assert (names["memory_GiB_"], names["speed(it/s)"]) == ("memory_GiB_", "speed_it/s_")
    assert re.fullmatch(r"memory_GiB_-\w{6}", names["memory(GiB)"])


def test_metrics_are_chosen_and_renamed_by_any_of_their_names():
    state = write("trainer_state.json", trainer_state(curve([1, 2], eval_loss=1, lr=2)))
    (run,) = read(state, to="tensorboard", exclude="lr", rename={"eval/loss": "held_out"})
    assert set(run.metrics) == {"train/loss", "held_out"}
    assert run.skipped == {"points of excluded metrics": 2}
    (run,) = read(state, to="tensorboard", include=["*loss"], keep_names=True)
    assert set(run.metrics) == {"loss", "eval_loss"}


def test_a_rename_never_makes_two_metrics_one():
    with pytest.raises(SourceError, match="would make one metric"):
        list(read(write("log.jsonl", jsonl(curve([1, 2], lr=2))), rename={"lr": "loss"}))
