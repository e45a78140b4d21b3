"""Requests to a tracking server, with MLflow's own variables for credentials."""

import configparser
import os
import posixpath
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import requests
from urllib3.exceptions import InsecureRequestWarning

from trainlog_export.errors import DestinationError

from ...http import REPLY_SECONDS, Busy, Refusal, Server, excerpt, retried
from .addresses import without_secrets

_ADVICE = "Check the address, that the server runs, and the MLFLOW_TRACKING_* variables."


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("true", "1")


class Connection:
    def __init__(self, url: str) -> None:
        self._given, self.url = url, without_secrets(url).partition("#")[0].rstrip("/")
        self.has_lasting_etags: bool | None = None
        """Whether the server gives an unchanged file the same ETag twice; None until that has been tried."""

    @cached_property
    def _server(self) -> Server:
        server = Server(self.url, _ADVICE, int(os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT") or REPLY_SECONDS))
        session = server.session
        try:
            session.auth = self._auth()
        except (ImportError, configparser.Error) as error:
            raise DestinationError(f"cannot sign in to {self.url} ({type(error).__name__}). {_ADVICE}") from error
        session.cert = os.environ.get("MLFLOW_TRACKING_CLIENT_CERT_PATH") or None
        if _is_set("MLFLOW_TRACKING_INSECURE_TLS"):
            warnings.simplefilter("once", InsecureRequestWarning)
        if workspace := os.environ.get("MLFLOW_WORKSPACE"):
            session.headers["X-MLFLOW-WORKSPACE"] = workspace
        return server

    @cached_property
    def _plugin_headers(self) -> Callable[[], dict[str, str]]:
        """Asked for each request, as MLflow does: a token in them may expire."""
        if not entry_points(group="mlflow.request_header_provider"):
            return dict
        from mlflow.tracking.request_header.registry import resolve_request_headers

        return lambda: dict(resolve_request_headers())

    def _auth(self) -> Any:
        if _is_set("MLFLOW_TRACKING_AWS_SIGV4"):
            from requests_auth_aws_sigv4 import AWSSigV4  # type: ignore[import-not-found]

            return AWSSigV4("execute-api")
        if plugin := os.environ.get("MLFLOW_TRACKING_AUTH"):
            from mlflow.tracking.request_auth.registry import fetch_auth

            return fetch_auth(plugin)
        saved, given = configparser.ConfigParser(interpolation=None), urlsplit(self._given)
        saved.read(Path.home() / ".mlflow" / "credentials")
        login = tuple(
            (unquote(in_url or "") or os.environ.get(name) or saved.get("mlflow", name, fallback="")).encode()
            for in_url, name in (
                (given.username, "MLFLOW_TRACKING_USERNAME"),
                (given.password, "MLFLOW_TRACKING_PASSWORD"),
            )
        )
        if all(login):
            return login
        if not (token := os.environ.get("MLFLOW_TRACKING_TOKEN", "").strip()):
            return None

        def with_token(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Bearer {token}"
            return request

        return with_token

    @cached_property
    def page_prefix(self) -> str:
        """MLflow 2's `--static-prefix`, if the address ends in one: the pages lie below it, and the API does not."""
        prefix = urlsplit(self.url).path
        search = "/2.0/mlflow/experiments/search?max_results=1"
        if not prefix or self._request("GET", f"{self.url}/api{search}").status_code != 404:
            return ""
        pages = self._request("GET", f"{self.url}/ajax-api{search}")
        is_same = pages.ok and pages.text == self._request("GET", f"{self.url.removesuffix(prefix)}/api{search}").text
        return prefix if is_same else ""

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        trusted = os.environ.get("MLFLOW_TRACKING_SERVER_CERT_PATH") or True
        verify = not _is_set("MLFLOW_TRACKING_INSECURE_TLS") and trusted
        headers = self._plugin_headers() | options.pop("headers", {})
        return self._server.send(method, url, verify=verify, headers=headers, **options)

    def send(self, method: str, path: str, **options: Any) -> requests.Response:
        """One try."""
        root = self.url.removesuffix(self.page_prefix) if path.startswith(("/api/", "/version")) else self.url
        reply = self._request(method, root + path, **options)
        if not reply.ok:
            raise self._refusal(reply)
        if method != "GET" and reply.request.method == "GET":
            raise DestinationError(
                f"{self.url} redirects to {without_secrets(reply.url)}. Use the server's own address."
            )
        return reply

    @contextmanager
    def download(self, path: str, what: str, **options: Any) -> Iterator[IO[bytes]]:
        with self._server.body(retried(partial(self.send, "GET", path, stream=True, **options)), what) as content:
            yield content

    def _refusal(self, reply: requests.Response) -> DestinationError:
        try:
            code, detail = reply.json()["error_code"], reply.json()["message"]
        except ValueError, KeyError, TypeError:
            code, detail = "", reply.reason
        message = f"{self.url} answered {reply.status_code}: {excerpt(detail)}."
        # MLflow reports a locked SQLite file as a bad request.
        if re.search("database is locked|deadlock", str(detail), re.IGNORECASE):
            return Busy(message)
        if reply.status_code in (401, 403):
            message += " Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
        elif not code:
            message += " Check that this is the address of an MLflow server, with any --static-prefix."
        return Refusal(message, reply.status_code, code)

    def ask(self, method: str, endpoint: str, **fields: Any) -> dict[str, Any]:
        """One try of an endpoint: a whole path, or one below that of the tracking API."""
        fields = {name: value for name, value in fields.items() if value is not None}
        reply = self.send(
            method, posixpath.join("/api/2.0/mlflow", endpoint), **{"params" if method == "GET" else "json": fields}
        )
        try:
            return dict(reply.json())
        except (ValueError, TypeError) as error:
            raise DestinationError(
                f"{self.url} does not answer as an MLflow server does. Check the address; if it leads to a sign-in "
                "page, set MLFLOW_TRACKING_TOKEN."
            ) from error

    def call(self, method: str, endpoint: str, repeatable: bool = True, **fields: Any) -> dict[str, Any]:
        return retried(lambda: self.ask(method, endpoint, **fields), repeatable)

    def pages(self, method: str, endpoint: str, field: str, **fields: Any) -> Iterator[dict[str, Any]]:
        while True:
            page = self.call(method, endpoint, **fields)
            yield from page.get(field, ())
            if not page.get("next_page_token"):
                return
            fields["page_token"] = page["next_page_token"]

    def close(self) -> None:
        if "_server" in vars(self):
            self._server.close()
