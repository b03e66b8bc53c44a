"""Fixtures for the whole suite."""

import gc
import os
import sys
import types

import pytest
import torch
from hypothesis import HealthCheck, settings

from mpkernels._backends import cpu
from mpkernels._fusion import scope
from tests import selection

MARKERS = {
    "costly": "without --all, runs each value of its parameters but not each pair",
    "cuda": "tests the CUDA back end, in any way",
    "emulated": "runs the CUDA back end on the CPU",
    "gpu": "needs a GPU",
    "not_emulated": "has too many elements for the emulator; tests/cuda has a lighter form",
    "slow": "runs only with --all, and has a smaller sibling that always runs",
    "slow_to_emulate": "is slow, in the same sense, only on the emulator",
    "unsampled": "runs its whole product of parameters without --all too, except on the emulator",
}

# What real DGL needs to import. Not in its fixture: xdist's main process imports it too, to read
# a worker's warnings. GraphBolt needs a binary built for this very torch, and nothing here uses it.
os.environ["DGLBACKEND"] = "pytorch"
sys.modules.setdefault("dgl.graphbolt", types.ModuleType("dgl.graphbolt"))


def pytest_addoption(parser):
    parser.addoption(
        "--all", "--emulate-all", action="store_true", help="run all cases, not a sample"
    )
    parser.addoption("--fuse-all", action="store_true", help="record UDFs on small graphs too")


def pytest_configure(config):
    if config.getoption("fuse_all"):
        scope.THRESHOLD = 0
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    settings.register_profile(
        "seeded",
        max_examples=100 if config.getoption("all") else 30,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )
    settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported and collected lasts the whole run, so the collector need never visit it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Marks the CUDA back end's tests, and samples what ``-k`` and ``-m`` leave."""

    def keep(kept):
        config.hook.pytest_deselected(items=list(set(items) - set(kept)))
        items[:] = kept

    keep(list(filter(is_meaningful, items)))
    for item in items:
        device = selection.params_of(item).get("device")
        if device in ("emulated", "cuda"):
            item.add_marker("gpu" if device == "cuda" else "emulated")
        if device in ("emulated", "cuda") or item.path.is_relative_to(selection.CUDA_TESTS):
            item.add_marker("cuda")
    yield
    if not config.getoption("all"):
        keep(selection.sample(items))


def is_meaningful(item):
    """Only the CPU has instruction sets, and some cases are too large to emulate."""
    params = selection.params_of(item)
    if params.get("device") == "emulated" and item.get_closest_marker("not_emulated"):
        return False
    is_cuda = params.get("device") in ("emulated", "cuda")
    return not is_cuda or params.get("instruction_set", "baseline") == "baseline"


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
        # cuDNN's LSTMs have no second derivatives, and in evaluation mode no first.
        request.getfixturevalue("monkeypatch").setattr(torch.backends.cudnn, "enabled", False)
        yield torch.device("cuda:0" if request.param == "cuda" else "cpu")


@pytest.fixture(params=cpu.instruction_sets())
def instruction_set(request):
    """Runs a test on each build that this processor can run, and once on any other back end."""
    cpu.use(request.param)
    yield request.param
    cpu.use(os.environ.get("MPKERNELS_ISA") or cpu.instruction_sets()[0])


@pytest.fixture
def without_onednn(monkeypatch):
    """torch's own kernels, as a reference. On AVX-512, oneDNN's gelu of infinity is NaN."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


@pytest.fixture
def set_threads():
    """``torch.set_num_threads``, undone after the test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
