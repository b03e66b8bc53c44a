import pytest

import mpkernels as mp


@pytest.fixture(autouse=True)
def _seeded_sampling():
    mp.seed(0)
