"""`pipeline plan`, and the mistakes that `pipeline run` refuses before it creates anything."""

import pytest

from pipelines import Pipeline, SqliteFile, between, objects_in

ORDERS = "CREATE TABLE orders (id integer PRIMARY KEY, card text, amount integer)"


def by_name(items):
    return {item["name"]: item for item in items}


def refused(pipeline, place, words):
    """Returns the only obstacle, after checking that `run` refuses it and creates nothing."""
    def everything():
        return objects_in(pipeline.source), pipeline.deltaq.json("source", "list")

    before = everything()
    (obstacle,) = pipeline.json("plan", status=1)["obstacles"]
    assert obstacle["in"] == place and words in obstacle["problem"]
    assert words in pipeline.run_once(status=1).stderr
    assert words in pipeline("run", status=1).stderr
    assert everything() == before
    return obstacle


@between("sqlite-sqlite", "postgresql-sqlite", "postgresql-postgresql")
def test_plan_changes_nothing_and_run_does_what_it_showed(pipeline, source, target, deltaq):
    source.sql(ORDERS)
    source.sql('CREATE TABLE items (id integer PRIMARY KEY, "RECORDMODE" text, amount integer)')
    source.sql("CREATE TABLE tmp_1 (id integer PRIMARY KEY)")
    pipeline.write('[tables.orders]\nexclude_columns = ["card"]\ntable = "sales"\n'
                   '[tables.items]\nas = "cube"\nkey_figures = ["amount"]',
                   source={"exclude": ["tmp_*"]})
    before = objects_in(source), objects_in(target)
    plan, text = pipeline.json("plan"), pipeline("plan").stdout
    assert (objects_in(source), objects_in(target)) == before
    assert deltaq.json("source", "list")["sources"] == []

    items, orders = plan["tables"]
    assert plan["ok"] and plan["steps"] and all(step in text for step in plan["steps"])
    assert orders["target"].endswith("sales") and orders["key"] == ["id"]
    assert orders["method"] == ("change_pointers" if isinstance(source, SqliteFile) else "log")
    assert orders["excluded_columns"] == ["card"] and "the column card is excluded" in text
    assert (items["as"], items["key_figures"]) == ("cube", ["amount"]) and "adds up amount" in text
    assert f"RECORDMODE arrives as {items['renamed_columns']['RECORDMODE']}" in text
    assert "new to the pipeline" in orders["copy_reason"] and "Nothing is in the way" in text

    pipeline.run_once()
    for table in plan["tables"]:
        fields = deltaq.json("source", "show", table["source"])["fields"]
        assert [each["name"] for each in fields] == [c["field"] for c in table["field_changes"]]
        assert target.sql(f"SELECT count(*) FROM {table['target']}") == [(0,)]
    plan = pipeline.json("plan")
    assert plan["steps"] == []
    assert [(t["copy_reason"], t["field_changes"]) for t in plan["tables"]] == [(None, [])] * 2
    assert plan["tables"][1]["excluded_columns"] == ["card"]


@between("postgresql-postgresql")
def test_plan_shows_changed_fields_and_tables_that_do_not_flow(pipeline, source, deltaq):
    source.sql(f"{ORDERS}; CREATE TABLE old (id int PRIMARY KEY); "
               "CREATE TABLE unwanted (id int PRIMARY KEY); ALTER TABLE orders ADD note text")
    pipeline.run_once()
    source.sql("ALTER TABLE orders RENAME card TO token; ALTER TABLE orders DROP note; "
               "ALTER TABLE orders ALTER amount TYPE numeric(9,2), ADD due date; DROP TABLE old; "
               "CREATE TABLE visits (page text); INSERT INTO visits VALUES ('a'), ('a')")
    pipeline.write(source={"exclude": ["unwanted"]})
    definition = deltaq("source", "show", "erp_orders").stdout
    plan, text = pipeline.json("plan"), pipeline("plan").stdout
    assert deltaq("source", "show", "erp_orders").stdout == definition

    (orders,) = plan["tables"]
    assert [(c["change"], c["field"]) for c in orders["field_changes"]] == [
        ("rename", "token"), ("retype", "amount"), ("add", "due"), ("drop", "note")]
    for words in "renames the field card to token", "to decimal(9,2)", "drops the field note":
        assert words in text
    assert (plan["dropped"], plan["deselected"]) == (["public.old"], ["public.unwanted"])
    (visits,) = plan["left_out"]
    assert visits["name"] == "public.visits" and visits["remedy"] in text
    source.sql(visits["remedy"])
    assert by_name(pipeline.json("plan")["tables"])["public.visits"]["key"] == []
    pipeline.run_once()
    pipeline.assert_equal("visits")


@between("postgresql-postgresql")
@pytest.mark.parametrize("settings, prefix",
                         [({}, "sales."), ({"schema": "stage"}, "stage.sales_")])
def test_the_statements_of_plan_admit_a_role_without_any_rights(
        pipeline, source, target, settings, prefix):
    role = f"etl_{source.name}"
    source.sql(f"CREATE ROLE {role} LOGIN; CREATE SCHEMA sales; "
               "CREATE TYPE sales.stage AS ENUM ('open', 'billed'); "
               "CREATE TABLE sales.orders (id int PRIMARY KEY, stage sales.stage); "
               "INSERT INTO sales.orders VALUES (1, 'open')")
    target.sql(f"REVOKE TEMPORARY ON DATABASE {target.name} FROM PUBLIC")
    pipeline.write(source={"url": source.url.replace("postgres@", f"{role}@")},
                   target={"url": target.url.replace("postgres@", f"{role}@"), **settings})
    before = objects_in(source)
    pipeline.run_once(status=1)
    assert objects_in(source) == before

    obstacles = pipeline.json("plan", status=1)["obstacles"]
    assert {each["in"] for each in obstacles} == {"source", "target"}
    for obstacle in obstacles:
        {"source": source, "target": target}[obstacle["in"]].sql(obstacle["remedy"])
    assert source.sql(f"SELECT rolsuper FROM pg_roles WHERE rolname = '{role}'") == [(False,)]
    pipeline("plan")
    pipeline.run_once()
    source.sql("UPDATE sales.orders SET stage = 'billed'")
    pipeline("verify")
    pipeline.assert_equal("sales.orders", prefix + "orders")


@between("sqlite-sqlite", "postgresql-postgresql")
def test_a_strangers_table_in_the_target_is_left_alone(pipeline, source, target):
    for database in source, target:
        database.sql(ORDERS)
    source.sql("INSERT INTO orders VALUES (1, 'ours', 50)")
    target.sql("INSERT INTO orders VALUES (2, 'theirs', 70)")
    obstacle = refused(pipeline, "target", "that this pipeline did not create")
    pipeline.write(obstacle["remedy"]).run_once()
    pipeline.assert_equal("orders", "orders_2")
    assert target.sql("SELECT card FROM orders") == [("theirs",)]

    other = Pipeline(pipeline.deltaq, source, target, "other").write(obstacle["remedy"])
    refused(other, "target", "that this pipeline did not create")


def test_another_kind_of_target_needs_its_table_dropped(pipeline, source, target):
    source.sql(ORDERS)
    source.sql("INSERT INTO orders VALUES (1, 'a', 50)")
    pipeline.run_once()
    pipeline.write('[tables.orders]\nas = "cube"\nkey_figures = ["amount"]')
    target.sql(refused(pipeline, "target", "holds erp_orders as dso")["remedy"])
    pipeline.run_once()
    source.sql("UPDATE orders SET amount = 70")
    pipeline.run_once()
    assert target.sql("SELECT count(*), sum(amount) FROM orders") == [(3, 70)]


@between("postgresql-sqlite")
def test_two_tables_cannot_share_a_destination(pipeline, source):
    source.sql("CREATE SCHEMA sales; CREATE TABLE sales.orders (id int PRIMARY KEY); "
               'CREATE TABLE "Sales_Orders" (id int PRIMARY KEY); '
               "INSERT INTO sales.orders VALUES (1)")
    pipeline.write(refused(pipeline, "target", "would both be loaded into")["remedy"]).run_once()
    pipeline.assert_equal("sales.orders", "sales_orders_2")


@between("sqlite-sqlite", "postgresql-sqlite")
def test_the_source_is_its_own_target_only_under_names_that_it_does_not_select(
        pipeline, source, tmp_path):
    source.sql(ORDERS)
    source.sql("INSERT INTO orders VALUES (1, 'a', 50)")
    (tmp_path / "link.db").symlink_to("erp.db")
    same = {"url": "sqlite:link.db" if isinstance(source, SqliteFile)
            else source.url + "?application_name=other"}
    pipeline.target = source
    refused(pipeline.write(target=same), "target", "the target is the source database")
    section = '[tables.orders]\ntable = "copy"'
    refused(pipeline.write(section, target=same), "target", "the target is the source database")
    pipeline.write(section, source={"exclude": ["copy"]}, target=same).run_once()
    pipeline.assert_equal("orders", "copy")


@between("sqlite-sqlite", "postgresql-sqlite")
def test_a_typing_mistake_lets_no_excluded_column_through(pipeline, source):
    source.sql(ORDERS)
    refused(pipeline.write('[tables.order]\nexclude_columns = ["card"]'), "file",
            '[tables."order"] names no table')
    refused(pipeline.write('[tables.orders]\nexclude_columns = ["crad"]'), "file",
            "names crad, which is not one of its columns")
    refused(pipeline.write(source={"tables": ["order"]}, sections=""), "file", "selects no table")


def test_the_section_of_a_dropped_or_excluded_table_may_stay(pipeline, source):
    for table in "orders", "old", "unwanted":
        source.sql(ORDERS.replace("orders", table))
    pipeline.write('[tables.old]\ntable = "a"\n[tables.unwanted]\ntable = "b"',
                   source={"exclude": ["unwanted"]}).run_once()
    source.sql("DROP TABLE old")
    pipeline.run_once()
    assert pipeline.json("plan")["dropped"] == ["old"]


def test_a_target_that_cannot_be_reached_stops_only_the_first_run(pipeline, source, postgres):
    source.sql(ORDERS)
    refused(pipeline.write(target={"url": "sqlite:no/dwh.db"}), "target", "does not exist")
    pipeline.target = postgres.create_database()
    away = {"url": pipeline.target.url + "_not"}
    refused(pipeline.write(target=away), "target", "cannot connect")
    pipeline.write().run_once()

    source.sql("CREATE TABLE items (id integer PRIMARY KEY)")
    source.sql("INSERT INTO items VALUES (1)")
    pipeline.write(target=away).run_once(status=1)
    assert pipeline.deltaq.json("source", "show", "erp_items")["state_rows"] == 1


def test_a_subscription_of_that_name_is_not_taken_over(pipeline, source, deltaq, tmp_path):
    source.sql(ORDERS)
    (tmp_path / "a.toml").write_text('name = "a"\nprocess = "NEWD"\n'
                                     'fields = [{ name = "id", type = "int" }]')
    deltaq("source", "apply", "a.toml")
    deltaq("subscribe", "erp", "a")
    refused(pipeline, "server", "give the pipeline another name")
    pipeline("remove", "--yes")
    deltaq("pull", "erp")


def test_without_a_server_plan_still_reports_on_source_and_target(pipeline, source, target, server):
    for database in source, target:
        database.sql(ORDERS)
    server.stop()
    plan = pipeline.json("plan", status=1)
    assert [each["name"] for each in plan["tables"]] == ["orders"]
    assert [each["in"] for each in plan["obstacles"]] == ["server", "target"]


def test_plan_creates_no_missing_source(pipeline, tmp_path):
    plan = pipeline.write(source={"url": "sqlite:missing.db"}).json("plan", status=1)
    assert [each["in"] for each in plan["obstacles"]] == ["source"]
    assert not (tmp_path / "missing.db").exists()
