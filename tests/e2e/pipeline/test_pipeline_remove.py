"""`pipeline remove`."""

import pytest

from harness.waiting import PATIENCE
from pipelines import Pipeline, between, objects_in


@pytest.fixture(autouse=True)
def orders(source):
    source.sql("CREATE TABLE orders (id integer PRIMARY KEY, note text, amount integer)")
    source.sql("CREATE TABLE items (id integer PRIMARY KEY)")
    source.sql("INSERT INTO orders VALUES (1, 'a', 50), (2, 'b', 70)")


def on_server(deltaq):
    status = deltaq.json("status")
    return {each["name"] for each in status["sources"] + status["subscriptions"]}


@between("sqlite-sqlite", "postgresql-postgresql")
def test_remove_leaves_only_the_targets_tables_and_a_new_run_takes_them_over(
        pipeline, source, target, deltaq):
    untouched = objects_in(source)
    running = pipeline.start()
    pipeline.await_equal("orders")
    assert "pass --yes" in pipeline("remove", status=1).stderr
    assert "is running" in pipeline("remove", "--yes", status=1).stderr
    assert objects_in(source) != untouched
    running.terminate()
    running.wait(PATIENCE)

    pipeline("remove", "--yes")
    assert objects_in(source) == untouched and on_server(deltaq) == set()
    pipeline.assert_equal("orders")
    assert "nothing to remove" in pipeline("remove", "--yes").stderr

    source.sql("DELETE FROM orders WHERE id = 1")
    source.sql("ALTER TABLE orders DROP COLUMN note")
    pipeline.run_once()
    assert target.sql("SELECT id, amount FROM orders") == [(2, 70)]
    pipeline("verify")


@between("sqlite-sqlite", "postgresql-sqlite")
def test_remove_cleans_the_source_of_a_pipeline_that_the_server_has_forgotten(
        pipeline, source, target, new_server, new_cli):
    untouched = objects_in(source)
    pipeline.run_once()
    source.sql("ALTER TABLE items RENAME TO lines")
    forgotten = Pipeline(new_cli(new_server().start()), source, target)
    forgotten.write(source={"tables": ["orders"]})("remove", "--yes")
    source.sql("ALTER TABLE lines RENAME TO items")
    assert {*objects_in(source)} == {*untouched}


@between("sqlite-sqlite", "postgresql-sqlite")
def test_remove_spares_another_pipeline_on_the_same_source(pipeline, source, deltaq, tmp_path):
    other = Pipeline(deltaq, source, pipeline.target, "erp_2").write(
        '[tables.orders]\ntable = "copy"', source={"tables": ["orders"]})
    pipeline.run_once()
    other.run_once()
    source.sql("UPDATE orders SET amount = 0")
    pipeline("remove", "--yes")
    assert on_server(deltaq) == {"erp_2", "erp_2-pipeline", "erp_2_orders"}
    assert other.json("plan")["steps"] == []
    other.run_once()
    other.assert_equal("orders", "copy")


def test_a_datasource_that_another_subscription_keeps_serves_the_next_run(
        pipeline, source, target, deltaq):
    pipeline.run_once()
    deltaq("subscribe", "audit", "erp_orders", "--fields", "id,amount")
    deltaq("pull", "audit", "--ack")
    said = pipeline("remove", "--yes").stderr
    assert "erp_orders stays" in said and "audit" in said
    assert on_server(deltaq) == {"audit", "erp_orders"}

    source.sql("UPDATE orders SET amount = 99 WHERE id = 2")
    source.sql("ALTER TABLE orders DROP COLUMN note")
    pipeline.run_once()
    pipeline.assert_equal("orders")
    assert "2,99" in deltaq("pull", "audit", "--ack").stdout

    pipeline("remove", "--yes")
    deltaq("unsubscribe", "audit", "--yes")
    pipeline("remove", "--yes")
    assert on_server(deltaq) == set()


def test_a_source_that_is_away_is_cleaned_by_the_next_remove(pipeline, source, deltaq, tmp_path):
    untouched = objects_in(source)
    pipeline.run_once()
    source.path.rename(tmp_path / "away.db")
    assert "the source was not cleaned up" in pipeline("remove", "--yes", status=1).stderr
    (tmp_path / "away.db").rename(source.path)
    pipeline("remove", "--yes")
    assert objects_in(source) == untouched and on_server(deltaq) == set()


def test_a_new_run_discards_a_psas_history_only_when_told_to(pipeline, source, target, deltaq):
    pipeline.write(target={"as": "psa"}).run_once()
    source.sql("DELETE FROM orders WHERE id = 1")
    pipeline.run_once()
    pipeline("remove", "--yes")
    assert "deltaq_checkpoints" in pipeline.run_once(status=1).stderr
    assert target.sql("SELECT count(*) FROM orders") == [(3,)]
    target.sql("DELETE FROM deltaq_checkpoints WHERE subscription = 'erp'")
    deltaq("reset", "erp", "--yes")
    pipeline.run_once()
    pipeline.assert_equal("orders")
