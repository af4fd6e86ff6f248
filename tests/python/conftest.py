"""Fixtures for tests of the Python package."""

import contextlib

import pytest

import deltaq as package
from lakes import LAKES
from object_storage import ObjectStorage


@pytest.fixture
def client(server):
    with package.connect(server.address) as made:
        yield made


@pytest.fixture(scope="session")
def object_storage(tmp_path_factory):
    with contextlib.closing(ObjectStorage(tmp_path_factory.mktemp("s3"))) as storage:
        yield storage.start()


@pytest.fixture
def new_lake(request, tmp_path, monkeypatch):
    """Makes an empty target from a name such as "delta" or "delta-s3"."""
    def make(name, folder="lake"):
        format_, _, in_s3 = name.partition("-")
        if not in_s3:
            return LAKES[format_](str(tmp_path / folder))
        storage = request.getfixturevalue("object_storage")
        for variable, value in storage.variables.items():
            monkeypatch.setenv(variable, value)
        return LAKES[format_](storage.new_place())

    return make
