import pytest

pytest.register_assert_rewrite("feeds")

from feeds import Erp, Feed, postgres_erp, sqlite_erp  # noqa: E402


@pytest.fixture
def erp(request, tmp_path):
    """An empty source database: SQLite, unless the test is marked with `on`."""
    name = getattr(request, "param", "sqlite")
    if name == "sqlite":
        return sqlite_erp(tmp_path / "erp.db")
    if name == "odbc-mariadb":
        instance = request.getfixturevalue("mariadb")
        schema = instance.create_database()
        return Erp(name, instance.url(schema), lambda text: instance.sql(text, schema))
    return postgres_erp(name, request.getfixturevalue("database"))


@pytest.fixture
def feed(deltaq):
    return Feed(deltaq)
