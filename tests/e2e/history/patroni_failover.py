"""The checker across failovers of Patroni. It takes minutes, so only `./dev failover` runs it."""

import contextlib

import pytest

from harness.patroni import Patroni
from history import faults
from history.run import Run


@pytest.fixture
def patroni():
    with contextlib.closing(Patroni()) as cluster:
        yield cluster.start()


@pytest.mark.timeout(1800)
def test_three_servers_on_a_database_that_fails_over(patroni, new_server, tmp_path):
    with Run([new_server(store=patroni.url) for _ in range(3)], tmp_path) as run:
        faults.add_spare_systems(run)

        def settled_primary():
            primary = patroni.settled_primary()
            faults.settled_owner(run)
            return primary

        for _ in range(2):
            primary = settled_primary()
            with run.outage("primaries killed"):
                primary.kill()
            primary.start()
            assert settled_primary() is not primary

            standby = patroni.synchronous_standby()
            with run.outage("synchronous standbys killed"):
                standby.kill()
            standby.start()

            primary = settled_primary()
            with run.outage("switchovers"):
                patroni.switch_over()
            assert settled_primary() is not primary

    for server in run.servers:
        assert "PostgreSQL has" not in server.log, "deploy/patroni has a risky setting"
