"""TLS and mutual TLS, and what listening beyond loopback needs."""

import http.client
import ssl

import grpc
import pytest

from harness.certificates import Authority
from harness.stubs import Stubs, refusal
from harness.waiting import PATIENCE
from harness.wire import Wire

SECRET = "0123456789abcdef"
TOKEN = f'[[tokens]]\nname = "ops"\nsecret = "{SECRET}"\nroles = ["admin"]\n'


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


def grpc_code(server, credentials):
    return Wire(Stubs(server.address, credentials)).start("DescribeServer").code()


def https_status(server, authority, client=None):
    context = ssl.create_default_context(cafile=authority.certificate)
    if client:
        context.load_cert_chain(*client)
    connection = http.client.HTTPSConnection(server.http_address, context=context, timeout=PATIENCE)
    connection.request("GET", "/metrics")
    return connection.getresponse().status


def test_tls_serves_grpc_and_http_and_nothing_in_the_clear(new_server, authority):
    server = new_server(config=authority.config()).start()
    wire = Wire(Stubs(server.address, authority.credentials())).set_up()
    wire.push([1])
    assert wire.pull() == [1]
    assert https_status(server, authority) == 200

    assert grpc_code(server, None) == grpc.StatusCode.UNAVAILABLE
    clear = http.client.HTTPConnection(server.http_address, timeout=PATIENCE)
    with pytest.raises((OSError, http.client.HTTPException)):
        clear.request("GET", "/metrics")
        clear.getresponse()


def test_mutual_tls_admits_only_certificates_of_its_authority(new_server, authority, tmp_path):
    server = new_server(config=authority.config(mutual=True)).start()
    loader = authority.issue("loader")
    Wire(Stubs(server.address, authority.credentials(loader))).define()
    assert "with certificate loader: OK" in server.log
    assert https_status(server, authority, loader) == 200

    for stranger in None, Authority(tmp_path / "another").issue("loader"):
        assert grpc_code(server, authority.credentials(stranger)) == grpc.StatusCode.UNAVAILABLE
        with pytest.raises(OSError):
            https_status(server, authority, stranger)


def test_a_certificate_does_not_replace_a_token(new_server, authority):
    server = new_server(config=authority.config(mutual=True) + TOKEN).start()
    loader = authority.issue("loader")
    stubs = Stubs(server.address, authority.credentials(loader))
    refusal("UNAUTHENTICATED", Wire(stubs).define)
    assert https_status(server, authority, loader) == 401
    Wire(stubs, SECRET).define()


def test_unusable_tls_files_are_named(new_server, authority, tmp_path):
    (tmp_path / "empty").touch()
    certificate, key = authority.server
    for old, new, problem in [
            (key, authority.issue("other").key, "tls.key does not belong"),
            (key, certificate, "tls.key must name a PEM file"),
            (certificate, key, "tls.certificate must name a PEM file"),
            (certificate, tmp_path / "absent", "absent: No such file"),
            (authority.certificate, key, "tls.client_ca must name a PEM file"),
            (authority.certificate, tmp_path / "empty", "tls.client_ca must be a file")]:
        server = new_server(config=authority.config(mutual=True).replace(str(old), str(new)))
        assert not server.try_start()
        assert problem in server.log


# With --check-config, none of these servers opens a port.
@pytest.mark.parametrize("flag", ["--listen", "--http"])
@pytest.mark.parametrize("guards, accepted", [
    ("", False), ("tls", False), ("token", False), ("tls token", True), ("mutual", True),
    ("flag", True)])
def test_listening_beyond_loopback_needs_tls_and_authentication_or_a_flag(
        new_server, authority, tmp_path, flag, guards, accepted):
    tables = {"tls": authority.config(), "mutual": authority.config(mutual=True), "token": TOKEN}
    server = new_server(
        data=tmp_path / "data", config="".join(tables.get(each, "") for each in guards.split()),
        flags=["--check-config", flag, "0.0.0.0:0"] + ["--allow-insecure"] * (guards == "flag"))
    server.try_start()
    assert server.process.returncode == (0 if accepted else 2), server.log
    assert ("--allow-insecure" in server.log) == (not accepted)
    assert ("open to the network" in server.log) == (guards == "flag")
