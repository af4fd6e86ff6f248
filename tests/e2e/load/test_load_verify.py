"""verify finds every difference and no false one, and --repair mends them."""

import concurrent.futures
import threading

import pytest

from warehouses import DATABASES, ITEM_FIELDS, on


def differences(report):
    return {each["key"]["ID"]: (each["kind"], each["fields"])
            for each in report["sources"][0]["differences"]}


@pytest.mark.parametrize("warehouse, kind", [(name, "dso") for name in DATABASES] +
                         [("sqlite", "dso-sum"), ("sqlite", "cube")], indirect=["warehouse"])
def test_edited_rows_are_found_and_repaired(pipeline, kind):
    pipeline.start()
    pipeline.push(",1,a,1", ",2,a,2", ",3,a,3", ",4,a,4", ",5,a,5")
    pipeline.load(kind)
    # Neither the count nor the total changes.
    for edit in ('UPDATE items SET "AMOUNT" = 1.01 WHERE "ID" = 1',
                 'UPDATE items SET "PLANT" = NULL WHERE "ID" = 2',
                 'UPDATE items SET "ID" = 9, "AMOUNT" = 2.99 WHERE "ID" = 3'):
        pipeline.warehouse.sql(edit)
    assert differences(pipeline.verify(kind, status=1)) == {
        "1": ("changed", [{"field": "AMOUNT", "source": "1.00", "target": "1.01"}]),
        "2": ("changed", [{"field": "PLANT", "source": "a", "target": None}]),
        "3": ("missing", []),
        "9": ("extra", []),
    }
    report = pipeline.verify(kind, "--repair")
    assert report["equal"] and report["repaired"]
    assert pipeline.warehouse.amounts() == {1: 1, 2: 2, 3: 3, 4: 4, 5: 5}
    assert not pipeline.verify(kind, "--repair")["repaired"]


def test_the_report_lists_some_keys_and_counts_all(pipeline):
    pipeline.start()
    pipeline.push(",1,a,1", ",2,a,2", ",3,a,3")
    pipeline.load("dso")
    pipeline.warehouse.sql("UPDATE items SET AMOUNT = 'much'")
    report = pipeline.deltaq(*pipeline.arguments("verify", "dso", "--limit", 1), status=1).stdout
    assert report.splitlines()[-2:] == ["changed ID=1; AMOUNT is 'much', not '1.00'",
                                        "differs in 3 keys at position 1"]


def test_a_sum_that_is_no_number_is_repaired_and_never_added_to(pipeline):
    pipeline.start()
    pipeline.push(",1,a,1")
    pipeline.load("dso-sum")
    pipeline.warehouse.sql("UPDATE items SET AMOUNT = 'much'")
    pipeline.push(",1,a,2")
    assert "was changed to 'much'" in pipeline.load("dso-sum", status=1).stderr
    pipeline.verify("dso-sum", "--repair")
    assert pipeline.warehouse.amounts() == {1: 2}


def test_totals_are_exact_and_per_unit(pipeline):
    most = "9" * 36 + ".99"
    pipeline.start(fields=ITEM_FIELDS[:2] + [
        {"name": "AMOUNT", "type": "decimal(38,2)", "key_figure": True, "unit": "PLANT"}])
    pipeline.push(f",1,EUR,{most}", f",2,EUR,{most}", ",3,USD,-0.05", ",4,USD,0.02")
    totals = pipeline.verify("cube")["sources"][0]["totals"]
    assert [(each["unit"], each["source"], each["target"]) for each in totals] == [
        ("EUR", *["1" + "9" * 36 + ".98"] * 2), ("USD", "-0.03", "-0.03")]


def test_a_cube_without_the_key_is_compared_by_its_characteristics(pipeline):
    pipeline.define()
    pipeline.deltaq("subscribe", "dwh", "items", "--images", "full", "--fields", "PLANT,AMOUNT")
    pipeline.push(",1,a,1", ",2,a,2", ",3,b,3")
    pipeline.load("cube")
    pipeline.push(",2,b,5")
    pipeline.verify("cube")
    pipeline.warehouse.sql("DELETE FROM items WHERE AMOUNT = 3")
    found, = pipeline.verify("cube", status=1)["sources"][0]["differences"]
    assert found["key"] == {"PLANT": "b"}


@pytest.mark.parametrize("kind, state, reason", [("psa", True, "psa"),
                                                 ("dso", False, "keep_state")])
def test_verify_needs_a_state_on_both_sides(pipeline, kind, state, reason):
    pipeline.start("ABR", keep_state=state)
    assert reason in pipeline.deltaq(*pipeline.arguments("verify", kind), status=1).stderr
    assert pipeline.subscription()["open_request"] is None


@on("sqlite", "postgresql")
def test_verify_is_exact_beside_pushes_and_a_following_loader(pipeline):
    pipeline.start()
    pipeline.load("cube")
    follower = pipeline.follow("cube")
    done = threading.Event()

    def keep_pushing():
        pushes = 0
        while not done.is_set():
            pushes += 1
            pipeline.push(f",1,a,{pushes}")
        return pushes

    with concurrent.futures.ThreadPoolExecutor() as pool:
        pushing = pool.submit(keep_pushing)
        try:
            positions = set()
            while len(positions) < 6 and not pushing.done():
                report = pipeline.verify("cube")
                positions.add(report["position"])
                # The amount is the position at which it was pushed.
                for total in report["sources"][0]["totals"]:
                    assert total["target"] == f"{report['position']}.00"
        finally:
            done.set()
    pipeline.load("cube")
    assert pipeline.warehouse.total() == pushing.result()
    assert follower.poll() is None
