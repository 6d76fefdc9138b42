import json
import os
import socket
import subprocess

import pytest
from PIL import Image

from inkproof.client import Client
from tests.imaging.files import join_images
from tests.support.servers import INKPROOF, render_genuine

STATUSES = {("accept", False): 0, ("reject", False): 1, ("accept", True): 3, ("reject", True): 3}


@pytest.mark.parametrize("name", ["genuine.png", "forged.png", "stranger.png", "samples/0.png"])
def test_verify_exit_status_matches_decision(inkproof, workspace, name):
    completed = inkproof("verify", "000451", workspace / name, "--reference", "cheque 7", "--json")
    response = json.loads(completed.stdout)
    assert (completed.exit_code, response["reference"]) == (
        STATUSES[response["decision"], response["review"]],
        "cheque 7",
    )


def test_verify_exits_with_3_on_review(inkproof, workspace):
    completed = inkproof("verify", "000451", workspace / "contract.pdf", "--page", 2, "--queue", "all")
    assert completed.exit_code == 3 and "A person should look" in completed.stdout
    assert "page 2, region" in completed.stdout


@pytest.mark.parametrize(
    ("user_id", "options", "key", "message"),
    [("451", [], {}, "451"), ("000451", ["--region", "1,2"], {}, "left,top"), ("000451", [], {"key": "wrong"}, "key")],
)
def test_verify_exits_with_2_on_error(inkproof, workspace, user_id, options, key, message):
    failed = inkproof("verify", user_id, workspace / "genuine.png", *options, **key)
    assert failed.exit_code == 2 and message in failed.stderr


def test_verify_exits_with_4_on_crash(inkproof, workspace, monkeypatch):
    monkeypatch.setattr(Client, "verify", lambda *_, **__: 1 / 0)
    crashed = inkproof("verify", "000451", workspace / "genuine.png")
    assert crashed.exit_code == 4 and "ZeroDivisionError" in crashed.stderr


def test_output_handles_id_outside_console_encoding(server, workspace):
    def run(*arguments):
        variables = {"INKPROOF_URL": server.url, "INKPROOF_API_KEY": server.key, "PYTHONIOENCODING": "cp1252"}
        return subprocess.run([INKPROOF, *arguments], env=os.environ | variables, capture_output=True)

    assert run("enroll", "Łukasz 王", workspace / "stranger.png").returncode == 0
    assert json.loads(run("verify", "Łukasz 王", workspace / "genuine.png", "--json").stdout)["user_id"] == "Łukasz 王"


def test_compare_matches_with_and_without_service(inkproof, workspace, tmp_path):
    command = ("compare", *sorted((workspace / "samples").iterdir()), workspace / "genuine.png", "--json")
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        stopped = inkproof(*command, url=f"http://127.0.0.1:{unused_socket.getsockname()[1]}")
    runs = [inkproof(*command), inkproof(*command, "--evidence", tmp_path, url=None, key=None), stopped]
    served, *local = (json.loads(run.stdout) for run in runs)
    assert [response["score"] for response in local] == pytest.approx([served["score"]] * 2, abs=0.01)
    assert len(served["references"]) == 5 and "No service runs" in stopped.stderr
    assert Image.open(tmp_path / "heat_map.png").format == "PNG"


def test_compare_names_unreadable_file(inkproof, workspace, tmp_path):
    (tmp_path / "pad.svg").write_text("<svg/>")
    failed = inkproof("compare", workspace / "genuine.png", tmp_path / "pad.svg", url=None, key=None)
    assert failed.exit_code == 2 and "pad.svg: The file is SVG" in failed.stderr


def test_detect_exit_status_reports_signature(inkproof, workspace):
    signed = inkproof("detect", workspace / "contract.pdf", "--page", 2)
    assert signed.exit_code == 0 and "- page 2, region" in signed.stdout
    assert inkproof("detect", workspace / "contract.pdf", "--page", 1).exit_code == 1


def test_detect_matches_with_and_without_service(inkproof, workspace):
    command = ("detect", workspace / "contract.pdf", "--json")
    served, local = inkproof(*command), inkproof(*command, url=None, key=None)
    assert local.exit_code == 0 and json.loads(local.stdout) == json.loads(served.stdout)
    assert inkproof(*command, "--page", 1, url=None, key=None).exit_code == 1


def test_enroll_accepts_several_regions_of_one_file(inkproof, tmp_path):
    (tmp_path / "card.png").write_bytes(join_images(render_genuine(0, writer=2), render_genuine(1, writer=2)))
    enrolled = inkproof("enroll", "halves", tmp_path / "card.png", "--region", "0,0,.5,1", "--region", ".5,0,1,1")
    assert "Samples: 2" in enrolled.stdout
    uneven = inkproof("enroll", "thirds", *[tmp_path / "card.png"] * 3, "--page", 1, "--page", 1)
    assert uneven.exit_code == 2 and "once for each" in uneven.stderr


def test_search_and_duplicates_list_users(inkproof, start_server, workspace):
    server_options = {"url": start_server().url}
    assert inkproof("search", workspace / "genuine.png", **server_options).exit_code == 1
    for user_id in ("=first", "second"):
        inkproof("enroll", user_id, *(workspace / "samples").iterdir(), **server_options)
    completed = inkproof("search", workspace / "genuine.png", "--limit", 1, "--json", **server_options)
    assert [match["user_id"] for match in json.loads(completed.stdout)["matches"]] in (["=first"], ["second"])
    header, pair = inkproof("duplicates", **server_options).stdout.splitlines()
    assert header == "user_id,other_user_id,score" and set(pair.split(",")[:2]) == {"'=first", "second"}
    for option, line_count in (("--dismiss", 1), ("--restore", 2)):
        assert inkproof("duplicates", option, "=first", "second", **server_options).exit_code == 0
        assert len(inkproof("duplicates", **server_options).stdout.splitlines()) == line_count
