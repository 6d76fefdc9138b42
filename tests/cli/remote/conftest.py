import json
from itertools import count

import pytest
from typer.testing import CliRunner

from inkproof.cli.main import app
from tests.imaging.files import build_pdf_signed_on_page_two
from tests.support.servers import render_forged, render_genuine


@pytest.fixture(scope="session")
def inkproof(server):
    def run(*arguments, url=server.url, key=server.key):
        return CliRunner().invoke(app, list(map(str, arguments)), env={"INKPROOF_URL": url, "INKPROOF_API_KEY": key})

    return run


@pytest.fixture(scope="session")
def workspace(inkproof, tmp_path_factory):
    """A directory of images, with the user 000451 enrolled from its subdirectory `samples`."""
    workspace = tmp_path_factory.mktemp("desk")
    (workspace / "samples").mkdir()
    for index in range(5):
        (workspace / "samples" / f"{index}.png").write_bytes(render_genuine(index))
    (workspace / "genuine.png").write_bytes(render_genuine(5))
    (workspace / "forged.png").write_bytes(render_forged(0))
    (workspace / "contract.pdf").write_bytes(build_pdf_signed_on_page_two(render_genuine(6))[0])
    (workspace / "stranger.png").write_bytes(render_genuine(0, writer=1))
    assert "Samples: 5" in inkproof("enroll", "000451", *(workspace / "samples").iterdir()).stdout
    return workspace


@pytest.fixture(scope="session")
def create_probe(workspace):
    """Write a new forgery of 000451. Tests share the service, where a reused one would be a repeat or a replay."""
    indices = count(100)

    def write_probe():
        index = next(indices)
        (workspace / f"probe-{index}.png").write_bytes(render_forged(index))
        return workspace / f"probe-{index}.png"

    return write_probe


@pytest.fixture
def review_id(inkproof, create_probe, tmp_path):
    """The id of a queued verification whose external reference is the name of `tmp_path`."""
    command = ("verify", "000451", create_probe(), "--queue", "all", "--reference", tmp_path.name, "--json")
    return json.loads(inkproof(*command).stdout)["id"]
