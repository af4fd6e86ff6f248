"""The flags, configuration file and log of deltaqd."""

import json
import re
import subprocess

import pytest

from harness.paths import BIN, ROOT
from harness.stubs import Stubs, refusal
from harness.waiting import PATIENCE
from harness.wire import Wire

TOKEN = '[[tokens]]\nname = "ops"\nroles = ["admin"]\n'
SECRET = 'secret = "hunter2hunter2hunter2"\n'


def deltaqd(*flags):
    return subprocess.run([BIN / "deltaqd", *flags], capture_output=True, text=True, env={},
                          timeout=PATIENCE)


def check_config(tmp_path, text):
    (tmp_path / "d.toml").write_text(text)
    return deltaqd("--data", tmp_path / "data", "--config", tmp_path / "d.toml", "--check-config")


def test_port_0_picks_free_ports_and_the_ready_line_is_all_the_output(new_server):
    server = new_server(flags=["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]).start()
    ready = re.fullmatch(r"deltaqd ready grpc=(127.0.0.1:[1-9]\d*) http=127.0.0.1:[1-9]\d*\n",
                         server.output)
    described = Wire(Stubs(ready[1])).call("DescribeServer")
    assert [each.address for each in described.servers] == [ready[1]]
    assert deltaqd("--version").stdout == f"deltaqd {described.version}\n"
    server.stop()
    assert server.output == ready[0]


@pytest.mark.parametrize("flags, problem", [
    ([], "--data DIR"),
    (["--data", "d", "--store", "postgresql://"], "excludes"),
    (["--data", "d", "--lisen", "x"], "--lisen"),
    (["--data", "d", "--listen", "7407"], "HOST:PORT"),
    (["--data", "d", "--http", "127.0.0.1:70000"], "HOST:PORT"),
    (["--data", "d", "--log-format", "xml"], "json"),
    (["--data", "d", "--config", "/absent.toml"], "cannot read /absent.toml"),
    (["--data", "d", "--config", "/"], "cannot read /"),
    (["--store", "postgresql://", "--listen", "0.0.0.0:0", "--allow-insecure"], "--advertise"),
])
def test_wrong_usage_exits_with_2_and_says_why(flags, problem):
    done = deltaqd(*flags, "--check-config")
    assert (done.returncode, done.stdout) == (2, "")
    assert problem in done.stderr


@pytest.mark.parametrize("text, problem", [
    ("\nlisen = 1", "line 2: unknown key lisen"),
    ("[limits]\nmax_feilds = 1", "line 2: unknown key limits.max_feilds"),
    ("[limit]", "line 1: unknown key limit"),
    (TOKEN + SECRET + 'source = ["a"]', "line 5: unknown key tokens.source"),
    (TOKEN + SECRET.replace("secret", "secrte"), "line 4: unknown key tokens.secrte"),
    ("listen = 7407", "listen must be some text"),
    ('memory_bytes = "1GiB"\n[rocksdb]\nmemory_bytes = "1GiB"', "more than rocksdb.memory_bytes"),
    ("threads = 0", "threads must be a whole number above 0"),
    ('data = "d"\nstore = "postgresql://u:hunter2@h/d"', "either data or store"),
    ('[log]\nlevel = "loud"', "log.level must be one of"),
    ('[limits]\nmax_luw_bytes = "1GB"', "limits.max_luw_bytes must be a number of bytes"),
    ("[limits]\nmax_luw_bytes = -1", "limits.max_luw_bytes must be a number of bytes"),
    ('[limits]\nmax_luw_bytes = "99999999999TiB"', "limits.max_luw_bytes must be a number"),
    ('[limits]\nmax_record_bytes = "1GiB"', "limits.max_record_bytes must be at most"),
    ("[limits]\nluw_name_window = 7", "limits.luw_name_window must be a duration"),
    ("[tokens]", "written as [[tokens]]"),
    (TOKEN, "either secret or secret_file"),
    (TOKEN + 'secret = "hunter2"', "at least 16"),
    (TOKEN + "secret = hunter2hunter2hunter2", "line 4, column 10"),
    (TOKEN + "secret = thunter2hunter2hunter2", "line 4"),
    (TOKEN + SECRET + 'sources = "a"', "tokens.sources must be a list"),
    (TOKEN.replace("admin", "root") + SECRET, "tokens.roles must list some of"),
    (TOKEN + SECRET + TOKEN.replace("ops", "two") + SECRET, "token ops has the same secret"),
])
def test_a_wrong_configuration_names_the_key_and_no_secret(tmp_path, text, problem):
    done = check_config(tmp_path, text)
    assert done.returncode == 2
    assert problem in done.stderr and "hun" not in done.stderr.replace(str(tmp_path), "")
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("config, states, rocksdb", [
    ('memory_bytes = "2GiB"', 1792, 256),
    ('memory_bytes = "64MiB"', 32, 32),
    ('[rocksdb]\nmemory_bytes = "64MiB"', 32, 32),
    ('memory_bytes = "1GiB"\n[rocksdb]\nmemory_bytes = "600MiB"', 424, 600),
])
def test_a_configured_budget_is_shared_out(new_server, tmp_path, config, states, rocksdb):
    log = new_server(data=tmp_path / "data", config=config).start().log
    assert f"may take {states} MiB for states, and {rocksdb} MiB for RocksDB" in log


def test_every_key_and_flag_is_documented(tmp_path):
    manual = (ROOT / "docs" / "configuration.md").read_text()
    names = set(re.findall(r"--[a-z-]+", deltaqd("--help").stdout))
    for table in "", "[log]", "[limits]", "[rocksdb]", "[tls]", "[[tokens]]":
        listed = check_config(tmp_path, f"{table}\nunknown = 1").stderr
        names |= set(listed.strip().split("the keys here are ")[1].split(", "))
    assert [name for name in names if not re.search(rf"`\[*{name}\b", manual)] == []


def test_a_file_with_a_byte_order_mark_and_crlf_is_read(tmp_path):
    assert check_config(tmp_path, '\ufeff[limits]\r\nmax_luw_bytes = "1 GiB"\r\n').returncode == 0


def test_paths_are_relative_to_the_file_and_flags_override_it(new_server):
    server = new_server(config='listen = "not an address"\n' + TOKEN + 'secret_file = "ops.token"')
    (server.folder / "ops.token").write_text("0123456789abcdef\r\n")
    Wire(server.start().stubs, "0123456789abcdef").define()


def test_a_json_log_has_one_object_a_line_whatever_a_client_sends(new_server):
    config = TOKEN + SECRET + "systems = []"
    server = new_server(flags=["--log-format", "json"], config=config).start()
    hostile = '"}\n{"level":"error\u2028'
    refusal("FORBIDDEN", Wire(server.stubs, "hunter2" * 3, hostile).define)
    server.stop()
    entries = [json.loads(line) for line in server.log.splitlines()]
    assert all(entry.keys() == {"time", "level", "message"} for entry in entries)
    assert [entry["level"] for entry in entries if hostile in entry["message"]] == ["warning"]


def test_a_backup_is_a_folder_that_a_server_opens(new_server, tmp_path):
    wire = Wire(new_server(data=tmp_path / "data").start().stubs).set_up()
    wire.push([1])
    wire.call("Backup", directory=str(tmp_path / "backup"))
    wire.push([2])
    assert Wire(new_server(data=tmp_path / "backup").start().stubs).pull() == [1]


def test_a_salvage_cuts_off_the_subscriptions_of_every_system(new_server, tmp_path):
    server = new_server(data=tmp_path / "data").start()
    for system in "default", "erp":
        Wire(server.stubs, system=system).set_up().push([1])
    server.stop()
    done = deltaqd("--data", server.data, "--salvage")
    assert done.returncode == 0, done.stderr
    server.start()
    for system in "default", "erp":
        assert f"subscription dwh of source system {system} needs a reset" in done.stderr
        refusal("CUT_OFF", Wire(server.stubs, system=system).open)
