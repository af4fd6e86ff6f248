"""Tables that keep what the source has changed or deleted, and say when that happened."""

import csv
import datetime
import io
import random
from decimal import Decimal

import pytest

from warehouses import DATABASES, ITEM_FIELDS, on


def instant(text):
    return text and datetime.datetime.fromisoformat(text).replace(tzinfo=None)


def versions_in(warehouse):
    """Each version as (ID, AMOUNT, position, from, to), in the order of keys and then of time."""
    return sorted(
        (int(key), int(position), instant(start), instant(end) or datetime.datetime.max,
         Decimal(amount))
        for key, position, start, end, amount in warehouse.sql(
            'SELECT "ID", deltaq_position, deltaq_valid_from, deltaq_valid_to, "AMOUNT" '
            "FROM items"))


def amounts_over_time(warehouse):
    """Each version as (ID, AMOUNT, whether it is current)."""
    return [(key, amount, end == datetime.datetime.max)
            for key, _, _, end, amount in versions_in(warehouse)]


@on(*DATABASES, "odbc-unknown")
def test_a_history_has_the_state_after_each_luw_with_its_commit_time(pipeline):
    chance = random.Random(22)
    pipeline.start(images="after")
    pipeline.deltaq("subscribe", "clock", "items")
    pipeline.deltaq("pull", "clock", "--ack")
    pipeline.load("history")
    state, changes = {}, []
    for position in range(1, 21):
        lines, before = [f",99,a,{position}"], dict(state)
        state[99] = position
        for number in range(chance.choice([1, 30])):
            key = chance.randrange(12)
            if chance.random() < 0.3:
                state.pop(key, None)
                lines.append(f"D,{key},,")
            else:
                state[key] = position * 100 + number
                lines.append(f",{key},a,{state[key]}")
        pipeline.push(*lines)
        changes += [(key, position, state.get(key)) for key in before.keys() | state.keys()
                    if before.get(key) != state.get(key)]
        if chance.random() < 0.3:
            pipeline.load("history")
    assert pipeline.verify("history")["equal"]

    times = {int(row["deltaq_position"]): instant(row["deltaq_commit_time"]) for row in
             csv.DictReader(io.StringIO(pipeline.deltaq("pull", "clock", "--stamps").stdout))}
    changes.sort()
    assert versions_in(pipeline.warehouse) == [
        (key, position, times[position],
         times[later] if same == key else datetime.datetime.max, amount)
        for (key, position, amount), (same, later, _) in zip(changes, [*changes[1:], (-1, 0, 0)])
        if amount is not None]


@on("sqlite", "postgresql")
def test_changes_of_one_luw_in_several_packages_give_one_version(pipeline):
    pipeline.start(fields=[*ITEM_FIELDS, {"name": "PAD", "type": "text"}], images="after")
    header = "RECORDMODE,ID,PLANT,AMOUNT,PAD"
    pipeline.push(",1,a,1,", ",2,a,1,", header=header)
    pipeline.load("history")
    pipeline.push(*(f",{key},a,{number},{'x' * 100_000}" for number in range(60) for key in (1, 2)),
                  "D,2,,,", header=header)
    pipeline.load("history")
    assert amounts_over_time(pipeline.warehouse) == [(1, 1, False), (1, 59, True), (2, 1, False)]


@on("sqlite", "postgresql", "odbc-mariadb")
def test_a_new_init_and_a_removed_field_keep_the_past(pipeline):
    pipeline.start(images="after")
    pipeline.push(",1,a,1", ",2,a,2")
    pipeline.load("history")
    pipeline.push(",1,b,3", "D,2,,")
    pipeline.deltaq("reset", "dwh", "--yes")
    pipeline.load("history")
    assert amounts_over_time(pipeline.warehouse) == [(1, 1, False), (1, 3, True), (2, 2, False)]
    first, second, _ = versions_in(pipeline.warehouse)
    assert first[2] < first[3] == second[2]

    pipeline.define(fields=[ITEM_FIELDS[0], ITEM_FIELDS[2]], flags=["--drop", "PLANT"])
    pipeline.push("1,4", header="ID,AMOUNT")
    assert pipeline.verify("history")["equal"]
    assert sorted(pipeline.warehouse.column("PLANT"), key=str) == [None, "a", "a", "b"]


@on("sqlite", "postgresql", "odbc-mariadb")
@pytest.mark.parametrize("is_loaded_first", [True, False])
def test_a_change_request_closes_the_version_of_the_last_luw(pipeline, is_loaded_first):
    pipeline.start(images="after")
    pipeline.push(",1,a,1")
    pipeline.load("history")
    pipeline.push(",1,a,2")
    if is_loaded_first:
        pipeline.load("history")
    pipeline.deltaq("subscribe", "dwh", "items", "--images", "after", "--alter",
                    "--where", "PLANT=b")
    pipeline.load("history")
    assert amounts_over_time(pipeline.warehouse) == [(1, 1, False), (1, 2, False)]


def test_a_history_cancels_a_net_delta_that_another_consumer_has_opened(pipeline):
    pipeline.start(images="after")
    pipeline.load("history")
    pipeline.push(",1,a,1")
    pipeline.push(",1,a,2")
    pipeline.deltaq("pull", "dwh", "--net")
    assert "has only net changes" in pipeline.load("history").stderr
    assert amounts_over_time(pipeline.warehouse) == [(1, 1, False), (1, 2, True)]


@on(*DATABASES, "odbc-unknown")
def test_a_dso_marks_deleted_rows_and_keeps_their_last_values(pipeline):
    def rows():
        pipeline.load("dso", "--mark-deleted", "--position")
        return {int(key): (Decimal(amount), deleted in ("1", "True"), int(position))
                for key, amount, deleted, position in pipeline.warehouse.sql(
                    'SELECT "ID", "AMOUNT", deltaq_deleted, deltaq_position FROM items')}

    pipeline.start()
    pipeline.push(",1,a,1", ",2,a,2", ",3,a,3")
    assert rows() == {1: (1, False, 1), 2: (2, False, 1), 3: (3, False, 1)}
    pipeline.push("D,1,,", ",2,a,5", ",4,a,4")
    pipeline.push("D,2,,", "D,4,,")
    assert rows() == {1: (1, True, 2), 2: (5, True, 3), 3: (3, False, 1), 4: (4, True, 3)}
    pipeline.push(",1,a,6")
    assert rows()[1] == (6, False, 4)
    found, = pipeline.verify("dso", "--mark-deleted", "--position")["sources"]
    assert found["rows"] == {"source": 2, "target": 2}


def test_a_table_without_stamps_loads_beside_one_with_them(pipeline):
    pipeline.define()
    pipeline.define(name="other")
    pipeline.deltaq("subscribe", "dwh", "items", "other", "--images", "full")
    kinds = "items=history", "--as", "other=cube"
    pipeline.load(*kinds)
    for source in ("items", "other"):
        pipeline.push(",1,a,1", ",1,a,5", source=source)
    assert pipeline.verify(*kinds)["equal"]
    assert pipeline.warehouse.total("other") == 5
