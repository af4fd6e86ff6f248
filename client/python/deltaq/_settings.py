"""The settings of a connection, from arguments or else from the CLI's variables."""

import os
import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

import grpc

from deltaq._connection import Connection

FilePath: TypeAlias = str | os.PathLike[str]
# A number counts seconds, and text is as the CLI takes it: "30s".
Duration: TypeAlias = timedelta | float | str

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(text: str) -> float:
    """Returns the seconds of a duration as the CLI takes it."""
    part = r"([0-9]{1,12}) ?(ms|s|m|h|d)"
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError(f"{text!r} is not a duration such as 30s, 5m or 24h")
    return sum(int(count) * _SECONDS_IN[unit] for count, unit in re.findall(part, text))


def seconds_of(duration: Duration) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    return parse_duration(duration) if isinstance(duration, str) else float(duration)


def _given(value: Any, name: str) -> Any:
    return (os.environ.get(f"DELTAQ_{name}") or None) if value is None else value


def _token(token: str | None, token_file: FilePath | None) -> str | None:
    # An argument wins over either variable.
    if token is None and (path := _given(token_file, "TOKEN_FILE")):
        token = Path(path).read_text().strip()
        if not token:
            raise ValueError(f"{path} has no token")
    token = _given(token, "TOKEN")
    if token and not re.fullmatch(r"[!-~]+", token):
        raise ValueError("a token consists of printable ASCII characters, without spaces")
    return token


def _credentials(tls: bool, *files: FilePath | None) -> Any:
    paths = [_given(file, name) for file, name in zip(files, ("TLS_CA", "TLS_KEY", "TLS_CERT"))]
    if bool(paths[1]) != bool(paths[2]):
        raise ValueError("mutual TLS needs both tls_cert and tls_key")
    if not (tls or any(paths)):
        return None
    return grpc.ssl_channel_credentials(
        *(Path(path).read_bytes() if path else None for path in paths))


def open_connection(server: str | Sequence[str] | None, system: str | None, token: str | None,
                    token_file: FilePath | None, tls: bool, tls_ca: FilePath | None,
                    tls_cert: FilePath | None, tls_key: FilePath | None,
                    retry_for: Duration | None) -> Connection:
    given = _given(server, "SERVER")
    given = "127.0.0.1:7407" if given is None else given
    servers = [each.strip() for each in (given.split(",") if isinstance(given, str) else given)]
    if not servers or not all(re.fullmatch(r"[^/\s]+:\d+", each) for each in servers):
        raise ValueError(f"a server is HOST:PORT, not {given!r}")
    # An unset variable in a script must not lead to the default system.
    if system == "":
        raise ValueError("the source system's name is empty")
    patience = _given(retry_for, "RETRY_FOR")
    return Connection(servers, _given(system, "SYSTEM") or "default", _token(token, token_file),
                      _credentials(tls, tls_ca, tls_key, tls_cert),
                      seconds_of("30s" if patience is None else patience))
