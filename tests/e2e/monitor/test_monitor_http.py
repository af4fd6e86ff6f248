"""The monitor's HTTP server: whom it answers, and what it refuses."""

import contextlib
import socket

from harness.stubs import reason_of
from harness.waiting import PATIENCE, wait_until
from harness.wire import Feed, Wire
from web_client import call, fetch


def connect(server):
    host, port = server.http_address.split(":")
    return socket.create_connection((host, port), timeout=PATIENCE)


def exchange(server, request):
    with connect(server) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def test_the_probes_and_the_page_answer(server):
    assert fetch(server, "/healthz").text == "ok\n"
    assert fetch(server, "/readyz?from=probe").text == "ready\n"
    page = fetch(server, "/")
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert "default-src 'none'; script-src 'self';" in page.headers["Content-Security-Policy"]
    for path in "/nothing", "/../CMakeLists.txt":
        assert fetch(server, path).status == 404


def test_one_connection_carries_several_requests_and_head_has_no_body(server):
    answers = exchange(server, b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
                               b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n"
                               b"Connection: close\r\n\r\n")
    head, get, body = answers.split(b"\r\n\r\n")
    assert b"Content-Length: 3" in head and get.startswith(b"HTTP/1.1 200") and body == b"ready\n"


def test_only_its_own_and_configured_host_names_are_answered(new_server):
    server = new_server(config='http_hosts = ["Queue.example"]').start()
    for host in "localhost", "localhost:8080", "[::1]:7408", "queue.EXAMPLE:443":
        assert fetch(server, "/", headers={"Host": host}).status == 200, host
    for host in "other.example", "localhost.other.example", "127.0.0.1.other.example:7408":
        for path in "/", "/metrics", "/healthz":
            response = fetch(server, path, headers={"Host": host})
            assert response.status == 421 and "http_hosts" in response.text, host
    assert exchange(server, b"GET / HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 400")
    assert exchange(server, b"GET / HTTP/1.0\r\nHost: other.example\r\n\r\n"
                    ).startswith(b"HTTP/1.1 421")


def test_nothing_can_be_changed_over_http(server):
    Wire(server.stubs).define()
    assert call(server, "DeleteSource", source="orders").status == 404
    assert fetch(server, "/", "DELETE").status == 405
    assert "orders" in call(server, "ListSources").text


def test_the_monitor_works_on_an_overloaded_server_and_is_not_counted(new_server):
    server = new_server(config="[limits]\nmax_calls = 1").start()
    push = server.stubs.channel.stream_unary("/deltaq.v1.Producer/Push")
    # Neither sends its request, so one of them keeps the only place.
    pushes = [push.future(Feed(), timeout=PATIENCE) for _ in range(2)]
    [refused] = wait_until(lambda: [each for each in pushes if each.done()])
    assert reason_of(refused) == "OVERLOADED"
    assert call(server, "ListSources").status == 200
    counts = fetch(server, "/metrics").text
    assert 'method="Push"' in counts and 'method="ListSources"' not in counts


def test_bad_and_oversized_requests_are_refused_with_their_cause(server):
    assert exchange(server, b"\x16\x03\x01 no HTTP\r\n\r\n").startswith(b"HTTP/1.1 400")
    assert fetch(server, "/", headers={"Cookie": "c" * 20_000}).status == 431
    assert fetch(server, "/api/ListSources", "POST", "b" * 1_000_000).status == 413
    for body in "{", '{"unknown": 1}', '{"source":' + "[" * 30_000, b'{"source": "\xff"}':
        assert fetch(server, "/api/ListSources", "POST", body).status == 400
    unknown = call(server, "ListLuws", source="absent")
    assert (unknown.status, unknown.headers["Deltaq-Reason"]) == (404, "UNKNOWN_SOURCE")
    assert "absent" in unknown.text


def test_clients_that_never_finish_give_way_and_are_dropped(server):
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(connect(server)) for _ in range(256)]
        silent[-1].sendall(b"GET / HTTP/1.1\r\n")
        assert fetch(server, "/healthz").status == 200
        assert all(connection.recv(1) == b"" for connection in silent)


def test_an_open_connection_does_not_hold_up_a_stop(server):
    with connect(server) as connection:
        connection.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\nGET /")
        server.stop()
