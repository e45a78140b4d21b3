import json

from hypothesis import given
from hypothesis import strategies as st

from tests.mlflow.runs import series
from trainlog_adapters.mlflow import marks
from trainlog_adapters.mlflow.mapping import to_points
from trainlog_adapters.mlflow.stores.batches import lanes, point_batches, text_batches


@given(st.lists(st.integers(0, 3 * 4990 + 1) | st.just(4990), min_size=1, max_size=4))
def test_a_stop_after_any_tag_leaves_the_old_mark_or_the_new(lengths):
    tags, old = {}, None
    for letter, length in zip("wxyz", lengths, strict=False):
        for key, value in marks.mark_tags(letter * length, tags).items():
            assert marks.read_mark(tags) == old
            tags[key] = value
            assert tags[marks.COMPLETE] == "false"
        assert marks.read_mark(tags) == (old := letter * length)
        tags[marks.COMPLETE] = "true"


@given(st.lists(st.integers(1, 2500), max_size=8))
def test_batches_hold_each_point_once_and_in_order(lengths):
    metrics = to_points({str(key): series(range(length)) for key, length in enumerate(lengths)}, True)
    sent = {key: [] for key in metrics}
    for lane in lanes(metrics, 4):
        for batch in point_batches(lane):
            assert 0 < sum(len(points.step) for points in batch.values()) <= 1000
            for key, points in batch.items():
                sent[key] += points.step.tolist()
    assert list(sent.values()) == [list(range(length)) for length in lengths]


@given(st.integers(0, 250), st.sampled_from(["", "x", "é" * 6000, "😀" * 6000, '"' * 6000]))
def test_text_batches_stay_within_mlflows_limits(count, value):
    texts = {str(number): value for number in range(count)}
    batches = list(text_batches(texts, texts))
    for kind in ("params", "tags"):
        assert [key for batch in batches for key in batch[kind]] == list(texts)
        assert all(len(batch[kind]) <= 100 for batch in batches)
    assert all(len(json.dumps(batch)) < 1_000_000 for batch in batches)
