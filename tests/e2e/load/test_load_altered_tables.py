"""Whatever is done to a table, the loader stores each row exactly or fails the request."""

import subprocess

import pytest

from harness.waiting import PATIENCE, wait_until
from warehouses import DATABASES, ITEM_FIELDS, on

TEXT_KEY = [{"name": "ID", "type": "text(4)", "key": True}, *ITEM_FIELDS[1:]]


def rows(pipeline):
    return pipeline.warehouse.sql('SELECT "ID", "PLANT" FROM items ORDER BY "ID"')


def rebuild_in_sqlite(pipeline, old, new):
    """SQLite changes a column or a constraint only by copying the table."""
    sql = pipeline.warehouse.sql
    (definition,), = sql("SELECT sql FROM sqlite_master WHERE name = 'items'")
    assert old in definition
    sql("ALTER TABLE items RENAME TO earlier")
    sql(definition.replace(old, new, 1))
    sql("INSERT INTO items SELECT * FROM earlier")
    sql("DROP TABLE earlier")


@pytest.mark.parametrize("warehouse, kind", [(name, "dso") for name in DATABASES] +
                         [("odbc-unknown", "dso"), ("odbc-mariadb", "dso-sum")],
                         indirect=["warehouse"])
def test_a_row_that_violates_a_unique_index_fails_the_request(pipeline, kind):
    pipeline.start()
    pipeline.push(",1,a,1", ",3,c,3")
    pipeline.load(kind)
    pipeline.warehouse.sql('CREATE UNIQUE INDEX one_plant ON items ("PLANT")')
    # The index must not get in the way of other changes, even of one that changes nothing.
    pipeline.push(",1,a,9", ",1,a,1", ",3,d,5", ",4,e,4")
    pipeline.verify(kind)

    pipeline.push(",2,a,2")
    message = pipeline.load(kind, status=1).stderr
    assert "one_plant" in message or "items.PLANT" in message
    assert pipeline.warehouse.amounts() == {1: 1, 3: 5, 4: 4}
    assert "failed" in pipeline.deltaq("requests", "dwh").stdout


@pytest.mark.parametrize("kind", ["dso", "cube"])
@pytest.mark.parametrize("resolution", ["REPLACE", "IGNORE"])
def test_a_conflict_clause_in_sqlite_neither_drops_nor_skips_a_row(pipeline, kind, resolution):
    pipeline.start()
    pipeline.load(kind)
    rebuild_in_sqlite(pipeline, "VARCHAR(4)", f"VARCHAR(4) UNIQUE ON CONFLICT {resolution}")
    pipeline.push(",1,a,1", ",2,b,2")
    pipeline.load(kind)
    pipeline.push(",2,a,2")
    assert "items.PLANT" in pipeline.load(kind, status=1).stderr
    assert rows(pipeline) == [("1", "a"), ("2", "b")]


def test_a_trigger_in_sqlite_keeps_its_own_conflict_clause(pipeline):
    pipeline.start()
    pipeline.load("dso")
    pipeline.warehouse.sql("CREATE TABLE plants (name PRIMARY KEY)")
    pipeline.warehouse.sql("CREATE TRIGGER note AFTER INSERT ON items BEGIN"
                           " INSERT OR IGNORE INTO plants VALUES (new.PLANT); END")
    pipeline.push(",1,a,1", ",2,a,2")
    pipeline.verify("dso")


@on("odbc-mariadb")
def test_a_table_that_lost_its_primary_key_gets_no_second_row_for_a_key(pipeline):
    pipeline.start()
    pipeline.push(",1,a,1")
    pipeline.load("dso")
    pipeline.warehouse.sql("ALTER TABLE items DROP PRIMARY KEY")
    pipeline.push(",1,b,2")
    pipeline.load("dso")
    assert rows(pipeline) == [("1", "b")]


@on("sqlite", "postgresql", "odbc-mariadb", "odbc-unknown")
def test_a_collation_that_ignores_case_merges_no_keys(pipeline):
    pipeline.start(fields=TEXT_KEY)
    pipeline.push(",a,x,1")
    pipeline.load("dso")
    sql = pipeline.warehouse.sql
    if pipeline.warehouse.name == "postgresql":
        sql("CREATE COLLATION lax (provider = icu, locale = 'und-u-ks-level2',"
            " deterministic = false)")
        sql('ALTER TABLE items ALTER "ID" TYPE varchar(4) COLLATE lax')
    elif pipeline.warehouse.name == "odbc-mariadb":
        sql("ALTER TABLE items CONVERT TO CHARACTER SET utf8mb4")
    else:
        rebuild_in_sqlite(pipeline, "VARCHAR(4)", "VARCHAR(4) COLLATE NOCASE")
    pipeline.push(",A,y,2")
    assert "ID" in pipeline.load("dso", status=1).stderr
    assert rows(pipeline) == [("a", "x")]


@pytest.mark.parametrize("warehouse, change, cause", [
    ("odbc-mariadb", "items ENGINE = MyISAM", "table items uses the engine MyISAM"),
    ("odbc-mariadb", "items ENGINE = Aria", "table items uses the engine Aria"),
    ("odbc-mariadb", "deltaq_checkpoints ENGINE = MyISAM", "table deltaq_checkpoints uses"),
    ("postgresql", "items SET UNLOGGED", "table items is unlogged"),
    ("odbc-postgresql", "deltaq_checkpoints SET UNLOGGED", "table deltaq_checkpoints is unlogged"),
], indirect=["warehouse"])
def test_a_table_outside_transactions_takes_neither_a_delta_nor_an_init(pipeline, change, cause):
    pipeline.start()
    pipeline.push(",1,a,1")
    pipeline.load("dso")
    pipeline.warehouse.sql(f"ALTER TABLE {change}")
    pipeline.push(",2,b,2")
    assert cause in pipeline.load("dso", status=1).stderr
    pipeline.deltaq("reset", "dwh", "--yes")
    assert cause in pipeline.load("dso", status=1).stderr
    assert rows(pipeline) == [("1", "a")]
    assert pipeline.warehouse.column("position", "deltaq_checkpoints") == ["1"]


@on("postgresql", "odbc-mariadb")
def test_a_column_that_would_round_or_pad_is_refused(pipeline):
    pipeline.start(fields=ITEM_FIELDS + [{"name": "F", "type": "float"},
                                         {"name": "T", "type": "timestamp"}])
    pipeline.load("dso")
    if pipeline.warehouse.name == "postgresql":
        alter = 'ALTER TABLE items ALTER "{}" TYPE {}'
        types = [("F", "real", "float8"), ("T", "timestamptz(0)", "timestamptz")]
    else:
        alter = 'ALTER TABLE items MODIFY "{}" {}'
        types = [("F", "float", "double"), ("T", "datetime", "datetime(6)")]
    for column, lossy, exact in types + [("PLANT", "char(4)", "varchar(4)")]:
        pipeline.warehouse.sql(alter.format(column, lossy))
        assert f"has {column} as" in pipeline.load("dso", status=1).stderr
        pipeline.warehouse.sql(alter.format(column, exact))
    pipeline.load("dso")


@pytest.mark.parametrize("warehouse, changes, cause", [
    ("odbc-mariadb", ['CREATE UNIQUE INDEX one_plant ON items ("PLANT")'], "one_plant"),
    ("odbc-mariadb", ["ALTER TABLE items ENGINE = MyISAM"], "MyISAM"),
    ("postgresql", ['ALTER TABLE items ALTER "AMOUNT" TYPE numeric(15,1)'], "numeric(15,1)"),
    ("sqlite", ["ALTER TABLE items RENAME TO earlier",
                "CREATE TABLE items AS SELECT * FROM earlier"], "not created by"),
], indirect=["warehouse"])
def test_a_following_loader_notices_what_is_done_to_its_table(pipeline, changes, cause):
    pipeline.start()
    pipeline.load("dso")
    loader = pipeline.follow("dso", stderr=subprocess.PIPE)
    pipeline.push(",1,a,1")
    wait_until(lambda: pipeline.subscription()["pointer"] == 1, "the first delta")
    for change in changes:
        pipeline.warehouse.sql(change)
    pipeline.push(",2,a,0.25")
    _, message = loader.communicate(timeout=PATIENCE)
    assert loader.returncode == 1 and cause in str(message)
    assert pipeline.warehouse.amounts() == {1: 1}


@on("sqlite", "postgresql")
def test_a_column_that_was_dropped_by_hand_is_not_added_again_without_its_values(pipeline):
    pipeline.start()
    pipeline.push(",1,a,5")
    pipeline.load("dso")
    pipeline.warehouse.sql('ALTER TABLE items DROP COLUMN "AMOUNT"')
    pipeline.push(",2,a,7")
    assert "has lost its column AMOUNT" in pipeline.load("dso", status=1).stderr
    pipeline.deltaq("reset", "dwh", "--source", "items", "--yes")
    pipeline.load("dso")
    assert pipeline.warehouse.amounts() == {1: 5, 2: 7}
