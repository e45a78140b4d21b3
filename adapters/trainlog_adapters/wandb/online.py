"""The sink that uploads. The server is the destination, and a run folder holds only what the server lacks."""

import hashlib
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from urllib.parse import quote

import numpy as np

from trainlog_export.errors import DestinationError, TransientError
from trainlog_export.files import File
from trainlog_export.model import Run
from trainlog_export.sink import Stored, Target, Write
from trainlog_export.source import Item

from .account import Account
from .local.folders import Position, RunFolder
from .local.reader import LocalRun
from .mapping.artifacts import allowed_name, allowed_type, version_from
from .mapping.contents import RunContents
from .mapping.description import wandb_id
from .mapping.header import at
from .mapping.media_decoder import files_referred_to
from .mapping.receipt import ID_PREFIX, key_in, new_id
from .offline import FolderSet, OfflineSink
from .origin import RunAddress
from .server.client import ApiClient
from .server.project import ListedRun, ServerProject, default_entity
from .server.upload import Upload, address_of, counts_of

log = logging.getLogger(__name__)

_RUNS_PER_SYNC = 200


class OnlineSink(OfflineSink):
    batches = True
    jobs = 1  # the client uploads several runs at a time, and is slow to start

    def __init__(self, target: Target, account: Account) -> None:
        super().__init__(target, account)
        self.address = account.shown_url
        self._client = ApiClient(account)
        self._listings: dict[str, dict[str, dict[str, ListedRun]]] = {}
        self._unsent: dict[str, dict[str, RunFolder]] = defaultdict(dict)
        self._confirmed: set[str] = set()
        self._names_from_elsewhere: dict[str, set[str]] = {}
        self._all_ids: dict[str, set[str]] = {}

    @cached_property
    def entity(self) -> str:
        default = default_entity(self._client)
        if not (entity := super().entity or default):
            raise DestinationError("this W&B account has no default entity; name a team with --entity")
        return entity

    def prepare(self) -> None:
        assert self.entity
        super().prepare()

    def refresh(self) -> None:
        super().refresh()
        self._listings.clear()
        self._confirmed.clear()
        self._all_ids.clear()

    def close(self) -> None:
        super().close()
        self._client.close()

    def find(self, project: str, key: str) -> Sequence[Stored]:
        listed, local_runs = self._listed(project, key), self._local_runs(project, key)
        found = []
        for run_id in listed.keys() | local_runs.keys():
            run, local = listed.get(run_id), local_runs.get(run_id)
            if local and (not run or _is_waiting(local, run)):
                deleted = not run and any(each.known_to == address_of(self._project(project)) for each in local.folders)
                name, receipt, complete = (run.header.name if run else local.name), local.receipt, deleted
            else:
                assert run and run.receipt
                name, receipt, deleted = run.header.name, run.receipt, False
                complete = not (local and _is_unsettled(local)) and run_id in self._confirmed
            # A folder that never arrived must not compete with what was uploaded from elsewhere meanwhile.
            if run or deleted or name not in self._names_from_elsewhere[project]:
                found.append((not run, receipt.serial, run_id, Stored(run_id, name, receipt.mark, complete, deleted)))
        return [stored for *_, stored in sorted(found)]

    def keys(self, project: str) -> list[str]:
        return list({*super().keys(project), *self._listing(project)})

    def holds(self, project: str, item: Item) -> str | None:
        if not (run_id := wandb_id(item.id)):
            return None
        # Ids that users choose recur from one project to the next.
        origin = item.detail if isinstance(item.detail, RunAddress) else RunAddress("", "", run_id)
        if origin.project not in ("", project) or origin.entity not in ("", self.entity):
            return None
        if project not in self._all_ids:
            self._all_ids[project] = self._project(project).run_ids()
        is_own_sweep = "/" in run_id and origin.project == project
        if is_own_sweep or run_id in self._all_ids[project]:
            return run_id
        if not self._has_folder_of(project, run_id):
            return None
        log.warning(
            "run %s is already a folder in %s, but not on the server; `wandb sync` uploads it", run_id, self.path
        )
        return run_id

    def read(self, project: str, stored: Stored) -> Run:
        server, local = self._project(project), self._local_run(project, stored.id)
        run = server.run(stored.id)
        self._remember(project, stored.id, run)
        contents = server.contents(run, with_artifacts=True) if run else RunContents()
        if len(contents.history) != counts_of(run)[0]:
            raise TransientError(f"run {stored.id} is still receiving rows; try again when its upload has ended")
        if local and (stored.deleted or _is_waiting(local, run)):
            folders = local.folders if stored.deleted else [local.last]
            contents = LocalRun(contents).read([File.at(folder.journal) for folder in folders])
        elif local and not run:
            contents.header = local.last.read()[0]
        return contents.run()

    def write(self, write: Write) -> str:
        project = write.project
        if write.extends:
            place, in_place = self._place_to_extend(write, write.extends)
        else:
            place, in_place = Position(self._unused_id(write), self.entity, self._next_serial(write)), False
        self._store(write, replace(place, is_anothers=partial(self._is_anothers, project)), in_place)
        self._confirmed.discard(place.id)
        self._unsent[project][place.id] = self._folders[key_in(place.id)][place.id][-1]
        return place.id

    def remove(self, project: str, stored: Stored) -> None:
        if run := self._listed(project, key_in(stored.id)).get(stored.id):
            # Closed first, so that a kill cannot leave a folder to be uploaded under the deleted id.
            for folder in self._folders[key_in(stored.id)].get(stored.id, ()):
                with suppress(FileNotFoundError):
                    folder.close(address_of(self._project(project)))
            self.path.mkdir(parents=True, exist_ok=True)
            self._note_of_removal(stored.id).touch()
            self._project(project).delete(run)
            self._remember(project, stored.id, None)
        super().remove(project, stored)

    def reasons_to_keep(self, project: str, stored: Stored) -> Sequence[str]:
        return ()

    def _note_of_removal(self, run_id: str) -> Path:
        """The server never takes a deleted id again, and does not say who deleted it."""
        return self.path / f".trainlog-{run_id}.removed"

    def flush(self) -> Mapping[str, str]:
        unsent, self._unsent = self._unsent, defaultdict(dict)
        reasons: dict[str, str] = {}
        for project, by_id in unsent.items():
            folders = list(by_id.values())
            for first in range(0, len(folders), _RUNS_PER_SYNC):
                batch = folders[first : first + _RUNS_PER_SYNC]
                try:
                    upload = Upload(self._project(project), batch)
                    upload.send()
                except DestinationError as error:
                    self.refresh()
                    reasons |= {folder.id: str(error) for folder in batch}
                    continue
                reasons |= upload.reasons
                for folder in batch:
                    self._remember(project, folder.id, upload.runs.get(folder.id))
                    self._confirmed |= {folder.id} - upload.reasons.keys()
            self._link_used_artifacts(project, [each for each in by_id if each not in reasons])
        return reasons

    def how_to_view(self, projects: Sequence[str]) -> Sequence[str]:
        pages = self.account.shown_pages_url
        return [f"See the runs at {pages}/{quote(self.entity)}/{quote(project)}" for project in projects]

    def link(self, project: str, run_id: str) -> str | None:
        return f"{self.account.shown_pages_url}/{quote(self.entity)}/{quote(project)}/runs/{quote(run_id)}"

    def _project(self, name: str) -> ServerProject:
        return ServerProject(self._client, self.entity, name)

    def _listed(self, project: str, key: str) -> dict[str, ListedRun]:
        return self._listing(project)[key]

    def _listing(self, project: str) -> dict[str, dict[str, ListedRun]]:
        if project not in self._listings:
            by_key: dict[str, dict[str, ListedRun]] = defaultdict(dict)
            runs = self._project(project).runs({"$regex": f"^{ID_PREFIX}"})
            self._confirmed |= self._project(project).complete(runs.values())
            for run_id, run in runs.items():
                if run.receipt:
                    by_key[key_in(run_id)][run_id] = run
            self._listings[project] = by_key
            others = (run for run_id, run in runs.items() if run_id not in self._folders.get(key_in(run_id), ()))
            self._names_from_elsewhere[project] = {run.header.name for run in others}
        return self._listings[project]

    def _remember(self, project: str, run_id: str, run: ListedRun | None) -> None:
        listed = self._listed(project, key_in(run_id))
        listed.pop(run_id, None)
        if run and run.receipt:
            listed[run_id] = run

    def _is_anothers(self, project: str, artifact_type: str, name: str) -> bool:
        versions = self._project(project).artifacts.versions(artifact_type, name)
        return not all(str(at(node, "createdBy", "name")).startswith(ID_PREFIX) for node in versions)

    def _link_used_artifacts(self, project: str, run_ids: Sequence[str]) -> None:
        """Make inputs of those that the project has with the same content. The others are only in the receipts."""
        artifacts = self._project(project).artifacts
        for run_id in run_ids:
            receipt = self._listed(project, key_in(run_id))[run_id].receipt
            for used in (version_from(each) for each in (receipt.versions if receipt else ()) if each["used"]):
                try:
                    if found := artifacts.id_of(allowed_type(used.type), allowed_name(used.name), used.digest):
                        artifacts.mark_used(found, run_id)
                except DestinationError as error:
                    log.warning("run %s does not show %s as an input: %s", run_id, used.name, error)

    def _serials(self, project: str, key: str) -> list[int]:
        listed = (run.receipt.serial for run in self._listed(project, key).values() if run.receipt)
        return [*super()._serials(project, key), *listed]

    def _unused_id(self, write: Write) -> str:
        """The same run gets the same id on any machine, so that the server can say that it was deleted."""
        digest = hashlib.sha256(f"{self.entity}/{write.project}".encode())
        for key in sorted(write.run.metrics):
            digest.update(np.ascontiguousarray(write.run.metrics[key].value).data)
        if any(each.deleted for each in self.find(write.project, write.key)) or write.replaces:
            digest.update(os.urandom(8))
        taken = self._listed(write.project, write.key).keys() | self._folders[write.key].keys()
        first = int.from_bytes(digest.digest()[:4])
        ids = (new_id(write.key, write.project, f"{number:08x}") for number in count(first))
        return next(run_id for run_id in ids if run_id not in taken and not self._note_of_removal(run_id).exists())

    def _place_to_extend(self, write: Write, stored: Stored) -> tuple[Position, bool]:
        """Also whether the run's last folder is written again."""
        server, local = self._project(write.project), self._local_run(write.project, stored.id)
        run = self._listed(write.project, key_in(stored.id)).get(stored.id)
        receipt = local.receipt if local else run and run.receipt
        if not receipt:
            raise TransientError(f"run {stored.id} is no longer on the server")
        place = Position(stored.id, self.entity, receipt.serial, *counts_of(run))
        if run:
            place.last_step = server.last_step(run)
            place.earlier_files = server.file_sizes(run)
            if run.receipt:
                place.versions = run.receipt.versions if stored.complete else []
                place.artifacts = run.receipt.artifacts if stored.complete else {}
            if write.new.media and not stored.complete:
                place.awaited_files = Counter(
                    paths[0]
                    for _, _, value in server.history(run).objects
                    for paths in files_referred_to(value)
                    if not place.earlier_files.keys() >= set(paths)
                )
        if local and _is_waiting(local, run):
            local.last.reopen()
            rows, events = receipt.after
            return replace(place, rows=rows, events=events, last_step=receipt.last_step, kept=receipt), True
        if local and _is_unsettled(local):
            local.last.close()
        return place, False


def _is_unsettled(local: FolderSet) -> bool:
    return local.last.is_open or local.last.is_in_doubt


def _is_waiting(local: FolderSet, run: ListedRun | None) -> bool:
    """Whether the last folder begins where the server's run ends, and has something to add."""
    receipt = local.receipt
    return receipt.before == counts_of(run) and (not run or receipt.after != receipt.before or _is_unsettled(local))
