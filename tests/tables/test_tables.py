import csv
import io
import math
import os
import shlex
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.logs import LAST_YEAR, curve, jsonl, write
from trainlog_adapters.tables.csv import as_text, from_text
from trainlog_export import SourceError, export, read, registry
from trainlog_export.checksums import file_of
from trainlog_export.model import ArtifactVersion, Histogram, Image, Media, Run, Series
from trainlog_export.sink import Target, Write
from trainlog_export.testing import Sample, SinkConformance, SourceConformance

both = pytest.mark.parametrize("to", ["csv", "parquet"])


@both
class TestSink(SinkConformance):
    @pytest.fixture
    def destination(self, to, tmp_path):
        return {"to": to, "dest": tmp_path / "archive"}


@both
class TestSource(SourceConformance):
    @pytest.fixture
    def sample(self, to, tmp_path):
        write("tiny.csv", f"step,loss,timestamp\n1,0.75,{LAST_YEAR}\n2,0.125,{LAST_YEAR + 5}\n")
        export("tiny.csv", to, tmp_path / "store")
        (tmp_path / "store/.trainlog-export.lock").unlink(missing_ok=True)
        points = {"loss": [(1, 0.75, LAST_YEAR), (2, 0.125, LAST_YEAR + 5)]}
        return Sample({"csv": "csv-export"}.get(to, to), tmp_path / "store", {"tiny": points})


def opened(to):
    sink = registry.open_sink(to, Target("archive"))
    sink.prepare()
    return closing(sink)


def run_of(name="a", **metrics):
    steps = {key: np.arange(len(values)) for key, values in metrics.items()}
    series = {key: Series(steps[key], np.array(values), steps[key] + LAST_YEAR) for key, values in metrics.items()}
    return Run(series, name, start=LAST_YEAR, end=LAST_YEAR + 9)


def content(file):
    with file.open() as stream:
        return stream.read()


@both
def test_pandas_opens_it_as_the_closing_line_says(to):
    write("it's.csv", "step,epoch,loss\n10,0.5,2.0\n20,1.0,1.5\n")
    export("it's.csv", to, "archive", project="o'k [1]", start_time=LAST_YEAR, end_time=LAST_YEAR + 20)
    with opened(to) as sink:
        code = shlex.split(sink.how_to_view(["o'k [1]"])[0])[-1]
    shown = []
    exec(code, {"print": shown.append})
    row = {"run": "it's", "key": "loss", "step": 20, "epoch": 1.0, "time": LAST_YEAR + 20, "value": 1.5}
    assert row in shown[0].to_dict("records")
    assert len(shown[0]) == 4


def test_no_cell_is_a_formula_and_all_come_back():
    names = ["=1+1", "+a", "-a", "@a", " =a", "\t=a", "'=a", "a;=b", 'a\n"=b', "'plain", "", "nan"]
    run = run_of("=cmd|x", **{name: [-math.inf, -1.5, math.nan] for name in names})
    with opened("csv") as sink:
        sink.write(Write("p", "0" * 16, "mark", run, run))
    (table,) = Path("archive/p").glob("*.csv")
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(table.read_text("utf-8-sig")), delimiter=separator)
        cells = {cell.strip() for row in rows for cell in row}
        assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} <= {"-1.5", "-1e999"}
    assert repr(pd.read_csv(table).value[:3].tolist()) == "[-inf, -1.5, nan]"
    (back,) = read("archive")
    assert back.name == "=cmd|x"
    assert {key: repr(each.value.tolist()) for key, each in back.metrics.items()} == dict.fromkeys(
        names, "[-inf, -1.5, nan]"
    )


@settings(derandomize=True, database=None)
@given(st.text("'=+-@; \t\n\"a"))
def test_escaping_loses_nothing(name):
    assert from_text(as_text(name)) == name


@pytest.mark.parametrize(("separator", "mark"), [(";", ","), ("\t", "."), (",", "."), (",", ",")])
def test_a_table_that_a_spreadsheet_saved_again_is_read(separator, mark):
    write("a.jsonl", jsonl({"step": step, "loss": 1 / 2**step} for step in range(1, 4)))
    export("a.jsonl", "csv", "archive")
    (table,) = Path("archive").glob("*/*.csv")
    saved = pd.read_csv(table).to_csv(sep=separator, decimal=mark, index=False, lineterminator="\r\n")
    table.write_text(saved + separator * 5 + "\r\n")
    (run,) = read("archive")
    assert (run.metrics["loss"].value.tolist(), +run.skipped) == ([0.5, 0.25, 0.125], {})


def test_a_row_of_totals_is_no_metric():
    write("a.jsonl", jsonl(curve(range(5))))
    export("a.jsonl", "csv", "archive")
    (table,) = Path("archive").glob("*/*.csv")
    table.write_text(table.read_text() + "Total,,10,,,3.5\n")
    with pytest.raises(SourceError, match="has a value but no key"):
        list(read("archive"))


def test_an_added_column_is_not_written_over():
    write("a.jsonl", jsonl(curve(range(5))))
    export("a.jsonl", "csv", "archive")
    (table,) = Path("archive").glob("*/*.csv")
    pd.read_csv(table, dtype=str).assign(remark="mine").to_csv(table, index=False)
    write("a.jsonl", jsonl(curve(range(7))))
    (result,) = export("a.jsonl", "csv", "archive")
    assert "column 'remark'" in result.error
    assert export("a.jsonl", "csv", "archive", undo=True)[0].action == "kept"
    assert "mine" in table.read_text()


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_csv_write_that_stops_between_its_files_is_finished(renames, monkeypatch):
    rename = os.replace
    for count in (4, 8):
        write("a.jsonl", jsonl(curve(range(count))))
        left = iter(range(renames))

        def stopping(path, target, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return rename(path, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "replace", stopping)
            export("a.jsonl", "csv", "archive", project="p")
        assert export("a.jsonl", "csv", "archive", project="p", verify=True)[0].verified
        table, header = sorted(Path("archive/p").iterdir())
        assert (pd.read_csv(table).query("key == 'loss'").step.tolist(), header.suffix) == ([*range(count)], ".json")


def test_the_archive_holds_files_of_every_kind_and_removes_only_its_own():
    table = file_of("t.json", b"{}", kind="table", details={"caption": "c"}, parts=(file_of("../cell.png", b"cell"),))
    contents = [Image(lambda: io.BytesIO(b"pixels"), "jpg", "cat"), Histogram(np.arange(3.0), np.ones(2)), "", table]
    media = [Media("../key", 1, LAST_YEAR, each) for each in contents]
    version = ArtifactVersion("model", "v1", "model", "model", aliases=("best",), metadata={"a": 1})
    files = [file_of("model/w.bin", b"weights"), file_of("out.log", b"step 1 loss 2\nstep 2 loss 1\n", kind="console")]
    first = replace(run_of(loss=[2.0, 1.0]), media=media[:1], artifacts=files[:1])
    whole = replace(first, media=media, artifacts=files, artifact_versions=[version])
    with opened("parquet") as sink:
        sink.write(Write("p", "0" * 16, "mark", first, first))
        (stored,) = sink.find("p", "0" * 16)
        sink.write(Write("p", "0" * 16, "mark", whole, replace(whole, media=media[1:], artifacts=files[1:]), stored))
        (run,) = read("archive")
        image, histogram, text, file = (each.content for each in run.media)
        assert (content(image), image.format, image.caption, text) == (b"pixels", "jpg", "cat", "")
        assert (histogram.edges.tolist(), histogram.counts.tolist()) == ([0, 1, 2], [1, 1])
        assert (file.kind, file.details, content(file.parts[0])) == ("table", {"caption": "c"}, b"cell")
        assert [(each.path, each.kind, content(each)) for each in run.artifacts] == [
            (each.path, each.kind, content(each)) for each in files
        ]
        assert run.artifact_versions == [version]
        assert pd.read_parquet("archive/p").value.tolist() == [2, 1]
        assert [each.verified for each in export("archive", "parquet", "second", verify=True)] == [True]
        mine = Path("archive/p/_trainlog_files", stored.id, "mine.txt")
        mine.write_text("mine")
        sink.remove("p", stored)
    assert [path for path in Path("archive").rglob("*") if path.is_file()] == [mine]


def test_a_list_of_files_cannot_lead_outside_the_archive():
    run = replace(run_of(loss=[1.0]), artifacts=[file_of("a.txt", b"a")])
    with opened("parquet") as sink:
        sink.write(Write("p", "0" * 16, "mark", run, run))
    (listed,) = Path("archive").rglob("contents-*.json")
    listed.write_text(listed.read_text().replace("artifacts/a.txt", "../../../../a.txt"))
    with pytest.raises(SourceError, match="damaged"):
        list(read("archive"))


def test_a_long_table_from_elsewhere_gives_a_run_for_each_name():
    pd.DataFrame({"run": ["a", "b", "a"], "key": "loss", "step": [1, 1, 2], "value": [3, 4, 2]}).to_parquet(
        "all.parquet"
    )
    pd.DataFrame({"step": [1, 2, 3], "loss": [3, 2, 1]}).to_parquet("wide.parquet")
    found = {run.name: run.metrics["loss"].value.tolist() for run in read(".")}
    assert found == {"a": [3, 2], "b": [4], "wide": [3, 2, 1]}


def test_writing_and_reading_import_no_pandas():
    write("a.jsonl", jsonl(curve(range(5))))
    exports = [f"assert export('a.jsonl', {to!r}, verify=True)[0].ok" for to in ("csv", "parquet")]
    lines = ["import sys", "from trainlog_export import export", *exports, "assert 'pandas' not in sys.modules"]
    subprocess.run([sys.executable, "-c", "\n".join(lines)], check=True)
