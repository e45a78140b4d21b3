"""Waits and retries, against a server on loopback that answers from a script."""

import pickle
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from trainlog_adapters import http
from trainlog_export.errors import TransientError


@contextmanager
def answering(*script):
    """Gives a function that sends one request; the last reply of the script is repeated."""
    replies = list(script)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers = replies.pop(0) if replies[1:] else replies[0]
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        server = http.Server("the server", "")
        yield lambda: server.send("GET", f"http://127.0.0.1:{listener.server_port}")
        listener.shutdown()


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    return slept


@pytest.mark.parametrize(
    ("headers", "wait"),
    [({"Retry-After": "2.5"}, 2.5), ({"RateLimit-Reset": "19.5"}, 19.5), ({"Retry-After": "9999"}, 60)]
    + [({"Retry-After": text}, 0.25) for text in ("soon", "nan", "-1")],
)
def test_a_rate_limit_is_waited_out(waits, headers, wait):
    with answering((429, headers), (200, {})) as send:
        assert http.retried(send, repeatable=False).ok
    assert waits == [wait]


def test_a_used_up_allowance_delays_the_next_request(waits):
    with answering((200, {"RateLimit-Remaining": "0", "RateLimit-Reset": "7"})) as send:
        send(), send()
    assert waits == [pytest.approx(7, abs=2)]


def test_what_was_retried_here_is_not_retried_by_the_bridge(waits):
    with answering((503, {})) as send, pytest.raises(http.Unavailable) as raised:
        http.retried(send)
    assert sum(waits) > 30
    assert not isinstance(raised.value, TransientError)


def test_what_may_have_arrived_is_left_to_the_bridge(waits):
    with answering((503, {})) as send, pytest.raises(TransientError) as raised:
        http.retried(send, repeatable=False)
    assert waits == []
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
