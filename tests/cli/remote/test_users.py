import json

from PIL import Image

from inkproof import Client
from inkproof.inference.screening import ScreeningResult
from tests.support.servers import render_samples


def test_pending_samples_are_listed_confirmed_and_discarded(inkproof, api, start_server, tmp_path, monkeypatch):
    api.enroll("ann", render_samples(range(3)))
    # Which samples are borderline depends on the model, so the screening result is injected.
    monkeypatch.setattr(api.service.engine, "screen_samples", lambda *_: ScreeningResult([], [3, 4]))
    api.enroll("ann", render_samples([3, 4]), mode="add").raise_for_status()
    server_options = {"url": start_server().url}  # on the same data directory

    listed = inkproof("doubtful", "list", "ann", "--save", tmp_path / "look", "--json", **server_options)
    first, second = (json.loads(line)["id"] for line in listed.stdout.splitlines())
    assert Image.open(tmp_path / "look" / f"{first}.jpg").format == "JPEG"
    assert "Samples: 4" in inkproof("doubtful", "confirm", "ann", first, **server_options).stdout
    assert inkproof("doubtful", "discard", "ann", second, **server_options).exit_code == 0
    assert inkproof("doubtful", "list", "ann", **server_options).stdout == "id,created_at\n"


def test_enroll_new_style_and_rename(inkproof, server, workspace):
    inkproof("enroll", "two stiles", *(workspace / "samples").iterdir())
    added = inkproof("enroll", "two stiles", workspace / "stranger.png", "--mode", "add", "--new-style")
    assert "Samples: 6" in added.stdout
    with Client(server.url, server.key) as client:
        assert client.rename("two stiles", "two styles").sample_count == 6


def test_enroll_dry_run_stores_nothing(inkproof, server, workspace):
    assert "Would enroll" in inkproof("enroll", "dry run", workspace / "genuine.png", "--dry-run").stdout
    assert server.get("/users/dry run").status_code == 404
