"""Help, wrong usage, and finding a server."""

import contextlib
import re
import shlex
import subprocess

import pytest

from harness.certificates import Authority
from harness.cli import Cli
from harness.orders import Orders, table
from harness.paths import ROOT
from harness.ports import free_port


@pytest.fixture
def alone(tmp_path):
    """The program, with no server to reach."""
    with contextlib.closing(Cli(f"127.0.0.1:{free_port()}", tmp_path)) as cli:
        yield cli


def commands_of(cli):
    return re.findall(r"\['deltaq ([a-z ]+)'\]='--help", cli("completion", "bash").stdout)


def test_every_command_has_examples_and_is_documented_with_its_flags(alone):
    manual = "".join((ROOT / "docs" / f"{page}.md").read_text()
                     for page in ("cli", "files", "extractors", "targets"))
    commands = commands_of(alone)
    assert {"push", "source apply"} <= set(commands)
    for command in ["", *commands]:
        text = alone(*command.split(), "--help").stdout
        assert f"deltaq {command}" in text.split("Examples:")[1]
        assert f"`{command}" in manual
        for flag in re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE):
            assert re.search(f"{flag}(?![a-z-])", manual), f"{command} {flag}"


@pytest.mark.parametrize("line, words", [
    ("", "a command is missing"),
    ("source", "deltaq source --help"),
    ("psuh orders", 'no command "psuh"'),
    ("source lst", 'no command "lst"'),
    ("pull", "NAME is required"),
    ("pull dwh --colour", "--colour"),
    ("pull dwh --mode all", "init-no-data"),
    ("pull dwh --wait 30", "120s"),
    ("pull dwh --where ID=1", "--mode full"),
    ("pull dwh --follow", "--ack"),
    ("pull dwh --out ''", "--out is empty"),
    ("reverse orders -1", "not a whole number"),
    ("rewind dwh", "--to"),
    ("purge '' --force --yes", "SOURCE is empty"),
    ("push orders", "SOURCE FILE"),
    ("push a=a.csv b.csv", "SOURCE=FILE"),
    ("push a=a.csv a=b.csv", "twice"),
    ("push a=- b=-", "standard input"),
    ("push orders o.csv --id ''", "--id is empty"),
    ("push orders o.csv --since 3", "--snapshot"),
    ("push orders o.csv --snapshot --setup", "either"),
    ("push orders o.csv --date-order sideways", "sideways"),
    ("subscribe dwh orders --images before", "additive"),
    ("subscribe dwh orders --images items=full", "items"),
    ("subscribe dwh orders --where PLANT", "PLANT"),
    ("status --server localhost", "HOST:PORT"),
    ("status --system ''", "--system is empty"),
    ("status --token 'two words'", "token"),
    ("status --token-file nowhere", "nowhere"),
    ("status --tls-cert only.pem", "key"),
])
def test_wrong_usage_exits_with_2_and_says_why(alone, line, words):
    done = alone(*shlex.split(line), status=2)
    assert words in done.stderr and done.stdout == ""


def test_the_table_of_processes_needs_no_server(alone):
    processes = {each["name"]: each for each in alone.json("processes")["processes"]}
    assert processes["AIMD"]["modes"] == ["", "D"]
    assert "cube" not in processes["AIMD"]["targets"]
    assert "N, X, blank, R, U, V, W" in alone("processes").stdout


@pytest.mark.parametrize("typed, offered", [
    ("pu", "push pull purge"), ("--system erp source a", "apply"),
    ("pull dwh --mode init", "init init-no-data"), ("pull dwh --fol", "--follow"),
    ("push orders ''", ""), ("pipeline ''", "init plan run verify remove"),
    ("pipeline verify erp.toml --rep", "--repair"),
])
def test_bash_completes(alone, typed, offered):
    script = alone("completion", "bash").stdout + f"""
        COMP_WORDS=(deltaq {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _deltaq; echo "${{COMPREPLY[*]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == offered


def test_an_unreachable_server_exits_with_3(alone):
    assert alone.env["DELTAQ_SERVER"] in alone("status", status=3).stderr


def test_a_silent_server_exits_with_3(server, deltaq):
    server.pause()
    deltaq("status", "--retry-for", "0s", status=3)


def test_dead_and_silent_addresses_are_passed_over(new_server, deltaq, server):
    Orders(deltaq).define()
    silent = new_server().start()
    silent.pause()
    addresses = f"127.0.0.1:{free_port()}, {silent.address}, {server.address}"
    assert "orders" in deltaq("source", "list", "--server", addresses).stdout


def test_tokens_and_certificates_come_from_flags_files_and_variables(new_server, new_cli, tmp_path):
    authority = Authority(tmp_path / "authority")
    secret = "a-secret-of-some-length"
    deltaq = new_cli(new_server(config=authority.config(mutual=True) + (
        f'[[tokens]]\nname = "ops"\nsecret = "{secret}"\nroles = ["admin"]\n')).start())
    identity = authority.issue("client")
    trust = ["--tls-ca", authority.certificate]
    tls = [*trust, "--tls-cert", identity.certificate, "--tls-key", identity.key]
    (tmp_path / "token").write_text(secret + "\r\n")

    deltaq("status", *tls, "--token", secret)
    deltaq("status", *tls, "--token-file", "token")
    deltaq("status", env={"DELTAQ_TOKEN": secret, "DELTAQ_TLS_CA": str(authority.certificate),
                          "DELTAQ_TLS_CERT": str(identity.certificate),
                          "DELTAQ_TLS_KEY": str(identity.key)})
    assert "token" in deltaq("status", *tls, status=1).stderr
    assert secret not in deltaq("status", *tls, "--token", secret + "!", status=1).stderr
    for flags in [], trust, ["--tls", *tls[2:]]:
        done = deltaq("status", *flags, "--token", secret, "--retry-for", "0s", status=3)
        assert "TLS" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--system", "erp"]])
def test_a_refusal_ends_with_the_command_or_flag_that_helps(deltaq, flags):
    def erp(*args, **options):
        return deltaq(*flags, *args, **options)

    orders = Orders(erp).define("AIMD", "keep_state = true").subscribe()
    Orders(erp, "late").define("AIMD", "keep_state = true\nawaits_setup = true")
    Orders(erp, "plain").define("AIMD")
    Orders(erp, "whole").define("FULL")
    erp("push", orders.name, "-", stdin=table(",1,1000,5"))
    program = " ".join(["deltaq", *flags])
    for line, rows, advice in [
        ("source show nope", [], f"`{program} source list`"),
        ("pull nope", [], f"`{program} status`"),
        ("reverse orders 999", [], f"`{program} luws orders`"),
        ("ack dwh 999", [], f"`{program} requests dwh`"),
        ("push orders - --snapshot", [], "--allow-mass-delete"),
        ("push late - --snapshot", [",1,1000,5"], f"`{program} push late FILE --setup`"),
        ("push whole -", [",1,1000,5"], "add --snapshot"),
        ("subscribe bi plain --images full", [], "--images after"),
    ]:
        message = erp(*line.split(), stdin=table(*rows), status=1).stderr
        assert advice in message.splitlines()[-1], message
