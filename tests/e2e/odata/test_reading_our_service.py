"""The reader follows the delta tokens of our own service. A dictionary is the source."""

import json
from decimal import Decimal

import pytest

from harness.waiting import PATIENCE, wait_until
from readers import FIELDS, Job, Pipeline, toml

SET = "EntityOfsales"


class Upstream:
    """A second server, whose DataSource `sales` is served over OData."""

    def __init__(self, server, deltaq):
        self.server = server
        self.deltaq = deltaq
        self.url = f"odata:http://etl@{server.gateway}/sap/opu/odata/sap/sales_SRV/{SET}"
        self.rows = {}

    def define(self, fields=FIELDS):
        self.deltaq("source", "apply", "-",
                    stdin=toml(name="sales", process="AIMD", keep_state=True) + fields)

    def push(self, records):
        self.deltaq("push", "sales", "-", stdin="".join(json.dumps(r) + "\n" for r in records))

    def change(self, step):
        """Changes two rows, deletes one and adds five."""
        old = sorted(self.rows)
        put = {key: (f"step {step} é", Decimal(key * step) / 4)
               for key in [*old[1:3], *range(10 * step, 10 * step + 5)]}
        self.push([{"RECORDMODE": "D", "ID": key} for key in old[:1]]
                  + [{"ID": key, "NAME": name, "AMOUNT": str(amount)}
                     for key, (name, amount) in put.items()])
        self.rows = {key: self.rows[key] for key in old[1:]} | put

    def content(self):
        return sorted((key, *row) for key, row in self.rows.items())

    def subscriptions(self):
        names = [each["name"] for each in self.deltaq.json("status")["subscriptions"]]
        return [name for name in names if not name.endswith("-full")]


@pytest.fixture
def upstream(new_server, new_cli, deltaq):
    deltaq.env |= {"DELTAQ_ODATA_PASSWORD": "any", "no_proxy": "*"}
    server = new_server(gateway=True).start()
    return Upstream(server, new_cli(server))


@pytest.mark.parametrize("process, keep_state", [("AIMD", True), ("ABR", False)])
def test_an_extractor_follows_through_restarts_of_both_servers(
        deltaq, server, upstream, process, keep_state):
    upstream.define()
    upstream.change(1)
    job = Job(deltaq, upstream.url, process, keep_state)
    for step, killed in enumerate([None, None, upstream.server, server], 2):
        if killed:
            killed.restart(kill=True)
        assert "warning" not in job.run().stderr
        if keep_state:
            assert job.target() == upstream.content()
        else:
            assert job.sums() == {key: amount for key, _, amount in upstream.content()}
        upstream.change(step)
    job.run("--uninstall")
    assert upstream.subscriptions() == []


def test_a_reset_subscription_leads_to_a_new_init(deltaq, upstream):
    upstream.define()
    upstream.change(1)
    job = Job(deltaq, upstream.url)
    job.run()
    upstream.change(2)
    upstream.deltaq("reset", *upstream.subscriptions(), "--yes")
    assert "taking a new init" in job.run().stderr
    assert job.target() == upstream.content()


def test_a_pipeline_follows_through_restarts_and_verifies(deltaq, upstream):
    upstream.define()
    upstream.change(1)
    pipeline = Pipeline(deltaq, upstream.url, SET, every="50ms")
    pipeline.run()
    for step in 2, 4:
        running = deltaq.spawn("pipeline", "run", "erp.toml")
        upstream.change(step)
        wait_until(lambda: pipeline.target() == upstream.content())
        upstream.server.restart(kill=True)
        upstream.change(step + 1)
        wait_until(lambda: pipeline.target() == upstream.content())
        running.kill()
        running.wait(PATIENCE)
    upstream.change(6)
    done = pipeline("verify")
    assert "1 equal" in done.stdout and "new init" not in done.stderr
    assert pipeline.target() == upstream.content()
    pipeline("remove", "--yes")
    assert upstream.subscriptions() == []


def test_every_type_comes_back_as_it_was_pushed(deltaq, upstream):
    values = {"int": "-9223372036854775807", "text": 'a "b"\n\\ ü', "numc(4)": "0012",
              "decimal(38,9)": "-" + "9" * 29 + ".000000001", "float": "1e-300", "bool": "true",
              "date": "0001-01-01", "time": "24:00:00", "time(6)": "01:02:03.000004",
              "timestamp": "9999-12-31T23:59:59.9999999Z",
              "timestamp(3)": "1969-01-01T00:00:00.001Z", "datetime(0)": "2026-03-01T11:12:13",
              "bytes": "00ff"}
    fields = "fields = [%s]" % ", ".join(
        f'{{ name = "F{i}", type = "{type}", key = {str(i == 0).lower()} }}'
        for i, type in enumerate(values))
    upstream.define(fields)
    upstream.push([{f"F{i}": value for i, value in enumerate(values.values())},
                   {f"F{i}": None for i in range(len(values))} | {"F0": 1}])
    upstream.deltaq("subscribe", "dwh", "sales")
    inferred = deltaq("source", "infer", upstream.url, "--name", "orders").stdout
    Job(deltaq, upstream.url, fields=inferred[inferred.index("fields"):]).run()
    pulled = deltaq("pull", "dwh").stdout
    assert "0001-01-01" in pulled and pulled == upstream.deltaq("pull", "dwh").stdout


def test_a_table_of_many_packages_is_copied_and_verified(deltaq, upstream):
    upstream.define()
    upstream.rows = {key: (f"{key:020}", Decimal(key)) for key in range(60_000)}
    upstream.push({"ID": key, "NAME": name, "AMOUNT": int(amount)}
                  for key, name, amount in upstream.content())
    job = Job(deltaq, upstream.url, page_size=25_000)
    job.run()
    assert job.target() == upstream.content()
    pipeline = Pipeline(deltaq, upstream.url.replace("etl@", "other@"), SET, page_size=25_000)
    pipeline.run()
    upstream.change(1)
    assert "1 equal" in pipeline("verify").stdout and pipeline.target() == upstream.content()
