"""A pipeline's file, `pipeline init`, and how `pipeline run` starts and stops."""

import signal
import tomllib

import pytest

from harness.waiting import PATIENCE, wait_until
from pipelines import Pipeline, SqliteFile, between, columns_of

ORDERS = "CREATE TABLE orders (id integer PRIMARY KEY, card text, amount integer)"
LOGGED = 'name = "erp"\n[source]\nurl = "postgresql:///erp"\n'
POLLED = 'name = "erp"\n[source]\nurl = "sqlite:erp.db"\n'
TARGET = '[target]\nurl = "sqlite:dwh.db"\n'
DELTA = 'generic_delta = { field = "changed", type = "timestamp" }\n'


@pytest.fixture
def alone(new_server, new_cli):
    """The deltaq program, with the address of a server that does not run."""
    return new_cli(new_server())


MISTAKES = [
    ('nmae = "erp"', 1, "unknown key nmae"),
    (POLLED.replace("erp", "e" * 41, 1) + TARGET, 1, "at most 40 characters"),
    (POLLED.replace("erp", "my erp", 1) + TARGET, 1, "pipeline"),
    ('retention = "long"\n' + POLLED + TARGET, 1, "retention must be a duration"),
    (POLLED + "table = []\n" + TARGET, 4, "unknown key source.table"),
    (POLLED + 'tables = "a"\n' + TARGET, 4, "source.tables must be a list"),
    (POLLED + "tables = []\n" + TARGET, 4, "source.tables must be at least one"),
    (POLLED + 'tables = ["a"]\nexclude = ["a"]\n' + TARGET, 5, "in both"),
    (POLLED + 'method = "log"\n' + TARGET, 4, "needs a postgresql:// URL"),
    (POLLED + 'method = "guess"\n' + TARGET, 4, "source.method must be one of log, poll"),
    (POLLED + 'every = "0s"\n' + TARGET, 4, "source.every must be longer than 0s"),
    (LOGGED + 'every = "5s"\n' + TARGET, 4, "source.every is for a source that is polled"),
    (POLLED.replace("sqlite:", "mysql://") + TARGET, 3, "source.url: a database URL is"),
    (POLLED + "[target]\n", 4, "target.url is missing"),
    (POLLED + TARGET + 'as = "star"', 6, "target.as must be one of dso"),
    (POLLED + TARGET + 'schema = "x"', 6, "SQLite has no schemas"),
    (POLLED + TARGET + '[tables.a]\nexclude_column = ["x"]', 7, "key tables.a.exclude_column"),
    (POLLED + TARGET + '[tables.sales.a]\nas = "cube"', 6, 'as in [tables."sales.a"]'),
    (POLLED + TARGET + '[tables."a*"]', 6, "without *"),
    (LOGGED + TARGET + '[tables.a]\n[tables."public.a"]', 6, "name the same table"),
    (POLLED + TARGET + '[tables.a]\ntable = ""', 7, "tables.a.table must be a name"),
    (POLLED + TARGET + '[tables.a]\ntable = "deltaq_tables"', 7, "does not begin with deltaq_"),
    (POLLED + TARGET + '[tables.a]\nkey = ["x", "x"]', 7, "tables.a.key names x twice"),
    (POLLED + TARGET + '[tables.a]\nkey = ["x"]\nexclude_columns = ["x"]', 7, "also in exclude"),
    (POLLED + TARGET + '[tables.a]\ntext_columns = ["x"]\nkey_figures = ["x"]', 7, "also in key_"),
    (LOGGED + TARGET + '[tables.a]\nkey = ["x"]', 7, "tables.a.key is for a source that is"),
    (POLLED + TARGET + '[tables.a]\nmethod = "log"', 7, "all tables or none"),
    (POLLED + TARGET + '[tables.a]\nmethod = "generic_delta"', 7, "needs tables.a.generic_delta"),
    (POLLED + TARGET + '[tables.a]\nmethod = "snapshot"\n' + DELTA, 7, "must be generic_delta"),
    (POLLED + TARGET + '[tables.a.generic_delta]\nfield = "x"', 6, "generic_delta.type is missing"),
]


def test_a_mistake_in_the_file_is_refused_with_its_line_and_key(alone, tmp_path):
    for text, line, words in MISTAKES:
        (tmp_path / "erp.toml").write_text(text)
        error = alone("pipeline", "run", "erp.toml", status=1).stderr
        assert f"erp.toml, line {line}: " in error and words in error, text


@pytest.mark.parametrize("url, clean, place", [
    ("postgresql://etl:s3cret@db/erp", "postgresql://etl@db/erp", ".pgpass"),
    ("postgresql://db/erp?password=s3cret", "postgresql://db/erp", "PGPASSFILE"),
    ("postgres://etl@db/erp?sslmode=require&sslpassword=s3cret&passfile=/etc/p",
     "postgres://etl@db/erp?sslmode=require&passfile=/etc/p", ".pgpass"),
    ("odbc:DSN=erp;Pwd={s3cret;}}x};UID=etl;", "odbc:DSN=erp;UID=etl;", "odbc.ini"),
])
def test_a_password_stays_out_of_the_file_and_of_all_messages(alone, tmp_path, url, clean, place):
    made = alone("pipeline", "init", url, "--into", url, "--name", "erp")
    file = tomllib.loads(made.stdout)
    assert file["source"]["url"] == file["target"]["url"] == clean
    assert "source's password" in made.stderr and "target's password" in made.stderr
    assert place in made.stderr and "s3cret" not in made.stdout + made.stderr
    assert alone("pipeline", "init", clean, "--into", clean, "--name", "erp").stderr == ""

    for text, words in [(POLLED.replace("sqlite:erp.db", url) + TARGET, "line 3: source.url"),
                        (POLLED + TARGET.replace("sqlite:dwh.db", url), "line 5: target.url")]:
        (tmp_path / "erp.toml").write_text(text)
        error = alone("pipeline", "run", "erp.toml", status=1).stderr
        assert words in error and place in error and "s3cret" not in error


def test_init_quotes_any_path_and_refuses_what_run_would(alone):
    odd = 'sqlite:a "b"\\c\n{d}.db'
    file = tomllib.loads(alone("pipeline", "init", odd, "--into", "sqlite:x", "--name", "a").stdout)
    assert file == {"name": "a", "source": {"url": odd, "tables": ["*"]},
                    "target": {"url": "sqlite:x", "as": "dso"}}
    alone("pipeline", "init", "erp.db", "--into", "sqlite:x", "--name", "a", status=2)
    alone("pipeline", "init", odd, "--into", "sqlite:x", "--name", "a" * 41, status=2)


def test_the_file_of_init_runs_and_its_paths_start_at_the_file(deltaq, tmp_path):
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    source = SqliteFile(folder / "erp.db")
    source.sql(ORDERS)
    source.sql("INSERT INTO orders VALUES (1, '4111', 50)")
    (folder / "erp.toml").write_text(deltaq(
        "pipeline", "init", "sqlite:erp.db", "--into", "sqlite:dwh.db", "--name", "erp").stdout)
    deltaq("pipeline", "run", "elsewhere/erp.toml", "--once")
    assert SqliteFile(folder / "dwh.db").sql("SELECT * FROM orders") == [(1, "4111", 50)]
    assert not list(tmp_path.glob("*.db"))


@between("postgresql-postgresql")
def test_source_and_target_take_different_passwords_from_a_password_file(
        pipeline, source, target, logical_postgres, tmp_path):
    rules = logical_postgres.folder / "pg_hba.conf"
    rules.write_text("host all reader,writer 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    source.sql(f"{ORDERS}; INSERT INTO orders VALUES (1, '4111', 50); "
               "CREATE ROLE reader LOGIN SUPERUSER PASSWORD 'first'; "
               "CREATE ROLE writer LOGIN SUPERUSER PASSWORD 'second'; SELECT pg_reload_conf()")
    pipeline.write(source={"url": source.url.replace("postgres@", "reader@")},
                   target={"url": target.url.replace("postgres@", "writer@")})
    wait_until(lambda: "password" in pipeline("plan", status=None).stdout)
    passwords = tmp_path / "passwords"
    passwords.touch(0o600)
    passwords.write_text("*:*:*:reader:first\n*:*:*:writer:second\n")
    pipeline.run_once(env={"PGPASSFILE": str(passwords)})
    pipeline.assert_equal("orders")


@between("sqlite-sqlite", "postgresql-sqlite")
def test_excluded_columns_do_not_escape_under_a_new_name_of_their_table(pipeline, source, target):
    source.sql(ORDERS)
    source.sql("INSERT INTO orders VALUES (1, '4111', 50)")
    section = '[tables.orders]\nexclude_columns = ["card"]\n'
    running = pipeline.write(section).start()
    pipeline.await_equal("orders", without=["card"])

    source.sql("ALTER TABLE orders RENAME TO sales")
    wait_until(lambda: "looks like a new name or a copy of" in running.log.read_text())
    running.terminate()
    assert running.wait(PATIENCE) == 0
    # Nor does it help that the section names a table again.
    source.sql(ORDERS)
    pipeline.run_once(status=1)
    assert "erp_sales" not in pipeline.deltaq("source", "list").stdout

    (obstacle,) = pipeline.json("plan", status=1)["obstacles"]
    pipeline.write(section + obstacle["remedy"]).run_once()
    assert columns_of(target, "sales") == ["id", "amount"]
    pipeline.assert_equal("sales", without=["card"])


def test_a_new_table_may_share_the_name_of_an_excluded_column(pipeline, source):
    source.sql(ORDERS)
    pipeline.write('[tables.orders]\nexclude_columns = ["card"]').run_once()
    source.sql("CREATE TABLE games (name text PRIMARY KEY, card text)")
    source.sql("INSERT INTO games VALUES ('skat', 'jack')")
    pipeline.run_once()
    pipeline.assert_equal("games")


def test_run_waits_for_its_server_and_a_signal_stops_it(new_server, new_cli, source, target):
    source.sql(ORDERS)
    source.sql("INSERT INTO orders VALUES (1, '4111', 50)")
    server = new_server().start()
    deltaq = new_cli(server)
    server.stop()
    pipeline = Pipeline(deltaq, source, target).write()
    running = pipeline.start()
    wait_until(lambda: "trying again" in running.log.read_text())
    pipeline.run_once(status=3)
    server.start()
    pipeline.await_equal("orders")

    running.send_signal(signal.SIGINT)
    assert running.wait(PATIENCE) == 0
    (job,) = deltaq.json("status")["extractors"]
    assert job["summary"] == "stopped" and not job["failing"]

    running = pipeline.start()
    source.sql("DELETE FROM orders")
    pipeline.await_equal("orders")
    server.stop()
    running.terminate()
    assert running.wait(PATIENCE) == 0
