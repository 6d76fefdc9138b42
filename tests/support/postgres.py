"""A temporary PostgreSQL cluster on a private Unix socket. It needs the binaries, but no service, port or root."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest


class Postgres:
    def __enter__(self):
        debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
        self._pg_ctl = shutil.which("pg_ctl") or shutil.which("pg_ctl", path=debian)
        if self._pg_ctl is None:
            pytest.skip("PostgreSQL is not installed")
        self._directory = Path(tempfile.mkdtemp(prefix="inkproof-pg-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self._directory, self._user)
        self._run_pg_ctl("initdb", "-o", "--username=inkproof --auth=trust --encoding=UTF8 --no-locale --no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._directory / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._directory)

    def start(self):
        options = f"-c listen_addresses= -c fsync=off -c timezone=Asia/Tokyo -k {self._directory}"
        self._run_pg_ctl("start", "--log", self._directory / "log", "-o", options)

    def stop(self):
        self._run_pg_ctl("stop", "--mode", "fast")

    def url(self, database="postgres"):
        return f"postgresql://inkproof@/{database}?host={self._directory}"

    def create_database(self):
        """Return the URL of an empty schema, which is much faster to create and drop than a database."""
        url, name = self.url(), f"test_{uuid.uuid4().hex}"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}&options=-csearch_path%3D{name}"

    def _run_pg_ctl(self, *arguments):
        command = [self._pg_ctl, "--pgdata", self._directory / "data", "--silent", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self._directory)
