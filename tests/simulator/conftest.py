import pytest

from dlasplit_spaces.zoo.detector import detector
from tests.support.models import classifier, workload_of


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return workload_of(classifier(), tmp_path_factory.mktemp("small"), timing_only=True)


@pytest.fixture(scope="session")
def branching(tmp_path_factory):
    return workload_of(detector(), tmp_path_factory.mktemp("branching"), timing_only=True)
