"""PostgreSQL's types keep their names and values, however the source is read."""

from pipelines import between

VALUES = {
    "smallint": ["-32768"],
    "bigint": ["-9223372036854775808", "9223372036854775807"],
    "numeric(12,2)": ["-0.50", "1234567890.12"],
    "numeric": ["1.50", "NaN", "1e60", "-0.000000000000000000000001"],
    "real": ["1.1", "Infinity"],
    "double precision": ["0.1", "NaN", "-1.7976931348623157e308"],
    "money": ["-1234.56", "0.05"],
    "boolean": ["t", "f"],
    "text": ["", "a\tb\n\\N", "ä€😀"],
    "character(5)": ["a"],
    "character varying(3)": ["abc"],
    "bytea": ["", "\\x00ff"],
    "date": ["2026-03-01", "infinity", "0044-03-15 BC"],
    "time(3) without time zone": ["24:00:00", "12:00:00.125"],
    "time with time zone": ["12:00:00+05:30"],
    "timestamp without time zone": ["2026-03-01 12:00:00.000001", "-infinity"],
    "timestamp with time zone": ["2026-03-01 12:00:00+05:30", "0044-03-15 12:00:00+00 BC"],
    "interval": ["1 year -2 days 00:00:00.5"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "jsonb": ['{"a": [1, null]}', "null"],
    "integer[]": ["{1,NULL}", "{}"],
    "bit(3)": ["101"],
    "inet": ["10.0.0.1", "10.0.0.0/8"],
    "sales.mood": ["it's fine"],
    "sales.mood[]": ["{bad}"],
}


def types_of(database, table):
    return dict(database.sql("SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
                             "WHERE attrelid = %s::regclass AND attnum > 0", [table]))


@between("postgresql-postgresql", "polled_postgresql-postgresql", "odbc_postgresql-postgresql")
def test_every_type_arrives_alike_from_the_copy_and_as_a_change(pipeline, source, target, deltaq):
    columns = ", ".join(f'"c{number}" {name}' for number, name in enumerate(VALUES))
    source.sql("CREATE SCHEMA sales; CREATE TYPE sales.mood AS ENUM ('it''s fine', 'bad'); "
               f'CREATE TABLE sales."All Types" (id serial PRIMARY KEY, {columns}); '
               f"ALTER DATABASE {source.name} SET DateStyle = 'German'; "
               f"ALTER DATABASE {source.name} SET TimeZone = 'Asia/Kolkata'; "
               f"ALTER DATABASE {source.name} SET bytea_output = 'escape'")

    def insert_all():
        for number, values in enumerate(VALUES.values()):
            for value in values:
                source.sql(f'INSERT INTO sales."All Types" (c{number}) VALUES (%s)', [value])

    insert_all()
    pipeline.run_once()
    insert_all()
    assert "read" not in pipeline.run_once().stderr
    source.sql(f"ALTER DATABASE {source.name} RESET ALL")
    money = f"c{[*VALUES].index('money')}"
    table = 'sales."All Types"'
    copy = '"sales_All Types"' if "odbc:" in pipeline.file.read_text() else table
    pipeline.assert_equal(table, copy, without=[money])
    amounts = f"SELECT {money}::numeric FROM %s ORDER BY id"
    assert target.sql(amounts % copy) == source.sql(amounts % table)
    assert types_of(target, copy) == types_of(source, table) | {money: "numeric(19,2)"}

    # A copy of the rows that came as changes finds no difference.
    luws = deltaq.json("luws", "erp_sales_All_Types")["luws"]
    source.sql('ALTER TABLE sales."All Types" ALTER c0 SET DEFAULT 1')
    assert "read" in pipeline.run_once().stderr
    assert deltaq.json("luws", "erp_sales_All_Types")["luws"] == luws
