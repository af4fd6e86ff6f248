"""Whatever reads the whole state gives exactly the source's rows, or reports the damage."""

import contextlib
import shutil
import sqlite3
import struct
import subprocess

import pytest

from harness.orders import Orders, table
from harness.paths import BIN
from harness.waiting import PATIENCE

PARTS = 6
ROWS = [f",{key},1000,{key}.00" for key in range(1, PARTS * 200 + 1)]
TARGET = "dwh", "--into", "sqlite:dwh.db", "--as", "dso"


def fill(deltaq, after_each_part=lambda: None):
    orders = Orders(deltaq).define("AIMD", "keep_state = true")
    deltaq("subscribe", "dwh", "orders")
    deltaq("subscribe", "new", "orders")
    deltaq("load", *TARGET)
    size = len(ROWS) // PARTS
    for first in range(0, len(ROWS), size):
        orders.push(*ROWS[first:first + size])
        orders.write_back()
        after_each_part()
    deltaq("load", *TARGET)


def target_rows(folder):
    with contextlib.closing(sqlite3.connect(folder / "dwh.db")) as database:
        return [f",{key},{plant},{float(amount):.2f}" for key, plant, amount
                in database.execute("SELECT ID, PLANT, AMOUNT FROM orders ORDER BY ID")]


def reports_damage(done):
    """Any failure must be this one."""
    assert done.returncode == 0 or "damaged" in done.stderr.lower(), done.stdout + done.stderr
    return done.returncode != 0


def read_in_every_way(deltaq):
    """Checks each result that is given, and returns the ways that reported damage."""
    damaged = set()
    for way, subscription in ("full", "dwh"), ("init", "new"):
        done = deltaq("pull", subscription, "--mode", way, "--ack", status=None)
        if reports_damage(done):
            damaged.add(way)
        else:
            assert done.stdout.splitlines()[1:] == ROWS, way
    for way in "verify", "verify --repair":
        if reports_damage(deltaq(*way.split(), *TARGET, status=None)):
            damaged.add(way)
        assert target_rows(deltaq.folder) == ROWS, way
    done = deltaq("push", "orders", "-", "--snapshot", stdin=table(*ROWS[:-1]), status=None)
    if reports_damage(done):
        damaged.add("snapshot")
    else:
        delta = deltaq("pull", "dwh", status=None)
        assert reports_damage(delta) or [
            line.split(",")[1] for line in delta.stdout.splitlines()[1:]] == [str(len(ROWS))]
    return damaged


def backup_reports_damage(deltaq):
    """A backup that fails must leave nothing behind."""
    done = deltaq("backup", deltaq.folder / "backup", status=1)
    assert list(deltaq.folder.glob("backup*")) == []
    return reports_damage(done)


def move_up_reports_damage(server, database):
    """A move that fails must leave no data, and no store on which a server could start."""
    done = subprocess.run([BIN / "deltaqd", "--data", server.data, "--move-up", database.url],
                          capture_output=True, text=True, timeout=PATIENCE)
    if database.sql("SELECT to_regclass('deltaq.format')") != [(None,)]:
        assert database.sql("SELECT copying FROM deltaq.format") == [(True,)]
        for name in "catalog", "log", "rows":
            assert database.sql(f"TABLE deltaq.{name}") == []
    return reports_damage(done)


EVERY_WAY = {"full", "init", "verify", "verify --repair", "snapshot"}


@pytest.fixture
def flipped_copies(new_server, new_cli, tmp_path):
    """Yields a stopped server for each table file, with a bit flipped in its first block.

    Each restart writes one part of the rows into a file. As these do not overlap, RocksDB then
    moves them down to one level as they are.
    """
    server = new_server(data=tmp_path / "data").start()
    fill(new_cli(server), after_each_part=server.restart)
    server.stop()
    shutil.copy(tmp_path / "dwh.db", tmp_path / "loaded.db")

    def copies():
        for file in sorted(server.data.rglob("*.sst")):
            copy = new_server(data=shutil.copytree(server.data, tmp_path / file.stem))
            content = bytearray(file.read_bytes())
            content[10] ^= 1
            (copy.data / "rocksdb" / file.name).write_bytes(content)
            shutil.copy(tmp_path / "loaded.db", tmp_path / "dwh.db")
            yield copy
            copy.close()

    return copies()


def test_a_flipped_bit_in_any_table_file_shortens_no_read_and_stops_a_backup(
        flipped_copies, new_cli):
    outcomes = []
    for server in flipped_copies:
        if not server.try_start():
            assert "the store is damaged" in server.log
            continue
        deltaq = new_cli(server)
        outcomes.append(read_in_every_way(deltaq))
        assert backup_reports_damage(deltaq)
    assert outcomes.count(EVERY_WAY) >= PARTS


def test_a_flipped_bit_in_any_table_file_is_not_moved_up(flipped_copies, database):
    refusals = [move_up_reports_damage(server, database) for server in flipped_copies]
    assert all(refusals) and len(refusals) >= 2 * PARTS


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def rewrite_log(data, old, new):
    """Replaces the last `old` in the write-ahead log, and corrects its record's checksum.

    RocksDB then finds nothing wrong, as after a fault of its own or of the memory.
    """
    log = max((data / "rocksdb").glob("*.log"))
    content = bytearray(log.read_bytes())
    place = content.rindex(old)
    content[place:place + len(old)] = new
    # A block of 32 KiB holds whole records: a checksum, a length, a type and the payload.
    end = place - place % 32768
    while end <= place:
        record = end
        end += 7 + struct.unpack_from("<H", content, record + 4)[0]
    crc = crc32c(content[record + 6:end])
    struct.pack_into("<I", content, record, ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
    log.write_bytes(content)


@pytest.mark.parametrize("old, new", [
    pytest.param(b"defaultrs", b"defaultrz", id="missing"),
    pytest.param(b"\x051000", b"\x052000", id="altered"),
])
def test_a_wrong_row_that_passes_the_checksums_of_rocksdb_is_damage(
        new_server, new_cli, database, tmp_path, old, new):
    server = new_server(data=tmp_path / "data").start()
    deltaq = new_cli(server)
    fill(deltaq)
    server.kill()
    rewrite_log(server.data, old, new)

    assert move_up_reports_damage(server, database)
    server.start()
    assert backup_reports_damage(deltaq)
    assert read_in_every_way(deltaq) == EVERY_WAY


def state_key(offset):
    return f"(SELECT key FROM deltaq.rows WHERE key >= 'rs' AND key < 'rt'" \
           f" ORDER BY key OFFSET {offset} LIMIT 1)"


@pytest.mark.parametrize("harm", [
    pytest.param(f"DELETE FROM deltaq.rows WHERE key = {state_key(300)}", id="one deleted"),
    pytest.param(f"DELETE FROM deltaq.rows WHERE key >= {state_key(300)} AND key < 'rt'",
                 id="the end deleted"),
    pytest.param("DELETE FROM deltaq.rows WHERE key >= 'rs' AND key < 'rt'", id="all deleted"),
    pytest.param(f"UPDATE deltaq.rows SET value = overlay(value PLACING '2'"
                 f" FROM position('1000' IN value)) WHERE key = {state_key(300)}", id="altered"),
    pytest.param(f"UPDATE deltaq.rows SET value = (SELECT value FROM deltaq.rows"
                 f" WHERE key = {state_key(301)}) WHERE key = {state_key(300)}", id="misplaced"),
    pytest.param(f"INSERT INTO deltaq.rows SELECT system, key || 'x'::bytea, value"
                 f" FROM deltaq.rows WHERE key = {state_key(300)}", id="added"),
    pytest.param(f"UPDATE deltaq.rows SET value = '\\x000000' WHERE key = {state_key(300)}",
                 id="made a tombstone"),
])
def test_rows_that_were_changed_in_postgresql_are_damage(new_server, new_cli, database, harm):
    deltaq = new_cli(new_server(store=database.url).start())
    fill(deltaq)
    assert database.sql(harm + " RETURNING 1")
    assert read_in_every_way(deltaq) == EVERY_WAY


def entry_key(offset):
    return f"(SELECT key FROM deltaq.log WHERE key >= 'le' AND key < 'lf'" \
           f" ORDER BY key OFFSET {offset} LIMIT 1)"


@pytest.mark.parametrize("harm", [
    pytest.param(f"DELETE FROM deltaq.log WHERE key = {entry_key(0)}", id="first deleted"),
    pytest.param(f"DELETE FROM deltaq.log WHERE key = {entry_key(1)}", id="middle deleted"),
    pytest.param(f"DELETE FROM deltaq.log WHERE key = {entry_key(2)}", id="last deleted"),
    pytest.param(f"UPDATE deltaq.log SET value = (SELECT value FROM deltaq.log"
                 f" WHERE key = {entry_key(0)}) WHERE key = {entry_key(1)}", id="misplaced"),
])
def test_a_hole_in_a_queue_in_postgresql_stops_its_reader(new_server, new_cli, database, harm):
    server = new_server(store=database.url).start()
    deltaq = new_cli(server)
    orders = Orders(deltaq).define().subscribe()
    for row in ROWS[:3]:
        orders.push(row)
    assert database.sql(harm + " RETURNING 1")
    server.restart()
    assert "are missing from the request" in deltaq("pull", "dwh", "--ack", status=1).stderr
    assert orders.subscription()["pending_records"] == 3
