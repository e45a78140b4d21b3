import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.tensorboard.helpers import event_of, official_bytes, series
from trainlog_adapters.tensorboard.events import scalar_encoder
from trainlog_adapters.tensorboard.events.scalar_encoder import encode_scalars
from trainlog_export.model import Series

STEPS = st.one_of(st.integers(-3, 300), st.integers(-(2**63), 2**63 - 1), st.integers(0, 62).map(lambda n: 2**n))
TIMES = st.one_of(st.sampled_from([0.0, -0.0]), st.floats(-1e12, 1e12))
VALUES = st.one_of(st.floats(allow_nan=False), st.just(float("nan")))


def by_protobuf(metrics):
    from tensorboard.compat.proto.summary_pb2 import Summary

    first = next(iter(metrics.values()))
    return official_bytes(
        event_of(step, *(Summary.Value(tag=tag, simple_value=s.value[row]) for tag, s in metrics.items()), time=time)
        for row, (step, time) in enumerate(zip(first.step.tolist(), first.time.tolist(), strict=True))
    )


def encoded(metrics):
    counts = []
    content = b"".join(encode_scalars(metrics, counts.append))
    assert sum(counts) == sum(map(len, metrics.values()))
    return content


@given(
    st.lists(st.one_of(st.text(min_size=1), st.just("é" * 200)), min_size=1, max_size=6, unique=True),
    st.lists(st.tuples(STEPS, TIMES), min_size=1, max_size=30),
    st.data(),
)
def test_bytes_equal_those_of_protobuf(tags, rows, data):
    steps, times = map(np.array, zip(*sorted(rows), strict=True))
    values = st.lists(VALUES, min_size=len(rows), max_size=len(rows))
    metrics = {tag: Series(steps.copy(), np.array(data.draw(values)), times.copy()) for tag in tags}
    assert encoded(metrics) == by_protobuf(metrics)


def test_blocks_join_without_a_seam(monkeypatch):
    monkeypatch.setattr(scalar_encoder, "_BLOCK_BYTES", 1000)
    metrics = {"a": series(range(0, 20_000, 37)), "b": series(range(0, 20_000, 37))}
    assert encoded(metrics) == by_protobuf(metrics)


def test_metrics_with_other_steps_or_times_get_their_own_events():
    later = Series(series([1, 2]).step, np.ones(2), series([1, 2]).time + 0.5)
    metrics = {"a": series([1, 2]), "b": series([2]), "c": later, "empty": series([])}
    assert encoded(metrics) == b"".join(by_protobuf({tag: metrics[tag]}) for tag in "abc")
