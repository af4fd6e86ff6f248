"""deltaq push, and the commands that act on pushed LUWs."""

import os

import pytest

from harness.orders import Orders, table

ALL_TYPES = "".join(
    f'{{ name = "{name.upper()}", type = "{name}{size}" }},' for name, size in [
        ("text", ""), ("numc", "(4)"), ("int", ""), ("decimal", "(38,3)"), ("float", ""),
        ("bool", ""), ("date", ""), ("time", ""), ("timestamp", ""), ("bytes", "")])
EVERY_TYPE = '''\
RECORDMODE,TEXT,NUMC,INT,DECIMAL,FLOAT,BOOL,DATE,TIME,TIMESTAMP,BYTES
N," a,""b""\nÄ ",0007,-9007199254740993,1.234,0.5,true,0001-01-01,24:00:00,\
2026-03-01T12:30:00.0000001Z,00ff
N,"",,,,,,,,,
N,,,,,,,,,,
'''


@pytest.fixture
def stateful(deltaq):
    return Orders(deltaq).define("AIMD", "keep_state = true").subscribe("dwh", "--images", "full")


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_push_reads_back_what_pull_writes(deltaq, form):
    for name in "first", "second":
        Orders(deltaq, name).define("NEWD", fields=ALL_TYPES).subscribe(name)
    deltaq("push", "first", "-", stdin=EVERY_TYPE)
    deltaq("push", "second", "-", stdin=deltaq("pull", "first", "--format", form).stdout)
    assert deltaq("pull", "second").stdout == EVERY_TYPE

    first, empty, null = (record["values"] for record in deltaq.json("peek", "first")["records"])
    assert [first[name] for name in ("INT", "DECIMAL", "FLOAT", "BOOL", "NUMC")] == [
        -9007199254740993, "1.234", 0.5, True, "0007"]
    assert empty["TEXT"] == "" and set(null.values()) == {None}


def test_bad_input_names_its_line_and_stores_nothing(deltaq):
    orders = Orders(deltaq).define().subscribe()
    for line, words in [
        ("N,two,1000,1.00", ["line 3", "ID", "two"]),
        ("N,2,12345,1.00", ["line 3", "PLANT"]),
        ("N,2,1000,1.0051", ["line 3", "AMOUNT"]),
        ("A,2,1000,1.00", ["line 3", "ABR"]),
        ("Q,2,1000,1.00", ["line 3", "Q"]),
        ("X,2,1000,-1.00", ["line 3", "after image"]),
        ("N,2,1000", ["line 3"]),
    ]:
        message = orders.refused("N,1,1000,1.00", line)
        assert all(word in message for word in words), message
    for content, words in [
        (table("N,1,1000,1.00").encode() + b"N,2,\xe9,1.00\n", ["line 3", "--encoding"]),
        ("ID,PLANT,AMOUNT,COLOUR\n1,1000,1.00,red\n", ["COLOUR", "--allow-unknown-columns"]),
        ("ID,PLANT\n1,1000\n", ["AMOUNT", "--allow-missing-columns"]),
    ]:
        message = deltaq("push", "orders", "-", stdin=content, status=1).stderr
        assert all(word in message for word in words), message
    assert "nowhere.csv" in deltaq("push", "orders", "nowhere.csv", status=1).stderr
    assert "odrers" in deltaq("push", "odrers", "-", stdin=table(), status=1).stderr
    assert orders.push("N,1,1000,1.00")["position"] == 1


def test_a_streamed_file_is_refused_whole_at_the_line_of_its_fault(deltaq):
    orders = Orders(deltaq).define().subscribe()
    lines = [f"N,{each},1000,1.00" for each in range(150_000)]
    assert "line 140002" in orders.refused(*lines[:140_000], "A,1,1000,1.00", *lines[140_000:])
    assert orders.push(*lines)["position"] == 1
    assert orders.pull() == lines


def test_a_named_luw_is_stored_once(deltaq):
    orders = Orders(deltaq).define().subscribe()
    reports = [orders.push("N,1,1000,1.00", flags=["--id", "doc-1"]) for _ in range(2)]
    assert [(each["position"], each["duplicate"]) for each in reports] == [(1, False), (1, True)]
    assert "doc-1" in orders.refused("N,1,1000,2.00", flags=["--id", "doc-1"])
    assert "UTF-8" in orders.refused("N,1,1000,2.00", flags=["--id", os.fsdecode(b"\xe9")])
    assert orders.pull() == ["N,1,1000,1.00"]


def test_files_of_several_sources_are_one_luw(deltaq, tmp_path):
    headers, items = Orders(deltaq, "hdr").define(), Orders(deltaq, "itm").define()
    (tmp_path / "h.csv").write_text(table("N,1,1000,1.00"))
    (tmp_path / "i.csv").write_text(table("N,1,1000,1.00", "D,2,,"))
    assert "i.csv, line 3" in deltaq("push", "hdr=h.csv", "itm=i.csv", status=1).stderr
    assert headers.status()["records"] == 0
    assert deltaq.json("push", "hdr=h.csv", "itm=h.csv")["records"] == 2
    assert headers.status()["head"] == items.status()["head"] == 1


def test_flags_override_the_file_table_of_the_definition(deltaq):
    orders = Orders(deltaq).define(settings='file = { encoding = "latin1" }').subscribe()
    deltaq("push", "orders", "-", stdin="ID;PLANT;AMOUNT\n1;Köln;1\n".encode("latin1"))
    deltaq("push", "orders", "-", "--encoding", "utf-8", stdin="ID;PLANT;AMOUNT\n2;Köln;1\n")
    assert orders.pull() == [",1,Köln,1.00", ",2,Köln,1.00"]


def test_a_snapshot_queues_only_the_differences(stateful):
    stateful.push(",1,1000,1.00", ",2,1000,2.00", ",3,1000,3.00", ",4,2000,4.00")
    stateful.pull()
    stateful.push(",1,1000,1.00", ",2,1000,7.00", flags=["--snapshot", "--where", "PLANT=1000"])
    assert stateful.pull() == ["X,2,1000,-2.00", ",2,1000,7.00", "R,3,1000,-3.00"]


def test_a_snapshot_leaves_alone_what_was_pushed_since_its_base(stateful):
    base = stateful.push(",1,1000,1.00")["position"]
    stateful.push(",1,1000,5.00", ",2,1000,2.00")
    report = stateful.push(",1,1000,1.00", flags=["--snapshot", "--since", base])
    assert report["queued_records"] == 0


def test_a_named_snapshot_is_stored_once_although_the_head_has_moved(stateful):
    flags = ["--snapshot", "--id", "monday"]
    assert [stateful.push(",1,1000,1.00", flags=flags)["position"] for _ in range(2)] == [1, 1]


def test_an_empty_snapshot_needs_its_flag(stateful):
    stateful.push(",1,1000,1.00")
    stateful.pull()
    assert "--allow-mass-delete" in stateful.refused(flags=["--snapshot"])
    stateful.push(flags=["--snapshot", "--allow-mass-delete"])
    assert stateful.pull() == ["R,1,1000,-1.00"]


def test_a_setup_supplies_the_history_of_untouched_keys(deltaq):
    orders = Orders(deltaq).define("AIM", "keep_state = true\nawaits_setup = true")
    assert "--setup" in orders.applied.stderr
    orders.push(",1,1000,9.00")
    deltaq("subscribe", "dwh", "orders")
    assert "setup" in deltaq("pull", "dwh", status=1).stderr
    assert orders.push(",1,1000,1.00", ",2,1000,2.00", flags=["--setup"])["queued_records"] == 0
    assert orders.pull() == [",1,1000,9.00", ",2,1000,2.00"]


def test_a_mismatch_is_refused_at_its_line_or_corrected(deltaq):
    orders = Orders(deltaq).define("ABR", "keep_state = true").subscribe()
    orders.push("N,1,1000,1.00")
    wrong = "N,2,1000,1.00", "X,1,1000,-3.00", ",1,1000,4.00"
    assert "line 3" in orders.refused(*wrong)
    orders.define("ABR", 'keep_state = true\non_mismatch = "correct"')
    assert orders.push(*wrong)["corrected_mismatches"] == 1
    assert orders.pull()[-2:] == ["X,1,1000,-1.00", ",1,1000,4.00"]


def test_reverse_undoes_a_luw_once(deltaq, stateful):
    stateful.push(",1,1000,1.00")
    stateful.push(",1,1000,100.00", flags=["--id", "wrong file"])
    stateful.pull()
    assert deltaq.json("reverse", "orders", 2)["position"] == 3
    assert stateful.pull() == ["X,1,1000,-100.00", ",1,1000,1.00"]
    deltaq("reverse", "orders", 2, status=1)
    deltaq("reverse", "orders", 9, status=1)
    assert [(luw["name"], luw["reverses"]) for luw in deltaq.json("luws", "orders")["luws"]] == [
        (None, None), ("wrong file", None), (None, 2)]


def test_queued_luws_wait_for_a_collective_run(deltaq):
    orders = Orders(deltaq).define(settings='update_mode = "queued"').subscribe()
    orders.push("N,1,1000,1.00", "N,2,1000,1.00")
    assert orders.pull() == []
    assert orders.status()["waiting_luws"] == 1
    assert "waits" in deltaq("luws", "orders").stdout
    assert deltaq.json("collect", "orders")["records"] == 2
    assert len(orders.pull()) == 2
