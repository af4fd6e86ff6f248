"""A consistent read sees the tables as of one checkpoint, while loading goes on."""

import subprocess

import pytest

from harness.paths import BIN
from warehouses import DATABASES, ITEM_FIELDS, on

SERVERS = ["postgresql", "odbc-postgresql", "odbc-mariadb"]


class Read:
    """SqlTarget::BeginRead in a process of its own."""

    def __init__(self, pipeline):
        self.process = subprocess.Popen(
            [BIN.parent / "test-bin" / "deltaq_read_target", pipeline.deltaq.env["DELTAQ_SERVER"],
             pipeline.warehouse.url], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.position = self.process.stdout.readline().strip()

    def scan(self, source):
        print(source, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()


@pytest.fixture
def begin_read(pipeline):
    """Starts reads of the DataSources items and others, which have one row each."""
    reads = []

    def begin():
        reads.append(Read(pipeline))
        return reads[-1]

    pipeline.define()
    pipeline.define(name="others")
    pipeline.deltaq("subscribe", "dwh", "items", "others", "--images", "full")
    pipeline.push(",1,a,5")
    pipeline.push(",2,b,7", source="others")
    yield begin
    for read in reads:
        read.process.kill()
        read.process.communicate()


@on(*DATABASES)
def test_a_read_stays_at_its_checkpoint_while_requests_commit(pipeline, begin_read):
    pipeline.load("dso")
    read = begin_read()
    pipeline.push(",1,c,6")
    pipeline.load("dso")
    assert (read.position, read.scan("items")) == ("2", "1,a,5.00")
    pipeline.push("D,2,,", source="others")
    pipeline.deltaq("reset", "dwh", "--source", "others", "--yes")
    pipeline.load("dso")
    assert (read.scan("others"), read.scan("items")) == ("2,b,7.00", "1,a,5.00")
    later = begin_read()
    assert (later.position, later.scan("items"), later.scan("others")) == ("4", "1,c,6.00", "")


@on(*DATABASES)
def test_a_loader_may_alter_a_table_that_was_read(pipeline, begin_read):
    pipeline.load("dso")
    read = begin_read()
    assert read.scan("items") == "1,a,5.00"
    key, plant, amount = ITEM_FIELDS
    pipeline.define(fields=[key, plant | {"name": "AMOUNT", "renamed_from": "PLANT"},
                            amount | {"name": "PLANT", "renamed_from": "AMOUNT"}])
    assert begin_read().scan("items") == "busy"
    pipeline.load("dso")
    # Only SQLite keeps the old definition for an old read.
    assert read.scan("items") == ("1,a,5.00" if pipeline.warehouse.name == "sqlite" else "busy")
    assert read.scan("others") == "2,b,7.00"


@on(*SERVERS)
@pytest.mark.parametrize("statement", ["TRUNCATE items", "DROP TABLE items"])
def test_a_table_that_has_lost_its_old_rows_is_busy(pipeline, begin_read, statement):
    pipeline.load("dso")
    read = begin_read()
    pipeline.warehouse.sql(statement)
    assert (read.scan("items"), read.scan("others")) == ("busy", "2,b,7.00")


@on("postgresql")
def test_a_renamed_label_makes_its_table_busy(pipeline, begin_read):
    pipeline.warehouse.sql("CREATE TYPE plant AS ENUM ('a')")
    key, plant, amount = ITEM_FIELDS
    pipeline.define(fields=[key, plant | {"native_type": "postgresql:plant"}, amount])
    pipeline.load("dso")
    read = begin_read()
    assert read.scan("items") == "1,a,5.00"
    pipeline.warehouse.sql("ALTER TYPE plant RENAME VALUE 'a' TO 'z'")
    assert read.scan("items") == "busy"


@on("postgresql", "odbc-mariadb")
def test_a_read_creates_nothing_and_names_a_missing_table(pipeline, begin_read):
    read = begin_read()
    assert (read.position, read.scan("items")) == ("none", "lost items")
    pipeline.warehouse.sql("CREATE TABLE deltaq_checkpoints (absent_until_now int)")
    pipeline.warehouse.sql("DROP TABLE deltaq_checkpoints")
    pipeline.load("dso")
    pipeline.warehouse.sql("DROP TABLE items")
    read = begin_read()
    assert (read.scan("items"), read.scan("others")) == ("lost items", "2,b,7.00")
