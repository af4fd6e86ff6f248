"""Targets follow altered subscriptions and evolving DataSources, and keep what users added."""

import contextlib
import itertools
import signal
import subprocess
from collections import Counter
from decimal import Decimal

import pytest

from harness.waiting import PATIENCE, wait_until
from tripwire import Tripwire
from warehouses import DATABASES, ITEM_FIELDS, on

KINDS = ["dso", "dso-sum", "cube", "psa"]


def columns_of(warehouse, table):
    if warehouse.name == "sqlite":
        return {row[1] for row in warehouse.sql(f"PRAGMA table_info('{table}')")}
    schema = "DATABASE()" if warehouse.name == "odbc-mariadb" else "'public'"
    return {name for name, in warehouse.sql(
        "SELECT column_name FROM information_schema.columns"
        f" WHERE table_schema = {schema} AND table_name = '{table}'")}


def indexes_of(warehouse):
    return {name for name, in warehouse.sql({
        "sqlite": "SELECT name FROM sqlite_master WHERE type = 'index'",
        "odbc-mariadb": "SELECT index_name FROM information_schema.statistics"
                        " WHERE table_schema = DATABASE()",
    }.get(warehouse.name, "SELECT indexname FROM pg_indexes"))}


class Model:
    """The DataSource items, and one subscription and table of it for each kind of target."""

    def __init__(self, pipeline, kinds):
        self.pipeline = pipeline
        self.deltaq = pipeline.deltaq
        self.warehouse = pipeline.warehouse
        self.tables = {kind: kind.replace("-", "_") for kind in kinds}
        self.fields = {"ID": {"type": "int", "key": True},
                       "PLANT": {"type": "text(4)", "selection": True},
                       "NOTE": {"type": "text(4)"}, "CODE": {"type": "int"},
                       "DAY": {"type": "date"}, "AT": {"type": "timestamp"},
                       "AMOUNT": {"type": "decimal(15,2)", "key_figure": True}}
        self.rows = {}
        self.plants = None
        self.left_out = set()
        self.numbers = itertools.count(1)
        self.apply()
        self.subscribe()
        for key, plant in enumerate("abcab", 1):
            self.push(key, plant)

    def apply(self, *flags):
        self.pipeline.define(flags=flags, fields=[{"name": name} | field
                                                  for name, field in self.fields.items()])

    def subscribe(self, *flags):
        if self.plants:
            flags += ("--where", f"PLANT={self.plants[0]}..{self.plants[1]}")
        if self.left_out:
            flags += ("--fields", ",".join(self.delivered()))
        for table in self.tables.values():
            self.deltaq("subscribe", table, "items", "--images", "full", *flags)

    def delivered(self):
        return [name for name, field in self.fields.items()
                if name not in self.left_out and not field.get("hidden")]

    def new_value(self, type):
        number = next(self.numbers)
        if type.startswith("decimal"):
            return f"{number}.{'5' * int(type[-2])}"
        return {"int": str(number), "date": f"{2000 + number}-03-01",
                "timestamp": f"{2000 + number}-03-01T00:00:00.0000003Z"}.get(type, f"t{number}")

    def push(self, key, plant):
        row = {name: self.new_value(field["type"]) for name, field in self.fields.items()}
        self.rows[key] = row | {next(iter(row)): str(key), "PLANT": plant}
        self.pipeline.push(",".join(self.rows[key].values()), header=",".join(row))

    def rename(self, **old_by_new):
        new_by_old = {old: new for new, old in old_by_new.items()}
        self.fields = {new_by_old.get(name, name): field for name, field in self.fields.items()}
        for new, old in old_by_new.items():
            self.fields[new]["renamed_from"] = old
        self.rows = {key: {new_by_old.get(name, name): value for name, value in row.items()}
                     for key, row in self.rows.items()}
        self.apply()

    def retype(self, **types):
        for name, type in types.items():
            self.fields[name]["type"] = type
        self.apply()

    def drop(self, name):
        del self.fields[name]
        for row in self.rows.values():
            del row[name]
        self.apply("--drop", name)

    def add(self, name, type):
        self.fields[name] = {"type": type}
        self.apply()

    def refill(self, fields, rows):
        self.fields = fields
        self.rows = dict(enumerate(dict(zip(fields, row)) for row in rows))
        self.apply("--refill")
        self.pipeline.push(*map(",".join, rows), header=",".join(fields), flags=["--snapshot"])

    def arguments(self, kind, command="load", url=None):
        table = self.tables[kind]
        return self.pipeline.arguments(command, kind, "--table", table, subscription=table, url=url)

    def totals(self, rows):
        """Adds up the key figure, which is the last field, by all the others."""
        types = [self.fields[name]["type"] for name in self.delivered()]
        totals = Counter()
        for row in rows:
            *others, amount = (
                cell and (Decimal(cell) if type.startswith("decimal") else
                          cell[:10] if type == "timestamp" else cell)
                for type, cell in self.with_figure_last(zip(types, row)))
            totals[tuple(others)] += amount or 0
        return {others: amount for others, amount in totals.items() if amount}

    def with_figure_last(self, cells):
        figures = [self.fields[name].get("key_figure", False) for name in self.delivered()]
        return [cell for _, cell in sorted(zip(figures, cells), key=lambda pair: pair[0])]

    def read(self, kind, names=None):
        quoted = ", ".join(f'"{name}"' for name in names or self.delivered())
        return self.warehouse.sql(f'SELECT {quoted} FROM "{self.tables[kind]}"')

    def check(self, kind):
        wanted = [[row.get(name) for name in self.delivered()] for row in self.rows.values()
                  if not self.plants or self.plants[0] <= row["PLANT"] <= self.plants[1]]
        found = self.read(kind)
        if kind != "psa":
            assert self.totals(found) == self.totals(wanted), kind
            assert kind == "cube" or len(found) == len(wanted)

    def load(self):
        for kind in self.tables:
            self.deltaq(*self.arguments(kind))
            self.check(kind)

    def columns(self, kind):
        return columns_of(self.warehouse, self.tables[kind])


@on(*DATABASES)
def test_every_kind_of_target_follows_each_change(pipeline):
    model = Model(pipeline, KINDS)
    model.load()
    for table in model.tables.values():
        pipeline.warehouse.sql(f'CREATE INDEX mine_{table} ON {table} ("CODE", "DAY", "AMOUNT")')
        pipeline.warehouse.sql(f'CREATE INDEX plant_{table} ON {table} ("PLANT")')
    indexes = indexes_of(pipeline.warehouse)
    history = model.read("psa", ["ID", "CODE", "DAY", "NOTE"])

    def alter(**settings):
        vars(model).update(settings)
        model.subscribe("--alter")

    def reload():
        for table in model.tables.values():
            pipeline.warehouse.sql(f"DELETE FROM {table} WHERE \"KEY\" = 2 AND '{table}' <> 'psa'")
            model.deltaq("reset", table, "--source", "items")

    for number, change in enumerate([
        lambda: alter(plants="ab"),
        lambda: alter(plants="bc", left_out={"AT"}),
        lambda: alter(plants=None, left_out=set()),
        lambda: model.rename(KEY="ID", SINCE="AT", CODE="NOTE", NOTE="CODE"),
        lambda: model.retype(NOTE="text(20)", DAY="text(10)", AMOUNT="decimal(20,4)"),
        lambda: (model.drop("CODE"), model.add("CODE", "date")),
        reload,
        lambda: model.drop("SINCE"),
    ]):
        model.push(1 + number % 5, "abc"[number % 3])
        change()
        model.push(10 + number, "b")
        model.load()
    for kind in KINDS[:3]:
        model.deltaq(*model.arguments(kind, "verify"))
        assert model.columns(kind) - {"deltaq_request"} == set(model.fields)
    assert indexes_of(pipeline.warehouse) == indexes
    assert "SINCE" in model.columns("psa")
    assert set(history) < set(
        model.read("psa", ["KEY", "NOTE", "deltaq_old1_DAY", "deltaq_old1_CODE"]))
    assert (model.rows[17]["DAY"], model.rows[17]["CODE"]) in model.read("psa", ["DAY", "CODE"])


NEW_KEY = {"KEY": {"type": "text", "key": True}, "PLANT": {"type": "text(4)", "key": True},
           "NOTE": {"type": "date"}, "ID": {"type": "int"},
           "AMOUNT": {"type": "decimal(5,1)", "key_figure": True}}
NEW_ROWS = [("x", "a", "2026-03-01", "1", "1.5"), ("x", "b", "2026-03-02", "1", "2.5")]


@on(*DATABASES)
@pytest.mark.parametrize("reset", [False, True])
def test_a_refill_brings_a_new_key_and_new_types(pipeline, reset):
    model = Model(pipeline, KINDS)
    model.load()
    pipeline.warehouse.sql('CREATE INDEX mine ON dso ("NOTE")')
    history = model.read("psa", ["NOTE"])
    for name in "CODE", "DAY", "AT":
        model.drop(name)
    model.refill({name: dict(field) for name, field in NEW_KEY.items()}, NEW_ROWS)
    for table in model.tables.values() if reset else []:
        model.deltaq("reset", table, "--yes")
    model.load()
    model.rows[0] |= {"AMOUNT": "7.5", "ID": None}
    pipeline.push("x,a,2026-03-01,,7.5", header=",".join(NEW_KEY))
    model.load()
    assert "mine" in indexes_of(pipeline.warehouse)
    assert reset or set(history) < set(model.read("psa", ["deltaq_old1_NOTE"]))


@on("sqlite", "postgresql", "odbc-mariadb")
def test_a_table_without_ids_follows_by_names(pipeline):
    model = Model(pipeline, ["dso"])
    model.load()
    # The first release had no such table.
    pipeline.warehouse.sql("DROP TABLE deltaq_columns")
    model.push(1, "c")
    model.load()
    model.rename(KEY="ID", SINCE="AT", CODE="NOTE", NOTE="CODE")
    model.retype(NOTE="text(20)", AMOUNT="decimal(20,4)")
    model.drop("DAY")
    model.add("DAY", "int")
    model.push(2, "c")
    model.load()
    model.deltaq(*model.arguments("dso", "verify"))


@on("sqlite", "odbc-mariadb")
def test_columns_that_the_server_has_forgotten_are_known_by_their_ids(pipeline):
    model = Model(pipeline, ["dso"])
    model.load()
    notes = model.read("dso", ["NOTE"])
    model.fields["NOTE"]["hidden"] = True
    model.add("LATE", "int")
    model.load()
    model.rename(LATER="LATE")
    model.retype(LATER="text")
    model.push(9, "a")
    model.load()
    model.rename(SECRET="NOTE", NOTE="CODE")
    model.load()
    assert set(notes) < set(model.read("dso", ["deltaq_old1_NOTE"]))
    model.fields["SECRET"]["hidden"] = False
    model.apply()
    model.load()
    assert {name for name in model.columns("dso") if "100ns" not in name} == set(model.fields)


@on("sqlite", "odbc-mariadb")
@pytest.mark.parametrize("mode", ["init", "init-no-data"])
def test_an_init_renames_and_converts_outdated_columns(pipeline, mode):
    model = Model(pipeline, ["dso"])
    model.load()
    model.rename(KEY="ID", CODE="NOTE", NOTE="CODE")
    model.retype(AMOUNT="decimal(16,3)")
    model.deltaq("reset", "dso", "--yes")
    model.deltaq(*model.arguments("dso"), "--mode", mode)
    model.check("dso")
    assert "ID" not in model.columns("dso")


@on("sqlite", "postgresql", "odbc-mariadb")
def test_a_change_that_fails_and_is_taken_back_loses_nothing(pipeline):
    model = Model(pipeline, ["dso"])
    model.load()
    pipeline.warehouse.sql('CREATE UNIQUE INDEX one ON dso ("ID", "PLANT")')
    pipeline.warehouse.sql('CREATE UNIQUE INDEX two ON dso ("AMOUNT")')
    model.rename(REMARK="NOTE", NOTE="CODE")
    model.left_out = {"DAY"}
    model.subscribe("--alter")
    pipeline.push(f"8,{model.rows[1]['AMOUNT']}", header="ID,AMOUNT",
                  flags=["--allow-missing-columns"])
    model.deltaq(*model.arguments("dso"), status=1)

    confirmed, = pipeline.warehouse.column("request", "deltaq_checkpoints")
    model.deltaq("rewind", "dso", "--to", confirmed)
    pipeline.warehouse.sql("DROP INDEX two" + " ON dso" * ("mariadb" in pipeline.warehouse.name))
    model.push(8, "a")
    model.rename(CODE="NOTE", NOTE="REMARK")
    model.left_out = set()
    model.subscribe("--alter")
    model.load()


@on("postgresql", "odbc-mariadb")
def test_a_loader_killed_during_a_change_is_followed_by_one_that_completes_it(pipeline, request):
    model = Model(pipeline, ["dso-sum"])
    model.load()
    pipeline.warehouse.sql('CREATE INDEX mine ON dso_sum ("NOTE")')
    port = request.getfixturevalue("postgres" if "postgres" in pipeline.warehouse.name
                                   else "mariadb").port
    model.rename(KEY="ID", CODE="NOTE", NOTE="CODE")
    model.retype(DAY="text(10)", AMOUNT="decimal(20,4)")
    model.drop("AT")
    model.add("AT", "int")
    model.push(1, "c")
    with contextlib.closing(Tripwire()) as tripwire:
        url = pipeline.warehouse.url.replace(str(port), str(tripwire.relay(port)), 1)
        # Each loader finds what the one before it left, and gets a little further.
        for kills, step in enumerate(itertools.count(10, 4)):
            messages = itertools.count()
            loader = model.deltaq.spawn(*model.arguments("dso-sum", url=url))
            tripwire.watch(loader, lambda: next(messages) == step)
            if loader.returncode != -signal.SIGKILL:
                break
    assert loader.returncode == 0 and kills > 10
    model.check("dso-sum")
    assert model.columns("dso-sum") == set(model.fields)
    assert "mine" in indexes_of(pipeline.warehouse)


@on(*DATABASES)
def test_data_sources_join_and_leave_while_a_loader_follows(pipeline):
    def wait_for(table, amounts):
        wait_until(lambda: columns_of(pipeline.warehouse, table) and
                   pipeline.warehouse.amounts(table) == amounts, f"the rows of {table}")

    def alter(*arguments):
        pipeline.deltaq("subscribe", "dwh", *arguments, "--images", "full", "--alter")

    pipeline.start()
    pipeline.push(",1,a,1")
    pipeline.load("dso-sum")
    loader = pipeline.follow("dso-sum", stderr=subprocess.PIPE)
    for name in "more", "empty":
        pipeline.define(name=name)
        pipeline.push(",2,a,2", source=name)
    alter("items", "more")
    wait_for("more", {2: 2})
    alter("more", "empty", "--no-data")
    wait_for("empty", {})
    for name in "items", "more", "empty":
        pipeline.push(",3,a,3", source=name)
    wait_for("empty", {3: 3})
    assert pipeline.warehouse.amounts() == {1: 1}
    alter("items", "more")
    wait_for("items", {1: 1, 3: 3})

    pipeline.define(name="more", flags=["--refill"],
                    fields=[ITEM_FIELDS[0], {"name": "PLANT", "type": "int"}, ITEM_FIELDS[2]])
    said = ""
    while "refill" not in said and loader.poll() is None:
        said += str(loader.stderr.readline())
    pipeline.push("N,5,7,5", source="more", flags=["--snapshot"])
    wait_for("more", {5: 5})
    loader.terminate()
    assert loader.wait(PATIENCE) == 0 and "items has left the subscription" in said


def test_a_change_does_not_create_a_dropped_table_without_its_rows(pipeline):
    model = Model(pipeline, ["dso"])
    model.load()
    pipeline.warehouse.sql("DROP TABLE dso")
    model.retype(AMOUNT="decimal(16,3)")
    assert "does not exist" in model.deltaq(*model.arguments("dso"), status=1).stderr


@on("postgresql", "odbc-postgresql")
def test_views_and_triggers_in_postgresql_are_created_again(pipeline):
    def catalog():
        return sql("SELECT relname::text, relowner::regrole::text, reloptions::text,"
                   " obj_description(oid), has_table_privilege('public', oid, 'select')::text,"
                   " has_table_privilege('pg_monitor', oid, 'select')::text,"
                   " has_any_column_privilege('pg_monitor', oid, 'select')::text,"
                   " (SELECT min(tgenabled::text) FROM pg_trigger WHERE tgrelid = c.oid)"
                   " FROM pg_class c WHERE relname IN ('dso', 'low', 'High') ORDER BY 1")

    model = Model(pipeline, ["dso"])
    model.load()
    sql = pipeline.warehouse.sql
    for statement in [
        'CREATE VIEW low WITH (security_barrier) AS SELECT "PLANT", "AMOUNT" FROM dso',
        "CREATE SCHEMA mart",
        'CREATE VIEW mart."High" AS SELECT sum("AMOUNT") AS total FROM low',
        'ALTER VIEW mart."High" OWNER TO pg_read_all_data',
        "COMMENT ON VIEW low IS 'it''s low?'",
        'GRANT SELECT ("PLANT") ON low TO pg_monitor',
        'GRANT SELECT ON mart."High", dso TO pg_monitor',
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC",
        'CREATE TRIGGER mine BEFORE UPDATE OF "AMOUNT" ON dso FOR EACH ROW'
        " EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        "ALTER TABLE dso DISABLE TRIGGER mine",
    ]:
        sql(statement)
    before = catalog()
    for types in {"PLANT": "text(9)"}, {"AMOUNT": "decimal(17,4)"}:
        model.retype(**types)
        model.push(1, "123456789")
        model.load()
        assert catalog() == before
        assert Decimal(sql('SELECT total FROM mart."High"')[0][0]) == \
            pipeline.warehouse.total("dso")

    sql('CREATE MATERIALIZED VIEW frozen AS SELECT "CODE" FROM dso')
    sql('CREATE VIEW next_day AS SELECT "DAY" + 1 FROM dso')
    sql('CREATE VIEW notes AS SELECT "NOTE" FROM dso')
    model.retype(CODE="text", DAY="text")
    model.drop("NOTE")
    for view in "VIEW notes", "MATERIALIZED VIEW frozen", "VIEW next_day":
        message = model.deltaq(*model.arguments("dso"), status=1).stderr
        assert view.split()[-1] in message and "load again" in message
        sql("DROP " + view)
    model.load()


@on("postgresql")
def test_a_column_takes_a_new_native_type_only_if_that_keeps_its_values(pipeline):
    def define(**native):
        pipeline.define(fields=[ITEM_FIELDS[0], {"name": "PLANT", "type": "text"} | native,
                                ITEM_FIELDS[2]])

    sql = pipeline.warehouse.sql
    define()
    pipeline.deltaq("subscribe", "dwh", "items")
    pipeline.push(",1,[1],1")
    pipeline.load("dso")
    define(native_type="postgresql:jsonb")
    sql("""UPDATE items SET "PLANT" = '[ 1 ]'""")
    assert 'would change "[ 1 ]" to "[1]"' in pipeline.load("dso", status=1).stderr
    sql("""UPDATE items SET "PLANT" = '[1]'""")
    pipeline.verify("dso")
    assert sql('SELECT pg_typeof("PLANT")::text FROM items') == [("jsonb",)]
    define()
    pipeline.verify("dso")
    assert sql('SELECT pg_typeof("PLANT")::text FROM items') == [("text",)]


@on("odbc-mariadb")
def test_mariadb_rounds_no_stored_value_for_a_new_native_type(pipeline):
    plant = {"name": "PLANT", "type": "text"}
    pipeline.define(fields=[ITEM_FIELDS[0], plant, ITEM_FIELDS[2]])
    pipeline.deltaq("subscribe", "dwh", "items")
    pipeline.push(",1,1.25,1")
    pipeline.load("dso")
    pipeline.define(fields=[ITEM_FIELDS[0], plant | {"native_type": "mariadb:decimal(5,1)"},
                            ITEM_FIELDS[2]])
    assert 'would change "1.25" to "1.3"' in pipeline.load("dso", status=1).stderr
    assert pipeline.warehouse.sql("SELECT PLANT FROM items") == [("1.25",)]


def test_a_table_in_sqlite_is_rebuilt_with_all_that_users_added(pipeline):
    pipeline.start(fields=[{"name": "ID", "type": "decimal(3,1)", "key": True}, *ITEM_FIELDS[1:]])
    pipeline.push(",1.5,a,-0.5")
    pipeline.load("dso")
    sql = pipeline.warehouse.sql
    for statement in [
        "ALTER TABLE items ADD [a, (b] TEXT /* ), */ DEFAULT 'it''s, )'",
        "ALTER TABLE items ADD twice AS (AMOUNT * 2)",
        "CREATE INDEX mine ON items (AMOUNT)",
        "CREATE TABLE seen (amount TEXT)",
        "CREATE TRIGGER note AFTER INSERT ON items BEGIN INSERT INTO seen VALUES (new.AMOUNT); END",
        "CREATE VIEW everything AS SELECT * FROM items",
    ]:
        sql(statement)
    for places in 2, 4:
        pipeline.define(fields=[{"name": "ID", "type": "decimal(20,1)", "key": True},
                                ITEM_FIELDS[1],
                                ITEM_FIELDS[2] | {"type": f"decimal({20 + places},{places})"}])
        pipeline.push(",1.5,b,-0.5", f",{places},a,1")
        pipeline.verify("dso")
    assert sql("SELECT * FROM everything ORDER BY 1")[0] == \
        ("1.5", "b", "-0.5000", "it's, )", "-1.0")
    assert sql("SELECT * FROM seen") == [("1.00",), ("1.0000",)]
    assert "mine" in indexes_of(pipeline.warehouse)


@on(*DATABASES)
def test_a_schema_holds_the_tables_and_a_dotted_name_gets_a_warning(pipeline):
    schema = "Fin 1"
    pipeline.start()
    pipeline.push(",1,a,1")
    assert "schema" in pipeline.load("dso", "--schema", schema, status=1).stderr
    if pipeline.warehouse.name != "sqlite":
        pipeline.warehouse.sql(f'CREATE SCHEMA "{schema}"')
        pipeline.verify("dso", "--schema", schema)
        assert pipeline.warehouse.sql(f'SELECT "ID" FROM "{schema}".items') == [("1",)]
        assert not columns_of(pipeline.warehouse, "deltaq_checkpoints")
        pipeline.deltaq("reset", "dwh", "--yes")
    assert "use --schema" in pipeline.load("dso", "--table", "fin.hdr").stderr
    assert pipeline.warehouse.amounts("fin.hdr") == {1: 1}


@pytest.mark.parametrize("limit", [("--max-luws", "2"), ("--max-records", "3")])
def test_a_backlog_is_loaded_in_bounded_requests(pipeline, limit):
    pipeline.start("ADD", "native", keep_state=False)
    pipeline.load("cube")
    for _ in range(5):
        pipeline.push("A,1,a,1", "A,2,a,1")
    pipeline.load("cube", *limit)
    assert list(Counter(pipeline.warehouse.column("deltaq_request")).values()) == [4, 4, 2]


@on("postgresql", "odbc-mariadb")
def test_rival_loaders_make_a_change_once(pipeline):
    model = Model(pipeline, ["dso-sum"])
    model.load()
    model.rename(CODE="NOTE", NOTE="CODE")
    model.retype(DAY="text(10)")
    model.push(1, "c")
    loaders = [model.deltaq.spawn(*model.arguments("dso-sum", command))
               for command in ("load", "load", "verify")]
    assert [loader.wait(PATIENCE) for loader in loaders] == [0, 0, 0]
    model.check("dso-sum")
