"""What the sink and the source need of an MLflow store, in MLflow's own terms.

A store connects when it is first used, and raises `DestinationError` or `TransientError`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from trainlog_export.sink import command_line

from .artifacts import Artifacts, FolderArtifacts, Unreachable, artifacts_at
from .entities import Contents, Experiment, Location, Points, Progress, RunInfo, Traits

PROMPTS = "tags.`mlflow.prompt.is_prompt` = 'true'"
"""A search of the registry gives prompts only with this filter."""


def tag_filter(tag: str | None) -> str:
    """In MLflow's search syntax, the runs that have this tag of ours."""
    return f"tags.`{tag}` != ''" if tag else ""


def ui_command(store_uri: str) -> str:
    return command_line("mlflow", "ui", "--backend-store-uri", store_uri)


class Store(ABC):
    address: str
    """With no password in it."""
    mlflow_uri: str
    """The address as MLflow's client takes it, with any password."""
    is_database = False
    workspace = "default"
    path: Path | None = None
    jobs: int | None = None
    one_writer = False
    batches = False
    """Whether committed writes may wait for `flush`, or for the next read."""

    @abstractmethod
    def traits(self) -> Traits: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def experiments(self) -> Sequence[Experiment]:
        """Deleted ones too."""

    def experiment(self, name: str) -> Experiment | None:
        named = (experiment for experiment in self.experiments() if experiment.name == name)
        return min(named, key=lambda experiment: experiment.deleted, default=None)

    @abstractmethod
    def runs(self, experiments: Sequence[Experiment], with_tag: str | None = None) -> Iterable[RunInfo]:
        """The runs of these experiments, deleted ones too; with `with_tag`, only those that have that tag."""

    @abstractmethod
    def details(self, run: RunInfo) -> tuple[RunInfo, dict[str, str]]:
        """The run as it is now, and its params."""

    @abstractmethod
    def contents(self, run: RunInfo) -> Contents:
        """The run as it is now."""

    def has(self, what: str) -> bool:
        """False if it surely has no `logged models`, `traces` or the like: listing them imports MLflow."""
        return True

    def linked_runs(self) -> set[str] | None:
        """The ids of the runs that have inputs, outputs or linked traces; None if the store cannot tell."""
        return None

    def other_things(self, experiment_ids: Sequence[str]) -> Iterable[str]:
        """By name, what it holds that this tool does not carry."""
        return ["any scorers, webhooks and other settings (this kind of store is not searched for them)"]

    def artifacts(self, location: Location) -> Artifacts:
        """The files, where MLflow looks for them."""
        return artifacts_at(location.uri)

    def artifact_location(self, experiment: Experiment) -> str:
        """Where the files of the experiment's new runs, models and traces go."""
        return experiment.artifact_location.rstrip("/")

    def moved_artifacts(self, location: Location) -> Path | None:
        """Where the files would lie if the store was copied with them, or is read without its server."""
        return None

    def found_artifacts(self, location: Location, expected: bool) -> Artifacts | None:
        """The files of a source, also of one that was moved. None if there may have been some that are out of reach.

        `expected` says that there surely were some.
        """
        recorded = self.artifacts(location)
        if not isinstance(recorded, FolderArtifacts | Unreachable):
            return recorded
        # MLflow makes a run's folder with its first file. So each place has a folder above it that must be there.
        depth = len(location.parts)
        places = [(moved, moved.parents[depth - 1])] if (moved := self.moved_artifacts(location)) else []
        # A store from elsewhere must not be able to point us at any folder of this machine.
        if isinstance(recorded, FolderArtifacts) and recorded.root.parts[-2:] == (location.id, "artifacts"):
            above = Path(*recorded.root.absolute().parts[: 1 - depth])
            places.append((recorded.root, above.parent.parent if above.name == location.experiment_id else above))
        for folder, _ in places:
            if folder.is_dir() and any(folder.iterdir()):
                return FolderArtifacts(folder)
        return Unreachable() if not expected and any(above.is_dir() for _, above in places) else None

    def for_writing(self) -> Store:
        """Itself, or another way into the same store if its layout is not one that we know."""
        return self

    def create(self) -> None:  # noqa: B027
        """Make a store that does not exist."""

    @abstractmethod
    def create_experiment(self, name: str, tags: Mapping[str, str]) -> None:
        """May fail if another program has just made one of this name."""

    @abstractmethod
    def set_experiment_tags(self, experiment: Experiment, tags: Mapping[str, str | None]) -> None:
        """In the order given. None deletes a tag."""

    @abstractmethod
    def create_run(self, experiment: Experiment, run: RunInfo) -> RunInfo:
        """Add the run and its tags all at once. The store gives it an artifact URI.

        It keeps `run.id` if that is free and the store lets an id be chosen, and otherwise gives it a new one.
        """

    @abstractmethod
    def log(self, run: RunInfo, params: Mapping[str, str], tags: Mapping[str, str]) -> None:
        """Add new params, and set tags in the order given."""

    @abstractmethod
    def log_points(self, run: RunInfo, metrics: Mapping[str, Points], progress: Progress) -> None:
        """Add points that are distinct and that the run does not have."""

    @abstractmethod
    def delete_tags(self, run: RunInfo, keys: Iterable[str]) -> None: ...

    @abstractmethod
    def update_run(self, run: RunInfo) -> None:
        """Store the run's name, status and end, and its user where the store lets that change."""

    def check_may_delete(self, run: RunInfo) -> None:  # noqa: B027
        """Raise if the store would refuse to delete this run."""

    @abstractmethod
    def delete_run(self, run: RunInfo) -> None: ...

    def commit(self) -> None:  # noqa: B027
        """End a group of writes, in a store that has transactions."""

    def flush(self) -> None:  # noqa: B027
        """Make the committed writes last."""

    def save(self) -> None:
        self.commit()
        self.flush()

    def rollback(self) -> None:  # noqa: B027
        """Give up the writes since the last commit."""

    @abstractmethod
    def how_to_view(self, experiments: Iterable[Experiment]) -> Sequence[str]: ...

    def close(self) -> None:  # noqa: B027
        """Let go of connections, and of writes that were not flushed."""
