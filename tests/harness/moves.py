"""Stops the move of a source system at a chosen step, by triggers in its databases."""

import contextlib

import psycopg2

from harness.waiting import wait_until

# For each step: the database in which it happens, and the change of a row that it makes there.
STEPS = {
    "departure": ("old", "UPDATE ON deltaq.systems",
                  "new.state = 'here' AND new.move_id IS NOT NULL AND old.move_id IS NULL"),
    "arrival": ("new", "INSERT OR UPDATE ON deltaq.systems", "new.state = 'arriving'"),
    "copy": ("new", "INSERT ON deltaq.catalog",
             "EXISTS (SELECT 1 FROM deltaq.systems WHERE id = new.system AND state = 'arriving')"),
    "handover": ("old", "UPDATE ON deltaq.systems", "old.state = 'here' AND new.state = 'away'"),
    "admission": ("new", "UPDATE ON deltaq.systems",
                  "old.state = 'arriving' AND new.state = 'here'"),
    "deletion": ("old", "DELETE ON deltaq.catalog",
                 "EXISTS (SELECT 1 FROM deltaq.leftovers WHERE id = old.system)"),
}


def install_gates(database):
    """Makes each step wait for an advisory lock, which is free unless a Gate holds it."""
    for number, (step, (_, event, condition)) in enumerate(STEPS.items()):
        database.sql(f"""
            CREATE FUNCTION public.{step}_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
              IF {condition} THEN PERFORM pg_advisory_xact_lock_shared(1, {number}); END IF;
              RETURN NULL;
            END $$;
            CREATE TRIGGER {step}_gate AFTER {event}
              FOR EACH ROW EXECUTE FUNCTION public.{step}_gate()""")


class Gate:
    """Until it is closed, a move from `old` to `new` waits just before it commits the step."""

    def __init__(self, step, old, new):
        self._database = old if STEPS[step][0] == "old" else new
        self._number = list(STEPS).index(step)
        self._connection = self._database.connect()
        self._connection.cursor().execute("SELECT pg_advisory_lock(1, %s)", [self._number])

    def waiting(self, column="pid"):
        return self._database.sql(f"""
            SELECT {column} FROM pg_locks JOIN pg_database ON database = pg_database.oid
            WHERE locktype = 'advisory' AND classid = 1 AND objid = {self._number}
              AND NOT granted AND datname = current_database()""")

    def roll_back(self):
        """Ends the session that waits, so that its step never happens."""
        self.waiting("pg_terminate_backend(pid, 60000)")

    def close(self):
        self._connection.close()


def grants_claim(database, system="default"):
    """Asks as a server would, and takes the claim back."""
    with contextlib.closing(database.connect(autocommit=False)) as connection:
        cursor = connection.cursor()
        try:
            cursor.execute(
                "SELECT set_config('deltaq.format', version::text, true) FROM deltaq.format;"
                "SELECT deltaq.claim(name) FROM deltaq.systems WHERE name = %s", [system])
        except psycopg2.Error as error:
            assert error.pgcode == "DQ001", error
            return False
        return cursor.rowcount == 1


def holds_nothing(database):
    return not database.sql("""
        SELECT 1 FROM deltaq.catalog UNION ALL SELECT 1 FROM deltaq.log
        UNION ALL SELECT 1 FROM deltaq.rows UNION ALL SELECT 1 FROM deltaq.leftovers
        UNION ALL SELECT 1 FROM deltaq.systems WHERE state <> 'away' LIMIT 1""")


def settled_holder(databases):
    """Waits until one of the databases has a system and the others nothing. Returns its name."""
    def holder():
        holders = [name for name, database in databases.items() if not holds_nothing(database)]
        return len(holders) == 1 and databases[holders[0]].sql(
            "SELECT 1 FROM deltaq.systems WHERE state = 'here'") and holders[0]
    return wait_until(holder, "the move to be finished or undone")
