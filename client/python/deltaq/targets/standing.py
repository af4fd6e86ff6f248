"""Where a target stands, when each of its tables has a checkpoint of its own.

A kill between two tables' commits, or the restore of one table, leaves them at different points.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from deltaq._wire import Message
from deltaq.request import Checkpoint, checkpoint_of


@dataclass(frozen=True)
class Standing:
    """Attributes:
        checkpoint: What all tables hold at least. The subscription is settled to this.
        next_ahead: The nearest checkpoint of a table that holds more. The next delta must end
            there, so that the table can leave it out whole.
    """

    checkpoint: Checkpoint | None
    next_ahead: Checkpoint | None = None


def standing_of(checkpoints: Mapping[str, Checkpoint | None], status: Message) -> Standing:
    """Takes the tables' checkpoints by DataSource, and the subscription's status."""
    request = status.open_request
    start, end = checkpoint_of(request, "start"), checkpoint_of(request, "end")
    if end and set(checkpoints.values()) == {end}:
        return Standing(end)

    # An unconfirmed request that only some tables have will be repeated for the others.
    held = {source: start if end and checkpoint == end else checkpoint
            for source, checkpoint in checkpoints.items()}
    # A table of an earlier init has left the subscription, or needs a reload.
    init = max((checkpoint.init for checkpoint in held.values() if checkpoint), default=None)
    current = {source: checkpoint for source, checkpoint in held.items()
               if checkpoint and checkpoint.init == init}
    # A table that is about to be reloaded must not hold the others back.
    steady = [current[source] for source in current if source not in status.changed_sources]
    lowest = min(steady or current.values(), key=_position, default=None)
    if lowest is None:
        return Standing(None)
    ahead = [checkpoint for checkpoint in checkpoints.values()
             if checkpoint and checkpoint.init == init and checkpoint.position > lowest.position]
    return Standing(lowest, min(ahead, key=_position, default=None))


def _position(checkpoint: Checkpoint) -> int:
    return checkpoint.position
