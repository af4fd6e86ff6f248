"""Files from a path or a watched folder."""

import os
import random
from datetime import datetime

import pytest

from feeds import ID, NOTE, QTY
from harness.waiting import wait_until

DAY = 'name = "DAY", type = "date"'


@pytest.fixture
def put(tmp_path):
    """Writes a file into inbox, as if on that day of March 2026."""
    (tmp_path / "inbox").mkdir()

    def write(name, text, day=1):
        path = tmp_path / "inbox" / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        os.utime(path, (datetime.fromisoformat(f"2026-03-{day:02}T12:00:00Z").timestamp(),) * 2)
        return path

    return write


def loaded(feed, *flags):
    return [report["file"] for report in feed.runs(*flags) if report["file"]]


def test_files_load_oldest_first_and_once_however_long_they_stay(server, feed, put):
    feed.define("FIL1").job("file:inbox/*.csv")
    put("a.csv", "ID,QTY\n1,2\n", day=2)
    put("b.csv", "qty;id\r\n1;1\r\n", day=1)
    put("notes.txt", "not data")
    assert [(run["file"], run["position"]) for run in feed.runs()] == [("b.csv", 1), ("a.csv", 2)]
    assert feed.delta() == ["A,1,1", "A,1,2"]
    feed.deltaq("purge", "items", "--force", "--yes")
    server.restart(kill=True)
    put("b.csv", "qty;id\r\n1;1\r\n", day=3)
    assert loaded(feed) == []


def test_a_reused_name_loads_again_and_both_files_are_put_away(feed, put, tmp_path):
    feed.define("FIL1").job("file:inbox", done_dir="done")
    for quantity in 1, 2, 1:
        put("sales.csv", f"ID,QTY\n1,{quantity}\n")
        feed.run()
    assert feed.delta() == ["A,1,1", "A,1,2"]
    assert os.listdir(tmp_path / "inbox") == []
    assert sorted(os.listdir(tmp_path / "done")) == ["sales.2.csv", "sales.3.csv", "sales.csv"]


def test_a_file_loads_whole_after_a_run_died_in_its_middle(server, feed, put):
    dice = random.Random(1)
    put("big.csv", "ID,QTY,NOTE\n" + "".join(f"{n},1,{dice.randbytes(500).hex()}\n"
                                             for n in range(5000)))
    feed.define("FIL1", [ID, QTY, NOTE]).job("file:inbox/*.csv").kill_a_run_after(server, 3_000_000)
    assert feed.delta() == []
    assert loaded(feed) == ["big.csv"] and loaded(feed) == []
    assert feed.ids() == list(range(5000))


def test_a_file_that_is_still_being_copied_waits_and_so_do_later_ones(feed, put):
    feed.define("FIL1").job("file:inbox/*")
    put("next.csv.part", "ID,QTY\n9,")
    with open(put("a.csv", "ID,QTY\n1,1"), "a") as copying:
        put("b.csv", "ID,QTY\n2,2\n", day=2)
        assert "a.csv is still being written" in feed.deltaq("extract", "job.toml").stderr
        assert feed.delta() == []
        copying.write("00\n")
    feed.job("file:inbox/*", settle="0s").runs()
    assert sorted(feed.delta()) == ["A,1,100", "A,2,2"]


def test_a_bad_file_stops_the_folder_until_it_is_mended(feed, put):
    feed.define("FIL0", [ID, NOTE]).job("file:inbox/*.csv")
    put("a.csv", "ID,NOTE\n1,ok\n", day=1)
    put("b.csv", b"ID,NOTE\n2,ok\n3,Ren\xe9\n", day=2)
    put("c.csv", "ID,NOTE\n4,ok\n", day=3)
    said = feed.refusal()
    assert "inbox/b.csv, line 3, column 6: the byte 0xE9" in said and "--encoding" in said
    assert feed.ids() == [1] and "0xE9" in feed.status()["error"]
    feed.job("file:inbox/*.csv", file={"encoding": "windows-1252"})
    assert loaded(feed) == ["b.csv", "c.csv"]
    assert feed.delta() == [",2,ok", ",3,René", ",4,ok"]


def test_a_refused_file_lists_its_later_problems_too(feed, put):
    feed.define("FIL0", [ID, NOTE]).job("file:inbox/*.csv")
    put("a.csv", "ID,NOTE\none,ok\n2,ok\n,ok\n4\n")
    said = feed.refusal()
    assert [line for line in range(1, 6) if f"a.csv, line {line}" in said] == [2, 4, 5]


def test_a_generic_delta_filters_the_rows_of_growing_exports(feed, put):
    feed.define("FIL1", [ID, QTY, DAY])
    feed.job("file:inbox/*.csv", generic_delta={"field": "DAY", "type": "day"})
    rows = ["ID;QTY;DAY\n", "1;1;01.03.2026\n", "2;1;02.03.2026\n", "3;1;02.03.2026\n",
            "4;1;03.03.2026\n", "5;1;04.03.2026\n"]
    put("a.csv", "".join(rows[:3]), day=2)
    report = feed.run()
    assert [report[key] for key in ("read", "selected", "held_back")] == [2, 1, 1]
    put("b.csv", "".join(rows[:5]), day=3)
    put("c.csv", "".join(rows), day=5)
    report = feed.runs()[-1]
    assert [report[key] for key in ("read", "selected", "pointer")] == [5, 2, "2026-03-04"]
    assert loaded(feed) == [] and feed.ids() == [1, 2, 3, 4, 5]


def test_a_refused_record_is_found_at_its_line_although_rows_were_filtered(feed, put):
    feed.define("FIL0", [ID, QTY])
    feed.job("file:inbox/*.csv", generic_delta={"field": "QTY", "type": "number"})
    feed.run("--set-pointer", 5)
    put("a.csv", "ID,QTY\n1,1\n2,9\n3,2\n,8\n")
    assert "inbox/a.csv, line 5, field ID" in feed.refusal()


def test_a_snapshot_file_may_return_to_an_earlier_content(feed, put):
    feed.define("FULL").job("file:inbox/stock.csv", snapshot={})
    for rows, expected in [("1,5\n2,6\n", [",1,5", ",2,6"]), ("1,5\n", ["D,2,"]),
                           ("1,5\n2,6\n", [",2,6"])]:
        put("stock.csv", "ID,QTY\n" + rows)
        assert loaded(feed) == ["stock.csv"] and loaded(feed) == []
        assert feed.delta() == expected


def test_a_follower_watches_its_folder(feed, put, tmp_path):
    feed.define("FIL1").job("file:inbox/*.csv", every="20ms", settle="0s", done_dir="inbox/done")
    followers = [feed.spawn("--follow") for _ in range(2)]
    for n in range(5):
        put("next.tmp", f"ID,QTY\n{n},1\n").rename(tmp_path / "inbox" / f"{n}.csv")
        wait_until(lambda: not (tmp_path / "inbox" / f"{n}.csv").exists(), "the file to be moved")
    assert feed.ids() == [0, 1, 2, 3, 4]
    assert [follower.poll() for follower in followers] == [None, None]
    assert sorted(os.listdir(tmp_path / "inbox" / "done")) == [f"{n}.csv" for n in range(5)]


def test_paths_start_at_the_job_file_and_a_missing_folder_is_an_error(feed, put, tmp_path):
    feed.define("FIL1").job("file:../inbox/*.csv")
    (tmp_path / "jobs").mkdir()
    (tmp_path / "job.toml").rename(tmp_path / "jobs" / "job.toml")
    put("a.csv", "ID,QTY\n1,1\n")
    feed.deltaq("extract", "jobs/job.toml")
    assert feed.ids() == [1]
    assert "cannot read outbox:" in feed.job("file:outbox/*.csv").refusal()
