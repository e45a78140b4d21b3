"""What the sink has listed of a store: its experiments, and our runs by project and key."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from trainlog_export.errors import DestinationError

from . import marks
from .stores.entities import Experiment, RunInfo
from .stores.store import Store


class Index:
    """Each project is listed once. The sink adds its own writes, and starts afresh when others may have written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._named: dict[str, Experiment | None] = {}
        self._ours: dict[str, dict[str, dict[str, RunInfo]]] = {}
        self._all: dict[str, dict[str, RunInfo]] = {}

    @cached_property
    def experiments(self) -> dict[str, Experiment]:
        """By id."""
        return {each.id: each for each in self._store.experiments()} if self._store.exists() else {}

    def experiment(self, project: str) -> Experiment | None:
        if project not in self._named:
            self._named[project] = self._store.experiment(project) if self._store.exists() else None
        return self._named[project]

    def refuse_if_deleted(self, project: str) -> None:
        if (experiment := self.experiment(project)) and experiment.deleted:
            raise DestinationError(
                f"the experiment {project!r} in {self._store.address} is deleted, and MLflow keeps its name taken. "
                "Choose another with --project, or bring it back: "
                f"mlflow experiments restore --experiment-id {experiment.id}"
            )

    def experiment_to_write(self, project: str) -> Experiment:
        """The project's experiment, which is made if need be."""
        if not self.experiment(project):
            self._create_experiment(project)
        self.refuse_if_deleted(project)
        if not (experiment := self.experiment(project)):
            raise DestinationError(
                f"{self._store.address} does not show the experiment {project!r}. Check your access to it."
            )
        return experiment

    def _create_experiment(self, name: str) -> None:
        from trainlog_export.locks import user_lock

        store = self._store
        # A server on a file store would give each of our workers an experiment of this name.
        with user_lock("experiment", store.address):
            store.flush()
            try:
                if not store.experiment(name):
                    store.create_experiment(name, {marks.CREATED: "true", marks.project_tag(name): name})
                    store.save()
            except DestinationError, OSError:
                store.close()
                if not store.experiment(name):  # Otherwise another machine was faster.
                    raise
        self._named[name] = store.experiment(name)

    def ours(self, project: str) -> dict[str, dict[str, RunInfo]]:
        """By key and run id: our runs in the project's experiment, and those that were renamed or moved out of it."""
        if project not in self._ours:
            own = self.experiment(project)
            others = {id: each for id, each in self.experiments.items() if not own or id != own.id}
            runs = list(self._store.runs([own], marks.KEY)) if own else []
            for run in self._store.runs(list(others.values()), marks.project_tag(project)):
                runs.append(replace(run, deleted=True) if others[run.experiment_id].deleted else run)
            by_key: dict[str, dict[str, RunInfo]] = defaultdict(dict)
            for run in runs:
                by_key[marks.read_key(run.tags)[0]][run.id] = run
            self._ours[project] = by_key
        return self._ours[project]

    def under_key(self, project: str, key: str) -> list[RunInfo]:
        """Oldest first."""
        return sorted(self.ours(project).get(key, {}).values(), key=lambda run: (marks.read_key(run.tags), run.id))

    def all_runs(self, project: str) -> dict[str, RunInfo]:
        """By id, whoever wrote them."""
        if project not in self._all:
            own = self.experiment(project)
            self._all[project] = {run.id: run for run in self._store.runs([own] if own else [])}
        return self._all[project]

    def add(self, project: str, run: RunInfo) -> None:
        self.ours(project)[marks.read_key(run.tags)[0]][run.id] = run
        self._all.get(project, {})[run.id] = run
