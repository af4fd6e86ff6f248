"""/metrics."""

import re
import subprocess

import pytest

from harness.paths import ROOT
from harness.stubs import pb
from harness.waiting import wait_until
from harness.wire import Wire
from web_client import fetch, metrics

DWH = '{subscription="dwh",system="default"}'
ORDERS = '{source="orders",system="default"}'


@pytest.fixture
def wire(server):
    return Wire(server.stubs).set_up()


def test_the_backlog_follows_pushes_failures_and_acknowledgements(server, wire):
    wire.push([1, 2])
    wire.push([3])
    request = wire.open()
    wire.call("Fail", subscription="dwh", request=request.id, attempt=request.attempt, message="no")
    figures = metrics(server)
    assert figures["deltaq_pending_records" + DWH] == 3
    assert figures["deltaq_pending_luws" + DWH] == 2
    assert figures["deltaq_pending_age_seconds" + DWH] > 0
    assert figures["deltaq_request_failed" + DWH] == 1
    assert figures["deltaq_queued_records_total" + ORDERS] == 3

    wire.pull()
    figures = metrics(server)
    for name in "pending_records", "pending_age_seconds", "request_failed", "request_open":
        assert figures[f"deltaq_{name}{DWH}"] == 0
    assert figures["deltaq_retained_records" + ORDERS] == 3
    assert figures['deltaq_push_duration_seconds_bucket{le="+Inf"}'] == 2
    wait_until(lambda: metrics(server).get('deltaq_calls_total{code="OK",method="Push"}') == 2)


def test_promtool_accepts_them_and_the_rules_and_the_manual_name_them(server, wire):
    wire.call("ApplySource", source=pb.DataSource(
        name="stock", process="AIM", keep_state=True,
        fields=[pb.Field(name="ID", type="int", key=True)]))
    run = pb.ExtractorRun(source="orders", job="erp", retained_log_bytes=4096)
    wire.call("Push", luw=pb.Luw(extractor=run))
    wire.call("FailExtractor", source="orders", job="erp", message="no route")
    assert metrics(server)['deltaq_extractor_failing{extractor="erp",' + ORDERS[1:]] == 1
    assert metrics(server)[
        'deltaq_extractor_retained_log_bytes{extractor="erp",' + ORDERS[1:]] == 4096

    text = fetch(server, "/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    served = set(re.findall(r"^# TYPE (deltaq_\w+)", text, re.MULTILINE))
    in_rules, in_manual = (set(re.findall(r"deltaq_\w+", (ROOT / file).read_text()))
                           for file in ("deploy/prometheus/alerts.yml", "docs/monitor.md"))
    assert served <= in_manual
    # PostgreSQL cannot tell its space, and no pipeline runs here.
    assert in_rules <= in_manual <= served | {
        "deltaq_store_free_bytes", "deltaq_store_used_bytes", "deltaq_pipeline_source_lag_seconds"}


def test_each_source_system_has_its_own_figures(server, wire):
    Wire(server.stubs, system="erp").set_up().push([1])
    figures = metrics(server)
    assert figures['deltaq_pending_records{subscription="dwh",system="erp"}'] == 1
    assert figures["deltaq_pending_records" + DWH] == 0
