"""Producers. Each `step` pushes, and writes down what became of it."""

import json
import subprocess

from harness.stubs import pb
from harness.waiting import PATIENCE
from history.events import HEADERS, ITEMS, STOCK, Outcome
from history.route import GivenUp, Refused

STOCK_KEYS = 300
LARGEST_INT = 2**63 - 1


class Producer:
    def __init__(self, run, name):
        self.name = name
        self.history = run.history
        self.random = run.random_for(name)

    def begin(self, size=4, faulty=None):
        """Makes up a LUW with at most `size` records for each DataSource.

        A faulty one fails late: at a null key, or only once it meets the state.
        """
        pick = self.random.randint
        keys = self.random.sample(range(min(3 * size, STOCK_KEYS)), pick(0, size))
        records = {HEADERS: [(0, 1)],
                   ITEMS: [(key, pick(1, 99)) for key in range(pick(0, size))],
                   STOCK: [(key, pick(1, 99)) for key in keys]}
        if self.random.random() < 0.1 if faulty is None else faulty:
            records[STOCK] += self.random.choice([[("", 1)], [(0, 1), (0, LARGEST_INT)]])
        return self.history.begin(
            self.name, {source: each for source, each in records.items() if each})

    def stored(self, push, position, duplicate):
        assert not is_faulty(push), f"{push} was stored"
        self.history.acknowledge(push, position)
        self.history.count(f"LUWs acknowledged to {self.name}")
        self.history.count(f"second answers to {self.name}", duplicate)

    def refused(self, push, why):
        assert is_faulty(push), f"{push} was refused: {why}"
        push.outcome = Outcome.REFUSED


def is_faulty(push):
    return any(key == "" or quantity == LARGEST_INT
               for key, quantity in push.records.get(STOCK, ()))


def packages(push, most=STOCK_KEYS):
    for source, records in push.records.items():
        rows = [pb.Row(values=[str(push.luw), str(key), str(quantity)])
                for key, quantity in records]
        for first in range(0, len(rows), most):
            yield pb.Records(source=source, rows=pb.Rows(
                fields=["LUW", "ID", "QTY"], rows=rows[first:first + most]))


class StockProducer(Producer):
    """Now and then it does not retry, which leaves an outcome unknown."""

    def __init__(self, run, name):
        super().__init__(run, name)
        self.route = run.new_route()
        self.number = 1

    def sequence(self, luws=1, lowest_unanswered=None):
        self.number += luws
        return pb.Sequence(producer=self.name, number=self.number - luws,
                           lowest_unanswered=lowest_unanswered or self.number - luws)

    def send(self, push, action):
        try:
            answer = self.route.retry(action, patient=self.random.random() < 0.7)
        except Refused as refusal:
            self.refused(push, refusal)
        except GivenUp:
            pass
        else:
            self.stored(push, answer.position, answer.duplicate)


class Numbered(StockProducer):
    def step(self):
        push, sequence = self.begin(), self.sequence()
        luw = pb.Luw(records=packages(push))
        self.send(push, lambda wire: wire.call("Push", sequence=sequence, luw=luw))


class Named(StockProducer):
    """It also comes back to old names, whose records may be cleaned up by then."""

    def __init__(self, run, name):
        super().__init__(run, name)
        self.acknowledged = []

    def step(self):
        push = self.begin()
        self.send(push, lambda wire: wire.call("Push", luw=self.luw(push, push)))
        if push.position:
            self.acknowledged.append(push)
        if self.acknowledged and self.random.random() < 0.2:
            self.reuse(self.random.choice(self.acknowledged))

    def reuse(self, old):
        answer = self.route.call("Push", luw=self.luw(old, old))
        assert (answer.position, answer.duplicate) == (old.position, True), old
        impostor = self.begin(faulty=False)
        impostor.outcome = Outcome.REFUSED
        try:
            self.route.call("Push", luw=self.luw(impostor, old))
        except Refused as refusal:
            assert refusal.reason == "NAME_REUSED", refusal

    @staticmethod
    def luw(push, namesake):
        return pb.Luw(name=f"document {namesake.luw}", records=packages(push))


class Batching(StockProducer):
    """Has two messages of three LUWs under way."""

    def step(self):
        pushes = [self.begin() for _ in range(6)]
        lowest = self.number
        messages = [pb.PushBatchRequest(sequence=self.sequence(3, lowest),
                                        luws=[pb.Luw(records=packages(push)) for push in half])
                    for half in (pushes[:3], pushes[3:])]
        try:
            answers = self.route.retry(lambda wire: list(wire.stream("PushBatches", messages)),
                                       patient=self.random.random() < 0.7)
        except GivenUp:
            return
        results = [result for answer in answers for result in answer.results]
        for push, result in zip(pushes, results, strict=True):
            if result.HasField("stored"):
                self.stored(push, result.stored.position, result.stored.duplicate)
            else:
                self.refused(push, result.refused)


class Streaming(StockProducer):
    """Its LUWs take the server many steps. Some end without their commit."""

    def step(self):
        push = self.begin(size=150)
        messages = [pb.UploadRequest(header=pb.UploadHeader(sequence=self.sequence())),
                    *(pb.UploadRequest(records=each) for each in packages(push, most=50))]

        def upload(wire):
            return wire.stream("Upload", messages).result()

        if self.random.random() < 0.9:
            messages.append(pb.UploadRequest(commit=pb.UploadCommit()))
            self.send(push, upload)
            return
        push.outcome = Outcome.REFUSED
        try:
            self.route.retry(upload, patient=False)
        except (GivenUp, Refused):
            return
        raise AssertionError(f"{push} was answered without its commit")


class Program(Producer):
    """`deltaq push`, whose LUWs have no name, so that only the SDK keeps a retry from doubling."""

    # The SDK streams a LUW of over 2 MiB.
    PADDING_BYTES = 5 << 19

    def __init__(self, run, name):
        super().__init__(run, name)
        self.deltaq = run.deltaq

    def step(self):
        large = self.random.random() < 0.2
        push = self.push(self.begin(), large, killed=self.random.random() < 0.1)
        if large and push.position:
            self.history.count(f"streamed LUWs acknowledged to {self.name}")

    def push(self, push, large=False, killed=False):
        if large:
            push.records[ITEMS] = [(key, 1) for key in range(10)]
        files = []
        for source, records in push.records.items():
            padding = "x" * (self.PADDING_BYTES // 10 if large and source == ITEMS else 0)
            file = self.deltaq.folder / f"{self.name} {source}.csv"
            file.write_text("LUW,ID,QTY,PADDING\n" + "".join(
                f"{push.luw},{key},{quantity},{padding}\n" for key, quantity in records))
            files.append(f"{source}={file}")
        with self.deltaq.spawn("push", *files, "--json", "--retry-for", f"{2 * PATIENCE}s",
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                report, message = process.communicate(
                    timeout=self.random.uniform(0, 0.1) if killed else 3 * PATIENCE)
            except subprocess.TimeoutExpired:
                process.kill()
                assert killed, f"deltaq push hangs with {push}"
                return push
        if process.returncode == 0:
            report = json.loads(report)
            self.stored(push, report["position"], report["duplicate"])
        elif process.returncode == 3:
            if "outcome is unknown" not in message:
                push.outcome = Outcome.REFUSED
        else:
            assert process.returncode == 1, message
            self.refused(push, message)
        return push
