"""MLflow as a destination."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from trainlog_export.assets import AssetSink
from trainlog_export.errors import DestinationError, TrainlogError, TransientError
from trainlog_export.model import Run
from trainlog_export.sink import DEFAULT_PROJECT, Limits, Sink, Stored, Target, Write
from trainlog_export.source import Item

from . import mapping, marks, references, run_files
from .index import Index
from .stores.entities import TAG_LENGTH, Experiment, RunInfo
from .stores.opening import open_store
from .stores.store import Store

FLUSH_TRIES = 4

log = logging.getLogger(__name__)


def open_sink(target: Target) -> MlflowSink:
    return MlflowSink(open_store(target.dest))


class MlflowSink(Sink):
    remembers_deleted = True

    def __init__(self, store: Store) -> None:
        self._named_store = store
        self.address, self.path, self.jobs, self.shared = store.address, store.path, store.jobs, store.path is None
        self.batches, self.one_writer = store.batches, store.one_writer
        self._unconfirmed: list[str] = []

    @cached_property
    def _store(self) -> Store:
        return self._named_store.for_writing()

    @cached_property
    def _index(self) -> Index:
        return Index(self._store)

    @cached_property
    def limits(self) -> Limits:  # type: ignore[override]
        return mapping.limits(self._named_store.traits())

    @cached_property
    def default_project(self) -> str:  # type: ignore[override]
        name, id = os.environ.get("MLFLOW_EXPERIMENT_NAME"), os.environ.get("MLFLOW_EXPERIMENT_ID")
        if name or not id:
            return name or DEFAULT_PROJECT
        if experiment := self._index.experiments.get(id):
            return experiment.name
        raise DestinationError(
            f"MLFLOW_EXPERIMENT_ID is {id}, but {self.address} has no such experiment. Name one with --project."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DestinationError(f"{self.address}: {error}. Check the path, its permissions and the disk.") from error

    def prepare(self) -> None:
        with self._explained():
            if not self._store.exists():
                self._store.create()
                del self._store
        self.refresh()

    def refresh(self) -> None:
        vars(self).pop("_index", None)

    def keys(self, project: str) -> list[str]:
        with self._explained():
            return list(self._index.ours(project))

    def projects(self, is_wanted: Callable[[str], bool]) -> list[str]:
        with self._explained():
            others = [each for each in self._index.experiments.values() if not each.deleted]
            others = [each for each in others if each.name != self.default_project]
            runs = [run for run in self._store.runs(others, marks.KEY) if is_wanted(marks.read_key(run.tags)[0])]
        return [name for run in runs for tag, name in run.tags.items() if tag.startswith(marks.PROJECT)]

    def find(self, project: str, key: str) -> list[Stored]:
        with self._explained():
            runs = self._index.under_key(project, key)
        self._index.refuse_if_deleted(project)
        return [
            Stored(run.id, mapping.run_name(run), mark, run.tags.get(marks.COMPLETE) == "true", run.deleted, run)
            for run in runs
            if (mark := marks.read_mark(run.tags)) is not None
        ]

    def holds(self, project: str, item: Item) -> str | None:
        if not (item.id and item.id.startswith(mapping.ID_PREFIX)):
            return None
        id = item.id.removeprefix(mapping.ID_PREFIX)
        with self._explained():
            run = self._index.all_runs(project).get(id)
        # A copy that kept its id is not the run itself, and must be extended as any other.
        return id if run and run.tags.get(references.ORIGINAL_ID) != id else None

    def read(self, project: str, stored: Stored) -> Run:
        with self._explained():
            contents = self._store.contents(stored.detail)
            info, old_ids = contents.info, references.reverse(references.new_ids(contents.info))
            contents = replace(contents, info=replace(info, tags=references.in_tags(info.tags, old_ids)))
            run = mapping.to_run(contents, project, self.limits.sql_floats)
            if references.ORIGINAL_ID in info.tags:
                # MLflow's own tags that name ids come as an asset. A run that replaces this one gets them anew.
                names_ids = (key for key, text in run.tags.items() if references.ID.search(text))
                hidden = set(filter(mapping.is_bookkeeping, names_ids))
                run.tags = {key: text for key, text in run.tags.items() if key not in hidden}
            # Exporting plain logs must not need the credentials for the experiment's bucket.
            if mapping.HAS_FILES in info.tags:
                run_files.read_files(run, self._store.artifacts(info.location))
                run.artifacts = [references.in_file(file, old_ids) for file in run.artifacts]
        return run

    def write(self, write: Write) -> str:
        with self._explained():
            if write.replaces:
                self._store.check_may_delete(write.replaces.detail)
            try:
                run = self._write(write)
            except BaseException as error:
                with suppress(TrainlogError, OSError):
                    self._abandon(write, "FAILED" if isinstance(error, Exception) else "KILLED")
                raise
            self._index.add(write.project, run)
        self._unconfirmed.append(run.id)
        return run.id

    def flush(self) -> dict[str, str]:
        written, self._unconfirmed = self._unconfirmed, []
        for tries_left in reversed(range(FLUSH_TRIES)):
            try:
                self._store.flush()
            except DestinationError as error:
                if not (tries_left and isinstance(error, TransientError)):
                    self._store.close()
                    self.refresh()
                    return dict.fromkeys(written, str(error))
                log.warning("%s Trying again.", error)
            else:
                break
        return {}

    def _experiment_for(self, write: Write) -> Experiment:
        """That of the run which is replaced, wherever it lies now; else the project's, which is made if need be."""
        earlier = self._index.experiments.get(write.replaces.detail.experiment_id) if write.replaces else None
        if earlier and not earlier.deleted:
            return earlier
        return self._index.experiment_to_write(write.project)

    def _write(self, write: Write) -> RunInfo:
        store, whole = self._store, write.run
        run = self._reopen(write, write.extends.detail) if write.extends else self._create(write)
        metrics = {key: series for key, series in write.new.metrics.items() if len(series)}
        store.log_points(run, mapping.to_points(metrics, self.limits.sql_floats), write.progress)
        if run_files.has_files_to_write(whole, write.new):
            self._store.save()  # Files must not be left without their run, nor a database locked while they are copied.
            run_files.write_files(store.artifacts(run.location), whole, write.new, references.new_ids(run))
        end = None if whole.status == "running" else mapping.milliseconds(whole.end)
        run = replace(run, status=whole.status.upper(), end=end, tags=run.tags | {marks.COMPLETE: "true"})
        store.update_run(run)
        store.log(run, {}, {marks.COMPLETE: "true"})
        store.commit()
        return run

    def _create(self, write: Write) -> RunInfo:
        whole, experiment = write.run, self._experiment_for(write)
        earlier = self._index.under_key(write.project, write.key)
        number = marks.read_key(earlier[-1].tags)[1] + 1 if earlier else 1
        tags = {marks.KEY: f"{write.key}.{number}"} | self._mark_tags(write, {}) | _tags_of(write)
        id = mapping.own_id(whole)
        tags |= {references.ORIGINAL_ID: id} if id else {}
        start = mapping.milliseconds(whole.start)
        run = self._store.create_run(
            experiment, RunInfo(id, experiment.id, whole.name, whole.owner, "RUNNING", start, tags=tags)
        )
        self._store.log(run, whole.params, {})
        return run

    def _mark_tags(self, write: Write, held: dict[str, str]) -> dict[str, str]:
        return marks.mark_tags(write.mark, held, self.limits.tag_length or TAG_LENGTH)

    def _reopen(self, write: Write, listed: RunInfo) -> RunInfo:
        """Mark a stored run as being written, and bring its name, tags and params up to date."""
        # What was listed may be older than another worker's write, and the mark must go to the slot not in use.
        run, held = self._store.details(listed)
        if run.deleted:
            raise TransientError(f"the run {run.id} was deleted from {self.address} just now.")
        mark, whole = self._mark_tags(write, run.tags), write.run
        self._store.log(run, {}, mark)
        tags = references.in_tags(_tags_of(write), references.new_ids(run))
        tags |= mapping.changed_params(whole.params, held, run.tags)
        if run.tags.get(mapping.USER, run.user):  # Over REST the user cannot be changed, but this tag overrules it.
            tags[mapping.USER] = whole.owner
        # A tag that someone has added since the listing may be unknown to the bridge.
        outdated = mapping.outdated_tags(run.tags, tags) & listed.tags.keys()
        run = replace(run, name=whole.name, user=whole.owner, status="RUNNING")
        self._store.update_run(run)
        self._store.delete_tags(run, sorted(outdated))
        self._store.log(
            run,
            {key: value for key, value in whole.params.items() if key not in held},
            {key: value for key, value in tags.items() if run.tags.get(key) != value},
        )
        return replace(run, tags={key: value for key, value in run.tags.items() if key not in outdated} | mark | tags)

    def _abandon(self, write: Write, status: str) -> None:
        """End what a failed write left running. Its id may never have reached us, so it is looked up."""
        self._store.rollback()
        self.refresh()
        for run in self._index.under_key(write.project, write.key):
            if run.status == "RUNNING" and run.tags.get(marks.COMPLETE) != "true" and not run.deleted:
                self._store.update_run(replace(run, status=status, end=mapping.milliseconds(write.run.end)))
                self._store.save()
        self.refresh()

    def remove(self, project: str, stored: Stored) -> None:
        run: RunInfo = stored.detail
        with self._explained():
            try:
                if not run.deleted:
                    self._store.delete_run(run)
                    self._store.save()
            except DestinationError, OSError:
                self.refresh()
                left = self._index.under_key(project, marks.read_key(run.tags)[0])
                if any(each.id == run.id and not each.deleted for each in left):  # Otherwise another was faster.
                    raise
            self._index.add(project, replace(run, deleted=True))

    def assets(self) -> AssetSink | None:
        from .assets.sink import MlflowAssetSink

        return None if self._store.traits().only_runs else MlflowAssetSink(self._store)

    def reasons_to_keep(self, project: str, stored: Stored) -> list[str]:
        """`read` looks for files only where we have written some."""
        info: RunInfo = stored.detail
        if mapping.HAS_FILES in info.tags:
            return []
        with self._explained():
            return [f"the file {file.path}" for file in islice(self._store.artifacts(info.location).walk(), 5)]

    def how_to_view(self, projects: Sequence[str]) -> Sequence[str]:
        self.refresh()
        try:
            places = self._named_store.how_to_view(filter(None, map(self._index.experiment, projects)))
        except DestinationError:  # A server that is gone by now must not hide the results.
            places = [self.address]
        return ["To see the runs:", *(f"  {place}" for place in places)]

    def link(self, project: str, run_id: str) -> str | None:
        experiment = self._index.experiment(project) if self.address.startswith(("http://", "https://")) else None
        return f"{self.address}/#/experiments/{experiment.id}/runs/{run_id}" if experiment else None

    def close(self) -> None:
        self._named_store.close()


def _tags_of(write: Write) -> dict[str, str]:
    return {marks.project_tag(write.project): write.project} | mapping.to_tags(write.run, write.parent)
