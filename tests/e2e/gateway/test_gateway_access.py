"""Whom the gateway serves: tokens, TLS, browsers, and any server of a cluster."""

import contextlib
import http.server
import ssl
import threading

import pytest

from harness.browser import Browser
from harness.certificates import Authority
from harness.cluster import owner_among, without
from harness.gateway import Gateway, order
from harness.stubs import refusal
from harness.waiting import wait_until
from harness.wire import Wire
from odp_client import TRACK, Odp, ids

TOKENS = "".join(
    f'[[tokens]]\nname = "{name}"\nsecret = "the-secret-of-{name}"\n{rest}\n' for name, rest in {
        "admin": 'roles = ["admin"]',
        "shop": 'roles = ["producer"]\nsources = ["orders"]',
        "dwh": 'roles = ["consumer"]\nsubscriptions = ["dwh"]',
        "bi": 'roles = ["odata"]\nsources = ["orders"]',
        "bi-2": 'roles = ["odata"]',
    }.items())


def holder(server, name, **options):
    return Gateway(server, f"the-secret-of-{name}", **options)


@pytest.fixture
def guarded(new_server):
    server = new_server(gateway=True, config=TOKENS).start()
    holder(server, "admin").define().define("salaries").subscribe().subscribe("other")
    return server


def test_the_routes_have_the_roles_and_scopes_of_the_calls(guarded):
    shop, dwh = holder(guarded, "shop"), holder(guarded, "dwh", user="anyone")
    for stranger in Gateway(guarded), Gateway(guarded, "wrong", user="x"), \
            Gateway(guarded, "pass\nwört", user="x"):
        refused = stranger.fetch("GET", "/v1/openapi.json", status=401)
        assert refused.headers["WWW-Authenticate"].startswith("Basic ")
    assert "by a stranger from 127.0.0.1" in guarded.log
    shop.push([order(1)])
    assert shop.push([order(1)], source="salaries", status=403)["error"]["reason"] == "FORBIDDEN"
    dwh.push([order(2)], status=403)
    shop.fetch("POST", "/v1/subscriptions/dwh/requests", status=403)
    dwh.fetch("POST", "/v1/subscriptions/other/requests", status=403)
    dwh.fetch("PUT", "/v1/subscriptions/dwh", "{}", status=403)
    assert dwh.pull() == {"orders": [order(1)]}
    assert "audit: CreateSubscription by admin from 127.0.0.1" in guarded.log
    monitor = holder(guarded, "admin")
    monitor.address = guarded.http_address
    assert 'method="Upload"' in monitor.fetch("GET", "/metrics").text


def test_the_role_odata_reaches_only_its_sources_and_its_own_subscriptions(guarded):
    holder(guarded, "shop").push([order(1)])
    bi = holder(guarded, "bi", user="glue")
    assert ids(Odp(bi).init()[0]) == [1]
    assert ids(Odp(bi).read(Odp(bi).set)[0]) == [1]
    Odp(bi).get(Odp(bi, "salaries").set, status=403)
    listed = bi.fetch("GET", "/sap/opu/odata/iwfnd/catalogservice;v=2/ServiceCollection").json
    assert [service["Title"] for service in listed["d"]["results"]] == ["orders_SRV"]
    assert "role odata" in Odp(holder(guarded, "dwh", user="glue")).refusal(Odp(bi).set, 403)
    bi.push([order(2)], status=403)
    other = Wire(guarded.stubs, token="the-secret-of-bi-2")
    for name in "dwh", "odata-bi-glue-orders":
        refusal("FORBIDDEN", other.call, "Reset", subscription=name)
        refusal("FORBIDDEN", other.call, "DeleteSubscription", subscription=name)
    assert Odp(holder(guarded, "bi-2", user="glue")).tokens() == []
    assert Odp(holder(guarded, "bi", user="other")).tokens() == []
    assert len(Odp(bi).tokens()) == 1
    guarded.config = TOKENS.replace('["odata"]\nsources = ["orders"]', '["odata"]\nsources = []')
    guarded.restart()
    path = "/v1/subscriptions/odata-bi-glue-orders/requests"
    bi.fetch("GET", f"{path}/{bi.fetch('POST', path).json['request']['id']}/records", status=403)


def test_a_web_page_can_neither_push_nor_confirm_nor_terminate(gateway):
    odp = Odp(gateway)
    gateway.push([order(1)])
    _, link = odp.init()
    terminate = f"{gateway.origin}{odp.root}TerminateDeltasFor{odp.name}"
    page = f"""<body><img src="{link}"><iframe src="{terminate}"></iframe><script>
        fetch("{gateway.origin}/v1/sources/orders/records?format=csv",
              {{method: "POST", mode: "no-cors", body: "ID,PLANT,AMOUNT\\n2,1,1"}})
          .then(() => fetch("{terminate}", {{mode: "no-cors"}}).catch(() => {{}}), () => {{}})
          .finally(() => document.body.append("all sent"))</script>"""

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + page.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site, \
            contextlib.closing(Browser()) as browser:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        browser.driver.get(f"http://127.0.0.1:{site.server_port}/")
        wait_until(lambda: browser.driver.execute_script(
            "return document.body.lastChild.textContent === 'all sent'"))
        site.shutdown()
    # Beyond loopback and without TLS, a browser sends no more than its name.
    for sign in {"User-Agent": "Mozilla/5.0 Gecko/20100101 Firefox/140.0"}, {"Origin": "null"}:
        odp.get(link, sign, status=403)
        gateway.push([order(2)], headers=sign, status=403)
    status = gateway.fetch("GET", "/v1/subscriptions/odata-anonymous--orders").json
    assert not status["initialized"]
    assert gateway.fetch("GET", "/v1/sources/orders").json["head"] == 1


def test_the_gateway_does_not_open_to_the_network_unguarded(new_server):
    server = new_server(flags=["--gateway", "0.0.0.0:0", "--check-config"])
    assert not server.try_start() and "--gateway 0.0.0.0:0: listening beyond" in server.log


def test_any_server_of_a_cluster_serves_over_tls_with_the_callers_rights(
        new_server, database, tmp_path):
    authority = Authority(tmp_path / "tls")
    config = TOKENS + authority.config() + f'peer_ca = "{authority.certificate}"\n'
    tls = ssl.create_default_context(cafile=authority.certificate)
    owner, other = (new_server(gateway=True, store=database.url, config=config).start()
                    for _ in range(2))
    admin = holder(other, "admin", tls=tls).define().subscribe()
    assert "audit: ApplySource by admin" in owner.log and ": OK {" not in other.log
    holder(other, "shop", tls=tls).push([order(id) for id in range(50_000)])
    holder(other, "dwh", tls=tls).push([order(1)], status=403)
    assert admin.push([order(1, mode="X")], status=400)["error"]["line"] == 1
    assert len(holder(other, "dwh", tls=tls).pull()["orders"]) == 50_000
    rows, link = Odp(holder(other, "bi", user="glue", tls=tls)).init()
    assert ids(rows) == list(range(50_000)) and link.startswith(f"https://{other.gateway}/")


def test_links_outlive_the_owner(new_server, database):
    servers = [new_server(gateway=True, store=database.url).start() for _ in range(2)]
    owner = owner_among(servers)
    gateway = Gateway(without(servers, owner)[0]).define()
    gateway.push([order(id) for id in range(5)])
    odp = Odp(gateway)
    first = odp.get(odp.set, {"Prefer": TRACK["Prefer"] + ",odata.maxpagesize=2"}).json["d"]
    owner.kill()

    def follow():
        response = odp.get(first["__next"], status=None)
        if response.status != 200:
            assert response.status == 503
            assert "token" not in response.text.lower() and "delta" not in response.text.lower()
        return response.status == 200
    wait_until(follow)
    rows, link = odp.read(first["__next"])
    gateway.push([order(5)])
    assert ids(first["results"] + rows + odp.read(link)[0]) == list(range(6))
