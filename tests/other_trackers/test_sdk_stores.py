"""The stores that the trackers' SDKs wrote for make_stores.py."""

import json
import math
import shutil
from pathlib import Path

import pytest
from PIL import Image as Pillow

from trainlog_export import export, read
from trainlog_export.model import Artifact, Histogram, Image
from trainlog_export.testing import Sample, SourceConformance

STORES = Path(__file__).parent / "stores"
PARAMS = {"lr": 0.01, "model": {"depth": 4, "sizes": [8, 16]}, "optimizer": "adam"}
LOSS = [(10 * n, 1 / (n + 1)) for n in range(1, 6)]
VAL_LOSS = [(20, 2 / 3), (40, 2 / 5)]
EPOCH = [(10 * n, n // 2) for n in range(1, 6)]
ODD, CPU = [(254, math.nan), (255, 3)], [(0, 12.5)]
BOTH = {"train/loss": LOSS, "val/loss": VAL_LOSS}
AIM = {**BOTH, "odd": ODD, "train/epoch": EPOCH, "val/epoch": [(20, 1), (40, 2)]}
SWANLAB = {"tiny": {**BOTH, "odd": [(254, 3), (255, math.nan)]}}
TRUTH = {
    "aim": {"killed": AIM, "tiny": {**AIM, "system/cpu": CPU}},
    "clearml": {"tiny": {"loss/train": LOSS, "loss/val": VAL_LOSS, "system/machine/cpu_usage": CPU}},
    "comet": {
        "tiny": {
            "train_loss": LOSS,
            "validate_loss": VAL_LOSS,
            "odd": ODD,
            "process duration": [(10, 0)],
            "epoch": sorted([*EPOCH, (10, 2), (254, 2), (255, 2)]),
        }
    },
    "dvclive": {"tiny": {**BOTH, "epoch": EPOCH, "odd": [(50, math.nan)]}},
    "neptune": {
        "tiny": {
            "train/loss": LOSS,
            "val/loss": [(0, 2 / 3), (1, 2 / 5)],
            "halves": [(5, 1), (10, 2), (15, 3)],
            "system/cpu": CPU,
        }
    },
    "sacred": {"tiny/1": {"train.loss": LOSS, "val_loss": VAL_LOSS, "odd": ODD[:1]}},
    "swanlab-0.4": SWANLAB,
    "swanlab-0.6": SWANLAB,
    "swanlab-0.10": SWANLAB,
    "trackio": {
        "tiny": {**BOTH, "epoch": EPOCH, "odd": [ODD[0], (255, -math.inf)], "run_name": [(255, 3)], "system/cpu": CPU}
    },
}


@pytest.mark.parametrize("name", TRUTH)
class TestSdkStore(SourceConformance):
    damaged_files = 8

    @pytest.fixture
    def sample(self, name):
        return Sample(name.partition("-")[0], STORES / name, TRUTH[name])


def tiny(store):
    return next(run for run in read(STORES / store) if run.name.startswith("tiny"))


def content(file):
    with file.open() as stream:
        return stream.read()


def shown(media):
    """What a user would see of it."""
    if isinstance(media, Image):
        with media.open() as stream:
            return Pillow.open(stream).size
    if isinstance(media, Artifact):
        return json.loads(content(media)) if media.kind == "table" else (media.kind, content(media)[:4])
    return media.counts.sum() if isinstance(media, Histogram) else media


@pytest.mark.parametrize("kind", ["mlflow-sqlite", "wandb-offline", "tensorboard"])
def test_each_arrives_and_then_is_unchanged(destination):
    """In a project each, since they hold the same training."""
    for action in ("created", "unchanged"):
        results = [
            result
            for name in TRUTH
            for result in export(STORES / name, verify=True, jobs=1, **destination | {"project": name})
        ]
        assert [(each.action, each.error, each.verified) for each in results] == [(action, None, True)] * 11
        logged = sum(len(points) for runs in TRUTH.values() for run in runs.values() for points in run.values())
        # Where a tracker has no summary, its five numbers become points.
        assert sum(each.points for each in results) == logged + 5 * (destination["to"] != "wandb")


@pytest.mark.parametrize(
    ("store", "params", "described"),
    [
        ("aim", {"hparams": PARAMS}, ("demo", "A note", True, {})),
        ("clearml", {"General": PARAMS}, ("demo", "A note", True, {"best": 0.75})),
        ("comet", PARAMS, ("demo", "", True, {"best": 0.75})),
        ("dvclive", PARAMS, (None, "", False, {"best": 0.75})),
        ("neptune", {"parameters": {**PARAMS, "model": {"depth": 4}}}, (None, "A note", True, {})),
        ("sacred", {**PARAMS, "seed": 1}, ("demo", "A note", True, {"best": 0.75, "result": 0.5})),
        ("swanlab-0.4", PARAMS, ("demo", "A note", False, {})),
        ("swanlab-0.6", PARAMS, ("demo", "A note", True, {})),
        ("swanlab-0.10", PARAMS, ("demo", "A note", True, {})),
        ("trackio", PARAMS, ("demo", "", False, {})),
    ],
)
def test_what_describes_a_run(store, params, described):
    run = tiny(store)
    assert run.params == params
    assert (run.project, run.notes, "baseline" in run.tags, run.summary) == described
    assert (run.status, run.time, "gone" in run.tags) == ("finished", "recorded", False)
    assert all(run.start - 0.002 <= time <= run.end + 0.002 for series in run.metrics.values() for time in series.time)
    assert len(run.warnings) == (store == "neptune")


PICTURE, SOUND, TEXT, TABLE = (3, 2), ("audio", b"RIFF"), "some words", {"columns": ["a", "b"], "data": [[1, "x"]]}


@pytest.mark.parametrize(
    ("store", "media", "notes"),
    [
        ("aim", [PICTURE, PICTURE, SOUND, TEXT, 4], []),
        ("clearml", [TABLE, ("chart", b'{"da'), PICTURE, SOUND], ["artifacts/notes/notes.txt"]),
        ("comet", [PICTURE, SOUND, TEXT, 4], ["notes.txt", "models/net/notes.txt"]),
        ("dvclive", [PICTURE], []),
        ("neptune", [PICTURE, TEXT], ["notes.txt"]),
        ("sacred", [], ["notes.txt"]),
        ("swanlab-0.4", [PICTURE, TEXT], []),
        ("swanlab-0.6", [PICTURE, TEXT], []),
        ("swanlab-0.10", [PICTURE, TEXT, SOUND, 4], ["notes.txt"]),
        ("trackio", [PICTURE, SOUND, TABLE, 4, TEXT, "warn: Slow\nIt takes long"], ["artifacts/net/v0/notes.txt"]),
    ],
)
def test_media_files_and_console(store, media, notes):
    run = tiny(store)
    assert [shown(each.content) for each in run.media] == media
    assert {each.step for each in run.media if each.key != "alerts"} <= {0 if store == "neptune" else 10}
    assert [each.path for each in run.artifacts if content(each) == b"hello"] == notes
    printed = [content(each).count(b"loss: 0.50 at step 10\n") for each in run.artifacts if each.kind == "console"]
    assert printed == ([] if store == "dvclive" else [1])
    assert not any(run.artifacts for run in read(STORES / store, artifacts=False))


@pytest.mark.parametrize(
    ("store", "only"),
    [
        ("aim", ".aim/run_metadata.sqlite"),
        ("clearml", "offline/*.zip"),
        ("clearml", "offline/*/"),
        ("comet", "*.zip"),
        ("neptune", ".neptune/*/*/"),
        ("neptune", ".neptune/*/*/data-1.log"),
        ("sacred", "tiny/1/metrics.json"),
        ("swanlab-0.4", "runs.swanlab"),
        ("swanlab-0.4", "run-*/"),
        ("swanlab-0.10", "*/*.swanlab"),
        ("trackio", "demo.db"),
        ("trackio", "demo.parquet"),
    ],
)
def test_one_part_of_a_store_can_be_named(store, only):
    (path,) = (STORES / store).glob(only)
    (run,) = (run for run in read(path) if run.name.startswith("tiny"))
    whole = tiny(store)
    assert (run.id, run.params, run.points) == (whole.id, whole.params, whole.points)
    assert {each.key for each in whole.media} - {each.key for each in run.media} <= {"alerts"}  # not in Parquet


def test_an_unpacked_comet_zip_and_a_packed_store_are_read_too(tmp_path):
    shutil.unpack_archive(next((STORES / "comet").glob("*.zip")), tmp_path / "unpacked")
    shutil.make_archive(tmp_path / "packed", "gztar", STORES / "aim")
    assert sorted(run.points for run in read(tmp_path)) == [16, 17, tiny("comet").points]


@pytest.mark.parametrize("name", ["demo.db", "demo.parquet"])
def test_artifact_versions_of_trackio(name):
    ((version,),) = (run.artifact_versions for run in read(STORES / "trackio" / name))
    assert (version.name, version.version, version.type, version.folder) == ("net", "v0", "model", "artifacts/net/v0")
    assert "best" in version.aliases


def test_stores_in_a_bucket_give_the_same(request):
    import fsspec

    bucket = fsspec.filesystem("memory")
    bucket.put(str(STORES), "/stores", recursive=True)
    request.addfinalizer(lambda: bucket.rm("/stores", recursive=True))
    remote, local = (
        [(run.id, run.params, run.points, len(run.media), sorted(map(content, run.artifacts))) for run in read(place)]
        for place in ("memory://stores", STORES)
    )
    assert remote == local


def test_a_run_of_aim_that_was_killed_has_its_points_in_the_log_alone():
    killed = next(run for run in read(STORES / "aim") if run.name == "killed")
    assert not list(STORES.glob(f"aim/.aim/*/chunks/{killed.id.partition(':')[2]}/*.sst"))
    assert (killed.status, killed.left_behind, killed.warnings) == ("killed", ["environment variables"], [])
