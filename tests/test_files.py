"""The shared tools for files: growth, checksums, and kinds that a sink does not know."""

import io
import json
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from trainlog_export.adapt.files import with_files_fitted
from trainlog_export.assemble.read import _cleaned
from trainlog_export.checksums import file_of, same_content
from trainlog_export.files import File
from trainlog_export.growth import Bookmark, begins_as, fingerprint
from trainlog_export.model import ArtifactVersion, Media, Run
from trainlog_export.sink import Limits


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.binary(min_size=1, max_size=9), st.integers(1, 9000)), min_size=1, max_size=5))
def test_a_bookmark_holds_in_a_file_that_grew_and_in_no_other(repeats):
    bookmark, content = Bookmark(), b""
    for piece, times in repeats:
        bookmark, content = bookmark.after(piece * times), content + piece * times
    grown = io.BytesIO(content + b"more")
    assert bookmark.holds_in(grown) and grown.read() == b"more"
    for other in (content[:-1], bytes([content[0] ^ 1]) + content[1:], content[:-1] + bytes([content[-1] ^ 1])):
        assert not bookmark.holds_in(io.BytesIO(other))


def test_a_fingerprint_outlives_growth(tmp_path):
    (log := tmp_path / "log").write_text("step 1\n")
    earlier = fingerprint(File.at(log))
    log.write_text("step 1\nstep 2\n")
    assert begins_as(File.at(log), earlier)
    log.write_text("step 7\nstep 2\n")
    assert not begins_as(File.at(log), earlier)


def test_a_file_with_a_digest_is_compared_unread():
    remote = replace(file_of("a", b"one"), open=None)
    assert same_content(replace(file_of("a", b"one"), digest=""), remote)
    assert not same_content(replace(file_of("a", b"two"), digest=""), remote)


def run_with_files():
    table = file_of("t.json", b"{}", kind="table", parts=(file_of("cells/a.png", b"png"),))
    clip = file_of("c.wav", b"wav", kind="audio", details={"caption": "hi"})
    return Run(
        media=[Media("val/rows", 3, 1.0, table), Media("clip", 3, 1.0, clip), Media("clip", 3, 1.0, clip)],
        artifacts=[file_of("output.log", b"out", kind="console"), file_of("m/w.bin", b"w")],
        artifact_versions=[ArtifactVersion("net", "v1", "model", "m", aliases=("best",))],
    )


def test_a_sink_gets_unknown_kinds_as_plain_files():
    run = with_files_fitted(run_with_files(), Limits())
    files = {each.path: each.open().read() for each in run.artifacts}
    assert not (run.media or run.artifact_versions or run.left_behind)
    assert files["logged/val/rows/step-3/table.json"] == b"{}"
    assert files["logged/val/rows/step-3/cells/a.png"] == b"png"
    assert files["logged/clip/step-3.wav"] == files["logged/clip/step-3-2.wav"] == b"wav"
    assert json.loads(files["logged/clip/step-3.details.json"]) == {"caption": "hi"}
    assert json.loads(files["artifact-versions.json"])[0]["aliases"] == ["best"]


def test_what_a_sink_cannot_hold_is_named():
    run = with_files_fitted(run_with_files(), Limits(artifacts=False, kinds=frozenset({"audio", "console"})))
    assert [each.key for each in run.media] == ["clip", "clip"]
    assert [each.path for each in run.artifacts] == ["output.log"]
    assert [line.partition(" (")[0] for line in run.left_behind] == [
        "file m/w.bin",
        "artifact net:v1",
        "table val/rows",
    ]


def test_console_output_goes_without_its_secrets():
    printed = file_of("output.log", b"loss 1.5\nDB_PASSWORD=x7Gq92LmPz41\n", kind="console")
    run = with_files_fitted(Run(artifacts=[printed]), Limits())
    kept = run.artifacts[0].open().read()
    assert kept.startswith(b"loss 1.5\nDB_PASSWORD=") and b"x7Gq" not in kept
    assert (run.artifacts[0].size, run.left_behind) == (len(kept), ["a secret in output.log"])


def test_a_saved_config_goes_without_the_secrets_of_the_params():
    config = b"lr: 0.1\nlogger:\n  key: 4f9a1c77b2e04d58a6c3\npassword: hunter2\n"
    files = [file_of("config.yaml", config), file_of("weights.bin", config)]
    run = Run(params={"logger": {"key": "4f9a1c77b2e04d58a6c3"}}, artifacts=files)
    run = with_files_fitted(_cleaned(run), Limits())
    assert [each.open().read() for each in run.artifacts] == [
        b"lr: 0.1\nlogger:\n  key: [removed]\npassword: [removed]\n",
        config,
    ]
    assert run.left_behind == ["a secret in config.yaml"]
