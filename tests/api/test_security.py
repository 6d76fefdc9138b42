import re
import socket
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from typer.testing import CliRunner

from inkproof.api.uploads import MAX_JSON_BYTES, MAX_REQUEST_BYTES
from inkproof.cli.main import app as cli
from inkproof.db.repositories import api_keys as key_repository
from inkproof.services import api_keys
from tests.support.fake_engine import FakeEngine
from tests.support.servers import KEY, build_auth_header, parse_problem, render_genuine, render_samples, wait_until
from tests.support.uploads import FORM, PART, begin_upload


def test_every_call_needs_a_key_with_its_rights(api):
    tokens = {right: api_keys.create_key(api.service, right, [right]) for right in api_keys.RIGHTS}
    needed = {}
    for pattern, operations in api.get_json("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            path = re.sub(r"\{\w+\}", "1", pattern)
            if pattern in ("/healthz", "/readyz", "/auth/session", "/auth/logout"):
                assert api.request(method, path, headers={"Authorization": ""}).is_success
                continue
            for header in ("", f"Basic {KEY}", f"Bearer {KEY}x", "Bearer ink_0"):
                assert parse_problem(api.request(method, path, headers={"Authorization": header})) == (
                    401,
                    "unauthorized",
                )
            needed[method, pattern] = operation["security"][0]["key"]
            for right, token in tokens.items():
                allowed = right == "admin" or any(set(option["key"]) <= {right} for option in operation["security"])
                assert (api.request(method, path, headers=build_auth_header(token)).status_code != 403) == allowed
    assert needed["delete", "/users/{user_id}"] == ["admin"] and needed["post", "/enroll"] == ["enroll"]
    assert {pattern for (_, pattern), rights in needed.items() if not rights} == {
        "/detect",
        "/inspect",
        "/preview",
        "/model",
        "/key",
        "/metrics",
        "/demo/{number}/{kind}/{index}",
    }


def test_a_key_that_only_verifies_sees_no_references_and_stops_when_revoked(any_api):
    teller = build_auth_header(api_keys.create_key(any_api.service, "teller", ["verify"]))
    any_api.enroll(images=render_samples([0]))
    assert any_api.verify(render_genuine(5), headers=teller).status_code == 200
    assert parse_problem(any_api.verify(render_genuine(5), headers=teller, explain="true")) == (403, "forbidden")
    api_keys.revoke_key(any_api.service, "teller")
    assert parse_problem(any_api.verify(render_genuine(5), headers=teller)) == (401, "unauthorized")


@pytest.mark.parametrize("size, key, status", [(1000, "wrong", 401), (MAX_REQUEST_BYTES + 1, KEY, 413)])
def test_the_key_and_the_size_are_checked_before_the_body_is_sent(server, size, key, status):
    with begin_upload(server, size, key) as connection:
        assert connection.getresponse().status == status


def test_a_picture_is_refused_as_soon_as_it_is_too_large(server):
    with begin_upload(server, MAX_REQUEST_BYTES) as connection:
        connection.send(PART + bytes(26 * 2**20))
        reply = connection.getresponse()
        assert reply.status == 413 and b"big.png: " in reply.read()


def test_a_body_of_unstated_length_is_limited_too(server):
    endless = (PART + bytes(21 * 2**20) + b"\r\n" for _ in range(5))
    assert parse_problem(server.post("/verify/batch", content=endless, headers=FORM)) == (413, "request_too_large")
    note = iter([b" " * (MAX_JSON_BYTES + 1)])
    assert parse_problem(server.post("/reviews/1/verdict", content=note)) == (413, "request_too_large")


@pytest.mark.parametrize("body", [b"junk", PART + b"cut short", b"--b\r\n\r\nno name\r\n--b--\r\n"])
def test_a_broken_form_gets_400(server, body):
    assert parse_problem(server.post("/inspect", content=body, headers=FORM)) == (400, "bad_request")


def test_uploads_never_reach_a_temporary_file(api, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", None)
    assert api.post("/preview", files={"image": render_genuine(0) + bytes(3 * 2**20)}).status_code == 200


def test_a_full_queue_answers_503_stays_healthy_and_recovers(start_server):
    server = start_server(QUEUE_SIZE=1)
    with begin_upload(server, 1000) as connection:
        wait_until(lambda: server.get("/model").status_code == 503)
        refused = server.get("/model")
        assert parse_problem(refused) == (503, "busy") and refused.headers["retry-after"]
        assert server.get("/readyz").status_code == 200
        connection.sock.shutdown(socket.SHUT_RDWR)
    wait_until(lambda: server.get("/model").status_code == 200)
    assert "Traceback" not in server.output


def test_key_expires_after_its_lifetime(open_api, database_url, tmp_path, monkeypatch):
    api = open_api(engine=FakeEngine(), database_url=database_url)
    environment = {"INKPROOF_DATA_DIR": str(tmp_path / "data"), "INKPROOF_DATABASE_URL": database_url}
    run_command = partial(CliRunner().invoke, cli, env=environment)
    headers = build_auth_header(run_command("keys create temporary --rights read --days 30").stdout.strip())
    for day_count, status, state in [(29, 200, "valid until"), (30, 401, "expired")]:
        later = datetime.now(UTC) + timedelta(days=day_count)
        monkeypatch.setattr(key_repository, "get_current_time", lambda later=later: later)
        assert api.get("/key", headers=headers).status_code == status
        assert state in run_command("keys list").stdout
    assert parse_problem(api.get("/key", headers=headers)) == (401, "key_expired")
