import pytest

from tests.support.logs import curve, jsonl, trainer_state, write
from trainlog_export import read
from trainlog_export.discover.paths import name_from_path


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("llama-lora/checkpoint-500/trainer_state.json", "llama-lora"),
        ("llama-lora/output/logs/log_1700000000.txt", "llama-lora"),
        ("resnet/lightning_logs/version_3/metrics.csv", "resnet/version_3"),
        ("qwen/output/v0-20231101-120000/logging.jsonl", "qwen/v0-20231101-120000"),
        ("sweep/lr1e-4/seed0/train.log", "lr1e-4/seed0"),
        ("jobs/llama-3.1-8b.log", "llama-3.1-8b"),
        ("gemma/checkpoint-100-best/loss.csv", "gemma"),
        (f"tiny/snapshots/{'0a' * 20}/log (1).txt", "tiny"),
        ("jobs/falcon.log.1", "falcon"),
        ("pretrain/slurm-4711.out", "pretrain/slurm-4711"),
    ],
)
def test_a_run_is_named_after_the_telling_part_wherever_the_search_starts(tmp_path, path, name):
    file = write(tmp_path / path, jsonl(curve(range(3))))
    assert [run.name for source in (tmp_path, file.parent, file) for run in read(source)] == [name] * 3


def test_a_name_that_is_taken_gets_more_of_the_path_or_a_number():
    for number, path in enumerate(["a/2024/bert", "b/2024/bert", "solo"]):
        write(f"{path}/metrics.jsonl", jsonl(curve(range(3), number + 1)))
    for step in (2, 4):
        write(f"shared/checkpoint-{step}/trainer_state.json", trainer_state(curve(range(1, step + 1), step)))
    write("twice.jsonl", jsonl(curve(range(3), 7) + curve(range(3), 8)))
    assert sorted(run.name for run in read(".")) == [
        *("2024/bert", "bert", "shared", "shared-2", "solo", "twice", "twice-2")
    ]


def test_the_name_option_is_a_prefix_where_there_are_several_runs():
    for name in ("bert", "gpt"):
        write(f"{name}/metrics.jsonl", jsonl(curve(range(3))))
    assert [run.name for run in read("bert", name="old")] == ["old"]
    assert [run.name for run in read(".", name="old")] == ["old/bert", "old/gpt"]


@pytest.mark.parametrize("home", ["home", "Users"])
def test_nobodys_home_folder_names_a_run(home):
    assert name_from_path(["", home, "someone", "outputs", "checkpoint-1", "trainer_state"]) == "outputs"
