"""The judge accepts a sound history, and finds each way of spoiling it."""

import copy

import pytest

from history.events import HEADERS, ITEMS, STOCK, History, Outcome, Push, Reading
from history.judge import judge


@pytest.fixture
def history():
    """LUW 3 was refused. Of the unknown ones, 4 was stored and 6 was not."""
    header = {HEADERS: [(0, 1)]}
    pushes = [
        Push(1, "a", header | {ITEMS: [(1, 10), (2, 20)], STOCK: [(7, 5)]}, 0,
             Outcome.ACKNOWLEDGED, 1),
        Push(2, "b", header | {ITEMS: [(1, 30)]}, 0, Outcome.ACKNOWLEDGED, 2),
        Push(3, "a", header, 2, Outcome.REFUSED),
        Push(4, "b", header | {ITEMS: [(1, 40)], STOCK: [(7, 2)]}, 2),
        Push(5, "a", header, 2, Outcome.ACKNOWLEDGED, 4),
        Push(6, "c", header, 2)]
    readings = [
        Reading(101, {HEADERS: [("N", 1, 0, 1), ("N", 2, 0, 1)],
                      ITEMS: [("N", 1, 1, 10), ("N", 1, 2, 20), ("N", 2, 1, 30)],
                      STOCK: [("N", 1, 7, 5)]}, end=2),
        Reading(102, {HEADERS: [("N", 4, 0, 1), ("N", 5, 0, 1)], ITEMS: [("N", 4, 1, 40)],
                      STOCK: [("X", 1, 7, -5), ("", 4, 7, 7)]}, end=4)]
    return History(pushes={push.luw: push for push in pushes}, readings={"dwh": readings},
                   idle={(2, 2)}, states=[(2, [(7, 5)]), (4, [(7, 7)])], head=4)


@pytest.fixture
def first(history):
    return history.readings["dwh"][0].records


@pytest.fixture
def second(history):
    return history.readings["dwh"][1].records


def broken(history):
    return {finding.split(":")[0] for finding in judge(history)}


def test_a_sound_history_passes_even_with_a_repeat(history):
    history.readings["dwh"].append(copy.deepcopy(history.readings["dwh"][1]))
    assert judge(history) == []


def test_an_acknowledged_luw_that_never_arrives(history, second):
    del second[HEADERS][1]
    assert broken(history) == {"lost"}


def test_a_position_without_a_luw(history):
    history.head = 5
    assert broken(history) == {"lost"}


def test_a_luw_that_comes_again_in_a_later_request(history):
    history.readings["dwh"].append(Reading(103, {HEADERS: [("N", 5, 0, 1)]}))
    assert broken(history) == {"doubled"}


def test_a_luw_that_changes_the_state_twice(history, second):
    second[STOCK] += [("X", 4, 7, -7), ("", 4, 7, 9)]
    assert broken(history) == {"doubled"}


def test_an_acknowledged_luw_that_lacks_a_record(history, first):
    del first[ITEMS][1]
    assert broken(history) == {"half"}


def test_an_unknown_luw_that_lacks_a_data_source(history, second):
    del second[STOCK]
    assert broken(history) == {"half"}


def test_a_luw_that_is_split_over_two_requests(history, first, second):
    second[ITEMS].insert(0, first[ITEMS].pop())
    assert broken(history) == {"half"}


def test_luws_against_their_positions(history):
    history.pushes[1].position, history.pushes[2].position = 2, 1
    assert broken(history) == {"reordered"}


def test_luws_in_another_order_in_one_data_source(history, first):
    first[ITEMS].insert(0, first[ITEMS].pop())
    assert broken(history) == {"reordered"}


def test_records_in_another_order_within_their_luw(history, first):
    first[ITEMS].insert(0, first[ITEMS].pop(1))
    assert broken(history) == {"reordered"}


def test_a_luw_ahead_of_one_that_was_acknowledged_before_it_began(history):
    history.pushes[4].floor = 4
    assert broken(history) == {"reordered"}


def test_one_producers_luws_in_another_order_than_it_sent_them(history, second):
    second[HEADERS].reverse()
    history.pushes[5].position = 3
    assert judge(history) == []
    history.pushes[4] = Push(4, "a", history.pushes[4].records, 2, Outcome.ACKNOWLEDGED, 4)
    assert broken(history) == {"reordered"}


def test_a_request_that_ends_elsewhere_than_it_says(history):
    history.readings["dwh"][0].end = 3
    assert broken(history) == {"reordered"}


def test_consumers_that_disagree_on_which_unknown_luw_was_stored(history):
    history.readings["other"] = [history.readings["dwh"][0],
                                 Reading(102, {HEADERS: [("N", 6, 0, 1), ("N", 5, 0, 1)]})]
    assert broken(history) == {"reordered"}


@pytest.mark.parametrize("record, rule", [(("N", 3, 0, 1), "refused"), (("N", 9, 0, 1), "invented"),
                                          (("N", 6, 0, 2), "invented")])
def test_a_record_that_should_not_exist(history, second, record, rule):
    second[HEADERS].append(record)
    assert broken(history) == {rule}


def test_a_repeat_with_other_content(history, second):
    history.readings["dwh"].append(Reading(102, second | {ITEMS: []}, end=4))
    assert broken(history) == {"repeat"}


def test_nothing_new_after_an_acknowledgement(history):
    history.idle.add((2, 4))
    assert broken(history) == {"stale"}


def test_a_before_image_that_is_not_the_row(history, second):
    second[STOCK] = [("X", 1, 7, -6), ("", 4, 7, 8)]
    assert broken(history) == {"state"}


def test_a_full_request_from_another_position(history):
    history.states.append((2, [(7, 7)]))
    assert broken(history) == {"state"}
