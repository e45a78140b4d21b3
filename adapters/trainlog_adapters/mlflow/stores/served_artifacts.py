"""The files of a run on a tracking server."""

from __future__ import annotations

import mimetypes
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import IO
from urllib.parse import quote, urlsplit

from trainlog_export.errors import DestinationError
from trainlog_export.model import Artifact

from ...http import retried
from .artifacts import Artifacts, artifacts_at, is_served
from .connection import Connection
from .entities import RunInfo

_PROXY = "/api/2.0/mlflow-artifacts/artifacts"


class ServedArtifacts(Artifacts):
    in_flight = 4

    def __init__(self, connection: Connection, run: RunInfo) -> None:
        self._connection, self._run = connection, run
        self._shares_disk = False

    def entries(self, folder: str) -> Iterator[tuple[str, int | None]]:
        token = None
        while token != "":
            page = self._connection.call(
                "GET", "artifacts/list", run_id=self._run.id, path=folder or None, page_token=token
            )
            for file in page.get("files", ()):
                yield file["path"], None if file.get("is_dir") else int(file.get("file_size", 0))
            token = page.get("next_page_token", "")

    def open(self, path: str) -> AbstractContextManager[IO[bytes]]:
        return self._connection.download("/get-artifact", path, params={"run_uuid": self._run.id, "path": path})

    def put(self, file: Artifact) -> None:
        if is_served(self._run.artifact_uri):
            retried(partial(self._upload, file))
            return
        # The server expects its clients to write to its own disk.
        artifacts_at(self._run.artifact_uri).put(file)
        self._shares_disk = self._shares_disk or file.path in dict(self.entries(file.path.rpartition("/")[0]))
        if not self._shares_disk:
            raise DestinationError(
                f"{self._connection.url} keeps this experiment's files in {self._run.artifact_uri} on its own disk, "
                "and takes no uploads for it. Run the export on that machine, or choose another --project."
            )

    def _upload(self, file: Artifact) -> None:
        root = urlsplit(self._run.artifact_uri).path.rpartition(_PROXY)[2].strip("/")
        kind = mimetypes.guess_type(file.path)[0] or "application/octet-stream"
        with file.open() as content:
            self._connection.send(
                "PUT",
                f"{_PROXY}/{root}/{quote(file.path)}",
                data=_Sized(content, file) if file.size else b"",
                headers={"Content-Type": kind},
            )


class _Sized:
    """A stream of a known length, as a request's body; a file that has grown since it was listed is cut to it."""

    def __init__(self, content: IO[bytes], file: Artifact) -> None:
        self._content, self._file = content, file

    def __len__(self) -> int:
        return self._file.size

    def __iter__(self) -> Iterator[bytes]:
        left = self._file.size
        while left:
            if not (block := self._content.read(min(left, 1 << 20))):
                raise DestinationError(f"{self._file.path} shrank while it was copied. Run the export again.")
            left -= len(block)
            yield block
