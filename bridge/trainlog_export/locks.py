"""Locks between processes. The system lets go of one when its process ends, so a kill blocks nobody."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)

_SILENT_SECONDS = 2


@contextmanager
def file_lock(path: Path, address: str) -> Iterator[None]:
    """`address` is the destination that it guards, for a message if the wait is long."""
    lock = FileLock(path, mode=0o666)
    try:
        held = lock.acquire(timeout=_SILENT_SECONDS)
    except Timeout:
        log.warning("waiting for another export into %s to finish", address)
        held = lock.acquire()
    with held:
        yield


@contextmanager
def user_lock(purpose: str, address: str) -> Iterator[None]:
    """Among the processes of this user on this machine. Its file is removed afterwards."""
    digest = hashlib.sha256(ascii((Path.home(), address)).encode()).hexdigest()[:16]
    path = Path(tempfile.gettempdir(), f"trainlog-{purpose}-{digest}.lock")
    with ExitStack() as held:
        try:
            held.enter_context(file_lock(path, address))
        except PermissionError:
            log.warning("%s is another user's; start no second export into %s until this one ends", path, address)
        else:
            held.callback(_remove, path)
        yield


def _remove(path: Path) -> None:
    """While it is held: `filelock` has whoever waits on a removed file begin again."""
    with suppress(OSError):
        path.unlink()
