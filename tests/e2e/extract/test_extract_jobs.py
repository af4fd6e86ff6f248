"""Commands as sources, snapshot runs, runs on request and on an interval, and their status."""

import subprocess

import pytest

from feeds import NOTE, on, on_both
from harness.paths import BIN
from harness.waiting import wait_until

NUMBER = {"field": "QTY", "type": "number"}


def script(text):
    return ["sh", "-c", text]


def test_a_command_is_told_its_window(feed):
    feed.define(fields=['name = "RUN", type = "text", key = true', NOTE])
    feed.job(command=script("echo RUN,NOTE; echo $DELTAQ_RUN,$DELTAQ_SOURCE/$DELTAQ_JOB "
                            "$DELTAQ_AFTER..$DELTAQ_THROUGH"),
             name="web", generic_delta={"field": "CHANGED", "type": "timestamp", "upper": "60s"})
    feed.run_at("09:00:00")
    feed.run_at("10:00:00")
    assert feed.delta() == [",first,items/web ..2026-03-01T08:59:00Z",
                            ",delta,items/web 2026-03-01T08:59:00Z..2026-03-01T09:59:00Z"]


def test_the_records_of_a_command_are_filtered_and_may_be_none(feed, tmp_path):
    feed.define("ADD").job(command=["cat", "out"], generic_delta=NUMBER)
    for output in '{"id":1,"qty":5}\n', "", '{"id":1,"qty":5}\n{"id":2,"qty":6}\n':
        (tmp_path / "out").write_text(output)
        feed.run()
    assert feed.delta() == ["A,1,5", "A,2,6"] and feed.status()["pointer"] == "6"


def test_a_command_that_fails_queues_nothing(feed):
    feed.define()
    records = "echo ID,QTY; echo 1,5; "
    for command, keys, expected in [
        (script(records + "echo no \\\\0351 login >&2; exit 3"), {}, "sh exited with status 3: no"),
        (script(records + "kill -9 $$"), {}, "sh was ended by signal 9"),
        (script(records + "exec sleep 600"), {"timeout": "100ms"}, "its timeout of 100ms"),
        (script(records + "echo 2,many"), {}, "the output of sh, line 3, field QTY"),
        (["./missing"], {}, "cannot run ./missing: No such file"),
    ]:
        assert expected in feed.job(command=command, generic_delta=NUMBER, **keys).refusal()
        assert expected in feed.status()["error"]
    assert feed.status()["pointer"] is None and feed.delta() == []


@on("sqlite", "postgresql", "odbc-mariadb")
def test_a_snapshot_job_queues_the_differences_and_guards_against_an_empty_table(feed, erp):
    erp.items("text")
    feed.define("FULL").job(erp.url, table="items", snapshot={}).run()
    erp.insert((1, 5, None), (2, 6, None), (3, 7, None))
    feed.run()
    assert feed.ids() == [1, 2, 3]
    erp.sql("UPDATE items SET qty = 9 WHERE id = 1")
    erp.sql("DELETE FROM items WHERE id = 2")
    feed.run()
    assert sorted(feed.delta()) == [",1,9", "D,2,"]
    erp.sql("DELETE FROM items")
    assert "--allow-mass-delete" in feed.refusal()
    feed.run("--allow-mass-delete")
    assert sorted(feed.delta()) == ["D,1,", "D,3,"]


def test_a_snapshot_leaves_alone_what_is_pushed_while_it_reads(feed):
    push = f"printf 'ID,QTY\\n1,9\\n2,9\\n' | {BIN}/deltaq push items -"
    feed.define("AIMD", keep_state=True)
    feed.job(command=script(f"printf 'ID,QTY\\n1,5\\n3,5\\n'; {push}"), snapshot={}).run()
    assert sorted(feed.delta()) == [",1,9", ",2,9", ",3,5"]


@on_both
def test_a_generic_delta_takes_a_snapshot_when_one_is_due(feed, erp):
    erp.items("integer")
    erp.insert((1, 5, 1), (2, 6, 2))
    feed.define("AIED", keep_state=True)
    feed.job(erp.url, table="items", snapshot_every="24h", generic_delta=NUMBER)
    assert feed.run()["snapshot"] and feed.ids() == [1, 2]
    erp.sql("DELETE FROM items WHERE id = 1")
    assert not feed.run()["snapshot"] and feed.delta() == []
    feed.job(erp.url, table="items", snapshot_every="1ms", generic_delta=NUMBER)
    assert feed.run()["snapshot"] and feed.delta() == ["D,1,"]


def attach(feed, log):
    with open(log, "w") as out:
        process = feed.spawn("--serve", stderr=out)
    wait_until(lambda: "attached to items" in log.read_text(), "the extractor to attach")
    return process


@on_both
def test_a_request_runs_a_serving_extractor_first_and_fails_with_it(server, feed, erp, tmp_path):
    erp.items("integer")
    erp.insert((1, 5, 1))
    extractor = attach(feed.define().table(erp, "number"), tmp_path / "log")
    assert feed.status() is None and feed.delta() == [",1,5"]
    erp.insert((2, 6, 2))
    erp.sql("ALTER TABLE items RENAME TO gone")
    assert "items" in feed.deltaq("pull", "dwh", status=1).stderr and feed.status()["failing"]
    erp.sql("ALTER TABLE gone RENAME TO items")
    server.restart(kill=True)
    wait_until(lambda: (tmp_path / "log").read_text().count("attached to") == 2, "a new attach")
    assert feed.delta() == [",2,6"]
    extractor.terminate()
    assert extractor.wait() == 0


@pytest.mark.parametrize("flag", ["--follow", "--serve"])
def test_a_job_runs_at_its_interval_and_outlives_failures(feed, erp, flag):
    erp.sql("CREATE TABLE other (id integer)")
    feed.define().job(erp.url, table="items", every="20ms", generic_delta=NUMBER)
    extractor = feed.spawn(flag, stderr=subprocess.DEVNULL)
    wait_until(lambda: (feed.status() or {}).get("failing"), "a failed run")
    erp.items()
    erp.insert((1, 5, None))
    wait_until(lambda: feed.status()["pointer"] == "5", "a run")
    extractor.terminate()
    assert extractor.wait() == 0 and feed.delta() == [",1,5"]


def test_status_and_check_show_a_job_that_fails_or_has_stopped(feed, erp):
    erp.items("integer")
    erp.insert((1, 5, 702))
    feed.define().table(erp, "number").run()
    feed.delta()
    assert feed.deltaq("check", "--max-age", "26h").stdout == ""
    assert "extractor default of items: its last success was" in feed.deltaq(
        "check", "--max-age", "0s", status=1).stdout
    erp.sql("ALTER TABLE items RENAME qty TO amount")
    feed.refusal()
    error = ("items has no column for QTY; its columns are id, amount, changed. If the column was "
             'renamed, rename the field too, with renamed_from = "QTY". If it was dropped, take '
             "the field out of the definition and apply that with --drop QTY")
    assert error in feed.deltaq("check", status=1).stdout
    assert [(problem["kind"], problem["name"]) for problem in feed.deltaq.json(
        "check", status=1)["problems"]] == [("extractor_failed", "items")]
    assert all(part in feed.deltaq("status").stdout for part in ("702", "failing", error))
    erp.sql("ALTER TABLE items RENAME amount TO qty")
    feed.run()
    status = feed.status()
    assert (status["failing"], status["error"]) == (False, error)
    assert status["success_time"] >= status["error_time"]
    feed.deltaq("check")


def test_a_job_that_contradicts_itself_is_refused_with_its_line(feed):
    feed.define()
    table = {"origin": "sqlite:erp.db", "table": "items"}
    for keys, expected in [
        (table | {"tabel": "x"}, 'job.toml, line 4: unknown key "tabel"'),
        (table, "one of [generic_delta], [change_pointers] and [snapshot]"),
        (table | {"snapshot": {}, "change_pointers": {}}, "one of [generic_delta]"),
        (table | {"query": "SELECT 1", "snapshot": {}}, "either table or query"),
        (table | {"command": ["true"]}, "either from or command"),
        (table | {"done_dir": "x", "snapshot": {}}, "done_dir is for a job that reads files"),
        (table | {"every": "soon", "snapshot": {}}, 'line 4: every: "soon" is not a duration'),
        (table | {"generic_delta": NUMBER | {"upper": 5}}, "a number has no upper interval"),
        (table | {"generic_delta": NUMBER | {"type": "day", "lower": "5h"}}, "whole days"),
        (table | {"generic_delta": NUMBER | {"time_zone": "Mars"}}, '"Mars" is no zone'),
        (table | {"snapshot": {}}, "erp.db"),
        ({"origin": "file:.", "change_pointers": {}}, "change pointers need a database's table"),
    ]:
        assert expected in feed.job(**keys).refusal()
    assert not (feed.folder / "erp.db").exists()
    assert "does not go with" in feed.refusal("--serve", "--install", status=2)
