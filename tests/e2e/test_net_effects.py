"""Why a total was off: the net effects of LUWs and requests, and listings by time."""

import random
from collections import Counter, namedtuple
from datetime import datetime, timedelta, timezone

import pytest

from harness.orders import FIELDS, Orders
from harness.stubs import pb
from harness.wire import Wire

# The model knows only the sources' tables. An effect is the difference of two tables' totals.
Row = namedtuple("Row", "plant currency cents pieces cost is_return")
SOURCES = {"abr": ("ABR", False), "abr_state": ("ABR", True), "ods": ("ODS", False),
           "aimd_state": ("AIMD", True), "full": ("FULL", True), "add": ("ADD", False),
           "add_state": ("ADD", True), "newd": ("NEWD", False)}
PLANTS = ["1000", "2000", "3000"]


def fields_of(process):
    return [pb.Field(name="ID", type="int", key=True),
            pb.Field(name="PLANT", type="text(4)", selection=True),
            pb.Field(name="WAERS", type="text(3)"),
            pb.Field(name="NETWR", type="decimal(38,2)", key_figure=True, unit="WAERS"),
            pb.Field(name="MENGE", type="int", key_figure=True, inversion=process == "ABR"),
            pb.Field(name="COST", type="int", key_figure=True, hidden=True)]


def totals_of(tables, fields=("NETWR", "MENGE", "COST"), plants=PLANTS):
    totals = Counter()
    for source, table in tables.items():
        for row in table.values():
            figures = {"NETWR": (row.currency or "", row.cents), "COST": ("", row.cost or 0),
                       "MENGE": ("", -row.pieces if row.is_return else row.pieces)}
            for field in fields if row.plant in plants else ():
                totals[source, field, figures[field][0]] += figures[field][1]
    return totals


def change(before, after):
    return {key: after[key] - before[key] for key in {*before, *after} if after[key] != before[key]}


def reported(effect):
    """In units of the last place."""
    assert effect.unknown == ""
    assert all(total.amount[0] in "+-" and ("." in total.amount) == (total.field == "NETWR")
               for total in effect.totals)
    return {(total.source, total.field, total.unit): int(total.amount.replace(".", ""))
            for total in effect.totals}


def image(mode, key, row, sign=1, inversion=False):
    cents = sign * row.cents
    values = [key, row.plant, row.currency, f"{'-' * (cents < 0)}{abs(cents) // 100}."
              f"{abs(cents) % 100:02}", row.pieces * (1 if inversion else sign),
              None if row.cost is None else sign * row.cost]
    return pb.Row(mode=mode, values=["" if each is None else str(each) for each in values],
                  nulls=[index for index, each in enumerate(values) if each is None])


class World:
    def __init__(self, wire, seed):
        self.wire, self.random = wire, random.Random(seed)
        self.tables = {source: {} for source in SOURCES}
        self.luw_effects = {}
        for source, (process, state) in SOURCES.items():
            wire.call("ApplySource", source=pb.DataSource(
                name=source, process=process, keep_state=state, fields=fields_of(process)))

    def new_row(self, process, old):
        draw = self.random
        # Two of the large amounts are more than 128 bits hold.
        largest = 10**38 - 1 if process != "ADD" and draw.random() < 0.3 else 10**5
        is_return = old.is_return if old else process == "ABR" and draw.random() < 0.3
        return Row(draw.choice(PLANTS), draw.choice(["EUR", "USD", None]),
                   draw.choice([largest, draw.randint(-largest, largest)]), draw.randint(-9, 99),
                   draw.choice([None, draw.randint(0, 50)]), is_return)

    def edit(self, source):
        """Changes one row, and returns the images that the source's process sends for that."""
        process, _ = SOURCES[source]
        table = self.tables[source]
        key = len(table) if process == "NEWD" else self.random.randrange(8)
        old = table.pop(key, None)
        if not old or process == "ADD" or self.random.random() < 0.7:
            table[key] = self.new_row(process, old)
        new = table.get(key)
        if process == "ADD":
            return [image("A", key, row, sign) for row, sign in ((old, -1), (new, 1)) if row]
        if process in ("AIMD", "FULL"):
            return [image("", key, new) if new else image("D", key, old)]
        insert, before, after, reverse = "UWUV" if (old or new).is_return else ("N", "X", "", "R")
        signed = [(insert, new, 1)] if not old else (
            [(before, old, -1), (after, new, 1)] if new else [(reverse, old, -1)])
        return [image(mode, key, row, sign, process == "ABR") for mode, row, sign in signed]

    def records(self, source, rows):
        return pb.Records(source=source, rows=pb.Rows(rows=rows))

    def note(self, position, before):
        for key, amount in change(totals_of(before), totals_of(self.tables)).items():
            self.luw_effects.setdefault((key[0], position), {})[key] = amount

    def copy(self):
        return {source: dict(table) for source, table in self.tables.items()}

    def push(self):
        before = self.copy()
        sources = self.random.sample([each for each in SOURCES if each != "full"], 3)
        pushed = self.wire.call("Push", luw=pb.Luw(records=[
            self.records(source, [row for _ in range(self.random.randint(1, 4))
                                  for row in self.edit(source)]) for source in sources]))
        self.note(pushed.position, before)
        if all(SOURCES[each][1] or each == "add" for each in sources):
            pushed_tables, self.tables = self.tables, before
            reversal = self.wire.call("Reverse", source=sources[0], position=pushed.position)
            self.note(reversal.position, pushed_tables)

    def snapshot(self):
        before = self.copy()
        source = self.random.choice(["full", "aimd_state"])
        self.edit(source)
        while not self.tables[source] or self.random.random() < 0.7:
            self.edit(source)
        rows = [image("", key, row) for key, row in self.tables[source].items()]
        self.note(self.wire.stream("Upload", [
            pb.UploadRequest(header=pb.UploadHeader(snapshot=pb.Snapshot(sources=[source]))),
            pb.UploadRequest(records=self.records(source, rows)),
            pb.UploadRequest(commit=pb.UploadCommit())]).result().position, before)


class Consumer:
    """Remembers the totals that its target must have after each request."""

    def __init__(self, world, name, sources, fields, plants, images=0):
        self.world, self.name, self.sources, self.images = world, name, sources, images
        self.fields, self.totals, self.effects = fields, Counter(), {}
        self.select("CreateSubscription", plants)

    def select(self, method, plants):
        self.plants = plants
        ranges = [pb.Range(field="PLANT", low=plant) for plant in plants]
        self.world.wire.call(method, subscription=pb.Subscription(name=self.name, sources=[
            pb.SubscribedSource(source=source, fields=["ID", *self.fields], selections=ranges,
                                images=self.images) for source in self.sources]))

    def pull(self, **options):
        wire = self.world.wire
        if request := wire.open(self.name, accepts_changes=True, **options):
            list(wire.read(request))
            wire.acknowledge(request)
            totals = totals_of({source: self.world.tables[source] for source in self.sources},
                               self.fields, self.plants)
            self.effects[request.id] = change(self.totals, totals)
            self.totals = totals
            newest = wire.call("ListRequests", subscription=self.name, page_size=1,
                               net_effects=True).requests[0]
            assert reported(newest.net_effect) == self.effects[request.id]


def listed(wire, method, **request):
    items, token = [], ""
    while True:
        page = wire.call(method, page_token=token, page_size=7, **request)
        items += getattr(page, method.removeprefix("List").lower())
        if not (token := page.next_page_token):
            return items


@pytest.mark.parametrize("seed", [1, 2])
def test_effects_and_times_agree_with_the_sources_tables(server, seed):
    wire = Wire(server.stubs)
    world = World(wire, seed)
    with_state = [source for source, (_, state) in SOURCES.items() if state]
    altered = Consumer(world, "altered", with_state, ["NETWR"], PLANTS[:1], pb.IMAGE_FORM_AFTER)
    consumers = [altered, Consumer(world, "all", [*SOURCES], ["NETWR", "MENGE"], PLANTS),
                 Consumer(world, "some", [*SOURCES], ["MENGE"], PLANTS[1:], pb.IMAGE_FORM_ADDITIVE)]
    for step in range(120):
        world.random.choice([world.push, world.push, world.push, world.snapshot])()
        if step % 30 == 29:
            altered.select("AlterSubscription", world.random.sample(PLANTS, 2))
        if step > 10 and world.random.random() < 0.4:
            world.random.choice(consumers).pull(netting=world.random.choice([0, pb.NETTING_ALWAYS]))

    def check_times(method, time_of, **request):
        items = listed(wire, method, **request)
        for _ in range(4):
            since, until = sorted((time_of(world.random.choice(items)) for _ in range(2)),
                                  key=lambda time: time.ToNanoseconds())
            assert listed(wire, method, time=pb.TimeRange(since=since, until=until), **request) == [
                item for item in items
                if since.ToNanoseconds() <= time_of(item).ToNanoseconds() < until.ToNanoseconds()]

    luws = [(source, luw) for source in SOURCES
            for luw in listed(wire, "ListLuws", source=source, net_effects=True)]
    assert any(luw.reverses for _, luw in luws) and any(luw.snapshot for _, luw in luws)
    effects = {(source, luw.position): reported(luw.net_effect) for source, luw in luws}
    assert {key: effect for key, effect in effects.items() if effect} == world.luw_effects
    for source in "abr", "full":
        check_times("ListLuws", lambda luw: luw.time, source=source)
        check_times("ListRecords", lambda record: record.time, source=source)

    for consumer in consumers:
        check_times("ListRequests", lambda request: request.open_time, subscription=consumer.name)
        for request in listed(wire, "ListRequests", subscription=consumer.name, net_effects=True):
            if request.net_effect.unknown:
                assert request.changes or request.mode == pb.REQUEST_MODE_INIT
                assert "copy of the state is gone" in request.net_effect.unknown
                request.net_effect.ClearField("unknown")
                assert reported(request.net_effect).items() <= consumer.effects[request.id].items()
            else:
                assert reported(request.net_effect) == consumer.effects[request.id]


def effects(deltaq, command, name):
    """The last column of the table."""
    title, *lines = deltaq(command, name, "--net-effect").stdout.splitlines()
    return [line[title.index("NET EFFECT"):] for line in lines]


def test_the_program_prints_effects_that_outlast_a_change_and_a_restart(server, deltaq):
    orders = Orders(deltaq).define("AIMD", "keep_state = true").subscribe(
        "dwh", "--where", "PLANT=1000")
    orders.push(",1,1000,50.00", ",2,2000,7.00")
    orders.push(",1,1000,20.50")
    orders.pull()
    orders.push(",2,3000,7.00")
    orders.define("AIMD", "keep_state = true", FIELDS.replace(
        '"AMOUNT", type = "decimal(9,2)"',
        '"NETWR", renamed_from = "AMOUNT", type = "decimal(12,3)"'))
    server.restart()
    assert effects(deltaq, "luws", "orders") == ["NETWR +57.000", "NETWR -29.500", "none"]
    assert effects(deltaq, "requests", "dwh") == ["orders.AMOUNT +20.50", "none"]
    assert deltaq.json("requests", "dwh", "--net-effect", "--limit", 1)["requests"][0][
        "net_effect"] == {"unknown": None, "totals": [
            {"source": "orders", "field": "AMOUNT", "unit": None, "amount": "+20.50"}]}
    assert "net_effect" not in deltaq.json("luws", "orders")["luws"][0]


def test_an_effect_that_cannot_be_known_says_why(deltaq):
    plain = Orders(deltaq, "plain").define("AIMD").subscribe("of_plain")
    plain.push(",1,1000,5.00")
    plain.pull(subscription="of_plain")
    why = "after images without state do not tell what they replace"
    assert effects(deltaq, "luws", "plain") == [f"unknown ({why})"]
    assert effects(deltaq, "requests", "of_plain")[0] == f"unknown (plain: {why})"

    orders = Orders(deltaq).define("AIMD", "keep_state = true")
    orders.push(",1,1000,5.00")
    orders.subscribe()
    assert effects(deltaq, "requests", "dwh") == ["orders.AMOUNT +5.00"]
    orders.push(",1,1000,6.00")
    orders.pull()
    deltaq("reset", "dwh", "--source", "orders")
    deltaq("pull", "dwh", "--accept-changes", "--out", "changed", "--ack")
    orders.push(",1,1000,8.00")
    orders.pull(ack=False)
    deltaq("purge", "orders", "--force", "--yes")
    assert effects(deltaq, "requests", "dwh") == [
        "unknown (the request was cancelled)",
        "unknown (orders: the request replaces all its rows)",
        "unknown (orders: the records are cleaned up)",
        "unknown (orders: the request's copy of the state is gone)"]


def test_a_request_tells_nothing_of_a_hashed_currency(deltaq):
    orders = Orders(deltaq).define(
        fields=FIELDS.replace("key_figure", 'unit = "PLANT", key_figure'))
    (deltaq.folder / "key").write_text("a key of more than sixteen bytes")
    orders.push("N,1,EUR,5.00")
    orders.subscribe("lab", "--hash", "PLANT", "--hash-key-file", "key")
    assert effects(deltaq, "luws", "orders") == ["AMOUNT +5.00 EUR"]
    assert effects(deltaq, "requests", "lab") == ["unknown (orders: the unit of AMOUNT is hashed)"]


def test_sums_end_at_their_limits(server, deltaq):
    wire = Wire(server.stubs)
    wire.call("ApplySource", source=pb.DataSource(name="orders", process="NEWD", fields=[
        pb.Field(name="ID", type="int", key=True), pb.Field(name="UNIT", type="text"),
        pb.Field(name="AMOUNT", type="int", key_figure=True, unit="UNIT"),
        *(pb.Field(name=f"EMPTY{number}", type="decimal(38,0)") for number in range(500))]))
    wire.subscribe()
    # Each record takes 8 KB, so the first LUW has several packages and the second is too large.
    for rows, units in (4500, 1), (34_000, 1), (1001, 1001), (1000, 1000):
        deltaq("push", "orders", "-", "--allow-missing-columns", stdin="ID,UNIT,AMOUNT\n" + "".join(
            f"{row},u{row % units},2\n" for row in range(rows)))
    pages = wire.call("ListLuws", source="orders", net_effects=True)
    assert len(pages.luws) == 1 and pages.next_page_token
    too_large = "the records have over 256 MiB, too much to add up"
    *first, last = effects(deltaq, "luws", "orders")
    assert first == ["AMOUNT +9000 u0", f"unknown ({too_large})",
                     "unknown (there are over 1000 totals)"]
    assert last.count("AMOUNT +2 u") == 1000
    wire.open()
    assert effects(deltaq, "requests", "dwh") == [f"unknown (orders: {too_large})"]


def test_the_history_keeps_no_huge_selection(server, deltaq):
    wire = Wire(server.stubs)
    wire.define()
    wire.call("CreateSubscription", subscription=pb.Subscription(name="dwh", sources=[
        pb.SubscribedSource(source="orders", selections=[
            pb.Range(field="ID", low=str(each)) for each in range(9000)])]))
    wire.push([1, 9001])
    assert wire.pull() == [1]
    assert effects(deltaq, "requests", "dwh") == [
        "unknown (the history does not have the request's fields and selections)"]


def test_times_are_read_as_people_type_them(server, deltaq):
    orders = Orders(deltaq).define().subscribe()
    orders.push("N,1,1000,1.00")
    orders.push("R,1,1000,-1.00")
    second = Wire(server.stubs).call("ListLuws", source="orders").luws[1].time.ToDatetime()
    second = second.replace(tzinfo=timezone.utc)

    def count(*words):
        listing = deltaq.json(*words, env={"TZ": "Asia/Tokyo"})
        return len(next(iter(listing.values())))

    for typed in (f"{second:%Y-%m-%d %H:%M:%S.%f}", f"{second:%Y-%m-%dt%H:%M:%S.%fz}",
                  f"{second:%Y-%m-%d %H:%M:%S.%f UTC}",
                  second.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat(),
                  f"{second.astimezone(timezone(timedelta(hours=-8))):%Y-%m-%d %H:%M:%S.%f -08}"):
        assert count("luws", "orders", "--since", typed) == 1, typed
        assert count("peek", "orders", "--until", typed) == 1, typed
    tomorrow = f"{second + timedelta(days=1):%Y-%m-%d}"
    assert count("history", "orders", 1, "--since", "yesterday", "--until", tomorrow) == 2
    assert count("requests", "dwh", "--since", "1h ago", "--until", "now") == 1
    assert count("requests", "dwh", "--since", "yesterday 00:30", "--until", "1h") == 0
    assert count("luws", "orders", "--since", datetime(9999, 12, 31).isoformat()) == 0
    for typed in "2026-02-30", "26-03-01", "03/01/2026", "25:00", "soon", "-", " ":
        assert "is not a time" in deltaq("luws", "orders", f"--since={typed}", status=2).stderr
    assert "later than" in deltaq("luws", "orders", "--since", "today", "--until", "00:00",
                                  status=2).stderr
