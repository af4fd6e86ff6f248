"""Which column of the target continues which column of the source, and which never arrives."""

import pytest

from pipelines import between, columns_of

EXCLUDE_CARD = '[tables.t]\nexclude_columns = ["card"]'
ALL_SOURCES = between("sqlite-sqlite", "mariadb-sqlite", "postgresql-postgresql")


def rebuild(source, definition):
    """Gives the table t other column numbers, as a migration or a restore from a dump does."""
    columns = ", ".join(column.split()[0] for column in definition.split(", "))
    for statement in [f"CREATE TABLE n ({definition})",
                      f"INSERT INTO n ({columns}) SELECT {columns} FROM t",
                      "DROP TABLE t", "ALTER TABLE n RENAME TO t"]:
        source.sql(statement)


@pytest.fixture
def payments(pipeline, source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, old int, card text, amount int)")
    source.sql("ALTER TABLE t DROP old")
    source.sql("INSERT INTO t VALUES (1, 'secret', 100)")
    pipeline.write(EXCLUDE_CARD).run_once()


@ALL_SOURCES
def test_a_rebuilt_table_excludes_the_same_column(pipeline, source, target, payments):
    rebuild(source, "id int PRIMARY KEY, card text, amount int")
    pipeline.run_once()
    assert columns_of(target, "t") == ["id", "amount"]
    pipeline.assert_equal("t", without=["card"])


@between("postgresql-postgresql")
def test_a_renamed_column_stays_excluded_through_a_rebuild(pipeline, source, target, payments):
    source.sql("ALTER TABLE t RENAME card TO pan")
    pipeline.run_once()
    rebuild(source, "id int PRIMARY KEY, pan text, amount int")
    pipeline.run_once()
    assert columns_of(target, "t") == ["id", "amount"]


@ALL_SOURCES
def test_an_excluded_column_that_may_have_a_new_name_is_an_obstacle(
        pipeline, source, target, payments):
    source.sql("ALTER TABLE t RENAME COLUMN card TO pan")
    rebuild(source, "id int PRIMARY KEY, pan text, amount int")
    assert "may now be called pan" in pipeline("plan", status=1).stdout
    assert "may now be called pan" in pipeline.run_once(status=1).stderr
    pipeline.write(EXCLUDE_CARD.replace("card", "pan")).run_once()
    assert columns_of(target, "t") == ["id", "amount"]


@between("sqlite-sqlite", "mariadb-sqlite")
def test_an_excluded_column_may_change_its_case_and_be_dropped(pipeline, source, target, payments):
    for change in "RENAME COLUMN card TO CARD", "DROP CARD", "ADD note text":
        source.sql(f"ALTER TABLE t {change}")
        pipeline.run_once()
        assert "CARD" not in columns_of(target, "t")
    pipeline.assert_equal("t")


@between("postgresql-postgresql")
def test_a_rebuilt_table_in_another_order_swaps_no_columns(pipeline, source, target):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, net int, tax int);"
               "INSERT INTO t VALUES (1, 100, 19)")
    pipeline.run_once()
    target.sql("CREATE VIEW report AS SELECT net AS revenue FROM t")
    rebuild(source, "id int PRIMARY KEY, tax int, net int")
    pipeline.run_once()
    assert target.sql("SELECT revenue FROM report") == [(100,)]


@between("sqlite-postgresql", "mariadb-postgresql")
def test_a_renamed_column_keeps_what_users_have_built_on_it(pipeline, source, target):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, net int, tax int)")
    source.sql("INSERT INTO t VALUES (1, 100, 19)")
    pipeline.run_once()
    target.sql("CREATE VIEW report AS SELECT net AS revenue FROM t")
    source.sql("ALTER TABLE t RENAME COLUMN net TO netto")
    pipeline.run_once()
    pipeline.assert_equal("t")
    assert target.sql("SELECT revenue FROM report") == [(100,)]


@between("sqlite-sqlite", "postgresql-postgresql")
def test_all_columns_can_be_replaced(pipeline, source, target):
    source.sql("CREATE TABLE t (a int, b int, PRIMARY KEY (a, b))")
    pipeline.run_once()
    source.sql("DROP TABLE t")
    source.sql("CREATE TABLE t (c text PRIMARY KEY)")
    source.sql("INSERT INTO t VALUES ('x')")
    pipeline.run_once()
    assert columns_of(target, "t") == ["c"]
    pipeline.assert_equal("t")


@between("postgresql-postgresql")
def test_a_substitute_name_stays_with_its_column(pipeline, source, target):
    source.sql('CREATE TABLE t (id int PRIMARY KEY, n int, "n#" int);'
               "INSERT INTO t VALUES (1, 2, 3)")
    pipeline.run_once()
    source.sql("ALTER TABLE t DROP n")
    pipeline.run_once()
    assert target.sql("SELECT n_2 FROM t") == [(3,)]


@pytest.mark.parametrize("source, target, declared, value", [
    ("postgresql", "postgresql", "numeric", "'NaN'"),
    ("postgresql", "postgresql", "numeric", "(1 / 3.0) * (1 / 7.0)"),
    ("sqlite", "sqlite", "int", "''")], indirect=["source", "target"])
def test_a_value_that_no_sum_can_hold_is_refused(pipeline, source, target, declared, value):
    source.sql(f"CREATE TABLE t (id int PRIMARY KEY, amount {declared}, qty int)")
    source.sql("INSERT INTO t VALUES (1, 10, 1), (2, 20, 1)")
    pipeline.write(target={"as": "cube"}).run_once()
    source.sql(f"INSERT INTO t VALUES (3, {value}, 1)")
    message = pipeline.run_once(status=1).stderr
    assert "is a key figure" in message and "id=3" in message.replace('"', "")
    source.sql("DELETE FROM t WHERE id = 3")
    pipeline.run_once()
    source.sql("UPDATE t SET amount = amount + 1")
    pipeline.run_once()
    assert target.sql("SELECT sum(amount) FROM t") == [(32,)]
