"""The supervisor, with workers that fail in known ways. Spawned processes import the targets from `tests.support`."""

import socket
from functools import partial

import pytest
from uvicorn.config import STARTUP_FAILURE

from inkproof.api import supervisor
from inkproof.api.supervisor import Supervisor, WorkerError
from tests.support.workers import exit_with_code, hang_after_heartbeat


def run_until_error(target):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(WorkerError) as caught:
        Supervisor(target, worker_count=1, shutdown_timeout=1).run(listener)
    return str(caught.value)


def test_crashing_worker_is_restarted_up_to_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "MAX_RESTARTS", 2)
    assert "exited 3 times" in run_until_error(partial(exit_with_code, 9, tmp_path))
    assert len(list(tmp_path.iterdir())) == 3


def test_startup_failure_is_not_retried(tmp_path):
    assert "could not start" in run_until_error(partial(exit_with_code, STARTUP_FAILURE, tmp_path))
    assert len(list(tmp_path.iterdir())) == 1


def test_hung_worker_is_killed(monkeypatch):
    monkeypatch.setattr(supervisor, "MAX_RESTARTS", 0)
    monkeypatch.setattr(supervisor, "HEARTBEAT_TIMEOUT_SECONDS", 0.5)
    assert "exit code -9" in run_until_error(hang_after_heartbeat)
