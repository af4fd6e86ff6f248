"""Every value of a PostgreSQL or MariaDB column reaches each target, or is refused with a way out.

The source database is the judge: it reads what the target holds, and compares that with its own.
"""

import json
import re
import tomllib

import pytest

from warehouses import DATABASES, on

POSTGRES_TYPES = """CREATE TYPE "Mood" AS ENUM ('sad', 'it''s ok');
    CREATE TYPE pair AS (a int, b text)"""

# Each column's type, and its values. A shorter list is filled up with nulls.
POSTGRES_COLUMNS = [
    ("uuid", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    ("json", ['{"b": 1,  "a": "\\\\ \\u00e4\\n"}', "null"]),
    ("jsonb", ['{"b": 1e2, "a": ["\\"", null]}']),
    ("integer[]", ["{{1,2},{3,NULL}}", "{}", "[0:1]={7,8}"]),
    ("character varying(3)[]", ['{"a,b","\\"",NULL,"NUL"}']),
    ("interval", ["1 year -2 days 00:00:00.000001", "24 hours"]),
    ('"Mood"', ["it's ok"]),
    ("pair", ["(,)", '(1,"a b")']),
    ("numeric", ["NaN", "-Infinity", "1e-50", "1e60"]),
    ("numeric", ["19.99", "-0.000001"]),
    ("numeric(50,10)", ["1.0123456789"]),
    ("smallint", ["-32768"]),
    ("real", ["0.1", "3.4028235e38"]),
    ("double precision", ["NaN", "Infinity", "-Infinity", "100000"]),
    ("date", ["infinity", "-infinity", "0044-03-15 BC", "12345-01-01"]),
    ("time without time zone", ["06:00:00.5", "24:00:00"]),
    ("time with time zone", ["06:00:00.5+05:30"]),
    ("timestamp without time zone", ["2026-03-29 02:30:00.123456", "1969-12-31 23:59:59.5"]),
    ("timestamp(3) with time zone", ["2026-03-01 12:30:00.125+01"]),
    ("timestamp with time zone", ["infinity", "0044-03-15 12:00 BC", "294276-01-01", "2026-03-01"]),
    ("inet", ["10.0.0.1", "::1/64"]),
    ("character(4)", ["ab"]),
    ("bit(4)", ["0101"]),
    ("tstzrange", ["[2026-03-01,infinity)", "empty"]),
    ("point", ["(1.5,-2)"]),
    ("xml", ["<a>b</a>"]),
]

MARIADB_COLUMNS = [
    ("uuid", ["123e4567-e89b-12d3-a456-426614174000"]),
    ("inet6", ["2001:db8::1"]),
    ("json", ['{"b": 1,  "a": [null]}']),
    ("enum('2','It''s','a,b')", ["It's", "2", "a,b"]),
    ("set('a','b','c')", ["c,a", ""]),
    ("decimal(65,30)", ["9" * 35 + "." + "9" * 30, "-1.5"]),
    ("bigint(20) unsigned", ["18446744073709551615"]),
    ("tinyint(3) unsigned", ["255"]),
    ("year(4)", ["2155", "0000"]),
    ("float", ["0.1", "12345.67"]),
    ("char(4)", ["ab"]),
    ("time(6)", ["-838:59:59", "100:00:00.5", "06:00:00.5"]),
    ("time(3)", ["06:00:00.5"]),
    ("datetime(6)", ["2026-03-29 02:30:00.123456", "9999-12-31 23:59:59.999999"]),
    ("datetime", ["1000-01-01 00:00:00"]),
    ("timestamp(3)", ["2026-03-01 12:30:00.125"]),
    ("date", ["2026-03-01"]),
]


def literal(text):
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


class Source:
    """The table items in a source database, and the steps that take it to the warehouse."""

    def __init__(self, pipeline, url, sql):
        self.pipeline = pipeline
        self.deltaq = pipeline.deltaq
        self.url = url
        self.sql = sql
        self.definition = ""

    def fill(self, columns):
        declared = "".join(f", c{i} {name} NULL" for i, (name, _) in enumerate(columns))
        self.sql(f"CREATE TABLE items (id bigint PRIMARY KEY{declared})")
        for row in range(4):
            cells = [literal(values[row] if row < len(values) else None) for _, values in columns]
            self.sql(f"INSERT INTO items VALUES ({row}, {', '.join(cells)})")

    def start(self, method="snapshot", images="after"):
        """Applies what infer proposes, and returns its fields by name."""
        self.definition = self.deltaq("source", "infer", self.url, "--table", "items", "--name",
                                      "items").stdout
        self.deltaq("source", "apply", "-", stdin=self.definition)
        self.deltaq("subscribe", "dwh", "items", "--images", images)
        (self.deltaq.folder / "job.toml").write_text(
            f'source = "items"\nfrom = "{self.url}"\ntable = "items"\n[{method}]\n')
        if method == "change_pointers":
            self.deltaq("extract", "job.toml", "--install")
        return {field["name"]: field for field in tomllib.loads(self.definition)["fields"]}

    def extract(self):
        return self.deltaq.json("extract", "job.toml")["queued_records"]

    def replicate(self, kind="dso"):
        self.extract()
        self.pipeline.load(kind)
        self.pipeline.verify(kind)


def postgres_source(pipeline, postgres, odbc=False):
    database = postgres.create_database()
    database.sql(POSTGRES_TYPES)
    url = (f"odbc:Driver=PostgreSQL Unicode;Server=127.0.0.1;Port={database.port};"
           f"Database={database.name};UID=postgres;CommLog=0")
    return Source(pipeline, url if odbc else database.url, database.sql)


@pytest.fixture
def source(pipeline, postgres):
    """Is read through ODBC if the warehouse is PostgreSQL through ODBC."""
    return postgres_source(pipeline, postgres, pipeline.warehouse.name == "odbc-postgresql")


def texts(warehouse, column, key="id"):
    """The column's cells, as the warehouse's own clients show them."""
    if warehouse.name == "odbc-mariadb":
        cells = warehouse.sql(f"SELECT hex(concat({column})) FROM items ORDER BY {key}")
        return [cell and bytes.fromhex(cell).decode() for cell, in cells]
    shown = column if warehouse.name == "sqlite" else (
        f"CASE num_nulls({column}) WHEN 0 THEN format('%s', {column}) END")
    return [cell for cell, in warehouse.sql(f"SELECT {shown} FROM items ORDER BY {key}")]


def postgres_types(sql):
    return sql("SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE "
               "attrelid = 'items'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attname")


def assert_equals_postgres(source, warehouse, columns):
    for column, name in columns.items():
        for row, cell in enumerate(texts(warehouse, column)):
            # Only a number may gain zeros. Everything else must have the same text.
            shown = "{}" if name.startswith("numeric") else "{}::text"
            theirs = shown.format(f"{literal(cell)}::{name}")
            assert source.sql(f"SELECT {shown.format(column)} IS NOT DISTINCT FROM {theirs} "
                              f"FROM items WHERE id = {row}") == [(True,)], (name, cell)
    assert warehouse.sql("SELECT count(*) FROM items") == [
        (str(source.sql("SELECT count(*) FROM items")[0][0]),)]


@on(*DATABASES)
def test_postgres_values_reach_each_target(source, warehouse):
    # The session's style must not depend on the database's.
    name = source.sql("SELECT current_database()")[0][0]
    source.sql(f"ALTER DATABASE {name} SET IntervalStyle = iso_8601")
    source.fill(POSTGRES_COLUMNS)
    if "postgresql" in warehouse.name:
        warehouse.sql(POSTGRES_TYPES)
    source.start()
    source.replicate()
    assert source.extract() == 0
    columns = {f"c{i}": name for i, (name, _) in enumerate(POSTGRES_COLUMNS)}
    assert_equals_postgres(source, warehouse, columns)
    # These are enough rows for the loader to stage them with COPY.
    source.sql(f"INSERT INTO items SELECT id + 4 * n, {', '.join(columns)} FROM items, "
               "generate_series(1, 20) n")
    source.replicate()
    if "postgresql" in warehouse.name:
        assert postgres_types(warehouse.sql) == postgres_types(source.sql)


@on("sqlite", "postgresql", "odbc-mariadb")
def test_mariadb_values_reach_each_target(pipeline, warehouse, mariadb):
    schema = mariadb.create_database()
    source = Source(pipeline, mariadb.url(schema),
                    lambda text: mariadb.sql(f"SET time_zone = '+00:00'; {text}", schema))
    source.fill(MARIADB_COLUMNS)
    source.sql("ALTER TABLE items ADD bits bit(12) DEFAULT 2049, ADD flag bit(1) DEFAULT 1, "
               "ADD place point; UPDATE items SET place = point(1, 2)")
    assert source.start()["place"]["type"] == "bytes"
    source.replicate()
    assert source.extract() == 0
    if warehouse.name == "odbc-mariadb":
        types = ("SELECT column_name, column_type FROM information_schema.columns WHERE "
                 "table_schema = DATABASE() AND column_name <> 'place' AND table_name = 'items' "
                 "ORDER BY 1")
        assert warehouse.sql(types) == source.sql(types)
        exact = "SELECT c9 + 0e0, unix_timestamp(c15), bits + 0, flag + 0, hex(place) FROM items"
        assert warehouse.sql(exact) == source.sql(exact)
        compared = [i for i in range(len(MARIADB_COLUMNS)) if i not in (9, 15)]
    else:
        assert texts(warehouse, "bits") == ["2049"] * 4
        compared = range(len(MARIADB_COLUMNS))
    source.sql("CREATE TABLE returned LIKE items; INSERT INTO returned (id) SELECT id FROM items")
    for i in compared:
        cells = [cell and re.sub(r"(Z|\+00)$", "", cell) for cell in texts(warehouse, f"c{i}")]
        # MariaDB reads the text '0' as the year 2000.
        cells = ["0000" if cell == "0" else cell for cell in cells]
        source.sql(";".join(f"UPDATE returned SET c{i} = {literal(cell)} WHERE id = {row}"
                            for row, cell in enumerate(cells)))
        assert source.sql(f"SELECT id FROM items a JOIN returned b USING (id) "
                          f"WHERE NOT a.c{i} <=> b.c{i}") == [], (MARIADB_COLUMNS[i], cells)


LATE_COLUMNS = {"day": "date", "instant": "timestamptz", "shown": "timestamp", "level": "float8",
                "clock": "time"}
LATE_ROWS = """INSERT INTO items VALUES
    (1, 'infinity', '-infinity', 'infinity', 'NaN', '06:00:00.5'),
    (2, '0044-03-15 BC', '0044-03-15 12:00:00.5 BC', '12345-01-01 01:02:03', '-Infinity', NULL),
    (3, '5874897-12-31', '12345-01-01', '4713-01-01 BC', 'Infinity', '23:59:59.999999')"""


def start_with_ordinary_values(source, method="snapshot"):
    declared = ", ".join(f"{column} {name}" for column, name in LATE_COLUMNS.items())
    source.sql(f"CREATE TABLE items (id bigint PRIMARY KEY, {declared}); INSERT INTO items VALUES "
               "(0, '2026-03-01', '2026-03-01 12:30', '2026-03-01 12:30', 100000, '12:30')")
    fields = source.start(method)
    source.replicate()
    return fields


@on("sqlite", "postgresql", "odbc-postgresql")
def test_an_infinity_that_comes_after_infer_stops_nothing(source, warehouse):
    fields = start_with_ordinary_values(source, "change_pointers")
    assert [fields[column]["type"] for column in LATE_COLUMNS] == [
        "date", "timestamp(6)", "datetime(6)", "float", "time(6)"]
    source.sql(LATE_ROWS)
    source.replicate()
    assert_equals_postgres(source, warehouse, LATE_COLUMNS)
    assert source.deltaq.json("extract", "job.toml", "--snapshot")["queued_records"] == 0


@on("odbc-mariadb")
def test_mariadb_takes_an_infinity_once_its_field_is_text(source, pipeline, warehouse):
    start_with_ordinary_values(source)
    source.sql(LATE_ROWS)
    source.extract()
    refusal = pipeline.load("dso", status=1).stderr
    assert "field day has the value infinity" in refusal and "type to text" in refusal
    assert warehouse.column("id") == ["0"]
    source.definition = re.sub(r'type = "[^"]*", extended = true', 'type = "text"',
                               source.definition)
    source.deltaq("source", "apply", "-", stdin=source.definition)
    pipeline.load("dso")
    assert_equals_postgres(source, warehouse, LATE_COLUMNS)
    # The extractor spells each value as the server did when it converted it.
    assert source.extract() == 0
    pipeline.verify("dso")


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_what_pull_writes_can_be_pushed_again(source, deltaq, form):
    start_with_ordinary_values(source)
    source.sql(LATE_ROWS)
    source.extract()
    deltaq("subscribe", "files", "items")
    pulled = deltaq("pull", "files", "--format", form).stdout
    if form == "csv":
        assert ",0044-03-15 BC,0044-03-15T12:00:00.5Z BC,12345-01-01T01:02:03,-Infinity," in pulled
    else:
        levels = [json.loads(line)["level"] for line in pulled.splitlines()]
        assert levels == [100000, "NaN", "-Infinity", "Infinity"]
    deltaq("source", "apply", "-", stdin=source.definition.replace('"items"', '"copy"'))
    (deltaq.folder / f"pulled.{form}").write_text(pulled)
    deltaq("push", "copy", f"pulled.{form}")
    deltaq("subscribe", "again", "copy")
    assert deltaq("pull", "again", "--format", form).stdout == pulled


@on("postgresql")
def test_a_type_that_the_target_lacks_or_cannot_key_on_becomes_text(source, warehouse):
    source.sql("""CREATE TABLE items (id uuid, span interval, mood "Mood", moods "Mood"[],
                                      PRIMARY KEY (id, span));
        INSERT INTO items VALUES (gen_random_uuid(), '1 day', 'sad', '{sad}')""")
    source.start()
    source.replicate()
    assert dict(postgres_types(warehouse.sql)) == {
        "id": "uuid", "span": "text", "mood": "text", "moods": "text[]"}
    # To PostgreSQL this is the same key, but a snapshot adds it and deletes the old one.
    source.sql("UPDATE items SET span = '24 hours'")
    source.replicate()
    assert warehouse.column("span") == ["24:00:00"]


@on("postgresql")
def test_a_cube_takes_native_types_in_many_packages(source, pipeline, warehouse):
    source.sql("""CREATE TABLE items (id integer PRIMARY KEY, doc jsonb, qty smallint);
        INSERT INTO items SELECT n, to_jsonb(repeat(md5(n::text), 2000)), -32768
        FROM generate_series(1, 100) n""")
    source.start(images="full")
    source.replicate("cube")
    source.sql("DELETE FROM items WHERE id = 1")
    source.replicate("cube")
    assert warehouse.sql("SELECT sum(qty), count(DISTINCT doc #>> '{}') FROM items") == [
        (str(-32768 * 99), "100")]


def define_value(pipeline, name, native=""):
    pipeline.define(fields=[{"name": "ID", "type": "int", "key": True},
                            {"name": "V", "type": name, "native_type": native}])


REFUSALS = [
    ("postgresql", "text", "postgresql:uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "none"),
    ("postgresql", "text", "postgresql:character varying(2)[]", "{ab}", "{abc}"),
    ("postgresql", "int", "postgresql:smallint", "32767", "32768"),
    ("postgresql", "float", "postgresql:real", "0.1", "0.123456789"),
    ("odbc-mariadb", "text", "mariadb:enum('a','b')", "b", "1"),
    ("odbc-mariadb", "text", "mariadb:time(1)", "06:00:00.5", "06:00:00.55"),
    ("odbc-mariadb", "int", "mariadb:year(4)", "2026", "26"),
]


@pytest.mark.parametrize("warehouse, name, native, good, bad", REFUSALS, indirect=["warehouse"])
def test_what_a_native_type_would_change_is_refused_until_it_is_removed(
        pipeline, warehouse, name, native, good, bad):
    define_value(pipeline, name, native)
    pipeline.deltaq("subscribe", "dwh", "items")
    pipeline.push(f"1,{good}", header="ID,V")
    pipeline.load("dso")
    pipeline.push(f"2,{bad}", header="ID,V")
    refusal = pipeline.load("dso", status=1).stderr
    assert "field V" in refusal and "native_type" in refusal
    assert warehouse.column("ID") == ["1"]
    define_value(pipeline, name)
    pipeline.load("dso")
    assert warehouse.sql('SELECT "V" FROM items ORDER BY "ID"') == [(good,), (bad,)]
    pipeline.verify("dso")
    # The column must not take the type again while it holds that value.
    define_value(pipeline, name, native)
    assert "field V" in pipeline.load("dso", status=1).stderr
    define_value(pipeline, name)
    pipeline.push("D,2,", header="RECORDMODE,ID,V")
    pipeline.load("dso")
    define_value(pipeline, name, native)
    pipeline.load("dso")
    pipeline.verify("dso")


@on("postgresql")
def test_an_init_that_was_refused_is_replaced_once_its_field_has_changed(pipeline, warehouse):
    define_value(pipeline, "text", "postgresql:jsonb")
    pipeline.deltaq("subscribe", "dwh", "items")
    pipeline.push("1,[ 1]", header="ID,V")
    assert 'would change "[ 1]" to "[1]"' in pipeline.load("dso", status=1).stderr
    define_value(pipeline, "text", "postgresql:json")
    pipeline.load("dso")
    assert texts(warehouse, '"V"', '"ID"') == ["[ 1]"]


@on("sqlite", "postgresql", "odbc-mariadb")
def test_a_column_gains_the_places_that_its_field_gains(pipeline, warehouse):
    native = {"postgresql": "postgresql:time(0) without time zone"}.get(warehouse.name, "")
    define_value(pipeline, "time", native)
    pipeline.deltaq("subscribe", "dwh", "items")
    pipeline.push("1,06:00:01", header="ID,V")
    pipeline.load("dso")
    define_value(pipeline, "time(3)", native)
    pipeline.push("2,06:00:00.125", header="ID,V")
    pipeline.load("dso")
    assert [cell.rstrip("0.") for cell in texts(warehouse, '"V"', '"ID"')] == [
        "06:00:01", "06:00:00.125"]
    pipeline.verify("dso")


@on("postgresql", "odbc-mariadb")
def test_a_native_type_that_is_no_type_stays_out_of_the_table(pipeline, warehouse):
    product = warehouse.name.removeprefix("odbc-")
    natives = ["text, extra int", "uuid NOT NULL", "enum('a') NOT NULL",
               "enum('a'), extra set('b')", "time(1), extra time(1)", "uuid -- ", "record", ""]
    fields = [{"name": f"V{i}", "type": "text", "native_type": f"{product}:{native}"}
              for i, native in enumerate(natives)]
    pipeline.start(fields=[{"name": "ID", "type": "int", "key": True}, *fields])
    pipeline.push("1" + "," * len(fields), header=",".join(["ID", *(f["name"] for f in fields)]))
    pipeline.load("dso")
    assert [len(row) for row in warehouse.sql("SELECT * FROM items")] == [1 + len(fields)]


@on("postgresql", "odbc-mariadb")
def test_only_seven_digits_bring_a_column_for_the_last(pipeline, warehouse):
    names = {"A": "timestamp", "B": "timestamp(6)", "C": "datetime(7)", "D": "timestamp(0)"}
    pipeline.start(fields=[{"name": "ID", "type": "int", "key": True},
                           *({"name": name, "type": names[name]} for name in names)])
    pipeline.push("1,2026-03-01 12:30:00.0000001,2026-03-01 12:30:00.000001,"
                  "2026-03-01 12:30:00.0000002,2026-03-01 12:30:00", header="ID,A,B,C,D")
    pipeline.load("dso")
    pipeline.verify("dso")
    assert warehouse.sql('SELECT "deltaq_100ns_A", "deltaq_100ns_C" FROM items') == [("1", "2")]
    assert len(warehouse.sql("SELECT * FROM items")[0]) == 7


@on("odbc-unknown")
def test_an_unknown_database_takes_fractions_and_refuses_infinity(source, pipeline, warehouse):
    start_with_ordinary_values(source)
    source.sql(LATE_ROWS)
    source.extract()
    assert "field day has the value infinity" in pipeline.load("dso", status=1).stderr
