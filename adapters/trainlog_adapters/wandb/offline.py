"""The sink that writes run folders and asks no server."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property, partial
from pathlib import Path

from trainlog_adapters.growing import GrowingFiles
from trainlog_export.errors import DestinationError, SourceError, TransientError, UsageError
from trainlog_export.files import File
from trainlog_export.model import Run
from trainlog_export.sink import DEFAULT_PROJECT, Limits, NameRules, Sink, Stored, Target, Write, command_line
from trainlog_export.source import Item
from trainlog_export.writing import StagedRuns, partial_name

from .account import Account
from .local.folders import Position, RunFolder, empty_stage, list_folders, pattern_for
from .local.reader import LocalRun, files_in, read_header
from .local.writer import FolderWriter
from .mapping.description import OWN_CONFIG_KEYS, OWN_ROW_KEYS, wandb_id
from .mapping.header import RunHeader
from .mapping.media_types import FILE_TYPES
from .mapping.receipt import CONFIG_KEY, Receipt, key_in, may_be_in, new_id
from .origin import RunAddress
from .server.sync import command_for_user

_DEFAULT_FOLDER = "wandb"
_WITH_UPLOAD = "run the command with a W&B key and --project, without --offline"


@dataclass(frozen=True)
class FolderSet:
    """A run's folders in the destination, with what the last of them says."""

    folders: list[RunFolder]
    name: str
    entity: str
    receipt: Receipt

    @property
    def last(self) -> RunFolder:
        return self.folders[-1]


class OfflineSink(Sink):
    limits = Limits(
        metric_names=NameRules(reserved="|".join(("", *OWN_ROW_KEYS))),
        param_names=NameRules(reserved="|".join(("", CONFIG_KEY, *OWN_CONFIG_KEYS))),
        run_names=NameRules(length=128),
        project_names=NameRules(refused=r"[/\\#?%:]", length=128),
        rows=True,
        kinds=frozenset(FILE_TYPES),
        artifact_versions=True,
    )
    path: Path
    batches = True

    def __init__(self, target: Target, account: Account) -> None:
        if "://" in (target.dest or ""):
            raise UsageError("for W&B, --dest is a folder on this machine; name a server with WANDB_BASE_URL")
        self.target, self.account = target, account
        self.path = Path(target.dest or _DEFAULT_FOLDER).expanduser().resolve()
        self.address = str(self.path)
        self.default_project = account.project or DEFAULT_PROJECT
        self._last_serial: dict[tuple[str, str], int] = {}
        self._new_runs = StagedRuns()
        """They appear once anything asks for them."""
        self._growing = GrowingFiles()

    @property
    def entity(self) -> str:
        return self.target.entity or self.account.entity

    @cached_property
    def _folders(self) -> dict[str, dict[str, list[RunFolder]]]:
        return list_folders(self.path)

    @cached_property
    def _journals(self) -> dict[str, Path]:
        """Those of anyone's runs, by name."""
        return {path.name: path for path in self.path.glob("*/run-*.wandb")}

    def prepare(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DestinationError(
                f"cannot make the folder {self.path} ({error.strerror}); give another --dest"
            ) from error

    def refresh(self) -> None:
        vars(self).pop("_folders", None)
        vars(self).pop("_journals", None)
        self._last_serial.clear()

    def find(self, project: str, key: str) -> Sequence[Stored]:
        runs = sorted(self._local_runs(project, key).items(), key=lambda run: run[1].receipt.serial)
        return [Stored(run_id, run.name, run.receipt.mark, not run.last.is_in_doubt) for run_id, run in runs]

    def keys(self, project: str) -> list[str]:
        self._new_runs.publish()
        return [key for key, runs in self._folders.items() if any(may_be_in(project, run_id) for run_id in runs)]

    def projects(self, is_wanted: Callable[[str], bool]) -> list[str]:
        runs = (folders for key in filter(is_wanted, self._folders) for folders in self._folders[key].values())
        return [folders[-1].read()[0].project for folders in runs]

    def holds(self, project: str, item: Item) -> str | None:
        if not (run_id := wandb_id(item.id)):
            return None
        origin = item.detail
        if isinstance(origin, RunAddress) and not item.files:
            # Unless the user asks for a copy in a folder, a sync would put it beside its original on the server.
            wants_copy = self.target.offline or self.path != Path(_DEFAULT_FOLDER).resolve()
            if origin.project == project and self.entity in ("", origin.entity) and not wants_copy:
                return run_id
        return run_id if self._has_folder_of(project, run_id) else None

    def read(self, project: str, stored: Stored) -> Run:
        local = self._local_run(project, stored.id)
        if not local or local.last.is_in_doubt:
            raise DestinationError(f"only the server knows how far the run's last upload got; {_WITH_UPLOAD}")
        reached = 0
        for folder in local.folders:
            receipt = folder.read()[1]
            reached = receipt.rows if receipt.rows_before <= reached else -1
        if reached < 0:
            raise DestinationError(f"a part of the run is only on the server; {_WITH_UPLOAD}")
        return LocalRun().read([File.at(folder.journal) for folder in local.folders]).run()

    def write(self, write: Write) -> str:
        if write.extends:
            local = self._local_run(write.project, write.extends.id)
            if not local:
                raise DestinationError(f"the run's folder in {self.path} is gone; run the command again")
            receipt, is_open = local.receipt, local.last.is_open
            if is_open and not local.last.is_untouched:
                raise TransientError(f"a `wandb sync` of it has begun and not ended; wait for that, or {_WITH_UPLOAD}")
            earlier = local.folders[:-1] if is_open else local.folders
            sizes = {name: path.stat().st_size for each in earlier for name, path in files_in(each.path / "files")}
            place = Position(
                local.last.id, local.entity or self.entity, receipt.serial, *receipt.after, receipt.last_step
            )
            if earlier:
                before = earlier[-1].read()[1]
                place.versions, place.artifacts = before.versions, before.artifacts
            return self._store(write, replace(place, kept=receipt if is_open else None, earlier_files=sizes), is_open)
        if old := write.replaces and self._local_run(write.project, write.replaces.id):
            if not all(folder.is_open for folder in old.folders) or any(old.receipt.before):
                raise DestinationError(f"its uploaded copy has to be replaced; {_WITH_UPLOAD}")
            if old.last.is_untouched and key_in(old.last.id) == write.key:
                return self._store(write, Position(old.last.id, self.entity, old.receipt.serial), in_place=True)
        # Were the id always the same, syncing a second export would add every row to the first.
        run_id = new_id(write.key, write.project, os.urandom(4).hex())
        writer = self._stage(write, Position(run_id, self.entity, self._next_serial(write)))
        self._new_runs.add(write.key, run_id, writer.staged, partial(self._publish, writer))
        return run_id

    def flush(self) -> Mapping[str, str]:
        return self._new_runs.flush()

    def close(self) -> None:
        self._new_runs.publish()
        self._growing.close()

    def remove(self, project: str, stored: Stored) -> None:
        for folder in reversed(self._runs_under(key_in(stored.id)).pop(stored.id, [])):
            folder.remove()

    def reasons_to_keep(self, project: str, stored: Stored) -> Sequence[str]:
        is_local = all(folder.is_untouched for folder in self._runs_under(key_in(stored.id)).get(stored.id, ()))
        return [] if is_local else [f"a copy on the server; to remove that, {_WITH_UPLOAD}"]

    def how_to_view(self, projects: Sequence[str]) -> Sequence[str]:
        everyones = [folders[-1] for runs in list_folders(self.path).values() for folders in runs.values()]
        by_pattern = {p: [each for each in everyones if fnmatch(each.path.name, p)] for p in map(pattern_for, projects)}
        last = [folder for folders in by_pattern.values() for folder in folders]
        waiting = [pattern for pattern, folders in by_pattern.items() if any(each.is_open for each in folders)]
        lines = []
        if waiting:
            command = command_for_user(self.path, waiting, resumes=any(f.number > 1 and f.is_open for f in last))
            lines += [f"Nothing was uploaded, as {self._why_not_uploaded()}. To upload:", f"  {command}"]
        if any(folder.is_in_doubt for folder in last):
            lines.append(f"An upload was interrupted. To finish it, {_WITH_UPLOAD}.")
        return [*lines, "To look at the runs here:", "  " + command_line("wandb", "leet", self.address)]

    def _why_not_uploaded(self) -> str:
        if self.target.offline:
            return "--offline was given"
        if self.account.offline:
            return "WANDB_MODE or W&B's settings file turns uploads off"
        if self.target.project or self.target.entity:
            return "there is no key (`wandb login`)"
        return "neither --project nor --entity was given"

    def _has_folder_of(self, project: str, run_id: str) -> bool:
        header = None
        if journal := self._journals.get(f"run-{run_id}.wandb"):
            with suppress(OSError, SourceError):
                header = read_header(File.at(journal))
        return bool(header and (header.project or self.default_project) == project and self._is_our_entity(header))

    def _is_our_entity(self, header: RunHeader) -> bool:
        return header.entity == self.entity or not (header.entity and self.entity)

    def _local_runs(self, project: str, key: str) -> Mapping[str, FolderSet]:
        return {run_id: run for run_id in self._runs_under(key) if (run := self._local_run(project, run_id))}

    def _local_run(self, project: str, run_id: str) -> FolderSet | None:
        folders = self._runs_under(key_in(run_id)).get(run_id)
        if not folders or not may_be_in(project, run_id) or not folders[-1].path.exists():
            return None
        header, receipt = folders[-1].read()
        is_ours = header.project == project and self._is_our_entity(header)
        return FolderSet(folders, header.name, header.entity, receipt) if is_ours else None

    def _serials(self, project: str, key: str) -> list[int]:
        return [run.receipt.serial for run in self._local_runs(project, key).values()]

    def _next_serial(self, write: Write) -> int:
        index = write.project, write.key
        if index not in self._last_serial:
            self._last_serial[index] = max(self._serials(*index), default=0)
        self._last_serial[index] += 1
        return self._last_serial[index]

    def _runs_under(self, key: str) -> dict[str, list[RunFolder]]:
        self._new_runs.publish(key)
        return self._folders[key]

    def _store(self, write: Write, place: Position, in_place: bool = False) -> str:
        """Write the run's last folder again, or add one."""
        writer = self._stage(write, place, in_place)
        writer.staged.publish()
        self._publish(writer)
        return place.id

    def _stage(self, write: Write, place: Position, in_place: bool = False) -> FolderWriter:
        folders = self._runs_under(key_in(place.id)).get(place.id, [])
        number = (folders[-1].number if folders else 0) + (not in_place)
        final = RunFolder.named(self.path, place.id, number, write.run.start or 0)
        folder = folders[-1].path if in_place else empty_stage(self.path, place.id)
        growing = self._growing.at(folders[-1].journal, folder / partial_name("spare")) if place.kept else None
        writer = FolderWriter(folder, final, write, place, growing)
        writer.stage()
        return writer

    def _publish(self, writer: FolderWriter) -> None:
        writer.publish()
        last, runs = writer.final, self._folders[key_in(writer.final.id)]
        runs[last.id] = [*(each for each in runs.get(last.id, ()) if each.number < last.number), last]
