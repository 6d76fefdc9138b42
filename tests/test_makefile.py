"""Interpreter discovery, with stub executables on PATH so that nothing is downloaded."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def checkout(tmp_path):
    """A copy of the build files, with a `bin` directory that has no usable Python and no uv."""
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "bin").mkdir()
    for name in ("make", "sh", "cat"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    write_stub(tmp_path / "bin/python3", "exit 1")
    return tmp_path


def write_stub(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def run_command(checkout, *command):
    return subprocess.run(command, cwd=checkout, env={"PATH": str(checkout / "bin")}, capture_output=True, text=True)


def test_find_python_downloads_through_uv(checkout):
    write_stub(checkout / "bin/uv", f'[ $2 = install ] && : >installed; [ -f installed ] && echo "{sys.executable}"')
    assert run_command(checkout, "sh", "scripts/find-python.sh").stdout == f"{sys.executable}\n"


def test_make_without_python_prints_one_line_and_keeps_venv(checkout):
    write_stub(checkout / ".venv/bin/python", "echo 3.11")
    (checkout / ".venv/pyvenv.cfg").touch()
    result = run_command(checkout, "make", ".venv/pyvenv.cfg")
    message, make_error = result.stderr.splitlines()
    assert message.startswith("Inkproof needs Python 3.14") and make_error.startswith("make: ***")
    assert (checkout / ".venv/bin/python").exists()


def test_make_replaces_venv_of_other_version(checkout):
    write_stub(checkout / "bin/python3.14", f"echo {checkout}/bin/interpreter")
    write_stub(checkout / "bin/interpreter", 'echo "$@"')
    (checkout / ".venv").mkdir()
    (checkout / ".venv/pyvenv.cfg").touch()
    write_stub(checkout / ".venv/bin/python", "echo 3.15")
    assert run_command(checkout, "make", ".venv/pyvenv.cfg").stdout == "-m venv --clear .venv\n"
    write_stub(checkout / ".venv/bin/python", "echo 3.14")
    assert "up to date" in run_command(checkout, "make", ".venv/pyvenv.cfg").stdout
