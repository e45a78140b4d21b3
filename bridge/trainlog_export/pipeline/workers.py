"""Shares work with other processes or a cluster. A worker reads and writes by itself."""

import gc
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Protocol

from .. import registry
from ..errors import DestinationError, UsageError

# Workers take a third of a second to start, so they join only a job that has shown itself to be longer.
_TRIAL_SECONDS = 0.1
_WORTH_WORKERS_SECONDS = 0.5
_WORTH_WORKERS_BYTES = 30 * 2**20
_WORTH_WORKERS_PIECES = 250
_MOST_PROCESSES = 8
# Each call on a cluster lists the destination, so many small runs share one.
_MOST_CLUSTER_CALLS = 256
_MOST_PIECES_IN_CALL = 100
_MOST_BYTES_IN_CALL = 32 * 2**20
# Threads hand the shares out. At Python's usual interval, a busy caller keeps them waiting for up to a second.
_SWITCH_SECONDS = 0.0001


class Piece(Protocol):
    @property
    def size(self) -> int: ...
    @property
    def is_scratch(self) -> bool: ...


@dataclass(frozen=True)
class Job[P: Piece, R]:
    """One thing to do with each of many pieces of work."""

    here: Callable[[Iterable[P]], Iterator[R]]
    """Does pieces in the calling process, and reports its own progress."""
    there: Callable[[list[P]], list[R]]
    """Does the same in a worker, to which it is pickled."""
    lost: Callable[[list[P], Exception], Iterable[R]]
    """What stands for the outcome of pieces whose worker failed."""
    prepare: Callable[[P], P] = lambda piece: piece
    """Is called on each piece just before its turn."""
    pack: Callable[[P], P] = lambda piece: piece
    """Is then called on each that goes to a worker."""

    def submit(self, executor: Executor, share: list[P]) -> Future[list[R]]:
        return executor.submit(self.there, [self.pack(self.prepare(piece)) for piece in share])


class Workers:
    def __init__(self, executor: Executor | None, jobs: int | None, progress: Callable[[float], object]) -> None:
        self._executor, self._jobs, self.progress = executor, jobs, progress
        self.is_cluster = executor is not None
        self._pool: Any = None
        self._size = 0

    def do[P: Piece, R](self, job: Job[P, R], pieces: Sequence[P], suited: int | None = None) -> Iterator[R]:
        """`suited` is the number of processes that suits the job, should the user not have chosen one."""
        if self._executor:
            return self._on_executor(job, pieces, self._executor)
        return self._here(job, pieces, self._jobs or suited or min(os.process_cpu_count() or 1, _MOST_PROCESSES))

    def meanwhile(self, call: Callable[[], object]) -> None:
        """Lets the processes that are there already get ready for the next job. Nothing depends on the outcome."""
        with suppress(RuntimeError):
            for _ in range(self._size if self._pool else 0):
                self._pool.submit(call)

    def _on_executor[P: Piece, R](self, job: Job[P, R], pieces: Sequence[P], executor: Executor) -> Iterator[R]:
        yield from job.here(job.prepare(piece) for piece in pieces if piece.is_scratch)
        away = [piece for piece in pieces if not piece.is_scratch]
        step = max(-(-len(away) // _MOST_CLUSTER_CALLS), 1)
        shares = (away[first : first + step] for first in range(0, len(away), step))
        calls = {job.submit(executor, share): share for share in shares}
        try:
            for future in as_completed(calls):
                yield from self._outcomes(job, future, calls.pop(future))
        finally:
            for future in calls:
                future.cancel()

    def _here[P: Piece, R](self, job: Job[P, R], pieces: Sequence[P], processes: int) -> Iterator[R]:
        """Work through the pieces, joined by other processes once that pays."""
        queue, usual_interval = deque(pieces), sys.getswitchinterval()
        helpers: _Helpers[P, R] | None = None

        def own_pieces() -> Iterator[P]:
            nonlocal helpers
            began, done, left = 0.0, 0, sum(piece.size for piece in queue)
            while (piece := _next(queue)) is not None:
                left -= piece.size
                elapsed = time.monotonic() - began if done else 0
                is_slow = elapsed > _TRIAL_SECONDS and elapsed / done * left > _WORTH_WORKERS_SECONDS
                is_large = left > _WORTH_WORKERS_BYTES or len(queue) > _WORTH_WORKERS_PIECES
                if not helpers and queue and processes > 1 and (is_slow or is_large or self._pool):
                    sys.setswitchinterval(_SWITCH_SECONDS)
                    helpers = _Helpers(self._started(processes - 1), job, queue, processes - 1)
                yield job.prepare(piece)
                # The first piece also pays for imports and for opening the destination, so the clock starts after it.
                began, done = (began, done + piece.size) if began else (time.monotonic(), 0)

        try:
            for outcome in job.here(own_pieces()):
                yield outcome
                for future, share in helpers.ended(wait=False) if helpers else ():
                    yield from self._outcomes(job, future, share)
            for future, share in helpers.ended(wait=True) if helpers else ():
                yield from self._outcomes(job, future, share)
            yield from job.here(map(job.prepare, list(queue)))
        finally:
            queue.clear()
            if helpers and usual_interval > 2 * _SWITCH_SECONDS:  # else another call has set it, and will reset it
                sys.setswitchinterval(usual_interval)

    def _outcomes[P: Piece, R](self, job: Job[P, R], future: Future[list[R]], share: list[P]) -> Iterable[R]:
        self.progress(sum(piece.size for piece in share))
        try:
            return future.result()
        except Exception as error:
            return job.lost(share, error)

    def _started(self, size: int) -> Executor:
        if not self._pool:
            # Unlike the standard library's, loky's workers do not run the user's script again.
            from loky import ProcessPoolExecutor

            self._pool = ProcessPoolExecutor(size, initializer=_start_worker, initargs=(os.getpid(),))
            self._size = size
        pool: Executor = self._pool
        return pool

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
            self._pool = None


def _next[P: Piece](queue: deque[P]) -> P | None:
    """Workers empty the queue from another thread, so asking first whether it is empty would not do."""
    try:
        return queue.popleft()
    except IndexError:
        return None


class _Helpers[P: Piece, R]:
    """Processes that take pieces from the far end of the queue that the caller is working through.

    Each gets its first share only once it has started up, so a job that ends sooner has not waited for it.
    """

    def __init__(self, pool: Executor, job: Job[P, R], queue: deque[P], count: int) -> None:
        self._pool, self._job, self._queue, self._count = pool, job, queue, count
        self._lock, self._running = threading.RLock(), 0
        self._ended: SimpleQueue[tuple[Future[list[R]], list[P]]] = SimpleQueue()
        with suppress(RuntimeError):  # a pool that has lost a process takes no more, and the caller does the rest
            for _ in range(count):
                pool.submit(os.getpid).add_done_callback(self._give_share)

    def _give_share(self, previous: Future[Any]) -> None:
        share: list[P] = []
        if previous.cancelled() or previous.exception():
            return
        with self._lock:
            # Shares shrink as the queue does, so that all end at about the same time.
            most = min(len(self._queue) // (3 * (self._count + 1)) + 1, _MOST_PIECES_IN_CALL)
            with suppress(IndexError):
                while len(share) < most and sum(piece.size for piece in share) < _MOST_BYTES_IN_CALL:
                    share.insert(0, self._queue.pop())
            try:
                future = self._job.submit(self._pool, share) if share else None
            except RuntimeError:
                self._queue.extend(share)
                return
            self._running += bool(future)
        if future:
            future.add_done_callback(lambda future: self._end_share(future, share))

    def _end_share(self, future: Future[list[R]], share: list[P]) -> None:
        self._give_share(future)
        self._ended.put((future, share))

    def ended(self, wait: bool) -> Iterator[tuple[Future[list[R]], list[P]]]:
        """The shares that have ended, or with `wait` all of them."""
        while True:
            with self._lock:
                if not self._running or (not wait and self._ended.empty()):
                    return
                self._running -= 1
            yield self._ended.get()


def _start_worker(caller: int) -> None:
    def end_with_caller() -> None:
        """A worker that outlived a killed export would go on writing without its lock."""
        while os.getppid() == caller:
            time.sleep(0.02)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_caller, daemon=True).start()
    registry.sources()
    gc.freeze()
    gc.set_threshold(100_000)  # as in the command: readers make many short-lived objects and few cycles


def is_on_this_machine(executor: Executor) -> bool:
    return isinstance(executor, ThreadPoolExecutor) or type(executor).__name__.endswith("ProcessPoolExecutor")


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError("--cluster needs Dask: pip install distributed") from error
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise DestinationError(f"no Dask scheduler answers at {address}; check the address") from error
    with client:
        yield client.get_executor(pure=False)
