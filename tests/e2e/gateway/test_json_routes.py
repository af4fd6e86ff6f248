"""Pushing, pulling and acknowledging over HTTP."""

import gzip
import http.client
import json
import re
import socket
import subprocess
import threading
from decimal import Decimal

import pytest

from harness.gateway import Gateway, order
from harness.paths import ROOT
from harness.waiting import PATIENCE, wait_until

LARGE = "123456789012345678.91"


def head(gateway):
    return gateway.fetch("GET", "/v1/sources/orders").json["head"]


def start_push(gateway, *headers):
    connection = socket.create_connection(gateway.address.split(":"), timeout=PATIENCE)
    lines = ["POST /v1/sources/orders/records HTTP/1.1", "Host: localhost",
             "Content-Type: text/csv", *headers, "", ""]
    connection.sendall("\r\n".join(lines).encode())
    return connection


def test_the_gateway_is_off_unless_asked_for_and_the_monitor_stays_read_only(new_server, server):
    assert "gateway" not in new_server().start().output
    assert server.output.endswith(f" gateway={server.gateway}\n")
    monitor = Gateway(server)
    monitor.address = server.http_address
    monitor.fetch("POST", "/v1/sources/orders/records", "[]", status=405)


def test_the_commands_of_the_manual_work_with_curl(server, tmp_path):
    manual = (ROOT / "docs/http.md").read_text()
    steps = [step for block in re.findall(r"```console\n(.*?)```", manual, re.DOTALL)
             for step in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)]
    assert len(steps) > 5
    script = "".join(f"{command}\n" for command, _ in steps)
    done = subprocess.run(["bash", "-e"], input=script.replace("127.0.0.1:7409", server.gateway),
                          cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "".join(output for _, output in steps)


@pytest.mark.parametrize("type, body, options", [
    ("application/json",
     f'[\n {{"id": 9007199254740993,\n "plant": "Köln", "amount": {LARGE}}}\n]', {}),
    ("application/x-ndjson", f'{{"ID":"9007199254740993","PLANT":"Köln","AMOUNT":"{LARGE}"}}', {}),
    ("text/csv", f"ID,PLANT,AMOUNT\n9007199254740993,Köln,{LARGE}\n", {}),
    ("Text/CSV; charset=windows-1252",
     "Orders\r\n\r\nid;plant;amount\r\n9007199254740993;Köln;123.456.789.012.345.678,91\r\n"
     .encode("cp1252"), {}),
    ("text/csv", gzip.compress(f"ID,PLANT,AMOUNT,X\n9007199254740993,Köln,{LARGE},x".encode()),
     {"allow-unknown-columns": ""}),
], ids=["array", "lines", "csv", "spreadsheet", "gzip"])
def test_every_kind_of_body_gives_the_same_exact_record(gateway, deltaq, type, body, options):
    answer = gateway.push(body, type, **options)
    assert gateway.subscribe().pull() == {"orders": [order(9007199254740993, LARGE, "Köln")]}
    by_cli = deltaq.json("push", "orders", "-", stdin="ID,PLANT,AMOUNT\n1,1,1\n")
    assert answer == by_cli | {"position": 1}


def test_an_idempotency_key_names_the_luw(gateway):
    named = {"Idempotency-Key": '"march"'}
    first = gateway.push([order(1)], headers=named, snapshot="true")
    gateway.push([order(2)])
    assert gateway.push([order(1)], headers=named, snapshot="true") == first | {"duplicate": True}
    refused = gateway.push([order(3)], headers=named, snapshot="true", status=409)
    assert refused["error"]["reason"] == "NAME_REUSED"
    gateway.push([order(3)], headers={"Idempotency-Key": ""}, status=400)
    assert head(gateway) == 2


def test_an_error_has_its_reason_and_place_and_nothing_is_stored(gateway):
    rows = "".join(f"{id},1000,1.00\n" for id in range(100_000))
    error = gateway.push(f"ID,PLANT,AMOUNT\n{rows}7,1000,much\n8,too long,1\n", "text/csv",
                         status=400)["error"]
    assert (error["reason"], error["line"], error["field"]) == ("INVALID_RECORD", 100_002, "AMOUNT")
    assert "line 100003, field PLANT" in error["further_problems"][0]
    # Only the server can refuse this one.
    error = gateway.push(json.dumps(order(1)) + "\n" + json.dumps(order(2, mode="X")),
                         "application/x-ndjson", status=400)["error"]
    assert (error["reason"], error["line"]) == ("INVALID_RECORD", 2)
    assert gateway.push("ID,PLANT,AMOUNT\n1,2\n", "text/csv", status=400)["error"]["line"] == 2
    assert "ends early" in gateway.push(json.dumps([order(1)])[:-1], status=400)["error"]["message"]
    assert "--data-binary" in gateway.push(
        "ID", "application/x-www-form-urlencoded", status=415)["error"]["message"]
    assert "empty" in gateway.push("", status=400)["error"]["message"]
    gateway.fetch("POST", "/v1/subscriptions/dwh/reset", '{"source": "orders"}', status=400)
    assert "snapshto" in gateway.push([], snapshto="true", status=400)["error"]["message"]
    assert gateway.push([], source="absent", status=404)["error"]["reason"] == "UNKNOWN_SOURCE"
    assert gateway.fetch("GET", "/v1/sources/%ff", status=400).json["error"]["reason"]
    assert gateway.fetch("HEAD", "/v1/subscriptions/dwh/requests/1/records", status=405)
    assert gateway.fetch("GET", "/", headers={"Host": "other.example"}, status=421).json["error"]
    assert head(gateway) == 0


@pytest.mark.parametrize("header, sent", [
    ("Content-Length: 1000", b"ID,PLANT,AMOUNT\n1,1000,5.00\n"),
    ("Transfer-Encoding: chunked", b"1c\r\nID,PLANT,AMOUNT\n1,1000,5.00\n\r\n"),
], ids=["length", "chunks"])
def test_a_body_that_breaks_off_after_a_whole_row_stores_nothing(gateway, header, sent):
    with start_push(gateway, header) as connection:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        assert b"broke off" in connection.makefile("rb").read()
    assert head(gateway) == 0


def test_a_snapshot_leaves_alone_what_was_pushed_while_its_body_arrived(gateway):
    gateway.push([order(1), order(2)])
    body = b"ID,PLANT,AMOUNT\n1,1000,1\n"
    connection = socket.create_connection(gateway.address.split(":"), timeout=PATIENCE)
    with connection:
        connection.sendall(b"POST /v1/sources/orders/records?snapshot HTTP/1.1\r\n"
                           b"Host: localhost\r\nContent-Type: text/csv\r\n"
                           b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body))
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        gateway.push([order(3)])
        connection.sendall(body)
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
    assert [row["ID"] for row in gateway.subscribe().pull()["orders"]] == [1, 3]


@pytest.mark.rocksdb
def test_a_body_and_a_response_larger_than_the_servers_memory_stream_through(new_server):
    server = new_server(gateway=True, config="memory_bytes = 33554432").start()
    fields = [{"name": "ID", "type": "int", "key": True}, {"name": "TEXT", "type": "text"}]
    gateway = Gateway(server).define(process="AIM", fields=fields, keep_state=False).subscribe()
    before = server.memory_mb()
    text, count = "x" * 4000, 60_000
    body = (f'{"[,"[id > 0]}{{"ID":{id},"TEXT":"{text}"}}{"]" * (id == count - 1)}'.encode()
            for id in range(count))
    assert gateway.push(body)["records"] == count
    request = gateway.fetch("POST", "/v1/subscriptions/dwh/requests").json["request"]
    connection = gateway.connect()
    connection.request("GET", f"/v1/subscriptions/dwh/requests/{request['id']}/records?format=csv")
    assert sum(line.endswith(f",{text}\n".encode()) for line in connection.getresponse()) == count
    assert server.memory_mb() - before < 120


def test_only_an_acknowledgement_after_a_whole_read_moves_the_pointer(gateway):
    gateway.define("items").subscribe(sources=["orders", "items"])
    assert gateway.pull() == {"orders": [], "items": []}
    gateway.push([order(1, 5)])
    gateway.push([order(2, 7, '"\n')], source="items")
    path = "/v1/subscriptions/dwh/requests"
    request = gateway.fetch("POST", path).json["request"]
    assert (request["mode"], request["attempt"], request["records"]) == ("delta", 1, 2)
    one = f"{path}/{request['id']}"
    assert gateway.fetch("POST", f"{one}/acknowledge", status=409).json["error"]["reason"] \
        == "NOT_DELIVERED"
    gateway.fetch("GET", f"{one}/records", format="csv", status=400)
    gateway.fetch("GET", f"{one}/records", source="absent", status=400)
    assert gateway.fetch("GET", f"{one}/records", None, {"Accept": "text/csv"}, source="orders") \
        .text == "RECORDMODE,ID,PLANT,AMOUNT\n,1,1000,5.00\n"
    gateway.fetch("POST", f"{one}/fail", message="the warehouse is down")
    assert gateway.fetch("POST", path).json["request"]["attempt"] == 2
    assert gateway.fetch("GET", f"{one}/records", attempt=1, status=409).json["error"]["reason"] \
        == "STALE_ATTEMPT"
    assert gateway.pull() == {"orders": [order(1, 5)], "items": [order(2, 7, '"\n')]}
    assert gateway.pull() is None
    assert gateway.fetch("GET", "/v1/subscriptions/dwh").json["pointer"] == 2
    gateway.fetch("POST", "/v1/subscriptions/dwh/reset")
    assert sum(Decimal(row["AMOUNT"]) for rows in gateway.pull().values() for row in rows) == 12


@pytest.mark.parametrize("first, second", [("orders", "stock"), ("stock", "orders")])
def test_an_acknowledgement_needs_each_datasource_read(server, gateway, first, second):
    gateway.define("stock").define("idle").subscribe("both", ["orders", "stock", "idle"])
    gateway.pull("both")
    for source in first, second:
        gateway.push([order(1)], source=source)
    requests = "/v1/subscriptions/both/requests"
    request = f"{requests}/{gateway.fetch('POST', requests).json['request']['id']}"

    def read(source):
        assert len(gateway.fetch("GET", f"{request}/records", source=source).json[source]) == 1

    def refusal():
        return gateway.fetch("POST", f"{request}/acknowledge", status=409).json["error"]["message"]

    read(first)
    read(first)
    assert f"also has DataSource {second}" in refusal()
    # A repeat may come from another process, which has not seen the first.
    gateway.fetch("POST", requests)
    read(second)
    assert f"also has DataSource {first}" in refusal()
    server.restart(kill=True)
    read(first)
    assert gateway.fetch("POST", f"{request}/acknowledge").json == {"pointer": 2}


def test_a_request_is_read_with_the_fields_that_it_opened_with(gateway):
    gateway.subscribe().push([order(1)])
    gateway.fetch("POST", "/v1/subscriptions/dwh/requests")
    definition = gateway.fetch("GET", "/v1/sources/orders").json["definition"]
    definition["fields"].append({"name": "NOTE", "type": "text"})
    assert gateway.fetch("PUT", "/v1/sources/orders", json.dumps(definition)).json["altered"]
    assert gateway.pull() == {"orders": [order(1)]}


def test_a_pull_waits_for_records_and_a_client_that_leaves_frees_its_place(new_server):
    server = new_server(gateway=True, config="[limits]\nmax_streams = 2").start()
    gateway = Gateway(server).define().subscribe()
    gateway.pull()
    path = "/v1/subscriptions/dwh/requests"
    waiting = [gateway.connect() for _ in range(2)]
    for connection in waiting:
        connection.request("POST", f"{path}?wait=1h")
    refused = wait_until(lambda: (got := gateway.push([], status=None)).get("error") and got)
    assert refused["error"]["reason"] == "OVERLOADED"
    waiting[0].close()
    wait_until(lambda: "position" in gateway.push([order(1)], status=None))
    assert json.load(waiting[1].getresponse())["request"]["records"] == 1


def test_a_response_that_fails_halfway_breaks_off_and_a_stop_is_not_held_up(server, gateway):
    fields = [{"name": "ID", "type": "int", "key": True}, {"name": "TEXT", "type": "text"}]
    gateway.define("texts", fields=fields).subscribe(sources=["texts"])
    gateway.push([{"ID": id, "TEXT": "x" * 10_000} for id in range(3000)], source="texts")
    request = gateway.fetch("POST", "/v1/subscriptions/dwh/requests").json["request"]
    connection = gateway.connect()
    connection.request("GET", f"/v1/subscriptions/dwh/requests/{request['id']}/records?format=csv")
    response = connection.getresponse()
    with start_push(gateway, "Content-Length: 1000"):
        server.stop()
    with pytest.raises((ConnectionError, http.client.IncompleteRead)):
        response.read()


def test_many_senders_at_once_are_each_stored_once(gateway):
    def send(first):
        for id in range(first, first + 20):
            gateway.push([order(id)])
    senders = [threading.Thread(target=send, args=[first]) for first in range(0, 320, 20)]
    for sender in senders:
        sender.start()
    for sender in senders:
        sender.join()
    assert [row["ID"] for row in gateway.subscribe().pull()["orders"]] == list(range(320))


def test_the_openapi_document_has_exactly_the_routes_that_are_served(gateway):
    document = gateway.fetch("GET", "/v1/openapi.json").json
    described = {(method.upper(), re.sub(r"{\w+}", "*", path))
                 for path, item in document["paths"].items() for method in item
                 if method != "parameters"}
    routes = (ROOT / "server/http/gateway/json_routes.cc").read_text()
    assert described == set(re.findall(r'{"([A-Z]+)", +"(/v1/[^"]+)"', routes))
    for reference in re.findall(r'"\$ref": "#/components/(\w+)/(\w+)"', json.dumps(document)):
        assert reference[1] in document["components"][reference[0]]
