"""`stator health`. test_security.py tries it with TLS and tokens."""

import socket

import pytest

from tests.e2e.binary import stator
from tests.e2e.checks import assert_mentions
from tests.e2e.paths import DIGITS_MODEL
from tests.e2e.server import serve


def test_a_draining_server_is_live_and_not_ready(monkeypatch):
    with serve(DIGITS_MODEL, "--drain-delay-secs", 600) as server:
        url = f"http://{server.http_address}"
        assert stator("health", "--url", f"{url}/").stdout == "ready\n"
        server.process.terminate()
        server.wait_for_log("not ready")
        assert_mentions(stator("health", "--url", url, status=1).stderr, url, "not ready", "400")
        monkeypatch.setenv("STATOR_HEALTH_URL", url)
        assert stator("health", "--live").stdout == "live\n"


def test_a_closed_port_and_a_silent_one():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        health = ("health", "--url", f"http://127.0.0.1:{listener.getsockname()[1]}")
        assert_mentions(stator(*health, status=1).stderr, "Connection refused")
        listener.listen()
        errors = stator(*health, "--timeout-secs", 0.2, status=1).stderr
        assert_mentions(errors, "no answer within 200 ms")


@pytest.mark.parametrize("url", ["nonsense", "http://", "http://127.0.0.1:65536", "http://a b"])
def test_a_malformed_url(url):
    assert_mentions(stator("health", "--url", url, status=1).stderr, "expected http://HOST:PORT")
