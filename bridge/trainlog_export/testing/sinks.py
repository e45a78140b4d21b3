"""The behaviour that every sink must show, as a pytest suite.

Subclass `SinkConformance` in a test module and give it a `destination` fixture: the keyword arguments that send
`export` to an empty project. docs/plugins.md has an example. Needs pytest and hypothesis.
"""

from __future__ import annotations

import io
import json
import math
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from .. import api, registry
from ..call import Listener
from ..fit import as_stored, fit
from ..mark import Mark, key_of, name_identity
from ..model import Artifact, Histogram, Image, Media, Run, Series
from ..options import Options
from ..results import Result
from ..sink import Sink, Stored, Write
from ..verify import differences

Record = Mapping[str, float]

LAST_YEAR = 1_700_000_000.0
_PIXEL = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b55"
    "0000000a49444154789c636800000082008177cd72b60000000049454e44ae426082"
)
_ODD_NAMES = (
    *("memory (GiB)", "memory [GiB]", "Loss", "a", "a/b", "../../up", "/root", "x//y/", "损失", "é", "it's; DROP--"),
    *("50% `x`", "_wandb", "long" * 80 + "1", "long" * 80 + "2"),
)


def losses(steps: Iterable[int], scale: float = 1) -> list[Record]:
    return [{"step": step, "loss": scale / (step + 3), "lr": 0.5} for step in steps]


class Bench:
    """A log, a destination, and the destination's own view of the runs made from that log."""

    def __init__(self, folder: Path, destination: Mapping[str, Any]) -> None:
        self.folder, self.destination = folder, {"project": "conformance", **destination}
        self.name = f"model-{uuid.uuid4().hex[:8]}x"
        self.path = folder / self.name / "metrics.jsonl"

    def log(self, records: Sequence[Record], modified: float = LAST_YEAR, path: Path | None = None) -> None:
        path = path or self.path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        os.utime(path, (modified, modified))

    def export_all(self, source: Path | None = None, **options: Any) -> list[Result]:
        return api.export(source or self.path, **self.destination, **options)

    def export(self, source: Path | None = None, **options: Any) -> Result:
        (result,) = self.export_all(source, **options)
        return result

    def expect(self, action: str, new_points: int | None = None, source: Path | None = None, **options: Any) -> Result:
        result = self.export(source, verify=True, **options)
        assert (result.action, result.error, result.differences, result.verified) == (action, None, [], True)
        assert new_points in (None, result.new_points)
        return result

    @property
    def project(self) -> str:
        return str(self.destination["project"])

    @contextmanager
    def sink(self) -> Iterator[Sink]:
        with closing(registry.open_sink(self.destination["to"], Options.parse(**self.destination).target)) as sink:
            yield sink

    def stored(self) -> list[Stored]:
        with self.sink() as sink:
            return [each for each in sink.find(self.project, key_of(name_identity(self.name))) if not each.deleted]

    def runs(self) -> list[Run]:
        with self.sink() as sink:
            return [sink.read(self.project, each) for each in self.stored()]

    def times(self) -> dict[int, float]:
        (run,) = self.runs()
        return dict(zip(run.metrics["loss"].step.tolist(), run.metrics["loss"].times.tolist(), strict=True))

    def assert_holds(self, records: Sequence[Record], names: Mapping[str, str] | None = None) -> None:
        """One complete run with exactly these points, exact repeats aside."""
        (run,), (stored,) = self.runs(), self.stored()
        given = {(key, record["step"], repr(record[key])) for record in records for key in record.keys() - {"step"}}
        with self.sink() as sink:
            expected = Counter(
                ((names or {}).get(key, key), step, repr(as_stored(np.array([float(value)]), sink.limits)[0]))
                for key, step, value in given
            )
            found = Counter(
                (key, step, repr(value))
                for key, series in run.metrics.items()
                for step, value in zip(series.step.tolist(), as_stored(series.value, sink.limits), strict=True)
            )
        assert found == expected
        assert stored.complete

    def overwrite(self, run: Run) -> None:
        """Put other content under the stored run's mark, as someone behind our back would."""
        (old,) = self.stored()
        with self.sink() as sink:
            write = Write(self.project, key_of(name_identity(self.name)), old.mark, run, run, replaces=old)
            new_id = sink.write(write)
            assert not sink.flush()
            if new_id != old.id:
                sink.remove(self.project, old)


_VALUES = st.sampled_from([math.nan, math.inf, -math.inf, 0.0, 1.5]) | st.floats(-1e6, 1e6, width=32).filter(bool)


@st.composite
def _logs(draw: st.DrawFn) -> list[Record]:
    """A training with sparse metrics, repeated steps, and resumes that go part of the way back."""
    records: list[Record] = [{"step": 1, "loss": 9.0}]
    for gap in draw(st.lists(st.sampled_from([0, 1, 1, 1, 2, 7, -3]), min_size=1, max_size=25)):
        metrics = draw(st.dictionaries(st.sampled_from(["loss", "val_loss", "acc (%)"]), _VALUES, min_size=1))
        records.append({"step": max(records[-1]["step"] + gap, 2), **metrics})
    return records


class SinkConformance:
    examples = 10
    """How many random logs to try."""

    @pytest.fixture
    def bench(self, tmp_path: Path, destination: Mapping[str, Any]) -> Bench:
        return Bench(tmp_path / "logs", destination)

    def test_awkward_points_and_names_all_arrive(self, bench: Bench) -> None:
        records: list[Record] = [
            *losses([0, 1]),
            {"step": 2, "loss": math.nan, "grad": math.inf},
            {"step": 2, "loss": 7.25, "grad": -math.inf},
            {"step": 2, "loss": 7.25},
            {"step": 900, "sparse": 1e-30, **{name: float(number) for number, name in enumerate(_ODD_NAMES)}},
            *losses([2**40]),
        ]
        bench.log(records)
        result = bench.expect("created")
        assert result.skipped == {"exact repeats": 1}
        bench.assert_holds(records, result.renamed)
        bench.expect("unchanged", 0)

    def test_a_touched_or_moved_log_is_unchanged(self, bench: Bench) -> None:
        bench.log(losses(range(5)))
        created, times = bench.expect("created", 10), bench.times()
        moved = shutil.copytree(bench.path.parent, bench.folder / "elsewhere" / bench.name, copy_function=shutil.copy)
        assert bench.expect("unchanged", 0, moved).id == created.id
        assert bench.times() == times

    def test_a_grown_log_sends_only_its_new_points_after_the_old(self, bench: Bench) -> None:
        bench.log(losses(range(5)))
        created, before = bench.expect("created"), bench.times()
        bench.log(losses(range(8)), LAST_YEAR + 60)
        assert bench.expect("extended", 6).id == created.id
        bench.assert_holds(losses(range(8)))
        after = bench.times()
        assert {step: after[step] for step in before} == before
        assert before[4] < after[5] < after[6] < after[7] == LAST_YEAR + 60
        assert bench.runs()[0].end == pytest.approx(LAST_YEAR + 60, abs=1)

    def test_an_evaluation_may_come_late_and_a_resume_go_back(self, bench: Bench) -> None:
        records = losses(range(1, 6))
        bench.log(records)
        bench.expect("created")
        for more in ({"step": 3, "val_loss": 0.25}, {"step": 4, "loss": 0.125, "lr": 0.25}):
            records.append(more)
            bench.log(records)
            bench.expect("extended", len(more) - 1)
            bench.assert_holds(records)

    def test_an_earlier_checkpoint_is_unchanged_even_with_replace(self, bench: Bench) -> None:
        bench.log(losses(range(9)))
        bench.expect("created")
        bench.log(losses(range(4)))
        bench.expect("unchanged", 0)
        bench.expect("unchanged", 0, replace=True)
        bench.assert_holds(losses(range(9)))

    def test_other_content_under_the_same_name_is_a_new_run(self, bench: Bench) -> None:
        bench.log(losses(range(4)))
        first = bench.expect("created")
        bench.log(losses(range(2)) + losses(range(2, 6), scale=2))
        second = bench.expect("created")
        assert (second.id, second.name) != (first.id, first.name)
        assert sorted(run.points for run in bench.runs()) == [8, 12]

    def test_equal_runs_of_a_sweep_stay_two(self, bench: Bench) -> None:
        for sweep in ("narrow", "wide"):
            bench.log(losses(range(4)), path=bench.folder / sweep / bench.name / "metrics.jsonl")
        first = bench.export_all(bench.folder)
        assert [(each.name, each.action) for each in first] == [
            (f"narrow/{bench.name}", "created"),
            (f"wide/{bench.name}", "created"),
        ]
        bench.log(losses(range(6)), path=bench.folder / "narrow" / bench.name / "metrics.jsonl")
        second = {each.id: each.action for each in bench.export_all(bench.folder)}
        assert second == {first[0].id: "extended", first[1].id: "unchanged"}

    def test_other_options_conflict_until_replace(self, bench: Bench) -> None:
        bench.log(losses(range(4)))
        bench.expect("created")
        options: dict[str, Any] = {"rename": {"loss": "error"}, "start_time": LAST_YEAR - 500}
        refused = bench.export(**options)
        assert refused.action == "conflict"
        assert all(word in str(refused.error) for word in ("--rename", "--start-time", "--replace"))
        bench.assert_holds(losses(range(4)))
        bench.expect("replaced", replace=True, **options)
        bench.assert_holds(losses(range(4)), {"loss": "error"})
        bench.expect("unchanged", **options)

    def test_an_unfinished_last_value_is_put_right(self, bench: Bench) -> None:
        path = bench.path.with_name("log.txt")
        path.parent.mkdir(parents=True)
        for ending, action in (("0.1", "created"), ("0.125 \nStep 3 | loss:0.0625 \n", "extended")):
            path.write_text(f"Step 1 | loss:0.5 \nStep 2 | loss:{ending}")
            os.utime(path, (LAST_YEAR, LAST_YEAR))
            bench.expect(action, source=path)
        bench.assert_holds([{"step": 1, "loss": 0.5}, {"step": 2, "loss": 0.125}, {"step": 3, "loss": 0.0625}])

    def test_a_dry_run_writes_nothing(self, bench: Bench) -> None:
        bench.log(losses(range(4)))
        assert bench.export(dry_run=True).action == "planned"
        assert not bench.stored()

    def test_an_interrupted_write_is_finished_by_the_next_call(self, bench: Bench) -> None:
        def interrupt(size: float) -> None:
            done.append(size)
            if sum(done) > bench.path.stat().st_size * 0.51:  # the first half of the work is reading
                raise KeyboardInterrupt

        for records in (losses(range(1500)), losses(range(3000))):
            bench.log(records)
            done: list[float] = []
            with pytest.raises(KeyboardInterrupt):
                api.run([str(bench.path)], Options.parse(**bench.destination), Listener(progress=interrupt), None)
            os.utime(bench.path)
            assert bench.export(verify=True).verified
            bench.assert_holds(records)

    @pytest.mark.parametrize("change", ["value", "removed", "added", "time", "param"])
    def test_verify_catches_a_change_behind_our_back(self, bench: Bench, change: str) -> None:
        bench.log([{"step": step, "loss": 1 / (step + 1)} for step in range(4)])
        options = {"params": {"seed": "1"}, "start_time": LAST_YEAR - 300}
        bench.expect("created", None, None, **options)
        (run,) = bench.runs()
        loss, third = run.metrics["loss"], np.arange(4) == 2
        changed = {
            "value": replace(loss, value=loss.value + third / 1000),
            "removed": loss[~third],
            "added": Series(np.r_[loss.step, 9], np.r_[loss.value, 1], np.r_[loss.times, LAST_YEAR]),
            "time": replace(loss, time=loss.times + third * 5),
        }
        bench.overwrite(
            replace(run, metrics={"loss": changed.get(change, loss)}, params={"seed": str(1 + (change == "param"))})
        )
        result = bench.export(None, verify=True, **options)
        assert (result.action, result.verified, result.ok) == ("unchanged", False, False)
        assert any({"param": "seed", "added": "step 9"}.get(change, "step 2") in line for line in result.differences)
        bench.expect("replaced", None, None, replace=True, **options)

    def test_all_that_describes_a_run_comes_back(self, bench: Bench) -> None:
        steps, times = np.arange(3), LAST_YEAR + np.arange(3, dtype=np.float64) * 1.5
        histogram = Histogram(np.array([0.0, 1, 4]), np.array([2.0, 5]))
        contents: list[Image | Histogram | str] = [Image(lambda: io.BytesIO(_PIXEL)), histogram, "# `a` | *b*\n", "two"]
        keys = ["samples/image", "weights", "../text", "../text"]
        source = Run(
            {
                "loss": Series(steps * 10, times * 1e-9, times),
                "system/cpu": Series(steps, times - LAST_YEAR, times + 0.25),
            },
            name=bench.name,
            params={"optimizer": {"name": "adam", "betas": [0.9, 0.99]}, "huge": 2**63 - 1, "on": True, "none": None},
            tags={"label": "", "team": "vision & 'speech'", "long": "x" * 300},
            summary={"best": 0.25},
            notes="Two\nlines",
            owner="team-a",
            group="sweep",
            status="failed",
            media=[Media(key, 10, LAST_YEAR + 1, content) for key, content in zip(keys, contents, strict=True)],
            artifacts=[Artifact("model/notes.txt", 5, lambda: io.BytesIO(b"hello"))],
            time="recorded",
            start=LAST_YEAR - 1,
            end=LAST_YEAR + 4,
        )
        mark = Mark("name:" + "long " * 4000, {}, "", "", "recorded", LAST_YEAR - 1, LAST_YEAR + 4)
        with bench.sink() as sink:
            sink.prepare()
            want, limits = fit(source, sink.limits, {}).run, sink.limits
            sink.write(Write(bench.project, key_of(name_identity(bench.name)), mark.text(), want, want))
            assert not sink.flush()
        with bench.sink() as sink:
            (stored,) = bench.stored()
            have = sink.read(bench.project, stored)
            assert differences(want, have, mark, "same", limits, tags=True) == []
        assert (stored.mark, stored.name) == (mark.text(), bench.name)
        assert (have.notes, have.owner, have.group, have.status) == ("Two\nlines", "team-a", "sweep", "failed")

    def test_random_increments_equal_one_export(self, tmp_path: Path, destination: Mapping[str, Any]) -> None:
        @settings(
            max_examples=self.examples,
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(_logs(), st.data())
        def check(records: list[Record], data: st.DataObject) -> None:
            bench = Bench(tmp_path, destination)
            ends = data.draw(st.sets(st.integers(2, len(records)), max_size=3)) | {len(records)}
            for end in sorted(ends):
                bench.log(records[:end], LAST_YEAR + end)
                result = bench.export(verify=True, split=False)
                assert (result.error, result.differences) == (None, [])
            bench.assert_holds(records, result.renamed)

        check()
