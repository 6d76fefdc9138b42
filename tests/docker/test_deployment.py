"""Runs the parts of the deployment that need no container engine."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
import yaml

from inkproof.api.capacity import WORKER_MEMORY_BYTES
from inkproof.imaging.io.limits import PDF_MEMORY_BYTES
from tests.support.servers import (
    KEY,
    TIMEOUT_SECONDS,
    ApiMixin,
    build_auth_header,
    build_user_path,
    parse_problem,
    render_genuine,
    wait_until,
)

DOCKER = Path(__file__).parents[2] / "docker"


class ProxyClient(ApiMixin, httpx2.Client):
    pass


@contextmanager
def start_nginx(replicas, directory):
    """The shipped configuration, with the replicas' addresses in place of Docker's DNS."""
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if nginx is None:
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    servers = "".join(f"server {replica.url.removeprefix('http://')};" for replica in replicas)
    site, replaced = re.subn(r"resolver .*\n.* resolve;", servers, (DOCKER / "nginx.conf").read_text())
    assert replaced == 1
    # The directory for buffers is removed before the first request, so that an upload fails if it reaches the disk.
    spill = "".join(f"{kind}_temp_path spill;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = site.replace("listen 8080", f"listen {address}")
    frame = "daemon off; master_process off; pid pid; error_log stderr; events {} http { access_log off; "
    (directory / "nginx.conf").write_text(frame + spill + site + "}")
    with subprocess.Popen([nginx, "-e", "stderr", "-p", directory, "-c", "nginx.conf"]) as process:
        try:
            wait_until(lambda: (directory / "pid").exists() or process.poll() is not None)
            (directory / "spill").rmdir()
            with ProxyClient(
                base_url=f"http://{address}", headers=build_auth_header(KEY), timeout=TIMEOUT_SECONDS
            ) as proxy:
                yield proxy
        finally:
            process.kill()


def test_replicas_behind_nginx(start_server, postgres, tmp_path, monkeypatch):
    database = postgres.create_database()
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))  # as docker-compose.yml shares it
    replicas = [start_server(DATABASE_URL=database) for _ in range(2)]
    with start_nginx(replicas, tmp_path) as proxy:
        assert proxy.enroll("a/b").status_code == 201
        assert proxy.get_json(build_user_path("a/b"))["sample_count"] == 5
        too_large_for_a_buffer = render_genuine(5).ljust(2_000_000, b"\0")
        for _ in range(4):
            assert proxy.verify(too_large_for_a_buffer, "a/b").json()["decision"] == "accept"
        wait_until(lambda: all("/verify" in replica.output for replica in replicas))
        counted = 'inkproof_requests_total{method="POST",route="/verify",status="200"} 4.0'
        wait_until(lambda: all(counted in replica.get("/metrics").text for replica in replicas))
        assert parse_problem(proxy.verify(bytes(101 * 2**20), "a/b")) == (413, "request_too_large")

        replicas[0].kill()
        assert [proxy.verify(render_genuine(5), "a/b").status_code for _ in range(4)] == [200] * 4
        replicas[1].kill()
        assert parse_problem(proxy.get("/static/icon.svg")) == (503, "busy")


def test_database_password_is_random_private_and_stable(tmp_path):
    def make_password(directory):
        directory.mkdir(exist_ok=True)
        subprocess.run(["sh", DOCKER / "make-password.sh", directory, str(os.getuid())], check=True)
        return (directory / "password").read_text()

    password = make_password(tmp_path / "one")
    assert re.fullmatch("[0-9a-f]{48}", password)
    assert make_password(tmp_path / "one") == password != make_password(tmp_path / "other")
    assert (tmp_path / "one/pgpass").read_text() == f"*:*:*:inkproof:{password}\n"
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "one").iterdir()} == {0o600}


def test_kubernetes_limits_allow_pdf_processes_and_long_migration():
    deployment = next(yaml.safe_load_all((DOCKER / "kubernetes.yaml").read_text()))
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    (worker_count,) = (int(entry["value"]) for entry in container["env"] if entry["name"] == "INKPROOF_WORKERS")
    limit_bytes = int(container["resources"]["limits"]["memory"].removesuffix("Gi")) * 2**30
    assert limit_bytes >= worker_count * (WORKER_MEMORY_BYTES + 2 * PDF_MEMORY_BYTES) + 512 * 2**20
    assert container["startupProbe"]["periodSeconds"] * container["startupProbe"]["failureThreshold"] == 6 * 3600
