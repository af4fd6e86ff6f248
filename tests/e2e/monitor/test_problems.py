"""Whatever is wrong shows as red in the monitor, `check` and the metrics alike, and then passes."""

import itertools
import os
import re
import signal
import subprocess

import pytest
from selenium.webdriver.common.keys import Keys

from harness.certificates import Authority
from harness.cluster import owner_among, without
from harness.orders import Orders
from harness.paths import BIN
from harness.sqlite import sqlite_runner
from harness.stubs import pb
from harness.waiting import PATIENCE, wait_until
from harness.wire import Wire
from web_client import metrics


class Watch:
    """The overview, which is never reloaded, beside `check` and the metrics of some servers."""

    def __init__(self, browser, deltaq, *servers):
        self.browser, self.deltaq, self.servers = browser, deltaq, servers
        browser.open(servers[0])

    def expect(self, *kinds):
        """Waits until all three have exactly these kinds, and returns the problems."""
        def agree():
            listed = self.deltaq.json("check", "--all-systems", status=None)["problems"]
            measured = [re.search(r'kind="(\w+)"', name)[1] for server in self.servers
                        for name in metrics(server) if name.startswith("deltaq_problem")]
            shown = self.browser.texts(".problems .cause")
            same = (sorted(each["kind"] for each in listed) == sorted(measured) == sorted(kinds)
                    and [*map(without_numbers, shown)]
                    == [without_numbers(each["message"]) for each in listed])
            return same and [listed]
        [listed] = wait_until(agree, f"the problems {kinds}")
        light = "green" if not kinds else "red" if listed[0]["severity"] == "critical" else "yellow"
        wait_until(lambda: self.browser.texts(f".heading .badge.{light}"), light)
        return listed


def without_numbers(text):
    return re.sub(r"\d+", "", text)


def paste(deltaq, command):
    """Runs advice as an operator would, in a shell of theirs that has another source system."""
    return subprocess.Popen(
        ["bash", "-c", command.replace("deltaq ", "exec deltaq ", 1)], stdin=subprocess.DEVNULL,
        env=deltaq.env | {"PATH": f"{BIN}:{os.environ['PATH']}", "DELTAQ_SYSTEM": "other"})


def extractor_job(deltaq, tmp_path, every="1s"):
    sql = sqlite_runner(tmp_path / "erp.db")
    sql("CREATE TABLE orders (ID integer PRIMARY KEY, PLANT text, AMOUNT text)")
    sql("INSERT INTO orders VALUES (1, '1000', '5.00')")
    (tmp_path / "job.toml").write_text(
        f'source = "orders"\nname = "erp"\nfrom = "sqlite:erp.db"\ntable = "orders"\n'
        f'every = "{every}"\n[snapshot]\n')
    return sql


def test_a_loader_is_red_while_its_database_is_down_and_says_when_it_was_stopped(
        browser, server, deltaq, new_postgres):
    orders = Orders(deltaq).define()
    deltaq("subscribe", "dwh", "orders")
    url = new_postgres.create_database().url.replace("postgres@", "postgres:hush@")
    new_postgres.stop()
    watch = Watch(browser, deltaq, server)
    watch.expect()
    follow = "load", "dwh", "--into", url, "--as", "cube", "--follow"
    deltaq(*follow, status=None)
    [problem] = watch.expect("loader_failed")
    assert "refused" in problem["message"] and problem["name"] == "dwh"
    assert deltaq.json("status")["subscriptions"][0]["open_request"] is None
    assert "its job: failed" in deltaq("status").stdout
    new_postgres.start()
    loader = deltaq.spawn(*follow)
    watch.expect()

    new_postgres.stop()
    orders.push("N,1,1000,5.00")
    wait_until(lambda: "refused" in deltaq("check", status=None).stdout)
    wait_until(lambda: browser.texts(".heading .badge.red"))
    new_postgres.start()
    watch.expect()
    loader.terminate()
    assert loader.wait(PATIENCE) == 0
    browser.click("dwh")
    browser.expect("Stopped", ".heading")
    assert "refused" in browser.rows("Loader")[0][-1]
    [job] = Wire(server.stubs).call("ListJobs").jobs
    assert "hush" not in job.report.command and "--follow" in job.report.command


def test_jobs_that_die_turn_red_and_the_advice_brings_them_back(browser, server, deltaq, tmp_path):
    """They share one wait: an extractor, an attached one, a loader, and a run from cron."""
    Orders(deltaq).define("FULL").subscribe("dwh")
    deltaq("subscribe", "lake", "orders")
    deltaq("subscribe", "cron", "orders")
    extractor_job(deltaq, tmp_path)
    (tmp_path / "attached.toml").write_text(
        (tmp_path / "job.toml").read_text().replace('"erp"', '"attached"').replace("1s", "1d"))
    load = "load", "lake", "--into", "sqlite:the lake's.db", "--as", "dso"
    cron = "load", "cron", "--into", "sqlite:cron.db", "--as", "dso"
    processes = [deltaq.spawn("extract", "job.toml", "--follow"),
                 deltaq.spawn("extract", "attached.toml", "--serve"),
                 deltaq.spawn(*load, "--follow")]
    wait_until(lambda: [job["state"] for job in deltaq.json("status")["jobs"]] == ["running"] * 3)
    watch = Watch(browser, deltaq, server)
    watch.expect()
    deltaq(*cron, "--expect-every", "1s")
    for process in processes:
        process.kill()
    problems = watch.expect(*["extractor_silent", "loader_silent"] * 2)
    assert re.search(r"orders +erp +.*silent", deltaq("status").stdout)
    # A run by hand does not hide that the follower is dead, and nor does a restart.
    deltaq(*load)
    server.restart()
    watch.expect(*["extractor_silent", "loader_silent"] * 2)

    commands = {each["message"].split(":")[0]: each["commands"] for each in problems}
    retire = "deltaq --system default job remove loader cron"
    assert any(f"`{retire}`" in each["advice"] for each in problems)
    assert paste(deltaq, retire).wait(PATIENCE) == 0
    del commands["loader cron"]
    restarted = [paste(deltaq, start) for start, in commands.values()]
    try:
        watch.expect()
    finally:
        for process in restarted:
            process.terminate()
            assert process.wait(PATIENCE) == 0
    assert {job["state"] for job in deltaq.json("status")["jobs"]} == {"stopped"}


def test_a_failed_extractor_recovers_or_is_removed_and_keeps_its_pointer(browser, server, deltaq,
                                                                         tmp_path):
    Orders(deltaq).define("FULL")
    sql = extractor_job(deltaq, tmp_path)
    watch = Watch(browser, deltaq, server)
    attached = deltaq.spawn("extract", "job.toml", "--serve")
    wait_until(lambda: any(each["success_time"] for each in deltaq.json("status")["extractors"]))
    sql("ALTER TABLE orders RENAME TO gone")
    [problem] = watch.expect("extractor_failed")
    assert "tries again by itself" in problem["advice"] and problem["commands"] == []
    sql("ALTER TABLE gone RENAME TO orders")
    watch.expect()

    attached.terminate()
    attached.wait(PATIENCE)
    sql("DROP TABLE orders")
    deltaq("extract", "job.toml", status=1)
    [problem] = watch.expect("extractor_failed")
    before = Wire(server.stubs).call("GetExtractor", source="orders", job="erp").extractor
    assert not any("job remove" in command for command in problem["commands"])
    assert paste(deltaq, re.search("`(.*)`", problem["advice"])[1]).wait(PATIENCE) == 0
    watch.expect()
    assert deltaq.json("status")["extractors"] == deltaq.json("status")["jobs"] == []
    after = Wire(server.stubs).call("GetExtractor", source="orders", job="erp").extractor
    assert after.revision == before.revision > 0
    deltaq("job", "remove", "loader", "absent", status=1)


def test_each_problem_of_a_subscription_has_the_advice_that_mends_it(browser, new_server, new_cli):
    server = new_server(config='[limits]\nmax_age = "1s"').start()
    deltaq = new_cli(server)
    orders = Orders(deltaq).define(settings='update_mode = "queued"').subscribe()
    watch = Watch(browser, deltaq, server)
    orders.push("N,1,1000,5.00")
    [problem] = watch.expect("old_backlog")
    assert browser.texts(".problems .badge") == ["Not collected"]
    assert browser.texts(".problems code") == problem["commands"] \
        == ["deltaq --system default collect orders"]
    assert deltaq("check", "--max-age", "1h").stdout == ""
    assert paste(deltaq, problem["commands"][0]).wait(PATIENCE) == 0
    assert "Start its consumer again" in deltaq("check", "--advice", status=1).stdout
    orders.pull(ack=False)
    deltaq("fail", "dwh", "--message", "no room")
    watch.expect("old_backlog", "request_failed")
    orders.pull()
    wire = Wire(server.stubs)
    wire.call("ReportTarget", subscription="dwh", set_aside_rows={"orders": 2})
    watch.expect("set_aside")
    wire.call("ReportTarget", subscription="dwh")
    watch.expect()


def test_a_scoped_token_is_advised_about_its_own_system_also_over_https(browser, new_server,
                                                                        new_cli, tmp_path):
    authority = Authority(tmp_path / "tls")
    server = new_server(config=authority.config() + "".join(
        f'[[tokens]]\nname = "{name}"\nsecret = "the-secret-of-{name}"\nroles = ["admin"]\n'
        f'{scope}\n'
        for name, scope in [("ops", ""), ("erp", 'systems = ["erp"]'), ("few", 'sources = ["*"]')]
    )).start()
    deltaq = new_cli(server)
    deltaq.env |= {"DELTAQ_TLS_CA": str(authority.certificate), "DELTAQ_TOKEN": "the-secret-of-ops"}
    for system in "default", "erp":
        deltaq.env["DELTAQ_SYSTEM"] = system
        orders = Orders(deltaq).define(settings="keep_state = true").subscribe()
        orders.push("N,1,1000,5.00")
        deltaq("purge", "orders", "--force", "--yes")

    def sign_in(name):
        wait_until(lambda: browser.texts("#token:focus"), "the sign-in form")
        browser.press(f"the-secret-of-{name}", Keys.ENTER)

    browser.driver.get(f"https://{server.http_address}/")
    sign_in("erp")
    browser.expect("1 problem", ".heading .red")
    [command] = browser.texts(".problems code")
    assert paste(deltaq, command + " --yes").wait(PATIENCE) == 0
    browser.expect("No problems", ".heading .green")
    [left] = deltaq.json("check", "--all-systems", status=1)["problems"]
    assert left["system"] == "default"
    browser.click("Extractors")
    browser.expect("deltaq --system erp extract", ".empty")
    browser.click("sign-out", by="id")
    sign_in("few")
    wait_until(lambda: browser.texts("#sign-out"))
    browser.click("Subscriptions")
    browser.expect("outside this token's scope", ".empty")
    browser.driver.execute_script("sessionStorage.clear()")


def test_any_server_shows_the_whole_cluster_and_its_database_going_down(browser, new_server,
                                                                        new_cli, new_postgres):
    url = new_postgres.create_database().url
    servers = [new_server(store=url).start() for _ in range(2)]
    deltaq = new_cli(*servers)
    deltaq.env["DELTAQ_SYSTEM"] = "erp"
    orders = Orders(deltaq).define().subscribe()
    orders.push("N,1,1000,5.00")
    orders.pull(ack=False)
    deltaq("fail", "dwh", "--message", "no room")
    owner = owner_among(servers, "erp")
    [other] = without(servers, owner)
    watch = Watch(browser, new_cli(other), other, owner)
    assert watch.expect("request_failed")[0]["system"] == "erp"
    assert [row[:2] for row in browser.rows("Source systems")] \
        == [["default", "No problems"], ["erp", "Failed"]]
    assert watch.deltaq("check", "--all-systems", status=1).stdout.startswith("[erp] subscription")
    browser.click("dwh")
    browser.expect("no room", "[aria-label=Requests]")
    orders.pull()

    browser.click("Servers")
    browser.expect("Taking pushes", ".heading .green")
    new_postgres.stop()
    wait_until(lambda: browser.texts(".heading .red"), "red on the Servers page")
    assert not deltaq.json("check", "--all-systems", status=1)["ok"]
    wait_until(lambda: any(name.startswith("deltaq_problem") for name in metrics(other)))
    browser.click("Overview")
    browser.expect("problem", ".heading .red")
    new_postgres.start()
    watch.expect()


@pytest.mark.rocksdb
def test_a_full_store_and_a_frozen_server_are_shown_and_pass(browser, new_server, new_cli):
    server = new_server(config='[rocksdb]\nreserve_bytes = "1000TiB"').start()
    watch = Watch(browser, new_cli(server), server)
    watch.expect("store_full")
    server.config = None
    server.restart()
    watch.expect()
    server.pause()
    # The page's other calls take 30 s to give up.
    wait_until(lambda: browser.texts("[role=alert] p"), "the warning", timeout=25)
    assert browser.texts(".live") == []
    server.resume()
    browser.expect("Live", "#top")


def test_advice_names_the_server_that_was_asked(server, deltaq):
    orders = Orders(deltaq).define().subscribe()
    orders.push("N,1,1000,5.00")
    deltaq("purge", "orders", "--force", "--yes")
    del deltaq.env["DELTAQ_SERVER"]
    [problem] = deltaq.json("--server", server.address, "check", status=1)["problems"]
    assert problem["commands"] == [f"deltaq --server {server.address} --system default reset dwh"]


def test_a_store_that_runs_low_is_yellow_until_its_records_are_confirmed(browser, new_server,
                                                                         new_cli, tmp_path):
    server = new_server(data=tmp_path / "data", config='[rocksdb]\nmax_bytes = "4MiB"').start()
    wire, deltaq = Wire(server.stubs).set_up(), new_cli(server)
    watch = Watch(browser, deltaq, server)
    ids = itertools.count()
    while deltaq.json("check", status=None)["ok"]:
        wire.push([next(ids)], note=os.urandom(20_000).hex())
    watch.expect("store_low")
    wire.pull()
    watch.expect()


def test_a_damaged_source_system_is_not_said_to_pass(browser, new_server, new_cli, database):
    server = new_server(store=database.url).start()
    deltaq = new_cli(server)
    Orders(deltaq).define().subscribe()
    server.stop()
    database.sql("CREATE TABLE backup AS TABLE deltaq.catalog")
    database.sql("UPDATE deltaq.catalog SET value = 'no message'")
    watch = Watch(browser, deltaq, server.start())
    browser.expect("This does not pass by itself", ".problems")
    unready, problem = deltaq.json("check", status=1)["problems"]
    assert (unready["kind"], problem["kind"]) == ("server_not_ready", "system_unavailable")
    assert "restore a backup" in problem["advice"] and "Nothing is lost" not in problem["advice"]
    assert any('kind="server_not_ready"' in name for name in metrics(server))
    database.sql("TRUNCATE deltaq.catalog; INSERT INTO deltaq.catalog TABLE backup")
    watch.expect()


def test_a_pipelines_page_shows_each_table_and_its_troubles(browser, server, deltaq, tmp_path):
    source = sqlite_runner(tmp_path / "erp.db")
    source("PRAGMA journal_mode = WAL")
    for table in "orders", "notes":
        source(f"CREATE TABLE {table} (id integer PRIMARY KEY, qty integer)")
        source(f"INSERT INTO {table} VALUES (1, 5), (2, -1)")
    (tmp_path / "erp.toml").write_text(
        'name = "erp"\n[source]\nurl = "sqlite:erp.db"\n[target]\nurl = "sqlite:dwh.db"\n'
        '[tables.orders.checks]\npositive = "qty > 0"\n')
    watch = Watch(browser, deltaq, server)
    running = deltaq.spawn("pipeline", "run", "erp.toml")
    watch.expect("set_aside")
    browser.click("Pipelines")
    browser.click("erp")

    def shows(*wanted):
        wait_until(lambda: sorted([row[1], row[3], row[6]] for row in browser.rows("Tables"))
                   == [*wanted], str(wanted))
    shows(["Loaded", "2", "0"], ["Loaded", "2", "1"])
    wait_until(lambda: all(re.fullmatch(r"\d+ s", row[5]) for row in browser.rows("Tables")))
    source("UPDATE orders SET qty = 1")
    browser.expect("Running", ".heading .green")

    source("DROP TABLE notes")
    browser.expect("Frozen", "[aria-label=Tables]")
    browser.expect("no longer follows its source", ".problems")
    running.send_signal(signal.SIGSTOP)
    browser.expect("Silent", ".heading .red")
    running.send_signal(signal.SIGCONT)
    browser.expect("Table frozen", ".heading .yellow")

    running.terminate()
    running.wait(PATIENCE)
    name = deltaq.json("status")["subscriptions"][0]["sources"][0]["name"]
    Wire(server.stubs).call(
        "ReportJob", job=pb.Job(kind=pb.Job.KIND_PIPELINE, name="erp", source="erp-pipeline"),
        report=pb.JobReport(state=pb.JobReport.STATE_STOPPED, tables=[pb.JobReport.Table(
            source=name, copying=True, copied_rows=2500, estimated_rows=10_000)]))
    browser.expect("2,500 of about 10,000 rows", "[aria-label=Tables]")
    browser.expect("Stopped", ".heading")
    deltaq("pipeline", "remove", "erp.toml", "--yes")
    browser.expect("no such pipeline")


def test_a_cut_off_a_failed_pipeline_and_a_long_log_are_shown_and_pass(browser, server, deltaq):
    orders = Orders(deltaq).define().subscribe()
    watch, wire = Watch(browser, deltaq, server), Wire(server.stubs)
    orders.push("N,1,1000,5.00")
    deltaq("purge", "orders", "--force", "--yes")
    [problem] = watch.expect("cut_off")
    assert problem["commands"] == ["deltaq --system default reset dwh"]
    deltaq("reset", "dwh", "--yes")
    deltaq("pull", "dwh", "--mode", "init-no-data", "--ack")
    watch.expect()

    wire.call("Push", luw=pb.Luw(extractor=pb.ExtractorRun(
        source="orders", job="erp", retained_log_bytes=11 << 30)))
    watch.expect("log_retained")
    deltaq("job", "remove", "extractor", "erp", "--source", "orders")
    watch.expect()

    for error, kinds in ("no route", ["pipeline_failed"]), ("", []):
        wire.call("ReportJob", job=pb.Job(kind=pb.Job.KIND_PIPELINE, name="dwh", source="orders"),
                  report=pb.JobReport(state=pb.JobReport.STATE_ENDED, error=error))
        watch.expect(*kinds)
