import pytest

from harness.sqlite import sqlite_runner
from warehouses import Pipeline, Warehouse, sqlite_warehouse


@pytest.fixture
def warehouse(request, tmp_path):
    """An empty target database: SQLite, unless the test is marked with `on`."""
    name = getattr(request, "param", "sqlite")
    if name == "sqlite":
        return sqlite_warehouse(tmp_path / "dwh.db")
    if name == "odbc-unknown":
        # deltaq has no dialect for SQLite behind ODBC, so this stands for any other database.
        path = tmp_path / "dwh.db"
        return Warehouse(name, f"odbc:Driver=SQLite3;Database={path}", sqlite_runner(path))
    if name == "odbc-mariadb":
        instance = request.getfixturevalue("mariadb")
        schema = instance.create_database()
        return Warehouse(name, instance.url(schema), lambda text: instance.sql(text, schema))
    database = request.getfixturevalue("database")
    driver = "PostgreSQL ANSI" if name.endswith("ansi") else "PostgreSQL Unicode"
    odbc = (f"odbc:Driver={driver};Server=127.0.0.1;Port={database.port};"
            f"Database={database.name};UID=postgres;CommLog=0")
    return Warehouse(name, database.url if name == "postgresql" else odbc, database.sql)


@pytest.fixture
def pipeline(deltaq, warehouse):
    return Pipeline(deltaq, warehouse)
