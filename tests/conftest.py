"""Fixtures for the whole suite."""

import os
import sys
import types
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.cuda.emulator import selection

CUDA_TESTS = Path(__file__).parent / "cuda"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# What real DGL needs to import. Not in its fixture: xdist's main process imports it too, to read
# a worker's warnings. GraphBolt needs a binary built for this very torch, and nothing here uses it.
os.environ["DGLBACKEND"] = "pytorch"
sys.modules.setdefault("dgl.graphbolt", types.ModuleType("dgl.graphbolt"))


def pytest_addoption(parser):
    parser.addoption("--emulate-all", action="store_true", help="emulate all cases, not a sample")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: tests the CUDA back end, in any way")
    config.addinivalue_line("markers", "emulated: runs the CUDA back end on the CPU")
    config.addinivalue_line("markers", "gpu: needs a GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Marks the CUDA back end's tests, and drops the cases that are not to run."""
    dropped, emulated = set(), []
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        device, of_cuda = params.get("device"), item.path.is_relative_to(CUDA_TESTS)
        if device in ("emulated", "cuda"):
            item.add_marker("gpu" if device == "cuda" else "emulated")
            if params.get("instruction_set", "baseline") != "baseline":
                dropped.add(item)
            elif device == "emulated":
                emulated.append(item)
        if of_cuda or device in ("emulated", "cuda"):
            item.add_marker("cuda")
    dropped |= set(emulated) - set(selection.chosen(emulated, config.getoption("emulate_all")))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def dgl():
    """Real DGL, the oracle for behaviour."""
    return pytest.importorskip("dgl")


@pytest.fixture(scope="session")
def emulator():
    if sys.platform != "linux":
        pytest.skip("the emulator needs Linux")
    from tests.cuda.emulator.machine import Emulator

    return Emulator()


@pytest.fixture(params=["cpu", "emulated", *["cuda"] * torch.cuda.is_available()])
def device(request):
    """Each back end's device in turn. Emulated, the CPU runs the CUDA back end."""
    if request.param == "emulated":
        with request.getfixturevalue("emulator").installed() as emulated:
            yield emulated
    else:
        yield torch.device("cuda:0" if request.param == "cuda" else "cpu")


@pytest.fixture(params=["avx512", "avx2", "baseline"])
def instruction_set(request):
    """Runs a test on each build of the CPU kernels, and once on any other back end."""
    from mpkernels._backends import cpu

    if request.param not in cpu.instruction_sets():
        pytest.skip(f"no {request.param} on this processor")
    cpu.use(request.param)
    yield request.param
    cpu.use(os.environ.get("MPKERNELS_ISA") or cpu.instruction_sets()[0])


@pytest.fixture
def set_threads():
    """``torch.set_num_threads``, undone after the test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
