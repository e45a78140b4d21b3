"""What is particular to each tracker's store."""

import json
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support import other_stores as stores
from tests.support.other_stores import START, UUID, write
from trainlog_export import SourceError, export, read

LOSS = {"loss": [(step, 1 / step, START + step) for step in range(1, 6)]}


def points(run):
    return {name: list(zip(s.step.tolist(), s.value.tolist(), strict=True)) for name, s in run.metrics.items()}


def files(run):
    found = {}
    for file in run.artifacts:
        with file.open() as stream:
            found[file.path] = stream.read()
    return found


def test_pymarl_keeps_its_series_in_info_and_no_tensor_is_unpickled(tmp_path):
    tensor = {"py/reduce": [{"py/function": "os.mkdir"}, {"py/tuple": ["unpickled"]}]}
    info = {"return": [{"py/object": "numpy.float64", "value": 1.5}, 2], "return_T": [16, 900]}
    info |= {"grad": [tensor], "grad_T": [16], "loss": [9.0], "loss_T": [1], "history": {"acc": [0.5, 0.75]}}
    stores.sacred(tmp_path, LOSS, info, status="RUNNING", artifacts=["gone.pt"])
    write(tmp_path / "tiny/model.pkl", b"weights")
    (run,) = read(tmp_path)
    assert points(run).keys() == {"loss", "return", "history.acc"}
    assert (points(run)["return"], len(run.metrics["loss"])) == ([(16, 1.5), (900, 2)], 5)
    assert run.left_behind == ["values of grad that are no numbers", "file gone.pt (not in the store)"]
    assert (run.status, run.end, files(run).keys()) == ("killed", START + 60, {"info.json", "model.pkl", "output.log"})
    assert not (tmp_path / "unpickled").exists()


def test_a_cut_metrics_file_of_sacred_gives_its_whole_values(tmp_path):
    stores.sacred(tmp_path, LOSS, status="FAILED", fail_trace=["ValueError\n"])
    path = tmp_path / "tiny/metrics.json"
    path.write_text(path.read_text().partition("0.25")[0] + "0.2")
    (run,) = read(tmp_path)
    assert points(run) == {"loss": [(1, 1), (2, 0.5), (3, 1 / 3)]}
    assert "metrics.json" in run.warnings[0]
    assert (run.status, files(run)["output.log"][-11:]) == ("failed", b"ValueError\n")


@pytest.mark.parametrize("logged", [LOSS, {}])
def test_event_files_in_the_folder_of_a_sacred_run_join_it(tmp_path, logged):
    from tensorboardX import SummaryWriter

    stores.sacred(tmp_path, logged)
    with SummaryWriter(str(tmp_path / "tiny")) as writer:
        for step, value, time in LOSS["loss"]:
            writer.add_scalar("loss", value, step, time)
            writer.add_scalar("acc", 1 - value, step, time)
    (run,) = read(tmp_path)
    assert (run.points, run.params) == (10, {"lr": 0.01})


def test_equal_numbers_in_two_stores_of_sacred_are_two_runs(tmp_path):
    for team, delay in (("a", 0), ("b", 0.5)):
        stores.sacred(tmp_path / team, {}, {"won": [0, 0], "won_T": [1, 2]}, start_time=stores.iso(START + delay))
        (tmp_path / team / "tiny").rename(tmp_path / team / "1")
    results = [export(tmp_path / team, "tensorboard", "board") for team in "ab"]
    assert [result.action for (result,) in results] == ["created", "created"]


def test_a_link_to_another_file_of_the_machine_is_named_and_not_followed(tmp_path):
    stores.sacred(tmp_path / "store", LOSS)
    (tmp_path / "store/tiny/model.txt").symlink_to(write(tmp_path / "private.md", "not of the run"))
    (run,) = read(tmp_path / "store")
    assert list(files(run)) == ["output.log"]
    assert run.left_behind == ["file model.txt (a link that leaves the project's folder)"]


def test_machine_readings_give_a_run_without_a_clock_its_start_and_end(tmp_path):
    stores.dvclive(tmp_path, {"system/cpu": [(0, 5.0, START), (9, 6.0, START + 90)]})
    write(tmp_path / "tiny/dvclive/plots/metrics/loss.tsv", "step\tloss\n0\t4.5\n900\t3.5\n")
    (run,) = read(tmp_path)
    assert (run.time, run.start, run.end, run.metrics["loss"].time[-1]) == ("estimated", START, START + 90, START + 90)


@pytest.mark.parametrize(
    "table", ["\ufeffStep\t acc\t\r1\t0.5\t\r \r2\t0.25\t\r", '"acc"\t"step"\n"0.5"\t"1"\n"0.25"\t"2"']
)
def test_a_table_of_dvclive_that_was_saved_again_gives_the_same(tmp_path, table):
    stores.dvclive(tmp_path, LOSS)
    write(tmp_path / "tiny/dvclive/plots/metrics/acc.tsv", table)
    write(tmp_path / "tiny/dvclive/plots/metrics/commas.tsv", "step\tcommas\n1\t0,5\n")
    (run,) = read(tmp_path)
    assert points(run)["acc"] == [(1, 0.5), (2, 0.25)]
    assert run.warnings == ["commas has values such as '0,5', which are kept as text and not as points"]


def test_dvclive_folders_side_by_side_are_runs_and_other_tables_are_left(tmp_path):
    stores.dvclive(tmp_path / "made", LOSS)
    for name in ("first", "second"):
        shutil.copytree(tmp_path / "made/tiny/dvclive", tmp_path / "dvclive" / name)
    write(tmp_path / "dvclive/second/plots/metrics/loss.tsv", "step\tloss\n0\t4.5\n1\t3.5\n")
    write(tmp_path / "dvclive/other/log.tsv", "step\tloss\n1\t0.7\n2\t0.6\n")
    found = {run.name: (run.format == "dvclive", run.points) for run in read(tmp_path / "dvclive")}
    assert found == {"first": (True, 5), "second": (True, 2), "other": (False, 2)}


def test_swanlab_runs_that_share_an_id_stay_two_and_a_lost_name_is_reported(tmp_path):
    stores.swanlab_logs(tmp_path, LOSS)
    shutil.copytree(tmp_path / stores.SWANLAB_RUN, tmp_path / "run-20240101_000000-0a1b2c3d")
    write(
        tmp_path / "run-20240101_000000-0a1b2c3d/logs/0/1000.log", stores.lines([_swanlab_point(1, 9.0, START + 999)])
    )
    named, nameless = sorted(read(tmp_path), key=lambda run: -run.points)
    assert (list(named.metrics), points(nameless)) == (["loss"], {"metric_0": [(1, 9)]})
    assert "runs.swanlab" in nameless.warnings[0]


def _swanlab_point(step, value, time):
    return {"index": step, "data": value, "create_time": stores.iso(time)}


def test_the_logs_of_swanlab_complete_a_journal_that_lags(tmp_path):
    stores.swanlab_logs(tmp_path, LOSS)
    stores.swanlab_json(tmp_path, {"loss": LOSS["loss"][:3]})
    (run,) = read(tmp_path)
    assert points(run) == {"loss": [point[:2] for point in LOSS["loss"]]}
    assert not run.skipped


def test_swanlab_once_kept_texts_in_files(tmp_path):
    stores.swanlab_logs(tmp_path, {"note": [(3, "note-step3-aba7.txt", START)]}, numbered=False)
    write(tmp_path / stores.SWANLAB_RUN / "media/note/note-step3-aba7.txt", "some words")
    (run,) = read(tmp_path)
    assert [(each.key, each.step, each.content) for each in run.media] == [("note", 3, "some words")]


def test_long_series_of_swanlab_keep_their_order_over_many_files(tmp_path):
    stores.swanlab_logs(tmp_path, {"loss": [(step, 0.5, START + step) for step in range(10_500)]})
    (run,) = read(tmp_path)
    assert run.metrics["loss"].step.tolist() == list(range(10_500))


def test_unknown_versions_are_refused_by_name(tmp_path):
    stores.swanlab_json(tmp_path / "swanlog", LOSS, version=7)
    stores.aim(tmp_path, LOSS)
    write(tmp_path / ".aim/VERSION", "2.0\n")
    errors = sorted(result.error for result in export(tmp_path, dry_run=True))
    assert len(errors) == 2
    assert "version 7 of SwanLab" in errors[0]
    assert "version '2.0'" in errors[1]


def test_aim_says_what_to_install(tmp_path, monkeypatch):
    stores.aim(tmp_path, LOSS)
    monkeypatch.setitem(sys.modules, "rocksdict", None)
    for module in ("reader", "rocks"):
        monkeypatch.delitem(sys.modules, f"trainlog_adapters.aim.{module}", raising=False)
    with pytest.raises(SourceError, match=r"pip install 'trainlog-export\[aim\]'"):
        list(read(tmp_path))


def test_contexts_of_aim_keep_equal_names_apart(tmp_path):
    contexts = {"val/loss_2": ("loss", {"subset": "val"}), "val/layer_2/loss": ("loss", {"layer": 2, "subset": "val"})}
    metrics = {name: [(1, float(n), START)] for n, name in enumerate([*contexts, "val/loss", "loss"])}
    stores.aim(tmp_path, metrics, contexts=contexts)
    (run,) = read(tmp_path)
    assert points(run) == {name: [point[:2]] for name, (point,) in metrics.items()}


@pytest.mark.parametrize("damage", ["block", "manifest"])
def test_a_damaged_database_of_aim_gives_what_is_whole(tmp_path, damage):
    stores.aim(tmp_path, {"loss": [(step, step / 7, START + step) for step in range(3000)]})
    (chunk,) = tmp_path.glob(".aim/seqs/chunks/*")
    if damage == "manifest":
        next(chunk.glob("MANIFEST*")).unlink()
    else:
        with next(chunk.glob("*.sst")).open("r+b") as table:
            table.seek(table.seek(0, 2) * 7 // 8)
            table.write(bytes(8))
    (run,) = read(tmp_path)
    loss = run.metrics["loss"]
    assert 2500 < len(loss) < 3000 if damage == "block" else len(loss) == 3000
    assert (loss.value == loss.step / 7).all()
    assert "damaged" in run.warnings[0]


def test_the_queues_of_one_neptune_run_are_one_run(tmp_path):
    queues = tmp_path / ".neptune/async"
    for folder, delay in ((f"run__{UUID}__9__a", 0), (f"run__{UUID}__10__b", 100)):
        write(queues / folder / "metadata.json", json.dumps({"createdAt": stores.iso(START + delay)}))
        logged = [stores.neptune_floats("loss", None, delay + n, START + delay + n) for n in (1, 2)]
        stores.neptune_operations(queues / folder, logged, first_version=1 + delay)
    stores.neptune_operations(queues / f"model_version__{UUID}", [stores.neptune_floats("size", None, 1, START)])
    stores.neptune_queue(tmp_path, {}, f"run__{UUID.replace('6', '7')}/exec-0")
    (run,) = read(tmp_path)
    assert points(run) == {"loss": [(0, 1), (1, 2), (2, 101), (3, 102)]}
    assert run.step_from == "record number"
    assert "may lack points" in run.warnings[0]


def test_all_of_a_neptune_export(tmp_path):
    others = [
        ("sys/tags", "string_set", None, ["baseline"]),
        ("sys/failed", "bool", None, True),
        ("sys/creation_time", "datetime", None, datetime.fromtimestamp(START - 5, UTC)),
        ("parameters/lr", "float", None, 0.01),
        ("test/acc", "float", None, 0.75),
        ("monitoring/1a2b3c4d/stdout", "string_series", 0, "first"),
        ("monitoring/1a2b3c4d/stdout", "string_series", 1, "second"),
        ("weights", "histogram_series", 3, {"type": "histogram", "edges": [0, 1, 2], "values": [4, 5]}),
        ("samples", "file_series", 3, {"path": "DEMO-1/samples/3.png"}),
        ("results", "file", None, {"path": "DEMO-1/results.csv"}),
        ("outside", "file", None, {"path": "../../private.md"}),
    ]
    thirds = {"thirds": [(step, 1.0, START) for step in (0.333333, 0.666667, 1)]}
    stores.neptune_export(tmp_path, LOSS | thirds, others)
    table = "step,loss\n1,0.7\n2,0.6\n"
    write(tmp_path / "files/team_demo-0123456789abcdef/DEMO-1/results.csv", table)
    write(tmp_path / "files/team_demo-0123456789abcdef/DEMO-1/samples/3.png", b"")
    write(tmp_path / "private.md", "not of the run")
    shutil.copytree(next(tmp_path.glob("data/*")), tmp_path / "model_data/team_demo-0123456789abcdef/models")
    (run,) = read(tmp_path)
    assert (run.id, run.project, run.status, run.start) == ("neptune:team/demo/DEMO-1", "demo", "failed", START - 5)
    assert (run.params, run.summary) == ({"parameters": {"lr": 0.01}}, {"test/acc": 0.75})
    assert run.tags == {"baseline": "", "step_factor.thirds": "1000000"}
    assert (run.metrics["thirds"].step.tolist(), run.metrics["loss"].step[0]) == ([333_333, 666_667, 1_000_000], 1)
    assert run.warnings == ["thirds has fractional steps, which were multiplied by 1,000,000"]
    assert files(run) == {"results.csv": table.encode(), "output.log": b"first\nsecond\n"}
    assert [(each.key, each.step) for each in run.media] == [("weights", 3), ("samples", 3)]
    assert run.left_behind == ["file outside (not in the store)"]


def test_an_interrupted_neptune_export_says_so(tmp_path):
    stores.neptune_export(tmp_path, LOSS)
    next(tmp_path.glob("data/*/*part_0.parquet")).unlink()
    (run,) = read(tmp_path)
    assert (run.name, run.points) == ("DEMO-1", 3)
    assert "may lack points" in run.warnings[0]


def test_a_resumed_comet_experiment_is_one_run(tmp_path):
    def logged(epoch):
        return [
            ("metric_msg", stores.comet_metric(name, None, 0.5, START + epoch, epoch)) for name in ("loss", "sys.ram")
        ]

    stores.comet_zip(tmp_path / "b.zip", logged(3))
    failure = {"customer_error_reported": True, "customer_error_message": "ValueError"}
    stores.comet_zip(tmp_path / "a.zip", logged(4), start_time=START * 1000 + 1, **failure)
    (run,) = read(tmp_path)
    assert points(run) == {"loss": [(3, 0.5), (4, 0.5)], "epoch": [(3, 3), (4, 4)], "system/ram": [(0, 0.5), (1, 0.5)]}
    assert (run.status, run.step_from) == ("failed", "epoch")


def test_environment_variables_of_clearml_are_no_params_and_secrets_leave_the_console(tmp_path):
    sections = {"Environment": {"HOME": {"value": "/home/x"}}, "Args": {"amp": {"value": "True", "type": "bool"}}}
    stores.clearml(tmp_path, LOSS, hyperparams=sections, configuration={"db": {"value": "password=hunter2"}})
    printed = [{"type": "log", "timestamp": START * 1000, "msg": "password=hunter2"}]
    write(next(tmp_path.iterdir()) / "log.jsonl", stores.lines([printed]))
    (run,) = read(tmp_path)
    assert (run.params, run.left_behind) == ({"Args": {"amp": True}}, ["environment variables"])
    export(tmp_path, "mlflow", tmp_path / "mlruns")
    copies = {path.name: path.read_text().strip() for path in tmp_path.glob("mlruns/**/artifacts/**/*.*")}
    assert copies["output.log"] == copies["db.txt"] == "password=[removed]"


def test_rows_in_a_write_ahead_log_are_read_and_no_byte_changes(tmp_path):
    stores.trackio(tmp_path / "live", LOSS)
    with closing(sqlite3.connect(tmp_path / "live/demo.db", isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("INSERT INTO metrics VALUES (9, ?, 'tiny', 6, ?)", (stores.iso(START + 6), b'{"loss": 0.125}'))
        copy = shutil.copytree(tmp_path / "live", tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    before = {path.name: path.read_bytes() for path in copy.iterdir()}
    (run,) = read(copy)
    assert points(run)["loss"][-2:] == [(5, 0.2), (6, 0.125)]
    assert {path.name: path.read_bytes() for path in copy.iterdir()} == before
    assert "demo.db-wal" in before


def test_a_cut_database_of_trackio_gives_its_first_rows(tmp_path):
    stores.trackio(tmp_path, {"loss": [(step, step / 7, START + step) for step in range(3000)]})
    path = tmp_path / "demo.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE INDEX by_run ON metrics (run_name, step)")
    path.write_bytes(path.read_bytes()[: 25 * 4096])
    (run,) = read(tmp_path)
    assert 1000 < run.points < 3000
    assert points(run) == {"loss": [(step, step / 7) for step in range(run.points)]}
    assert "damaged" in run.warnings[0]


def test_a_zip_with_a_wrong_checksum_gives_no_points(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("experiment.json", "{}")
        logged = {"type": "metric_msg", "payload": stores.comet_metric("loss", 1, 0.125, START)}
        archive.writestr("messages.json", stores.lines([logged]) * 20_000)
    path.write_bytes(path.read_bytes().replace(b"0.125", b"9.125", 1))
    with pytest.raises(SourceError, match="copy the zip again"):
        list(read(path))


def test_a_sample_that_clearml_overwrote_is_not_shown_at_the_earlier_step(tmp_path):
    stores.clearml(tmp_path, {})
    event = {"type": "training_debug_image", "timestamp": START * 1000, "metric": "a", "variant": "b", "key": "0.png"}
    session = next(tmp_path.iterdir())
    write(session / "metrics.jsonl", stores.lines([[event | {"iter": step} for step in (0, 5)]]))
    write(session / "data/0.png", b"")
    (run,) = read(tmp_path)
    assert ([each.step for each in run.media], run.skipped["overwritten samples"]) == ([5], 1)


@pytest.mark.parametrize("layout", [name for name in stores.WRITERS if not any(map(str.isdigit, name))])
def test_a_run_that_has_grown_is_extended_and_can_be_chosen_by_name(tmp_path, layout):
    for length, action in ((3, "created"), (5, "extended")):
        shutil.rmtree(tmp_path / "store", ignore_errors=True)
        stores.WRITERS[layout](tmp_path / "store", {"loss": LOSS["loss"][:length]})
        (result,) = export(tmp_path / "store", "tensorboard", "board", verify=True, runs=["tiny"])
        assert (result.action, result.points, result.verified) == (action, length, True)


def test_trackio_runs_of_one_name_are_told_apart_by_id(tmp_path):
    rows = [(None, digit * 32, stores.iso(START), "tiny", 0, '{"loss": 0.5, "note": "fine"}') for digit in "12"]
    columns = "id INTEGER PRIMARY KEY, run_id, timestamp, run_name, step, metrics"
    stores.database(tmp_path / "demo.db", metrics=(columns, rows))
    runs = list(read(tmp_path))
    assert [(run.id[-1], run.points, run.media[0].content) for run in runs] == [("1", 1, "fine"), ("2", 1, "fine")]


def test_the_real_stores_beside_the_checkout(corpus):
    folder = corpus.with_name("other-trackers")
    for case in json.loads((folder / "manifest.json").read_text()):
        runs = list(read(folder / case["input"]))
        assert ({run.format for run in runs}, len(runs)) == ({case["format"]}, case.get("runs", 1))
        assert not any(run.warnings for run in runs)
        found = [(len(s), s.value[0], s.value[-1]) for run in runs for s in run.metrics.values()]
        assert all((each["count"], each["first"][1], each["last"][1]) in found for each in case["expect"])
