import pytest

from harness.gateway import Gateway


@pytest.fixture
def server(new_server):
    return new_server(gateway=True).start()


@pytest.fixture
def gateway(server):
    """The gateway of a server that has the DataSource `orders`, with state."""
    return Gateway(server).define()
