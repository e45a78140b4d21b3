"""Safe ways for a sink to put files on a disk."""

import hashlib
import os
import re
import shutil
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self

_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]|^[. ]|[. ]\Z')
_NAME_BYTES = 150
_SYNCING_THREADS = 8
_STAGED_FILES, _STAGED_BYTES = 256, 64 * 2**20
_REPORT = re.compile(r'\s*(?:\{\s*|<!doctype html>\s*<html [^>]*)"trainlog_export_report"')


def is_report(head: str) -> bool:
    """Whether a file that begins like this was written by `--report`, and so is no log and may be written again."""
    return bool(_REPORT.match(head))


def safe_file_name(name: str) -> str:
    """One path component that any common file system takes, and that is neither hidden nor `..`."""
    safe = (_UNSAFE.sub("_", name) or "_").encode()
    if len(safe) <= _NAME_BYTES:
        return safe.decode()
    return f"{safe[: _NAME_BYTES - 9].decode(errors='ignore')}-{zlib.crc32(safe):08x}"


def partial_name(name: str) -> str:
    """What a file is called until it is whole. No tracker loads it, and a second try leaves no second file behind."""
    return f".trainlog-{hashlib.sha256(os.fsencode(name)).hexdigest()[:24]}.part"


def _partial_path(path: str | Path) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, partial_name(name))


def _sync(paths: Sequence[str]) -> None:
    """Wait until these files are on the disk. Asked for at once, they share the disk's waits."""

    def sync(share: Sequence[str]) -> None:
        for path in share:
            descriptor = os.open(path, os.O_WRONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    if len(paths) < _SYNCING_THREADS:
        sync(paths)
    else:
        with ThreadPoolExecutor(_SYNCING_THREADS) as threads:
            list(threads.map(sync, (paths[first::_SYNCING_THREADS] for first in range(_SYNCING_THREADS))))


class StagedFiles:
    """Local files that appear under their names only once they are whole and on the disk, for which they wait together.

    They appear in the order in which they were added, at the latest when the `with` block ends.
    """

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        """The final path of each partial file."""
        self._folders: set[str] = set()
        self._bytes = 0

    def expect(self, path: str | Path, written_as: str | None = None) -> str:
        """Add a file that the caller writes. Returns where."""
        partial = written_as or _partial_path(path)
        self._names[partial] = os.fspath(path)
        return partial

    def add(self, path: str | Path, content: IO[bytes]) -> int:
        """Makes the file's folder if need be, and returns its size."""
        if len(self._names) >= _STAGED_FILES or self._bytes >= _STAGED_BYTES:
            self.publish()
        if (folder := os.path.dirname(path)) not in self._folders:
            os.makedirs(folder, exist_ok=True)
            self._folders.add(folder)
        with open(self.expect(path), "wb", buffering=2**13) as copy:
            shutil.copyfileobj(content, copy)
            size = copy.tell()
        self._bytes += size
        return size

    def open(self, path: str | Path) -> IO[bytes]:
        """Read a file, whether or not it has appeared yet."""
        partial = _partial_path(path)
        return open(partial if partial in self._names else path, "rb")

    def publish(self) -> None:
        _sync(list(self._names))
        self._rename()

    def _rename(self) -> None:
        for partial, path in self._names.items():
            os.replace(partial, path)
        self._names, self._bytes = {}, 0

    def discard(self) -> None:
        for partial, path in self._names.items():
            if partial != path:
                with suppress(OSError):
                    os.unlink(partial)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if not error_type:
                self.publish()
        finally:
            self.discard()


@contextmanager
def written_atomically(path: Path) -> Iterator[IO[bytes]]:
    """One staged file."""
    with StagedFiles() as staged, open(staged.expect(path), "wb", buffering=2**18) as stream:
        yield stream


class StagedRuns:
    """For a sink that `batches`: new runs whose files wait for the disk together, until `flush` or `publish`."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[str, StagedFiles, Callable[[], object]]] = {}
        self._refusals: dict[str, str] = {}

    def add(self, key: str, run_id: str, files: StagedFiles, then: Callable[[], object] = lambda: None) -> None:
        """`then` is called once the run's files have appeared."""
        self.publish(key)
        self._waiting[key] = run_id, files, then

    def publish(self, key: str | None = None) -> None:
        """Let all appear; with a key, only if its run is among them. A failure is kept for `flush` to report."""
        if key is not None and key not in self._waiting:
            return
        runs, self._waiting = deque(self._waiting.values()), {}
        try:
            _sync([partial for _, files, _ in runs for partial in files._names])
            while runs:
                _, files, then = runs[0]
                files._rename()
                then()
                runs.popleft()
        except OSError as error:
            reason = f"cannot write to the destination ({error}); check the disk, and run the command again"
            self._refusals |= {run_id: reason for run_id, _, _ in runs}

    def flush(self) -> dict[str, str]:
        """As `Sink.flush`."""
        self.publish()
        refusals, self._refusals = self._refusals, {}
        return refusals
