"""Judges a history. Each finding starts with the rule that was broken:

    lost        an acknowledged LUW never arrived, or a position has no LUW
    doubled     a record arrived twice
    half        part of a LUW is missing, or came in another request
    reordered   the order differs from the positions, from time, or between DataSources or consumers
    refused     a refused LUW arrived
    invented    a record arrived that nobody pushed
    repeat      a repeated request had other content
    stale       the server said "nothing new" after it had acknowledged something new
    state       a before image or a full request is not what the LUWs before it add up to

A LUW with an unknown outcome may arrive or not, but whole, and alike for every consumer.
"""

import collections
import itertools

from history.events import HEADERS, SOURCES, STOCK, Outcome


def judge(history):
    """Returns the findings: none if all is well."""
    findings = [f"stale: nothing new after position {pointer}, though {floor} was acknowledged"
                for pointer, floor in sorted(history.idle) if floor > pointer]
    orders = []
    for consumer, readings in history.readings.items():
        target = Target(history)
        # Once records are missing, all that follows them is out of place too.
        found = [*target.take(readings), *target.check_luws()] or [*target.check_order()]
        findings += [f"{finding} ({consumer})" for finding in found]
        orders.append(target.order)
    if findings:
        return findings
    if any(order != orders[0] for order in orders):
        return ["reordered: the consumers disagree on the LUWs with an unknown outcome"]
    return [*check_states(history, orders[0])]


def check_states(history, order):
    state, reached = collections.Counter(), 0
    for position, rows in sorted(history.states):
        for luw in order[reached:position]:
            for key, quantity in history.pushes[luw].records.get(STOCK, ()):
                state[key] += quantity
        reached = position
        if sorted(rows) != sorted(state.items()):
            yield f"state: the full request at position {position} is not the sum of its LUWs"


class Target:
    """What one consumer has received."""

    def __init__(self, history):
        self.history = history
        self.requests = {}
        self.stock = {}
        # For each LUW, its records by DataSource, and the requests that carried them.
        self.records = collections.defaultdict(lambda: collections.defaultdict(list))
        self.carriers = collections.defaultdict(set)
        # For each DataSource, the LUW of each record.
        self.queues = {source: [] for source in SOURCES}

    @property
    def order(self):
        return self.queues[HEADERS]

    def take(self, readings):
        for reading in readings:
            first = self.requests.setdefault(reading.request, reading)
            if first is not reading:
                if first != reading:
                    yield f"repeat: request {reading.request} differs from its first reading"
                continue
            for source, records in reading.records.items():
                if source == STOCK:
                    records = yield from self._differences(records)
                for _, luw, key, quantity in records:
                    self.records[luw][source].append((key, quantity))
                    self.carriers[luw].add(reading.request)
                    self.queues[source].append(luw)

    def _differences(self, images):
        """Turns full images back into what was pushed."""
        differences, before = [], None
        for mode, luw, key, quantity in images:
            if mode == "X":
                before = luw, key, -quantity
                continue
            if before != self.stock.get(key) or mode != ("" if before else "N"):
                yield f"state: LUW {luw} changes {before}, but the row is {self.stock.get(key)}"
            differences.append((mode, luw, key, quantity - (before[2] if before else 0)))
            self.stock[key], before = (luw, key, quantity), None
        if before:
            yield f"half: the before image {before} has no after image"
        return differences

    def check_luws(self):
        for luw in self.records.keys() - self.history.pushes.keys():
            yield f"invented: nobody pushed LUW {luw}"
        for luw, push in self.history.pushes.items():
            if luw not in self.records:
                if push.outcome is Outcome.ACKNOWLEDGED:
                    yield f"lost: LUW {luw} of {push.producer}, at position {push.position}"
            elif push.outcome is Outcome.REFUSED:
                yield f"refused: LUW {luw} of {push.producer} arrived"
            elif rule := self._broken_by(push):
                yield (f"{rule}: LUW {luw} of {push.producer} was {push.records!s:.300}, and "
                       f"arrived as {dict(self.records[luw])!s:.300} in {self.carriers[luw]}")

    def _broken_by(self, push):
        def tally(records):
            return collections.Counter((source, record)
                                       for source in records for record in records[source])

        if self.records[push.luw] == push.records:
            return "half" if len(self.carriers[push.luw]) > 1 else None
        pushed, arrived = tally(push.records), tally(self.records[push.luw])
        if arrived.keys() - pushed.keys():
            return "invented"
        if arrived - pushed:
            return "doubled"
        return "half" if pushed - arrived else "reordered"

    def check_order(self):
        pushes = [self.history.pushes[luw] for luw in self.order]
        if len(pushes) != self.history.head:
            yield f"lost: {len(pushes)} LUWs arrived, but the head is {self.history.head}"
        latest = {}
        for position, push in enumerate(pushes, 1):
            if push.position not in (None, position):
                yield f"reordered: LUW {push.luw} was given {push.position}, and came {position}th"
            if position <= push.floor:
                yield f"reordered: LUW {push.luw} came before one that was stored before it began"
            if push.outcome is Outcome.ACKNOWLEDGED:
                if latest.get(push.producer, 0) > push.luw:
                    yield f"reordered: LUW {push.luw} came after a later one of {push.producer}"
                latest[push.producer] = push.luw
        for source, queue in self.queues.items():
            if [luw for luw, _ in itertools.groupby(queue)] != \
                    [push.luw for push in pushes if source in push.records]:
                yield f"reordered: {source} has its LUWs in another order than {HEADERS}"
        position = 0
        for reading in self.requests.values():
            position += len(reading.records.get(HEADERS, ()))
            if reading.end not in (None, position):
                yield f"reordered: request {reading.request} ends at {reading.end}, not {position}"
