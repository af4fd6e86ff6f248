"""An extractor job reads the stand-in. Its model of the source judges the target."""

import contextlib
import gzip
import json
import threading

import pytest

from harness.certificates import Authority
from harness.waiting import PATIENCE
from readers import FIELDS, Job, change_some, kill_between_pages, service_fixture  # noqa: F401
from stand_in import PASSWORD, ROOT, SET, USER, Reply, StandIn, error


def amounts(service):
    return {key: amount for key, _, amount in service.content()}


def on_later_pages(reply):
    return lambda request: reply if "$skiptoken" in request.target else None


@pytest.mark.parametrize("images, process, keep_state", [
    ("full", "AIMD", True), ("after", "AIMD", True), ("full", "AIMD", False),
    ("full", "ABR", True)])
def test_the_target_equals_the_source_after_an_init_and_deltas(
        deltaq, service, images, process, keep_state):
    service.images = images
    job = Job(deltaq, service.url, process, keep_state)
    job.run()
    assert job.target() == service.content()
    change_some(service)
    job.run()
    assert json.loads(job.run("--json").stdout)["read"] == 0
    assert job.target() == service.content() and service.inits == 1


@pytest.mark.parametrize("images, process, fields", [
    ("full", "ABR", FIELDS), ("full", "ADD", FIELDS), ("additive", "ADD", FIELDS),
    ("full", "ABR", FIELDS.replace("key_figure = true", "key_figure = true, inversion = true"))],
    ids=["ABR", "full to ADD", "ADD", "inversion"])
def test_without_state_the_queue_adds_up_to_the_source(deltaq, service, images, process, fields):
    service.images = images
    job = Job(deltaq, service.url, process, False, fields)
    job.run()
    change_some(service)
    job.run()
    assert job.sums() == amounts(service)


@pytest.mark.parametrize("images, process, change, expected", [
    ("after", "ABR", lambda s: s.put(1, "x", 1), "an after image, which the process ABR cannot"),
    ("after", "ADD", lambda s: s.delete(1), "has not sent the row's former values"),
    ("additive", "AIMD", lambda s: s.put(1, "x", 1), "Use the process ADD"),
    ("full", "AIM", lambda s: s.delete(1), "a deletion, which the process AIM cannot"),
    ("full", "NEWD", lambda s: s.put(1, "x", 1), "a before image, which the process NEWD")])
def test_an_image_that_the_process_cannot_express_is_refused(
        deltaq, service, images, process, change, expected):
    service.images = images
    job = Job(deltaq, service.url, process, keep_state=False)
    job.run()
    change(service)
    assert expected in job.fails()


def test_a_key_that_changes_is_refused_until_a_snapshot(deltaq, service):
    job = Job(deltaq, service.url, fields=FIELDS.replace('(20)"', '(20)", key = true'))
    job.run()
    service.put(1, "renamed", 1)
    assert "a before image for ID=1, NAME=näme 1, and no after image" in job.fails()
    job.run("--snapshot")
    job.run()
    assert job.target() == service.content()


def test_a_failed_page_loses_and_doubles_nothing(deltaq, service):
    job = Job(deltaq, service.url, "ABR", keep_state=False)
    row = {"ID": 1, "NAME": "", "AMOUNT": "1"}
    for replies in [
        {"HTTP 500": error(500, "Dump")},
        {"page 2 of EntityOfORDERS": error(410, "Delta token has expired"),
         "cannot read from": Reply(200, b"{", {"Content-Length": 999, "Content-Encoding": ""}),
         "not a page of OData": Reply(200, b'{"d":{"results":[]}'),
         "goes on after": Reply(200, b'{"d":{"results":[]}}{}'),
         "<html>": Reply(200, b"<html>Log on</html>"),
         "no d.results": Reply(200, {"value": []}),
         'ODQ_CHANGEMODE "" with': Reply(200, {"d": {"results": [row]}}),
         "an earlier page": Reply(200, {"d": {"results": [], "__next": "?$skiptoken=0"}}),
         "over 128 MiB": Reply(200, gzip.compress(bytes(129 << 20), 1),
                               {"Content-Encoding": "gzip"})},
    ]:
        for expected, reply in replies.items():
            service.intercept = on_later_pages(reply)
            assert expected in job.fails()
        assert deltaq.json("status")["extractors"][0]["failing"]
        service.intercept = lambda request: None
        job.run()
        assert job.sums() == amounts(service)
        if 2 in service.rows:
            change_some(service)


@pytest.mark.parametrize("repeats, sends_link", [(False, True), (True, True), (True, False)])
def test_a_killed_reader_loses_and_doubles_nothing(deltaq, service, repeats, sends_link):
    service.repeats_deltas, service.sends_delta_link = repeats, sends_link
    job = Job(deltaq, service.url, "ABR", keep_state=False)
    for is_delta in False, True:
        if is_delta:
            change_some(service)
        kill_between_pages(deltaq, service, job.command)
        service.put(9, "meanwhile", 9 + is_delta)
        job.run()
        assert job.sums() == amounts(service)


def test_two_runs_at_once_double_nothing(deltaq, service):
    job = Job(deltaq, service.url, "ABR", keep_state=False)
    job.run()
    change_some(service)

    def overtake(request):
        if "$skiptoken" in request.target:
            service.intercept = lambda request: None
            job.run()

    service.intercept = overtake
    job.run()
    assert job.sums() == amounts(service)

    def overtake_and_drop_the_token(request):
        service.intercept = lambda request: None
        job.run()
        return error(410, "Delta token has expired")

    service.put(1, "again", 1)
    service.intercept = overtake_and_drop_the_token
    job.run()
    assert job.sums() == amounts(service)


def test_after_an_expired_token_a_new_init_queues_the_differences(deltaq, service):
    job = Job(deltaq, service.url)
    job.run()
    job.target()
    change_some(service)
    service.expire_tokens()
    done = job.run("--json")
    assert "Delta token has expired" in done.stderr
    assert json.loads(done.stdout)["queued_records"] == 6
    assert job.target() == service.content()

    service.delete(4)
    job.write(service.url + "?sap-client=200")
    assert "is not one of this URL" in job.run().stderr
    assert job.target() == service.content() and service.inits == 3


def test_without_state_an_expired_token_stops_the_job(deltaq, service):
    job = Job(deltaq, service.url, "ABR", keep_state=False)
    job.run()
    assert "needs keep_state" in job.fails("--snapshot")
    service.expire_tokens()
    assert "a new init would repeat rows" in job.fails()
    assert job.sums() == amounts(service) and service.inits == 1


def test_only_the_user_ends_a_subscription(deltaq, service):
    job = Job(deltaq, service.url)
    job.run()
    for reply in error(503, "No delta token now"), error(403, "CSRF token"), error(500, "Dump"):
        service.intercept = lambda request: reply
        assert f"HTTP {reply.status}" in job.fails()
    service.intercept = lambda request: None
    assert service.subscribed and service.inits == 1
    assert "ended the subscription" in job.run("--uninstall").stderr
    assert not service.subscribed
    assert json.loads(job.run("--uninstall", "--json").stdout) == {"changed": False}


def test_a_service_that_tracks_no_changes_is_read_with_snapshots(deltaq, service):
    service.tracks_changes = False
    job = Job(deltaq, service.url)
    assert "lacks Preference-Applied" in job.fails()
    job.write(service.url, "[snapshot]\n")
    job.run()
    change_some(service)
    job.run()
    assert job.target() == service.content()


@pytest.mark.parametrize("init_has_link", [True, False])
def test_without_a_delta_link_the_token_comes_from_the_list(deltaq, service, init_has_link):
    job = Job(deltaq, service.url, "ABR", keep_state=False)
    service.sends_delta_link = init_has_link
    job.run()
    service.sends_delta_link = False
    change_some(service)
    job.run()
    job.run()

    def read_as_another(request):
        if "$skiptoken" in request.target:
            service.put(7, "in between", 7)
            service.new_token()
            service.intercept = lambda request: None

    service.put(4, "a", 1)
    service.put(5, "b", 2)
    service.intercept = read_as_another
    assert "has 2 new tokens" in job.fails()
    job.run()
    job.run()
    assert job.sums() == amounts(service)


def test_links_cookies_redirects_and_waits(deltaq, service):
    service.relative_links = service.empty_delta_keeps_token = True
    replies = [Reply(302, headers={"Location": f"{ROOT}{SET}?moved", "Set-Cookie": "id=7; Path=/"}),
               Reply(202, headers={"Retry-After": 0})]
    service.intercept = lambda request: "Links" not in request.target and replies and replies.pop(0)
    job = Job(deltaq, service.url + "?sap-client=100&$filter=NAME ne 'a#b'")
    job.run()
    assert [request.target.removeprefix(ROOT) for request in service.requests[:5]] == [
        f"DeltaLinksOf{SET}?sap-client=100", f"{SET}?sap-client=100&$filter=NAME%20ne%20'a%23b'",
        f"{SET}?moved", f"{SET}?moved", f"{SET}?$skiptoken=0%2C2&x=a%20b+'c'"]
    assert service.requests[-1].headers["Cookie"] == "id=7"
    job.run()
    change_some(service)
    job.run()
    assert job.target() == service.content()
    assert {request.headers["sap-client"] for request in service.requests} == {"100"}

    service.intercept = lambda request: Reply(202, headers={"Retry-After": 3600})
    assert "within page_timeout (10m)" in job.fails()
    service.intercept = lambda request: Reply(307, headers={"Location": request.target})
    assert "redirects more than 5 times" in job.fails()


def test_a_silent_service_fails_the_run_at_the_timeout(deltaq, service):
    ended = threading.Event()
    service.intercept = lambda request: ended.wait(PATIENCE) and None
    job = Job(deltaq, service.url, "FULL", page_timeout="200ms")
    assert "page_timeout limits the wait" in job.fails()
    ended.set()


def test_nothing_is_sent_to_another_origin(deltaq, service):
    job = Job(deltaq, service.url)
    with contextlib.closing(StandIn()) as other:
        link = f"{other.origin}{ROOT}{SET}"
        for reply in [Reply(302, headers={"Location": link}),
                      Reply(202, headers={"Location": link}),
                      Reply(200, {"d": {"results": [], "__next": link}}),
                      Reply(200, {"d": {"results": [], "__next": link.removeprefix("http:")}}),
                      Reply(200, {"d": {"results": [], "__delta": link}})]:
            service.intercept = on_later_pages(reply)
            assert f"credentials are sent only to {service.origin}" in job.fails()
        assert other.requests == []


def test_the_password_comes_from_outside_the_file_and_is_never_shown(deltaq, service, tmp_path):
    job = Job(deltaq, service.url)
    shown = job.fails(env={"DELTAQ_ODATA_PASSWORD": "s3cret-but-wrong"})
    assert "HTTP 401" in shown
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login other password no\n"
                                    f"machine 127.0.0.1 login {USER} password {PASSWORD}\n")
    shown += job.run("--json", env={"DELTAQ_ODATA_PASSWORD": "", "NETRC": "netrc"}).stdout
    assert job.target() == service.content()
    job.write(service.url.replace("@", f":{PASSWORD}@"))
    shown += job.fails() + deltaq("status", "--json").stdout
    assert "must not hold a password" in shown and "s3cret" not in shown


def test_tls_is_verified(deltaq, service, tmp_path):
    with contextlib.closing(StandIn(Authority(tmp_path / "ca").server)) as secure:
        secure.put(1, "one", 1)
        job = Job(deltaq, secure.url)
        assert "certificate authority as ca_file" in job.fails()
        assert secure.requests == []
        job.run(env={"DELTAQ_ODATA_CA_FILE": "ca/authority.pem"})
        secure.put(2, "two", 2)
        job.write(secure.url, ca_file="ca/authority.pem")
        job.run()
        assert job.target() == secure.content()


def test_a_mistake_in_the_job_is_named(deltaq, service):
    job = Job(deltaq, service.url)
    for url, keys, expected in [
        (service.url + "?$top=1", {}, "only $filter is allowed"),
        (service.url + "?sap-client=1%0d%0aX:y", {}, "sap-client must be a number"),
        (service.url.removesuffix(SET), {}, "names an entity set"),
        ("odata:file:///orders", {}, "names an entity set"),
        (service.url, {"table": "t"}, "table is for a job that reads a database"),
        (service.url, {"tail": "[generic_delta]\n"}, "is not for an OData service"),
        ("file:*.csv", {}, "page_size is for a URL that starts with odata:"),
    ]:
        job.write(url, **keys)
        assert expected in job.fails()
    assert service.requests == []
