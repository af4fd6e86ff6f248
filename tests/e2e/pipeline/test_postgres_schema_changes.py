"""A pipeline follows changes to a PostgreSQL source's tables, also those that send no rows."""

import re

import pytest

from harness.waiting import wait_until
from pipelines import between, columns_of

TABLES = """
CREATE TYPE mood AS ENUM ('good', 'bad');
CREATE TYPE pair AS (a int, b mood);
CREATE TABLE other (id int PRIMARY KEY);
CREATE TABLE t (id int PRIMARY KEY, a text, b text, n int, mood mood, pairs pair[])
  PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (1, 'a1', 'b1', 5, 'good', '{"(1,bad)"}'), (11, 'a2', 'b2', 6, 'bad', NULL);
INSERT INTO other VALUES (1)
"""

CHANGES = {
    "a column with a default": "ALTER TABLE t ADD c text DEFAULT 'x'",
    "a column with a volatile default": "ALTER TABLE t ADD c text DEFAULT md5(random()::text)",
    "a rename": "ALTER TABLE t RENAME a TO c",
    "a swap": "ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; "
              "ALTER TABLE t RENAME c TO b",
    "a swap that is taken back":
        "ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b; "
        "INSERT INTO t (id, a, b) VALUES (5, 'x', 'y'); "
        "ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b",
    "a drop": "ALTER TABLE t DROP a",
    "a drop and a namesake": "ALTER TABLE t DROP a; ALTER TABLE t ADD a int DEFAULT 3",
    "a drop and a rename to its name": "ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a",
    "a rewrite to the same type": "ALTER TABLE t ALTER n TYPE int USING n * 100",
    "a rewrite to a wider type": "ALTER TABLE t ALTER n TYPE text USING 'no. ' || n",
    "a rewrite to a narrower type": "ALTER TABLE t ALTER a TYPE int USING length(a)",
    "another key": "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, n)",
    "a renamed label": "ALTER TYPE mood RENAME VALUE 'bad' TO 'poor'",
    "a new attribute": "ALTER TYPE pair ADD ATTRIBUTE c int",
    "a detached partition": "ALTER TABLE t DETACH PARTITION high; DROP TABLE high",
    "a dropped partition": "DROP TABLE high",
    "an attached partition": "CREATE TABLE top (LIKE t); INSERT INTO top (id, n) VALUES (21, 1); "
                             "ALTER TABLE t ATTACH PARTITION top FOR VALUES FROM (20) TO (30)",
    "a replacement": "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, n int); "
                     "INSERT INTO t VALUES (1, 77)",
}


def tables_read(messages):
    return re.findall(r"^(?:deltaq: )?(\S+).*: read \d+ row", messages, re.MULTILINE)


@between("postgresql-postgresql", "polled_postgresql-postgresql")
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_followed_by_reading_only_its_table(pipeline, source, target, change):
    source.sql(TABLES)
    pipeline.run_once()
    source.sql("UPDATE t SET n = n + 1; INSERT INTO other VALUES (2)")
    source.sql(CHANGES[change])
    source.sql("INSERT INTO t (id, n) VALUES (2, '9'); INSERT INTO other VALUES (3)")
    assert tables_read(pipeline.run_once().stderr) == ["public.t"]
    source.sql("UPDATE t SET n = '10' WHERE id = 1")
    assert tables_read(pipeline.run_once().stderr) == []
    assert sorted(columns_of(target, "t")) == sorted(columns_of(source, "t"))
    pipeline.assert_equal("t")
    pipeline.assert_equal("other")


@between("postgresql-postgresql", "postgresql-sqlite")
def test_a_running_pipeline_follows_one_change_after_another(pipeline, source, target):
    source.sql(TABLES)
    run = pipeline.start()
    for change in ["SELECT", CHANGES["a column with a default"], CHANGES["a renamed label"],
                   "ALTER TYPE mood ADD VALUE 'fair' BEFORE 'poor'", "UPDATE t SET mood = 'fair'",
                   CHANGES["a rewrite to a narrower type"], "ALTER TABLE t DETACH PARTITION high"]:
        source.sql(change)
        pipeline.await_equal("t")
    pipeline.await_equal("high")
    source.sql("CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)")
    pipeline.await_equal("late")
    assert run.poll() is None and tables_read(run.log.read_text()).count("public.other") == 1


@between("postgresql-postgresql")
def test_upkeep_of_the_source_reads_nothing_again(pipeline, source):
    source.sql(TABLES)
    pipeline.run_once()
    for statement in ["VACUUM FULL", "ANALYZE", "CREATE INDEX ON t (n)", "REINDEX TABLE other",
                      "COMMENT ON TABLE t IS 'x'", "GRANT SELECT ON t TO PUBLIC"]:
        source.sql(statement)
    assert tables_read(pipeline.run_once().stderr) == []


@between("postgresql-postgresql")
def test_a_renamed_column_keeps_the_index_that_the_target_has_on_it(pipeline, source, target):
    source.sql(TABLES)
    pipeline.run_once()
    target.sql("CREATE INDEX mine ON t (a)")
    source.sql(CHANGES["a rename"])
    pipeline.run_once()
    assert target.sql("SELECT pg_get_indexdef('mine'::regclass)")[0][0].endswith("(c)")


@between("postgresql-postgresql")
def test_a_dropped_table_stays_with_its_last_rows_and_is_reported(pipeline, source, target, deltaq):
    source.sql(TABLES)
    pipeline.run_once()
    source.sql("INSERT INTO other VALUES (2)")
    source.sql("DROP TABLE other")
    assert "public.other was dropped" in pipeline.run_once().stderr
    assert target.sql("SELECT id FROM other ORDER BY 1") == [(1,), (2,)]
    pipeline.start()
    wait_until(lambda: "dropped: public.other" in str(deltaq.json("status")))

    source.sql("CREATE TABLE other (id text PRIMARY KEY); INSERT INTO other VALUES ('back')")
    pipeline.await_equal("other")


@between("postgresql-postgresql")
def test_a_table_that_loses_its_key_is_taken_out_of_the_publication(pipeline, source):
    source.sql(TABLES)
    run = pipeline.start()
    pipeline.await_equal("other")
    source.sql("ALTER TABLE other DROP CONSTRAINT other_pkey")
    wait_until(lambda: "public.other is left out" in run.log.read_text())
    wait_until(lambda: not source.sql(
        "SELECT 1 FROM pg_publication_tables WHERE tablename = 'other'"))
    source.sql("UPDATE other SET id = 5; ALTER TABLE other ADD PRIMARY KEY (id)")
    pipeline.await_equal("other")


@between("postgresql-postgresql")
def test_an_edited_file_takes_effect_at_the_next_run(pipeline, source, target, deltaq):
    source.sql(TABLES)
    pipeline.run_once()
    pipeline.write('[tables.t]\nexclude_columns = ["a"]\ntable = "moved"',
                   source={"exclude": ["other"]}).run_once()
    pipeline.assert_equal("t", "moved", without=["a"])
    assert "a" not in columns_of(target, "moved")
    assert source.sql("SELECT tablename FROM pg_publication_tables ORDER BY 1") == \
        [("high",), ("low",)]
    assert "erp_other" not in deltaq("source", "list").stdout

    source.sql("INSERT INTO other VALUES (2)")
    pipeline.write().run_once()
    pipeline.assert_equal("t")
    pipeline.assert_equal("other")


@between("postgresql-postgresql")
def test_no_row_is_lost_while_a_key_is_dropped_for_a_moment(pipeline, source):
    source.sql("CREATE TABLE shifted (id int PRIMARY KEY, n int);"
               "ALTER TABLE shifted REPLICA IDENTITY FULL;"
               "INSERT INTO shifted VALUES (1, 1), (2, 2), (3, 3)")
    pipeline.run_once()
    source.sql("ALTER TABLE shifted DROP CONSTRAINT shifted_pkey; UPDATE shifted SET id = id + 1;"
               "ALTER TABLE shifted ADD PRIMARY KEY (id)")
    pipeline.run_once()
    pipeline.assert_equal("shifted")
