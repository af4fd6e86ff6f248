"""Copying a folder's store into PostgreSQL."""

import subprocess

import pytest

from harness.orders import Orders
from harness.paths import BIN
from harness.waiting import PATIENCE
from harness.wire import Wire, ids_in


@pytest.fixture
def embedded(new_server, tmp_path):
    return new_server(data=tmp_path / "data").start()


def move_up(folder, database):
    return subprocess.run([BIN / "deltaqd", "--data", folder, "--move-up", database.url],
                          capture_output=True, text=True, timeout=PATIENCE)


def test_pointers_and_open_requests_continue_in_postgresql(embedded, database, new_server):
    wire = Wire(embedded.stubs).set_up()
    wire.push([1])
    assert wire.pull() == [1]
    wire.push([2, 3])
    request = wire.open()
    wire.push([4])
    Wire(embedded.stubs, system="erp").set_up().push([7])
    embedded.stop()

    moved = move_up(embedded.data, database)
    assert moved.returncode == 0, moved.stderr
    assert moved.stdout.startswith("deltaqd moved up systems=2 ")

    stubs = new_server(store=database.url).start().stubs
    wire = Wire(stubs)
    assert ids_in(wire.read(request)) == [2, 3]
    wire.acknowledge(request)
    assert wire.push([5]).position == 4
    assert wire.pull() == [4, 5]
    assert Wire(stubs, system="erp").pull() == [7]


def test_a_target_and_the_state_continue_too(embedded, database, new_server, new_cli, tmp_path):
    (tmp_path / "stock.toml").write_text("""
        name = "stock"
        process = "AIM"
        keep_state = true
        fields = [{name = "ID", type = "int", key = true},
                  {name = "QTY", type = "int", key_figure = true}]""")
    target = "dwh", "--into", "sqlite:dwh.db", "--as", "dso"
    deltaq = new_cli(embedded)
    deltaq("source", "apply", "stock.toml")
    deltaq("subscribe", "dwh", "stock", "--images", "full")
    deltaq("push", "stock", "-", "--id", "first", stdin="ID,QTY\n1,5\n")
    deltaq("load", *target)
    embedded.stop()
    assert move_up(embedded.data, database).returncode == 0

    deltaq = new_cli(new_server(store=database.url).start())
    deltaq("push", "stock", "-", stdin="ID,QTY\n1,7\n")
    deltaq("push", "stock", "-", "--id", "first", stdin="ID,QTY\n1,5\n")
    assert deltaq("pull", "dwh").stdout.splitlines()[1:] == ["X,1,-5", ",1,7"]
    deltaq("load", *target)
    deltaq("verify", *target)


def test_a_database_with_a_store_is_left_as_it_is(embedded, database, new_server):
    wire = Wire(new_server(store=database.url).start().stubs).set_up()
    wire.push([1])
    embedded.stop()
    refused = move_up(embedded.data, database)
    assert refused.returncode == 1 and "already holds a store" in refused.stderr
    assert wire.pull() == [1]


def test_a_folder_with_other_files_is_no_store(database, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "note").write_text("mine")
    refused = move_up(tmp_path / "home", database)
    assert refused.returncode == 1 and "there is no store in" in refused.stderr
    assert [file.name for file in (tmp_path / "home").iterdir()] == ["note"]


def test_a_copy_that_lacks_rows_is_refused_and_emptied(embedded, database, new_cli):
    orders = Orders(new_cli(embedded)).define("AIMD", "keep_state = true")
    orders.push(",1,1000,1.00")
    orders.write_back()
    embedded.stop()
    # The database drops each row of the state, and reports success.
    database.sql("""
        CREATE FUNCTION drop_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE FUNCTION install() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
          IF to_regclass('deltaq.rows') IS NOT NULL THEN
            CREATE OR REPLACE TRIGGER lossy BEFORE INSERT ON deltaq.rows
              FOR EACH ROW EXECUTE FUNCTION drop_row();
          END IF;
        END $$;
        CREATE EVENT TRIGGER lossy ON ddl_command_end WHEN TAG IN ('CREATE TABLE')
          EXECUTE FUNCTION install()""")
    refused = move_up(embedded.data, database)
    assert refused.returncode == 1 and "damaged" in refused.stderr
    assert database.sql("TABLE deltaq.catalog") == []

    database.sql("DROP EVENT TRIGGER lossy")
    assert move_up(embedded.data, database).returncode == 0


def test_a_folder_that_is_absent_or_being_served_is_refused(embedded, database, tmp_path):
    for folder in tmp_path / "mistyped", embedded.data:
        refused = move_up(folder, database)
        assert refused.returncode == 1 and str(folder) in refused.stderr
    assert not (tmp_path / "mistyped").exists()
    assert database.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'deltaq'") == []
