"""The files of deploy/, as far as they can be checked without systemd or a container engine."""

import re
import shutil
import subprocess

import pytest

from harness.certificates import Authority
from harness.paths import BIN, ROOT
from harness.stubs import Stubs, refusal
from harness.wire import Wire
from installation import run

DEPLOY = ROOT / "deploy"


def test_the_server_starts_with_the_configuration_as_shipped(new_server):
    server = new_server(config=(DEPLOY / "deltaqd.toml").read_text()).start()
    assert Wire(server.stubs).set_up().push([1]).position == 1


def test_the_server_starts_with_every_setting_uncommented(tmp_path, new_server):
    config = re.sub(r"^#(?=\S)", "", (DEPLOY / "deltaqd.toml").read_text(), flags=re.MULTILINE)
    server = new_server(config=config)
    authority = Authority(tmp_path / "authority")
    for name, file in (("server.pem", authority.server.certificate),
                       ("server.key", authority.server.key),
                       ("clients.pem", authority.certificate)):
        shutil.copy(file, server.folder / name)
    (server.folder / "operators.token").write_text("the-secret-of-operators\n")
    (server.folder / "erp.token").write_text("the-secret-of-the-erp\n")

    stubs = Stubs(server.start().address, authority.credentials(authority.issue("client")))
    Wire(stubs, "the-secret-of-operators").define("sales_items")
    erp = Wire(stubs, "the-secret-of-the-erp")
    assert erp.push([1], source="sales_items").position == 1
    refusal("FORBIDDEN", erp.push, [1], source="salaries")


def test_the_image_serves_in_the_clear_only_when_told_to():
    check = [BIN / "deltaqd", "--config", DEPLOY / "docker/deltaqd.toml", "--check-config"]
    assert "--allow-insecure" in subprocess.run(check, capture_output=True, text=True).stderr
    run(*check, "--allow-insecure")


@pytest.mark.parametrize("unit", ["deltaqd", "deltaq-load@", "deltaq-extract@", "deltaq-pipeline@"])
def test_a_unit_is_valid_and_hardened(tmp_path, unit):
    text = (DEPLOY / f"systemd/{unit}.service").read_text()
    file = tmp_path / f"{unit.replace('@', '@orders')}.service"
    file.write_text(text.replace("ExecStart=", f"ExecStart={BIN}/"))
    verified = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True)
    # An unknown key is only a warning.
    assert verified.returncode == 0 and file.name not in verified.stderr, verified.stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", file)


def test_the_alert_rules_pass_their_own_tests():
    run("promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml")


def need(folder, release, packages):
    """Runs that function of ./dev with an apt-get that only says what it is asked."""
    (folder / "scripts/packages").mkdir(parents=True)
    (folder / "scripts/packages/build.txt").write_text(packages)
    script = f"""source {ROOT}/scripts/common.sh
        debian_release() {{ echo {release}; }}; as_root() {{ echo "$*"; }}; need build"""
    return subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("release, installed", [("12", "libold-dev"), ("13", "libnew-dev")])
def test_dev_installs_what_is_missing_under_the_name_of_the_release(tmp_path, release, installed):
    done = need(tmp_path, release, "bash\nlibboth-dev\nlibold-dev libnew-dev\n")
    assert done.returncode == 0
    assert done.stderr.endswith(f"--no-install-recommends libboth-dev {installed}\n")


def test_dev_says_which_package_debian_13_lacks(tmp_path):
    done = need(tmp_path, "13", "libboth-dev\nlibold-dev -\n")
    assert done.returncode == 1 and "apt-get" not in done.stderr
    assert "libold-dev, which Debian 13 lacks" in done.stderr


def test_on_another_system_dev_says_what_it_needs_and_installs_nothing(tmp_path):
    done = need(tmp_path, "", "bash\nlibnot-packaged-dev\n")
    assert done.returncode == 1 and "apt-get" not in done.stderr
    assert "\n  libnot-packaged-dev\n" in done.stderr and "cmake -B build" in done.stderr
