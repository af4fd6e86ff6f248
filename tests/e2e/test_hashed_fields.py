"""Subscriptions that receive fields as keyed hashes, judged by Python's own HMAC."""

import hmac
import json
import urllib.request

import pytest

from harness.orders import rows_of
from harness.sqlite import sqlite_runner
from harness.stubs import pb
from harness.wire import Wire

KEY = "sixteen-or-more-secret-bytes"
OTHER_KEY = "another-key-of-enough-bytes"
FIELDS = {"ID": 'type = "int", key = true', "MAIL": 'type = "text(40)", selection = true',
          "BORN": 'type = "date"', "SCORE": 'type = "decimal(5,1)"',
          "SALES": 'type = "decimal(9,2)", key_figure = true'}
HEADER = "RECORDMODE,ID,MAIL,BORN,SCORE,SALES\n"
INTO = ("--into", "sqlite:lab.db", "--as", "dso")


def hashed(text, key=KEY):
    return None if text is None else hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


def define(deltaq, fields, *flags, status=0):
    tables = "".join(f'{{ name = "{name}", {rest} }},\n' for name, rest in fields.items())
    return deltaq("source", "apply", "-", *flags, status=status, stdin=(
        f'name = "people"\nprocess = "AIMD"\nkeep_state = true\nfields = [\n{tables}]\n'))


def without(name):
    return {each: rest for each, rest in FIELDS.items() if each != name}


def subscribe(deltaq, fields, *flags, key=KEY, status=0):
    (deltaq.folder / "lab.key").write_text(key + "\n")
    hashes = [word for field in fields for word in ("--hash", field)]
    hashes += ["--hash-key-file", "lab.key"] if fields else []
    return deltaq("subscribe", "lab", "people", *hashes, *flags, status=status)


def loaded(deltaq, column):
    deltaq("load", "lab", *INTO)
    rows = sqlite_runner(deltaq.folder / "lab.db")(f"SELECT {column} FROM people ORDER BY sales")
    return [value for value, in rows]


@pytest.fixture(autouse=True)
def people(deltaq):
    define(deltaq, FIELDS)
    deltaq("push", "people", "-", stdin=HEADER + ",1,änn@example.com,01.03.1980,7,1\n,2,,,,2\n")


@pytest.mark.parametrize("images", ["after", "full", "additive"])
def test_each_value_arrives_as_the_hash_of_its_canonical_spelling(deltaq, images):
    names = ["ID", "MAIL", "BORN", "SCORE"]
    subscribe(deltaq, ["id", "people.MAIL", "BORN", "SCORE"], "--images", images)
    deltaq("subscribe", "clear", "people", "--images", images)
    for changes in "", ',1,"",1980-03-01,7,3\nD,2,,,,\n' + ",3,c@example.com,,,4\n" * 3000:
        deltaq("push", "people", "-", stdin=HEADER + changes)
        clear, got = ([json.loads(line) for line in deltaq(
            "pull", name, "--ack", "--format", "jsonl").stdout.splitlines()]
            for name in ("clear", "lab"))
        assert len(clear) >= 2
        assert got == [row | {name: hashed(None if row[name] is None else str(row[name]))
                              for name in names} for row in clear]


def test_a_target_with_a_hashed_key_follows_changes_and_verifies(deltaq):
    subscribe(deltaq, ["ID"])
    assert loaded(deltaq, "id") == [hashed("1"), hashed("2")]
    deltaq("push", "people", "-", stdin=HEADER + "D,1,,,,\n,2,,,,5\n,3,,,,3\n")
    assert loaded(deltaq, "id") == [hashed("3"), hashed("2")]
    deltaq("verify", "lab", *INTO)


def test_what_would_leak_or_cannot_work_is_refused(deltaq):
    for fields, flags, key, words in [
        (["SALES"], [], KEY, "key figure"), (["MIAL"], [], KEY, "no field"),
        (["MAIL", "mail"], [], KEY, "twice"), (["MAIL"], [], "fifteen-bytes-x", "16 to 1024"),
        (["MAIL"], [], "", "16 to 1024"), (["MAIL"], [], "x" * 1025, "16 to 1024"),
        (["MAIL"], ["--where", "MAIL~a*"], KEY, "is hashed"),
    ]:
        assert words in subscribe(deltaq, fields, *flags, key=key, status=1).stderr
    deltaq("subscribe", "lab", "people", "--hash", "MAIL", status=2)
    subscribe(deltaq, ["MAIL"])
    assert "is hashed" in deltaq("pull", "lab", "--mode", "full", "--where", "MAIL~ä*",
                                 status=1).stderr


def test_a_renamed_field_stays_hashed(deltaq):
    subscribe(deltaq, ["MAIL"])
    loaded(deltaq, "mail")
    define(deltaq, without("MAIL") | {"POST": 'type = "text(60)", renamed_from = "MAIL"'})
    deltaq("push", "people", "-", stdin="ID,POST,BORN,SCORE,SALES\n3,c@example.com,,,3\n")
    assert loaded(deltaq, "post") == [hashed("änn@example.com"), None, hashed("c@example.com")]


def test_a_dropped_field_comes_back_hashed(deltaq, server):
    subscribe(deltaq, ["BORN"])
    define(deltaq, without("BORN"), "--drop", "BORN")
    assert loaded(deltaq, "id") == [1, 2]
    assert "unchanged" in subscribe(deltaq, ["BORN"], "--alter").stderr
    as_figure = {"BORN": 'type = "int", key_figure = true'}
    assert "key figure" in define(deltaq, without("BORN") | as_figure, status=1).stderr
    server.stop()
    server.start()
    define(deltaq, FIELDS)
    deltaq("push", "people", "-", stdin=HEADER + ",2,,1999-12-31,,2\n")
    assert loaded(deltaq, "born") == [None, hashed("1999-12-31")]


@pytest.mark.parametrize("field, values", [("ID", [1, 2]), ("MAIL", ["änn@example.com", None])])
def test_each_change_of_the_hashes_reloads_the_target(deltaq, field, values):
    subscribe(deltaq, [])
    assert loaded(deltaq, field) == values
    for key in KEY, OTHER_KEY, None:
        fields = [field] if key else []
        assert "hashes change" in subscribe(deltaq, fields, "--alter", "--no-data",
                                            key=key or "", status=1).stderr
        subscribe(deltaq, fields, "--alter", key=key or "")
        assert loaded(deltaq, field) == [
            hashed(str(value), key) if key and value else value for value in values]


def test_a_new_spelling_of_a_hashed_field_reloads_the_target(deltaq):
    subscribe(deltaq, ["SCORE"])
    assert loaded(deltaq, "score") == [hashed("7.0"), None]
    define(deltaq, FIELDS | {"SCORE": 'type = "decimal(6,2)"'})
    assert loaded(deltaq, "score") == [hashed("7.00"), None]


def test_going_back_without_data_cannot_mix_two_keys(deltaq):
    subscribe(deltaq, ["MAIL"])
    deltaq("pull", "lab", "--ack")
    subscribe(deltaq, ["MAIL"], "--alter", key=OTHER_KEY)
    pull = "pull", "lab", "--out", "out", "--accept-changes"
    deltaq(*pull)
    subscribe(deltaq, ["MAIL"], "--alter", "--no-data", "--where", "ID=1")
    deltaq("ack", "lab")
    deltaq(*pull)
    rows = rows_of((deltaq.folder / "out" / "people.csv").read_text())
    assert [row["MAIL"] for row in rows] == [hashed("änn@example.com")]


def test_no_answer_and_no_log_line_has_the_key(deltaq, server):
    said = [subscribe(deltaq, ["MAIL"]), subscribe(deltaq, ["MAIL"], key=OTHER_KEY, status=1),
            subscribe(deltaq, ["MAIL", "BORN"], "--alter"), deltaq("pull", "lab"),
            deltaq("status", "--json"), deltaq("requests", "lab", "--json")]
    texts = [done.stdout + done.stderr for done in said]
    wire = Wire(server.stubs)
    described = wire.call("DescribeSubscription", subscription="lab")
    assert described.status.subscription.sources[0] == pb.SubscribedSource(
        source="people", images=pb.IMAGE_FORM_NATIVE, hashed_fields=["MAIL", "BORN"])
    texts += [str(described), str(wire.call("ListSubscriptions")), str(wire.open("lab")),
              urllib.request.urlopen(server.url + "/metrics").read().decode(), server.log]
    assert "audit: AlterSubscription" in server.log
    for secret in KEY, OTHER_KEY, "example.com":
        assert [text for text in texts if secret in text] == []
