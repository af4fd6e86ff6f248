"""The main job through stock stubs, on DataSources of the form (ID, NOTE, AMOUNT)."""

import queue

from google.protobuf.duration_pb2 import Duration

from harness.stubs import bearer, pb
from harness.waiting import PATIENCE


def records(ids, note="", source="orders", mode=""):
    """A record for each id, with the amount 1."""
    rows = [pb.Row(mode=mode, values=[str(each), note, "1"]) for each in ids]
    return pb.Records(source=source, rows=pb.Rows(rows=rows))


def luw(ids, **options):
    return pb.Luw(records=[records(ids, **options)])


def ids_in(packages):
    return [int(row.values[0]) for package in packages for row in package.records.rows.rows]


class Feed:
    """The client's side of a stream, which stays open until it is closed."""

    def __init__(self, *messages):
        self._messages = queue.SimpleQueue()
        self.send(*messages)

    def __iter__(self):
        return self

    def __next__(self):
        if (message := self._messages.get()) is None:
            raise StopIteration
        return message

    def send(self, *messages):
        for message in messages:
            self._messages.put(message)

    def close(self):
        self.send(None)


class Wire:
    """Calls in one source system, with one token."""

    def __init__(self, stubs, token=None, system=""):
        self.stubs = stubs
        self.system = system
        self.options = {"timeout": PATIENCE, "metadata": bearer(token) if token else ()}

    def method(self, name):
        services = self.stubs.producer, self.stubs.consumer, self.stubs.admin
        return next(getattr(service, name) for service in services if hasattr(service, name))

    def request(self, name, /, **fields):
        message = getattr(pb, f"{name}Request".replace("Batches", "Batch"))(**fields)
        if self.system and hasattr(message, "system"):
            message.system = self.system
        return message

    def call(self, name, /, **fields):
        """For the RPCs that take one message."""
        return self.method(name)(self.request(name, **fields), **self.options)

    def start(self, name, /, **fields):
        """As `call`, but returns a future."""
        return self.method(name).future(self.request(name, **fields), **self.options)

    def stream(self, name, messages):
        """For the RPCs that take many. An Upload gives a future, the others their answers."""
        method = self.method(name)
        return getattr(method, "future", method)(iter(messages), **self.options)

    def define(self, source="orders", process="NEWD", **options):
        fields = [pb.Field(name="ID", type="int", key=True, selection=True),
                  pb.Field(name="NOTE", type="text"),
                  pb.Field(name="AMOUNT", type="int", key_figure=True)]
        self.call("ApplySource",
                  source=pb.DataSource(name=source, process=process, fields=fields, **options))

    def subscribe(self, name="dwh", sources=("orders",)):
        self.call("CreateSubscription", subscription=pb.Subscription(
            name=name, sources=[pb.SubscribedSource(source=source) for source in sources]))

    def set_up(self, source="orders", subscription="dwh", **options):
        """Makes a DataSource and a subscription whose next request is a delta."""
        self.define(source, **options)
        self.subscribe(subscription, [source])
        self.pull(subscription)
        return self

    def push(self, ids, **options):
        return self.call("Push", luw=luw(ids, **options))

    def open(self, subscription="dwh", **fields):
        """Returns the request, or None if there is nothing new."""
        response = self.call("Open", subscription=subscription, **fields)
        return response.request if response.HasField("request") else None

    def start_waiting(self, subscription="dwh"):
        """Returns the future of a delta that waits longer than any test."""
        return self.start("Open", subscription=subscription, wait=Duration(seconds=10 * PATIENCE))

    def read(self, request, **fields):
        return self.call("Read", **self._naming(request), **fields)

    def acknowledge(self, request):
        return self.call("Acknowledge", **self._naming(request))

    def pull(self, subscription="dwh"):
        """Reads and confirms one request, and returns its ids."""
        if (request := self.open(subscription)) is None:
            return []
        ids = ids_in(self.read(request))
        self.acknowledge(request)
        return ids

    @staticmethod
    def _naming(request):
        return {"subscription": request.subscription, "request": request.id,
                "attempt": request.attempt}
