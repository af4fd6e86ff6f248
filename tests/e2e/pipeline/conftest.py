import contextlib

import pytest

pytest.register_assert_rewrite("pipelines")

from harness.postgres import Postgres  # noqa: E402
from harness.waiting import wait_until  # noqa: E402
from pipelines import MariadbDatabase, Pipeline, SqliteFile  # noqa: E402


@pytest.fixture(scope="session")
def logical_postgres():
    """A PostgreSQL whose log can be decoded. A test may stop or restart it."""
    with contextlib.closing(Postgres(["wal_level = logical"])) as instance:
        yield instance.start()


@pytest.fixture
def logical_database(logical_postgres):
    """An empty database of that server. All slots are dropped when the test ends."""
    made = logical_postgres.create_database()
    yield made
    logical_postgres.start()

    def has_no_slots():
        made.sql("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")
        with contextlib.suppress(Exception):
            made.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        return not made.sql("SELECT 1 FROM pg_replication_slots")

    wait_until(has_no_slots)


@pytest.fixture
def source(request, tmp_path):
    """An empty source database: SQLite, unless the test is marked with `between`."""
    kind = getattr(request, "param", "sqlite")
    if kind == "postgresql":
        return request.getfixturevalue("logical_database")
    if kind == "mariadb":
        return MariadbDatabase(request.getfixturevalue("mariadb"))
    if kind.endswith("postgresql"):
        made = request.getfixturevalue("database")
        made.settings = {"method": "poll"}
        if kind == "odbc_postgresql":
            made.settings["url"] = ("odbc:Driver=PostgreSQL Unicode;Server=127.0.0.1;"
                                    f"Port={made.port};Database={made.name};UID=postgres")
        return made
    made = SqliteFile(tmp_path / "erp.db").create("DELETE" if kind == "journal_sqlite" else "WAL")
    if kind == "odbc_sqlite":
        made.url = f"odbc:Driver=SQLite3;Database={made.path}"
    return made


@pytest.fixture
def target(request, tmp_path):
    """An empty target database. The file of a SQLite target does not exist yet."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return SqliteFile(tmp_path / "dwh.db")
    return request.getfixturevalue("logical_postgres").create_database()


# The databases come first, so that the pipeline's processes end before their slots are dropped.
@pytest.fixture
def pipeline(source, target, deltaq):
    """The pipeline "erp", with a file that carries all tables from `source` to `target`."""
    return Pipeline(deltaq, source, target).write()
