import json
import os
import pty
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from tests.support.servers import (
    INKPROOF,
    KEY,
    TIMEOUT_SECONDS,
    build_environment,
    render_genuine,
    render_samples,
    wait_until,
)
from tests.support.uploads import PART, begin_upload


def test_serve_logs_json_without_secrets_and_drains_requests(start_server):
    server = start_server(LOG_LEVEL="debug")
    server.enroll("private@example.org", render_samples([0]), headers={"X-Request-ID": "trace-1"})
    response = server.get("/users/private@example.org", headers={"X-Request-ID": 'not"safe'})
    body = PART + render_genuine(0) + b"\r\n--b--\r\n"
    with begin_upload(server, len(body)) as connection:
        server.get("/healthz")  # by now the upload's headers have been read
        server.process.terminate()
        connection.send(body)
        assert connection.getresponse().status == 200
    assert server.process.wait(TIMEOUT_SECONDS) == 0
    lines = {line.get("request_id"): line for line in map(json.loads, re.findall(r"^\{.*", server.output, re.M))}
    assert lines["trace-1"].items() >= {"message": "POST /enroll", "status": 201, "key": "main"}.items()
    assert lines[response.headers["x-request-id"]]["message"] == "GET /users/{user_id}"
    assert "Back it up" in server.output
    assert not any(word in server.output for word in (KEY, "private@", 'not"safe', "Traceback"))


def test_serve_prints_sign_in_link_to_terminal(tmp_path):
    screen, terminal = pty.openpty()
    command = [INKPROOF, "serve", "--port", "0"]
    with subprocess.Popen(command, env=build_environment(tmp_path, API_KEY=""), stdout=terminal) as process:
        os.close(terminal)
        with open(screen) as lines:  # noqa: PTH123
            link = next(line for line in lines if "Console" in line)
            process.kill()
    assert link.strip().endswith(f"/#key={(tmp_path / 'api-key').read_text().strip()}")


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex((server.base_url.host, server.base_url.port)) == 0


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_workers_close_port_then_drain_then_close_sqlite(start_server, tmp_path, signal_number):
    server = start_server("--workers", "2")
    server.enroll("ann", render_samples([0])).raise_for_status()
    body = PART + render_genuine(0) + b"\r\n--b--\r\n"
    with begin_upload(server, len(body)) as connection:
        server.get("/healthz")
        server.process.send_signal(signal_number)
        wait_until(lambda: not is_listening(server))
        connection.send(body)
        assert connection.getresponse().status == 200
    assert server.process.wait(TIMEOUT_SECONDS) == 0
    assert not (tmp_path / "data/inkproof.db-wal").exists()
    with closing(sqlite3.connect(shutil.copy(tmp_path / "data/inkproof.db", tmp_path))) as database:
        assert database.execute("SELECT action FROM audit").fetchall() == [("enroll",)]


def test_workers_share_metrics(start_server):
    server = start_server("--workers", "2")
    for _ in range(6):
        server.get("/model", headers={"Connection": "close"})
    wait_until(lambda: 'route="/model",status="200"} 6.0' in server.get("/metrics").text)


def test_workers_exit_when_supervisor_is_killed(start_server):
    server = start_server("--workers", "2")
    workers = psutil.Process(server.process.pid).children()
    server.process.kill()
    wait_until(lambda: not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers))


def test_help_imports_no_heavy_library():
    code = "import sys, inkproof.cli.main; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in modules and not {"numpy", "sqlalchemy", "fastapi", "pydantic", "httpx"} & set(modules)
