"""ODP over OData, as the gateway serves it."""

import random
import urllib.parse
from decimal import Decimal
from xml.etree import ElementTree

import pytest

from harness.gateway import FIELDS, Gateway, order
from harness.waiting import wait_until
from odp_client import TRACK, Odp, ids, images, token_in

SAP = "{http://www.sap.com/Protocols/SAPData}"


@pytest.fixture
def odp(gateway):
    gateway.push([order(id, id, plant) for id, plant in enumerate(["10", "20", "10", "30"], 1)])
    return Odp(gateway)


def paged(size, tracked=True):
    return {"Prefer": "odata.track-changes, " * tracked + f"odata.maxpagesize={size}"}


def test_an_init_and_its_deltas_carry_full_images(gateway, odp):
    response = odp.get(odp.set + "?sap-client=100&InitialLoad=true&%24format=json", paged(3))
    assert response.headers["Preference-Applied"] == "odata.track-changes, odata.maxpagesize=3"
    assert not odp.tokens() and not odp.call("SubscribedTo")
    # One client repeats the preference with every page and token.
    last = odp.get(response.json["d"]["__next"], TRACK).json["d"]
    assert images(response.json["d"]["results"] + last["results"]) \
        == [(id, "C", 1, id) for id in range(1, 5)]
    assert odp.read(last["__delta"], TRACK) == ([], last["__delta"])

    gateway.push([order(1, 7, "10"), order(2, mode="D"), order(5, 5)])
    token = token_in(last["__delta"])
    changes = [(1, "U", -1, -1), (1, "U", 1, 7), (2, "D", -1, -2), (5, "C", 1, 5)]
    for path in (last["__delta"], f"{odp.set}?!deltatoken={token}",
                 f"{odp.root}DeltaLinksOf{odp.name}%28%27{token}%27%29/ChangesAfter",
                 odp.tokens()[0]["ChangesAfter"]["__deferred"]["uri"],
                 f"{odp.set.upper()}?%21deltatoken=%27{token}%27"):
        rows, link = odp.read(path, paged(1))
        assert images(rows) == changes
    assert [(each["DeltaToken"], each["IsInitialLoad"]) for each in odp.tokens()] \
        == [(token, True), (token_in(link), False)]
    assert odp.call("SubscribedTo") and odp.call("TerminateDeltasFor")
    assert not odp.call("SubscribedTo") and not odp.call("TerminateDeltasFor")
    assert "delta token" in odp.refusal(link, 410)


@pytest.mark.parametrize("process, pushed, served", [
    ("AIMD", [order(1, 5), order(1, mode="D")], [(1, "U", 1, 5), (1, "D", -1, None)]),
    ("ADD", [order(1, -5, mode="A")], [(1, "U", 0, -5)]),
])
def test_without_state_the_images_are_the_processs_own(server, process, pushed, served):
    gateway = Gateway(server).define(process=process, keep_state=False)
    _, link = Odp(gateway).init()
    gateway.push(pushed)
    assert images(Odp(gateway).read(link)[0]) == served


@pytest.mark.parametrize("seed", range(3))
def test_lost_replies_repeated_links_old_tokens_and_kills_lose_and_double_nothing(
        server, gateway, seed):
    """The client only adds up, so that a record which came twice would show."""
    dice = random.Random(seed)
    odp = Odp(gateway)
    source = {}

    def change():
        rows = [order(dice.randrange(12), dice.randrange(1000), mode=dice.choice(["", "", "D"]))
                for _ in range(dice.randrange(1, 6))]
        gateway.push(rows)
        for row in rows:
            source.pop(row["ID"], None)
            if not row["RECORDMODE"]:
                source[row["ID"]] = (1, Decimal(row["AMOUNT"]))

    def fetch(link, headers=None):
        while True:
            page = odp.get(link, headers).json["d"]
            if dice.random() < 0.4:
                change()
            if dice.random() < 0.02:
                server.restart(kill=True)
            if dice.random() < 0.7:
                return page

    def load(link, table):
        page = {"__next": link}
        headers = paged(dice.randrange(1, 8))
        while "__next" in page:
            page = fetch(page["__next"], headers)
            for id, _, count, amount in images(page["results"]):
                rows, total = table.pop(id, (0, 0))
                if rows + count or total + amount:
                    table[id] = (rows + count, total + amount)
        return page["__delta"], table

    change()
    held = [load(odp.set, {})]
    for _ in range(25):
        if dice.random() < 0.2:
            # A request that the network has delayed, whose reply nobody reads.
            odp.get(dice.choice(held)[0], paged(dice.choice([1, 100])))
        if dice.random() < 0.1:
            # The client's target is restored from a backup.
            del held[dice.randrange(len(held)) + 1:]
        held.append(load(held[-1][0], dict(held[-1][1])))
    link, table = held[-1]
    while (rows := odp.read(link))[0]:
        link, table = load(link, table)
    assert rows[1] == link and table == source


def test_a_token_from_before_a_new_init_or_from_elsewhere_is_gone(gateway, odp):
    _, old = odp.init()
    odp.read(old)
    first = odp.get(odp.set, paged(1)).json["d"]
    assert odp.tokens() == []
    for link in old, f"{odp.set}?!deltatoken='D20250914154609_000019000'", \
            f"{odp.set}?!deltatoken=":
        assert "delta token" in odp.refusal(link, 410)
    rows, link = odp.read(first["__next"])
    assert ids(rows) == [2, 3, 4]
    odp.refusal(old, 410)
    gateway.define(fields=[*FIELDS[:2], {**FIELDS[2], "name": "NET", "renamed_from": "AMOUNT"}])
    assert "delta token" in odp.refusal(link, 410)
    assert odp.init()[0][0]["NET"] == "1.00"


def test_an_init_freezes_the_fields_and_the_selection(gateway, odp):
    options = {"select": "AMOUNT", "filter": "PLANT eq '10'"}
    rows, link = odp.read(odp.set, paged(1), **options)
    assert ids(rows) == [1, 3] and "PLANT" not in rows[0]
    gateway.define(fields=[*FIELDS, {"name": "NOTE", "type": "text"}])
    gateway.push([order(1, 1, "20"), order(2, 2, "10"), order(4, 9, "30")],
                 allow_missing_columns="true")
    for repeated in {}, options:
        rows, _ = odp.read(link, **repeated)
        assert images(rows) == [(1, "D", -1, -1), (2, "C", 1, 2)] and len(rows[0]) == 4
    assert "frozen" in odp.refusal(link, 400, filter="PLANT eq '20'")
    assert "frozen" in odp.refusal(link, 400, select="PLANT")
    # A refused init leaves the subscription as it was.
    assert "cannot be selected" in odp.refusal(odp.set, 400, TRACK, filter="AMOUNT gt 1M")
    assert "$top" in odp.refusal(odp.set, 400, TRACK, top=1)
    assert len(odp.read(link)[0]) == 2


def test_an_init_of_all_fields_gets_later_ones_too(gateway, odp):
    _, link = odp.init()
    gateway.define(fields=[*FIELDS, {"name": "NOTE", "type": "text"}])
    gateway.push([order(9) | {"NOTE": "new"}])
    assert [row["NOTE"] for row in odp.read(link)[0]] == ["new"]


def test_a_change_between_two_pages_gives_no_wrong_page(server, deltaq):
    fields = [FIELDS[0], {"name": "V", "type": "text"}]
    gateway = Gateway(server).define(fields=fields)
    gateway.push([{"ID": id, "V": "ab"[id % 2]} for id in range(9)])
    odp = Odp(gateway)
    link = odp.get(odp.set, paged(2, tracked=False), filter="V eq 'a'").json["d"]["__next"]
    gateway.define(fields=[FIELDS[0], fields[1] | {"selection": True}])
    assert ids(odp.read(link)[0]) == [4, 6, 8]
    deltaq("source", "delete", "orders", "--yes")

    gateway.define(fields=fields, keep_state=False).push([{"ID": id, "V": "a"} for id in range(9)])
    link = odp.get(odp.set, paged(2)).json["d"]["__next"]
    deltaq("source", "apply", "-", "--refill", stdin='name = "orders"\nprocess = "AIMD"\n'
           'fields = [{name = "ID", type = "int", key = true}, {name = "V", type = "int"}]')
    odp.refusal(link, 410)


def test_a_full_extraction_is_one_moment_and_takes_the_usual_options(gateway, odp):
    first = odp.get(odp.set, paged(1, tracked=False), inlinecount="allpages").json["d"]
    gateway.push([order(3, mode="D"), order(5, 5, "10")])
    assert first["__count"] == "4" and odp.read(first["__next"]) == odp.read(first["__next"])
    assert ids(odp.read(first["__next"])[0]) == [2, 3, 4]
    rows, link = odp.read(odp.set, paged(1, tracked=False), top=2, skip=1, select="ID",
                          filter="(AMOUNT gt 1M and PLANT ne '99')")
    assert (ids(rows), link) == ([4, 5], None) and "AMOUNT" not in rows[0]
    assert odp.read(odp.set, top=0)[0] == []
    assert len(odp.read(odp.set, select="ODQ_CHANGEMODE")[0][0]) == 2
    assert odp.get(odp.set + "/$count").text == "4"
    assert odp.get(odp.set + "/$count", filter="AMOUNT lt 3M").text == "2"
    for _ in range(10):
        assert len(odp.pages(odp.set, paged(3, tracked=False))) == 2
    assert not odp.call("SubscribedTo")


def test_counting_a_delta_does_not_list_its_token(gateway, odp):
    _, link = odp.init()
    gateway.push([order(1, 8, "10"), order(9)])
    assert odp.get(link, paged(1), inlinecount="allpages").json["d"]["__count"] == "3"
    assert len(odp.tokens()) == 1
    gateway.fetch("HEAD", link, status=405)
    assert len(odp.tokens()) == 1


def test_a_full_extraction_holds_nothing_back_and_an_abandoned_init_shows(new_server, new_cli):
    server = new_server(gateway=True, config='[limits]\ntemporary_subscription_patience = "2s"')
    gateway, deltaq = Gateway(server.start(), user="glue").define(), new_cli(server)
    gateway.push([order(1), order(2)])
    odp = Odp(gateway)
    link = odp.get(odp.set, paged(1, tracked=False)).json["d"]["__next"]
    assert deltaq.json("status")["sources"][0]["held_by"] is None
    wait_until(lambda: deltaq("purge") and not deltaq.json("status")["subscriptions"])
    odp.refusal(link, 410)
    odp.read(odp.init()[1])
    gateway.push([order(3)])
    [subscription] = deltaq.json("status")["subscriptions"]
    assert subscription["name"] == "odata-anonymous-glue-orders"
    assert deltaq.json("status")["sources"][0]["held_by"] == subscription["name"]


def test_refusals_name_their_cause_without_the_words_that_make_a_client_reload(odp):
    for path, options, cause in [
        (odp.set, {"orderby": "ID"}, "$orderby"),
        (odp.set, {"format": "atom"}, "JSON"),
        (odp.set, {"select": "DeltaToken"}, "no property"),
        (odp.set, {"skiptoken": "20"}, "__next"),
        (odp.set, {"filter": "ID eq 1 or PLANT eq '10'"}, "cannot express"),
        (odp.set, {"filter": "ID eq 'one'"}, "ID: "),
        (odp.set, {"filter": "(" * 300 + "ID eq 1" + ")" * 300}, "nests"),
    ]:
        message = odp.refusal(path, 400, **options)
        assert cause in message
        assert "token" not in message.lower() and "delta" not in message.lower()
    odp.refusal(odp.root + "EntityOfother", 404)
    odp.refusal("/sap/opu/odata/sap/absent_SRV/", 404)


def test_every_type_and_name_is_served_exactly(gateway):
    columns = {
        "/BIC/KEY": ("numc(4)", "7", "_x002F_BIC_x002F_KEY", "Edm.String", "0007"),
        "2nd try": ("text", '<"é\n', "_x0032_nd_x0020_try", "Edm.String", '<"é\n'),
        "ODQ_CHANGEMODE": ("int", "-9007199254740993", "_x004F_DQ_CHANGEMODE", "Edm.Int64",
                           "-9007199254740993"),
        "F": ("float", "0.1", "F", "Edm.Double", "0.1"),
        "INF": ("float extended", "-Infinity", "INF", "Edm.Double", "-INF"),
        "B": ("bool", "true", "B", "Edm.Boolean", True),
        "D": ("date", "2026-03-01", "D", "Edm.DateTime", "/Date(1772323200000)/"),
        "OLD": ("date", "1969-12-31", "OLD", "Edm.DateTime", "/Date(-86400000)/"),
        "T": ("time", "11:12:13", "T", "Edm.Time", "PT11H12M13S"),
        "MS": ("timestamp", "2026-03-01T11:12:13.123Z", "MS", "Edm.DateTimeOffset",
               "/Date(1772363533123+0000)/"),
        "FINE": ("timestamp", "2026-03-01T11:12:13.1234567Z", "FINE", "Edm.DateTimeOffset",
                 "2026-03-01T11:12:13.1234567Z"),
        "US": ("timestamp(6)", "2026-03-01T11:12:13.123456Z", "US", "Edm.String",
               "2026-03-01T11:12:13.123456Z"),
        "RAW": ("bytes", "00ff", "RAW", "Edm.Binary", "AP8="),
        "NONE": ("decimal(9,2)", None, "NONE", "Edm.Decimal", None),
    }
    fields = [{"name": name, "type": column[0], "key": name == "/BIC/KEY"}
              for name, column in columns.items()]
    fields[1]["description"] = 'a <label> & "more"\x01'
    gateway.define("/NS/2-b", fields=[*fields, {"name": "SECRET", "type": "text", "hidden": True}],
                   system="erp")
    gateway.push([{name: column[1] for name, column in columns.items()} | {"SECRET": "s"}],
                 source="/NS/2-b", system="erp")
    [service] = gateway.fetch(
        "GET", "/sap/opu/odata/IWFND/CATALOGSERVICE;v=2;o=erp/ServiceCollection",
        **{"$expand": "EntitySets"}).json["d"]["results"]
    metadata = ElementTree.fromstring(gateway.fetch("GET", service["MetadataUrl"]).text)
    properties = metadata.find(".//{*}EntityType").findall("{*}Property")
    assert {each.get("Name"): each.get("Type") for each in properties[:-2]} \
        == {column[2]: column[3] for column in columns.values()}
    assert properties[1].get(SAP + "label") == 'a <label> & "more" '
    path = f"{service['ServiceUrl']}/{service['EntitySets']['results'][0]['Description']}"
    [row], link = Odp(gateway).read(path, TRACK, filter="_x002F_BIC_x002F_KEY eq '7'")
    assert row == {column[2]: column[4] for column in columns.values()} \
        | {"ODQ_CHANGEMODE": "C", "ODQ_ENTITYCNTR": "1"}
    assert urllib.parse.urlsplit(link).path == urllib.parse.urlsplit(path).path
    for options in {"select": "SECRET"}, {"filter": "SECRET eq 's'"}:
        Odp(gateway).refusal(path, 400, **options)
    for filter in "D eq datetime'2026-03-01T00:00'", "T gt time'PT9H5M'", "RAW eq X'00FF'", \
            "MS eq datetimeoffset'2026-03-01T12:12:13.123+01:00'", "F lt 1.5d", "B eq true":
        assert Odp(gateway).get(path + "/$count", filter=filter).text == "1", filter


def test_a_filter_is_refused_or_selects_exactly_what_it_says(gateway):
    fields = [FIELDS[0], {"name": "N", "type": "int", "selection": True},
              {"name": "S", "type": "text", "selection": True}]
    rows = [{"ID": id, "N": number, "S": text} for id, (number, text) in enumerate(
        (number, text) for number in [None, *range(5)] for text in [None, "a", "a*", "b'a", "#"])]
    gateway.define("mixed", fields=fields).push(rows, source="mixed")
    odp, dice = Odp(gateway, "mixed"), random.Random(1)

    def comparison(field):
        if field == "S":
            part = dice.choice(["a", "*", "'", "#", "a*"])
            quoted = "'" + part.replace("'", "''") + "'"
            text, test = dice.choice([
                (f"startswith(S,{quoted})", str.startswith), (f"S eq {quoted}", str.__eq__),
                (f"endswith(S, {quoted}) eq true", str.endswith),
                (f"substringof({quoted},S)", str.__contains__)])
            return text, lambda row: row["S"] is not None and test(row["S"], part)
        word, bound = dice.choice("eq ne lt le gt ge".split()), dice.choice([None, 1, 2, 3, 3])
        if bound is None or word in ("eq", "ne"):
            return f"N {word} {bound or 'null'}", lambda row: (row["N"] == bound) == (word == "eq")
        return f"N {word} {bound}L", \
            lambda row: row["N"] is not None and getattr(row["N"], f"__{word}__")(bound)

    def expression(depth, field):
        field = field if dice.random() < 0.85 else dice.choice("NS")
        kind = dice.choice(["and", "and", "or", "not", ""]) if depth else ""
        if not kind:
            return comparison(field)
        (a, first), (b, second) = expression(depth - 1, field), expression(depth - 1, field)
        if kind == "not":
            return f"not ({a})", lambda row: not first(row)
        join = all if kind == "and" else any
        return f"({a} {kind} {b})", lambda row: join([first(row), second(row)])

    accepted = 0
    for _ in range(300):
        text, passes = expression(dice.randrange(1, 4), dice.choice("NNS"))
        response = odp.get(odp.set, filter=text, status=None)
        if response.status == 200:
            accepted += 1
            assert ids(response.json["d"]["results"]) == ids(filter(passes, rows)), text
        else:
            assert "cannot use the $filter" in response.text or "lies above" in response.text, text
    assert accepted > 150
