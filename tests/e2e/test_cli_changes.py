"""Altering subscriptions and DataSources from the command line, as deltaq pull sees it."""

import json

import pytest

KEY = 'name = "ID", type = "int", key = true'
PLANT = 'name = "PLANT", type = "text(4)", selection = true'
AMOUNT = 'name = "AMOUNT", type = "decimal(9,2)", key_figure = true'


def apply(deltaq, name, fields, *flags, status=0):
    tables = "".join(f"{{ {field} }},\n" for field in fields)
    text = f'name = "{name}"\nprocess = "AIMD"\nkeep_state = true\nfields = [\n{tables}]\n'
    return deltaq("source", "apply", "-", *flags, stdin=text, status=status)


def pull(deltaq):
    """Returns the lines of each DataSource, and the content of changes.json or None."""
    deltaq("pull", "dwh", "--out", "out", "--accept-changes", "--ack")
    folder = deltaq.folder / "out"
    described = folder / "changes.json"
    return ({file.stem: file.read_text().splitlines() for file in folder.glob("*.csv")},
            json.loads(described.read_text()) if described.exists() else None)


@pytest.fixture(autouse=True)
def loaded(deltaq):
    apply(deltaq, "orders", [KEY, PLANT, AMOUNT])
    deltaq("push", "orders", "-", stdin="ID,PLANT,AMOUNT\n1,1000,1.50\n2,2000,2.50\n")
    deltaq("subscribe", "dwh", "orders", "--where", "PLANT=1000")
    assert deltaq("pull", "dwh", "--ack").stdout.splitlines()[1:] == [",1,1000,1.50"]


def test_an_altered_subscription_moves_only_what_is_new(deltaq):
    apply(deltaq, "plants", [KEY, PLANT])
    deltaq("push", "plants", "-", stdin="ID,PLANT\n7,2000\n")
    wanted = ("subscribe", "dwh", "orders", "plants", "--where", "orders.PLANT=1000..2000")
    assert "--alter" in deltaq(*wanted, status=1).stderr
    assert deltaq.json(*wanted, "--alter")["changed_sources"] == ["orders", "plants"]
    assert "change waiting: orders, plants" in deltaq("status").stdout
    assert "--accept-changes" in deltaq("pull", "dwh", "--out", "out", status=1).stderr

    files, changes = pull(deltaq)
    assert (files["orders"][1:], files["plants"][1:]) == ([",2,2000,2.50"], [",7,2000"])
    assert [(each["name"], each["replaces_rows"]) for each in changes["sources"]] == [
        ("orders", False), ("plants", True)]
    # A script that found the old description would empty its table again.
    assert pull(deltaq)[1] is None


def test_one_datasource_is_reloaded(deltaq):
    deltaq("reset", "dwh", "--source", "orders")
    files, changes = pull(deltaq)
    assert files["orders"][1:] == [",1,1000,1.50"]
    assert changes["sources"][0]["replaces_rows"]


def test_a_backlog_survives_a_rename_and_more_places(deltaq):
    deltaq("push", "orders", "-", stdin="ID,PLANT,AMOUNT\n3,1000,3.25\n")
    fields = [KEY, 'name = "SITE", type = "text(4)", selection = true, renamed_from = "PLANT"',
              AMOUNT.replace("9,2", "11,4")]
    apply(deltaq, "orders", fields)
    assert "unchanged" in deltaq("source", "apply", "-",
                                 stdin=deltaq("source", "show", "orders").stdout).stderr
    files, changes = pull(deltaq)
    assert files["orders"] == ["RECORDMODE,ID,SITE,AMOUNT", ",3,1000,3.2500"]
    assert changes["sources"][0]["renamed_fields"] == {"SITE": "PLANT"}


def test_values_are_given_up_only_on_request(deltaq):
    assert "--drop" in apply(deltaq, "orders", [KEY, PLANT], status=1).stderr
    assert "--drop" in apply(deltaq, "orders", [KEY, PLANT], "--refill", status=1).stderr
    apply(deltaq, "orders", [KEY, PLANT], "--drop", "AMOUNT")
    assert pull(deltaq)[1]["sources"][0]["removed_fields"] == ["AMOUNT"]

    fields = [KEY, PLANT.replace("text(4)", "int")]
    assert "--refill" in apply(deltaq, "orders", fields, status=1).stderr
    assert deltaq.json("source", "show", "orders")["state_rows"] == 2
    apply(deltaq, "orders", fields, "--refill")
    assert "--snapshot" in deltaq("pull", "dwh", "--out", "out", "--accept-changes",
                                  status=1).stderr
    deltaq("push", "orders", "-", "--snapshot", stdin="ID,PLANT\n1,1000\n2,2000\n")
    files, changes = pull(deltaq)
    assert files["orders"] == ["RECORDMODE,ID,PLANT", ",1,1000"]
    assert changes["sources"][0]["replaces_rows"]
