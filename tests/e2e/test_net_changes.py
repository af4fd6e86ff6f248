"""A net delta has at most one change for each key, and leads where the whole delta leads."""

import csv
import io
import random
import sqlite3

import pytest

DEFINITION = """name = "items"
process = "{}"
keep_state = {}
fields = [{{ name = "ID", type = "int", key = true }},
          {{ name = "PLANT", type = "text", selection = true }},
          {{ name = "AMOUNT", type = "int", key_figure = true }}]
"""


def start(deltaq, *flags, process="AIMD", keep_state="true"):
    (deltaq.folder / "items.toml").write_text(DEFINITION.format(process, keep_state))
    deltaq("source", "apply", "items.toml")
    deltaq("subscribe", "feed", "items", *flags)
    deltaq("pull", "feed", "--ack")


def push(deltaq, *lines):
    deltaq("push", "items", "-", stdin="\n".join(["RECORDMODE,ID,PLANT,AMOUNT", *lines, ""]))


def pull(deltaq, *flags):
    return list(csv.reader(io.StringIO(deltaq("pull", "feed", *flags).stdout)))[1:]


def net_images(before, after):
    """The full images that lead from one state to the other, in the order of keys."""
    images = []
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) == after.get(key):
            continue
        if key in before:
            plant, amount = before[key]
            images.append(["X" if key in after else "R", str(key), plant, str(-amount)])
        if key in after:
            plant, amount = after[key]
            images.append(["" if key in before else "N", str(key), plant, str(amount)])
    return images


@pytest.mark.parametrize("plants", ["ab", "a"])
def test_a_net_delta_is_the_difference_of_two_states_and_repeats_exactly(deltaq, plants):
    chance, state = random.Random(23), {}
    start(deltaq, "--images", "full", *(["--where", "PLANT=a"] if plants == "a" else []))

    def selected():
        return {key: row for key, row in state.items() if row[0] in plants}

    def change_some():
        lines = []
        for key in chance.choices(range(40), k=chance.choice([2, 100])):
            if chance.random() < 0.3:
                state.pop(key, None)
                lines.append(f"D,{key},,")
            else:
                state[key] = chance.choice("ab"), chance.randint(1, 3)
                lines.append(",%d,%s,%d" % (key, *state[key]))
        push(deltaq, *lines)

    before = {}
    for _ in range(6):
        for _ in range(3):
            change_some()
        after = selected()
        assert pull(deltaq, "--net") == net_images(before, after)
        change_some()
        assert pull(deltaq, "--ack") == net_images(before, after)
        before = after


@pytest.mark.parametrize("process, lines, expected", [
    ("AIMD", [",1,a,1", ",1,a,2", ",2,a,1", "D,2,,"], [["", "1", "a", "2"], ["D", "2", "", ""]]),
    ("ADD", ["A,1,a,1", "A,1,a,2", "A,2,a,7"], [["A", "1", "a", "3"], ["A", "2", "a", "7"]]),
    ("ABR", ["N,1,a,1", "X,1,a,-1", ",1,a,2", "N,2,a,1", "R,2,a,-1"], [["N", "1", "a", "2"]]),
])
def test_a_source_without_state_is_netted_by_its_own_images(deltaq, process, lines, expected):
    start(deltaq, process=process, keep_state="false")
    push(deltaq, *lines)
    assert pull(deltaq, "--net") == expected


def test_a_net_delta_repeats_after_the_server_is_killed(deltaq, server):
    start(deltaq)
    push(deltaq, *(f",{number % 3},a,{number}" for number in range(3000)))
    first = pull(deltaq, "--net")
    assert [row[3] for row in first] == ["2997", "2998", "2999"]
    server.kill()
    server.start()
    assert pull(deltaq, "--ack") == first


@pytest.mark.parametrize("kind, loaded", [("dso", 10), ("psa", 300_000)])
def test_the_loader_nets_a_long_backlog_where_the_target_allows(deltaq, kind, loaded):
    start(deltaq, "--images", "after")
    deltaq("reset", "feed", "--yes")
    load = "load", "feed", "--into", "sqlite:dwh.db", "--as", kind
    deltaq(*load)
    push(deltaq, *(f",{number % 10},a,{number}" for number in range(300_000)))
    assert deltaq.json(*load)["records"] == loaded
    latest = dict(sqlite3.connect(deltaq.folder / "dwh.db").execute(
        "SELECT ID, AMOUNT FROM items ORDER BY rowid"))
    assert latest == {key: 299_990 + key for key in range(10)}
