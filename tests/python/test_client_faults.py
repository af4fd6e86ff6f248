"""The client's guarantees when networks, servers and owners fail."""

import collections
import contextlib
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pyarrow as pa
import pytest

import deltaq
from harness.certificates import Authority
from harness.cluster import owner_among, without
from harness.paths import ROOT
from harness.ports import free_port
from harness.stubs import pb

sys.path.append(str(ROOT / "tests" / "e2e"))
from history.relay import Relay  # noqa: E402


def set_up(client):
    client.define("log", [{"N": 1}])
    client.subscribe("dwh", "log")


def numbers(first, count):
    return pa.table({"N": range(first, first + count)})


def pulled_numbers(client):
    with client.pull("dwh") as request:
        return request.read().read_all()["N"].to_pylist()


def test_pushes_are_stored_once_when_replies_are_lost_and_calls_doubled(server, client):
    set_up(client)
    faults = collections.Counter()
    relay = Relay(server.address, random.Random(1), lambda fault: faults.update([fault]))
    sent = 0
    with contextlib.closing(relay), deltaq.connect(relay.address) as unlucky:
        while min(faults["replies dropped"], faults["connections doubled"]) < 8:
            count = 600_000 if sent % 97 == 3 and sent < 2_000_000 else 1
            unlucky.push("log", numbers(sent, count).to_reader())
            sent += count
    assert pulled_numbers(client) == list(range(sent))


def test_a_read_goes_on_where_a_kill_of_the_server_broke_it(server, client):
    set_up(client)
    client.push("log", numbers(0, 6_000_000))
    with client.pull("dwh") as request:
        reader = request.read()
        batches = []
        for _ in range(2):
            batches.append(reader.read_next_batch())
            server.restart(kill=True)
        batches += reader
    assert pa.Table.from_batches(batches).select(["N"]) == numbers(0, 6_000_000)


def test_a_push_whose_answer_never_comes_says_that_its_outcome_is_unknown(server):
    with deltaq.connect(server.address, retry_for=0) as client:
        set_up(client)
        client.push("log", numbers(0, 1))
        server.pause()
        with ThreadPoolExecutor() as thread:
            pushing = thread.submit(client.push, "log", numbers(1, 1))
            server.kill()
            assert isinstance(pushing.exception(), deltaq.OutcomeUnknown)
        with pytest.raises(deltaq.Unavailable, match="cannot reach"):
            client.push("log", numbers(1, 1))


def test_the_client_finds_the_owner_and_follows_it_to_another_server(new_server, database):
    servers = [new_server(store=database.url).start() for _ in range(2)]
    set_up(deltaq.connect(servers[0].address))
    owner = owner_among(servers)
    (other,) = without(servers, owner)
    with deltaq.connect(other.address) as client:
        client.push("log", numbers(0, 2))
        owner.kill()
        client.push("log", numbers(2, 2))
        assert pulled_numbers(client) == [0, 1, 2, 3]


def test_tls_and_tokens_come_from_arguments_or_the_variables_of_the_cli(
        new_server, tmp_path, monkeypatch):
    authority = Authority(tmp_path / "authority")
    identity, secret = authority.issue("loader"), "a-secret-that-is-long-enough"
    server = new_server(config=f"""{authority.config(mutual=True)}
        [[tokens]]
        name = "all"
        secret = "{secret}"
        roles = ["admin"]""").start()
    files = {"tls_ca": authority.certificate, "tls_cert": identity.certificate,
             "tls_key": identity.key}
    for options, reason in [({"tls_ca": authority.certificate, "token": secret}, "UNREACHABLE"),
                            (files | {"token": "wrong"}, "UNAUTHENTICATED")]:
        with pytest.raises(deltaq.Error) as caught:
            deltaq.connect(server.address, retry_for=0, **options).status()
        assert caught.value.reason == reason

    (tmp_path / "token").write_text(f"{secret}\n")
    for name, value in (files | {"server": server.address, "token_file": tmp_path / "token",
                                 "system": "erp"}).items():
        monkeypatch.setenv(f"DELTAQ_{name.upper()}", str(value))
    client = deltaq.connect()
    set_up(client)
    client.push("log", numbers(0, 600_000))
    assert len(pulled_numbers(client)) == 600_000
    with pytest.raises(deltaq.Error) as caught:
        deltaq.connect(system="default").describe("log")
    assert caught.value.reason in ("UNKNOWN_SYSTEM", "UNKNOWN_SOURCE")


def test_nothing_is_pushed_to_a_server_that_would_ignore_arrow():
    pushes = []
    handlers = {"DescribeSource": lambda *_: pb.DescribeSourceResponse().SerializeToString(),
                "Push": lambda request, _: pushes.append(request) or b""}
    first_release = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(
        "deltaq.v1.Producer", {name: grpc.unary_unary_rpc_method_handler(handler)
                               for name, handler in handlers.items()})])
    address = f"127.0.0.1:{free_port()}"
    first_release.add_insecure_port(address)
    first_release.start()
    try:
        with pytest.raises(deltaq.Error, match="older than this package"):
            deltaq.connect(address).push("log", numbers(0, 1))
    finally:
        first_release.stop(0).wait()
    assert pushes == []
