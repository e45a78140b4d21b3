"""Lets one export at a time write to a destination."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from ..errors import DestinationError
from ..files import is_local
from ..locks import file_lock, user_lock
from ..sink import Sink

_LOCK_NAME = ".trainlog-export.lock"


@contextmanager
def prepared_and_locked(sink: Sink, prepare: bool = True, meanwhile: Iterable[object] = ()) -> Iterator[None]:
    """`meanwhile` is worked through for as long as a new store is being made, which takes MLflow seconds."""
    with ExitStack() as held:
        # This one covers servers, and the moment when a store is not there yet.
        held.enter_context(user_lock("export", sink.address))
        if prepare and meanwhile and sink.path and is_local(sink.path) and not sink.path.exists():
            with ThreadPoolExecutor(1) as thread:
                prepared = thread.submit(sink.prepare)
                for _ in meanwhile:
                    if prepared.done():
                        break
                prepared.result()
        elif prepare:
            sink.prepare()
        # This one is seen by other users, and by other machines that share the disk.
        if sink.path and is_local(sink.path) and sink.path.exists():
            path = (
                sink.path / _LOCK_NAME if sink.path.is_dir() else sink.path.with_name(f".{sink.path.name}{_LOCK_NAME}")
            )
            try:
                held.enter_context(file_lock(path, sink.address))
            except OSError as error:
                raise DestinationError(
                    f"cannot lock {path} ({error.strerror}). Check its owner and permissions, or choose another --dest."
                ) from error
        yield
