"""Fixtures for tests of the real programs, which come from $DELTAQ_BIN (default: build/bin)."""

import contextlib
import itertools

import pytest

pytest.register_assert_rewrite("harness")

from harness.cli import Cli  # noqa: E402
from harness.mariadb import Mariadb  # noqa: E402
from harness.paths import SHARED_DATA  # noqa: E402
from harness.postgres import Postgres  # noqa: E402
from harness.server import Server  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--store", choices=["rocksdb", "postgresql"], default="rocksdb",
                     help="where servers keep their data, unless a test chooses")


@pytest.fixture(scope="session")
def postgres():
    """One PostgreSQL for each test process. A test may stop or restart it."""
    with contextlib.closing(Postgres()) as instance:
        yield instance.start()


@pytest.fixture(scope="session")
def two_postgres():
    """Two more, by the names of a cluster's databases. Without syncs, they recover quickly."""
    with contextlib.ExitStack() as instances:
        yield {name: instances.enter_context(contextlib.closing(Postgres(["fsync = off"])))
               for name in ("main", "second")}


@pytest.fixture(scope="session")
def mariadb():
    with contextlib.closing(Mariadb()) as instance:
        yield instance.start()


@pytest.fixture
def database(postgres):
    """An empty PostgreSQL database."""
    return postgres.create_database()


@pytest.fixture
def new_server(request, tmp_path):
    """Makes servers that are not started yet. Takes the keywords of Server."""
    numbers = itertools.count(1)

    def make(**options):
        chosen = {"data", "store"} & {*options} or request.node.get_closest_marker("rocksdb")
        if request.config.getoption("store") == "postgresql" and not chosen:
            options["store"] = request.getfixturevalue("postgres").create_database().url
        made = Server(tmp_path / f"server-{next(numbers)}", **options)
        return servers.enter_context(contextlib.closing(made))

    with contextlib.ExitStack() as servers:
        yield make


@pytest.fixture
def server(new_server):
    """A running server with nothing in it."""
    return new_server().start()


@pytest.fixture
def new_cli(tmp_path):
    """Binds the deltaq program to one server, or to several of a cluster."""
    def make(*servers):
        made = Cli(",".join(each.address for each in servers), tmp_path)
        return clis.enter_context(contextlib.closing(made))

    with contextlib.ExitStack() as clis:
        yield make


@pytest.fixture
def deltaq(server, new_cli):
    """Runs the deltaq program in tmp_path, against `server`."""
    return new_cli(server)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test data. Skips the test where there is none."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"no public data in {SHARED_DATA}")
    return SHARED_DATA
