"""Nothing is lost or doubled when loaders are killed or compete, or a table is restored."""

import itertools
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import deltaq
from books import Books
from deltaq import Field
from deltaq.targets import Loader
from deltaq.targets.store import LostRace
from deltaq.targets.writing import Write
from harness.waiting import PATIENCE, wait_until
from lakes import cases
from loader_process import start_loader

# Where rows add up, a request that is applied twice shows.
ADDING = cases("duckdb", "delta", kinds=["dso-sum"]) + cases("iceberg", "parquet", kinds=["cube"])


def two_books(client):
    books = [Books(client, name).change() for name in ("orders", "items")]
    client.subscribe("dwh", "orders", "items", images="full")
    return books


def change_both(books):
    for each in books:
        each.change()


@pytest.mark.parametrize("name, kind", ADDING)
def test_a_loader_may_be_killed_after_any_step(server, new_lake, name, kind):
    def kill_and_recover(last_step):
        system, lake = f"s{last_step}", new_lake(name, f"lake-{last_step}")
        client = deltaq.connect(server.address, system=system)
        books = two_books(client)
        history = [[{}, each.expected(kind)] for each in books]
        kills = 0
        for prepare in [lambda: None, lambda: change_both(books),
                        lambda: (change_both(books), client.reset("dwh", "orders"),
                                 books[1].alter(retype={"PIECES": ("decimal(19,0)", int)}))]:
            prepare()
            process = start_loader(server.address, system, lake.url, kind, last_step)
            process.join(PATIENCE)
            assert process.exitcode in (0, -signal.SIGKILL)
            kills += process.exitcode != 0
            for each, states in zip(books, history):
                states.append(each.expected(kind))
                assert each.found(lake, kind) in states, "a reader sees a part of a request"
            # The repeat is then older than the queue, so a further delta must follow it.
            books[0].change()
            Loader(client, "dwh", into=lake.url, kinds=kind).load()
            for each, states in zip(books, history):
                each.check(lake, kind)
                states.append(each.expected(kind))
        return kills

    steps = len(list(itertools.takewhile(kill_and_recover, itertools.count(1))))
    assert steps >= 8


@pytest.mark.parametrize("name, kind", ADDING + cases("delta-s3", "parquet-s3", kinds=["cube"]))
def test_rivals_load_each_record_once(server, client, new_lake, tmp_path, name, kind):
    lake, books = new_lake(name), two_books(client)
    end = tmp_path / "end"

    def start(last_step=None):
        return start_loader(server.address, "default", lake.url, kind, last_step, str(end))

    rivals, doomed = [start(), start()], []
    for round_ in range(8):
        doomed.append(start(last_step=3 + round_))
        for _ in range(2):
            change_both(books)
        if round_ == 3:
            books[0].alter(add=[Field("CODE", "numc(4)")], rename={"NOTE": "REMARK"})
        if round_ == 5:
            client.reset("dwh", "items")
        wait_until(lambda: client.status().subscriptions["dwh"].pending_records == 0
                   or not all(rival.is_alive() for rival in rivals))
    end.touch()
    for process in rivals + doomed:
        process.join(PATIENCE)
    assert [rival.exitcode for rival in rivals] == [0, 0]
    assert {process.exitcode for process in doomed} <= {0, -signal.SIGKILL}
    for each in books:
        each.check(lake, kind)


@pytest.mark.parametrize("is_init", [True, False])
@pytest.mark.parametrize("name", cases("delta", "iceberg", "parquet", "delta-s3", "parquet-s3"))
def test_a_loader_that_is_overtaken_before_its_commit_writes_nothing(
        client, new_lake, monkeypatch, name, is_init):
    lake, orders = new_lake(name), Books(client).change()
    client.subscribe("dwh", "orders", images="full")
    slow, quick = (Loader(client, "dwh", into=lake.url, kinds="cube") for _ in range(2))
    if not is_init:
        slow.load()
        orders.change()
    new_records = Write._new_records

    def overtaken(write):
        records = list(new_records(write))
        monkeypatch.setattr(Write, "_new_records", new_records)
        # deltalake cannot be called while it writes, so the rival needs a thread of its own.
        with ThreadPoolExecutor() as thread:
            assert thread.submit(quick.load).result().requests == 1
        yield from records

    monkeypatch.setattr(Write, "_new_records", overtaken)
    assert slow.load().requests == 0
    orders.check(lake, "cube")


@pytest.mark.parametrize("name", cases("delta", "parquet"))
def test_one_table_from_a_backup_catches_up_with_the_others(client, new_lake, tmp_path, name):
    lake, books = new_lake(name), two_books(client)
    loader = Loader(client, "dwh", into=lake.url, kinds="cube")
    loader.load()
    backup = shutil.copytree(lake.place, tmp_path / "backup")
    for _ in range(2):
        change_both(books)
        loader.load()
    for part in "items", ".deltaq/items":
        if (backup / part).exists():
            shutil.rmtree(Path(lake.place, part))
            shutil.copytree(backup / part, Path(lake.place, part))
    change_both(books)
    loader.load()
    for each in books:
        each.check(lake, "cube")


def go_back(lake, name):
    """Brings back earlier rows in the format's own way, which leaves the checkpoint as it is."""
    if name == "delta":
        lake.table("items").restore(1)
    elif name == "iceberg":
        table = lake.table("items")
        earlier = table.current_snapshot().parent_snapshot_id
        table.manage_snapshots().rollback_to_snapshot(earlier).commit()
    elif name == "parquet":
        max(Path(lake.place, "items").iterdir()).unlink()
    else:
        lake.drop("items")


@pytest.mark.parametrize("has_news", [True, False])
@pytest.mark.parametrize("name", cases())
def test_a_table_that_has_lost_rows_is_refused_until_it_is_reloaded(client, new_lake, name,
                                                                    has_news):
    lake, books = new_lake(name), two_books(client)
    loader = Loader(client, "dwh", into=lake.url, kinds="cube")
    for _ in range(2):
        change_both(books)
        loader.load()
    go_back(lake, name)
    if has_news:
        change_both(books)
    with pytest.raises(deltaq.TargetError, match="deltaq reset dwh --source items"):
        loader.load()
    client.reset("dwh", "items")
    loader.load()
    for each in books:
        each.check(lake, "cube")


@pytest.mark.parametrize("has_older_log", [False, True])
def test_parquet_files_that_the_log_does_not_know_are_refused(client, new_lake, tmp_path,
                                                              has_older_log):
    lake, orders = new_lake("parquet"), Books(client).change()
    client.subscribe("dwh", "orders", images="full")
    loader, log = Loader(client, "dwh", into=lake.url, kinds="cube"), Path(lake.place, ".deltaq")
    loader.load()
    older = shutil.copytree(log, tmp_path / "older")
    orders.change()
    loader.load()
    shutil.rmtree(log)
    if has_older_log:
        shutil.copytree(older, log)
    orders.change()
    for _ in range(2):
        with pytest.raises(deltaq.TargetError, match="restore the two folders together"):
            loader.load()
        client.reset("dwh")
    lake.drop("orders")
    loader.load()
    orders.check(lake, "cube")


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_parquet_psa_may_lack_only_its_oldest_files(client, new_lake, lost):
    lake, books = new_lake("parquet"), two_books(client)
    loader = Loader(client, "dwh", into=lake.url, kinds="psa")
    loader.load()
    for each in books * 2:
        each.change()
        loader.load()
    sorted(Path(lake.place, "items").iterdir())[lost].unlink()
    history = lake.rows("items")
    change_both(books)
    if lost:
        with pytest.raises(deltaq.TargetError, match="deltaq reset dwh --source items"):
            loader.load()
        client.reset("dwh", "items")
    for _ in range(2):
        assert loader.load().requests
        change_both(books)
    assert lake.rows("items")[:len(history)] == history


@pytest.mark.parametrize("has_news", [True, False])
@pytest.mark.parametrize("name, kind", cases("delta", "iceberg", kinds=["dso", "cube"]))
def test_repair_mends_a_table_that_has_lost_a_data_file(client, new_lake, name, kind, has_news):
    lake, books = new_lake(name), two_books(client)
    loader = Loader(client, "dwh", into=lake.url, kinds=kind)
    loader.load()
    next(Path(lake.place).rglob("items/**/*.parquet")).unlink()
    if has_news:
        change_both(books)
    with pytest.raises(deltaq.TargetError, match="has lost a data file"):
        loader.verify()
    assert loader.verify(repair=True).equal
    books[1].check(lake, kind)


@pytest.mark.parametrize("kinds", ["dso", {"orders": "dso"}])
@pytest.mark.parametrize("name", cases("duckdb", "delta"))
@pytest.mark.parametrize("until", ["2026-03-01", "infinity"])
def test_a_datasource_may_leave_while_an_init_is_open(client, new_lake, name, kinds, until):
    lake, orders = new_lake(name), Books(client).change()
    client.apply(deltaq.DataSource("terms", "AIMD", keep_state=True,
                                   fields=[Field("ID", "int", key=True),
                                           Field("UNTIL", "date extended")]))
    client.push("terms", [{"ID": 1, "UNTIL": until}])
    client.subscribe("dwh", "orders", "terms", images="full")
    if until == "infinity":
        with pytest.raises(deltaq.Error, match="infinity does not fit"):
            Loader(client, "dwh", into=lake.url, kinds="dso").load()
    else:
        client.pull("dwh")
    client.subscribe("dwh", "orders", images="full", alter=True)
    orders.change()
    Loader(client, "dwh", into=lake.url, kinds=kinds).load()
    orders.check(lake, "dso")


def test_a_follower_that_keeps_losing_races_says_so(client, new_lake, monkeypatch, caplog):
    two_books(client)
    races = []

    def lose(write):
        races.append(write)
        raise LostRace()

    class UntilWarned(threading.Event):
        def wait(self, timeout=None):
            return bool(caplog.messages) or len(races) > 20

    monkeypatch.setattr(Write, "commit", lose)
    Loader(client, "dwh", into=new_lake("parquet").url, kinds="cube").follow(UntilWarned())
    assert caplog.messages == ["another loader or an operator came first; trying again"]


def test_upkeep_of_a_delta_table_does_not_disturb_the_loader(client, new_lake):
    lake, books = new_lake("delta"), two_books(client)
    loader = Loader(client, "dwh", into=lake.url, kinds="cube")
    for _ in range(3):
        change_both(books)
        loader.load()
        table = lake.table("items")
        table.optimize.compact()
        table.vacuum(0, dry_run=False, enforce_retention_duration=False)
        table.create_checkpoint()
    books[1].check(lake, "cube")


@pytest.mark.parametrize("name", cases())
def test_the_tables_of_another_server_are_replaced_only_on_request(client, new_server, new_lake,
                                                                   name):
    lake = new_lake(name)
    two_books(client)
    Loader(client, "dwh", into=lake.url, kinds="cube").load()
    other = deltaq.connect(new_server().start().address)
    books = two_books(other)
    change_both(books)
    with pytest.raises(deltaq.Error, match="history that this server does not know"):
        Loader(other, "dwh", into=lake.url, kinds="cube").load()
    Loader(other, "dwh", into=lake.url, kinds="cube", mode="init").load()
    for each in books:
        each.check(lake, "cube")


def test_a_datasource_that_is_added_without_data_needs_the_same_word_from_the_loader(
        client, server, new_cli, new_lake):
    lake, books = new_lake("duckdb"), [Books(client, name).change() for name in ("orders", "items")]
    client.subscribe("dwh", "orders", images="full")
    Loader(client, "dwh", into=lake.url, kinds="psa").load()
    new_cli(server)("subscribe", "dwh", "orders", "items", "--images", "full", "--alter",
                    "--no-data")
    with pytest.raises(deltaq.TargetError, match="--mode init-no-data"):
        Loader(client, "dwh", into=lake.url, kinds="psa").load()
    Loader(client, "dwh", into=lake.url, kinds="psa", mode="init-no-data").load()
    books[1].change(1, keys=10**9)
    assert Loader(client, "dwh", into=lake.url, kinds="psa").load().records == 1


def test_a_loader_reports_its_runs_and_a_missed_one_is_a_problem(client, new_lake):
    Books(client).change()
    client.subscribe("dwh", "orders", images="full")
    loaded, other = (Loader(client, "dwh", into=new_lake(name).url, kinds="cube")
                     for name in ("parquet", "duckdb"))
    loaded.load()
    assert client.status().problems == ()
    with pytest.raises(deltaq.Error) as refused:
        other.load()
    [problem] = client.status().problems
    assert (problem.kind, problem.severity, problem.message) == (
        "loader_failed", "critical", f"loader dwh: failed: {refused.value}")
    loaded.load(expect_every=0.001)
    assert not any("failed" in problem.message for problem in client.status().problems)
    [problem] = wait_until(lambda: client.status().problems)
    assert problem.message.startswith("loader dwh: it has not reported")
