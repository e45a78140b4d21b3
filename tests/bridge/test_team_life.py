"""Plays a team's life and knows the truth: each training ends as exactly one run, with its points and params."""

import os
import random
import shutil
import tarfile
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from tests.support.logs import LAST_YEAR, jsonl, write
from trainlog_export import export, read

WARM_UP_STEPS = 2
CHOICE = st.integers(0, 10**6)


@dataclass
class Training:
    number: int
    seed: int
    has_clock: bool
    folder: Path
    jobs: list = field(default_factory=list)
    """The records that each job logged."""
    has_copies: bool = False
    is_over: bool = False
    """It was trained again in its folder."""

    @property
    def lr(self):
        return (self.number + 1) / 1000

    def loss(self, step):
        """Trainings of one seed share their first rows."""
        noise = random.Random(
            f"{self.seed} {step} {(self.number, len(self.jobs)) if step > WARM_UP_STEPS else ''}"
        ).random()
        return round(2 + 1 / (step + 20) + noise / 100, 9)

    @property
    def points(self):
        return sorted({(record["step"], record["loss"]) for job in self.jobs for record in job})


class Team(RuleBasedStateMachine):
    to = "mlflow"

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=".")).resolve()
        self.dest, self.now, self.trainings, self.names = self.root / "mlruns", LAST_YEAR, [], 0
        (self.root / "team").mkdir()

    def living(self, choice):
        living = [each for each in self.trainings if not each.is_over]
        return living[choice % len(living)]

    def new_folder(self, name):
        self.names += 1
        return self.root / "team" / f"owner{'abcdefghij'[self.names % 10]}{'x' * (self.names // 10)}" / name

    def log(self, training, steps):
        for step in steps:
            self.now += 7
            training.jobs[-1].append(
                {"step": step, "loss": training.loss(step)} | ({"timestamp": self.now} if training.has_clock else {})
            )
        write(training.folder / f"slurm-{100 + len(training.jobs)}.out", jsonl(training.jobs[-1]), self.now)

    def begin(self, folder, seed, has_clock, steps):
        training = Training(len(self.trainings), seed, has_clock, folder, [[]])
        self.trainings.append(training)
        write(folder / "hparams.yaml", f"lr: {training.lr}\nseed: {seed}\n", self.now)
        self.log(training, range(1, steps + 1))

    @rule(
        name=st.sampled_from(["bert", "gpt"]), seed=st.integers(0, 1), has_clock=st.booleans(), steps=st.integers(1, 8)
    )
    def train(self, name, seed, has_clock, steps):
        self.begin(self.new_folder(name), seed, has_clock, steps)

    @precondition(lambda self: self.trainings)
    @rule(choice=CHOICE, steps=st.integers(1, 6))
    def go_on(self, choice, steps):
        training = self.living(choice)
        last = training.jobs[-1][-1]["step"]
        self.log(training, range(last + 1, last + steps + 1))

    @precondition(lambda self: self.trainings)
    @rule(choice=CHOICE, steps=st.integers(3, 6), lost=st.integers(0, 2))
    def crash_and_resume(self, choice, steps, lost):
        """The steps that were lost since the checkpoint are done again, and come out a little different."""
        training = self.living(choice)
        last = training.jobs[-1][-1]["step"]
        if last >= 4:
            lost = min(lost, (len(training.jobs[-1]) - 3) // 2)
            training.jobs.append([])
            self.log(training, range(last + 1 - lost, last + steps + 1))

    @precondition(lambda self: self.trainings)
    @rule(choice=CHOICE, steps=st.integers(1, 8))
    def train_again_in_its_folder(self, choice, steps):
        old = self.living(choice)
        self.export(old.folder)
        old.is_over = True
        shutil.rmtree(old.folder)
        self.begin(old.folder, old.seed, old.has_clock, steps)

    @precondition(lambda self: self.trainings)
    @rule(choice=CHOICE, how=st.sampled_from(["rename", "copy", "pack"]))
    def tidy_up(self, choice, how):
        training = self.living(choice)
        # Fewer rows do not show that two files are one training, and then the rule keeps them apart.
        if len(training.points) <= WARM_UP_STEPS + 1:
            return
        self.export(training.folder)
        # Equal folders of two names that both exist are two runs by the rule, so one with copies only moves.
        training.has_copies |= how != "rename"
        target = self.new_folder(training.folder.name + "-kept" * (not training.has_copies))
        target.parent.mkdir()
        if how == "rename":
            training.folder = training.folder.rename(target)
        elif how == "copy":
            shutil.copytree(training.folder, target)
        else:
            with tarfile.open(target.with_name("backup.tar"), "w") as tar:
                tar.add(training.folder, training.folder.name)

    @precondition(lambda self: self.trainings)
    @rule(choice=CHOICE)
    def delete_for_good(self, choice):
        training = self.living(choice)
        self.export(training.folder)
        for run in read(self.dest):
            if run.params["lr"] == training.lr:
                shutil.rmtree(run.source)

    @precondition(lambda self: self.trainings)
    @rule(choice=CHOICE)
    def export_a_part(self, choice):
        parts = sorted(path for path in (self.root / "team").rglob("*") if path.is_dir() and any(path.rglob("*.*")))
        first_jobs = sorted((self.root / "team").rglob("slurm-101.out"))
        self.export([self.root / "team", *parts, *first_jobs][choice % (1 + len(parts) + len(first_jobs))])

    def export(self, source):
        results = export(source, self.to, self.dest, verify=True)
        assert [(each.source, each.error, each.differences) for each in results if not each.verified] == []
        return results

    def teardown(self):
        if self.trainings:
            self.export(self.root / "team")
            assert {each.action for each in self.export(self.root / "team")} == {"unchanged"}
            found = [
                (
                    run.params["lr"],
                    run.params["seed"],
                    sorted(zip(loss.step.tolist(), loss.value.round(5).tolist(), strict=True)),
                )
                for run in read(self.dest)
                for loss in [run.metrics["loss"]]
            ]
            truth = [
                (each.lr, each.seed, [(step, pytest.approx(loss, abs=2e-5)) for step, loss in each.points])
                for each in self.trainings
            ]
            assert sorted(found) == truth
        shutil.rmtree(self.root)


@pytest.mark.parametrize("to", ["mlflow", "tensorboard"])
def test_each_training_ends_as_exactly_one_run(to):
    class TeamWithTracker(Team):
        def __init__(self):
            super().__init__()
            self.to, self.dest = to, self.root / "mlruns"

    examples = int(os.environ.get("TRAINLOG_TEST_LIVES", "20"))
    run_state_machine_as_test(
        TeamWithTracker, settings=settings(max_examples=examples, phases=[Phase.generate], stateful_step_count=25)
    )
