"""Tokens, roles and scopes, on gRPC and HTTP alike."""

import contextlib
import json
import urllib.error
import urllib.request

import grpc
import pytest

from harness.server import Server
from harness.stubs import SERVICES, pb, reason_of, refusal
from harness.wire import Wire, luw, records

ROLES = ["producer", "consumer", "monitor", "admin"]
RPCS = {method.name: method for service in SERVICES for method in service.methods}
CLIENT_STREAMS = {"PushBatches", "Upload", "ServeExtractor"}
LISTINGS = {"DescribeServer", "ListSources", "ListSubscriptions", "ListExtractors", "ListRequests",
            "ListLuws", "ListRecords", "ListJobs", "ListProblems"}

# An RPC that is named nowhere here is expected to be for admins alone.
ALLOWED = {
    "producer": {"DescribeSource", "Push", "GetExtractor", "FailExtractor", "ListMemos",
                 "FindKeys", "ReportJob"} | CLIENT_STREAMS,
    "consumer": {"DescribeSubscription", "Open", "Read", "Acknowledge", "Fail", "Rewind", "Reset",
                 "Settle", "Reload", "ReportTarget", "ListRequests", "ReportJob"},
    "monitor": {"DescribeSource", "GetExtractor", "ListMemos", "DescribeSubscription"} | LISTINGS,
    "admin": set(RPCS),
}

TOKENS = {
    **{role: f'roles = ["{role}"]' for role in ROLES},
    "sales": 'roles = ["admin"]\nsources = ["sales_*"]\nsubscriptions = ["sales_*"]',
    "sources_only": 'roles = ["admin"]\nsources = ["sales_*"]',
    "erp": 'roles = ["admin"]\nsystems = ["erp"]',
}


def secret(name):
    return f"the-secret-of-{name}"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    config = "".join(f'[[tokens]]\nname = "{name}"\nsecret = "{secret(name)}"\n{rest}\n'
                     for name, rest in TOKENS.items())
    with contextlib.closing(Server(tmp_path_factory.mktemp("guarded"), config=config)) as server:
        admin = as_token(server.start(), "admin")
        admin.set_up("sales_orders", "sales_dwh").set_up("salaries", "payroll")
        admin.subscribe("auditors", ["sales_orders"])
        for source in "sales_orders", "salaries":
            admin.push([1], source=source)
            admin.call("FailExtractor", source=source, job="default", message="down")
        admin.pull("auditors")
        Wire(server.stubs, secret("admin"), "erp").define()
        yield server


def as_token(server, name):
    return Wire(server.stubs, secret(name))


def attempt(wire, name, *messages):
    """Makes any kind of call, and returns the reason of its failure, or None."""
    messages = messages or [wire.request(name)]
    try:
        answer = wire.method(name)(iter(messages) if name in CLIENT_STREAMS else messages[0],
                                   **wire.options)
        if isinstance(answer, grpc.Call):
            list(answer)
    except grpc.RpcError as error:
        return reason_of(error) or error.code()


def http(server, path, token, body=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    request = urllib.request.Request(server.url + path, body and body.encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@pytest.mark.parametrize("name", RPCS)
def test_every_rpc_needs_a_token_with_the_right_role(guarded, name):
    for token in None, "not-a-known-secret", secret("admin")[:-1], secret("admin") + "x":
        assert attempt(Wire(guarded.stubs, token), name) == "UNAUTHENTICATED"
    for role in ROLES:
        reason = attempt(as_token(guarded, role), name)
        assert (reason == "FORBIDDEN") == (name not in ALLOWED[role]), (role, reason)
        assert reason not in ("UNAUTHENTICATED", grpc.StatusCode.UNIMPLEMENTED)


@pytest.mark.parametrize("path", ["/metrics", *(f"/api/{name}" for name in RPCS)])
def test_every_http_route_with_data_needs_a_monitor_and_none_makes_changes(guarded, path):
    body = "{}" if path.startswith("/api/") else None
    for token, status in ((None, 401), ("not-a-known-secret", 401), (secret("producer"), 403),
                          (secret("consumer"), 403)):
        assert http(guarded, path, token, body)[0] == status
    for role in "monitor", "admin":
        status, text = http(guarded, path, secret(role), body)
        assert status not in (401, 403)
        assert ("no such call" in text) == (path[len("/api/"):] in set(RPCS) - LISTINGS)


@pytest.mark.parametrize("path", ["/", "/healthz", "/readyz"])
def test_probes_and_the_empty_page_need_no_token(guarded, path):
    status, text = http(guarded, path, None)
    assert status == 200 and "salaries" not in text


@pytest.mark.parametrize("name", RPCS)
def test_every_name_in_a_request_must_be_in_scope(guarded, name):
    fields = {field.name for field in RPCS[name].input_type.fields if not field.message_type}
    if "system" in fields:
        assert attempt(as_token(guarded, "erp"), name) == "FORBIDDEN"
    sales = as_token(guarded, "sales")
    for field, other in ("source", "salaries"), ("subscription", "payroll"):
        if field in fields:
            assert attempt(sales, name, sales.request(name, **{field: other})) == "FORBIDDEN"


OWN, OTHER = records([2], source="sales_orders"), records([2], source="salaries")
HEADER = pb.UploadRequest(header={})


@pytest.mark.parametrize("name, messages", [
    ("Push", [pb.PushRequest(luw={"records": [OWN, OTHER]})]),
    ("Push", [pb.PushRequest(luw={"records": [OWN], "extractor": {"source": "salaries"}})]),
    ("PushBatches", [pb.PushBatchRequest(luws=[{"records": [OWN]}, {"records": [OTHER]}])]),
    ("Upload", [HEADER, pb.UploadRequest(records=OWN), pb.UploadRequest(records=OTHER)]),
    ("Upload", [HEADER, pb.UploadRequest(commit={"extractor": {"source": "salaries"}})]),
    ("Upload", [pb.UploadRequest(header={"snapshot": {"sources": ["salaries"]}})]),
    ("Upload", [pb.UploadRequest(header={"setup": {"sources": ["salaries"]}})]),
    ("ServeExtractor", [pb.ServeExtractorRequest(attach={"source": "salaries"})]),
    ("FindKeys", [pb.FindKeysRequest(keys=OTHER)]),
    ("ApplySource", [pb.ApplySourceRequest(source={"name": "salaries"})]),
    ("CreateSubscription", [pb.CreateSubscriptionRequest(
        subscription={"name": "sales_new", "sources": [{"source": "salaries"}]})]),
    ("CreateSubscription", [pb.CreateSubscriptionRequest(
        subscription={"name": "new", "sources": [{"source": "sales_orders"}]})]),
    ("Reverse", [pb.ReverseRequest(source="sales_orders", position=1)]),
    ("Purge", [pb.PurgeRequest()]),
    ("Purge", [pb.PurgeRequest(source="sales_orders", force=True)]),
    ("Backup", [pb.BackupRequest()]),
])
def test_no_call_reaches_beyond_its_scope_by_a_detour(guarded, name, messages):
    assert attempt(as_token(guarded, "sales"), name, *messages) == "FORBIDDEN"


def test_a_scoped_token_works_within_its_scope(guarded):
    sales = as_token(guarded, "sales").set_up("sales_items", "sales_mart")
    list(sales.stream("PushBatches", [pb.PushBatchRequest(luws=[luw([5], source="sales_items")])]))
    assert sales.pull("sales_mart") == [5]


def test_a_token_limited_to_some_sources_gets_no_subscription_by_default(guarded):
    refusal("FORBIDDEN", as_token(guarded, "sources_only").open, "payroll")


@pytest.mark.parametrize("name, fields", [
    ("ListSources", {}), ("ListSubscriptions", {}), ("ListExtractors", {}),
    ("ListRecords", {"source": "sales_orders"})])
def test_listings_name_nothing_outside_the_scope(guarded, name, fields):
    def answers(token):
        return (str(as_token(guarded, token).call(name, **fields)),
                http(guarded, f"/api/{name}", secret(token), json.dumps(fields))[1])

    others = "salaries", "payroll", "auditors"
    for everything, scoped in zip(answers("monitor"), answers("sales")):
        assert any(other in everything for other in others)
        assert not any(other in scoped for other in others)
        assert "sales_" in scoped or name == "ListRecords"


def test_the_server_and_its_metrics_name_nothing_outside_the_scope(guarded):
    assert as_token(guarded, "erp").call("DescribeServer").servers[0].systems == ["erp"]
    assert "payroll" in http(guarded, "/metrics", secret("monitor"))[1]
    assert "payroll" not in http(guarded, "/metrics", secret("sales"))[1]


def test_changes_and_refusals_are_logged_with_their_caller_and_without_secrets(guarded):
    as_token(guarded, "sales").define("sales_logged")
    refusal("FORBIDDEN", as_token(guarded, "consumer").define, "by_consumer")
    refusal("UNAUTHENTICATED", as_token(guarded, "nobody").define)
    lines = guarded.log.splitlines()
    for parts in (("ApplySource by sales from ipv4:127.0.0.1:", ": OK {", '"sales_logged"'),
                  ("ApplySource by consumer", "FORBIDDEN"),
                  ("ApplySource by a stranger", "UNAUTHENTICATED")):
        assert any(all(part in line for part in parts) for line in lines), parts
    assert secret("") not in guarded.log


def test_a_name_cannot_forge_a_log_line(guarded):
    refusal("FORBIDDEN", as_token(guarded, "sales").define, "x\nforged\r\x1b[2K")
    assert r"x\x0aforged\x0d\x1b[2K" in guarded.log
