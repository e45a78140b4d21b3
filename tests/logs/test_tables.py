from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trainlog_export
from tests.logs.reading import curves, read_run, read_runs
from trainlog_export.errors import NoMetricsError, SourceError

CLEAN = "step,loss,précision\n1000,1234.5,0.25\n2000,0.125,\n3000,1e-05,0.75\n"
CURVES = {"loss": [(1000, 1234.5), (2000, 0.125), (3000, 1e-5)], "précision": [(1000, 0.25), (3000, 0.75)]}
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr-cr-lf": CLEAN.replace("\n", "\r\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, high byte first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", "  ,   "),
    "spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "german thousands": "step;loss;précision\n1.000;1.234,5;0,25\n2.000;0,125;\n3.000;1,00E-05;0,75\n",
    "thousands": 'step,loss,précision\n"1,000","1,234.5",0.25\n"2,000",0.125,\n"3,000",1E-05,0.75\n',
    "upper case": CLEAN.replace("step", "STEP"),
    "title": "Run 7, second try\n\n" + CLEAN,
    "units": CLEAN.replace("\n", "\n-,nats,%\n", 1),
    "padded title": "Run 7,,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comment header": "# " + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "short rows": CLEAN.replace(",\n", "\n"),
    "empty columns": CLEAN.replace("\n", ",,,\n"),
    "index": ",step,loss,précision\n0,1000,1234.5,0.25\n1,2000,0.125,\n2,3000,1e-05,0.75\n",
    "float steps": CLEAN.replace("000,", "000.0,"),
    "totals": CLEAN + "Mean,411.5,0.5\n",
    "notes": 'step,loss,précision,note\n1000,1234.5,0.25,"two\nlines, 5"\n2000,0.125,,\n3000,1e-05,0.75,\n',
    "stray quote": 'step,loss,précision,note\n1000,1234.5,0.25,"oops\n2000,0.125,,\n3000,1e-05,0.75,\n',
    "newest first": "step,loss,précision\n3000,1e-05,0.75\n2000,0.125,\n1000,1234.5,0.25\n",
    "header again": CLEAN.replace("\n3000,1e-05,0.75", "\nprécision,loss,step\n0.75,1e-05,3000"),
    "long": "key,value,step\nloss,1234.5,1000\n"
    "précision,0.25,1000\nloss,0.125,2000\nloss,1e-5,3000\nprécision,.75,3000\n",
    "zeros after a crash": CLEAN + "\0" * 100,
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_run(form):
    run = read_run(SAVED[form])
    warnings = [warning for warning in run.warnings if not (form == "windows-1252" and "not UTF-8" in warning)]
    assert (curves(run), warnings, run.unfinished) == (CURVES, [], None)


def test_a_comma_that_could_be_either_is_refused():
    with pytest.raises(SourceError, match=r"1,234.*semicolons"):
        read_run("epoch\tloss\n1\t1,234\n2\t1,125\n")


def test_the_last_value_of_a_file_may_be_unfinished():
    run = read_run(CLEAN.rstrip())
    assert (curves(run), run.unfinished) == (CURVES, "précision")


def test_a_cut_row_gives_its_whole_cells_if_it_has_its_step():
    run = read_run("step,loss,acc,lr\n1,0.5,0.1,1\n2,0.25,0.")
    assert curves(run) == {"loss": [(1, 0.5), (2, 0.25)], "acc": [(1, 0.1)], "lr": [(1, 1)]}
    assert "cut off" in run.warnings[0]
    assert curves(read_run("loss,acc,step,lr\n0.5,0.1,10,1\n0.25,0.2,2"))["loss"] == [(10, 0.5)]


def test_rows_that_do_not_fit_are_counted():
    run = read_run("step,loss\n1,0.5\n2,0.4\n3,0.34,0.3\n5,oom\nbest,0.1\n6,0.2\n")
    assert curves(run) == {"loss": [(1, 0.5), (2, 0.4), (6, 0.2)]}
    assert run.skipped == {"rows with more cells than the header": 1, "text values": 1, "rows with text for a step": 1}


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S"),
        *("%m/%d/%Y %I:%M:%S %p", "%a %b %d %H:%M:%S %Y", "%Y-%m-%d,%H:%M:%S", "%Y%m%d_%H%M%S"),
    ],
)
def test_dates(spelling):
    moments = [datetime(2024, 3, day, hour, 30, tzinfo=UTC) for day, hour in ((1, 9), (1, 23), (2, 0))]
    header = "epoch,loss,date,time" if "," in spelling else "epoch,loss,timestamp"
    rows = "".join(f"{n},0.5,{moment.strftime(spelling)}\n" for n, moment in enumerate(moments))
    run = read_run(f"{header}\n{rows}", timezone=UTC)
    assert (run.time, list(run.metrics)) == ("recorded", ["loss", "epoch"])
    assert run.metrics["loss"].time.tolist() == [moment.timestamp() for moment in moments]


def test_a_date_that_could_be_either_gives_only_elapsed_time():
    run = read_run("epoch,loss,date\n1,0.5,01/02/2024 10:00\n2,0.4,01/02/2024 10:05\n")
    assert (run.time, run.metrics["loss"].time.tolist()) == ("derived", [0, 300])
    assert "--start-time" in run.warnings[0]


@pytest.mark.parametrize(
    ("column", "cells", "kind", "times"),
    [
        ("timestamp", "1700000000500 1700000001500", "recorded", [1700000000.5, 1700000001.5]),
        ("timestamp", "45352.5 45353", "recorded", [1709294400, 1709337600]),
        ("timestamp", "23:59:50 00:00:10", "derived", [0, 20]),
        ("elapsed", "0:01:00 2m5s", "derived", [60, 125]),
        ("time", "12.5 11.5", "estimated", None),
    ],
)
def test_other_times(column, cells, kind, times):
    run = read_run(
        f"epoch,loss,{column}\n" + "".join(f"{n},0.5,{cell}\n" for n, cell in enumerate(cells.split())), timezone=UTC
    )
    time = run.metrics["loss"].time
    assert (run.time, time if time is None else time.tolist()) == (kind, times)
    assert (column in run.metrics) == (times is None)


@pytest.mark.parametrize(
    "table",
    [
        "id,age,income\n1,34,5000\n2,41,6100\n3,29,4800\n",
        "epoch,temperature\n1700000000,20.5\n1700000060,20.6\n",
        "step,type,amount,name\n1,PAY,9.5,C123\n1,PAY,7.5,C456\n2,OUT,1.5,C789\n2,OUT,1.25,C012\n",
        "lr,batch_size,epochs,val_loss\n0.1,32,10,0.5\n0.01,32,10,0.4\n0.1,64,10,0.6\n",
        "model,loss,accuracy\nresnet,0.5,0.9\nvit,0.4,0.92\n",
        "model,epoch,loss\nresnet,10,0.5\nvit,10,0.4\nmlp,20,0.7\n",
        "name,generation,attack\nabra,1,20\nbeedrill,1,90\nchikorita,2,49\n",
    ],
)
def test_a_data_table_is_not_a_log(table):
    with pytest.raises(NoMetricsError, match=r"(a table|no metric) .*--step-key"):
        read_run(table, "data.csv")


def test_a_table_drawn_with_bars():
    run = read_run("| Epoch | Loss |\n|---|--:|\n| 1 | 0.5 |\n+---+---+\n| 2 | 0.25 |\n")
    assert (curves(run)["Loss"], +run.skipped) == ([(1, 0.5), (2, 0.25)], {})


def test_semicolons_mean_decimal_commas_that_come_only_later():
    whole = "".join(f"{step};{step}\n" for step in range(20_000))
    assert curves(read_run(f"step;reward\n{whole}20000;1,234\n"))["reward"][-1] == (20_000, 1.234)


def test_flags_name_the_fields():
    run = read_run("n,pass,t,x\n5,1,0.5,9\n10,2,1.5,8\n", step_key="n", epoch_key="pass", time_key="t")
    assert curves(run) == {"x": [(5, 9), (10, 8)], "epoch": [(5, 1), (10, 2)]}
    assert (run.step_from, run.time, run.metrics["x"].time.tolist()) == ("n", "derived", [0.5, 1.5])
    with pytest.raises(SourceError, match="--step-key one of: step, loss"):
        read_run(CLEAN, step_key="iter")
    with pytest.raises(SourceError, match="whole numbers"):
        read_run(CLEAN, step_key="loss")


def test_from_overrules_detection():
    assert curves(read_run("a,b\n3,4\n5,6\n", format="table")) == {"a": [(1, 3), (2, 5)], "b": [(1, 4), (2, 6)]}
    with pytest.raises(NoMetricsError, match="not in the format json_records"):
        read_run(CLEAN, format="json_records")


def test_several_runs_in_one_table():
    rows = [f"{model},{seed},{epoch},{seed}.5" for epoch in (1, 2, 3) for model in ("mlp", "cnn") for seed in (1, 2)]
    runs = read_runs("\n".join(["model,seed,epoch,loss", *rows, ""]))
    assert {run.name: curves(run)["loss"][-1] for run in runs} == {
        f"{model}-seed-{seed}": (3, seed + 0.5) for model in ("mlp", "cnn") for seed in (1, 2)
    }


def test_a_label_that_changes_on_the_way_makes_no_second_run():
    rows = "".join(f"{epoch},{'adam' if epoch < 4 else 'sgd'},0.5\n" for epoch in range(8))
    assert len(read_run("epoch,optimizer,loss\n" + rows).metrics["loss"]) == 8


@pytest.mark.parametrize(
    ("text", "name", "metrics"),
    [
        ("epoch,step,train_loss_step\n0,49,0.5\n", "lightning_csv", "train_loss_step epoch"),
        ("epoch,loss,val_loss\n0,0.5,0.6\n", "keras_csv", "loss val_loss epoch"),
        ("epoch,time,train/box_loss,lr/pg0\n1,26.5,0.5,0.1\n", "ultralytics", "train/box_loss lr/pg0 epoch"),
        ("epoch,train_loss,eval_top1\n0,0.5,70\n", "timm_summary", "train_loss eval_top1 epoch"),
        ("time/iterations,train/loss,time/total_timesteps,time/time_elapsed\n1,2,64,3\n", "sb3_progress", "train/loss"),
        ("loss,done,training_iteration,time_total_s,pid,config/lr\n0.5,False,1,2.5,77,0.1\n", "ray_tune_csv", "loss"),
    ],
)
def test_dialects(text, name, metrics):
    run = read_run(text)
    assert (run.format, list(run.metrics)) == (name, metrics.split())


def test_a_header_may_be_longer_than_the_head():
    names = [f"layer_{n}/gradient_norm" for n in range(5000)]
    run = read_run(f"step,{','.join(names)}\n" + "".join(f"{step}{',0.5' * 5000}\n" for step in (1, 2)))
    assert (list(run.metrics), run.points) == (names, 10_000)


def test_the_limit_on_names_holds_in_long_form():
    with pytest.raises(SourceError, match="50,000 different metric names"):
        read_run("key,value,step\n" + "".join(f"loss_{n},1,{n}\n" for n in range(50_001)))


@pytest.mark.parametrize(("name", "prefix"), [("monitor.csv", ""), ("3.monitor.csv", "3/")])
def test_a_monitor_gives_each_episode_at_its_timestep(name, prefix):
    run = read_run('#{"t_start": 1700000000.0, "env_id": "Toy-v0"}\nr,l,t\n-12.5,40,1.5\n-8.0,55,3.25\n', name)
    assert curves(run) == {f"{prefix}r": [(40, -12.5), (95, -8)], f"{prefix}l": [(40, 40), (95, 55)]}
    assert run.metrics[f"{prefix}r"].time.tolist() == [1700000001.5, 1700000003.25]
    assert (run.supplement, run.params) == (True, {"env_id": "Toy-v0"})


@pytest.mark.parametrize(("name", "encoding"), [("训练损失", "gbk"), ("précision", "cp1252")])
def test_a_name_that_was_not_utf8_is_said_so(name, encoding):
    content = f"epoch,loss,{name}\n1,1,0.1\n2,0.5,0.2\n".encode(encoding)
    run = read_run(content)
    (warning,) = run.warnings
    assert all(part in warning for part in ("not UTF-8", "--encoding"))
    assert run.points == 6
    run = read_run(content, encoding=encoding)
    assert (name in run.metrics, run.warnings) == (True, [])


def test_a_damaged_byte_changes_nothing_else():
    run = read_run(b"# \xe2\x96\n" + CLEAN.encode())
    assert (curves(run), run.warnings) == (CURVES, [])


def test_columns_that_give_no_point_are_named():
    run = read_run(
        "epoch,loss,note,max_epochs,api_key\n1,0.5,good,9,abc123\n2,oops,good,9,abc123\n3,0.1,good,9,abc123\n"
    )
    lines = "\n".join(run.left_behind)
    assert "some values of column 'loss' (text, such as 'oops')" in lines
    assert all(name in run.params or repr(name) in lines for name in ("note", "max_epochs"))
    assert "abc123" not in lines


def test_a_long_table_sorted_by_metric_is_not_cut_at_each_name(tmp_path):
    rows = [f"{run},{tag},{step},{step / 8}\n" for run in "ab" for tag in ("acc", "loss") for step in (1, 2, 3)]
    (tmp_path / "scalars.csv").write_text("run,tag,step,value\n" + "".join(rows))
    assert [(run.name, run.points) for run in trainlog_export.read("scalars.csv")] == [("a", 6), ("b", 6)]


COLUMNS = {
    "note": lambda n: f"try {n}",
    "gpu": lambda n: "a100",
    "mode": lambda n: "fast",
    "model": lambda n: "ab"[n > 3],
    "seed": lambda n: 7,
    "run_id": lambda n: f"u{n}",
    "batch": lambda n: 32,
    "eta": lambda n: 9 - n,
    "acc": lambda n: n / 8,
}


@given(st.sets(st.sampled_from(list(COLUMNS))))
def test_each_column_is_a_metric_or_a_param_or_is_named(names):
    rows = [[n, 1 / n, *(COLUMNS[name](n) for name in names), n * 0.37] for n in range(1, 7)]
    run = read_run("".join(",".join(map(str, row)) + "\n" for row in [["epoch", "loss", *names, ""], *rows]))
    named = {line.split()[1].strip("'") for line in run.left_behind}
    assert sorted([*run.metrics, *run.params, *named]) == sorted(["epoch", "loss", *names, str(len(names) + 3)])


def test_a_value_that_is_marked_as_the_best():
    run = read_run("| Epoch | Loss |\n|---|---|\n| 1 | 0.5 |\n| 2 | **0.25** (Best) |\n")
    assert curves(run)["Loss"] == [(1, 0.5), (2, 0.25)]


def test_a_row_for_each_score_is_no_log():
    with pytest.raises(NoMetricsError):
        read_runs("Metric,Value\nTraining Loss,0.11\nValidation Accuracy,0.81\nTest Accuracy,0.85\n", "metrics.csv")


def test_the_length_of_each_episode_does_not_make_a_long_history_a_list_of_results():
    rows = "".join(f"{1 / (n + 2):.4f},{n * n / 7:.2f},{200 + n * 37 % 90}\n" for n in range(40))
    run = read_run("actor_loss,episode_reward,steps\n" + rows, "history.csv")
    assert (run.metrics["actor_loss"].step.tolist(), len(run.metrics["steps"])) == (list(range(1, 41)), 40)
