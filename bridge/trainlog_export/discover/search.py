"""Walks what the user named, and offers each folder to each source."""

import os
import re
import shutil
import stat
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from .. import registry
from ..copying import replace
from ..errors import NoMetricsError, SourceError, UsageError
from ..files import File, Folder, is_local, to_path
from ..listing import ARCHIVE, list_folder
from ..options import Options, flag
from ..results import PassedOver, Result, failure
from ..secrets import text_without_secrets
from ..source import Item
from .entry import Entry, is_content_addressed
from .memory import InMemory, entries_of

if TYPE_CHECKING:
    from ..assets import AssetSource

_TRACKER_PAGE = re.compile(r"https?://(?:[^/]+/?|[^#]+#/experiments.*|wandb\.ai/.*)")


_REASONS_SHOWN = 3

Found = Entry | Result | PassedOver


@dataclass
class Findings:
    entries: list[Entry] = field(default_factory=list)
    problems: list[Result | PassedOver] = field(default_factory=list)
    addresses: dict[str, dict[str, None]] = field(default_factory=dict)
    """For each argument, the addresses of the entries and problems that it led to."""
    skipped: Counter[str] = field(default_factory=Counter)
    left_behind: dict[str, list[str]] = field(default_factory=dict)
    assets: dict[str, list[AssetSource]] = field(default_factory=dict)
    """These two are by argument."""


class Finder:
    """Searches the arguments, as often as `--follow` needs; archives and standard input are copied only once."""

    def __init__(self, arguments: Iterable[str], options: Options) -> None:
        self._arguments = list(dict.fromkeys(arguments))
        if "" in self._arguments:
            raise UsageError("a source is empty; write . for the current folder")
        self._options = options
        self._sources = registry.sources_for(options.format)
        self._scratch: Path | None = None
        self._unpacked: dict[File, tuple[Path, Path, int]] = {}
        self._stdin: Path | None = None

    def find(self) -> Findings:
        findings, seen = Findings(), set()
        self._reading = self._options.reading()
        for argument in self._arguments:
            addresses = findings.addresses[argument] = {}
            for found in self._at_or_failure(argument):
                addresses[found.item.address if isinstance(found, Entry) else found.source] = None
                if not isinstance(found, Entry):
                    findings.problems.append(found)
                elif found.key not in seen:
                    seen.add(found.key)
                    findings.entries.append(replace(found, argument=argument))
            findings.left_behind[argument], self._reading.left_behind = self._reading.left_behind, []
            findings.assets[argument], self._reading.assets = self._reading.assets, []
        findings.entries = _each_file_once(findings.entries)
        findings.skipped = +self._reading.skipped
        return findings

    def close(self) -> None:
        for source in self._sources.values():
            source.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _at_or_failure(self, argument: str) -> Iterator[Found]:
        try:
            yield from self._at(argument)
        except UsageError:
            raise
        except Exception as error:
            yield failure("", argument, error)

    def _at(self, argument: str) -> Iterator[Found]:
        if isinstance(argument, InMemory):
            yield from entries_of(argument, self._options.name, self._scratch_folder(), self._file)
            return
        if argument == "-":
            copy = self._standard_input()
            yield from _shown_as(self._file(File.at(copy)), copy, "-", copy.parent)
            return
        scheme = re.split(r"[+:]", argument)[0] if "://" in argument else None
        for name, source in self._sources.items():
            if scheme in source.schemes:
                yield from (Entry(item, name, argument) for item in source.list(argument, self._reading))
                return
        if _TRACKER_PAGE.fullmatch(argument):
            raise UsageError(
                "a tracker's web address is no source; write mlflow+https://HOST or wandb://ENTITY/PROJECT"
            )
        path = to_path(argument)
        if path.is_file():
            yield from self._file(File.at(path))
        elif path.is_dir():
            yield from self._tree(path)
        elif path.exists():
            raise SourceError("is neither a file nor a folder; to read a pipe, give - and send it to standard input")
        elif not self._options.follow:
            raise SourceError("no such file or folder")

    def _file(self, file: File) -> Iterator[Found]:
        folder = Folder(file.path.parent, {file.path.name: file}, set(), named=True)
        yield from self._offer(folder)
        if folder.files:
            raise SourceError(folder.reasons.get(file.path.name, "is not in a format that can be read"))

    def _tree(self, root: Path, archives: bool = True, below: tuple[str, ...] = ()) -> Iterator[Found]:
        pending, entered = [(root, below)], set()
        while pending:
            path, below = pending.pop()
            try:
                # A folder goes by its real path, however it was reached: links may lead to it twice, or in a circle.
                path = path.resolve() if is_local(path) and path.is_symlink() else path
                if path in entered:
                    continue
                entered.add(path)
                folder = list_folder(path)
            except OSError as error:
                yield failure("", str(path), error)
                continue
            yield from self._offer(folder, archives, below)
            yield from (PassedOver(str(path / name), why) for name, why in folder.reasons.items())
            pending += [(path / name, (*below, name)) for name in sorted(folder.folders, reverse=True)]

    def _offer(self, folder: Folder, archives: bool = True, below: tuple[str, ...] = ()) -> Iterator[Found]:
        for name, source in self._sources.items():
            try:
                items = list(source.find(folder, self._reading))
            except Exception as error:
                yield failure("", str(folder.path), error)
            else:
                yield from (
                    Entry(item, name, "", folder.named, None, (*below, *_inside(item, folder))) for item in items
                )
        for name, file in list(folder.files.items()):
            if ARCHIVE.search(file.name):
                del folder.files[name]
                if ARCHIVE.sub("", file.name) in folder.folders:
                    folder.reasons[name] = "an archive that lies unpacked beside it"
                elif archives:
                    yield from self._archive(file, below if folder.named else (*below, ARCHIVE.sub("", file.name)))
                else:
                    folder.reasons[name] = "an archive inside an archive"

    def _archive(self, archive: File, below: tuple[str, ...]) -> Iterator[Found]:
        from .archives import why_no_archive

        if reason := why_no_archive(archive):
            yield PassedOver(str(archive.path), reason)
            return
        if archive not in self._unpacked:
            # The archive's own folders are repeated, so that runs get the names they would have if it were unpacked.
            parents = [part.strip("/") for part in archive.path.parts[1:-1] if part != ".."]
            root = self._scratch_folder()
            target = root.joinpath(*parents, ARCHIVE.sub("", archive.name))
            target.mkdir(parents=True)
            self._unpacked[archive] = root, target, 0
            try:
                self._unpacked[archive] = root, target, self._unpack(archive, target)
            except (SourceError, OSError) as error:
                shutil.rmtree(target)
                target.mkdir()
                yield failure("", str(archive.path), error)
        root, target, left_out = self._unpacked[archive]
        self._reading.skipped["weights and media in archives"] += left_out
        yield from _shown_as(self._tree(target, False, below), target, str(archive.path), root)
        for store in self._reading.assets:
            store.address = store.address.replace(str(target), text_without_secrets(str(archive.path)))

    def _unpack(self, archive: File, target: Path) -> int:
        """Returns how many files stay packed. Media do, unless there is a tracker's run that may have logged them."""
        from .archives import unpack

        left_out, media = unpack(archive, target)
        reading, self._reading = self._reading, self._options.reading()  # a trial search must count nothing
        try:
            items = [
                each.item for each in (self._tree(target, archives=False) if media else ()) if isinstance(each, Entry)
            ]
        finally:
            self._reading = reading
        if all(not (item.id or item.mark) and [item.path] == [file.path for file in item.files] for item in items):
            return left_out + media
        return unpack(archive, target, media=True)[0]

    def _standard_input(self) -> Path:
        if self._stdin is None:
            self._stdin = self._scratch_folder() / "stdin"
            self._stdin.touch()
            copying = threading.Thread(target=_copy_standard_input, args=(self._stdin,), daemon=True)
            copying.start()
            if not self._options.follow:
                copying.join()
        return self._stdin

    def _scratch_folder(self) -> Path:
        self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="trainlog-export-")).resolve()
        return Path(tempfile.mkdtemp(dir=self._scratch))


def _inside(item: Item, folder: Folder) -> tuple[str, ...]:
    return item.path.parts[len(folder.path.parts) :] if item.path else (os.path.basename(item.address),)


def _each_file_once(entries: list[Entry]) -> list[Entry]:
    """Of a file and the links to it, the one that names the run: the file, unless its name is a checksum."""
    paths = [file.path for entry in entries for file in entry.item.files if is_local(file.path)]
    found = set(map(str, paths))
    stored = (
        {str(path.resolve()) for path in paths if path.is_symlink()} if any(map(is_content_addressed, found)) else ()
    )

    def is_spare(entry: Entry) -> bool:
        if entry.link_target:
            return str(entry.link_target) in found and not is_content_addressed(str(entry.link_target))
        own = [str(file.path) for file in entry.item.files] if stored else []
        return bool(own) and all(path in stored and is_content_addressed(path) for path in own)

    return [entry for entry in entries if not is_spare(entry)]


def _copy_standard_input(copy: Path) -> None:
    descriptor = sys.stdin.fileno()
    with copy.open("wb", buffering=0) as target:
        while piece := os.read(descriptor, 2**20):
            target.write(piece)
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode):
        os.utime(copy, (status.st_mtime, status.st_mtime))


def _shown_as(found: Iterable[Found], copy: Path, original: str, root: Path) -> Iterator[Found]:
    """Give what was found in a scratch copy the address that the user knows."""
    original = text_without_secrets(original)
    for each in found:
        if isinstance(each, Entry):
            address = each.item.address.replace(str(copy), original)
            yield replace(each, item=replace(each.item, address=address), scratch=root)
        else:
            yield replace(each, source=each.source.replace(str(copy), original))


def nothing_found(
    findings: Findings, passed_over: Iterable[PassedOver], any_run: bool, options: Options
) -> Iterator[Result]:
    """A failure with the cause for each argument that led to no run and to no failure of its own."""
    reasons = {each.source: each for each in passed_over}
    barren = {argument: found for argument, found in findings.addresses.items() if found.keys() <= reasons.keys()}
    for argument, found in barren.items():
        examples: dict[str, str] = {}
        for address in found:
            examples.setdefault(reasons[address].reason, os.path.basename(address))
        causes = [f"{name}: {reason.rstrip('.')}" for reason, name in islice(examples.items(), _REASONS_SHOWN)]
        causes += [f"{len(found) - len(causes):,} more, which --dry-run lists"] * (len(found) > len(causes))
        causes += [f"left out: {kind} ({count:,})" for kind, count in findings.skipped.items()]
        cause = "; ".join(causes) or "there is no log or tracker run in it"
        yield failure("", argument, NoMetricsError(f"no runs found ({cause})"))
    if not barren and not any_run:
        given = " and ".join(flag(name) for name in ("runs", "since") if getattr(options, name))
        message = f"no run matches {given}; --dry-run without it lists the runs" if given else "no run is left"
        near = (each.name for each in findings.entries for glob in options.runs if fnmatchcase(each.name, f"*{glob}*"))
        if name := next(near, None):
            message = f"no run matches {given}; a glob must fit the whole of a name, such as {name!r}"
        yield failure("", ", ".join(findings.addresses), NoMetricsError(message))
