"""The service under test, in this process or in its own, and helpers for its requests."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote

import httpx2

KEY = "a-key-for-the-tests"
INKPROOF = str(Path(sys.executable).with_name("inkproof"))
TIMEOUT_SECONDS = 120


@cache
def render_genuine(index, writer=0):
    """Return the PNG of a demo writer's genuine signature number `index`."""
    from inkproof.synthetic import specimens

    return specimens.render_genuine_png(specimens.DEMO_WRITERS[writer], index)


@cache
def render_forged(index, writer=0):
    from inkproof.synthetic import specimens

    return specimens.render_forged_png(specimens.DEMO_WRITERS[writer], index)


def render_samples(indices, writer=0):
    return [render_genuine(index, writer) for index in indices]


def build_user_path(user_id):
    return f"/users/{quote(user_id, safe='')}"


def build_auth_header(key):
    return {"Authorization": f"Bearer {key}"}


def parse_problem(response):
    """Assert that `response` is a complete RFC 9457 problem. Return its status and code."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    body = response.json()
    assert body["status"] == response.status_code and body["title"] and body["detail"]
    return response.status_code, body["code"]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {TIMEOUT_SECONDS} seconds."
        time.sleep(0.02)
    return result


class ApiMixin:
    """Request helpers for an httpx2 client."""

    def enroll(self, user_id="ann", images=None, headers=None, **fields):
        images = render_samples(range(5)) if images is None else images
        files = [("images", (f"{number}.png", image)) for number, image in enumerate(images, 1)]
        return self.post("/enroll", data={"user_id": user_id, **fields}, files=files, headers=headers)

    def verify(self, image, user_id="ann", headers=None, **fields):
        files = {"image": ("probe.png", image)}
        return self.post("/verify", data={"user_id": user_id, **fields}, files=files, headers=headers)

    def get_json(self, path, **params):
        return self.get(path, params=params).raise_for_status().json()

    def list_items(self, path, **params):
        """Return the items of all pages."""
        page = self.get_json(path, **params)
        return page["items"] + (self.list_items(path, **params | {"after": page["next"]}) if page["next"] else [])


@contextmanager
def connect_in_process(engine=None, **settings):
    from fastapi.testclient import TestClient

    from inkproof.api.app import create_app
    from inkproof.config import Settings
    from inkproof.services.container import open_container
    from inkproof.services.installation import open_storage

    class Api(ApiMixin, TestClient):
        pass

    with (
        open_storage(Settings(api_key=KEY, **settings)) as storage,
        open_container(storage, engine=engine) as service,
        Api(create_app(service), headers=build_auth_header(KEY)) as api,
    ):
        api.service = service
        yield api


def build_environment(data_dir, **settings):
    values = {"DATA_DIR": data_dir, "API_KEY": KEY, "WORKERS": 1} | settings
    return os.environ | {f"INKPROOF_{name.upper()}": str(value) for name, value in values.items()}


class Server(ApiMixin, httpx2.Client):
    """`inkproof serve` on a free port, and a client of it."""

    key = KEY

    def __init__(self, data_dir, *options, **settings):
        super().__init__(headers=build_auth_header(KEY), timeout=TIMEOUT_SECONDS, trust_env=False)
        self._output = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self.process = subprocess.Popen(
            [INKPROOF, "serve", "--port", "0", *options],
            env=build_environment(data_dir, **settings),
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    def __enter__(self):
        super().__enter__()
        try:
            self.base_url = self.url = wait_until(self._parse_url)
            self.get("/readyz").raise_for_status()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        self._output.close()
        super().__exit__()

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def _parse_url(self):
        assert self.process.poll() is None, self.output
        match = re.search(r"serving at (\S+)\n", self.output)
        return match and match[1]
