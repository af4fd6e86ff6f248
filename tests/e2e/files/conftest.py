import pytest

pytest.register_assert_rewrite("arrivals")

from arrivals import SALES, Target  # noqa: E402


@pytest.fixture
def sales(deltaq):
    return Target(deltaq, "sales", SALES)


@pytest.fixture
def texts(deltaq):
    """Its field V shows how a cell is spelled."""
    return Target(deltaq, "texts", '{ name = "ID", type = "int" }, { name = "V", type = "text" }')
