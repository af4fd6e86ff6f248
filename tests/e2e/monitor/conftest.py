import contextlib

import pytest

from harness.browser import Browser
from harness.postgres import Postgres


@pytest.fixture(scope="module")
def chromium():
    with contextlib.closing(Browser()) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.leave() == []


@pytest.fixture
def new_postgres():
    """A PostgreSQL that does not hold the store of the test's `server`."""
    with contextlib.closing(Postgres()) as instance:
        yield instance.start()
