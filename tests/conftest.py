import os
from contextlib import ExitStack

import pytest

from tests.support.postgres import Postgres
from tests.support.servers import Server, connect_in_process


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail the run if any test is skipped.")


def pytest_configure():
    # A developer's own settings must never point a test at real data.
    for name in [name for name in os.environ if name.startswith("INKPROOF_")]:
        del os.environ[name]


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):  # an xdist worker; the controller sees every report
        return
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and --no-skips forbids that.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/data/inkproof.db"
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
def open_api(tmp_path):
    """Opens the application in this process, with the given settings. Those of one test share a data directory."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(connect_in_process(**{"data_dir": tmp_path / "data"} | settings))


@pytest.fixture
def api(open_api):
    return open_api()


@pytest.fixture
def any_api(open_api, database_url):
    """As `api`, on each kind of database."""
    return open_api(database_url=database_url)


@pytest.fixture
def start_server(tmp_path):
    """Starts `inkproof serve`. Keywords are settings without the prefix. Those of one test share a data directory."""
    with ExitStack() as stack:
        yield lambda *options, **settings: stack.enter_context(Server(tmp_path / "data", *options, **settings))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One running service, with `.url` and `.key`, for the tests that can share it."""
    with Server(tmp_path_factory.mktemp("server") / "data", MAX_REJECTS_PER_HOUR="0") as running:
        yield running


@pytest.fixture
def open_fake_api(open_api):
    """As `open_api`, with the scores that each file of `tests.support.fake_engine` declares."""
    from tests.support.fake_engine import FakeEngine

    return lambda **settings: open_api(**{"engine": FakeEngine()} | settings)


@pytest.fixture
def fake_api(open_fake_api):
    return open_fake_api()


@pytest.fixture
def any_fake_api(open_fake_api, database_url):
    """As `fake_api`, on each kind of database."""
    return open_fake_api(database_url=database_url)
