"""What a running pipeline tells the server about itself."""

from harness.waiting import PATIENCE, wait_until
from harness.wire import Wire
from pipelines import between


def kinds(deltaq):
    return sorted(each["kind"] for each in deltaq.json("check", status=None)["problems"])


@between("postgresql-postgresql")
def test_it_reports_its_lag_and_either_database_failing(pipeline, source, target, deltaq):
    source.sql("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
    running = pipeline.start()
    pipeline.await_equal("orders")
    wait_until(lambda: [job for job in deltaq.json("status")["jobs"]
                        if job["source_lag_ms"] is not None and job["source_lag_ms"] < 5000])
    assert kinds(deltaq) == []

    for closed, other in (target, source), (source, target):
        other.sql(f"ALTER DATABASE {closed.name} ALLOW_CONNECTIONS false")
        other.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s",
                  [closed.name])
        if closed is target:
            source.sql("INSERT INTO orders VALUES (2)")
        wait_until(lambda: "not currently accepting" in deltaq("check", status=None).stdout)
        assert kinds(deltaq) in (["pipeline_failed"], ["request_failed"])
        other.sql(f"ALTER DATABASE {closed.name} ALLOW_CONNECTIONS true")
        wait_until(lambda: kinds(deltaq) == [])
    pipeline.await_equal("orders")
    running.terminate()
    running.wait(PATIENCE)
    assert [job["state"] for job in deltaq.json("status")["jobs"]] == ["stopped"]


@between("postgresql-sqlite")
def test_it_reports_the_table_that_it_copies(pipeline, source, server):
    source.sql("CREATE TABLE big (id int PRIMARY KEY); "
               "INSERT INTO big SELECT generate_series(1, 500000); ANALYZE big")
    running = pipeline.start()

    def copy():
        jobs = Wire(server.stubs).call("ListJobs").jobs
        return [table for job in jobs for table in job.report.tables if table.copied_rows]
    [table] = wait_until(copy)
    running.kill()
    assert (table.name, table.copying) == ("public.big", True)
    assert table.copied_rows <= 500_000 and table.estimated_rows > 400_000
