import os

import pytest

# The wheel's backends, and none of the machine's ini files.
os.environ["OPDOCK_CONFIG"] = os.path.join(os.path.dirname(__file__), "opdock.ini")


@pytest.fixture
def rng():
    import numpy

    return numpy.random.default_rng(int(os.environ.get("OPDOCK_TEST_SEED", 1)))
