"""Installing the build that is under test. from_scratch.py builds anew."""

import os

from harness.paths import BIN, ROOT
from installation import (FIND_PACKAGE, configure_user_project, do_main_job, fetch_content,
                          programs_from, push_with_user_project, run)


def dpkg(root, *arguments):
    """Runs the package's own scripts too, against `root` alone."""
    run("dpkg", f"--root={root}", f"--log={root}/dpkg.log", "--force-script-chrootless",
        "--force-depends", *arguments)


def install(deb, root):
    (root / "var/lib/dpkg").mkdir(parents=True)
    if os.geteuid() != 0:
        run("dpkg-deb", "--extract", deb, root)
        return
    dpkg(root, "--install", deb)
    assert "deltaq-client:" in (root / "etc/passwd").read_text()
    config = (root / "etc/deltaq/deltaqd.toml").stat()
    assert f"deltaq:x:{config.st_gid}:" in (root / "etc/group").read_text()
    assert config.st_mode & 0o777 == 0o640


def test_the_package_does_the_main_job_and_its_sdk_pushes(tmp_path, new_server, new_cli):
    deb = run(ROOT / "scripts/make_deb.sh", BIN.parent, tmp_path).strip()
    depends = run("dpkg-deb", "--field", deb, "Depends")
    for library in "libgrpc++", "libsnappy", "libpq5", "libsqlite3", "libodbc":
        assert library in depends
    assert run("dpkg-deb", "--field", deb, "Built-Using").strip() == "rocksdb (= {})".format(
        run("dpkg-query", "-W", "-f", "${source:Version}", "librocksdb-dev"))
    install(deb, tmp_path / "root")
    prefix = tmp_path / "root/usr"

    for unit in "deltaqd", "deltaq-load@", "deltaq-extract@", "deltaq-pipeline@":
        assert (prefix / f"lib/systemd/system/{unit}.service").is_file()
    run("protoc", "-I", prefix / "include", "-o", os.devnull, "deltaq/v1/admin.proto")
    offers = run("bash", "-c", 'source "$0"; COMP_WORDS=(deltaq subs); COMP_CWORD=1; _deltaq; '
                 'echo "${COMPREPLY[@]}"', prefix / "share/bash-completion/completions/deltaq")
    assert "subscribe" in offers.split()

    with programs_from(prefix):
        server = new_server().start()
        deltaq = new_cli(server)
        do_main_job(deltaq)
        user = configure_user_project(tmp_path / "user", FIND_PACKAGE,
                                      f"-DCMAKE_PREFIX_PATH={prefix}")
        push_with_user_project(user, server, deltaq)


def test_cmake_install_does_the_main_job(tmp_path, new_server, new_cli):
    prefix = tmp_path / "a prefix"
    run("cmake", "--install", BIN.parent, "--prefix", prefix)
    for file in prefix.glob("lib*/**/*.cmake"):
        assert str(ROOT) not in file.read_text()
    with programs_from(prefix):
        do_main_job(new_cli(new_server().start()))


def test_fetch_content_looks_for_nothing_that_only_the_programs_need(tmp_path):
    build_dir = configure_user_project(tmp_path / "user", fetch_content(f'SOURCE_DIR "{ROOT}"'))
    cache = (build_dir / "CMakeCache.txt").read_text().lower()
    assert "grpc_dir" in cache
    for library in ("boost", "rocksdb", "spdlog", "gtest", "cli11", "tomlplusplus", "nlohmann",
                    "prometheus", "sqlite", "libpq", "odbc"):
        assert library not in cache
    assert "deltaqd" not in run("ninja", "-C", build_dir, "-t", "targets", "all")
