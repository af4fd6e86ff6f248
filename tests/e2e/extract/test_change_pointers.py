"""Triggers note keys, and a run pushes their current rows."""

import contextlib
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from subprocess import DEVNULL

import psycopg2
import pytest

from feeds import ID, NOTE, QTY, Feed, on, on_both, sqlite_erp
from harness.waiting import wait_until


@pytest.fixture
def watched(feed, erp):
    """Two rows, already extracted and pulled. QTY is watched, and NOTE is not."""
    erp.sql("CREATE TABLE items (id integer PRIMARY KEY, qty integer, note text UNIQUE)")
    erp.insert((1, 5, "a"), (2, 6, "b"))
    feed.define("A", [ID, QTY, NOTE])
    feed.job(erp.url, table="items", change_pointers={"watch": ["QTY"]}).run("--install")
    assert feed.run()["snapshot"] and feed.ids() == [1, 2]
    return feed


def changes(feed):
    assert not feed.run()["snapshot"]
    return sorted(feed.delta())


def our_objects(erp):
    catalog = ("sqlite_master" if erp.name == "sqlite" else
               "(SELECT relname AS name FROM pg_class UNION SELECT proname FROM pg_proc "
               "UNION SELECT tgname FROM pg_trigger) o")
    rows = erp.sql(f"SELECT name FROM {catalog} WHERE name LIKE 'deltaq%'")
    return sorted(name for name, in rows)


def notes(erp):
    return erp.sql(f"SELECT COUNT(*) FROM {our_objects(erp)[0]}")[0][0]


@on_both
def test_inserts_deletions_watched_fields_and_keys_are_noted(watched, erp):
    for statement, expected in [
        ("INSERT INTO items VALUES (3, 7, 'c')", [",3,7,c"]),
        ("UPDATE items SET note = 'z' WHERE id = 1", []),
        ("UPDATE items SET qty = qty", []),
        ("UPDATE items SET qty = NULL WHERE id = 1", [",1,,z"]),
        ("UPDATE items SET qty = 8 WHERE id = 1", [",1,8,z"]),
        ("UPDATE items SET id = 9 WHERE id = 2", [",9,6,b", "D,2,,"]),
        ("DELETE FROM items WHERE id = 3", ["D,3,,"]),
    ]:
        erp.sql(statement)
        assert changes(watched) == expected, statement
        assert notes(erp) == 0


@on_both
def test_triggers_are_installed_once_and_removed_whole(watched, erp):
    assert watched.run("--install") == {"changed": False}
    assert watched.run("--uninstall") == {"changed": True}
    assert our_objects(erp) == []
    assert watched.run("--uninstall") == {"changed": False}
    erp.sql("DELETE FROM items WHERE id = 1")
    assert "missing or switched off; run deltaq extract with --install" in watched.refusal()
    assert watched.run("--install") == {"changed": True}
    assert watched.run()["snapshot"] and watched.delta() == ["D,1,,"]


@on_both
def test_triggers_that_no_longer_match_the_job_are_refused(watched, erp):
    erp.sql("UPDATE items SET note = 'z' WHERE id = 1")
    assert "no longer match" in watched.job(erp.url, table="items", change_pointers={}).refusal()
    watched.run("--install")
    watched.run()
    erp.sql("UPDATE items SET note = 'y' WHERE id = 2")
    assert changes(watched) == [",1,5,z", ",2,6,y"]


@on_both
def test_rows_are_read_from_a_view_and_leave_it_as_deletions(feed, erp):
    erp.items("text")
    erp.sql("CREATE VIEW open_items AS SELECT id, qty * 10 AS qty FROM items WHERE changed = 'o'")
    feed.define("A").job(erp.url, table="open_items", change_pointers={})
    assert "name the table under it as watch_table" in feed.refusal("--install")
    feed.job(erp.url, table="open_items",
             change_pointers={"watch_table": "items", "watch": ["qty", "changed"]}).run("--install")
    feed.run()
    erp.insert((1, 5, "o"), (2, 6, "closed"))
    assert changes(feed) == [",1,50"]
    erp.sql("UPDATE items SET changed = 'closed'")
    assert changes(feed) == ["D,1,"]


@on_both
def test_names_and_keys_stay_text(feed, erp):
    table = '"it\'s ""odd""; --"'
    erp.sql(f'CREATE TABLE {table} ("a\'b\\" text, "select" text, '
            'PRIMARY KEY ("a\'b\\", "select"))')
    feed.define("A", ['name = "A", type = "text", key = true, aliases = ["a\'b\\\\"]',
                      'name = "SELECT", type = "text", key = true'])
    feed.job(erp.url, table="it's \"odd\"; --", change_pointers={}).run("--install")
    feed.run()
    erp.sql(f"INSERT INTO {table} VALUES ('x'')--', 'a'), ('x'')--', 'A')")
    assert changes(feed) == [",x')--,A", ",x')--,a"]
    erp.sql(f"DELETE FROM {table} WHERE \"select\" = 'a'")
    assert changes(feed) == ["D,x')--,a"]


@on("postgresql")
def test_a_note_that_commits_after_a_later_one_is_kept_and_read(watched, erp):
    erp.insert((700, 1, "before"))
    with erp.committed_late("INSERT INTO items VALUES (701, 1, 'late')"):
        erp.insert((702, 1, "after"))
        assert changes(watched) == [",700,1,before", ",702,1,after"]
    assert changes(watched) == [",701,1,late"]


@on("postgresql")
def test_a_note_that_commits_during_a_run_is_not_removed_unread(watched, erp):
    erp.insert((700, 1, "before"))
    with contextlib.closing(erp.connect(autocommit=False)) as holder:
        with erp.committed_late("INSERT INTO items VALUES (701, 1, 'late')"):
            erp.insert((702, 1, "after"))
            holder.cursor().execute(f"SELECT * FROM {our_objects(erp)[0]}_state FOR UPDATE")
            run = watched.spawn()
            wait_until(lambda: erp.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "the clearing")
    assert run.wait() == 0 and watched.ids() == [700, 702]
    assert changes(watched) == [",701,1,late"]


@on("postgresql")
def test_the_run_after_a_truncate_is_a_snapshot(watched, erp):
    erp.sql("TRUNCATE items")
    assert watched.run()["snapshot"] and sorted(watched.delta()) == ["D,1,,", "D,2,,"]
    assert changes(watched) == []


@on("postgresql")
def test_a_disabled_trigger_fails_the_run(watched, erp):
    erp.sql("ALTER TABLE items DISABLE TRIGGER USER")
    assert "missing or switched off" in watched.refusal()


@on("postgresql")
def test_triggers_that_were_off_between_two_runs_lead_to_a_snapshot(watched, erp):
    erp.sql("ALTER TABLE items DISABLE TRIGGER USER; DELETE FROM items WHERE id = 1; "
            "ALTER TABLE items ENABLE TRIGGER USER")
    assert "--install" in watched.refusal()
    watched.run("--install")
    assert watched.run()["snapshot"] and watched.delta() == ["D,1,,"]


@on("postgresql")
def test_a_renamed_column_never_fails_the_application_and_loses_nothing(watched, erp):
    erp.sql("ALTER TABLE items RENAME qty TO amount")
    erp.sql("UPDATE items SET amount = 9 WHERE id = 1")
    for flags in [], ["--install"]:
        assert "no column for QTY" in watched.refusal(*flags)
    erp.sql("ALTER TABLE items RENAME amount TO qty")
    assert watched.run()["snapshot"] and watched.delta() == [",1,9,a"]


@on("postgresql")
def test_the_application_needs_no_right_on_the_notes(watched, erp):
    erp.sql("CREATE ROLE shop; GRANT INSERT ON items TO shop; SET ROLE shop; "
            "INSERT INTO items VALUES (3, 7, 'c'); RESET ROLE; DROP OWNED BY shop; DROP ROLE shop")
    assert changes(watched) == [",3,7,c"]


@on("postgresql", "odbc-postgresql")
@pytest.mark.parametrize("method", [{"change_pointers": {}},
                                    {"generic_delta": {"field": "CHANGED", "type": "day"}}],
                         ids=["change_pointers", "generic_delta"])
def test_a_table_that_is_rewritten_while_a_run_waits_does_not_pass_for_empty(feed, erp, method):
    erp.items("date")
    feed.define("A").job(erp.url, table="items", **method)
    if "change_pointers" in method:
        feed.run("--install")
    feed.run_at("2026-02-01")
    erp.insert((1, 5, "2026-02-10"))
    with erp.committed_late("ALTER TABLE items ALTER qty TYPE bigint"):
        run = feed.spawn()
        wait_until(lambda: erp.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "the run to wait")
    assert run.wait() == 0 and feed.delta() == [",1,5"]


def test_a_row_that_insert_or_replace_evicts_is_deleted(watched, erp):
    erp.sql("INSERT OR REPLACE INTO items VALUES (3, 7, 'a')")
    assert changes(watched) == [",3,7,a", "D,1,,"]
    erp.sql("UPDATE OR REPLACE items SET note = 'b' WHERE id = 3")
    assert changes(watched) == ["D,2,,"]
    erp.sql("CREATE UNIQUE INDEX by_lower ON items (lower(note))")
    assert "no longer match" in watched.refusal()
    assert "by_lower is on an expression" in watched.deltaq(
        "extract", "job.toml", "--install").stderr


def test_a_restored_source_database_leads_to_a_snapshot(watched, erp, tmp_path):
    shutil.copy(tmp_path / "erp.db", tmp_path / "backup.db")
    erp.insert((3, 7, "c"))
    assert changes(watched) == [",3,7,c"]
    shutil.copy(tmp_path / "backup.db", tmp_path / "erp.db")
    assert watched.run()["snapshot"] and watched.delta() == ["D,3,,"]


def test_a_restored_server_leads_to_a_snapshot(new_server, new_cli, erp, tmp_path):
    erp.items()
    feed = Feed(new_cli(new_server(data=tmp_path / "data").start())).define("A")
    feed.job(erp.url, table="items", change_pointers={}).run("--install")
    feed.run()
    feed.deltaq("backup", tmp_path / "backup")
    erp.insert((1, 5, None))
    feed.run()
    restored = Feed(new_cli(new_server(data=tmp_path / "backup").start()))
    assert restored.run()["snapshot"] and restored.delta() == [",1,5"]


def test_two_source_systems_keep_their_own_notes(watched, new_cli, server, erp):
    other = Feed(new_cli(server))
    other.deltaq.env["DELTAQ_SYSTEM"] = "other"
    other.define("A", [ID, QTY, NOTE]).run("--install")
    other.run()
    assert other.ids() == [1, 2]
    erp.insert((3, 7, "c"))
    assert changes(watched) == changes(other) == [",3,7,c"]


def test_a_data_source_without_deletions_is_refused(feed, erp):
    erp.items()
    feed.define("AIE", keep_state=True).job(erp.url, table="items", change_pointers={})
    assert "give items the process A" in feed.refusal("--install")
    assert our_objects(erp) == []


def write_until(stop, erp, seed):
    """Transactions of a few changes each, which often commit out of order, or not at all."""
    dice = random.Random(seed)
    with contextlib.closing(erp.connect(autocommit=False)) as connection:
        while not stop.is_set():
            try:
                for _ in range(dice.randint(1, 3)):
                    connection.cursor().execute(dice.choice([
                        "INSERT INTO items VALUES (%(id)s, %(n)s) ON CONFLICT DO NOTHING",
                        "INSERT INTO items VALUES (%(id)s, %(n)s) ON CONFLICT DO NOTHING",
                        "UPDATE items SET qty = qty + %(n)s WHERE id = %(id)s",
                        "UPDATE items SET id = %(n)s WHERE id = %(id)s",
                        "DELETE FROM items WHERE id = %(id)s",
                    ]), {"id": dice.randrange(1000), "n": dice.randrange(1000)})
                stop.wait(dice.choice([0, 0, 0.005, 0.02, 0.2]))
                (connection.commit if dice.random() < 0.9 else connection.rollback)()
            except (psycopg2.errors.UniqueViolation, psycopg2.errors.DeadlockDetected):
                connection.rollback()


@on("postgresql")
def test_the_target_equals_the_table_after_late_commits_and_random_kills(feed, erp, tmp_path):
    erp.items()
    erp.insert(*((n, n, None) for n in range(0, 1000, 2)))
    feed.define("A").job(erp.url, table="items", every="20ms", change_pointers={})
    feed.run("--install")
    feed.deltaq("subscribe", "cube", "items", "--images", "full")
    # A cube keeps whatever is lost or doubled, where a later change could mend a DSO.
    load = "load", "cube", "--into", "sqlite:dwh.db", "--as", "cube"
    reports = tmp_path / "reports"

    def start_extractor():
        with open(reports, "a") as out:
            return feed.spawn("--follow", "--json", stdout=out)

    starts = [start_extractor, lambda: feed.deltaq.spawn(*load, "--follow", stderr=DEVNULL)]
    running = [start() for start in starts]
    stop, dice = threading.Event(), random.Random(1)
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write_until, stop, erp, seed) for seed in range(4)]
        try:
            for _ in range(30):
                seen = reports.stat().st_size
                wait_until(lambda: reports.stat().st_size > seen, "a run")
                stop.wait(dice.random() / 10)
                victim = dice.randrange(2)
                assert running[victim].poll() is None
                running[victim].kill()
                running[victim].wait()
                running[victim] = starts[victim]()
        finally:
            stop.set()
    for writer in writers:
        writer.result()
    for process in running:
        process.kill()
        process.wait()

    # A snapshot would hide a lost note.
    late_runs = reports.read_text().splitlines()[15:]
    assert not feed.run()["snapshot"] and not any('"snapshot":true' in run for run in late_runs)
    feed.deltaq(*load)
    table = dict(erp.sql("SELECT id, qty FROM items"))
    cube = sqlite_erp(tmp_path / "dwh.db").sql("SELECT ID, SUM(QTY) FROM items GROUP BY ID")
    assert {key: qty for key, qty in cube if qty} == {key: qty for key, qty in table.items() if qty}
    assert sorted(feed.delta()) == sorted(f",{key},{qty}" for key, qty in table.items())
    assert table != {n: n for n in range(0, 1000, 2)} and notes(erp) == 0
