"""python -m deltaq: loads and verifies the targets that need Python's libraries."""

import argparse
import json
import logging
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

import deltaq
from deltaq import _reports
from deltaq._settings import parse_duration
from deltaq.targets import Loader
from deltaq.targets.target import OTHERS

log = logging.getLogger("deltaq")


def _argument(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Lets argparse show the message of a ValueError."""
    def parsed(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parsed


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _add_common_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("subscription", metavar="NAME", help="the subscription")
    add("--into", required=True, metavar="URL", help="duckdb:FILE, delta:PLACE, parquet:PLACE, "
        "iceberg:DIR or iceberg://CATALOG/NAMESPACE")
    add("--as", dest="kinds", required=True, action="append", metavar="[SOURCE=]KIND",
        help="the kind of target: dso, dso-sum, cube or psa")
    add("--table", dest="tables", action="append", default=[], metavar="[SOURCE=]TABLE",
        help="the table, if not named after the DataSource")
    add("--as-text", action="append", default=[], metavar="FIELD",
        help="load this date, time or timestamp as text, which holds every value")
    add("--max-luws", type=_argument(_count), metavar="N", help="end each delta after N LUWs")
    add("--max-records", type=_argument(_count), metavar="N",
        help="end each delta with the LUW that reaches N records")
    add("--json", action="store_true", help="print the result as JSON")
    add = parser.add_argument_group("connecting, as in the deltaq program").add_argument
    add("--server", metavar="HOST:PORT,...")
    add("--system", metavar="NAME")
    add("--token")
    add("--tls", action="store_true")
    for flag in "--token-file", "--tls-ca", "--tls-cert", "--tls-key":
        add(flag, metavar="FILE")
    add("--retry-for", type=_argument(parse_duration), metavar="DURATION")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m deltaq", description="Loads DuckDB, Delta Lake, Iceberg and Parquet targets.")
    parser.add_argument("--version", action="version", version=f"deltaq {deltaq.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    load = commands.add_parser("load", help="load a subscription, exactly once", allow_abbrev=False)
    _add_common_flags(load)
    load.add_argument("--mode", choices=["init", "init-no-data"], help="how to load an init that "
                      "is due; lets it take over tables that another server has loaded")
    load.add_argument("--follow", action="store_true", help="keep loading, until a signal")
    load.add_argument("--expect-every", type=_argument(parse_duration), metavar="DURATION",
                      help="for a run from cron: it is a problem if the next runs do not come")
    load.add_argument("--gather", type=_argument(parse_duration), metavar="DURATION",
                      help="with --follow, the least time between loads (60s; for DuckDB, 1s)")

    verify = commands.add_parser("verify", allow_abbrev=False,
                                 help="load, and compare the tables with the queue's state")
    _add_common_flags(verify)
    verify.add_argument("--repair", action="store_true",
                        help="if they differ, replace the rows by a new init")
    verify.add_argument("--limit", type=_argument(_count), default=100, metavar="N",
                        help="list N differing keys of each DataSource (100)")
    verify.set_defaults(mode=None, follow=False, gather=None, expect_every=None)
    return parser


def _by_source(flag: str, texts: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        source, value = text.split("=", 1) if "=" in text else (OTHERS, text)
        if values.setdefault(source, value) != value:
            raise ValueError(f"{flag} is given twice" + f" for {source}" * (source != OTHERS))
    return values


def _command_line(client: deltaq.Client) -> str:
    """Returns nothing if it may hold a secret, since every operator can read it."""
    words = [sys.executable, "-m", "deltaq", *sys.argv[1:], "--system", client._connection.system]
    if any(word.split("=")[0] == "--token" or "@" in word or "?" in word for word in words):
        return ""
    line = f"cd {shlex.quote(os.getcwd())} && {shlex.join(words)}"
    return line if line.isprintable() else ""


def _loader(flags: argparse.Namespace) -> Loader:
    if flags.gather is not None and not flags.follow:
        raise ValueError("--gather needs --follow")
    if flags.expect_every is not None and (flags.follow or flags.expect_every <= 0):
        raise ValueError("--expect-every is for a single run, and must be above 0")
    client = deltaq.connect(
        flags.server, system=flags.system, token=flags.token, token_file=flags.token_file,
        tls=flags.tls, tls_ca=flags.tls_ca, tls_cert=flags.tls_cert, tls_key=flags.tls_key,
        retry_for=flags.retry_for)
    return Loader(client, flags.subscription, into=flags.into,
                  kinds=_by_source("--as", flags.kinds), tables=_by_source("--table", flags.tables),
                  as_text=flags.as_text, mode=flags.mode, max_records=flags.max_records,
                  max_luws=flags.max_luws, command=_command_line(client))


def _stop_on_signal() -> threading.Event:
    """The first signal lets the present request finish. A second one ends the process."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    return stop


def _load(loader: Loader, flags: argparse.Namespace) -> None:
    loaded = (loader.follow(_stop_on_signal(), flags.gather) if flags.follow
              else loader.load(flags.expect_every))
    if not loaded.requests and not flags.follow:
        log.info("the target is up to date")
    if flags.json:
        print(json.dumps({"subscription": flags.subscription, **vars(loaded)}))


def _verify(loader: Loader, flags: argparse.Namespace) -> None:
    found = loader.verify(flags.limit, flags.repair)
    print(json.dumps(_reports.as_json(flags.subscription, found)) if flags.json
          else _reports.as_text(found), flush=True)
    if not found.equal:
        raise deltaq.Error("the target still differs from the source" if found.repaired else
                           "the target differs from the source; --repair loads a new init")


def main() -> int:
    """Returns the exit statuses of the deltaq program."""
    flags = _parser().parse_args()
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        loader = _loader(flags)
    except (deltaq.Error, ValueError, OSError) as error:
        log.error("deltaq: %s", error)
        return 2
    try:
        (_load if flags.command == "load" else _verify)(loader, flags)
    except deltaq.Error as error:
        log.error("deltaq: %s", error)
        return 3 if error.reason == "UNREACHABLE" else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
