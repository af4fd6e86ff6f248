"""A pipeline reads the stand-in. Its model of the source judges the target."""

import contextlib
import sqlite3

from harness.sqlite import sqlite_runner
from harness.waiting import PATIENCE, wait_until
from readers import Pipeline, change_some, kill_between_pages, service_fixture  # noqa: F401
from stand_in import PASSWORD, SET, error


def test_a_pipeline_from_init_to_remove(deltaq, service, tmp_path):
    pipeline = Pipeline(deltaq, service.url)
    draft = deltaq("pipeline", "init", service.url.replace("@", f":{PASSWORD}@"),
                   "--into", "sqlite:dwh.db", "--name", "erp")
    assert "s3cret" not in draft.stdout + draft.stderr and "~/.netrc" in draft.stderr
    (tmp_path / "erp.toml").write_text(draft.stdout)
    plan = pipeline("plan").stdout
    assert "delta_token" in plan and f"subscribe to {SET}" in plan and not service.subscribed
    pipeline.run()
    assert pipeline.target() == service.content()
    change_some(service)
    pipeline.run()
    assert pipeline.target() == service.content() and service.inits == 1
    pipeline("remove", "--yes")
    assert not service.subscribed and pipeline.target() == service.content()


def test_a_running_pipeline_outlasts_errors_an_expired_token_and_a_new_property(deltaq, service):
    pipeline = Pipeline(deltaq, service.url, every="50ms")
    running = deltaq.spawn("pipeline", "run", "erp.toml")

    def is_equal():
        with contextlib.suppress(sqlite3.OperationalError):
            return pipeline.target() == service.content()

    wait_until(is_equal)
    failures = [error(503, "Busy"), error(500, "Dump")]
    service.intercept = lambda request: "skip" in request.target and failures and failures.pop()
    with service.lock:
        change_some(service)
    wait_until(is_equal)
    assert failures == [] and service.inits == 1
    with service.lock:
        service.delete(4)
        service.expire_tokens()
    wait_until(is_equal)
    service.extra = {"PLANT": "1000"}
    service.properties += '<Property Name="PLANT" Type="Edm.String" MaxLength="4"/>'
    target = sqlite_runner(deltaq.folder / "dwh.db")
    wait_until(lambda: {row[3:] for row in target(f"SELECT * FROM {SET}")} == {("1000",)})
    running.terminate()
    assert running.wait(PATIENCE) == 0 and is_equal() and service.inits == 3


def test_a_killed_pipeline_loses_nothing(deltaq, service):
    service.repeats_deltas = True
    pipeline = Pipeline(deltaq, service.url)
    for is_delta in False, True:
        if is_delta:
            change_some(service)
        kill_between_pages(deltaq, service, pipeline.command)
        service.put(9, "meanwhile", 9 + is_delta)
        pipeline.run()
        assert pipeline.target() == service.content()
    assert service.inits == 2


def test_verify_compares_one_moment_while_the_source_changes(deltaq, service):
    pipeline = Pipeline(deltaq, service.url)
    pipeline.run()

    def write_meanwhile(request):
        if "$skiptoken" in request.target:
            service.intercept = lambda request: None
            change_some(service)

    service.intercept = write_meanwhile
    assert "1 equal" in pipeline("verify").stdout
    assert 2 not in service.rows and pipeline.target() == service.content() and service.inits == 1

    # No delta tells of this.
    del service.rows[5]
    assert "ID=5" in pipeline("verify", status=1).stdout
    pipeline("verify", "--repair")
    assert pipeline.target() == service.content()


def test_the_user_names_the_key_if_the_service_lists_every_property(deltaq, service):
    service.key = ["ID", "NAME", "AMOUNT"]
    pipeline = Pipeline(deltaq, service.url)
    assert "Name its key" in pipeline.run(status=1).stderr
    pipeline.write(service.url, f'[tables.{SET}]\nkey = ["Id"]\n')
    assert "names Id, which is not one of its columns" in pipeline("plan", status=1).stdout
    assert not service.subscribed
    pipeline.write(service.url, f'[tables.{SET}]\nkey = ["ID", "NAME"]\n')
    pipeline.run()
    change_some(service)
    assert "no after image" in pipeline.run().stderr
    assert pipeline.target() == service.content()


def test_a_refused_row_stops_the_pipeline_until_the_source_corrects_it(deltaq, service):
    pipeline = Pipeline(deltaq, service.url)
    pipeline.run()
    before = service.content()
    service.put(1, "too precise", "0.001")
    service.delete(2)
    assert "AMOUNT" in pipeline.run(status=1).stderr and pipeline.target() == before
    service.put(1, "corrected", "0.01")
    pipeline.run()
    assert pipeline.target() == service.content()


def test_a_set_without_change_tracking_is_read_whole(deltaq, service):
    service.tracks_changes = False
    pipeline = Pipeline(deltaq, service.url)
    assert "each look reads it whole" in pipeline.run().stderr
    change_some(service)
    assert "1 equal" in pipeline("verify").stdout
    assert pipeline.target() == service.content()
    pipeline.write(service.url, method="change_pointers")
    assert "is not for an OData service" in pipeline.run(status=1).stderr
