"""Windows over a timestamp, a day or a number, and the ways in which they could lose a row."""

import random
from datetime import datetime, timedelta, timezone

import pytest

from feeds import ID, NOTE, QTY, on, on_both, sqlite_erp

TIMES = ["12:00:00", "12:00:01", "12:25:00", "12:25:01", "12:28:00", "12:28:01", "13:00:00",
         "13:00:01"]
# Pointer, run at, lower, upper; the first and last value selected, and the new pointer.
TIMESTAMP_WINDOWS = [
    ("12:00:00", "12:30:00", "0s", "120s", "12:00:01", "12:28:00", "12:28:00"),
    ("12:28:00", "13:00:00", "180s", "0s", "12:25:01", "13:00:00", "13:00:00"),
]
DAY_WINDOWS = [
    (16, 18, 2, 1, 15, 17, 17),
    (17, 19, 2, 1, 16, 18, 18),
    (16, 18, 1, 1, 16, 17, 17),
    (17, 19, 1, 1, 17, 18, 18),
    (15, 18, 1, 2, 15, 16, 16),
    (16, 19, 1, 2, 16, 17, 17),
]

on_all = on("sqlite", "postgresql", "odbc-postgresql", "odbc-mariadb")


@on_all
def test_the_windows_of_a_timestamp(feed, erp):
    erp.items("datetime" if erp.name == "odbc-mariadb" else "timestamp")
    erp.insert(*((n, 1, f"2026-03-01 {time}") for n, time in enumerate(TIMES)))
    feed.define()
    for pointer, now, lower, upper, first, last, moved in TIMESTAMP_WINDOWS:
        feed.table(erp, "timestamp", lower=lower, upper=upper)
        feed.run("--set-pointer", f"2026-03-01T{pointer}Z")
        assert feed.run_at(now)["pointer"] == f"2026-03-01T{moved}Z"
        assert feed.ids() == list(range(TIMES.index(first), TIMES.index(last) + 1))


@on_all
def test_the_windows_of_a_day(feed, erp):
    erp.items("date")
    erp.insert(*((day, 1, f"2025-12-{day}") for day in range(13, 21)))
    feed.define()
    for pointer, today, lower, upper, first, last, moved in DAY_WINDOWS:
        feed.table(erp, "day", lower=f"{lower}d", upper=f"{upper}d")
        feed.run("--set-pointer", f"2025-12-{pointer}")
        assert feed.run_at(f"2025-12-{today}T10:00:00Z")["pointer"] == f"2025-12-{moved}"
        assert feed.ids() == list(range(first, last + 1))


@on_both
def test_every_spelling_of_the_delta_field_selects_the_same_rows(feed, erp):
    spellings = [
        ("timestamp", "text", ["2026-03-01T12:00:00Z", "2026-03-01 12:10:00", "2026-03-01T12:40"]),
        ("timestamp", "text", ["2026-03-01T14:00:00+02:00", "2026-02-28T23:10:00-13:00",
                               "2026-03-01T07:40:00-05:00"]),
        ("timestamp", "text", ["20260301120000", "20260301121000", "20260301124000"]),
        ("timestamp", "bigint", [20260301120000, 20260301121000, 20260301124000]),
        ("timestamp", "text", ["20260301120000.0000000", "202603011200000000001",
                               "20260301123000.0000001"]),
        ("timestamp", "timestamptz", ["2026-03-01 13:00:00+01", "2026-03-01 13:10:00+01",
                                      "2026-03-01 13:40:00+01"]),
        ("day", "text", ["20260227", "20260228", "20260301"]),
        ("day", "integer", [20260227, 20260228, 20260301]),
        ("day", "text", ["2026-02-27", "2026-02-28", "2026-03-01"]),
        ("number", "text", ["99", "100", "0000000009"]),
    ]
    pointers = {"timestamp": "2026-03-01T12:00:00Z", "day": "2026-02-27", "number": "99"}
    feed.define()
    for kind, column, values in spellings:
        erp.items(column)
        erp.insert(*((n, 1, value) for n, value in enumerate(values)))
        feed.table(erp, kind, **({"upper": "0s"} if kind == "timestamp" else {}))
        feed.run("--set-pointer", pointers[kind])
        feed.run_at("12:30:00")
        assert feed.ids() == [1], values
        erp.sql("DROP TABLE items")


@on_both
def test_a_late_commit_arrives_once_within_the_upper_interval(feed, erp):
    erp.items()
    feed.define("ADD").table(erp, "timestamp", upper="60s").run_at("08:00:00")
    with erp.committed_late("INSERT INTO items VALUES (1, 5, '2026-03-01 09:00:00')"):
        feed.run_at("09:00:20")
    feed.run_at("09:01:20")
    feed.run_at("09:02:20")
    assert feed.delta() == ["A,1,5"]


@on_both
def test_a_snapshot_finds_later_commits_and_deletions(feed, erp):
    erp.items()
    erp.insert((1, 5, "2026-03-01 07:00:00"), (2, 6, "2026-03-01 07:00:00"))
    feed.define("AIED", keep_state=True).table(erp, "timestamp", lower="0s", upper="60s")
    with erp.committed_late("INSERT INTO items VALUES (3, 7, '2026-03-01 09:00:00')"):
        feed.run_at("09:05:00")
    assert feed.ids() == [1, 2]
    erp.sql("DELETE FROM items WHERE id = 1")
    assert feed.run_at("09:10:00")["selected"] == 0
    assert feed.run_at("09:15:00", "--snapshot")["pointer"] == "2026-03-01T09:14:00Z"
    assert sorted(feed.delta()) == [",3,7", "D,1,"]


@on_both
def test_a_number_that_commits_after_a_larger_one_arrives_through_the_lower_interval(feed, erp):
    erp.items("integer")
    feed.define(keep_state=True).table(erp, "number", lower=10)
    with erp.committed_late("INSERT INTO items VALUES (1, 1, 701)"):
        erp.insert((2, 2, 702))
        assert feed.run()["pointer"] == "702"
    assert feed.delta() == [",2,2"]
    assert feed.run()["pointer"] == "702"
    assert feed.delta() == [",1,1"]


@on_both
def test_rows_with_one_delta_value_arrive_once_although_a_run_dies_among_them(server, feed, erp):
    erp.sql("CREATE TABLE items (id integer, qty integer, note text, changed integer)")
    erp.insert(*((n, 1, random.Random(n).randbytes(300_000).hex(), 7) for n in range(5)))
    feed.define("ADD", [ID, QTY, NOTE]).table(erp, "number")
    feed.kill_a_run_after(server, 1_300_000)
    assert feed.status() is None and feed.delta() == []
    feed.run()
    feed.run()
    assert feed.ids() == [0, 1, 2, 3, 4]


@on_both
@pytest.mark.parametrize("process", ["AIE", "ADD"])
@pytest.mark.parametrize("kind, value", [("timestamp", "2026-03-01 09:00:00"),
                                         ("day", "2026-03-01")])
def test_a_row_written_within_the_second_or_day_of_a_run_arrives(feed, erp, process, kind, value):
    erp.items("text")
    erp.insert((1, 5, value))
    feed.define(process).table(erp, kind, upper="0s").run_at("09:00:00.5")
    assert feed.ids() == ([1] if process == "AIE" else [])
    erp.insert((2, 6, value))
    feed.run_at("2026-03-02T00:00:00Z")
    assert feed.ids() == [1, 2]


@on_both
def test_idle_runs_add_nothing_to_an_additive_target(feed, erp, tmp_path):
    erp.items()
    erp.insert((1, 5, "2026-03-01 09:00:00"))
    feed.define("ADD").table(erp, "timestamp", upper="0s")
    for time in "09:00:01", "09:00:01", "09:00:02", "10:00:00":
        feed.run_at(time)
        feed.deltaq("load", "dwh", "--into", "sqlite:dwh.db", "--as", "cube")
    assert sqlite_erp(tmp_path / "dwh.db").sql("SELECT SUM(QTY) FROM items") == [(5,)]


@on_both
def test_rows_that_differ_in_the_seventh_decimal_arrive_once_each(feed, erp):
    erp.items("text")
    erp.insert((1, 5, "20260301090000.0000001"), (2, 6, "20260301090000.0000002"))
    feed.define("ADD").table(erp, "timestamp", upper="60s")
    assert feed.run_at("09:01:00.0000001")["pointer"] == "2026-03-01T09:00:00.0000001Z"
    assert feed.delta() == ["A,1,5"]
    feed.run_at("09:02:00")
    assert feed.delta() == ["A,2,6"]


@on_both
def test_the_time_zone_of_the_machine_changes_nothing(feed, erp):
    erp.items("timestamptz" if erp.name == "postgresql" else "text")
    erp.insert(*((hour, 1, f"2026-03-01 {hour}:30:00") for hour in range(10, 15)))
    feed.define(fields=[ID, 'name = "CHANGED", type = "timestamp"']).table(erp, "timestamp")
    for zone in "UTC", "Europe/Berlin", "America/Los_Angeles":
        env = {"TZ": zone, "PGTZ": zone}
        feed.run("--set-pointer", "2026-03-01 12:00:00", env=env)
        feed.run("--as-of", "2026-03-01 13:00:00", env=env)
        assert feed.delta() == [",12,2026-03-01T12:30:00Z"], zone


@on_both
def test_the_repeated_hour_of_autumn_loses_and_doubles_nothing(feed, erp):
    erp.items()
    feed.define("ADD").table(erp, "timestamp", upper="0s", time_zone="Europe/Berlin")
    # Berlin's clocks went back from 03:00 to 02:00 at 01:00 UTC.
    steps = [("01:50", "25T23:55"), ("02:40", "26T00:45"), ("02:10", "26T01:15"),
             ("02:50", "26T01:55"), ("03:10", "26T02:15")]
    for n, (local, utc) in enumerate(steps):
        erp.insert((n, 1, f"2025-10-26 {local}:00"))
        feed.run_at(f"2025-10-{utc}:00Z")
    assert feed.ids() == [0, 1, 2, 3, 4]


@on_both
def test_rows_without_a_delta_value_come_with_the_first_run_and_are_reported_later(feed, erp):
    erp.items("text")
    erp.insert((1, 1, None), (2, 1, "00000000"), (3, 1, "20260227"), (4, 1, ""))
    feed.define().table(erp, "day").run_at("09:00:00")
    assert feed.ids() == [1, 2, 3, 4]
    said = feed.deltaq("extract", "job.toml", "--as-of", "2026-03-02").stderr
    assert said == ("items: after 2026-02-28, up to 2026-03-01: 0 read, 0 selected, 3 left out "
                    "with a null delta field; 0 queued as LUW 2\n")


@on_both
def test_a_pointer_of_zero_stays_and_differs_from_never(feed, erp):
    erp.items("integer")
    feed.define(keep_state=True).table(erp, "number", lower=10)
    assert feed.run()["pointer"] == "none"
    erp.insert((1, 1, 0), (2, 1, -3))
    assert [feed.run()["pointer"] for _ in range(3)] == ["0", "0", "0"]
    assert feed.ids() == [1, 2]


@on_all
def test_every_row_arrives_however_the_result_is_cut_into_pieces(feed, erp):
    erp.sql("CREATE TABLE items (id integer, note text, changed integer)")
    erp.insert(*((n, "x" * 3000, n // 100) for n in range(950)))
    assert feed.define("NEWE", [ID, NOTE]).table(erp, "number").run()["pointer"] == "9"
    assert feed.ids() == list(range(950))


@on_all
def test_sap_values_in_text_columns_keep_their_zeros(feed, erp):
    erp.sql("CREATE TABLE items (vbeln char(10), erzet char(6), aedat char(8), changed char(8))")
    erp.insert(("0000004711", "240000", "00000000", "20260228"))
    feed.define(fields=['name = "VBELN", type = "numc(10)", key = true',
                        'name = "ERZET", type = "time"', 'name = "AEDAT", type = "date"',
                        'name = "ERDAT", type = "date", aliases = ["CHANGED"]'])
    feed.table(erp, "day").run()
    assert feed.delta() == [",0000004711,24:00:00,,2026-02-28"]


@on_both
@pytest.mark.parametrize("column, value", [("bigint", 1772355600), ("text", "01.03.2026 09:00")])
def test_a_delta_field_that_no_window_could_select_is_refused(feed, erp, column, value):
    erp.items(column)
    feed.define().table(erp, "timestamp").run_at("08:00:00")
    erp.insert((1, 5, value))
    assert f'column changed: "{value}" is not a timestamp' in feed.refusal()


@on_both
def test_a_bad_row_is_named_and_moves_no_pointer(feed, erp):
    erp.sql("CREATE TABLE items (id integer, qty text, changed integer)")
    erp.insert((1, "5", 1))
    feed.define().table(erp, "number").run()
    erp.insert((2, "6", 2), (3, "many", 3))
    assert 'items, row id=3, column qty: "many" is not a number' in feed.refusal()
    assert feed.status()["pointer"] == "1" and feed.ids() == [1]


@on_both
def test_extractors_that_run_at_once_double_no_row(feed, erp):
    erp.items("integer")
    feed.define("ADD").table(erp, "number")
    for n in range(3):
        erp.insert((n, 1, n))
        assert [each.wait() for each in [feed.spawn() for _ in range(4)]] == [0] * 4
    assert feed.ids() == [0, 1, 2]


@on_all
def test_now_is_the_clock_of_the_database(feed, erp):
    erp.items("datetime" if erp.name == "odbc-mariadb" else "timestamp")
    erp.insert((1, 1, "2020-01-01 00:00:00"), (2, 1, "2099-01-01 00:00:00"))
    before = datetime.now(timezone.utc) - timedelta(seconds=301)
    report = feed.define().table(erp, "timestamp").run()
    after = datetime.now(timezone.utc) - timedelta(seconds=300)
    assert before <= datetime.fromisoformat(report["pointer"]) <= after
    assert (report["selected"], report["held_back"], feed.ids()) == (1, 1, [1])


def test_with_state_a_timestamp_is_read_again_by_default_and_queues_nothing(feed, erp):
    erp.items()
    erp.insert((1, 5, "2026-03-01 08:54:00"))
    feed.define(keep_state=True).table(erp, "timestamp").run_at("09:00:00")
    report = feed.run_at("09:01:00")
    assert (report["after"], report["through"]) == ("2026-03-01T08:50:00Z", "2026-03-01T08:56:00Z")
    assert (report["selected"], report["queued_records"]) == (1, 0)


@pytest.mark.parametrize("process", ["ADD", "NEWE"])
def test_rows_that_would_count_twice_are_never_read_twice(feed, erp, process):
    erp.items()
    feed.define(process).table(erp, "timestamp", lower="60s")
    assert "they would count twice" in feed.refusal()


def test_only_an_operator_moves_the_pointer_back_and_nobody_into_the_future(feed, erp):
    erp.items()
    erp.insert((1, 5, "2026-03-01 09:00:00"))
    feed.define().table(erp, "timestamp").run_at("10:05:00")
    assert feed.run_at("08:00:00")["pointer"] == "2026-03-01T10:00:00Z"
    assert "in the future" in feed.refusal("--as-of", "2099-01-01T00:00:00Z")
    assert "in the future" in feed.refusal("--set-pointer", "2099-01-01T00:00:00Z")
    assert "is not a timestamp" in feed.refusal("--set-pointer", "702")
    assert feed.run("--set-pointer", "never") == {"pointer": None}
    feed.run()
    assert feed.ids() == [1, 1]
    assert "move it with --set-pointer" in feed.table(erp, "number").refusal()


@on_both
def test_a_query_may_join_compute_and_give_the_record_mode(feed, erp):
    erp.items("integer")
    erp.insert((1, 5, 1), (2, 0, 2))
    query = ("SELECT id, qty * f.factor AS qty, changed, CASE qty WHEN 0 THEN 'D' END AS rocancel "
             "FROM items, (SELECT 10 AS factor) f -- a comment\n;")
    feed.define("AIED").job(erp.url, query=query,
                            generic_delta={"field": "changed", "type": "number"}).run()
    assert feed.delta() == [",1,50", "D,2,"]


def test_a_report_names_its_window_and_counts(feed, erp):
    erp.items("integer")
    erp.insert((1, 5, 7))
    feed.define().table(erp, "number").run("--set-pointer", 3)
    assert feed.run() == {
        "source": "items", "job": "default", "file": None, "snapshot": False, "after": "3",
        "through": None, "pointer": "7", "read": 1, "selected": 1, "held_back": 0,
        "without_value": 0, "queued_records": 1, "position": 1}
