"""What the clients of one source system did and saw."""

import collections
import enum
import threading
from dataclasses import dataclass, field

# Every LUW has one record in HEADERS, so that queue gives each stored LUW's position.
HEADERS, ITEMS, STOCK = SOURCES = "headers", "items", "stock"


class Outcome(enum.Enum):
    ACKNOWLEDGED = "acknowledged"
    REFUSED = "refused"
    UNKNOWN = "unknown"


@dataclass
class Push:
    """A LUW. `records` has (key, quantity) for each DataSource; in STOCK, they add to the state."""

    luw: int
    producer: str
    records: dict
    # The highest position that had been acknowledged when it began.
    floor: int = 0
    outcome: Outcome = Outcome.UNKNOWN
    position: int = None


@dataclass
class Reading:
    """A whole request. `records` has (mode, LUW, key, quantity) for each DataSource."""

    request: int
    records: dict
    # None where the consumer does not keep it.
    end: int = None


@dataclass
class History:
    """Thread-safe while the clients run."""

    pushes: dict = field(default_factory=dict)
    # For each consumer, in order, with repeats.
    readings: dict = field(default_factory=dict)
    # For each answer of "nothing new": the pointer, and the floor before the call.
    idle: set = field(default_factory=set)
    # For each full request on STOCK: its position, and its (key, quantity).
    states: list = field(default_factory=list)
    floor: int = 0
    # The server's last position, once all is over.
    head: int = 0
    counts: collections.Counter = field(default_factory=collections.Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def begin(self, producer, records):
        with self._lock:
            push = Push(len(self.pushes) + 1, producer, records, self.floor)
            self.pushes[push.luw] = push
        return push

    def acknowledge(self, push, position):
        with self._lock:
            push.outcome, push.position = Outcome.ACKNOWLEDGED, position
            self.floor = max(self.floor, position)

    def count(self, what, amount=1):
        with self._lock:
            self.counts[what] += amount
