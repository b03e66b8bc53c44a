"""Fixtures for the whole suite."""

import os
import sys
import types

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def dgl():
    """Real DGL, the oracle for behaviour."""
    os.environ["DGLBACKEND"] = "pytorch"
    # GraphBolt needs a binary built for this very torch, and nothing here uses it.
    sys.modules.setdefault("dgl.graphbolt", types.ModuleType("dgl.graphbolt"))
    return pytest.importorskip("dgl")


@pytest.fixture(params=["cpu"])
def device(request):
    """Each back end's device in turn."""
    return torch.device(request.param)
