"""Bad rows in files: the problems that a refusal lists, and push --reject."""

import json
import random
import re
from collections import Counter
from decimal import Decimal

import grpc
import pytest

from harness.orders import HEADER, Orders, rows_of, table
from harness.stubs import pb
from harness.wire import Wire, records

REJECT = ("--reject", "bad.csv")
SNAPSHOT = ("--snapshot", *REJECT)


def rejects(deltaq, name="bad.csv"):
    return rows_of((deltaq.folder / name).read_text())


def rejected_lines(deltaq):
    return [int(row["deltaq_line"]) for row in rejects(deltaq)]


def lines_named(message):
    return [int(line) for line in re.findall(r"^deltaq: [^,]*, line (\d+)", message, re.M)]


def amounts_by_id(lines):
    sums = Counter()
    for line in lines:
        _, key, _, amount = line.split(",")
        sums[int(key)] += Decimal(amount)
    return {key: amount for key, amount in sums.items() if amount}


@pytest.fixture
def orders(deltaq):
    return Orders(deltaq).define().subscribe()


@pytest.fixture
def stateful(deltaq):
    """It holds the rows 1 to 4."""
    made = Orders(deltaq).define("AIMD", "keep_state = true").subscribe()
    made.push(*(f",{key},1000,1.00" for key in range(1, 5)))
    made.pull()
    return made


def test_a_refusal_lists_problems_of_every_kind(orders):
    message = orders.refused("N,1,1000,1.00", "N,two,1000,much", "N,3,1000", "N,,1000,1.00",
                             "A,5,1000,1.00", "X,6,1000,-1.00", "N,7,10000,1.00", "N,8,1000,1.00")
    assert lines_named(message) == [3, 3, 4, 5, 6, 7, 8], message
    assert message.splitlines()[0] == orders.refused("N,1,1000,1.00", "N,two,1000,1.00").strip()
    assert orders.pull() == []


@pytest.mark.parametrize("bad_row", ["N,1,1000,much", "N,,1000,1.00"])
@pytest.mark.parametrize("count", [20, 21, 500])
def test_a_refusal_lists_twenty_problems_and_says_if_there_are_more(orders, bad_row, count):
    message = orders.refused(*[bad_row] * count)
    assert lines_named(message) == list(range(2, 22))
    assert ("more problems" in message) == (count > 20)


def test_a_mended_reject_file_is_read_whatever_the_file_settings(deltaq):
    orders = Orders(deltaq, "orders")
    deltaq("source", "apply", "-", stdin='''name = "orders"\nprocess = "NEWD"
        fields = [{ name = "ID", type = "int", key = true }, { name = "DAY", type = "date" },
                  { name = "KG", type = "decimal(9,3)", key_figure = true }]
        [file]\ndecimal_separator = "comma"\nseparator = ";"\n''')
    orders.subscribe()
    done = deltaq("push", "orders", "-", *REJECT, "--json",
                  stdin="ID;DAY;KG\n1;01.03.2026;1,5\n2;31.02.2026;1,234\n")
    report = json.loads(done.stdout)
    assert (report["records"], report["rejected_rows"]) == (1, 1) and "bad.csv" in done.stderr
    written = (deltaq.folder / "bad.csv").read_text()
    assert written.startswith("RECORDMODE,ID,DAY,KG,deltaq_line,deltaq_reason\n"
                              ",2,31.02.2026,1.234,3,")
    assert "field DAY" in deltaq("push", "orders", "bad.csv", status=1).stderr
    mended = "\ufeff" + written.replace(",31.02.", ",28.02.").replace("\n", "\r\n")
    deltaq("push", "orders", "-", stdin=mended)
    assert orders.pull() == ["N,1,2026-03-01,1.500", "N,2,2026-02-28,1.234"]


@pytest.mark.parametrize("lines, rejected", [
    (["X,1,1000,much", "N,2,1000,1.00", ",1,1000,2.00", "R,1,1000,-2.00"], [2, 4, 5]),
    (["N,1,1000,1.00", "X,1,1000,-1.00", "N,2,1000,1.00", ",1,1000,much"], [3, 5]),
    (["X,one,1000,-1.00", "X,2,1000,-1.00", ",2,1000,2.00", ",1,1000,2.00"], [2, 5]),
    (["X,1,1000,-1.00", ",one,1000,2.00", "N,2,1000,1.00"], [2, 3]),
    (["X,11,1000,-1.00", ",1,1000,2.00", "N,2,1000,1.00"], [2, 3]),
    (["Q,1,1000,-1.00", ",1,1000,2.00", ",2,1000,1.00"], [2, 3]),
    (["X,1,10,00,-1.00", ",1,1000,2.00", "N,2,1000,1.00"], [2, 3]),
    (["1,1000,-1.00", ",1,1000,2.00", "N,2,1000,1.00"], [2, 3]),
    (["X,1,1000,-1.00", "R,1,1000,-1.00", "N,2,1000,1.00"], [2, 3]),
])
def test_the_images_of_a_pair_stay_together(orders, deltaq, lines, rejected):
    assert orders.push(*lines, flags=REJECT)["rejected_rows"] == len(rejected)
    assert rejected_lines(deltaq) == rejected
    assert orders.pull() == [line for at, line in enumerate(lines, 2) if at not in rejected]


def test_without_a_key_a_bad_row_takes_no_other_with_it(deltaq):
    fields = '{ name = "ID", type = "int" }, { name = "PLANT", type = "text" },' \
             '{ name = "AMOUNT", type = "decimal(9,2)", key_figure = true }'
    orders = Orders(deltaq).define("NEWD", fields=fields).subscribe()
    orders.push("N,1,1000,much", "N,1,1000,1.00", flags=REJECT)
    assert orders.pull() == ["N,1,1000,1.00"]


@pytest.mark.parametrize("seed, length", [(1, 300), (2, 300), (3, 300), (4, 60_000)])
def test_good_rows_and_mended_rows_add_up_to_the_whole_history(deltaq, seed, length):
    """The state refuses any image that comes out of order, or without its partner."""
    orders = Orders(deltaq).define("ABR", "keep_state = true").subscribe()
    dice = random.Random(seed)
    final, lines = {}, []
    for _ in range(length):
        key, amount = dice.randrange(length // 4), Decimal(dice.randrange(1, 9999)) / 100
        if key not in final:
            lines.append(f"N,{key},1000,{amount:.2f}")
        elif dice.random() < 0.2:
            lines.append(f"R,{key},1000,{-final.pop(key):.2f}")
            continue
        else:
            lines += [f"X,{key},1000,{-final[key]:.2f}", f",{key},1000,{amount:.2f}"]
        final[key] = amount
    spoilers = [lambda line: line + "~", lambda line: "~" + line,
                lambda line: line.replace(",1000,", ",1000~,")]
    spoiled = [dice.choice(spoilers)(line) if dice.random() < 0.03 else line for line in lines]

    expected, held_keys = [], set()
    for at, (line, written) in enumerate(zip(lines, spoiled)):
        key = line.split(",")[1]
        if "~" in written or (line[0] == "X" and "~" in spoiled[at + 1]):
            held_keys.add(key)
        if key in held_keys:
            expected.append(at + 2)
    assert orders.push(*spoiled, flags=REJECT)["records"] == len(lines) - len(expected)
    assert rejected_lines(deltaq) == expected

    deltaq("push", "orders", "-", stdin=(deltaq.folder / "bad.csv").read_text().replace("~", ""))
    assert amounts_by_id(orders.pull()) == final


def test_a_row_of_the_wrong_width_is_refused_until_it_is_mended(orders, deltaq):
    orders.push("N,1,1000,1,50", "N,2,1000,1.00", flags=REJECT)
    assert orders.pull() == ["N,2,1000,1.00"]
    [row] = rejects(deltaq)
    assert row["RECORDMODE"] == "?" and row["deltaq_reason"].endswith("N,1,1000,1,50")
    assert "record mode" in deltaq("push", "orders", "bad.csv", status=1).stderr


def test_json_lines_are_rejected_one_by_one(deltaq):
    orders = Orders(deltaq).define("AIMD").subscribe()
    lines = ['{"ID":1,"PLANT":"1000","AMOUNT":1.5}', '{"ID":2,"PLANT":"1000","AMOUNT":"much"}',
             '{"ID":3,"PLANT":"1000","AMOUNT":1,"COLOUR":"red"}', '{"ID":4,"AMOUNT":1}',
             '{"ID":5,"PLANT":"1000","AMOUNT":2}', '{"ID":6,"PLA']
    deltaq("push", "orders", "-", *REJECT, stdin="\n".join(lines))
    assert orders.pull() == [",1,1000,1.50", ",5,1000,2.00"]
    assert rejected_lines(deltaq) == [2, 3, 4, 6]
    assert all(lines[int(row["deltaq_line"]) - 1] in row["deltaq_reason"]
               for row in rejects(deltaq)[1:])


def test_a_spelling_that_the_rows_disagree_on_is_not_guessed(deltaq):
    orders = Orders(deltaq).define("NEWD").subscribe()
    deltaq("push", "orders", "-", *REJECT, stdin="ID;PLANT;AMOUNT\n1;1;0,5\n2;1;1.230\n3;1;2.5\n")
    assert orders.pull() == ["N,1,1,0.50", "N,3,1,2.50"]


def test_a_problem_of_the_whole_file_still_refuses_it(orders, deltaq):
    start = table("N,1,1000,1.00", "N,2,1000,much").encode()
    for content in start + b'N,3,"1000,1.00\n', start + b"N,3,\xe9,1.00\n", b"ID,PLANT\n1,1000\n":
        deltaq("push", "orders", "-", *REJECT, stdin=content, status=1)
    assert orders.pull() == [] and not list(deltaq.folder.glob("*bad.csv*"))


def test_arrow_data_takes_no_reject_file(orders, deltaq):
    orders.push("N,1,1000,1.00")
    deltaq("pull", "dwh", "--format", "arrow", "--out", "out")
    [pulled] = (deltaq.folder / "out").glob("orders.*")
    assert "is Arrow data" in deltaq("push", "orders", pulled, *REJECT, status=2).stderr


def test_what_only_the_server_can_refuse_is_rejected_too(deltaq):
    orders = Orders(deltaq).define("ABR", "keep_state = true").subscribe()
    orders.push("N,1,1000,much", "N,2,1000,1.00", "X,3,1000,-1.00", ",3,1000,2.00",
                "N,4,1000,1.00", "R,5,1000,-1.00", flags=REJECT)
    assert rejected_lines(deltaq) == [2, 4, 5, 7]
    assert "the state has no row" in rejects(deltaq)[1]["deltaq_reason"]
    assert orders.pull() == ["N,2,1000,1.00", "N,4,1000,1.00"]

    message = orders.refused("N,6,1000,much", *(f"R,{key},1000,-1.00" for key in range(10, 31)),
                             flags=["--reject", "worse.csv"])
    assert lines_named(message) == [23] and not (deltaq.folder / "worse.csv").exists()


def test_an_earlier_reject_file_is_never_replaced(orders, deltaq):
    lines, flags = ("N,1,1000,1.00", "N,2,1000,much"), [*REJECT, "--id", "monday"]
    orders.push(*lines, flags=flags)
    written = (deltaq.folder / "bad.csv").read_text()
    assert orders.push(*lines, flags=flags)["duplicate"]
    for other in ["N,3,1000,much"], ["N,3,1000,1.00"]:
        assert "bad.csv exists" in orders.refused(*other, flags=REJECT)
    assert "is pushed" in deltaq("push", "orders", "bad.csv", "--reject", "./bad.csv",
                                 status=2).stderr
    assert (deltaq.folder / "bad.csv").read_text() == written
    assert orders.pull() == ["N,1,1000,1.00"]


def test_nothing_is_stored_unless_the_reject_file_is(orders, deltaq):
    (deltaq.folder / "file").touch()
    assert "cannot write" in orders.refused("N,1,1000,1.00", "N,2,1000,much",
                                            flags=["--reject", "file/bad.csv"])
    assert orders.pull() == []
    assert orders.push("N,1,1000,1.00", flags=REJECT)["rejected_rows"] == 0
    assert not (deltaq.folder / "bad.csv").exists()


def test_each_data_source_has_its_own_reject_file(orders, deltaq):
    returns = Orders(deltaq, "returns").define().subscribe("other")
    (deltaq.folder / "in.csv").write_text(table("N,1,1000,1.00", "N,2,1000,much"))
    push = "push", "orders=in.csv", "returns=in.csv"
    assert "of its own" in deltaq(*push, *REJECT, status=2).stderr
    deltaq(*push, "--reject", "orders=a.csv", status=1)
    assert not (deltaq.folder / "a.csv").exists()
    report = deltaq.json(*push, "--reject", "orders=a.csv", "--reject", "returns=b.csv")
    assert (report["records"], report["rejected_rows"]) == (2, 2)
    assert len(rejects(deltaq, "a.csv")) == len(rejects(deltaq, "b.csv")) == 1
    assert orders.pull() == returns.pull(subscription="other") == ["N,1,1000,1.00"]


def test_a_snapshot_keeps_the_rows_that_it_rejects(stateful, deltaq):
    stateful.push(",1,1000,5.00", ",2,1000,much", ",3,1000,1.00", flags=SNAPSHOT)
    assert stateful.pull() == [",1,1000,5.00", "D,4,,"]
    assert "whole content" in deltaq("push", "orders", "bad.csv", "--snapshot", status=2).stderr


@pytest.mark.parametrize("bad_rows", [
    [",two,1000,1.00"], [",,1000,1.00"], [",2"],
    [f",{key},1000,much" for key in range(10, 10_011)]])
def test_a_snapshot_deletes_nothing_unless_it_can_name_each_key(stateful, deltaq, bad_rows):
    done = deltaq("push", "orders", "-", *SNAPSHOT, stdin=table(",1,1000,5.00", *bad_rows))
    assert "deleted no row" in done.stderr
    assert stateful.pull() == [",1,1000,5.00"]


def test_a_large_snapshot_keeps_exactly_its_rejected_rows(deltaq):
    orders = Orders(deltaq).define("AIMD", "keep_state = true")
    keys = range(120_000)
    orders.push(*(f",{key},1000,1.00" for key in keys), flags=["--snapshot"])
    orders.subscribe()
    orders.push(*(f",{key},1000,{'much' if key % 12 == 1 else '1.00'}"
                  for key in keys if key % 1000), flags=SNAPSHOT)
    assert orders.pull() == [f"D,{key},," for key in keys[::1000]]


def test_a_snapshot_of_only_bad_rows_counts_as_empty(stateful, deltaq):
    assert "--allow-mass-delete" in stateful.refused(",1,1000,much", flags=SNAPSHOT)
    assert not (deltaq.folder / "bad.csv").exists() and stateful.pull() == []


def test_the_kept_rows_are_part_of_a_named_snapshot(stateful):
    good = ",1,1000,1.00"
    flags = ["--snapshot", "--id", "monday", "--reject"]
    stateful.push(good, ",2,1000,much", flags=[*flags, "a.csv"])
    assert stateful.push(good, ",2,1000,much", flags=[*flags, "b.csv"])["duplicate"]
    assert "monday" in stateful.refused(good, ",3,1000,much", flags=[*flags, "c.csv"])


def test_a_refill_and_a_setup_need_every_row(stateful, deltaq):
    deltaq("source", "apply", "-", "--refill", stdin='''name = "orders"\nprocess = "AIMD"
        keep_state = true
        fields = [{ name = "ID", type = "int", key = true },
                  { name = "PLANT", type = "text(4)", key = true },
                  { name = "AMOUNT", type = "decimal(9,2)", key_figure = true }]''')
    assert "all its rows" in stateful.refused(",1,1000,1.00", ",2,1000,much", flags=SNAPSHOT)
    deltaq("push", "orders", "-", "--setup", *REJECT, stdin=HEADER, status=2)


def test_the_server_refuses_kept_rows_that_it_cannot_honour(server):
    wire = Wire(server.stubs).set_up(process="AIMD", keep_state=True)
    snapshot = pb.UploadHeader(snapshot=pb.Snapshot(sources=["orders"]))
    for header, keys, words in [(pb.UploadHeader(), [1], "only a snapshot"),
                                (snapshot, [""], "cannot be null"),
                                (snapshot, range(50_000), "keep all rows instead")]:
        steps = [pb.UploadRequest(header=header), pb.UploadRequest(records=records([1])),
                 pb.UploadRequest(kept_rows=pb.KeptRows(keys=records(keys))),
                 pb.UploadRequest(commit=pb.UploadCommit())]
        with pytest.raises(grpc.RpcError, match=words):
            wire.stream("Upload", steps).result()
    assert wire.pull() == []
