"""Every store that make_store.py has recorded opens whole, and its work goes on."""

import contextlib
import itertools
import re
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import psycopg2
import pytest

from harness.gateway import Gateway
from harness.orders import Orders
from harness.paths import BIN, ROOT
from harness.postgres import POSTGRES_BIN

FORMAT = int(re.search(r"kFormatVersion = (\d+)", (ROOT / "storage/store.h").read_text())[1])
REMEMBER_NAMES = '[limits]\nluw_name_window = "36500d"\n'


def unpack(number, folder):
    archive = Path(__file__).with_name(f"format-{number}.tar.gz")
    subprocess.run(["tar", "-x", "--no-same-owner", "-f", archive, "-C", folder], check=True)


def restore_dump(folder, database):
    subprocess.run([POSTGRES_BIN / "psql", "--quiet", "--set=ON_ERROR_STOP=1",
                    "--file", folder / "store.sql", database.url], check=True)


def server_on(number, store, request, tmp_path, new_server):
    """Returns a server on a recorded store, which has not started yet."""
    unpack(number, tmp_path)
    place = {"data": tmp_path / "data"}
    if store != "rocksdb":
        database = request.getfixturevalue("database")
        place = {"store": database.url}
    if store == "postgresql":
        restore_dump(tmp_path, database)
    if store == "moved-up":
        subprocess.run([BIN / "deltaqd", "--data", tmp_path / "data", "--move-up", database.url],
                       check=True)
        assert (tmp_path / "data/FORMAT").read_text() == f"deltaq store format {number}\n"
    return new_server(config=REMEMBER_NAMES, gateway=True, **place)


@pytest.fixture(params=[(number, store) for number in range(1, FORMAT + 1)
                        for store in ("rocksdb", "postgresql", "moved-up")],
                ids="format-{0[0]}-{0[1]}".format)
def deltaq(request, tmp_path, new_server, new_cli):
    return new_cli(server_on(*request.param, request, tmp_path, new_server).start())


def sql(file, statement):
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement).fetchall()


def test_requests_and_backlogs_go_on(deltaq):
    orders = Orders(deltaq)
    failed = orders.subscription("failing")["open_request"]
    assert (failed["state"], failed["message"]) == ("failed", "the table is locked")
    assert orders.pull(subscription="failing") == [
        "X,1,1000,-10.00", ",1,1000,11.00", "R,2,1000,-20.00"]
    assert orders.pull(subscription="failing") == ["N,4,1000,40.00,"]

    assert orders.pull(subscription="late") == [",1,1000,11.00", ",3,2000,30.00"]
    assert orders.pull(subscription="late") == [",3,2000,33.00,", ",4,1000,40.00,"]

    assert orders.pull(subscription="v3") == []
    deltaq("collect", "queued")
    assert orders.pull(subscription="v3") == ["A,1,1000,5.00"]


def test_state_names_and_a_target_go_on(deltaq, tmp_path):
    again = Orders(deltaq).push(",1,1000,10.00", ",2,1000,20.00", ",3,2000,30.00",
                                flags=["--id", "first", "--allow-missing-columns"])
    assert (again["duplicate"], again["position"]) == (True, 1)
    pushed = deltaq.json("push", "orders", "-", stdin="ID,PLANT,AMOUNT,NOTE\n3,2000,35.00,new\n")
    assert (pushed["position"], pushed["queued_records"]) == (7, 2)
    deltaq("verify", "dwh", "--into", "sqlite:warehouse.db", "--as", "cube")
    assert sql(tmp_path / "warehouse.db", "SELECT sum(AMOUNT) FROM orders") == [(86,)]


@pytest.mark.parametrize("store", ["rocksdb", "postgresql"])
def test_an_upgrade_survives_kills(store, request, tmp_path, new_server, new_cli):
    """Each try lives a little longer than the one before, until one gets ready."""
    server = server_on(1, store, request, tmp_path, new_server)
    for attempt in itertools.count():
        server.launch()
        time.sleep(0.002 * 1.15 ** attempt)
        server.kill()
        assert server.process.returncode == -signal.SIGKILL, server.log
        if server.output:
            break
    test_state_names_and_a_target_go_on(new_cli(server.start()), tmp_path)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_recorded_cluster_gets_a_second_database(number, request, tmp_path, postgres,
                                                   new_server, new_cli):
    deltaq = new_cli(server_on(number, "postgresql", request, tmp_path, new_server).start())
    assert [each["name"] for each in deltaq.json("database", "list")["databases"]] == ["main"]
    deltaq("database", "add", "second", postgres.create_database().url)
    assert deltaq.json("database", "move", "--to", "second")["moved"]
    test_state_names_and_a_target_go_on(deltaq, tmp_path)


def test_every_type_reads_as_it_did(deltaq, tmp_path):
    pulled = (tmp_path / "types.pulled.csv").read_text()
    assert len(pulled.splitlines()) == 42
    assert deltaq("pull", "typed", "--ack").stdout == pulled
    assert deltaq("pull", "typed", "--mode", "full").stdout == pulled
    assert deltaq.json("push", "types", "types.csv", "--id", "types")["duplicate"]
    assert deltaq.json("push", "types", "types.csv")["queued_records"] == 0


def test_an_extractor_goes_on_from_its_pointer(deltaq, tmp_path):
    sql(tmp_path / "erp.db", "INSERT INTO stock VALUES (3, '2000', '3.00')")
    deltaq("extract", "stock.toml")
    assert Orders(deltaq).pull(subscription="stocks") == [
        "N,1,1000,1.00", "N,2,1000,2.00", "N,3,2000,3.00"]


@pytest.mark.parametrize("store", ["rocksdb", "postgresql"])
@pytest.mark.parametrize("number", range(2, FORMAT + 1))
def test_a_pipeline_and_a_delta_link_go_on(number, store, request, tmp_path, new_server, new_cli):
    server = server_on(number, store, request, tmp_path, new_server).start()
    deltaq = new_cli(server)
    deltaq.env["DELTAQ_SYSTEM"] = "shop"
    assert "set_aside" in [each["kind"] for each in deltaq.json("check", status=None)["problems"]]
    sql(tmp_path / "shop.db", "DELETE FROM items WHERE id = 1")
    sql(tmp_path / "shop.db", "UPDATE items SET quantity = 9 WHERE id = 3")
    deltaq("pipeline", "verify", "shop.toml")
    assert sql(tmp_path / "copy.db", "SELECT id, quantity FROM items ORDER BY id") \
        == [(2, 7), (3, 9)]

    delta = Gateway(server).fetch("GET", (tmp_path / "delta-link").read_text()).json["d"]
    assert [row["AMOUNT"] for row in delta["results"]] == ["-10.00", "12.00"]


def test_a_folder_of_format_1_is_marked_and_can_be_backed_up(tmp_path, new_server, new_cli):
    unpack(1, tmp_path)
    new_cli(new_server(data=tmp_path / "data").start())("backup", tmp_path / "backup")
    for folder in "data", "backup":
        assert (tmp_path / folder / "FORMAT").read_text() == f"deltaq store format {FORMAT}\n"


def test_a_running_server_of_format_1_is_shut_out_by_the_upgrade(tmp_path, database, new_server):
    """The statements are those with which such a server claims, commits and renews its lease."""
    unpack(1, tmp_path)
    restore_dump(tmp_path, database)
    claim = "SELECT deltaq.claim('idle')"
    (token,), = database.sql(claim)
    commit = f"SELECT deltaq.hold('idle', {token})"
    renew = """INSERT INTO deltaq.servers VALUES ('old:1', 1, now() + '1 hour')
               ON CONFLICT (address) DO UPDATE SET lease_end = excluded.lease_end"""
    database.sql(commit)
    database.sql(renew)

    server = new_server(store=database.url).start()
    assert database.sql("SELECT version FROM deltaq.format") == [(FORMAT,)]
    assert database.sql("SELECT address FROM deltaq.servers") == [(server.address,)]
    for statement, error in [(commit, "the claim is void"), (claim, "upgrade this server"),
                             ("SELECT deltaq.claim('new')", "upgrade this server"),
                             (renew, "upgrade this server")]:
        with pytest.raises(psycopg2.Error, match=error):
            database.sql(statement)
