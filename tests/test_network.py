import socket

import pytest

from inkproof.network import is_loopback_url


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST.", "127.0.0.1", "127.8.0.1", "0.0.0.0", "[::1]", "[::]", "[::ffff:127.0.0.1]"]
)
def test_is_loopback_url_accepts_loopback_host(host):
    assert is_loopback_url(f"http://{host}:8000/path")


@pytest.mark.parametrize("host", ["example.com", "localhost.example.com", "127.0.0.1@example.com", "192.0.2.1", ""])
def test_is_loopback_url_rejects_remote_host(host):
    assert not is_loopback_url(f"http://{host}:8000", trust_dns=True)


@pytest.mark.parametrize("host", ["api.localhost", "branch-server"])
def test_is_loopback_url_accepts_alias_only_with_trust_dns(host, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Branch-Server")
    assert is_loopback_url(f"http://{host}", trust_dns=True)
    assert not is_loopback_url(f"http://{host}")
