"""The commands that open the database."""

import os
import socket
from unittest import mock

import pytest
from typer.testing import CliRunner

from inkproof.cli.main import app
from inkproof.config import Settings
from inkproof.services.installation import open_storage
from tests.support.rows import outdate_user
from tests.support.servers import KEY, build_auth_header, build_environment, render_samples


def install(data_dir):
    with open_storage(Settings(data_dir=data_dir)):
        pass


@pytest.fixture
def inkproof(tmp_path):
    def run(*arguments, **settings):
        with mock.patch.dict(os.environ, build_environment(tmp_path / "data", **settings)):
            return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run


def test_keys_are_made_stored_hashed_listed_and_revoked(api, inkproof, tmp_path):
    key = inkproof("keys", "create", "teller", "--rights", "verify,read").stdout.strip()
    assert api.get("/key", headers=build_auth_header(key)).json() == {"name": "teller", "rights": ["verify", "read"]}
    assert not any(key.encode() in path.read_bytes() for path in (tmp_path / "data").iterdir())
    assert inkproof("keys", "revoke", "teller").exit_code == 0
    assert api.get("/key", headers=build_auth_header(key)).status_code == 401
    assert "revoked" in inkproof("keys", "list").stdout
    assert inkproof("keys", "show").stdout == f"{KEY}\n"
    assert "was, a key named" in inkproof("keys", "create", "teller", "--rights", "read").stderr


def test_backup_rotation_restore_and_reindex_run_beside_the_service(api, inkproof, tmp_path):
    model = api.enroll(images=render_samples([0])).json()["model"]
    outdate_user(api.service, "ann")
    assert inkproof("backup", tmp_path / "backup").exit_code == 0
    assert "Back it up" in inkproof("rotate-secret").stdout
    api.delete("/users/ann")
    assert "--bring-back-user:\n  'ann'" in inkproof("restore", tmp_path / "backup", "--replace").stdout
    assert inkproof("restore", tmp_path / "backup", "--replace", "--bring-back-user", "ann").exit_code == 0
    assert "Re-embedded 1 " in inkproof("reindex").stdout
    assert api.get_json("/users/ann")["model"] == model


def test_a_new_machine_restores_once_it_has_the_secret(inkproof, tmp_path):
    install(tmp_path / "data")
    inkproof("keys", "create", "teller", "--rights", "read")
    inkproof("backup", tmp_path / "backup")
    new = {"DATA_DIR": tmp_path / "new"}
    assert "is missing" in inkproof("restore", tmp_path / "backup", **new).stderr
    install(tmp_path / "new")  # a start makes another secret
    assert "a different one" in inkproof("restore", tmp_path / "backup", **new).stderr
    (tmp_path / "data" / "secret").replace(tmp_path / "new" / "secret")
    assert "teller (read)" in inkproof("restore", tmp_path / "backup", **new).stdout
    assert "teller" in inkproof("keys", "list", **new).stdout


@pytest.mark.parametrize(
    "arguments, settings, complaint",
    [
        ("keys create main --rights read", {}, "neither main"),
        ("keys create x --rights write", {}, "enroll, verify, read, admin"),
        ("keys revoke x", {}, "No valid key"),
        ("keys list", {"API_KEY": "hunter2"}, "INKPROOF_API_KEY: must be 16"),
        ("keys list", {"SECRET": "hunter2"}, "INKPROOF_SECRET: must be 32"),
        ("keys list", {"MAX_REJECTS_PER_HOUR": "-1"}, "INKPROOF_MAX_REJECTS_PER_HOUR"),
        ("reindex", {"OPERATING_POINT": "harsh"}, "balanced"),
        ("reindex", {"MODEL": "no-such-folder"}, "model cannot be loaded"),
    ],
)
def test_a_mistake_gets_one_clear_message(inkproof, tmp_path, arguments, settings, complaint):
    install(tmp_path / "data")
    result = inkproof(*arguments.split(), **settings)
    assert result.exit_code == 1 and complaint in result.stderr and "hunter2" not in result.output


@pytest.mark.parametrize(
    "command", ["backup b", "keys list", "keys show", "keys create x --rights read", "rotate-secret"]
)
def test_only_serve_and_restore_make_an_installation(inkproof, database_url, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    result = inkproof(*command.split(), DATABASE_URL=database_url, API_KEY="")
    assert result.exit_code == 1 and "no installation" in result.stderr and list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_named(inkproof):
    with socket.create_server(("127.0.0.1", 0)) as taken, mock.patch("logging.config.dictConfig"):
        result = inkproof("serve", "--port", taken.getsockname()[1])
    assert result.exit_code == 1 and "--port" in result.stderr and "serving at" not in result.stdout
