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


@pytest.fixture(params=["avx512", "avx2", "baseline"])
def instruction_set(request, device):
    """Runs a test on each build of the CPU kernels, and once on any other device."""
    from mpkernels._backends import cpu

    available = cpu.instruction_sets() if device.type == "cpu" else ["baseline"]
    if request.param not in available:
        pytest.skip(f"no {request.param} on this {device.type}")
    cpu.use(request.param)
    yield request.param
    cpu.use(os.environ.get("MPKERNELS_ISA") or cpu.instruction_sets()[0])


@pytest.fixture
def set_threads():
    """``torch.set_num_threads``, undone after the test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
