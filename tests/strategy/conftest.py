import pytest

from tests.support.exports import graph_of
from tests.support.search.boards import Plain
from tests.support.search.large_models import large_model


@pytest.fixture(scope="session")
def graph():
    """Two dozen unlike groups, with branches, and gates that the DLA refuses."""
    return graph_of(large_model(24, seed=3))


@pytest.fixture(scope="session")
def board(graph):
    return Plain("agx-xavier", graph)
