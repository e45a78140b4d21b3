import io
import os
import pickle
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.logs.reading import curves, read_folder, read_path, read_run, read_runs
from trainlog_adapters.logs import source
from trainlog_export.errors import NoMetricsError, SourceError

HISTORY = {"epoch": [1, 2, 3], "loss": [0.5, 0.25, 0.125], "val_loss": [1.0, 0.75, 0.5]}
CURVES = {name: list(zip(HISTORY["epoch"], values, strict=True)) for name, values in HISTORY.items()}
FRAME = pd.DataFrame(HISTORY)


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def each_value(kind):
    return {name: list(map(kind, values)) for name, values in HISTORY.items()}


ARRAYS = {name: np.array(values, ">f4") for name, values in HISTORY.items()}
SAVED = {
    "history.xlsx": saved(lambda stream: FRAME.to_excel(stream, engine="openpyxl", startrow=2, startcol=1)),
    "history.ods": saved(lambda stream: FRAME.to_excel(stream, engine="odf", index=False)),
    "history.parquet": FRAME.set_index(FRAME.epoch * 7 % 5).rename_axis(None).to_parquet(),
    "history.npz": saved(lambda stream: np.savez_compressed(stream, **ARRAYS)),
    "history.npy": saved(lambda stream: np.save(stream, HISTORY)),
    "fields.npy": saved(lambda stream: np.save(stream, FRAME.to_records(index=False))),
    "records.pkl": pickle.dumps(FRAME.to_dict("records")),
    **{f"frame{n}.pkl": pickle.dumps(FRAME.assign(phase="train"), n) for n in (2, 5)},
    "indexed.pkl": pickle.dumps(FRAME.set_index("epoch")),
    "trainHistoryDict": pickle.dumps(HISTORY),
    **{f"scalars{n}.pkl": pickle.dumps(each_value(np.float32), n) for n in (0, 2, 4)},
    **{f"arrays{n}.pkl": pickle.dumps(ARRAYS, n) for n in (2, 4, 5)},
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_run(name):
    run = read_run(SAVED[name], name)
    assert (curves(run), run.warnings, run.left_behind) == (CURVES, [], [])


def test_tensors_are_read_without_pytorch(monkeypatch):
    torch = types.ModuleType("torch")
    monkeypatch.setitem(sys.modules, "torch", torch)
    for name in ("FloatStorage", "_rebuild_tensor_v2"):
        setattr(torch, name, type(name, (), {"__module__": "torch"}))

    class Tensor(int):
        def __reduce__(self):
            return torch._rebuild_tensor_v2, (..., int(self), (), (), False, {})

    class Saver(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", torch.FloatStorage, "0", "cpu", 3) if value is ... else None

    with zipfile.ZipFile("losses.pt", "w") as archive:
        archive.writestr("a/data.pkl", saved(lambda stream: Saver(stream, 2).dump(list(map(Tensor, range(3))))))
        archive.writestr("a/data/0", np.array(HISTORY["loss"], "<f4").tobytes())
    assert curves(*read_path("losses.pt")) == {"losses": CURVES["loss"]}


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(("name", "write"), [("history.pkl", pickle.dump), ("history.npy", lambda a, b: np.save(b, a))])
def test_nothing_is_executed(name, write):
    run = read_run(saved(lambda stream: write(HISTORY | {"hook": MakesAFolder()}, stream)), name)
    assert (curves(run), Path("ran").exists()) == (CURVES, False)


def test_a_search_opens_no_weights_or_data(monkeypatch):
    monkeypatch.setattr(source, "SEARCHED_BYTES", 500)
    for name in ("history.pkl", "model.pkl", "X_train.npy", "best_acc.pth", "logits.npy"):
        Path(name).write_bytes(pickle.dumps(HISTORY))
    Path("metrics.pkl").write_bytes(pickle.dumps(HISTORY | {"padding": "x" * 500}))
    assert [curves(run) for run in read_folder()] == [CURVES]
    assert curves(*read_path("metrics.pkl")) == CURVES


def test_each_sheet_with_a_training_is_a_run():
    with pd.ExcelWriter("sweep.xlsx", engine="openpyxl") as book:
        for name, frame in {"small": FRAME, "notes": pd.DataFrame({"a": ["b"]}), "large": FRAME * 2}.items():
            frame.to_excel(book, sheet_name=name)
    runs = read_path("sweep.xlsx")
    assert ([run.name for run in runs], runs[0].left_behind) == (
        ["sweep/small", "sweep/large"],
        ["sheet 'notes' (not a log)"],
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("train.parquet", pd.DataFrame({"text": ["a", "b"], "label": [0, 1]}).to_parquet(), "dataset"),
        ("history.pkl", pickle.dumps(FRAME.astype("category")), "as CSV"),
        ("values.npy", saved(lambda stream: np.save(stream, [1.5, 2.5])), "name the file after it"),
        ("loss.npy", saved(lambda stream: np.save(stream, np.ones((30, 40)))), "make no curves"),
        ("loss.npy", saved(lambda stream: np.save(stream, np.ones((10**9, 0)))), "over 5,000,000"),
        ("history.xlsx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=range(6),
)
def test_what_is_no_history_is_refused_with_the_cause(name, content, cause):
    with pytest.raises(NoMetricsError, match=cause):
        read_run(content, name)


@given(st.sampled_from(list(SAVED)), st.floats(0, 1), st.binary(max_size=4))
def test_damage_never_gives_a_traceback(name, where, inserted):
    at = int(where * len(SAVED[name]))
    try:
        assert read_runs(SAVED[name][:at] + inserted + SAVED[name][at + 1 :], name)
    except SourceError as error:
        assert str(error)


def test_arrays_under_other_names_in_a_file_of_losses_are_runs():
    content = saved(lambda stream: np.savez(stream, small=[0.5, 0.25], large=[0.75, 0.5]))
    assert {run.name: curves(run) for run in read_runs(content, "losses.npz")} == {
        "small": {"losses": [(1, 0.5), (2, 0.25)]},
        "large": {"losses": [(1, 0.75), (2, 0.5)]},
    }


def test_the_evaluations_of_stable_baselines3():
    arrays = {"timesteps": [100, 200], "results": [[1.0, 2.0], [3.0, 5.0]], "ep_lengths": [[9, 9], [7, 8]]}
    assert curves(read_run(saved(lambda stream: np.savez(stream, **arrays)), "evaluations.npz")) == {
        "eval/mean_reward": [(100, 1.5), (200, 4)],
        "eval/mean_ep_length": [(100, 9), (200, 7.5)],
    }


def test_a_sheet_for_each_metric():
    with pd.ExcelWriter("curves.xlsx", engine="openpyxl") as book:
        for name in ("loss", "val_loss"):
            FRAME[name].to_excel(book, sheet_name=name, header=False, index=False)
    (run,) = read_path("curves.xlsx")
    assert curves(run) == {name: CURVES[name] for name in ("loss", "val_loss")}
