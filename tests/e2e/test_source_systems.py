"""How source systems come to be, on either store."""

import pytest

from harness.cluster import placement
from harness.stubs import refusal
from harness.wire import Wire


def test_only_applying_a_source_creates_a_system_and_it_outlasts_a_restart(server):
    assert placement(server) == {server.address: ["default"]}
    refusal("UNKNOWN_SYSTEM", Wire(server.stubs, system="erp").call, "ListSources")
    Wire(server.stubs, system="erp").set_up().push([1])

    server.restart(kill=True)
    assert placement(server) == {server.address: ["default", "erp"]}
    assert Wire(server.stubs, system="erp").pull() == [1]
    assert not Wire(server.stubs).call("ListSources").sources


@pytest.mark.parametrize("name", ["a b", "a\0b", "x" * 64])
def test_a_bad_name_creates_nothing(server, name):
    refusal("INVALID_ARGUMENT", Wire(server.stubs, system=name).define)
    assert placement(server) == {server.address: ["default"]}


def test_no_system_is_created_past_the_limit(new_server):
    server = new_server(config="limits.max_systems = 2").start()
    Wire(server.stubs, system="erp").define()
    refusal("LIMIT_EXCEEDED", Wire(server.stubs, system="crm").define)
    Wire(server.stubs, system="erp").define("other")
