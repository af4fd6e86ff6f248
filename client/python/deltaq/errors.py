"""The exceptions of this package."""


class Error(Exception):
    """A refusal or a failure. The message says what happened and what to do.

    Attributes:
        reason: For programs, such as "UNKNOWN_SOURCE". docs/api.md lists the reasons.
        source: The DataSource at fault, or None.
        record: The record at fault, counted from 1 among its DataSource's in the push, or None.
        field: The field at fault, or None.
    """

    def __init__(self, message: str, reason: str = "INVALID_ARGUMENT", *, source: str | None = None,
                 record: int | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.source = source
        self.record = record
        self.field = field


class InvalidRecord(Error):
    """A record breaks a type or a rule, so nothing of its push is stored."""


class Unavailable(Error):
    """No server could do the call within `retry_for`. The same call may succeed later.

    The reason is "UNREACHABLE" if no server answered at all.
    """


class OutcomeUnknown(Error):
    """A push is stored whole or not at all. Only a named one is safe to push again."""


class TargetError(Error):
    """A target cannot take a request. No table holds a part of it."""
