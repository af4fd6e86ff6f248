"""Building the last commit from a clone, which takes long: ./dev install-check."""

import shutil

import pytest

from harness.paths import ROOT
from installation import (FIND_PACKAGE, build, configure, configure_user_project, do_main_job,
                          fetch_content, programs_from, push_with_user_project, run)

pytestmark = pytest.mark.timeout(3600)


def test_a_clone_installs_and_works_once_it_is_gone(tmp_path, new_server, new_cli):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run("git", "clone", ROOT.as_uri(), clone)
    build_dir = configure(clone, "-DDELTAQ_TESTS=OFF")
    build(build_dir)
    run("cmake", "--install", build_dir, "--prefix", prefix)
    shutil.rmtree(clone)

    with programs_from(prefix):
        server = new_server().start()
        deltaq = new_cli(server)
        do_main_job(deltaq)
        user = configure_user_project(tmp_path / "user", FIND_PACKAGE,
                                      f"-DCMAKE_PREFIX_PATH={prefix}")
        push_with_user_project(user, server, deltaq)


def test_a_program_builds_with_the_fetched_sdk_and_pushes(tmp_path, server, deltaq):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    origin = f"GIT_REPOSITORY {ROOT.as_uri()} GIT_TAG {commit}"
    do_main_job(deltaq)
    user = configure_user_project(tmp_path / "user", fetch_content(origin))
    push_with_user_project(user, server, deltaq)
