"""Rules and histories in a pipeline."""

from decimal import Decimal

from pipelines import between

RULES = """
[{0}]
where = "amount <> 0"
[{0}.columns]
order_id = "id"
gross = {{ sql = "amount * 1.19", type = "decimal(12,2)", key_figure = true }}
name = {{ lookup = "customers", on = {{ id = "customer" }}, take = "name" }}
[{0}.checks]
not_negative = "amount > 0"
"""


def create_shop(source):
    source.sql("CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric(10,2))")
    source.sql("CREATE TABLE customers (id int PRIMARY KEY, name text)")
    source.sql("INSERT INTO customers VALUES (1, 'first')")
    source.sql("INSERT INTO orders VALUES (1, 1, 100), (2, 1, 0), (3, 1, -5)")


def orders_in(target):
    return {key: (Decimal(str(gross)), name)
            for key, gross, name in target.sql("SELECT order_id, gross, name FROM orders")}


@between("postgresql-postgresql", "sqlite-sqlite")
def test_a_table_follows_its_rules_and_is_reloaded_when_they_change(pipeline, source, target):
    create_shop(source)
    pipeline.write(RULES.format("tables.orders")).run_once()
    assert orders_in(target) == {1: (119, "first")}
    assert target.sql("SELECT id, deltaq_reason FROM orders_errors") == [
        ("3", "fails the check not_negative")]
    assert "but for 1 row set aside" in pipeline("verify").stdout

    source.sql("UPDATE orders SET amount = CASE id WHEN 1 THEN 0 ELSE 10 END")
    pipeline.run_once()
    assert orders_in(target) == dict.fromkeys([2, 3], (Decimal("11.90"), "first"))
    assert target.sql("SELECT id FROM orders_errors") == []

    (pipeline.file.parent / "rules.toml").write_text(RULES.format("orders").replace("1.19", "1.07"))
    pipeline.write('[tables.orders]\ntransform = "rules.toml"').run_once()
    assert orders_in(target) == dict.fromkeys([2, 3], (Decimal("10.70"), "first"))
    pipeline("verify")
    target.sql("UPDATE orders SET gross = 1 WHERE order_id = 2")
    assert "gross is '1.00', not '10.70'" in pipeline("verify", status=1).stdout


@between("postgresql-sqlite")
def test_a_table_without_a_key_takes_rules(pipeline, source, target):
    source.sql("CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL; "
               "INSERT INTO log VALUES (1), (1), (2), (3)")
    pipeline.write('[tables.log.columns]\nsquare = { sql = "n * n", type = "int" }').run_once()
    source.sql("DELETE FROM log WHERE n = 2")
    pipeline("verify")
    assert sorted(target.sql("SELECT square FROM log")) == [(1,), (1,), (9,)]


@between("postgresql-postgresql")
def test_a_history_has_the_times_at_which_the_source_committed(pipeline, source, target):
    def now():
        return source.sql("SELECT clock_timestamp()")[0][0]

    source.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    pipeline.write(target={"as": "history"}).run_once()
    moments = [now()]
    for statement in ["UPDATE t SET n = 1", "UPDATE t SET n = 2", "DELETE FROM t"]:
        source.sql(statement)
        moments.append(now())
    pipeline.run_once()
    versions = target.sql("SELECT n, deltaq_valid_from, deltaq_valid_to FROM t ORDER BY n")
    assert [n for n, _, _ in versions] == [0, 1, 2]
    for n, _, end in versions:
        assert moments[n] < end < moments[n + 1]
    assert [start for _, start, _ in versions[1:]] == [end for _, _, end in versions[:-1]]
    pipeline("verify")
