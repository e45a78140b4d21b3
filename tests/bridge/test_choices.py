"""The user is in charge: layouts, rules, choices that stay, and undo."""

import re
from pathlib import Path

import pytest
from mlflow import MlflowClient

from tests.support.destinations import LOCAL, as_flags
from tests.support.logs import LAST_YEAR, command, curve, jsonl, printed_results, write, write_events
from trainlog_export import UsageError, export, read

RUNS = ("nlp/ann/bert", "nlp/bob/gpt", "vision/cy/resnet", "vision/cy/scratch")


@pytest.fixture(autouse=True)
def tree(in_scratch_folder):
    for number, path in enumerate(RUNS, 1):
        write(f"team/{path}/metrics.jsonl", jsonl(curve(range(1, 9), number)))


def exported(source="team", **options):
    results = export(source, "mlflow", "mlruns", **options)
    assert [(each.name, each.error) for each in results if not each.ok] == []
    return {each.name: each.action for each in results}


def stored():
    return {run.name: run for run in read("mlruns")}


def test_a_layout_names_projects_owners_and_tags():
    exported(layout="{project}/{owner}", skip="*/scratch")
    assert {name: (run.project, run.owner) for name, run in stored().items()} == {
        "bert": ("nlp", "ann"),
        "gpt": ("nlp", "bob"),
        "resnet": ("vision", "cy"),
    }
    assert [(run.tags, run.group) for run in read("team", layout="{field}/*/{group}", runs="gpt")] == [
        ({"field": "nlp"}, "gpt")
    ]


@pytest.mark.parametrize("kind", [*LOCAL, "csv"])
def test_a_run_stays_in_its_project_when_a_later_call_names_none(kind, destinations, tmp_path, monkeypatch):
    destination = destinations.empty(kind, tmp_path, monkeypatch) | {"project": None}
    export("team", **destination, layout="{project}")
    write("team/nlp/ann/bert/metrics.jsonl", jsonl(curve(range(1, 13))))
    write("team/speech/gpt/metrics.jsonl", jsonl(curve(range(1, 9), 7)))
    Path("team").rename("moved")
    default = "" if kind == "tensorboard" else "trainlog-import"
    assert sorted((each.project, each.name, each.new_points) for each in export("moved", **destination)) == sorted(
        [
            ("nlp", "bert", 4),
            ("nlp", "gpt", 0),
            ("vision", "resnet", 0),
            ("vision", "scratch", 0),
            (default, "gpt", 8),
        ]
    )
    assert sorted(run.points for run in read(destination["dest"])) == [8, 8, 8, 8, 12]
    (copy,) = export("moved/nlp/ann", **destination | {"project": "paper"})
    assert (copy.project, copy.action) == ("paper", "created")


def test_a_layout_does_not_overrule_a_trackers_own_values():
    export("team/nlp/ann", "mlflow", "old/area/mlruns", project="own", owner="ann")
    (result,) = export("old", "tensorboard", "board", layout="{project}")
    assert result.project == "own"


def test_later_entries_overrule_earlier_ones_and_flags_overrule_the_file():
    text = """\
        layout = "{project}"
        notes = "imported"
        [[run]]
        match = "nlp"
        owner = "team"
        tags = { a = "1", b = "1" }
        [[run]]
        match = "nlp/*/bert"
        name = "bert-final"
        start_time = 2023-03-01T09:00:00Z
        tags = { b = "2", c = "2" }
        [[run]]
        match = "scratch"
        skip = true
    """
    exported(rules=write("rules.toml", text), tags={"c": "3"})
    runs = stored()
    assert sorted(runs) == ["bert-final", "gpt", "resnet"]
    bert = runs["bert-final"]
    assert (bert.project, bert.owner, bert.notes, bert.start) == ("nlp", "team", "imported", 1677661200)
    assert [bert.tags[key] for key in "abc"] == ["1", "2", "3"] and runs["gpt"].tags["b"] == "1"


def test_a_rule_may_name_one_training_of_a_file_and_join_others():
    write("team/twice.jsonl", jsonl(curve(range(1, 5), 7) + curve(range(1, 5), 8)))
    rules = [
        {"match": "twice-2", "name": "second"},
        {"match": ["bert", "gpt"], "join": True},
        {"match": "vision", "join": True},
    ]
    assert sorted((run.name, run.points) for run in read("team", rules=rules)) == [
        *(("gpt", 16), ("resnet", 16), ("second", 4), ("twice", 4))
    ]


def test_join_takes_only_the_chosen_runs():
    assert exported(join=True, runs=["bert", "gpt"], name="both") == {"both": "created"}
    assert exported() == {"both": "unchanged", "resnet": "created", "scratch": "created"}
    assert stored()["both"].points == 16
    assert set(exported(undo=True).values()) == {"removed"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('\n[[run]]\nmatch = "a"\n\n[[run]]\nmatch = "b"\nstart-tim = 1\n', "line 7: .*'start_time'"),
        ('layuot = "x"\n', "line 1: .*'layout'"),
        ('[[run]]\nname = "a"\n', "line 1: the entry needs match"),
        ('[run]\nmatch = "a"\n', "two pairs"),
        ('[[run]]\nmatch = "a"\nstatus = "done"\n', "line 1: --status must be"),
        ("match = ", "not valid TOML"),
        ('layout = "project/owner"', "in braces"),
    ],
)
def test_a_slip_in_the_rules_is_named(text, words):
    with pytest.raises(UsageError, match=words):
        exported(rules=write("rules.toml", text))


def test_an_entry_that_matches_nothing_and_an_option_that_cannot_apply_are_warnings():
    write_events("team/board", range(1, 4), 9)
    done = command("team", "--dry-run", "--step-key", "step", "--rules", write("r.toml", '[[run]]\nmatch = "bret"\n'))
    assert done.returncode == 0 and "r.toml, line 1: bret matches no run" in done.stderr
    assert "--step-key does not apply to tensorboard" in done.stderr
    (result,) = export("team/nlp/ann", "mlflow", "mlruns", tags={"mlflow.user": "x"})
    assert "--owner" in result.warnings[0]


def test_written_rules_change_nothing_until_they_are_edited():
    write("team/odd [1]/a.jsonl", jsonl(curve(range(1, 5), 7) + curve(range(1, 5), 8)))
    assert command("team", "--to", "mlflow", "--dest", "mlruns", "--write-rules", "rules.toml").returncode == 0
    assert not Path("mlruns").exists() and command("team", "--write-rules", "rules.toml").returncode == 2
    text = Path("rules.toml").read_text()
    assert sorted(run.name for run in read("team", rules="rules.toml")) == sorted(run.name for run in read("team"))
    write("rules.toml", re.sub(r'# name = "(.*)"', r'name = "new \1"', text))
    assert sorted(run.name for run in read("team", rules="rules.toml")) == sorted(
        f"new {run.name}" for run in read("team")
    )


def test_choices_stay_until_they_are_taken_back():
    one = "team/nlp/ann"
    exported(one, name="final", owner="ann", tags={"a": "1", "b": "2"}, exclude="none", status="failed")
    assert exported(one, start_time=LAST_YEAR - 500, replace=True) == {"final": "replaced"}
    write("team/nlp/ann/bert/metrics.jsonl", jsonl(curve(range(1, 12))))
    assert exported(one, verify=True) == {"final": "extended"}
    run = stored()["final"]
    assert (run.owner, run.status, run.start, run.tags["a"]) == ("ann", "failed", LAST_YEAR - 500, "1")
    assert exported(one, unset=["tags.a", "status", "name"]) == {"bert": "updated"}
    run = stored()["bert"]
    assert (run.owner, run.status, "a" in run.tags, run.tags["b"]) == ("ann", "finished", False, "2")
    assert export(one, "mlflow", "mlruns", unset="start_time")[0].action == "conflict"
    exported(one, unset="start_time", replace=True)
    assert stored()["bert"].end == LAST_YEAR


def test_what_was_set_by_hand_outlasts_growth_and_replace():
    (created,) = export("team/nlp/ann", "mlflow", "mlruns", tags={"stage": "raw"})
    tags = next(Path("mlruns").glob(f"*/{created.id}/tags"))
    for name, value in {"stage": "checked", "mlflow.note.content": "good", "mlflow.runName": "best"}.items():
        (tags / name).write_text(value)
    write("team/nlp/ann/bert/metrics.jsonl", jsonl(curve(range(1, 12))))
    for options in ({}, {}, {"replace": True, "last_per_step": True}):
        exported("team/nlp/ann", tags={"stage": "raw"}, verify=True, **options)
        assert [(run.name, run.notes, run.tags["stage"]) for run in read("mlruns")] == [("best", "good", "checked")]
    exported("team/nlp/ann", tags={"stage": "done"})
    assert stored()["best"].tags["stage"] == "done"


def test_attached_files_arrive_without_their_secrets_and_go_on_arriving():
    write("team/nlp/ann/bert/notes.md", "export HF_TOKEN=hf_" + "aB3d" * 9 + "\n")
    Path("team/nlp/ann/bert/outside.md").symlink_to(write("private.md", "mine").absolute())
    exported("team/nlp/ann", attach=["*.md", "*.jsonl"], verify=True)
    write("team/nlp/ann/bert/later.md", "more")
    assert exported("team/nlp/ann", verify=True) == {"bert": "extended"}
    files = {each.path: each for each in stored()["bert"].artifacts}
    assert sorted(files) == ["later.md", "metrics.jsonl", "notes.md"]
    with files["notes.md"].open() as notes:
        assert notes.read() == b"export HF_TOKEN=[removed]\n"


@pytest.mark.parametrize("kind", ["mlflow-server"])
def test_a_teams_archive_is_exported_corrected_and_undone_on_a_server(kind, destination, corpus):
    client, prefix = MlflowClient(destination["dest"]), destination.pop("project")
    for field in ("nlp", "rl", "vision"):
        Path("archive").mkdir(exist_ok=True)
        Path("archive", f"{prefix}-{field}").symlink_to(corpus.parent / "team-archive" / field)
    live = client.create_run(client.create_experiment(f"{prefix}-nlp"), run_name="live").info.run_id
    nightly = [
        "archive",
        *as_flags(destination),
        "--rules",
        write("rules.toml", 'layout = "{project}/{owner}"\n'),
        "--json",
    ]

    def call(*more):
        done = command(*nightly, *more)
        assert done.returncode == 0, done.stderr
        return {each["name"]: each for each in printed_results(done)}

    def runs():
        experiments = {each.experiment_id: each.name for each in client.search_experiments() if prefix in each.name}
        return {
            run.info.run_name: (experiments[run.info.experiment_id], run) for run in client.search_runs([*experiments])
        }

    before = call()
    assert len(before) == 13
    project, run = runs()["keras-cnn"]
    assert (project, run.data.tags["mlflow.user"]) == (f"{prefix}-vision", "team-d")
    client.set_tag(run.info.run_id, "mlflow.note.content", "by hand")
    corrections = '[[run]]\nmatch = "bert-base"\nname = "bert-final"\n[[run]]\nmatch = "*/keras-cnn"\nowner = "dee"\n'
    write(
        "rules.toml",
        Path("rules.toml").read_text()
        + corrections
        + '[[run]]\nmatch = "bert-crashed"\nstart_time = 2023-03-01T09:00:00Z\n',
    )
    assert call("--runs", "bert-crashed", "--replace")["bert-crashed"]["action"] == "replaced"
    after = call()
    assert {name for name, each in after.items() if each["action"] != "unchanged"} == {"bert-final", "keras-cnn"}
    assert after["bert-final"]["id"] == before["bert-base"]["id"]
    assert runs()["bert-crashed"][1].info.start_time == 1677661200_000
    assert runs()["keras-cnn"][1].data.tags["mlflow.note.content"] == "by hand"
    assert {each["action"] for each in call().values()} == {"unchanged"}
    client.log_text(after["bert-long"]["id"], "mine", "analysis.txt")
    assert {name for name, each in call("--undo").items() if each["action"] == "kept"} == {"keras-cnn", "bert-long"}
    assert {name: run.info.run_id for name, (_, run) in runs().items()}.keys() == {"live", "keras-cnn", "bert-long"}
    assert runs()["live"][1].info.run_id == live
    assert sum(each["action"] == "created" for each in call().values()) == 11


def test_a_prefix_that_is_given_later_gives_the_names_of_one_call():
    for scale, path in enumerate(["a/bert", "b/bert", "gpt"], 1):
        write(f"logs/{path}/log.jsonl", jsonl(curve(range(20), scale)))
    at_once = [each.name for each in export("logs", "tensorboard", "once", name="best")]
    export("logs", "tensorboard", "later")
    assert [each.name for each in export("logs", "tensorboard", "later", name="best")] == at_once


def test_excluding_a_metric_is_a_conflict_only_for_runs_that_have_it():
    write("logs/bert/log.jsonl", jsonl(curve(range(20), lr=0.1)))
    write("logs/gpt/log.jsonl", jsonl(curve(range(20), 2)))
    export("logs", "tensorboard")
    assert [each.action for each in export("logs", "tensorboard", exclude="lr")] == ["conflict", "updated"]
    write("logs/gpt/log.jsonl", jsonl([*curve(range(20), 2), *curve(range(20, 30), 2, lr=0.1)]))
    assert [each.action for each in export("logs", "tensorboard")] == ["unchanged", "extended"]
    assert {run.name: sorted(run.metrics) for run in read("runs")} == {"bert": ["loss", "lr"], "gpt": ["loss"]}
