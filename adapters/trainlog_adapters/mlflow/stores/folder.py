"""An MLflow file store: EXPERIMENT/RUN/{meta.yaml,metrics,params,tags,artifacts}, with a file for each key."""

import hashlib
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from trainlog_adapters.growing import GrowingFiles
from trainlog_export.errors import DestinationError
from trainlog_export.writing import StagedFiles, partial_name, written_atomically

from .addresses import local_path
from .artifacts import is_served, place_beside
from .entities import Contents, Experiment, Location, Points, Progress, RunInfo, Traits
from .metric_files import metric_lines, parse_metric
from .store import Store, ui_command

META, TRASH, MODELS = "meta.yaml", ".trash", "models"
STATUSES = {"RUNNING": 1, "SCHEDULED": 2, "FINISHED": 3, "FAILED": 4, "KILLED": 5}
_STATUS_NAMES = {str(number): name for name, number in STATUSES.items()}
_NOT_RUNS = (MODELS, "traces", "datasets", "tags")
META_BYTES = 1 << 20
LINES_PER_WRITE = 50_000


def read_meta(folder: Path) -> dict[str, str]:
    """The top-level fields of the folder's meta.yaml, as text: a name such as 1e-3 is no number. Empty if broken."""
    import yaml

    scalars, depth = [], 0
    try:
        with (folder / META).open("rb") as stream:
            for event in yaml.parse(stream.read(META_BYTES), yaml.CSafeLoader):
                if depth == 1 and isinstance(event, yaml.NodeEvent):
                    is_null = not getattr(event, "style", "") and getattr(event, "value", "null") == "null"
                    scalars.append("" if is_null else event.value)  # type: ignore[attr-defined]
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
                if depth > 10:
                    return {}
    except FileNotFoundError, yaml.YAMLError:
        return {}
    return dict(zip(scalars[::2], scalars[1::2], strict=False))


def is_run(meta: Mapping[str, str]) -> bool:
    return "experiment_id" in meta and "artifact_uri" in meta and ("run_id" in meta or "run_uuid" in meta)


def read_experiment(folder: Path) -> Experiment | None:
    meta = read_meta(folder)
    if not meta.keys() >= {"experiment_id", "name", "artifact_location"} or "model_id" in meta:
        return None
    deleted = meta.get("lifecycle_stage") == "deleted" or folder.parent.name == TRASH
    return Experiment(folder.name, meta["name"], meta["artifact_location"], deleted, read_texts(folder / "tags"))


def is_store(root: Path) -> bool:
    return any(folder.name.isdigit() and (folder / META).exists() for folder in _entries(root))


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=str) if folder.is_dir() else []


def folders_in(folder: Path) -> list[Path]:
    return [entry for entry in _entries(folder) if entry.is_dir()]


def key_files(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """A slash in a key makes a sub-folder."""
    entries = {entry.name: entry for entry in _entries(folder)}
    for name, entry in entries.items():
        if name in (".DS_Store", "Thumbs.db") or (name.startswith("._") and name[2:] in entries):
            continue
        if entry.info.is_file():
            yield prefix + name, entry
        elif not entry.is_symlink():
            yield from key_files(entry, f"{prefix}{name}/")


def read_texts(folder: Path) -> dict[str, str]:
    return {key: file.read_bytes().decode(errors="replace") for key, file in key_files(folder)}


def _integer(text: str | None) -> int | None:
    try:
        return int(float(text or ""))
    except ValueError, OverflowError:
        return None


class FolderStore(Store):
    """Every file is written aside and then renamed: one torn line would hide a whole experiment from MLflow."""

    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self.address, self.mlflow_uri = path, str(path), str(path)
        self._growing = GrowingFiles()

    def _folder(self, run: RunInfo) -> Path:
        return self.experiment_folder(run.experiment_id) / run.id

    def experiment_folder(self, id: str) -> Path:
        folder = self.path / id
        return folder if folder.is_dir() else self.path / TRASH / id

    def traits(self) -> Traits:
        # Older versions of MLflow, and any on Windows, cannot even read a file store with a colon in a key.
        return Traits(in_files=True, sql_floats=False, colons=False)

    def exists(self) -> bool:
        return is_store(self.path)

    def experiments(self) -> list[Experiment]:
        return list(filter(None, map(read_experiment, folders_in(self.path) + folders_in(self.path / TRASH))))

    def _run_folders(self, experiment: Experiment, with_tag: str | None) -> list[Path]:
        folder = self.experiment_folder(experiment.id)
        if with_tag:  # With plain strings, since this may look at every run of a large store.
            tagged = (name for name in os.listdir(folder) if os.path.exists(f"{folder}/{name}/tags/{with_tag}"))
            return [folder / name for name in sorted(tagged)]
        return [entry for entry in folders_in(folder) if entry.name not in _NOT_RUNS and not entry.name.startswith(".")]

    def runs(self, experiments: Sequence[Experiment], with_tag: str | None = None) -> Iterator[RunInfo]:
        for folder in (folder for each in experiments for folder in self._run_folders(each, with_tag)):
            if run := read_run(folder):
                sizes = () if with_tag else (file.stat().st_size for _, file in key_files(folder / "metrics"))
                yield replace(run, version=str(sum(sizes)))

    def details(self, run: RunInfo) -> tuple[RunInfo, dict[str, str]]:
        if not (now := read_run(self._folder(run))):
            raise DestinationError(f"{self.address} no longer has the run {run.id}. Run the export again.")
        return now, read_texts(self._folder(run) / "params")

    def contents(self, run: RunInfo) -> Contents:
        contents = Contents(*self.details(run), {})
        if not contents.info.artifact_uri:
            contents.skipped["damaged meta.yaml files"] += 1
            contents.left_behind.append("its status, start and end (meta.yaml is damaged)")
        for key, file in key_files(self._folder(run) / "metrics"):
            contents.metrics[key], damaged = parse_metric(file.read_bytes())
            if damaged:
                contents.skipped["damaged records"] += damaged
                contents.left_behind.append(f"{damaged:,} damaged lines of the metric {key}")
        return contents

    def other_things(self, experiment_ids: Sequence[str]) -> Iterable[str]:
        return ()

    def has(self, what: str) -> bool:
        return what != "evaluation datasets"

    def moved_artifacts(self, location: Location) -> Path:
        if is_served(location.uri):
            return place_beside(self.path, location)
        return self.experiment_folder(location.experiment_id).joinpath(*location.parts[1:])

    def artifact_location(self, experiment: Experiment) -> str:
        location = experiment.artifact_location
        return (
            (self.path / experiment.id).as_uri()
            if local_path(location) or is_served(location)
            else location.rstrip("/")
        )

    def has_folder(self, *parts: str) -> bool:
        """Whether any experiment, deleted or not, has this path."""
        roots = [root for root in (self.path, self.path / TRASH) if root.is_dir()]
        return any(os.path.exists(os.path.join(root, name, *parts)) for root in roots for name in os.listdir(root))

    def create(self) -> None:
        (self.path / TRASH).mkdir(parents=True, exist_ok=True)
        try:
            self._write_experiment("0", "Default", {})
        except FileNotFoundError:
            # Nothing can lock a store that is not there yet, so another export may have been faster.
            if not read_experiment(self.path / "0"):
                raise

    def create_experiment(self, name: str, tags: Mapping[str, str]) -> None:
        # With an id made from the name, the next try fills the folder that a kill left empty.
        id = int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:7]) + 10**17
        while (self.path / str(id) / META).exists() or (self.path / TRASH / str(id)).exists():
            if (there := read_experiment(self.path / str(id))) and there.name == name:
                return
            id += 1
        self._write_experiment(str(id), name, tags)

    def _write_experiment(self, id: str, name: str, tags: Mapping[str, str]) -> None:
        folder, now = self.path / id, time.time_ns() // 1_000_000
        folder.mkdir(exist_ok=True)
        write_texts(folder, "tags", tags)
        fields = {"experiment_id": id, "name": name, "artifact_location": folder.as_uri(), "lifecycle_stage": "active"}
        write_meta(folder, fields | {"creation_time": now, "last_update_time": now})

    def set_experiment_tags(self, experiment: Experiment, tags: Mapping[str, str | None]) -> None:
        write_texts(self.path / experiment.id, "tags", tags)

    def create_run(self, experiment: Experiment, run: RunInfo) -> RunInfo:
        id = run.id if run.id and not self.has_folder(run.id) else uuid.uuid4().hex
        run = replace(run, id=id, artifact_uri=f"{self.artifact_location(experiment)}/{id}/artifacts")
        # MLflow passes over a folder that has no meta.yaml of its own.
        staging = self.path / experiment.id / f".trainlog-{hashlib.sha256(ascii(run.tags).encode()).hexdigest()[:16]}"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            for name in ("metrics", "params", "artifacts"):
                (staging / "run" / name).mkdir(parents=True)
            write_texts(staging / "run", "tags", run.tags)
            write_meta(staging / "run", _run_meta(run))
            (staging / "run").rename(self._folder(run))
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        return run

    def log(self, run: RunInfo, params: Mapping[str, str], tags: Mapping[str, str]) -> None:
        write_texts(self._folder(run), "tags", tags)
        write_texts(self._folder(run), "params", params)

    def log_points(self, run: RunInfo, metrics: Mapping[str, Points], progress: Progress) -> None:
        folder = self._folder(run)
        with StagedFiles() as staged:
            for key, points in metrics.items():
                file = folder / "metrics" / key
                file.parent.mkdir(parents=True, exist_ok=True)
                # Not beside the file, where MLflow would take them for metrics.
                partial, spare = folder / partial_name(key), folder / partial_name(f"/spare/{key}")
                staged.expect(file, written_as=str(partial))
                if growing := self._growing.at(file, spare):
                    with growing.next_version(partial) as (stream, copied):
                        _write_metric(stream, file, copied, points, progress)
                        growing.end_body(stream)
                else:
                    with partial.open("wb") as stream:
                        _write_metric(stream, file, 0, points, progress)

    def delete_tags(self, run: RunInfo, keys: Iterable[str]) -> None:
        write_texts(self._folder(run), "tags", dict.fromkeys(keys))

    def update_run(self, run: RunInfo) -> None:
        self._update_meta(run, run_name=run.name, user_id=run.user, status=STATUSES[run.status], end_time=run.end)

    def delete_run(self, run: RunInfo) -> None:
        self._update_meta(run, lifecycle_stage="deleted", deleted_time=time.time_ns() // 1_000_000)

    def _update_meta(self, run: RunInfo, **changes: object) -> None:
        import yaml

        folder = self._folder(run)
        write_meta(folder, yaml.load((folder / META).read_bytes(), yaml.CSafeLoader) | changes)

    def how_to_view(self, experiments: Iterable[Experiment]) -> list[str]:
        return [f"MLFLOW_ALLOW_FILE_STORE=true {ui_command(self.path.as_uri())}"]

    def close(self) -> None:
        self._growing.close()


def _write_metric(stream: IO[bytes], file: Path, copied: int, points: Points, progress: Progress) -> None:
    """What the file has after the bytes that are copied already, and then the points."""
    if file.exists():
        with file.open("rb") as held:
            held.seek(copied)
            shutil.copyfileobj(held, stream)
    for block in points.blocks(LINES_PER_WRITE):
        stream.write(metric_lines(block))
        progress(len(block.step))


def read_run(folder: Path) -> RunInfo | None:
    """A run whose meta.yaml a killed job left empty is still read, for the sake of its points."""
    meta = read_meta(folder)
    if not is_run(meta) and not _entries(folder / "metrics"):
        return None
    return RunInfo(
        folder.name,
        folder.parent.name,
        meta.get("run_name") or meta.get("name", ""),
        meta.get("user_id", ""),
        _STATUS_NAMES.get(meta.get("status", ""), meta.get("status", "KILLED")),
        _integer(meta.get("start_time")),
        _integer(meta.get("end_time")),
        meta.get("lifecycle_stage") == "deleted",
        meta.get("artifact_uri", ""),
        read_texts(folder / "tags"),
    )


def _run_meta(run: RunInfo) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "run_uuid": run.id,
        "run_name": run.name,
        "experiment_id": run.experiment_id,
        "user_id": run.user,
        "status": STATUSES[run.status],
        "start_time": run.start,
        "artifact_uri": run.artifact_uri,
        "lifecycle_stage": "active",
        "source_type": 4,
        "tags": [],
        **dict.fromkeys(("end_time", "deleted_time")),
        **dict.fromkeys(("source_name", "source_version", "entry_point_name"), ""),
    }


def write_meta(folder: Path, fields: Mapping[str, Any]) -> None:
    import yaml

    with written_atomically(folder / META) as stream:
        stream.write(yaml.dump(fields, Dumper=yaml.CSafeDumper).encode())


def write_texts(owner: Path, kind: str, texts: Mapping[str, str | None]) -> None:
    """Set the tags, params or other texts in a sub-folder, in order. None deletes one."""
    # Not beside its target, where MLflow would take it for a key. Other processes may be at work on an experiment.
    staged = owner / f".trainlog-{os.getpid()}-{threading.get_ident()}.part"
    for key, text in texts.items():
        file = owner / kind / key
        if ".." in Path(key).parts or not file.is_relative_to(owner / kind):
            raise DestinationError(f"{key!r} cannot be the name of a file in {owner / kind}.")
        if text is None:
            file.unlink(missing_ok=True)
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(text.encode())
        staged.replace(file)
